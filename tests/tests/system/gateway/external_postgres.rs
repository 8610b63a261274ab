//! Two replicas on PostgreSQL, with each request about a task going to the one that did not have the last.

use a2a_ledger::testing::{Gate, Steps, TestAgent};
use a2a_ledger_tests::{Cluster, Sandbox};
use serde_json::json;

use super::Served;
use crate::host::{in_task, message, result, said, state};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run tests/external.sh"]
async fn no_request_needs_a_particular_replica() {
    let sandbox = Sandbox::at(Cluster::shared().new_ledger());
    let gate = Gate::new();
    let held = gate.clone();
    let agent = TestAgent::scripted(move |message| match message.is_answer() {
        false => Steps::new().ask("From where?"),
        true => Steps::new().chunk("result", "From ").wait(&held).chunk("result", message.text()).complete(),
    });
    let agent = agent.start().await.unwrap();
    let replicas = [Served::start(&sandbox, agent.url()).await, Served::start(&sandbox, agent.url()).await];
    let mut in_turn = replicas.iter().cycle();
    let mut next = || in_turn.next().unwrap().caller("ana");

    let (one, other) = (next(), next());
    let (asked, twin) = tokio::join!(one.send("m1", "To Lisbon", json!({})), other.send("m1", "To Lisbon", json!({})));
    assert_eq!((&twin["id"], said(&twin)), (&asked["id"], "From where?"));
    assert_eq!(state(&next().get(&asked).await), "INPUT_REQUIRED");
    let sender = next().open("SendStreamingMessage", message("m2", "Berlin", in_task(&asked))).await;
    let subscriber = next().open("SubscribeToTask", json!({"id": asked["id"]})).await;
    gate.open();
    for stream in [sender, subscriber] {
        assert_eq!(stream.outline().await.last().unwrap(), "statusUpdate COMPLETED");
    }
    for _ in &replicas {
        assert_eq!(result(&next().send("m2", "Berlin", in_task(&asked)).await), "From Berlin");
    }

    let second = next().send("m3", "To Rome", json!({"contextId": asked["contextId"]})).await;
    assert_eq!(state(&next().call("CancelTask", json!({"id": second["id"]})).await), "CANCELED");
    assert_eq!(state(&next().get(&second).await), "CANCELED");
    assert_eq!(next().call("ListTasks", json!({"contextId": asked["contextId"]})).await["totalSize"], 2);
    for replica in &replicas {
        assert_eq!(replica.caller("ben").error("GetTask", json!({"id": asked["id"]})).await, -32001);
    }
    assert_eq!(agent.journal().ran.len(), 3);
}
