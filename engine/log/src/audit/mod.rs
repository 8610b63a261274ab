//! Evidence and upkeep: verification, checkpoints, bundles, backups, erasure and saved reading positions.
//!
//! What only reads is a method of [`Reader`](crate::Reader), and works beside a running writer.

mod backup;
mod bookmark;
mod bundle;
mod bundle_lines;
mod checkpoint;
mod compact;
mod consistency;
mod erase;
mod error;
mod export;
mod hex_bytes;
mod migrate;
mod note;
mod personal;
mod receipt;
mod reindex;
mod rekey;
mod rollups;
mod scrub;
mod selection;
#[cfg(test)]
pub(crate) mod tests;
mod verify;
mod who_knows;

#[cfg(any(test, feature = "simulation"))]
pub use self::reindex::rebuild;
pub use self::{
    backup::{Backup, Keys},
    bookmark::{Bookmark, Unread},
    bundle::{Bundle, Bundled, Proved},
    bundle_lines::Detail,
    checkpoint::{Checkpoint, PublicKey},
    compact::{Compacted, compact},
    consistency::Consistency,
    erase::{ERASURES_PER_COMMIT, Order, Swept, erase, erase_due},
    error::AuditError,
    export::Exported,
    migrate::{migrate, migrate_with},
    personal::{PersonalConversation, PersonalRecord},
    receipt::{Deferred, Erased, Kept, Obstacle, Receipt, Receipts},
    reindex::{reindex, reindex_with},
    rekey::rekey,
    selection::Selection,
    verify::{Verification, Verified},
    who_knows::{Inquiry, Knowledge, Learned, WhoKnows},
};
