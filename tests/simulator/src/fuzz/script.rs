//! An input as HTTP requests, and a router called with them in this process.
//!
//! Requests are split at each zero byte. One is `METHOD URI`, lines of `name: value`, an empty line and a body.

use std::time::Duration;

use a2a_ledger::{Ledger, replay::Replay};
use axum::{Router, body::Body};
use bytes::Bytes;
use futures::StreamExt;
use http::{HeaderName, HeaderValue, Request, Response};
use tokio::time::timeout;
use tower_service::Service;

use crate::{settle::in_time, world::sleep};

const MOST_REQUESTS: usize = 8;

/// The requests that a server would pass on, with `defaults` for the headers that they lack.
///
/// Each of `names` is replaced by its value, since no mutation would hit on an id or a token.
pub fn requests(input: &[u8], names: &[(&str, String)], defaults: &[(&'static str, &str)]) -> Vec<Request<Bytes>> {
    let parse = |bytes: &[u8]| {
        let bytes = names.iter().fold(bytes.to_vec(), |bytes, (name, value)| replace(&bytes, name, value));
        let end = bytes.windows(2).position(|pair| pair == b"\n\n").unwrap_or(bytes.len());
        let mut lines = bytes[..end].split(|byte| *byte == b'\n');
        let (method, uri) = str::from_utf8(lines.next()?).ok()?.split_once(' ')?;
        let body = Bytes::copy_from_slice(bytes.get(end + 2..).unwrap_or_default());
        let mut request = Request::builder().method(method).uri(uri).body(body).ok()?;
        for line in lines {
            let (name, value) = line.split_at(line.iter().position(|byte| *byte == b':')?);
            let value = HeaderValue::from_bytes(value[1..].trim_ascii()).ok()?;
            request.headers_mut().append(HeaderName::from_bytes(name).ok()?, value);
        }
        for (name, value) in defaults {
            request.headers_mut().entry(*name).or_insert(value.parse().expect("a default is valid"));
        }
        Some(request)
    };
    input.split(|byte| *byte == 0).take(MOST_REQUESTS).filter_map(parse).collect()
}

fn replace(mut bytes: &[u8], name: &str, value: &str) -> Vec<u8> {
    let mut replaced = Vec::new();
    while let Some(at) = bytes.windows(name.len()).position(|window| window == name.as_bytes()) {
        replaced.extend([&bytes[..at], value.as_bytes()].concat());
        bytes = &bytes[at + name.len()..];
    }
    replaced.extend(bytes);
    replaced
}

pub fn has_in_a_header(request: &Request<Bytes>, text: &str) -> bool {
    request.headers().values().any(|value| String::from_utf8_lossy(value.as_bytes()).contains(text))
}

/// The response, a stream's until it falls silent. Returns once all that the request set going has come to rest.
pub async fn call(router: &Router, request: &Request<Bytes>) -> Response<String> {
    let answer = in_time(router.clone().call(request.clone().map(Body::from))).await;
    let Ok(response) = answer.expect("a request is answered");
    let (head, body) = response.into_parts();
    let mut chunks = body.into_data_stream();
    let mut body = Vec::new();
    while let Ok(Some(chunk)) = timeout(Duration::from_secs(1), chunks.next()).await {
        body.extend(chunk.expect("a body is not cut"));
    }
    sleep(1000).await;
    Response::from_parts(head, String::from_utf8(body).expect("a response is text"))
}

pub fn head(ledger: &Ledger) -> u64 {
    ledger.reader().head().expect("the log is readable")
}

/// The ledger verifies, and each conversation is decided the same again.
pub fn audit(ledger: &Ledger) {
    let reader = ledger.reader();
    reader.verify().expect("the ledger verifies");
    for state in reader.conversations() {
        let records = reader.records(&state.expect("a conversation folds").id).expect("its records are readable");
        assert_eq!(Replay::of(&records).expect("it replays").difference, None);
    }
}
