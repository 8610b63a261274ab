//! The simulated database's content, as one replica reads and changes it.

use std::{cell::Cell, collections::BTreeMap, sync::Arc, time::Duration};

use log::simulation::{Hint, KeyRange, Lease, Result, Row, ScanOrder, Snapshot, Table, Transaction};

use super::database::Contention;

type Rows = BTreeMap<Arc<[u8]>, Arc<[u8]>>;

/// A clone is a snapshot. It shares each table until that changes.
#[derive(Clone, Debug, Default)]
pub(super) struct Content {
    tables: [Arc<Rows>; Table::ALL.len()],
    /// For each stream, the replica that has its lease and the epoch.
    leases: BTreeMap<u64, (u64, u64)>,
    /// When each replica's leases lapse.
    pub expiries: BTreeMap<u64, Duration>,
}

pub(super) struct MemoryTables {
    pub content: Content,
    pub replica: u64,
    pub now: Duration,
    /// What the transaction has met so far.
    pub contention: Cell<Option<Contention>>,
}

impl MemoryTables {
    fn rows_mut(&mut self, table: Table) -> &mut Rows {
        self.contention.update(|met| met.filter(|met| *met != Contention::Conflict));
        Arc::make_mut(&mut self.content.tables[table as usize])
    }
}

impl Snapshot for MemoryTables {
    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.content.tables[table as usize].get(key).map(|value| value.to_vec()))
    }

    fn scan(&self, table: Table, span: KeyRange, order: ScanOrder, limit: usize) -> Result<Vec<Row>> {
        let rows = self.content.tables[table as usize].range::<[u8], _>(span);
        Ok(order.over(rows).take(limit).map(|(key, value)| (key.to_vec(), value.to_vec())).collect())
    }

    fn count(&self, table: Table) -> Result<u64> {
        Ok(self.content.tables[table as usize].len() as u64)
    }

    /// A commit that reads a conversation's tail and then writes nothing was refused.
    fn expect(&self, hint: Hint) -> Result<()> {
        if let Hint::Tails([_, ..]) = hint {
            self.contention.set(Some(Contention::Conflict));
        }
        Ok(())
    }

    fn lease(&self, stream: u64) -> Result<Option<Lease>> {
        let is_live = |holder| self.content.expiries.get(&holder).is_some_and(|expiry| *expiry > self.now);
        let lease = self.content.leases.get(&stream);
        Ok(lease.map(|&(holder, epoch)| Lease { epoch, ours: holder == self.replica, live: is_live(holder) }))
    }
}

impl Transaction for MemoryTables {
    fn put(&mut self, table: Table, key: &[u8], value: &[u8]) -> Result<()> {
        self.rows_mut(table).insert(key.into(), value.into());
        Ok(())
    }

    fn remove(&mut self, table: Table, key: &[u8]) -> Result<()> {
        self.rows_mut(table).remove(key);
        Ok(())
    }

    fn clear(&mut self, table: Table) -> Result<()> {
        self.rows_mut(table).clear();
        Ok(())
    }

    fn set_lease(&mut self, stream: u64, epoch: Option<u64>) {
        let taken = self.lease(stream).ok().flatten().filter(|lease| !lease.ours && epoch.is_some());
        self.contention.set(taken.map(|lease| if lease.live { Contention::Seizure } else { Contention::Takeover }));
        match epoch {
            Some(epoch) => self.content.leases.insert(stream, (self.replica, epoch)),
            None => self.content.leases.remove(&stream),
        };
    }
}
