//! Looks for needles in a text and in everything that it decodes to.

use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::{
    decode::{Decoder, Emit},
    fold::{self, Folded, SEAM},
    needle::{Fit, Needle},
};

/// How many layers are peeled off. The bounds keep the work linear in the text.
const ALL_LAYERS: Layers = Layers { escapes: 4, encodings: 3 };

#[derive(Clone, Copy)]
struct Layers {
    escapes: u8,
    encodings: u8,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Only what is there counts, so spans are left empty.
    Find,
    /// Doubtful needles count too.
    Mask,
}

/// A value's leaf, spelled in this span of the text.
pub(super) struct Hit {
    pub leaf: usize,
    pub span: Range<usize>,
    /// Whether it is a short value with no label, which may well be chance.
    pub by_chance: bool,
}

#[derive(Clone)]
pub(super) struct Search {
    folded: Needles,
    literal: Needles,
}

#[derive(Clone)]
struct Needles {
    list: Vec<Needle>,
    /// None if there are no needles, or gigabytes of them.
    automaton: Option<AhoCorasick>,
}

impl Needles {
    fn new(list: Vec<Needle>) -> Self {
        // A finder is built for one message, so the automaton that is quickest to build is the quickest overall.
        let mut builder = AhoCorasick::builder();
        builder.kind(Some(AhoCorasickKind::NoncontiguousNFA)).dense_depth(1).prefilter(false);
        let build = || builder.build(list.iter().map(|needle| &needle.key)).ok();
        Self { automaton: if list.is_empty() { None } else { build() }, list }
    }

    fn occurrences(&self, text: &[u8], mut visit: impl FnMut(&Needle, Range<usize>)) {
        match &self.automaton {
            Some(automaton) => {
                automaton
                    .find_overlapping_iter(text)
                    .for_each(|found| visit(&self.list[found.pattern()], found.range()));
            }
            None => self.list.iter().for_each(|needle| {
                let found = text.windows(needle.key.len()).enumerate().filter(|(_, window)| *window == needle.key);
                found.for_each(|(at, window)| visit(needle, at..at + window.len()));
            }),
        }
    }
}

impl Search {
    pub fn new(needles: Vec<Needle>) -> Self {
        let (literal, folded) = needles.into_iter().partition(|needle| needle.fit == Fit::Literal);
        Self { folded: Needles::new(folded), literal: Needles::new(literal) }
    }

    pub fn add_literals(&mut self, mut needles: Vec<Needle>) {
        needles.append(&mut self.literal.list);
        needles.sort_unstable_by(|a, b| (&a.key, a.fit).cmp(&(&b.key, b.fit)));
        needles.dedup_by(|a, b| (&a.key, a.fit, a.leaf) == (&b.key, b.fit, b.leaf));
        self.literal = Needles::new(needles);
    }

    pub fn run(&self, text: &[u8], purpose: Purpose) -> Vec<Hit> {
        let mut hits = self.peel(text, purpose, ALL_LAYERS);
        hits.extend(self.through(Decoder::TextFields, text, purpose, ALL_LAYERS).into_iter().flatten());
        hits
    }

    fn peel(&self, text: &[u8], purpose: Purpose, left: Layers) -> Vec<Hit> {
        let mut hits = self.as_written(text, purpose);
        // Unescaping leaves encoded runs whole, so they are decoded once, after the last escape is gone.
        let escapes = left.escapes.checked_sub(1);
        let unescaped =
            escapes.and_then(|escapes| self.through(Decoder::Escapes, text, purpose, Layers { escapes, ..left }));
        if let Some(unescaped) = unescaped {
            hits.extend(unescaped);
        } else if let Some(encodings) = left.encodings.checked_sub(1) {
            let decoded =
                Decoder::ENCODINGS.map(|decoder| self.through(decoder, text, purpose, Layers { encodings, ..left }));
            hits.extend(decoded.into_iter().flatten().flatten());
        }
        hits
    }

    /// None if the decoder has nothing to do.
    fn through(&self, decoder: Decoder, text: &[u8], purpose: Purpose, left: Layers) -> Option<Vec<Hit>> {
        let decoded = decoder.decode(text)?;
        let mut hits = self.peel(&decoded, purpose, left);
        if purpose == Purpose::Mask {
            hits = hits.iter().flat_map(|hit| split_at_seams(hit, &decoded)).collect();
            trace(&mut hits, |emit| decoder.run(text, emit));
        }
        Some(hits)
    }

    fn as_written(&self, text: &[u8], purpose: Purpose) -> Vec<Hit> {
        let (folded, mut hits) = (Folded::new(text), Vec::new());
        let note = |hits: &mut Vec<Hit>, needle: &Needle, span: Range<usize>| match (purpose, hits.last_mut()) {
            (Purpose::Find, _) if needle.doubtful => {}
            (Purpose::Find, Some(last)) if last.leaf == needle.leaf => {}
            (Purpose::Find, _) => hits.push(Hit { leaf: needle.leaf, span: 0..0, by_chance: false }),
            // A value such as 000000000 overlaps itself at every byte of a run of zeros.
            (Purpose::Mask, Some(last)) if !last.by_chance && last.span.contains(&span.start) => {
                last.span.end = last.span.end.max(span.end);
            }
            (Purpose::Mask, _) => {
                hits.push(Hit {
                    leaf: needle.leaf,
                    span,
                    by_chance: needle.doubtful && matches!(needle.fit, Fit::Alone | Fit::Chunk { .. }),
                });
            }
        };
        self.folded.occurrences(&folded.key, |needle, found| {
            if let Some(span) = needle.accept(&folded, found) {
                note(&mut hits, needle, span);
            }
        });
        if purpose == Purpose::Mask {
            trace(&mut hits, |emit| fold::key_sources(text, emit));
        }
        self.literal.occurrences(text, |needle, found| {
            if let Some(span) = needle.accept_literal(text, found) {
                note(&mut hits, needle, span);
            }
        });
        hits
    }
}

/// What lay between two pieces of a value is no part of it.
fn split_at_seams<'a>(hit: &'a Hit, text: &'a [u8]) -> impl Iterator<Item = Hit> + 'a {
    let mut start = hit.span.start;
    text[hit.span.clone()].split(|&byte| byte == SEAM).filter_map(move |piece| {
        let span = start..start + piece.len();
        start = span.end + 1;
        (!span.is_empty()).then_some(Hit { span, ..*hit })
    })
}

/// Turns spans of a decoder's output into spans of its input. Running it again spares a map of every byte.
fn trace(hits: &mut [Hit], run: impl FnOnce(Emit<'_>)) {
    if hits.is_empty() {
        return;
    }
    let ends = hits
        .iter()
        .enumerate()
        .flat_map(|(index, hit)| [(hit.span.start, index, true), (hit.span.end - 1, index, false)]);
    let mut ends: Vec<_> = ends.collect();
    ends.sort_unstable();
    let (mut ends, mut written) = (ends.into_iter().peekable(), 0);
    run(&mut |bytes, source| {
        written += bytes.len();
        while let Some((_, index, is_start)) = ends.next_if(|(at, ..)| *at < written) {
            let span = &mut hits[index].span;
            if is_start {
                span.start = source.start;
            } else {
                span.end = source.end;
            }
        }
    });
}
