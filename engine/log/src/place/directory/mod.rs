//! A ledger as a directory: a redb file, with its journal and the key file beside it.

pub(crate) mod anchor;
mod next_log;
pub(crate) mod unsent;

use std::{fs, io, path::Path, sync::Arc};

pub(crate) use self::next_log::NextLog;
use super::lock;
use crate::{
    error::{LogError, Result},
    format::{Entropy, Identity, KeyFile, KeyStore, Keyring, Storage, key_file},
    store::{
        Disk, DiskFile, Store, Table,
        disk::{self, Directory},
        journal::{self, Journaled},
        redb::{Redb, Salvage},
    },
};

const LOG: &str = "log.redb";
/// A log takes its name only once it is whole, so a file with that name is never one whose creation was cut short.
const UNFINISHED: &str = "log.redb.new";
/// Each page is checked when it is read. A log of up to this size is also quick enough to check whole at every open.
const CHECKED_BYTES: u64 = 32 << 20;
pub(crate) const FILES: [&str; 4] = [LOG, UNFINISHED, key_file::FILE, key_file::NEXT];

fn lost_log() -> LogError {
    LogError::Damaged(format!("it has keys, but {LOG} is missing"))
}

/// None if there is no ledger.
fn find_log(disk: &dyn Disk) -> Result<Option<Arc<dyn DiskFile>>> {
    // The keys are checked first, so that a ledger being created is not mistaken for one that lost its log.
    let must_have = KeyFile::is_in_use(disk)?;
    let log = disk.open(LOG).map_err(|error| LogError::io(format_args!("open {LOG}"), error))?;
    if must_have && log.is_none() { Err(lost_log()) } else { Ok(log) }
}

/// Refuses a directory in which a new ledger would overwrite someone else's file.
pub(crate) fn check_not_foreign(path: &Path) -> Result<()> {
    let size = |name| fs::metadata(path.join(name)).map_or(0, |file| file.len());
    let foreign = [
        (journal::FILE, size(journal::FILE) > 0),
        (key_file::FILE, (1..key_file::HEADER).contains(&size(key_file::FILE))),
        (anchor::FILE, size(anchor::FILE) > 0),
        (unsent::FILE, size(unsent::FILE) > 0),
        (lock::FILE, lock::is_foreign(path)),
    ];
    // The log is looked for last, since another process may be creating the ledger meanwhile.
    match foreign.into_iter().find(|(_, is_foreign)| *is_foreign) {
        Some((name, _)) if !path.join(LOG).exists() && size(key_file::FILE) <= key_file::HEADER => {
            Err(LogError::Foreign(format!("the directory has another program's file named `{name}`")))
        }
        _ => Ok(()),
    }
}

pub(crate) fn open_to_read(path: &Path, keyring: &Keyring) -> Result<Storage> {
    let disk = Arc::new(Directory { path: path.to_owned(), writable: false });
    if path.is_file() || find_log(&*disk)?.is_none() {
        return Err(LogError::NotFound(path.to_owned()));
    }
    let log = path.join(LOG);
    let database = Redb::read(&log, Salvage::AllButLast)?;
    if log.metadata().is_ok_and(|file| file.len() <= CHECKED_BYTES) {
        database.check().map_err(|error| {
            match matches!(error, LogError::Damaged(_)).then(|| first_bad_record(&log)) {
                Some(Err(named @ LogError::BadRecord { .. })) => named,
                _ => error,
            }
        })?;
    }
    readable(database, disk, keyring)
}

fn readable(database: Redb, disk: Arc<dyn Disk>, keyring: &Keyring) -> Result<Storage> {
    let keys = KeyFile::open(&*disk, keyring)?.map(|keys| Arc::new(keys) as _);
    Ok(Storage::new(Box::new(Journaled::read(database, disk.clone())), keys)?.on(disk))
}

/// Looks for a damaged record, which tells the user more than the number of a damaged page does.
fn first_bad_record(log: &Path) -> Result<()> {
    Storage::new(Box::new(Redb::read(log, Salvage::All)?), None)?.read(|view| {
        (1..=view.tables.count(Table::Records)?).try_for_each(|position| view.checked_frame(position).map(drop))
    })
}

/// Opens the ledger at `path`, and creates it if there is none. The caller holds the lock.
pub(crate) fn open_to_write(path: &Path, keyring: &Keyring, entropy: &mut Entropy) -> Result<Storage> {
    let disk = Arc::new(Directory { path: path.to_owned(), writable: true });
    let log = find_or_create_log(&*disk, keyring, entropy)?;
    // Opening for writing changes a file, so first make sure that it is ours to change.
    let is_clear = {
        let storage = open_to_read(path, keyring)?;
        keyring.check_signer(storage.keys()?.secrets())?;
        storage.keys()?.wrapping().is_clear()
    };
    if is_clear && keyring.has_master()? {
        rekey(path, keyring, keyring)?;
    }
    next_log::remove_unfinished(&*disk);
    writable(Redb::write(&path.join(LOG), log)?, disk, keyring, journal::SECTORS, entropy)
}

