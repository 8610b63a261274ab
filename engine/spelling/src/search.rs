//! Looks for needles in a text and in everything that it decodes to.

use std::{ops::Range, sync::OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use crate::{
    decode::{self, Decoder, Emit},
    fold::{self, Folded, Gap, SEAM},
    needle::{Fit, Needle},
    sift::Sieve,
};

/// How many layers are peeled off. The bounds keep the work linear in the text.
const ALL_LAYERS: Layers = Layers { escapes: 4, encodings: 3 };

/// How many layers of escapes [`respelled`] takes off.
const RESPELLED_ESCAPES: u8 = 3;

/// In a text of this many bytes, the quickest automaton repays the time that it takes to build.
const LONG: usize = 1 << 16;

#[derive(Clone, Copy)]
struct Layers {
    escapes: u8,
    encodings: u8,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// To learn which values are there. Spans are not worked out.
    Find,
    /// To learn where they are. Needles that are only for masking count too.
    Mask,
}

/// A value's leaf, spelled in this span of the text.
pub(crate) struct Hit {
    pub leaf: usize,
    pub span: Range<usize>,
    /// Whether it is a short value with no label, which may well be chance.
    pub by_chance: bool,
}

impl Hit {
    fn moved(self, by: usize) -> Self {
        Self { span: self.span.start + by..self.span.end + by, ..self }
    }
}

#[derive(Clone)]
pub(crate) struct Search {
    folded: Needles,
    literal: Needles,
    sieve: Sieve,
    /// Whether every text counts as a value.
    is_blanket: bool,
}

#[derive(Clone)]
struct Needles {
    /// In the order of their keys.
    list: Vec<Needle>,
    /// The needles that share each key. An automaton takes quadratic time to build from equal keys.
    groups: Vec<Range<usize>>,
    /// None if there are no needles, or gigabytes of them.
    automaton: Option<AhoCorasick>,
    /// The same, for [`LONG`] texts.
    quick: OnceLock<Option<AhoCorasick>>,
}

impl Needles {
    fn new(mut list: Vec<Needle>) -> Self {
        list.sort_by(|a, b| a.key.cmp(&b.key));
        let mut end = 0;
        let groups = list.chunk_by(|a, b| a.key == b.key).map(|group| {
            end += group.len();
            end - group.len()..end
        });
        let mut needles = Self { groups: groups.collect(), list, automaton: None, quick: OnceLock::new() };
        // A finder is built for one message, so the automaton that is quickest to build is the quickest overall.
        let mut builder = AhoCorasick::builder();
        builder.kind(Some(AhoCorasickKind::NoncontiguousNFA)).dense_depth(1).prefilter(false);
        if !needles.list.is_empty() {
            needles.automaton = builder.build(needles.keys()).ok();
        }
        needles
    }

    fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.groups.iter().map(|group| &self.list[group.start].key[..])
    }

    fn automaton_for(&self, text: &[u8]) -> Option<&AhoCorasick> {
        let plain = self.automaton.as_ref()?;
        let build = || AhoCorasick::new(self.keys()).ok();
        if text.len() < LONG { Some(plain) } else { self.quick.get_or_init(build).as_ref().or(Some(plain)) }
    }

    fn may_occur(&self, text: &[u8]) -> bool {
        self.automaton_for(text).map_or(!self.list.is_empty(), |automaton| automaton.is_match(text))
    }

    fn occurrences(&self, text: &[u8], mut visit: impl FnMut(&Needle, Range<usize>)) {
        match self.automaton_for(text) {
            Some(automaton) => {
                for found in automaton.find_overlapping_iter(text) {
                    let group = self.groups[found.pattern()].clone();
                    self.list[group].iter().for_each(|needle| visit(needle, found.range()));
                }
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
        let sieve = Sieve::of(&needles);
        let (literal, folded) = needles.into_iter().partition(|needle| needle.fit == Fit::Literal);
        Self { folded: Needles::new(folded), literal: Needles::new(literal), sieve, is_blanket: false }
    }

    pub fn blanket() -> Self {
        Self { is_blanket: true, ..Self::new(Vec::new()) }
    }

    pub fn add_literals(&mut self, mut needles: Vec<Needle>) {
        needles.append(&mut self.literal.list);
        needles.sort_unstable_by(|a, b| (&a.key, a.fit).cmp(&(&b.key, b.fit)));
        needles.dedup_by(|a, b| (&a.key, a.fit, a.leaf) == (&b.key, b.fit, b.leaf));
        self.literal = Needles::new(needles);
    }

    pub fn run(&self, text: &[u8], purpose: Purpose) -> Vec<Hit> {
        if self.is_blanket {
            return vec![Hit { leaf: 0, span: 0..text.len(), by_chance: false }];
        }
        let mut hits = self.peel(text, purpose, ALL_LAYERS);
        hits.extend(self.search_decoded(Decoder::TextFields, text, purpose, ALL_LAYERS).into_iter().flatten());
        hits
    }

    fn peel(&self, text: &[u8], purpose: Purpose, left: Layers) -> Vec<Hit> {
        let mut hits = self.search_literal(text, purpose);
        if let Some(encodings) = left.encodings.checked_sub(1) {
            for span in decode::utf16_spans(text) {
                let decode = |it| self.search_decoded(it, &text[span.clone()], purpose, Layers { encodings, ..left });
                hits.extend(Decoder::UTF16.into_iter().filter_map(decode).flatten().map(|hit| hit.moved(span.start)));
            }
        }
        for span in self.sieve.stretches(text) {
            let found = self.peel_stretch(&text[span.clone()], purpose, left);
            hits.extend(found.into_iter().map(|hit| hit.moved(span.start)));
        }
        hits
    }

    fn peel_stretch(&self, text: &[u8], purpose: Purpose, left: Layers) -> Vec<Hit> {
        let mut hits = self.search_folded(text, purpose);
        // Unescaping leaves encoded runs whole, so they are decoded once, after the last escape is gone.
        let escapes = left.escapes.checked_sub(1);
        let unescaped = escapes
            .and_then(|escapes| self.search_decoded(Decoder::Escapes, text, purpose, Layers { escapes, ..left }));
        if let Some(unescaped) = unescaped {
            hits.extend(unescaped);
        } else if let Some(encodings) = left.encodings.checked_sub(1) {
            let left = Layers { encodings, ..left };
            hits.extend(Decoder::radixes(text).filter_map(|it| self.search_decoded(it, text, purpose, left)).flatten());
        }
        hits
    }

    /// None if the decoder has nothing to do.
    fn search_decoded(&self, decoder: Decoder, text: &[u8], purpose: Purpose, left: Layers) -> Option<Vec<Hit>> {
        let decoded = decoder.decode(text)?;
        let mut hits = self.peel(&decoded, purpose, left);
        if purpose == Purpose::Mask {
            hits = hits.iter().flat_map(|hit| split_at_seams(hit, &decoded)).collect();
            trace_to_source(&mut hits, |emit| decoder.run(text, emit));
        }
        Some(hits)
    }

    fn search_folded(&self, text: &[u8], purpose: Purpose) -> Vec<Hit> {
        let mut hits = Vec::new();
        if !self.folded.may_occur(&fold::key(text)) {
            return hits;
        }
        let folded = Folded::new(text);
        self.folded.occurrences(&folded.key, |needle, found| {
            if let Some(span) = needle.accept(&folded, found) {
                add_hit(&mut hits, purpose, needle, span);
            }
        });
        if purpose == Purpose::Mask {
            trace_to_source(&mut hits, |emit| fold::key_sources(text, emit));
        }
        hits
    }

    fn search_literal(&self, text: &[u8], purpose: Purpose) -> Vec<Hit> {
        let mut hits = Vec::new();
        self.literal.occurrences(text, |needle, found| {
            if let Some(span) = needle.accept_literal(text, found) {
                add_hit(&mut hits, purpose, needle, span);
            }
        });
        hits
    }
}

fn add_hit(hits: &mut Vec<Hit>, purpose: Purpose, needle: &Needle, span: Range<usize>) {
    match (purpose, hits.last_mut()) {
        (Purpose::Find, _) if needle.mask_only => {}
        (Purpose::Find, Some(last)) if last.leaf == needle.leaf => {}
        (Purpose::Find, _) => hits.push(Hit { leaf: needle.leaf, span: 0..0, by_chance: false }),
        // A value such as 000000000 overlaps itself at every byte of a run of zeros.
        (Purpose::Mask, Some(last)) if !last.by_chance && last.span.contains(&span.start) => {
            last.span.end = last.span.end.max(span.end);
        }
        (Purpose::Mask, _) => {
            let by_chance = needle.mask_only && matches!(needle.fit, Fit::Alone | Fit::Chunk { .. });
            hits.push(Hit { leaf: needle.leaf, span, by_chance });
        }
    }
}

/// Splits a hit, so that what lay between two pieces of a value is not masked with them.
fn split_at_seams<'a>(hit: &'a Hit, text: &'a [u8]) -> impl Iterator<Item = Hit> + 'a {
    let mut start = hit.span.start;
    text[hit.span.clone()].split(|&byte| byte == SEAM).filter_map(move |piece| {
        let span = start..start + piece.len();
        start = span.end + 1;
        (!span.is_empty()).then_some(Hit { span, ..*hit })
    })
}

/// Turns spans of a decoder's output into spans of its input. Running it again spares a map of every byte.
fn trace_to_source(hits: &mut [Hit], run: impl FnOnce(&mut dyn Emit)) {
    if hits.is_empty() {
        return;
    }
    let ends = hits
        .iter()
        .enumerate()
        .flat_map(|(index, hit)| [(hit.span.start, index, true), (hit.span.end - 1, index, false)]);
    let mut ends: Vec<_> = ends.collect();
    ends.sort_unstable();
    let mut ends = ends.into_iter().peekable();
    let mut written = 0;
    run(&mut |bytes: &[u8], source: Range<usize>| {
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

/// The spans of `text` that spell a value in any case, with any punctuation and under any escapes. It is for a value
/// that the caller can recognise, but does not have.
///
/// `recognise` is shown the [`key`](crate::key) of a text, and says where in it the key of a value is. A value counts
/// only where it starts and ends with a word or a number.
pub fn respelled(text: &str, recognise: &impl Fn(&[u8]) -> Vec<Range<usize>>) -> Vec<Range<usize>> {
    respellings(text.as_bytes(), recognise, RESPELLED_ESCAPES).into_iter().map(|hit| hit.span).collect()
}

fn respellings(text: &[u8], recognise: &impl Fn(&[u8]) -> Vec<Range<usize>>, escapes: u8) -> Vec<Hit> {
    let mut spans = recognise(&fold::key(text));
    if !spans.is_empty() {
        let folded = Folded::new(text);
        spans.retain(|span| folded.gap(span.start) > Gap::None && folded.gap(span.end) > Gap::None);
    }
    let mut hits: Vec<_> = spans.into_iter().map(|span| Hit { leaf: 0, span, by_chance: false }).collect();
    trace_to_source(&mut hits, |emit| fold::key_sources(text, emit));
    if let Some(unescaped) = Decoder::Escapes.decode(text).filter(|_| escapes > 0) {
        let mut inner = respellings(&unescaped, recognise, escapes - 1);
        trace_to_source(&mut inner, |emit| Decoder::Escapes.run(text, emit));
        hits.extend(inner);
    }
    hits
}
