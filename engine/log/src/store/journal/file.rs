//! The journal's file: a fixed number of sectors, written from the start again in each generation.
//!
//! Each sector has a checksum of its own. A disk writes a sector whole, so a crash leaves each one old or new, and a
//! sector that is neither is damage. So we can tell a commit that a crash cut short from a damaged one.
//!
//! A commit fills one or more sectors of 512 bytes:
//!
//! | Bytes | Field |
//! |---|---|
//! | 8 | The generation |
//! | 4 | The commit's first sector, from 0 |
//! | 4 | The commit's length in bytes |
//! | 480 | The next part of the commit, padded with zeros |
//! | 16 | The start of `H(journal's id ‖ this sector's number in 4 bytes ‖ the above)` |
//!
//! A commit is a list of changes. Each has its table's number (1 byte), the lengths of the key and the value (4 each;
//! all ones for a removal), the key and the value.
//!
//! While there is a generation, the row `journal` of `meta` has a version (1 byte), the journal's id (16), its length
//! in sectors (4), the generation's number (8) and the start of `H` of those (16).
//!
//! One loss shows only against a checkpoint: a crashed ledger's last commits put back to what the sectors held before.
//! That is also what a power loss before their sync leaves.

use std::{io, sync::Arc};

use crate::{
    error::{LogError, Result},
    store::{Disk, DiskFile, Fields, digest},
};

pub(crate) const FILE: &str = "journal";
const VERSION: u8 = 1;
const SECTOR: usize = 512;
const CHECKSUM: usize = 16;
/// What a sector has room for, after its [`Label`] and before its checksum.
const PAYLOAD: usize = SECTOR - 16 - CHECKSUM;

/// Which journal, and which of its generations, holds the commits that follow a database's last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Generation {
    /// A random id, so that another journal is never mistaken for this one.
    pub journal: [u8; 16],
    pub sectors: u32,
    pub number: u64,
}

/// What each sector of a commit starts with.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Label {
    generation: u64,
    first_sector: u32,
    bytes: u32,
}

fn damaged(problem: &str) -> LogError {
    LogError::Damaged(format!("its {FILE} file {problem}"))
}

fn unreadable(error: io::Error) -> LogError {
    LogError::io("read the journal", error)
}

fn unwritable(error: io::Error) -> LogError {
    LogError::io("write the journal", error)
}

fn offset(sector: u32) -> u64 {
    u64::from(sector) * SECTOR as u64
}

impl Generation {
    /// The row has a checksum, because a damaged number would make every commit look like an old one.
    pub fn to_bytes(self) -> Vec<u8> {
        let row = [&[VERSION], &self.journal[..], &self.sectors.to_be_bytes(), &self.number.to_be_bytes()].concat();
        [&row[..], &blake3::hash(&row).as_bytes()[..CHECKSUM]].concat()
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let parse = |mut fields: Fields| {
            Some(Self { journal: fields.bytes()?, sectors: fields.length()?, number: fields.number()? })
        };
        let rest = bytes.strip_prefix(&[VERSION]).ok_or_else(|| LogError::UnknownFormat("the journal".to_owned()))?;
        parse(Fields(rest))
            .filter(|generation| generation.to_bytes() == bytes)
            .ok_or_else(|| damaged("is wrongly described in the log"))
    }

    /// The sectors of a commit.
    fn seal(self, first_sector: u32, commit: &[u8]) -> Vec<u8> {
        let label = [&self.number.to_be_bytes()[..], &first_sector.to_be_bytes(), &(commit.len() as u32).to_be_bytes()];
        let label = label.concat();
        let mut payloads = commit.chunks(PAYLOAD);
        let mut bytes = vec![0; sectors_for(commit.len()) * SECTOR];
        for (number, sector) in (first_sector..).zip(bytes.chunks_mut(SECTOR)) {
            let (content, checksum) = sector.split_at_mut(SECTOR - CHECKSUM);
            let payload = payloads.next().unwrap_or_default();
            content[..label.len()].copy_from_slice(&label);
            content[label.len()..][..payload.len()].copy_from_slice(payload);
            checksum.copy_from_slice(&self.checksum(number, content));
        }
        bytes
    }

    fn checksum(self, sector: u32, content: &[u8]) -> [u8; CHECKSUM] {
        digest(&[&self.journal, &sector.to_be_bytes(), content])
    }

    /// The label and payload of a sector that passes its checksum.
    fn open(self, sector: u32, bytes: &[u8]) -> Option<(Label, &[u8])> {
        let (content, checksum) = bytes.split_last_chunk()?;
        let mut fields = Fields(content);
        let label = Label { generation: fields.number()?, first_sector: fields.length()?, bytes: fields.length()? };
        (self.checksum(sector, content) == *checksum).then_some((label, fields.0))
    }

    /// The commit that `bytes` starts with, if all of it is there and of this generation.
    fn commit(self, first_sector: u32, bytes: &[u8]) -> Option<Vec<u8>> {
        let mut sectors = (first_sector..).zip(bytes.chunks(SECTOR)).map(|(sector, bytes)| self.open(sector, bytes));
        let (label, start) =
            sectors.next()?.filter(|(at, _)| (at.generation, at.first_sector) == (self.number, first_sector))?;
        let mut commit = start.to_vec();
        while commit.len() < label.bytes as usize {
            commit.extend(sectors.next()?.filter(|(next, _)| *next == label)?.1);
        }
        commit.truncate(label.bytes as usize);
        Some(commit)
    }

