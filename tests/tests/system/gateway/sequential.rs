//! A caller that cannot name a task.

use a2a_ledger::Agent;
use a2a_ledger_tests::{Expect, Sandbox, soon};
use serde_json::json;

use super::{Served, asker};
use crate::host::{message, result, state};

const NAMED: &str = "A2A-Ledger-Conversation: trip";
const SEQUENTIAL: &str = "A2A-Ledger-Sequential: true";

#[tokio::test]
async fn a_message_with_no_ids_is_an_answer_only_from_a_sequential_caller_and_also_after_a_restart() {
    let sandbox = Sandbox::new();
    let agent = asker().await;
    let served = Served::start(&sandbox, agent.url()).await;
    let ana = served.caller("ana");
    assert_eq!(ana.with(SEQUENTIAL).error("SendMessage", message("m0", "To Rome", json!({}))).await, -32600);
    let asked = ana.with(NAMED).with(SEQUENTIAL).send("m1", "To Lisbon", json!({})).await;
    let plain = ana.with(NAMED).send("m2", "To Rome", json!({})).await;
    assert_eq!(state(&plain), "INPUT_REQUIRED");

    soon(served.ledger.shutdown()).await;
    let served = Served::start(&sandbox, agent.url()).await;
    let ana = served.caller("ana").with("baggage: a2a-ledger-conversation=trip,a2a-ledger-sequential=true");
    for id in ["m3", "m3", "m4"] {
        let done = ana.send(id, "Berlin", json!({})).await;
        assert_eq!((&done["id"], &*result(&done)), (&asked["id"], "From Berlin"));
    }
    assert_eq!(served.shown(&asked)["turns"][2]["gateway"]["taken_as_answer_to"], 1);
    assert_eq!(agent.journal().ran.len(), 3);
}

#[tokio::test]
async fn a_question_that_came_while_the_caller_was_away_takes_no_new_request_for_its_answer() {
    let sandbox = Sandbox::new();
    let agent = asker().await;
    let served = Served::start(&sandbox, Agent::new(agent.url()).approval(true)).await;
    let ana = served.caller("ana").with(NAMED).with(SEQUENTIAL);
    assert_eq!(state(&ana.send("m1", "Pay Ann", json!({})).await), "AUTH_REQUIRED");
    assert_eq!(ana.error("SendMessage", message("m2", "Pay Bob", json!({}))).await, -32004);
    let trip = served.ledger.get("trip").must().await;
    trip.approve(1).by("eve").must().await;

    ana.send("m3", "Pay Bob", json!({})).await;
    trip.approve(2).by("eve").must().await;
    assert_eq!(serde_json::to_value(sandbox.stored("trip").view()).unwrap()["turns"][1]["state"], "input_required");
}
