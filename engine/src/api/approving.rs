//! People's word on a turn that is held for approval.

use projections::{Reason, StoredCommand, TurnNumber};

use super::{Command, Conversation, Outcome};
use crate::{check, error::Result};

impl Conversation {
    /// Approves a held turn as it now stands. Name the approver with [`by`](Command::by).
    ///
    /// It gives the outcome that follows, which is the escalation again while one more person must approve.
    pub fn approve(&self, turn: impl Into<TurnNumber>) -> Command<Outcome> {
        self.approve_seen(turn.into(), None)
    }

    /// As `approve`, but it is refused unless the [draft](crate::view::DraftView) with this id is still what would go.
    pub fn approve_draft(&self, turn: impl Into<TurnNumber>, draft: impl Into<String>) -> Command<Outcome> {
        self.approve_seen(turn.into(), Some(draft.into()))
    }

    pub(crate) fn approve_seen(&self, turn: TurnNumber, draft: Option<String>) -> Command<Outcome> {
        Command::new(self, async move |this, signature| {
            draft.iter().try_for_each(|draft| check::name("the draft's id", draft))?;
            this.issue(signature, StoredCommand::Approve { turn, draft }).await?;
            this.outcome(turn).await
        })
    }

    /// Denies a turn that needs approval and has not left. It ends as `not_sent`.
    pub fn deny(&self, turn: impl Into<TurnNumber>) -> Command<Outcome> {
        let turn = turn.into();
        Command::new(self, async move |this, signature| {
            this.issue(signature, StoredCommand::Deny { turn }).await?;
            this.outcome(turn).await
        })
    }

    /// As [`outcome`](Self::outcome), but it goes on waiting while a turn is held for approval or for the policy.
    pub async fn outcome_once_decided(&self, turn: impl Into<TurnNumber>) -> Result<Outcome> {
        let turn = turn.into();
        self.wait(move |live| {
            let is_held = |reason| matches!(reason, Reason::Approval | Reason::Policy);
            let decided = live.resting(turn)?.filter(|turn| !turn.escalation.is_some_and(|open| is_held(open.reason)));
            Ok(decided.map(|turn| Outcome::of(live.state, turn)))
        })
        .await
    }
}
