//! The agent's card, which anyone may read.

use std::sync::Arc;

use axum::{
    Json,
    extract::{NestedPath, State},
    response::{IntoResponse, Response},
};
use http::{StatusCode, header, request::Parts};
use projections::{Binding, Protocol};
use serde_json::Value;
use wire::{AgentCard, Interface, Skill};

use crate::host::service::Service;

pub(super) async fn serve(State(service): State<Arc<Service>>, request: Parts) -> Response {
    let Some(url) = service.settings.url.clone().or_else(|| own_url(&request)) else {
        return (StatusCode::BAD_REQUEST, "The request has no Host header.").into_response();
    };
    let name = service.name.as_str();
    let description = service.settings.card.get("description").and_then(Value::as_str).unwrap_or(name);
    let interface = |binding| Interface::new(url.trim_end_matches('/'), binding, Protocol::V1);
    let interfaces = vec![interface(Binding::JsonRpc), interface(Binding::Rest)];
    let skills = vec![Skill { id: name, name, description, tags: vec![name] }];
    let mut card =
        AgentCard { name, description, version: "1.0.0", interfaces, streaming: true, push: false, skills }.write();
    if let Value::Object(card) = &mut card {
        card.extend(service.settings.card.clone());
    }
    // A card whose URL came from this request's headers must not be cached for other callers.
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
