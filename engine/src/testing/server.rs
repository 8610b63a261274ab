//! HTTP and JSON-RPC framing, and the faults that strike there.

use std::{convert::Infallible, io, sync::Arc};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
    routing::{get, post},
    serve::ListenerExt,
};
use futures::{Stream, StreamExt, stream};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{
    Call, Gate, Method, TestAgentState,
    fault::{self, Effect},
    lock,
    methods::{METHOD_NOT_FOUND, MethodResult, RpcError},
};

const MAX_REQUEST_BYTES: usize = 256 << 20;

pub(super) async fn serve(listener: TcpListener, routes: Router, stopped: Gate) -> io::Result<()> {
    let routes = routes.layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES));
    // Small stream events would otherwise each wait for an acknowledgement.
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    axum::serve(listener, routes).with_graceful_shutdown(async move { stopped.opened().await }).await
}

pub(super) fn routes(agent: Arc<TestAgentState>) -> Router {
    Router::new().route("/.well-known/agent-card.json", get(card)).route("/rpc", post(rpc)).with_state(agent)
}

async fn card(State(agent): State<Arc<TestAgentState>>, headers: HeaderMap) -> Response {
    let card = Json(agent.card()).into_response();
    answer(agent, call(Method::Card, &headers, Value::Null), ResultFraming::default(), async { card }).await
}

async fn rpc(State(agent): State<Arc<TestAgentState>>, headers: HeaderMap, body: Bytes) -> Response {
    let Ok(request) = serde_json::from_slice::<Value>(&body) else {
        return error(&Value::Null, -32700, "Invalid JSON payload");
    };
    let id = request["id"].clone();
    let params = request["params"].clone();
    let (method, streamed) = match request["method"].as_str().filter(|_| request["jsonrpc"] == "2.0") {
        Some("SendMessage") => (Method::Send, false),
        Some("SendStreamingMessage") => (Method::Send, true),
        Some("SubscribeToTask") => (Method::Subscribe, true),
        Some("GetTask") => (Method::Get, false),
        Some("ListTasks") => (Method::List, false),
        Some("CancelTask") => (Method::Cancel, false),
        Some(_) => return error(&id, -32601, "Method not found"),
        None => return error(&id, -32600, "Invalid request"),
    };
    if headers.get("a2a-version").is_none_or(|version| version != "1.0") {
        return error(&id, -32009, "This agent speaks A2A 1.0");
    }

    // The engine asks after this task to learn what an agent speaks. A test's faults and counts are not meant for that.
    if params["id"] == wire::NO_SUCH_TASK {
        return error(&id, -32001, "Task not found");
    }

    let framing = ResultFraming { id, streamed };
    answer(agent.clone(), call(method, &headers, params.clone()), framing.clone(), async move {
        let answer = match method {
            Method::Send => agent.clone().send(&params, streamed).await,
            Method::Subscribe => agent.subscribe(&params),
            Method::Get => agent.get(&params),
            Method::List => agent.list(&params),
            Method::Cancel => agent.cancel(&params),
            Method::Card => Err(METHOD_NOT_FOUND),
        };
        match answer {
            Ok(MethodResult::One(value)) => framing.one(&value),
            Ok(MethodResult::Stream(mut events)) => {
                framing.stream(stream::poll_fn(move |context| events.poll_recv(context)))
            }
            Err(RpcError(code, message)) => error(&framing.id, code, message),
        }
    })
    .await
}

/// Journals a call and answers it, under the next fault for its method.
async fn answer(
    agent: Arc<TestAgentState>,
    call: Call,
    framing: ResultFraming,
    respond: impl Future<Output = Response> + Send + 'static,
) -> Response {
    let fault = fault::take(&mut lock(&agent.faults), call.method);
    agent.journal.send_modify(|journal| journal.calls.push(call));
    let work = async move {
        let Some(fault) = fault else { return respond.await };
        let mut respond = Box::pin(respond);
        let ready = if fault.after_running { Some((&mut respond).await) } else { None };
        let mut response = match fault.effect {
            Effect::Disconnect => disconnect(),
            Effect::Status(code) => {
                StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR).into_response()
            }
            Effect::Error(code) => error(&framing.id, code, "Injected fault"),
            Effect::Results(results) if framing.streamed => framing.stream(stream::iter(results)),
            Effect::Results(results) => framing.one(results.last().unwrap_or(&Value::Null)),
            Effect::Body(bytes) => ([(header::CONTENT_TYPE, "application/json")], bytes).into_response(),
            Effect::Hang(gate) => {
                gate.pass().await;
                if let Some(response) = ready { response } else { respond.await }
            }
        };
        if let Some(delay) = fault.retry_after {
            response.headers_mut().insert(header::RETRY_AFTER, delay.as_secs().into());
        }
        response
    };
    // In a task of its own, because a handler is dropped when its caller leaves, and real agents carry on.
    let work = tokio::spawn(async move {
        tokio::select! {
            biased;
            () = agent.stopped.opened() => disconnect(),
            response = work => response,
        }
    });
    work.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

fn call(method: Method, headers: &HeaderMap, params: Value) -> Call {
    let headers =
        headers.iter().map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned()));
    Call { method, headers: headers.collect(), params }
}

/// How a call wants its results.
#[derive(Clone, Default)]
struct ResultFraming {
    id: Value,
    streamed: bool,
}

impl ResultFraming {
    fn one(&self, result: &Value) -> Response {
        Json(self.wrap(result)).into_response()
    }

    fn stream(self, results: impl Stream<Item = Value> + Send + 'static) -> Response {
        let frames = results.map(move |result| Ok::<_, Infallible>(format!("data: {}\n\n", self.wrap(&result))));
        ([(header::CONTENT_TYPE, "text/event-stream")], Body::from_stream(frames)).into_response()
    }

    fn wrap(&self, result: &Value) -> Value {
        json!({"jsonrpc": "2.0", "id": self.id, "result": result})
    }
}

pub(super) fn error(id: &Value, code: i64, message: &str) -> Response {
    Json(json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})).into_response()
}

/// A body that fails at once makes the server close the connection before it has flushed the head.
pub(super) fn disconnect() -> Response {
    Body::from_stream(stream::iter([Err::<Bytes, _>(io::Error::from(io::ErrorKind::ConnectionAborted))]))
        .into_response()
}
