//! A repeat runs nothing, and what may be one is on record.

use a2a_ledger_tests::{Sandbox, soon};
use serde_json::json;

use super::{Served, asker};
use crate::host::{in_task, message, result, state};

#[tokio::test]
async fn the_same_message_id_or_key_gives_the_first_outcome_also_after_a_restart() {
    let sandbox = Sandbox::new();
    let agent = asker().await;
    let served = Served::start(&sandbox, agent.url()).await;
    let keyed = |served: &Served| served.caller("ana").with("Idempotency-Key: \"step-1\"");
    let ana = keyed(&served);
    let (asked, twin) = tokio::join!(ana.send("m1", "To Lisbon", json!({})), ana.send("m1", "To Lisbon", json!({})));
    assert_eq!(asked["id"], twin["id"]);
    let done = served.caller("ana").send("m2", "Berlin", in_task(&asked)).await;

    soon(served.ledger.shutdown()).await;
    let served = Served::start(&sandbox, agent.url()).await;
    let ana = served.caller("ana");
    for repeat in [
        ana.send("m1", "To Lisbon", json!({})).await,
        ana.send("m1", "To Lisbon", json!({"contextId": asked["contextId"]})).await,
        keyed(&served).send("another", "To Lisbon", json!({"metadata": {"try": 2}})).await,
    ] {
        assert_eq!((&repeat["id"], &repeat["status"]["message"]), (&asked["id"], &asked["status"]["message"]));
    }
    assert_eq!(ana.send("m2", "Berlin", in_task(&asked)).await, done);
    assert_eq!(ana.error("SendMessage", message("m1", "To Rome", json!({}))).await, -32602);
    assert_eq!(agent.journal().ran.len(), 2);
}

#[tokio::test]
async fn an_identical_request_under_a_new_id_is_flagged_and_a_finished_task_does_not_run_it_again() {
    let sandbox = Sandbox::new();
    let agent = asker().await;
    let served = Served::start(&sandbox, agent.url()).await;
    let ana = served.caller("ana");
    let first = ana.send("m1", "To Lisbon", json!({})).await;
    let second = ana.send("m2", "To Lisbon", json!({})).await;
    let other = ana.send("m3", "To Rome", json!({})).await;
    let flagged =
        [&first, &second, &other].map(|task| served.shown(task)["turns"][0]["gateway"]["possible_repeat"].take());
    assert_eq!(flagged, [false, true, false]);

    ana.send("m4", "Berlin", in_task(&first)).await;
    let again = ana.send("m5", "Berlin", in_task(&first)).await;
    assert_eq!((state(&again), &*result(&again)), ("COMPLETED", "From Berlin"));
    assert_eq!(served.shown(&first)["anomalies"][0]["kind"], "possible_repeat");
    assert_eq!(ana.error("SendMessage", message("m6", "Oslo", in_task(&first))).await, -32004);
    assert_eq!(agent.journal().ran.len(), 4);
}
