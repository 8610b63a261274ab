//! Erasing conversations from a running ledger.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::Ledger;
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
}

impl Ledger {
    /// Destroys the keys of the selected conversations, for good. The log stays verifiable, and their ids are refused
    /// from then on.
    ///
    /// One that is open, held or unsettled is left as it is and listed in [`Receipt::kept`], so look there.
    /// [`Reader::erasure`](crate::Reader::erasure) is the dry run. After a crash or a dropped future each conversation
    /// is either whole or erased, and the same call finishes the rest.
    pub fn erase(&self, selection: Selection) -> Erasing {
        Erasing { ledger: self.clone(), selection, actor: None }
    }
}

impl Erasing {
    /// Records who erases, in place of the ledger's [actor](crate::Builder::actor). That record is never erased.
    pub fn by(self, actor: impl Into<String>) -> Self {
        Self { actor: Some(actor.into()), ..self }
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
            // Each conversation is dropped from memory first. A ledger that is stopping has already dropped them all.
            let evict = |id: &str| {
                let id = Arc::from(id);
                async move { engine.evict(&id).await }
            };
            let receipt = log::audit::erase(&engine.log, &self.selection, actor, engine.world.now(), &evict).await;
            receipt.map_err(erasure_error)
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
