//! Writes requests strictly, in the version and binding of a route.

use std::fmt::Write;

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use projections::{Binding, ContextId, Direction, Evidence, Part, Protocol, Route, TaskId};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Outgoing, Push,
    json::{Object, printable},
};

const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// A call, ready to go but for its credentials.
#[derive(Clone, Debug)]
pub struct Request {
    pub(super) operation: Operation,
    pub(super) dialect: Dialect,
    pub(super) method: Method,
    pub(super) url: String,
    pub(super) body: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operation {
    Send,
    Stream,
    Get,
    List,
    Cancel,
    Subscribe,
}

/// How the objects of a call are spelled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Dialect {
    V1,
    /// The JSON Schema of 0.3, with `kind` tags.
    Tagged,
    /// The protobuf of 0.3, which the official SDKs use for HTTP+JSON.
    Proto,
}

impl Dialect {
    pub fn of(route: &Route) -> Self {
        match (route.protocol, route.binding) {
            (Protocol::V1, _) => Self::V1,
            // 0.3 can be read both ways. The servers that chose tags also put `/v1` in their card's URL.
            (_, Binding::Rest) if !split_endpoint(route).0.ends_with("/v1") => Self::Proto,
            _ => Self::Tagged,
        }
    }
}

impl Operation {
    pub fn name(self, dialect: Dialect) -> &'static str {
        let (v1, v03) = match self {
            Self::Send => ("SendMessage", "message/send"),
            Self::Stream => ("SendStreamingMessage", "message/stream"),
            Self::Get => ("GetTask", "tasks/get"),
            Self::List => ("ListTasks", "tasks/list"),
            Self::Cancel => ("CancelTask", "tasks/cancel"),
            Self::Subscribe => ("SubscribeToTask", "tasks/resubscribe"),
        };
        if dialect == Dialect::V1 { v1 } else { v03 }
    }

    pub fn streams(self) -> bool {
        matches!(self, Self::Stream | Self::Subscribe)
    }
}

/// How much of a task's history to ask for.
#[derive(Clone, Copy)]
pub(super) enum History {
    Least,
    Last(u32),
    /// Whatever the agent gives unasked, which for some is nothing.
    Unstated,
}

impl History {
    /// Enough to show an answer and the message before it. LangGraph refuses more than ten.
    pub const RECENT: u32 = 8;
    /// More than any task has.
    pub const WHOLE: u32 = 100_000;

    /// What to ask for while following a turn. The history is the only sign that an agent took an answer.
    pub fn following(is_answer: bool) -> Self {
        if is_answer { Self::Last(Self::RECENT) } else { Self::Least }
    }

    fn length(self, route: &Route) -> Option<u32> {
        match self {
            // To servers of 0.3, zero can mean all of it.
            Self::Least => Some((route.protocol != Protocol::V1).into()),
            Self::Last(length) => Some(length),
            Self::Unstated => None,
        }
    }
}

/// The parameters of every call but a send.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Params<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    tenant: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    context_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    page_size: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    page_token: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    history_length: Option<u32>,
}

#[derive(Serialize)]
struct SendParams<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    tenant: Option<&'a str>,
    message: WireMessage<'a>,
    configuration: Configuration<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Configuration<'a> {
    accepted_output_modes: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    history_length: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    return_immediately: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    blocking: Option<bool>,
    #[serde(flatten)]
    push: Option<Value>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WireMessage<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<&'static str>,
    message_id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    context_id: Option<&'a ContextId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task_id: Option<&'a TaskId>,
    role: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    parts: Option<Vec<Part>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<Vec<Part>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    reference_task_ids: &'a [TaskId],
    #[serde(skip_serializing_if = "Object::is_empty")]
    metadata: Object,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    extensions: &'a [String],
}

#[derive(Serialize)]
struct Envelope<P> {
    jsonrpc: &'static str,
    /// HTTP pairs a response with its request, so one id serves for all.
    id: u8,
    method: &'static str,
    params: P,
}

impl Request {
    /// Its URL without the query, which may hold a key.
    pub(super) fn address(&self) -> &str {
        self.url.split_once('?').map_or(&self.url, |(address, _)| address)
    }

    /// What goes on record before it is sent.
    pub fn evidence(&self) -> Evidence {
        let body = printable(&self.body);
        Evidence::new(Direction::Sent, format!("{} {}", self.method, self.url), body)
    }

