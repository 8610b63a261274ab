//! Fetching in one statement the rows that are about to be read.

use std::collections::BTreeMap;

use super::{RECORDS, SqlTables};
use crate::{
    error::Result,
    format::index,
    place::postgres::{
        changes::Rows,
        connection::column,
        params::Bindings,
        source::{Reads, Source, Span, key, row},
    },
    store::{Hint, Name, Table, locked},
};

/// How many records are read at once, when they are read in order.
const STRETCH: u64 = 64;
const NAMES: Source = Source::Table(Table::Names);
const TAILS: Source = Source::Table(Table::Streams);
const NOTES: Source = Source::Table(Table::Notes);

/// For each source, the rows that were last read ahead.
#[derive(Default)]
pub(super) struct Ahead {
    rows: BTreeMap<Source, Rows>,
    /// A stream's key as it is stored, by the stream's key in [`TAILS`].
    key: Option<(Vec<u8>, Vec<u8>)>,
    /// Whether the records are a whole conversation's.
    has_chain: bool,
}

impl Ahead {
    pub fn get(&self, source: Source, key: &[u8]) -> Option<Option<Vec<u8>>> {
        self.rows.get(&source)?.get(key).cloned()
    }

    pub fn stored_key(&self, stream: u64) -> Option<Vec<u8>> {
        self.key.as_ref().filter(|(of, _)| *of == key(stream)).map(|(_, stored)| stored.clone())
    }

    pub fn forget(&mut self, source: Source) {
        self.rows.remove(&source);
    }

    fn has_record(&self, position: u64) -> bool {
        self.rows.get(&RECORDS).is_some_and(|rows| rows.contains_key(&key(position)))
    }
}

/// Defines `chain` as the record whose key is `last`, and those before it in its stream, back to the key `first`.
fn chain(first: &str, last: &str) -> String {
    // Bytes 27 to 34 of a record are the position of the one before it.
    format!(
        "chain AS (SELECT key, value FROM records WHERE key = {last} UNION ALL SELECT earlier.* FROM chain, LATERAL (
            SELECT key, value FROM records WHERE key = substring(chain.value FROM 27 FOR 8) AND key < chain.key
            AND chain.key > {first} LIMIT 1
        ) AS earlier)"
    )
}

impl SqlTables {
    pub(super) fn read_ahead(&self, hint: Hint) -> Result<()> {
        match hint {
            Hint::Names(_) if self.guesses.is_some() => Ok(()),
            Hint::Names(names) => self.read_rows(&[NAMES], names.iter().map(|name| name.to_vec()).collect()),
            Hint::Tails(streams) => {
                let is_guessed = |key: &[u8]| self.guesses.is_some() && self.guess(TAILS, key).is_some();
                let keys = streams.iter().copied().map(key).filter(|key| !is_guessed(key));
                self.read_rows(&[TAILS, Source::Leases], keys.collect())
            }
            Hint::Conversation(name, from) => self.read_conversation(name, from),
            Hint::Chain(position) | Hint::Stretch(position) if self.has_read(&hint, position) => Ok(()),
            Hint::Chain(position) => {
                let sql = format!("WITH RECURSIVE {} SELECT key, value FROM chain", chain("''", "ANY($1)"));
                self.read_records(vec![key(position)], &sql)
            }
            Hint::Stretch(position) => {
                let sql = "WITH stretch AS (SELECT key, value FROM records WHERE key = ANY($1))
                    SELECT key, value FROM stretch UNION ALL SELECT key, value FROM records
                    WHERE key = ANY(ARRAY(SELECT substring(value FROM 27 FOR 8) FROM stretch))";
                self.read_records((position..position.saturating_add(STRETCH)).map(key).collect(), sql)
            }
        }
    }

    /// A chain has been read if it came with its conversation. A stretch may have its last record and no other.
    fn has_read(&self, hint: &Hint, position: u64) -> bool {
        let ahead = self.ahead.borrow();
        ahead.has_record(position) && (ahead.has_chain || matches!(hint, Hint::Stretch(_)))
    }

