//! Implements the store's snapshots and transactions with redb's.

use std::{ops::RangeBounds, sync::OnceLock};

use redb::{ReadOnlyTable, ReadTransaction, ReadableTable, TableDefinition, TableError, WriteTransaction};

use super::{Retired, guard::Guard};
use crate::{
    error::{LogError, Result},
    store::{KeyRange, Row, ScanOrder, Snapshot, Table, Transaction},
};

type Bytes = &'static [u8];

fn definition(table: Table) -> TableDefinition<'static, Bytes, Bytes> {
    TableDefinition::new(table.name())
}

/// A transaction of either kind.
pub(super) trait Tables {
    fn table(&self, table: Table) -> Result<&impl ReadableTable<Bytes, Bytes>>;
    fn guard(&self) -> &Guard;
}

impl<T: Tables> Snapshot for T {
    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let table = self.table(table)?;
        self.guard().run(|| Ok(table.get(key)?.map(|value| value.value().to_vec())))
    }

    fn scan(&self, table: Table, span: KeyRange, order: ScanOrder, limit: usize) -> Result<Vec<Row>> {
        let table = self.table(table)?;
        self.guard().run(|| {
            let rows = order.over(table.range(span)?).take(limit);
            let rows = rows.map(|row| row.map(|(key, value)| (key.value().to_vec(), value.value().to_vec())));
            let rows: Vec<Row> = rows.collect::<Result<_, _>>()?;
            // Callers continue from the last key, so a damaged key outside the range could make them loop for ever.
            if rows.iter().any(|(key, _)| !RangeBounds::<[u8]>::contains(&span, key.as_slice())) {
                return Err(redb::Error::Corrupted("a key is out of order".to_owned()));
            }
            Ok(rows)
        })
    }

    fn count(&self, table: Table) -> Result<u64> {
        let table = self.table(table)?;
        self.guard().run(|| Ok(redb::ReadableTableMetadata::len(table)?))
    }
}

pub(super) struct Reading {
    transaction: ReadTransaction,
    guard: Guard,
    opened: [OnceLock<Result<ReadOnlyTable<Bytes, Bytes>>>; Table::ALL.len()],
    _retired: Retired,
}

impl Reading {
    pub fn new(transaction: ReadTransaction, guard: &Guard, retired: Retired) -> Self {
        Self { transaction, guard: guard.clone(), opened: Default::default(), _retired: retired }
    }

    fn open(&self, table: Table) -> Result<ReadOnlyTable<Bytes, Bytes>> {
        let opened = self.guard().run(|| match self.transaction.open_table(definition(table)) {
            Err(TableError::TableDoesNotExist(_) | TableError::TableTypeMismatch(_)) => Ok(None),
            opened => Ok(Some(opened?)),
        });
        opened?.ok_or_else(|| match table {
            Table::Meta | Table::Records | Table::Contents => {
                LogError::Foreign(format!("the database has no {} table", table.name()))
            }
            index => LogError::BadIndex(index.name()),
        })
    }
}

impl Tables for Reading {
    fn table(&self, table: Table) -> Result<&impl ReadableTable<Bytes, Bytes>> {
        self.opened[table as usize].get_or_init(|| self.open(table)).as_ref().map_err(LogError::clone)
    }

    fn guard(&self) -> &Guard {
        &self.guard
    }
}

pub(super) struct Writing<'a> {
    transaction: &'a WriteTransaction,
    guard: &'a Guard,
    /// One is missing only if clearing it failed.
    tables: Vec<Option<redb::Table<'a, Bytes, Bytes>>>,
}

impl<'a> Writing<'a> {
    pub fn new(transaction: &'a WriteTransaction, guard: &'a Guard) -> Result<Self, TableError> {
        let tables = Table::ALL.iter().map(|table| transaction.open_table(definition(*table)).map(Some));
        Ok(Self { transaction, guard, tables: tables.collect::<Result<_, _>>()? })
    }
}

impl Tables for Writing<'_> {
    fn table(&self, table: Table) -> Result<&impl ReadableTable<Bytes, Bytes>> {
        self.tables[table as usize].as_ref().ok_or(LogError::Closed)
    }

    fn guard(&self) -> &Guard {
        self.guard
    }
}

impl Transaction for Writing<'_> {
    fn put(&mut self, table: Table, key: &[u8], value: &[u8]) -> Result<()> {
        let table = self.tables[table as usize].as_mut().ok_or(LogError::Closed)?;
        self.guard.run(|| Ok(table.insert(key, value).map(drop)?))
    }

    fn remove(&mut self, table: Table, key: &[u8]) -> Result<()> {
        let table = self.tables[table as usize].as_mut().ok_or(LogError::Closed)?;
        self.guard.run(|| Ok(table.remove(key).map(drop)?))
    }

    // Removing the rows one by one would trust their order and their count, which may be what is wrong.
    fn clear(&mut self, table: Table) -> Result<()> {
        self.tables[table as usize] = None;
        self.tables[table as usize] = Some(self.guard.run(|| {
            self.transaction.delete_table(definition(table))?;
            Ok(self.transaction.open_table(definition(table))?)
        })?);
        Ok(())
    }
}
