//! Errors, as each binding spells them.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::{HeaderValue, StatusCode, header};
use rules::hosted::Denied;
use serde_json::{Value, json};

use crate::host::service::Fault;

/// Why a request gave no result. Every one but [`Fault::Ledger`] means that nothing was done.
#[derive(Debug)]
pub(super) enum Problem {
    Unauthenticated,
    TooLarge(usize),
    TooSlow,
    NotJsonType,
    /// With the limits on JSON.
    NotJson(String),
    NotRpc,
    Version,
    NoMethod,
    /// A field, and what is wrong with it.
    Invalid(String, String),
    NoPush,
    NoExtendedCard,
    NotCancelable,
    Service(Fault),
}

impl From<Fault> for Problem {
    fn from(fault: Fault) -> Self {
        Self::Service(fault)
    }
}

/// A JSON-RPC code, an HTTP status, a gRPC status and a reason.
struct Kind(i64, u16, &'static str, &'static str);

const INVALID: Kind = Kind(-32602, 400, "INVALID_ARGUMENT", "INVALID_PARAMS");
const UNSUPPORTED: Kind = Kind(-32004, 400, "FAILED_PRECONDITION", "UNSUPPORTED_OPERATION");

impl Problem {
    pub fn into_json_rpc(self, id: Value) -> Response {
        let (Kind(code, status, _, reason), message) = self.describe();
        let error = json!({"code": code, "message": message, "data": self.details(reason)});
        // What HTTP itself has a word for keeps its status, so that proxies and clients can act on it.
        let status = if matches!(status, 400 | 404 | 500) { 200 } else { status };
        reply(status, json!({"jsonrpc": "2.0", "id": id, "error": error}))
    }

    pub fn into_rest(self) -> Response {
        let (Kind(_, status, name, reason), message) = self.describe();
        let error = json!({"code": status, "status": name, "message": message, "details": self.details(reason)});
        reply(status, json!({"error": error}))
    }

    fn details(&self, reason: &str) -> Vec<Value> {
        let info = json!({"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": reason, "domain": "a2a-protocol.org"});
        let Self::Invalid(field, problem) = self else { return vec![info] };
        let violations = json!([{"field": field, "description": problem}]);
        vec![info, json!({"@type": "type.googleapis.com/google.rpc.BadRequest", "fieldViolations": violations})]
    }

    fn describe(&self) -> (Kind, String) {
        let request = |status| Kind(-32600, status, "INVALID_ARGUMENT", "INVALID_REQUEST");
        let (kind, message) = match self {
            Self::TooLarge(limit) => return (request(413), format!("The request is cut short or over {limit} bytes.")),
            Self::NotJson(limits) => {
                let kind = Kind(-32700, 400, "INVALID_ARGUMENT", "PARSE_ERROR");
                return (kind, format!("The body must be JSON, {limits}."));
            }
            Self::Invalid(field, problem) => return (INVALID, format!("{field} {problem}.")),
            Self::Service(Fault::Denied(denied)) => return describe_denial(*denied),
            Self::Unauthenticated => (
                Kind(-32000, 401, "UNAUTHENTICATED", "UNAUTHENTICATED"),
                "The credentials are missing or were not accepted. The agent's card says which it takes.",
            ),
            Self::TooSlow => (request(408), "The request's body took too long to arrive."),
            Self::NotJsonType => (request(415), "The Content-Type must be application/json or application/a2a+json."),
            Self::NotRpc => (request(400), "The body must be one JSON-RPC 2.0 request, with an id and a method."),
            Self::Version => (
                Kind(-32009, 400, "FAILED_PRECONDITION", "VERSION_NOT_SUPPORTED"),
                "This agent speaks A2A 1.0 only. Send the header A2A-Version: 1.0.",
            ),
            Self::NoMethod => (Kind(-32601, 404, "NOT_FOUND", "METHOD_NOT_FOUND"), "A2A 1.0 has no such method."),
            Self::NoPush => (
                Kind(-32003, 400, "FAILED_PRECONDITION", "PUSH_NOTIFICATION_NOT_SUPPORTED"),
                "This agent sends no push notifications. Subscribe to the task, or poll it.",
            ),
            Self::NoExtendedCard => (UNSUPPORTED, "This agent has no extended card."),
            Self::NotCancelable => {
                (Kind(-32002, 400, "FAILED_PRECONDITION", "TASK_NOT_CANCELABLE"), "The task has already ended.")
            }
            Self::Service(Fault::Busy) => {
                (Kind(-32000, 503, "UNAVAILABLE", "UNAVAILABLE"), "The agent is busy, and did nothing. Try again.")
            }
            Self::Service(Fault::Ledger(error)) => {
                tracing::error!(%error, "a hosted agent could not answer a request");
                let kind = Kind(-32603, 500, "INTERNAL", "INTERNAL_ERROR");
                (kind, "The agent could not answer. It is safe to repeat the request, with the same messageId.")
            }
        };
        (kind, message.to_owned())
    }
}

fn describe_denial(denied: Denied) -> (Kind, String) {
    let (kind, message) = match denied {
        Denied::UnknownTask => (Kind(-32001, 404, "NOT_FOUND", "TASK_NOT_FOUND"), "Task not found."),
        Denied::WrongContext => (INVALID, "The task is in another context. Give its own contextId, or none."),
        Denied::TaskEnded | Denied::Superseded | Denied::StateChanged => {
            (UNSUPPORTED, "The task has ended. Start a new one, and name this one in referenceTaskIds.")
        }
        Denied::TaskWorking => (UNSUPPORTED, "The task is still working. Wait until it asks, or cancel it."),
        Denied::ContextEnded => (UNSUPPORTED, "The context has ended. Send a new message with no contextId."),
        Denied::Over(limit, value) => {
            return (UNSUPPORTED, format!("This is over the agent's limit {limit}, which is {value}. Start afresh."));
        }
    };
    (kind, message.to_owned())
}

fn reply(status: u16, body: Value) -> Response {
    let mut response = (StatusCode::from_u16(status).unwrap_or_default(), Json(body)).into_response();
    let advice = match status {
        401 => Some((header::WWW_AUTHENTICATE, "Bearer")),
        503 => Some((header::RETRY_AFTER, "1")),
        _ => None,
    };
    response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
