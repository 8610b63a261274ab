//! Turns redb's errors and panics into the log's errors.

use std::{
    io::ErrorKind,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, OnceLock},
};

use crate::error::{LogError, Result};

/// Runs the calls into one open database, and remembers the first damaged page that it met.
#[derive(Clone, Debug, Default)]
pub(super) struct Guard(Arc<OnceLock<LogError>>);

impl Guard {
    pub fn report(&self, damage: LogError) {
        self.0.get_or_init(|| damage);
    }

    /// redb can still panic on a page that is malformed and has the right checksum.
    pub fn run<T>(&self, call: impl FnOnce() -> Result<T, redb::Error>) -> Result<T> {
        let result = catch_unwind(AssertUnwindSafe(call)).map_err(|_| damaged("has a page that makes no sense"))?;
        // After a failed read, redb says only that there was one.
        result.map_err(|error| self.0.get().cloned().unwrap_or_else(|| translate(error)))
    }
}

fn damaged(detail: &str) -> LogError {
    LogError::Damaged(format!("the log file {detail}"))
}

pub(super) fn translate(error: redb::Error) -> LogError {
    match error {
        redb::Error::Corrupted(detail) => damaged(&format!("fails its checks ({detail})")),
        redb::Error::Io(error) if error.kind() == ErrorKind::UnexpectedEof => damaged("is cut short"),
        redb::Error::Io(error) if error.kind() == ErrorKind::InvalidData => {
            LogError::Foreign("the log file is empty, or is not a redb database".to_owned())
        }
        redb::Error::DatabaseAlreadyOpen | redb::Error::LockProtocolMismatch => {
            LogError::Locked("another program".to_owned())
        }
        redb::Error::UpgradeRequired(_) => LogError::UnknownFormat("the log file".to_owned()),
        redb::Error::DatabaseClosed => LogError::Closed,
        error => LogError::io("use the log file", error),
    }
}
