//! The commits of one generation in memory, read together with the database that they follow.

use std::{
    collections::BTreeMap,
    ops::{Bound, Range},
    sync::{Arc, PoisonError, RwLock, RwLockReadGuard},
};

use crate::{
    error::{LogError, Result},
    store::{Fields, KeyRange, Row, RowKey, ScanOrder, Snapshot, Table, Transaction, is_empty},
};

/// In place of a value's length in the journal.
const REMOVED: u32 = u32::MAX;

/// A table, a key, and its value or None for a removal.
type RowChange<'a> = (Table, &'a [u8], Option<&'a [u8]>);

/// A key, and its value or None for a removal.
type ChangedRow = (Vec<u8>, Option<Vec<u8>>);

/// What one commit made of one row.
struct Version {
    commit: u64,
    /// Where it is in [`ChangedRows::bytes`]. None is a removal.
    value: Option<Range<usize>>,
    /// The one before it, in [`ChangedRows::versions`].
    earlier: Option<usize>,
}

/// Every change of a generation. They share a few buffers, so a change allocates nothing and all are freed at once.
#[derive(Default)]
struct ChangedRows {
    /// One after another, in the journal's form.
    bytes: Vec<u8>,
    versions: Vec<Version>,
    /// Each row's latest version.
    tables: [BTreeMap<RowKey, usize>; Table::ALL.len()],
}

impl ChangedRows {
    /// Those of `rows` that had been changed by `commit`, with what they had become.
    fn as_of<'a>(
        &'a self,
        commit: u64,
        rows: impl Iterator<Item = (&'a RowKey, &'a usize)>,
    ) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> {
        rows.filter_map(move |(key, latest)| {
            let mut version = &self.versions[*latest];
            while version.commit > commit {
                version = &self.versions[version.earlier?];
            }
            Some((&key[..], version.value.clone().map(|value| &self.bytes[value])))
        })
    }
}

/// The changes up to one commit. Clones share their rows, and see none of the commits that are added later.
#[derive(Clone, Default)]
pub(super) struct Changes {
    rows: Arc<RwLock<ChangedRows>>,
    commit: u64,
    /// Where that commit starts in [`ChangedRows::bytes`].
    start: usize,
}

impl Changes {
    /// Starts the next commit. Only the newest clone may.
    pub fn advance(&mut self) {
        let start = self.rows().bytes.len();
        self.commit += 1;
        self.start = start;
    }

    /// Calls `borrower` with the newest commit's bytes for the journal. Readers are not blocked meanwhile.
    pub fn with_commit<T>(&self, borrower: impl FnOnce(&[u8]) -> T) -> T {
        borrower(&self.rows().bytes[self.start..])
    }

    pub fn set(&mut self, table: Table, key: &[u8], value: Option<&[u8]>) {
        let ChangedRows { bytes, versions, tables } = &mut *self.rows.write().unwrap_or_else(PoisonError::into_inner);
        let lengths = [key.len() as u32, value.map_or(REMOVED, |value| value.len() as u32)].map(u32::to_be_bytes);
        for field in [&[table as u8], lengths.as_flattened(), key, value.unwrap_or_default()] {
            bytes.extend_from_slice(field);
        }
        let earlier = tables[table as usize].insert(RowKey::from_slice(key), versions.len());
        let value = value.map(|value| bytes.len() - value.len()..bytes.len());
        versions.push(Version { commit: self.commit, value, earlier });
    }

