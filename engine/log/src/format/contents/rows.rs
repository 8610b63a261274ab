//! A content as rows of [`Table::Contents`]: its packed recipe in whole pages, and a head with what is left over.
//!
//! redb rounds a larger row up to a power of two, and so could double a file. A conversation's heads sort together,
//! apart from its pages, so they fill pages too and can be read without the rest.
//!
//! A head's key is `stream ‖ 0 ‖ seq ‖ index`, and a page's is `stream ‖ 1 ‖ seq ‖ index ‖ number`. The index and the
//! number have 4 bytes. A head holds the kind (1 byte: parts 0, inputs 1, bodies 2), the text's length (4), four hashes
//! by which a writer recognises it in a later text (8 each), the number of pages (4), and the recipe's last bytes.
//!
//! Each value is a nonce of 24 bytes, then XChaCha20-Poly1305 under the conversation's key, with the row's key as
//! associated data. So contents can be verified only with the keys, and nothing is shared between conversations.

use std::ops::Bound;

use chacha20poly1305::{
    KeyInit, XChaCha20Poly1305,
    aead::{Aead, Payload},
};

use super::{delta::Sketch, recipe::ContentId};
use crate::{
    error::{LogError, Result},
    format::Key,
    store::{Fields, KeyRange, Row, Table, Transaction},
};

/// With its seal and its key, one fills a page of redb, and two fill a page of PostgreSQL.
const PAGE_BYTES: usize = 3976;
/// The most that fits beside a head's own fields in the same room.
const LEFT_OVER_BYTES: usize = PAGE_BYTES - 41;
const ROWS_AT_ONCE: usize = 512;
const HEADS: u8 = 0;
const PAGES: u8 = 1;

/// Gives up to so many rows of [`Table::Contents`], in order.
pub type Scan<'a> = &'a dyn Fn(KeyRange, usize) -> Result<Vec<Row>>;

/// What a writer needs to know of a content in order to choose it as a base.
#[derive(Clone, Copy, Debug)]
pub struct Summary {
    pub id: ContentId,
    /// Tells parts, inputs and bodies apart.
    pub role: u8,
    pub length: u32,
    pub sketch: Sketch,
}

pub(super) struct Head {
    summary: Summary,
    pages: u32,
    left_over: Vec<u8>,
}

/// One conversation's rows.
#[derive(Clone)]
pub struct ContentRows {
    pub stream: u64,
    pub key: Key,
}

impl ContentRows {
    pub fn put(&self, tables: &mut dyn Transaction, summary: &Summary, packed: &[u8]) -> Result<()> {
        let left_over = Some(packed.len() % PAGE_BYTES).filter(|length| *length <= LEFT_OVER_BYTES).unwrap_or(0);
        let (paged, left_over) = packed.split_at(packed.len() - left_over);
        let pages = paged.chunks(PAGE_BYTES);
        let count = (pages.len() as u32).to_be_bytes();
        let sketch = summary.sketch.map(u64::to_be_bytes);
        let head = [&[summary.role][..], &summary.length.to_be_bytes(), sketch.as_flattened(), &count, left_over];
        self.put_sealed(tables, &self.row_key(HEADS, summary.id), &head.concat())?;
        pages.zip(0..).try_for_each(|(page, number)| self.put_sealed(tables, &self.page_key(summary.id, number), page))
    }

    /// The contents of the records up to `last`, oldest first, apart from any that are damaged.
    pub fn summaries(&self, scan: Scan, last: u64) -> Result<Vec<Summary>> {
        Ok(self.sealed_heads(scan, 0, last)?.iter().filter_map(|row| Some(self.head(row)?.summary)).collect())
    }

    /// The sealed heads of the records from `first` to `last`.
    pub(super) fn sealed_heads(&self, scan: Scan, first: u64, last: u64) -> Result<Vec<Row>> {
        let start = self.row_key(HEADS, ContentId { seq: first, index: 0 });
        between(scan, start, &self.row_key(HEADS, ContentId { seq: last, index: u32::MAX }))
    }

