//! A2A over JSON-RPC as an agent reads and writes it, in 1.0 and 0.3. It shares no code with the engine's client.

use std::collections::BTreeMap;

use a2a_ledger::TaskState;
use bytes::Bytes;
use serde_json::{Value, json};

use super::{FakeStatus, FakeTask, Sdk, rest};

/// A request.
pub enum AgentCall {
    Card,
    /// To its OAuth 2.0 endpoint.
    Token,
    Unrouted,
    Send {
        message: SentMessage,
        streams: bool,
        v1: bool,
    },
    /// A send with no message in it.
    Blank {
        v1: bool,
    },
    TaskQuery {
        query: TaskQuery,
        v1: bool,
    },
}

pub enum TaskQuery {
    Get { task: String, history: Option<usize> },
    List { context: Option<String>, page: usize },
    Cancel { task: String },
    Subscribe { task: String },
}

/// A message to an agent.
#[derive(Clone, Debug, PartialEq)]
pub struct SentMessage {
    pub id: String,
    pub context: Option<String>,
    pub task: Option<String>,
    pub references: Vec<String>,
    pub parts: Vec<Value>,
    pub push_token: Option<String>,
}

impl SentMessage {
    /// The text that it begins with.
    pub fn text(&self) -> &str {
        self.parts[0]["text"].as_str().unwrap_or_default()
    }

    /// The facts in its summary, in either form.
    pub fn facts(&self) -> BTreeMap<&str, &str> {
        let Some(summary) = self.parts.last() else { return BTreeMap::new() };
        let text =
            summary["text"].as_str().and_then(|text| text.strip_prefix("\n\nKnown facts:\n")).unwrap_or_default();
        let lines = text.lines().map_while(|line| line.strip_prefix("- ")?.split_once(": "));
        let fields = summary["data"]["facts"].as_object().into_iter().flatten();
        lines.chain(fields.filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)))).collect()
    }

    /// Whether its summary retells a task that was lost.
    pub fn retells(&self) -> bool {
        let in_text = |text: &str| text.contains("\n\nEarlier, in a task that was lost:");
        self.parts
            .last()
            .is_some_and(|it| it["data"].get("earlier").is_some() || it["text"].as_str().is_some_and(in_text))
    }

    /// All that it says, as one text.
    pub fn content(&self) -> String {
        self.parts.iter().map(Value::to_string).collect()
    }
}

/// A response, or one event of it.
pub enum Payload {
    Whole(u16, Value),
    Event(Value),
}

impl Payload {
    pub fn result(result: Value, streams: bool) -> Self {
        let body = json!({ "jsonrpc": "2.0", "id": 1, "result": result });
        if streams { Self::Event(body) } else { Self::Whole(200, body) }
    }

    /// The status and media type of a response that begins with this.
    pub fn head(&self) -> (u16, &'static str) {
        match self {
            Self::Whole(status, _) => (*status, "application/json"),
            Self::Event(_) => (200, "text/event-stream"),
        }
    }

    pub fn error(code: i64) -> Self {
        Self::Whole(200, json!({ "jsonrpc": "2.0", "id": 1, "error": { "code": code, "message": "No" } }))
    }
}

impl AgentCall {
    pub fn read(request: &http::Request<Bytes>) -> Self {
        let mut body = match request.uri().path() {
            path if path.starts_with("/.well-known/") => return Self::Card,
            "/token" => return Self::Token,
            _ if rest::is_of_v03(request) => return Self::Unrouted,
            _ if rest::is_used_by(request) => rest::as_json_rpc(request),
            _ => serde_json::from_slice(request.body()).expect("the engine writes JSON"),
        };
        let mut params = body["params"].take();
        let v1 = request.headers()["a2a-version"] == "1.0";
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let task = text(&params["id"]).unwrap_or_default();
        let query = match (body["method"].as_str().unwrap_or_default(), v1) {
            ("GetTask", true) | ("tasks/get", false) => {
                TaskQuery::Get { task, history: params["historyLength"].as_u64().map(|length| length as usize) }
            }
            ("ListTasks", true) | ("tasks/list", false) => {
                let page = text(&params["pageToken"]).map_or(0, |token| token.parse().expect("a token of ours"));
                TaskQuery::List { context: text(&params["contextId"]), page }
            }
            ("CancelTask", true) | ("tasks/cancel", false) => TaskQuery::Cancel { task },
            ("SubscribeToTask", true) | ("tasks/resubscribe", false) => TaskQuery::Subscribe { task },
            (method @ ("SendMessage" | "SendStreamingMessage"), true)
            | (method @ ("message/send" | "message/stream"), false) => {
                let fields = params["message"].take();
                if !fields.is_object() {
                    return Self::Blank { v1 };
                }
                let list = |name: &str| fields[name].as_array().cloned().unwrap_or_default();
                let push_field = if v1 { "taskPushNotificationConfig" } else { "pushNotificationConfig" };
                let message = SentMessage {
                    id: text(&fields["messageId"]).expect("a message has an id"),
                    context: text(&fields["contextId"]),
                    task: text(&fields["taskId"]),
                    references: list("referenceTaskIds").iter().filter_map(text).collect(),
                    parts: list("parts"),
                    push_token: text(&params["configuration"][push_field]["token"]),
                };
                return Self::Send { message, streams: method.contains("tream"), v1 };
            }
            (method, _) => panic!("the engine called {method}, which its version does not have"),
        };
        Self::TaskQuery { query, v1 }
    }
}