    /// A message, streamed if that is wanted and the route allows, and otherwise not blocking, so that the task's id comes back at once.
    pub(super) fn message(route: &Route, outgoing: &Outgoing) -> Self {
        let dialect = Dialect::of(route);
        let parts = Some(outgoing.parts.iter().map(|part| spell(part, dialect)).collect());
        let mut message = WireMessage {
            kind: (dialect == Dialect::Tagged).then_some("message"),
            message_id: outgoing.message_id,
            context_id: outgoing.context,
            task_id: outgoing.task,
            role: if dialect == Dialect::Tagged { "user" } else { "ROLE_USER" },
            parts,
            content: None,
            reference_task_ids: outgoing.references,
            metadata: outgoing.extras.metadata.clone(),
            extensions: &outgoing.extras.extensions,
        };
        if dialect == Dialect::Proto {
            // This form has no field for references, and its servers reject fields that they do not know.
            let references = std::mem::take(&mut message.reference_task_ids);
            let references = (!references.is_empty()).then(|| ("referenceTaskIds".to_owned(), json!(references)));
            message.metadata.extend(references);
            message.content = message.parts.take();
        }
        let streams = route.streaming && outgoing.streams;
        let configuration = Configuration {
            accepted_output_modes: &outgoing.extras.accepted_output_modes,
            history_length: History::following(outgoing.task.is_some()).length(route),
            return_immediately: (dialect == Dialect::V1).then_some(!streams),
            blocking: (dialect != Dialect::V1).then_some(streams),
            push: outgoing.push.as_ref().map(|push| spell_push(push, dialect)),
        };
        let tenant = tenant(route).filter(|_| route.binding != Binding::Rest);
        Self::post(route, streams, SendParams { tenant, message, configuration })
    }

    /// A send with no message in it. Nothing can run, and the error shows whether the agent has the method.
    pub(super) fn blank(route: &Route, streams: bool) -> Self {
        Self::post(route, streams, Params { tenant: tenant(route), ..Params::default() })
    }

    fn post(route: &Route, streams: bool, params: impl Serialize) -> Self {
        let (operation, path) =
            if streams { (Operation::Stream, "message:stream") } else { (Operation::Send, "message:send") };
        match route.binding {
            Binding::Rest => Self::rest(route, operation, Method::POST, path, "", to_json(&params)),
            _ => Self::rpc(route, operation, params),
        }
    }

    pub(super) fn get(route: &Route, task: &str, context: Option<&str>, history: History) -> Self {
        let context_id = context.filter(|_| method_root(route).is_some());
        let params = Params { id: Some(task), context_id, history_length: history.length(route), ..Params::default() };
        Self::query(route, Operation::Get, params)
    }

    pub(super) fn list(route: &Route, context: Option<&str>, size: u32, token: Option<&str>, history: History) -> Self {
        let history_length = history.length(route);
        let params = Params {
            context_id: context,
            page_size: Some(size),
            page_token: token,
            history_length,
            ..Params::default()
        };
        Self::query(route, Operation::List, params)
    }

    pub(super) fn cancel(route: &Route, task: &str) -> Self {
        Self::query(route, Operation::Cancel, Params { id: Some(task), ..Params::default() })
    }

    pub(super) fn subscribe(route: &Route, task: &str) -> Self {
        Self::query(route, Operation::Subscribe, Params { id: Some(task), ..Params::default() })
    }

    fn query(route: &Route, operation: Operation, params: Params) -> Self {
        if route.binding != Binding::Rest {
            return Self::rpc(route, operation, Params { tenant: tenant(route), ..params });
        }
        let (method, verb) = match operation {
            Operation::Cancel => (Method::POST, ":cancel"),
            Operation::Subscribe if Dialect::of(route) == Dialect::Proto => (Method::GET, ":subscribe"),
            Operation::Subscribe => (Method::POST, ":subscribe"),
            _ => (Method::GET, ""),
        };
        let path = params.id.map_or("tasks".to_owned(), |id| format!("tasks/{}{verb}", escape(id)));
        let pairs = [
            ("contextId", params.context_id.map(escape)),
            ("pageSize", params.page_size.map(|size| size.to_string())),
            ("pageToken", params.page_token.map(escape)),
            ("historyLength", params.history_length.map(|length| length.to_string())),
        ];
        let query: Vec<_> = pairs.into_iter().filter_map(|(name, value)| Some(format!("{name}={}", value?))).collect();
        let body = Bytes::from_static(if method == Method::POST { b"{}" } else { b"" });
        Self::rest(route, operation, method, &path, &query.join("&"), body)
    }

    fn rpc(route: &Route, operation: Operation, params: impl Serialize) -> Self {
        let dialect = Dialect::of(route);
        let body = to_json(&Envelope { jsonrpc: "2.0", id: 1, method: operation.name(dialect), params });
        let url = match method_root(route) {
            Some(root) => format!("{root}/{}", operation.name(Dialect::Tagged).replace('/', ":")),
            None => route.endpoint.clone(),
        };
        Self { operation, dialect, method: Method::POST, url, body }
    }

