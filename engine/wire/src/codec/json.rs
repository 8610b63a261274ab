//! Parses untrusted JSON within limits, and takes it apart whatever its shape.

use std::fmt::Write;

use serde_json::{Map, Value};

use crate::agent::{Limits, TooLarge};

/// serde_json gives keys with this prefix a meaning of its own, so a value with one would not survive storage.
pub const RESERVED_KEY: &str = "$serde_json::private";

pub(crate) type Object = Map<String, Value>;

/// Why bytes were not read.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum BadJson {
    #[error("is not JSON that can be read")]
    NotJson,
    #[error("is over the limit of {1} set by `limits.{0}`")]
    Over(&'static str, usize),
}

/// Parses a document. Broken characters, as when an agent cuts a chunk in mid-character, become U+FFFD.
pub fn parse(bytes: &[u8], limits: &Limits) -> Result<Value, BadJson> {
    read(bytes, limits).and_then(|value| if overflows(&value) { Err(BadJson::NotJson) } else { Ok(value) })
}

/// Whether a number is beyond a double. Only a build with exact numbers can hold one, and no other could read it back.
pub fn overflows(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.as_f64().is_none(),
        Value::Array(items) => items.iter().any(overflows),
        Value::Object(fields) => fields.values().any(overflows),
        _ => false,
    }
}

fn read(bytes: &[u8], limits: &Limits) -> Result<Value, BadJson> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    measure(bytes, limits)?;
    let escaped = memchr::memmem::find(bytes, b"\\u00").is_some();
    if (escaped || memchr::memchr(b'$', bytes).is_some()) && unescape_ascii(bytes).contains(RESERVED_KEY) {
        let text = unescape_ascii(bytes).replace(RESERVED_KEY, "\u{ff04}serde_json::private");
        return serde_json::from_str(&mend_surrogates(&text)).map_err(|_| BadJson::NotJson);
    }
    let text = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into);
    serde_json::from_str(&text).or_else(|_| serde_json::from_str(&mend_surrogates(&text))).map_err(|_| BadJson::NotJson)
}

impl Limits {
    /// Fails if this JSON has too many [`values`](Self::values) for a message. Parsed, it could take a hundred times
    /// its size in memory, and this takes none.
    pub fn check_json(&self, json: &[u8]) -> Result<(), TooLarge> {
        measure(json, &Self { depth: usize::MAX, ..*self }).map_err(|over| TooLarge(format!("the JSON {over}")))
    }
}

/// Checks depth and count before any memory is spent on them.
pub(crate) fn measure(bytes: &[u8], limits: &Limits) -> Result<(), BadJson> {
    let mut depth = 0_usize;
    let mut values = 0_usize;
    let mut at = 0;
    while let Some(&byte) = bytes.get(at) {
        at += 1;
        match byte {
            b'"' => {
                while let Some(found) = bytes.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
                    at += found + 1;
                    if bytes[at - 1] == b'"' {
                        break;
                    }
                    at += 1;
                }
            }
            b'[' | b'{' => {
                depth += 1;
                values += 1;
            }
            b']' | b'}' => depth = depth.saturating_sub(1),
            b',' | b':' => values += 1,
            _ => {}
        }
        if depth > limits.depth {
            return Err(BadJson::Over("depth", limits.depth));
        }
    }
    if values > limits.values { Err(BadJson::Over("values", limits.values)) } else { Ok(()) }
}

/// Rewrites each `\uXXXX`. `rewrite` is given the code unit and what follows, and says how much of that it took.
fn rewrite_escapes(text: &str, rewrite: impl Fn(u16, &str, &mut String) -> Option<usize>) -> String {
    let mut out = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(at) = rest.find('\\') {
        out.push_str(&rest[..at]);
        rest = &rest[at..];
        if let Some(taken) = code_unit(rest).and_then(|unit| rewrite(unit, &rest[6..], &mut out)) {
            rest = &rest[6 + taken..];
        } else {
            let length = if rest.starts_with("\\\\") { 2 } else { 1 };
            out.push_str(&rest[..length]);
            rest = &rest[length..];
        }
    }
    out + rest
}

fn code_unit(text: &str) -> Option<u16> {
    u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok()
}

fn unescape_ascii(bytes: &[u8]) -> String {
    rewrite_escapes(&String::from_utf8_lossy(bytes), |unit, _, out| {
        let plain = u8::try_from(unit).ok().filter(|byte| byte.is_ascii_alphabetic() || b"$_:".contains(byte))?;
        out.push(plain.into());
        Some(0)
    })
}

fn mend_surrogates(text: &str) -> String {
    rewrite_escapes(text, |unit, rest, out| {
        if !(0xD800..0xE000).contains(&unit) {
            return None;
        }
        let pair = code_unit(rest).and_then(|low| char::decode_utf16([unit, low]).next()?.ok());
        out.push(pair.unwrap_or(char::REPLACEMENT_CHARACTER));
        Some(if pair.is_some() { 6 } else { 0 })
    })
}

/// Bytes as text, with those that are not UTF-8 written as `\xNN`.
pub(crate) fn printable(bytes: &[u8]) -> String {
    if let Ok(text) = str::from_utf8(bytes) {
        return text.to_owned();
    }
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02X}");
        }
    }
    text
}

/// Removes the first of these spellings of a field. Null is the same as absent.
pub(crate) fn take(object: &mut Object, spellings: &[&str]) -> Option<Value> {
    spellings.iter().find_map(|name| object.remove(*name).filter(|value| !value.is_null()))
}

/// Removes an id or a name. Protobuf writes an absent one as "", and some agents number theirs.
pub(crate) fn take_text(object: &mut Object, spellings: &[&str]) -> Option<String> {
    match take(object, spellings)? {
        Value::String(text) => Some(text).filter(|text| !text.is_empty()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

pub(crate) fn take_object(object: &mut Object, spellings: &[&str]) -> Option<Object> {
    into_object(take(object, spellings)?)
}

/// Removes a list. A lone value counts as a list of one.
pub(crate) fn take_list(object: &mut Object, spellings: &[&str]) -> Vec<Value> {
    match take(object, spellings) {
        Some(Value::Array(items)) => items,
        other => other.into_iter().collect(),
    }
}

pub(crate) fn into_object(value: Value) -> Option<Object> {
    match value {
        Value::Object(object) => Some(object),
        _ => None,
    }
}

/// Borrows the first of these spellings of a field.
pub(crate) fn field<'a>(value: &'a Value, spellings: &[&str]) -> Option<&'a Value> {
    spellings.iter().find_map(|name| value.get(name).filter(|value| !value.is_null()))
}

pub(crate) fn text<'a>(value: &'a Value, spellings: &[&str]) -> Option<&'a str> {
    field(value, spellings)?.as_str().filter(|text| !text.is_empty())
}

pub(crate) fn list<'a>(value: &'a Value, spellings: &[&str]) -> &'a [Value] {
    field(value, spellings).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// A count, which protobuf may write as `3.0` or `"3"`.
pub(crate) fn count(value: &Value) -> Option<u64> {
    let whole = |number: f64| (number >= 0.0 && number.fract() == 0.0).then_some(number as u64);
    value.as_u64().or_else(|| value.as_str()?.parse().ok()).or_else(|| whole(value.as_f64()?))
}
