//! Erasing conversations from a running ledger.

use futures::{StreamExt, TryStreamExt, future::BoxFuture, stream};
use log::audit::ERASURES_PER_COMMIT;
use projections::{IssuedCommand, StoredCommand};

use super::{Command, Conversation, Ledger};
use crate::{
    audit::{AuditError, Receipt, Selection},
    check,
    error::{Error, Result},
};

/// An erasure that runs when it is awaited.
#[derive(Debug)]
#[must_use = "an erasure does nothing until it is awaited"]
pub struct Erasing {
    ledger: Ledger,
    selection: Selection,
    actor: Option<String>,
    reason: Option<String>,
}

impl Ledger {
    /// Destroys the keys of the selected conversations, for good. The log stays verifiable, and their ids are refused
    /// from then on.
    ///
    /// One that is open, held, unsettled or within its minimum retention is listed in [`Receipt::kept`], so look there.
    /// Unless it was selected by age, it is erased as soon as it may be.
    ///
    /// [`Reader::erasure`](crate::Reader::erasure) is the dry run. After a crash or a dropped future each conversation
    /// is either whole or erased, and the same call finishes the rest.
    pub fn erase(&self, selection: Selection) -> Erasing {
        Erasing { ledger: self.clone(), selection: selection.within(&self.1), actor: None, reason: None }
    }
}

impl Erasing {
    /// Records who erases, in place of the ledger's [actor](crate::Builder::actor). That record is never erased.
    pub fn by(self, actor: impl Into<String>) -> Self {
        Self { actor: Some(actor.into()), ..self }
    }

    /// Records why, in at most 1,024 bytes. That record is never erased, so the conversations' ids, subjects and facts
    /// are masked in it.
    pub fn reason(self, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }
}

impl Conversation {
    /// Withdraws the erasure that waits for it, if one does.
    pub fn withdraw_erasure(&self) -> Command<()> {
        Command::new(self, async move |this, signature| {
            this.issue(signature, StoredCommand::AwaitErasure(false)).await.map(drop)
        })
    }

    /// Carries out the erasure that waits for it, if one does and it is due.
    pub(super) async fn erase_if_due(&self) -> Result<()> {
        if self.wait(|live| Ok(Some(live.state.erasure.is_some()))).await? {
            let id = self.id().to_owned();
            let stream = self.engine().log.read(move |reader| log::stream_of(reader, &id)).await?;
            self.engine().erase_due(Vec::from_iter(stream)).await?;
        }
        Ok(())
    }
}

impl IntoFuture for Erasing {
    type Output = Result<Receipt>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let engine = &self.ledger.0.engine;
            let actor = self.actor.as_ref().unwrap_or(&self.ledger.0.settings.actor);
            check::name("the actor", actor)?;
            self.reason.iter().try_for_each(|reason| check::lasting_text("an erasure's reason", reason))?;
            let mut order = engine.order(actor, self.reason);
            let evict = |id: &str| engine.eviction(id);
            let receipt = log::audit::erase(&engine.log, &self.selection, &mut order, &evict).await;
            let receipt = receipt.map_err(erasure_error)?;
            if receipt.deferred {
                let command = StoredCommand::AwaitErasure(true);
                let request = IssuedCommand { reason: order.reason, ..IssuedCommand::new(order.actor, command) };
                let requests =
                    receipt.kept.iter().map(|kept| engine.issue_unless_erased(&kept.conversation, request.clone()));
                stream::iter(Vec::from_iter(requests))
                    .buffer_unordered(ERASURES_PER_COMMIT)
                    .try_collect::<()>()
                    .await?;
            }
            Ok(receipt)
        })
    }
}

/// Apart from the log's errors, an erasure fails only if it selects an id that no conversation has.
pub(crate) fn erasure_error(error: AuditError) -> Error {
    match error {
        AuditError::Log(error) => error.into(),
        _ => Error::UnknownConversation,
    }
}