    /// Checks that the commit at sector `end`, where `bytes` start, is missing only as a crash could have left it.
    fn check_unfinished(self, end: u32, bytes: &[u8]) -> Result<()> {
        let mut sectors = 1;
        for (sector, bytes) in (end..).zip(bytes.chunks(SECTOR)) {
            match self.open(sector, bytes) {
                _ if (sector - end) as usize >= sectors => break,
                Some((label, _)) if label.generation == self.number => sectors = sectors_for(label.bytes as usize),
                None if sector == 0 || *bytes != [0; SECTOR] => {
                    let at = offset(sector);
                    return Err(damaged(&format!("fails a checksum at byte {at}, or is another ledger's")));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Checks that nothing in `bytes` was written after the commit at sector `end`, where they start.
    fn check_last(self, end: u32, bytes: &[u8]) -> Result<()> {
        let sectors =
            (end..).zip(bytes.chunks(SECTOR)).filter(|(_, bytes)| Fields(bytes).number() >= Some(self.number));
        sectors.filter_map(|(sector, bytes)| self.open(sector, bytes)).try_for_each(|(label, _)| match label {
            Label { generation, .. } if generation > self.number => Err(damaged("is newer than the log")),
            Label { first_sector, .. } if first_sector != end => {
                Err(damaged(&format!("has a gap at byte {}", offset(end))))
            }
            _ => Ok(()),
        })
    }
}

/// The open file, and how far it has been read or written.
pub(super) struct JournalFile {
    file: Arc<dyn DiskFile>,
    pub generation: Generation,
    /// The sector after the last commit that was read or written.
    end: u32,
}

fn sectors_for(bytes: usize) -> usize {
    bytes.div_ceil(PAYLOAD).max(1)
}

impl JournalFile {
    /// Durably makes a journal in place of any other.
    pub fn create(disk: &dyn Disk, generation: Generation) -> Result<Self> {
        let mut journal = Self { file: disk.create(FILE).map_err(unwritable)?, generation, end: 0 };
        journal.file.resize(offset(generation.sectors)).map_err(unwritable)?;
        // The first commit is an empty one, so that a file of zeros is never a valid journal.
        journal.append(&[])?;
        disk.sync().map_err(unwritable)?;
        Ok(journal)
    }

    pub fn open(disk: &dyn Disk, generation: Generation) -> Result<Self> {
        let file = disk.open(FILE).map_err(unreadable)?.ok_or_else(|| damaged("is missing"))?;
        if file.size().map_err(unreadable)? != offset(generation.sectors) {
            return Err(damaged("has the wrong length"));
        }
        Ok(Self { file, generation, end: 0 })
    }

    /// Goes back to the start. Nothing may be appended until the database names the new generation.
    pub fn restart(&mut self) {
        self.generation.number = self.generation.number.wrapping_add(1);
        self.end = 0;
    }

    /// The size of the largest commit that still fits in this generation.
    pub fn room(&self) -> usize {
        (self.generation.sectors - self.end) as usize * PAYLOAD
    }

    /// Durably adds a commit that fits.
    pub fn append(&mut self, commit: &[u8]) -> Result<()> {
        let written = self.file.write(offset(self.end), &self.generation.seal(self.end, commit));
        if let Err(error) = written.and_then(|()| self.file.sync()) {
            // The system's cache may still serve the commit that it failed to store, so we mark it as an old one.
            let _ = self.file.write(offset(self.end), &Generation { number: 0, ..self.generation }.seal(self.end, &[]));
            return Err(unwritable(error));
        }
        self.end += sectors_for(commit.len()) as u32;
        Ok(())
    }

    /// The whole commits that have been added since the last call.
    ///
    /// Unless the file is `at_rest`, a sector that fails its checksum may only be half written.
    pub fn read(&mut self, at_rest: bool) -> Result<Vec<Vec<u8>>> {
        let mut commits = Vec::new();
        let mut stuck_at = None;
        let is_new = |sector: Vec<u8>| Fields(&sector).number() == Some(self.generation.number);
        if !at_rest && self.end > 0 && !is_new(self.sectors((self.generation.sectors - self.end).min(1))?) {
            return Ok(commits);
        }
        loop {
            let bytes = self.sectors(self.generation.sectors - self.end)?;
            let mut rest = &bytes[..];
            while let Some(commit) = self.generation.commit(self.end, rest) {
                let sectors = sectors_for(commit.len());
                self.end += sectors as u32;
                rest = &rest[sectors * SECTOR..];
                commits.push(commit);
            }
            if at_rest {
                self.generation.check_unfinished(self.end, rest)?;
            }
            // A writer can overtake a read, so a gap is believed only when it is seen twice.
            match self.generation.check_last(self.end, rest) {
                Err(_) if stuck_at.replace(self.end) != Some(self.end) => {}
                checked => return checked.map(|()| commits),
            }
        }
    }

    fn sectors(&self, count: u32) -> Result<Vec<u8>> {
        let mut bytes = vec![0; count as usize * SECTOR];
        self.file.read(offset(self.end), &mut bytes).map_err(unreadable)?;
        Ok(bytes)
    }

    /// Makes durable what was read, which its writer may not have synced yet.
    pub fn sync_what_was_read(&self) -> Result<()> {
        use io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, Unsupported};
        match self.file.sync() {
            // Read-only media have nothing to sync, and Windows lets only a writer do it.
            Err(error)
                if matches!(error.kind(), InvalidInput | PermissionDenied | ReadOnlyFilesystem | Unsupported) =>
            {
                Ok(())
            }
            synced => synced.map_err(unreadable),
        }
    }

    /// Gives the space back, once the database names no generation.
    pub fn discard(self) -> Result<()> {
        self.file.resize(0).map_err(unwritable)
    }
}
