//! What waits for a person, and the commands that settle it.

use a2a_ledger::{
    ConversationState,
    audit::story::{Elapsed, Quote},
    view::{Action, Mask, Waiting},
};
use serde_json::{Value, json};

use crate::{
    context::Context,
    output::{Text, accent, bold, dim, warn, words},
};

/// An item's document, with its commands.
pub fn json(waiting: &Waiting, cx: &Context) -> Value {
    let mut json = json!(waiting);
    json["commands"] =
        commands(waiting, cx).map(|(command, effect)| json!({"command": command, "effect": effect})).collect();
    json
}

/// The commands, each on a line that can be pasted whole.
pub fn remedies(waiting: &Waiting, cx: &Context) -> Text {
    let rows =
        commands(waiting, cx).map(|(command, effect)| [accent(format!("  {command}")), dim(format!("# {effect}"))]);
    let mut text = Text::new();
    text.table(&[], rows);
    text
}

fn commands(waiting: &Waiting, cx: &Context) -> impl Iterator<Item = (String, &'static str)> {
    waiting.remedies.iter().filter_map(move |remedy| {
        let id = waiting.conversation.as_str();
        let turn = &waiting.turn.to_string();
        let agent = waiting.agent.as_str();
        let task = waiting.task_id.as_deref().unwrap_or("TASK_ID");
        let draft = waiting.approval.as_ref().map_or("", |request| &request.draft.id);
        let words: &[&str] = match remedy.action {
            Action::Answer => &["send", id, agent, "--task", task, "ANSWER"],
            Action::Confirm => &["send", id, agent, "--task", task, "--confirm", "yes"],
            Action::Decline => &["send", id, agent, "--task", task, "--confirm", "no"],
            Action::Authorize => &["send", id, agent, "--task", task, "-"],
            Action::Recover => &["recover"],
            Action::Resend => &["resolve", id, turn, "--resend"],
            Action::Adopt => &["resolve", id, turn, "--task", task],
            Action::Drop => &["resolve", id, turn, "--drop"],
            Action::Extend => &["extend", id, "--turns", "1"],
            Action::Cancel => &["cancel", id, agent, "--task", task],
            Action::Approve => &["approve", id, turn, "--draft", draft],
            Action::Deny => &["deny", id, turn],
            _ => return None,
        };
        let on_stdin = (remedy.action == Action::Authorize).then_some("give the secret on stdin; it is not stored");
        Some((cx.command_line(words), on_stdin.unwrap_or(remedy.effect)))
    })
}

/// What an approver has to read, if the turn is held for approval.
pub fn approval(waiting: &Waiting, mask: &Mask) -> Text {
    let mut text = Text::new();
    if let Some(request) = &waiting.approval {
        text.hanging(dim("  Why: "), &request.why).line(dim(format!("  {}", request.wanted())));
        Quote::draft(&request.draft, mask).iter().for_each(|quote| super::quote(&mut text, 2, quote));
    }
    text
}

/// One item of the inbox.
pub fn item(waiting: &Waiting, mask: &Mask, cx: &Context) -> Text {
    let age = Elapsed(cx.now().since(waiting.since));
    let mut text = Text::new();
    text.line(
        bold(&waiting.conversation)
            + format!(", turn {} to {}: ", waiting.turn, waiting.agent)
            + warn(words::state(waiting.reason))
            + dim(format!(" · {} · for {age}", waiting.summary)),
    );
    if let Some(question) = &waiting.question {
        text.block(dim("  │ "), question);
    }
    if let Some(error) = &waiting.error {
        text.block(dim("  ! "), error);
    }
    text.append(approval(waiting, mask)).append(remedies(waiting, cx));
    text
}

/// All that waits in one conversation, each after a blank line.
pub fn items(conversation: &ConversationState, cx: &Context) -> Text {
    let mut text = Text::new();
    for waiting in Waiting::all(conversation) {
        text.blank().append(item(&waiting, &cx.mask(conversation), cx));
    }
    text
}
