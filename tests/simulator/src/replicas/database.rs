//! A database in memory that replicas share, behind the interface that PostgreSQL has. The simulator decides what
//! goes wrong with it, and runs one replica at a time.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use log::{
    LogError,
    simulation::{
        CommitWork, Disk, Entropy, Identity, KeyFile, Lease, Mark, Name, Replicas, Result, Secrets, Snapshot, Storage,
        Store, Table, Tail, Wrapping, advance, index,
    },
};
use tokio::sync::watch;

use super::tables::{Content, MemoryTables};

/// What the simulator does to the replica that is running.
pub trait Conditions: fmt::Debug + Send + Sync {
    /// The database's clock.
    fn now(&self) -> Duration;
    fn is_reachable(&self) -> bool;
    /// What becomes of the transaction that is about to be committed.
    fn commit(&self) -> CommitResult;
    /// How long until the replica next renews its leases and hears of the others' commits.
    fn news_delay(&self) -> Duration;
    /// Is told of each commit in which one replica met another.
    fn note(&self, contention: Contention);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommitResult {
    Landed,
    /// It is rolled back and run again, as after a broken connection.
    Repeated,
    /// It is rolled back, and the replica gets an error.
    Lost,
    /// It lands, and the replica gets an error.
    ReplyLost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contention {
    /// Another replica's commit came first.
    Conflict,
    /// A lease that had lapsed changed hands.
    Takeover,
    /// A live lease changed hands.
    Seizure,
}

#[derive(Debug)]
pub struct Database {
    lease: Duration,
    content: Mutex<Content>,
}

/// One opening of the database. A ledger that reopens is a new replica.
struct Member {
    id: u64,
    database: Arc<Database>,
    conditions: Arc<dyn Conditions>,
    state: Mutex<Membership>,
}

/// The store that a ledger is given. The task that renews its leases shares the member.
struct Opening(Arc<Member>);

#[derive(Default)]
struct Membership {
    has_left: bool,
    term: u64,
    /// Its leases cannot lapse before this.
    sure_until: Duration,
    watchers: BTreeMap<Name, watch::Sender<u64>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn unreachable() -> LogError {
    LogError::Unreachable("the connection is broken".to_owned())
}

impl Database {
    /// An empty one, in which a silent replica keeps its leases for this long.
    pub fn new(lease: Duration) -> Self {
        Self { lease, content: Mutex::default() }
    }

    pub fn open(
        self: &Arc<Self>,
        keys: &dyn Disk,
        conditions: Arc<dyn Conditions>,
        entropy: &mut Entropy,
    ) -> Result<Storage> {
        let id = u64::from_be_bytes(entropy.bytes());
        // Its terms must not pass for those of an earlier opening.
        let state = Mutex::new(Membership { term: id >> 1, ..Membership::default() });
        let store = Opening(Arc::new(Member { id, database: self.clone(), conditions, state }));
        if store.0.tables()?.count(Table::Meta)? == 0 {
            let secrets = Secrets::generate(entropy);
            let (key, value) = Identity::of(&secrets).row();
            KeyFile::create(keys, secrets, Wrapping::Clear, entropy)?;
            store.write(&mut |tables| tables.put(Table::Meta, key, &value))?;
        }
        Storage::new(Box::new(store), KeyFile::open(keys, &log::Keyring::none())?.map(|keys| Arc::new(keys) as _))
    }
}

impl Member {
    fn tables(&self) -> Result<MemoryTables> {
        self.conditions.is_reachable().then_some(()).ok_or_else(unreachable)?;
        let content = lock(&self.database.content).clone();
        Ok(MemoryTables { content, replica: self.id, now: self.conditions.now(), contention: None.into() })
    }

    /// Renews its leases, and tells of the records that are new.
    fn attend(&self, head: &watch::Sender<u64>) -> Result<()> {
        let tables = self.tables()?;
        let state = &mut *lock(&self.state);
        lock(&self.database.content).expiries.insert(self.id, tables.now + self.database.lease);
        state.term += u64::from(tables.now >= state.sure_until);
        state.sure_until = tables.now + self.database.lease * 9 / 10;
        state.watchers.retain(|_, watcher| !watcher.is_closed());
        for (name, watcher) in &state.watchers {
            advance(watcher, head_and_lease(&tables, name)?.0);
        }
        advance(head, tables.count(Table::Records)?);
        Ok(())
    }
}

fn head_and_lease(tables: &MemoryTables, name: &Name) -> Result<(u64, Option<Lease>)> {
    let Some(stream) = tables.get(Table::Names, name)? else { return Ok((0, None)) };
    let tail = Tail::parse(&tables.get(Table::Streams, &stream)?.unwrap_or_default())?;
    Ok((tail.position, tables.lease(index::number(Table::Names, &stream)?)?))
}

impl Store for Opening {
    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        Ok(Box::new(self.0.tables()?))
    }

    fn write(&self, work: CommitWork) -> Result<()> {
        if lock(&self.0.state).has_left {
            return Err(LogError::Closed);
        }
        let mut tables = self.0.tables()?;
        work(&mut tables)?;
        let result = self.0.conditions.commit();
        if matches!(result, CommitResult::Landed | CommitResult::ReplyLost) {
            *lock(&self.0.database.content) = tables.content;
            tables.contention.get().into_iter().for_each(|met| self.0.conditions.note(met));
        }
        match result {
            CommitResult::Landed => Ok(()),
            CommitResult::Repeated => self.write(work),
            CommitResult::Lost | CommitResult::ReplyLost => Err(unreachable()),
        }
    }

    fn bookmark(&self, _: &str) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    fn bookmarks(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn set_bookmark(&self, _: &str, _: Option<&[u8]>) -> Result<()> {
        Err(LogError::Unstorable("the simulated database keeps no bookmarks"))
    }

    fn close(&self) {
        lock(&self.0.state).has_left = true;
        if self.0.conditions.is_reachable() {
            lock(&self.0.database.content).expiries.remove(&self.0.id);
        }
    }

    fn replicas(&self) -> Option<&dyn Replicas> {
        Some(self)
    }
}

impl Replicas for Opening {
    fn join(&self, head: watch::Sender<u64>) -> Result<()> {
        self.0.attend(&head)?;
        let member = Arc::downgrade(&self.0);
        let conditions = self.0.conditions.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(conditions.news_delay()).await;
                let Some(member) = member.upgrade().filter(|member| !lock(&member.state).has_left) else { return };
                // If the database is away, the next round tries again.
                drop(member.attend(&head));
            }
        });
        Ok(())
    }

