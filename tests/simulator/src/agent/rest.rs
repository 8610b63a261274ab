//! The HTTP+JSON binding of A2A 1.0, as a translation to and from JSON-RPC.

use bytes::Bytes;
use http::Request;
use serde_json::{Value, json};

use super::{Payload, wire};

const BASE: &str = "/rest/";

pub fn card(name: &str, streaming: bool) -> Value {
    let mut card = wire::card(name, true, streaming);
    let interface = &mut card["supportedInterfaces"][0];
    interface["url"] = format!("http://{name}{BASE}").into();
    interface["protocolBinding"] = "HTTP+JSON".into();
    card
}

pub fn is_used_by(request: &Request<Bytes>) -> bool {
    request.uri().path().starts_with(BASE) && !is_of_v03(request)
}

/// The engine tries these paths when it cannot read why it got a 404. No agent here has them.
pub fn is_of_v03(request: &Request<Bytes>) -> bool {
    request.uri().path().strip_prefix(BASE).is_some_and(|path| path.starts_with("v1/"))
}

/// The simulated agents' ids and page tokens need no escaping.
pub fn as_json_rpc(request: &Request<Bytes>) -> Value {
    let path = &request.uri().path()[BASE.len()..];
    let (resource, verb) = path.split_once(':').unwrap_or((path, ""));
    let (collection, id) = resource.split_once('/').map_or((resource, None), |(collection, id)| (collection, Some(id)));
    let method = match (request.method().as_str(), collection, id, verb) {
        ("POST", "message", None, "send") => "SendMessage",
        ("POST", "message", None, "stream") => "SendStreamingMessage",
        ("GET", "tasks", None, "") => "ListTasks",
        ("GET", "tasks", Some(_), "") => "GetTask",
        ("POST", "tasks", Some(_), "cancel") => "CancelTask",
        ("POST", "tasks", Some(_), "subscribe") => "SubscribeToTask",
        (method, ..) => panic!("the engine called {method} {path}, which the binding does not have"),
    };
    let mut params = match request.body().is_empty() {
        true => json!({}),
        false => serde_json::from_slice(request.body()).expect("the engine writes JSON"),
    };
    params["id"] = id.into();
    for (name, value) in request.uri().query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('=')) {
        params[name] = if name == "historyLength" { value.parse().expect("a number") } else { value.into() };
    }
    json!({ "method": method, "params": params })
}

/// A result loses its envelope, and an error becomes a status with a reason.
pub fn from_json_rpc(payload: Payload) -> Payload {
    let mut body = match payload {
        Payload::Event(mut event) => return Payload::Event(event["result"].take()),
        Payload::Whole(200, body) => body,
        other => return other,
    };
    let (status, reason) = match body["error"]["code"].as_i64() {
        None => return Payload::Whole(200, body["result"].take()),
        Some(-32001) => (404, "TASK_NOT_FOUND"),
        Some(-32002) => (400, "TASK_NOT_CANCELABLE"),
        Some(-32004) => (400, "UNSUPPORTED_OPERATION"),
        Some(-32601) => (501, "METHOD_NOT_FOUND"),
        Some(-32603 | 1) => (500, "INTERNAL_ERROR"),
        Some(-31401) => (401, "UNAUTHENTICATED"),
        Some(_) => (400, "INVALID_PARAMS"),
    };
    let details = json!([{ "@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": reason }]);
    Payload::Whole(status, json!({ "error": { "code": status, "message": "No", "details": details } }))
}
