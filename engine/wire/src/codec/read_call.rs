//! Reads calls strictly, field by field. Protobuf's JSON is read in all the forms that it allows.

use http::{Method, request::Parts};
use percent_encoding::percent_decode_str;
use projections::{Binding, Part, TaskId, TaskState, hosted::Role};
use serde_json::Value;

use super::{
    Dialect, ReplyEnvelope,
    json::{Object, take_list, take_text},
    names::STATES,
    part,
};
use crate::model::{AgentCall, ErrorCode, Operation, ReplyMode, SendParams, TaskQuery, WireError, WireMessage};

const MOST_PARTS: usize = 1000;
const MOST_REFERENCES: usize = 32;
const DEFAULT_PAGE: usize = 50;
const LARGEST_PAGE: usize = 100;

type Result<T> = std::result::Result<T, WireError>;

/// A call as its binding delivers it.
pub struct UncheckedCall {
    dialect: Dialect,
    /// None if A2A has no such method.
    operation: Option<Operation>,
    params: Value,
}

/// What a server asks of a call, beyond what A2A does.
#[derive(Clone, Copy)]
pub struct ServerChecks {
    /// Says what is wrong with an id, such as "is too long".
    pub id_problem: fn(&str) -> Option<String>,
    pub is_page_token: fn(&str) -> bool,
}

impl Dialect {
    /// How a caller spells its objects. A2A takes a request that states no version for one of 0.3.
    pub fn of_request(head: &Parts, binding: Binding) -> Result<Self> {
        let header =
            head.headers.get("a2a-version").map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
        let stated = header.or_else(|| query(head).find(|(name, _)| name == "A2A-Version").map(|(_, value)| value));
        let version: Vec<_> = stated.as_deref().unwrap_or_default().trim().split('.').take(2).collect();
        match (&version[..], binding) {
            (_, Binding::Rest) if head.uri.path().starts_with("/v1/") => Ok(Self::Proto),
            (["1", "0"], _) => Ok(Self::V1),
            (["0", "3"] | [""], Binding::JsonRpc) => Ok(Self::Tagged),
            _ => Err(wrong_version()),
        }
    }

    /// The extensions that a request activates, by the header of either version.
    pub fn activated_extensions(head: &Parts) -> impl Iterator<Item = &str> {
        let lines = [Self::V1, Self::Tagged].into_iter().flat_map(|it| head.headers.get_all(it.extensions_header()));
        let uris = lines.filter_map(|line| line.to_str().ok()).flat_map(|line| line.split(','));
        uris.map(str::trim).filter(|uri| !uri.is_empty())
    }
}

fn wrong_version() -> WireError {
    ErrorCode::VERSION_NOT_SUPPORTED.saying("This agent speaks A2A 1.0, with the header A2A-Version: 1.0, and A2A 0.3.")
}

impl UncheckedCall {
    /// Also gives the envelope for the answer, which even a malformed call gets.
    pub fn from_json_rpc(dialect: Dialect, mut body: Value) -> (ReplyEnvelope, Result<Self>) {
        let id = body.get("id").filter(|id| id.is_string() || id.is_number()).cloned().unwrap_or_default();
        let params = body.get_mut("params").map(Value::take).unwrap_or_default();
        let method = body["method"].as_str().filter(|_| body["jsonrpc"] == "2.0" && !id.is_null());
        let malformed = "The body must be one JSON-RPC 2.0 request, with an id and a method.";
        let call = match method {
            None => Err(ErrorCode::INVALID_REQUEST.saying(malformed)),
            Some(method) if dialect != Dialect::V1 && Dialect::V1.operation(method).is_some() => Err(wrong_version()),
            Some(method) => Ok(Self { dialect, operation: dialect.operation(method), params }),
        };
        (ReplyEnvelope::JsonRpc(id), call)
    }

    /// Whether the caller waits for a stream.
    pub fn streams(&self) -> bool {
        self.operation.is_some_and(Operation::streams)
    }

