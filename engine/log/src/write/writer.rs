//! The one place that commits. Whatever is waiting when a commit starts shares its syncs.

use std::{
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use projections::{LedgerEvent, Timestamp};
use tokio::sync::{mpsc, oneshot, watch};

use super::{
    append::{Appender, Committed, Cursor, Erasure, Step},
    compact::CatchUp,
    halt::{Health, StorageSource},
    replicas::{Claim, LeaseRole},
    resume,
};
use crate::{
    error::{LogError, Result},
    format::{Entropy, MAX_BATCH, Storage, Sums, View},
    metric,
    place::WriterLock,
    read::Reader,
    store::{Hint, advance},
};

/// The most keys made durable by one sync. Each supply doubles the last, so a short-lived process wastes few.
const MAX_SUPPLY: u64 = 1024;

/// A requester who waits, and the verdict that it will be given once that is durable.
pub(super) struct Waiter<T> {
    to: oneshot::Sender<Result<T>>,
    verdict: Result<T>,
}

impl<T> Waiter<T> {
    pub fn new(to: oneshot::Sender<Result<T>>) -> Self {
        Self { to, verdict: Err(LogError::Closed) }
    }

    fn send(self, failure: Option<&LogError>) {
        drop(self.to.send(failure.cloned().map_or(self.verdict, Err)));
    }
}

pub(super) enum Job {
    Step(Box<Step>, Waiter<(Cursor, Committed)>),
    Claim(Box<Cursor>, Claim, Waiter<LeaseRole>),
    Note(LedgerEvent, Timestamp, Waiter<()>),
    Erase(Box<Erasure>, Timestamp, Waiter<u64>),
    Reopen(Timestamp, Waiter<()>),
    Replace(CatchUp, Timestamp, Waiter<()>),
    Halt(LogError, Waiter<()>),
    Close(Waiter<()>),
}

impl Job {
    fn cursor(&self) -> Option<&Cursor> {
        match self {
            Self::Step(step, _) => Some(&step.cursor),
            Self::Claim(cursor, ..) => Some(cursor),
            _ => None,
        }
    }

    /// Tells the requester its verdict, or why the commit failed.
    fn answer(self, failure: Option<&LogError>) {
        match self {
            Self::Step(_, reply) => reply.send(failure),
            Self::Claim(.., reply) => reply.send(failure),
            Self::Erase(.., reply) => reply.send(failure),
            Self::Note(.., reply)
            | Self::Reopen(_, reply)
            | Self::Replace(.., reply)
            | Self::Halt(_, reply)
            | Self::Close(reply) => reply.send(failure),
        }
    }
}

/// What appenders see of the writer.
#[derive(Default)]
pub(super) struct Signals {
    pub head: watch::Sender<u64>,
    pub health: watch::Sender<Health>,
    /// A watch wakes its receivers in a random order, which the simulator could not reproduce.
    pub reopened: tokio::sync::Notify,
}

pub(super) struct Writer {
    pub storage: Arc<Storage>,
    pub source: StorageSource,
    /// It follows `storage` from one opening to the next.
    pub reader: Reader,
    pub signals: Arc<Signals>,
    pub jobs: mpsc::Receiver<Job>,
    pub entropy: Entropy,
    pub lock: Option<WriterLock>,
    /// The position that its last commit left the log at.
    pub head: u64,
    /// Streams whose keys are durable and unused.
    pub spare: Range<u64>,
    pub supply: u64,
    /// Those who wait for the log to close.
    pub closers: Vec<Waiter<()>>,
}

impl Writer {
    /// Commits until the log is closed, or every handle to it is dropped.
    pub fn run(mut self) {
        let mut batch = Vec::new();
        while self.jobs.blocking_recv_many(&mut batch, MAX_BATCH) > 0 {
            // Whatever arrives while another replica has its turn goes into this commit, and not the next.
            if let Some(replicas) = self.storage.store.replicas() {
                replicas.wait_for_turn();
                let room = MAX_BATCH - batch.len();
                batch.extend(std::iter::from_fn(|| self.jobs.try_recv().ok()).take(room));
            }
            self.commit(std::mem::take(&mut batch));
        }
    }

    /// Commits what is waiting, and says whether more can come.
    pub fn drain(&mut self) -> bool {
        while !self.jobs.is_empty() {
            let batch = std::iter::from_fn(|| self.jobs.try_recv().ok()).take(MAX_BATCH).collect();
            self.commit(batch);
        }
        !self.jobs.is_closed()
    }

    fn commit(&mut self, batch: Vec<Job>) {
        let mut work = Vec::with_capacity(batch.len());
        for job in batch {
            match job {
                Job::Close(reply) => {
                    self.jobs.close();
                    self.closers.push(reply);
                }
                Job::Reopen(now, reply) => drop(reply.to.send(catch_panic(|| self.reopen(now)))),
                Job::Replace(catch_up, now, reply) => drop(reply.to.send(catch_panic(|| self.replace(catch_up, now)))),
                Job::Halt(error, reply) => {
                    self.halt(error);
                    drop(reply.to.send(Ok(())));
                }
                job => work.push(job),
            }
        }
        // Erasures go last, so that after a crash the ones whose keys still exist are at the end of the log.
        work.sort_by_key(|job| matches!(job, Job::Erase(..)));
        let is_open = matches!(*self.signals.health.borrow(), Health::Open);
        if is_open
            && !work.is_empty()
            && let Err(error) = catch_panic(|| self.write(&mut work))
        {
            self.halt(error);
        }
        let halted = self.signals.health.borrow().error();
        work.into_iter().for_each(|job| job.answer(halted.as_ref()));
    }

    fn write(&mut self, work: &mut [Job]) -> Result<()> {
        let cursors = || work.iter().filter_map(Job::cursor);
        let streams: Vec<_> = cursors().filter_map(Cursor::stream).collect();
        let new: Vec<_> = cursors().filter(|cursor| cursor.end.is_none()).map(|cursor| cursor.name).collect();
        self.supply_keys(new.len() as u64)?;

        let storage = &*self.storage;
        let started = std::time::Instant::now();
        let spare = self.spare.clone();
        let mut before = self.head;
        let mut head = self.head;
        let mut erased = Vec::new();
        storage.store.append(&mut |tables| {
            self.spare = spare.clone();
            erased = Vec::new();
            if storage.store.replicas().is_some() {
                before = catch_up(storage.view(tables), self.head)?;
                tables.expect(Hint::Names(&new)).and_then(|()| tables.expect(Hint::Tails(&streams)))?;
            }
            let mut log = Appender { tables, storage, head: before, sums: Sums::default() };
            for job in &mut *work {
                match job {
                    Job::Step(step, reply) => reply.verdict = log.step(step, || self.spare.next())?,
                    Job::Claim(cursor, claim, reply) => reply.verdict = log.claim(cursor, *claim)?,
                    Job::Note(event, time, reply) => reply.verdict = log.note(event, *time)?,
                    Job::Erase(erasure, time, reply) => {
                        reply.verdict = log.erasure(erasure, *time)?;
                        erased.extend(reply.verdict.is_ok().then_some(erasure.stream));
                    }
                    Job::Reopen(..) | Job::Replace(..) | Job::Halt(..) | Job::Close(_) => {}
                }
            }
            head = log.finish()?;
            Ok(())
        })?;
        metrics::histogram!(metric::COMMIT_DURATION).record(started.elapsed());
        metrics::counter!(metric::RECORDS).increment(head - before);
        self.head = head;
        advance(&self.signals.head, head);
        storage.keys()?.destroy(&erased)
    }

    fn supply_keys(&mut self, needed: u64) -> Result<()> {
        if self.spare.end - self.spare.start < needed && !self.storage.keys()?.joins_commits() {
            // Replicas that kept supplies would number conversations out of the order of their opening.
            let most = if self.storage.store.replicas().is_some() { 0 } else { MAX_SUPPLY };
            self.supply = (self.supply * 2).min(most).max(needed);
            let more = self.storage.keys()?.provide(self.supply, &mut self.entropy)?;
            self.spare = if more.start == self.spare.end { self.spare.start..more.end } else { more };
        }
        Ok(())
    }
}

/// A panic is one more way for a commit to fail, and reopening throws away whatever it left half done.
fn catch_panic(work: impl FnOnce() -> Result<()>) -> Result<()> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(LogError::io("commit", "the writer panicked")))
}

/// Gives the position that other replicas have taken the log to from `ours`, and finishes what the last of them may
/// have died before finishing.
fn catch_up(view: View, ours: u64) -> Result<u64> {
    view.check_writable()?;
    match view.head()? {
        head if head < ours => Err(LogError::Damaged("the database has lost commits that it acknowledged".to_owned())),
        head if head > ours => resume::finish_erasures(view, head).map(|()| head),
        head => Ok(head),
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.storage.store.close();
        self.lock = None;
        self.closers.drain(..).for_each(|closer| drop(closer.to.send(Ok(()))));
    }
}
