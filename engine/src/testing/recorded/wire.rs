//! A recorded agent in the words of A2A 1.0 over JSON-RPC.

use std::{
    io,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    body::Bytes,
    extract::DefaultBodyLimit,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use projections::{
    ContextId, Conversation, Evidence, Failure, FailureKind, Lookup, Message, Part, Task, TaskState, Usage,
};
use serde_json::{Value, json};
use tokio::{net::TcpListener, time::timeout};

use super::stage::{Answer, Stage};
use crate::testing::{
    Gate, lock,
    server::{MAX_REQUEST_BYTES, disconnect},
};

pub(super) fn card(name: &str, url: &str) -> Value {
    json!({
        "name": name,
        "description": "Gives the replies and failures of a recorded conversation.",
        "version": env!("CARGO_PKG_VERSION"),
        "supportedInterfaces": [{"url": format!("{url}/rpc"), "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
        "capabilities": {"streaming": false},
        "defaultInputModes": ["text/plain", "application/json"],
        "defaultOutputModes": ["text/plain", "application/json"],
        "skills": [{"id": "replay", "name": "Replay", "description": "Repeats the record.", "tags": ["test"]}],
    })
}

pub(super) async fn serve(
    listener: TcpListener,
    card: Value,
    stage: Arc<Mutex<Stage>>,
    stopped: Gate,
) -> io::Result<()> {
    let gate = stopped.clone();
    let routes = Router::new()
        .route("/.well-known/agent-card.json", get(async move || Json(card)))
        .route("/rpc", post(async move |body: Bytes| rpc(&stage, &gate, &body).await))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES));
    axum::serve(listener, routes).with_graceful_shutdown(async move { stopped.opened().await }).await
}

async fn rpc(stage: &Mutex<Stage>, stopped: &Gate, body: &[u8]) -> Response {
    let request: Value = serde_json::from_slice(body).unwrap_or_default();
    let answer = match request["method"].as_str() {
        Some(method) => lock(stage).answer(method, &request["params"]),
        None => Answer::Error(-32600, "Invalid request"),
    };
    let id = &request["id"];
    match answer {
        Answer::Result(result) => Json(json!({"jsonrpc": "2.0", "id": id, "result": result})).into_response(),
        Answer::Error(code, message) => error(id, code, message),
        Answer::Failed(failure, evidence) => failed(id, &failure, evidence),
        Answer::Cut(after) => {
            let _ = timeout(after, stopped.opened()).await;
            disconnect()
        }
    }
}

fn error(id: &Value, code: i64, message: &str) -> Response {
    Json(json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})).into_response()
}

/// The recorded response where there is one, and otherwise one that proves as much about the message.
fn failed(id: &Value, failure: &Failure, evidence: Option<Evidence>) -> Response {
    if matches!(failure.kind, FailureKind::Busy | FailureKind::Unreachable) {
        let status =
            if failure.code == Some(429) { StatusCode::TOO_MANY_REQUESTS } else { StatusCode::SERVICE_UNAVAILABLE };
        let seconds = failure.retry_after.unwrap_or_default().as_millis().div_ceil(1000);
        return (status, [(header::RETRY_AFTER, seconds.to_string())]).into_response();
    }
    let status = evidence.as_ref().and_then(|it| it.head.split(' ').next()?.parse::<StatusCode>().ok());
    let Some((status, Evidence { mut body, .. })) = status.zip(evidence) else {
        let code = if failure.kind == FailureKind::Unknown { -32603 } else { -32602 };
        return error(id, code, &failure.detail);
    };
    if let Ok(Value::Object(mut envelope)) = serde_json::from_str(&body)
        && envelope.insert("id".to_owned(), id.clone()).is_some()
    {
        body = Value::Object(envelope).to_string();
    }
    (status, [(header::CONTENT_TYPE, "application/json")], body).into_response()
}

/// A message with no task behind it.
pub(super) fn direct(context: Option<&ContextId>, said: &Message, usage: Option<Usage>) -> Value {
    let mut reply = message(said.id.as_deref().unwrap_or("reply"), &said.parts);
    context.into_iter().for_each(|context| reply["contextId"] = json!(context));
    usage.into_iter().for_each(|usage| reply["metadata"] = json!({"usage": usage}));
    reply
}

/// A task as the conversation knows it.
pub(super) fn task(state: &Conversation, task: &Task) -> Value {
    let said = match task.state {
        waiting if waiting.is_waiting() => question(state, task),
        ended if ended.is_ended() => state.last_turn_in(task).map(|turn| message("closing", &turn.received.reply)),
        _ => Some(message("progress", &task.progress)),
    };
    let name = if task.state == TaskState::Unknown { "unspecified" } else { task.state.as_str() };
    let mut status = json!({"state": format!("TASK_STATE_{}", name.to_uppercase())});
    said.into_iter().filter(|said| said["parts"] != json!([])).for_each(|said| status["message"] = said);
    task.state_time.into_iter().for_each(|time| status["timestamp"] = json!(time));
    let artifacts = task.artifacts.iter().map(|artifact| {
        let mut fields = Value::Object(artifact.extra.clone());
        (fields["artifactId"], fields["parts"]) = (json!(artifact.id), json!(artifact.parts));
        artifact.name.iter().for_each(|name| fields["name"] = json!(name));
        fields
    });
    let mut json = json!({"id": task.id, "status": status, "artifacts": artifacts.collect::<Vec<_>>()});
    // A recorded agent does not stream, so what was said on the way is told in the history.
    let received = state.last_turn_in(task).map(|turn| &turn.received).filter(|_| task.state.is_at_rest());
    let said = received.map(|it| if it.history.is_empty() { &it.progress } else { &it.history });
    said.into_iter().filter(|said| !said.is_empty()).for_each(|said| json["history"] = json!([message("said", said)]));
    task.context_id.iter().for_each(|context| json["contextId"] = json!(context));
    task.usage.into_iter().for_each(|usage| json["metadata"] = json!({"usage": usage}));
    json
}

/// Each question gets an id of its own, since the states that told two alike apart may not be on record.
fn question(state: &Conversation, task: &Task) -> Option<Value> {
    let mut asked = task.questions.iter().filter_map(|id| state.question(*id));
    let last = asked.next_back()?;
    let own_id = last.message.id.as_deref().filter(|_| asked.all(|earlier| earlier.message.id != last.message.id));
    Some(message(own_id.unwrap_or(&format!("question-{}", last.id)), &last.message.parts))
}

fn message(id: &str, parts: &[Part]) -> Value {
    json!({"messageId": id, "role": "ROLE_AGENT", "parts": parts})
}
