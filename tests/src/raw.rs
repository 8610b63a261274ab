//! An agent whose every byte a test decides, for the shapes that the scriptable one would never produce.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    body::Body,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::get,
};
use futures::{Stream, StreamExt, stream};
use serde_json::{Value, json};
use tokio::net::TcpListener;

/// A JSON-RPC call, as the agent saw it.
#[derive(Clone, Debug)]
pub struct RawCall {
    /// Its method.
    pub method: String,
    /// Its parameters.
    pub params: Value,
    /// Its headers.
    pub headers: HeaderMap,
}

impl RawCall {
    /// The message that it carries, if it carries one.
    pub fn message(&self) -> Option<&Value> {
        self.params.get("message")
    }
}

/// What the agent answers with.
pub struct RawReply(pub Response);

impl RawReply {
    /// A result.
    pub fn result(result: Value) -> Self {
        Self(Json(json!({"jsonrpc": "2.0", "id": 1, "result": result})).into_response())
    }

    /// A JSON-RPC error.
    pub fn error(code: i64) -> Self {
        Self(Json(json!({"jsonrpc": "2.0", "id": 1, "error": {"code": code, "message": "No"}})).into_response())
    }

    /// An HTTP status with this body.
    pub fn status(status: u16, body: Value) -> Self {
        Self((StatusCode::from_u16(status).expect("a status"), Json(body)).into_response())
    }

    /// Server-sent events with these results.
    pub fn events(results: impl IntoIterator<Item = Value>) -> Self {
        Self::stream(stream::iter(Vec::from_iter(results)))
    }

    /// The same, as they come.
    pub fn stream(results: impl Stream<Item = Value> + Send + 'static) -> Self {
        let frames = results.map(|result| Ok::<_, Infallible>(format!("data: {}\n\n", json!({"result": result}))));
        Self(([("content-type", "text/event-stream")], Body::from_stream(frames)).into_response())
    }
}

/// An agent of A2A 1.0 over JSON-RPC on a loopback port, whose card offers streams.
pub struct RawAgent {
    url: String,
    calls: Arc<Mutex<Vec<RawCall>>>,
}

impl RawAgent {
    /// `script` answers each call, or with None has it answered "task not found".
    pub async fn start(script: impl FnMut(&RawCall) -> Option<RawReply> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let url = format!("http://{}", listener.local_addr().expect("it is bound"));
        let interface = json!({"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"});
        let card = json!({"name": "raw", "supportedInterfaces": [interface], "capabilities": {"streaming": true}});
        let calls = Arc::new(Mutex::new(Vec::new()));
        let seen = calls.clone();
        let script = Arc::new(Mutex::new(script));
        let answer = async move |headers: HeaderMap, Json(mut request): Json<Value>| {
            let method = request["method"].as_str().expect("a method").to_owned();
            let call = RawCall { method, params: request["params"].take(), headers };
            seen.lock().expect("no script has panicked").push(call.clone());
            let reply = script.lock().expect("no script has panicked")(&call);
            reply.unwrap_or_else(|| RawReply::error(-32001)).0
        };
        let routes = Router::new().route("/.well-known/agent-card.json", get(async move || Json(card)));
        tokio::spawn(axum::serve(listener, routes.route("/", axum::routing::post(answer))).into_future());
        Self { url, calls }
    }

    /// Its base URL.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Every call so far.
    pub fn calls(&self) -> Vec<RawCall> {
        self.calls.lock().expect("no script has panicked").clone()
    }

    /// The calls so far that carried a message.
    pub fn sends(&self) -> Vec<RawCall> {
        self.calls().into_iter().filter(|call| call.message().is_some()).collect()
    }
}
