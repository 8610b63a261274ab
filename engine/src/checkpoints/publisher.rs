//! Publishes a checkpoint when one is due, and only ever on a log that begins with the newest one published.
//!
//! Replicas need no leader. Each looks at the place before it publishes, and a name can be taken only once.

use std::{
    convert::Infallible,
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime},
};

use log::{
    Keyring, Log, LogError, Reader,
    audit::{AuditError, Checkpoint},
};
use metrics::{counter, gauge};
use projections::Timestamp;
use tokio::time::{sleep, timeout};

use super::{CheckpointStatus, Checkpoints, file_name};
use crate::error::{Error, Result};

/// How long a place that is away may hold up the opening of a ledger, or its shutdown.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long any other look or attempt may take.
const TIMEOUT: Duration = Duration::from_secs(120);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

const FAILURES: &str = "a2a_ledger_checkpoint_failures_total";

pub(crate) struct Publisher {
    settings: Checkpoints,
    status: Mutex<CheckpointStatus>,
}

enum Failure {
    /// The log is not the one that a published checkpoint signed.
    RolledBack(String),
    Other(String),
}

impl From<String> for Failure {
    fn from(problem: String) -> Self {
        Self::Other(problem)
    }
}

impl From<AuditError> for Failure {
    fn from(error: AuditError) -> Self {
        match error {
            AuditError::Log(error) => Self::Other(error.to_string()),
            error => Self::RolledBack(error.to_string()),
        }
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, AuditError> + Send + 'static,
) -> Result<T, AuditError> {
    tokio::task::spawn_blocking(work).await.map_err(|_| LogError::Closed)?
}

async fn within<T>(time: Duration, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    timeout(time, work).await.map_err(|_| format!("there was no answer within {} seconds", time.as_secs()))?
}

impl Publisher {
    /// Checks the ledger before a writer adds to it or sends from it. A place that is away is no reason to stay shut.
    pub async fn open(settings: Checkpoints, dir: &Path, keyring: &Keyring) -> Result<Self> {
        let status = Mutex::new(CheckpointStatus { to: settings.place.shown(), ..CheckpointStatus::default() });
        let this = Self { settings, status };
        counter!(FAILURES).increment(0);
        let open = async || {
            let dir = dir.to_owned();
            let keyring = keyring.clone();
            match blocking(
                move || Ok(Reader::open_with(dir, &keyring).and_then(|reader| Ok((reader.head()?, reader)))?),
            )
            .await
            {
                Ok(opened) => Ok(Some(opened)),
                Err(AuditError::Log(LogError::NotFound(_))) => Ok(None),
                Err(AuditError::Log(error)) => Err(Error::from(error)),
                Err(error) => Err(Error::Invalid(error.to_string())),
            }
        };
        let opened = open().await?;
        let checked = match within(PATIENCE, this.newest(opened.as_ref().map_or(0, |(head, _)| *head))).await {
            Ok(None) => Ok(()),
            // Another replica may have made the ledger meanwhile.
            Ok(Some(newest)) => match if opened.is_some() { opened } else { open().await? } {
                Some((_, reader)) => this.check(reader, newest).await,
                None => {
                    Err(Failure::RolledBack(format!("there is no ledger, but it had {} records", newest.position())))
                }
            },
            Err(failure) => Err(failure),
        };
        match checked {
            Ok(()) => this.lock().checked = true,
            Err(Failure::RolledBack(problem)) => return Err(this.rolled_back(&problem)),
            Err(failure) => this.report(Err(failure)),
        }
        Ok(this)
    }

    pub fn status(&self) -> CheckpointStatus {
        self.lock().clone()
    }

    /// Publishes for as long as the ledger runs.
    pub async fn run(&self, log: &Log) -> Infallible {
        let mut retry = FIRST_RETRY;
        let mut was_checked = false;
        loop {
            let status = self.status();
            was_checked |= status.checked;
            if status.error.is_some() {
                sleep(retry.min(self.settings.every)).await;
                retry = (retry * 2).min(LONGEST_RETRY);
            } else {
                retry = FIRST_RETRY;
                sleep(self.time_left(&status)).await;
                drop(log.head().wait_for(|head| *head > status.position.unwrap_or(0)).await);
            }
            let result = within(TIMEOUT, self.publish(log, status.position)).await;
            // It would have stayed shut, had the place answered at the opening.
            if !was_checked && let Err(Failure::RolledBack(problem)) = &result {
                log.condemn(self.rolled_back(problem).to_string()).await;
                self.report(result);
                return std::future::pending().await;
            }
            self.report(result);
        }
    }

