//! The rows of the hosted index, by which a hosted agent or the gateway finds a caller's tasks and messages.
//!
//! Each message has a row that never changes. Each task has one that moves whenever its status does: the caller's keyed
//! hash, the task's [`Rank`], its state and its stream. So a listing is one backward scan, and unseals only the contexts
//! on its page.

use std::collections::BTreeSet;

use projections::{ConversationState, Event, Lookup, Task, TaskState, Timestamp, hosted::HostedTask};

use super::{Secrets, people::in_stream};
use crate::{
    error::Result,
    store::{Name, RowKey, Table, Transaction},
};

/// What a caller's tasks are listed by: the time of the task's status, then a keyed hash of its id.
pub type Rank = [u8; 16];

/// The rows of a stream's tasks. Each lacks the stream that ends its key.
#[derive(Clone, Debug, Default)]
pub struct TaskRows {
    /// Those that may yet move.
    moving: BTreeSet<RowKey>,
    /// Those of the gateway's tasks that have ended.
    settled: BTreeSet<RowKey>,
}

impl TaskRows {
    /// All of them. There are none for a conversation that no A2A client has sent to.
    pub fn of(secrets: &Secrets, state: &ConversationState) -> Self {
        Self::among(secrets, state, state.tasks().map(|(agent, task)| (agent.as_str(), task)))
    }

    /// Those that a step with these events can have changed, or that a later one can. A long context has many others.
    pub fn after(secrets: &Secrets, state: &ConversationState, events: &[Event]) -> Self {
        let changed = events.iter().filter_map(|event| match event {
            Event::TaskChanged { agent, task, .. } | Event::TaskLost { agent, task } => {
                Some((agent.as_str(), state.task(agent, task)?))
            }
            _ => None,
        });
        Self::among(secrets, state, state.open_tasks().map(|(agent, task)| (agent.as_str(), task)).chain(changed))
    }

    /// Those of a hosted context, or else those of these tasks.
    pub fn among<'a>(
        secrets: &Secrets,
        state: &ConversationState,
        tasks: impl Iterator<Item = (&'a str, &'a Task)>,
    ) -> Self {
        let row = |owner: Name, task: &str, changed_at, state| {
            owner.into_iter().chain(rank(secrets, task, changed_at)).chain([state_code(state)]).collect::<RowKey>()
        };
        let mut rows = Self::default();
        if let Some(context) = state.hosted() {
            let owner = owner(secrets, &context.agent, context.caller.as_deref());
            let of_hosted = |task: &HostedTask| row(owner, &task.id, task.updated_at, task.state);
            rows.moving.extend(context.tasks.iter().map(of_hosted));
        }
        for (agent, task) in tasks {
            let Some(caller) = state.gateway_caller(task) else { continue };
            let kept = if task.state.is_ended() { &mut rows.settled } else { &mut rows.moving };
            kept.insert(row(gateway_owner(secrets, agent, caller), &task.id, task.changed_at, task.state));
        }
        rows
    }

    /// Their keys in [`Table::Hosted`].
    pub fn keys(self, stream: u64) -> impl Iterator<Item = RowKey> {
        self.moving.into_iter().chain(self.settled).map(move |row| in_stream(&row, stream))
    }

    /// Writes those that differ from the rows that the stream had `before`.
    pub fn write(&self, before: &Self, stream: u64, tables: &mut dyn Transaction) -> Result<()> {
        for row in before.moving.difference(&self.moving) {
            tables.remove(Table::Hosted, &in_stream(row, stream))?;
        }
        let mut added = self.moving.difference(&before.moving).chain(self.settled.difference(&before.settled));
        added.try_for_each(|row| tables.put(Table::Hosted, &in_stream(row, stream), &[]))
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

/// Starts the keys of the rows of the tasks that one caller of the gateway has with an agent.
pub fn gateway_owner(secrets: &Secrets, agent: &str, caller: &str) -> Name {
    secrets.hash(b'g', &format!("{agent}\n{caller}"))
}

pub fn rank(secrets: &Secrets, task: &str, changed_at: Timestamp) -> Rank {
    let id = u64::from_be_bytes(secrets.hash(b't', task));
    (u128::from(changed_at.as_millis()) << 64 | u128::from(id)).to_be_bytes()
}

pub fn state_code(state: TaskState) -> u8 {
    match state {
        TaskState::Working => 1,
        TaskState::InputRequired => 2,
        TaskState::AuthRequired => 3,
        TaskState::Completed => 4,
        TaskState::Failed | TaskState::Lost => 5,
        TaskState::Canceled => 6,
        TaskState::Rejected => 7,
        _ => u8::MAX,
    }
}
