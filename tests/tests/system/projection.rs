//! The example of a projection, and the records that it is built from.

#[allow(dead_code, reason = "its `main` is not run here")]
#[path = "../../../engine/examples/projection.rs"]
mod example;

use std::{fs, path::Path};

use a2a_ledger::{End, Ledger, Note, audit::Selection, record::Event};
use a2a_ledger_tests::{Expect, Sandbox, eventually, soon};
use serde_json::{Value, json};

/// Runs the example until it has reached the end of the log, and gives its rows.
async fn catch_up(ledger: &Ledger, path: &Path) -> Vec<Value> {
    let head = ledger.reader().head().unwrap();
    let saved =
        async || serde_json::from_slice::<Value>(&fs::read(path).ok()?).ok().filter(|it| it["position"] == head);
    tokio::select! {
        ended = example::follow(ledger, path) => panic!("it ended: {ended:?}"),
        saved = eventually(saved) => saved["conversations"].as_object().unwrap().values().cloned().collect(),
    }
}

#[tokio::test]
async fn a_projection_that_was_away_forgets_the_conversation_that_was_erased() {
    let sandbox = Sandbox::new();
    let path = sandbox.path().join("projection.json");
    let ledger = sandbox.builder().open().must().await;
    for id in ["first", "second"] {
        let claim = ledger.conversation(id).open().must().await;
        claim.note(Note::new("customer", format!("{id} pipe burst"))).by("desk").reason("a call").must().await;
        claim.end(End::Done).must().await;
    }
    let before = catch_up(&ledger, &path).await;
    assert_eq!(before[0]["actions"][0], json!({"what": "noted: first pipe burst", "by": "desk", "reason": "a call"}));

    let head = ledger.reader().head().unwrap();
    let receipt = ledger.erase(Selection::Conversation("first".into())).by("privacy").must().await;
    soon(ledger.shutdown()).await;
    let ledger = sandbox.builder().open().must().await;

    assert_eq!(catch_up(&ledger, &path).await, before[1..]);
    let told = soon(ledger.events(head).next()).await.unwrap().unwrap();
    assert!(matches!(told.events[..], [Event::Erased { .. }]));
    assert_eq!((told.stream, told.actor()), (receipt.erased[0].stream, Some("privacy")));
}
