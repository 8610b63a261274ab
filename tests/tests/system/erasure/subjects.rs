//! A person's conversations are found however their id is spelled, and nobody else's are.

use std::fs;

use a2a_ledger::End;
use a2a_ledger_tests::{Expect, Sandbox, soon};
use serde_json::{Value, json};

/// Ends a conversation for each subject, with its place in the list as its id.
async fn finish(sandbox: &Sandbox, subjects: &[&str]) {
    let ledger = sandbox.builder().open().must().await;
    for (index, subject) in subjects.iter().enumerate() {
        ledger.conversation(index.to_string()).subject(*subject).open().must().await.end(End::Done).must().await;
    }
    soon(ledger.shutdown()).await;
}

fn erased(receipt: &Value) -> Vec<&str> {
    receipt["erased"].as_array().unwrap().iter().map(|it| it["conversation"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn an_email_address_is_one_person_in_any_case() {
    let sandbox = Sandbox::new();
    finish(&sandbox, &["bob@example.org", "Bob@Example.org", "bob\u{200b}@example.org", "rob@example.org"]).await;
    let about = async |command: &[&str]| sandbox.json(0, &[command, &["--subject", "BOB@example.org"]].concat()).await;

    assert_eq!(about(&["who-knows"]).await["conversations"], 3);
    assert_eq!(about(&["export", "--out", "bob.jsonl"]).await["conversations"], 3);
    let receipt = about(&["erase", "--yes"]).await;
    assert_eq!((erased(&receipt), &receipt["near_matches"]), (vec!["0", "1", "2"], &json!([])));
    sandbox.json(0, &["show", "3"]).await;
}

#[tokio::test]
async fn any_other_id_in_another_case_is_named_and_kept() {
    let sandbox = Sandbox::new();
    finish(&sandbox, &["id 003aB7", "id  003aB7\u{feff}", "id 003Ab7", "id 003aB8"]).await;

    for command in [&["who-knows"][..], &["export", "--out", "bundle.jsonl"], &["erase"]] {
        let command = [command, &["--subject", "id 003aB7"]].concat();
        assert_eq!(sandbox.json(0, &command).await["near_matches"], json!(["id 003Ab7"]));
        let _ = fs::remove_file(sandbox.path().join("bundle.jsonl"));
        let said = sandbox.run(&command).await.exits(0);
        assert!((said.stdout + &said.stderr).contains("  id 003Ab7"), "{command:?}");
    }
    let receipt = sandbox.json(0, &["erase", "--subject", "id 003aB7", "--yes"]).await;
    assert_eq!((erased(&receipt), &receipt["near_matches"]), (vec!["0", "1"], &json!(["id 003Ab7"])));
    let missed = sandbox.json(2, &["export", "--subject", "id 003aB7", "--out", "none.jsonl"]).await;
    assert!(missed["error"]["hint"].as_str().unwrap().ends_with("id 003Ab7"), "{missed}");
    sandbox.json(0, &["show", "2"]).await;
}
