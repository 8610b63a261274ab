//! Holding a transaction's writes, and sending them.

use super::{Link, SqlTables};
use crate::{
    error::{LogError, Result},
    format::index,
    place::postgres::{
        commit::LOCK,
        source::{Reads, Source, key, our_lease},
    },
    store::{Table, Transaction, counter_plus, locked},
};

impl SqlTables {
    /// Sends what is held, and commits. False if a guess was wrong, and then nothing is committed.
    pub fn commit(&self, serial: i64) -> Result<bool> {
        // What was sent early would be committed even if the check failed.
        if self.has_sent.get() && self.guesses.is_some() && !self.flush(None)? {
            return Ok(false);
        }
        self.flush(Some(serial))
    }

    /// Comes before a statement that needs the database's own rows, with the held writes among them. Work that has
    /// been guessing fails, and so runs again without.
    pub(super) fn stop_guessing(&self) -> Result<()> {
        if self.guesses.is_some() { Err(LogError::Conflict) } else { self.send() }
    }

    fn send(&self) -> Result<()> {
        let is_empty = self.held.borrow().is_empty();
        if is_empty || self.flush(None)? { Ok(()) } else { Err(LogError::Conflict) }
    }

    /// Only the database knows what a counter comes to.
    pub(super) fn send_sums(&self, table: Table) -> Result<()> {
        let has_sums = self.held.borrow().sums.contains_key(&table);
        if has_sums { self.send() } else { Ok(()) }
    }

    fn flush(&self, serial: Option<i64>) -> Result<bool> {
        let Link::Connection(sql) = &self.link else { return Err(LogError::Closed) };
        let held = self.held.take();
        let call = match &self.guesses {
            Some(guesses) => held.statement(&guesses.borrow(), &self.replica, serial),
            None => held.statement(&Reads::default(), &self.replica, serial),
        };
        if sql.pipeline(LOCK, &[call], serial.is_some())?.is_empty() {
            return Ok(false);
        }
        self.has_sent.set(true);
        self.guesses.iter().for_each(|checked| drop(checked.take()));
        let changed = held.rows.keys().copied().chain(held.sums.keys().copied().map(Source::Table));
        changed.for_each(|source| self.ahead.borrow_mut().forget(source));
        held.remember(&mut locked(&self.replica.known));
        Ok(true)
    }

    fn hold(&mut self, table: Table, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        let held = self.held.get_mut();
        held.sums.get_mut(&table).map(|sums| sums.remove(key));
        held.rows.entry(Source::Table(table)).or_default().insert(key.to_vec(), value.map(<[u8]>::to_vec));
        if held.grow(key.len() + value.map_or(0, <[u8]>::len)) { self.send() } else { Ok(()) }
    }
}

impl Transaction for SqlTables {
    fn put(&mut self, table: Table, key: &[u8], value: &[u8]) -> Result<()> {
        self.hold(table, key, Some(value))
    }

    fn remove(&mut self, table: Table, key: &[u8]) -> Result<()> {
        self.hold(table, key, None)
    }

    fn add(&mut self, table: Table, key: &[u8], amount: i64) -> Result<()> {
        let held = self.held.get_mut();
        if let Some(value) = held.rows.get_mut(&Source::Table(table)).and_then(|rows| rows.get_mut(key)) {
            *value = counter_plus(table, value.as_deref(), amount)?.map(Vec::from);
            return Ok(());
        }
        let sum = held.sums.entry(table).or_default().entry(key.to_vec()).or_default();
        *sum = sum.wrapping_add(amount);
        if held.grow(key.len()) { self.send() } else { Ok(()) }
    }

    // TRUNCATE would empty the table under snapshots that are being read.
    fn clear(&mut self, table: Table) -> Result<()> {
        self.stop_guessing()?;
        self.ahead.get_mut().forget(Source::Table(table));
        self.query(&format!("DELETE FROM {}", table.name()), &[]).map(drop)
    }

    fn set_lease(&mut self, stream: u64, epoch: Option<u64>) {
        self.held.get_mut().rows.entry(Source::Leases).or_default().insert(key(stream), epoch.map(our_lease));
    }

    fn add_key(&mut self, wrap: &mut dyn FnMut(u64) -> Result<Vec<u8>>) -> Result<u64> {
        let last = match self.held.get_mut().keys.keys().next_back().copied() {
            Some(last) => last,
            None => index::number(Table::Streams, &self.value(Source::LastStream, &[])?.ok_or(LogError::NoKeys)?)?,
        };
        self.held.get_mut().keys.insert(last + 1, wrap(last + 1)?);
        Ok(last + 1)
    }
}
