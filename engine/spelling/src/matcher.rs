//! Looks for a list of JSON values.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use crate::{
    everyday::is_everyday,
    needle::Needle,
    pieces::{self, MASK, PendingMasks, Pieces},
    search::{Purpose, Search},
};

/// Finds and masks some values. With none, it allocates nothing and reads no text.
#[derive(Clone, Default)]
pub struct ValueMatcher {
    values: Vec<LabelledValue>,
    search: Option<Search>,
}

#[derive(Clone)]
struct LabelledValue {
    label: String,
    value: Value,
    /// The number that the needles of each string, number or boolean in it carry, and whether that leaf can be
    /// recognised without a label.
    leaves: BTreeMap<usize, bool>,
    /// The numbers of the needles any one of which shows that the value is there.
    signs: BTreeSet<usize>,
}

/// A value to look for.
pub struct Sought<'a> {
    /// Its name, such as `cvv`. A very short value counts only after it.
    pub label: &'a str,
    pub value: &'a Value,
    /// Whether a miss is worse than a false alarm. If not, an everyday word in running text does not count by itself.
    pub sensitive: bool,
}

/// A value that was seen.
pub struct Sighting {
    /// Its place among the values that the matcher was made from.
    pub index: usize,
    /// Whether only some leaves of a structured value were there.
    pub partial: bool,
}

impl ValueMatcher {
    pub fn new<'a>(sought: impl IntoIterator<Item = Sought<'a>>) -> Self {
        let mut values = Vec::new();
        let mut needles = Vec::new();
        // Equal leaves share their needles, or a list of zeros would have a set for each.
        let mut known = HashMap::new();
        for Sought { label, value, sensitive } in sought {
            let mut leaves = BTreeMap::new();
            let mut signs = BTreeSet::new();
            for_each_leaf(label, value, &mut |label, text| {
                let mut add_needles = |as_value: bool| {
                    let next = known.len();
                    *known.entry((label, text.to_owned(), as_value)).or_insert_with(|| {
                        let of_leaf = if as_value { Needle::as_value } else { Needle::all }(next, label, text);
                        let needs_no_label = of_leaf.iter().any(Needle::needs_no_label);
                        needles.extend(of_leaf);
                        (next, needs_no_label)
                    })
                };
                let (leaf, needs_no_label) = add_needles(false);
                leaves.insert(leaf, needs_no_label);
                signs.insert(if needs_no_label && !sensitive && is_everyday(label, text) {
                    add_needles(true).0
                } else {
                    leaf
                });
            });
            values.push(LabelledValue { label: label.to_owned(), value: value.clone(), leaves, signs });
        }
        Self { values, search: (!needles.is_empty()).then(|| Search::new(needles)) }
    }

    /// Masks all text.
    pub fn blanket() -> Self {
        Self { values: Vec::new(), search: Some(Search::blanket()) }
    }

    /// The values that it was made from, in order.
    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.values.iter().map(|sought| &sought.value)
    }

    /// Whether there is nothing to look for.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty() && self.search.is_none()
    }

    /// Also masks each chunk that holds a piece of a value, wherever that chunk is met alone. Each stream is a text
    /// that came in these chunks.
    pub fn add_chunks<'a>(&mut self, streams: impl IntoIterator<Item = Vec<&'a str>>) {
        let Some(search) = &mut self.search else { return };
        let mut needles = Vec::new();
        for chunks in streams {
            for joined in Pieces::of_prose(&chunks).joined_texts() {
                for hit in search.run(&joined.text, Purpose::Mask) {
                    let pieces = joined.locate(&hit).filter(|(_, span)| !span.is_empty());
                    needles.extend(pieces.map(|(index, span)| Needle::chunk(hit.leaf, chunks[index], span)));
                }
            }
        }
        search.add_literals(needles);
    }

    /// The values that are spelled out, wholly or in part, in order. `pieces` is called only if there are any to find.
    pub fn find<'a>(&self, pieces: impl FnOnce() -> Pieces<'a>) -> Vec<Sighting> {
        let Some(search) = &self.search else { return Vec::new() };
        let pieces = pieces();
        let in_texts = pieces.joined_texts().flat_map(|joined| search.run(&joined.text, Purpose::Find));
        let hits = in_texts.chain(pieces.files.iter().flat_map(|file| search.run(&file.bytes, Purpose::Find)));
        let seen: BTreeSet<usize> = hits.map(|hit| hit.leaf).collect();
        let sighted = self.values.iter().enumerate().filter(|(_, it)| !it.signs.is_disjoint(&seen));
        let lacks_some =
            |sought: &LabelledValue| sought.leaves.iter().any(|(leaf, alone)| *alone && !seen.contains(leaf));
        sighted.map(|(index, sought)| Sighting { index, partial: lacks_some(sought) }).collect()
    }

    /// The text, with [`MASK`] in place of each spelling of a value.
    pub fn mask_text(&self, text: &str) -> String {
        if self.values.iter().any(|sought| !text.is_empty() && sought.value == text) {
            return MASK.to_owned();
        }
        let hits = self.search.iter().flat_map(|search| search.run(text.as_bytes(), Purpose::Mask));
        pieces::masked(text, hits.map(|hit| hit.span).collect())
    }

    /// Masks the strings, numbers and keys of a document. A masked number becomes a string.
    ///
    /// `spared` says, for each key and leaf in order, whether it stays as it is.
    pub fn mask_json(&self, document: &mut Value, spared: impl FnOnce(&Value) -> Vec<bool>) {
        if self.is_empty() {
            return;
        }
        self.mask_whole_values(None, document);
        let Some(search) = &self.search else { return };
        let pieces = Pieces::of_json(document);
        let mut spans = Vec::new();
        for joined in pieces.joined_texts() {
            spans.extend(search.run(&joined.text, Purpose::Mask).iter().flat_map(|hit| joined.locate(hit)));
        }
        for file in &pieces.files {
            spans.extend(search.run(&file.bytes, Purpose::Mask).iter().map(|hit| file.locate(hit)));
        }
        let spared = spared(document);
        let mut masks = PendingMasks::default();
        for (piece, span) in spans.into_iter().filter(|(piece, _)| spared.get(*piece) != Some(&true)) {
            masks.spans.entry(piece).or_default().push(span);
        }
        masks.apply(document);
    }

    /// Some values have nothing to search for, such as `"+"` or `[1, 2]`. Their place or their shape gives them away.
    fn mask_whole_values(&self, key: Option<&str>, value: &mut Value) {
        let structured = value.as_array().is_some_and(|items| !items.is_empty())
            || value.as_object().is_some_and(|fields| !fields.is_empty());
        let placed =
            |sought: &LabelledValue| structured || key.is_some_and(|key| key == "value" || sought.label == key);
        if self.values.iter().any(|sought| placed(sought) && sought.value == *value) {
            *value = MASK.into();
        }
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_whole_values(None, item)),
            Value::Object(fields) => fields.iter_mut().for_each(|(key, item)| self.mask_whole_values(Some(key), item)),
            _ => {}
        }
    }
}

/// Visits each string, number and boolean, with the nearest key above it.
pub fn for_each_leaf<'a>(label: &'a str, value: &'a Value, visit: &mut impl FnMut(&'a str, &str)) {
    match value {
        Value::Null => {}
        Value::String(text) => visit(label, text),
        Value::Bool(_) | Value::Number(_) => visit(label, &value.to_string()),
        Value::Array(items) => items.iter().for_each(|item| for_each_leaf(label, item, visit)),
        Value::Object(fields) => fields.iter().for_each(|(key, item)| for_each_leaf(key, item, visit)),
    }
}
