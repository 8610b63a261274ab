//! Requests to a hosted agent, in both versions and bindings.

use a2a_ledger::host::{self, Done, Turn};
use axum::Router;
use http::request::Parts;
use serde_json::{Value, json};

use super::script::{self, call, head};
use crate::{agent::Sdk, process::Setup, trip};

const HEADERS: [(&str, &str); 3] = [("host", "agent"), ("a2a-version", "1.0"), ("content-type", "application/json")];
const PRIVATE: &str = "what only the neighbour said";

/// Marks a request as the other caller's. No input can.
#[derive(Clone)]
struct Neighbour;

async fn work(turn: Turn) -> host::Result<Done> {
    if turn.text().starts_with("Ask") {
        return Ok(turn.request_input("What else?"));
    }
    let referenced = format!("{:?}", Vec::from_iter(turn.references().iter().map(host::Task::history)));
    for part in turn.parts().iter().cloned().chain([referenced.into()]) {
        turn.chunk("echo", part).await?;
    }
    Ok(turn.complete())
}

async fn ask(router: &Router, request: &str, by: Option<Neighbour>) -> Value {
    let mut request = script::requests(request.as_bytes(), &[], &HEADERS).remove(0);
    by.map(|neighbour| request.extensions_mut().insert(neighbour));
    serde_json::from_str(call(router, &request).await.body()).expect("the answer is JSON")
}

fn send(id: &str, text: &str) -> String {
    let message = json!({ "messageId": id, "contextId": "ours", "role": "ROLE_USER", "parts": [{ "text": text }] });
    format!("POST /message:send\n\n{}", json!({ "message": message }))
}

/// No request is the server's fault, one that is refused or repeated writes nothing, and none reaches another
/// caller's task.
pub fn run(input: &[u8]) {
    let sim = trip::stage(0, Sdk::PythonV1, true);
    let lived = sim.live(Setup::default(), async |ledger| {
        let caller = async |head: Parts| Some(head.extensions.get::<Neighbour>().map_or("us", |_| "them").to_owned());
        let router = ledger.host("echo", work).authenticate(caller).start().expect("the settings are valid").router();
        let theirs = ask(&router, &send("first", &format!("Ask {PRIVATE}")), Some(Neighbour)).await["task"].take();
        let waiting = ask(&router, &send("first", "Ask me"), None).await["task"].take();
        let ended = ask(&router, &send("second", "Hello"), None).await["task"].take();
        let page = ask(&router, "GET /tasks?pageSize=1", None).await["nextPageToken"].take();
        let names =
            [("@theirs", &theirs["id"]), ("@waiting", &waiting["id"]), ("@ended", &ended["id"]), ("@page", &page)];
        let names = names.map(|(name, value)| (name, value.as_str().expect("the agent gave it").to_owned()));

        for request in script::requests(input, &names, &HEADERS) {
            let before = head(ledger);
            let response = call(&router, &request).await;
            let after = head(ledger);
            let error = serde_json::from_str::<Value>(response.body()).unwrap_or_default()["error"].clone();
            assert!(!response.status().is_server_error() && error["code"] != -32603, "{response:?}");
            assert!((response.status().is_success() && error.is_null()) || after == before, "it wrote: {response:?}");
            let quoted = || String::from_utf8_lossy(input).contains("neighbour");
            assert!(!response.body().contains(PRIVATE) || quoted(), "{response:?}");
            call(&router, &request).await;
            assert_eq!(head(ledger), after, "a repeat wrote something");
        }
        let now = ask(&router, &format!("GET /tasks/{}", names[0].1), Some(Neighbour)).await;
        assert_eq!(now, theirs, "another caller's task has changed");
        script::audit(ledger);
    });
    lived.expect("the process lives");
}

