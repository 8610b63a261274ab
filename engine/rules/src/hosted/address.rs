//! The ids of hosted contexts and tasks.
//!
//! Each is derived from what the caller sent. So a task's id leads to its context with no lookup, and two copies of a
//! first message meet in one context, where the second is seen to be a repeat. Knowing an id grants nothing.

use projections::{
    ContextId, TaskId,
    hosted::{Arrival, PREFIX},
};

use crate::ids;

/// A task's id starts with this many hex digits, which name its context.
const CONTEXT_DIGITS: usize = 24;

/// Stands for a message among all that an agent has had.
pub fn message_key(arrival: &Arrival) -> String {
    format!("{:032x}", digest("message", &arrival.agent, arrival.caller.as_deref(), &arrival.message.id))
}

/// The context that the caller named, or else a new one.
pub(super) fn context(arrival: &Arrival) -> ContextId {
    let new = || digest("new context", &arrival.agent, arrival.caller.as_deref(), &arrival.message.id);
    arrival.context.clone().unwrap_or_else(|| ids::uuid(new().to_be_bytes()).into())
}

/// The task that a message with no task id starts.
pub(super) fn new_task(arrival: &Arrival) -> TaskId {
    let context = context_key(&arrival.agent, arrival.caller.as_deref(), &context(arrival));
    format!("{context}-{}", &message_key(arrival)[..16]).into()
}

/// The conversation that holds a caller's context.
pub fn of_context(agent: &str, caller: Option<&str>, context: &str) -> String {
    format!("{PREFIX}{agent}:{}", context_key(agent, caller, context))
}

/// The conversation that holds a task, if the id could be one of ours.
pub fn of_task(agent: &str, task: &str) -> Option<String> {
    let (key, _) = task.split_once('-')?;
    (key.len() == CONTEXT_DIGITS && key.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .then(|| format!("{PREFIX}{agent}:{key}"))
}

/// The conversation that a message is for.
pub fn of_arrival(arrival: &Arrival) -> Option<String> {
    match &arrival.task {
        Some(task) => of_task(&arrival.agent, task),
        None => Some(of_context(&arrival.agent, arrival.caller.as_deref(), &context(arrival))),
    }
}

/// The caller is part of it, so two callers who choose the same context id do not meet.
fn context_key(agent: &str, caller: Option<&str>, context: &str) -> String {
    format!("{:032x}", digest("context", agent, caller, context))[..CONTEXT_DIGITS].to_owned()
}

fn digest(purpose: &str, agent: &str, caller: Option<&str>, id: &str) -> u128 {
    let mut hasher = blake3::Hasher::new();
    for piece in [purpose, agent, caller.unwrap_or_default(), id] {
        hasher.update(&(piece.len() as u64).to_be_bytes()).update(piece.as_bytes());
    }
    let mut bytes = [0; 16];
    hasher.finalize_xof().fill(&mut bytes);
    u128::from_be_bytes(bytes)
}
