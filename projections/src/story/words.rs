//! The phrases that every view for people shares, so that one thing is called the same everywhere.

use std::{borrow::Cow, fmt::Display, time::Duration};

use crate::{AnomalyKind, CancelResult, Reason, Release, Timestamp};

/// Whether `c` could move a cursor, start an escape sequence, or reorder or hide the text around it.
///
/// Joiners and variation selectors pass, since ordinary Persian, Indic and emoji text needs them.
pub fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(c, '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e007f}')
}

/// `text` on one line, with every unsafe character spelled out.
pub fn visible(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_unsafe) {
        return text.into();
    }
    let mut out = String::with_capacity(text.len());
    text.chars().for_each(|c| if is_unsafe(c) { out.extend(c.escape_default()) } else { out.push(c) });
    out.into()
}

/// "1 turn", "2 turns".
pub fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// The items with commas between.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// A length of time in its two largest units: "250ms", "4.2s", "1h 30m".
pub fn span(time: Duration) -> String {
    let seconds = time.as_secs();
    let (large, small) = match seconds {
        0 => return format!("{}ms", time.as_millis()),
        1..10 if time.subsec_millis() >= 100 => return format!("{seconds}.{}s", time.subsec_millis() / 100),
        1..60 => return format!("{seconds}s"),
        60..3600 => ((60, "m"), (1, "s")),
        3600..172_800 => ((3600, "h"), (60, "m")),
        _ => ((86_400, "d"), (3600, "h")),
    };
    match (seconds / large.0, seconds % large.0 / small.0) {
        (whole, 0) => format!("{whole}{}", large.1),
        (whole, rest) => format!("{whole}{} {rest}{}", large.1, small.1),
    }
}

/// "2026-03-12 18:40:05 UTC".
pub fn moment(time: Timestamp) -> String {
    format!("{} {} UTC", date(time), &clock(time)[..8])
}

/// "2026-03-12", in UTC.
pub fn date(time: Timestamp) -> String {
    time.to_string()[..10].to_owned()
}

/// "18:40:05.250", in UTC.
pub fn clock(time: Timestamp) -> String {
    time.to_string()[11..23].to_owned()
}

/// A state's name with spaces: "input required".
pub fn state(state: impl Display) -> String {
    state.to_string().replace('_', " ")
}

/// Who may know a fact.
pub fn release(release: &Release) -> String {
    let lists = [("shared with", &release.share), ("on request to", &release.on_request)];
    let lists = lists.iter().filter(|(_, agents)| !agents.is_empty());
    let phrases: Vec<_> = lists.map(|(how, agents)| format!("{how} {}", list(*agents))).collect();
    if phrases.is_empty() { "released to no one".to_owned() } else { phrases.join("; ") }
}

/// Why a person is needed.
pub fn escalation(reason: Reason) -> &'static str {
    match reason {
        Reason::InDoubt => "the message may have run, and no query found it",
        Reason::TurnBudget => "the conversation has used all its turns",
        Reason::TaskTurnBudget => "this task has used all its turns",
        Reason::Deadline => "the deadline passed before the work was done",
        Reason::RepeatedQuestion => "the agent repeated a question that was already answered",
        Reason::TaskLost => "the agent no longer knows the task, and its work may have been done",
        Reason::Unreachable => "the agent does not answer, and is still being tried",
        Reason::NotCanceled => "the conversation has ended, yet this task still works",
        Reason::Stalled => "the task has shown no sign of life for a long time, and is still followed",
        Reason::Incomplete => "some of the agent's answer could not be kept",
    }
}

/// What came of a cancel.
pub fn cancel(result: CancelResult) -> &'static str {
    match result {
        CancelResult::Confirmed => "the task is canceled",
        CancelResult::Refused => "the agent declined, or the task had already ended",
        CancelResult::Unconfirmed => "the task was not seen canceled in time, and may still be running",
    }
}

/// How an agent broke the protocol.
pub fn anomaly(kind: AnomalyKind) -> &'static str {
    match kind {
        AnomalyKind::StaleStatus => "it reported a status older than one already seen",
        AnomalyKind::MissingArtifact => "it left out an artifact that it had shown before",
        AnomalyKind::UnopenedArtifact => "it appended to an artifact that it never opened",
        AnomalyKind::UnknownState => "it reported a state that A2A does not define",
        AnomalyKind::ContextChanged => "it replied in another context than the message was sent in",
        AnomalyKind::SharedContext => "it gave this conversation a context that another one has",
        AnomalyKind::TaskMismatch => "it replied about another task than the message was for",
        AnomalyKind::MessageToEndedTask => "the task had ended before the message reached it",
    }
}
