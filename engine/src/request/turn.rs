//! The commands that take a turn, or wait for one.

use std::{collections::BTreeMap, iter, time::Duration};

use projections::{
    AgentName, ArtifactRef, Budget, ConversationState, Escalation, Lookup, Part, QuestionId, TaskId, Timestamp,
    TurnNumber, TurnState, view::TurnView,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{OnConversation, Request, Verb};
use crate::{
    api::{Ledger, Outcome, Pending, Resolve, Sending},
    error::{Error, Result},
};

/// The last turn that a command took or waited for, automatic answers included.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct TurnResult {
    /// The turn. In JSON, its fields stand beside `blocked_by`.
    #[serde(flatten)]
    pub turn: TurnView,
    /// If it is queued behind an escalated turn, that turn's escalation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked_by: Option<Escalation>,
}

impl TurnResult {
    /// Whether it is escalated, or is queued behind a turn that is.
    pub fn needs_person(&self) -> bool {
        self.turn.escalation.is_some() || self.blocked_by.is_some()
    }

    /// Whether it ended failed, rejected, canceled or unsent.
    pub fn has_failed(&self) -> bool {
        matches!(self.turn.state, TurnState::Failed | TurnState::Rejected | TurnState::Canceled | TurnState::NotSent)
    }

    /// The same turn in a later state of its conversation. None if that state does not have it.
    pub fn as_of(&self, state: &ConversationState) -> Option<Self> {
        let blocked_by = self.blocked_by.and_then(|blocker| state.turn(blocker.turn)?.escalation);
        Some(Self { turn: state.turn_view(self.turn.turn)?, blocked_by })
    }

    /// The last turn that followed from `first`. While that is queued behind an escalated turn, `outcome` is the other
    /// turn's, and a caller must not take those ids for their own.
    pub(super) async fn following(
        first: TurnNumber,
        outcome: Outcome,
        scope: &OnConversation,
        ledger: &Ledger,
    ) -> Result<Self> {
        let resting = outcome.turn();
        if resting.escalation.is_some() {
            let escalated = resting.turn;
            let blocked = ledger.look(&scope.conversation, move |state| {
                let own: Vec<_> = iter::successors(state.turn(first), |turn| state.turn(turn.next?)).collect();
                own.last().filter(|_| own.iter().all(|turn| turn.number != escalated)).map(|last| last.view(state))
            });
            if let Some(turn) = blocked.await? {
                return Ok(Self { turn, blocked_by: resting.escalation });
            }
        }
        Ok(Self { turn: resting.clone(), blocked_by: None })
    }
}

/// Sends a message, and waits until the task asks or ends.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct SendTurn {
    /// The agent to send to.
    pub agent: Option<AgentName>,
    /// In place of `agent`: the `question_id` to answer.
    pub question: Option<QuestionId>,
    /// The message's text.
    pub text: Option<String>,
    /// Further parts.
    pub parts: Vec<Part>,
    /// Artifacts of this conversation to pass on.
    pub artifacts: Vec<ArtifactRef>,
    /// The task to answer, refine or queue behind.
    pub task: Option<TaskId>,
    /// Whether to start an independent task at once.
    pub new: bool,
    /// Whether to return as soon as the agent has the message.
    pub no_wait: bool,
    /// In place of content: grants or denies a request to run a tool, in the form that the agent's framework needs.
    pub confirm: Option<bool>,
    /// The message's metadata. It is recorded.
    pub metadata: Map<String, Value>,
    /// Headers for this turn's calls. They are recorded, so none may be a secret.
    pub headers: BTreeMap<String, String>,
    /// The URIs of the A2A extensions to activate for this message.
    pub extensions: Vec<String>,
    /// The media types to accept in answer.
    pub accepted_output_modes: Vec<String>,
    /// Holds the message until a person approves it, and tells them why.
    pub needs_approval: Option<String>,
}

impl Verb for SendTurn {
    const NAME: &'static str = "send";
    type Scope = OnConversation;
    type Response = TurnResult;

    async fn carry_out(self, scope: OnConversation, ledger: &Ledger) -> Result<TurnResult> {
        let no_wait = self.no_wait;
        let pending = self.start(&scope, ledger).await?;
        if no_wait {
            return Ok(TurnResult { turn: pending.delivered().await?, blocked_by: None });
        }
        TurnResult::following(pending.turn(), pending.outcome().await?, &scope, ledger).await
    }

    fn opens(&self) -> bool {
        self.question.is_none() && self.task.is_none() && (self.new || self.confirm.is_none())
    }

    fn addressee(&self) -> Option<&AgentName> {
        self.agent.as_ref()
    }
}

impl Request<SendTurn> {
    /// Returns as soon as the turn is durable, for a caller that shows its progress. [`WaitForTurn`] gives its result.
    pub async fn start(self, ledger: &Ledger) -> Result<Pending> {
        self.verb.start(&self.scope, ledger).await
    }
}

