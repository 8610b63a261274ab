//! Reading what was erased, and how the publishing of checkpoints is going.

use log::Reader;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::reads::page_length;
use crate::{
    api::erasure_error,
    audit::{Receipts, Selection},
    checkpoints::CheckpointStatus,
    console::{Problem, problem::Handled, visit::Visit},
};

/// Gives the stored receipts of erasures, the latest first, and the erasures that still wait.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ReceiptsQuery {
    /// Only this conversation's.
    conversation: Option<String>,
    /// Only this person's.
    subject: Option<String>,
    /// The `next` of the page before.
    before: Option<u64>,
    /// At most this many, unless a conversation or a subject is given.
    limit: Option<usize>,
}

pub(super) fn receipts(_: &Visit, reader: &Reader, _: &str, query: ReceiptsQuery) -> Handled<Receipts> {
    let selection = match (query.conversation, query.subject) {
        (None, None) => return Ok(reader.receipts(query.before, page_length(query.limit))?),
        (Some(id), None) => Selection::Conversation(id),
        (None, Some(subject)) => Selection::Subject(subject),
        (Some(_), Some(_)) => return Err(Problem::invalid("give `conversation` or `subject`, not both")),
    };
    Ok(reader.receipts_of(&selection).map_err(erasure_error)?)
}

/// Says whether checkpoints are being published, and gives the position of the newest.
#[derive(Deserialize, JsonSchema)]
pub(super) struct CheckpointStatusQuery {}

/// How the publishing of checkpoints is going.
#[derive(Serialize, JsonSchema)]
pub(super) struct Publishing {
    /// Null if this ledger is not set to publish any.
    checkpoints: Option<CheckpointStatus>,
}

pub(super) fn checkpoint_status(visit: &Visit, _: &Reader, _: &str, _: CheckpointStatusQuery) -> Handled<Publishing> {
    Ok(Publishing { checkpoints: visit.ledger.checkpoint_status() })
}
