//! The store's transaction in SQL. Writes are held back and sent together, and reads include the held writes.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    ops::{Bound, Range},
    time::{Duration, Instant},
};

use super::{
    connection::{SqlCall, column},
    pool::Lent,
};
use crate::{
    error::Result,
    store::{Hint, KeyRange, Lease, Row, ScanOrder, Snapshot, Table, Transaction},
};

/// Writes are sent early once they are this large, or before the server would end the transaction as idle.
const HELD_BYTES: usize = 16 << 20;
const HELD_TIME: Duration = Duration::from_millis(250);
/// How many records are read at once, when they are read in order.
const STRETCH: u64 = 64;

/// None is a row that is not there.
type Rows = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

pub(super) struct SqlTables {
    pub sql: Lent,
    replica: i64,
    /// For each table, the rows that were last read ahead.
    ahead: RefCell<[Rows; Table::ALL.len()]>,
    leases: RefCell<HashMap<u64, Option<Lease>>>,
    held: RefCell<Held>,
}

#[derive(Default)]
struct Held {
    rows: [Rows; Table::ALL.len()],
    leases: BTreeMap<u64, Option<u64>>,
    bytes: usize,
    since: Option<Instant>,
}

impl SqlTables {
    pub fn new(sql: Lent, replica: i64) -> Self {
        Self { sql, replica, ahead: RefCell::default(), leases: RefCell::default(), held: RefCell::default() }
    }

    /// Sends the writes that are held, and `calls` with them.
    pub fn flush(&self, mut calls: Vec<SqlCall>) -> Result<()> {
        let held = self.held.take();
        for (table, rows) in Table::ALL.into_iter().zip(held.rows) {
            let name = table.name();
            let mut keys = Vec::new();
            let mut values = Vec::new();
            let mut gone = Vec::new();
            for (key, value) in rows {
                self.ahead.borrow_mut()[table as usize].remove(&key);
                match value {
                    Some(value) => {
                        keys.push(key);
                        values.push(value);
                    }
                    None => gone.push(key),
                }
            }
            if !keys.is_empty() {
                // The database itself refuses to replace a record.
                let replace = "ON CONFLICT (key) DO UPDATE SET value = excluded.value";
                let replace = if table == Table::Records { "" } else { replace };
                let sql = format!("INSERT INTO {name} SELECT * FROM unnest($1::bytea[], $2::bytea[]) {replace}");
                calls.push((sql, vec![Box::new(keys), Box::new(values)]));
            }
            if !gone.is_empty() {
                calls.push((format!("DELETE FROM {name} WHERE key = ANY($1)"), vec![Box::new(gone)]));
            }
        }
        if !held.leases.is_empty() {
            let sql = "WITH changes AS (SELECT * FROM unnest($1::bytea[], $2::bigint[]) AS it (stream, epoch)),
                released AS (DELETE FROM leases
                    WHERE stream = ANY(ARRAY(SELECT stream FROM changes WHERE epoch IS NULL)))
                INSERT INTO leases SELECT stream, $3, epoch FROM changes WHERE epoch IS NOT NULL
                ON CONFLICT (stream) DO UPDATE SET replica = excluded.replica, epoch = excluded.epoch";
            let changes = held.leases.into_iter().map(|(stream, epoch)| (key(stream), epoch.map(u64::cast_signed)));
            let (streams, epochs): (Vec<_>, Vec<_>) = changes.unzip();
            calls.push((sql.to_owned(), vec![Box::new(streams), Box::new(epochs), Box::new(self.replica)]));
        }
        self.sql.pipeline(&calls)
    }

    fn hold(&mut self, table: Table, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        let held = self.held.get_mut();
        held.bytes += key.len() + value.map_or(0, <[u8]>::len);
        held.rows[table as usize].insert(key.to_vec(), value.map(<[u8]>::to_vec));
        let is_due = held.bytes > HELD_BYTES || held.since.get_or_insert_with(Instant::now).elapsed() > HELD_TIME;
        if is_due { self.flush(Vec::new()) } else { Ok(()) }
    }

