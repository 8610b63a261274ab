//! Erasing a person, from the command line and from a running engine.

mod receipts;
mod retention;
mod subjects;

use std::fs;

use a2a_ledger::{
    End, Error, LogError,
    audit::{Obstacle, Selection},
    testing::TestAgent,
};
use a2a_ledger_tests::{AGENT, CHAT, Expect, Sandbox, ledger_files, soon};
use futures::future::join_all;
use projections::Lookup;
use serde_json::json;

fn holds(sandbox: &Sandbox, bytes: &[u8]) -> bool {
    ledger_files(&sandbox.ledger()).values().any(|file| file.windows(bytes.len()).any(|window| window == bytes))
}

#[tokio::test]
async fn an_erased_person_is_unreadable_everywhere_and_the_ledger_still_verifies() {
    let sandbox = Sandbox::new();
    let agent = TestAgent::echo().start().await.unwrap();
    sandbox.finish_conversations(&agent, &["canary", "other"]).await;
    sandbox.json(0, &["checkpoint", "--out", "checkpoint.json"]).await;
    let before = ledger_files(&sandbox.ledger());
    let other = sandbox.json(0, &["log", "other", "--wire"]).await;
    // The first conversation's slot, by the layout in `key_file.rs`.
    let key = &before["keys"][160..192];
    let ran = &agent.journal().ran[0];
    assert!(!holds(&sandbox, b"canary") && !holds(&sandbox, ran.task_id.as_bytes()));

    let dry = sandbox.json(0, &["erase", "--subject", "canary@example.org"]).await;
    assert!(dry["dry_run"] == true && ledger_files(&sandbox.ledger()) == before);
    let receipt = sandbox.json(0, &["erase", "--subject", "canary@example.org", "--yes", "--by", "officer"]).await;
    let erased = &receipt["erased"][0];
    assert_eq!(
        json!([receipt["agents"], erased["conversation"], erased["actor"]]),
        json!([[AGENT], "canary", "officer"])
    );
    assert_eq!((&erased["told"], &erased["told"][0]["tasks"]), (&dry["erased"][0]["told"], &json!([ran.task_id])));

    assert!(!holds(&sandbox, key));
    let verified = sandbox.json(0, &["verify", "--checkpoint", "checkpoint.json"]).await;
    assert_eq!((&verified["conversations"], &verified["erased"]), (&json!(1), &json!(1)));
    assert_eq!(sandbox.json(0, &["log", "other", "--wire"]).await, other);
    assert_eq!(sandbox.json(3, &["open", "canary"]).await["refused"]["reason"], "erased");
    for command in [&["show", "canary"][..], &["export", "canary", "--out", "bundle"]] {
        assert_eq!(sandbox.json(2, command).await["error"]["reason"], "erased");
    }

    let copy = sandbox.path().join("copy");
    fs::create_dir(&copy).unwrap();
    fs::write(copy.join("log.redb"), &before["log.redb"]).unwrap();
    fs::copy(sandbox.ledger().join("keys"), copy.join("keys")).unwrap();
    assert_eq!(sandbox.json(2, &["show", "canary", "--ledger", "copy"]).await["error"]["reason"], "erased");
    sandbox.json(0, &["show", "other", "--ledger", "copy"]).await;
    // It was the key and nothing else that kept the copy shut.
    fs::write(copy.join("keys"), &before["keys"]).unwrap();
    sandbox.json(0, &["show", "canary", "--ledger", "copy"]).await;
}

#[tokio::test]
async fn open_and_held_conversations_are_refused_and_retention_passes_them_over() {
    let sandbox = Sandbox::new();
    let agent = TestAgent::echo().start().await.unwrap();
    sandbox.finish_conversations(&agent, &["held", "old"]).await;
    sandbox.json(0, &["hold", "held"]).await;
    sandbox.json(0, &["open", "open"]).await;
    for id in ["held", "open"] {
        assert_eq!(sandbox.json(3, &["erase", id, "--yes"]).await["refused"]["reason"], id);
    }
    sandbox.json(2, &["erase", "absent", "--yes"]).await;
    sandbox.json(2, &["erase", "--yes"]).await;
    assert_eq!(sandbox.json(0, &["erase", "--older-than", "1d", "--yes"]).await["erased"], json!([]));

    let receipt = sandbox.json(0, &["erase", "--older-than", "0", "--yes"]).await;
    assert_eq!(receipt["erased"][0]["conversation"], "old");
    assert_eq!(receipt["kept"], json!([{"conversation": "held", "reason": "held"}]));
    assert_eq!(sandbox.json(0, &["hold", "held", "--release"]).await["erased"], true);
    assert_eq!(sandbox.json(0, &["erase", "held", "--yes"]).await["erased"][0]["already"], true);
    assert_eq!(sandbox.json(0, &["verify"]).await["erased"], 2);
}

