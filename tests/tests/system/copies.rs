//! Reading and backing up a ledger beside its writer and after a kill, and restoring it.

use std::fs;

use a2a_ledger::{
    End,
    testing::{Fault, Gate, Method, Steps, TestAgent},
};
use a2a_ledger_tests::{AGENT, CHAT, Expect, Sandbox, ledger_files, soon};
use projections::Lookup;
use serde_json::json;

#[tokio::test]
async fn reading_works_beside_a_writer_and_after_its_kill_and_changes_no_file() {
    let gate = Gate::new();
    let held = gate.clone();
    let agent = TestAgent::scripted(move |_| Steps::new().wait(&held).complete()).start().await.unwrap();
    let sandbox = Sandbox::new();
    sandbox.configure_agent(agent.url(), "");
    let mut writer = Some(sandbox.spawn(&["send", CHAT, AGENT, "Book it"]));
    sandbox.until_following(CHAT, 1).await;

    for backup in ["beside", "after"] {
        let before = ledger_files(&sandbox.ledger());
        assert_eq!(sandbox.json(0, &["show", CHAT]).await["turns"][0]["state"], "working");
        for command in ["verify", "list", "checkpoint --out signed", "export chat --out bundle", "reader ui unread"] {
            sandbox.json(0, &Vec::from_iter(command.split(' '))).await;
        }
        sandbox.json(0, &["backup", backup]).await;
        sandbox.json(0, &["verify", "--ledger", backup, "--checkpoint", "signed"]).await;
        assert!(ledger_files(&sandbox.ledger()) == before, "{backup}");
        if let Some(writer) = writer.take() {
            writer.kill().await;
        }
    }
    let reader = sandbox.reader();
    gate.open();
    sandbox.json(0, &["recover"]).await;
    assert!(reader.conversation(CHAT).unwrap().unwrap().turns()[0].is_settled(), "a reader follows the next writer");
}

#[tokio::test(flavor = "multi_thread")]
async fn backups_taken_under_load_are_prefixes_of_the_log() {
    let sandbox = Sandbox::new();
    let agent = TestAgent::echo().start().await.unwrap();
    let ledger = sandbox.builder().agent(AGENT, agent.url()).open().must().await;
    let load = async {
        for n in 0.. {
            let chat = ledger.conversation(format!("chat-{n}")).open().must().await;
            chat.send(AGENT, "Hello").must().await;
            chat.end(End::Done).must().await;
        }
    };
    let backups = async {
        for name in ["one", "two", "three"] {
            sandbox.json(0, &["backup", name, "--with-keys"]).await;
            sandbox.json(0, &["checkpoint", "--ledger", name, "--out", "signed"]).await;
            let verified = sandbox.json(0, &["verify", "--checkpoint", "signed"]).await;
            assert!(verified["records"].as_u64() >= verified["checkpoint"].as_u64());
        }
    };
    tokio::select! { () = load => {}, () = backups => {} }
    assert!(!agent.journal().ran.is_empty());
    soon(ledger.shutdown()).await;
}

#[tokio::test]
async fn a_turn_that_was_queued_in_a_backup_is_not_sent_again_after_a_restore() {
    let sandbox = Sandbox::new();
    let agent = TestAgent::echo().start().await.unwrap();
    sandbox.configure_agent(agent.url(), "");
    let (ledger, chat) = sandbox.chat(agent.url()).await;
    ledger.pause(AGENT).unwrap();
    let pending = chat.send(AGENT, "Pay").start().must().await;
    sandbox.json(0, &["backup", "backup"]).await;
    ledger.resume(AGENT).unwrap();
    pending.outcome().must().await;
    soon(ledger.shutdown()).await;

    assert_eq!(sandbox.json(1, &["recover", "--ledger", "backup"]).await["error"]["reason"], "missing_key");
    fs::copy(sandbox.ledger().join("keys"), sandbox.path().join("backup/keys")).unwrap();
    agent.inject(Method::Send, Fault::status(500).always());
    let foreseen = sandbox.run(&["recover", "--ledger", "backup", "--dry-run"]).await.exits(0).stdout;
    assert!(foreseen.contains("would be restored") && !foreseen.contains("would be sent"), "{foreseen}");
    for restored in [true, false] {
        assert_eq!(sandbox.json(0, &["recover", "--ledger", "backup"]).await["restored"], restored);
    }

    let turn = &sandbox.json(0, &["show", CHAT, "--ledger", "backup"]).await["turns"][0];
    assert_eq!((&turn["state"], agent.journal().count(Method::Send)), (&json!("completed"), 1));
    sandbox.json(0, &["verify", "--ledger", "backup"]).await;
    assert_eq!(sandbox.json(2, &["backup", "backup"]).await["error"]["reason"], "occupied");
}

