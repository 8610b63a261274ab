//! Tells a person at a terminal why a message has yet to leave.

use std::{
    future::pending,
    io::{self, IsTerminal},
    time::Duration,
};

use a2a_ledger::TurnState;

use crate::{
    context::Context,
    output::{Text, dim, warn},
};

const FIRST_LOOK: Duration = Duration::from_millis(200);
const SLOWEST_LOOK: Duration = Duration::from_secs(5);

/// Never ends. It reads the log, since the turn may be another process's to send.
pub async fn explain<T>(conversation: &str, agent: &str, cx: &Context) -> T {
    let mut pause = FIRST_LOOK;
    while io::stderr().is_terminal() {
        tokio::time::sleep(pause).await;
        pause = (pause * 3 / 2).min(SLOWEST_LOOK);
        let Ok(state) = cx.conversation(conversation) else { continue };
        let queued = state.unsettled_turns().filter(|turn| turn.agent == agent && turn.state == TurnState::Queued);
        if let Some(why) = queued.filter_map(|turn| turn.error).last() {
            let mut text = Text::from(warn(format!("Waiting for {agent}: ")) + why);
            text.line(dim("The message is saved, and goes as soon as the agent takes it."));
            cx.note(text.mask(&cx.mask(&state)));
            break;
        }
    }
    pending().await
}
