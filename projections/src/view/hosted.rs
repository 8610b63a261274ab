//! A context of a hosted agent, as it is shown.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    AgentName, Artifact, ContextId, TaskId, TaskState, Timestamp,
    hosted::{HostedContext, HostedMessage, Role},
};

/// One caller's tasks with an agent that the ledger hosts, and the state that they share.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct HostedView {
    /// The hosted agent.
    pub agent: AgentName,
    /// Who alone may see it. None if the agent takes anonymous callers.
    pub caller: Option<String>,
    /// The id that the caller knows it by.
    pub context_id: ContextId,
    /// Oldest first.
    pub tasks: Vec<HostedTaskView>,
    /// What the worker keeps for all of its tasks. Null until it is first set.
    pub state: Value,
    /// How many times `state` has been set.
    pub state_version: u64,
    /// The size of all the requests that it has taken.
    pub bytes: u64,
}

/// A task of a hosted agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct HostedTaskView {
    /// The id that the caller knows it by.
    pub id: TaskId,
    /// Its present state.
    pub state: TaskState,
    /// What the agent said with its present state.
    pub status: Option<HostedMessage>,
    /// When the state or the status last changed.
    pub updated_at: Timestamp,
    /// The caller's messages, and those with which the agent ended its turns. Oldest first.
    pub history: Vec<HostedMessage>,
    /// What it has produced.
    pub artifacts: Vec<Artifact>,
    /// Why the worker failed. It is not shown to the caller.
    pub error: Option<String>,
    /// The conversation that the worker holds with other agents for this task.
    pub conversation: Option<String>,
}

impl HostedView {
    pub(super) fn of(context: &HostedContext) -> Self {
        let tasks = context.tasks.iter().map(|task| HostedTaskView {
            id: task.id.clone(),
            state: task.state,
            status: task.status.clone(),
            updated_at: task.updated_at,
            history: task.history.clone(),
            artifacts: task.artifacts.clone(),
            error: task.error.clone(),
            conversation: task.conversation.clone(),
        });
        Self {
            agent: context.agent.clone(),
            caller: context.caller.clone(),
            context_id: context.context_id.clone(),
            tasks: tasks.collect(),
            state: context.state.clone(),
            state_version: context.state_version,
            bytes: context.bytes,
        }
    }
}

impl HostedTaskView {
    /// How many messages its caller has sent.
    pub fn turns(&self) -> usize {
        self.history.iter().filter(|message| message.role == Role::User).count()
    }
}
