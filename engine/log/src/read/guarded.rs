//! Reads the sensitive facts of a person's other conversations.
//!
//! It costs one index row for each conversation that has such facts. Each is read once, and again when they change.

use std::collections::{BTreeMap, BTreeSet};

use projections::{
    ConversationState,
    finder::{Elsewhere, Guarded, Mask},
};

use super::reader::Reader;
use crate::{
    error::{LogError, Result},
    format::{
        index,
        people::{Rows, guarding, is_indexed, stored, under},
        view::{View, unless_erased},
    },
    store::{RowKey, Table},
};

/// Beyond this many conversations, the cache starts afresh.
const MOST_CACHED: usize = 1 << 16;

/// The end of each conversation's row, by its stream. It changes with the conversation's sensitive facts.
type Revisions = BTreeMap<u64, RowKey>;

pub(crate) fn revisions(view: View, subjects: &BTreeSet<String>, unindexed: Option<&Rows>) -> Result<Revisions> {
    let mut revisions = Revisions::new();
    for subject in subjects {
        let hash = guarding(view.secrets()?, subject);
        for row in unindexed.map_or_else(|| stored(view, &hash), |rows| Ok(under(rows, &hash)))? {
            revisions.insert(index::number(Table::Subjects, &row)?, RowKey::from_slice(&row[hash.len()..]));
        }
    }
    Ok(revisions)
}

impl Reader {
    /// What to mask in anything shown of a conversation: its own sensitive values, and those of every conversation
    /// that has a subject in common with it. It fails if one of those cannot be read.
    pub fn mask_for(&self, conversation: &ConversationState) -> Result<Mask, LogError> {
        if conversation.subjects.is_empty() {
            return Ok(Mask::of(conversation));
        }
        let others = self.view(|view| {
            let unindexed = (!is_indexed(view)?).then(|| self.0.guarded.unindexed(view)).transpose()?;
            let mut revisions = revisions(view, &conversation.subjects, unindexed.as_deref())?;
            if !revisions.is_empty() {
                view.stream_of(&conversation.id)?.and_then(|own| revisions.remove(&own));
            }
            Ok::<_, LogError>(revisions)
        })?;
        Ok(self.guarded_in(others)?.mask(conversation))
    }

    pub(crate) fn guarded_in(&self, conversations: Revisions) -> Result<Elsewhere> {
        let cache = &self.0.guarded;
        if cache.lock().facts.len() > MOST_CACHED.max(2 * conversations.len()) {
            cache.lock().facts.clear();
        }
        let mut all = Vec::with_capacity(conversations.len());
        let mut unread = Vec::new();
        for (stream, revision) in conversations {
            match cache.lock().facts.get(&stream).filter(|(read, _)| *read == revision) {
                Some((_, guarded)) => all.push(guarded.clone()),
                None => unread.push((stream, revision)),
            }
        }
        if !unread.is_empty() {
            self.view(|view| {
                for (stream, revision) in unread {
                    let Some(state) = unless_erased(view.state(stream))? else { continue };
                    let guarded = Guarded::of(&state);
                    cache.lock().facts.insert(stream, (revision, guarded.clone()));
                    all.push(guarded);
                }
                Ok::<_, LogError>(())
            })?;
        }
        Ok(Elsewhere::from_iter(all))
    }
}
