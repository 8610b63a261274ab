//! Finds a fact's value in a message, however it is spelled, and masks it.
//!
//! Value and message are both reduced to their letters and digits (`fold`), after the message's encodings have been
//! peeled off (`decode`) and what cannot be text is left out (`sift`). One automaton then looks for every usual spelling of every value (`variants`), and the
//! shorter a value is, the more exactly it must stand in the text (`needle`).

mod chunks;
mod decode;
mod elsewhere;
mod fold;
mod needle;
mod pieces;
mod search;
mod sift;
#[cfg(test)]
mod tests;
mod variants;
mod view;

use std::{collections::BTreeSet, fmt, ops::Range};

use serde_json::Value;

pub use self::{
    elsewhere::{Elsewhere, Guarded},
    fold::{is_unspaced, plain},
};
use self::{
    needle::Needle,
    pieces::Pieces,
    search::{Purpose, Search},
};
use crate::{Conversation, Fact, FactName, Part};

/// What stands in for a sensitive value.
pub const MASK: &str = "[masked]";

/// Looks for the values of a conversation's facts, in all their versions.
#[derive(Clone, Default)]
pub struct Finder {
    versions: Vec<Version>,
    search: Option<Search>,
}

#[derive(Clone)]
struct Version {
    name: FactName,
    number: u32,
    value: Value,
    /// The numbers that its needles carry, one for each string, number or boolean in the value.
    leaves: Range<usize>,
    /// Those of its leaves that can be recognised without a label.
    telling: Vec<usize>,
}

/// A version of a fact, seen in a message.
pub(crate) struct Sighting<'a> {
    pub name: &'a FactName,
    pub version: u32,
    /// Whether only some leaves of a structured value were there.
    pub partial: bool,
}

impl Finder {
    /// Looks for every fact.
    pub fn new(conversation: &Conversation) -> Self {
        Self::of(&conversation.facts)
    }

    /// Looks for the sensitive facts. If there are none, it allocates nothing and reads no message.
    pub fn sensitive(conversation: &Conversation) -> Self {
        Self::of(conversation.facts.iter().filter(|(_, fact)| fact.sensitive))
    }

