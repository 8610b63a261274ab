//! The counters and histograms that events feed.

use metrics::{counter, histogram};
use projections::{AnomalyKind, ConversationState, FailureKind, Lookup, TurnNumber};

use super::{Note, names};

pub(super) fn count(note: &Note, state: &ConversationState) -> Option<()> {
    let agent_of = |turn: &TurnNumber| Some(state.turn(*turn)?.agent.to_string());
    match note {
        Note::Opened => counter!(names::OPENED).increment(1),
        Note::Ended => {
            counter!(names::ENDED, "status" => state.status.as_str()).increment(1);
            histogram!(names::CONVERSATION_TURNS).record(state.turns_used() as f64);
            let tokens =
                state.turns().iter().filter_map(|turn| turn.received.usage?.total()).reduce(u64::saturating_add)?;
            histogram!(names::CONVERSATION_TOKENS).record(tokens as f64);
        }
        Note::Failed(turn, kind) => {
            counter!(names::FAILED_ATTEMPTS, "agent" => agent_of(turn)?, "kind" => failure(*kind)).increment(1);
        }
        Note::Doubted(turn) => counter!(names::DOUBTS, "agent" => agent_of(turn)?).increment(1),
        Note::Settled(number) => {
            let turn = state.turn(*number)?;
            counter!(names::TURNS, "agent" => agent_of(number)?, "state" => turn.state().as_str()).increment(1);
            histogram!(names::TURN_DURATION, "agent" => agent_of(number)?)
                .record(state.updated_at.since(turn.accepted_at));
            let tokens = turn.received.usage?.total()?;
            histogram!(names::TURN_TOKENS, "agent" => agent_of(number)?).record(tokens as f64);
        }
        Note::Escalated(turn, reason) => {
            counter!(names::ESCALATIONS, "agent" => agent_of(turn)?, "reason" => reason.as_str()).increment(1);
        }
        Note::Tokens(turn, usage) => {
            for (kind, tokens) in [("input", usage.input_tokens), ("output", usage.output_tokens)] {
                if let Some(tokens) = tokens {
                    counter!(names::TOKENS, "agent" => agent_of(turn)?, "type" => kind).increment(tokens);
                }
            }
        }
        Note::Refused(agent) => counter!(names::REFUSED, "agent" => agent.to_string()).increment(1),
        Note::TaskEnded(agent, task) => {
            let asked = state.task(agent, task)?.questions.iter().filter_map(|id| state.question(*id));
            let rounds = asked.filter(|question| !question.authorization).count();
            histogram!(names::INPUT_ROUNDS, "agent" => agent.to_string()).record(rounds as f64);
        }
        Note::Canceled(agent, _, result) => {
            counter!(names::CANCELS, "agent" => agent.to_string(), "result" => result.as_str()).increment(1);
        }
        Note::Anomaly(agent, AnomalyKind::MessageToEndedTask) => {
            counter!(names::TO_ENDED_TASKS, "agent" => agent.to_string()).increment(1);
        }
        Note::Anomaly(agent, kind) => {
            counter!(names::ANOMALIES, "agent" => agent.to_string(), "kind" => kind.as_str()).increment(1);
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
