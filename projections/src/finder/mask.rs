//! What keeps sensitive values out of whatever is shown.

use std::{collections::BTreeMap, sync::Arc};

use serde::Deserialize;
use serde_json::Value;
use spelling::ValueMatcher;

use super::{Elsewhere, Finder, Guarded};
use crate::{ConversationState, Input, Part, Reason, Record, Reply, Timestamp, Update, typed::subject};

// A sensitive value may be an everyday word: `{"status": "confirmed"}`. Masking a view's own `"delivery": "confirmed"`
// for that would break whatever reads it, and would give the value away besides.

/// Under these fields, keys and all come from a caller or an agent.
const QUOTED: [&str; 13] = [
    "parts",
    "question_parts",
    "headers",
    "reply_parts",
    "reply",
    "summary",
    "progress",
    "answer",
    "value",
    "data",
    "metadata",
    "request_metadata",
    "extra",
];
/// These hold one of a few words that the engine chooses.
const WORDS: [&str; 9] = ["state", "status", "delivery", "kind", "how", "ending", "origin", "direction", "result"];
const COUNTERS: [&str; 8] = ["turn", "turns", "turns_used", "version", "attempts", "seq", "position", "stream"];

/// Puts `[masked]` in place of sensitive values, however they are spelled. The default masks nothing.
///
/// `Reader::mask_for` gives the one for a conversation in a ledger.
#[derive(Clone, Debug, Default)]
pub struct Mask(pub(super) Finder);

impl Mask {
    /// Masks every version of the conversation's own sensitive facts.
    pub fn of(conversation: &ConversationState) -> Self {
        Self(Finder::sensitive(conversation))
    }

    /// Also masks the sensitive facts of any of `others` that share a subject with the conversation.
    pub fn among<'a>(
        conversation: &ConversationState,
        others: impl IntoIterator<Item = &'a ConversationState>,
    ) -> Self {
        let others = others.into_iter().filter(|other| other.id != conversation.id);
        let related = others.filter(|other| subject::overlap(&conversation.subjects, &other.subjects));
        related.map(Guarded::of).collect::<Elsewhere>().mask(conversation)
    }

    /// Masks all that a view quotes. It stands in when the values to mask cannot be read.
    pub fn blanket() -> Self {
        Self(Finder { versions: Arc::default(), matcher: ValueMatcher::blanket().into() })
    }

    /// Masks the same, but for the values in `shown`. Use it before [`across`](Self::across).
    #[must_use]
    pub fn except(&self, shown: &[&Value]) -> Self {
        // A blanket knows no values, and so cannot spare one.
        if self.0.versions.is_empty() {
            return self.clone();
        }
        let all = self.0.versions.iter().zip(self.0.matcher.values());
        let hidden = all.filter(|(_, value)| !shown.contains(value));
        Self(Finder::of_values(hidden.map(|((name, version), value)| (name, *version, value))))
    }

    /// Whether it masks nothing.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The text, with `[masked]` in place of each spelling of a value.
    pub fn mask_text(&self, text: &str) -> String {
        self.0.matcher.mask_text(text)
    }

    /// Masks the strings, numbers and keys of a document. A masked number becomes a string.
    pub fn mask_json(&self, document: &mut Value) {
        self.0.matcher.mask_json(document, |_| Vec::new());
    }

    /// Also masks the pieces of a value that was streamed over several of these records, in whichever it meets them.
    #[must_use]
    pub fn across(mut self, records: &[Record]) -> Self {
        if !self.is_empty() {
            let streams = streams(records).into_iter();
            Arc::make_mut(&mut self.0.matcher)
                .add_chunks(streams.map(|parts| parts.into_iter().filter_map(Part::as_text).collect()));
        }
        self
    }

    /// Masks the JSON of a view or a record as [`mask_json`](Self::mask_json) does, but for its own field
    /// names, states, counters and times, and the names of sensitive facts.
    pub fn mask_view(&self, view: &mut Value) {
        self.0.matcher.mask_json(view, |view| {
            let mut own = Vec::new();
            self.sort("", view, false, &mut own);
            own
        });
    }

    /// Says of each key and leaf, in the order of the document, whether it is the view's own.
    fn sort(&self, field: &str, value: &Value, quoted: bool, own: &mut Vec<bool>) {
        match value {
            Value::Null => {}
            Value::Bool(_) => own.push(!quoted),
            Value::Number(_) => own.push(!quoted && COUNTERS.contains(&field)),
            Value::String(text) => own.push(!quoted && self.is_own(field, value, text)),
            Value::Array(items) => items.iter().for_each(|item| self.sort(field, item, quoted, own)),
            Value::Object(fields) => fields.iter().for_each(|(key, item)| {
                own.push(!quoted && is_word(key));
                // A note's kind is the caller's word, unlike any other.
                let is_notes_kind = key == "kind" && fields.contains_key("text");
                self.sort(key, item, quoted || is_notes_kind || QUOTED.contains(&key.as_str()), own);
            }),
        }
    }

    fn is_own(&self, field: &str, value: &Value, text: &str) -> bool {
        let is_time = field.ends_with("_at") || matches!(field, "at" | "time" | "deadline" | "since");
        match field {
            // A caller's reason for a command has the same name as an escalation's.
            "reason" => Reason::deserialize(value).is_ok(),
            "name" | "fact" | "facts" => is_word(text) && self.0.versions.iter().any(|(name, _)| *name == text),
            _ if is_time => text.parse::<Timestamp>().is_ok(),
            _ => WORDS.contains(&field) && is_word(text),
        }
    }
}

fn is_word(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
}

/// The text parts of each artifact, and of each task's status messages, in the order that they came.
fn streams(records: &[Record]) -> Vec<Vec<&Part>> {
    let mut streamed = BTreeMap::<_, Vec<_>>::new();
    let mut whole = Vec::new();
    for input in records.iter().flat_map(|record| &record.inputs) {
        let (Input::Replied { reply: Reply::Task(report), .. } | Input::Heard { report, .. }) = input else { continue };
        for update in &report.updates {
            let (artifact, parts) = match update {
                Update::Chunk { artifact, .. } => (Some(&artifact.id), &artifact.parts[..]),
                Update::Status(status) => (None, status.message.as_ref().map_or(&[][..], |message| &message.parts)),
                Update::Snapshot { artifacts, .. } => {
                    whole.extend(artifacts.iter().map(|artifact| artifact.parts.iter().collect()));
                    continue;
                }
            };
            streamed.entry((&report.task, artifact)).or_default().extend(parts);
        }
    }
    streamed.into_values().chain(whole).collect()
}
