//! The commands on the whole ledger.

use log::audit::{Compacted, Receipt, Selection};
use projections::{Timestamp, view::TurnView};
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

/// What a recovery did. The JSON API adds the `escalations` that it leaves.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct RecoveryReport {
    /// The turns that were unfinished, and the automatic ones that followed, as they now stand.
    pub turns: Vec<TurnView>,
    /// The ids of the conversations that were past their deadline, and have now ended.
    pub expired: Vec<String>,
    /// How many conversations were due to be erased, and now are.
    pub erased: u64,
}

impl Verb for RecoverLedger {
    const NAME: &'static str = "recover";
    type Scope = OnLedger;
    type Response = RecoveryReport;

    async fn carry_out(self, _: OnLedger, ledger: &Ledger) -> Result<RecoveryReport> {
        let recovery = ledger.recover().await?;
        Ok(RecoveryReport { turns: recovery.turns, expired: recovery.expired, erased: recovery.erased })
    }
}

/// Gives back the space of erased conversations.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct CompactLedger {}

impl Verb for CompactLedger {
    const NAME: &'static str = "compact";
    type Scope = OnLedger;
    type Response = Compacted;

    async fn carry_out(self, _: OnLedger, ledger: &Ledger) -> Result<Compacted> {
        ledger.compact().await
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
    /// Why, for the stored receipt. Whatever in it names the person is masked.
    pub reason: Option<String>,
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
            let erasing = self.reason.into_iter().fold(ledger.erase(selection), Erasing::reason);
            scope.by.into_iter().fold(erasing, Erasing::by).await
        } else {
            let engine = &ledger.0.engine;
            let at_least = engine.retention.at_least;
            let now = engine.world.now();
            ledger.read(move |reader| Ok(reader.erasure_under(&selection, at_least, now))).await?.map_err(erasure_error)
        }
    }
}
