//! What a call into the ledger can fail with.

use log::LogError;
use rules::Refusal;
use wire::TooLarge;

/// The result of a call into the ledger.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call into the ledger failed. What an agent made of a message is an [`Outcome`](crate::Outcome), not an error.
///
/// The messages hold no content and no conversation's id. They can name an agent, a fact, a task or an artifact.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A rule said no. The ledger is fine, and nothing was sent.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// No conversation has this id.
    #[error("there is no such conversation")]
    UnknownConversation,
    /// No agent is configured under this name.
    #[error("no agent named {name:?} is configured")]
    #[non_exhaustive]
    UnknownAgent {
        /// The name that was asked for.
        name: String,
        /// The names that are configured.
        known: Vec<String>,
    },
    /// A setting or an argument cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// A message, a fact or another argument is over a limit. Nothing was stored or sent.
    #[error("{0}")]
    TooLarge(String),
    /// An agent could not be asked for something that the call needed.
    #[error("agent {name:?} could not be read")]
    #[non_exhaustive]
    Agent {
        /// The agent's name.
        name: String,
        /// What went wrong. It may quote the agent, so treat it as content.
        detail: String,
    },
    /// The log could not be read or written.
    #[error(transparent)]
    Log(#[from] LogError),
    /// The log is not the one that its newest [published checkpoint](crate::Checkpoints) signed, so it was not opened.
    #[error("{0}")]
    RolledBack(String),
    /// The task that runs the conversation panicked. It starts again from the log, which says whether the command was
    /// taken.
    #[error("the conversation's task panicked, and is being started again")]
    Panicked,
    /// The ledger has been shut down. Accepted turns go on when it is next opened.
    #[error("the ledger has been shut down")]
    Stopped,
}

impl From<TooLarge> for Error {
    fn from(error: TooLarge) -> Self {
        Self::TooLarge(error.to_string())
    }
}
