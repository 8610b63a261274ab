//! Finds a conversation's facts in its messages, and masks them in its views.

mod elsewhere;
mod mask;
#[cfg(test)]
mod tests;

use std::{fmt, sync::Arc};

use serde_json::Value;
pub use spelling::MASK;
use spelling::{Pieces, Sought, ValueMatcher};

pub use self::{
    elsewhere::{Elsewhere, Guarded},
    mask::Mask,
};
use crate::{ConversationState, FactName, Lookup, Part, StoredFact};

/// A fact's name, and the number of one of its versions.
pub type VersionId = (FactName, u32);

/// Looks for the values of a conversation's facts, in all their versions and however they are spelled. It is cheap to clone.
#[derive(Clone, Default)]
pub struct Finder {
    /// The fact and the version of each of the matcher's values.
    versions: Arc<[VersionId]>,
    matcher: Arc<ValueMatcher>,
}

impl Finder {
    /// Looks for every fact.
    pub fn new(conversation: &ConversationState) -> Self {
        Self::of(&conversation.facts)
    }

    /// Looks for the sensitive facts. The state keeps it until they change. If there are none, it reads no message.
    pub fn sensitive(conversation: &ConversationState) -> Self {
        conversation.finder.0.get_or_init(|| Self::of(conversation.sensitive_facts())).clone()
    }

    /// Looks for these facts. An everyday word counts by itself only in a sensitive one.
    pub fn of<'a>(facts: impl IntoIterator<Item = (&'a FactName, &'a StoredFact)>) -> Self {
        Self::of_sought(facts.into_iter().flat_map(|(name, fact)| {
            let versions = fact.versions.iter().zip(1..);
            versions.map(move |(version, number)| (name, number, &version.value, fact.sensitive))
        }))
    }

    /// Each value is sensitive, and comes with its fact's name and its version.
    fn of_values<'a>(values: impl IntoIterator<Item = (&'a FactName, u32, &'a Value)>) -> Self {
        Self::of_sought(values.into_iter().map(|(name, version, value)| (name, version, value, true)))
    }

    fn of_sought<'a>(values: impl IntoIterator<Item = (&'a FactName, u32, &'a Value, bool)>) -> Self {
        let mut versions = Vec::new();
        let matcher = ValueMatcher::new(values.into_iter().map(|(name, version, value, sensitive)| {
            versions.push((name.clone(), version));
            Sought { label: name, value, sensitive }
        }));
        Self { versions: versions.into(), matcher: matcher.into() }
    }

    /// About how many bytes of memory it takes. Each value is searched for in many spellings.
    pub(crate) fn weight(&self) -> usize {
        self.versions.len() * (16 << 10)
    }

    /// Whether there is nothing to look for.
    pub fn is_empty(&self) -> bool {
        self.matcher.is_empty()
    }

    /// The facts and versions that these parts spell out, wholly or in part, in order of name and version.
    pub fn found_in<'a>(&self, parts: impl IntoIterator<Item = &'a Part>) -> Vec<VersionId> {
        self.search(parts).map(|(version, _partial)| version).collect()
    }

    /// As [`found_in`](Self::found_in), each with whether only some leaves of a structured value were there.
    pub(crate) fn search<'a>(
        &self,
        parts: impl IntoIterator<Item = &'a Part>,
    ) -> impl Iterator<Item = (VersionId, bool)> {
        self.matcher.find(|| pieces_of(parts)).into_iter().map(|seen| (self.versions[seen.index].clone(), seen.partial))
    }
}

fn pieces_of<'a>(parts: impl IntoIterator<Item = &'a Part>) -> Pieces<'a> {
    let mut pieces = Pieces::default();
    for part in parts {
        match part.fields() {
            Some(fields) => pieces.add_part(fields),
            None => pieces.add_text(part.as_text().unwrap_or_default()),
        }
    }
    pieces
}

/// It holds the values, so it shows only how many.
impl fmt::Debug for Finder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Finder").field("versions", &self.versions.len()).finish_non_exhaustive()
    }
}
