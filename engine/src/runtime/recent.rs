//! The idle conversations that stay in memory, so that a late turn need not read its whole history again.
//!
//! The log stays the truth: whoever takes one from here asks the log whether it has changed.

use std::{
    collections::BTreeMap,
    ops::Bound,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use log::{Cursor, LeaseRole};
use projections::{ConversationState, Lookup};

use super::secrets::HeldSecrets;

/// What an actor leaves for the next one. All of its state is durable.
pub(super) struct IdleConversation {
    pub cursor: Cursor,
    pub state: ConversationState,
    pub secrets: HeldSecrets,
}

pub(super) struct Recent {
    /// In bytes.
    budget: usize,
    shelf: Mutex<Shelf>,
}

#[derive(Default)]
struct Shelf {
    by_stream: BTreeMap<u64, Kept>,
    streams_by_id: BTreeMap<Arc<str>, u64>,
    streams_by_arrival: BTreeMap<u64, u64>,
    arrivals: u64,
    bytes: usize,
}

struct Kept {
    id: Arc<str>,
    arrival: u64,
    bytes: usize,
    conversation: Box<IdleConversation>,
}

impl Recent {
    pub fn new(budget: usize) -> Self {
        Self { budget, shelf: Mutex::default() }
    }

    /// Makes room by dropping those that have been idle longest. The newest stays even if it alone is over the budget.
    ///
    /// One that has ended is not kept, since it is seldom used again and may be erased. Nor is one that has a lease.
    pub fn keep(&self, id: &Arc<str>, conversation: IdleConversation) {
        let IdleConversation { cursor, state, secrets } = &conversation;
        let is_wanted = self.budget > 0 && state.is_open() && matches!(cursor.role, LeaseRole::Alone | LeaseRole::Free);
        let Some(stream) = cursor.stream().filter(|_| is_wanted) else { return };
        let bytes = state.weight() + secrets.weight();
        // They are freed once the lock is, so that no other conversation waits for that.
        let mut dropped = Vec::new();
        let mut shelf = self.lock();
        dropped.extend(shelf.remove(stream));
        while shelf.bytes + bytes > self.budget
            && let Some((_, oldest)) = shelf.streams_by_arrival.pop_first()
        {
            dropped.extend(shelf.remove(oldest));
        }
        shelf.arrivals += 1;
        shelf.bytes += bytes;
        let arrival = shelf.arrivals;
        shelf.streams_by_arrival.insert(arrival, stream);
        shelf.streams_by_id.insert(id.clone(), stream);
        shelf.by_stream.insert(stream, Kept { id: id.clone(), arrival, bytes, conversation: Box::new(conversation) });
    }

    pub fn take(&self, id: &str) -> Option<Box<IdleConversation>> {
        let mut shelf = self.lock();
        let stream = *shelf.streams_by_id.get(id)?;
        shelf.remove(stream)
    }

    pub fn forget(&self, stream: u64) {
        let dropped = self.lock().remove(stream);
        drop(dropped);
    }

    /// Up to `limit` of the streams that are kept, in order.
    pub fn streams_after(&self, stream: u64, limit: usize) -> Vec<u64> {
        let later = (Bound::Excluded(stream), Bound::Unbounded);
        self.lock().by_stream.range(later).take(limit).map(|(stream, _)| *stream).collect()
    }

    #[cfg(feature = "console")]
    pub fn id_of(&self, stream: u64) -> Option<Arc<str>> {
        self.lock().by_stream.get(&stream).map(|kept| kept.id.clone())
    }

    fn lock(&self) -> MutexGuard<'_, Shelf> {
        self.shelf.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Shelf {
    fn remove(&mut self, stream: u64) -> Option<Box<IdleConversation>> {
        let Kept { id, arrival, bytes, conversation } = self.by_stream.remove(&stream)?;
        self.streams_by_id.remove(&id);
        self.streams_by_arrival.remove(&arrival);
        self.bytes -= bytes;
        Some(conversation)
    }
}
