//! The rows that a replica has lately read or written, from which its next commit is worked out.
//!
//! None of it is trusted. The commit checks each row that it used, so a stale or missing one only costs time.

use std::collections::BTreeMap;

use super::source::{Source, Span};
use crate::store::Row;

/// Beyond this, all is forgotten.
const MOST_BYTES: usize = 8 << 20;
/// About what a row costs beside its key and value.
const ROW_BYTES: usize = 96;

#[derive(Default)]
pub(super) struct Known {
    rows: BTreeMap<Source, BTreeMap<Vec<u8>, Vec<u8>>>,
    bytes: usize,
}

impl Known {
    pub fn get(&self, source: Source, key: &[u8]) -> Option<&Vec<u8>> {
        self.rows.get(&source)?.get(key)
    }

    pub fn rows(&self, source: Source, span: &Span) -> impl Iterator<Item = Row> {
        let rows = self.rows.get(&source).map(|rows| rows.range::<[u8], _>(span.bounds()));
        rows.into_iter().flatten().map(|(key, value)| (key.clone(), value.clone()))
    }

    /// The position of the last record, unless that is unknown or there is none.
    pub fn head(&self) -> Option<u64> {
        self.get(Source::Head, &[])?.first_chunk().copied().map(u64::from_be_bytes)
    }

    pub fn set(&mut self, source: Source, key: Vec<u8>, value: Option<Vec<u8>>) {
        let size = |value: &Vec<u8>| ROW_BYTES + key.len() + value.len();
        let rows = self.rows.entry(source).or_default();
        self.bytes -= rows.remove(&key).as_ref().map_or(0, size);
        self.bytes += value.as_ref().map_or(0, size);
        rows.extend(value.map(|value| (key, value)));
    }

    /// Takes `rows` to be all that `span` has.
    pub fn learn(&mut self, source: Source, span: &Span, rows: Vec<Row>) {
        let stale: Vec<_> = self.rows(source, span).collect();
        stale.into_iter().for_each(|(key, _)| self.set(source, key, None));
        rows.into_iter().for_each(|(key, value)| self.set(source, key, Some(value)));
    }

    pub fn trim(&mut self) {
        if self.bytes > MOST_BYTES {
            // With no head, the next commit begins by fetching the rows that every commit reads.
            *self = Self::default();
        }
    }
}
