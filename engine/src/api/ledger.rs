//! The handle to a running engine.

use std::{path::PathBuf, sync::Arc};

use log::{LogError, Reader, audit::Compacted};
use projections::{ConversationState, Label, Lookup, typed};
use wire::AgentCheck;

use super::{Builder, Conversation, Events, Opening, builder::Settings};
use crate::{
    checkpoints::CheckpointStatus,
    error::{Error, Result},
    runtime::Engine,
};

/// A store of conversations, and the engine that runs them. Clones share both.
///
/// Dropping the last handle, those of its conversations included, starts a [`shutdown`](Self::shutdown).
///
/// ```
/// # #[cfg(not(feature = "testing"))] fn main() {}
/// # #[cfg(feature = "testing")] #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # use a2a_ledger::testing::*;
/// # let (dir, agent) = (tempfile::tempdir()?, TestAgent::echo().start().await?);
/// use a2a_ledger::{Ledger, TurnNumber};
///
/// // The second run finds the first one's turn by its key, and sends nothing.
/// for _ in 0..2 {
///     let ledger = Ledger::builder(dir.path()).agent("flights", agent.url()).open().await?;
///     let trip = ledger.conversation("trip-7").open().await?;
///     let outcome = trip.send("flights", "To Lisbon").key("outbound").await?;
///     assert_eq!(outcome.turn().turn, TurnNumber(1));
///     ledger.shutdown().await;
/// }
/// # assert_eq!(agent.journal().ran.len(), 1);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Ledger(pub(crate) Arc<LedgerInner>, pub(crate) Confinement);

/// The labels that a conversation must have in order to exist for a handle.
type Confinement = Arc<[Label]>;

pub(crate) struct LedgerInner {
    pub engine: Arc<Engine>,
    pub settings: Settings,
}

impl Drop for LedgerInner {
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
    ///
    /// The id is kept in Unicode's composed form (NFC), and is found in either form. Letter case and spaces count.
    pub fn conversation(&self, id: impl AsRef<str>) -> Opening {
        Opening::new(Conversation::new(self, &typed::conversation_id(id.as_ref())))
    }

    /// The conversation with this id, which must have been opened.
    pub async fn get(&self, id: impl AsRef<str>) -> Result<Conversation> {
        let conversation = Conversation::new(self, &typed::conversation_id(id.as_ref()));
        let labels = self.1.clone();
        let exists = conversation
            .wait(move |live| Ok(Some(live.state.exists() && labels.iter().all(|it| it.is_among(&live.state.labels)))));
        match exists.await {
            Err(error) if self.would_reveal(&error, conversation.id()).await? => Err(Error::UnknownConversation),
            exists => exists?.then_some(conversation).ok_or(Error::UnknownConversation),
        }
    }

    /// Takes something from a conversation's state after the caller's own command. That is the default if it was never
    /// opened. Its records are read only if the engine cannot answer, as while it stops.
    pub(crate) async fn look<T: Send + 'static>(
        &self,
        id: &str,
        take: impl Fn(&ConversationState) -> T + Copy + Send + 'static,
    ) -> Result<T> {
        let id = typed::conversation_id(id).to_string();
        let labels = self.1.clone();
        let take = move |state: &ConversationState| match labels.iter().all(|it| it.is_among(&state.labels)) {
            true => take(state),
            false => take(&ConversationState::default()),
        };
        let live_take = take.clone();
        if let Ok(taken) = Conversation::new(self, &id).follow(move |live| Ok(Some(live_take(live.state)))).await {
            return Ok(taken);
        }
        let reader = self.reader();
        Ok(self.0.engine.log.read(move |_| Ok(take(&reader.conversation(&id)?.unwrap_or_default()))).await?)
    }

    /// What a conversation's subjects' other conversations guard, read in one round trip. None if that fails.
    #[cfg(feature = "console")]
    pub(crate) async fn guarded_elsewhere(
        &self,
        conversation: &ConversationState,
    ) -> Option<projections::finder::Elsewhere> {
        let own = Conversation::new(self, &conversation.id).follow(|live| Ok(Some(live.stream))).await.ok()?;
        self.0.engine.log.guarded_elsewhere(&conversation.subjects, own).await.ok()
    }

    /// Reads this ledger: listings, lookups, the audit trail and its evidence.
    pub fn reader(&self) -> Reader {
        self.1.iter().fold(self.0.engine.log.reader(), |reader, label| reader.confined(&label.key, &label.value))
    }

    /// Every conversation's records after this position in the log, 0 for all, then each new one once it is durable.
    ///
    /// It reads from the log, so a slow subscriber misses nothing and holds nothing up. It ends at shutdown.
    ///
    /// An erased conversation's records are left out. At the position of the erasure comes a record whose only event is
    /// [`Erased`](crate::record::Event::Erased), so a subscriber that was away also learns which `stream` to forget.
    pub fn events(&self, after: u64) -> Events {
        Events::new(self.0.engine.clone(), self.reader(), after)
    }

    /// Gives back the space of erased conversations. The log still verifies against every earlier checkpoint.
    ///
    /// A directory needs room for a second copy of what is left, and commits wait while its indexes are copied. In
    /// PostgreSQL each table is locked while it is written afresh. After a crash, the same call does the rest.
    pub async fn compact(&self) -> Result<Compacted> {
        self.require_unconfined()?;
        let engine = &self.0.engine;
        Ok(log::audit::compact(&engine.log, engine.world.now()).await?)
    }

    /// Fetches an agent's card, and says what will be used and how well a lost reply could be recovered.
    pub async fn check_agent(&self, name: &str) -> Result<AgentCheck> {
        let link = self.0.engine.link(name)?;
        Ok(link.client.check(&link.policy).await)
    }

    /// Holds back this process's messages to an agent until it is resumed. Its tasks are still followed.
    ///
    /// Like `max_in_flight`, it is flow control: it is not on record, binds no other replica and ends with the process.
    /// To keep a message from leaving until a person says so, hold it for [approval](crate::Agent::approval).
    pub fn pause(&self, agent: &str) -> Result<()> {
        self.0.engine.link(agent).map(|link| link.set_paused(true))
    }

    /// Lets the messages to a paused agent go.
    pub fn resume(&self, agent: &str) -> Result<()> {
        self.0.engine.link(agent).map(|link| link.set_paused(false))
    }

    /// Why no command is taken just now, if a commit has failed. The ledger reopens by itself once its storage is
    /// back, and unfinished turns then go on.
    pub fn halted(&self) -> Option<LogError> {
        self.0.engine.log.halted()
    }

    /// How the publishing of [checkpoints](Builder::checkpoints) is going. None if it was not asked for.
    pub fn checkpoint_status(&self) -> Option<CheckpointStatus> {
        self.0.engine.publisher.as_ref().map(|publisher| publisher.status())
    }

    /// Waits until the ledger has halted for a cause that reopening cannot mend, such as damage, and gives that cause.
    /// A service should then exit, so that someone looks. It never returns while the ledger is sound.
    pub async fn failed(&self) -> LogError {
        self.0.engine.log.failed().await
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

opaque_debug!(Ledger);
