//! The rows of the hosted index, by which a hosted agent finds a caller's tasks and messages.
//!
//! Each message has a row that never changes. Each task has one that moves whenever its status does: the caller's keyed
//! hash, the task's [`Rank`], its state and its stream. So a listing is one backward scan, and unseals only the contexts
//! on its page.

use projections::{ConversationState, Lookup, TaskState, hosted::HostedTask};

use super::{Secrets, people::in_stream};
use crate::{
    error::Result,
    store::{Name, RowKey, Table, Transaction},
};

/// What a caller's tasks are listed by: the time of the task's status, then a keyed hash of its id.
pub type Rank = [u8; 16];

/// The rows of one context's tasks, in the order of the tasks. Each lacks the stream that ends its key.
#[derive(Clone, Debug, Default)]
pub struct TaskRows(Vec<RowKey>);

impl TaskRows {
    /// There are none for a conversation of ours.
    pub fn of(secrets: &Secrets, state: &ConversationState) -> Self {
        let Some(context) = state.hosted() else { return Self::default() };
        let owner = owner(secrets, &context.agent, context.caller.as_deref());
        let row =
            |task: &HostedTask| owner.into_iter().chain(rank(secrets, task)).chain([state_code(task.state)]).collect();
        Self(context.tasks.iter().map(row).collect())
    }

    /// Their keys in [`Table::Hosted`].
    pub fn keys(self, stream: u64) -> impl Iterator<Item = RowKey> {
        self.0.into_iter().map(move |row| in_stream(&row, stream))
    }

    /// Writes those that differ from the rows that the context had `before`.
    pub fn write(&self, before: &Self, stream: u64, tables: &mut dyn Transaction) -> Result<()> {
        for (index, row) in self.0.iter().enumerate() {
            match before.0.get(index) {
                Some(old) if old == row => continue,
                Some(old) => tables.remove(Table::Hosted, &in_stream(old, stream))?,
                None => {}
            }
            tables.put(Table::Hosted, &in_stream(row, stream), &[])?;
        }
        Ok(())
    }
}

/// Starts the key of a message's row.
pub fn message(secrets: &Secrets, key: &str) -> Name {
    secrets.hash(b'm', key)
}

/// Starts the keys of the rows of one caller's tasks.
pub fn owner(secrets: &Secrets, agent: &str, caller: Option<&str>) -> Name {
    secrets.hash(b'o', &format!("{agent}\n{}", caller.unwrap_or_default()))
}

pub fn rank(secrets: &Secrets, task: &HostedTask) -> Rank {
    let id = u64::from_be_bytes(secrets.hash(b't', &task.id));
    (u128::from(task.updated_at.as_millis()) << 64 | u128::from(id)).to_be_bytes()
}

pub fn state_code(state: TaskState) -> u8 {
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
