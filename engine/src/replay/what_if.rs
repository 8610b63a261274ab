//! The settings of a what-if.

use std::{collections::BTreeMap, time::Duration};

use projections::{AgentName, AnswerRule, ConversationState, FactName, Lookup, Policy, Record, Timestamp, typed};
use wire::Agent;

use super::{Replay, ReplayError, trial::Trial};

/// Other settings to try on a recorded conversation. Whatever is not set stays as recorded.
///
/// Settings that change no decision give no difference, though they are on record themselves.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct WhatIf {
    turns: Option<u32>,
    turns_per_task: Option<u32>,
    lifetime: Option<Duration>,
    agents: BTreeMap<AgentName, Policy>,
    answers: Vec<AnswerRule>,
    pub(super) until: Timestamp,
}

impl WhatIf {
    /// One that changes nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The turn budget that the conversation opens with. Recorded extensions add to it.
    pub fn turns(self, turns: u32) -> Self {
        Self { turns: Some(turns), ..self }
    }

    /// The budget for each task.
    pub fn turns_per_task(self, turns: u32) -> Self {
        Self { turns_per_task: Some(turns), ..self }
    }

    /// How long after its opening the conversation expires.
    pub fn deadline(self, lifetime: Duration) -> Self {
        Self { lifetime: Some(lifetime), ..self }
    }

    /// Treats an agent as a ledger would that had these settings for it, and only the answer rules given here.
    /// Those that shape calls, such as its URL and its timeout, play no part.
    pub fn agent(mut self, name: impl Into<AgentName>, agent: impl Into<Agent>) -> Self {
        self.agents.insert(name.into(), agent.into().into());
        self
    }

    /// Adds an answer rule, as [`Builder::answer`](crate::Builder::answer) does. These replace the recorded rules.
    pub fn answer(mut self, when: impl IntoIterator<Item = impl Into<String>>, fact: impl Into<FactName>) -> Self {
        let fact = typed::composed(&fact.into()).into();
        self.answers.push(AnswerRule { when: when.into_iter().map(Into::into).collect(), fact });
        self
    }

    /// Says that the records are complete up to this time, so that a deadline can pass after the last of them.
    pub fn until(self, time: Timestamp) -> Self {
        Self { until: time, ..self }
    }

    /// Decides one conversation's records again. Past the first difference it goes on while the same messages are
    /// sent, since only then do the recorded replies apply.
    pub fn replay(&self, records: &[Record]) -> Result<Replay, ReplayError> {
        Trial::run(self, records)
    }

    /// Changes a conversation that has just opened. The command is left alone, since its key covers its limits.
    pub(super) fn open<'a>(&self, state: &mut ConversationState, agents: impl Iterator<Item = &'a AgentName>) {
        state.budget.turns = self.turns.unwrap_or(state.budget.turns);
        state.budget.turns_per_task = self.turns_per_task.unwrap_or(state.budget.turns_per_task);
        state.deadline = self.lifetime.map_or(state.deadline, |lifetime| state.opened_at + lifetime);
        *state.policies_mut() = agents.map(|agent| (agent.clone(), self.policy(agent, &Policy::DEFAULT))).collect();
    }

    /// What stands in for a recorded policy. What an answerer or a hook said is on record only if there was one.
    pub(super) fn policy(&self, agent: &AgentName, recorded: &Policy) -> Policy {
        match self.agents.get(agent) {
            None if self.answers.is_empty() => recorded.clone(),
            given => {
                let given = given.unwrap_or(recorded);
                Policy {
                    answers: self.answers.clone(),
                    advised: recorded.advised,
                    needs_verdict: recorded.needs_verdict,
                    approval_limit: recorded.approval_limit,
                    // A draft needs an address, and a conversation that had no drafts has none on record.
                    url: recorded.url.clone().or_else(|| given.reviews_all().then(|| agent.to_string())),
                    ..given.clone()
                }
            }
        }
    }
}
