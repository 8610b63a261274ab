//! Finding things in a ledger.

use a2a_ledger::{
    Status,
    testing::{Fault, Gate, Method, Steps, TestAgent},
};
use a2a_ledger_tests::{AGENT, Sandbox, lose_second_key, soon, trip, wait_out};
use projections::Lookup;
use serde_json::{Value, json};

use super::session::Session;

async fn listed(sandbox: &Sandbox, flags: &[&str]) -> (Vec<Value>, Value) {
    let page = sandbox.json(0, &[&["list"], flags].concat()).await;
    let ids = page["conversations"].as_array().unwrap().iter().map(|brief| brief["conversation"].clone());
    (ids.collect(), page["next"].clone())
}

#[tokio::test]
async fn list_filters_and_pages_and_the_inbox_starts_with_the_oldest_item() {
    let (mut session, _flights, _hotels) = Session::in_lisbon("").await;
    for line in ["open a", "send b hotels Room", "send a flights Seat", "open c", "end c --as done"] {
        session.run(line).await.exits(0);
    }
    let sandbox = &session.sandbox;
    assert_eq!(listed(sandbox, &["--status", "OPEN"]).await.0, ["b", "a"]);
    assert_eq!(listed(sandbox, &["--state", "done,expired"]).await.0, ["c"]);
    assert_eq!(listed(sandbox, &["--agent", "flights", "--since", "1h"]).await.0, ["a"]);
    assert!(listed(sandbox, &["--until", "2020-01-01"]).await.0.is_empty());

    let (first, next) = listed(sandbox, &["--limit", "2"]).await;
    assert_eq!(first, ["c", "b"]);
    assert_eq!(listed(sandbox, &["--page", &next.to_string()]).await, (vec!["a".into()], Value::Null));

    let inbox = &sandbox.json(0, &["inbox"]).await["inbox"];
    assert_eq!([&inbox[0]["conversation"], &inbox[1]["conversation"]], ["b", "a"]);
}

#[tokio::test]
async fn the_command_in_the_inbox_settles_its_item_as_printed() {
    let (mut session, _flights, _hotels) = Session::in_lisbon("").await;
    session.run("send \"it's a $trip\" hotels Room --ledger 'other ledger'").await.exits(0);
    let inbox = session.run("inbox --json --ledger 'other ledger'").await.json();
    let command = inbox["inbox"][0]["commands"][0]["command"].as_str().unwrap();
    session.run(command.strip_prefix("a2a-ledger ").unwrap()).await.exits(0);
    assert_eq!(session.run("inbox --json --ledger 'other ledger'").await.json()["total"], 0);
}

#[tokio::test]
async fn any_id_leads_to_its_conversation_and_any_record_to_its_state() {
    let (session, _flights, _hotels) = Session::in_lisbon("").await;
    let sandbox = &session.sandbox;
    trip::play(sandbox).await;
    let shown = sandbox.json(0, &["show", trip::ID]).await;
    let turn = &shown["turns"][2];
    for (kind, id) in [
        ("conversation", &shown["conversation"]),
        ("trace", &shown["trace_id"]),
        ("context", &turn["context_id"]),
        ("task", &turn["task_id"]),
        ("message", &turn["message_id"]),
    ] {
        let found = &sandbox.json(0, &["find", &format!(" {id} ")]).await["conversations"][0];
        assert_eq!([&found["conversation"], &found["match"]["kind"]], [trip::ID, kind]);
    }

    let log = sandbox.json(0, &["log", trip::ID, "--wire"]).await;
    let first_send = log["records"].as_array().unwrap().iter().find(|record| record["wire"][0]["direction"] == "sent");
    let then = sandbox.json(0, &["show", trip::ID, "--at", &first_send.unwrap()["seq"].to_string()]).await;
    assert_eq!([&then["status"], &then["turns"][0]["state"]], ["open", "working"]);
    assert!(!sandbox.json(0, &["log", trip::ID]).await.to_string().contains("\"wire\""));
}

