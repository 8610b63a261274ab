//! The JSON API: the command line's verbs and shapes, over HTTP.

mod events;
mod openapi;
pub(super) mod reads;
mod schemas;
pub(super) mod verbs;

use std::sync::Arc;

use axum::{
    Extension, Json, Router,
    body::Body,
    routing::{get, post},
};
use http::HeaderMap;
use serde_json::Value;

use super::{
    Console, Problem,
    problem::Answer,
    visit::{Visit, read_json},
};

pub(super) fn routes() -> Router<Arc<Console>> {
    let mut router = Router::new()
        .route("/api/v1/openapi.json", get(openapi::document))
        .route("/api/v1/events", get(events::stream));
    for read in reads::ALL {
        let answer = move |Extension(visit): Extension<Visit>, id: Option<axum::extract::Path<String>>| async move {
            reads::answer(read, visit, id.map(|id| id.0).unwrap_or_default()).await.map(Json)
        };
        router = router.route(&format!("/api/v1/{}", read.path), get(answer));
    }
    for verb in openapi::VERBS {
        let answer = move |Extension(visit): Extension<Visit>, headers: HeaderMap, body: Body| {
            command(verb.name, visit, headers, body)
        };
        router = router.route(&format!("/api/v1/{}", verb.name), post(answer));
    }
    router
}

async fn command(verb: &'static str, visit: Visit, headers: HeaderMap, body: Body) -> Answer<Json<Value>> {
    let key = headers.get("idempotency-key").map(|key| str::from_utf8(key.as_bytes())).transpose();
    let key = key.map_err(|_| Problem::invalid("the Idempotency-Key is not UTF-8"))?;
    // The header's standard puts the key in quotes, and most clients do not.
    let key = key.map(|key| key.strip_prefix('"').and_then(|key| key.strip_suffix('"')).unwrap_or(key));
    let body = read_json(body, visit.body_limit, visit.ledger.0.engine.limits(None).value_count()).await?;
    verbs::perform(&visit, verb, &body, key).await.map(Json)
}
