//! A what-if under way: the conversation as it would have gone, beside the one on record.

use std::{collections::BTreeMap, iter};

use projections::{
    ConversationState, Event, Finding, Inconsistent, Input, Lookup, Origin, Record, Timestamp, Turn, TurnNumber,
    WithInputs,
};
use rules::plan::{Work, plan};

use super::{Difference, Replay, ReplayError, Stop, StopReason, WhatIf, checked, compare, rules_failed, timers};

pub(super) struct Trial<'a> {
    settings: &'a WhatIf,
    /// As it would have been.
    state: ConversationState,
    /// As it was, up to the same record.
    recorded: ConversationState,
    /// As it was in the end.
    whole: ConversationState,
    /// The last recorded result of looking for each turn's latest attempt.
    findings: BTreeMap<TurnNumber, Finding>,
    difference: Option<Difference>,
    stop: Option<Stop>,
}

impl<'a> Trial<'a> {
    pub fn run(settings: &'a WhatIf, records: &[Record]) -> Result<Replay, ReplayError> {
        let mut trial = Self {
            settings,
            state: ConversationState::default(),
            recorded: ConversationState::default(),
            whole: checked(records)?,
            findings: BTreeMap::new(),
            difference: None,
            stop: None,
        };
        for (index, record) in records.iter().enumerate() {
            trial.take(record)?;
            trial.let_time_pass(record, records.get(index + 1).map(|next| next.time))?;
            if trial.stop.is_some() {
                break;
            }
        }
        Ok(Replay { difference: trial.difference, stop: trial.stop, state: trial.state })
    }

    fn take(&mut self, record: &Record) -> Result<(), ReplayError> {
        self.recorded.apply_record(record).map_err(|_| ReplayError::OutOfPlace { seq: record.seq })?;
        let mut decided = Vec::new();
        for input in record.inputs() {
            let events = self.decide(input, record.time).map_err(rules_failed(record))?;
            if let &Input::Ready { turn, .. } = input {
                self.findings.remove(&turn);
                let started = Event::AttemptStarted { turn };
                let reason = match (record.events.contains(&started), events.contains(&started)) {
                    (true, false) => Some(StopReason::NotSent),
                    (_, true) if !self.was_sent(&self.state, turn) => Some(StopReason::Unanswerable),
                    _ => None,
                };
                self.stop = self.stop.take().or_else(|| self.stop_at(reason?, record, turn));
            }
            decided.extend(events.into_iter().filter(is_decision).map(|event| (input, event)));
            if self.stop.is_some() {
                break;
            }
        }
        if self.difference.is_none() {
            let recorded = record.events.iter().enumerate().filter(|(_, event)| is_decision(event));
            self.difference = compare(record, recorded, decided, same_decision);
        }
        Ok(())
    }

    fn decide(&mut self, input: &Input, now: Timestamp) -> Result<Vec<Event>, Inconsistent> {
        let existed = self.state.exists();
        let decision = match input {
            Input::Configured { agent, policy } => {
                let input = Input::Configured { agent: agent.clone(), policy: self.settings.policy(agent, policy) };
                rules::decide(&mut self.state, &input, now)
            }
            _ => rules::decide(&mut self.state, input, now),
        }?;
        if let Input::Searched { turn, finding, .. } = input {
            self.findings.insert(*turn, finding.clone());
        }
        if !existed {
            self.settings.open(&mut self.state, self.whole.threads().keys());
        }
        Ok(decision.events)
    }

    /// Meets the time limits that fall between one record and the next, or after the last.
    fn let_time_pass(&mut self, after: &Record, next: Option<Timestamp>) -> Result<(), ReplayError> {
        self.look_for_new_send(after);
        for (time, input) in timers::changed(&self.state, &self.recorded, &self.findings) {
            // After the last record the engine may not have been running, and only a deadline passes without it.
            let end = next.unwrap_or(if input == Input::Tick { self.settings.until } else { after.time });
            if self.stop.is_some() || time > end {
                continue;
            }
            let time = time.max(after.time).max(self.state.last_event_at());
            let decided = self.decide(&input, time).map_err(rules_failed(after))?;
            if self.difference.is_none() {
                let decided = decided.into_iter().map(|event| (&input, event)).collect();
                let difference = compare(after, iter::empty(), decided, Event::eq);
                self.difference = difference.map(|difference| Difference { time, inferred: true, ..difference });
            }
            self.look_for_new_send(after);
        }
        Ok(())
    }

    /// Stops if a turn is ready to leave that did not wait at this point in the record, and never left later.
    fn look_for_new_send(&mut self, after: &Record) {
        if self.difference.is_none() || self.stop.is_some() {
            return;
        }
        let now = self.state.last_event_at();
        let waited = plan(&self.recorded, now);
        for work in plan(&self.state, now) {
            let Work::Dispatch(turn) = work else { continue };
            let mut sent = self.state.clone();
            let leaves = rules::decide(&mut sent, &Input::Ready { turn, route: None }, now)
                .is_ok_and(|decision| decision.events.contains(&Event::AttemptStarted { turn }));
            if leaves && !waited.contains(&work) && !self.was_sent(&sent, turn) {
                self.stop = self.stop_at(StopReason::Unanswerable, after, turn);
                return;
            }
        }
    }

    /// Whether the attempt that `state` has just started is one that the record has too.
    fn was_sent(&self, state: &ConversationState, turn: TurnNumber) -> bool {
        let address = |turn: &Turn| {
            let envelope = turn.envelope().cloned().unwrap_or_default();
            (turn.agent.clone(), envelope.context_id, envelope.task, envelope.references)
        };
        state.turn(turn).zip(self.whole.turn(turn)).is_some_and(|(new, old)| {
            new.attempts.len() <= old.attempts.len()
                && address(new) == address(old)
                && new.sent_parts().eq(old.sent_parts())
        })
    }

    fn stop_at(&self, reason: StopReason, record: &Record, turn: TurnNumber) -> Option<Stop> {
        let sender = if reason == StopReason::NotSent { &self.recorded } else { &self.state };
        Some(Stop { reason, seq: record.seq, turn, agent: sender.turn(turn)?.agent.clone() })
    }
}

/// Whether an event does more than put settings on record.
fn is_decision(event: &Event) -> bool {
    !matches!(
        event,
        Event::Opened { .. } | Event::Extended { .. } | Event::DeadlineMoved { .. } | Event::PolicySet { .. }
    )
}

/// The same answer from a rule at another place in the list is the same decision.
fn same_decision(recorded: &Event, decided: &Event) -> bool {
    let plain = |event: &Event| {
        let mut event = event.clone();
        if let Event::TurnAccepted { origin: Origin::Rule(index), .. } = &mut event {
            *index = 0;
        }
        event
    };
    recorded == decided || plain(recorded) == plain(decided)
}
