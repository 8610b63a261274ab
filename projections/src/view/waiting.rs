//! What waits for a person, and the ways to settle it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::ApprovalRequest;
use crate::{
    AgentName, AskedQuestion, ConversationState, ItemId, Lookup, Reason, TaskId, Timestamp, Turn, TurnNumber,
    TurnState, reading::Approval,
};

/// An open escalation, or a question for the caller.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Waiting {
    /// What a command names it by, so that it is refused if someone else acts first. It is not in the JSON.
    #[serde(skip)]
    pub id: ItemId,
    /// The conversation's id.
    pub conversation: String,
    /// The turn that it is about.
    pub turn: TurnNumber,
    /// The agent that it concerns.
    pub agent: AgentName,
    /// The turn's task, if that is known.
    pub task_id: Option<TaskId>,
    /// An escalation's reason, `question` or `authorization`.
    pub reason: &'static str,
    /// The reason, in words for people.
    pub summary: &'static str,
    /// When it began to wait.
    pub since: Timestamp,
    /// What the agent asked, if an answer is awaited.
    pub question: Option<String>,
    /// What went wrong, where the turn has an error to show.
    pub error: Option<String>,
    /// What would be sent and who must approve it, if the turn is held for approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Box<ApprovalRequest>>,
    /// Whether the answer that is awaited is a secret, since the agent asked for authorization. It is not in the JSON.
    #[serde(skip)]
    pub wants_secret: bool,
    /// The ways to settle it, the likeliest first. They are not in the JSON.
    #[serde(skip)]
    pub remedies: Vec<Remedy>,
}

/// One way to settle what waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Remedy {
    /// What to do.
    pub action: Action,
    /// What it would do, in words for people.
    pub effect: &'static str,
}

/// What a person can do about something that waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    /// Answer the question.
    Answer,
    /// Let a tool run.
    Confirm,
    /// Keep a tool from running.
    Decline,
    /// Answer a request for authorization.
    Authorize,
    /// Have an engine run, which follows the task.
    Recover,
    /// Resolve the turn by sending it again.
    Resend,
    /// Resolve the turn by naming its task.
    Adopt,
    /// Resolve the turn by giving up on it.
    Drop,
    /// Add to the budgets.
    Extend,
    /// Cancel the task.
    Cancel,
    /// Approve the turn.
    Approve,
    /// Deny the turn.
    Deny,
}

impl Waiting {
    /// All that waits in a conversation, in the order of the turns.
    pub fn all(conversation: &ConversationState) -> Vec<Self> {
        waiting_causes(conversation).filter_map(|cause| Self::on(conversation, cause.turn.number)).collect()
    }

    /// A reason as people type it, such as `In-Doubt`, in the spelling that items have. The error lists the reasons.
    pub fn reason_named(text: &str) -> Result<&'static str, String> {
        let name = text.trim().to_lowercase().replace(['-', ' '], "_");
        let found = Self::reasons().find(|reason| *reason == name);
        found.ok_or_else(|| format!("expected one of {}", Vec::from_iter(Self::reasons()).join(", ")))
    }

    /// Every reason that an item can have.
    pub fn reasons() -> impl Iterator<Item = &'static str> {
        ["question", "authorization"].into_iter().chain(Reason::ALL.iter().map(|reason| reason.as_str()))
    }

    /// What waits on this turn, if anything does.
    pub fn on(conversation: &ConversationState, turn: TurnNumber) -> Option<Self> {
        let cause = WaitingCause::of(conversation, turn)?;
        let WaitingCause { turn, question, reason, summary, since } = cause;
        Some(Self {
            id: ItemId::of(conversation, &cause),
            conversation: conversation.id.clone(),
            turn: turn.number,
            agent: turn.agent.clone(),
            task_id: turn.task.clone(),
            reason,
            summary,
            since,
            question: question.map(AskedQuestion::text),
            error: turn.escalation.and_then(|_| turn.shown_error()),
            approval: turn.approval_request(),
            wants_secret: question.is_some_and(|asked| asked.authorization),
            remedies: remedies(conversation, turn, question),
        })
    }

    /// All that waits in these conversations, oldest first, each with its conversation.
    pub fn across(conversations: &[ConversationState]) -> Vec<(Self, &ConversationState)> {
        let each = conversations.iter().flat_map(|one| Self::all(one).into_iter().map(move |waiting| (waiting, one)));
        let mut all: Vec<_> = each.collect();
        all.sort_by_key(|(waiting, _)| waiting.since);
        all
    }
}

/// Why a turn waits for a person. It reads no content, so each commit can ask for it.
#[allow(missing_docs, reason = "internal to a2a-ledger")]
pub struct WaitingCause<'a> {
    pub turn: &'a Turn,
    pub reason: &'static str,
    pub since: Timestamp,
    summary: &'static str,
    question: Option<&'a AskedQuestion>,
}

