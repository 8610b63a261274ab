//! Finds respellings of a value that the caller can recognise, but does not have.

use std::ops::Range;

use crate::{
    decode::Decoder,
    fold::{self, Folded, Gap},
    search::{Hit, trace_to_source},
};

/// How many layers of escapes are taken off.
const ESCAPES: u8 = 3;

/// The spans of `text` that spell a value in any case, with any punctuation and under any escapes.
///
/// `recognise` is shown the [`key`](crate::key) of a text, and says where in it the key of a value is. A value counts
/// only where it starts and ends with a word or a number.
pub fn respelled(text: &str, recognise: &impl Fn(&[u8]) -> Vec<Range<usize>>) -> Vec<Range<usize>> {
    peel(text.as_bytes(), recognise, ESCAPES).into_iter().map(|hit| hit.span).collect()
}

fn peel(text: &[u8], recognise: &impl Fn(&[u8]) -> Vec<Range<usize>>, escapes: u8) -> Vec<Hit> {
    let mut spans = recognise(&fold::key(text));
    if !spans.is_empty() {
        let folded = Folded::new(text);
        spans.retain(|span| folded.gap(span.start) > Gap::None && folded.gap(span.end) > Gap::None);
    }
    let mut hits: Vec<_> = spans.into_iter().map(|span| Hit { leaf: 0, span, by_chance: false }).collect();
    trace_to_source(&mut hits, |emit| fold::key_sources(text, emit));
    if let Some(unescaped) = Decoder::Escapes.decode(text).filter(|_| escapes > 0) {
        let mut inner = peel(&unescaped, recognise, escapes - 1);
        trace_to_source(&mut inner, |emit| Decoder::Escapes.run(text, emit));
        hits.extend(inner);
    }
    hits
}
