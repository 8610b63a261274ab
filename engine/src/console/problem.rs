//! Why a request failed, in the one shape that the JSON API and the command line share.

use std::fmt::Display;

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::StatusCode;
use log::{LogError, audit::AuditError};
use projections::{Inconsistent, finder::Mask};
use rules::Refusal;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::Error;

/// What a handler gives.
pub(super) type Handled<T = Response> = Result<T, Problem>;

/// Why a request failed, as the JSON API reports it. Its message may quote an agent, so treat it as content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("the request failed: {reason}")]
#[non_exhaustive]
pub struct Problem {
    /// The HTTP status. 409 means that a rule said no.
    pub status: u16,
    /// A stable word in snake case.
    pub reason: String,
    /// What happened, for people.
    pub message: String,
    /// What to do next, for people.
    pub hint: Option<String>,
    /// For `unknown_agent`, its `name` and those `known`. For `still_running`, the `state` and `task` in the way. For
    /// `overtaken`, `by` is who acted first.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub details: Value,
}

impl Problem {
    pub(super) fn new(status: u16, reason: &str, message: impl Display) -> Self {
        Self { status, reason: reason.to_owned(), message: message.to_string(), hint: None, details: Value::Null }
    }

    pub(super) fn invalid(message: impl Display) -> Self {
        Self::new(400, "invalid", message)
    }

    pub(super) fn hint(self, hint: impl Display) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }

    pub(super) fn masked(mut self, mask: &Mask) -> Self {
        mask.mask_json(&mut self.details);
        Self { message: mask.mask_text(&self.message), ..self }
    }

    pub(super) fn code(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }
}

/// The body of any response whose status is not 200.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum ProblemBody {
    /// With status 409: a rule said no.
    Refused(Problem),
    /// With any other status.
    Error(Problem),
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let body =
            if self.status == 409 { ProblemBody::Refused(self.clone()) } else { ProblemBody::Error(self.clone()) };
        // The gate draws it as a page if that is what was asked for.
        (self.code(), axum::Extension(self), Json(body)).into_response()
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match &error {
            Error::Refused(refusal) => refusal.into(),
            Error::Log(error) => error.clone().into(),
            Error::UnknownConversation => Self::new(404, "unknown_conversation", error),
            Error::UnknownAgent { name, known } => {
                Self { details: json!({"name": name, "known": known}), ..Self::new(404, "unknown_agent", &error) }
            }
            Error::Invalid(_) => Self::invalid(error),
            Error::TooLarge(_) => Self::new(413, "too_large", error)
                .hint("Send large content by its URL, or raise that limit in the agent's settings."),
            Error::Agent { detail, .. } => Self::new(502, "agent", format!("{error}: {detail}")),
            Error::RolledBack(_) => Self::new(500, "rolled_back", error).hint(
                "If it was restored on purpose, keep those checkpoints as evidence, and set `to` under [checkpoints] to \
                 a new folder. If not, it has been tampered with: keep the files.",
            ),
            Error::Panicked => {
                Self::new(500, "internal", error).hint("With a key, a repeat is safe. Please report it.")
            }
            Error::Stopped => Self::new(503, "stopped", error)
                .hint("A turn that was accepted goes on when the ledger is next opened. With a key, a repeat is safe."),
        }
    }
}

impl From<&Refusal> for Problem {
    fn from(refusal: &Refusal) -> Self {
        // A message that starts with an agent's name must keep that name's spelling when it is capitalized.
        let message = match refusal {
            Refusal::Sensitive { .. } | Refusal::SeveralWaiting { .. } => format!("agent {refusal}"),
            _ => refusal.to_string(),
        };
        let details = match refusal {
            Refusal::StillRunning { state, task, .. } => json!({"state": state, "task": task}),
            Refusal::Overtaken { by, .. } => json!({"by": by}),
            _ => Value::Null,
        };
        let status = if refusal.is_unknown_id() { 404 } else { 409 };
        Self { details, ..Self::new(status, refusal.reason(), message).hint(refusal.hint()) }
    }
}

impl From<LogError> for Problem {
    fn from(error: LogError) -> Self {
        let status = match error {
            LogError::BadSetting(_) | LogError::MasterKey(_) => 400,
            LogError::Confined => 403,
            LogError::NotFound(_) => 404,
            LogError::Erased => 410,
            LogError::Closed | LogError::Halted(_) | LogError::Unreachable(_) => 503,
            _ => 500,
        };
        Self::new(status, error.reason(), &error).hint(error.hint())
    }
}

impl From<AuditError> for Problem {
    fn from(error: AuditError) -> Self {
        let (status, reason) = match &error {
            AuditError::Log(error) => return error.clone().into(),
            AuditError::NoMatch => (404, "unknown_conversation"),
            AuditError::BadCheckpoint(_) | AuditError::BadPublicKey => (400, error.reason()),
            _ => (422, error.reason()),
        };
        Self::new(status, reason, &error).hint(error.hint())
    }
}

impl From<Inconsistent> for Problem {
    fn from(error: Inconsistent) -> Self {
        Self::new(500, "damaged", error).hint("Check the ledger with `a2a-ledger verify`.")
    }
}