    fn read_ahead(&self, table: Table, keys: Vec<Vec<u8>>, sql: &str) -> Result<()> {
        if !keys.is_empty() {
            let found = self.sql.query(sql, &[&keys])?;
            let mut rows: Rows = keys.into_iter().map(|key| (key, None)).collect();
            found.iter().try_for_each(|found| row(found).map(|(key, value)| drop(rows.insert(key, Some(value)))))?;
            self.ahead.borrow_mut()[table as usize] = rows;
        }
        Ok(())
    }

    fn read_leases(&self, streams: &[u64]) -> Result<()> {
        let sql = format!("SELECT stream, {LEASE} FROM leases WHERE stream = ANY($1)");
        let keys: Vec<_> = streams.iter().copied().map(key).collect();
        let rows = if keys.is_empty() { Vec::new() } else { self.sql.query(&sql, &[&keys, &self.replica])? };
        let mut leases = self.leases.borrow_mut();
        leases.extend(streams.iter().map(|stream| (*stream, None)));
        for row in rows {
            leases.insert(crate::format::index::number(Table::Streams, &column::<Vec<u8>>(&row, 0)?)?, lease(&row)?);
        }
        Ok(())
    }
}

/// The columns of a [`Lease`], as the replica `$2` sees it.
pub(super) const LEASE: &str =
    "epoch, replica = $2, EXISTS (SELECT FROM replicas WHERE id = replica AND expires > clock_timestamp())";

/// Reads [`LEASE`] from the second column on.
pub(super) fn lease(row: &tokio_postgres::Row) -> Result<Option<Lease>> {
    let Some(epoch) = column::<Option<i64>>(row, 1)? else { return Ok(None) };
    Ok(Some(Lease { epoch: epoch.cast_unsigned(), ours: column(row, 2)?, live: column(row, 3)? }))
}

pub(super) fn key(number: u64) -> Vec<u8> {
    number.to_be_bytes().to_vec()
}

fn row(row: &tokio_postgres::Row) -> Result<Row> {
    Ok((column(row, 0)?, column(row, 1)?))
}

/// The first key of a span, and the first that is past it.
fn limits((start, end): KeyRange) -> (Vec<u8>, Vec<u8>) {
    let after = |key| [key, &[0][..]].concat();
    let start = match start {
        Bound::Included(key) => key.to_vec(),
        Bound::Excluded(key) => after(key),
        Bound::Unbounded => Vec::new(),
    };
    let end = match end {
        Bound::Included(key) => after(key),
        Bound::Excluded(key) => key.to_vec(),
        Bound::Unbounded => vec![u8::MAX; 128],
    };
    (start.clone(), end.max(start))
}

