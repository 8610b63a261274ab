//! Spans, metrics and warnings, through the `tracing` and `metrics` facades. `docs/telemetry.md` lists them.
//!
//! All of it is drawn from events once they are durable. None of it may carry content or a caller's id: only counts,
//! states, agents' names and the ids that the engine or an agent made.

mod measure;
mod names;
mod spans;

use std::collections::BTreeSet;

use projections::{
    AgentName, AnomalyKind, CancelResult, ConversationState, Event, FailureKind, Lookup, Reason, TaskId, TurnNumber,
    Usage,
};
use rules::plan::Work;

pub(crate) use self::spans::root_traceparent;
use self::{measure::Doubts, spans::ClientSpan};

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

/// The telemetry of one conversation, while it is loaded.
pub(crate) struct Telemetry {
    /// The conversation's internal id.
    stream: u64,
    /// Those that are open.
    spans: Vec<ClientSpan>,
    doubts: Doubts,
}

impl Telemetry {
    /// A conversation has no internal id until its first record.
    pub fn new(stream: Option<u64>) -> Self {
        Self { stream: stream.unwrap_or_default(), spans: Vec::new(), doubts: Doubts::default() }
    }

    /// Reports one record. `state` is the conversation after it.
    pub fn committed(&mut self, notes: &[Note], state: &ConversationState, stream: Option<u64>) {
        self.stream = stream.unwrap_or_default();
        for note in notes {
            measure::count(note, state);
            self.warn(note, state);
            self.note_in_spans(note, state);
        }
        // Only now, since a turn's tokens can come after its outcome.
        self.close_spans(state, |open| open.finished);
    }

    /// Says what is being worked on now. Any other span ends.
    pub fn working_on(&mut self, work: &BTreeSet<Work>, state: &ConversationState) {
        self.close_spans(state, |open| !work.iter().any(|work| open.is_for(work, state)));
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
