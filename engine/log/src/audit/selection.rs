//! Which conversations an export or an erasure is about.

use projections::{Status, Timestamp};

use super::AuditError;
use crate::{
    error::Result,
    format::{Standing, View, people, unless_erased},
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
}

impl Selection {
    pub(super) fn is_by_age(&self) -> bool {
        matches!(self, Self::EndedBefore(_))
    }

    pub(super) fn near_matches(&self, view: View) -> Result<Vec<String>> {
        let Self::Subject(subject) = self else { return Ok(Vec::new()) };
        people::find(view, subject)?.near_matches(view)
    }

    /// Their streams, oldest first. Only a selection by id can give one that was erased.
    pub(super) fn streams(&self, view: View) -> Result<Vec<u64>, AuditError> {
        match self {
            Self::Conversation(id) => Ok(vec![view.stream_of(id)?.ok_or(AuditError::NoMatch)?]),
            Self::Subject(subject) => Ok(people::find(view, subject)?.streams),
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
