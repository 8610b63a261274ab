//! Requests to the gateway, in both versions and bindings.

use axum::Router;
use serde_json::{Value, json};

use super::script::{self, call};
use crate::{agent::Sdk, process::Setup, trip};

const OURS: &str = "the-token-of-our-shop";
/// No sample has it, and the gateway compares only its hash, so no input can come to it.
const THEIRS: &str = "the-token-of-the-neighbour";
const PRIVATE: &str = "what only the neighbour said";

fn headers(authorization: &str) -> [(&'static str, &str); 4] {
    [
        ("host", "gateway"),
        ("a2a-version", "1.0"),
        ("content-type", "application/json"),
        ("authorization", authorization),
    ]
}

async fn ask(router: &Router, request: &str, token: &str) -> Value {
    let request = script::requests(request.as_bytes(), &[], &headers(&format!("Bearer {token}"))).remove(0);
    serde_json::from_str(call(router, &request).await.body()).expect("the answer is JSON")
}

fn send(id: &str, texts: &[&str]) -> String {
    let parts = Vec::from_iter(texts.iter().map(|text| json!({ "text": text })));
    let message = json!({ "messageId": id, "role": "ROLE_USER", "parts": parts });
    format!("POST /agents/hotels/message:send\n\n{}", json!({ "message": message }))
}

/// No request is the server's fault, one that the gateway refuses or that is repeated sends nothing, and none reaches
/// another caller's task or context.
pub fn run(input: &[u8]) {
    let sim = trip::stage(0, Sdk::PythonV1, true);
    let lived = sim.live(Setup::default(), async |ledger| {
        let gateway = ledger.gateway().token(OURS, "us").token(THEIRS, "them");
        let router = gateway.start().expect("the settings are valid").router();
        let theirs = ask(&router, &send("first", &["Three nights", PRIVATE]), THEIRS).await["task"].take();
        let waiting = ask(&router, &send("first", &["Three nights"]), OURS).await["task"].take();
        let ended = ask(&router, &send("second", &["Hello"]), OURS).await["task"].take();
        let page = ask(&router, "GET /agents/hotels/tasks?pageSize=1", OURS).await["nextPageToken"].take();
        let names = [
            ("@theirs", &theirs["id"]),
            ("@foreign", &theirs["contextId"]),
            ("@waiting", &waiting["id"]),
            ("@ended", &ended["id"]),
            ("@context", &ended["contextId"]),
            ("@page", &page),
        ];
        let names = names.map(|(name, value)| (name, value.as_str().expect("the gateway gave it").to_owned()));
        let read_theirs = format!("GET /agents/hotels/tasks/{}", names[0].1);
        let theirs = ask(&router, &read_theirs, THEIRS).await;

        let sent = || sim.world().sent.len();
        let sent_in_setup = sent();
        for request in script::requests(input, &names, &headers(&format!("Bearer {OURS}"))) {
            let before = sent();
            let response = call(&router, &request).await;
            let after = sent();
            let body = response.body();
            let error = serde_json::from_str::<Value>(body).unwrap_or_default()["error"].clone();
            assert!(!response.status().is_server_error() && error["code"] != -32603, "{response:?}");
            let was_taken = (response.status().is_success() && error.is_null()) || body.contains("The agent refused");
            assert!(was_taken || after == before, "a message left: {response:?}");
            assert!(!body.contains(PRIVATE) || String::from_utf8_lossy(input).contains("neighbour"), "{response:?}");
            call(&router, &request).await;
            assert_eq!(sent(), after, "a repeat sent something");
        }
        for sent in sim.world().sent[sent_in_setup..].iter().filter(|sent| sent.agent == 1) {
            let mut ids = sent.message.task.iter().chain(&sent.message.context).chain(&sent.message.references);
            assert!(!ids.any(|id| *id == names[0].1 || *id == names[1].1), "a message named what is another caller's");
        }
        assert_eq!(ask(&router, &read_theirs, THEIRS).await, theirs, "another caller's task has changed");
        script::audit(ledger);
    });
    lived.expect("the process lives");
}

/// The hosted agent's samples, and then what only the gateway reads.
pub fn samples() -> Vec<Vec<u8>> {
    let under_an_agent = |sample: Vec<u8>| {
        let requests = String::from_utf8(sample).expect("a sample is text");
        requests.replace("GET /", "GET /agents/hotels/").replace("POST /", "POST /agents/hotels/").into_bytes()
    };
    let with = |headers: &str, id: &str, field: &str, value: &str| {
        let message = json!({ "messageId": id, "role": "ROLE_USER", "parts": [{ "text": "Hello" }], field: value });
        let params = json!({ "message": message, "metadata": { "step": 1 } });
        let call = json!({ "jsonrpc": "2.0", "id": "1", "method": "SendMessage", "params": params });
        format!("POST /agents/hotels\n{headers}\n\n{call}")
    };
    let named = "a2a-ledger-conversation: trip-7\na2a-ledger-subject: Adé\nidempotency-key: \"outbound\"";
    let baggage = "baggage: a=b;c, a2a-ledger-conversation = trip%2D7;x=y\nbaggage: a2a-ledger-subject=Ad%C3%A9";
    let own_token = format!("a2a-ledger-token: {OURS}\nauthorization: Basic YTpi\na2a-extensions: urn:x, urn:y");
    let sequential = "a2a-ledger-sequential: true\na2a-ledger-conversation: trip-8";
    let in_sequence = |id, text| send(id, &[text]).replacen('\n', &format!("\n{sequential}\n"), 1);
    let samples = [
        [in_sequence("h", "Three nights"), in_sequence("i", "150 euros")],
        [with(named, "a", "contextId", "new"), with(baggage, "b", "contextId", "new")],
        [with(&own_token, "c", "contextId", "@context"), with(named, "d", "taskId", "@waiting")],
        [with(baggage, "e", "contextId", "@foreign"), with("authorization: Bearer no", "f", "taskId", "@waiting")],
        [with("x-a2a-extensions: urn:x", "g", "taskId", "ledger-turn-first"), send("third", &["Hello"])],
        [
            "GET /agents/flights/.well-known/agent-card.json\nx-forwarded-proto: https".to_owned(),
            "GET /agents/nob%C3%B6dy/tasks?contextId=@foreign".to_owned(),
        ],
    ];
    let own = samples.map(|requests| requests.join("\0").into_bytes());
    super::hosted::samples().into_iter().map(under_an_agent).chain(own).collect()
}
