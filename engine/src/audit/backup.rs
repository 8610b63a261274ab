//! A consistent copy of a ledger, taken beside its writer.

use std::{fs, io, path::Path};

use serde::Serialize;

use super::AuditError;
use crate::log::{
    LogError, Reader, Result, directory,
    disk::{self, Directory, Disk},
    key_file::KeyFile,
    storage::BACKUP,
    store::{Store, Table},
    view::View,
};

/// How much is copied in one commit.
const COMMIT_BYTES: usize = 32 << 20;

/// Whether a backup has the keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
        let path = dir.as_ref();
        let failed = |error: io::Error| LogError::io(format_args!("write the backup in {}", path.display()), error);
        if path.exists() && !fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none()) {
            return Err(AuditError::Occupied(path.to_owned()));
        }
        disk::private_directory(path).map_err(failed)?;
        let disk = Directory { path: path.to_owned(), writable: true };
        let backup = self.view(|view| {
            if keys == Keys::With {
                KeyFile::copy(&disk, view)?;
            }
            directory::create_log(&disk, |store| copy_tables(view, store))?;
            disk.sync().map_err(failed)?;
            Ok(Backup { records: view.head()?, with_keys: keys == Keys::With })
        });
        backup.inspect_err(|_| directory::FILES.iter().for_each(|name| drop(fs::remove_file(path.join(name)))))
    }
}

fn copy_tables(view: View, store: &dyn Store) -> Result<()> {
    let records = (1..=view.head()?).map(|position| {
        Ok((Table::Records, position.to_be_bytes().to_vec(), view.checked_frame(position)?.bytes().to_vec()))
    });
    let others = Table::ALL.into_iter().filter(|table| *table != Table::Records);
    let others = others
        .flat_map(|table| view.tables.rows(table, &[]).map(move |row| row.map(|(key, value)| (table, key, value))));
    let mut rows = records.chain(others).chain([Ok((Table::Meta, BACKUP.to_vec(), Vec::new()))]).peekable();
    while rows.peek().is_some() {
        store.write(&mut |tables| {
            let mut bytes = 0;
            while let Some((table, key, value)) = rows.next_if(|_| bytes < COMMIT_BYTES).transpose()? {
                bytes += key.len() + value.len();
                tables.put(table, &key, &value)?;
            }
            Ok(())
        })?;
    }
    Ok(())
}
