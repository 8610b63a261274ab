//! Detects that a ledger is a copy. That matters because the original may already have sent the copy's queued turns.
//!
//! Each writer makes a new, empty file, and puts on record what the system says of it. No copy of the file is the same
//! file, and copying an older state back over the ledger brings back a record of a file that has since been replaced.
//!
//! The record is four hashes of 8 bytes: of the file's inode and times, its device, the boot's id and the machine's.
//! Only Linux gives the last two. A power loss counts as a copy, because it leaves just what a snapshot of a running
//! ledger does. So does `chown` or `chmod` of a ledger that was not closed, which looks like copying back with `cp -p`.

use std::{io, time::SystemTime};

use super::unsent;
use crate::{
    error::{LogError, Result},
    format::Storage,
    store::{Disk, Fields, Host, Snapshot, Status, Table, digest, journal},
};

pub(super) const FILE: &str = "anchor";
/// The new file has this name until it is on record, so that no crash leaves a record without its file.
const NEXT: &str = "anchor.new";
/// The key in [`Table::Meta`] of the [`Anchor`].
pub(crate) const KEY: &[u8] = b"anchor";

type Digest = [u8; 8];

/// Where a ledger was when it was last opened for writing.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Anchor {
    file: Digest,
    device: Digest,
    boot: Digest,
    machine: Digest,
}

fn unreadable(error: io::Error) -> LogError {
    LogError::io("look at the ledger's files", error)
}

impl Anchor {
    /// It leaves out what `mv`, `chown` and `chmod` change.
    fn of(file: Status, host: &Host) -> Self {
        let nanos = |time: Option<SystemTime>| Some(time?.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_nanos());
        let identity = [Some(file.inode.into()), nanos(file.created), nanos(file.modified)];
        Self {
            file: digest(&[identity.map(|number| number.unwrap_or(0).to_be_bytes()).as_flattened()]),
            device: digest(&[&file.device.to_be_bytes()]),
            boot: digest(&[host.boot.as_bytes()]),
            machine: digest(&[host.machine.as_bytes()]),
        }
    }

    fn stored(tables: &dyn Snapshot) -> Result<Option<Self>> {
        let parse = |mut row: Fields| {
            Some(Self { file: row.bytes()?, device: row.bytes()?, boot: row.bytes()?, machine: row.bytes()? })
        };
        let row = tables.get(Table::Meta, KEY)?;
        row.map(|row| parse(Fields(&row)).ok_or_else(|| LogError::UnknownFormat("the anchor".to_owned()))).transpose()
    }

    fn to_bytes(self) -> Vec<u8> {
        [self.file, self.device, self.boot, self.machine].concat()
    }

    /// The name that its file has, and where that is now.
    fn find(self, disk: &dyn Disk) -> Result<Option<(&'static str, Self)>> {
        // The temporary name is tried first, because a writer may be renaming the file just now.
        for name in [NEXT, FILE] {
            let now = disk.status(name).map_err(unreadable)?.map(|file| Self::of(file, &disk.host()));
            if let Some(now) = now.filter(|now| now.file == self.file) {
                return Ok(Some((name, now)));
            }
        }
        Ok(None)
    }
}

/// Why the ledger may be a copy, if it may. One with no anchor on record is new, or was last written by an earlier release.
pub(crate) fn copy_sign(storage: &Storage, disk: &dyn Disk) -> Result<Option<&'static str>> {
    // This is read before the snapshot, or a running writer could take it past the snapshot's end.
    let reached = unsent::reached(disk)?;
    let tables = storage.store.snapshot()?;
    let Some(then) = Anchor::stored(&*tables)? else { return Ok(None) };
    let Some((_, now)) = then.find(disk)? else { return Ok(Some("its files are not those that were last written")) };
    // Only a writer that did not close the ledger leaves a journal. So does a snapshot that was taken beside one.
    let journal = disk.status(journal::FILE).map_err(unreadable)?.filter(|journal| journal.size > 0);
    let same_boot = now.boot == then.boot;
    Ok(match journal {
        _ if reached > storage.view(&*tables).head()? => Some("its log is older than its other files"),
        _ if same_boot && now.device != then.device => Some("it is on another device"),
        _ if !same_boot && now.machine != then.machine => Some("it is on another machine"),
        Some(_) if !same_boot => Some("it was in use during an earlier boot, and was never closed"),
        Some(journal) if journal.changed_since_written => Some("it was never closed, and its files have been touched"),
        _ => None,
    })
}

/// Anchors the ledger where it is.
pub(crate) fn renew(storage: &Storage, disk: &dyn Disk) -> Result<()> {
    let failed = |error: io::Error| LogError::io(format_args!("write the file `{FILE}`"), error);
    // A failure in a commit leaves the files as a crash would.
    storage.store.append(&mut |tables| {
        if let Some((NEXT, _)) = Anchor::stored(tables)?.map(|then| then.find(disk)).transpose()?.flatten() {
            disk.rename(NEXT, FILE).map_err(failed)?;
        }
        disk.create(NEXT).and_then(|_| disk.sync()).map_err(failed)?;
        let file = disk.status(NEXT).and_then(|file| file.ok_or(io::ErrorKind::NotFound.into())).map_err(failed)?;
        tables.put(Table::Meta, KEY, &Anchor::of(file, &disk.host()).to_bytes())
    })?;
    disk.rename(NEXT, FILE).map_err(failed)
}