    /// The path is one of [`REST_ROUTES`](super::REST_ROUTES). With a null body, its query has the parameters.
    pub fn from_rest(dialect: Dialect, head: &Parts, body: Value) -> Self {
        let mut params = if body.is_null() { query(head).collect() } else { body };
        let prefix = if dialect == Dialect::Proto { "/v1/" } else { "/" };
        let segments: Vec<_> = head.uri.path().strip_prefix(prefix).unwrap_or_default().split('/').collect();
        let operation = match segments[..] {
            ["message:send"] => Some(Operation::Send),
            ["message:stream"] => Some(Operation::Stream),
            ["tasks"] => Some(Operation::List),
            ["tasks", target] => on_task(&head.method, &percent_decode_str(target).decode_utf8_lossy(), &mut params),
            ["tasks", _, "pushNotificationConfigs", ..] => Some(Operation::PushConfig),
            ["extendedAgentCard"] => Some(Operation::ExtendedCard),
            _ => None,
        };
        Self { dialect, operation, params }
    }

    /// No server of ours sends push notifications or has an extended card, so a call for either is refused here.
    pub fn check(self, checks: ServerChecks) -> Result<AgentCall<'static>> {
        let Self { dialect, operation, mut params } = self;
        part::unwrap_proto(&mut params, dialect);
        let mut params = StrictObject::new("params", params, checks)?;
        let Some(operation) = operation else {
            return Err(ErrorCode::METHOD_NOT_FOUND.saying(format!("A2A {} has no such method.", dialect.protocol())));
        };
        Ok(match operation {
            Operation::Send | Operation::Stream => AgentCall::Send(params.send_params(dialect, operation.streams())?),
            Operation::List => AgentCall::List(params.task_query(dialect)?),
            Operation::Get | Operation::Cancel | Operation::Subscribe => {
                let task = params.required_id("id")?.into();
                let history = params.count("historyLength")?;
                let context = take_text(&mut params.fields, &["contextId"]).map(Into::into);
                match operation {
                    Operation::Get => AgentCall::Get { task, context, history },
                    Operation::Cancel => AgentCall::Cancel(task),
                    _ => AgentCall::Subscribe(task),
                }
            }
            Operation::PushConfig => return Err(no_push()),
            Operation::ExtendedCard => {
                return Err(ErrorCode::UNSUPPORTED_OPERATION.saying("This agent has no extended card."));
            }
        })
    }
}

/// The operation that `/tasks/{target}` names. The task's id is added to the parameters.
fn on_task(method: &Method, target: &str, params: &mut Value) -> Option<Operation> {
    let (id, operation) = match (method.as_str(), target.rsplit_once(':')) {
        ("POST", Some((id, "cancel"))) => (id, Operation::Cancel),
        // The specification's text has POST, and its protobuf has GET.
        (_, Some((id, "subscribe"))) => (id, Operation::Subscribe),
        ("POST", _) => return None,
        _ => (target, Operation::Get),
    };
    if let Value::Object(params) = params {
        params.insert("id".to_owned(), id.into());
    }
    Some(operation)
}

fn query(head: &Parts) -> impl Iterator<Item = (String, String)> {
    url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned()
}

/// An object in a call, and where in the call it is.
struct StrictObject {
    path: String,
    fields: Object,
    checks: ServerChecks,
}

impl StrictObject {
    fn new(path: &str, value: Value, checks: ServerChecks) -> Result<Self> {
        let fields = match value {
            Value::Null => Object::new(),
            Value::Object(fields) => fields,
            _ => return Err(invalid(path.to_owned(), "must be an object")),
        };
        Ok(Self { path: if path == "params" { String::new() } else { format!("{path}.") }, fields, checks })
    }

