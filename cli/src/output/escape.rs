//! Makes outside text safe for a terminal, and for a shell that it may be pasted into.

use std::borrow::Cow;

use a2a_ledger::audit::story::Visible;

/// The same JSON document, with the unsafe characters that JSON lets through written as escapes.
pub fn json(document: &str) -> String {
    let mut out = String::with_capacity(document.len());
    for c in document.chars() {
        // Those below the space are escaped in strings already, and are the layout outside them.
        if c >= ' ' && Visible::is_unsafe(c) {
            out.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            out.push(c);
        }
    }
    out
}

/// `word` as one argument for a POSIX shell. Task ids come from agents, and end up in commands that people paste.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    if !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./:@+,".contains(c)) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''")).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\u{1b}[2J\r\n\u{9b}\u{7f}\u{202e}\u{2066}\u{e0041}z";

    #[test]
    fn controls_and_bidi_overrides_are_spelled_out() {
        assert_eq!(Visible(HOSTILE).to_string(), r"a\u{1b}[2J\r\n\u{9b}\u{7f}\u{202e}\u{2066}\u{e0041}z");
    }

    #[test]
    fn text_in_any_script_is_left_alone() {
        let text = "Lisboa é 東京 می\u{200c}خواهم 👩\u{200d}💻";
        assert_eq!(Visible(text).to_string(), text);
    }

    #[test]
    fn escaped_json_reads_back_the_same() {
        let escaped = json(&serde_json::to_string(HOSTILE).unwrap());
        assert!(!escaped.chars().any(Visible::is_unsafe));
        assert_eq!(serde_json::from_str::<String>(&escaped).unwrap(), HOSTILE);
    }

    #[test]
    fn a_shell_word_cannot_run_anything() {
        assert_eq!(shell_word("trip-7"), "trip-7");
        assert_eq!(shell_word("it's $(x)"), r"'it'\''s $(x)'");
        assert_eq!(shell_word(""), "''");
    }
}
