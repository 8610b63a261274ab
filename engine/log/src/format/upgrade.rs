//! From format 1 to format 2. The records stay as they are, and the indexes are derived from them again.
//!
//! A writer stores the result in one commit. A reader does the same work in memory, and writes nothing.
//!
//! A reader repeats that whenever the log has grown, in time and memory that are proportional to the log. In return
//! each read has one form of index to know, and reading never changes a backup.
//!
//! In PostgreSQL an earlier transaction adds the new tables and renames the lock that every commit takes. From then on
//! a replica of release 0.1.0 fails its next commit and stops, even if the upgrade itself has to be tried again.

use std::{
    cell::OnceCell,
    collections::BTreeSet,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use super::{
    EventsOnly, KeyStore, LedgerId, Storage, View,
    derive::{Content, Derived, derive},
    index,
    rebuild::Filler,
    tree,
};
use crate::{
    error::{LogError, Result},
    store::{
        Hint, KeyRange, Row, RowKey, ScanOrder, Snapshot, Table, Transaction, locked,
        memory::{InMemory, MemoryTables},
    },
};

/// Upgrades the ledger, unless that has been done.
pub fn upgrade(storage: &Storage) -> Result<()> {
    if storage.read(|view| view.is_upgraded())? {
        return Ok(());
    }
    storage.store.write(&mut |tables| {
        // Another replica may have come first.
        if storage.view(tables).is_upgraded()? {
            return Ok(());
        }
        derive_indexes(tables, &storage.identity.id, storage.keys.as_deref())?;
        let (key, value) = storage.identity.row();
        tables.put(Table::Meta, key, &value)
    })
}

/// A conversation that cannot be read must not close the whole ledger. It keeps its tail and the rows by which its
/// subjects find it, so that it is still listed, guarded and erased.
fn derive_indexes(tables: &mut dyn Transaction, id: &LedgerId, keys: Option<&dyn KeyStore>) -> Result<()> {
    let subjects = keys_of(tables, Table::Subjects)?;
    let mut stale = Table::INDEXES.into_iter().filter(|index| ![Table::Streams, Table::Notes].contains(index));
    stale.try_for_each(|index| tables.clear(index))?;

    let mut filler = Filler::new(keys.map(KeyStore::secrets));
    let mut unread = BTreeSet::new();
    let mut chained = 0_u64;
    let mut tails = Vec::from_iter(View::new(tables, id, keys).tail(0)?.map(|own| (0, own)));
    tails.extend(View::new(tables, id, keys).tails(0, ScanOrder::Ascending, 1)?);
    while let Some(&(last, _)) = tails.last() {
        for (stream, tail) in tails {
            let derived = match derive::<EventsOnly>(View::new(tables, id, keys), stream, tail) {
                Err(error) if error.is_of_one_conversation() => Derived::sealed(stream, tail),
                derived => derived?,
            };
            unread.extend(matches!(derived.content, Content::Sealed | Content::ErasedSince).then_some(stream));
            chained = chained.saturating_add(tail.seq);
            filler.fill(tables, stream, &derived)?;
        }
        tails = View::new(tables, id, keys).tails(last, ScanOrder::Ascending, 256)?;
    }
    for row in subjects {
        if unread.contains(&index::number(Table::Subjects, &row)?) {
            tables.put(Table::Subjects, &row, &[])?;
        }
    }
    let head = View::new(tables, id, keys).head()?;
    filler.finish(tables, head)?;
    // A conversation whose tail was lost would look new.
    if chained < head { Err(LogError::BadIndex(Table::Streams.name())) } else { tree::build(tables, head) }
}

fn keys_of(tables: &dyn Snapshot, table: Table) -> Result<Vec<RowKey>> {
    tables.rows(table, &[]).map(|row| Ok(RowKey::from_slice(&row?.0))).collect()
}

/// Shows a reader any ledger as if it had been upgraded.
#[derive(Default)]
pub struct ReadUpgrade {
    /// Whether the ledger itself has been seen upgraded, which is for good.
    is_needless: AtomicBool,
    /// The last tables that were derived, and the position that they were derived at.
    derived: Mutex<Option<(u64, Arc<MemoryTables>)>>,
}

impl ReadUpgrade {
    pub fn read<T, E: From<LogError>>(&self, stored: View, read: impl FnOnce(View) -> Result<T, E>) -> Result<T, E> {
        if stored.is_upgraded()? {
            self.is_needless.store(true, Ordering::Relaxed);
            *locked(&self.derived) = None;
            return read(stored);
        }
        read(View { tables: &Upgraded { stored, upgrade: self, derived: OnceCell::new() }, ..stored })
    }

    /// Whether every snapshot that is taken from now on can be read as it is.
    pub fn is_needless(&self) -> bool {
        self.is_needless.load(Ordering::Relaxed)
    }

    fn derive(&self, stored: View) -> Result<Arc<MemoryTables>> {
        let head = stored.head()?;
        let mut derived = locked(&self.derived);
        if let Some((_, tables)) = derived.as_ref().filter(|(position, _)| *position == head) {
            return Ok(tables.clone());
        }
        let mut tables = InMemory { base: stored.tables, tables: MemoryTables::default() };
        Table::ALL[Table::IN_FORMAT_1..].iter().try_for_each(|table| tables.clear(*table))?;
        derive_indexes(&mut tables, stored.id, stored.keys)?;
        Ok(derived.insert((head, Arc::new(tables.tables))).1.clone())
    }
}

/// A snapshot of a format 1 ledger. Nothing is derived until an index is read.
struct Upgraded<'a> {
    stored: View<'a>,
    upgrade: &'a ReadUpgrade,
    derived: OnceCell<Result<Arc<MemoryTables>>>,
}

impl Upgraded<'_> {
    fn read<T>(&self, table: Table, read: impl FnOnce(&dyn Snapshot) -> Result<T>) -> Result<T> {
        if matches!(table, Table::Meta | Table::Records) {
            return read(self.stored.tables);
        }
        let tables = self.derived.get_or_init(|| self.upgrade.derive(self.stored)).as_ref().map_err(LogError::clone)?;
        read(&InMemory { base: self.stored.tables, tables: &**tables })
    }
}

impl Snapshot for Upgraded<'_> {
    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.read(table, |tables| tables.get(table, key))
    }

    fn scan(&self, table: Table, span: KeyRange, order: ScanOrder, limit: usize) -> Result<Vec<Row>> {
        self.read(table, |tables| tables.scan(table, span, order, limit))
    }

    fn count(&self, table: Table) -> Result<u64> {
        self.read(table, |tables| tables.count(table))
    }

    fn last_record(&self) -> Result<Option<Vec<u8>>> {
        self.stored.tables.last_record()
    }

    fn record_starts(&self, positions: std::ops::Range<u64>, length: usize) -> Result<Vec<Vec<u8>>> {
        self.stored.tables.record_starts(positions, length)
    }

    fn expect(&self, hint: Hint) -> Result<()> {
        self.stored.tables.expect(hint)
    }
}
