//! How a content is put together from new bytes and from spans of its conversation's earlier contents.
//!
//! A recipe is stored as a raw Deflate stream of the following, with each number in LEB128:
//!
//! 1. The number of spans.
//! 2. For each span, twice its length, plus 1 if it is a copy. Any other span is the next of the new bytes. A copy goes
//!    on with how many records back its source is, and the source's index among that record's contents. Then comes
//!    twice the distance from where the last copy ended, plus 1 if that is backwards.
//! 3. The new bytes.

use std::{
    io::{self, Read, Write},
    ops::Range,
};

use flate2::{Compression, bufread::DeflateDecoder, write::DeflateEncoder};

use crate::{format::body::MAX_BYTES, store::Fields};

/// A content's record, and its place among the contents which that names. Earlier contents sort first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ContentId {
    pub seq: u64,
    pub index: u32,
}

#[derive(Default)]
pub struct Recipe {
    spans: Vec<Span>,
    new: Vec<u8>,
}

struct Span {
    /// Where it is in the content.
    place: Range<usize>,
    /// None for the recipe's own new bytes.
    source: Option<ContentId>,
    from: usize,
}

/// Some bytes of a content that are wanted at `to` in the text being read.
pub struct Wanted {
    pub bytes: Range<usize>,
    pub to: usize,
}

impl Wanted {
    pub fn copy(&self, source: &[u8], text: &mut [u8]) -> Option<()> {
        text.get_mut(self.to..)?.get_mut(..self.bytes.len())?.copy_from_slice(source.get(self.bytes.clone())?);
        Some(())
    }
}

impl Recipe {
    pub fn length(&self) -> usize {
        self.spans.last().map_or(0, |last| last.place.end)
    }

    pub fn add_new(&mut self, bytes: &[u8]) {
        self.add(None, self.new.len(), bytes.len());
        self.new.extend_from_slice(bytes);
    }

    pub fn add_copy(&mut self, source: ContentId, from: usize, length: usize) {
        self.add(Some(source), from, length);
    }

    fn add(&mut self, source: Option<ContentId>, from: usize, length: usize) {
        let start = self.length();
        self.spans.extend((length > 0).then_some(Span { place: start..start + length, source, from }));
    }

    /// Copies the wanted bytes that are new here into `text`, and passes on those that earlier contents have.
    pub fn supply(&self, wanted: &Wanted, text: &mut [u8], mut pass_on: impl FnMut(ContentId, Wanted)) -> Option<()> {
        let Range { start, end } = wanted.bytes;
        (end <= self.length()).then_some(())?;
        let first = self.spans.partition_point(|span| span.place.end <= start);
        for span in self.spans[first..].iter().take_while(|span| span.place.start < end) {
            let shared = start.max(span.place.start)..end.min(span.place.end);
            let from = span.from + (shared.start - span.place.start);
            let piece = Wanted { bytes: from..from + shared.len(), to: wanted.to + (shared.start - start) };
            match span.source {
                Some(earlier) => pass_on(earlier, piece),
                None => piece.copy(&self.new, text)?,
            }
        }
        Some(())
    }

    /// The stored form, for the content `id`. Deflate also wins back the third that base64 adds to a file.
    pub fn pack(&self, id: ContentId) -> io::Result<Vec<u8>> {
        let mut spans = Vec::new();
        let mut reached = 0;
        put_number(&mut spans, self.spans.len() as u64);
        for Span { place, source, from } in &self.spans {
            put_number(&mut spans, (place.len() as u64) << 1 | u64::from(source.is_some()));
            if let Some(source) = source {
                let jump = (from.abs_diff(reached) as u64) << 1 | u64::from(*from < reached);
                [id.seq - source.seq, source.index.into(), jump].into_iter().for_each(|it| put_number(&mut spans, it));
                reached = from + place.len();
            }
        }
        let mut packed = DeflateEncoder::new(Vec::new(), Compression::fast());
        packed.write_all(&spans)?;
        packed.write_all(&self.new)?;
        packed.finish()
    }

    /// None if it is malformed, or draws on a content that is not earlier than `id`.
    pub fn unpack(id: ContentId, packed: &[u8]) -> Option<Self> {
        let mut bytes = Vec::new();
        DeflateDecoder::new(packed).take(2 * MAX_BYTES as u64).read_to_end(&mut bytes).ok()?;
        let mut fields = Fields(&bytes);
        let mut recipe = Self::default();
        let mut new = 0;
        let mut reached = 0_usize;
        for _ in 0..take_number(&mut fields)? {
            let (length, is_copy) = take_flagged(&mut fields)?;
            if is_copy {
                let seq = id.seq.checked_sub(take_number(&mut fields)?)?;
                let source = ContentId { seq, index: take_number(&mut fields)?.try_into().ok()? };
                let (jump, is_back) = take_flagged(&mut fields)?;
                let from = if is_back { reached.checked_sub(jump)? } else { reached + jump };
                reached = from + length;
                (source < id && reached <= MAX_BYTES).then(|| recipe.add_copy(source, from, length))?;
            } else {
                recipe.add(None, new, length);
                new += length;
            }
            (recipe.length() <= MAX_BYTES).then_some(())?;
        }
        let spans = (fields.0.len() == new).then(|| bytes.len() - new)?;
        bytes.drain(..spans);
        Some(Self { new: bytes, ..recipe })
    }
}

/// LEB128.
fn put_number(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

fn take_number(fields: &mut Fields) -> Option<u64> {
    let length = fields.0.iter().take(9).position(|byte| *byte < 0x80)? + 1;
    Some(fields.slice(length as u32)?.iter().rfold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
}

/// A count of bytes, and the flag in the bit below it.
fn take_flagged(fields: &mut Fields) -> Option<(usize, bool)> {
    let number = take_number(fields)?;
    Some((usize::try_from(number >> 1).ok().filter(|count| *count <= MAX_BYTES)?, number & 1 == 1))
}
