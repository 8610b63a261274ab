//! The commands that decide on a turn which is held for approval.

use projections::TurnNumber;
use serde::{Deserialize, Serialize};

use super::{OnConversation, TurnResult, Verb};
use crate::{api::Ledger, error::Result};

/// Approves a held turn. Once it has all the approvals that it needs, waits until its task asks or ends.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ApproveTurn {
    /// The turn's number.
    pub turn: TurnNumber,
    /// The id of the draft that the approver saw. The approval is refused if that is no longer what would go.
    pub draft: Option<String>,
}

impl Verb for ApproveTurn {
    const NAME: &'static str = "approve";
    type Scope = OnConversation;
    type Response = TurnResult;

    async fn carry_out(self, scope: OnConversation, ledger: &Ledger) -> Result<TurnResult> {
        let conversation = ledger.get(&scope.conversation).await?;
        let outcome = scope.sign(conversation.approve_seen(self.turn, self.draft)).await?;
        TurnResult::following(self.turn, outcome, &scope, ledger).await
    }
}

/// Denies a turn that needs approval and has not left. It ends as `not_sent`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "console", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct DenyTurn {
    /// The turn's number.
    pub turn: TurnNumber,
}

impl Verb for DenyTurn {
    const NAME: &'static str = "deny";
    type Scope = OnConversation;
    type Response = TurnResult;

    async fn carry_out(self, scope: OnConversation, ledger: &Ledger) -> Result<TurnResult> {
        let conversation = ledger.get(&scope.conversation).await?;
        let outcome = scope.sign(conversation.deny(self.turn)).await?;
        TurnResult::following(self.turn, outcome, &scope, ledger).await
    }
}
