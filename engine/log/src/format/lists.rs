//! The keys of [`Table::Lists`](crate::store::Table::Lists), which lead to conversations, and of the counters in
//! [`Table::Rollups`](crate::store::Table::Rollups). Each function gives the start of a key.
//!
//! | Table | Key | Value |
//! |---|---|---|
//! | `lists` | A status, agent, label, what it had, its last period or its oldest doubt; then the stream | |
//! | | For an item of the inbox: its group ‖ time ‖ turn ‖ stream | |
//! | `rollups` | A group of the inbox | The number of its items |
//! | | A period, then a figure in JSON with an agent's name hashed | The figure's sum |
//!
//! A counter has 8 bytes, and no row at zero. Lists and counters follow from a conversation's state, and a commit
//! writes the difference. So appending, erasing, verifying and rebuilding share one definition, and a counter needs no
//! read.

use projections::{Had, Label, Status, Timestamp};

use super::{Secrets, Standing, index::join};
use crate::store::{Name, RowKey};

/// Figures are summed by when their conversation was last active, in periods of 2^20 ms: about 17 minutes.
const PERIOD_BITS: u32 = 20;
/// They are summed again in long periods of 2^8 of those: about 3 days.
pub const LONG_PERIOD_BITS: u32 = 8;

/// Followed by when a conversation's oldest doubt arose.
pub const DOUBTS: &[u8] = b"d";

pub type ShortHash = [u8; 6];

pub fn agent_hash(secrets: &Secrets, agent: &str) -> ShortHash {
    secrets.hash(b'a', agent)
}

pub fn reason_hash(secrets: &Secrets, reason: &str) -> ShortHash {
    secrets.hash(b'w', reason)
}

/// A stored key or value has no line break, so no other pair gives the same text.
pub fn label_hash(secrets: &Secrets, key: &str, value: &str) -> Name {
    secrets.hash(b'l', &[key, value].join("\n"))
}

pub fn label_hashes(secrets: &Secrets, labels: &[Label]) -> Vec<Name> {
    let mut hashes = Vec::from_iter(labels.iter().map(|label| label_hash(secrets, &label.key, &label.value)));
    hashes.sort_unstable();
    hashes.dedup();
    hashes
}

pub fn status(status: Status) -> RowKey {
    join([b"s", &[Standing::code(status)]])
}

pub fn agent(hash: &[u8]) -> RowKey {
    join([b"a", hash])
}

pub fn label(hash: &Name) -> RowKey {
    join([b"l", hash])
}

/// The erased conversations that had a label, whose callers are still told of them.
pub fn erased_label(hash: &[u8]) -> RowKey {
    join([b"x", hash])
}

pub fn had(had: Had) -> RowKey {
    join([b"h", &[had as u8]])
}

pub fn period(time: Timestamp) -> u32 {
    u32::try_from(time.as_millis() >> PERIOD_BITS).unwrap_or(u32::MAX)
}

/// The conversations that were last active in a period.
pub fn active(period: u32) -> RowKey {
    join([b"t", &period.to_be_bytes()])
}

/// The part of the inbox whose conversations have all of these labels: none, one or two, in either order.
///
/// The hashes of an agent and a reason follow. That is the key of a counter, and the start of each of its items' rows.
pub fn inbox(labels: &[Name]) -> RowKey {
    let both = labels.iter().map(|label| u128::from_be_bytes(*label)).reduce(|one, other| one ^ other);
    both.map_or_else(|| join([b"w"]), |both| join([b"v", &both.to_be_bytes()]))
}

/// The sums of the whole ledger or of one tenant, by period or by long period. Its number follows, and then a figure.
pub fn figures(tenant: Option<&Name>, long: bool) -> RowKey {
    match tenant {
        None => join([if long { b"P" } else { b"p" }]),
        Some(tenant) => join([if long { b"Q" } else { b"q" }, tenant]),
    }
}
