//! One checker for each promise. Each holds the log against what the agents and the callers saw for themselves.

mod approved_first;
mod changes_show;
mod continuity;
mod conversations_end;
mod counts_agree;
mod hosting;
pub mod keeping;
mod log_is_the_truth;
mod need_to_know;
mod never_twice;
mod nothing_dropped;
mod push_only_prompts;
mod secrets_stay_secret;
mod written_first;

use std::{collections::BTreeMap, sync::Arc};

use a2a_ledger::{Ask, ConversationState, Ledger, LogError, Reader};
use log::simulation;
use projections::{Lookup, Turn};

pub use self::{
    conversations_end::unended, counts_agree::DESKS, nothing_dropped::unfinished, secrets_stay_secret::has_no_secret,
};
use crate::{
    Promise,
    agent::{FakeAgent, SentMessage},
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

/// Reads every conversation. A log that cannot be read has lost what was written to it.
pub fn read_all(sim: &Sim, reader: &Reader) -> Option<States> {
    // A state reads its large parts on demand, which would ask the disk while a checker has the world. Records are whole.
    let whole = |state: ConversationState| {
        let records = reader.records(&state.id)?;
        Ok((state.id, ConversationState::fold(&records).expect("these records have just been folded")))
    };
    let states = reader.conversations().map(|state| whole(state?)).collect::<Result<_, LogError>>();
    states
        .inspect_err(|error| sim.world().breach(Promise::WrittenFirst, format!("the log is unreadable: {error}")))
        .ok()
}

/// Judges what a crash has left, before the engine adds to it.
pub fn after_opening(sim: &Sim, reader: &Reader) {
    if let Some(states) = read_all(sim, reader) {
        sim.judge(Promise::WrittenFirst, written_first::check(sim, reader, &states));
        sim.judge(Promise::ChangesShow, changes_show::erasures_last(sim, reader));
    }
}

/// Judges what a crash has left as a reader finds it, with no writer to repair anything first.
pub fn before_opening(sim: &Sim) {
    match simulation::read(Arc::new(sim.clone())) {
        Ok(Some(reader)) => {
            sim.world().env.count("log: read as it was left");
            let verdict = read_all(sim, &reader).map_or(Ok(()), |states| written_first::check(sim, &reader, &states));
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
    after_opening(sim, &reader);
    type Checker = fn(&World, &States) -> Checked;
    let checkers: [(Promise, Checker); 8] = [
        (Promise::ApprovedFirst, approved_first::check),
        (Promise::NeverTwice, never_twice::check),
        (Promise::NothingDropped, nothing_dropped::check),
        (Promise::Continuity, continuity::check),
        (Promise::NeedToKnow, need_to_know::check),
        (Promise::EveryConversationEnds, conversations_end::check),
        (Promise::SecretsStaySecret, secrets_stay_secret::check),
        (Promise::PushOnlyPrompts, push_only_prompts::check),
    ];
    for (promise, check) in checkers {
        let verdict = check(&sim.world(), states);
        sim.judge(promise, verdict);
    }
    sim.judge(Promise::ChangesShow, keeping::check(sim, &reader));
    sim.judge(Promise::LogIsTheTruth, counts_agree::check(&reader));
    sim.judge(Promise::LogIsTheTruth, log_is_the_truth::check(sim, ledger, states).await);
    sim.judge(Promise::ChangesShow, changes_show::check(sim, &reader));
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
