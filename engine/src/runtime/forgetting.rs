//! Erases what is due without being asked: conversations past `erase_after`, and those that an erasure waits for.

use std::{collections::BTreeSet, convert::Infallible, sync::Arc, time::Duration};

use futures::future::try_join_all;
use log::{
    LogError,
    audit::{self, ERASURES_PER_COMMIT, Order, Swept},
};
use projections::{IssuedCommand, StoredCommand, Timestamp};

use super::{
    Engine, Eviction,
    supervisor::{Backoff, caught},
};
use crate::error::{Error, Result};

/// Who is recorded for what the retention settings do.
const ACTOR: &str = "retention";
/// The reason on the receipt of a conversation that was erased for its age.
const AGE: &str = "erase_after";
const PAUSE: Duration = Duration::from_secs(1);

/// How long conversations are kept after their end.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Retention {
    pub at_least: Duration,
    pub erase_after: Option<Duration>,
}

pub(super) async fn run(engine: &Arc<Engine>) -> Infallible {
    let mut backoff = Backoff::default();
    let mut progress = SweepProgress::default();
    loop {
        tokio::time::sleep(PAUSE).await;
        engine.log.writable().await;
        match caught(sweep(engine, &mut progress)).await {
            _ if engine.is_stopping() => return std::future::pending().await,
            // The log has reported its own halt.
            Err(error) if !error.is_halt() => {
                tracing::error!(%error, "the erasures that are due failed, and will be tried again");
                tokio::time::sleep(backoff.next()).await;
            }
            _ => {}
        }
    }
}

#[derive(Default)]
struct SweepProgress {
    /// No key outlives an erasure up to this position.
    finished: u64,
    /// The conversations that cannot be read. They come up at every look, and are reported once.
    reported: BTreeSet<u64>,
}

async fn sweep(engine: &Arc<Engine>, progress: &mut SweepProgress) -> Result<()> {
    // A replica may have died between an erasure's commit and the key, and no other commit may ever follow.
    let head = *engine.log.head().borrow();
    if head != progress.finished {
        engine.log.finish_erasures().await?;
        progress.finished = head;
    }
    // A caller who has just ended a conversation is given the time to read what came of that.
    for unreadable in engine.erase_all_due(engine.world.now() - PAUSE).await?.unreadable {
        if progress.reported.insert(unreadable.stream) {
            let conversation = unreadable.stream;
            tracing::error!(conversation, error = %unreadable.error, "a conversation is due, and cannot be erased");
        }
    }
    Ok(())
}

/// What [`Engine::erase_all_due`] did.
#[derive(Default)]
pub(crate) struct Forgotten {
    pub erased: u64,
    pub unreadable: Vec<log::Unreadable>,
}

impl Engine {
    /// Erases every conversation that had fallen due by `time`.
    pub async fn erase_all_due(self: &Arc<Self>, time: Timestamp) -> Result<Forgotten> {
        let mut forgotten = Forgotten::default();
        for streams in self.log.erasable(time, self.retention.erase_after).await?.chunks(ERASURES_PER_COMMIT) {
            let swept = self.erase_due(streams.to_vec()).await?;
            forgotten.erased += swept.erased.len() as u64;
            forgotten.unreadable.extend(swept.unreadable);
        }
        Ok(forgotten)
    }

    /// Erases those of these conversations that are due.
    pub async fn erase_due(self: &Arc<Self>, streams: Vec<u64>) -> Result<Swept> {
        let order = self.order(ACTOR, Some(AGE.to_owned()));
        let evict = |id: &str| self.eviction(id);
        let swept = audit::erase_due(&self.log, streams, self.retention.erase_after, &order, &evict).await?;
        let retain = |(id, at_least): &(String, Duration)| {
            let command = StoredCommand::Retain(*at_least);
            self.issue_unless_erased(id, IssuedCommand::new(ACTOR, command))
        };
        try_join_all(swept.retained.iter().map(retain)).await?;
        Ok(swept)
    }

    /// Whether `erase_after` erased a conversation, as against a person.
    #[cfg(feature = "gateway")]
    pub async fn was_erased_for_age(&self, id: &str) -> Result<bool> {
        let selection = audit::Selection::Conversation(projections::typed::conversation_id(id));
        let receipts = match self.log.read(move |reader| Ok(reader.receipts_of(&selection))).await? {
            Ok(receipts) => receipts,
            Err(audit::AuditError::Log(error)) => return Err(error.into()),
            Err(_) => return Ok(false),
        };
        Ok(receipts.erased.iter().any(|it| (it.actor.as_deref(), it.reason.as_deref()) == (Some(ACTOR), Some(AGE))))
    }

    /// An order to erase now, under this ledger's settings.
    pub fn order(&self, actor: &str, reason: Option<String>) -> Order {
        Order { actor: actor.to_owned(), reason, now: self.world.now(), at_least: self.retention.at_least }
    }

    /// Drops a conversation from memory before its erasure. A ledger that is stopping has already dropped them all.
    pub fn eviction(self: &Arc<Self>, id: &str) -> impl Future<Output = Result<Eviction>> + use<> {
        let engine = self.clone();
        let id = Arc::from(id);
        async move { engine.evict(&id).await }
    }

    /// For a command that has nothing left to do once its conversation is erased.
    pub fn issue_unless_erased(
        self: &Arc<Self>,
        id: &str,
        issued: IssuedCommand,
    ) -> impl Future<Output = Result<()>> + use<> {
        let engine = self.clone();
        let id = Arc::from(id);
        async move {
            match engine.issue(&id, issued, None).await {
                Ok(_) | Err(Error::Log(LogError::Erased)) => Ok(()),
                Err(error) => Err(error),
            }
        }
    }
}
