//! Why evidence could not be made, or does not hold.

use std::path::PathBuf;

use super::PublicKey;
use crate::error::LogError;

/// A failure to make or to check evidence. No message carries content.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AuditError {
    /// The ledger could not be read or written, or is damaged.
    #[error(transparent)]
    Log(#[from] LogError),
    /// No conversation has the id or the subject that was given.
    #[error("no conversation matches")]
    NoMatch,
    /// A checkpoint is malformed, altered, or another ledger's.
    #[error("the checkpoint {0}")]
    BadCheckpoint(&'static str),
    /// A consistency proof is malformed or altered, or its checkpoints are not of one history.
    #[error("the consistency proof {0}")]
    BadProof(&'static str),
    /// A bundle cannot be, or was not, proved against this checkpoint.
    #[error("there is no proof against this checkpoint: {0}")]
    Unproved(&'static str),
    /// The text is not a public key.
    #[error("a public key is 64 hexadecimal digits")]
    BadPublicKey,
    /// The signer is not the one that was pinned.
    #[error("the signer is {0}, which is not the pinned key")]
    WrongSigner(PublicKey),
    /// The log is shorter than it was at a checkpoint.
    #[error("the log ends at record {head}, but it had {checkpoint} at the checkpoint")]
    #[non_exhaustive]
    Cut {
        /// The log's last position.
        head: u64,
        /// The checkpoint's.
        checkpoint: u64,
    },
    /// The log is whole in itself, but is not the one that a checkpoint saw.
    #[error("the records up to {0} are not the ones that the checkpoint signed")]
    Rewritten(u64),
    /// An erased conversation's key is back, as after copying in an old key file.
    #[error("conversation #{0} was erased, but its key is in the key file")]
    KeyKept(u64),
    /// A bundle is malformed or altered.
    #[error("line {line} of the bundle {problem}")]
    #[non_exhaustive]
    BadBundle {
        /// Counted from 1.
        line: u64,
        /// What is wrong there.
        problem: &'static str,
    },
    /// The place for a backup or a migration already holds something.
    #[error("{} is not an empty directory", .0.display())]
    Occupied(PathBuf),
    /// The database to migrate to, described here, already has a ledger.
    #[error("there is already a ledger at {0}")]
    Taken(String),
    /// A reader's position is past the end of the log, or was saved in a history that a restore has replaced.
    #[error("position {0} is not in this log")]
    BadPosition(u64),
}

impl AuditError {
    /// A stable name for the kind of error, for scripts.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Log(error) => error.reason(),
            Self::NoMatch => "no_match",
            Self::BadCheckpoint(_) => "bad_checkpoint",
            Self::BadProof(_) => "bad_proof",
            Self::Unproved(_) => "unproved",
            Self::BadPublicKey => "bad_public_key",
            Self::WrongSigner(_) => "wrong_signer",
            Self::Cut { .. } => "cut",
            Self::Rewritten(_) => "rewritten",
            Self::KeyKept(_) => "key_kept",
            Self::BadBundle { .. } => "bad_bundle",
            Self::Occupied(_) | Self::Taken(_) => "occupied",
            Self::BadPosition(_) => "bad_position",
        }
    }

    /// What to do next.
    pub fn hint(&self) -> &'static str {
        match self {
            Self::Log(error) => error.hint(),
            Self::NoMatch => {
                "Letter case counts, except in an email address. `a2a-ledger list` shows the conversations."
            }
            Self::BadCheckpoint(_) => "Use the file as `a2a-ledger checkpoint` wrote it for this ledger.",
            Self::BadProof(_) => "Ask for the proof again. If the ledger cannot give one, its history has changed.",
            Self::Unproved(_) => "Export with `--checkpoint`, and a checkpoint that was made after the records.",
            Self::BadPublicKey => "`a2a-ledger checkpoint` prints the ledger's key.",
            Self::WrongSigner(_) => "Check the key. If it is right, this does not come from that ledger.",
            Self::Cut { .. } | Self::Rewritten(_) => {
                "Unless the ledger was restored from an older backup, it has been tampered with. Keep the files."
            }
            Self::KeyKept(_) => "`a2a-ledger reindex` destroys such keys again.",
            Self::BadBundle { .. } => "Use the file exactly as it was exported, or export it again.",
            Self::Occupied(_) => "Choose a new directory. A backup never overwrites.",
            Self::Taken(_) => "Choose another database or `schema`. A migration never overwrites.",
            Self::BadPosition(_) => "Mark a position that the log has, or forget the reader to start again.",
        }
    }
}
