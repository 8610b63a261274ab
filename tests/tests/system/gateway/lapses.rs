//! `erase_after` reaches the conversations that the gateway opens, and their callers carry on.

use std::time::Duration;

use a2a_ledger::{End, LogError};
use a2a_ledger_tests::{AGENT, Expect, Sandbox, eventually};
use serde_json::json;

use super::{Served, asker};
use crate::host::{in_task, message, result, state};

#[tokio::test]
async fn an_idle_conversation_is_erased_and_its_name_and_its_context_go_on() {
    let sandbox = Sandbox::new();
    let agent = asker().await;
    let builder = sandbox.builder().agent(AGENT, agent.url()).erase_after(Duration::from_secs(3));
    let served = Served::with(builder, |gateway| gateway).await;
    served.ledger.conversation("ours").open().must().await;
    let ana = served.caller("ana");
    let named = |name: &str| ana.with(&format!("A2A-Ledger-Conversation: {name}"));
    let waiting = named("waiting").send("m0", "To Oslo", json!({})).await;
    let mut erased = Vec::new();
    let callers = [(named("trip"), json!({})), (served.caller("ana"), json!({"contextId": "mine"}))];
    for (caller, fields) in callers.iter().chain([&(named("ours"), json!({}))]) {
        let asked = caller.send("m1", "To Lisbon", fields.clone()).await;
        erased.push(served.shown(&asked)["conversation"].as_str().unwrap().to_owned());
        caller.send("m2", "Berlin", in_task(&asked)).await;
    }
    for id in &erased[..2] {
        eventually(async || (served.ledger.reader().conversation(id) == Err(LogError::Erased)).then_some(())).await;
    }
    assert!(sandbox.stored("ours").is_open());
    assert_eq!(result(&named("waiting").send("m3", "Bern", in_task(&waiting)).await), "From Bern");

    for ((caller, fields), first) in callers.iter().zip(&erased) {
        let asked = caller.send("m4", "To Rome", fields.clone()).await;
        assert_eq!(served.shown(&asked)["conversation"], format!("{first}~2"));
        assert_eq!(caller.send("m4", "To Rome", fields.clone()).await["id"], asked["id"]);
        assert_eq!(state(&caller.send("m5", "Berlin", in_task(&asked)).await), "COMPLETED");
    }
    assert_eq!(agent.journal().ran.len(), 12);
}

#[tokio::test]
async fn a_message_goes_on_after_an_idle_end_but_not_after_a_persons() {
    let sandbox = Sandbox::new();
    let agent = asker().await;
    let builder = sandbox.builder().agent(AGENT, agent.url()).erase_after(Duration::from_secs(3));
    let served = Served::with(builder, |gateway| gateway).await;
    let ana = served.caller("ana").with("A2A-Ledger-Conversation: trip");
    let asked = ana.send("m1", "To Lisbon", json!({})).await;
    served.ledger.get("trip").must().await.hold(true).must().await;
    ana.send("m2", "Berlin", in_task(&asked)).await;
    sandbox.until("trip", |state| !state.is_open()).await;
    assert_eq!(ana.send("m1", "To Lisbon", json!({})).await["id"], asked["id"]);
    ana.send("m3", "To Rome", json!({"contextId": asked["contextId"]})).await;

    let successor = served.ledger.get("trip~2").must().await;
    successor.hold(true).must().await;
    successor.end(End::Abandoned).must().await;
    assert_eq!(ana.error("SendMessage", message("m4", "To Oslo", json!({}))).await, -32004);
}

#[tokio::test]
async fn a_repeat_runs_nothing_when_its_context_has_gone_on_in_a_successor() {
    let sandbox = Sandbox::new();
    let agent = asker().await;
    let builder = sandbox.builder().agent(AGENT, agent.url()).erase_after(Duration::from_millis(1));
    let served = Served::with(builder, |gateway| gateway).await;
    let named = served.caller("ana").with("A2A-Ledger-Conversation: trip");
    for (caller, context) in [(named, "ours"), (served.caller("ana"), "mine")] {
        let fields = json!({"contextId": context});
        let asked = caller.send("m1", "To Lisbon", fields.clone()).await;
        let first = served.shown(&asked)["conversation"].as_str().unwrap().to_owned();
        served.ledger.get(first.as_str()).must().await.hold(true).must().await;
        caller.send("m2", "Berlin", in_task(&asked)).await;
        sandbox.until(&first, |state| !state.is_open()).await;
        caller.send("m3", "To Rome", fields.clone()).await;
        assert_eq!(caller.send("m1", "To Lisbon", fields).await["id"], asked["id"]);
    }
    assert_eq!(agent.journal().ran.len(), 6);
}

#[tokio::test]
async fn a_conversation_whose_id_only_looks_like_a_successors_takes_no_message() {
    let sandbox = Sandbox::new();
    let agent = asker().await;
    let served = Served::start(&sandbox, agent.url()).await;
    let named = |name: &str| served.caller("ana").with(&format!("A2A-Ledger-Conversation: {name}"));
    let other = named("trip~7").send("m1", "To Lisbon", json!({})).await;
    let asked = named("trip").send("m2", "To Rome", json!({"contextId": other["contextId"]})).await;
    assert_eq!(served.shown(&asked)["conversation"], "trip");
}
