//! Writes that are held back, and the one statement that makes them.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{
    known::Known,
    params::{Bindings, SqlCall},
    source::{Reads, Replica, Source, key},
};
use crate::store::Table;

/// Writes are sent early once they are this large, or before the server would end the transaction as idle.
const HELD_BYTES: usize = 16 << 20;
const HELD_TIME: Duration = Duration::from_millis(250);
/// A larger value is not remembered once it is written.
const LARGEST_KNOWN: usize = 4 << 10;
/// Ends each write, so that it is made only if the statement's checks have passed.
const IF_SOUND: &str = "EXISTS (TABLE sound)";
const REPLACE: &str = "ON CONFLICT (key) DO UPDATE SET value = excluded.value";

/// None is a row that is not there.
pub(super) type Rows = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

#[derive(Default)]
pub(super) struct Changes {
    pub rows: BTreeMap<Source, Rows>,
    /// What to add to counters. No key is both here and in `rows`.
    pub sums: BTreeMap<Table, BTreeMap<Vec<u8>, i64>>,
    /// The new conversations' keys, as they are stored.
    pub keys: BTreeMap<u64, Vec<u8>>,
    bytes: usize,
    since: Option<Instant>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.sums.is_empty() && self.keys.is_empty()
    }

    /// Counts some more bytes as held, and says whether it is time to send them.
    pub fn grow(&mut self, bytes: usize) -> bool {
        self.bytes += bytes;
        self.bytes > HELD_BYTES || self.since.get_or_insert_with(Instant::now).elapsed() > HELD_TIME
    }

    /// A statement that makes the changes if `reads` still hold, and gives one row if it did. With a `serial` it is the
    /// last of a commit: it records that number, to look up if the connection breaks, and notifies the other replicas.
    pub fn statement(&self, reads: &Reads, replica: &Replica, serial: Option<i64>) -> SqlCall {
        let mut bindings = Bindings::default();
        let id = replica.id;
        // Taking the lock gives the transaction an id. So nothing is written if that failed, though it was sent.
        let mut sound =
            format!("txid_current_if_assigned() IS NOT NULL AND {}", reads.condition(replica, &mut bindings));
        let mut writes = Vec::new();
        for (source, rows) in &self.rows {
            write_rows(*source, rows, id, &mut bindings, &mut writes);
        }
        for (table, sums) in &self.sums {
            write_sums(*table, sums, &mut bindings, &mut writes);
        }
        if let Some((last, _)) = self.keys.last_key_value() {
            let streams = bindings.add(self.keys.keys().copied().map(u64::cast_signed).collect::<Vec<_>>());
            let keys = bindings.add(self.keys.values().cloned().collect::<Vec<_>>());
            let last = bindings.add(last.cast_signed());
            let [table, secrets] = ["keys", "secrets"].map(|name| replica.key_table(name));
            writes.push(format!("INSERT INTO {table} SELECT * FROM unnest({streams}, {keys}) WHERE {IF_SOUND}"));
            writes.push(format!("UPDATE {secrets} SET last_stream = {last} WHERE {IF_SOUND}"));
        }
        let mut result = String::new();
        if let Some(serial) = serial {
            let serial = bindings.add(serial);
            // A commit that was given up for lost may still be on its way.
            sound += &format!(" AND NOT EXISTS (SELECT FROM commits WHERE replica = {id} AND serial >= {serial})");
            writes.push(format!(
                "INSERT INTO commits SELECT {id}, {serial}, now() WHERE {IF_SOUND}
                ON CONFLICT (replica) DO UPDATE SET serial = excluded.serial, at = excluded.at"
            ));
            result = format!("pg_notify('{}', '{id}')", replica.schema);
        }
        let writes: Vec<_> = (0..).zip(writes).map(|(n, write)| format!(", write_{n} AS ({write})")).collect();
        bindings.call(format!("WITH sound AS (SELECT WHERE {sound}){} SELECT {result} FROM sound", writes.concat()))
    }

    /// Tells `known` of the changes, once they are made.
    pub fn remember(self, known: &mut Known) {
        for (source, mut rows) in self.rows {
            if source == Source::Table(Table::Records) {
                rows.pop_last().into_iter().for_each(|(last, _)| known.set(Source::Head, Vec::new(), Some(last)));
                continue;
            }
            for (key, value) in rows {
                known.set(source, key, value.filter(|value| value.len() <= LARGEST_KNOWN));
            }
        }
        if let Some((last, _)) = self.keys.last_key_value() {
            known.set(Source::LastStream, Vec::new(), Some(key(*last)));
        }
        known.trim();
    }
}

fn write_rows(source: Source, rows: &Rows, replica: i64, bindings: &mut Bindings, writes: &mut Vec<String>) {
    let (name, key, columns, replace) = match source {
        // The database itself refuses to replace a record.
        Source::Table(Table::Records) => ("records", "key", "key, value".to_owned(), ""),
        Source::Table(table) => (table.name(), "key", "key, value".to_owned(), REPLACE),
        Source::Leases => (
            "leases",
            "stream",
            format!("key, {replica}, {}", number("substring(value FOR 8)")),
            "ON CONFLICT (stream) DO UPDATE SET replica = excluded.replica, epoch = excluded.epoch",
        ),
        Source::Head | Source::LastStream => return,
    };
    let put = rows.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?)));
    let (keys, values): (Vec<_>, Vec<_>) = put.unzip();
    if !keys.is_empty() {
        let rows = format!("unnest({}, {}) AS it (key, value)", bindings.add(keys), bindings.add(values));
        writes.push(format!("INSERT INTO {name} SELECT {columns} FROM {rows} WHERE {IF_SOUND} {replace}"));
    }
    let gone: Vec<_> = rows.iter().filter(|(_, value)| value.is_none()).map(|(key, _)| key.clone()).collect();
    if !gone.is_empty() {
        writes.push(format!("DELETE FROM {name} WHERE {key} = ANY({}) AND {IF_SOUND}", bindings.add(gone)));
    }
}

fn write_sums(table: Table, sums: &BTreeMap<Vec<u8>, i64>, bindings: &mut Bindings, writes: &mut Vec<String>) {
    let name = table.name();
    let keys = bindings.add(sums.keys().cloned().collect::<Vec<_>>());
    let amounts = bindings.add(sums.values().copied().collect::<Vec<_>>());
    let totals = format!("write_{}", writes.len());
    writes.push(format!(
        "SELECT key, amount + coalesce((SELECT {} FROM {name} WHERE key = it.key), 0) AS total
        FROM unnest({keys}, {amounts}) AS it (key, amount) WHERE {IF_SOUND}",
        number("value")
    ));
    writes.push(format!("INSERT INTO {name} SELECT key, int8send(total) FROM {totals} WHERE total <> 0 {REPLACE}"));
    writes.push(format!("DELETE FROM {name} WHERE key = ANY(ARRAY(SELECT key FROM {totals} WHERE total = 0))"));
}

/// SQL for the number that eight bytes stand for.
fn number(bytes: &str) -> String {
    format!("('x' || encode({bytes}, 'hex'))::bit(64)::bigint")
}
