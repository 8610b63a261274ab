//! Exit codes, and errors that say what happened and what to do next.

use std::{fmt::Display, io};

use a2a_ledger::{LogError, audit::AuditError, console::Problem, record::Inconsistent, view::Mask};
use serde_json::{Value, json};

use crate::suggest;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    /// Refused by a rule, or escalated to a person.
    NeedsPerson = 3,
    /// The turn ended failed, rejected, canceled or unsent.
    TurnFailed = 4,
    Interrupted = 130,
}

/// Why a command stopped.
#[derive(Clone, Debug)]
pub struct Error {
    pub exit: Exit,
    /// For scripts: a stable word in snake case.
    reason: String,
    pub message: String,
    pub hint: Option<String>,
    pub location: Option<Box<Location>>,
}

/// The spot in a file that an error is about.
#[derive(Clone, Debug)]
pub struct Location {
    pub line: usize,
    pub column: usize,
    /// The line's text before the spot and at it. None where it may hold a secret.
    pub excerpt: Option<(String, String)>,
}

impl Error {
    fn new(exit: Exit, reason: &str, message: impl Display) -> Self {
        Self { exit, reason: reason.to_owned(), message: message.to_string(), hint: None, location: None }
    }

    /// Exit code 1.
    pub fn failed(reason: &str, message: impl Display) -> Self {
        Self::new(Exit::Failed, reason, message)
    }

    /// Exit code 2.
    pub fn usage(reason: &str, message: impl Display) -> Self {
        Self::new(Exit::Usage, reason, message)
    }

    /// Exit code 3.
    pub fn refused(reason: &str, message: impl Display) -> Self {
        Self::new(Exit::NeedsPerson, reason, message)
    }

    /// A failure to do `what`, such as "write report.html".
    pub fn io(what: impl Display, error: &io::Error) -> Self {
        Self::failed("io", format!("Cannot {what}: {error}"))
    }

    pub fn interrupted() -> Self {
        Self::new(Exit::Interrupted, "interrupted", "Interrupted")
    }

    /// The reader closed our output, as `head` does. That is not a failure, so the command ends with no message.
    pub fn closed_pipe() -> Self {
        Self::new(Exit::Done, "closed_pipe", "The output was closed")
    }

    #[must_use]
    pub fn hint(mut self, hint: impl Display) -> Self {
        self.hint = Some(hint.to_string()).filter(|hint| !hint.is_empty());
        self
    }

    #[must_use]
    pub fn at(mut self, location: Location) -> Self {
        self.location = Some(Box::new(location));
        self
    }

    #[must_use]
    pub fn masked(self, mask: &Mask) -> Self {
        Self { message: mask.mask_text(&self.message), hint: self.hint.map(|hint| mask.mask_text(&hint)), ..self }
    }

    pub fn to_json(&self) -> Value {
        let mut body = json!({"reason": self.reason, "message": self.message, "hint": self.hint});
        if let Some(location) = &self.location {
            body["line"] = location.line.into();
            body["column"] = location.column.into();
        }
        json!({ if self.exit == Exit::NeedsPerson { "refused" } else { "error" }: body })
    }
}

impl From<a2a_ledger::Error> for Error {
    fn from(error: a2a_ledger::Error) -> Self {
        Problem::from(error).into()
    }
}

/// The library's hints cannot name flags or files, so some are replaced here.
impl From<Problem> for Error {
    fn from(Problem { status, reason, message, hint, details, .. }: Problem) -> Self {
        let known: Vec<_> = details["known"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        let hint = match reason.as_str() {
            "unknown_agent" if known.is_empty() => {
                "Add it to a2a-ledger.toml, or name a file with --config.".to_owned()
            }
            "unknown_agent" => suggest::one_of(details["name"].as_str().unwrap_or_default(), &known),
            "agent" => "Check it with `a2a-ledger agents`.".to_owned(),
            "several_waiting" => "Answer one with --task ID, or start another with --new.".to_owned(),
            "still_running" if matches!(details["state"].as_str(), Some("in_doubt" | "queued")) => {
                "Settle it with `recover`, or as `inbox` says. To start another task beside it, add --new.".to_owned()
            }
            "still_running" => {
                let queue = details["task"].as_str().map(|task| format!(", queue behind it with --task {task}"));
                format!("Wait for it with `recover`{}, or start another task with --new.", queue.unwrap_or_default())
            }
            "still_open" => "Answer, resolve or cancel it first, or end with --as abandoned.".to_owned(),
            _ => hint.unwrap_or_default(),
        };
        let exit = match status {
            409 => Exit::NeedsPerson,
            400..500 => Exit::Usage,
            _ => Exit::Failed,
        };
        Self::new(exit, &reason, message).hint(hint)
    }
}

impl From<clap::Error> for Error {
    fn from(error: clap::Error) -> Self {
        let rendered = error.to_string();
        let (message, rest) = rendered.split_once("\n\n").unwrap_or((&rendered, ""));
        let message = message.trim_start_matches("error: ").split_whitespace().collect::<Vec<_>>().join(" ");
        Self::usage("usage", message).hint(rest.trim().trim_start_matches("tip: "))
    }
}

impl From<LogError> for Error {
    fn from(error: LogError) -> Self {
        Problem::from(error).into()
    }
}

impl From<AuditError> for Error {
    fn from(error: AuditError) -> Self {
        let exit = match error {
            AuditError::Log(error) => return error.into(),
            AuditError::NoMatch => return Self::usage("unknown_conversation", &error).hint(error.hint()),
            AuditError::Occupied(_) | AuditError::Taken(_) | AuditError::BadPosition(_) => Exit::Usage,
            _ => Exit::Failed,
        };
        Self::new(exit, error.reason(), &error).hint(error.hint())
    }
}

impl From<Inconsistent> for Error {
    fn from(error: Inconsistent) -> Self {
        Problem::from(error).into()
    }
}