impl<'a> WaitingCause<'a> {
    pub(crate) fn of(conversation: &'a ConversationState, turn: TurnNumber) -> Option<Self> {
        let turn = conversation.turn(turn)?;
        let question = conversation.waiting_questions().find(|question| question.turn == turn.number);
        let (reason, summary, since) = match (turn.escalation, question) {
            (Some(open), _) => (open.reason.as_str(), open.reason.explanation(), open.since),
            (None, Some(asked)) if asked.authorization => ("authorization", "it needs authorization", asked.asked_at),
            (None, Some(asked)) => ("question", "it needs an answer", asked.asked_at),
            (None, None) => return None,
        };
        Some(Self { turn, reason, since, summary, question })
    }
}

/// One for each item that the conversation has in the inbox, in the order of the turns.
pub fn waiting_causes(conversation: &ConversationState) -> impl Iterator<Item = WaitingCause<'_>> {
    let escalated = conversation.escalations().map(|escalation| escalation.turn);
    let turns = BTreeSet::from_iter(escalated.chain(conversation.waiting_questions().map(|asked| asked.turn)));
    turns.into_iter().filter_map(|turn| WaitingCause::of(conversation, turn))
}

fn remedies(conversation: &ConversationState, turn: &Turn, question: Option<&AskedQuestion>) -> Vec<Remedy> {
    const CANCEL: (Action, &str) = (Action::Cancel, "stop the task");
    const GIVE_UP: (Action, &str) = (Action::Drop, "give up on it");
    const STOP_FOLLOWING: (Action, &str) = (Action::Drop, "stop following it");
    let answer = match question {
        Some(asked) if asked.authorization => (Action::Authorize, "give the secret; it is not stored"),
        _ => (Action::Answer, "answer it"),
    };
    let answers = match question.and_then(|asked| Approval::of(&asked.message.parts)) {
        Some(approval) if answer.0 == Action::Answer && !approval.is_open_question() => {
            let confirm = [(Action::Confirm, "say yes"), (Action::Decline, "say no")];
            (!approval.wants_verdict()).then_some(answer).into_iter().chain(confirm).collect()
        }
        _ => question.map(|_| answer).into_iter().collect::<Vec<_>>(),
    };
    let ways = match turn.escalation.map(|escalation| escalation.reason) {
        None if answer.0 == Action::Authorize => {
            vec![answer, (Action::Recover, "follow the task, once it is authorized elsewhere")]
        }
        None => answers,
        Some(Reason::InDoubt) => vec![
            (Action::Resend, "send it again; it may run twice"),
            (Action::Adopt, "it arrived, and this is its task"),
            GIVE_UP,
        ],
        Some(Reason::TaskLost) if turn.gateway_request().is_some() => vec![GIVE_UP],
        Some(Reason::TaskLost) => vec![(Action::Resend, "start over; the work may be done twice"), GIVE_UP],
        Some(Reason::TurnBudget | Reason::TaskTurnBudget) => {
            vec![(Action::Extend, "let it go"), (Action::Drop, "never send it")]
        }
        Some(Reason::Approval) => vec![(Action::Approve, "let exactly this go"), (Action::Deny, "never send it")],
        Some(Reason::ApprovalExpired) => {
            vec![(Action::Resend, "ask for approval again"), (Action::Drop, "take it out of the inbox")]
        }
        Some(Reason::Failed) if turn.state() == TurnState::NotSent && !turn.submission.secret => {
            vec![(Action::Resend, "try again; it has not run"), (Action::Drop, "take it out of the inbox")]
        }
        Some(Reason::Policy) => vec![(Action::Drop, "never send it")],
        Some(Reason::RepeatedQuestion) if question.is_some() => [answers, vec![CANCEL]].concat(),
        Some(Reason::Unreachable) if turn.state() == TurnState::Queued => {
            vec![(Action::Recover, "try again"), (Action::Drop, "never send it")]
        }
        Some(Reason::Stalled) => vec![(Action::Recover, "look again"), CANCEL, STOP_FOLLOWING],
        Some(Reason::Incomplete) if !turn.is_settled() => vec![CANCEL, STOP_FOLLOWING],
        Some(Reason::Incomplete) => {
            let fetch = turn.omissions().next().map(|_| (Action::Recover, "fetch it, once the limit is raised"));
            fetch.into_iter().chain(answers).chain([(Action::Drop, "do without it")]).collect()
        }
        Some(Reason::Unreachable) => vec![(Action::Recover, "try again"), CANCEL, STOP_FOLLOWING],
        Some(Reason::NotCanceled) => vec![CANCEL, STOP_FOLLOWING],
        Some(_) => vec![(Action::Drop, "take it out of the inbox")],
    };
    let possible = ways.into_iter().filter(|(action, _)| *action != Action::Resend || conversation.is_open());
    possible.map(|(action, effect)| Remedy { action, effect }).collect()
}
