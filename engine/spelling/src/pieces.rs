//! Takes parts and documents apart into the texts that a reader would see, and puts masks back into them.

use std::{borrow::Cow, collections::BTreeMap, ops::Range};

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use serde_json::{Map, Value};

use crate::{fold::SEAM, search::Hit};

/// What stands in for a value.
pub const MASK: &str = "[masked]";

/// The protocol's own words, which say nothing about anyone.
const PART_FIELDS: [&str; 7] = ["text", "data", "raw", "url", "filename", "mediaType", "metadata"];

/// A shorter `raw` field may be any text that happens to be valid base64, and is cheap to read in every way.
const SHORTEST_FILE: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
enum PieceKind {
    Key,
    /// A text part, which may run on into the next.
    Prose,
    String,
    /// A number or a boolean.
    Scalar,
    /// A file in base64. It is in no [`JoinedText`], since its bytes are searched in its place.
    File,
}

/// Keys and leaves, in the order of the document.
#[derive(Default)]
pub struct Pieces<'a> {
    list: Vec<(PieceKind, Cow<'a, str>)>,
    pub(crate) files: Vec<DecodedFile>,
}

/// The bytes of a file, and the number of the piece that has them in base64.
pub(crate) struct DecodedFile {
    piece: usize,
    pub bytes: Vec<u8>,
}

impl DecodedFile {
    /// The piece, and the digits in it that a hit in the bytes came from.
    pub fn locate(&self, hit: &Hit) -> (usize, Range<usize>) {
        (self.piece, hit.span.start * 4 / 3..(hit.span.end * 4).div_ceil(3))
    }
}

/// Some of the pieces, joined.
#[derive(Default)]
pub(crate) struct JoinedText {
    pub text: Vec<u8>,
    /// Each piece's number, kind and place in `text`.
    places: Vec<(usize, PieceKind, Range<usize>)>,
}

impl<'a> Pieces<'a> {
    /// Adds a text, which may run on into the next.
    pub fn add_text(&mut self, text: &'a str) {
        self.list.push((PieceKind::Prose, text.into()));
    }

    /// Adds the fields of an A2A part.
    pub fn add_part(&mut self, fields: &'a Map<String, Value>) {
        for (key, value) in fields {
            self.list.extend((!PART_FIELDS.contains(&key.as_str())).then(|| (PieceKind::Key, key.into())));
            match value.as_str().filter(|_| key == "raw").and_then(from_base64) {
                Some(bytes) => self.add_file(bytes),
                None => self.add(key, value),
            }
        }
    }

    pub(crate) fn of_prose(texts: &[&'a str]) -> Self {
        Self { list: texts.iter().map(|&text| (PieceKind::Prose, text.into())).collect(), files: Vec::new() }
    }

    pub(crate) fn of_json(document: &'a Value) -> Self {
        let mut pieces = Self::default();
        pieces.add("", document);
        pieces
    }

    fn add(&mut self, key: &str, value: &'a Value) {
        match value {
            Value::Null => {}
            Value::String(text) if key == "text" => self.list.push((PieceKind::Prose, text.into())),
            Value::String(text) => match (key == "raw" && text.len() >= SHORTEST_FILE).then(|| from_base64(text)) {
                Some(Some(bytes)) => self.add_file(bytes),
                _ => self.list.push((PieceKind::String, text.into())),
            },
            Value::Bool(_) | Value::Number(_) => self.list.push((PieceKind::Scalar, value.to_string().into())),
            Value::Array(items) => items.iter().for_each(|item| self.add("", item)),
            Value::Object(fields) => fields.iter().for_each(|(key, item)| {
                self.list.push((PieceKind::Key, key.into()));
                self.add(key, item);
            }),
        }
    }

    fn add_file(&mut self, bytes: Vec<u8>) {
        self.files.push(DecodedFile { piece: self.list.len(), bytes });
        self.list.push((PieceKind::File, Cow::default()));
    }

    /// Everything; then the values alone and the text parts alone, where that brings pieces of a value together.
    pub(crate) fn joined_texts(&self) -> impl Iterator<Item = JoinedText> {
        let choices: [fn(PieceKind) -> bool; 3] = [
            |kind| kind != PieceKind::File,
            |kind| !matches!(kind, PieceKind::File | PieceKind::Key),
            |kind| kind == PieceKind::Prose,
        ];
        let mut last_count = None;
        choices.into_iter().filter_map(move |chosen| {
            let count = self.list.iter().filter(|(kind, _)| chosen(*kind)).count();
            let is_new = last_count.replace(count).is_none_or(|last| count > 1 && count < last);
            is_new.then(|| self.join(chosen))
        })
    }

    fn join(&self, chosen: fn(PieceKind) -> bool) -> JoinedText {
        let mut joined = JoinedText::default();
        for (number, (kind, text)) in self.list.iter().enumerate().filter(|(_, (kind, _))| chosen(*kind)) {
            let joint = |(_, last, _): &(_, PieceKind, _)| {
                if (*last, *kind) == (PieceKind::Prose, PieceKind::Prose) { SEAM } else { b'"' }
            };
            joined.text.extend(joined.places.last().map(joint));
            let start = joined.text.len();
            joined.text.extend_from_slice(text.as_bytes());
            joined.places.push((number, *kind, start..joined.text.len()));
        }
        joined
    }
}

impl JoinedText {
    /// The pieces that a hit lies in, each with its share of the hit.
    pub fn locate<'a>(&'a self, hit: &'a Hit) -> impl Iterator<Item = (usize, Range<usize>)> {
        let first = self.places.partition_point(|(.., place)| place.end <= hit.span.start);
        let touched = self.places[first..].iter().take_while(|(.., place)| place.start < hit.span.end);
        // A report's own keys and counters must not vanish because a short value happens to equal one.
        touched.filter(|(_, kind, _)| !hit.by_chance || matches!(kind, PieceKind::Prose | PieceKind::String)).map(
            |(number, _, place)| {
                (*number, hit.span.start.max(place.start) - place.start..hit.span.end.min(place.end) - place.start)
            },
        )
    }
}

/// Masks spans of the pieces that [`Pieces::of_json`] numbered.
#[derive(Default)]
pub(crate) struct PendingMasks {
    pub spans: BTreeMap<usize, Vec<Range<usize>>>,
    pieces_seen: usize,
}

impl PendingMasks {
    fn next_piece(&mut self) -> Option<Vec<Range<usize>>> {
        self.pieces_seen += 1;
        self.spans.remove(&(self.pieces_seen - 1))
    }

    pub fn apply(&mut self, value: &mut Value) {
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
pub(crate) fn masked(text: &str, mut spans: Vec<Range<usize>>) -> String {
    spans.retain(|span| !span.is_empty());
    spans.sort_unstable_by_key(|span| span.start);
    let mut masked = String::with_capacity(text.len());
    let mut done = 0;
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

/// A file's bytes. The JSON mapping of protobuf allows both alphabets, with or without padding.
pub fn from_base64(encoded: &str) -> Option<Vec<u8>> {
    let lenient = GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
    let alphabets = [alphabet::STANDARD, alphabet::URL_SAFE];
    alphabets.iter().find_map(|alphabet| GeneralPurpose::new(alphabet, lenient).decode(encoded).ok())
}
