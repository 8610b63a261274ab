//! Moves a ledger between a directory and PostgreSQL.
//!
//! The copy is made under a mark that keeps writers out. The source is then marked, and only then is the copy's mark
//! lifted. So whenever this is cut short, at most one of the two can be written.

use std::{path::Path, sync::Arc};

use super::{
    AuditError, Keys,
    backup::{copy_tables, copy_to_directory},
};
use crate::{
    error::{LogError, Result},
    format::{BACKUP, Entropy, INCOMING, Keyring, MOVED, Storage},
    place::{self, WriterLock},
    read::Reader,
    store::{Table, blocking},
};

/// Copies the ledger at `from`, with its keys and its readers' positions, to `to`, and says how many records it has.
///
/// Each is a directory or a `postgres://` URL. The source must not be running, and the destination must be empty. The
/// records are the same bytes, so earlier checkpoints hold. Afterwards the source can be read but not written. It
/// keeps its keys, out of the reach of later erasures, so delete it once the copy is in use.
///
/// If it is cut short, call it again.
pub async fn migrate(from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<u64, AuditError> {
    migrate_with(from, to, &Keyring::default()).await
}

/// As [`migrate`], with a master key that is not the environment's. The copy has the same.
pub async fn migrate_with(from: impl AsRef<Path>, to: impl AsRef<Path>, keyring: &Keyring) -> Result<u64, AuditError> {
    let from = from.as_ref().to_owned();
    let to = to.as_ref().to_owned();
    let _lock = WriterLock::take_existing(&from, keyring).await?;
    let source = from.clone();
    let target = to.clone();
    let keys = keyring.clone();
    let (id, head) = blocking(false, move || Ok(hand_over(&source, &target, &keys))).await??;
    let _lock = WriterLock::take_existing(&to, keyring).await?;
    let keyring = keyring.clone();
    Ok(blocking(false, move || admit_writers(&to, &keyring, id, head)).await?)
}

fn open(place: &Path, keyring: &Keyring) -> Result<Storage> {
    place::open_to_write(place, keyring, &mut Entropy::new(None)?)
}

/// Copies and retires the source, unless an earlier call has. Gives the ledger's id and its last position.
fn hand_over(from: &Path, to: &Path, keyring: &Keyring) -> Result<([u8; 16], u64), AuditError> {
    let storage = Arc::new(open(from, keyring)?);
    let source = Reader::of(storage.clone());
    let store = &storage.store;
    let id = storage.identity.id;
    let (head, moved) = storage.read(|view| Ok((view.head()?, view.tables.get(Table::Meta, MOVED)?)))?;
    let running = || LogError::Locked("replicas that are still running".to_owned());
    if store.replicas().map_or(Ok(false), |replicas| replicas.any_running())? {
        return Err(running().into());
    }
    if !is_incoming(to, keyring, id, head) {
        source.view(|view| view.check_writable())?;
        // The evidence that the source may be a copy is not migrated, so the target is marked as a backup.
        let marks: &[_] = if source.copy_sign()?.is_some() { &[INCOMING, BACKUP] } else { &[INCOMING] };
        source.stored_view(|view| match place::url(to) {
            Some(url) => place::create_copy(url, keyring, view, |store| copy_tables(view, store, marks))?
                .ok_or_else(|| AuditError::Taken(place::shown(to))),
            None => copy_to_directory(view, to, Keys::With, marks),
        })?;
    }
    let copy = Reader::open_with(to, keyring)?;
    copy.verify()?;
    for key in store.bookmarks()? {
        copy.storage().store.set_bookmark(&key, store.bookmark(&key)?.as_deref())?;
    }
    let name = place::url(to).map_or_else(|| to.canonicalize().unwrap_or_else(|_| to.to_owned()), |_| to.to_owned());
    let name = place::shown(&name).into_bytes();
    if moved.as_ref() != Some(&name) {
        store.write(&mut |tables| {
            storage.view(tables).check_writable()?;
            if storage.view(tables).head()? == head { tables.put(Table::Meta, MOVED, &name) } else { Err(running()) }
        })?;
    }
    store.close();
    Ok((id, head))
}

/// Whether `place` has a whole copy of this ledger, which is yet to admit writers.
fn is_incoming(place: &Path, keyring: &Keyring, id: [u8; 16], head: u64) -> bool {
    let is_it = |copy: Reader| {
        copy.view(|view| {
            Ok(*view.id == id && view.head()? == head && view.tables.get(Table::Meta, INCOMING)?.is_some())
        })
    };
    Reader::open_with(place, keyring).and_then(is_it).unwrap_or(false)
}

fn admit_writers(to: &Path, keyring: &Keyring, id: [u8; 16], head: u64) -> Result<u64> {
    let copy = open(to, keyring)?;
    if copy.identity.id != id {
        return Err(LogError::Foreign("the copy was replaced while it was being made".to_owned()));
    }
    copy.store.write(&mut |tables| tables.remove(Table::Meta, INCOMING)).map(|()| head)
}
