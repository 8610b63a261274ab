//! The store's snapshots and transactions in SQL. Writes are held back and sent together, and reads include them.

mod ahead;
mod writing;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    ops::Range,
    sync::Arc,
};

use self::ahead::Ahead;
use super::{
    changes::{Changes, Rows},
    connection::column,
    params::SqlParams,
    pool::{Lent, Pool},
    source::{self, Reads, Replica, Source, Span, after, key, row},
};
use crate::{
    error::Result,
    store::{Hint, KeyRange, Lease, Name, Row, ScanOrder, Snapshot, Table, locked},
};

const RECORDS: Source = Source::Table(Table::Records);

pub(super) struct SqlTables {
    link: Link,
    replica: Arc<Replica>,
    ahead: RefCell<Ahead>,
    held: RefCell<Changes>,
    /// If it reads known rows in place of the database's: those that it has used, and has yet to check.
    guesses: Option<RefCell<Reads>>,
    /// Whether some of its writes have been made already.
    has_sent: Cell<bool>,
}

enum Link {
    Connection(Lent),
    /// Each statement takes a connection, and sees the latest commit.
    Pool(Arc<Pool>),
}

impl SqlTables {
    pub fn in_snapshot(sql: Lent, replica: &Arc<Replica>) -> Self {
        Self::new(Link::Connection(sql), replica)
    }

    pub fn latest(pool: &Arc<Pool>, replica: &Arc<Replica>) -> Self {
        Self::new(Link::Pool(pool.clone()), replica)
    }

    /// Unless it `guesses`, the connection must have the lock.
    pub fn to_commit(sql: Lent, replica: &Arc<Replica>, guesses: bool) -> Self {
        Self { guesses: guesses.then(RefCell::default), ..Self::new(Link::Connection(sql), replica) }
    }

    fn new(link: Link, replica: &Arc<Replica>) -> Self {
        let replica = replica.clone();
        Self {
            link,
            replica,
            ahead: RefCell::default(),
            held: RefCell::default(),
            guesses: None,
            has_sent: false.into(),
        }
    }

    pub fn into_guesses(self) -> Reads {
        self.guesses.map(RefCell::into_inner).unwrap_or_default()
    }

    fn query(&self, sql: &str, params: SqlParams) -> Result<Vec<tokio_postgres::Row>> {
        match &self.link {
            Link::Connection(connection) => connection.query(sql, params),
            Link::Pool(pool) => pool.with(|connection| connection.query(sql, params)),
        }
    }

    fn value(&self, source: Source, key: &[u8]) -> Result<Option<Vec<u8>>> {
        if let Some(held) = self.held.borrow().rows.get(&source).and_then(|rows| rows.get(key)) {
            return Ok(held.clone());
        }
        let ahead = self.ahead.borrow().get(source, key);
        let guess = || self.guesses.as_ref().and_then(|_| self.guess(source, key));
        let value = match ahead.or_else(guess) {
            Some(value) => value,
            None => {
                let select = format!("SELECT value FROM {} WHERE key = $1", self.replica.relation(source));
                self.query(&select, &[&key])?.first().map(|row| column(row, 0)).transpose()?
            }
        };
        self.rely_on(source, || (Span::only(key), value.iter().map(|value| (key.to_vec(), value.clone())).collect()));
        Ok(value)
    }

    /// None if the database had better be asked. In most tables, a commit looks for a row to make sure that it is new.
    fn guess(&self, source: Source, key: &[u8]) -> Option<Option<Vec<u8>>> {
        let known = locked(&self.replica.known).get(source, key).cloned();
        let is_expected =
            matches!(source, Source::Table(Table::Records | Table::Streams | Table::Tree) | Source::LastStream);
        (known.is_some() || !is_expected).then_some(known)
    }

    /// Notes what a span was taken to have, for the commit to check. Records need no check, since none is replaced.
    fn rely_on(&self, source: Source, read: impl FnOnce() -> (Span, Vec<Row>)) {
        if let Some(guesses) = self.guesses.as_ref().filter(|_| source != RECORDS) {
            let (span, rows) = read();
            guesses.borrow_mut().add(source, span, rows);
        }
    }

