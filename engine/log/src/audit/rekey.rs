//! Adds or changes a ledger's master key.

use std::path::Path;

use crate::{
    error::{LogError, Result},
    format::Keyring,
    place::{self, WriterLock},
    store::blocking,
};

/// Wraps every key of the ledger in `dir`, or at that URL, afresh under the master key of `new`.
///
/// The ledger must not be running, and a [`Reader`](crate::Reader) must be opened again. No record changes. After a
/// crash the keys are all under the old master key or all under the new, and the same call finishes the work.
pub async fn rekey(dir: impl AsRef<Path>, old: &Keyring, new: &Keyring) -> Result<(), LogError> {
    if !new.has_master()? {
        return Err(LogError::MasterKey("no master key is set to wrap the keys with".to_owned()));
    }
    let dir = dir.as_ref().to_owned();
    let (current, lock) = match WriterLock::take_existing(&dir, old).await {
        // An earlier call may have got as far as the new one.
        Err(refusal @ (LogError::MasterKey(_) | LogError::KeyManager(_))) => {
            match WriterLock::take_existing(&dir, new).await {
                Err(LogError::MasterKey(_)) => return Err(refusal),
                lock => (new.clone(), lock?),
            }
        }
        lock => (old.clone(), lock?),
    };
    let new = new.clone();
    blocking(false, move || {
        let _lock = lock;
        place::rekey(&dir, &current, &new)
    })
    .await
}
