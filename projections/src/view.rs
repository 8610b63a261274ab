//! The conversation and its threads as reports show them. These shapes are the JSON output.

mod approval;
mod brief;
mod files;
mod hosted;
mod waiting;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::{
    approval::{ApprovalRequest, DraftView},
    brief::{Brief, FactView, FullView, IdMatch},
    files::TurnFile,
    hosted::{HostedTaskView, HostedView},
    waiting::{Action, Remedy, Waiting, WaitingCause, waiting_causes},
};
use crate::{
    AgentName, Anomaly, ApprovalDecision, Artifact, Budget, CancelResult, ContextId, ConversationState, Delivery,
    Disclosure, Ending, Escalation, Extras, FactName, FailureKind, Lookup, MessageId, NoteView, Origin, Part, Phase,
    QuestionId, Status, TaskId, TaskState, Timestamp, Turn, TurnNumber, TurnState, TurnTarget, Usage, finder::Mask,
    gateway::GatewayView, reading,
};

impl ConversationState {
    /// Its turns, threads and escalations.
    pub fn view(&self) -> ConversationView {
        self.into()
    }

    /// One turn, without the cost of viewing them all.
    pub fn turn_view(&self, number: TurnNumber) -> Option<TurnView> {
        self.turn(number).map(|turn| turn.view(self))
    }

    /// The turns that have no outcome yet, in order.
    pub fn unsettled_turns(&self) -> impl Iterator<Item = TurnView> {
        self.unsettled().map(|turn| turn.view(self))
    }

    /// The artifacts of one of an agent's tasks, as they are now. A turn's view has them as they were at its outcome.
    pub fn artifacts(&self, agent: &str, task: &str) -> &[Artifact] {
        self.task(agent, task).map_or(&[], |task| &task.artifacts)
    }

    /// The newest version of each fact, by name.
    pub fn facts(&self) -> BTreeMap<FactName, FactView> {
        self.facts.iter().map(|(name, fact)| (name.clone(), FactView::of(fact))).collect()
    }

    /// Masks the values of its sensitive facts in the JSON of one of its views or records, however they are spelled.
    ///
    /// It knows nothing of its subjects' other conversations. `Reader::mask_for` covers those too.
    pub fn mask(&self, view: &mut Value) {
        Mask::of(self).mask_view(view);
    }
}

/// A turn, with everything about it gathered in one place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct TurnView {
    /// The caller's id for the conversation.
    pub conversation: String,
    /// Its number.
    pub turn: TurnNumber,
    /// Whom it is for.
    pub agent: AgentName,
    /// The same on every attempt.
    pub message_id: MessageId,
    /// Its context, once that is known.
    pub context_id: Option<ContextId>,
    /// Its task, once that is known.
    pub task_id: Option<TaskId>,
    /// As it was at the turn's outcome. The task's present state is in its thread.
    pub state: TurnState,
    /// The agent's answer as a person would read it: whole, once, and without its reasoning. None while there is none.
    pub text: Option<String>,
    /// The question that the agent asked, as readable text whatever its form.
    pub question: Option<String>,
    /// That question as it came.
    pub question_parts: Vec<Part>,
    /// What to answer that question by.
    pub question_id: Option<QuestionId>,
    /// The text of the agent's direct or closing message.
    pub reply: Option<String>,
    /// All of that message, data and files included.
    pub reply_parts: Vec<Part>,
    /// The one that is open on it.
    pub escalation: Option<Escalation>,
    /// What it waits for, while it is held for approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<Box<ApprovalRequest>>,
    /// Who has approved or denied it, oldest first.
    #[serde(default)]
    pub approvals: Vec<ApprovalDecision>,
    /// What its task has produced.
    pub artifacts: Vec<Artifact>,
    /// Why it was not sent, what the agent refused it with, or why its answer is not whole.
    pub error: Option<String>,
    /// Whether a person gave up on it while it was in doubt.
    pub dropped: bool,
    /// Who wrote it.
    pub origin: Origin,
    /// Where it came from, if that was through the gateway.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gateway: Option<GatewayView>,
    /// The message, without its summary.
    pub parts: Vec<Part>,
    /// What the caller sent beside the parts.
    #[serde(flatten)]
    pub extras: Extras,
    /// How many times it was tried.
    pub attempts: usize,
    /// How sure we are that the agent has it. None if it provably does not.
    pub delivery: Option<Delivery>,
    /// The tokens that the agent says it used.
    pub usage: Option<Usage>,
    /// When it became durable.
    pub accepted_at: Timestamp,
    /// The turn from which the engine carried on by itself, if it wrote this one. It is not in the JSON.
    #[serde(skip)]
    pub follows: Option<TurnNumber>,
    /// The facts that `parts` carries. They are not in the JSON.
    #[serde(skip)]
    pub facts: Vec<FactName>,
    /// Whether `parts` is a placeholder for a secret, which was not stored. It is not in the JSON.
    #[serde(skip)]
    pub secret: bool,
    /// Whether the message may have left, and the engine has yet to learn where it arrived. It is not in the JSON.
    #[serde(skip)]
    pub unacknowledged: bool,
}

