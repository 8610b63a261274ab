//! The one place that writes to stdout and stderr.

use std::{
    io::{self, Write},
    sync::atomic::{AtomicBool, Ordering},
};

use serde_json::Value;

use super::{Output, Text, escape};
use crate::error::{Error, Exit, Result};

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

    pub fn say(&self, text: &Text) -> Result<()> {
        if self.json { Ok(()) } else { to_stdout(&text.render()) }
    }

    pub fn note(&self, text: &Text) {
        // With stderr gone there is nowhere to report that.
        let _ = anstream::stderr().write_all(text.render().as_bytes());
    }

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
        if self.finished.swap(true, Ordering::SeqCst) { error.exit() } else { self.conclude(Err(error)) }
    }

    fn conclude(&self, result: Result<Output>) -> Exit {
        let (exit, printed) = match result {
            Ok(output) => (output.exit, self.print(&output)),
            Err(error) if error.exit() == Exit::Done => return Exit::Done,
            Err(error) if self.json => (error.exit(), self.print_json(&error.to_json())),
            Err(error) => {
                self.note(&error.to_text());
                return error.exit();
            }
        };
        match printed {
            Err(error) if error.exit() != Exit::Done => {
                self.note(&error.to_text());
                error.exit()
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
