//! The one place that writes to stdout and stderr.

use std::{
    io::{self, Write},
    sync::atomic::{AtomicBool, Ordering},
};

use serde_json::Value;

use super::{Line, Output, Text, bad, bold, dim, escape, warn};
use crate::error::{Error, Exit, Location, Result};

pub struct Printer {
    json: bool,
    /// Results have been printed as they came, so any JSON that follows keeps to one line.
    streaming: AtomicBool,
    /// Ctrl-C can race with the command's own result, and only one of them may be printed.
    finished: AtomicBool,
}

impl Printer {
    pub fn new(json: bool) -> Self {
        Self { json, streaming: AtomicBool::new(false), finished: AtomicBool::new(false) }
    }

    /// Prints progress for people on stdout, at once. With `--json` it prints nothing.
    pub fn say(&self, text: &Text) -> Result<()> {
        if self.json { Ok(()) } else { to_stdout(&text.render()) }
    }

    /// Prints an aside on stderr.
    pub fn note(&self, text: &Text) {
        // With stderr gone there is nowhere to report that.
        let _ = anstream::stderr().write_all(text.render().as_bytes());
    }

    pub fn warn(&self, warning: impl Into<Line>) {
        self.note(&(warn("Warning: ") + warning).into());
    }

    /// Prints one result of several, at once: a line of JSON with `--json`. End with [`Output::none`].
    pub fn emit(&self, output: &Output) -> Result<()> {
        self.streaming.store(true, Ordering::SeqCst);
        self.print(output)
    }

    /// Prints the last thing that the process has to say, and gives its exit code.
    pub fn finish(&self, result: Result<Output>) -> Exit {
        if self.finished.swap(true, Ordering::SeqCst) {
            // The thread that was interrupted is about to end the process.
            loop {
                std::thread::park();
            }
        }
        self.conclude(result)
    }

    /// As `finish`, from another thread than the command's.
    pub fn abort(&self, error: Error) -> Exit {
        if self.finished.swap(true, Ordering::SeqCst) { error.exit } else { self.conclude(Err(error)) }
    }

    fn conclude(&self, result: Result<Output>) -> Exit {
        let (exit, printed) = match result {
            Ok(output) => (output.exit, self.print(&output)),
            Err(error) if error.exit == Exit::Done => return Exit::Done,
            Err(error) if self.json => (error.exit, self.print_json(&error.to_json())),
            Err(error) => {
                self.note(&error.to_text());
                return error.exit;
            }
        };
        match printed {
            Err(error) if error.exit != Exit::Done => {
                self.note(&error.to_text());
                error.exit
            }
            _ => exit,
        }
    }

    fn print(&self, output: &Output) -> Result<()> {
        match &output.json {
            Some(json) if self.json => self.print_json(json),
            _ => {
                let said = self.say(&output.text);
                output.failure.iter().for_each(|error| self.note(&error.to_text()));
                said
            }
        }
    }

    fn print_json(&self, json: &Value) -> Result<()> {
        let document = if self.streaming.load(Ordering::SeqCst) { format!("{json}\n") } else { format!("{json:#}\n") };
        to_stdout(&escape::json(&document))
    }
}

fn to_stdout(text: &str) -> Result<()> {
    let mut stdout = anstream::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Error::closed_pipe(),
        _ => Error::io("write the output", &error),
    })
}

impl Error {
    pub fn to_text(&self) -> Text {
        let mut text = Text::new();
        let label = if self.exit == Exit::NeedsPerson { "Refused: " } else { "Error: " };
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