    fn read_records(&self, keys: Vec<Vec<u8>>, sql: &str) -> Result<()> {
        let found = self.query(sql, &[&keys])?;
        let mut rows: Rows = keys.into_iter().map(|key| (key, None)).collect();
        found.iter().try_for_each(|found| row(found).map(|(key, value)| drop(rows.insert(key, Some(value)))))?;
        let mut ahead = self.ahead.borrow_mut();
        ahead.rows.insert(RECORDS, rows);
        ahead.has_chain = false;
        Ok(())
    }

    fn read_rows(&self, sources: &[Source], keys: Vec<Vec<u8>>) -> Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        let mut reads = Reads::default();
        let mut ahead = self.ahead.borrow_mut();
        for source in sources {
            ahead.forget(*source);
            keys.iter().for_each(|key| reads.add(*source, Span::only(key), Vec::new()));
        }
        let mut bindings = Bindings::default();
        let sql = reads.query(&self.replica, &mut bindings);
        for (source, span, mut rows) in reads.correct(&self.query(&sql, &bindings.params())?)? {
            ahead.rows.entry(source).or_default().insert(span.first, rows.pop().map(|(_, value)| value));
        }
        Ok(())
    }

    /// All that loading a conversation needs. Its next commit will want the tail and the lease, so they become known.
    fn read_conversation(&self, name: &Name, from: u64) -> Result<()> {
        const SOURCES: [Source; 5] = [NAMES, TAILS, Source::Leases, NOTES, RECORDS];
        let replica = &self.replica;
        let chain = chain("$3", "(SELECT substring(value FOR 8) FROM tail)");
        let leases = replica.relation(Source::Leases);
        let stored_key = replica.key_schema.as_ref().map(|_| {
            format!(
                "UNION ALL SELECT int8send(stream), key, 5 FROM {}
                WHERE stream = (SELECT ('x' || encode(key, 'hex'))::bit(64)::bigint FROM tail)",
                replica.key_table("keys")
            )
        });
        let sql = format!(
            "WITH RECURSIVE named AS (SELECT key, value FROM names WHERE key = $1),
                tail AS (SELECT key, value FROM streams WHERE key = (SELECT value FROM named)), {chain}
            SELECT key, value, 0 FROM named UNION ALL SELECT key, value, 1 FROM tail
            UNION ALL SELECT key, value, 2 FROM {leases} WHERE key = (SELECT key FROM tail)
            UNION ALL SELECT key, value, 3 FROM notes WHERE key = $2 AND EXISTS (TABLE tail)
            UNION ALL SELECT key, value, 4 FROM chain {}",
            stored_key.unwrap_or_default()
        );
        let mut ahead = Ahead { has_chain: from == 0, ..Ahead::default() };
        ahead.rows.insert(NAMES, Rows::from([(name.to_vec(), None)]));
        for found in self.query(&sql, &[&&name[..], &index::RESTORED, &key(from)])? {
            let (key, value) = row(&found)?;
            match SOURCES.get(column::<i32>(&found, 2)? as usize) {
                Some(source) => drop(ahead.rows.entry(*source).or_default().insert(key, Some(value))),
                None => ahead.key = Some((key, value)),
            }
        }
        if let Some((stream, tail)) = ahead.rows.get(&TAILS).and_then(Rows::first_key_value) {
            let stream = stream.clone();
            let mut known = locked(&replica.known);
            known.trim();
            known.set(TAILS, stream.clone(), tail.clone());
            let lease = ahead.rows.entry(Source::Leases).or_default().entry(stream.clone()).or_default();
            known.set(Source::Leases, stream, lease.clone());
            ahead.rows.entry(NOTES).or_default().entry(index::RESTORED.to_vec()).or_default();
        }
        self.ahead.replace(ahead);
        Ok(())
    }
}
