//! What no argument may be, whatever the state of its conversation.

use projections::{Note, Part, typed};
use serde_json::Value;
use wire::{RESERVED_KEY, overflows};

use crate::error::{Error, Result};

/// In bytes. Ids, keys and names are short; what is long belongs in a message.
const LONGEST_NAME: usize = 1024;
/// Well inside what JSON readers take, ours and agents' alike, with the framing that goes around a value.
const DEEPEST_VALUE: usize = 64;

/// `what` names the argument. The text itself is left out of the error, since it may be personal.
pub(crate) fn name(what: &str, text: &str) -> Result<()> {
    typed::flaw_in_name(text, LONGEST_NAME).map_or(Ok(()), |flaw| Err(Error::Invalid(format!("{what} {flaw}"))))
}

/// Text that no erasure reaches is kept short.
pub(crate) fn lasting_text(what: &str, text: &str) -> Result<()> {
    if text.len() > LONGEST_NAME {
        Err(Error::Invalid(format!("{what} is longer than {LONGEST_NAME} bytes")))
    } else {
        Ok(())
    }
}

/// Subjects match whatever space is around them, and one of only invisible characters is empty.
pub(crate) fn subject(text: &str) -> Result<()> {
    name("a subject", if typed::subject::person(text).is_empty() { "" } else { typed::trimmed(text) })
}

/// Why a turn needs approval: one line, with any space around it.
pub(crate) fn approval_reason(why: &str) -> Result<()> {
    name("the reason for needing approval", if why.len() > LONGEST_NAME { why } else { typed::trimmed(why) })
}

pub(crate) fn parts(parts: &[Part]) -> Result<()> {
    if parts.iter().all(|part| part.as_text().is_some_and(|text| text.trim().is_empty())) {
        return Err(Error::Invalid("the message is empty".to_owned()));
    }
    parts.iter().try_for_each(|part| {
        let what = if part.as_data().is_some() { "a data part" } else { "a part" };
        part.values().try_for_each(|field| value(what, field))
    })
}

pub(crate) fn note(note: &Note) -> Result<()> {
    let within = |what: &str, length: usize, most: usize| match length <= most {
        true => Ok(()),
        false => Err(Error::TooLarge(format!("a note's {what} may have at most {most} bytes"))),
    };
    within("kind", note.kind.len(), Note::LONGEST_KIND)?;
    name("the note's kind", &note.kind)?;
    within("text", note.text.len(), Note::LONGEST_CONTENT)?;
    value("the note's data", &note.data)?;
    within("data", note.data.to_string().len(), Note::LONGEST_CONTENT)?;
    if note.text.trim().is_empty() && note.data.is_null() {
        return Err(Error::Invalid("the note is empty".to_owned()));
    }
    Ok(())
}

pub(crate) fn value(what: &str, value: &Value) -> Result<()> {
    if is_deeper(value, DEEPEST_VALUE) {
        return Err(Error::Invalid(format!("{what} is nested more than {DEEPEST_VALUE} levels deep")));
    }
    if has_reserved_key(value) {
        return Err(Error::Invalid(format!("{what} has a key that starts with \"{RESERVED_KEY}\"; rename it")));
    }
    if overflows(value) {
        return Err(Error::Invalid(format!("{what} has a number beyond ±1.8e308; give it as text")));
    }
    Ok(())
}

fn has_reserved_key(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_reserved_key),
        Value::Object(fields) => {
            fields.iter().any(|(key, inner)| key.starts_with(RESERVED_KEY) || has_reserved_key(inner))
        }
        _ => false,
    }
}

fn is_deeper(value: &Value, levels: usize) -> bool {
    let inner = |inner| levels == 0 || is_deeper(inner, levels - 1);
    match value {
        Value::Array(items) => items.iter().any(inner),
        Value::Object(fields) => fields.values().any(inner),
        _ => false,
    }
}
