//! The errors of A2A.

use projections::Failure;

/// A kind of error, as each binding names it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ErrorCode {
    /// Its code in JSON-RPC.
    pub number: i64,
    pub http_status: u16,
    pub grpc_status: &'static str,
    pub reason: &'static str,
}

const INVALID: &str = "INVALID_ARGUMENT";
const PRECONDITION: &str = "FAILED_PRECONDITION";
const UNIMPLEMENTED: &str = "UNIMPLEMENTED";

impl ErrorCode {
    pub const PARSE_ERROR: Self = Self::new(-32700, 400, INVALID, "PARSE_ERROR");
    pub const INVALID_REQUEST: Self = Self::new(-32600, 400, INVALID, "INVALID_REQUEST");
    pub const METHOD_NOT_FOUND: Self = Self::new(-32601, 404, "NOT_FOUND", "METHOD_NOT_FOUND");
    pub const INVALID_PARAMS: Self = Self::new(-32602, 400, INVALID, "INVALID_PARAMS");
    pub const INTERNAL: Self = Self::new(-32603, 500, "INTERNAL", "INTERNAL_ERROR");
    pub const TASK_NOT_FOUND: Self = Self::new(-32001, 404, "NOT_FOUND", "TASK_NOT_FOUND");
    pub const TASK_NOT_CANCELABLE: Self = Self::new(-32002, 409, PRECONDITION, "TASK_NOT_CANCELABLE");
    pub const NO_PUSH: Self = Self::new(-32003, 400, UNIMPLEMENTED, "PUSH_NOTIFICATION_NOT_SUPPORTED");
    pub const UNSUPPORTED_OPERATION: Self = Self::new(-32004, 400, UNIMPLEMENTED, "UNSUPPORTED_OPERATION");
    pub const CONTENT_TYPE_NOT_SUPPORTED: Self = Self::new(-32005, 415, INVALID, "CONTENT_TYPE_NOT_SUPPORTED");
    pub const VERSION_NOT_SUPPORTED: Self = Self::new(-32009, 400, UNIMPLEMENTED, "VERSION_NOT_SUPPORTED");
    /// A2A has no number for this error or the next. These are a2a-go's.
    pub const UNAUTHENTICATED: Self = Self::new(-31401, 401, "UNAUTHENTICATED", "UNAUTHENTICATED");
    pub const UNAUTHORIZED: Self = Self::new(-31403, 403, "PERMISSION_DENIED", "UNAUTHORIZED");

    /// The errors with which a server says that it has not run a request.
    pub(crate) const REFUSALS: [Self; 14] = [
        Self::PARSE_ERROR,
        Self::INVALID_REQUEST,
        Self::METHOD_NOT_FOUND,
        Self::INVALID_PARAMS,
        Self::TASK_NOT_FOUND,
        Self::TASK_NOT_CANCELABLE,
        Self::NO_PUSH,
        Self::UNSUPPORTED_OPERATION,
        Self::CONTENT_TYPE_NOT_SUPPORTED,
        Self::new(-32007, 400, PRECONDITION, "EXTENDED_AGENT_CARD_NOT_CONFIGURED"),
        Self::new(-32008, 400, PRECONDITION, "EXTENSION_SUPPORT_REQUIRED"),
        Self::VERSION_NOT_SUPPORTED,
        Self::UNAUTHENTICATED,
        Self::UNAUTHORIZED,
    ];

    pub const fn new(number: i64, http_status: u16, grpc_status: &'static str, reason: &'static str) -> Self {
        Self { number, http_status, grpc_status, reason }
    }

    /// The refusal that has this number in JSON-RPC.
    pub fn refusal_numbered(number: i64) -> Option<Self> {
        Self::REFUSALS.into_iter().find(|known| known.number == number)
    }

    pub fn saying(self, message: impl Into<String>) -> WireError {
        WireError { code: self, message: message.into(), violation: None }
    }

    /// Whether the agent answered with this error.
    pub(crate) fn caused(self, failure: &Failure) -> bool {
        failure.code == Some(self.number)
    }
}

/// Why a call gave no result.
#[derive(Clone, Debug, PartialEq)]
pub struct WireError {
    pub code: ErrorCode,
    pub message: String,
    /// A field of the call, and what is wrong with it.
    pub violation: Option<(String, String)>,
}
