//! Spans and metrics, as the binary exports them to a collector on loopback.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use a2a_ledger::testing::{Fault, Gate, Method, Steps, TestAgent, lisbon};
use a2a_ledger_tests::{AGENT, CHAT, Output, Running, Sandbox, eventually, soon};
use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, StatusCode, Uri},
};
use projections::Lookup;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::console::http;

#[derive(Clone)]
struct Collector {
    url: String,
    protocol: &'static str,
    requests: Arc<Mutex<Vec<(Uri, HeaderMap, Bytes)>>>,
}

impl Collector {
    async fn start(protocol: &'static str, status: StatusCode) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let collector =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), protocol, requests: Arc::default() };
        let requests = collector.requests.clone();
        let routes = Router::new().fallback(async move |uri: Uri, headers: HeaderMap, body: Bytes| {
            requests.lock().unwrap().push((uri, headers, body));
            status
        });
        tokio::spawn(axum::serve(listener, routes).into_future());
        collector
    }

    async fn json() -> Self {
        Self::start("http/json", StatusCode::OK).await
    }

    fn spawn(&self, sandbox: &Sandbox, args: &[&str], more: &[(&str, &str)]) -> Running {
        let mut command = sandbox.command(args);
        command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &self.url).env("OTEL_EXPORTER_OTLP_PROTOCOL", self.protocol);
        Running::start(command.envs(more.iter().copied()))
    }

    async fn run(&self, sandbox: &Sandbox, code: i32, args: &[&str]) -> Output {
        self.spawn(sandbox, args, &[]).finish().await.exits(code)
    }

    fn received(&self, path: &str, pointer: &str) -> Vec<Value> {
        let requests = self.requests.lock().unwrap();
        let bodies = requests.iter().filter(|(uri, ..)| uri == path).map(|(.., body)| serde_json::from_slice(body));
        bodies
            .flat_map(|body: Result<Value, _>| body.unwrap().pointer(pointer).unwrap().as_array().unwrap().clone())
            .collect()
    }

    fn spans(&self) -> Vec<Value> {
        self.received("/v1/traces", "/resourceSpans/0/scopeSpans/0/spans")
    }

    /// The points of one metric that have these attributes, from every export.
    fn points(&self, name: &str, labels: &Value) -> Vec<Value> {
        let metrics = self.received("/v1/metrics", "/resourceMetrics/0/scopeMetrics/0/metrics");
        let named = metrics.iter().filter(|metric| metric["name"] == name);
        let lists = named
            .filter_map(|it| ["sum", "gauge", "histogram"].iter().find_map(|kind| it[kind]["dataPoints"].as_array()));
        lists.flatten().filter(|point| attributes(point) == *labels).cloned().collect()
    }

    /// A counter's total, or a histogram's sum, over processes that each exported once.
    fn total(&self, name: &str, labels: Value) -> f64 {
        let value = |point: &Value| point["asInt"].as_str().map(|it| it.parse().unwrap()).or(point["sum"].as_f64());
        self.points(&format!("a2a_ledger_{name}"), &labels).iter().filter_map(value).sum()
    }
}

fn attributes(holder: &Value) -> Value {
    let pairs = holder["attributes"].as_array().unwrap().iter();
    pairs.map(|it| (it["key"].as_str().unwrap(), it["value"].as_object().unwrap().values().next().cloned())).collect()
}

fn traceparents(agent: &TestAgent) -> BTreeSet<String> {
    let journal = agent.journal();
    let calls = journal.calls.iter().filter(|call| call.method != Method::Card);
    calls.map(|call| call.headers["traceparent"].clone()).collect()
}

