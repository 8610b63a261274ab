//! Minimum retention, `erase_after`, and erasures that have to wait.

use std::time::Duration;

use a2a_ledger::{
    End, Ledger, LogError,
    audit::{Obstacle, Selection},
};
use a2a_ledger_tests::{Expect, Sandbox, eventually, soon, wait_out};
use serde_json::json;

async fn finish(sandbox: &Sandbox, id: &str) {
    sandbox.json(0, &["open", id]).await;
    sandbox.json(0, &["end", id, "--as", "done"]).await;
}

async fn until_erased(ledger: &Ledger, id: &str) {
    eventually(async || (ledger.reader().conversation(id) == Err(LogError::Erased)).then_some(())).await;
}

#[tokio::test]
async fn a_retention_covers_older_conversations_and_outlasts_its_setting() {
    let sandbox = Sandbox::new();
    finish(&sandbox, "before").await;
    sandbox.configure("[retention]\nat_least = '1827 days'");
    assert_eq!(sandbox.json(3, &["erase", "before"]).await["refused"]["reason"], "retention");
    finish(&sandbox, "under").await;
    sandbox.configure("");
    finish(&sandbox, "after").await;
    sandbox.json(0, &["reindex"]).await;

    let receipt = sandbox.json(0, &["erase", "--older-than", "0", "--yes"]).await;
    let kept = |id| {
        let until = sandbox.stored(id).ended_at.unwrap() + Duration::from_secs(1827 * 86400);
        json!({"conversation": id, "reason": "retention", "until": until})
    };
    assert_eq!(receipt["kept"], json!([kept("before"), kept("under")]));
    assert_eq!((&receipt["erased"][0]["conversation"], &receipt["deferred"]), (&json!("after"), &json!(false)));
    assert_eq!(sandbox.json(0, &["show", "under"]).await["retained_until"], kept("under")["until"]);

    sandbox.configure("[retention]\nat_least = '2d'\nerase_after = '1d'");
    assert_eq!(sandbox.json(2, &["erase", "under", "--yes"]).await["error"]["reason"], "config");
}

#[tokio::test]
async fn an_erasure_waits_for_a_hold_unless_it_is_withdrawn() {
    let sandbox = Sandbox::new();
    for id in ["doomed", "spared"] {
        finish(&sandbox, id).await;
        sandbox.json(0, &["hold", id]).await;
        let receipt = sandbox.json(3, &["erase", id, "--yes", "--by", "officer", "--reason", "Article 17"]).await;
        assert_eq!(receipt["deferred"], true);
    }
    sandbox.json(0, &["erase", "spared", "--withdraw"]).await;
    assert_eq!(sandbox.json(0, &["recover"]).await["erased"], 0);
    let waiting = sandbox.json(0, &["receipts"]).await["waiting"].take();
    assert_eq!((waiting.as_array().unwrap().len(), &waiting[0]["conversation"]), (1, &json!("doomed")));

    for (id, erased) in [("doomed", true), ("spared", false)] {
        assert_eq!(sandbox.json(0, &["hold", id, "--release", "--by", "counsel"]).await["erased"], erased);
    }
    let erased = sandbox.json(0, &["receipts", "doomed"]).await["erased"][0].take();
    assert_eq!(
        json!([erased["actor"], erased["reason"], erased["asked_at"]]),
        json!(["officer", "Article 17", waiting[0]["time"]])
    );
}

#[tokio::test]
async fn an_erasure_that_waited_for_a_retention_is_carried_out_after_a_restart() {
    let sandbox = Sandbox::new();
    let ledger = sandbox.builder().on_demand().retain_at_least(Duration::from_secs(1)).open().must().await;
    let claim = ledger.conversation("claim").open().must().await;
    let receipt = ledger.erase(Selection::Conversation("claim".to_owned())).must().await;
    assert_eq!(receipt.kept[0].reason, Obstacle::Open);
    let until = claim.end(End::Done).must().await.retained_until.unwrap();
    soon(ledger.shutdown()).await;

    let ledger = sandbox.builder().open().must().await;
    until_erased(&ledger, "claim").await;
    assert!(ledger.reader().receipts(None, 1).unwrap().erased[0].time >= Some(until));
}

#[tokio::test]
async fn erase_after_passes_over_what_is_held_open_or_retained() {
    let sandbox = Sandbox::new();
    finish(&sandbox, "retained").await;
    let long = sandbox.builder().retain_at_least(Duration::from_secs(3600)).open().must().await;
    soon(long.shutdown()).await;

    let ledger = sandbox.builder().erase_after(Duration::from_millis(1)).open().must().await;
    ledger.conversation("open").open().must().await;
    let held = ledger.conversation("held").open().must().await;
    held.hold(true).must().await;
    held.end(End::Done).must().await;
    let old = ledger.conversation("old").open().must().await;
    wait_out(old.end(End::Done).must().await.updated_at).await;
    until_erased(&ledger, "old").await;
    // It has moved out of the way in the index, and is not read at every look.
    sandbox.until("retained", |state| state.retention == Duration::from_secs(3600)).await;
    assert!(sandbox.stored("held").held && sandbox.stored("open").is_open());

    held.hold(false).must().await;
    until_erased(&ledger, "held").await;
    let erased = ledger.reader().receipts(None, 9).unwrap().erased;
    assert_eq!(Vec::from_iter(erased.iter().map(|it| it.reason.as_deref())), [Some("erase_after"); 2]);
}