    /// Adds a commit that was read from the journal.
    pub fn replay(&mut self, commit: &[u8]) -> Result<()> {
        fn change<'a>(fields: &mut Fields<'a>) -> Option<RowChange<'a>> {
            let table = Table::ALL.get(usize::from(fields.byte()?))?;
            let key = fields.length()?;
            let value = fields.length()?;
            Some((*table, fields.slice(key)?, if value == REMOVED { None } else { Some(fields.slice(value)?) }))
        }
        self.advance();
        let mut fields = Fields(commit);
        while !fields.0.is_empty() {
            let (table, key, value) = change(&mut fields).ok_or(LogError::UnknownFormat("the journal".to_owned()))?;
            self.set(table, key, value);
        }
        Ok(())
    }

    /// Writes the last version of each row, in the order of the keys.
    pub fn fold_into(&self, database: &mut dyn Transaction) -> Result<()> {
        let rows = self.rows();
        for (table, changed) in Table::ALL.into_iter().zip(&rows.tables) {
            rows.as_of(self.commit, changed.iter()).try_for_each(|(key, value)| match value {
                Some(value) => database.put(table, key, value),
                None => database.remove(table, key),
            })?;
        }
        Ok(())
    }

    fn rows(&self) -> RwLockReadGuard<'_, ChangedRows> {
        self.rows.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// What a row has become, if it was changed.
    fn get(&self, table: Table, key: &[u8]) -> Option<Option<Vec<u8>>> {
        let rows = self.rows();
        let (_, value) = rows.as_of(self.commit, rows.tables[table as usize].get_key_value(key).into_iter()).next()?;
        Some(value.map(<[u8]>::to_vec))
    }

    /// The changes from one end of `span`, as far as it takes to find `limit` that are not removals.
    fn scan(&self, table: Table, span: KeyRange, order: ScanOrder, limit: usize) -> Vec<ChangedRow> {
        let rows = self.rows();
        let mut found = 0;
        let range = order.over(rows.tables[table as usize].range::<[u8], _>(span));
        let wanted = rows.as_of(self.commit, range).take_while(|(_, value)| {
            found += usize::from(value.is_some());
            found <= limit
        });
        wanted.map(|(key, value)| (key.to_vec(), value.map(<[u8]>::to_vec))).collect()
    }
}

/// The tables as of one commit in the journal.
#[derive(Clone)]
pub(super) struct Overlay {
    pub base: Arc<dyn Snapshot + Send + Sync>,
    pub changes: Changes,
}

impl Snapshot for Overlay {
    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.changes.get(table, key).map_or_else(|| self.base.get(table, key), Ok)
    }

    fn scan(&self, table: Table, span: KeyRange, order: ScanOrder, limit: usize) -> Result<Vec<Row>> {
        let changes = if is_empty(span) { Vec::new() } else { self.changes.scan(table, span, order, limit) };
        if changes.is_empty() {
            return self.base.scan(table, span, order, limit);
        }
        // Each removal may hide one stored row.
        let removals = changes.iter().filter(|(_, value)| value.is_none()).count();
        let mut rows = BTreeMap::from_iter(self.base.scan(table, span, order, limit.saturating_add(removals))?);
        for (key, value) in changes {
            match value {
                Some(value) => rows.insert(key, value),
                None => rows.remove(&key),
            };
        }
        Ok(order.over(rows.into_iter()).take(limit).collect())
    }

    fn count(&self, table: Table) -> Result<u64> {
        let changes = self.changes.scan(table, (Bound::Unbounded, Bound::Unbounded), ScanOrder::Ascending, usize::MAX);
        changes.iter().try_fold(self.base.count(table)?, |count, (key, value)| {
            let was_there = self.base.get(table, key)?.is_some();
            Ok(count.saturating_add(value.is_some().into()).saturating_sub(was_there.into()))
        })
    }
}

/// Writes go into the commit that [`Changes::advance`] started.
impl Transaction for Overlay {
    fn put(&mut self, table: Table, key: &[u8], value: &[u8]) -> Result<()> {
        self.changes.set(table, key, Some(value));
        Ok(())
    }

    fn remove(&mut self, table: Table, key: &[u8]) -> Result<()> {
        self.changes.set(table, key, None);
        Ok(())
    }

    fn clear(&mut self, table: Table) -> Result<()> {
        let rows = self.scan(table, (Bound::Unbounded, Bound::Unbounded), ScanOrder::Ascending, usize::MAX)?;
        rows.iter().try_for_each(|(key, _)| self.remove(table, key))
    }
}