#[tokio::test]
async fn a_receipt_masks_a_sensitive_value() {
    let sandbox = Sandbox::new();
    sandbox.json(0, &["fact", "trip-X1234567", "passport", "X1234567", "--sensitive"]).await;
    for code in [3, 0] {
        let output = sandbox.run(&["erase", "trip-X1234567", "--yes"]).await.exits(code);
        assert!(output.stdout.contains("trip-") && !output.stdout.contains("X1234567"), "{output:?}");
        sandbox.run(&["end", "trip-X1234567", "--as", "done"]).await;
    }
}

#[tokio::test]
async fn following_a_conversation_ends_with_its_erasure() {
    let sandbox = Sandbox::new();
    let agent = TestAgent::echo().start().await.unwrap();
    sandbox.finish_conversations(&agent, &[CHAT]).await;
    let mut follower = sandbox.spawn(&["log", CHAT, "--follow"]);
    follower.line().await;
    sandbox.json(0, &["erase", CHAT, "--yes"]).await;
    assert!(follower.finish().await.exits(2).stderr.contains("erased"));
}

#[tokio::test]
async fn a_live_handle_sees_nothing_once_its_conversation_is_erased() {
    let sandbox = Sandbox::new();
    let agent = TestAgent::echo().start().await.unwrap();
    let (ledger, chat) = sandbox.chat(agent.url()).await;
    let erase = || ledger.erase(Selection::Conversation(CHAT.to_owned())).must();
    chat.send(AGENT, "Hello").must().await;
    assert_eq!(erase().await.kept[0].reason, Obstacle::Open);

    chat.end(End::Done).must().await;
    assert_eq!(erase().await.erased.len(), 1);
    assert_eq!(soon(chat.state()).await.err(), Some(Error::Log(LogError::Erased)));
    assert_eq!(soon(chat.send(AGENT, "Again")).await.err(), Some(Error::Log(LogError::Erased)));
}

#[tokio::test(flavor = "multi_thread")]
async fn holds_that_race_with_erasures_are_honoured_exactly_when_they_succeed() {
    let sandbox = Sandbox::new();
    let ledger = sandbox.builder().open().must().await;
    let chats = join_all((0..40).map(async |n| {
        let chat = ledger.conversation(format!("chat-{n}")).subject("ada").open().must().await;
        chat.end(End::Done).must().await;
        chat
    }));
    let chats = chats.await;

    let erase = || tokio::spawn(ledger.erase(Selection::Subject("ada".to_owned())).into_future());
    let mut holds = vec![soon(chats[0].hold(true)).await];
    let erasures = [erase(), erase()];
    for some in chats[1..].chunks(8) {
        holds.extend(soon(join_all(some.iter().map(|chat| chat.hold(true).into_future()))).await);
    }
    let erased: usize =
        soon(join_all(erasures)).await.into_iter().map(|receipt| receipt.unwrap().unwrap().erased.len()).sum();

    assert_eq!(erased, holds.iter().filter(|held| held.is_err()).count());
    for (n, held) in holds.into_iter().enumerate() {
        let stored = sandbox.reader().conversation(&format!("chat-{n}")).map(|state| state.unwrap().held);
        assert_eq!(stored.map_err(Error::Log), held.map(|()| true));
    }
}

#[tokio::test]
async fn the_agents_to_ask_are_named_before_anything_is_erased() {
    let sandbox = Sandbox::new();
    let agent = TestAgent::echo().start().await.unwrap();
    sandbox.finish_conversations(&agent, &[CHAT]).await;
    if sandbox.ledger().is_dir() {
        // While this holds the lock, the command can get no further than its warning.
        let _writer = sandbox.builder().open().must().await;
        let stopped = sandbox.run(&["erase", "--subject", "chat@example.org", "--yes", "--json"]).await.exits(1);
        assert!(stopped.stderr.contains(&*agent.journal().ran[0].task_id), "{stopped:?}");
    }
    assert_eq!(sandbox.stored(CHAT).turns().len(), 1);
}
