//! What several commands print. All of it is drawn from the recorded state, whichever process did the work.

pub mod stored;
pub mod stream;
pub mod turn;
pub mod waiting;

use a2a_ledger::{CancelResult, ConversationState, Status, TaskState, TurnState, Unreadable, audit::story::Quote};
use serde_json::json;

use crate::{
    error::Error,
    output::{Line, Output, Text, accent, bad, dim, good, warn, words},
};

/// What an agent or a user said, behind a bar that marks each of its lines as theirs.
pub fn quote(text: &mut Text, indent: usize, quote: &Quote) {
    let indent = " ".repeat(indent);
    if let Some(label) = &quote.label {
        text.line(dim(format!("{indent}┌ ")) + dim(label));
    }
    text.block(dim(format!("{indent}│ ")), &quote.text);
}

/// How much of its budget and its time a conversation has left.
pub fn allowance(conversation: &ConversationState) -> String {
    let used = conversation.turns_used();
    let budget = conversation.budget;
    let turns =
        format!("{used} of {} used, up to {} a task", words::count(budget.turns, "turn"), budget.turns_per_task);
    format!("{turns}; deadline {}", conversation.deadline.readable())
}

pub fn status(status: Status) -> Line {
    match status {
        Status::Open => accent(status),
        Status::Done => good(status),
        Status::Abandoned => dim(status),
        _ => warn(status),
    }
}

pub fn turn_state(state: TurnState) -> Line {
    let style = match state {
        TurnState::Completed | TurnState::Replied => good,
        TurnState::Failed | TurnState::Canceled | TurnState::Rejected | TurnState::NotSent => bad,
        TurnState::InDoubt | TurnState::Queued => warn,
        _ => accent,
    };
    style(words::state(state))
}

pub fn task_state(state: TaskState) -> Line {
    let style = match state {
        TaskState::Completed => good,
        TaskState::Failed | TaskState::Canceled | TaskState::Rejected => bad,
        TaskState::Lost | TaskState::Unknown => warn,
        _ => accent,
    };
    style(words::state(state))
}

/// What came of cancelling a task.
pub fn cancel(agent: &str, task: &str, result: CancelResult) -> Line {
    let which = format!(" task {task} of {agent}");
    match result {
        CancelResult::Confirmed => good("Canceled") + which + ".",
        _ => warn(format!("Cancel {result}")) + " for" + which + format!(": {}.", result.explanation()),
    }
}

/// Adds the conversations that had to be left out. If there are any the command fails, but still shows the rest.
pub fn with_unreadable(output: Output, unreadable: &[Unreadable]) -> Output {
    let output = output.merged(Output::json(&json!({"unreadable": unreadable})));
    let Some(first) = unreadable.first() else { return output };
    let ids = words::list(unreadable.iter().map(|one| format!("#{}", one.stream)));
    let message = match unreadable.len() {
        1 => format!("Conversation {ids} cannot be read, and is left out: {}", first.error),
        _ => format!("Conversations {ids} cannot be read, and are left out. In the first, {}", first.error),
    };
    let error = Error::failed(first.error.reason(), message).hint(first.error.hint());
    output.failing(error)
}

/// Names the subjects that differ from the one asked for only in letter case. `fate` says what became of them.
pub fn near_matches(subjects: &[String], fate: &str) -> Text {
    let mut text = Text::new();
    if !subjects.is_empty() {
        text.line(warn(format!("{fate}, since they differ in letter case and may be other people:")));
        text.lines(subjects.iter().map(|subject| format!("  {subject}")));
    }
    text
}

/// A conversation's labels and the agents that it may use, where it has any.
pub fn bounds(conversation: &a2a_ledger::view::ConversationView) -> impl Iterator<Item = Line> + use<> {
    let labels = words::list(conversation.labels.iter().map(|(key, value)| format!("{key}={value}")));
    let labels = (!conversation.labels.is_empty()).then(|| format!("Labels {labels}"));
    let agents = conversation.allowed_agents.as_ref().map(|agents| format!("May use only {}", words::list(agents)));
    labels.into_iter().chain(agents).map(dim)
}
