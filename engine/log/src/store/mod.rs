//! All that the log asks of a database: a few ordered tables of bytes, snapshots, and atomic durable writes.

pub mod disk;
#[cfg(any(test, feature = "simulation"))]
pub mod flaky;
pub mod journal;
pub mod memory;
pub mod redb;
mod replicas;

use std::{
    ops::{Bound, Range},
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use smallvec::SmallVec;

pub use self::{
    disk::{Disk, DiskFile, Host, Status},
    replicas::{Lease, Replicas, advance},
};
use crate::error::{LogError, Result};

/// How long we keep trying a database that is away or busy, if it has been reached before.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The tables. `format::index` describes their rows. The journal stores their numbers, so the order is fixed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    Meta,
    Records,
    Streams,
    Names,
    Subjects,
    Ids,
    Marks,
    Notes,
    Tree,
    Hosted,
    Contents,
    Lists,
    Rollups,
}

impl Table {
    pub const ALL: [Self; 13] = [
        Self::Meta,
        Self::Records,
        Self::Streams,
        Self::Names,
        Self::Subjects,
        Self::Ids,
        Self::Marks,
        Self::Notes,
        Self::Tree,
        Self::Hosted,
        Self::Contents,
        Self::Lists,
        Self::Rollups,
    ];
    /// Those that can be rebuilt from the records.
    pub const INDEXES: [Self; 10] = [
        Self::Streams,
        Self::Names,
        Self::Subjects,
        Self::Ids,
        Self::Marks,
        Self::Notes,
        Self::Tree,
        Self::Hosted,
        Self::Lists,
        Self::Rollups,
    ];
    /// How many of them, from the first, a format 1 ledger has.
    pub const IN_FORMAT_1: usize = 8;

    pub fn name(self) -> &'static str {
        match self {
            Self::Meta => "meta",
            Self::Records => "records",
            Self::Streams => "streams",
            Self::Names => "names",
            Self::Subjects => "subjects",
            Self::Ids => "ids",
            Self::Marks => "marks",
            Self::Notes => "notes",
            Self::Tree => "tree",
            Self::Hosted => "hosted",
            Self::Contents => "contents",
            Self::Lists => "lists",
            Self::Rollups => "rollups",
        }
    }
}

/// The keyed hash under which an id is indexed.
pub type Name = [u8; 16];
pub type Row = (Vec<u8>, Vec<u8>);
/// A row's key. Nearly all are short enough to need no allocation.
pub type RowKey = SmallVec<[u8; 32]>;
pub type KeyRange<'a> = (Bound<&'a [u8]>, Bound<&'a [u8]>);

