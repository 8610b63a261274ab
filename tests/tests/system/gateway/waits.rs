//! A refusal, a wait for approval and a doubt, as a caller sees them.

use a2a_ledger::{
    Agent, ContextIds, Fact, Resolve,
    audit::Keys,
    testing::{Fault, Method},
};
use a2a_ledger_tests::{AGENT, Expect, RawAgent, RawReply, Sandbox, impatient};
use serde_json::json;

use super::{Served, asker};
use crate::host::{in_task, message, result, said, state};

const IN_TRIP: &str = "A2A-Ledger-Conversation: trip";

#[tokio::test]
async fn the_guard_and_the_budget_of_a_named_conversation_hold() {
    let sandbox = Sandbox::new();
    let agent = asker().await;
    let served = Served::start(&sandbox, agent.url()).await;
    let trip = served.ledger.conversation("trip").turns(1).open().must().await;
    trip.record(Fact::new("passport", "X1234567").sensitive()).must().await;
    let ana = served.caller("ana").with(IN_TRIP);

    let mut beside = message("m0", "Hello", json!({}));
    beside["metadata"] = json!({"state": "X1234567"});
    for params in [
        message("m1", "My passport is X1234567", json!({})),
        message("m1", "Hello", json!({"contextId": "user-X1234567"})),
        message("m1", "Hello", json!({"referenceTaskIds": ["X1234567"]})),
        beside,
    ] {
        let refusal = ana.open("SendMessage", params).await.json().await["error"].take();
        let text = refusal["message"].as_str().unwrap();
        assert!(refusal["code"] == -32602 && text.contains("passport") && !text.contains("X1234567"), "{refusal}");
    }
    let task = ana.send("m2", "To Lisbon", json!({})).await;
    let held = ana.send("m3", "Berlin", in_task(&task)).await;
    assert_eq!((&held["id"], state(&held)), (&task["id"], "AUTH_REQUIRED"));
    assert_eq!(held["status"]["message"]["metadata"]["a2a-ledger"]["reason"], "turn_budget");
    assert_eq!(ana.error("SendMessage", message("m4", "Go on", in_task(&task))).await, -32004);
    assert_eq!(agent.journal().ran.len(), 1);

    trip.extend(1, Default::default()).must().await;
    assert_eq!(result(&ana.get(&task).await), "From Berlin");
}

#[tokio::test]
async fn an_id_that_the_caller_chose_is_guarded_by_subject_and_counts_as_told_but_the_agents_own_does_not() {
    let sandbox = Sandbox::new();
    let agent = asker().await;
    let served = Served::start(&sandbox, agent.url()).await;
    let trip = served.ledger.conversation("trip").subject("traveller").open().must().await;
    trip.record(Fact::new("passport", "X1234567").sensitive()).must().await;
    let elsewhere = served.caller("ana").with("A2A-Ledger-Subject: traveller");
    assert_eq!(elsewhere.error("SendMessage", message("m1", "Hello", json!({"contextId": "X1234567"}))).await, -32602);
    assert_eq!(agent.journal().ran.len(), 0);

    let ana = served.caller("ana").with(IN_TRIP);
    trip.record(Fact::new("account", "AC998877").on_request(AGENT).sensitive()).must().await;
    ana.send("m2", "To Rome", json!({"contextId": "user-AC998877"})).await;
    let told = projections::told::Told::of(&sandbox.stored("trip"));
    assert_eq!(Vec::from_iter(told.agents.values().flat_map(|it| &it.facts).map(|it| it.name.as_str())), ["account"]);

    let task = ana.send("m3", "To Lisbon", json!({})).await;
    trip.record(Fact::new("code", task["contextId"].as_str().unwrap()).sensitive()).must().await;
    let done = ana.send("m4", "Berlin", json!({"taskId": task["id"], "contextId": task["contextId"]})).await;
    assert_eq!(result(&done), "From Berlin");
}

