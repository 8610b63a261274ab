//! The client against a scripted transport, in virtual time.

mod cards;
mod credentials;
mod failures;
mod probing;
mod reading;
mod round_trips;
mod searching;
mod signatures;
mod streams;
mod writing;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use futures::{FutureExt, StreamExt, future::BoxFuture, stream};
use projections::{
    ContextId, Extras, Failure, FailureKind, MessageId, Part, Reply, Route, TaskId, TaskReport, TaskState, Timestamp,
    Update,
};
use serde_json::{Value, json};

use super::*;

const URL: &str = "http://agent.test:9001";
/// Every exchange takes this long, so that concurrent calls overlap.
const LATENCY: Duration = Duration::from_millis(10);

type Answer = Result<http::Response<Body>, TransportError>;
type Sent = Observed<Result<(Reply, Option<Feed>), Failure>>;

/// A request, as the other side saw it.
#[derive(Clone, Debug)]
struct Seen {
    method: String,
    url: String,
    headers: http::HeaderMap,
    text: String,
    body: Value,
}

impl Seen {
    fn is_card(&self) -> bool {
        self.url.contains("/.well-known/agent-card.json")
    }

    fn rpc(&self) -> &str {
        self.body["method"].as_str().unwrap_or_default()
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }
}

type Script = Box<dyn FnMut(&Seen) -> Answer + Send>;

struct Wire {
    script: Mutex<Script>,
    seen: Mutex<Vec<Seen>>,
}

impl Transport for Wire {
    fn exchange(&self, request: http::Request<Bytes>) -> BoxFuture<'_, Answer> {
        let (head, body) = request.into_parts();
        let seen = Seen {
            method: head.method.to_string(),
            url: head.uri.to_string(),
            headers: head.headers,
            text: String::from_utf8(body.to_vec()).unwrap(),
            body: serde_json::from_slice(&body).unwrap_or_default(),
        };
        let answer = self.script.lock().unwrap()(&seen);
        self.seen.lock().unwrap().push(seen);
        tokio::time::sleep(LATENCY).map(|()| answer).boxed()
    }
}

struct Rig {
    client: Client,
    wire: Arc<Wire>,
}

impl Rig {
    /// `script` answers every request, those for the card included.
    fn raw(agent: impl Into<Agent>, script: impl FnMut(&Seen) -> Answer + Send + 'static) -> Self {
        let wire = Arc::new(Wire { script: Mutex::new(Box::new(script)), seen: Mutex::default() });
        Self { client: Client::new("agent", &agent.into(), Some(wire.clone())).unwrap(), wire }
    }

    fn with(agent: impl Into<Agent>, card: Value, mut script: impl FnMut(&Seen) -> Answer + Send + 'static) -> Self {
        Self::raw(agent, move |seen| if seen.is_card() { http(200, &card) } else { script(seen) })
    }

    /// A streaming agent that speaks 1.0 over JSON-RPC.
    fn new(script: impl FnMut(&Seen) -> Answer + Send + 'static) -> Self {
        Self::with(URL, card("JSONRPC", "1.0"), script)
    }

    fn seen(&self) -> Vec<Seen> {
        self.wire.seen.lock().unwrap().clone()
    }

    fn calls(&self) -> Vec<Seen> {
        self.seen().into_iter().filter(|seen| !seen.is_card()).collect()
    }

    async fn route(&self) -> Result<Route, Failure> {
        self.client.route(&CallContext::default()).await.map(|located| located.route.clone())
    }

    async fn encode(&self, parts: &[Part]) -> Result<EncodedCall, Failure> {
        self.client.encode(
            &self.route().await?,
            &Outgoing {
                message_id: &"m1".into(),
                context: None,
                task: None,
                references: &[],
                parts: parts.iter().collect(),
                extras: &Extras::default(),
                streams: true,
                push: None,
            },
        )
    }

    async fn send_for(&self, call: &CallContext) -> Sent {
        self.client.send(self.encode(&["hello".into()]).await.unwrap(), call, false).await
    }

    async fn send(&self) -> Sent {
        self.send_for(&CallContext::default()).await
    }

    async fn failure(&self) -> Failure {
        self.send().await.value.err().expect("the send should fail")
    }

    /// Sends, and follows the stream to its end.
    async fn reports(&self) -> Vec<TaskReport> {
        let (Reply::Task(first), mut feed) = self.send().await.value.unwrap() else { panic!("not a task") };
        let mut reports = vec![first];
        while let Some(open) = &mut feed
            && let Some(more) = open.next().await
        {
            reports.push(more.value);
        }
        reports
    }

    async fn get(&self) -> Result<TaskReport, ReadError> {
        self.client.get_task(&"t1".into(), &CallContext::default()).await.value
    }
}

fn card(binding: &str, version: &str) -> Value {
    card_at(&format!("{URL}/a2a"), binding, version)
}

fn card_at(url: &str, binding: &str, version: &str) -> Value {
    json!({
        "name": "flights",
        "supportedInterfaces": [{"url": url, "protocolBinding": binding, "protocolVersion": version}],
        "capabilities": {"streaming": true},
    })
}

fn response(
    status: u16,
    media_type: &str,
    body: impl futures::Stream<Item = Result<Bytes, String>> + Send + 'static,
) -> Answer {
    Ok(http::Response::builder().status(status).header("content-type", media_type).body(body.boxed()).unwrap())
}

fn http(status: u16, body: impl ToString) -> Answer {
    response(status, "application/json", stream::iter([Ok(body.to_string().into())]))
}

fn with_header(mut answer: Answer, name: &'static str, value: &str) -> Answer {
    answer.as_mut().unwrap().headers_mut().insert(name, value.parse().unwrap());
    answer
}

fn result(result: Value) -> Answer {
    http(200, json!({"jsonrpc": "2.0", "id": 1, "result": result}))
}

fn error(code: i64) -> Answer {
    http(200, json!({"jsonrpc": "2.0", "id": 1, "error": {"code": code, "message": "no"}}))
}

fn frame(result: Value) -> Result<Bytes, String> {
    Ok(format!("data: {}\n\n", json!({"jsonrpc": "2.0", "id": 1, "result": result})).into())
}

fn events(body: impl futures::Stream<Item = Result<Bytes, String>> + Send + 'static) -> Answer {
    response(200, "text/event-stream; charset=utf-8", body)
}

fn task(state: &str) -> Value {
    json!({"id": "t1", "contextId": "c1", "status": {"state": format!("TASK_STATE_{state}")}})
}

fn status(state: &str) -> Value {
    json!({"statusUpdate": {"taskId": "t1", "contextId": "c1", "status": {"state": format!("TASK_STATE_{state}")}}})
}

fn chunk(text: &str, append: bool) -> Value {
    json!({"artifactUpdate": {"taskId": "t1", "artifact": {"artifactId": "a", "parts": [{"text": text}]}, "append": append}})
}

fn state_of(report: &TaskReport) -> TaskState {
    let mut states = report.updates.iter().filter_map(|update| match update {
        Update::Snapshot { status, .. } | Update::Status(status) => Some(status.state),
        Update::Chunk { .. } => None,
    });
    states.next_back().expect("a status")
}

/// Seeded, so that a failure can be had again.
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(0xA2A);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
