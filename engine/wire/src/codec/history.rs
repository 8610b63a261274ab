//! What a task's history shows of one turn.

use projections::{ContextId, Headers, HistoryMatch, MessageId, TaskHistory};
use serde_json::Value;

use super::{
    json::{into_object, text},
    read_reply::{message, message_id},
};

/// The turn that a call is about, if it is about one.
#[derive(Clone, Debug, Default)]
pub struct About {
    pub message: Option<MessageId>,
    /// The message that its task had before, if it answers one that was open.
    pub earlier: Option<MessageId>,
    pub context: Option<ContextId>,
    pub headers: Headers,
    pub extensions: Vec<String>,
    /// Whether it has an artifact already, so that its answer need not be looked for in the history.
    pub has_result: bool,
    /// Whether to read the metadata and the ids around the parts too, for the gateway to pass on.
    pub is_passed_on: bool,
}

/// Whether the agent wrote a message, as against its client.
pub(crate) fn is_from_agent(message: &Value) -> bool {
    let names_agent = |role: &str| ["agent", "assistant"].iter().any(|name| role.to_lowercase().ends_with(name));
    text(message, &["role"]).is_some_and(names_agent) || message["role"] == 2
}

/// Some agents show their whole context's history with each of its tasks.
pub(crate) fn is_of_task(message: &Value, task: &str) -> bool {
    text(message, &["taskId", "task_id"]).is_none_or(|named| named == task)
}

/// What the agent said is kept only of a task at rest, since until then it is not whole.
pub(crate) fn read(mut messages: Vec<Value>, task: &str, about: &About, at_rest: bool) -> Option<TaskHistory> {
    let length = messages.len();
    (length > 0).then_some(())?;
    let place = |id: &Option<MessageId>| {
        let id = id.as_deref()?;
        messages.iter().rposition(|message| message_id(message) == Some(id))
    };
    let last_received = messages.iter().rposition(|message| !is_from_agent(message));
    let (receipt, anchor) = match (place(&about.message), place(&about.earlier), last_received) {
        (Some(ours), ..) => (HistoryMatch::Shown, Some(ours)),
        (None, Some(_), last) => (HistoryMatch::Missing, last),
        (None, None, Some(last)) => (HistoryMatch::Others, Some(last)),
        (None, None, None) => (HistoryMatch::Unknown, None),
    };
    let after = messages.drain(anchor.map_or(0, |index| index + 1)..);
    let said = after.filter(|message| at_rest && is_from_agent(message) && is_of_task(message, task));
    Some(TaskHistory { receipt, length, said: said.filter_map(into_object).map(message).collect() })
}