    /// Looks for the sensitive facts, and for those of any of `others` that share a subject with the conversation.
    pub fn among<'a>(conversation: &Conversation, others: impl IntoIterator<Item = &'a Conversation>) -> Self {
        Elsewhere::among(conversation, others).mask(conversation)
    }

    /// Looks for these facts.
    pub fn of<'a>(facts: impl IntoIterator<Item = (&'a FactName, &'a Fact)>) -> Self {
        Self::of_values(facts.into_iter().flat_map(|(name, fact)| {
            fact.versions.iter().zip(1..).map(move |(version, number)| (name, number, &version.value))
        }))
    }

    /// Masks all that a view quotes. It stands in when the values to mask cannot be read.
    pub fn blanket() -> Self {
        Self { versions: Vec::new(), search: Some(Search::blanket()) }
    }

    /// Each value comes with its fact's name and its version.
    fn of_values<'a>(values: impl IntoIterator<Item = (&'a FactName, u32, &'a Value)>) -> Self {
        let mut versions = Vec::new();
        let mut needles = Vec::new();
        let mut next_leaf = 0;
        for (name, number, value) in values {
            let first_leaf = next_leaf;
            let mut telling = Vec::new();
            for_each_leaf(name, value, &mut |label, leaf| {
                let of_leaf = Needle::all(next_leaf, label, leaf);
                telling.extend(of_leaf.iter().any(Needle::is_telling).then_some(next_leaf));
                needles.extend(of_leaf);
                next_leaf += 1;
            });
            let leaves = first_leaf..next_leaf;
            versions.push(Version { name: name.clone(), number, value: value.clone(), leaves, telling });
        }
        Self { versions, search: (!needles.is_empty()).then(|| Search::new(needles)) }
    }

    /// Whether there is nothing to look for.
    pub fn is_empty(&self) -> bool {
        self.versions.is_empty() && self.search.is_none()
    }

    /// The facts and versions that these parts spell out, wholly or in part, in order of name and version.
    pub fn found_in<'a>(&self, parts: impl IntoIterator<Item = &'a Part>) -> Vec<(FactName, u32)> {
        self.sightings(parts).into_iter().map(|seen| (seen.name.clone(), seen.version)).collect()
    }

    pub(crate) fn sightings<'a>(&self, parts: impl IntoIterator<Item = &'a Part>) -> Vec<Sighting<'_>> {
        let Some(search) = &self.search else { return Vec::new() };
        let pieces = Pieces::of_parts(parts);
        let in_texts = pieces.readings().flat_map(|reading| search.run(&reading.text, Purpose::Find));
        let hits = in_texts.chain(pieces.files.iter().flat_map(|file| search.run(&file.bytes, Purpose::Find)));
        let seen: BTreeSet<usize> = hits.map(|hit| hit.leaf).collect();
        let sighted = self.versions.iter().filter(|version| seen.range(version.leaves.clone()).next().is_some());
        sighted
            .map(|Version { name, number, telling, .. }| Sighting {
                name,
                version: *number,
                partial: !telling.iter().all(|leaf| seen.contains(leaf)),
            })
            .collect()
    }

    /// The text, with [`MASK`] in place of each spelling of a value.
    pub fn mask_text(&self, text: &str) -> String {
        if self.versions.iter().any(|version| !text.is_empty() && version.value == text) {
            return MASK.to_owned();
        }
        let hits = self.search.iter().flat_map(|search| search.run(text.as_bytes(), Purpose::Mask));
        pieces::masked(text, hits.map(|hit| hit.span).collect())
    }

    /// Masks the strings, numbers and keys of a document. A masked number becomes a string.
    pub fn mask_json(&self, document: &mut Value) {
        self.mask_except(document, |_| Vec::new());
    }

    /// `spared` says, for each key and leaf in order, whether it stays as it is.
    fn mask_except(&self, document: &mut Value, spared: impl FnOnce(&Value) -> Vec<bool>) {
        if self.is_empty() {
            return;
        }
        self.mask_whole_values(None, document);
        let Some(search) = &self.search else { return };
        let pieces = Pieces::of_json(document);
        let mut spans = Vec::new();
        for reading in pieces.readings() {
            spans.extend(search.run(&reading.text, Purpose::Mask).iter().flat_map(|hit| reading.locate(hit)));
        }
        for file in &pieces.files {
            spans.extend(search.run(&file.bytes, Purpose::Mask).iter().map(|hit| file.locate(hit)));
        }
        let spared = spared(document);
        spans.retain(|(piece, _)| spared.get(*piece) != Some(&true));
        pieces::mask(document, spans);
    }

    /// Some values have nothing to search for, such as `"+"` or `[1, 2]`. Their place or their shape gives them away.
    fn mask_whole_values(&self, key: Option<&str>, value: &mut Value) {
        let structured = value.as_array().is_some_and(|items| !items.is_empty())
            || value.as_object().is_some_and(|fields| !fields.is_empty());
        let placed = |version: &Version| structured || key.is_some_and(|key| key == "value" || version.name == key);
        if self.versions.iter().any(|version| placed(version) && version.value == *value) {
            *value = MASK.into();
        }
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_whole_values(None, item)),
            Value::Object(fields) => fields.iter_mut().for_each(|(key, item)| self.mask_whole_values(Some(key), item)),
            _ => {}
        }
    }
}

/// It holds the values, so it shows only how many.
impl fmt::Debug for Finder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Finder").field("versions", &self.versions.len()).finish_non_exhaustive()
    }
}

/// Visits each string, number and boolean, with the nearest key above it.
fn for_each_leaf(label: &str, value: &Value, visit: &mut impl FnMut(&str, &str)) {
    match value {
        Value::Null => {}
        Value::String(text) => visit(label, text),
        Value::Bool(_) | Value::Number(_) => visit(label, &value.to_string()),
        Value::Array(items) => items.iter().for_each(|item| for_each_leaf(label, item, visit)),
        Value::Object(fields) => fields.iter().for_each(|(key, item)| for_each_leaf(key, item, visit)),
    }
}
