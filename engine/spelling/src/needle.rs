//! One spelling of a value, and how exactly it must stand in a text to count.

use std::ops::Range;

use crate::{
    fold::{Folded, Gap, NOISE, SEAM},
    variants,
};

/// Below this weight a value is too common to mean anything without its label.
const LEAST_UNLABELLED: usize = 4;
/// Below this weight, random bytes spell a value now and then.
const RARE: usize = 7;
/// How far around a match to look for signs that it lies in random bytes.
const SURROUNDINGS: usize = 12;

/// What must hold of a match. The shorter a value is, the stricter its fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    Anywhere,
    /// It starts and ends with a word or number, and may be broken up in any way.
    Words,
    /// As `Words`, and it is broken up just as the needle is: `1/12/85` is not `11/2/85`.
    Grouped,
    /// It is no piece of a longer word, number or id, and is broken up only in a usual way.
    Alone,
    /// As `Alone`, and in capitals: `BER`, `12A`.
    Code,
    /// As `Alone`, and it ends a quoted string.
    Field,
    /// It has too few letters to fold, so its very bytes are looked for.
    Literal,
    /// It is the very bytes of a whole string, in which this span is a piece of the value.
    Chunk {
        start: usize,
        end: usize,
    },
}

#[derive(Clone)]
pub(crate) struct Needle {
    /// The value's leaf that this spells.
    pub leaf: usize,
    pub key: Vec<u8>,
    /// How many bytes of the key are a label that comes before the value.
    label: usize,
    breaks: Vec<usize>,
    weight: usize,
    pub fit: Fit,
    /// A match is masked, but is too likely to be chance to count as a find.
    pub mask_only: bool,
}

impl Needle {
    /// Every needle for one leaf of a value. `label` is the fact's name, or the leaf's key.
    pub fn all(leaf: usize, label: &str, text: &str) -> Vec<Self> {
        let own = Self::new(leaf, "", text, None);
        let mut needles = Vec::new();
        if own.weight < LEAST_UNLABELLED && text.trim().chars().count() >= 6 {
            needles.push(Self { key: text.trim().into(), fit: Fit::Literal, ..own.clone() });
        }
        if own.key.is_empty() {
            return needles;
        }
        let common = own.weight < LEAST_UNLABELLED || matches!(text, "true" | "false");
        if common || own.fit == Fit::Alone {
            needles.extend(Self::labelled(leaf, label, text));
        }
        if common {
            let fields = ["text", "data", "value"].map(|field| Self::new(leaf, field, text, Some(Fit::Field)));
            needles.extend(fields.map(|needle| Self { mask_only: true, ..needle }));
        }
        if !common {
            let others = variants::of(text).into_iter().map(|(text, fit)| Self::new(leaf, "", &text, fit));
            needles.extend(others.filter(|needle| needle.weight >= LEAST_UNLABELLED).chain([own]));
        } else if own.weight == LEAST_UNLABELLED - 1 {
            if text.chars().any(char::is_uppercase) && !text.chars().any(char::is_lowercase) {
                needles.push(Self { fit: Fit::Code, ..own.clone() });
            }
            needles.push(Self { mask_only: true, ..own });
        }
        needles
    }

    /// The needles that find an everyday word where it is meant as the value: after its label, or as a whole string.
    pub fn as_value(leaf: usize, label: &str, text: &str) -> Vec<Self> {
        let whole = Some(Self::new(leaf, "", text, Some(Fit::Field))).filter(|it| it.weight >= LEAST_UNLABELLED);
        Self::labelled(leaf, label, text).chain(whole).collect()
    }

    fn labelled(leaf: usize, label: &str, text: &str) -> impl Iterator<Item = Self> + use<> {
        let labels = [label.to_owned(), format!("{label} is")];
        let needles = labels.map(|label| Self::new(leaf, &label, text, Some(Fit::Alone)));
        needles.into_iter().filter(|needle| needle.label > 1)
    }

    fn new(leaf: usize, label: &str, text: &str, fit: Option<Fit>) -> Self {
        let label = Folded::new(label.as_bytes()).key;
        let value = Folded::new(text.as_bytes());
        let weight = value.weight();
        let digits = value.key.iter().filter(|byte| byte.is_ascii_digit()).count();
        let unmistakable = match digits {
            0..=2 => 12,
            _ if digits == value.key.len() => 9,
            _ => RARE,
        };
        let fit = fit.unwrap_or(match weight {
            ..6 => Fit::Alone,
            _ if weight < unmistakable => Fit::Words,
            _ => Fit::Anywhere,
        });
        let breaks = value.breaks(0..value.key.len()).collect();
        Self { leaf, label: label.len(), key: [label, value.key].concat(), breaks, weight, fit, mask_only: false }
    }