#[tokio::test]
async fn a_conversation_is_one_trace_across_processes_and_agents_are_given_its_exported_spans() {
    let collector = Collector::json().await;
    let sandbox = Sandbox::new();
    let agent = TestAgent::scripted(lisbon::flights()).start().await.unwrap();
    sandbox.configure_agent(agent.url(), "");
    for text in ["To Lisbon", "Berlin"] {
        collector.run(&sandbox, 0, &["send", CHAT, AGENT, text]).await;
    }
    collector.run(&sandbox, 0, &["send", CHAT, AGENT, "To Porto", "--new"]).await;
    collector.run(&sandbox, 0, &["end", CHAT, "--as", "abandoned"]).await;

    let state = sandbox.stored(CHAT);
    let spans = collector.spans();
    let names = Vec::from_iter(spans.iter().map(|span| span["name"].as_str().unwrap()));
    let turn = "invoke_agent agent";
    assert_eq!(names, ["open_conversation", turn, turn, turn, "end_conversation", "cancel_task agent"]);
    assert!(spans.iter().all(|span| span["traceId"] == state.trace_id()));
    assert!(spans[1..].iter().all(|span| span["parentSpanId"] == spans[0]["spanId"]));

    let clients = spans.iter().filter(|span| span["kind"] == 3);
    let exported = clients.map(|span| format!("00-{}-{}-01", state.trace_id(), span["spanId"].as_str().unwrap()));
    assert_eq!(traceparents(&agent), exported.collect());

    let answer = &state.turns()[1];
    let internal = attributes(&spans[0])["a2a_ledger.conversation.id"].clone();
    let expected = json!({
        "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": AGENT,
        "gen_ai.conversation.id": state.context_of(answer),
        "server.address": "127.0.0.1", "server.port": agent.url().rsplit(':').next(),
        "a2a.method.name": "SendMessage", "a2a.protocol.version": "1.0",
        "a2a.message.id": answer.message_id, "a2a.task.id": answer.task, "a2a.task.state": "completed",
        "a2a_ledger.conversation.id": internal, "a2a_ledger.turn.number": "2",
        "a2a_ledger.turn.state": "completed", "a2a_ledger.turn.attempts": "1",
    });
    assert_eq!(attributes(&spans[2]), expected);
    assert_eq!(sandbox.reader().find(internal.as_str().unwrap()).unwrap().conversations, [state]);

    assert_eq!(collector.total("turns_total", json!({"agent": AGENT, "state": "input_required"})), 2.0);
    assert_eq!(collector.total("conversations_ended_total", json!({"status": "abandoned"})), 1.0);
    assert_eq!(collector.total("conversation_turns", json!({})), 3.0);
    assert_eq!(collector.total("task_input_rounds", json!({"agent": AGENT})), 2.0);
    assert_eq!(collector.total("cancels_total", json!({"agent": AGENT, "result": "confirmed"})), 1.0);
    assert_eq!(collector.total("records_total", json!({})), sandbox.reader().head().unwrap() as f64);
    assert_eq!(collector.points("a2a_ledger_commit_duration_seconds", &json!({})).len(), 4);
}

#[tokio::test]
async fn a_turn_that_a_kill_cut_short_goes_on_in_the_same_trace_and_shows_as_in_doubt_meanwhile() {
    let collector = Collector::json().await;
    let sandbox = Sandbox::new();
    let gate = Gate::new();
    let held = gate.clone();
    let agent = TestAgent::scripted(move |_| Steps::new().complete().unseen_until(&held)).start().await.unwrap();
    sandbox.configure_agent(agent.url(), "settle = '10m'");
    let sending = sandbox.spawn(&["send", CHAT, AGENT, "Pay"]);
    agent.until(|journal| journal.count(Method::Send) == 1).await;
    sending.kill().await;

    let recovering = collector.spawn(&sandbox, &["recover"], &[("OTEL_METRIC_EXPORT_INTERVAL", "50")]);
    let gauge = |name: &str| collector.points(name, &json!({})).last().and_then(|point| point["asDouble"].as_f64());
    let since = eventually(async || gauge("a2a_ledger_oldest_doubt_timestamp_seconds")).await;
    assert_eq!(gauge("a2a_ledger_turns_in_doubt"), Some(1.0));
    assert!(since * 1000.0 >= sandbox.stored(CHAT).opened_at.as_millis() as f64);
    gate.open();
    recovering.finish().await.exits(0);

    assert_eq!(gauge("a2a_ledger_turns_in_doubt"), Some(0.0));
    let [span] = &collector.spans()[..] else { panic!("{:#?}", collector.spans()) };
    assert_eq!(span["traceId"], sandbox.stored(CHAT).trace_id());
    assert_eq!(attributes(span)["a2a_ledger.turn.state"], "completed");
}

#[tokio::test]
async fn tokens_doubts_and_messages_to_ended_tasks_are_counted() {
    let collector = Collector::json().await;
    let sandbox = Sandbox::new();
    let agent = TestAgent::echo().start().await.unwrap();
    sandbox.configure_agent(agent.url(), "settle = '200ms'");
    let task = |state: &str| {
        let usage = json!({"usage": {"input_tokens": 30, "output_tokens": 12}});
        json!({"id": "t", "contextId": "c", "status": {"state": state, "message": "Well?"}, "metadata": usage})
    };
    agent.inject(Method::Send, Fault::results([json!({"task": task("TASK_STATE_INPUT_REQUIRED")})]));
    collector.run(&sandbox, 0, &["send", CHAT, AGENT, "Book"]).await;
    let mut ended = task("TASK_STATE_FAILED");
    ended["history"] = json!([{"messageId": sandbox.stored(CHAT).turns()[0].message_id}]);
    agent.inject(Method::Send, Fault::error(-32001));
    agent.inject(Method::Get, Fault::results([ended]));
    agent.inject(Method::Send, Fault::disconnect());
    collector.run(&sandbox, 3, &["send", CHAT, AGENT, "Yes"]).await;

    let spans = collector.spans();
    let first = attributes(&spans[1]);
    assert_eq!([&first["gen_ai.usage.input_tokens"], &first["gen_ai.usage.output_tokens"]], ["30", "12"]);
    let errors =
        spans.iter().filter(|span| span["status"]["code"] == 2).map(|span| attributes(span)["error.type"].clone());
    assert_eq!(Vec::from_iter(errors), ["rejected", "in_doubt"]);
    assert_eq!(collector.total("tokens_total", json!({"agent": AGENT, "type": "output"})), 12.0);
    assert_eq!(collector.total("turn_tokens", json!({"agent": AGENT})), 42.0);
    assert_eq!(collector.total("messages_to_ended_tasks_total", json!({"agent": AGENT})), 1.0);
    assert_eq!(collector.total("doubts_total", json!({"agent": AGENT})), 1.0);
    assert_eq!(collector.total("escalations_total", json!({"agent": AGENT, "reason": "in_doubt"})), 1.0);
}

