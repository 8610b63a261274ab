//! Which conversations an export or an erasure is about.

use projections::{Label, Status, Timestamp};

use super::AuditError;
use crate::{
    error::Result,
    format::{Standing, View, people, unless_erased},
    read::Within,
};

/// Which conversations to export or erase.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Selection {
    /// The one with this id.
    Conversation(String),
    /// All that hold this person's data. [Near matches](crate::Reader::near_matches) are not selected.
    Subject(String),
    /// All that ended before this time.
    EndedBefore(Timestamp),
    /// Those of another selection that have all of these labels. An id that does not is like one that is unknown.
    Labeled(Vec<Label>, Box<Selection>),
}

impl Selection {
    /// Narrows it to the conversations that have all of these labels.
    #[must_use]
    pub fn within(self, labels: &[Label]) -> Self {
        if labels.is_empty() { self } else { Self::Labeled(labels.to_vec(), Box::new(self)) }
    }

    /// The selection without its labels, and those labels.
    pub(super) fn split(&self) -> (&Self, Within) {
        let Self::Labeled(labels, among) = self else { return (self, Within::default()) };
        let (bare, inner) = among.split();
        (bare, Within::of(&[labels, inner.labels()].concat()))
    }

    pub(super) fn is_by_age(&self) -> bool {
        matches!(self.split().0, Self::EndedBefore(_))
    }

    pub(super) fn near_matches(&self, view: View) -> Result<Vec<String>> {
        let (Self::Subject(subject), within) = self.split() else { return Ok(Vec::new()) };
        within.near_matches(view, subject)
    }

    /// Their streams, oldest first. Only a selection by id can give one that was erased.
    pub(super) fn streams(&self, view: View) -> Result<Vec<u64>, AuditError> {
        match self {
            Self::Conversation(id) => Ok(vec![view.stream_of(id)?.ok_or(AuditError::NoMatch)?]),
            Self::Subject(subject) => Ok(people::find(view, subject)?.streams),
            Self::Labeled(labels, among) => match Within::of(labels).keep(view, among.streams(view)?)? {
                none if none.is_empty() && matches!(among.split().0, Self::Conversation(_)) => Err(AuditError::NoMatch),
                streams => Ok(streams),
            },
            Self::EndedBefore(time) => {
                let mut streams = Vec::new();
                for tail in view.all_tails() {
                    let (stream, tail) = tail?;
                    let Standing { status, opened_at, updated_at, .. } = tail.standing;
                    if stream == 0 || tail.erased || status == Standing::code(Status::Open) || opened_at >= *time {
                        continue;
                    }
                    // A hold or a late cancel can come after the end, and does not make a conversation younger.
                    let ended_at = || unless_erased(view.state(stream)).map(|state| state?.ended_at);
                    if updated_at < *time || ended_at()?.is_some_and(|ended| ended < *time) {
                        streams.push(stream);
                    }
                }
                Ok(streams)
            }
        }
    }
}
