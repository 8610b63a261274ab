//! Tables in memory, in front of a snapshot that is never written.

use std::{borrow::Borrow, collections::BTreeMap, ops::Range};

use super::{Hint, KeyRange, Row, RowKey, ScanOrder, Snapshot, Table, Transaction, is_empty};
use crate::error::Result;

type MemoryTable = BTreeMap<RowKey, Vec<u8>>;

/// Each table that has been written, whole.
pub type MemoryTables = BTreeMap<Table, MemoryTable>;

pub struct InMemory<'a, Tables> {
    pub base: &'a dyn Snapshot,
    pub tables: Tables,
}

impl<Tables: Borrow<MemoryTables>> Snapshot for InMemory<'_, Tables> {
    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.tables.borrow().get(&table).map_or_else(|| self.base.get(table, key), |rows| Ok(rows.get(key).cloned()))
    }

    fn scan(&self, table: Table, span: KeyRange, order: ScanOrder, limit: usize) -> Result<Vec<Row>> {
        let Some(rows) = self.tables.borrow().get(&table) else { return self.base.scan(table, span, order, limit) };
        if is_empty(span) {
            return Ok(Vec::new());
        }
        let rows = order.over(rows.range::<[u8], _>(span)).take(limit);
        Ok(rows.map(|(key, value)| (key.to_vec(), value.clone())).collect())
    }

    fn count(&self, table: Table) -> Result<u64> {
        self.tables.borrow().get(&table).map_or_else(|| self.base.count(table), |rows| Ok(rows.len() as u64))
    }

    fn record_starts(&self, positions: Range<u64>, length: usize) -> Result<Vec<Vec<u8>>> {
        self.base.record_starts(positions, length)
    }

    fn expect(&self, hint: Hint) -> Result<()> {
        self.base.expect(hint)
    }
}

impl InMemory<'_, MemoryTables> {
    fn writable(&mut self, table: Table) -> Result<&mut MemoryTable> {
        if !self.tables.contains_key(&table) {
            let rows = self.base.rows(table, &[]).map(|row| row.map(|(key, value)| (RowKey::from_slice(&key), value)));
            self.tables.insert(table, rows.collect::<Result<_>>()?);
        }
        Ok(self.tables.entry(table).or_default())
    }
}

impl Transaction for InMemory<'_, MemoryTables> {
    fn put(&mut self, table: Table, key: &[u8], value: &[u8]) -> Result<()> {
        self.writable(table).map(|rows| drop(rows.insert(RowKey::from_slice(key), value.to_vec())))
    }

    fn remove(&mut self, table: Table, key: &[u8]) -> Result<()> {
        self.writable(table).map(|rows| drop(rows.remove(key)))
    }

    fn clear(&mut self, table: Table) -> Result<()> {
        self.tables.insert(table, MemoryTable::new());
        Ok(())
    }
}
