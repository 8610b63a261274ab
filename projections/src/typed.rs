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

/// The id that a conversation is kept under. A hosted context's is derived, never typed, and stays as it is.
pub fn conversation_id(id: &str) -> String {
    if id.starts_with(hosted::PREFIX) { id.to_owned() } else { composed(id) }
}

/// What to look for, in order, given an id of any kind. One copied from an alert often brings spaces or quotes along.
pub fn readings(id: &str) -> Vec<String> {
    let bare = trimmed(id).trim_matches(['"', '\'']);
    let mut readings = vec![id.to_owned(), composed(id), bare.to_owned(), composed(bare)];
    readings.dedup();
    readings
}