impl TurnView {
    /// Whether the turn has its outcome.
    pub fn is_settled(&self) -> bool {
        self.dropped || !matches!(self.state, TurnState::Queued | TurnState::Working | TurnState::InDoubt)
    }
}

impl Turn {
    /// Its view, given the conversation that it is in.
    pub fn view(&self, conversation: &ConversationState) -> TurnView {
        let question = self.question.and_then(|id| conversation.question(id));
        let follows = match (self.submission.origin, &self.submission.target) {
            (Origin::Redirected(earlier), _) => Some(earlier),
            (Origin::Rule(_) | Origin::Answerer, TurnTarget::Answer(id)) => {
                conversation.question(*id).map(|asked| asked.turn)
            }
            _ => None,
        };
        let facts = self.submission.disclosures.iter().filter_map(|disclosure| match disclosure {
            Disclosure::Fact { name, .. } => Some(name.clone()),
            Disclosure::Artifact(_) => None,
        });
        TurnView {
            conversation: conversation.id.clone(),
            turn: self.number,
            agent: self.agent.clone(),
            message_id: self.message_id.clone(),
            context_id: conversation.context_of(self).cloned(),
            task_id: self.task.clone(),
            state: self.state(),
            text: self.answer(conversation),
            question: question.map(|question| question.text()),
            question_parts: question.map(|question| question.message.parts.clone()).unwrap_or_default(),
            question_id: self.question,
            reply: (!self.received.reply.is_empty()).then(|| reading::prose(&self.received.reply)),
            reply_parts: self.received.reply.clone(),
            escalation: self.escalation,
            approval: self.approval_request(),
            approvals: self.review.as_ref().map(|review| review.decisions.clone()).unwrap_or_default(),
            artifacts: match conversation.task_of(self) {
                Some(task) if matches!(self.phase, Phase::Following | Phase::Lost) => task.artifacts.clone(),
                _ => self.received.artifacts.clone(),
            },
            error: self.shown_error(),
            dropped: self.phase == Phase::Settled(Ending::Dropped),
            origin: self.submission.origin,
            gateway: self.gateway.as_ref().and_then(|gateway| gateway.view()),
            parts: self.submission.parts.clone(),
            extras: self.submission.extras.clone(),
            attempts: self.attempts.len(),
            delivery: self.delivery(),
            usage: self.received.usage,
            accepted_at: self.accepted_at,
            follows,
            facts: facts.collect(),
            secret: self.submission.secret,
            unacknowledged: matches!(self.phase, Phase::Sending | Phase::Doubt { .. }),
        }
    }

    fn shown_error(&self) -> Option<String> {
        let last_failure = || {
            let failure = self.last_failure()?;
            // An agent's error is all that explains a task which failed on it.
            let explains = failure.kind == FailureKind::Refused && self.state() == TurnState::Failed;
            (!self.confirmed || explains).then(|| failure.detail.clone())
        };
        let policy_failure = || self.review.as_ref()?.current.as_ref()?.policy_failure.clone();
        self.error.clone().or_else(policy_failure).or_else(|| self.received.gap.clone()).or_else(last_failure)
    }
}

