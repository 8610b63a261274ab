//! Evidence and upkeep: verification, checkpoints, bundles, backups, erasure, saved reading positions, and a
//! conversation's [`story`].
//!
//! What only reads is a method of [`Reader`](crate::Reader), and works beside a running writer.

pub mod story;

pub use log::audit::{
    AuditError, Backup, Bookmark, Bundle, Bundled, Checkpoint, Compacted, Consistency, Deferred, Detail, Erased,
    Exported, Inquiry, Kept, Keys, Knowledge, Learned, Obstacle, PersonalConversation, PersonalRecord, Proved,
    PublicKey, Receipt, Receipts, Selection, Unread, Verification, Verified, WhoKnows, migrate, migrate_with, reindex,
    reindex_with,
};
pub use projections::{AgentChange, AgentChangeKind, Recipient, WaitingErasure};
