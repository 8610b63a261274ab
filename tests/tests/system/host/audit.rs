//! The operator's commands, on hosted tasks.

use a2a_ledger::{
    End, Error,
    audit::{Bundle, Obstacle, Selection},
};

use super::*;

#[tokio::test]
async fn show_verify_export_and_erase_cover_hosted_tasks() {
    let sandbox = Sandbox::new();
    let served = Served::start(&sandbox, asker).await;
    let ana = served.caller("ana");
    let bo = served.caller("bo");
    let done = ana.send("m2", "Berlin", in_task(&ana.send("m1", "Lisbon", json!({})).await)).await;
    let waiting = ana.send("m3", "Porto", json!({"contextId": done["contextId"]})).await;
    let his = bo.send("m1", "Faro", json!({})).await;
    let id = &served.conversation_of(&done);

    let story = sandbox.run(&["show", id]).await.exits(0).stdout;
    for told in ["agent, hosted for ana", "New task for agent", "From where?", "Lisbon from Berlin", "Task completed"] {
        assert!(story.contains(told), "{told} is not in:\n{story}");
    }
    let shown = sandbox.json(0, &["show", id]).await["hosted"].take();
    assert_eq!(
        json!([shown["caller"], shown["tasks"][0]["id"], shown["tasks"][1]["state"]]),
        json!(["ana", done["id"], "input_required"])
    );
    for command in [&["find", "m3"][..], &["list", "--agent", "agent"]] {
        assert!(sandbox.run(command).await.exits(0).stdout.contains(id));
    }
    sandbox.json(0, &["report", id, "--out", "report.html"]).await;
    assert!(std::fs::read_to_string(sandbox.path().join("report.html")).unwrap().contains("Lisbon from Berlin"));
    let stats = sandbox.json(0, &["stats"]).await;
    let hosted = &stats["hosted"]["agent"];
    assert_eq!(
        json!([
            stats["conversations"],
            hosted["contexts"],
            hosted["messages"],
            hosted["tasks"]["input_required"]["count"]
        ]),
        json!([0, 2, 4, 2])
    );
    assert_eq!(sandbox.json(0, &["who-knows", "--subject", "ana"]).await["agents"], json!(["agent"]));
    assert!(sandbox.run(&["told", id]).await.exits(0).stdout.contains("context of the hosted agent"));
    assert_eq!(sandbox.json(0, &["verify"]).await["conversations"], 2);
    sandbox.json(0, &["export", "--subject", "ana", "--out", "ana.jsonl"]).await;
    let bundle = Bundle::open(sandbox.path().join("ana.jsonl")).unwrap();
    assert_eq!(Vec::from_iter(bundle.conversations().iter().map(|it| it.state.clone())), [Some(sandbox.stored(id))]);

    served.ledger.shutdown().await;
    sandbox.configure("");
    sandbox.json(0, &["reindex"]).await;
    sandbox.json(0, &["end", id, "--as", "abandoned"]).await;
    assert_eq!(sandbox.json(0, &["erase", "--subject", "ana", "--yes"]).await["erased"][0]["conversation"], **id);
    assert_eq!(sandbox.json(0, &["verify"]).await["erased"], 1);

    let served = Served::start(&sandbox, asker).await;
    let ana = served.caller("ana");
    assert_eq!(ana.error("GetTask", json!({"id": waiting["id"]})).await, -32001);
    assert_eq!(ana.error("SendMessage", message("m1", "Lisbon", json!({}))).await, -32004);
    assert_eq!(ana.call("ListTasks", json!({})).await["totalSize"], 0);
    assert_eq!(served.caller("bo").call("ListTasks", json!({"includeArtifacts": true})).await["tasks"], json!([his]));
}

#[tokio::test]
async fn a_running_host_lets_a_context_be_ended_and_erased_and_not_be_used_as_a_conversation() {
    let sandbox = Sandbox::new();
    let ledger = sandbox.builder().agent("other", "http://127.0.0.1:9").open().must().await;
    let served = Served::on(ledger.clone(), "agent", async |_: Turn| std::future::pending().await, |host| host).await;
    let ana = served.caller("ana");
    let task = ana.begin("m1", "Lisbon", json!({})).await;
    let id = served.conversation_of(&task);
    let erase = || ledger.erase(Selection::Conversation(id.clone())).must();

    assert_eq!(erase().await.kept[0].reason, Obstacle::Open);
    assert!(matches!(ledger.conversation(&id).open().await, Err(Error::Invalid(_))));
    let context = ledger.get(&id).must().await;
    ledger.pause("other").unwrap();
    context.send("other", "Hello").refused("hosted").await;
    context.end(End::Done).refused("still_open").await;
    assert_eq!(state(&ana.get(&task).await), "WORKING");

    context.end(End::Abandoned).must().await;
    assert_eq!(state(&ana.get(&task).await), "CANCELED");
    assert_eq!(erase().await.erased.len(), 1);
    assert_eq!(ana.error("GetTask", json!({"id": task["id"]})).await, -32001);
}
