//! A failed commit halts the log. It may have reached the disk all the same, and only opening the log again can tell.

use std::{convert::Infallible, path::PathBuf, sync::Arc, time::Duration};

use projections::Timestamp;
use tokio::{sync::watch, time::Instant};

use super::{
    Log, resume,
    writer::{Job, Writer},
};
use crate::{
    error::{LogError, Result},
    format::{Entropy, Keyring, Storage},
    metric,
    place::{self, Simulated},
    store::advance,
};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A log that halts again within this time was not mended, so the pauses go on growing.
const MENDED_AFTER: Duration = Duration::from_secs(10);

/// Whether a log takes commits. It changes at each halt and each reopening.
#[derive(Clone, Debug, Default)]
pub enum Health {
    #[default]
    Open,
    /// It takes no commits until the storage is back.
    Halted(LogError),
    /// It will never take commits again, since reopening it cannot help.
    Failed(LogError),
}

/// Where a writer's storage is.
pub(super) enum StorageSource {
    Place(PathBuf, Keyring),
    Simulated(Arc<dyn Simulated>),
}

impl StorageSource {
    /// Creates the ledger if there is none.
    pub fn open(&self, entropy: &mut Entropy) -> Result<Storage> {
        match self {
            Self::Place(place, keyring) => place::open_to_write(place, keyring, entropy),
            Self::Simulated(simulated) => simulated.open(entropy),
        }
    }
}

impl Health {
    pub fn error(&self) -> Option<LogError> {
        match self {
            Self::Open => None,
            Self::Halted(error) | Self::Failed(error) => Some(error.clone()),
        }
    }
}

impl Writer {
    pub(super) fn halt(&mut self, error: LogError) {
        let halted = LogError::Halted(Box::new(error.clone()));
        if error.is_lasting() {
            tracing::error!(%error, "the ledger has halted, and opening it again cannot help");
            self.signals.health.send_replace(Health::Failed(halted));
        } else {
            tracing::error!(%error, "a commit failed, so the ledger has halted until its storage is back");
            self.signals.health.send_replace(Health::Halted(halted));
        }
        metrics::counter!(metric::HALTS).increment(1);
        // Other replicas take over from one that has left.
        if self.storage.store.replicas().is_some() {
            self.storage.store.close();
        }
    }

    /// Opens the storage as after a crash. The writer's lock is kept, so no other process comes between.
    pub(super) fn reopen(&mut self, now: Timestamp) -> Result<()> {
        self.storage.store.close();
        let storage = self.open_again(now).inspect_err(|error| {
            if error.is_lasting() {
                self.halt(error.clone());
            }
        })?;
        self.storage = Arc::new(storage);
        self.reader.follow(&self.storage);
        // The failed commit may have used some of them.
        self.spare = 0..0;
        self.supply = 0;
        advance(&self.signals.head, self.head);
        self.signals.health.send_replace(Health::Open);
        self.signals.reopened.notify_waiters();
        Ok(())
    }

    pub(super) fn open_again(&mut self, now: Timestamp) -> Result<Storage> {
        // A volume that is not mounted looks like an empty directory, and must not be given a new ledger.
        if let StorageSource::Place(place, keyring) = &self.source
            && place::open_to_read(place, keyring)?.identity != self.storage.identity
        {
            return Err(LogError::Foreign("another ledger has taken its place".to_owned()));
        }
        let storage = self.source.open(&mut self.entropy)?;
        if storage.read(|view| view.head())? < *self.signals.head.borrow() {
            return Err(LogError::Damaged("it has lost commits that it acknowledged".to_owned()));
        }
        self.head = resume::resume(&storage, now)?;
        storage.store.replicas().map(|replicas| replicas.join(self.signals.head.clone())).transpose()?;
        Ok(storage)
    }
}

impl Log {
    pub fn health(&self) -> watch::Receiver<Health> {
        self.signals.health.subscribe()
    }

    /// Why nothing can be written now, if a commit has failed.
    pub fn halted(&self) -> Option<LogError> {
        self.signals.health.borrow().error()
    }

    /// Takes no more commits, ever, since the log has turned out to be damaged.
    pub async fn condemn(&self, why: String) {
        drop(self.ask(|reply| Job::Halt(LogError::Damaged(why), reply)).await);
    }

    /// Waits until the log takes commits.
    pub async fn writable(&self) {
        loop {
            let reopened = self.signals.reopened.notified();
            if self.halted().is_none() {
                return;
            }
            reopened.await;
        }
    }

    /// Waits until the log has halted for good, and says why.
    pub async fn failed(&self) -> LogError {
        drop(self.health().wait_for(|health| matches!(health, Health::Failed(_))).await);
        self.halted().unwrap_or(LogError::Closed)
    }

    /// Opens the log again after each halt, as soon as its storage allows.
    pub async fn keep_open(&self, now: impl Fn() -> Timestamp) -> Infallible {
        let mut pause = FIRST_PAUSE;
        let mut reported = None;
        loop {
            let since = Instant::now();
            drop(self.health().wait_for(|health| matches!(health, Health::Halted(_))).await);
            if since.elapsed() >= MENDED_AFTER {
                pause = FIRST_PAUSE;
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
            let failure = self.ask(|reply| Job::Reopen(now(), reply)).await.err();
            match &failure {
                None => tracing::info!("the ledger is open again"),
                Some(error) if failure != reported && !error.is_lasting() => {
                    tracing::warn!(%error, "the ledger cannot be opened again yet");
                }
                Some(_) => {}
            }
            reported = failure;
        }
    }
}
