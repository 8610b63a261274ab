//! The metrics: counters and histograms that events feed, and the gauges of the turns in doubt.

use std::sync::{Mutex, PoisonError};

use metrics::{counter, gauge, histogram};
use projections::{AnomalyKind, ConversationState, FailureKind, Lookup, Phase, Timestamp, TurnNumber};

use super::Note;

pub(super) fn count(note: &Note, state: &ConversationState) -> Option<()> {
    let agent_of = |turn: &TurnNumber| Some(state.turn(*turn)?.agent.to_string());
    match note {
        Note::Opened => counter!("a2a_ledger_conversations_opened_total").increment(1),
        Note::Ended => {
            counter!("a2a_ledger_conversations_ended_total", "status" => state.status.as_str()).increment(1);
            histogram!("a2a_ledger_conversation_turns").record(state.turns_used() as f64);
            let tokens =
                state.turns().iter().filter_map(|turn| turn.received.usage?.total()).reduce(u64::saturating_add)?;
            histogram!("a2a_ledger_conversation_tokens").record(tokens as f64);
        }
        Note::Failed(turn, kind) => {
            counter!("a2a_ledger_failed_attempts_total", "agent" => agent_of(turn)?, "kind" => failure(*kind))
                .increment(1);
        }
        Note::Doubted(turn) => counter!("a2a_ledger_doubts_total", "agent" => agent_of(turn)?).increment(1),
        Note::Settled(number) => {
            let turn = state.turn(*number)?;
            counter!("a2a_ledger_turns_total", "agent" => agent_of(number)?, "state" => turn.state().as_str())
                .increment(1);
            histogram!("a2a_ledger_turn_duration_seconds", "agent" => agent_of(number)?)
                .record(state.updated_at.since(turn.accepted_at));
            let tokens = turn.received.usage?.total()?;
            histogram!("a2a_ledger_turn_tokens", "agent" => agent_of(number)?).record(tokens as f64);
        }
        Note::Escalated(turn, reason) => {
            counter!("a2a_ledger_escalations_total", "agent" => agent_of(turn)?, "reason" => reason.as_str())
                .increment(1);
        }
        Note::Tokens(turn, usage) => {
            for (kind, tokens) in [("input", usage.input_tokens), ("output", usage.output_tokens)] {
                if let Some(tokens) = tokens {
                    counter!("a2a_ledger_tokens_total", "agent" => agent_of(turn)?, "type" => kind).increment(tokens);
                }
            }
        }
        Note::Refused(agent) => {
            counter!("a2a_ledger_refused_messages_total", "agent" => agent.to_string()).increment(1)
        }
        Note::TaskEnded(agent, task) => {
            let asked = state.task(agent, task)?.questions.iter().filter_map(|id| state.question(*id));
            let rounds = asked.filter(|question| !question.authorization).count();
            histogram!("a2a_ledger_task_input_rounds", "agent" => agent.to_string()).record(rounds as f64);
        }
        Note::Canceled(agent, _, result) => {
            counter!("a2a_ledger_cancels_total", "agent" => agent.to_string(), "result" => result.as_str())
                .increment(1);
        }
        Note::Anomaly(agent, AnomalyKind::MessageToEndedTask) => {
            counter!("a2a_ledger_messages_to_ended_tasks_total", "agent" => agent.to_string()).increment(1);
        }
        Note::Anomaly(agent, kind) => {
            counter!("a2a_ledger_anomalies_total", "agent" => agent.to_string(), "kind" => kind.as_str()).increment(1);
        }
    }
    Some(())
}

fn failure(kind: FailureKind) -> &'static str {
    match kind {
        FailureKind::Unreachable => "unreachable",
        FailureKind::Unsendable => "unsendable",
        FailureKind::Busy => "busy",
        FailureKind::Refused => "refused",
        FailureKind::Unknown => "unknown",
    }
}

/// Since when each turn has been in doubt, oldest first. A gauge belongs to the process, so this spans its ledgers.
static ALL: Mutex<Vec<Timestamp>> = Mutex::new(Vec::new());

/// One conversation's share of the gauges. A turn in doubt is always being looked for, so its conversation stays loaded.
#[derive(Default)]
pub(super) struct Doubts(Vec<Timestamp>);

impl Doubts {
    pub fn update(&mut self, state: &ConversationState) {
        let doubts = state.unsettled().filter_map(|turn| match turn.phase {
            Phase::Doubt { since, .. } => Some(since),
            _ => None,
        });
        self.set(doubts.collect());
    }

    fn set(&mut self, now: Vec<Timestamp>) {
        if now == self.0 {
            return;
        }
        let mut all = ALL.lock().unwrap_or_else(PoisonError::into_inner);
        for since in std::mem::replace(&mut self.0, now) {
            if let Ok(index) = all.binary_search(&since) {
                all.remove(index);
            }
        }
        for since in &self.0 {
            let index = all.partition_point(|earlier| earlier <= since);
            all.insert(index, *since);
        }
        gauge!("a2a_ledger_turns_in_doubt").set(all.len() as f64);
        gauge!("a2a_ledger_oldest_doubt_timestamp_seconds")
            .set(all.first().map_or(0.0, |since| since.as_millis() as f64 / 1000.0));
    }
}

impl Drop for Doubts {
    fn drop(&mut self) {
        self.set(Vec::new());
    }
}
