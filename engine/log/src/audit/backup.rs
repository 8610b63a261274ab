//! A consistent copy of a ledger, taken beside its writer.

use std::{fs, io, path::Path};

use serde::Serialize;

use super::AuditError;
use crate::{
    error::{LogError, Result},
    format::{BACKUP, INCOMING, KeyFile, MOVED, View},
    place::{
        self,
        directory::{self, anchor},
    },
    read::Reader,
    store::{
        Disk, Store, Table,
        disk::{self, Directory},
    },
};

/// How much is copied in one commit.
const COMMIT_BYTES: usize = 32 << 20;

/// Whether a backup has the keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Keys {
    /// Later erasures reach the backup too. Restoring it needs the ledger's key file.
    Without,
    /// The backup stands alone, and no later erasure reaches it.
    With,
}

/// What a backup holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Backup {
    /// The position of its last record.
    pub records: u64,
    /// Whether it has the keys.
    pub with_keys: bool,
}

impl Reader {
    /// Copies the ledger as of one commit into a new or empty directory, and checks each record on the way.
    ///
    /// The copy is a ledger. It is marked, so opening it for writing records a restore and puts its unfinished turns
    /// in doubt. A backup that fails leaves nothing behind.
    pub fn backup(&self, dir: impl AsRef<Path>, keys: Keys) -> Result<Backup, AuditError> {
        if place::url(dir.as_ref()).is_some() {
            return Err(LogError::BadSetting("a backup is made in a directory, not in a database".to_owned()).into());
        }
        self.stored_view(|view| {
            copy_to_directory(view, dir.as_ref(), keys, &[BACKUP])?;
            Ok(Backup { records: view.head()?, with_keys: keys == Keys::With })
        })
    }

    /// Whether this is a backup that has yet to be opened for writing, which restores it.
    pub fn is_backup(&self) -> Result<bool, LogError> {
        self.view(|view| Ok(view.tables.get(Table::Meta, BACKUP)?.is_some()))
    }

    /// Why this may be a copy of the ledger's files or database, or a snapshot of their volume, if it may.
    ///
    /// Opening it for writing then restores it like a backup, since the original may have gone on to send its turns.
    pub fn copy_sign(&self) -> Result<Option<&'static str>, LogError> {
        place::copies::sign(&self.storage())
    }
}

/// Makes a ledger of `view` in a new or empty directory, with `marks` in its meta table.
pub(super) fn copy_to_directory(view: View, path: &Path, keys: Keys, marks: &[&[u8]]) -> Result<(), AuditError> {
    place::check(path)?;
    let failed = |error: io::Error| LogError::io(format_args!("write the copy in {}", path.display()), error);
    if path.exists() && !fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(AuditError::Occupied(path.to_owned()));
    }
    disk::private_directory(path).map_err(failed)?;
    let disk = Directory { path: path.to_owned(), writable: true };
    let copy = || {
        if keys == Keys::With {
            KeyFile::copy(&disk, view)?;
        }
        directory::create_log(&disk, |store| copy_tables(view, store, marks))?;
        disk.sync().map_err(failed)
    };
    Ok(copy().inspect_err(|_| directory::FILES.iter().for_each(|name| drop(fs::remove_file(path.join(name)))))?)
}

/// The meta table goes last and in a commit of its own, since a store is no ledger without it.
pub(super) fn copy_tables(view: View, store: &dyn Store, marks: &[&[u8]]) -> Result<()> {
    let others = view.stored_tables()?.iter().filter(|table| !matches!(table, Table::Meta | Table::Records));
    put_all(store, records(view)?.chain(others.flat_map(|table| rows(view, *table))))?;
    let is_about_the_place = |(_, key, _): &TableRow| [MOVED, INCOMING, anchor::KEY].contains(&key.as_slice());
    let meta = rows(view, Table::Meta).filter(|row| !row.as_ref().is_ok_and(is_about_the_place));
    put_all(store, meta.chain(marks.iter().map(|mark| Ok((Table::Meta, mark.to_vec(), Vec::new())))))
}

pub(super) type TableRow = (Table, Vec<u8>, Vec<u8>);

/// Every record, checked against the one before it in its stream.
pub(super) fn records(view: View) -> Result<impl Iterator<Item = Result<TableRow>>> {
    Ok((1..=view.head()?).map(move |position| {
        Ok((Table::Records, position.to_be_bytes().to_vec(), view.next_frame(position)?.bytes().to_vec()))
    }))
}

pub(super) fn rows(view: View, table: Table) -> impl Iterator<Item = Result<TableRow>> {
    view.tables.rows(table, &[]).map(move |row| row.map(|(key, value)| (table, key, value)))
}

pub(super) fn put_all(store: &dyn Store, rows: impl Iterator<Item = Result<TableRow>>) -> Result<()> {
    let mut rows = rows.peekable();
    while rows.peek().is_some() {
        let mut batch = Vec::new();
        let mut bytes = 0;
        while let Some((table, key, value)) = rows.next_if(|_| bytes < COMMIT_BYTES).transpose()? {
            bytes += key.len() + value.len();
            batch.push((table, key, value));
        }
        store.write(&mut |tables| batch.iter().try_for_each(|(table, key, value)| tables.put(*table, key, value)))?;
    }
    Ok(())
}