    fn rest(route: &Route, operation: Operation, method: Method, path: &str, query: &str, body: Bytes) -> Self {
        let (dialect, (base, fixed_query)) = (Dialect::of(route), split_endpoint(route));
        let prefix = match (dialect, tenant(route)) {
            (Dialect::Proto, _) => "/v1".to_owned(),
            (_, Some(tenant)) => format!("/{}", escape(tenant)),
            _ => String::new(),
        };
        let mut url = format!("{base}{prefix}/{path}");
        for (query, separator) in [fixed_query, query].into_iter().filter(|query| !query.is_empty()).zip(['?', '&']) {
            let _ = write!(url, "{separator}{query}");
        }
        Self { operation, dialect, method, url, body }
    }
}

/// Tenants came with 1.0.
fn tenant(route: &Route) -> Option<&str> {
    route.tenant.as_deref().filter(|_| route.protocol == Protocol::V1)
}

/// Agno has a JSON-RPC address for each method, and its card names one. It finds a task only within its context.
fn method_root(route: &Route) -> Option<&str> {
    route.endpoint.strip_suffix("/message:stream").filter(|_| route.binding == Binding::JsonRpc)
}

fn split_endpoint(route: &Route) -> (&str, &str) {
    let (base, query) = route.endpoint.split_once('?').unwrap_or((&route.endpoint, ""));
    (base.trim_end_matches('/'), query)
}

pub(super) fn escape(text: &str) -> String {
    utf8_percent_encode(text, UNRESERVED).to_string()
}

fn to_json(value: &impl Serialize) -> Bytes {
    let mut bytes = Vec::with_capacity(512);
    serde_json::to_writer(&mut bytes, value).expect("every key is a string, and a Vec takes every byte");
    bytes.into()
}

/// 1.0 obliges an agent to send only the credentials, and the SDKs send the token, so there it is given as both.
fn spell_push(Push { url, token }: &Push, dialect: Dialect) -> Value {
    match dialect {
        Dialect::V1 => {
            let authentication = json!({"scheme": "Bearer", "credentials": token});
            json!({"taskPushNotificationConfig": {"url": url, "token": token, "authentication": authentication}})
        }
        Dialect::Tagged => json!({"pushNotificationConfig": {"url": url, "token": token}}),
        Dialect::Proto => json!({"pushNotification": {"url": url, "token": token}}),
    }
}

/// A part in the fields of a dialect. Fields that A2A does not define are left out, since strict servers reject them.
fn spell(part: &Part, dialect: Dialect) -> Part {
    const DEFINED: [&str; 7] = ["text", "raw", "url", "data", "metadata", "filename", "mediaType"];
    if dialect == Dialect::V1 && part.is_bare_text() {
        return part.clone();
    }
    let mut fields = part.to_fields();
    if !DEFINED[..4].iter().any(|content| fields.contains_key(*content)) {
        // A kind of part that we do not know, passed on from another agent.
        fields = Part::data(fields).to_fields();
    }
    if dialect == Dialect::V1 {
        fields.retain(|key, _| DEFINED.contains(&key.as_str()));
        return fields.into();
    }

    let tagged = dialect == Dialect::Tagged;
    let (kind, content) = if let Some(text) = fields.remove("text") {
        ("text", text)
    } else if let Some(data) = fields.remove("data") {
        // In 0.3 data must be an object.
        let data = if data.is_object() { data } else { json!({ "value": data }) };
        ("data", if tagged { data } else { json!({ "data": data }) })
    } else {
        let names: &[_] = match tagged {
            true => &[("raw", "bytes"), ("url", "uri"), ("mediaType", "mimeType"), ("filename", "name")],
            false => {
                &[("raw", "fileWithBytes"), ("url", "fileWithUri"), ("mediaType", "mimeType"), ("filename", "name")]
            }
        };
        // The Python SDK takes the bytes of this field for the file's base64.
        if let Some(Value::String(encoded)) = fields.get_mut("raw").filter(|_| !tagged) {
            *encoded = STANDARD.encode(&*encoded);
        }
        ("file", names.iter().filter_map(|(ours, theirs)| Some((*theirs, fields.remove(*ours)?))).collect())
    };
    let mut spelled = Object::from_iter([(kind.to_owned(), content)]);
    if tagged {
        spelled.insert("kind".to_owned(), kind.into());
    }
    spelled.extend(fields.remove_entry("metadata"));
    spelled.into()
}
