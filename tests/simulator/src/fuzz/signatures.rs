//! Signed agent cards, and the keys that they are checked with.

use std::sync::{Arc, LazyLock};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use bytes::Bytes;
use futures::{FutureExt, StreamExt, future::BoxFuture, stream};
use http::{Request, Response};
use serde_json::{Value, json};
use wire::{Agent, Body, CallContext, Client, Transport, TransportError};

const URL: &str = "http://agent.test:9001";

/// The cards that the Python SDKs signed, each with its `key`.
static SIGNED: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let lines = include_str!("../../../../engine/wire/src/tests/signed_cards.jsonl").lines();
    lines.map(|line| line.parse().expect("each line is JSON")).collect()
});

/// An agent that has nothing but this card.
struct Card(Bytes);

impl Transport for Card {
    fn exchange(&self, request: Request<Bytes>) -> BoxFuture<'_, Result<Response<Body>, TransportError>> {
        let status = if request.uri().path().contains(".well-known") { 200 } else { 404 };
        let response = Response::builder().status(status).body(stream::iter([Ok(self.0.clone())]).boxed());
        async { Ok(response.expect("the head is valid")) }.boxed()
    }
}

/// The card that the client would go by, and its endpoint.
fn accepted(card: &str, key: &str) -> Option<(Value, String)> {
    let transport = Arc::new(Card(card.to_owned().into()));
    let client = Client::new("bank", &Agent::new(URL).card_key(key), Some(transport)).ok()?;
    let located = super::block_on(client.route(&CallContext::default())).ok()?;
    Some((located.card.clone(), located.route.endpoint.clone()))
}

/// The first byte picks a signer. The rest is a card, a JWS header and perhaps another key, split at zero bytes. The
/// header is encoded in place of `@header`, since no mutation would get through base64.
///
/// No card passes under the signer's key unless it says what the signer said.
pub fn run(input: &[u8]) {
    let Some((&choice, rest)) = input.split_first() else { return };
    let signed = &SIGNED[usize::from(choice) % SIGNED.len()];
    let mut fields = rest.split(|byte| *byte == 0).map(String::from_utf8_lossy);
    let card = fields.next().unwrap_or_default();
    let card = card.replace("@header", &URL_SAFE_NO_PAD.encode(&*fields.next().unwrap_or_default()));
    if let Some(other_key) = fields.next() {
        accepted(&card, &other_key);
    } else if let Some((card, endpoint)) = accepted(&card, key_of(signed)) {
        for field in ["/name", "/description", "/version", "/skills/0/name", "/capabilities/extensions/0/uri"] {
            assert_eq!(card.pointer(field), signed["card"].pointer(field));
        }
        assert_eq!(endpoint.trim_end_matches('/'), URL);
    }
}

fn key_of(signed: &Value) -> &str {
    signed["key"].as_str().expect("a key is text")
}

pub fn samples() -> Vec<Vec<u8>> {
    let jwks = json!({ "keys": [{ "kty": "OKP", "crv": "Ed25519", "x": URL_SAFE_NO_PAD.encode([9; 32]) }] });
    let samples = SIGNED.iter().zip('\0'..).flat_map(|(signed, choice)| {
        let card = signed["card"].to_string();
        assert!(accepted(&card, key_of(signed)).is_some(), "a sample must pass, or its mutations show nothing");
        let protected = signed["card"]["signatures"][0]["protected"].as_str().expect("it is signed");
        let header = URL_SAFE_NO_PAD.decode(protected).expect("it is base64");
        let sample = format!("{choice}{}\0{}", card.replace(protected, "@header"), String::from_utf8_lossy(&header));
        [format!("{sample}\0{}", key_of(signed)), format!("{sample}\0{jwks}"), sample.clone(), sample]
    });
    samples.map(String::into_bytes).collect()
}