#[tokio::test]
async fn nothing_that_a_caller_or_an_agent_wrote_is_exported() {
    let collector = Collector::start("http/protobuf", StatusCode::OK).await;
    let sandbox = Sandbox::new();
    let agent = TestAgent::scripted(|_| Steps::new().ask("canary?")).start().await.unwrap();
    agent.inject(Method::Send, Fault::body(r#"{"error": {"code": -32602, "message": "canary"}}"#));
    sandbox.configure(format!("[agents.one]\nurl = '{0}'\nendpoint = '{0}/rpc?key=canary'", agent.url()));
    collector.run(&sandbox, 0, &["open", "canary", "--subject", "canary", "--by", "canary"]).await;
    collector.run(&sandbox, 0, &["fact", "canary", "canary", "canary-4711", "--sensitive"]).await;
    collector.run(&sandbox, 3, &["send", "canary", "one", "canary-4711"]).await;
    collector.run(&sandbox, 4, &["send", "canary", "one", "canary", "--key", "canary"]).await;
    let key = [("OTEL_EXPORTER_OTLP_HEADERS", "x-key=a%20b")];
    collector.spawn(&sandbox, &["send", "canary", "one", "canary"], &key).finish().await.exits(0);

    let requests = collector.requests.lock().unwrap();
    let holds = |bytes: &[u8]| requests.iter().any(|(.., body)| body.windows(bytes.len()).any(|it| it == bytes));
    assert!(holds(&sandbox.stored("canary").trace().0.to_be_bytes()) && holds(b"a2a_ledger_refused_messages_total"));
    assert!(!holds(b"canary"));
    let (_, headers, _) = requests.last().unwrap();
    assert_eq!([&headers["content-type"], &headers["x-key"]], ["application/x-protobuf", "a b"]);
}

#[tokio::test]
async fn the_sampler_keeps_or_drops_a_whole_conversation() {
    let collector = Collector::json().await;
    let sandbox = Sandbox::new();
    let half = [("OTEL_TRACES_SAMPLER", "parentbased_traceidratio"), ("OTEL_TRACES_SAMPLER_ARG", "0.5")];
    let mut counts = BTreeSet::new();
    // Trace ids are random, so this goes on until it has seen both decisions.
    for number in 0..40 {
        let id = format!("c{number}");
        for args in [&["open", &id][..], &["end", &id, "--as", "abandoned"]] {
            collector.spawn(&sandbox, args, &half).finish().await.exits(0);
        }
        let trace = sandbox.stored(&id).trace_id();
        counts.insert(collector.spans().iter().filter(|span| span["traceId"] == trace).count());
        if counts.len() > 1 {
            break;
        }
    }
    assert_eq!(counts, [0, 2].into());
}

#[tokio::test]
async fn a_failing_collector_or_a_bad_setting_is_a_warning_and_no_more() {
    for (protocol, warning) in [("http/json", "HTTP 500"), ("grpc", "OTEL_EXPORTER_OTLP_PROTOCOL")] {
        let collector = Collector::start(protocol, StatusCode::INTERNAL_SERVER_ERROR).await;
        let output = collector.run(&Sandbox::new(), 0, &["open", CHAT, "--json"]).await;
        assert!(output.json().is_object() && output.stderr.contains(warning), "{output:?}");
    }
}

#[tokio::test]
async fn a_service_that_exports_its_metrics_can_still_be_scraped_for_them() {
    let collector = Collector::json().await;
    let sandbox = Sandbox::new();
    sandbox.configure("");
    let often = [("OTEL_METRIC_EXPORT_INTERVAL", "50")];
    let mut service = collector.spawn(&sandbox, &["serve", "--listen", "127.0.0.1:0", "--json"], &often);
    let said: Value = service.line().await.parse().unwrap();
    let request = |method, path| {
        let request = http().request(method, format!("{}{path}", said["url"].as_str().unwrap()));
        soon(request.bearer_auth(said["token"].as_str().unwrap()).body(r#"{"conversation": "chat"}"#).send())
    };
    assert_eq!(request(reqwest::Method::POST, "/api/v1/open").await.unwrap().status(), 200);

    let exported = eventually(async || collector.points("a2a_ledger_conversations_opened_total", &json!({})).pop());
    assert_eq!(exported.await["asInt"], "1");
    let scraped = request(reqwest::Method::GET, "/metrics").await.unwrap().text().await.unwrap();
    assert!(scraped.contains("a2a_ledger_conversations_opened_total 1\n"), "{scraped}");
}
