//! What a caller is told when it gets no task. A refusal has a code that no stock client tries again after.

use log::LogError;
use projections::{Ending, Phase, Turn};
use rules::Refusal;
use wire::{ErrorCode, WireError};

use crate::{error::Error, server};

pub(super) fn no_such_task() -> WireError {
    ErrorCode::TASK_NOT_FOUND.saying("Task not found.")
}

pub(super) fn not_yours(what: &str) -> WireError {
    ErrorCode::INVALID_PARAMS.saying(format!("The {what} belongs to another caller. Nothing was sent."))
}

pub(super) fn busy() -> WireError {
    server::UNAVAILABLE.saying("The gateway is busy, and did nothing. Try again.")
}

/// Why a turn has no result, if the ledger did not send it or the agent refused it.
pub(super) fn of_turn(turn: &Turn) -> Option<WireError> {
    let why = turn.error.as_ref()?;
    match turn.phase {
        Phase::Settled(Ending::NotSent) => {
            Some(ErrorCode::UNSUPPORTED_OPERATION.saying(format!("The ledger did not send the message: {why}.")))
        }
        Phase::Settled(Ending::Rejected) => {
            // The caller's own credentials were fine, so an error about the gateway's must not look like one about them.
            let theirs = turn.last_failure().and_then(|failure| ErrorCode::refusal_numbered(failure.code?));
            let code = theirs.filter(|code| !matches!(code.http_status, 401 | 403));
            Some(
                code.unwrap_or(ErrorCode::UNSUPPORTED_OPERATION)
                    .saying(format!("The agent refused the message: {why}")),
            )
        }
        _ => None,
    }
}

pub(super) fn of(error: Error) -> WireError {
    match error {
        Error::Refused(refusal) => of_refusal(&refusal),
        Error::UnknownAgent { .. } => ErrorCode::METHOD_NOT_FOUND.saying("The gateway has no agent of this name."),
        Error::UnknownConversation | Error::Log(LogError::Erased) => no_such_task(),
        Error::Invalid(problem) | Error::TooLarge(problem) => {
            ErrorCode::INVALID_PARAMS.saying(format!("Nothing was sent, because {problem}."))
        }
        error => {
            if error != Error::Stopped {
                tracing::error!(%error, "the gateway could not answer a request");
            }
            ErrorCode::INTERNAL.saying("The gateway could not answer. Repeat the request only with the same messageId.")
        }
    }
}

fn of_refusal(refusal: &Refusal) -> WireError {
    let (code, advice) = match refusal {
        Refusal::UnknownTask { .. } => return no_such_task(),
        Refusal::LabelChanged { .. } => return not_yours("conversation"),
        Refusal::TaskEnded { .. } => {
            (ErrorCode::UNSUPPORTED_OPERATION, "Start a new task, and name this one in referenceTaskIds.")
        }
        Refusal::Ended { .. } => (ErrorCode::UNSUPPORTED_OPERATION, "Go on in a new context and conversation."),
        Refusal::StillRunning { .. } | Refusal::Canceling { .. } => {
            (ErrorCode::UNSUPPORTED_OPERATION, "Get the task, or subscribe to it, to see what comes of that.")
        }
        Refusal::SeveralWaiting { .. } => (ErrorCode::INVALID_PARAMS, "Name the task to answer, or cancel the others."),
        Refusal::NeedsVerdict { .. } => (ErrorCode::INVALID_PARAMS, "Answer with the data part that it asks for."),
        _ => (ErrorCode::INVALID_PARAMS, refusal.hint()),
    };
    code.saying(format!("The ledger refused the message ({}): {refusal}. Nothing was sent. {advice}", refusal.reason()))
}
