//! Deciding a conversation again from its records, with no agent, no model and no socket.
//!
//! Each record holds the inputs that reached the rules and the events that they decided. [`Replay::of`] feeds those
//! inputs to today's rules and compares. [`WhatIf`] does the same under other settings.
//!
//! ```no_run
//! use a2a_ledger::{Reader, replay::{Replay, WhatIf}};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let records = Reader::open("./ledger")?.records("trip-7")?;
//! assert_eq!(Replay::of(&records)?.difference, None);
//!
//! if let Some(difference) = WhatIf::new().turns(4).replay(&records)?.difference {
//!     println!("a budget of four turns would have changed record {}", difference.seq);
//! }
//! # Ok(())
//! # }
//! ```

#[cfg(test)]
mod tests;
mod timers;
mod trial;
mod what_if;

use projections::{
    AgentName, ConversationState, Event, Inconsistent, Input, Lookup, Policy, Record, Timestamp, TurnNumber, WithInputs,
};
use rules::{self, Decision};
use serde::Serialize;
use serde_json::{Value, json};
pub use what_if::WhatIf;

/// What came of deciding one conversation again.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Replay {
    /// The first event that is not as recorded. None if every one is.
    pub difference: Option<Difference>,
    /// Why a what-if could not go on to the last record.
    pub stop: Option<Stop>,
    /// The conversation as it was decided again, where the replay ended.
    pub state: ConversationState,
}

/// The first event on which the record and the rules disagree. It holds content, so keep it out of diagnostics.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// The record that differs. If `inferred`, the last record before the difference.
    pub seq: u64,
    /// The event's place in that record, from 1.
    pub event: usize,
    /// When it was decided.
    pub time: Timestamp,
    /// What it was decided from, as the JSON of a record has it among its `inputs`.
    pub input: Value,
    /// The input is not on record: it is a time limit that only the other settings would have reached.
    pub inferred: bool,
    /// None if the record has no more events.
    pub recorded: Option<Event>,
    /// None if the rules decide no more events.
    pub decided: Option<Event>,
    /// The version of the rules that wrote the record.
    pub recorded_rules: u32,
    /// The version of the rules in this build.
    pub current_rules: u32,
}

impl Difference {
    /// Whether another version of the rules wrote the record, so that a difference is no sign of a fault.
    pub fn is_under_other_rules(&self) -> bool {
        self.recorded_rules != self.current_rules
    }
}

/// Where a what-if and the record part for good.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Stop {
    /// How they part.
    pub reason: StopReason,
    /// The last record that was looked at.
    pub seq: u64,
    /// The turn that only one of them sends.
    pub turn: TurnNumber,
    /// Its agent.
    pub agent: AgentName,
}

/// Why the record says nothing of what would have come next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    /// A message would have been sent that never was, so the record has no reply to it.
    Unanswerable,
    /// The record goes on from a message that would not have been sent.
    NotSent,
}

/// Why records cannot be replayed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReplayError {
    /// There are none.
    #[error("there are no records to replay")]
    Empty,
    /// They have no inputs, as in a redacted bundle.
    #[error("the records are redacted, so they verify but do not replay")]
    Redacted,
    /// They are not all of one conversation's, in order from its first.
    #[error("record {seq} does not follow from the records before it")]
    #[non_exhaustive]
    OutOfPlace {
        /// The first that does not fit.
        seq: u64,
    },
    /// The rules contradicted themselves, which is a bug in them.
    #[error("the rules fail on record {seq}")]
    #[non_exhaustive]
    RulesFailed {
        /// The record that was being decided.
        seq: u64,
    },
}

impl Replay {
    /// Decides one conversation's records again, each at its own time, and stops at the first difference.
    pub fn of(records: &[Record]) -> Result<Self, ReplayError> {
        Self::under(records, rules::decide)
    }

    fn under(
        records: &[Record],
        decide: impl Fn(&mut ConversationState, &Input, Timestamp) -> Result<Decision, Inconsistent>,
    ) -> Result<Self, ReplayError> {
        let agents: Vec<_> = checked(records)?.threads().keys().cloned().collect();
        let mut state = ConversationState::default();
        for record in records {
            let mut decided = Vec::new();
            for input in record.inputs() {
                // Default settings are not on record, and version 1 of the rules had other defaults.
                let unset = agents.iter().filter(|agent| record.rules == 1 && !state.policies().contains_key(*agent));
                let unset: Vec<_> = unset.cloned().collect();
                state.policies_mut().extend(unset.iter().map(|agent| (agent.clone(), Policy::of_first_rules())));
                let decision = decide(&mut state, input, record.time).map_err(rules_failed(record))?;
                state
                    .policies_mut()
                    .retain(|agent, policy| !unset.contains(agent) || *policy != Policy::of_first_rules());
                decided.extend(decision.events.into_iter().map(|event| (input, event)));
            }
            if let Some(difference) = compare(record, record.events.iter().enumerate(), decided, Event::eq) {
                return Ok(Self { difference: Some(difference), stop: None, state });
            }
        }
        Ok(Self { difference: None, stop: None, state })
    }
}

/// The state that the records fold to, if they are fit to replay.
pub(crate) fn checked(records: &[Record]) -> Result<ConversationState, ReplayError> {
    let stream = records.first().ok_or(ReplayError::Empty)?.stream;
    let mut state = ConversationState::default();
    for (record, seq) in records.iter().zip(1..) {
        if record.inputs().is_empty() {
            return Err(ReplayError::Redacted);
        }
        if (record.stream, record.seq) != (stream, seq) || state.apply_record(record).is_err() {
            return Err(ReplayError::OutOfPlace { seq: record.seq });
        }
    }
    Ok(state)
}

fn rules_failed(record: &Record) -> impl Fn(Inconsistent) -> ReplayError {
    |_| ReplayError::RulesFailed { seq: record.seq }
}

/// Walks a record's events, with their indexes, beside those decided again, with their inputs.
fn compare<'a>(
    record: &'a Record,
    mut recorded: impl Iterator<Item = (usize, &'a Event)>,
    decided: Vec<(&'a Input, Event)>,
    same: impl Fn(&Event, &Event) -> bool,
) -> Option<Difference> {
    let mut decided = decided.into_iter();
    let mut input = record.inputs().first()?;
    loop {
        let old = recorded.next();
        let new = decided.next();
        input = new.as_ref().map_or(input, |(input, _)| input);
        match (old, new.map(|(_, event)| event)) {
            (None, None) => return None,
            (Some((_, old)), Some(new)) if same(old, &new) => {}
            (old, decided) => {
                return Some(Difference {
                    seq: record.seq,
                    event: old.map_or(record.events.len(), |(index, _)| index) + 1,
                    time: record.time,
                    input: json!(input),
                    inferred: false,
                    recorded: old.map(|(_, event)| event.clone()),
                    decided,
                    recorded_rules: record.rules,
                    current_rules: rules::VERSION,
                });
            }
        }
    }
}