    /// The head of `id`, if it is among these and is as it was written.
    pub(super) fn head_among(&self, heads: &[Row], id: ContentId) -> Option<Head> {
        let wanted = self.row_key(HEADS, id);
        self.head(&heads[heads.binary_search_by(|(key, _)| key.cmp(&wanted)).ok()?])
    }

    fn head(&self, row: &Row) -> Option<Head> {
        let mut key = Fields(row.0.get(9..)?);
        let id = ContentId { seq: key.number()?, index: key.length()? };
        let clear = self.unseal(row)?;
        let mut fields = Fields(&clear);
        let role = fields.byte()?;
        let length = fields.length()?;
        let sketch = [fields.number()?, fields.number()?, fields.number()?, fields.number()?];
        let pages = fields.length()?;
        Some(Head { summary: Summary { id, role, length, sketch }, pages, left_over: fields.0.to_vec() })
    }

    /// The packed recipe, unless a page is missing or is not as it was written.
    pub(super) fn packed(&self, scan: Scan, head: Head) -> Result<Option<Vec<u8>>> {
        let Some(last) = head.pages.checked_sub(1) else { return Ok(Some(head.left_over)) };
        let id = head.summary.id;
        let rows = between(scan, self.page_key(id, 0), &self.page_key(id, last))?;
        let pages = rows.into_iter().map(|row| self.unseal(&row)).chain([Some(head.left_over)]);
        let pages: Option<Vec<_>> = pages.collect();
        Ok(pages.filter(|pages| pages.len() - 1 == head.pages as usize).map(|pages| pages.concat()))
    }

    fn row_key(&self, kind: u8, id: ContentId) -> Vec<u8> {
        [&prefix(self.stream, kind, id.seq)[..], &id.index.to_be_bytes()].concat()
    }

    fn page_key(&self, id: ContentId, number: u32) -> Vec<u8> {
        [&self.row_key(PAGES, id)[..], &number.to_be_bytes()].concat()
    }

    /// The nonce is a keyed hash of the row, so no two rows share one, even when a restored log reuses a row's key.
    fn put_sealed(&self, tables: &mut dyn Transaction, key: &[u8], clear: &[u8]) -> Result<()> {
        let mut nonce = [0; 24];
        let mut hasher = blake3::Hasher::new_keyed(self.key.bytes());
        hasher.update(b"content").update(key).update(clear).finalize_xof().fill(&mut nonce);
        let sealed = self.cipher().encrypt(&nonce.into(), Payload { msg: clear, aad: key });
        let sealed = sealed.map_err(|_| LogError::Unstorable("it is too large to seal"))?;
        tables.put(Table::Contents, key, &[&nonce[..], &sealed].concat())
    }

    fn unseal(&self, (key, value): &Row) -> Option<Vec<u8>> {
        let (nonce, sealed) = value.split_first_chunk::<24>()?;
        self.cipher().decrypt(nonce.into(), Payload { msg: sealed, aad: key }).ok()
    }

    fn cipher(&self) -> XChaCha20Poly1305 {
        XChaCha20Poly1305::new(self.key.bytes().into())
    }
}

/// What the keys of one record's heads, and of its pages, start with.
pub(super) fn prefixes(stream: u64, seq: u64) -> [Vec<u8>; 2] {
    [HEADS, PAGES].map(|kind| prefix(stream, kind, seq))
}

fn prefix(stream: u64, kind: u8, seq: u64) -> Vec<u8> {
    [&stream.to_be_bytes()[..], &[kind], &seq.to_be_bytes()].concat()
}

fn between(scan: Scan, first: Vec<u8>, last: &[u8]) -> Result<Vec<Row>> {
    let mut rows = Vec::<Row>::new();
    loop {
        let start = rows.last().map_or(Bound::Included(&first[..]), |(key, _)| Bound::Excluded(&key[..]));
        let more = scan((start, Bound::Included(last)), ROWS_AT_ONCE)?;
        let is_all = more.len() < ROWS_AT_ONCE || more.last().is_some_and(|(key, _)| key == last);
        rows.extend(more);
        if is_all {
            return Ok(rows);
        }
    }
}
