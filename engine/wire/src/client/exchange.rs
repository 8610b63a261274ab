//! One request and its response: credentials, deadline, size limit, evidence.

use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header, response::Parts};
use projections::{Direction, Evidence, Failure, FailureKind};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::{
    Body, CallContext, Client, Observed, TransportError,
    auth::Grant,
    transport::{BodyHold, NOT_CLEARED},
};
use crate::{
    codec::{EncodedCall, json::BadJson, part, read_error},
    model::{ErrorCode, Operation},
};

/// The limit on a card, a token and an error.
pub(super) const SMALL_BODY: usize = 1 << 20;
/// How much of a body that could not be read is kept as evidence.
const UNREADABLE_EVIDENCE: usize = 4096;
/// The code of a failure to read a response that is over a limit. It is HTTP's "Insufficient Storage".
pub(super) const OVER_LIMIT: i64 = 507;

const BROKEN: &str = "the connection broke";

/// A response whose body has yet to be read.
pub(super) struct OpenResponse {
    pub head: Parts,
    pub body: Body,
    pub deadline: Instant,
    pub grant: Grant,
}

impl OpenResponse {
    /// Proxies relabel streams, so one that was asked for is read as one, whatever it is called.
    pub fn is_stream(&self, request: &EncodedCall) -> bool {
        let media_type = self.head.headers.get(header::CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
        let is_labelled = media_type.to_ascii_lowercase().starts_with(b"text/event-stream");
        self.head.status.is_success() && (is_labelled || request.operation.streams())
    }
}

/// Why a body was not read to its end.
#[derive(Debug, thiserror::Error)]
pub(super) enum BodyError {
    #[error("the response was cut short: {0}")]
    Broken(String),
    #[error("the response is too large")]
    TooLarge,
}

pub(super) async fn collect(mut body: Body, limit: usize) -> Result<Vec<u8>, BodyError> {
    let mut bytes = Vec::new();
    while let Some(chunk) = body.next().await {
        let chunk = chunk.map_err(BodyError::Broken)?;
        if bytes.len() + chunk.len() > limit {
            return Err(BodyError::TooLarge);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

pub(super) fn unknown(detail: impl Into<String>) -> Failure {
    Failure::new(FailureKind::Unknown, detail)
}

pub(super) fn unsendable(detail: impl Into<String>) -> Failure {
    Failure::new(FailureKind::Unsendable, detail)
}

pub(super) fn is_broken(failure: &Failure) -> bool {
    failure.code.is_none() && failure.detail.contains(BROKEN)
}

pub(super) fn timed_out() -> Failure {
    unknown("the agent did not answer in time; if it is only slow, raise `timeout`")
}

pub fn is_over_limit(failure: &Failure) -> bool {
    failure.code == Some(OVER_LIMIT) && failure.detail.contains("`limits.")
}

pub(super) fn unreadable(why: BadJson) -> Failure {
    let code = matches!(why, BadJson::Over(..)).then_some(OVER_LIMIT);
    Failure { code, ..unknown(format!("the agent's response {why}")) }
}

pub(super) fn response_head(status: StatusCode, request: &EncodedCall) -> String {
    format!("{} {}", status.as_u16(), request.dialect.method(request.operation))
}

pub(super) fn received(head: String, body: String) -> Evidence {
    Evidence::new(Direction::Received, head, body)
}

/// Says where a failure came from.
pub(super) fn at_address(failure: Failure, request: &EncodedCall) -> Failure {
    Failure { detail: format!("{}: {}", request.address(), failure.detail), ..failure }
}

/// Adds a response's status, and the wait that it asks for.
pub(super) fn with_status(failure: Failure, head: &Parts) -> Failure {
    Failure { code: Some(head.status.as_u16().into()), retry_after: read_error::retry_after(&head.headers), ..failure }
}

/// Puts plain headers on a request, and then its credentials.
pub(super) fn assemble<'a>(
    method: Method,
    url: &str,
    body: Bytes,
    headers: impl IntoIterator<Item = (&'a String, &'a String)>,
    grant: &Grant,
) -> Result<http::Request<Bytes>, Failure> {
    let separator = if url.contains('?') { '&' } else { '?' };
    let builder = match grant.query.as_slice() {
        [] => http::Request::builder().uri(url),
        query => http::Request::builder().uri(format!("{url}{separator}{}", query.join("&"))),
    };
    let request = builder.method(method).body(body);
    let mut request = request.map_err(|error| unsendable(format!("the request cannot be written: {error}")))?;
    let valid = |(name, value): (&String, &String)| Some((HeaderName::try_from(name).ok()?, value.try_into().ok()?));
    for (name, value) in headers.into_iter().filter_map(valid) {
        request.headers_mut().insert(name, value);
    }
    request.headers_mut().extend(grant.headers.clone());
    // A proxy that compresses a stream holds its events back. What comes compressed all the same is read.
    request.headers_mut().insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    Ok(request)
}

impl Client {
    pub(super) fn time_limit(&self, call: &CallContext) -> Duration {
        call.within.map_or(self.connection.timeout, |within| within.min(self.connection.timeout))
    }

    /// Sends a request, once, and waits for the head of its response.
    pub(super) async fn open(&self, request: &EncodedCall, call: &CallContext) -> Result<OpenResponse, Failure> {
        let started = Instant::now();
        let deadline = started + self.time_limit(call);
        let unreachable = |why: String| Failure::new(FailureKind::Unreachable, why);
        let grant = timeout_at(deadline, self.auth.grant(call, &*self.transport)).await;
        let grant = grant.map_err(|_| unreachable("its credentials did not come in time".into()))??;
        if Instant::now() >= deadline {
            return Err(unreachable("no time was left to call the agent".into()));
        }

        let headers = self.connection.headers.iter().chain(&call.about.headers);
        let mut http = assemble(request.method.clone(), &request.url, request.body.clone(), headers, &grant)?;
        self.add_headers(http.headers_mut(), request, call);
        let is_message = matches!(request.operation, Operation::Send | Operation::Stream);
        let hold = BodyHold::new(call.clearance.clone().filter(|_| is_message));
        if !self.transport.holds_bodies() && !hold.is_cleared() {
            return Err(unreachable(NOT_CLEARED.into()));
        }
        http.extensions_mut().insert(hold.clone());
        // The time that a message waited for a connection is not taken from the time that the agent has to reply.
        let due = || {
            let due = hold.left_at().filter(|_| is_message).map_or(deadline, |left| left + self.connection.timeout);
            call.within.and_then(|within| started.checked_add(within)).map_or(due, |limit| due.min(limit))
        };
        let mut exchange = self.transport.exchange(http);
        let mut outcome = timeout_at(deadline, &mut exchange).await;
        if outcome.is_err() && due() > deadline {
            outcome = timeout_at(due(), &mut exchange).await;
        }
        let failure = match outcome {
            Ok(Ok(response)) => {
                let (head, body) = response.into_parts();
                if read_error::is_from_gateway(head.status.as_u16().into()) {
                    self.card_cache.require_probe();
                }
                return Ok(OpenResponse { head, body, deadline: due(), grant });
            }
            Ok(Err(TransportError::NotSent(why))) => {
                self.card_cache.expire();
                unreachable(format!("cannot connect: {why}"))
            }
            Ok(Err(TransportError::Broken(why))) => unknown(format!("{BROKEN}: {why}")),
            Err(_) if hold.call_off() => unreachable("no connection was free to take the call in time".into()),
            Err(_) => timed_out(),
        };
        self.card_cache.require_probe();
        Err(failure)
    }

    fn add_headers(&self, headers: &mut HeaderMap, request: &EncodedCall, call: &CallContext) {
        // Not `application/a2a+json`: every server takes plain JSON, and some take nothing else.
        let json = HeaderValue::from_static("application/json");
        if !request.body.is_empty() {
            headers.insert(header::CONTENT_TYPE, json.clone());
        }
        let streams = request.operation.streams();
        headers.insert(header::ACCEPT, if streams { HeaderValue::from_static("text/event-stream") } else { json });
        headers.insert("a2a-version", HeaderValue::from_static(request.dialect.protocol().as_str()));
        let own = call.about.extensions.iter().filter(|uri| !self.connection.extensions.contains(uri));
        let uris: Vec<_> = self.connection.extensions.iter().chain(own).map(String::as_str).collect();
        if let Some(uris) = HeaderValue::try_from(uris.join(",")).ok().filter(|uris| !uris.is_empty()) {
            headers.insert(request.dialect.extensions_header(), uris);
        }
        if let Some(parent) = call.traceparent.as_ref().and_then(|parent| HeaderValue::try_from(parent).ok()) {
            headers.insert("traceparent", parent);
        }
    }

    /// Reads a response that is not a stream, down to its result.
    pub(super) async fn finish(&self, request: &EncodedCall, opened: OpenResponse) -> Observed<Result<Value, Failure>> {
        let OpenResponse { head, body, deadline, grant } = opened;
        let limits = &self.connection.limits;
        let success = head.status.is_success();
        let limit = if success { limits.reply } else { SMALL_BODY };
        let collected = timeout_at(deadline, collect(body, limit)).await;
        let was_cut = matches!(collected, Ok(Err(BodyError::Broken(_))) | Err(_));
        let (value, text) = match collected {
            Ok(Ok(bytes)) => {
                let mut document = grant.concealer.document(&bytes, limits);
                if document.value.is_err() {
                    shorten(&mut document.text);
                }
                (document.value.map_err(unreadable), document.text)
            }
            Ok(Err(BodyError::TooLarge)) => (Err(unreadable(BadJson::Over("reply", limit))), String::new()),
            Ok(Err(cut)) => (Err(unknown(cut.to_string())), String::new()),
            Err(_) => (Err(timed_out()), String::new()),
        };
        let mut value = match value {
            Ok(body) => read_error::result_of(head.status, &head.headers, body),
            Err(_) if !success && was_cut => Err(read_error::cut_short(head.status, &head.headers, request.operation)),
            Err(_) if !success => Err(read_error::failure(head.status, &head.headers, &Value::Null)),
            Err(failure) => Err(failure),
        };
        match &mut value {
            Ok(result) => part::unwrap_proto(result, request.dialect),
            Err(failure) if is_unauthenticated(failure) && self.auth.forget(&grant) => {
                // The token has been forgotten, so the call may be tried again at once.
                failure.kind = FailureKind::Busy;
                failure.detail.insert_str(0, "the token will be renewed, since ");
                failure.retry_after = Some(Duration::ZERO);
            }
            _ => {}
        }
        Observed { value, wire: vec![received(response_head(head.status, request), text)] }
    }
}

pub(super) fn is_unauthenticated(failure: &Failure) -> bool {
    failure.code == Some(401) || ErrorCode::UNAUTHENTICATED.caused(failure)
}

/// Cuts at a line, a tag or a quotation mark, since half of a sensitive value would escape the mask.
fn shorten(text: &mut String) {
    if let Some(start) = text.as_bytes().get(..UNREADABLE_EVIDENCE) {
        text.truncate(start.iter().rposition(|byte| b"\n<\"".contains(byte)).unwrap_or(0));
    }
}