impl Sdk {
    pub fn is_v1(self) -> bool {
        matches!(self, Self::PythonV1 | Self::JsV1)
    }

    /// 1.0 wraps a result in a field named for its kind, and 0.3 tags it.
    fn kind(self, (field, tag): (&str, &str), mut object: Value) -> Value {
        if self.is_v1() {
            return Value::Object([(field.to_owned(), object)].into_iter().collect());
        }
        object["kind"] = tag.into();
        object
    }

    fn text_part(self, text: &str) -> Value {
        if self.is_v1() { json!({ "text": text }) } else { json!({ "kind": "text", "text": text }) }
    }

    pub fn said(self, id: &str, text: &str) -> Value {
        let role = if self.is_v1() { "ROLE_AGENT" } else { "agent" };
        json!({ "messageId": id, "role": role, "parts": [self.text_part(text)] })
    }

    pub fn heard(self, message: &SentMessage) -> Value {
        let role = if self.is_v1() { "ROLE_USER" } else { "user" };
        json!({ "messageId": message.id, "role": role, "parts": message.parts })
    }

    pub fn direct_reply(self, context: &str, id: &str, text: &str) -> Value {
        let mut message = self.said(id, text);
        message["contextId"] = context.into();
        self.kind(("message", "message"), message)
    }

    fn status(self, status: &FakeStatus) -> Value {
        let state = match (status.state, self.is_v1()) {
            (state, true) => format!("TASK_STATE_{}", state.to_string().to_uppercase()),
            (state, false) => state.to_string().replace('_', "-"),
        };
        let mut shown = json!({ "state": state, "timestamp": status.at });
        if let Some((id, text)) = &status.message {
            shown["message"] = self.said(id, text);
        }
        shown
    }

    pub fn task(self, task: &FakeTask, history: Option<usize>) -> Value {
        let length = history.filter(|length| *length > 0 || self != Self::PythonV03).unwrap_or(usize::MAX);
        let artifacts = task.artifacts.iter().map(|(id, chunks)| {
            json!({ "artifactId": id, "parts": chunks.iter().map(|chunk| self.text_part(chunk)).collect::<Value>() })
        });
        json!({
            "id": task.id,
            "contextId": task.context,
            "status": self.status(&task.status),
            "artifacts": artifacts.collect::<Value>(),
            "history": task.history[task.history.len().saturating_sub(length)..],
        })
    }

    pub fn snapshot(self, task: &FakeTask) -> Value {
        self.kind(("task", "task"), self.task(task, Some(0)))
    }

    pub fn status_update(self, task: &FakeTask) -> Value {
        let mut update = json!({ "taskId": task.id, "contextId": task.context, "status": self.status(&task.status) });
        if !self.is_v1() {
            update["final"] = (task.status.state != TaskState::Working).into();
        }
        self.kind(("statusUpdate", "status-update"), update)
    }

    pub fn chunk(self, task: &FakeTask, id: &str, text: &str, append: bool) -> Value {
        let artifact = json!({ "artifactId": id, "parts": [self.text_part(text)] });
        let update = json!({ "taskId": task.id, "contextId": task.context, "artifact": artifact, "append": append });
        self.kind(("artifactUpdate", "artifact-update"), update)
    }
}

pub fn card(name: &str, v1: bool, streaming: bool) -> Value {
    let url = format!("http://{name}/");
    let capabilities = json!({ "streaming": streaming, "pushNotifications": true });
    if v1 {
        let interface = json!({ "url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0" });
        json!({ "name": name, "capabilities": capabilities, "supportedInterfaces": [interface] })
    } else {
        json!({ "name": name, "capabilities": capabilities, "url": url, "protocolVersion": "0.3.0" })
    }
}
