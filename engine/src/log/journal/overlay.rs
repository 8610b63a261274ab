//! The commits of one lap in memory, read together with the database that they follow.

use std::{
    collections::BTreeMap,
    ops::Bound,
    sync::{Arc, PoisonError, RwLock, RwLockReadGuard},
};

use crate::log::{
    LogError, Result,
    store::{Fields, Order, Row, Snapshot, Span, Table, Transaction},
};

/// In place of a value's length in the journal.
const REMOVED: u32 = u32::MAX;

/// What each commit made of one row, oldest first. None is a removal.
type Versions = Vec<(u64, Option<Vec<u8>>)>;
/// A table, a key, and its value or None for a removal.
type Change<'a> = (Table, &'a [u8], Option<&'a [u8]>);
type Tables = [BTreeMap<Vec<u8>, Versions>; Table::ALL.len()];

/// The changes up to one commit. Clones share their rows, and see none of the commits that are added later.
#[derive(Clone, Default)]
pub(super) struct Changes {
    tables: Arc<RwLock<Tables>>,
    commit: u64,
}

impl Changes {
    /// Starts the next commit. Only the newest clone may.
    pub fn advance(&mut self) {
        self.commit += 1;
    }

    pub fn set(&mut self, table: Table, key: &[u8], value: Option<&[u8]>) {
        let version = (self.commit, value.map(<[u8]>::to_vec));
        let mut tables = self.tables.write().unwrap_or_else(PoisonError::into_inner);
        tables[table as usize].entry(key.to_vec()).or_insert_with(|| Vec::with_capacity(1)).push(version);
    }

    /// Adds a commit that a [`Draft`] wrote.
    pub fn replay(&mut self, commit: &[u8]) -> Result<()> {
        fn change<'a>(fields: &mut Fields<'a>) -> Option<Change<'a>> {
            let (table, key, value) =
                (Table::ALL.get(usize::from(fields.byte()?))?, fields.length()?, fields.length()?);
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
        for (table, rows) in Table::ALL.into_iter().zip(&*self.tables()) {
            self.visible(rows.iter()).try_for_each(|(key, value)| match value {
                Some(value) => database.put(table, key, value),
                None => database.remove(table, key),
            })?;
        }
        Ok(())
    }

    fn tables(&self) -> RwLockReadGuard<'_, Tables> {
        self.tables.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Those of `rows` that had been changed by this commit, with what they had become.
    fn visible<'a>(
        &self,
        rows: impl Iterator<Item = (&'a Vec<u8>, &'a Versions)>,
    ) -> impl Iterator<Item = (&'a Vec<u8>, &'a Option<Vec<u8>>)> {
        rows.filter_map(|(key, versions)| Some((key, &versions.iter().rfind(|(at, _)| *at <= self.commit)?.1)))
    }

    /// The changes from one end of `span`, as far as it takes to find `limit` that are not removals.
    fn scan(&self, table: Table, span: Span, order: Order, limit: usize) -> Vec<(Vec<u8>, Option<Vec<u8>>)> {
        let (tables, mut found) = (self.tables(), 0);
        let mut range = tables[table as usize].range::<[u8], _>(span);
        let rows = std::iter::from_fn(|| if order == Order::Ascending { range.next() } else { range.next_back() });
        let wanted = self.visible(rows).take_while(|(_, value)| {
            found += usize::from(value.is_some());
            found <= limit
        });
        wanted.map(|(key, value)| (key.clone(), value.clone())).collect()
    }
}

/// The tables as of one commit in the journal.
#[derive(Clone)]
pub(super) struct Overlay {
    pub base: Arc<dyn Snapshot + Send + Sync>,
    pub changes: Changes,
}

/// A `BTreeMap` panics on such a span.
fn is_empty(span: Span) -> bool {
    match span {
        (Bound::Included(start), Bound::Included(end)) => start > end,
        (Bound::Included(start) | Bound::Excluded(start), Bound::Included(end) | Bound::Excluded(end)) => start >= end,
        _ => false,
    }
}

impl Snapshot for Overlay {
    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let tables = self.changes.tables();
        if let Some((_, value)) = self.changes.visible(tables[table as usize].get_key_value(key).into_iter()).next() {
            return Ok(value.clone());
        }
        drop(tables);
        self.base.get(table, key)
    }

    fn scan(&self, table: Table, span: Span, order: Order, limit: usize) -> Result<Vec<Row>> {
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
        Ok(match order {
            Order::Ascending => rows.into_iter().take(limit).collect(),
            Order::Descending => rows.into_iter().rev().take(limit).collect(),
        })
    }

    fn count(&self, table: Table) -> Result<u64> {
        let changes = self.changes.scan(table, (Bound::Unbounded, Bound::Unbounded), Order::Ascending, usize::MAX);
        changes.iter().try_fold(self.base.count(table)?, |count, (key, value)| {
            let was_there = self.base.get(table, key)?.is_some();
            Ok(count.saturating_add(value.is_some().into()).saturating_sub(was_there.into()))
        })
    }
}

/// A commit in the making.
pub(super) struct Draft {
    pub tables: Overlay,
    /// Its form in the journal, unless that has outgrown `room`.
    pub commit: Option<Vec<u8>>,
    room: usize,
}

impl Draft {
    pub fn after(mut tables: Overlay, room: usize) -> Self {
        tables.changes.advance();
        Self { tables, commit: Some(Vec::new()), room }
    }

    fn set(&mut self, table: Table, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        self.tables.changes.set(table, key, value);
        let lengths = [key.len() as u32, value.map_or(REMOVED, |value| value.len() as u32)].map(u32::to_be_bytes);
        let fields = [&[table as u8], lengths.as_flattened(), key, value.unwrap_or_default()];
        self.commit.take_if(|commit| commit.len() + fields.iter().map(|field| field.len()).sum::<usize>() > self.room);
        if let Some(commit) = &mut self.commit {
            fields.into_iter().for_each(|field| commit.extend_from_slice(field));
        }
        Ok(())
    }
}

impl Snapshot for Draft {
    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.tables.get(table, key)
    }

    fn scan(&self, table: Table, span: Span, order: Order, limit: usize) -> Result<Vec<Row>> {
        self.tables.scan(table, span, order, limit)
    }

    fn count(&self, table: Table) -> Result<u64> {
        self.tables.count(table)
    }
}

impl Transaction for Draft {
    fn put(&mut self, table: Table, key: &[u8], value: &[u8]) -> Result<()> {
        self.set(table, key, Some(value))
    }

    fn remove(&mut self, table: Table, key: &[u8]) -> Result<()> {
        self.set(table, key, None)
    }

    fn clear(&mut self, table: Table) -> Result<()> {
        let rows = self.scan(table, (Bound::Unbounded, Bound::Unbounded), Order::Ascending, usize::MAX)?;
        rows.iter().try_for_each(|(key, _)| self.remove(table, key))
    }
}
