//! The handle to a running engine.

use std::{fmt, path::PathBuf, sync::Arc, time::Duration};

use futures::{Stream, TryStreamExt, stream};

use super::{Builder, Conversation, Opening};
use crate::{
    AgentCheck, Error, Reader, Result,
    projections::{Budget, Record},
    runtime::Engine,
};

/// How many records a subscriber reads at a time.
const BATCH: usize = 256;

/// A store of conversations, and the engine that runs them. Clones share both.
///
/// Dropping the last handle, those of its conversations included, starts a [`shutdown`](Self::shutdown).
#[derive(Clone)]
pub struct Ledger(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub engine: Arc<Engine>,
    pub budget: Budget,
    pub lifetime: Duration,
    pub actor: String,
    pub on_demand: bool,
    #[cfg(all(feature = "console", unix))]
    pub dir: PathBuf,
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.engine.stop();
    }
}

impl Ledger {
    /// Starts on the settings for the ledger in the directory `dir`.
    ///
    /// With the `postgres` feature, `dir` may be a `postgres://` URL. Any number of replicas can then open it at once.
    pub fn builder(dir: impl Into<PathBuf>) -> Builder {
        Builder::new(dir.into())
    }

    /// Prepares to open the conversation with this id, which is the caller's to choose.
    pub fn conversation(&self, id: impl AsRef<str>) -> Opening {
        Opening::new(Conversation::new(self, id.as_ref()))
    }

    /// The conversation with this id, which must have been opened.
    pub async fn get(&self, id: impl AsRef<str>) -> Result<Conversation> {
        let conversation = Conversation::new(self, id.as_ref());
        let exists = conversation.wait(|sight| Ok(Some(sight.state.exists()))).await?;
        exists.then_some(conversation).ok_or(Error::UnknownConversation)
    }

    /// Reads this ledger: listings, lookups, the audit trail and its evidence.
    pub fn reader(&self) -> Reader {
        self.0.engine.log.reader()
    }

    /// Every conversation's records after this position in the log, 0 for all, then each new one once it is durable.
    ///
    /// It reads from the log, so a slow subscriber misses nothing and holds nothing up. It ends at shutdown.
    pub fn events(&self, after: u64) -> impl Stream<Item = Result<Record>> + Send + Unpin + 'static + use<> {
        let batches = stream::try_unfold((self.0.engine.clone(), after), |(engine, after)| async move {
            let mut head = engine.log.head();
            tokio::select! {
                biased;
                () = async { drop(head.wait_for(|head| *head > after || engine.log.halted().is_some()).await) } => {}
                () = engine.stopped() => return Ok(None),
            }
            let batch = engine.log.read(move |reader| reader.after(after, BATCH)).await?;
            match engine.log.halted() {
                Some(error) if batch.reached == after => Err(Error::from(error)),
                _ => Ok(Some((stream::iter(batch.records.into_iter().map(Ok)), (engine, batch.reached)))),
            }
        });
        Box::pin(batches.try_flatten())
    }

    /// Fetches an agent's card, and says what will be used and how well a lost reply could be recovered.
    pub async fn check_agent(&self, name: &str) -> Result<AgentCheck> {
        let link = self.0.engine.link(name)?;
        Ok(link.client.check(&link.policy).await)
    }

    /// Holds back messages to an agent until it is resumed or the ledger is reopened. Its tasks are still followed.
    pub fn pause(&self, agent: &str) -> Result<()> {
        self.0.engine.link(agent).map(|link| link.set_paused(true))
    }

    /// Lets the messages to a paused agent go.
    pub fn resume(&self, agent: &str) -> Result<()> {
        self.0.engine.link(agent).map(|link| link.set_paused(false))
    }

    /// Takes no more commands, stores the replies to the messages on the wire, and releases the ledger.
    ///
    /// It puts no turn in doubt, and cancels nothing: unfinished turns go on when the ledger is next opened. Callers
    /// still waiting get [`Error::Stopped`].
    pub async fn shutdown(&self) {
        self.0.engine.stop();
        self.0.engine.stopped().await;
    }
}

impl fmt::Debug for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ledger").finish_non_exhaustive()
    }
}
