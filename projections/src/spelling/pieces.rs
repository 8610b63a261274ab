//! Takes parts and documents apart into the texts that a reader would see, and puts masks back into them.

use std::{borrow::Cow, collections::BTreeMap, ops::Range};

use serde_json::Value;

use super::{MASK, fold::SEAM, search::Hit};
use crate::Part;

/// The protocol's own words, which say nothing about anyone.
const PART_FIELDS: [&str; 7] = ["text", "data", "raw", "url", "filename", "mediaType", "metadata"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Key,
    /// A text part, which may run on into the next.
    Prose,
    String,
    /// A number or a boolean.
    Scalar,
}

/// Keys and leaves, in the order of the document.
#[derive(Default)]
pub(super) struct Pieces<'a>(Vec<(Kind, Cow<'a, str>)>);

/// Some of the pieces, joined.
#[derive(Default)]
pub(super) struct Reading {
    pub text: Vec<u8>,
    /// Each piece's number, kind and place in `text`.
    places: Vec<(usize, Kind, Range<usize>)>,
}

impl<'a> Pieces<'a> {
    /// Also gives the bytes of the files that the parts carry.
    pub fn of_parts(parts: impl IntoIterator<Item = &'a Part>) -> (Self, Vec<Vec<u8>>) {
        let (mut pieces, mut files) = (Self::default(), Vec::new());
        for part in parts {
            let file = part.to_bytes();
            match part.fields() {
                None => pieces.0.extend(part.as_text().map(|text| (Kind::Prose, text.into()))),
                Some(fields) => {
                    for (key, value) in fields.iter().filter(|(key, _)| file.is_none() || *key != "raw") {
                        pieces.0.extend((!PART_FIELDS.contains(&key.as_str())).then(|| (Kind::Key, key.into())));
                        pieces.add(key, value);
                    }
                }
            }
            files.extend(file);
        }
        (pieces, files)
    }

    pub fn of_prose(texts: &[&'a str]) -> Self {
        Self(texts.iter().map(|&text| (Kind::Prose, text.into())).collect())
    }

    pub fn of_json(document: &'a Value) -> Self {
        let mut pieces = Self::default();
        pieces.add("", document);
        pieces
    }

    fn add(&mut self, key: &str, value: &'a Value) {
        match value {
            Value::Null => {}
            Value::String(text) => self.0.push((if key == "text" { Kind::Prose } else { Kind::String }, text.into())),
            Value::Bool(_) | Value::Number(_) => self.0.push((Kind::Scalar, value.to_string().into())),
            Value::Array(items) => items.iter().for_each(|item| self.add("", item)),
            Value::Object(fields) => fields.iter().for_each(|(key, item)| {
                self.0.push((Kind::Key, key.into()));
                self.add(key, item);
            }),
        }
    }

    /// Everything; then the values alone and the text parts alone, where that brings pieces of a value together.
    pub fn readings(&self) -> impl Iterator<Item = Reading> {
        let choices: [fn(Kind) -> bool; 3] = [|_| true, |kind| kind != Kind::Key, |kind| kind == Kind::Prose];
        let mut last_count = None;
        choices.into_iter().filter_map(move |chosen| {
            let count = self.0.iter().filter(|(kind, _)| chosen(*kind)).count();
            let is_new = last_count.replace(count).is_none_or(|last| count > 1 && count < last);
            is_new.then(|| self.join(chosen))
        })
    }

    fn join(&self, chosen: fn(Kind) -> bool) -> Reading {
        let mut reading = Reading::default();
        for (number, (kind, text)) in self.0.iter().enumerate().filter(|(_, (kind, _))| chosen(*kind)) {
            let joint =
                |(_, last, _): &(_, Kind, _)| if (*last, *kind) == (Kind::Prose, Kind::Prose) { SEAM } else { b'"' };
            reading.text.extend(reading.places.last().map(joint));
            let start = reading.text.len();
            reading.text.extend_from_slice(text.as_bytes());
            reading.places.push((number, *kind, start..reading.text.len()));
        }
        reading
    }
}

impl Reading {
    /// The pieces that a hit lies in, each with its share of the hit.
    pub fn locate<'a>(&'a self, hit: &'a Hit) -> impl Iterator<Item = (usize, Range<usize>)> {
        let first = self.places.partition_point(|(.., place)| place.end <= hit.span.start);
        let touched = self.places[first..].iter().take_while(|(.., place)| place.start < hit.span.end);
        // A report's own keys and counters must not vanish because a short value happens to equal one.
        touched.filter(|(_, kind, _)| !hit.by_chance || matches!(kind, Kind::Prose | Kind::String)).map(
            |(number, _, place)| {
                (*number, hit.span.start.max(place.start) - place.start..hit.span.end.min(place.end) - place.start)
            },
        )
    }
}

/// Masks spans of the pieces that [`Pieces::of_json`] numbered.
pub(super) fn mask(document: &mut Value, spans: Vec<(usize, Range<usize>)>) {
    let mut masks = Masks::default();
    spans.into_iter().for_each(|(piece, span)| masks.spans.entry(piece).or_default().push(span));
    masks.apply(document);
}

#[derive(Default)]
struct Masks {
    spans: BTreeMap<usize, Vec<Range<usize>>>,
    pieces_seen: usize,
}

impl Masks {
    fn next_piece(&mut self) -> Option<Vec<Range<usize>>> {
        self.pieces_seen += 1;
        self.spans.remove(&(self.pieces_seen - 1))
    }

    fn apply(&mut self, value: &mut Value) {
        match value {
            _ if self.spans.is_empty() => {}
            Value::Null => {}
            Value::String(text) => {
                if let Some(spans) = self.next_piece() {
                    *text = masked(text, spans);
                }
            }
            Value::Bool(_) | Value::Number(_) => {
                if self.next_piece().is_some() {
                    *value = MASK.into();
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.apply(item)),
            Value::Object(fields) => {
                for (key, mut item) in std::mem::take(fields) {
                    let mut key = self.next_piece().map_or_else(|| key.clone(), |spans| masked(&key, spans));
                    self.apply(&mut item);
                    // Two keys can mask to the same, and neither entry may be lost.
                    while fields.contains_key(&key) {
                        key = format!("{key} {}", fields.len());
                    }
                    fields.insert(key, item);
                }
            }
        }
    }
}

/// Spans that overlap or touch become one mask.
pub(super) fn masked(text: &str, mut spans: Vec<Range<usize>>) -> String {
    spans.retain(|span| !span.is_empty());
    spans.sort_unstable_by_key(|span| span.start);
    let (mut masked, mut done) = (String::with_capacity(text.len()), 0);
    for (index, span) in spans.into_iter().enumerate() {
        let start = (0..=span.start).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0);
        if index == 0 || start > done {
            masked.push_str(&text[done..start]);
            masked.push_str(MASK);
        }
        done = done.max((span.end..text.len()).find(|&at| text.is_char_boundary(at)).unwrap_or(text.len()));
    }
    masked + &text[done..]
}
