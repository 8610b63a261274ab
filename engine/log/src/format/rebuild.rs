//! Writes the indexes from the records, for `reindex` and for the upgrade from format 1.

use std::collections::BTreeMap;

use super::{Storage, Tail, derive::Derived};
use crate::{
    error::{LogError, Result},
    store::{Table, Transaction},
};

/// How many tails are held in memory before they are written out, since later records may still change them.
const TAILS_IN_MEMORY: usize = if cfg!(test) { 2 } else { 4096 };

/// Finds each stream's last record. The links are checked afterwards, when each chain is read whole.
pub fn find_tails(storage: &Storage, tables: &mut dyn Transaction, head: u64) -> Result<()> {
    let mut moving = BTreeMap::new();
    for position in 1..=head {
        let view = storage.view(tables);
        let header = view.frame(position)?.header;
        let before = match moving.insert(header.stream, Tail { position, seq: header.seq, ..Tail::default() }) {
            Some(before) => before,
            None => view.tail(header.stream)?.unwrap_or_default(),
        };
        if before.position != header.previous {
            return Err(LogError::record(position, "forks its conversation's chain"));
        }
        if moving.len() == TAILS_IN_MEMORY || position == head {
            for (stream, tail) in std::mem::take(&mut moving) {
                tables.put(Table::Streams, &stream.to_be_bytes(), &tail.to_bytes())?;
            }
        }
    }
    Ok(())
}

/// Writes one stream's rows.
pub fn fill(tables: &mut dyn Transaction, stream: u64, derived: &Derived) -> Result<()> {
    tables.put(Table::Streams, &stream.to_be_bytes(), &derived.tail.to_bytes())?;
    derived.rows.iter().try_for_each(|((table, key), value)| tables.put(*table, key, value))
}
