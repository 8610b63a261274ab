//! The official Python and JavaScript clients, against a hosted agent that is killed under them.

use a2a_ledger_tests::{Running, external};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::host::process::Killable;

/// `tests/agents/python_client.py` describes what passes between us.
struct Client(Running);

impl Client {
    async fn call(&mut self, method: &str, params: Value) -> Value {
        self.0.write(format!("{}\n", json!({"method": method, "params": params}))).await;
        serde_json::from_str(&self.0.line().await).unwrap()
    }

    /// The events of a send: one for a blocking client, and the stream's for a streaming one.
    async fn send(&mut self, id: &str, text: &str, mut message: Value) -> Value {
        (message["messageId"], message["role"], message["parts"]) =
            (id.into(), "ROLE_USER".into(), json!([{"text": text}]));
        self.call("send", json!({"message": message})).await
    }
}

fn last_state(events: &Value) -> &Value {
    let last = events.as_array().and_then(|events| events.last()).unwrap_or_else(|| panic!("{events}"));
    &last.get("task").unwrap_or(&last["statusUpdate"])["status"]["state"]
}

async fn converse(command: impl Fn() -> Command) {
    for (binding, mode) in
        [("JSONRPC", "stream"), ("JSONRPC", "block"), ("HTTP+JSON", "stream"), ("HTTP+JSON", "block")]
    {
        let mut host = Killable::start("once").await;
        let mut client = Client(Running::start(command().args([&host.url(), binding, mode, "token-of-ana"])));

        let asked = client.send("m1", "Lisbon", json!({})).await;
        assert_eq!(last_state(&asked), "TASK_STATE_INPUT_REQUIRED", "{binding} {mode}");
        let (task, context) = (&asked[0]["task"]["id"], &asked[0]["task"]["contextId"]);

        // The host is killed while one task waits and another runs.
        host.restart(Some("middle")).await;
        client.call("get", json!({"id": task})).await;
        let second = json!({"contextId": context, "referenceTaskIds": [task]});
        tokio::join!(client.send("m2", "Porto", second.clone()), async {
            host.stopped().await;
            host.restart(None).await;
        });
        assert_eq!(last_state(&client.send("m2", "Porto", second).await), "TASK_STATE_FAILED");

        assert_eq!(&client.send("m1", "Lisbon", json!({})).await[0]["task"]["id"], task);
        assert_eq!(last_state(&client.send("m3", "Berlin", json!({"taskId": task})).await), "TASK_STATE_COMPLETED");
        let done = client.call("get", json!({"id": task})).await;
        assert_eq!(done["artifacts"][0]["parts"], json!([{"text": "Lisbon"}, {"text": " from Berlin #1"}]));
        assert_eq!((&done["contextId"], done["history"].as_array().map(Vec::len)), (context, Some(3)));

        let third = client.send("m4", "Faro", json!({"contextId": context})).await[0]["task"]["id"].take();
        if mode == "stream" {
            assert_eq!(last_state(&client.call("subscribe", json!({"id": third})).await), "TASK_STATE_INPUT_REQUIRED");
        }
        assert_eq!(client.call("cancel", json!({"id": third})).await["status"]["state"], "TASK_STATE_CANCELED");
        let page = client.call("list", json!({"contextId": context, "pageSize": 2})).await;
        assert_eq!((&page["tasks"][0]["id"], &page["totalSize"]), (&third, &json!(3)), "{page}");
        let rest = client.call("list", json!({"contextId": context, "pageToken": page["nextPageToken"]})).await;
        assert_eq!(rest["tasks"][0]["status"]["state"], "TASK_STATE_FAILED");

        for (method, id, error) in [("get", &json!("none"), "TaskNotFound"), ("cancel", task, "TaskNotCancelable")] {
            let refusal = client.call(method, json!({"id": id})).await;
            assert!(refusal["error"].as_str().is_some_and(|name| name.contains(error)), "{refusal}");
        }
        assert_eq!(host.ran(), ["m1", "m2", "m3", "m4"]);
    }
}

#[tokio::test]
#[ignore = "needs Python: run tests/external.sh"]
async fn the_python_client_holds_a_conversation_across_a_kill() {
    converse(|| {
        let mut command = Command::new(external("python-v1/bin/python"));
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/agents/python_client.py"));
        command
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Node: run tests/external.sh"]
async fn the_javascript_client_holds_a_conversation_across_a_kill() {
    converse(|| {
        let mut command = Command::new("node");
        command.arg(external("node/js_client.mjs"));
        command
    })
    .await;
}