#[tokio::test]
async fn a_turn_that_waits_for_approval_is_a_task_that_can_be_followed_or_canceled() {
    let sandbox = Sandbox::new();
    let agent = asker().await;
    let served = Served::start(&sandbox, Agent::new(agent.url()).approval(true)).await;
    let ana = served.caller("ana").with(IN_TRIP);
    let mut held = Vec::new();
    for text in ["approved", "denied", "canceled"] {
        held.push(ana.send(text, text, json!({})).await);
    }
    assert!(state(&held[0]) == "AUTH_REQUIRED" && said(&held[0]).contains("approval"), "{held:?}");
    let subscriber = ana.open("SubscribeToTask", json!({"id": held[0]["id"]})).await;
    assert_eq!(agent.journal().ran.len(), 0);

    let trip = served.ledger.get("trip").must().await;
    trip.approve(1).by("ops").must().await;
    trip.deny(2).by("ops").must().await;
    assert_eq!(state(&ana.call("CancelTask", json!({"id": held[2]["id"]})).await), "CANCELED");
    assert_eq!(subscriber.outline().await.last().unwrap(), "statusUpdate INPUT_REQUIRED");
    let asked = ana.get(&held[0]).await;
    assert_eq!(said(&asked), "From where?");
    assert_eq!(ana.send("approved", "approved", json!({})).await["id"], asked["id"]);
    assert_eq!(state(&ana.get(&held[1]).await), "REJECTED");
    assert_eq!(ana.error("SendMessage", message("denied", "denied", json!({}))).await, -32004);
    assert_eq!(agent.journal().ran.len(), 1);
}

#[tokio::test]
async fn a_lost_reply_is_recovered_and_a_doubt_is_shown_as_one() {
    let sandbox = Sandbox::new();
    let agent = asker().await;
    let served = Served::start(&sandbox, impatient(&agent)).await;
    let ana = served.caller("ana").with(IN_TRIP);
    agent.inject(Method::Send, Fault::disconnect().after_running());
    assert_eq!(said(&ana.send("m1", "To Lisbon", json!({})).await), "From where?");

    agent.inject(Method::Send, Fault::disconnect());
    let doubted = ana.send("m2", "To Rome", json!({})).await;
    assert!(state(&doubted) == "INPUT_REQUIRED" && said(&doubted).contains("in doubt"), "{doubted}");
    assert_eq!(ana.error("SendMessage", message("m3", "What?", in_task(&doubted))).await, -32004);
    assert_eq!(ana.error("CancelTask", json!({"id": doubted["id"]})).await, -32002);

    served.ledger.get("trip").must().await.resolve(2, Resolve::Resend).must().await;
    assert_eq!(result(&ana.send("m4", "Berlin", in_task(&doubted)).await), "From Berlin");
    assert!(agent.journal().ran_each_once());
}

#[tokio::test]
async fn an_answer_to_a_task_that_the_agent_has_lost_starts_no_other() {
    let sandbox = Sandbox::new();
    let agent = asker().await;
    let served = Served::start(&sandbox, agent.url()).await;
    let ana = served.caller("ana");
    let task = ana.send("m1", "To Lisbon", json!({})).await;
    agent.forget();
    assert_eq!(ana.error("SendMessage", message("m2", "Berlin", in_task(&task))).await, -32001);
    assert_eq!(agent.journal().ran.len(), 1);
}

#[tokio::test]
async fn an_agent_that_waits_again_without_a_word_does_not_keep_its_caller_waiting() {
    let mut messages = 0;
    let agent = RawAgent::start(move |call| {
        messages += usize::from(call.message().is_some());
        let status =
            json!({"state": "TASK_STATE_INPUT_REQUIRED", "timestamp": format!("2026-01-01T00:00:0{messages}Z")});
        Some(match call.message() {
            Some(_) => {
                RawReply::events([json!({"statusUpdate": {"taskId": "t1", "contextId": "c1", "status": status}})])
            }
            None => RawReply::result(json!({"id": "t1", "contextId": "c1", "status": status})),
        })
    });
    let agent = agent.await;
    let sandbox = Sandbox::new();
    let ana = Served::start(&sandbox, agent.url()).await.caller("ana");
    let task = ana.send("m1", "To Lisbon", json!({})).await;
    for text in ["Berlin", "Tomorrow", "By the window"] {
        assert_eq!(state(&ana.send(text, text, in_task(&task)).await), "INPUT_REQUIRED");
    }
    assert_eq!(agent.sends().len(), 4);
}

#[tokio::test]
async fn a_caller_is_not_given_the_context_that_a_restore_guessed() {
    let (sandbox, restored) = (Sandbox::new(), Sandbox::new());
    let agent = asker().await;
    let served = Served::start(&sandbox, impatient(&agent).context_id(ContextIds::Client)).await;
    served.ledger.conversation("trip").turns(0).open().must().await;
    let held = served.caller("ana").with(IN_TRIP).send("m1", "To Lisbon", json!({})).await;
    served.ledger.reader().backup(restored.ledger(), Keys::With).unwrap();

    let served = Served::start(&restored, impatient(&agent).context_id(ContextIds::Client)).await;
    let shown = served.caller("ana").until(&held, "INPUT_REQUIRED").await;
    assert_eq!(shown["contextId"], held["contextId"]);
}
