//! Replaces credentials and secrets with a placeholder, also where an agent repeats them.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use super::json::{self, Unreadable};
use crate::agent::Limits;

pub(super) const PLACEHOLDER: &str = "[concealed]";
/// A secret of this many bytes is concealed even in an id.
const UNMISTAKABLE: usize = 12;

/// Outside content, these fields are the protocol itself: a secret such as "1" must not rewrite an id or a state.
const STRUCTURE: &[&str] = &[
    "id",
    "taskId",
    "task_id",
    "contextId",
    "context_id",
    "messageId",
    "message_id",
    "artifactId",
    "artifact_id",
    "referenceTaskIds",
    "nextPageToken",
    "next_page_token",
    "state",
    "timestamp",
    "kind",
    "role",
    "jsonrpc",
    "method",
];

/// Secrets, in each spelling that an echo is likely to have. Longest first, since one may hold another.
#[derive(Clone, Default)]
pub(crate) struct Concealer(Vec<String>);

/// A body with its secrets concealed.
pub(super) struct Document {
    pub value: Result<Value, Unreadable>,
    /// The bytes as they were, unless they held a secret.
    pub text: String,
}

impl Concealer {
    pub fn of(secrets: &[String]) -> Self {
        let mut concealer = Self::default();
        secrets.iter().for_each(|secret| concealer.add(secret));
        concealer
    }

    pub fn add(&mut self, secret: &str) {
        let secret = secret.trim();
        if secret.is_empty() {
            return;
        }
        let quoted = Value::from(secret).to_string();
        let spellings = [
            secret.to_owned(),
            quoted[1..quoted.len() - 1].to_owned(),
            secret.replace('/', "\\/"),
            url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
            STANDARD.encode(secret),
        ];
        for spelling in spellings {
            if !self.0.contains(&spelling) {
                self.0.push(spelling);
            }
        }
        self.0.sort_by_key(|spelling| std::cmp::Reverse(spelling.len()));
    }

    pub fn text(&self, mut text: String) -> String {
        self.in_text(&mut text);
        text
    }

    /// Parses a body. Secrets are looked for after decoding, since JSON can spell a string in many ways.
    pub(super) fn document(&self, bytes: &[u8], limits: &Limits) -> Document {
        let mut value = json::parse(bytes, limits);
        let text = json::printable(bytes);
        let text = match &mut value {
            Ok(value) => {
                let changed = self.json(value);
                if changed || self.is_in(&text) { value.to_string() } else { text }
            }
            Err(_) => self.text(text),
        };
        Document { value, text }
    }

    /// Says whether it changed anything.
    pub fn json(&self, value: &mut Value) -> bool {
        !self.0.is_empty() && self.in_value(value, false)
    }

    fn is_in(&self, text: &str) -> bool {
        self.0.iter().any(|spelling| text.contains(spelling.as_str()))
    }

    /// Whether `value` holds a secret too long to be there by coincidence.
    fn could_not_be_chance(&self, value: &Value) -> bool {
        let mut long = self.0.iter().filter(|spelling| spelling.len() >= UNMISTAKABLE);
        value.as_str().is_some_and(|text| long.any(|spelling| text.contains(spelling.as_str())))
    }

    fn in_text(&self, text: &mut String) -> bool {
        if !self.is_in(text) {
            return false;
        }
        // One pass, so that a short secret is not found again in a placeholder.
        let (mut out, mut rest) = (String::with_capacity(text.len()), text.as_str());
        while let Some(next) = rest.chars().next() {
            let before = &text[..text.len() - rest.len()];
            let found = self.0.iter().find(|spelling| {
                rest.strip_prefix(spelling.as_str()).is_some_and(|after| !is_chance(before, spelling, after))
            });
            let (kept, after) = rest.split_at(found.map_or(next.len_utf8(), String::len));
            out.push_str(if found.is_some() { PLACEHOLDER } else { kept });
            rest = after;
        }
        let changed = *text != out;
        *text = out;
        changed
    }

    /// `content` is free-form JSON, in which keys and numbers can be secrets too.
    fn in_value(&self, value: &mut Value, content: bool) -> bool {
        let mut changed = false;
        match value {
            Value::String(text) => changed = self.in_text(text),
            Value::Number(number) if content => {
                let digits = number.to_string();
                changed = self.0.iter().any(|secret| secret == digits.strip_suffix(".0").unwrap_or(&digits));
                if changed {
                    *value = PLACEHOLDER.into();
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| changed |= self.in_value(item, content)),
            Value::Object(fields) => {
                if content && fields.keys().any(|key| self.is_in(key)) {
                    *fields = std::mem::take(fields).into_iter().map(|(key, value)| (self.text(key), value)).collect();
                    changed = true;
                }
                for (key, value) in fields.iter_mut() {
                    let structural = !content && STRUCTURE.contains(&key.as_str());
                    if structural && !self.could_not_be_chance(value) {
                        continue;
                    }
                    changed |= self.in_value(value, content || ["data", "metadata"].contains(&key.as_str()));
                }
            }
            _ => {}
        }
        changed
    }
}

/// Whether this is a reply such as "ok", "done" or "1" in the midst of a longer word or number, which is no echo.
fn is_chance(before: &str, secret: &str, after: &str) -> bool {
    let common = match secret.len() {
        ..=3 => secret.bytes().all(|byte| byte.is_ascii_alphanumeric()),
        4..=5 => secret.bytes().all(|byte| byte.is_ascii_alphabetic()),
        _ => false,
    };
    common && (before.ends_with(char::is_alphanumeric) || after.starts_with(char::is_alphanumeric))
}
