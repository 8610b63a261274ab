//! What goes beside a message: metadata, headers, extensions and accepted media types.

use a2a_ledger::{Agent, Error, Fact, TurnState};
use a2a_ledger_tests::{AGENT, CHAT, Expect, Judge, RawAgent, RawReply, Sandbox};
use projections::Lookup;
use serde_json::json;

use crate::answers::{says, with};

async fn echoing() -> RawAgent {
    let reply = || RawReply::result(json!({"message": with(says("For claims"), ["contextId", ""], json!("c"))}));
    RawAgent::start(move |call| call.message().map(|_| reply())).await
}

#[tokio::test]
async fn they_are_sent_recorded_and_told_and_are_no_secrets() {
    let agent = echoing().await;
    let sandbox = Sandbox::new();
    let settings = "headers = { X-Team = 'claims' }\ncontext_header = 'X-Session'\nextensions = ['urn:a']";
    sandbox.configure_agent(agent.url(), settings);
    let part = json!({"data": {"n": 1}, "metadata": {"origin": "form"}}).to_string();
    let own = ["--metadata", r#"{"user":"u-7"}"#, "--header", "X-Request-Id: r-1", "--extension", "urn:b"];
    let turn =
        sandbox.json(0, &[&["send", CHAT, AGENT, "--part", &part, "--accept", "image/png"], &own[..]].concat()).await;
    sandbox.json(0, &["send", CHAT, AGENT, "Again"]).await;
    let calls = agent.calls();
    sandbox.json(0, &["send", "other", AGENT, "Hello"]).await;

    assert_eq!(turn["text"], "For claims");
    let sends = agent.sends();
    let message = sends[0].message().unwrap();
    assert_eq!(message["parts"], json!([{"data": {"n": 1}, "metadata": {"origin": "form"}}]));
    assert_eq!((&message["metadata"], &message["extensions"]), (&json!({"user": "u-7"}), &json!(["urn:a", "urn:b"])));
    assert_eq!(sends[0].headers["a2a-extensions"], "urn:a,urn:b");
    assert_eq!(sends[0].params["configuration"]["acceptedOutputModes"], json!(["image/png"]));
    assert_eq!(sends[1].params["configuration"]["acceptedOutputModes"], json!(["text/plain", "application/json"]));
    assert_eq!(
        (&sends[0].headers["x-request-id"], sends[1].headers.get("x-request-id")),
        (&"r-1".parse().unwrap(), None)
    );
    let session = &sends[0].headers["x-session"];
    assert!(session.len() >= 33 && sends[2].headers["x-session"] != session);
    assert!(calls.iter().all(|call| call.headers["x-session"] == session && call.headers["x-team"] == "claims"));

    let told = &sandbox.json(0, &["told", CHAT]).await["agents"][AGENT]["turns"][0];
    let headers = json!({"x-team": "claims", "x-request-id": "r-1", "x-session": session.to_str().unwrap()});
    assert_eq!((&told["metadata"], &told["headers"]), (&message["metadata"], &headers));
    assert!(sandbox.run(&["told", CHAT]).await.stdout.contains("u-7"));
}

#[tokio::test]
async fn the_guard_reads_them() {
    let agent = echoing().await;
    let sandbox = Sandbox::new();
    let (ledger, chat) = sandbox.chat(agent.url()).await;
    chat.record(Fact::new("passport", "X7741203").sensitive()).must().await;
    let hello = || chat.send(AGENT, "Hello");
    hello().metadata("traveller", json!({"id": "x7741203"})).refused("sensitive").await;
    hello().header("X-Id", "X7741203").refused("sensitive").await;
    hello().extension("urn:X7741203").refused("sensitive").await;
    hello().header("X-Id", "other").must().await.is(TurnState::Replied);

    let (_ledger, chat) = sandbox.restart(ledger, Agent::new(agent.url()).header("X-Id", "X7741203")).await;
    chat.send(AGENT, "Hello").refused("sensitive").await;
    assert_eq!(agent.sends().len(), 1);
}

#[tokio::test]
async fn a_header_that_is_secret_reserved_or_malformed_is_refused_and_not_recorded() {
    let agent = echoing().await;
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(agent.url()).await;
    let long = "x".repeat(9000);
    for (name, value) in [("Authorization", "a"), ("Host", "a"), ("X-A", "a\r\nX-B: b"), ("X A", "a"), ("X-A", &long)] {
        assert!(matches!(chat.send(AGENT, "Hello").header(name, value).await, Err(Error::Invalid(_))), "{name}");
        assert!(Agent::new(agent.url()).header(name, value).check().await.problem.is_some(), "{name}");
    }
    assert_eq!((sandbox.stored(CHAT).turns().len(), agent.calls().len()), (0, 0));
}
