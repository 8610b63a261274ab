//! Writes calls strictly, in the version and binding of a route.

use std::fmt::Write;

use bytes::Bytes;
use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use projections::{Binding, Direction, Evidence, Protocol, Route};
use serde::Serialize;
use serde_json::Value;

use super::{
    Dialect,
    json::printable,
    ordered::{Optional, object},
    write_reply::filled,
};
use crate::model::{AgentCall, Operation, Push, ReplyMode, SendParams};

const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// A call, ready to go but for its headers and credentials.
#[derive(Clone, Debug)]
pub struct EncodedCall {
    pub(crate) operation: Operation,
    pub(crate) dialect: Dialect,
    pub(crate) method: Method,
    pub(crate) url: String,
    pub(crate) body: Bytes,
}

impl Dialect {
    pub(crate) fn of(route: &Route) -> Self {
        match (route.protocol, route.binding) {
            (Protocol::V1, _) => Self::V1,
            // 0.3 can be read both ways. The servers that chose tags also put `/v1` in their card's URL.
            (_, Binding::Rest) if !split_endpoint(route).0.ends_with("/v1") => Self::Proto,
            _ => Self::Tagged,
        }
    }
}

impl EncodedCall {
    pub(crate) fn new(route: &Route, call: &AgentCall) -> Self {
        match call {
            AgentCall::Send(send) => Self::send(route, send),
            AgentCall::Get { task, context, history } => {
                let context = context.as_deref().filter(|_| method_root(route).is_some());
                let params = [("contextId", context.map(Value::from)), ("historyLength", history.map(Value::from))];
                Self::query(route, Operation::Get, Some(task), params)
            }
            AgentCall::List(query) => {
                let params = [
                    ("contextId", query.context.as_deref().map(Value::from)),
                    ("pageSize", Some(query.page_size.into())),
                    ("pageToken", query.page_token.as_deref().map(Value::from)),
                    ("historyLength", query.history.map(Value::from)),
                    ("status", query.state.map(|state| Dialect::of(route).state(state).into())),
                    ("statusTimestampAfter", query.since.map(|time| time.to_string().into())),
                    ("includeArtifacts", query.artifacts.then_some(true.into())),
                ];
                Self::query(route, Operation::List, None, params)
            }
            AgentCall::Cancel(task) => Self::query(route, Operation::Cancel, Some(task), []),
            AgentCall::Subscribe(task) => Self::query(route, Operation::Subscribe, Some(task), []),
        }
    }

    /// A send with no message in it. Nothing can run, and the error shows whether the agent has the method.
    pub(crate) fn empty_send(route: &Route, streams: bool) -> Self {
        // A REST server that parses protobuf may take a missing message for an empty one, and run it. It cannot so take
        // a number.
        let unparsable = (route.binding == Binding::Rest).then_some(0);
        Self::post(route, streams, object().with_some("tenant", tenant(route)).with_some("message", unparsable))
    }

    /// Its URL without the query, which may hold a key.
    pub(crate) fn address(&self) -> &str {
        self.url.split_once('?').map_or(&self.url, |(address, _)| address)
    }

    /// What goes on record before it is sent.
    pub fn evidence(&self) -> Evidence {
        Evidence::new(Direction::Sent, format!("{} {}", self.method, self.url), printable(&self.body))
    }

    fn send(route: &Route, send: &SendParams) -> Self {
        let dialect = Dialect::of(route);
        let is_v1 = dialect == Dialect::V1;
        let is_immediate = send.mode == ReplyMode::Immediate;
        let push = send.push.map(|Push { url, token }| {
            // 1.0 obliges an agent to send back only the credentials, but the SDKs send the token. We give both.
            let authentication = is_v1.then(|| object().with("credentials", token).with("scheme", "Bearer"));
            object().with_some("authentication", authentication).with("token", token).with("url", url)
        });
        let configuration = object()
            .with("acceptedOutputModes", &send.output_modes)
            .with_some("historyLength", send.history)
            .with_some("returnImmediately", is_v1.then_some(is_immediate))
            .with_some("blocking", (!is_v1).then_some(!is_immediate))
            .with_some(dialect.push_field(), push);
        let params = object()
            .with_some("tenant", tenant(route).filter(|_| route.binding != Binding::Rest))
            .with("message", dialect.message(&send.message))
            .with("configuration", configuration)
            .with_some("metadata", filled(&send.metadata));
        Self::post(route, send.mode == ReplyMode::Streaming, params)
    }

