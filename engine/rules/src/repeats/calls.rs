//! Tool calls in a question, such as `Approve pay {"euros":129}?` or `approve_refund {"amount":720}`.
//!
//! A call's name and arguments are data, in which any difference counts: `/srv/a-b` is not `/srv/a/b`.

use serde_json::{Deserializer, Map, Value};

use super::key;

/// The arguments in which a tool that asks the user has its question.
const PROMPTS: [&str; 2] = ["question", "prompt"];

/// What is left to compare of two questions once their calls have been.
pub enum Remainder {
    /// They are the same calls, and nothing else.
    Nothing,
    Prose(String, String),
}

/// None if they make different calls. A question with no call is all prose, and so is whatever it is compared with.
pub fn compare(a: &str, b: &str) -> Option<Remainder> {
    let (a_calls, a_prose) = split(a);
    let (b_calls, b_prose) = split(b);
    if a_calls.is_empty() || b_calls.is_empty() {
        return Some(Remainder::Prose(a.to_owned(), b.to_owned()));
    }
    let same = |(a, b): (&ToolCall, &ToolCall)| a.tool == b.tool && same_fields(&a.arguments, &b.arguments);
    if a_calls.len() != b_calls.len() || !a_calls.iter().zip(&b_calls).all(same) {
        return None;
    }
    Some(if a_prose.is_empty() && b_prose.is_empty() { Remainder::Nothing } else { Remainder::Prose(a_prose, b_prose) })
}

/// A key that questions with the same calls share, and the prose beside the calls. None if it makes no call.
pub(super) fn key_and_prose(question: &str) -> Option<(u64, String)> {
    let (calls, prose) = split(question);
    let keys: Vec<_> = calls.iter().map(|call| (call.tool, key_of_fields(&call.arguments))).collect();
    (!keys.is_empty()).then(|| (key(keys), prose))
}

/// A sum, since the order of the fields does not count.
fn key_of_fields(fields: &Map<String, Value>) -> u64 {
    fields.iter().map(|(name, value)| key((name, key_of_value(value)))).fold(0, u64::wrapping_add)
}

fn key_of_value(value: &Value) -> u64 {
    match value {
        Value::Number(number) => key(number.to_string().trim_end_matches(".0")),
        Value::Array(items) => key(Vec::from_iter(items.iter().map(key_of_value))),
        Value::Object(fields) => key_of_fields(fields),
        other => key(other),
    }
}

struct ToolCall<'a> {
    /// Empty for a question that is bare data.
    tool: &'a str,
    arguments: Map<String, Value>,
}

fn split(question: &str) -> (Vec<ToolCall<'_>>, String) {
    let mut calls = Vec::new();
    let mut prose = Vec::new();
    for line in question.lines() {
        let (call, text) = parse(line).map_or_else(|| (None, line.to_owned()), |(call, text)| (Some(call), text));
        calls.extend(call);
        prose.push(text);
    }
    (calls, prose.join("\n").trim().to_owned())
}

/// The call in a line, and the prose that comes around it or in it.
fn parse(line: &str) -> Option<(ToolCall<'_>, String)> {
    let (opening, json) = line.split_at(line.find('{')?);
    let confirmed = opening.strip_prefix("Approve ");
    let named = confirmed.unwrap_or(opening).trim();
    let (tool, lead_in) = if named.contains(' ') { ("", opening) } else { (named, "") };
    let mut values = Deserializer::from_str(json).into_iter::<Map<String, Value>>();
    let mut arguments = values.next()?.ok()?;
    let hint = json[values.byte_offset()..].trim_start_matches('?');
    // What is put up for approval is an argument like any other, even if it is called `prompt`.
    let key = PROMPTS.into_iter().find(|key| confirmed.is_none() && arguments.get(*key).is_some_and(Value::is_string));
    let prompt = key.and_then(|key| arguments.remove(key)).unwrap_or_default();
    Some((ToolCall { tool, arguments }, format!("{lead_in}{}{hint}", prompt.as_str().unwrap_or_default())))
}

fn same_fields(a: &Map<String, Value>, b: &Map<String, Value>) -> bool {
    a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| same_value(a, b)))
}

/// Some SDKs rewrite 3 as 3.0.
fn same_value(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => {
            a.to_string().trim_end_matches(".0") == b.to_string().trim_end_matches(".0")
        }
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_value(a, b)),
        (Value::Object(a), Value::Object(b)) => same_fields(a, b),
        _ => a == b,
    }
}
