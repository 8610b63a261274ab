//! Writes the indexes from the records, for `reindex` and for the upgrade from format 1.

use std::collections::BTreeMap;

use super::{Secrets, Shift, Storage, Sums, Tail, derive::Derived, id_filter};
use crate::{
    error::{LogError, Result},
    store::{ScanOrder, Table, Transaction},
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

/// Writes the rows of one stream after another, and those that are drawn from them all.
pub struct Filler<'a> {
    /// Without them no conversation can be read, so there is nothing to count.
    secrets: Option<&'a Secrets>,
    sums: Sums,
}

impl<'a> Filler<'a> {
    pub fn new(secrets: Option<&'a Secrets>) -> Self {
        Self { secrets, sums: Sums::default() }
    }

    pub fn fill(&mut self, tables: &mut dyn Transaction, stream: u64, derived: &Derived) -> Result<()> {
        tables.put(Table::Streams, &stream.to_be_bytes(), &derived.tail.to_bytes())?;
        derived.rows.iter().try_for_each(|((table, key), value)| tables.put(*table, key, value))?;
        self.count(tables, &derived.shift)
    }

    fn count(&mut self, tables: &mut dyn Transaction, shift: &Shift) -> Result<()> {
        self.sums.add(shift);
        self.secrets.filter(|_| self.sums.is_large()).map_or(Ok(()), |secrets| self.sums.write(secrets, tables))
    }

    pub fn finish(mut self, tables: &mut dyn Transaction, head: u64) -> Result<()> {
        self.secrets.map_or(Ok(()), |secrets| self.sums.write(secrets, tables))?;
        id_filter::write_all(tables, head)
    }
}

/// Counts every conversation afresh. That is the only way to take off one whose key is already gone.
pub fn recount(storage: &Storage, tables: &mut dyn Transaction, head: u64) -> Result<()> {
    let secrets = storage.keys()?.secrets();
    let mut filler = Filler::new(Some(secrets));
    tables.clear(Table::Rollups)?;
    let mut done = 0;
    while let Some((stream, _)) = storage.view(tables).tails(done, ScanOrder::Ascending, 1)?.pop() {
        match storage.view(tables).state(stream) {
            Ok(state) => filler.count(tables, &Shift::entering(secrets, &state))?,
            Err(error) if error.is_of_one_conversation() => {}
            Err(error) => return Err(error),
        }
        done = stream;
    }
    filler.finish(tables, head)
}