    fn post(route: &Route, streams: bool, params: impl Serialize) -> Self {
        let operation = if streams { Operation::Stream } else { Operation::Send };
        let path = if streams { "message:stream" } else { "message:send" };
        match route.binding {
            Binding::Rest => Self::rest(route, operation, Method::POST, path, "", to_json(&params)),
            _ => Self::json_rpc(route, operation, params),
        }
    }

    /// A call that has no message, and whose parameters therefore fit in a URL.
    fn query<const N: usize>(
        route: &Route,
        operation: Operation,
        task: Option<&str>,
        params: [(&'static str, Option<Value>); N],
    ) -> Self {
        if route.binding != Binding::Rest {
            let named = object().with_some("tenant", tenant(route)).with_some("id", task);
            return Self::json_rpc(route, operation, named.with_all(Optional(params)));
        }
        let (method, verb) = match operation {
            Operation::Cancel => (Method::POST, ":cancel"),
            Operation::Subscribe if Dialect::of(route) == Dialect::Proto => (Method::GET, ":subscribe"),
            Operation::Subscribe => (Method::POST, ":subscribe"),
            _ => (Method::GET, ""),
        };
        let path = task.map_or("tasks".to_owned(), |id| format!("tasks/{}{verb}", escape(id)));
        let pairs = params.into_iter().filter_map(|(name, value)| match value? {
            Value::String(text) => Some(format!("{name}={}", escape(&text))),
            value => Some(format!("{name}={value}")),
        });
        let body = Bytes::from_static(if method == Method::POST { b"{}" } else { b"" });
        Self::rest(route, operation, method, &path, &Vec::from_iter(pairs).join("&"), body)
    }

    fn json_rpc(route: &Route, operation: Operation, params: impl Serialize) -> Self {
        let dialect = Dialect::of(route);
        // HTTP pairs a response with its request, so one id serves for all.
        let head = object().with("jsonrpc", "2.0").with("id", 1).with("method", dialect.method(operation));
        let url = match method_root(route) {
            Some(root) => format!("{root}/{}", Dialect::Tagged.method(operation).replace('/', ":")),
            None => route.endpoint.clone(),
        };
        Self { operation, dialect, method: Method::POST, url, body: to_json(&head.with("params", params)) }
    }

    fn rest(route: &Route, operation: Operation, method: Method, path: &str, query: &str, body: Bytes) -> Self {
        let dialect = Dialect::of(route);
        let (base, fixed_query) = split_endpoint(route);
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

/// Agno has a JSON-RPC address for each method, and its card names one of them. This is what they have in common.
fn method_root(route: &Route) -> Option<&str> {
    route.endpoint.strip_suffix("/message:stream").filter(|_| route.binding == Binding::JsonRpc)
}

fn split_endpoint(route: &Route) -> (&str, &str) {
    let (base, query) = route.endpoint.split_once('?').unwrap_or((&route.endpoint, ""));
    (base.trim_end_matches('/'), query)
}

/// Percent-encodes text for one segment of a path, or one value of a query.
pub fn escape(text: &str) -> String {
    utf8_percent_encode(text, UNRESERVED).to_string()
}

fn to_json(value: &impl Serialize) -> Bytes {
    let mut bytes = Vec::with_capacity(512);
    serde_json::to_writer(&mut bytes, value).expect("every key is a string, and a Vec takes every byte");
    bytes.into()
}
