//! The commands on the whole ledger.

use log::audit::{Receipt, Selection};
use projections::{
    AgentName, ConversationState, Lookup, QuestionId, TaskId, Timestamp, TurnNumber,
    view::{Action, TurnView, Waiting},
};
use serde::{Deserialize, Serialize};

use super::{OnLedger, Verb};
use crate::{
    api::{Erasing, Ledger, erasure_error},
    error::{Error, Result},
};

/// Waits until every unfinished turn has its outcome or is escalated, and ends every overdue conversation.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct RecoverLedger {}

/// What a recovery did, and what it leaves.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct RecoveryReport {
    /// The turns that were unfinished, and the automatic ones that followed, as they now stand.
    pub turns: Vec<TurnView>,
    /// The ids of the conversations that were past their deadline, and have now ended.
    pub expired: Vec<String>,
    /// Every escalation that is open in the ledger, oldest first.
    pub escalations: Vec<InboxItem>,
}

/// An open escalation or a question, with what a caller needs in order to settle it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct InboxItem {
    /// The conversation's id.
    pub conversation: String,
    /// The turn that it is about.
    pub turn: TurnNumber,
    /// The agent that it concerns.
    pub agent: AgentName,
    /// The turn's task, if that is known.
    pub task_id: Option<TaskId>,
    /// An escalation's reason, `question` or `authorization`.
    pub reason: String,
    /// The reason, in words for people.
    pub summary: String,
    /// When it began to wait.
    pub since: Timestamp,
    /// What the agent asked, if an answer is awaited.
    pub question: Option<String>,
    /// What to give `send` as its `question`, in order to answer.
    pub question_id: Option<QuestionId>,
    /// What went wrong, where the turn has an error to show.
    pub error: Option<String>,
    /// The ways to settle it, the likeliest first.
    pub actions: Vec<InboxAction>,
}

/// One way to settle an item of the inbox.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct InboxAction {
    /// What to do.
    pub action: Action,
    /// What it would do, in words for people.
    pub effect: String,
}

impl InboxItem {
    pub(crate) fn of(waiting: &Waiting, state: &ConversationState) -> Self {
        let actions = waiting.remedies.iter().map(|it| InboxAction { action: it.action, effect: it.effect.to_owned() });
        Self {
            conversation: waiting.conversation.clone(),
            turn: waiting.turn,
            agent: waiting.agent.clone(),
            task_id: waiting.task_id.clone(),
            reason: waiting.reason.to_owned(),
            summary: waiting.summary.to_owned(),
            since: waiting.since,
            question: waiting.question.clone(),
            question_id: waiting.question.as_ref().and_then(|_| state.turn(waiting.turn)?.question),
            error: waiting.error.clone(),
            actions: actions.collect(),
        }
    }
}

impl Verb for RecoverLedger {
    const NAME: &'static str = "recover";
    type Scope = OnLedger;
    type Response = RecoveryReport;

    async fn carry_out(self, _: OnLedger, ledger: &Ledger) -> Result<RecoveryReport> {
        let recovery = ledger.recover().await?;
        let escalations = ledger.read(|reader| {
            let inbox = reader.inbox()?.conversations;
            let mut all = Waiting::across(&inbox);
            all.retain(|(waiting, state)| state.turn(waiting.turn).is_some_and(|turn| turn.escalation.is_some()));
            Ok(all.iter().map(|(waiting, state)| InboxItem::of(waiting, state)).collect())
        });
        Ok(RecoveryReport { turns: recovery.turns, expired: recovery.expired, escalations: escalations.await? })
    }
}

/// Makes conversations unreadable for good, by destroying their keys.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct EraseConversations {
    /// Selects the conversation with this id. Give exactly one way to select.
    pub conversation: Option<String>,
    /// Selects all that are about this person.
    pub subject: Option<String>,
    /// Selects all that ended before this time.
    pub ended_before: Option<Timestamp>,
    /// Whether to really erase. Without it, the receipt only says what that would do.
    pub yes: bool,
}

impl EraseConversations {
    /// The conversations that it is about, if it selects them in exactly one way.
    pub fn selection(&self) -> Result<Selection> {
        match (&self.conversation, &self.subject, self.ended_before) {
            (Some(id), None, None) => Ok(Selection::Conversation(id.clone())),
            (None, Some(subject), None) => Ok(Selection::Subject(subject.clone())),
            (None, None, Some(time)) => Ok(Selection::EndedBefore(time)),
            _ => Err(Error::Invalid("give exactly one of `conversation`, `subject` and `ended_before`".to_owned())),
        }
    }
}

impl Verb for EraseConversations {
    const NAME: &'static str = "erase";
    type Scope = OnLedger;
    type Response = Receipt;

    async fn carry_out(self, scope: OnLedger, ledger: &Ledger) -> Result<Receipt> {
        let selection = self.selection()?;
        if self.yes {
            scope.by.into_iter().fold(ledger.erase(selection), Erasing::by).await
        } else {
            ledger.read(move |reader| reader.erasure(&selection).map_err(erasure_error)).await
        }
    }
}
