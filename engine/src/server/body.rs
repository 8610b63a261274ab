//! Reads a request's body, within limits.

use std::time::Duration;

use axum::body::{Body, to_bytes};
use http::{HeaderMap, header};
use serde_json::Value;
use wire::{ErrorCode, WireError};

use super::A2A_JSON;

/// How long a request's body may take to arrive.
const BODY_TIME: Duration = Duration::from_secs(60);
/// Well inside what the log can store, with the framing that goes around a message.
const DEEPEST: usize = 64;
const MOST_VALUES: usize = 200_000;

/// Also gives its length. An empty body is null.
pub(super) async fn read(limit: usize, headers: &HeaderMap, body: Body) -> Result<(Value, usize), WireError> {
    let invalid = |http_status| ErrorCode { http_status, ..ErrorCode::INVALID_REQUEST };
    let bytes = tokio::time::timeout(BODY_TIME, to_bytes(body, limit))
        .await
        .map_err(|_| invalid(408).saying("The request's body took too long to arrive."))?
        .map_err(|_| invalid(413).saying(format!("The request is cut short or over {limit} bytes.")))?;
    if bytes.is_empty() {
        return Ok((Value::Null, 0));
    }
    // A web page can post plain text to another origin unasked, and cannot post JSON.
    let media_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    let media_type = media_type.unwrap_or_default().trim().to_ascii_lowercase();
    if !matches!(&*media_type, "application/json" | A2A_JSON) {
        let advice = "The Content-Type must be application/json or application/a2a+json.";
        return Err(ErrorCode::CONTENT_TYPE_NOT_SUPPORTED.saying(advice));
    }
    let body = wire::parse_json(&bytes, &wire::Limits::new().depth(DEEPEST).values(MOST_VALUES)).map_err(|_| {
        let limits = format!("at most {DEEPEST} levels deep, with at most {MOST_VALUES} values");
        ErrorCode::PARSE_ERROR.saying(format!("The body must be JSON, {limits}."))
    })?;
    Ok((body, bytes.len()))
}
