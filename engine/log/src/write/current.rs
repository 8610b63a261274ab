//! The storage that readers hold. It passes each call to the latest opening, so a reader outlives a halt.

use std::{
    ops::Range,
    sync::{Arc, PoisonError, RwLock},
};

use tokio::sync::watch;

use crate::{
    error::Result,
    format::{
        keys::{Entropy, Key, KeyStore, Secrets},
        storage::Storage,
    },
    store::{
        CommitWork, Name, Snapshot, Store,
        replicas::{Lease, Replicas},
    },
};

#[derive(Clone)]
pub(super) struct Current {
    latest: Arc<RwLock<Arc<Storage>>>,
    secrets: Secrets,
    has_replicas: bool,
}

impl Current {
    pub fn new(storage: &Arc<Storage>) -> Result<Self> {
        Ok(Self {
            latest: Arc::new(RwLock::new(storage.clone())),
            secrets: storage.keys()?.secrets().clone(),
            has_replicas: storage.store.replicas().is_some(),
        })
    }

    pub fn as_storage(&self) -> Result<Storage> {
        Storage::new(Box::new(self.clone()), Some(Box::new(self.clone())))
    }

    /// `storage` must be another opening of the same ledger.
    pub fn replace(&self, storage: &Arc<Storage>) {
        *self.latest.write().unwrap_or_else(PoisonError::into_inner) = storage.clone();
    }

    fn get(&self) -> Arc<Storage> {
        self.latest.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn shared<T>(&self, call: impl FnOnce(&dyn Replicas) -> T) -> T {
        call(self.get().store.replicas().expect("every opening of a ledger has the same kind of store"))
    }
}

#[deny(clippy::missing_trait_methods, reason = "a default would hide the store's own method")]
impl Store for Current {
    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        self.get().store.snapshot()
    }

    fn write(&self, work: CommitWork) -> Result<()> {
        self.get().store.write(work)
    }

    fn append(&self, work: CommitWork) -> Result<()> {
        self.get().store.append(work)
    }

    fn check(&self) -> Result<()> {
        self.get().store.check()
    }

    fn bookmark(&self, key: &str) -> Result<Option<Vec<u8>>> {
        self.get().store.bookmark(key)
    }

    fn bookmarks(&self) -> Result<Vec<String>> {
        self.get().store.bookmarks()
    }

    fn set_bookmark(&self, key: &str, value: Option<&[u8]>) -> Result<()> {
        self.get().store.set_bookmark(key, value)
    }

    fn close(&self) {
        self.get().store.close();
    }

    fn provenance(&self) -> Result<Option<String>> {
        self.get().store.provenance()
    }

    fn replicas(&self) -> Option<&dyn Replicas> {
        self.has_replicas.then_some(self)
    }
}

#[deny(clippy::missing_trait_methods, reason = "a default would hide the store's own method")]
impl KeyStore for Current {
    fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    fn key(&self, stream: u64) -> Result<Key> {
        self.get().keys()?.key(stream)
    }

    fn provide(&self, count: u64, entropy: &mut Entropy) -> Result<Range<u64>> {
        self.get().keys()?.provide(count, entropy)
    }

    fn destroy(&self, streams: &[u64]) -> Result<()> {
        self.get().keys()?.destroy(streams)
    }
}

impl Replicas for Current {
    fn join(&self, head: watch::Sender<u64>) -> Result<()> {
        self.shared(|replicas| replicas.join(head))
    }

    fn any_running(&self) -> Result<bool> {
        self.shared(|replicas| replicas.any_running())
    }

    fn head_and_lease(&self, name: &Name) -> Result<(u64, Option<Lease>)> {
        self.shared(|replicas| replicas.head_and_lease(name))
    }

    fn orphans(&self) -> Result<Vec<u64>> {
        self.shared(|replicas| replicas.orphans())
    }

    fn watch(&self, name: Name) -> watch::Receiver<u64> {
        self.shared(|replicas| replicas.watch(name))
    }

    fn term(&self) -> Option<u64> {
        self.shared(|replicas| replicas.term())
    }
}
