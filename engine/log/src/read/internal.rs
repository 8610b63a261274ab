//! The reads that the engine's own pages need, and that [`Reader`] does not offer an embedder.

use projections::{ConversationState, Record, finder::Mask};

use super::Reader;
use crate::error::{LogError, Result};

/// The internal id of the conversation with this id.
pub fn stream_of(reader: &Reader, id: &str) -> Result<Option<u64>> {
    reader.confined_view(|view, within| within.stream_of(view, id))
}

/// The state of the conversation with this internal id, which reads none of its files. To a confined reader, another's
/// looks erased.
pub fn state_of(reader: &Reader, stream: u64) -> Result<ConversationState> {
    reader.confined_view(
        |view, within| if within.admits(view, stream)? { view.state(stream) } else { Err(LogError::Erased) },
    )
}

/// The records of the conversation with this internal id, oldest first. To a confined reader, another's looks erased.
pub fn records_of(reader: &Reader, stream: u64) -> Result<Vec<Record>> {
    reader.confined_view(|view, within| {
        if within.admits(view, stream)? { Ok(view.history(stream)?.records) } else { Err(LogError::Erased) }
    })
}

/// A conversation's mask, or one that hides all text if it cannot be read. One failure must not break a whole listing.
pub fn mask_or_blanket(reader: &Reader, conversation: &ConversationState) -> Mask {
    reader.mask_for(conversation).unwrap_or_else(|error| {
        tracing::warn!(%error, "a subject's sensitive values cannot be read, so all of their text is masked");
        Mask::blanket()
    })
}

/// Whether the error is about one conversation, and so shows that it exists.
pub fn is_of_one_conversation(error: &LogError) -> bool {
    error.is_of_one_conversation()
}
