//! One trace for each conversation: a root for its opening, and a client span for each turn and each cancel.
//!
//! The engine chooses the ids and gives them as fields. The trace's is on record and the root's follows from it, so
//! every process that takes a conversation up adds to the same trace.

use projections::{
    AgentName, CancelResult, ConversationState, Lookup, Protocol, Route, Task, TaskId, TurnNumber, TurnState, Usage,
};
use rules::plan::Work;
use tracing::{Span, field::Empty};
use url::Url;

use super::{Note, Telemetry, names};

/// The id of a conversation's root span.
fn root_id(state: &ConversationState) -> u64 {
    (state.trace().0 as u64).max(1)
}

/// The `traceparent` for a call that belongs to no turn.
pub(crate) fn root_traceparent(state: &ConversationState) -> String {
    traceparent(state, root_id(state))
}

fn traceparent(state: &ConversationState, span: u64) -> String {
    format!("00-{}-{span:016x}-01", state.trace_id())
}

/// What a client span is about.
#[derive(PartialEq)]
enum Operation {
    Turn(TurnNumber),
    Cancel(AgentName, TaskId),
}

impl Operation {
    fn of(work: &Work, state: &ConversationState) -> Option<Self> {
        match work {
            Work::Dispatch(turn) | Work::Send(turn) | Work::Search(turn) => Some(Self::Turn(*turn)),
            Work::Follow(agent, task) => state.task(agent, task)?.turns.last().copied().map(Self::Turn),
            Work::Cancel(agent, task) => Some(Self::Cancel(agent.clone(), task.clone())),
            Work::Judge(..) | Work::Consult(_) | Work::Hosted(..) => None,
        }
    }
}

pub(super) struct ClientSpan {
    about: Operation,
    id: u64,
    span: Span,
    /// Only what was reported while this span was open, so that the spans of a turn add up.
    tokens: Usage,
    pub finished: bool,
}

impl Telemetry {
    /// The `traceparent` for the calls of one piece of work. `fresh_id` is asked if it needs a new span.
    pub fn trace(&mut self, work: &Work, state: &ConversationState, fresh_id: impl FnOnce() -> u64) -> String {
        traceparent(state, self.span_for(work, state, fresh_id).unwrap_or_else(|| root_id(state)))
    }

    fn span_for(&mut self, work: &Work, state: &ConversationState, fresh_id: impl FnOnce() -> u64) -> Option<u64> {
        let about = Operation::of(work, state)?;
        if let Some(open) = self.find(&about) {
            return Some(open.id);
        }
        let operation = if matches!(about, Operation::Turn(_)) { names::INVOKE_AGENT } else { names::CANCEL_TASK };
        let id = fresh_id().max(1);
        let span = client_span(operation, work.agent(state)?, id, state, self.stream);
        self.spans.push(ClientSpan { about, id, span, tokens: Usage::default(), finished: false });
        Some(id)
    }

    pub(super) fn note_in_spans(&mut self, note: &Note, state: &ConversationState) -> Option<()> {
        match note {
            Note::Opened => milestone(names::OPEN_CONVERSATION, root_id(state), None, state, self.stream),
            Note::Ended => {
                let id = ((state.trace().0 >> 64) as u64).max(2);
                milestone(names::END_CONVERSATION, id, Some(root_id(state)), state, self.stream);
            }
            // An escalation can last for days, and the span that led to it is wanted now.
            Note::Settled(turn) | Note::Escalated(turn, _) => self.find(&Operation::Turn(*turn))?.finished = true,
            Note::Canceled(agent, task, _) => {
                self.find(&Operation::Cancel(agent.clone(), task.clone()))?.finished = true
            }
            Note::Tokens(turn, usage) => {
                let tokens = &mut self.find(&Operation::Turn(*turn))?.tokens;
                *tokens = tokens.plus(*usage);
            }
            _ => {}
        }
        Some(())
    }

    pub(super) fn close_spans(&mut self, state: &ConversationState, is_over: impl FnMut(&mut ClientSpan) -> bool) {
        self.spans.extract_if(.., is_over).for_each(|open| open.close(state));
    }

    fn find(&mut self, about: &Operation) -> Option<&mut ClientSpan> {
        self.spans.iter_mut().find(|open| open.about == *about)
    }
}

impl ClientSpan {
    pub fn is_for(&self, work: &Work, state: &ConversationState) -> bool {
        Operation::of(work, state).as_ref() == Some(&self.about)
    }

    fn close(self, state: &ConversationState) {
        if self.span.is_disabled() {
            return;
        }
        let error = match &self.about {
            Operation::Turn(turn) => self.describe_turn(*turn, state),
            Operation::Cancel(agent, task) => self.describe_cancel(agent, task, state),
        };
        self.span.record(names::ERROR, error).record(names::SPAN_STATUS, error.map(|_| "ERROR"));
    }

