//! Lines from a person, with editing and history, or from a pipe.

use std::{
    borrow::Cow,
    io::{self, BufRead, IsTerminal},
};

use a2a_ledger::audit::story::Visible;
use rustyline::{
    Behavior, ColorMode, Config, Editor, Helper,
    completion::Completer,
    error::ReadlineError,
    highlight::{CmdKind, Highlighter},
    hint::Hinter,
    history::DefaultHistory,
    validate::Validator,
};

use crate::error::{Error, Result};

/// The history is kept in memory only, since what is typed belongs in the sealed log and nowhere else.
pub struct Prompt(Option<Editor<Veil, DefaultHistory>>);

impl Prompt {
    pub fn new() -> Result<Self> {
        // The prompt goes to the terminal itself, so stdout holds only results. Forced colour is what applies the veil.
        let config = Config::builder().behavior(Behavior::PreferTerm).color_mode(ColorMode::Forced).build();
        Ok(Self(io::stdin().is_terminal().then(|| Editor::with_config(config)).transpose().map_err(unreadable)?))
    }

    pub fn is_interactive(&self) -> bool {
        self.0.is_some()
    }

    /// The next line, or None at the end. A secret is neither shown nor remembered.
    pub fn read(&mut self, label: &str, secret: bool) -> Result<Option<String>> {
        let Some(editor) = &mut self.0 else { return piped_line() };
        editor.set_helper(secret.then_some(Veil));
        match editor.readline(&format!("{}{}> ", Visible(label), if secret { " (secret)" } else { "" })) {
            Ok(line) if secret => Ok(Some(line)),
            Ok(line) => editor.add_history_entry(&line).map(|_| Some(line)).map_err(unreadable),
            // As in a shell, Ctrl-C gives up on the line and not on the session.
            Err(ReadlineError::Interrupted) => Ok(Some(String::new())),
            Err(ReadlineError::Eof) => Ok(None),
            Err(error) => Err(unreadable(error)),
        }
    }
}

/// A line ends at CR or LF. The blank one that this makes of each CRLF is passed over like any other.
fn piped_line() -> Result<Option<String>> {
    let longest = a2a_ledger::Limits::new().message_bytes();
    let mut stdin = io::stdin().lock();
    let mut line = Vec::new();
    loop {
        let piece = stdin.fill_buf().map_err(|error| Error::io("read stdin", &error))?;
        if piece.is_empty() && line.is_empty() {
            return Ok(None);
        }
        let length = piece.len();
        let has_end = piece.contains(&b'\n') || piece.contains(&b'\r');
        let end = has_end.then(|| piece.iter().position(|byte| matches!(byte, b'\r' | b'\n'))).flatten();
        line.extend_from_slice(&piece[..end.unwrap_or(length)]);
        stdin.consume(end.map_or(length, |end| end + 1));
        if line.len() > longest {
            let problem = format!("A line of stdin is over {longest} bytes");
            return Err(Error::usage("too_large", problem).hint("Give so long a message with `send`."));
        }
        if has_end || length == 0 {
            break;
        }
    }
    // UTF-16 with no byte-order mark can be valid UTF-8, but for its NULs.
    match String::from_utf8(line) {
        Ok(line) if !line.contains('\0') => Ok(Some(line.trim_start_matches('\u{feff}').to_owned())),
        _ => Err(Error::usage("invalid", "The next line of stdin is not UTF-8 text").hint("Convert it to UTF-8.")),
    }
}

fn unreadable(error: ReadlineError) -> Error {
    Error::failed("io", format!("Cannot read from the terminal: {error}"))
}

/// Shows a star for each character typed.
struct Veil;

impl Highlighter for Veil {
    fn highlight<'l>(&self, line: &'l str, _: usize) -> Cow<'l, str> {
        "*".repeat(line.chars().count()).into()
    }

    fn highlight_char(&self, _: &str, _: usize, _: CmdKind) -> bool {
        true
    }
}

impl Completer for Veil {
    type Candidate = String;
}

impl Hinter for Veil {
    type Hint = String;
}

impl Validator for Veil {}

impl Helper for Veil {}
