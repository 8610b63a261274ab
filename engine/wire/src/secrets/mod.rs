//! Replaces credentials and secrets with a placeholder, also where an agent repeats them.

mod answers;
mod fingerprint;
mod lookahead;
mod pieces;
mod tokens;
mod watchlist;

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Map, Value};

pub use self::answers::secrets_in;
pub use self::watchlist::{SentSecrets, Watchlist, fingerprint_of_whole, fingerprints};

pub(crate) use self::lookahead::Lookahead;
use crate::{
    agent::Limits,
    codec::json::{self, BadJson},
    model::Push,
};

const PLACEHOLDER: &str = "[concealed]";
/// Stands in an agent's history for an answer to an authorization request, as it does in the turn.
const ANSWER: &str = "[secret]";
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

/// Outside content, these fields hold a file in base64.
const FILES: [&str; 3] = ["raw", "bytes", "fileWithBytes"];

/// Conceals the secrets that it holds, and those that a conversation's watchlist recognises.
#[derive(Clone, Default)]
pub struct Concealer {
    spellings: Vec<String>,
    watchlist: Option<Arc<Watchlist>>,
    surroundings: pieces::Surroundings,
}

/// A secret in each spelling that an echo is likely to have.
fn spellings(secret: &str) -> [String; 5] {
    let quoted = Value::from(secret).to_string();
    [
        secret.to_owned(),
        quoted[1..quoted.len() - 1].to_owned(),
        secret.replace('/', "\\/"),
        url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
        STANDARD.encode(secret),
    ]
}

/// A body with its secrets concealed.
pub(crate) struct Document {
    pub value: Result<Value, BadJson>,
    /// The bytes as they were, unless they held a secret.
    pub text: String,
}

impl Concealer {
    pub fn of(secrets: &[String]) -> Self {
        let mut concealer = Self::default();
        secrets.iter().for_each(|secret| concealer.add(secret));
        concealer
    }

    pub fn watching(self, watchlist: &Arc<Watchlist>) -> Self {
        Self { watchlist: Some(watchlist.clone()), surroundings: pieces::Surroundings::default(), ..self }
    }

    pub fn add(&mut self, secret: &str) {
        for spelling in spellings(secret.trim()) {
            if !spelling.is_empty() && !self.spellings.contains(&spelling) {
                self.spellings.push(spelling);
            }
        }
    }

    pub fn text(&self, mut text: String) -> String {
        self.in_text(&mut text);
        text
    }

    /// Parses a body. Secrets are looked for after decoding, since JSON can spell a string in many ways.
    pub(crate) fn document(&self, bytes: &[u8], limits: &Limits) -> Document {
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
        let is_idle = self.spellings.is_empty() && self.watchlist.as_ref().is_none_or(|list| list.is_empty());
        !is_idle && self.in_value(value, false)
    }

    /// The secrets that are in `text`. Longest first, since one may hold another.
    fn found_in<'a>(&'a self, text: &'a str) -> Vec<&'a str> {
        let held = self.spellings.iter().map(String::as_str).filter(|spelling| text.contains(spelling));
        let mut found: Vec<_> = held.chain(self.watchlist.iter().flat_map(|list| list.found_in(text))).collect();
        found.sort_by_key(|spelling| std::cmp::Reverse(spelling.len()));
        found
    }

    fn is_in(&self, text: &str) -> bool {
        !self.found_in(text).is_empty()
    }

    /// Whether `value` holds a secret too long to be there by coincidence.
    fn has_unmistakable_secret(&self, value: &Value) -> bool {
        value.as_str().is_some_and(|text| self.found_in(text).iter().any(|secret| secret.len() >= UNMISTAKABLE))
    }

    /// A file of text is searched as that text. In the base64 of any other, a short secret turns up by chance.
    fn in_file(&self, value: &mut Value) -> bool {
        let text = value.as_str().and_then(|raw| String::from_utf8(STANDARD.decode(raw).ok()?).ok());
        if let Some(mut text) = text
            && self.in_text(&mut text)
        {
            *value = STANDARD.encode(text).into();
            return true;
        }
        self.has_unmistakable_secret(value) && self.in_value(value, false)
    }

    fn in_text(&self, text: &mut String) -> bool {
        let secrets = self.found_in(text);
        if secrets.is_empty() {
            return false;
        }
        // One pass, so that a short secret is not found again in a placeholder.
        let mut out = String::with_capacity(text.len());
        let mut rest = text.as_str();
        while let Some(next) = rest.chars().next() {
            let before = &text[..text.len() - rest.len()];
            let found = secrets.iter().find(|spelling| {
                rest.strip_prefix(**spelling).is_some_and(|after| !is_coincidence(before, spelling, after))
            });
            let (kept, after) = rest.split_at(found.map_or(next.len_utf8(), |secret| secret.len()));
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
                changed = self.found_in(&digits).contains(&digits.strip_suffix(".0").unwrap_or(&digits));
                if changed {
                    *value = PLACEHOLDER.into();
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| changed |= self.in_value(item, content)),
            Value::Object(fields) => {
                if let Some(watchlist) = self.watchlist.as_ref().filter(|_| !content) {
                    changed = watchlist.is_answer(fields) && blank_out(fields);
                    for parts in parts_of(fields).filter_map(Value::as_array_mut) {
                        changed |= self.surroundings.conceal(parts, watchlist);
                    }
                }
                if content && fields.keys().any(|key| self.is_in(key)) {
                    *fields = std::mem::take(fields).into_iter().map(|(key, value)| (self.text(key), value)).collect();
                    changed = true;
                }
                for (key, value) in fields.iter_mut() {
                    if !content && value.is_string() && FILES.contains(&key.as_str()) {
                        changed |= self.in_file(value);
                        continue;
                    }
                    let structural = !content && STRUCTURE.contains(&key.as_str());
                    if structural && !self.has_unmistakable_secret(value) {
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

impl Push {
    /// As it goes on record.
    pub fn concealed(&self) -> Self {
        Self { url: self.url.clone(), token: PLACEHOLDER.to_owned() }
    }
}

fn parts_of(holder: &mut Map<String, Value>) -> impl Iterator<Item = &mut Value> {
    holder.iter_mut().filter(|(name, _)| ["parts", "content"].contains(&name.as_str())).map(|(_, parts)| parts)
}

/// Puts one placeholder in place of a message's parts, in the form of its version of A2A. Says whether it had any.
fn blank_out(message: &mut Map<String, Value>) -> bool {
    let blanked = parts_of(message).map(|parts| {
        let kind = parts.get(0).and_then(|part| part.get("kind")).map(|_| ("kind", "text"));
        *parts = Value::Array(vec![kind.into_iter().chain([("text", ANSWER)]).collect()]);
    });
    blanked.count() > 0
}

/// Whether a short secret is only part of a longer word or number here, so that the agent is not repeating it.
fn is_coincidence(before: &str, secret: &str, after: &str) -> bool {
    let is_like: fn(char) -> bool = match secret.len() {
        ..=3 if secret.bytes().all(|byte| byte.is_ascii_alphanumeric()) => char::is_alphanumeric,
        4..=5 if secret.bytes().all(|byte| byte.is_ascii_alphabetic()) => char::is_alphanumeric,
        4..=5 if secret.bytes().all(|byte| byte.is_ascii_digit()) => char::is_numeric,
        _ => return false,
    };
    let follows_escape = before.as_bytes().iter().rev().nth(2) == Some(&b'%');
    (before.ends_with(is_like) && !follows_escape) || after.starts_with(is_like)
}
