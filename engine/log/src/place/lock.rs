//! One writer at a time. The system drops the lock when its process dies, so none is ever stale.

use std::{
    fs::{File, TryLockError},
    io::{self, Read, Write},
    path::Path,
    time::Duration,
};

use crate::{
    error::{LogError, Result},
    format::Keyring,
    place,
    store::{blocking, disk::private_file},
};

pub(crate) const FILE: &str = "lock";
/// How long to wait for another writer to leave, unless the caller says otherwise.
pub(crate) const LOCK_WAIT: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(15);

#[derive(Debug)]
pub(crate) struct WriterLock(File);

impl WriterLock {
    /// For upkeep: takes the lock on a ledger that must exist. One in a database has no such lock.
    pub async fn take_existing(place: &Path, keyring: &Keyring) -> Result<Option<Self>> {
        // The ledger is opened first, so that a mistyped path gets neither a lock file nor a new ledger.
        let existing = place.to_owned();
        let keyring = keyring.clone();
        match blocking(false, move || place::open_to_read(&existing, &keyring).map(drop)).await {
            Ok(()) | Err(LogError::BadIndex(_)) => {}
            Err(error) => return Err(error),
        }
        match place::url(place) {
            Some(_) => Ok(None),
            None => Self::take(place, LOCK_WAIT).await.map(Some),
        }
    }

    /// Takes the lock on the ledger in `dir`, waiting up to `patience` for its holder to leave.
    pub async fn take(dir: &Path, patience: Duration) -> Result<Self> {
        let path = dir.join(FILE);
        let failed = |error: io::Error| LogError::io(format_args!("lock {}", path.display()), error);
        let file = private_file().create(true).truncate(false).open(&path).map_err(failed)?;
        let started = tokio::time::Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::WouldBlock) if started.elapsed() < patience => tokio::time::sleep(RETRY).await,
                Err(TryLockError::WouldBlock) => return Err(LogError::Locked(holder(&path))),
                Err(TryLockError::Error(error)) => return Err(failed(error)),
            }
        }
        let program = std::env::current_exe().ok().and_then(|path| Some(path.file_name()?.to_str()?.to_owned()));
        let holder = format!("process {} ({})\n", std::process::id(), program.as_deref().unwrap_or("unnamed"));
        // The note only improves another's error message, so a full disk is no reason to fail here.
        let _ = file.set_len(0).and_then(|()| (&file).write_all(holder.as_bytes()));
        Ok(Self(file))
    }
}

impl Drop for WriterLock {
    fn drop(&mut self) {
        // Closing is not enough: a child that was just forked shares the descriptor until it execs.
        let _ = self.0.unlock();
    }
}

/// Whether `dir` has a file by the lock's name that no writer made. A power loss can leave ours as zeros.
pub(crate) fn is_foreign(dir: &Path) -> bool {
    let mut start = Vec::new();
    let _ = File::open(dir.join(FILE)).and_then(|file| file.take(8).read_to_end(&mut start));
    start != b"process " && start.iter().any(|byte| *byte != 0)
}

fn holder(path: &Path) -> String {
    let mut note = String::new();
    let _ = File::open(path).and_then(|file| file.take(1024).read_to_string(&mut note));
    let note: String = note.chars().filter(|letter| !letter.is_control()).take(200).collect();
    if note.is_empty() { "another process".to_owned() } else { note }
}
