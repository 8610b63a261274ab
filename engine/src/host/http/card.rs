//! The agent's card, which anyone may read.

use std::sync::Arc;

use axum::{
    Json,
    extract::{NestedPath, State},
    response::{IntoResponse, Response},
};
use http::{StatusCode, header, request::Parts};
use serde_json::{Value, json};

use crate::host::service::Service;

pub(super) async fn serve(State(service): State<Arc<Service>>, request: Parts) -> Response {
    let Some(url) = service.settings.url.clone().or_else(|| own_url(&request)) else {
        return (StatusCode::BAD_REQUEST, "The request has no Host header.").into_response();
    };
    let (name, url) = (&service.name, url.trim_end_matches('/'));
    let description = service.settings.card.get("description").cloned().unwrap_or_else(|| json!(name));
    let interface = |binding| json!({"url": url, "protocolBinding": binding, "protocolVersion": "1.0"});
    let mut card = json!({
        "name": name,
        "description": description,
        "version": "1.0.0",
        "supportedInterfaces": [interface("JSONRPC"), interface("HTTP+JSON")],
        "capabilities": {"streaming": true, "pushNotifications": false, "extendedAgentCard": false},
        "defaultInputModes": ["text/plain", "application/json"],
        "defaultOutputModes": ["text/plain", "application/json"],
        "skills": [{"id": name, "name": name, "description": description, "tags": [name]}],
    });
    if let Value::Object(card) = &mut card {
        card.extend(service.settings.card.clone());
    }
    // One that is made from a request's own header must not be kept for others.
    let cache = if service.settings.url.is_some() { "max-age=300" } else { "private, max-age=300" };
    ([(header::CACHE_CONTROL, cache)], Json(card)).into_response()
}

fn own_url(request: &Parts) -> Option<String> {
    let header = request.headers.get(header::HOST).and_then(|host| host.to_str().ok());
    let host = header.or(request.uri.authority().map(http::uri::Authority::as_str))?;
    // Behind a proxy that ends TLS, `http` would have callers send their tokens in the clear.
    let forwarded =
        request.headers.get("x-forwarded-proto").and_then(|schemes| schemes.to_str().ok()?.split(',').next());
    let is_tls =
        forwarded.or(request.uri.scheme_str()).is_some_and(|scheme| scheme.trim().eq_ignore_ascii_case("https"));
    let scheme = if is_tls { "https" } else { "http" };
    Some(format!("{scheme}://{host}{}", request.extensions.get::<NestedPath>().map_or("", NestedPath::as_str)))
}
