//! What a recorded agent shows, drawn from the conversation's state.

use projections::{ContextId, ConversationState, Lookup, Message, Part, Task, Usage, hosted::Role};
use serde_json::{Map, Value, json};
use wire::{Dialect, WireMessage, WireStatus, WireTask};

/// A message with no task behind it.
pub(super) fn direct(context: Option<&ContextId>, said: &Message, usage: Option<Usage>) -> WireMessage {
    let reply = message(said.id.as_deref().unwrap_or("reply"), &said.parts);
    WireMessage { context: context.cloned(), metadata: metadata(usage), ..reply }
}

/// A task as the conversation knows it.
pub(super) fn task(state: &ConversationState, task: &Task) -> Value {
    let said = match task.state {
        waiting if waiting.is_waiting() => question(state, task),
        ended if ended.is_ended() => state.last_turn_in(task).map(|turn| message("closing", &turn.received.reply)),
        _ => Some(message("progress", &task.progress)),
    };
    let said = said.filter(|said| !said.parts.is_empty());
    // A recorded agent does not stream, so what was said on the way is told in the history.
    let received = state.last_turn_in(task).map(|turn| &turn.received).filter(|_| task.state.is_at_rest());
    let received =
        received.map(|received| if received.history.is_empty() { &received.progress } else { &received.history });
    Dialect::V1.write_task(&WireTask {
        id: task.id.clone(),
        context: task.context_id.clone(),
        status: WireStatus { state: task.state, message: said, time: task.state_time },
        history: received.filter(|parts| !parts.is_empty()).map(|parts| vec![message("said", parts)]),
        artifacts: Some(task.artifacts.clone()),
        metadata: metadata(task.usage),
    })
}

/// A repeated id is replaced, since the states between the two questions that had it may not be on record.
fn question(state: &ConversationState, task: &Task) -> Option<WireMessage> {
    let mut asked = task.questions.iter().filter_map(|id| state.question(*id));
    let last = asked.next_back()?;
    let own_id = last.message.id.as_deref().filter(|_| asked.all(|earlier| earlier.message.id != last.message.id));
    Some(message(own_id.unwrap_or(&format!("question-{}", last.id)), &last.message.parts))
}

fn message(id: &str, parts: &[Part]) -> WireMessage {
    WireMessage::new(id, Role::Agent, parts.to_vec())
}

fn metadata(usage: Option<Usage>) -> Map<String, Value> {
    Map::from_iter(usage.map(|usage| ("usage".to_owned(), json!(usage))))
}