/// A conversation's link to one agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ThreadView {
    /// The context that new tasks go to.
    pub context_id: Option<ContextId>,
    /// When the agent was last seen to do anything in it.
    pub context_last_used: Option<Timestamp>,
    /// Oldest first.
    pub tasks: Vec<TaskView>,
}

/// A task as we last knew it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct TaskView {
    /// The agent's id for it.
    pub id: TaskId,
    /// Its state when it was last heard of.
    pub state: TaskState,
    /// The context that the agent has it in.
    pub context_id: Option<ContextId>,
    /// What came of cancelling it.
    pub cancel: Option<CancelResult>,
    /// The turns that reached it. They are not in the JSON.
    #[serde(skip)]
    pub turns: Vec<TurnNumber>,
}

/// A whole conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ConversationView {
    /// The caller's id for the conversation.
    pub conversation: String,
    /// Whether it is open, or how it ended.
    pub status: Status,
    /// How much of the turn budget is spent.
    pub turns_used: usize,
    /// Its budgets, extensions included.
    pub budget: Budget,
    /// The time of its first record.
    pub opened_at: Timestamp,
    /// When it was last active. A reveal does not count.
    pub updated_at: Timestamp,
    /// When it expires if it is still open.
    pub deadline: Timestamp,
    /// The people whose data it holds.
    pub subjects: Vec<String>,
    /// The value of each label, by key.
    pub labels: BTreeMap<String, String>,
    /// The only agents that it may send to. None if it may send to any.
    pub allowed_agents: Option<Vec<AgentName>>,
    /// Whether it is under a legal hold.
    pub held: bool,
    /// When its minimum retention runs out, if it has one and has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retained_until: Option<Timestamp>,
    /// The erasure that will be carried out as soon as it may be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub erasure: Option<crate::WaitingErasure>,
    /// The W3C trace id of all its spans.
    pub trace_id: String,
    /// In the order of their numbers.
    pub turns: Vec<TurnView>,
    /// Those that are open.
    pub escalations: Vec<Escalation>,
    /// One for each agent that it has a turn with.
    pub threads: BTreeMap<AgentName, ThreadView>,
    /// Breaches of the protocol that were worked around, oldest first.
    pub anomalies: Vec<Anomaly>,
    /// Oldest first.
    #[serde(default)]
    pub notes: Vec<NoteView>,
    /// Only for a context of a hosted agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hosted: Option<HostedView>,
}

impl ConversationView {
    /// Every task of its threads, with its agent.
    pub fn tasks(&self) -> impl Iterator<Item = (&AgentName, &TaskView)> {
        self.threads.iter().flat_map(|(agent, thread)| thread.tasks.iter().map(move |task| (agent, task)))
    }
}

impl From<&ConversationState> for ConversationView {
    fn from(conversation: &ConversationState) -> Self {
        let threads = conversation.threads().iter().map(|(agent, thread)| {
            let tasks = thread.tasks.iter().map(|task| TaskView {
                id: task.id.clone(),
                state: task.state,
                context_id: task.context_id.clone(),
                cancel: task.cancel.as_ref().and_then(|cancel| cancel.result),
                turns: task.turns.clone(),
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
            labels: conversation.labels.clone(),
            allowed_agents: conversation.allowed_agents.clone().map(Vec::from_iter),
            held: conversation.held,
            retained_until: conversation.retained_until(),
            erasure: conversation.erasure.clone(),
            trace_id: conversation.trace_id(),
            turns: conversation.turns().iter().map(|turn| turn.view(conversation)).collect(),
            escalations: conversation.escalations().copied().collect(),
            threads: threads.collect(),
            anomalies: conversation.anomalies().to_vec(),
            notes: conversation.notes.clone(),
            hosted: conversation.hosted().map(HostedView::of),
        }
    }
}
