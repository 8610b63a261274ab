//! The receiver for A2A push notifications. Its caller is an agent, whose only right is its turn's token.

use std::sync::Arc;

use axum::{body::Body, extract::State};
use http::{HeaderMap, StatusCode};
use projections::TaskId;
use serde_json::Value;

use super::{Console, Problem, gate, problem::Handled, visit::read_json};
use crate::{check, tokens::bearer_token};

/// Where a task's id is: in each kind of 1.0's `StreamResponse`, in an event of 0.3, and in a bare task.
const PLACES: [&str; 6] =
    ["/task/id", "/statusUpdate/taskId", "/artifactUpdate/taskId", "/message/taskId", "/taskId", "/id"];

pub(super) async fn receive(
    State(console): State<Arc<Console>>,
    headers: HeaderMap,
    body: Body,
) -> Handled<StatusCode> {
    let engine = &console.ledger.0.engine;
    let mut tokens = [gate::text(&headers, "x-a2a-notification-token"), bearer_token(&headers)].into_iter().flatten();
    let pushed = tokens.find_map(|token| engine.pushed_for(token));
    let (stream, turn) = pushed.ok_or_else(|| Problem::new(401, "unauthenticated", "the turn's token is needed"))?;
    // A body that is too large or cannot be read still says that there is news.
    let lead = read_json(body, console.body_limit, usize::MAX).await.ok().and_then(|body| task_in(&body));
    engine.prompt(stream, turn, lead).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn task_in(body: &[u8]) -> Option<TaskId> {
    let notification: Value = serde_json::from_slice(body).ok()?;
    let id = PLACES.iter().find_map(|place| notification.pointer(place)?.as_str())?;
    check::name("the task's id", id).ok().map(|()| id.into())
}
