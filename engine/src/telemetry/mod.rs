//! Spans, metrics and warnings, through the `tracing` and `metrics` facades. `docs/telemetry.md` lists them.
//!
//! All of it is drawn from events once they are durable. None of it may carry content or a caller's id: only counts,
//! states, agents' names and the ids that the engine or an agent made.

mod doubts;
mod measure;
pub(crate) mod names;
mod spans;

use std::collections::BTreeSet;

use projections::{
    AgentName, AnomalyKind, CancelResult, ConversationState, Event, FailureKind, Lookup, Reason, TaskId, TurnNumber,
    Usage,
};
use rules::plan::Work;

use self::{
    doubts::Doubts,
    spans::{OpenSpans, root_id, traceparent},
};

/// What telemetry may know of an event. No variant has room for content.
pub(crate) enum Note {
    Opened,
    Ended,
    Failed(TurnNumber, FailureKind),
    Doubted(TurnNumber),
    Settled(TurnNumber),
    Escalated(TurnNumber, Reason),
    Tokens(TurnNumber, Usage),
    Refused(AgentName),
    TaskEnded(AgentName, TaskId),
    Canceled(AgentName, TaskId, CancelResult),
    Anomaly(AgentName, AnomalyKind),
}

impl Note {
    pub fn of(event: &Event) -> Option<Self> {
        Some(match event {
            Event::Opened { .. } => Self::Opened,
            Event::Ended { .. } => Self::Ended,
            Event::AttemptFailed { turn, failure } => Self::Failed(*turn, failure.kind),
            Event::DoubtRaised { turn, refused: false } => Self::Doubted(*turn),
            Event::TurnSettled { turn, .. } => Self::Settled(*turn),
            Event::Escalated { turn, reason } => Self::Escalated(*turn, *reason),
            Event::TokensReported { turn, usage } => Self::Tokens(*turn, *usage),
            Event::MessageRefused { agent, .. } => Self::Refused(agent.clone()),
            Event::TaskChanged { agent, task, state, .. } if state.is_ended() => {
                Self::TaskEnded(agent.clone(), task.clone())
            }
            Event::CancelSettled { agent, task, result } => Self::Canceled(agent.clone(), task.clone(), *result),
            Event::AnomalyNoted { agent, kind, .. } => Self::Anomaly(agent.clone(), *kind),
            _ => return None,
        })
    }
}

/// The `traceparent` for a call that belongs to no turn.
pub(crate) fn root_traceparent(state: &ConversationState) -> String {
    traceparent(state, root_id(state))
}

/// The telemetry of one conversation, while it is loaded.
pub(crate) struct Telemetry {
    /// The conversation's internal id.
    stream: u64,
    spans: OpenSpans,
    doubts: Doubts,
}

impl Telemetry {
    /// A conversation has no internal id until its first record.
    pub fn new(stream: Option<u64>) -> Self {
        Self { stream: stream.unwrap_or_default(), spans: OpenSpans::default(), doubts: Doubts::default() }
    }

    /// Reports one record. `state` is the conversation after it.
    pub fn committed(&mut self, notes: &[Note], state: &ConversationState, stream: Option<u64>) {
        self.stream = stream.unwrap_or_default();
        for note in notes {
            measure::count(note, state);
            self.warn(note, state);
            self.spans.note(note, state, self.stream);
        }
        // Only now, since a turn's tokens can come after its outcome.
        self.spans.close_finished(state);
    }

    /// The `traceparent` for the calls of one piece of work. `fresh_id` is asked if it needs a new span.
    pub fn trace(&mut self, work: &Work, state: &ConversationState, fresh_id: impl FnOnce() -> u64) -> String {
        let span = self.spans.id_for(work, state, self.stream, fresh_id);
        traceparent(state, span.unwrap_or_else(|| root_id(state)))
    }

    /// Says what is being worked on now. Any other span ends.
    pub fn working_on(&mut self, work: &BTreeSet<Work>, state: &ConversationState) {
        self.spans.keep_only(work, state);
        self.doubts.update(state);
    }

    fn warn(&self, note: &Note, state: &ConversationState) {
        let conversation = self.stream;
        match note {
            Note::Escalated(number, reason) => tracing::warn!(
                conversation,
                trace_id = state.trace_id(),
                turn = number.0,
                agent = state.turn(*number).map(|turn| turn.agent.as_str()),
                reason = reason.as_str(),
                "a turn needs a person"
            ),
            Note::Anomaly(agent, AnomalyKind::MessageToEndedTask) => tracing::warn!(
                conversation,
                trace_id = state.trace_id(),
                agent = agent.as_str(),
                "a message was rejected by a task that had ended"
            ),
            _ => {}
        }
    }
}