    fn send_params(mut self, dialect: Dialect, streams: bool) -> Result<SendParams<'static>> {
        let mut configuration = self.object("configuration")?;
        if configuration.take(dialect.push_field()).is_some() {
            return Err(no_push());
        }
        let is_immediate = match dialect {
            Dialect::V1 => configuration.flag("returnImmediately")? == Some(true),
            _ => configuration.flag("blocking")? == Some(false),
        };
        let unstreamed = if is_immediate { ReplyMode::Immediate } else { ReplyMode::Blocking };
        let output_modes = take_list(&mut configuration.fields, &["acceptedOutputModes", "accepted_output_modes"]);
        Ok(SendParams {
            history: configuration.count("historyLength")?,
            message: self.object("message")?.message(dialect)?,
            mode: if streams { ReplyMode::Streaming } else { unstreamed },
            output_modes: output_modes.into_iter().filter_map(into_text).collect(),
            metadata: self.object("metadata")?.fields,
            push: None,
        })
    }

    fn message(mut self, dialect: Dialect) -> Result<WireMessage> {
        let id = self.required_id("messageId")?.into();
        let user = dialect.role(Role::User);
        if !self.take("role").is_some_and(|role| role == user || role == 1) {
            return Err(self.invalid("role", &format!("must be {user}")));
        }
        let field = dialect.parts_field();
        let mut parts = Vec::new();
        for (index, value) in self.items(field, MOST_PARTS)?.into_iter().enumerate() {
            let value = if dialect == Dialect::V1 { value } else { part::read(value).to_fields().into() };
            parts.push(Self::new(&format!("message.{field}[{index}]"), value, self.checks)?.part()?);
        }
        if parts.is_empty() {
            return Err(self.invalid(field, "must have at least one part"));
        }
        if let Some(Value::Object(metadata)) = self.fields.get_mut("metadata").filter(|_| dialect == Dialect::Proto) {
            let references = metadata.remove_entry("referenceTaskIds");
            self.fields.extend(references);
        }
        let mut references = Vec::new();
        for reference in self.items("referenceTaskIds", MOST_REFERENCES)? {
            references.extend(self.as_id("referenceTaskIds", reference)?.map(TaskId::from));
        }
        let metadata = self.object("metadata")?.fields;
        let extensions: Option<_> = self.items("extensions", MOST_PARTS)?.into_iter().map(into_text).collect();
        let extensions = extensions.ok_or_else(|| self.invalid("extensions", "must be a list of URIs"))?;
        let context = self.id("contextId")?.map(Into::into);
        let task = self.id("taskId")?.map(Into::into);
        Ok(WireMessage { id, role: Role::User, context, task, parts, references, metadata, extensions })
    }

    fn task_query(mut self, dialect: Dialect) -> Result<TaskQuery> {
        let page_size = self.count("pageSize")?.unwrap_or(DEFAULT_PAGE);
        if !(1..=LARGEST_PAGE).contains(&page_size) {
            return Err(self.invalid("pageSize", &format!("must be from 1 to {LARGEST_PAGE}")));
        }
        let is_page_token = self.checks.is_page_token;
        let own_token = |token: String| is_page_token(&token).then_some(token);
        Ok(TaskQuery {
            page_size,
            page_token: self.parsed("pageToken", "is not one that this agent gave", own_token)?,
            since: self.parsed("statusTimestampAfter", "must be an RFC 3339 time", |time| time.parse().ok())?,
            state: self.state(dialect)?,
            history: self.count("historyLength")?,
            artifacts: self.flag("includeArtifacts")? == Some(true),
            context: self.id("contextId")?.map(Into::into),
        })
    }

    fn state(&mut self, dialect: Dialect) -> Result<Option<TaskState>> {
        let Some(value) = self.take("status").filter(|value| value != "") else { return Ok(None) };
        let named = (0..STATES.len()).find(|number| value == dialect.numbered_state(*number));
        match named.or_else(|| as_count(&value)) {
            Some(0) => Ok(None),
            // No task of ours is only submitted, so this asks for a state that none has.
            Some(1) => Ok(Some(TaskState::Unknown)),
            Some(number) if number < STATES.len() => Ok(Some(STATES[number].0)),
            _ => Err(self.invalid("status", "is not a task's state")),
        }
    }

    fn part(mut self) -> Result<Part> {
        let mut known = Object::new();
        // Null is a value that data can have.
        known.extend(self.fields.remove_entry("data"));
        for name in ["text", "raw", "url"] {
            known.extend(self.text(name)?.map(|text| (name.to_owned(), text.into())));
        }
        if known.len() > 1 {
            known.retain(|_, value| !value.is_null());
        }
        if known.len() != 1 {
            let path = self.path.trim_end_matches('.').to_owned();
            return Err(invalid(path, "must have exactly one of text, raw, url and data"));
        }
        for name in ["filename", "mediaType"] {
            known.extend(self.text(name)?.filter(|text| !text.is_empty()).map(|text| (name.to_owned(), text.into())));
        }
        let metadata = self.object("metadata")?.fields;
        known.extend((!metadata.is_empty()).then(|| ("metadata".to_owned(), metadata.into())));
        let has_bytes = known.contains_key("raw");
        let part = Part::from(known);
        if has_bytes && part.to_bytes().is_none() { Err(self.invalid("raw", "must be base64")) } else { Ok(part) }
    }

    /// The field with this name, or with the name that it has in protobuf.
    fn take(&mut self, name: &str) -> Option<Value> {
        let snake_case = || -> String {
            name.chars().flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain(c.to_lowercase())).collect()
        };
        self.fields.remove(name).or_else(|| self.fields.remove(&snake_case())).filter(|value| !value.is_null())
    }

    fn invalid(&self, name: &str, problem: &str) -> WireError {
        invalid(format!("{}{name}", self.path), problem)
    }

    fn object(&mut self, name: &str) -> Result<Self> {
        Self::new(&format!("{}{name}", self.path), self.take(name).unwrap_or_default(), self.checks)
    }

    fn items(&mut self, name: &str, most: usize) -> Result<Vec<Value>> {
        match self.take(name) {
            None => Ok(Vec::new()),
            Some(Value::Array(items)) if items.len() <= most => Ok(items),
            Some(_) => Err(self.invalid(name, &format!("must be a list of at most {most}"))),
        }
    }

    fn text(&mut self, name: &str) -> Result<Option<String>> {
        self.take(name).map(|value| into_text(value).ok_or_else(|| self.invalid(name, "must be a string"))).transpose()
    }

    fn parsed<T>(&mut self, name: &str, problem: &str, parse: impl Fn(String) -> Option<T>) -> Result<Option<T>> {
        let text = self.text(name)?.filter(|text| !text.is_empty());
        text.map(|text| parse(text).ok_or_else(|| self.invalid(name, problem))).transpose()
    }

    fn id(&mut self, name: &str) -> Result<Option<String>> {
        self.take(name).map_or(Ok(None), |value| self.as_id(name, value))
    }

    fn required_id(&mut self, name: &str) -> Result<String> {
        self.id(name)?.ok_or_else(|| self.invalid(name, "is required"))
    }

    /// An empty id is protobuf's way to leave it out.
    fn as_id(&self, name: &str, value: Value) -> Result<Option<String>> {
        let id = into_text(value).ok_or_else(|| self.invalid(name, "must be a string"))?;
        if id.is_empty() {
            return Ok(None);
        }
        (self.checks.id_problem)(&id).map_or(Ok(Some(id)), |problem| Err(self.invalid(name, &problem)))
    }

    fn count(&mut self, name: &str) -> Result<Option<usize>> {
        let count = self.take(name).map(|value| as_count(&value));
        count.map(|count| count.ok_or_else(|| self.invalid(name, "must be a whole number, 0 or more"))).transpose()
    }

    fn flag(&mut self, name: &str) -> Result<Option<bool>> {
        let flag = self.take(name).map(|value| value.as_bool().or_else(|| value.as_str()?.parse().ok()));
        flag.map(|flag| flag.ok_or_else(|| self.invalid(name, "must be true or false"))).transpose()
    }
}

fn invalid(field: String, problem: &str) -> WireError {
    let message = format!("{field} {problem}.");
    WireError { code: ErrorCode::INVALID_PARAMS, message, violation: Some((field, problem.to_owned())) }
}

fn no_push() -> WireError {
    ErrorCode::NO_PUSH.saying("This agent sends no push notifications. Subscribe to the task, or poll it.")
}

fn into_text(value: Value) -> Option<String> {
    if let Value::String(text) = value { Some(text) } else { None }
}

fn as_count(value: &Value) -> Option<usize> {
    value.as_u64().and_then(|count| count.try_into().ok()).or_else(|| value.as_str()?.parse().ok())
}
