//! How outside text and lengths of time are shown to people.

use std::{
    fmt::{self, Display, Write},
    time::Duration,
};

/// Displays outside text on one line, with each character that could mislead a terminal or a reader spelled out.
///
/// ```
/// # use a2a_ledger::audit::story::Visible;
/// assert_eq!(Visible("Done\u{1b}[2J").to_string(), r"Done\u{1b}[2J");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Visible<'a>(pub &'a str);

impl Visible<'_> {
    /// Whether `c` could move a cursor, start an escape sequence, or reorder or hide the text around it.
    ///
    /// Joiners and variation selectors pass, since ordinary Persian, Indic and emoji text needs them.
    pub fn is_unsafe(c: char) -> bool {
        c.is_control()
            || matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}')
            || matches!(c, '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e007f}')
    }
}

impl Display for Visible<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.contains(Self::is_unsafe) {
            return f.write_str(self.0);
        }
        self.0.chars().try_for_each(|c| if Self::is_unsafe(c) { c.escape_default().fmt(f) } else { f.write_char(c) })
    }
}

/// Displays a length of time in its two largest units: "250ms", "4.2s", "1h 30m".
#[derive(Clone, Copy, Debug)]
pub struct Elapsed(pub Duration);

impl Display for Elapsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0.as_secs();
        let tenths = self.0.subsec_millis() / 100;
        let (large, small) = match seconds {
            0 => return write!(f, "{}ms", self.0.as_millis()),
            1..10 if tenths > 0 => return write!(f, "{seconds}.{tenths}s"),
            1..60 => return write!(f, "{seconds}s"),
            60..3600 => ((60, "m"), (1, "s")),
            3600..172_800 => ((3600, "h"), (60, "m")),
            _ => ((86_400, "d"), (3600, "h")),
        };
        match (seconds / large.0, seconds % large.0 / small.0) {
            (whole, 0) => write!(f, "{whole}{}", large.1),
            (whole, rest) => write!(f, "{whole}{} {rest}{}", large.1, small.1),
        }
    }
}
