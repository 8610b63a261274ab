//! Serves a recorded agent in A2A 1.0 over JSON-RPC.

use std::sync::{Arc, Mutex};

use axum::{
    Json, Router,
    body::Bytes,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use projections::{Binding, Evidence, Failure, FailureKind, Protocol};
use serde_json::Value;
use tokio::time::timeout;
use wire::{AgentCard, Dialect, ErrorCode, Interface, ReplyEnvelope, Skill};

use super::player::{Played, Player};
use crate::testing::{
    Gate, lock,
    server::{disconnect, error},
};

pub(super) fn routes(name: &str, url: &str, player: Arc<Mutex<Player>>, stopped: Gate) -> Router {
    let endpoint = format!("{url}/rpc");
    let card = AgentCard {
        name,
        description: "Gives the replies and failures of a recorded conversation.",
        version: env!("CARGO_PKG_VERSION"),
        interfaces: vec![Interface::new(&endpoint, Binding::JsonRpc, Protocol::V1)],
        streaming: false,
        push: false,
        skills: vec![Skill { id: "replay", name: "Replay", description: "Repeats the record.", tags: vec!["test"] }],
    };
    let card = card.write();
    Router::new()
        .route(wire::CARD_PATH, get(async move || Json(card)))
        .route("/rpc", post(async move |body: Bytes| rpc(&player, &stopped, &body).await))
}

async fn rpc(player: &Mutex<Player>, stopped: &Gate, body: &[u8]) -> Response {
    let request: Value = serde_json::from_slice(body).unwrap_or_default();
    let answer = match request["method"].as_str() {
        Some(method) => lock(player).answer(Dialect::V1.operation(method), &request["params"]),
        None => Played::Error(ErrorCode::INVALID_REQUEST, "Invalid request"),
    };
    let id = &request["id"];
    match answer {
        Played::Result(value) => Json(ReplyEnvelope::JsonRpc(id.clone()).result(value)).into_response(),
        Played::Error(code, message) => error(id, code.number, message),
        Played::Failed(failure, evidence) => failed(id, &failure, evidence),
        Played::Cut(after) => {
            let _ = timeout(after, stopped.opened()).await;
            disconnect()
        }
    }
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
        let code = if failure.kind == FailureKind::Unknown { ErrorCode::INTERNAL } else { ErrorCode::INVALID_PARAMS };
        return error(id, code.number, &failure.detail);
    };
    if let Ok(Value::Object(mut envelope)) = serde_json::from_str(&body)
        && envelope.insert("id".to_owned(), id.clone()).is_some()
    {
        body = Value::Object(envelope).to_string();
    }
    (status, [(header::CONTENT_TYPE, "application/json")], body).into_response()
}
