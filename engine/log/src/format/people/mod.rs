//! The rows by which a person's conversations are found, however the subject was spelled. They are in the subjects table.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use projections::{ConversationState, Lookup, typed::subject};
use serde_json::json;

use super::{Secrets, View, index};
use crate::{
    error::{LogError, Result},
    store::{Name, RowKey, Table},
};

/// Keys of [`Table::Subjects`].
pub type Rows = BTreeSet<RowKey>;

/// A conversation's rows, each without the stream that ends it.
///
/// Each subject has one that finds it, and one more if there are sensitive facts. That row changes whenever they do,
/// so the index alone shows whether a cached copy of the facts is current.
pub fn rows(secrets: &Secrets, state: &ConversationState) -> Rows {
    let mut rows = Rows::new();
    let revision = revision(secrets, state);
    for subject in &state.subjects {
        rows.insert([&caseless(secrets, subject)[..], &person(secrets, subject)].concat().into());
        rows.extend(revision.map(|revision| [&guarding(secrets, subject)[..], &revision].concat().into()));
    }
    rows
}

/// A hash of the sensitive facts as they are now. A version's value never changes, so no value goes into it.
fn revision(secrets: &Secrets, state: &ConversationState) -> Option<[u8; 8]> {
    let sensitive = state.sensitive_facts().filter(|_| !state.subjects.is_empty());
    let facts: Vec<_> =
        sensitive.map(|(name, fact)| (name, fact.version(), &fact.release.share, &fact.release.on_request)).collect();
    // The trace id keeps two conversations' revisions from showing that they have the same facts.
    (!facts.is_empty()).then(|| secrets.hash(b'r', &json!([state.trace(), state.tenant(), facts]).to_string()))
}

pub fn in_stream(row: &RowKey, stream: u64) -> RowKey {
    row.iter().copied().chain(stream.to_be_bytes()).collect()
}

fn caseless(secrets: &Secrets, subject: &str) -> Name {
    secrets.hash(b'n', &subject::caseless(subject))
}

fn person(secrets: &Secrets, subject: &str) -> [u8; 8] {
    secrets.hash(b'e', &subject::person(subject))
}

pub fn guarding(secrets: &Secrets, subject: &str) -> Name {
    secrets.hash(b'g', &subject::person(subject))
}

/// The keys that start with one of these hashes, in one request.
pub fn stored(view: View, hashes: &[Name]) -> Result<Vec<RowKey>> {
    Ok(view.tables.rows_under(Table::Subjects, hashes)?.into_iter().map(|(key, _)| key.into()).collect())
}

/// The conversations that a subject leads to, oldest first.
pub struct SubjectMatches {
    /// The person's own conversations.
    pub streams: Vec<u64>,
    /// Those with a subject that differs only in letter case, and may be someone else.
    pub near: BTreeSet<u64>,
    subject: String,
}

pub fn find(view: View, subject: &str) -> Result<SubjectMatches> {
    let secrets = view.secrets()?;
    let hash = caseless(secrets, subject);
    let rows = stored(view, &[hash])?;
    let mut streams = BTreeSet::from_iter(view.streams(Table::Subjects, &index::subject(secrets, subject))?);
    let mut near = BTreeSet::new();
    let person = person(secrets, subject);
    for row in rows {
        let list = if row[hash.len()..].starts_with(&person) { &mut streams } else { &mut near };
        list.insert(index::number(Table::Subjects, &row)?);
    }
    near.retain(|stream| !streams.contains(stream));
    Ok(SubjectMatches { streams: Vec::from_iter(streams), near, subject: subject.to_owned() })
}

impl SubjectMatches {
    /// How the near matches are spelled. One that cannot be read is named by its conversation's internal id.
    pub fn near_matches(&self, view: View) -> Result<Vec<String>> {
        let caseless = subject::caseless(&self.subject);
        let mut spellings = BTreeSet::new();
        for &stream in &self.near {
            match view.state(stream) {
                Ok(state) => {
                    let near = state.subjects.iter().filter(|subject| subject::caseless(subject) == caseless);
                    spellings.extend(near.map(|subject| subject::person(subject)));
                }
                Err(LogError::Erased) => {}
                Err(error) if error.is_of_one_conversation() => drop(spellings.insert(format!("#{stream}"))),
                Err(error) => return Err(error),
            }
        }
        Ok(Vec::from_iter(spellings))
    }
}
