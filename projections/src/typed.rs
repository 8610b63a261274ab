//! Ids and names as people type and paste them.

pub mod actor;
pub mod subject;

use unicode_normalization::UnicodeNormalization;

use crate::hosted;

/// Text in NFC. Keyboards and file systems differ on whether an accent is a character of its own, and nobody can see
/// which they have.
pub fn composed(text: &str) -> String {
    text.nfc().collect()
}

/// Text without the spaces and byte-order marks that a file or a clipboard leaves around it.
pub fn trimmed(text: &str) -> &str {
    text.trim_matches(|it: char| it.is_whitespace() || it == '\u{feff}')
}

/// What keeps a text from being a name of up to `longest` bytes, in words that do not quote it.
pub fn flaw_in_name(text: &str, longest: usize) -> Option<String> {
    if trimmed(text).is_empty() {
        Some("is empty".to_owned())
    } else if text.len() > longest {
        Some(format!("is longer than {longest} bytes"))
    } else if text.chars().any(char::is_control) {
        Some("has a line break or another control character in it".to_owned())
    } else {
        (trimmed(text) != text).then(|| "starts or ends with a space or a byte-order mark".to_owned())
    }
}

/// The id that a conversation is kept under. A hosted context's is derived, never typed, and stays as it is.
pub fn conversation_id(id: &str) -> String {
    if id.starts_with(hosted::PREFIX) { id.to_owned() } else { composed(id) }
}

/// How many characters of a long id its short form keeps.
const SHORT_ID_CHARS: usize = 8;

/// The short form that a task's id is printed in, if it is long enough to need one. It is the end of the id, since ids
/// that are ordered by time begin alike.
pub fn short_id(id: &str) -> Option<String> {
    let length = Some(id.chars().count()).filter(|length| *length > 20)?;
    Some(['…'].into_iter().chain(id.chars().skip(length - SHORT_ID_CHARS)).collect())
}

/// What to look for, in order, given an id of any kind. One copied from an alert often brings spaces or quotes along.
pub fn readings(id: &str) -> Vec<String> {
    let bare = trimmed(id).trim_matches(['"', '\'']);
    let mut readings = vec![id.to_owned(), composed(id), bare.to_owned(), composed(bare)];
    // A short id may be typed with three dots, or with none.
    let end = bare.strip_prefix("...").unwrap_or(bare);
    readings.extend((end.chars().count() == SHORT_ID_CHARS).then(|| format!("…{end}")));
    readings.dedup();
    readings
}
