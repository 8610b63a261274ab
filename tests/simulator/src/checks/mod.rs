//! One checker for each promise. Each holds the log against what the agents and the callers saw for themselves.

mod approved_first;
mod changes_show;
mod continuity;
mod conversations_end;
mod counts_agree;
mod gateway;
mod hosting;
pub mod keeping;
mod log_is_the_truth;
mod need_to_know;
mod never_twice;
mod nothing_dropped;
mod push_only_prompts;
mod reading;
mod secrets_stay_secret;
mod written_first;

use std::{collections::BTreeMap, sync::Arc};

use a2a_ledger::{Ask, ConversationState, Ledger, Reader};
use log::simulation;
use projections::{Lookup, Turn};
use serde::Serialize;

pub use self::{
    conversations_end::unended, counts_agree::DESKS, nothing_dropped::unfinished, reading::Reading,
    secrets_stay_secret::has_no_secret,
};
use crate::{
    Promise,
    agent::{AgentRun, FakeAgent, FakeTask, SentMessage},
    network::Sent,
    users::{Party, UserMessage},
    world::{Sim, World},
};

/// What the log has, by id.
pub type States = BTreeMap<String, ConversationState>;
/// An error says how the promise was broken.
type Checked = Result<(), String>;

macro_rules! ensure {
    ($kept:expr, $($what:tt)+) => {
        if !$kept {
            return Err(format!($($what)+));
        }
    };
}
use ensure;

/// Reads every conversation.
pub fn read_all(sim: &Sim, reader: &Reader) -> Option<States> {
    Reading::afresh(sim, reader).map(|reading| reading.states)
}

/// Judges what a crash has left, before the engine adds to it.
pub fn after_opening(sim: &Sim, reader: &Reader) -> Option<Reading> {
    let reading = Reading::afresh(sim, reader)?;
    sim.judge(Promise::WrittenFirst, written_first::check(sim, &reading));
    sim.judge(Promise::ChangesShow, changes_show::erasures_last(sim, reader));
    Some(reading)
}

/// Judges what a crash has left as a reader finds it, with no writer to repair anything first.
pub fn before_opening(sim: &Sim) {
    match simulation::read(Arc::new(sim.clone())) {
        Ok(Some(reader)) => {
            sim.world().env.count("log: read as it was left");
            let verdict = Reading::afresh(sim, &reader).map_or(Ok(()), |reading| written_first::check(sim, &reading));
            sim.judge(Promise::WrittenFirst, verdict);
        }
        Ok(None) => {}
        Err(error) => sim.world().judge_error(&error.into()),
    }
}

pub fn before_advising(sim: &Sim, ask: &Ask) {
    let verdict = need_to_know::check_offer(&sim.world(), ask);
    sim.judge(Promise::NeedToKnow, verdict);
}

/// Judges what must hold before any deadline has passed.
pub fn at_rest(sim: &Sim, states: &States) {
    let verdict = hosting::check(&sim.world(), states);
    sim.judge(Promise::Hosting, verdict);
}

pub async fn at_the_end(sim: &Sim, ledger: &Ledger, states: &States) {
    let reader = ledger.reader();
    let Some(reading) = after_opening(sim, &reader) else { return };
    type Checker = fn(&World, &States) -> Checked;
    let checkers: [(Promise, Checker); 9] = [
        (Promise::ApprovedFirst, approved_first::check),
        (Promise::NeverTwice, never_twice::check),
        (Promise::NothingDropped, nothing_dropped::check),
        (Promise::Continuity, continuity::check),
        (Promise::NeedToKnow, need_to_know::check),
        (Promise::EveryConversationEnds, conversations_end::check),
        (Promise::SecretsStaySecret, secrets_stay_secret::check),
        (Promise::PushOnlyPrompts, push_only_prompts::check),
        (Promise::Gateway, gateway::check),
    ];
    for (promise, check) in checkers {
        let verdict = check(&sim.world(), states);
        sim.judge(promise, verdict);
    }
    sim.judge(Promise::ChangesShow, keeping::check(sim, &reader));
    sim.judge(Promise::LogIsTheTruth, counts_agree::check(&reader, &reading));
    sim.judge(Promise::LogIsTheTruth, log_is_the_truth::check(sim, ledger, reading).await);
    sim.judge(Promise::ChangesShow, changes_show::check(sim, &reader));
}

fn text_of(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("all that the engine shows has a JSON form")
}

impl Sim {
    fn judge(&self, promise: Promise, verdict: Checked) {
        if let Err(what) = verdict {
            self.world().breach(promise, what);
        }
    }
}

impl World {
    fn agent_of(&self, turn: &Turn) -> &FakeAgent {
        self.agents.iter().find(|agent| turn.agent == agent.name).expect("a turn is for a configured agent")
    }

    fn agent_named(&self, name: &str) -> &FakeAgent {
        self.agents.iter().find(|agent| agent.name == name).expect("the agent is configured")
    }

    /// An answer that a restore has forgotten made its part of a task unheard, and only a read of the task shows that.
    fn may_have_unheard_part(&self, agent: &FakeAgent, task: &FakeTask) -> bool {
        let named = |run: &AgentRun| run.message.task.as_ref() == Some(&task.id);
        agent.fails_reads > 0 && agent.runs.iter().any(|run| named(run) && self.is_orphan(run))
    }

    /// The user's message that this is, unless the engine wrote it.
    fn author(&self, message: &SentMessage) -> Option<(&Party, &UserMessage)> {
        let mut all = self.parties.iter().flat_map(|party| party.messages.iter().map(move |said| (party, said)));
        all.find(|(_, said)| message.text().starts_with(&said.word))
    }

    /// Whose a message is: by its words, or else by the turn that has its id.
    fn owner(&self, message: &SentMessage, states: &States) -> Option<&Party> {
        let has_it = |party: &&Party| {
            states.get(&party.id).is_some_and(|state| state.turns().iter().any(|turn| turn.message_id == &*message.id))
        };
        self.author(message).map(|(party, _)| party).or_else(|| self.parties.iter().find(has_it))
    }

    /// The messages that left the process, each with its party. Those whose party cannot be told are left out.
    fn owned<'a>(&'a self, states: &'a States) -> impl Iterator<Item = (&'a Party, &'a Sent)> {
        self.sent.iter().filter_map(|sent| Some((self.owner(&sent.message, states)?, sent)))
    }

    /// The parties whose conversations the log still has.
    fn logged<'a>(&'a self, states: &'a States) -> impl Iterator<Item = (&'a Party, &'a ConversationState)> {
        self.parties.iter().filter_map(|party| Some((party, states.get(&party.id)?)))
    }
}