    /// Returns what went wrong, if anything did.
    fn describe_turn(&self, number: TurnNumber, state: &ConversationState) -> Option<&'static str> {
        let turn = state.turn(number)?;
        self.describe(&turn.agent, state.task_of(turn), state, |route| match (route.protocol, route.streaming) {
            (Protocol::V03, false) => "message/send",
            (Protocol::V03, true) => "message/stream",
            (_, false) => "SendMessage",
            (_, true) => "SendStreamingMessage",
        });
        self.span
            .record(names::TURN, number.0)
            .record(names::TURN_STATE, turn.state().as_str())
            .record(names::ATTEMPTS, turn.attempts.len())
            .record(names::MESSAGE, turn.message_id.as_str())
            .record(names::CONTEXT, state.context_of(turn).map(|id| id.as_str()))
            .record(names::INPUT_TOKENS, self.tokens.input_tokens)
            .record(names::OUTPUT_TOKENS, self.tokens.output_tokens);
        // A span that only watched a turn escalated earlier is no further failure.
        match (turn.escalation.filter(|_| self.finished), turn.state()) {
            (Some(escalation), _) => Some(escalation.reason.as_str()),
            (None, ended @ (TurnState::Failed | TurnState::Rejected | TurnState::NotSent)) => Some(ended.as_str()),
            _ => None,
        }
    }

    fn describe_cancel(&self, agent: &AgentName, task: &TaskId, state: &ConversationState) -> Option<&'static str> {
        let task = state.task(agent, task)?;
        let method = |route: &Route| if route.protocol == Protocol::V03 { "tasks/cancel" } else { "CancelTask" };
        self.describe(agent, Some(task), state, method);
        self.span.record(names::CONTEXT, task.context_id.as_deref());
        task.cancel.as_ref()?.result.filter(|result| *result != CancelResult::Confirmed).map(CancelResult::as_str)
    }

    fn describe(
        &self,
        agent: &str,
        task: Option<&Task>,
        state: &ConversationState,
        method: fn(&Route) -> &'static str,
    ) {
        let route = state.threads().get(agent).and_then(|thread| thread.route.as_ref());
        let url = route.and_then(|route| Url::parse(&route.endpoint).ok());
        self.span
            .record(names::TASK, task.map(|task| task.id.as_str()))
            .record(names::TASK_STATE, task.map(|task| task.state.as_str()))
            .record(names::METHOD, route.map(method))
            .record(names::PROTOCOL, route.map(|route| route.protocol.as_str()))
            .record(names::SERVER_ADDRESS, url.as_ref().and_then(Url::host_str))
            .record(names::SERVER_PORT, url.as_ref().and_then(Url::port_or_known_default));
    }
}

/// The macro works out its fields only if a subscriber wants the span.
fn client_span(operation: &str, agent: &str, id: u64, state: &ConversationState, stream: u64) -> Span {
    tracing::info_span!(
        target: names::TARGET,
        parent: None,
        "agent_call",
        { names::SPAN_NAME } = format!("{operation} {agent}"),
        { names::SPAN_KIND } = "client",
        { names::TRACE_ID } = state.trace_id(),
        { names::SPAN_ID } = format!("{id:016x}"),
        { names::PARENT_ID } = format!("{:016x}", root_id(state)),
        { names::CONVERSATION } = format!("#{stream}"),
        { names::OPERATION } = operation,
        { names::AGENT } = agent,
        { names::SPAN_STATUS } = Empty,
        { names::ERROR } = Empty,
        { names::CONTEXT } = Empty,
        { names::INPUT_TOKENS } = Empty,
        { names::OUTPUT_TOKENS } = Empty,
        { names::SERVER_ADDRESS } = Empty,
        { names::SERVER_PORT } = Empty,
        { names::METHOD } = Empty,
        { names::PROTOCOL } = Empty,
        { names::MESSAGE } = Empty,
        { names::TASK } = Empty,
        { names::TASK_STATE } = Empty,
        { names::TURN } = Empty,
        { names::TURN_STATE } = Empty,
        { names::ATTEMPTS } = Empty,
    )
}

/// A conversation outlives processes and a span cannot, so its opening and its end are each an instant.
fn milestone(name: &str, id: u64, parent: Option<u64>, state: &ConversationState, stream: u64) {
    drop(tracing::info_span!(
        target: names::TARGET,
        parent: None,
        "conversation",
        { names::SPAN_NAME } = name,
        { names::TRACE_ID } = state.trace_id(),
        { names::SPAN_ID } = format!("{id:016x}"),
        { names::PARENT_ID } = parent.map(|id| format!("{id:016x}")),
        { names::CONVERSATION } = format!("#{stream}"),
        { names::STATUS } = state.status.as_str(),
    ));
}
