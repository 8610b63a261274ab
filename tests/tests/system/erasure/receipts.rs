//! What the ledger keeps of an erasure.

use a2a_ledger::{End, Fact, audit::Selection, testing::TestAgent};
use a2a_ledger_tests::{AGENT, Expect, Sandbox, soon};
use serde_json::json;

#[tokio::test]
async fn a_receipt_is_read_again_by_id_by_subject_and_in_a_list() {
    let sandbox = Sandbox::new();
    let agent = TestAgent::echo().start().await.unwrap();
    sandbox.finish_conversations(&agent, &["canary", "other"]).await;
    let erase = ["erase", "--subject", "canary@example.org", "--yes", "--by", "officer", "--reason", "Article 17"];
    let mut first = sandbox.json(0, &erase).await["erased"][0].take();
    assert_eq!((&first["reason"], first["told"][0]["tasks"].as_array().unwrap().len()), (&json!("Article 17"), 1));
    sandbox.json(0, &["erase", "other", "--yes"]).await;
    sandbox.json(0, &["reindex"]).await;

    first["already"] = true.into();
    assert_eq!(sandbox.json(0, &["receipts", "canary"]).await["erased"], json!([first]));
    first["conversation"] = format!("#{}", first["stream"]).into();
    assert_eq!(sandbox.json(0, &["receipts", "--subject", "Canary@example.org"]).await["erased"], json!([first]));
    let again = sandbox.json(0, &erase).await;
    assert_eq!((&again["earlier"], &again["erased"], &again["agents"]), (&json!([first]), &json!([]), &json!([AGENT])));

    let next = sandbox.json(0, &["receipts", "--limit", "1"]).await["next"].to_string();
    let last_page = sandbox.json(0, &["receipts", "--limit", "1", "--before", &next]).await;
    assert_eq!((&last_page["erased"], &last_page["next"]), (&json!([first]), &json!(null)));
}

#[tokio::test]
async fn a_stored_receipt_keeps_nothing_that_names_the_person() {
    let sandbox = Sandbox::new();
    let ledger = sandbox.builder().open().must().await;
    let subject = "augusta.lovelace@example.org";
    for (id, fact, value) in [("claim-byron", "passport", "X1234567"), ("claim-2", "street", "12 St James Square")] {
        let claim = ledger.conversation(id).subject(subject).open().must().await;
        claim.record(Fact::new(fact, value)).must().await;
        claim.record(Fact::new("stage", "request")).must().await;
        claim.end(End::Done).must().await;
    }
    let erasing = || ledger.erase(Selection::Subject(subject.to_owned())).by(subject);
    assert!(soon(erasing().reason("x".repeat(1025))).await.is_err());
    let reason = "request by Augusta LOVELACE (x-1234567) of 12 St James Square, about claim-byron";
    erasing().reason(reason).must().await;

    let stored = ledger.reader().receipts(None, 9).unwrap();
    let text = json!(stored).to_string().to_lowercase();
    assert_eq!((stored.erased.len(), text.matches("request by").count()), (2, 2));
    for personal in ["augusta", "lovelace", "1234567", "james", "byron", "claim-2"] {
        assert!(!text.contains(personal), "{personal}: {text}");
    }
}