    /// As [`Snapshot::scan`], without the held writes.
    fn stored(&self, table: Table, span: &Span, order: ScanOrder, limit: usize) -> Result<Vec<Row>> {
        let source = Source::Table(table);
        let rows: Vec<_> = if self.guesses.is_some() && source != RECORDS && order == ScanOrder::Ascending {
            locked(&self.replica.known).rows(source, span).take(limit).collect()
        } else {
            let name = table.name();
            let keyword = if order == ScanOrder::Ascending { "ASC" } else { "DESC" };
            let most = i64::try_from(limit).unwrap_or(i64::MAX);
            let sql =
                format!("SELECT key, value FROM {name} WHERE key >= $1 AND key < $2 ORDER BY key {keyword} LIMIT $3");
            self.query(&sql, &[&span.first, &span.past, &most])?.iter().map(row).collect::<Result<_>>()?
        };
        self.rely_on(source, || {
            let seen = match (rows.last().filter(|_| rows.len() == limit), order) {
                (None, _) => span.clone(),
                (Some((last, _)), ScanOrder::Ascending) => Span { past: after(last), ..span.clone() },
                (Some((last, _)), ScanOrder::Descending) => Span { first: last.clone(), ..span.clone() },
            };
            (seen, rows.clone())
        });
        Ok(rows)
    }
}

impl Snapshot for SqlTables {
    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.send_sums(table)?;
        self.value(Source::Table(table), key)
    }

    fn scan(&self, table: Table, span: KeyRange, order: ScanOrder, limit: usize) -> Result<Vec<Row>> {
        self.send_sums(table)?;
        let span = Span::of(span);
        let held = self.held.borrow();
        let held = held.rows.get(&Source::Table(table)).into_iter().flat_map(|it| it.range::<[u8], _>(span.bounds()));
        let removed = held.clone().filter(|(_, value)| value.is_none()).count();
        let stored = self.stored(table, &span, order, limit.saturating_add(removed))?;
        let mut rows: Rows = stored.into_iter().map(|(key, value)| (key, Some(value))).collect();
        rows.extend(held.map(|(key, value)| (key.clone(), value.clone())));
        Ok(order.over(rows.into_iter()).filter_map(|(key, value)| Some((key, value?))).take(limit).collect())
    }

    fn rows_under(&self, table: Table, hashes: &[Name]) -> Result<Vec<Row>> {
        self.stop_guessing()?;
        let firsts: Vec<_> = hashes.iter().map(|hash| hash.to_vec()).collect();
        // OFFSET keeps the planner from making it a join, which might read the whole table.
        let sql = format!(
            "SELECT found.* FROM unnest($1) AS hash, LATERAL (
                SELECT key, value FROM {} WHERE key >= hash AND key < hash || $2 OFFSET 0) AS found",
            table.name()
        );
        self.query(&sql, &[&firsts, &Span::all().past])?.iter().map(row).collect()
    }

    fn last_record(&self) -> Result<Option<Vec<u8>>> {
        let held = self.held.borrow().rows.get(&RECORDS).and_then(|rows| rows.keys().next_back().cloned());
        Ok(self.value(Source::Head, &[])?.max(held))
    }

    fn count(&self, table: Table) -> Result<u64> {
        self.stop_guessing()?;
        let rows = self.query(&format!("SELECT count(*) FROM {}", table.name()), &[])?;
        rows.first().map_or(Ok(0), |row| column(row, 0).map(i64::cast_unsigned))
    }

    fn record_starts(&self, positions: Range<u64>, length: usize) -> Result<Vec<Vec<u8>>> {
        let sql = format!("SELECT key, substring(value FOR {length}) FROM records WHERE key >= $1 AND key < $2");
        let stored = self.query(&sql, &[&key(positions.start), &key(positions.end)])?;
        let stored = stored.iter().map(row).collect::<Result<BTreeMap<_, _>>>()?;
        let held = self.held.borrow();
        let start = |key: Vec<u8>| {
            let held = held.rows.get(&RECORDS).and_then(|rows| rows.get(&key));
            let record = held.map_or(stored.get(&key), Option::as_ref);
            record.map(|record| record[..length.min(record.len())].to_vec()).unwrap_or_default()
        };
        Ok(positions.map(key).map(start).collect())
    }

    fn expect(&self, hint: Hint) -> Result<()> {
        self.read_ahead(hint)
    }

    fn lease(&self, stream: u64) -> Result<Option<Lease>> {
        Ok(self.value(Source::Leases, &key(stream))?.as_deref().and_then(source::lease))
    }

    fn stored_key(&self, stream: u64) -> Option<Vec<u8>> {
        self.ahead.borrow().stored_key(stream)
    }
}
