//! The writer's share of compacting a directory: it finishes the new log, and goes on in that.

use std::sync::Arc;

use projections::Timestamp;

use super::{
    Log,
    writer::{Job, Writer},
};
use crate::{
    error::{LogError, Result},
    format::{Storage, View},
    place::directory::NextLog,
};

/// Brings a new log up to the last commit, and hands it over.
pub(crate) type CatchUp = Box<dyn FnOnce(View) -> Result<NextLog> + Send>;

impl Log {
    /// Puts a new log in place of the present one. No commit runs between `catch_up` and that.
    pub(crate) async fn replace(&self, catch_up: CatchUp, now: Timestamp) -> Result<()> {
        self.ask(|reply| Job::Replace(catch_up, now, reply)).await
    }

    /// Waits until no other compaction of this log is under way. None starts while the result is held.
    pub(crate) async fn turn_to_compact(&self) -> tokio::sync::OwnedMutexGuard<()> {
        self.compacting.clone().lock_owned().await
    }
}

impl Writer {
    /// A failure before the rename leaves the ledger running in its old log. A later one halts it, as a commit's does.
    pub(super) fn replace(&mut self, catch_up: CatchUp, now: Timestamp) -> Result<()> {
        self.signals.health.borrow().error().map_or(Ok(()), Err)?;
        let next = self.storage.read(catch_up)?;
        match self.open_next(next, now) {
            Ok(storage) => {
                self.storage = Arc::new(storage);
                self.reader.follow(&self.storage);
                Ok(())
            }
            Err(error) => {
                self.halt(error.clone());
                Err(LogError::Halted(Box::new(error)))
            }
        }
    }

    fn open_next(&mut self, next: NextLog, now: Timestamp) -> Result<Storage> {
        next.take_place()?;
        self.storage.store.retire();
        self.open_again(now)
    }
}