#[tokio::test]
async fn a_named_reader_resumes_beside_a_running_engine() {
    let sandbox = Sandbox::new();
    let agent = TestAgent::echo().start().await.unwrap();
    let (_ledger, chat) = sandbox.chat(agent.url()).await;
    let unread =
        async |scope: &[&str]| sandbox.json(0, &[&["reader", "ui", "unread"], scope].concat()).await["unread"].clone();
    let thread = ["--conversation", CHAT, "--agent", AGENT];
    assert_eq!((unread(&[]).await, unread(&thread).await), (json!(1), json!(0)));

    sandbox.json(0, &["reader", "ui", "mark"]).await;
    chat.send(AGENT, "Hello").must().await;
    let all = sandbox.reader().records(CHAT).unwrap().len();
    assert_eq!((unread(&[]).await, unread(&thread).await), (json!(all - 1), json!(all - 1)));

    let batch = sandbox.json(0, &["reader", "ui", "read", "--limit", "1"]).await;
    assert_eq!((&batch["records"][0]["conversation"], &batch["records"][0]["seq"]), (&json!(CHAT), &json!(2)));
    sandbox.json(0, &["reader", "ui", "mark", &batch["reached"].to_string()]).await;
    assert_eq!((unread(&[]).await, unread(&thread).await), (json!(all - 2), json!(all - 1)));

    sandbox.json(2, &["reader", "ui", "mark", "999"]).await;
    assert_eq!(sandbox.json(0, &["reader", "ui", "forget"]).await["forgotten"], true);
    assert_eq!(unread(&[]).await, all);
}

#[tokio::test]
async fn a_turn_that_was_queued_in_a_plain_copy_is_not_sent_again() {
    let sandbox = Sandbox::new();
    let agent = TestAgent::echo().start().await.unwrap();
    sandbox.configure_agent(agent.url(), "");
    let (ledger, chat) = sandbox.chat(agent.url()).await;
    ledger.pause(AGENT).unwrap();
    let pending = chat.send(AGENT, "Pay").start().must().await;
    let copy = sandbox.path().join("copy");
    fs::create_dir(&copy).unwrap();
    ledger_files(&sandbox.ledger()).iter().for_each(|(name, bytes)| fs::write(copy.join(name), bytes).unwrap());
    ledger.resume(AGENT).unwrap();
    pending.outcome().must().await;
    soon(ledger.shutdown()).await;

    let foreseen = sandbox.run(&["recover", "--ledger", "copy", "--dry-run"]).await.exits(0).stdout;
    assert!(foreseen.contains("may be a copy") && !foreseen.contains("would be sent"), "{foreseen}");
    for (ledger, restored) in [("copy", true), ("copy", false), (sandbox.ledger().to_str().unwrap(), false)] {
        assert_eq!(sandbox.json(0, &["recover", "--ledger", ledger]).await["restored"], restored, "{ledger}");
    }
    let turn = &sandbox.json(0, &["show", CHAT, "--ledger", "copy"]).await["turns"][0];
    assert_eq!((&turn["state"], agent.journal().count(Method::Send)), (&json!("completed"), 1));
}