    /// Covers the last records before the log closes. A short-lived program does so only when a checkpoint is due.
    pub async fn finish(&self, log: &Log, is_short_lived: bool) {
        let status = self.status();
        let has_grown = *log.head().borrow() > status.position.unwrap_or(0);
        // Such a program has only just waited for a place that is away.
        let can_wait = is_short_lived && (status.error.is_some() || !self.time_left(&status).is_zero());
        if has_grown && !can_wait {
            let seen = if is_short_lived { status.position } else { Some(u64::MAX) };
            self.report(within(PATIENCE, self.publish(log, seen)).await);
        }
    }

    fn time_left(&self, status: &CheckpointStatus) -> Duration {
        let now = Timestamp::from(SystemTime::now());
        status.time.map_or(Duration::ZERO, |time| self.settings.every.saturating_sub(now.since(time)))
    }

    /// Publishes nothing if the log has not grown, or if another replica has just published past the position `seen`.
    async fn publish(&self, log: &Log, seen: Option<u64>) -> Result<(), Failure> {
        let head = *log.head().borrow();
        if let Some(newest) = self.newest(head).await? {
            let position = newest.position();
            self.check(log.reader(), newest).await?;
            if position >= head || (Some(position) > seen && !self.time_left(&self.status()).is_zero()) {
                return Ok(());
            }
        } else if head == 0 {
            return Ok(());
        }
        let reader = log.reader();
        let checkpoint = blocking(move || reader.checkpoint()).await?;
        let position = checkpoint.position();
        if self.settings.place.create(position, format!("{checkpoint}\n")).await? {
            counter!("a2a_ledger_checkpoints_published_total").increment(1);
            self.saw(&checkpoint);
            return Ok(());
        }
        let taken = || format!("{} is there already, and is no checkpoint of that position", file_name(position));
        self.check(log.reader(), self.read(position).await?.ok_or_else(taken)?).await
    }

    /// The published checkpoint with the highest position. It is usually near `head`, so the listing starts there.
    async fn newest(&self, head: u64) -> Result<Option<Checkpoint>, Failure> {
        let mut span = 1_u64 << 10;
        let mut tried_from = u64::MAX;
        loop {
            let after = head.saturating_sub(span);
            let mut positions = self.settings.place.positions(after).await?;
            positions.retain(|position| *position <= tried_from && (*position > after || after == 0));
            positions.sort_unstable();
            for position in positions.into_iter().rev() {
                match self.read(position).await? {
                    Some(checkpoint) => return Ok(Some(checkpoint)),
                    // Otherwise whoever can add a file could hide the checkpoints below it.
                    None => tracing::warn!(file = file_name(position), "a file among the checkpoints is not one"),
                }
            }
            if after == 0 {
                return Ok(None);
            }
            tried_from = after;
            span = span.saturating_mul(64);
        }
    }

    async fn read(&self, position: u64) -> Result<Option<Checkpoint>, Failure> {
        let text = String::from_utf8(self.settings.place.read(position).await?).unwrap_or_default();
        Ok(text.parse().ok().filter(|checkpoint: &Checkpoint| checkpoint.position() == position))
    }

    async fn check(&self, reader: Reader, checkpoint: Checkpoint) -> Result<(), Failure> {
        self.saw(&blocking(move || reader.extends(&checkpoint).map(|()| checkpoint)).await?);
        Ok(())
    }

    fn saw(&self, newest: &Checkpoint) {
        gauge!("a2a_ledger_checkpoint_position").set(newest.position() as f64);
        let mut status = self.lock();
        status.position = Some(newest.position());
        status.time = Some(newest.time());
    }

    fn rolled_back(&self, problem: &str) -> Error {
        Error::RolledBack(format!(
            "the ledger does not match its newest checkpoint in {}: {problem}",
            self.settings.place.shown()
        ))
    }

    fn report(&self, result: Result<(), Failure>) {
        let mut status = self.lock();
        let error = match result {
            Ok(()) => {
                status.checked = true;
                None
            }
            Err(Failure::RolledBack(problem)) => {
                status.checked = false;
                Some(self.rolled_back(&problem).to_string())
            }
            Err(Failure::Other(problem)) => Some(format!("{}: {problem}", status.to)),
        };
        match (&error, &status.error) {
            (Some(error), _) => {
                counter!(FAILURES).increment(1);
                tracing::error!(%error, "no checkpoint can be published");
            }
            (None, Some(_)) => tracing::info!("checkpoints can be published again"),
            (None, None) => {}
        }
        status.error = error;
    }

    fn lock(&self) -> MutexGuard<'_, CheckpointStatus> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
