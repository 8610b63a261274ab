//! Tells a view's own words from what it quotes.
//!
//! A sensitive value may be an everyday word: `{"status": "confirmed"}`. Masking the view's `"delivery": "confirmed"`
//! for that would break whatever reads it, and would give the value away besides.

use serde::Deserialize;
use serde_json::Value;

use super::Mask;
use crate::{Reason, Timestamp};

/// Under these fields, keys and all come from a caller or an agent.
const QUOTED: [&str; 12] = [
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
    "extra",
];
/// These hold one of a few words that the engine chooses.
const WORDS: [&str; 9] = ["state", "status", "delivery", "kind", "how", "ending", "origin", "direction", "result"];
const COUNTERS: [&str; 8] = ["turn", "turns", "turns_used", "version", "attempts", "seq", "position", "stream"];

impl Mask {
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
                self.sort(key, item, quoted || QUOTED.contains(&key.as_str()), own);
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
