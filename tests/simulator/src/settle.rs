//! Once the faults have stopped, turns must finish by themselves, conversations must end at their deadline, and the
//! inbox must empty when a person drops what is left.

use std::time::Duration;

use a2a_ledger::{ConversationState, Ledger, Resolve};
use projections::Lookup;

use crate::{
    Promise,
    checks::{self, Reading},
    process::Setup,
    world::{Sim, World, sleep},
};

/// Longer than the engine's slowest pace, several times over.
pub const PATIENCE: Duration = Duration::from_secs(30 * 60);
/// Longer than any request is delayed.
const LONGEST_DELAY: u64 = 8000;

pub async fn in_time<T>(work: impl Future<Output = T>) -> Option<T> {
    tokio::time::timeout(PATIENCE, work).await.ok()
}

pub async fn settle(sim: &Sim, ledger: &Ledger, setup: Setup) -> Option<()> {
    sleep(LONGEST_DELAY).await;
    // The engine is only watched, through the log: a call could wake a conversation that it has forgotten.
    let nudge = async || {
        if setup.on_demand && in_time(ledger.recover()).await.is_none_or(|recovered| recovered.is_err()) {
            sim.world().breach(Promise::NothingDropped, "recovering failed or never ended");
        }
    };
    nudge().await;
    let mut log = Reading::default();
    until(sim, ledger, &mut log, Promise::NothingDropped, checks::unfinished).await?;
    checks::at_rest(sim, &log.states);

    sim.world().pass_every_deadline();
    nudge().await;
    until(sim, ledger, &mut log, Promise::EveryConversationEnds, checks::unended).await?;

    for state in log.states.values() {
        for escalation in state.escalations() {
            let dropping = async { ledger.get(&state.id).await?.resolve(escalation.turn, Resolve::Drop).await };
            if let Some(Err(error)) = in_time(dropping).await {
                sim.world().judge_error(&error);
            }
        }
    }
    let waiting = |_: &World, state: &ConversationState| {
        (state.is_busy() || state.needs_attention()).then(|| "it still waits after a person dropped all".to_owned())
    };
    until(sim, ledger, &mut log, Promise::NothingDropped, waiting).await?;

    sim.world().pass_every_deadline();
    nudge().await;
    until(sim, ledger, &mut log, Promise::ChangesShow, |_, state| checks::keeping::unerased(state)).await?;
    checks::at_the_end(sim, ledger, &log.states).await;
    Some(())
}

/// Waits until `complaint` has nothing to say of any conversation, and reports a breach if that never comes.
async fn until(
    sim: &Sim,
    ledger: &Ledger,
    log: &mut Reading,
    promise: Promise,
    complaint: impl Fn(&World, &ConversationState) -> Option<String>,
) -> Option<()> {
    let mut pause = 1100;
    loop {
        sleep(pause).await;
        log.catch_up(sim, &ledger.reader())?;
        let world = &mut *sim.world();
        let Some((id, what)) = log.states.iter().find_map(|(id, state)| Some((id, complaint(world, state)?))) else {
            return Some(());
        };
        pause *= 2;
        if Duration::from_millis(pause) > PATIENCE {
            world.breach(promise, format!("{id}: {what}"));
            return None;
        }
    }
}

impl World {
    fn pass_every_deadline(&mut self) {
        self.env.trace(format_args!("* two days pass"));
        self.env.skew += 2 * 24 * 3600 * 1000;
    }
}
