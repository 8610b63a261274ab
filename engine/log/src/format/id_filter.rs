//! Which finished epochs of [`Table::Ids`] may have an id, so that a lookup need not ask each of them.
//!
//! An epoch has a row for each first byte of its ids' hashes, which holds the next two bytes of each. The rows sort by
//! that first byte, so one scan covers all epochs. It names about one epoch in 400 wrongly.

use std::collections::BTreeMap;

use super::{
    View,
    index::{self, join},
};
use crate::{
    error::{LogError, Result},
    store::{RowKey, Snapshot, Table, Transaction},
};

/// The first byte of its keys in [`Table::Rollups`].
pub const TAG: &[u8] = b"i";

const AT_ONCE: usize = 1 << 14;

fn key(first: u8, epoch: u64) -> RowKey {
    join([TAG, &[first], &epoch.to_be_bytes()[4..]])
}

/// The rows for one epoch's ids, of those whose hashes start with `start`.
pub fn rows(tables: &dyn Snapshot, epoch: u64, start: &[u8]) -> Result<BTreeMap<RowKey, Vec<u8>>> {
    let mut rows = BTreeMap::<_, Vec<u8>>::new();
    for row in tables.rows_from(Table::Ids, &index::id_prefix(epoch, start), &[], AT_ONCE) {
        let (id, _) = row?;
        let Some([first, next @ ..]) = id.get(4..7) else { return Err(LogError::BadIndex(Table::Ids.name())) };
        let known = rows.entry(key(*first, epoch)).or_default();
        if !known.ends_with(next) {
            known.extend_from_slice(next);
        }
    }
    Ok(rows)
}

fn write(tables: &mut dyn Transaction, epoch: u64, start: &[u8]) -> Result<()> {
    rows(tables, epoch, start)?.iter().try_for_each(|(key, value)| tables.put(Table::Rollups, key, value))
}

/// Writes the rows of the epoch that the record at `position` ends, if it is the first of the next.
pub fn grow(tables: &mut dyn Transaction, position: u64) -> Result<()> {
    let before = index::epoch(position.saturating_sub(1));
    if before < index::epoch(position) { write(tables, before, &[]) } else { Ok(()) }
}

pub fn write_all(tables: &mut dyn Transaction, head: u64) -> Result<()> {
    (0..index::epoch(head)).try_for_each(|epoch| write(tables, epoch, &[]))
}

/// Leaves no trace of a key that has been removed from [`Table::Ids`].
pub fn forget(tables: &mut dyn Transaction, removed: &[u8], head: u64) -> Result<()> {
    let Some((epoch, [first, ..])) = removed.split_first_chunk() else { return Ok(()) };
    let epoch = u64::from(u32::from_be_bytes(*epoch));
    if epoch < index::epoch(head) {
        tables.remove(Table::Rollups, &key(*first, epoch))?;
        write(tables, epoch, &[*first])?;
    }
    Ok(())
}

/// The epochs to ask for an id's hash: the finished ones that may have it, and the present one.
pub fn epochs(view: View, hash: &[u8; 8]) -> Result<Vec<u64>> {
    let mut epochs = Vec::new();
    for row in view.tables.rows_from(Table::Rollups, &join([TAG, &hash[..1]]), &[], AT_ONCE) {
        let (key, known) = row?;
        if known.as_chunks().0.binary_search(&[hash[1], hash[2]]).is_ok() {
            epochs.extend(key.last_chunk().map(|epoch| u64::from(u32::from_be_bytes(*epoch))));
        }
    }
    epochs.push(index::epoch(view.head()?));
    Ok(epochs)
}
