//! Reads the sensitive facts of a person's other conversations.
//!
//! It costs one index row for each conversation that has such facts. Each is read once, and again when they change.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use a2a_ledger_projections::{
    ConversationState,
    spelling::{Elsewhere, Finder, Guarded},
};

use super::{Rows, from_records, guarding, is_indexed, stored, under};
use crate::log::{
    Log, LogError, Reader, Result, index,
    store::{RowKey, Table},
    view::{View, unless_erased},
};

/// Beyond this many conversations, the cache starts afresh.
const MOST_CACHED: usize = 1 << 16;

/// The end of each conversation's row, by its stream. It changes with the conversation's sensitive facts.
type Revisions = BTreeMap<u64, RowKey>;

/// What has been read so far.
#[derive(Default)]
pub(crate) struct Cache(Mutex<Cached>);

#[derive(Default)]
struct Cached {
    facts: HashMap<u64, (RowKey, Guarded)>,
    /// The rows that a ledger lacks, and the position that they were worked out at.
    unindexed: Option<(u64, Arc<Rows>)>,
}

impl Cache {
    /// Drops an erased conversation's values from memory.
    pub fn forget(&self, stream: u64) {
        self.lock().facts.remove(&stream);
    }

    fn lock(&self) -> MutexGuard<'_, Cached> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn unindexed(&self, view: View) -> Result<Arc<Rows>> {
        let head = view.head()?;
        if let Some((_, rows)) = self.lock().unindexed.as_ref().filter(|(position, _)| *position == head) {
            return Ok(rows.clone());
        }
        let rows = Arc::new(from_records(view)?);
        self.lock().unindexed = Some((head, rows.clone()));
        Ok(rows)
    }
}

fn revisions(view: View, subjects: &BTreeSet<String>, unindexed: Option<&Rows>) -> Result<Revisions> {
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
    pub fn mask_for(&self, conversation: &ConversationState) -> Result<Finder, LogError> {
        if conversation.subjects.is_empty() {
            return Ok(Finder::sensitive(conversation));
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

    /// For a view of many conversations, which one that cannot be read must not take down.
    pub(crate) fn mask_or_blanket(&self, conversation: &ConversationState) -> Finder {
        self.mask_for(conversation).unwrap_or_else(|error| {
            tracing::warn!(%error, "a subject's sensitive values cannot be read, so all of their text is masked");
            Finder::blanket()
        })
    }

    fn guarded_in(&self, conversations: Revisions) -> Result<Elsewhere> {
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

impl Log {
    /// What these subjects' conversations guard, apart from the one in the stream `own`.
    pub async fn guarded_elsewhere(&self, subjects: &BTreeSet<String>, own: Option<u64>) -> Result<Elsewhere> {
        if subjects.is_empty() {
            return Ok(Elsewhere::default());
        }
        let subjects = subjects.clone();
        let mut others = self.look_up(move |view| revisions(view, &subjects, None)).await?;
        others.retain(|stream, _| Some(*stream) != own);
        if others.is_empty() { Ok(Elsewhere::default()) } else { self.read(|reader| reader.guarded_in(others)).await }
    }
}
