//! The reads that the engine's own pages need, and that [`Reader`] does not offer an embedder.

use projections::{ConversationState, Record, finder::Mask};

use super::Reader;
use crate::error::Result;

/// The internal id of the conversation with this id.
pub fn stream_of(reader: &Reader, id: &str) -> Result<Option<u64>> {
    reader.view(|view| view.stream_of(id))
}

/// The records of the conversation with this internal id, oldest first.
pub fn records_of(reader: &Reader, stream: u64) -> Result<Vec<Record>> {
    reader.view(|view| Ok(view.history(stream)?.records))
}

/// A conversation's mask, or one that hides all text if it cannot be read. One failure must not break a whole listing.
pub fn mask_or_blanket(reader: &Reader, conversation: &ConversationState) -> Mask {
    reader.mask_for(conversation).unwrap_or_else(|error| {
        tracing::warn!(%error, "a subject's sensitive values cannot be read, so all of their text is masked");
        Mask::blanket()
    })
}