#[tokio::test]
async fn following_gives_each_record_once_across_writers_and_a_crash() {
    let (session, flights, _hotels) = Session::in_lisbon("").await;
    let sandbox = &session.sandbox;
    let gate = Gate::new();
    flights.inject(Method::Send, Fault::hang(&gate).after_running());
    let sender = sandbox.spawn(&["send", "trip", "flights", "To Lisbon"]);
    soon(gate.reached(1)).await;
    sender.kill().await;

    let mut follower = sandbox.spawn(&["log", "trip", "--follow", "--json"]);
    let mut lines = vec![follower.line().await];
    for command in [&["open", "other"][..], &["recover"], &["end", "trip", "--as", "abandoned"]] {
        sandbox.json(0, command).await;
    }
    let log = sandbox.json(0, &["log", "trip"]).await;
    let records = log["records"].as_array().unwrap();
    while lines.len() < records.len() {
        lines.push(follower.line().await);
    }
    assert_eq!(&lines.iter().map(|line| line.parse::<Value>().unwrap()).collect::<Vec<_>>(), records);
}

#[tokio::test]
async fn an_unreadable_conversation_is_named_and_hides_no_other() {
    let agent = TestAgent::scripted(|_| Steps::new().ask("From where?")).start().await.unwrap();
    let sandbox = Sandbox::unaudited();
    sandbox.configure_agent(agent.url(), "");
    for id in ["a", "b", "c"] {
        sandbox.json(0, &["open", id, "--subject", "ada"]).await;
        sandbox.json(0, &["fact", id, "city", "Berlin", "--share", AGENT]).await;
        sandbox.json(0, &["send", id, AGENT, "To Lisbon"]).await;
    }
    // One conversation's own id is a task id in another.
    let shared = sandbox.stored("b").turns()[0].task.clone().unwrap();
    sandbox.json(0, &["open", &shared]).await;
    lose_second_key(&sandbox.ledger());

    for (command, field, rest) in [
        ("list", "/conversations/2/conversation", json!("a")),
        ("inbox", "/inbox/1/conversation", json!("c")),
        ("who-knows --fact city", "/disclosures/1/conversation", json!("c")),
        ("who-knows --subject ada", "/disclosures/1/conversation", json!("c")),
        (&format!("find {shared}"), "/conversations/0/conversation", json!(shared)),
    ] {
        let command = Vec::from_iter(command.split(' '));
        let printed = sandbox.json(1, &command).await;
        assert_eq!(printed.pointer(field), Some(&rest), "{printed}");
        assert_eq!(json!([printed["unreadable"][0]["stream"], printed["error"]["reason"]]), json!([2, "missing_key"]));
        let text = sandbox.run(&command).await.exits(1);
        assert!(!text.stdout.is_empty() && text.stderr.contains("Conversation #2 cannot be read"), "{text:?}");
    }
    // The sums have it, and it need not be read for them.
    assert_eq!(sandbox.json(0, &["stats"]).await["conversations"], 4);
    let (first, next) = listed(&sandbox, &["--limit", "2"]).await;
    let second = sandbox.json(1, &["list", "--limit", "1", "--page", &next.to_string()]).await;
    let (third, _) = listed(&sandbox, &["--page", &second["next"].to_string()]).await;
    assert_eq!(json!([first, second["conversations"], third]), json!([[shared, "c"], [], ["a"]]));
}

#[tokio::test]
async fn an_unreadable_conversation_keeps_no_other_from_being_recovered() {
    let sandbox = Sandbox::unaudited();
    for id in ["a", "b", "c"] {
        sandbox.json(0, &["open", id, "--deadline", "5s"]).await;
    }
    wait_out(sandbox.stored("c").deadline).await;
    lose_second_key(&sandbox.ledger());

    let foreseen = sandbox.json(1, &["recover", "--dry-run"]).await;
    assert_eq!(json!([foreseen["expired"], foreseen["unreadable"][0]["stream"]]), json!([["a", "c"], 2]));
    assert_eq!(sandbox.json(1, &["recover"]).await["error"]["reason"], "missing_key");
    assert_eq!(["a", "c"].map(|id| sandbox.stored(id).status), [Status::Expired; 2]);
}