impl SendTurn {
    async fn start(self, scope: &OnConversation, ledger: &Ledger) -> Result<Pending> {
        ledger.require_agents(&self)?;
        self.needs_approval.iter().try_for_each(|why| crate::check::approval_reason(why))?;
        let opens = self.opens();
        let conversation =
            async || if opens { scope.opening(ledger).open().await } else { ledger.get(&scope.conversation).await };
        let mut parts = self.text.map(Part::text).into_iter().chain(self.parts);
        let first = match parts.next() {
            Some(first) => first,
            None if !self.artifacts.is_empty() || self.confirm.is_some() => Part::text(""),
            None => return Err(Error::Invalid("the message is empty; give `text` or `parts`".to_owned())),
        };
        let mut sending = match (self.agent, self.question, self.task, self.new) {
            (Some(agent), None, None, false) => conversation().await?.send(agent, first),
            (Some(agent), None, None, true) => conversation().await?.send(agent, first).new_task(),
            (Some(agent), None, Some(task), false) => conversation().await?.send(agent, first).task(task),
            (None, Some(question), None, false) => conversation().await?.answer(question, first),
            _ => {
                return Err(Error::Invalid(
                    "give `question` alone, or `agent` with at most one of `task` and `new`".to_owned(),
                ));
            }
        };
        sending = parts.fold(sending, Sending::part);
        sending = self.artifacts.into_iter().fold(sending, Sending::artifact);
        sending = self.confirm.into_iter().fold(sending, Sending::confirm);
        sending = self.metadata.into_iter().fold(sending, |sending, (key, value)| sending.metadata(key, value));
        sending = self.headers.into_iter().fold(sending, |sending, (name, value)| sending.header(name, value));
        sending = self.extensions.into_iter().fold(sending, Sending::extension);
        sending = self.accepted_output_modes.into_iter().fold(sending, Sending::accept);
        sending = self.needs_approval.into_iter().fold(sending, Sending::needs_approval);
        // A service stays to read the stream, which may hold more than the task keeps.
        if self.no_wait && ledger.0.settings.on_demand {
            sending = sending.detached();
        }
        sending = scope.key.iter().fold(sending, Sending::key);
        sending = scope.reason.iter().fold(sending, Sending::reason);
        sending = scope.seen.iter().copied().fold(sending, Sending::seen);
        scope.by.iter().fold(sending, Sending::by).start().await
    }
}

/// Waits for the outcome of a turn.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct WaitForTurn {
    /// The turn's number.
    pub turn: TurnNumber,
}

impl Verb for WaitForTurn {
    const NAME: &'static str = "wait";
    type Scope = OnConversation;
    type Response = TurnResult;

    async fn carry_out(self, scope: OnConversation, ledger: &Ledger) -> Result<TurnResult> {
        let outcome = ledger.get(&scope.conversation).await?.outcome(self.turn).await?;
        TurnResult::following(self.turn, outcome, &scope, ledger).await
    }
}

/// Settles an escalated turn in one of three ways.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ResolveTurn {
    /// The turn's number.
    pub turn: TurnNumber,
    /// Send it again, with the same message id.
    #[serde(default)]
    pub resend: bool,
    /// Give up on it.
    #[serde(default)]
    pub drop: bool,
    /// It did arrive, and this is its task.
    pub task: Option<TaskId>,
}

impl Verb for ResolveTurn {
    const NAME: &'static str = "resolve";
    type Scope = OnConversation;
    type Response = TurnResult;

    async fn carry_out(self, scope: OnConversation, ledger: &Ledger) -> Result<TurnResult> {
        let how = match (self.resend, self.drop, self.task) {
            (true, false, None) => Resolve::Resend,
            (false, true, None) => Resolve::Drop,
            (false, false, Some(task)) => Resolve::Task(task),
            _ => return Err(Error::Invalid("give exactly one of `resend`, `drop` and `task`".to_owned())),
        };
        let conversation = ledger.get(&scope.conversation).await?;
        let outcome = scope.sign(conversation.resolve(self.turn, how)).await?;
        TurnResult::following(self.turn, outcome, &scope, ledger).await
    }
}

/// Adds to a conversation's budgets or its deadline, and waits for any turn that was held.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ExtendLimits {
    /// Turns to add, to the conversation's budget and to each task's.
    pub turns: Option<u32>,
    /// Milliseconds to add to the deadline.
    pub deadline_ms: Option<u64>,
}

/// A conversation's new limits, and what came of the turns that the old ones held.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ExtendedLimits {
    /// In JSON, its fields stand beside the others.
    #[serde(flatten)]
    pub headline: Headline,
    /// The budgets, extensions included.
    pub budget: Budget,
    /// When the conversation now expires.
    pub deadline: Timestamp,
    /// What came of each turn that was held.
    pub turns: Vec<TurnResult>,
}

/// What the result of an extension leads with, so that it can be read like that of a message.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[serde(untagged)]
pub enum Headline {
    /// The held turn that most needs attention: one that needs a person, or else one that failed, or else the last.
    Turn(Box<TurnResult>),
    /// No turn was held.
    NoTurn {
        /// The conversation's id.
        conversation: String,
    },
}

impl Verb for ExtendLimits {
    const NAME: &'static str = "extend";
    type Scope = OnConversation;
    type Response = ExtendedLimits;

    async fn carry_out(self, scope: OnConversation, ledger: &Ledger) -> Result<ExtendedLimits> {
        if self.turns.is_none() && self.deadline_ms.is_none() {
            return Err(Error::Invalid("give `turns`, `deadline_ms` or both".to_owned()));
        }
        let conversation = ledger.get(&scope.conversation).await?;
        let time = Duration::from_millis(self.deadline_ms.unwrap_or(0));
        let extension = conversation.extend_with(self.turns.unwrap_or(0), time, |turn, outcome| (turn, outcome));
        let mut turns = Vec::new();
        for (held, outcome) in scope.sign(extension).await? {
            turns.push(TurnResult::following(held, outcome, &scope, ledger).await?);
        }
        let headline = match turns.iter().max_by_key(|turn| (turn.needs_person(), turn.has_failed())) {
            Some(turn) => Headline::Turn(Box::new(turn.clone())),
            None => Headline::NoTurn { conversation: conversation.id().to_owned() },
        };
        let (budget, deadline) = ledger.look(conversation.id(), |state| (state.budget, state.deadline)).await?;
        Ok(ExtendedLimits { headline, budget, deadline, turns })
    }
}
