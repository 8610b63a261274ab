//! Reads the sensitive facts of a person's other conversations.

use std::collections::BTreeSet;

use a2a_ledger_projections::{
    ConversationState,
    spelling::{Elsewhere, Finder, Guarded},
};

use super::{from_records, guarding, is_indexed, stored, under};
use crate::log::{LogError, Reader, index, store::Table};

impl Reader {
    /// What to mask in anything shown of a conversation: its own sensitive values, and those of every conversation
    /// that has a subject in common with it. It fails if one of those cannot be read.
    pub fn mask_for(&self, conversation: &ConversationState) -> Result<Finder, LogError> {
        if conversation.subjects.is_empty() {
            return Ok(Finder::sensitive(conversation));
        }
        self.view(|view| {
            let unindexed = (!is_indexed(view)?).then(|| from_records(view)).transpose()?;
            let mut streams = BTreeSet::new();
            for subject in &conversation.subjects {
                let hash = guarding(view.secrets()?, subject);
                for row in unindexed.as_ref().map_or_else(|| stored(view, &hash), |rows| Ok(under(rows, &hash)))? {
                    streams.insert(index::number(Table::Subjects, &row)?);
                }
            }
            Ok(view.states(streams)?.iter().map(Guarded::of).collect::<Elsewhere>().mask(conversation))
        })
    }

    /// For a view of many conversations, which one that cannot be read must not take down.
    pub(crate) fn mask_or_blanket(&self, conversation: &ConversationState) -> Finder {
        self.mask_for(conversation).unwrap_or_else(|error| {
            tracing::warn!(%error, "a subject's sensitive values cannot be read, so all of their text is masked");
            Finder::blanket()
        })
    }
}
