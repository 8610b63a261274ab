//! Reads the sensitive facts of a person's other conversations.
//!
//! It costs one index row for each conversation that has such facts. Each is read once, and again when they change.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use projections::{
    ConversationState,
    finder::{Elsewhere, Guarded, Mask},
};

use super::Reader;
use crate::{
    error::{LogError, Result},
    format::{
        View, index,
        people::{guarding, stored},
        unless_erased,
    },
    store::{Name, RowKey, Table, locked},
};

/// Beyond this many conversations, the cache starts afresh.
const MOST_CACHED: usize = 1 << 16;

/// The end of each conversation's row, by its stream. It changes with the conversation's sensitive facts.
type Revisions = BTreeMap<u64, RowKey>;

/// What has been read so far.
#[derive(Default)]
pub(super) struct Cache {
    facts: HashMap<u64, (RowKey, Guarded)>,
}

pub(crate) fn revisions(view: View, subjects: &BTreeSet<String>) -> Result<Revisions> {
    let secrets = view.secrets()?;
    let hashes: Vec<_> = subjects.iter().map(|subject| guarding(secrets, subject)).collect();
    let revision = |row: RowKey| Ok((index::number(Table::Subjects, &row)?, row[size_of::<Name>()..].into()));
    stored(view, &hashes)?.into_iter().map(revision).collect()
}

impl Reader {
    /// What to mask in anything shown of a conversation: its own sensitive values, and those of every conversation
    /// that has a subject in common with it. It fails if one of those cannot be read.
    pub fn mask_for(&self, conversation: &ConversationState) -> Result<Mask, LogError> {
        if conversation.subjects.is_empty() {
            return Ok(Mask::of(conversation));
        }
        let whole = self.unconfined();
        let others = whole.view(|view| {
            let mut revisions = revisions(view, &conversation.subjects)?;
            if !revisions.is_empty() {
                view.stream_of(&conversation.id)?.and_then(|own| revisions.remove(&own));
            }
            Ok::<_, LogError>(revisions)
        })?;
        Ok(whole.guarded_in(others)?.mask(conversation))
    }

    /// Drops an erased conversation's values from memory.
    pub(crate) fn forget_guarded(&self, stream: u64) {
        locked(&self.0.guarded).facts.remove(&stream);
    }

    pub(crate) fn guarded_in(&self, conversations: Revisions) -> Result<Elsewhere> {
        let cache = &self.0.guarded;
        if locked(cache).facts.len() > MOST_CACHED.max(2 * conversations.len()) {
            locked(cache).facts.clear();
        }
        let mut all = Vec::with_capacity(conversations.len());
        let mut unread = Vec::new();
        for (stream, revision) in conversations {
            match locked(cache).facts.get(&stream).filter(|(read, _)| *read == revision) {
                Some((_, guarded)) => all.push(guarded.clone()),
                None => unread.push((stream, revision)),
            }
        }
        if !unread.is_empty() {
            self.view(|view| {
                for (stream, revision) in unread {
                    let Some(state) = unless_erased(view.state(stream))? else { continue };
                    let guarded = Guarded::of(&state);
                    locked(cache).facts.insert(stream, (revision, guarded.clone()));
                    all.push(guarded);
                }
                Ok::<_, LogError>(())
            })?;
        }
        Ok(Elsewhere::from_iter(all))
    }
}
