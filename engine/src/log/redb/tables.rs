//! redb's transactions as the log's.

use std::{ops::RangeBounds, sync::OnceLock};

use redb::{ReadOnlyTable, ReadTransaction, ReadableTable, TableDefinition, TableError, WriteTransaction};

use super::guarded;
use crate::log::{
    LogError, Result,
    store::{Order, Row, Snapshot, Span, Table, Transaction},
};

type Bytes = &'static [u8];

fn definition(table: Table) -> TableDefinition<'static, Bytes, Bytes> {
    TableDefinition::new(table.name())
}

/// A transaction of either kind.
pub(super) trait Tables {
    fn table(&self, table: Table) -> Result<&impl ReadableTable<Bytes, Bytes>>;
}

impl<T: Tables> Snapshot for T {
    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let table = self.table(table)?;
        guarded(|| Ok(table.get(key)?.map(|value| value.value().to_vec())))
    }

    fn scan(&self, table: Table, span: Span, order: Order, limit: usize) -> Result<Vec<Row>> {
        let table = self.table(table)?;
        guarded(|| {
            let mut range = table.range(span)?;
            let rows = std::iter::from_fn(|| if order == Order::Ascending { range.next() } else { range.next_back() });
            let rows =
                rows.take(limit).map(|row| row.map(|(key, value)| (key.value().to_vec(), value.value().to_vec())));
            let rows: Vec<Row> = rows.collect::<Result<_, _>>()?;
            // Callers go on from the last key, so a damaged one that led back would have them read for ever.
            if rows.iter().any(|(key, _)| !RangeBounds::<[u8]>::contains(&span, key.as_slice())) {
                return Err(redb::Error::Corrupted("a key is out of order".to_owned()));
            }
            Ok(rows)
        })
    }

    fn count(&self, table: Table) -> Result<u64> {
        let table = self.table(table)?;
        guarded(|| Ok(redb::ReadableTableMetadata::len(table)?))
    }
}

pub(super) struct Reading {
    transaction: ReadTransaction,
    opened: [OnceLock<Result<ReadOnlyTable<Bytes, Bytes>>>; Table::ALL.len()],
}

impl Reading {
    pub fn new(transaction: ReadTransaction) -> Self {
        Self { transaction, opened: Default::default() }
    }

    fn open(&self, table: Table) -> Result<ReadOnlyTable<Bytes, Bytes>> {
        let opened = guarded(|| match self.transaction.open_table(definition(table)) {
            Err(TableError::TableDoesNotExist(_) | TableError::TableTypeMismatch(_)) => Ok(None),
            opened => Ok(Some(opened?)),
        });
        opened?.ok_or_else(|| match table {
            Table::Meta | Table::Records => LogError::Foreign(format!("the database has no {} table", table.name())),
            index => LogError::BadIndex(index.name()),
        })
    }
}

impl Tables for Reading {
    fn table(&self, table: Table) -> Result<&impl ReadableTable<Bytes, Bytes>> {
        self.opened[table as usize].get_or_init(|| self.open(table)).as_ref().map_err(LogError::clone)
    }
}

pub(super) struct Writing<'a>(Vec<redb::Table<'a, Bytes, Bytes>>);

impl<'a> Writing<'a> {
    pub fn new(transaction: &'a WriteTransaction) -> Result<Self, TableError> {
        Table::ALL.iter().map(|table| transaction.open_table(definition(*table))).collect::<Result<_, _>>().map(Self)
    }
}

impl Tables for Writing<'_> {
    fn table(&self, table: Table) -> Result<&impl ReadableTable<Bytes, Bytes>> {
        Ok(&self.0[table as usize])
    }
}

impl Transaction for Writing<'_> {
    fn put(&mut self, table: Table, key: &[u8], value: &[u8]) -> Result<()> {
        guarded(|| Ok(self.0[table as usize].insert(key, value).map(drop)?))
    }

    fn remove(&mut self, table: Table, key: &[u8]) -> Result<()> {
        guarded(|| Ok(self.0[table as usize].remove(key).map(drop)?))
    }

    fn clear(&mut self, table: Table) -> Result<()> {
        guarded(|| Ok(self.0[table as usize].retain(|_, _| false)?))
    }
}