pub fn samples() -> Vec<Vec<u8>> {
    let parts = json!([
        { "text": "Hello", "metadata": { "a": [1.5, null] } },
        { "data": { "n": 12_345_678_901_234_567_890_u64 } },
        { "raw": "aGk=", "filename": "hi.txt", "mediaType": "text/plain" },
        { "url": "https://example.org/a" },
    ]);
    let message = |id: &str, field: &str, value: Value| {
        let message = json!({ "messageId": id, "role": 1, "parts": parts, "extensions": ["urn:x"], field: value });
        json!({ "message": message, "configuration": { "returnImmediately": false, "historyLength": 2 } })
    };
    let rpc = |method: &str, params: Value| {
        format!("POST /\n\n{}", json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }))
    };
    let list = "GET /tasks?pageSize=1&pageToken=@page&contextId=ours&includeArtifacts=true&historyLength=1";
    let filter = json!({ "status": "TASK_STATE_COMPLETED", "statusTimestampAfter": "2026-03-01T00:00:00Z" });
    let samples = [
        [rpc("SendMessage", message("a", "taskId", json!("@waiting"))), rpc("GetTask", json!({ "id": "@waiting" }))],
        [rpc("SendStreamingMessage", message("b", "referenceTaskIds", json!(["@ended", "@theirs"]))), list.to_owned()],
        [rpc("SendMessage", message("c", "task_id", json!("@theirs"))), rpc("ListTasks", filter)],
        [rpc("CancelTask", json!({ "id": "@waiting" })), rpc("SubscribeToTask", json!({ "id": "@theirs" }))],
        [format!("POST /message:stream\n\n{}", message("d", "contextId", json!("new"))), send("first", "Again")],
        ["GET /tasks/@waiting:subscribe".to_owned(), "POST /tasks/@theirs:cancel\n\n{}".to_owned()],
        ["GET /tasks/@ended?historyLength=0\naccept: application/a2a+json".to_owned(), "GET /tasks/@theirs".to_owned()],
        [
            "GET /.well-known/agent-card.json\nhost: [::1]:80".to_owned(),
            "GET /tasks?status=6\na2a-version: 0.3".to_owned(),
        ],
    ];
    samples.into_iter().chain(in_version_0_3()).map(|requests| requests.join("\0").into_bytes()).collect()
}

/// Over JSON-RPC its objects have tags, and over REST they are in protobuf's form.
fn in_version_0_3() -> [[String; 2]; 5] {
    let tagged = |id: &str, field: &str, value: Value| {
        let parts = json!([
            { "kind": "text", "text": "Hello", "metadata": { "a": 1 } },
            { "kind": "data", "data": { "n": 1.5 } },
            { "kind": "file", "file": { "bytes": "aGk=", "name": "hi.txt", "mimeType": "text/plain" } },
            { "kind": "file", "file": { "uri": "https://example.org/a" } },
        ]);
        let message = json!({ "kind": "message", "messageId": id, "role": "user", "parts": parts, field: value });
        json!({ "message": message, "configuration": { "blocking": true, "acceptedOutputModes": ["text/plain"] } })
    };
    let rpc = |method: &str, params: Value| {
        let call = json!({ "jsonrpc": "2.0", "id": "1", "method": method, "params": params });
        format!("POST /\na2a-version: 0.3\n\n{call}")
    };
    let rest = |method: &str, id: &str, field: &str, value: &str| {
        let file = json!({ "fileWithBytes": "YUdrPQ==", "mimeType": "text/plain" });
        let content = json!([{ "text": "Hello" }, { "data": { "data": { "n": 1 } } }, { "file": file }]);
        let message = json!({ "messageId": id, "role": "ROLE_USER", "content": content, field: value });
        format!("POST /v1/message:{method}\n\n{}", json!({ "message": message, "configuration": { "blocking": true } }))
    };
    let waiting = json!({ "id": "@waiting", "historyLength": 1 });
    [
        [rpc("message/send", tagged("e", "taskId", json!("@waiting"))), rpc("tasks/get", waiting.clone())],
        [
            rpc("message/stream", tagged("f", "referenceTaskIds", json!(["@ended"]))),
            rpc("tasks/resubscribe", json!({ "id": "@theirs" })),
        ],
        [rpc("tasks/resubscribe", waiting.clone()), rpc("tasks/cancel", waiting)],
        [rest("send", "g", "taskId", "@waiting"), "GET /v1/tasks/@ended?historyLength=1".to_owned()],
        [rest("stream", "h", "contextId", "new"), "POST /v1/tasks/@waiting:cancel\n\n{}".to_owned()],
    ]
}
