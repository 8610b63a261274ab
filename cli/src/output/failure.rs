//! An error, drawn for people.

use super::{Line, Text, bad, bold, dim};
use crate::error::{Error, Exit, Location};

impl Error {
    pub fn to_text(&self) -> Text {
        let mut text = Text::new();
        let label = if self.exit() == Exit::NeedsPerson { "Refused: " } else { "Error: " };
        text.line(bad(label) + capitalized(&self.message));
        if let Some(Location { line, excerpt: Some((before, spot)), .. }) = self.location.as_deref() {
            let gutter = format!("{line:>4} | ");
            let code = Line::from(before);
            let indent = " ".repeat(code.width());
            let carets = "^".repeat(bold(spot).width().max(1));
            text.line(dim(&gutter) + code + bold(spot));
            text.line(dim(format!("{:>1$}", "| ", gutter.len())) + indent + bad(carets));
        }
        if let Some(hint) = &self.hint {
            text.hanging(bold("Hint: "), capitalized(hint));
        }
        text
    }
}

/// The library's messages start in lower case, as Rust's errors do. A path or a name at the start keeps its spelling.
fn capitalized(message: &str) -> String {
    let first_word = message.split(' ').next().unwrap_or_default();
    let mut message = message.to_owned();
    if !first_word.is_empty() && first_word.bytes().all(|byte| byte.is_ascii_lowercase()) {
        message[..1].make_ascii_uppercase();
    }
    message
}
