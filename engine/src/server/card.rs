//! An agent's card, which anyone may read.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::SystemTime,
};

use axum::{
    Extension,
    extract::{NestedPath, RawPathParams, State},
    response::{IntoResponse, Response},
};
use http::{StatusCode, header, request::Parts};
use projections::{Binding, Protocol};
use serde_json::{Value, json};
use wire::{Dialect, Interface, Recent, ReplyEnvelope};

use super::{Endpoint, refuse};

/// When each card was first served, by its `ETag`. A card has no time of its own, so this is its `Last-Modified`.
#[derive(Clone, Default)]
pub(super) struct FirstServed(Arc<Mutex<Recent<SystemTime>>>);

impl FirstServed {
    fn of(&self, tag: &str) -> SystemTime {
        let mut times = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let time = times.get(&[tag]).unwrap_or_else(SystemTime::now);
        times.insert(&[tag], time);
        time
    }
}

pub(super) async fn serve<E: Endpoint>(
    State(endpoint): State<Arc<E>>,
    Extension(first_served): Extension<FirstServed>,
    path: RawPathParams,
    request: Parts,
) -> Response {
    let Some(base) = endpoint.url().map(str::to_owned).or_else(|| own_url(&request)) else {
        return (StatusCode::BAD_REQUEST, "The request has no Host header.").into_response();
    };
    let mut card = match endpoint.card(&path, base.trim_end_matches('/')).await {
        Ok(card) => card,
        Err(error) => return refuse(&error, &ReplyEnvelope::Rest),
    };
    // A card is often fetched with no version stated, so it then has to suit clients of both.
    match Dialect::of_request(&request, Binding::JsonRpc) {
        Ok(Dialect::V1) => wire::remove_older_fields(&mut card),
        _ => wire::add_older_security(&mut card),
    }
    let card = card.to_string();
    let tag = format!("\"{}\"", &blake3::hash(card.as_bytes()).to_hex()[..32]);
    let modified = httpdate::fmt_http_date(first_served.of(&tag));
    let is_known = if request.headers.contains_key(header::IF_NONE_MATCH) {
        let known = request.headers.get_all(header::IF_NONE_MATCH).iter().filter_map(|line| line.to_str().ok());
        known.flat_map(|line| line.split(',')).any(|it| it.trim().trim_start_matches("W/") == tag)
    } else {
        // A later date proves nothing: it may be from another replica, or from a card that has since changed back.
        request.headers.get(header::IF_MODIFIED_SINCE).is_some_and(|since| *since == *modified)
    };
    // A card whose URL came from this request's headers must not be cached for other callers.
    let cache = if endpoint.url().is_some() { "max-age=300" } else { "private, max-age=300" };
    let caching = [
        (header::CACHE_CONTROL, cache),
        (header::ETAG, &tag),
        (header::LAST_MODIFIED, &modified),
        (header::VARY, "A2A-Version"),
    ];
    if is_known {
        return (StatusCode::NOT_MODIFIED, caching).into_response();
    }
    (caching, [(header::CONTENT_TYPE, "application/json")], card).into_response()
}

/// Every way in which a server of ours can be called at this URL.
pub(crate) fn interfaces(url: &str) -> Vec<Interface<'_>> {
    let in_version = |protocol| [Binding::JsonRpc, Binding::Rest].map(|binding| Interface::new(url, binding, protocol));
    [Protocol::V1, Protocol::V03].into_iter().flat_map(in_version).collect()
}

/// The fields of a card that asks for a bearer token.
pub(crate) fn bearer_scheme() -> Value {
    json!({
        "securitySchemes": {"bearer": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}},
        "securityRequirements": [{"schemes": {"bearer": {"list": []}}}],
    })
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