/// Wraps the keys afresh, under the master key of `new`. The caller holds the lock.
pub(crate) fn rekey(path: &Path, old: &Keyring, new: &Keyring) -> Result<()> {
    let disk = Directory { path: path.to_owned(), writable: true };
    let mut entropy = Entropy::new(None)?;
    let keys = KeyFile::open(&disk, old)?.ok_or(LogError::NoKeys)?;
    new.check_signer(keys.secrets())?;
    let wrapping = new.new_wrapping(&mut entropy)?;
    let adopt = || disk::copy_access(&path.join(key_file::FILE), &path.join(key_file::NEXT));
    keys.rewrap(&disk, wrapping, &mut entropy, adopt).map(drop)
}

/// Reads a ledger whose indexes have damaged pages, and can change only its keys. The caller holds the lock.
pub(crate) fn open_to_mend(path: &Path, keyring: &Keyring) -> Result<Storage> {
    let disk = Arc::new(Directory { path: path.to_owned(), writable: true });
    readable(Redb::read(&path.join(LOG), Salvage::AllButLast)?, disk, keyring)
}

/// Replaces the log, in one step, with one of what `fill` writes. The caller holds the lock.
pub(crate) fn replace_log(path: &Path, fill: impl FnOnce(&dyn Store) -> Result<()>) -> Result<()> {
    let disk = Arc::new(Directory { path: path.to_owned(), writable: true });
    let next = NextLog::create(disk.clone(), ())?;
    fill(next.store()?)?;
    next.finish()?.take_place()?;
    disk.sync().map_err(|error| LogError::io("replace the log", error))
}

/// The bytes of the disk that the log takes.
pub(crate) fn log_size(disk: &dyn Disk) -> Result<u64> {
    let status = disk.status(LOG).map_err(|error| LogError::io(format_args!("look at {LOG}"), error))?;
    Ok(status.ok_or_else(lost_log)?.allocated)
}

/// As `open_to_write`, on a disk that no other process uses.
#[cfg(any(test, feature = "simulation"))]
pub fn open_simulated(disk: Arc<dyn Disk>, sectors: u32, entropy: &mut Entropy) -> Result<Storage> {
    let log = find_or_create_log(&*disk, &Keyring::none(), entropy)?;
    writable(Redb::on(log)?, disk, &Keyring::none(), sectors, entropy)
}

/// As [`open_to_read`], on a disk that no other process uses. None if it has no ledger.
#[cfg(any(test, feature = "simulation"))]
pub(crate) fn read_simulated(disk: Arc<dyn Disk>) -> Result<Option<Storage>> {
    find_log(&*disk)?.map(|log| readable(Redb::read_on(log)?, disk, &Keyring::none())).transpose()
}

fn find_or_create_log(disk: &dyn Disk, keyring: &Keyring, entropy: &mut Entropy) -> Result<Arc<dyn DiskFile>> {
    if find_log(disk)?.is_none() {
        let secrets = keyring.new_secrets(entropy)?;
        let (key, value) = Identity::of(&secrets).row();
        KeyFile::create(disk, secrets, keyring.new_wrapping(entropy)?, entropy)?;
        create_log(disk, |store| store.write(&mut |tables| tables.put(Table::Meta, key, &value)))?;
    }
    // The process that created the ledger may have died before this.
    disk.sync().map_err(|error| LogError::io("sync the ledger's directory", error))?;
    find_log(disk)?.ok_or_else(lost_log)
}

fn writable(
    database: Redb,
    disk: Arc<dyn Disk>,
    keyring: &Keyring,
    sectors: u32,
    entropy: &mut Entropy,
) -> Result<Storage> {
    KeyFile::discard_unfinished(&*disk)?;
    let keys = KeyFile::open(&*disk, keyring)?.ok_or(LogError::NoKeys)?;
    let store = Journaled::write(database, disk.clone(), entropy.bytes(), sectors)?;
    Ok(Storage::new(Box::new(store), Some(Arc::new(keys)))?.on(disk))
}

/// Makes a log with what `fill` writes. It has its name on return, and keeps it once the directory is synced.
pub(crate) fn create_log(disk: &dyn Disk, fill: impl FnOnce(&dyn Store) -> Result<()>) -> Result<()> {
    let failed = |error: io::Error| LogError::io("create the log", error);
    let store = Redb::on(disk.create(UNFINISHED).map_err(failed)?)?;
    fill(&store)?;
    store.finish()?;
    disk.sync().and_then(|()| disk.rename(UNFINISHED, LOG)).map_err(failed)
}
