//! Callers are kept apart, and credentials go only where they are meant to.

use a2a_ledger::{Agent, Credentials, testing::Method};
use a2a_ledger_tests::{AGENT, Sandbox, soon};
use serde_json::{Value, json};

use super::{Served, asker};
use crate::host::{Caller, in_task, message, state};

#[tokio::test]
async fn a_caller_reaches_nothing_of_anothers() {
    let sandbox = Sandbox::new();
    let agent = asker().await;
    let served = Served::start(&sandbox, agent.url()).await;
    let named = "A2A-Ledger-Conversation: trip";
    let task = served.caller("ana").with(named).send("m1", "To Lisbon", json!({})).await;

    let bob = served.caller("bob");
    for method in ["GetTask", "CancelTask", "SubscribeToTask"] {
        assert_eq!(bob.error(method, json!({"id": task["id"]})).await, -32001, "{method}");
    }
    assert_eq!(bob.error("SendMessage", message("m2", "Oslo", in_task(&task))).await, -32001);
    for fields in [json!({"contextId": task["contextId"]}), json!({"referenceTaskIds": [task["id"]]})] {
        assert_eq!(bob.error("SendMessage", message("m2", "Oslo", fields)).await, -32602);
    }
    assert_eq!(bob.with(named).error("SendMessage", message("m1", "To Lisbon", json!({}))).await, -32602);
    for params in [json!({}), json!({"contextId": task["contextId"]})] {
        assert_eq!(bob.call("ListTasks", params).await["totalSize"], 0);
    }
    assert_eq!(bob.without("Authorization").open("GetTask", json!({"id": task["id"]})).await.status, 401);
    assert_eq!((agent.journal().ran.len(), served.ledger.reader().conversations().count()), (1, 1));

    assert_ne!(bob.send("m1", "To Lisbon", json!({})).await["id"], task["id"]);
}

#[tokio::test]
async fn a_callers_credentials_are_passed_on_only_when_asked_for_and_never_stored() {
    let sandbox = Sandbox::new();
    let agent = asker().await;
    let served =
        Served::start(&sandbox, Agent::new(agent.url()).credentials(Credentials::of_caller("Authorization"))).await;
    let admitted = served.caller("").without("Authorization").with("A2A-Ledger-Token: token-of-ana");
    assert_eq!(admitted.open("SendMessage", message("m1", "Pay", json!({}))).await.status, 401);

    let task = admitted.with("Authorization: Bearer s3cr3t-of-a-user").send("m1", "Pay", json!({})).await;
    assert_eq!(state(&task), "INPUT_REQUIRED");
    let journal = agent.journal();
    assert_eq!(journal.calls_of(Method::Send).last().unwrap().headers["authorization"], "Bearer s3cr3t-of-a-user");
    soon(served.ledger.shutdown()).await;
    let conversation = sandbox.reader().conversations().next().unwrap().unwrap().id;
    let log = sandbox.json(0, &["log", &conversation, "--reveal"]).await.to_string();
    assert!(log.contains("From where?") && !log.contains("s3cr3t") && !log.contains("token-of"));
}

#[tokio::test]
async fn serve_needs_tokens_unless_it_is_anonymous_on_loopback() {
    let sandbox = Sandbox::new();
    let agent = asker().await;
    sandbox.configure_agent(agent.url(), "");
    let serve = |more: &[&'static str]| [&["serve", "--json", "--listen", "127.0.0.1:0", "--gateway"], more].concat();
    let refused = sandbox.run(&serve(&["127.0.0.1:0"])).await.exits(2);
    assert!(refused.stdout.contains("A2A_LEDGER_CLIENT_TOKEN"), "{refused:?}");
    sandbox.run(&serve(&["0.0.0.0:0", "--anonymous"])).await.exits(2);

    let mut service = sandbox.spawn(&serve(&["127.0.0.1:0", "--anonymous"]));
    let said: Value = service.line().await.parse().unwrap();
    let address = said["gateway"].as_str().unwrap().strip_prefix("http://").unwrap();
    let anyone = Caller::new(address, "").without("Authorization").under(&format!("/agents/{AGENT}"));
    let task = anyone.with("A2A-Ledger-Subject: zoë@example.org").send("m1", "To Lisbon", json!({})).await;
    assert_eq!(state(&task), "INPUT_REQUIRED");
    let listed = sandbox.json(0, &["list", "--subject", "zoë@example.org"]).await;
    assert!(listed.to_string().contains("gateway-"), "{listed}");
    service.kill().await;
}
