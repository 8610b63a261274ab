//! The log: sealed records in a hash chain per conversation, their keys, and the indexes over them. Internal to
//! `a2a-ledger`: depend on that.
//!
//! Each folder imports only those above it:
//!
//! | Folder | Holds |
//! |---|---|
//! | `store` | Ordered tables of bytes, as one trait; redb, its journal, and the disk beneath |
//! | `format` | What the rows mean: records, keys and indexes |
//! | `place` | Opening a ledger in a directory or in PostgreSQL |
//! | `read` | [`Reader`] |
//! | `write` | [`Log`], group commit, leases and halts |
//! | [`audit`] | What needs the stored bytes or the keys: verifying, exporting, erasing, backing up and rebuilding |

pub mod audit;
mod error;
#[cfg(test)]
mod fixtures;
mod format;
mod metric;
mod place;
mod read;
#[cfg(any(test, feature = "simulation"))]
pub mod simulation;
mod store;
#[cfg(test)]
mod tests;
mod write;

pub use self::{
    error::LogError,
    format::{Entry, Key, KeyError, KeyManager, Keyring, Signer},
    place::shown,
    read::{
        Batch, Filter, Inbox, InboxFilter, Page, Reader, Unreadable, hosted, is_of_one_conversation, mask_or_blanket,
        open_now, records_of, state_of, stream_of, with_erasures,
    },
    write::{Claim, Committed, Cursor, Earlier, LeaseRole, Loaded, Log, Options},
};
