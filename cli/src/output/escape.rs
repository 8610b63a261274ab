//! Makes outside text safe for a terminal, and for a shell that it may be pasted into.

use std::{borrow::Cow, fmt::Write};

/// Whether `c` could move the cursor, start an escape sequence, or reorder or hide the text around it.
///
/// Joiners and variation selectors pass, since ordinary Persian, Indic and emoji text needs them.
fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(c, '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e007f}')
}

/// `text` on one line, with every unsafe character spelled out.
pub fn visible(text: &str) -> Cow<'_, str> {
    rewrite(text, is_unsafe, |c, out| out.extend(c.escape_default()))
}

/// The same JSON document, with the unsafe characters that JSON lets through written as escapes.
pub fn json(document: &str) -> Cow<'_, str> {
    // Those below the space are escaped in strings already, and are the layout outside them.
    rewrite(
        document,
        |c| c >= ' ' && is_unsafe(c),
        |c, out| c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| drop(write!(out, "\\u{unit:04x}"))),
    )
}

/// `word` as one argument for a POSIX shell. Task ids come from agents, and end up in commands that people paste.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    if !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./:@+,".contains(c)) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''")).into()
}

fn rewrite(text: &str, needs: impl Fn(char) -> bool, spell: impl Fn(char, &mut String)) -> Cow<'_, str> {
    if !text.chars().any(&needs) {
        return text.into();
    }
    let mut out = String::with_capacity(text.len());
    text.chars().for_each(|c| if needs(c) { spell(c, &mut out) } else { out.push(c) });
    out.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\u{1b}[2J\r\n\u{9b}\u{7f}\u{202e}\u{2066}\u{e0041}z";

    #[test]
    fn controls_and_bidi_overrides_are_spelled_out() {
        assert_eq!(visible(HOSTILE), r"a\u{1b}[2J\r\n\u{9b}\u{7f}\u{202e}\u{2066}\u{e0041}z");
    }

    #[test]
    fn text_in_any_script_is_left_alone() {
        let text = "Lisboa é 東京 می\u{200c}خواهم 👩\u{200d}💻";
        assert_eq!(visible(text), text);
    }

    #[test]
    fn escaped_json_reads_back_the_same() {
        let escaped = json(&serde_json::to_string(HOSTILE).unwrap()).into_owned();
        assert!(!escaped.chars().any(is_unsafe));
        assert_eq!(serde_json::from_str::<String>(&escaped).unwrap(), HOSTILE);
    }

    #[test]
    fn a_shell_word_cannot_run_anything() {
        assert_eq!(shell_word("trip-7"), "trip-7");
        assert_eq!(shell_word("it's $(x)"), r"'it'\''s $(x)'");
        assert_eq!(shell_word(""), "''");
    }
}
