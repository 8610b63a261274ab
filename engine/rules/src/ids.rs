//! Ids and jitter derived from a conversation's seed, so that deciding again gives the same.
//!
//! A restore changes the seed, so that no later message has an id which the original ledger may have used.

use projections::{ContextId, MessageId, Seed, TurnNumber};

pub(super) fn message(seed: Seed, turn: TurnNumber) -> MessageId {
    uuid(derive(seed, &[b"message", &turn.0.to_be_bytes()])).into()
}

pub(super) fn context(seed: Seed, agent: &str, index: usize) -> ContextId {
    uuid(derive(seed, &[b"context", &(index as u64).to_be_bytes(), agent.as_bytes()])).into()
}

/// The value of the header that stays the same through one context.
pub(super) fn session(seed: Seed, agent: &str, index: usize) -> String {
    uuid(derive(seed, &[b"session", &(index as u64).to_be_bytes(), agent.as_bytes()]))
}

/// The id of a turn's next draft. It is no digest of the draft, from which a masked value could be guessed.
pub(super) fn draft(seed: Seed, turn: TurnNumber, earlier_drafts: u32) -> String {
    let bytes = derive(seed, &[b"draft", &turn.0.to_be_bytes(), &earlier_drafts.to_be_bytes()]);
    format!("{:012x}", u128::from_be_bytes(bytes) >> 80)
}

/// A number from 0 to 255 that differs between conversations, turns and attempts.
pub(super) fn jitter(seed: Seed, turn: TurnNumber, attempt: usize) -> u8 {
    derive(seed, &[b"jitter", &turn.0.to_be_bytes(), &(attempt as u64).to_be_bytes()])[0]
}

fn derive(seed: Seed, pieces: &[&[u8]]) -> [u8; 16] {
    let mut hasher = blake3::Hasher::new();
    hasher.update(&seed.0.to_be_bytes());
    for piece in pieces {
        hasher.update(piece);
    }
    let mut bytes = [0; 16];
    hasher.finalize_xof().fill(&mut bytes);
    bytes
}

pub(super) fn uuid(bytes: [u8; 16]) -> String {
    uuid::Builder::from_random_bytes(bytes).into_uuid().to_string()
}
