//! The names that a request gives, and those that the gateway makes.

use http::HeaderMap;
use percent_encoding::percent_decode_str;
use projections::MessageId;
use wire::{ErrorCode, WireError};

pub(super) const CONVERSATION_HEADER: &str = "a2a-ledger-conversation";
const SUBJECT_HEADER: &str = "a2a-ledger-subject";
const SEQUENTIAL_HEADER: &str = "a2a-ledger-sequential";
const KEY_HEADER: &str = "idempotency-key";
/// Starts the id of a task or a context that stands for a turn which the agent has yet to take.
const PLACEHOLDER: &str = "ledger-turn-";

/// What a request's headers say about its turn.
pub(super) struct Stated {
    pub conversation: Option<String>,
    pub subject: Option<String>,
    pub key: Option<String>,
    /// Whether the caller does one thing at a time with each agent, so that a message with no ids may be an answer.
    pub is_sequential: bool,
}

impl Stated {
    pub fn of(headers: &HeaderMap) -> Result<Self, WireError> {
        let named = |name| Ok::<_, WireError>(text(headers, name)?.or_else(|| baggage(headers, name)));
        // The draft standard puts a key in quotes, and most clients do not.
        let key = text(headers, KEY_HEADER)?.map(|key| key.trim_matches('"').to_owned());
        let conversation = named(CONVERSATION_HEADER)?;
        let is_sequential = named(SEQUENTIAL_HEADER)?
            .map_or(Ok(false), |text| text.to_ascii_lowercase().parse())
            .map_err(|_| invalid(SEQUENTIAL_HEADER, "must be true or false"))?;
        if is_sequential && conversation.is_none() {
            return Err(invalid(SEQUENTIAL_HEADER, &format!("needs {CONVERSATION_HEADER} too")));
        }
        Ok(Self { conversation, subject: named(SUBJECT_HEADER)?, key, is_sequential })
    }
}

fn invalid(header: &str, problem: &str) -> WireError {
    ErrorCode::INVALID_REQUEST.saying(format!("The header {header} {problem}."))
}

fn text(headers: &HeaderMap, name: &str) -> Result<Option<String>, WireError> {
    let mut values = headers.get_all(name).into_iter();
    let Some(value) = values.next() else { return Ok(None) };
    if values.any(|other| other != value) {
        return Err(invalid(name, "is given twice"));
    }
    let text = str::from_utf8(value.as_bytes()).map_err(|_| invalid(name, "must be UTF-8"))?;
    Ok(Some(text.to_owned()))
}

/// The value of a member of the W3C `baggage` header.
fn baggage(headers: &HeaderMap, name: &str) -> Option<String> {
    let lines = headers.get_all("baggage").into_iter().filter_map(|line| line.to_str().ok());
    let mut members = lines.flat_map(|line| line.split(',')).filter_map(|it| it.split(';').next()?.split_once('='));
    let (_, value) = members.find(|(key, _)| key.trim().eq_ignore_ascii_case(name))?;
    Some(percent_decode_str(value.trim()).decode_utf8_lossy().into_owned())
}

/// The id of a new conversation. It follows from the request, so that a repeat comes to the same one on any replica.
pub(super) fn conversation(fields: &[&str]) -> String {
    format!("gateway-{}", &wire::hash_fields(fields).to_hex()[..24])
}

/// The id of the conversation that carries on when the one before it has lapsed: `trip~2` after `trip`, and so on.
pub(super) fn successor(first: &str, number: u64) -> String {
    format!("{first}~{number}")
}

/// Whether a conversation is the one with this name, or one of its successors.
pub(super) fn goes_by(conversation: &str, name: &str) -> bool {
    let rest = conversation.strip_prefix(&*projections::typed::conversation_id(name));
    rest.is_some_and(|rest| rest.is_empty() || rest.strip_prefix('~').is_some_and(|it| it.parse::<u64>().is_ok()))
}

pub(super) fn placeholder(message: &MessageId) -> String {
    format!("{PLACEHOLDER}{message}")
}

/// The id of the message that a placeholder stands for.
pub(super) fn message_behind(id: &str) -> Option<&str> {
    id.strip_prefix(PLACEHOLDER)
}
