//! Finds a task's earlier questions by what they say, without reading them all.
//!
//! Each search gives candidates, oldest first: all that match, and now and then one that only has the same key.

use projections::{AskedQuestion, ConversationState, Lookup, MessageId, Part, Task};

use super::repeats::{key, likeness};

/// Whether the next search would take long enough to hold up other work, as after a long task was loaded.
pub fn is_far_behind(state: &ConversationState) -> bool {
    const MOST_FILED_AT_ONCE: usize = 32;
    state.open_tasks().any(|(_, task)| task.unfiled_questions() > MOST_FILED_AT_ONCE)
}

/// Does now the reading that the next search would.
pub fn catch_up(state: &ConversationState) {
    state.open_tasks().for_each(|(_, task)| drop(candidates(state, task, Vec::new)));
}

/// Those that may have had this message id and this text.
pub(super) fn as_message<'a>(
    state: &'a ConversationState,
    task: &Task,
    id: Option<&MessageId>,
    text: &str,
) -> Vec<&'a AskedQuestion> {
    candidates(state, task, || vec![key((id, text))])
}

/// Those that may have had these parts.
pub(super) fn with_parts<'a>(state: &'a ConversationState, task: &Task, parts: &[Part]) -> Vec<&'a AskedQuestion> {
    candidates(state, task, || vec![key_of_parts(parts)])
}

/// Those that may be [the same question](super::repeats::same_question) as this text.
pub(super) fn in_like_words<'a>(state: &'a ConversationState, task: &Task, text: &str) -> Vec<&'a AskedQuestion> {
    candidates(state, task, || likeness(text))
}

fn candidates<'a>(
    state: &'a ConversationState,
    task: &Task,
    wanted: impl FnOnce() -> Vec<u64>,
) -> Vec<&'a AskedQuestion> {
    // Most tasks ask once, and are spared the keys.
    match task.questions[..] {
        [] => Vec::new(),
        [only] => Vec::from_iter(state.question(only)),
        _ => state.questions_under(task, keys_of, &wanted()),
    }
}

fn keys_of(question: &AskedQuestion) -> Vec<u64> {
    let text = question.text();
    let mut keys = likeness(&text);
    keys.push(key((question.message.id.as_ref(), text.as_str())));
    keys.push(key_of_parts(&question.message.parts));
    keys
}

fn key_of_parts(parts: &[Part]) -> u64 {
    key(Vec::from_iter(parts.iter().map(|part| (part.as_text(), part.as_data(), part.as_url(), part.filename()))))
}
