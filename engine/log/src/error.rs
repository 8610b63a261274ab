//! What can go wrong with a ledger's storage. No message here carries content or a caller's id.

use std::{fmt::Display, path::PathBuf};

/// A failure to read or write a ledger.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LogError {
    /// There is no ledger at this path.
    #[error("there is no ledger at {}", .0.display())]
    NotFound(PathBuf),
    /// The files are not a ledger's, or do not belong together.
    #[error("this is not a usable ledger: {0}")]
    Foreign(String),
    /// Another writer has the ledger, and is described here.
    #[error("the ledger is being written by {0}")]
    Locked(String),
    /// The operating system or the database refused.
    #[error("could not {action}: {cause}")]
    #[non_exhaustive]
    Io {
        /// What was being done.
        action: String,
        /// What the system said.
        cause: String,
    },
    /// A file is damaged beneath the level of records.
    #[error("the ledger is damaged: {0}")]
    Damaged(String),
    /// A record is missing, or is not as it was written.
    #[error("record {position} {problem}")]
    #[non_exhaustive]
    BadRecord {
        /// Its place in the log.
        position: u64,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// An index disagrees with the records.
    #[error("the {0} index does not match the records")]
    BadIndex(&'static str),
    /// Something has a version, kind or event that this release does not know.
    #[error("{0} is in a format that this release does not know")]
    UnknownFormat(String),
    /// The ledger has no key file, as in a backup made without keys.
    #[error("the ledger's key file is missing")]
    NoKeys,
    /// A conversation's key is missing or wrong, though it was never erased.
    #[error("the key of conversation #{stream} is missing or wrong, and it was never erased")]
    #[non_exhaustive]
    BadKey {
        /// The conversation's internal id.
        stream: u64,
    },
    /// The conversation was erased, and its id cannot be used again.
    #[error("the conversation was erased")]
    Erased,
    /// The conversation has records that the one appending to it had not read.
    #[error("the conversation changed while it was being written")]
    Conflict,
    /// A record could not have been read back, so it was not written.
    #[error("the record cannot be stored: {0}")]
    Unstorable(&'static str),
    /// A commit failed, so nothing is written or sent until the ledger has reopened, which it does by itself once its
    /// storage is back.
    #[error("the ledger has stopped after a failed commit: {0}")]
    Halted(Box<LogError>),
    /// A database's URL cannot be used.
    #[error("{0}")]
    BadSetting(String),
    /// The master key or the signer is missing, or is not this ledger's.
    #[error("{0}")]
    MasterKey(String),
    /// The key manager or the signer is away, or has refused.
    #[error("could not use the key manager: {0}")]
    KeyManager(String),
    /// There is no connection to the database.
    #[error("could not reach PostgreSQL: {0}")]
    Unreachable(String),
    /// The ledger now lives at the place described here, and this copy is only to be read.
    #[error("the ledger has moved to {0}, so this copy cannot be written")]
    Moved(String),
    /// This is the copy from a migration that was cut short.
    #[error("the migration that made this copy of the ledger did not finish")]
    Incoming,
    /// A reader that is confined to a label was asked about the whole ledger.
    #[error("this concerns the whole ledger, and you are confined to a label")]
    Confined,
    /// The ledger has been shut down.
    #[error("the ledger is closed")]
    Closed,
}

impl LogError {
    /// A stable name for the kind of error, for scripts and metrics.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::NotFound(_) => "no_ledger",
            Self::Foreign(_) => "not_a_ledger",
            Self::Locked(_) => "locked",
            Self::Io { .. } => "io",
            Self::Damaged(_) | Self::BadRecord { .. } => "damaged",
            Self::BadIndex(_) => "bad_index",
            Self::UnknownFormat(_) => "unknown_format",
            Self::NoKeys | Self::BadKey { .. } => "missing_key",
            Self::Erased => "erased",
            Self::Conflict => "conflict",
            Self::Unstorable(_) => "unstorable",
            Self::Halted(_) => "halted",
            Self::BadSetting(_) | Self::MasterKey(_) => "bad_setting",
            Self::KeyManager(_) => "key_manager",
            Self::Unreachable(_) => "database_unreachable",
            Self::Moved(_) => "moved",
            Self::Incoming => "unfinished_migration",
            Self::Confined => "confined",
            Self::Closed => "closed",
        }
    }

    /// What to do next.
    pub fn hint(&self) -> &'static str {
        match self {
            Self::NotFound(_) => "Check the path. A ledger is created by the first command that writes to it.",
            Self::Foreign(_) => "Check the path, and that the log and the key file come from the same ledger.",
            Self::Locked(_) => "Wait for that process or stop it. Reading works beside it.",
            Self::Io { .. } => "Check the path, its permissions and the free space.",
            Self::Damaged(_) | Self::BadRecord { .. } => "Keep the files as evidence, and restore a backup.",
            Self::BadIndex(_) => "Rebuild the indexes with `a2a-ledger reindex`.",
            Self::UnknownFormat(_) => "Use the release that wrote it, or a later one.",
            Self::NoKeys | Self::BadKey { .. } => {
                "Copy the ledger's current `keys` file into its directory, or in PostgreSQL restore its keys' schema."
            }
            Self::Erased => "An erased conversation's id is never reused. Choose another.",
            Self::Conflict => "Load the conversation again and repeat the command.",
            Self::Unstorable(_) => "Send large or deeply nested content by reference.",
            Self::Halted(_) => {
                "Remove the cause, and try again: a running ledger reopens by itself. Nothing acknowledged is lost."
            }
            Self::BadSetting(_) => "docs/postgres.md lists the URL's parameters.",
            Self::MasterKey(_) => "Check A2A_LEDGER_MASTER_KEY and [keys]. `a2a-ledger rekey` changes the master key.",
            Self::KeyManager(_) => "Check its address, its token and the key's name, and try again. Nothing is lost.",
            Self::Unreachable(_) => "Check the URL, the server and its certificate.",
            Self::Moved(_) => "Use the ledger at its new place.",
            Self::Incoming => "Run the same `a2a-ledger migrate` again.",
            Self::Confined => "A caller who is not confined can do this.",
            Self::Closed => "Open the ledger again.",
        }
    }

    /// Whether the storage itself is wrong, as opposed to full, away or busy.
    pub fn is_lasting(&self) -> bool {
        match self {
            Self::Halted(cause) => cause.is_lasting(),
            Self::Io { .. } | Self::Unreachable(_) | Self::NotFound(_) | Self::Locked(_) => false,
            Self::Conflict | Self::Closed | Self::KeyManager(_) => false,
            _ => true,
        }
    }

    /// Whether reading a conversation failed for a reason that need not affect any other.
    pub(crate) fn is_of_one_conversation(&self) -> bool {
        use LogError::{BadIndex, BadKey, BadRecord, Damaged, Erased, UnknownFormat};
        matches!(self, BadIndex(_) | BadKey { .. } | BadRecord { .. } | Damaged(_) | Erased | UnknownFormat(_))
    }

    pub(crate) fn io(action: impl Display, cause: impl Display) -> Self {
        Self::Io { action: action.to_string(), cause: cause.to_string() }
    }

    pub(crate) fn record(position: u64, problem: &'static str) -> Self {
        Self::BadRecord { position, problem }
    }
}

pub type Result<T, E = LogError> = std::result::Result<T, E>;