    pub fn chunk(leaf: usize, chunk: &str, piece: Range<usize>) -> Self {
        let fit = Fit::Chunk { start: piece.start, end: piece.end };
        Self { leaf, key: chunk.into(), label: 0, breaks: Vec::new(), weight: 0, fit, mask_only: true }
    }

    /// As [`accept`](Self::accept), for a key that is looked for in the text as it stands.
    pub fn accept_literal(&self, text: &[u8], found: Range<usize>) -> Option<Range<usize>> {
        let Fit::Chunk { start, end } = self.fit else { return Some(found) };
        let is_edge = |byte: Option<&u8>| byte.is_none_or(|byte| [b'"', SEAM].contains(byte));
        (is_edge(text[..found.start].last()) && is_edge(text.get(found.end)))
            .then(|| found.start + start..found.start + end)
    }

    /// Whether it finds the value with no label before it.
    pub fn needs_no_label(&self) -> bool {
        self.label == 0 && !self.mask_only
    }

    /// Given where the key occurs in `text`, the span of the value, if it counts.
    pub fn accept(&self, text: &Folded, found: Range<usize>) -> Option<Range<usize>> {
        let value = found.start + self.label..found.end;
        let bounded = || text.gap(found.start) > Gap::None && text.gap(found.end) > Gap::None;
        let alone = || stands_alone(text, &found) && self.is_broken_as_usual(text, &value);
        let fits = match self.fit {
            Fit::Anywhere | Fit::Literal | Fit::Chunk { .. } => true,
            Fit::Words => bounded(),
            Fit::Grouped => bounded() && text.breaks(value.clone()).eq(self.breaks.iter().copied()),
            Fit::Alone => alone() && text.gap(value.start) > Gap::None,
            Fit::Code => alone() && value.clone().all(|at| text.capitals[at] || text.key[at].is_ascii_digit()),
            Fit::Field => alone() && text.gap(value.start) == Gap::Edge && text.gap(value.end) == Gap::Edge,
        };
        (fits && (self.weight >= RARE || !is_amid_noise(text, &found))).then_some(value)
    }

    /// Not at all, as the value itself is, at the thousands, or after every character.
    fn is_broken_as_usual(&self, text: &Folded, value: &Range<usize>) -> bool {
        let key = &text.key[value.clone()];
        let breaks: Vec<usize> = text.breaks(value.clone()).collect();
        let thousands = key.iter().all(u8::is_ascii_digit) && matches!(breaks[..], [at] if at + 3 == key.len());
        let spelled_out = self.weight >= LEAST_UNLABELLED && breaks.len() + 1 == self.weight;
        breaks.iter().all(|at| self.breaks.contains(at)) || thousands || spelled_out
    }
}

fn stands_alone(text: &Folded, found: &Range<usize>) -> bool {
    let before = text.gap(found.start);
    let after = text.gap(found.end);
    let apart = |gap| gap >= Gap::Open && gap != Gap::Numeric;
    // 1500.0 and 1500.00 are still 1500.
    let zero_decimals = (1..=2).any(|count| {
        let end = found.end + count;
        text.key.get(found.end..end).is_some_and(|decimals| decimals.iter().all(|&digit| digit == b'0'))
            && apart(text.gap(end))
    });
    let inside_id = before == Gap::Hyphen && after == Gap::Hyphen && text.key[found.end - 1].is_ascii_digit();
    apart(before) && (apart(after) || (after == Gap::Numeric && zero_decimals)) && !inside_id
}

/// A seam ends the surroundings, since what lies beyond it was decoded from something else.
fn is_amid_noise(text: &Folded, found: &Range<usize>) -> bool {
    let seam =
        |at: usize| text.gap(at) == Gap::Open && text.key.get(at).is_none_or(|&byte| byte < 0x80 || byte == NOISE);
    let before = (0..found.start).rev().take(SURROUNDINGS).take_while(|&at| !seam(at + 1));
    let after = (found.end..text.key.len()).take(SURROUNDINGS).take_while(|&at| !seam(at));
    before.chain(after).any(|at| text.key[at] == NOISE)
}
