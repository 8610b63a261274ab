//! The rows by which a hosted agent finds a caller's tasks and messages. They are in the subjects table.
//!
//! Each task has one row, which moves whenever its status does: the caller's keyed hash, the task's [`Place`], its
//! state and its stream. So a listing is one backward scan, and unseals only the contexts on its page.

use projections::{Conversation, Lookup, TaskState, hosted::HostedTask};

use super::keys::Secrets;
use crate::store::Name;

/// A task's place in its caller's listing: the time of its status, then a keyed hash of its id.
pub type Place = [u8; 16];

/// The keys of a context's rows, in the order of its tasks, each without the stream that ends it.
pub(crate) fn task_rows(secrets: &Secrets, state: &Conversation) -> Vec<Vec<u8>> {
    let Some(context) = state.hosted() else { return Vec::new() };
    let owner = owner(secrets, &context.agent, context.caller.as_deref());
    context.tasks.iter().map(|task| [&owner[..], &place(secrets, task), &[code(task.state)]].concat()).collect()
}

pub(crate) fn in_stream(row: &[u8], stream: u64) -> Vec<u8> {
    [row, &stream.to_be_bytes()].concat()
}

pub(crate) fn message(secrets: &Secrets, key: &str) -> Name {
    secrets.hash(b'm', key)
}

pub(crate) fn owner(secrets: &Secrets, agent: &str, caller: Option<&str>) -> Name {
    secrets.hash(b'o', &format!("{agent}\n{}", caller.unwrap_or_default()))
}

pub(crate) fn place(secrets: &Secrets, task: &HostedTask) -> Place {
    let id = u64::from_be_bytes(secrets.hash(b't', &task.id));
    (u128::from(task.updated_at.as_millis()) << 64 | u128::from(id)).to_be_bytes()
}

pub(crate) fn code(state: TaskState) -> u8 {
    match state {
        TaskState::Working => 1,
        TaskState::InputRequired => 2,
        TaskState::AuthRequired => 3,
        TaskState::Completed => 4,
        TaskState::Failed => 5,
        TaskState::Canceled => 6,
        TaskState::Rejected => 7,
        _ => u8::MAX,
    }
}
