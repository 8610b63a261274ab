//! The one place that commits. Whatever is waiting when a commit starts shares its syncs.

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use a2a_ledger_projections::{LedgerEvent, Timestamp};
use tokio::sync::{mpsc, oneshot, watch};

use super::{
    LogError, Result, Storage,
    append::{Appender, Committed, Cursor, Erasure, Step, Verdict},
    keys::Entropy,
    lock::WriterLock,
};
use crate::telemetry::names;

/// The most requests in one commit, and the most that wait before appenders are made to.
pub(super) const MAX_BATCH: usize = 1024;
/// The most keys made durable by one sync. Each supply doubles the last, so a short-lived process wastes few.
const MAX_SUPPLY: u64 = 1024;

pub(super) type Reply<T> = oneshot::Sender<Result<T>>;

pub(super) enum Job {
    Step(Box<Step>, Reply<(Cursor, Committed)>),
    Note(LedgerEvent, Timestamp, Reply<()>),
    Erase(Erasure, String, Timestamp, Reply<u64>),
    Close(Reply<()>),
}

/// Tells a requester its verdict, or why the commit failed.
type Answer = Box<dyn FnOnce(Option<&LogError>)>;

fn answer<T: 'static>(reply: Reply<T>, verdict: Verdict<T>, answers: &mut Vec<Answer>) -> Result<()> {
    let outcome = verdict.as_ref().map(drop).map_err(LogError::clone);
    answers.push(Box::new(|failure| drop(reply.send(failure.cloned().map_or(verdict.flatten(), Err)))));
    outcome
}

/// What appenders see of the writer.
#[derive(Default)]
pub(super) struct Signals {
    pub head: watch::Sender<u64>,
    pub halted: OnceLock<LogError>,
}

pub(super) struct Writer {
    pub storage: Arc<Storage>,
    pub signals: Arc<Signals>,
    pub jobs: mpsc::Receiver<Job>,
    pub entropy: Entropy,
    pub lock: Option<WriterLock>,
    /// Streams whose keys are durable and unused.
    pub spare: Range<u64>,
    pub supply: u64,
    /// Those who wait for the log to close.
    pub closers: Vec<Reply<()>>,
}

impl Writer {
    /// Commits until the log is closed, or every handle to it is dropped.
    pub fn run(mut self) {
        let mut batch = Vec::new();
        while self.jobs.blocking_recv_many(&mut batch, MAX_BATCH) > 0 {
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
                job => work.push(job),
            }
        }
        // A job that is dropped unanswered makes its requester look at `halted`.
        if work.is_empty() || self.signals.halted.get().is_some() {
            return;
        }
        // Erasures go last. Any whose key a crash left whole are then the last records of the log.
        work.sort_by_key(|job| matches!(job, Job::Erase(..)));
        let (mut work, mut answers) = (work.into_iter(), Vec::new());
        if let Err(error) = self.write(&mut work, &mut answers) {
            // The commit may have reached the disk all the same, and only opening the log again can tell.
            tracing::error!(%error, "a commit failed, so the ledger has stopped");
            let _ = self.signals.halted.set(LogError::Halted(Box::new(error)));
            self.signals.head.send_modify(|_| {});
        }
        answers.into_iter().for_each(|answer| answer(self.signals.halted.get()));
    }

    fn write(&mut self, work: &mut std::vec::IntoIter<Job>, answers: &mut Vec<Answer>) -> Result<()> {
        let is_first = |job: &&Job| matches!(job, Job::Step(step, _) if step.cursor.end.is_none());
        self.supply_keys(work.as_slice().iter().filter(is_first).count() as u64)?;

        let (storage, started) = (&*self.storage, std::time::Instant::now());
        let before = *self.signals.head.borrow();
        let (mut head, mut erased) = (before, Vec::new());
        storage.store.write(&mut |tables| {
            let mut log = Appender { tables, storage, entropy: &mut self.entropy, head };
            for job in &mut *work {
                match job {
                    Job::Step(step, reply) => answer(reply, log.step(&step, || self.spare.next()), answers)?,
                    Job::Note(event, time, reply) => answer(reply, log.note(&event, time), answers)?,
                    Job::Erase(erasure, actor, time, reply) => {
                        let verdict = log.erasure(&erasure, actor, time);
                        erased.extend(matches!(verdict, Ok(Ok(_))).then_some(erasure.stream));
                        answer(reply, verdict, answers)?;
                    }
                    Job::Close(reply) => self.closers.push(reply),
                }
            }
            head = log.head;
            Ok(())
        })?;
        metrics::histogram!(names::COMMIT_DURATION).record(started.elapsed());
        metrics::counter!(names::RECORDS).increment(head - before);
        self.signals.head.send_replace(head);
        storage.keys()?.destroy(&erased)
    }

    fn supply_keys(&mut self, needed: u64) -> Result<()> {
        if self.spare.end - self.spare.start < needed {
            self.supply = (self.supply * 2).min(MAX_SUPPLY).max(needed);
            let more = self.storage.keys()?.provide(self.supply, &mut self.entropy)?;
            self.spare = if more.start == self.spare.end { self.spare.start..more.end } else { more };
        }
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.storage.store.close();
        self.lock = None;
        self.closers.drain(..).for_each(|closer| drop(closer.send(Ok(()))));
    }
}
