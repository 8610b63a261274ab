//! What a caller is told when it gets no result. Nothing was done, unless the ledger itself failed.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::header;
use rules::hosted::Denied;
use wire::{ErrorCode, ReplyEnvelope, WireError};

use crate::host::service::ServiceError;

/// JSON-RPC leaves this code to the server, for errors that A2A has none for.
const SERVER_ERROR: i64 = -32000;

pub(super) fn respond(error: &WireError, envelope: &ReplyEnvelope) -> Response {
    let (status, body) = envelope.error(error);
    let advice = match status.as_u16() {
        401 => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
        503 => Some([(header::RETRY_AFTER, "1")]),
        _ => None,
    };
    (status, advice, Json(body)).into_response()
}

pub(super) fn unauthenticated() -> WireError {
    ErrorCode { number: SERVER_ERROR, ..ErrorCode::UNAUTHENTICATED }
        .saying("The credentials are missing or were not accepted. The agent's card says which it takes.")
}

impl From<ServiceError> for WireError {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::Denied(denied) => denial(denied),
            ServiceError::Busy => busy(),
            ServiceError::Ledger(error) => {
                tracing::error!(%error, "a hosted agent could not answer a request");
                ErrorCode::INTERNAL
                    .saying("The agent could not answer. It is safe to repeat the request, with the same messageId.")
            }
        }
    }
}

fn busy() -> WireError {
    ErrorCode::new(SERVER_ERROR, 503, "UNAVAILABLE", "UNAVAILABLE")
        .saying("The agent is busy, and did nothing. Try again.")
}

fn denial(denied: Denied) -> WireError {
    let unsupported = ErrorCode::UNSUPPORTED_OPERATION;
    match denied {
        Denied::UnknownTask => ErrorCode::TASK_NOT_FOUND.saying("Task not found."),
        Denied::WrongContext => {
            ErrorCode::INVALID_PARAMS.saying("The task is in another context. Give its own contextId, or none.")
        }
        Denied::TaskEnded | Denied::Superseded | Denied::StateChanged => {
            unsupported.saying("The task has ended. Start a new one, and name this one in referenceTaskIds.")
        }
        Denied::TakenElsewhere => busy(),
        Denied::TaskWorking => unsupported.saying("The task is still working. Wait until it asks, or cancel it."),
        Denied::ContextEnded => unsupported.saying("The context has ended. Send a new message with no contextId."),
        Denied::Over(limit, value) => {
            unsupported.saying(format!("This is over the agent's limit {limit}, which is {value}. Start afresh."))
        }
    }
}
