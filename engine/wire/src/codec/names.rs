//! What each version calls its methods, paths, states and events. Writers and readers share these tables.

use http::Method;
use projections::{Protocol, TaskState, hosted::Role};

use crate::model::Operation;

/// How A2A's objects are spelled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    V1,
    /// The JSON Schema of 0.3, with `kind` tags.
    Tagged,
    /// The protobuf of 0.3, which the official SDKs use for HTTP+JSON.
    Proto,
}

pub const CARD_PATH: &str = "/.well-known/agent-card.json";

/// The paths of the REST binding, which 0.3 puts under `/v1`, each with the HTTP methods that it takes. An empty list stands for all of them.
pub const REST_ROUTES: [(&str, &[Method]); 7] = [
    ("/message:send", &[Method::POST]),
    ("/message:stream", &[Method::POST]),
    ("/tasks", &[Method::GET]),
    ("/tasks/{id}", &[Method::GET, Method::POST]),
    ("/tasks/{id}/pushNotificationConfigs", &[]),
    ("/tasks/{id}/pushNotificationConfigs/{config}", &[]),
    ("/extendedAgentCard", &[Method::GET]),
];

/// The JSON-RPC methods, in 1.0 and in 0.3.
const METHODS: [(Operation, &str, &str); 11] = [
    (Operation::Send, "SendMessage", "message/send"),
    (Operation::Stream, "SendStreamingMessage", "message/stream"),
    (Operation::Get, "GetTask", "tasks/get"),
    (Operation::List, "ListTasks", "tasks/list"),
    (Operation::Cancel, "CancelTask", "tasks/cancel"),
    (Operation::Subscribe, "SubscribeToTask", "tasks/resubscribe"),
    (Operation::PushConfig, "CreateTaskPushNotificationConfig", "tasks/pushNotificationConfig/set"),
    (Operation::PushConfig, "GetTaskPushNotificationConfig", "tasks/pushNotificationConfig/get"),
    (Operation::PushConfig, "ListTaskPushNotificationConfigs", "tasks/pushNotificationConfig/list"),
    (Operation::PushConfig, "DeleteTaskPushNotificationConfig", "tasks/pushNotificationConfig/delete"),
    (Operation::ExtendedCard, "GetExtendedAgentCard", "agent/getAuthenticatedExtendedCard"),
];

/// The states in protobuf and with tags. A state's index is its number in protobuf.
pub(super) const STATES: [(TaskState, &str, &str); 9] = [
    (TaskState::Unknown, "TASK_STATE_UNSPECIFIED", "unknown"),
    (TaskState::Working, "TASK_STATE_SUBMITTED", "submitted"),
    (TaskState::Working, "TASK_STATE_WORKING", "working"),
    (TaskState::Completed, "TASK_STATE_COMPLETED", "completed"),
    (TaskState::Failed, "TASK_STATE_FAILED", "failed"),
    (TaskState::Canceled, "TASK_STATE_CANCELED", "canceled"),
    (TaskState::InputRequired, "TASK_STATE_INPUT_REQUIRED", "input-required"),
    (TaskState::Rejected, "TASK_STATE_REJECTED", "rejected"),
    (TaskState::AuthRequired, "TASK_STATE_AUTH_REQUIRED", "auth-required"),
];

impl Dialect {
    pub(crate) fn protocol(self) -> Protocol {
        if self == Self::V1 { Protocol::V1 } else { Protocol::V03 }
    }

    /// The JSON-RPC method for an operation.
    pub(crate) fn method(self, operation: Operation) -> &'static str {
        self.methods().find(|(known, _)| *known == operation).map_or("", |(_, method)| method)
    }

    /// The operation that a JSON-RPC method names.
    pub fn operation(self, method: &str) -> Option<Operation> {
        self.methods().find(|(_, known)| *known == method).map(|(operation, _)| operation)
    }

    pub(super) fn state(self, state: TaskState) -> &'static str {
        self.numbered_state(STATES.iter().rposition(|(known, ..)| *known == state).unwrap_or(0))
    }

    pub(super) fn numbered_state(self, number: usize) -> &'static str {
        let (state, proto, tagged) = STATES[number];
        self.choose(proto, tagged, if state == TaskState::Canceled { "TASK_STATE_CANCELLED" } else { proto })
    }

    pub(super) fn role(self, role: Role) -> &'static str {
        match role {
            Role::User => self.choose("ROLE_USER", "user", "ROLE_USER"),
            _ => self.choose("ROLE_AGENT", "agent", "ROLE_AGENT"),
        }
    }

    pub(crate) fn extensions_header(self) -> &'static str {
        self.choose("a2a-extensions", "x-a2a-extensions", "x-a2a-extensions")
    }

    /// The field of a message that holds its parts.
    pub(super) fn parts_field(self) -> &'static str {
        self.choose("parts", "parts", "content")
    }

    /// The field of a message's configuration that asks for push notifications.
    pub(super) fn push_field(self) -> &'static str {
        self.choose("taskPushNotificationConfig", "pushNotificationConfig", "pushNotification")
    }

    fn methods(self) -> impl Iterator<Item = (Operation, &'static str)> {
        METHODS.iter().map(move |&(operation, v1, v03)| (operation, self.choose(v1, v03, v03)))
    }

    fn choose(self, v1: &'static str, tagged: &'static str, proto: &'static str) -> &'static str {
        match self {
            Self::V1 => v1,
            Self::Tagged => tagged,
            Self::Proto => proto,
        }
    }
}

/// What a reply or a stream's event holds.
#[derive(Clone, Copy)]
pub(super) enum EventKind {
    Task,
    Status,
    Artifact,
    Message,
}

impl EventKind {
    pub const ALL: [Self; 4] = [Self::Task, Self::Status, Self::Artifact, Self::Message];

    /// Its `kind`, in the dialect with tags.
    pub fn tag(self) -> &'static str {
        ["task", "status-update", "artifact-update", "message"][self as usize]
    }

    /// The field that wraps it in the other dialects, and then the names that some agents give that field.
    pub fn wrappers(self) -> &'static [&'static str] {
        match self {
            Self::Task => &["task"],
            Self::Status => &["statusUpdate", "status_update", "taskStatusUpdate"],
            Self::Artifact => &["artifactUpdate", "artifact_update", "taskArtifactUpdate"],
            Self::Message => &["message", "msg"],
        }
    }
}
