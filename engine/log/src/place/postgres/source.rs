//! Everything that a commit reads, as ordered rows of bytes. One statement can then fetch or check any number of them.

use std::{collections::BTreeMap, ops::Bound, sync::Mutex};

use super::{connection::column, known::Known, params::Bindings};
use crate::{
    error::{LogError, Result},
    store::{Fields, KeyRange, Lease, Row, Table},
};

/// A check fetches this many more rows of a span than it expects, so that a wrong guess can be put right.
const MARGIN: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Source {
    Table(Table),
    /// By stream. See [`lease`].
    Leases,
    /// One row with an empty key: the key of the last record, if there is one.
    Head,
    /// One row with an empty key: the last stream that was given a key.
    LastStream,
}

/// What one replica's statements share.
pub(super) struct Replica {
    pub id: i64,
    pub schema: String,
    /// The keys' schema, unless that is in another database.
    pub key_schema: Option<String>,
    pub known: Mutex<Known>,
}

impl Replica {
    /// A relation with the columns `key` and `value`.
    pub fn relation(&self, source: Source) -> String {
        match source {
            Source::Table(table) => table.name().to_owned(),
            Source::Leases => format!(
                "(SELECT stream AS key, int8send(epoch) || boolsend(replica = {}) || boolsend(EXISTS (
                    SELECT FROM replicas WHERE id = replica AND expires > statement_timestamp())) AS value
                FROM leases) AS leases",
                self.id
            ),
            Source::Head => {
                "(SELECT ''::bytea AS key, key AS value FROM records ORDER BY 2 DESC LIMIT 1) AS head".to_owned()
            }
            // A ledger in another database may share these keys, and does not take our lock.
            Source::LastStream => format!(
                "(SELECT ''::bytea AS key, int8send(last_stream) AS value FROM {} FOR UPDATE) AS secrets",
                self.key_table("secrets")
            ),
        }
    }

    pub fn key_table(&self, name: &str) -> String {
        format!("\"{}\".{name}", self.key_schema.as_deref().unwrap_or_default())
    }
}

/// Reads a row of [`Source::Leases`].
pub(super) fn lease(value: &[u8]) -> Option<Lease> {
    let mut fields = Fields(value);
    Some(Lease { epoch: fields.number()?, ours: fields.byte()? == 1, live: fields.byte()? == 1 })
}

/// The row of a lease that we hold.
pub(super) fn our_lease(epoch: u64) -> Vec<u8> {
    [&epoch.to_be_bytes()[..], &[1, 1]].concat()
}

pub(super) fn key(number: u64) -> Vec<u8> {
    number.to_be_bytes().to_vec()
}

/// The keys from `first` up to `past`, which is left out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Span {
    pub first: Vec<u8>,
    pub past: Vec<u8>,
}

impl Span {
    pub fn of((start, end): KeyRange) -> Self {
        let first = match start {
            Bound::Included(key) => key.to_vec(),
            Bound::Excluded(key) => after(key),
            Bound::Unbounded => Vec::new(),
        };
        let past = match end {
            Bound::Included(key) => after(key),
            Bound::Excluded(key) => key.to_vec(),
            Bound::Unbounded => vec![u8::MAX; 128],
        };
        Self { past: past.max(first.clone()), first }
    }

    pub fn only(key: &[u8]) -> Self {
        Self { first: key.to_vec(), past: after(key) }
    }

    pub fn all() -> Self {
        Self::of((Bound::Unbounded, Bound::Unbounded))
    }

    pub fn bounds(&self) -> KeyRange<'_> {
        (Bound::Included(&self.first), Bound::Excluded(&self.past))
    }
}

/// The least key that is greater.
pub(super) fn after(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

/// Spans, each with all the rows that are believed to be in it.
#[derive(Default)]
pub(super) struct Reads(BTreeMap<Source, Vec<(Span, Vec<Row>)>>);

impl Reads {
    pub fn add(&mut self, source: Source, span: Span, rows: Vec<Row>) {
        let reads = self.0.entry(source).or_default();
        let read = (span, rows);
        // Some rows are read for each record of a commit.
        if reads.last() != Some(&read) {
            reads.push(read);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A query for the rows that are there, as `key`, `value` and the `number` of their span, counted from 1.
    pub fn query(&self, replica: &Replica, bindings: &mut Bindings) -> String {
        let mut before = 0;
        let queries = self.0.iter().map(|(source, reads)| {
            let relation = replica.relation(*source);
            let firsts = bindings.add(reads.iter().map(|(span, _)| span.first.clone()).collect::<Vec<_>>());
            let pasts = bindings.add(reads.iter().map(|(span, _)| span.past.clone()).collect::<Vec<_>>());
            let limits = bindings.add(reads.iter().map(|(_, rows)| (rows.len() + MARGIN) as i64).collect::<Vec<_>>());
            let offset = bindings.add(before);
            before += reads.len() as i64;
            format!(
                "SELECT key, value, {offset} + place AS number
                FROM unnest({firsts}, {pasts}, {limits}) WITH ORDINALITY AS span (least_key, past, most, place), LATERAL (
                    SELECT key, value FROM {relation} WHERE key >= least_key AND key < past ORDER BY key LIMIT most
                ) AS found"
            )
        });
        queries.collect::<Vec<_>>().join(" UNION ALL ")
    }

    /// A condition that holds if each span has just the rows that it is believed to have.
    pub fn condition(&self, replica: &Replica, bindings: &mut Bindings) -> String {
        if self.is_empty() {
            return "true".to_owned();
        }
        let mut lines = Vec::new();
        for (number, (_, rows)) in (1_u64..).zip(self.0.values().flatten()) {
            let line = |(key, value): &Row| [&number.to_be_bytes()[..], &key_length(key), key, value].concat();
            lines.extend(rows.iter().map(line));
        }
        lines.sort_unstable();
        format!(
            "ARRAY(SELECT int8send(number) || int8send(length(key)) || key || value FROM ({}) AS lines ORDER BY 1) = {}",
            self.query(replica, bindings),
            bindings.add(lines)
        )
    }

    /// Puts what [`Self::query`] gave in the place of what was believed.
    pub fn correct(self, found: &[tokio_postgres::Row]) -> Result<Vec<(Source, Span, Vec<Row>)>> {
        let spans = self.0.into_iter().flat_map(|(source, reads)| reads.into_iter().map(move |it| (source, it.0)));
        let mut reads: Vec<_> = spans.map(|(source, span)| (source, span, Vec::new())).collect();
        for found in found {
            let read = usize::try_from(column::<i64>(found, 2)? - 1).ok().and_then(|index| reads.get_mut(index));
            read.ok_or_else(|| LogError::io("use PostgreSQL", "it gave a row that was not asked for"))?
                .2
                .push(row(found)?);
        }
        Ok(reads)
    }
}

fn key_length(key: &[u8]) -> [u8; 8] {
    (key.len() as u64).to_be_bytes()
}

pub(super) fn row(row: &tokio_postgres::Row) -> Result<Row> {
    Ok((column(row, 0)?, column(row, 1)?))
}