/// A `BTreeMap` panics on a range that ends before it starts, so this is checked first.
fn is_empty(span: KeyRange) -> bool {
    match span {
        (Bound::Included(start), Bound::Included(end)) => start > end,
        (Bound::Included(start) | Bound::Excluded(start), Bound::Included(end) | Bound::Excluded(end)) => start >= end,
        _ => false,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScanOrder {
    Ascending,
    Descending,
}

impl ScanOrder {
    /// Goes through ascending `rows` in this direction.
    pub fn over<T>(self, mut rows: impl DoubleEndedIterator<Item = T>) -> impl Iterator<Item = T> {
        std::iter::from_fn(move || if self == Self::Ascending { rows.next() } else { rows.next_back() })
    }
}

/// What is about to be read, so that a distant database can send it all at once.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "postgres"), allow(dead_code))]
pub enum Hint<'a> {
    Names(&'a [Name]),
    /// All that it takes to load the conversation with this name, less the records before this position.
    Conversation(&'a Name, u64),
    /// These streams' tails and leases.
    Tails(&'a [u64]),
    /// The record at this position, and those before it in its stream.
    Chain(u64),
    /// The record at this position and the next ones, each with the one before it in its stream.
    Stretch(u64),
}

/// The tables as of one commit.
pub trait Snapshot {
    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>>;
    /// Up to `limit` rows from one end of `span`.
    fn scan(&self, table: Table, span: KeyRange, order: ScanOrder, limit: usize) -> Result<Vec<Row>>;
    /// Every row whose key starts with one of these hashes.
    fn rows_under(&self, table: Table, hashes: &[Name]) -> Result<Vec<Row>> {
        const ALL: usize = 1 << 30;
        let mut rows = Vec::new();
        for hash in hashes {
            let end = [&hash[..], &[u8::MAX; 64]].concat();
            rows.extend(self.scan(table, (Bound::Included(hash), Bound::Excluded(&end)), ScanOrder::Ascending, ALL)?);
        }
        Ok(rows)
    }
    /// The key of the last record.
    fn last_record(&self) -> Result<Option<Vec<u8>>> {
        let last = self.scan(Table::Records, (Bound::Unbounded, Bound::Unbounded), ScanOrder::Descending, 1)?.pop();
        Ok(last.map(|(key, _)| key))
    }
    fn count(&self, table: Table) -> Result<u64>;
    /// The first `length` bytes of the record at each position. A missing record has none.
    fn record_starts(&self, positions: Range<u64>, length: usize) -> Result<Vec<Vec<u8>>> {
        let start = |record: Vec<u8>| record[..length.min(record.len())].to_vec();
        positions.map(|at| Ok(self.get(Table::Records, &at.to_be_bytes())?.map(start).unwrap_or_default())).collect()
    }
    fn expect(&self, _: Hint) -> Result<()> {
        Ok(())
    }
    /// Only a store with [`Replicas`] has leases.
    fn lease(&self, _stream: u64) -> Result<Option<Lease>> {
        Ok(None)
    }
    /// A conversation's key as it is stored, if that came with the rows of a [`Hint`].
    fn stored_key(&self, _stream: u64) -> Option<Vec<u8>> {
        None
    }
}

/// A write in progress. It reads what it has written.
pub trait Transaction: Snapshot {
    fn put(&mut self, table: Table, key: &[u8], value: &[u8]) -> Result<()>;
    fn remove(&mut self, table: Table, key: &[u8]) -> Result<()>;
    /// Adds to a counter: a row of 8 bytes, signed and big-endian, which is absent at zero.
    fn add(&mut self, table: Table, key: &[u8], amount: i64) -> Result<()> {
        match counter_plus(table, self.get(table, key)?.as_deref(), amount)? {
            Some(total) => self.put(table, key, &total),
            None => self.remove(table, key),
        }
    }
    fn clear(&mut self, table: Table) -> Result<()>;
    /// Gives this replica a stream's lease, with an epoch, or gives it to nobody.
    fn set_lease(&mut self, _stream: u64, _epoch: Option<u64>) {}
    /// Takes the next stream, and stores the key that `wrap` gives for it. Only a database that has the keys can.
    fn add_key(&mut self, _wrap: &mut dyn FnMut(u64) -> Result<Vec<u8>>) -> Result<u64> {
        Err(LogError::NoKeys)
    }
}

/// A counter's row once `amount` is added to it.
pub fn counter_plus(table: Table, row: Option<&[u8]>, amount: i64) -> Result<Option<[u8; 8]>> {
    let before = row.map_or(Ok([0; 8]), <[u8; 8]>::try_from).map_err(|_| LogError::BadIndex(table.name()))?;
    let total = i64::from_be_bytes(before).wrapping_add(amount);
    Ok((total != 0).then(|| total.to_be_bytes()))
}

/// What a commit does.
pub type CommitWork<'a> = &'a mut dyn FnMut(&mut dyn Transaction) -> Result<()>;

/// A database. Every call may block.
pub trait Store: Send + Sync {
    fn snapshot(&self) -> Result<Box<dyn Snapshot>>;
    /// As [`Self::snapshot`], but each read may see a later commit, which saves a distant database two round trips.
    fn latest(&self) -> Result<Box<dyn Snapshot>> {
        self.snapshot()
    }
    /// Runs `work` alone and commits it durably, or not at all if it fails. After an error from the commit itself
    /// the work may or may not be there. It may be run again from the start, and then only its last run counts.
    fn write(&self, work: CommitWork) -> Result<()>;
    /// As [`Self::write`], for the frequent commits that are small enough to be held in memory. A run that is
    /// not the last may be given rows that are out of date.
    fn append(&self, work: CommitWork) -> Result<()> {
        self.write(work)
    }
    /// Checks whatever the database keeps beneath the rows, such as page checksums. A server checks its own.
    fn check(&self) -> Result<()> {
        Ok(())
    }
    /// Puts `stubs` in place of their records, and removes the contents of `streams`, in one commit.
    fn cut_down(&self, stubs: &[Row], streams: &[u64]) -> Result<()> {
        self.write(&mut |tables| {
            stubs.iter().try_for_each(|(position, stub)| tables.put(Table::Records, position, stub))?;
            let stored: &dyn Snapshot = tables;
            let prefixes: Vec<_> = streams.iter().map(|stream| stream.to_be_bytes()).collect();
            let contents = prefixes.iter().flat_map(|prefix| stored.rows(Table::Contents, prefix));
            let keys: Vec<_> = contents.map(|row| Ok(row?.0)).collect::<Result<_>>()?;
            keys.iter().try_for_each(|key| tables.remove(Table::Contents, key))
        })
    }
    /// Has a server give its system the space of the rows that are gone. A file is written afresh instead.
    fn shrink(&self) -> Result<()> {
        Ok(())
    }
    /// The bytes that the tables take on a server.
    fn size(&self) -> Result<u64> {
        Ok(0)
    }
    /// Stops writing for good, since another file has taken this one's name. Its snapshots can still be read.
    fn retire(&self) {}
    /// What a named reader has saved. These are no part of any snapshot or backup.
    fn bookmark(&self, key: &str) -> Result<Option<Vec<u8>>>;
    /// The keys of all the saved bookmarks.
    fn bookmarks(&self) -> Result<Vec<String>>;
    /// Durably replaces or removes it, whether or not this is the writer.
    fn set_bookmark(&self, key: &str, value: Option<&[u8]>) -> Result<()>;
    /// Stops writing, and lets another writer in.
    fn close(&self);
    /// What a database server says that tells this database from a copy of it. None for a store that is in files.
    fn provenance(&self) -> Result<Option<String>> {
        Ok(None)
    }
    /// The store's leases and notifications. None if the store has one writer at a time.
    fn replicas(&self) -> Option<&dyn Replicas> {
        None
    }
}

impl dyn Snapshot + '_ {
    pub fn last(&self, table: Table) -> Result<Option<Row>> {
        Ok(self.scan(table, (Bound::Unbounded, Bound::Unbounded), ScanOrder::Descending, 1)?.pop())
    }

    /// Every row whose key starts with `prefix`, in order, read a few at a time.
    pub fn rows(&self, table: Table, prefix: &[u8]) -> impl Iterator<Item = Result<Row>> {
        self.rows_from(table, prefix, &[], 64)
    }

    /// As `rows`, from the key that goes on with `start`, and so many at a time.
    pub fn rows_from<'a>(
        &'a self,
        table: Table,
        prefix: &[u8],
        start: &[u8],
        at_once: usize,
    ) -> impl Iterator<Item = Result<Row>> + use<'a> {
        let end = prefix.iter().rposition(|byte| *byte < u8::MAX).map(|at| [&prefix[..at], &[prefix[at] + 1]].concat());
        let mut from = Some(Bound::Included([prefix, start].concat()));
        let pages = std::iter::from_fn(move || {
            let start = from.take()?;
            let span = (start.as_ref().map(Vec::as_slice), end.as_deref().map_or(Bound::Unbounded, Bound::Excluded));
            Some(match self.scan(table, span, ScanOrder::Ascending, at_once) {
                Ok(rows) => {
                    from = rows.get(at_once - 1).map(|(key, _)| Bound::Excluded(key.clone()));
                    rows.into_iter().map(Ok).collect()
                }
                Err(error) => vec![Err(error)],
            })
        });
        pages.flatten()
    }
}

/// Runs work that waits for the disk off the async threads, unless `inline`.
pub async fn blocking<T: Send + 'static>(inline: bool, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    if inline { work() } else { tokio::task::spawn_blocking(work).await.map_err(|_| LogError::Closed)? }
}

/// Locks a mutex, even one whose holder panicked.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The first `N` bytes of the BLAKE3 hash of these fields, one after another.
pub fn digest<const N: usize>(fields: &[&[u8]]) -> [u8; N] {
    let mut digest = [0; N];
    let mut hasher = blake3::Hasher::new();
    fields.iter().fold(&mut hasher, |hasher, field| hasher.update(field)).finalize_xof().fill(&mut digest);
    digest
}

/// Takes fields off the front of stored bytes.
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn slice(&mut self, length: u32) -> Option<&'a [u8]> {
        self.0.split_off(..length as usize)
    }

    pub fn bytes<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (field, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*field)
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.bytes().map(u8::from_be_bytes)
    }

    pub fn length(&mut self) -> Option<u32> {
        self.bytes().map(u32::from_be_bytes)
    }

    pub fn number(&mut self) -> Option<u64> {
        self.bytes().map(u64::from_be_bytes)
    }
}