    fn id(&self) -> u64 {
        self.0.id
    }

    fn is_running(&self, replica: u64) -> Result<bool> {
        let tables = self.0.tables()?;
        Ok(tables.content.expiries.get(&replica).is_some_and(|expiry| *expiry > tables.now))
    }

    fn any_running(&self) -> Result<bool> {
        let tables = self.0.tables()?;
        Ok(tables.content.expiries.values().any(|expiry| *expiry > tables.now))
    }

    fn head_and_lease(&self, name: &Name) -> Result<(u64, Option<Lease>)> {
        head_and_lease(&self.0.tables()?, name)
    }

    fn orphans(&self) -> Result<Vec<u64>> {
        let tables = self.snapshot()?;
        let mut orphans = Vec::new();
        for row in tables.rows(Table::Marks, &[Mark::Busy as u8]) {
            let stream = index::number(Table::Marks, &row?.0)?;
            orphans.extend(tables.lease(stream)?.is_none_or(|lease| !lease.live).then_some(stream));
        }
        Ok(orphans)
    }

    fn watch(&self, name: Name) -> watch::Receiver<u64> {
        lock(&self.0.state).watchers.entry(name).or_default().subscribe()
    }

    fn term(&self) -> Option<u64> {
        let state = lock(&self.0.state);
        (!state.has_left && self.0.conditions.now() < state.sure_until).then_some(state.term)
    }
}
