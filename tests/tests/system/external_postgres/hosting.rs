//! A hosted agent on several replicas, any of which may be given any request.

use std::sync::{Arc, Mutex};

use a2a_ledger::host::{self, Done, Turn, Worker};
use a2a_ledger_tests::{Cluster, Expect, Sandbox, eventually};
use futures::future::join_all;
use serde_json::json;
use tokio::sync::watch;

use super::schema;
use crate::host::{Caller, Served, in_task, process::Killable, result, said, state};

/// Works on each message until it is let go, and completes with the caller's token.
#[derive(Clone, Default)]
struct Desk {
    /// Each run that is going on has a receiver.
    is_let_go: watch::Sender<bool>,
    ran: Arc<Mutex<Vec<String>>>,
}

impl Worker for Desk {
    async fn work(&self, turn: Turn) -> host::Result<Done> {
        let mut is_let_go = self.is_let_go.subscribe();
        self.ran.lock().unwrap().push(turn.text());
        is_let_go.wait_for(|is_let_go| *is_let_go).await?;
        turn.chunk("result", turn.bearer().map_or("no token", |_| "a token")).await?;
        Ok(turn.complete())
    }
}

impl Desk {
    async fn until_running(&self, runs: usize) {
        eventually(async || (self.is_let_go.receiver_count() == runs).then_some(())).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn any_replica_answers_for_a_task_and_each_runs_the_messages_that_it_takes() {
    let sandbox = Sandbox::at(Cluster::shared().new_ledger());
    let desks = [Desk::default(), Desk::default()];
    let hosts = [Served::start(&sandbox, desks[0].clone()).await, Served::start(&sandbox, desks[1].clone()).await];
    let [here, there] = hosts.each_ref().map(|host| host.caller("ana"));
    let first = here.begin("m1", "first", json!({"contextId": "trip"})).await;
    let second = there.begin("m2", "second", json!({"contextId": "trip"})).await;
    let third = there.begin("m3", "third", json!({"contextId": "trip"})).await;
    desks[0].until_running(1).await;
    desks[1].until_running(2).await;
    assert_eq!(there.begin("m1", "first", json!({})).await["id"], first["id"]);
    assert_eq!(here.call("ListTasks", json!({})).await["totalSize"], 3);

    assert_eq!(state(&here.call("CancelTask", json!({"id": third["id"]})).await), "CANCELED");
    desks[1].until_running(1).await;
    let mut stream = there.open("SubscribeToTask", json!({"id": first["id"]})).await;
    assert_eq!(state(&stream.event().await.unwrap()["task"]), "WORKING");
    desks[0].is_let_go.send_replace(true);
    // The chunk comes once more before these if this replica sees it before the turn's end.
    let outline = stream.outline().await;
    assert_eq!(outline[outline.len() - 2..], [r#"set last [{"text":"a token"}]"#, "statusUpdate COMPLETED"]);

    // The replica that has the context's lease goes, and the other's run is none the worse.
    hosts[0].ledger.shutdown().await;
    assert_eq!(state(&there.get(&second).await), "WORKING");
    desks[1].is_let_go.send_replace(true);
    assert_eq!(result(&there.until(&second, "COMPLETED").await), "a token");
    assert_eq!(desks.each_ref().map(|desk| desk.ran.lock().unwrap().len()), [1, 2]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_message_that_reaches_two_replicas_at_once_runs_once_whatever_contexts_it_names() {
    let sandbox = Sandbox::at(Cluster::shared().new_ledger());
    let desk = Desk::default();
    desk.is_let_go.send_replace(true);
    let hosts = [Served::start(&sandbox, desk.clone()).await, Served::start(&sandbox, desk.clone()).await];
    let [here, there] = hosts.each_ref().map(|host| host.caller("ana"));
    let twice = async |n: usize| {
        let id = format!("m{n}");
        let context = |side: usize| json!({"contextId": format!("{n}-{}", side * (n % 2))});
        let (one, other) = tokio::join!(here.send(&id, &id, context(0)), there.send(&id, &id, context(1)));
        assert_eq!((state(&one), &one), ("COMPLETED", &other));
    };
    join_all((0..20).map(twice)).await;
    assert_eq!(desk.ran.lock().unwrap().len(), 20);
}

/// Two processes that host the same agent. The first stops in the middle of each turn.
async fn doomed_and_sound(mode: &'static str, url: &str) -> (Killable, Killable) {
    let replica = |stop| Killable::on(Sandbox::at(format!("{url}&lease=3")).without_audit(), mode, stop);
    (replica(Some("middle")).await, replica(None).await)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_killed_replicas_turn_fails_visibly_and_unasked() {
    let url = Cluster::shared().new_ledger();
    let sandbox = Sandbox::at(&url);
    let (mut doomed, sound) = doomed_and_sound("once", &url).await;
    let ana = Caller::new(&sound.address(), "ana");
    let waiting = ana.send("m1", "Lisbon", json!({})).await;
    let context = json!({"contextId": waiting["contextId"]});
    let running = Caller::new(&doomed.address(), "ana").begin("m2", "Porto", context).await;
    doomed.stopped().await;
    doomed.kill().await;

    eventually(async || sandbox.reader().busy().ok()?.conversations.is_empty().then_some(())).await;
    let failed = ana.send("m2", "Porto", json!({})).await;
    assert!(failed["id"] == running["id"] && state(&failed) == "FAILED" && said(&failed).contains("stopped"));
    assert_eq!(result(&ana.send("m3", "Berlin", in_task(&waiting)).await), "Lisbon from Berlin #1");
    assert_eq!([doomed.ran(), sound.ran()].concat(), ["m2", "m1", "m3"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_killed_replicas_rerunnable_turn_runs_again_on_one_that_hosts_its_agent() {
    let url = Cluster::shared().new_ledger();
    let sandbox = Sandbox::at(&url);
    let bystander = sandbox.builder().open().must().await;
    let (mut doomed, sound) = doomed_and_sound("rerunnable", &url).await;
    let ana = Caller::new(&sound.address(), "ana");
    let task = ana.send("m1", "Lisbon", json!({})).await;
    Caller::new(&doomed.address(), "ana").begin("m2", "Berlin", in_task(&task)).await;
    doomed.stopped().await;
    assert_eq!(result(&ana.get(&task).await), "Lisbon");
    doomed.kill().await;

    eventually(async || (sound.ran() == ["m1", "m2"]).then_some(())).await;
    assert_eq!(result(&ana.until(&task, "COMPLETED").await), "Lisbon from Berlin #1");
    bystander.shutdown().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_kill_fails_only_the_killed_replicas_turn_in_a_context_whose_lease_another_has() {
    let url = Cluster::shared().new_ledger();
    let sandbox = Sandbox::at(&url);
    let desk = Desk::default();
    let holder = Served::start(&sandbox, desk.clone()).await;
    let ana = holder.caller("ana");
    let kept = ana.begin("m1", "Lisbon", json!({"contextId": "trip"})).await;
    let mut doomed = Killable::on(Sandbox::at(format!("{url}&lease=3")).without_audit(), "once", Some("middle")).await;
    let lost = Caller::new(&doomed.address(), "ana").begin("m2", "Porto", json!({"contextId": "trip"})).await;
    doomed.stopped().await;
    doomed.kill().await;

    ana.until(&lost, "FAILED").await;
    desk.is_let_go.send_replace(true);
    ana.until(&kept, "COMPLETED").await;
    assert_eq!(*desk.ran.lock().unwrap(), ["Lisbon"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_turn_does_not_run_again_on_a_message_that_cannot_be_read() {
    let url = Cluster::shared().new_ledger();
    let sandbox = Sandbox::at(&url).without_audit();
    let (mut doomed, sound) = doomed_and_sound("rerunnable", &url).await;
    let ana = Caller::new(&sound.address(), "ana");
    let task = ana.send("m1", "Lisbon", json!({})).await;
    Caller::new(&doomed.address(), "ana").begin("m2", &"Berlin ".repeat(1000), in_task(&task)).await;
    doomed.stopped().await;
    Cluster::shared().sql(&format!("DELETE FROM {}.contents", schema(&url)));
    doomed.kill().await;

    eventually(async || sandbox.reader().busy().ok()?.conversations.is_empty().then_some(())).await;
    assert_eq!(state(&ana.get(&task).await), "FAILED");
    assert_eq!(sound.ran(), ["m1"]);
}