impl Snapshot for SqlTables {
    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let held = self.held.borrow();
        let ahead = self.ahead.borrow();
        match held.rows[table as usize].get(key).or_else(|| ahead[table as usize].get(key)) {
            Some(known) => Ok(known.clone()),
            None => self.sql.value(&format!("SELECT value FROM {} WHERE key = $1", table.name()), &[&key]),
        }
    }

    fn scan(&self, table: Table, span: KeyRange, order: ScanOrder, limit: usize) -> Result<Vec<Row>> {
        let (start, end) = limits(span);
        let held = self.held.borrow();
        let held = held.rows[table as usize].range(start.clone()..end.clone());
        let removed = held.clone().filter(|(_, value)| value.is_none()).count();
        let most = i64::try_from(limit.saturating_add(removed)).unwrap_or(i64::MAX);
        let name = table.name();
        let keyword = if order == ScanOrder::Ascending { "ASC" } else { "DESC" };
        let sql = format!("SELECT key, value FROM {name} WHERE key >= $1 AND key < $2 ORDER BY key {keyword} LIMIT $3");
        let stored = self.sql.query(&sql, &[&start, &end, &most])?;
        let mut rows =
            stored.iter().map(|it| row(it).map(|(key, value)| (key, Some(value)))).collect::<Result<Rows>>()?;
        rows.extend(held.map(|(key, value)| (key.clone(), value.clone())));
        Ok(order.over(rows.into_iter()).filter_map(|(key, value)| Some((key, value?))).take(limit).collect())
    }

    fn count(&self, table: Table) -> Result<u64> {
        self.flush(Vec::new())?;
        Ok(self.sql.value(&format!("SELECT count(*) FROM {}", table.name()), &[])?.map_or(0, i64::cast_unsigned))
    }

    fn record_starts(&self, positions: Range<u64>, length: usize) -> Result<Vec<Vec<u8>>> {
        let sql = format!("SELECT key, substring(value FOR {length}) FROM records WHERE key >= $1 AND key < $2");
        let stored = self.sql.query(&sql, &[&key(positions.start), &key(positions.end)])?;
        let stored = stored.iter().map(row).collect::<Result<BTreeMap<_, _>>>()?;
        let held = self.held.borrow();
        let start = |key: Vec<u8>| {
            let record = held.rows[Table::Records as usize].get(&key).map_or(stored.get(&key), Option::as_ref);
            record.map(|record| record[..length.min(record.len())].to_vec()).unwrap_or_default()
        };
        Ok(positions.map(key).map(start).collect())
    }

    fn expect(&self, hint: Hint) -> Result<()> {
        match hint {
            Hint::Names(names) => {
                let sql = "SELECT key, value FROM names WHERE key = ANY($1)";
                self.read_ahead(Table::Names, names.iter().map(|name| name.to_vec()).collect(), sql)
            }
            Hint::Tails(streams) => {
                let sql = "SELECT key, value FROM streams WHERE key = ANY($1)";
                self.read_ahead(Table::Streams, streams.iter().copied().map(key).collect(), sql)?;
                self.read_leases(streams)
            }
            Hint::Chain(position) => {
                // Bytes 27 to 34 of a record are the position of the one before it.
                let sql = "WITH RECURSIVE chain AS (SELECT key, value FROM records WHERE key = ANY($1) UNION ALL
                    SELECT records.key, records.value FROM chain JOIN records
                    ON records.key = substring(chain.value FROM 27 FOR 8) AND records.key < chain.key)
                    SELECT key, value FROM chain";
                self.read_ahead(Table::Records, vec![key(position)], sql)
            }
            Hint::Stretch(position) if self.ahead.borrow()[Table::Records as usize].contains_key(&key(position)) => {
                Ok(())
            }
            Hint::Stretch(position) => {
                let sql = "WITH stretch AS (SELECT key, value FROM records WHERE key = ANY($1))
                    SELECT key, value FROM stretch UNION ALL SELECT key, value FROM records
                    WHERE key = ANY(ARRAY(SELECT substring(value FROM 27 FOR 8) FROM stretch))";
                self.read_ahead(Table::Records, (position..position.saturating_add(STRETCH)).map(key).collect(), sql)
            }
        }
    }

    fn lease(&self, stream: u64) -> Result<Option<Lease>> {
        if !self.leases.borrow().contains_key(&stream) {
            self.flush(Vec::new())?;
            self.read_leases(&[stream])?;
        }
        Ok(self.leases.borrow().get(&stream).copied().flatten())
    }
}

impl Transaction for SqlTables {
    fn put(&mut self, table: Table, key: &[u8], value: &[u8]) -> Result<()> {
        self.hold(table, key, Some(value))
    }

    fn remove(&mut self, table: Table, key: &[u8]) -> Result<()> {
        self.hold(table, key, None)
    }

    // TRUNCATE would empty the table under snapshots that are being read.
    fn clear(&mut self, table: Table) -> Result<()> {
        self.held.get_mut().rows[table as usize].clear();
        self.ahead.get_mut()[table as usize].clear();
        self.sql.run(&format!("DELETE FROM {}", table.name()))
    }

    fn set_lease(&mut self, stream: u64, epoch: Option<u64>) {
        self.held.get_mut().leases.insert(stream, epoch);
        self.leases.get_mut().insert(stream, epoch.map(|epoch| Lease { epoch, ours: true, live: true }));
    }
}
