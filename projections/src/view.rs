//! The conversation and its threads as reports show them. These shapes are the JSON output.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    AgentName, Anomaly, Artifact, Budget, CancelResult, ContextId, Conversation, Delivery, Ending, Escalation,
    MessageId, Origin, Part, Phase, QuestionId, Status, TaskId, TaskState, Timestamp, Turn, TurnNumber, TurnState,
    Usage, hosted::HostedContext,
};

/// A turn, with everything about it gathered in one place.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TurnView {
    pub conversation: String,
    pub turn: TurnNumber,
    pub agent: AgentName,
    pub message_id: MessageId,
    pub context_id: Option<ContextId>,
    pub task_id: Option<TaskId>,
    /// As it was at the turn's outcome. The task's present state is in its thread.
    pub state: TurnState,
    pub question: Option<String>,
    pub question_id: Option<QuestionId>,
    /// The text of the agent's direct or closing message.
    pub reply: Option<String>,
    pub reply_parts: Vec<Part>,
    pub escalation: Option<Escalation>,
    pub artifacts: Vec<Artifact>,
    /// Why it was not sent, or what the agent refused it with.
    pub error: Option<String>,
    /// Whether a person gave up on it while it was in doubt.
    pub dropped: bool,
    pub origin: Origin,
    /// The message, without its summary.
    pub parts: Vec<Part>,
    pub attempts: usize,
    pub delivery: Option<Delivery>,
    pub usage: Option<Usage>,
    pub accepted_at: Timestamp,
}

impl TurnView {
    /// The view of one of a conversation's turns.
    pub fn of(conversation: &Conversation, turn: &Turn) -> Self {
        let last_failure = || Some(turn.attempts.last()?.failure.as_ref()?.detail.clone()).filter(|_| !turn.confirmed);
        Self {
            conversation: conversation.id.clone(),
            turn: turn.number,
            agent: turn.agent.clone(),
            message_id: turn.message_id.clone(),
            context_id: conversation.context_of(turn).cloned(),
            task_id: turn.task.clone(),
            state: turn.state(),
            question: turn.question.and_then(|id| conversation.question(id)).map(|question| question.text()),
            question_id: turn.question,
            reply: (!turn.reply.is_empty()).then(|| Part::joined_text(&turn.reply)),
            reply_parts: turn.reply.clone(),
            escalation: turn.escalation,
            artifacts: match conversation.task_of(turn) {
                Some(task) if matches!(turn.phase, Phase::Following | Phase::Lost) => task.artifacts.clone(),
                _ => turn.artifacts.clone(),
            },
            error: turn.error.clone().or_else(last_failure),
            dropped: turn.phase == Phase::Settled(Ending::Dropped),
            origin: turn.origin,
            parts: turn.parts.clone(),
            attempts: turn.attempts.len(),
            delivery: turn.delivery(),
            usage: turn.usage,
            accepted_at: turn.accepted_at,
        }
    }
}

/// A conversation's link to one agent.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ThreadView {
    pub context_id: Option<ContextId>,
    pub context_last_used: Option<Timestamp>,
    pub tasks: Vec<TaskView>,
}

/// A task as we last knew it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TaskView {
    pub id: TaskId,
    pub state: TaskState,
    pub context_id: Option<ContextId>,
    /// What came of cancelling it.
    pub cancel: Option<CancelResult>,
}

/// A whole conversation.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ConversationView {
    pub conversation: String,
    pub status: Status,
    pub turns_used: usize,
    pub budget: Budget,
    pub opened_at: Timestamp,
    pub updated_at: Timestamp,
    pub deadline: Timestamp,
    pub subjects: Vec<String>,
    pub held: bool,
    pub trace_id: String,
    pub turns: Vec<TurnView>,
    /// Those that are open.
    pub escalations: Vec<Escalation>,
    pub threads: BTreeMap<AgentName, ThreadView>,
    pub anomalies: Vec<Anomaly>,
    /// Only for a context of a hosted agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hosted: Option<Box<HostedContext>>,
}

impl From<&Conversation> for ConversationView {
    fn from(conversation: &Conversation) -> Self {
        let threads = conversation.threads.iter().map(|(agent, thread)| {
            let tasks = thread.tasks.iter().map(|task| TaskView {
                id: task.id.clone(),
                state: task.state,
                context_id: task.context_id.clone(),
                cancel: task.cancel.as_ref().and_then(|cancel| cancel.result),
            });
            let view = ThreadView {
                context_id: thread.context_id().cloned(),
                context_last_used: thread.contexts.last().map(|context| context.last_used),
                tasks: tasks.collect(),
            };
            (agent.clone(), view)
        });
        Self {
            conversation: conversation.id.clone(),
            status: conversation.status,
            turns_used: conversation.turns_used(),
            budget: conversation.budget,
            opened_at: conversation.opened_at,
            updated_at: conversation.updated_at,
            deadline: conversation.deadline,
            subjects: conversation.subjects.iter().cloned().collect(),
            held: conversation.held,
            trace_id: conversation.trace_id(),
            turns: conversation.turns.iter().map(|turn| TurnView::of(conversation, turn)).collect(),
            escalations: conversation.escalations().copied().collect(),
            threads: threads.collect(),
            anomalies: conversation.anomalies.clone(),
            hosted: conversation.hosted.clone(),
        }
    }
}
