//! Checkpoints that a ledger publishes by itself.

use std::{collections::BTreeMap, fs, path::Path, time::Duration};

use a2a_ledger::{CheckpointStatus, Checkpoints, Error, Ledger, audit::Checkpoint};
use a2a_ledger_tests::{Expect, Sandbox, eventually, soon};

pub const OFTEN: Duration = Duration::from_millis(20);

pub async fn status_when(ledger: &Ledger, condition: impl Fn(&CheckpointStatus) -> bool) -> CheckpointStatus {
    eventually(async || ledger.checkpoint_status().filter(&condition)).await
}

/// Adds a record, and waits until a checkpoint covers it.
pub async fn grow_and_publish(ledger: &Ledger, id: &str) {
    ledger.conversation(id).open().must().await;
    let head = ledger.reader().head().unwrap();
    status_when(ledger, |status| status.position >= Some(head) && status.error.is_none()).await;
}

fn published(dir: &Path) -> BTreeMap<String, Checkpoint> {
    let files = fs::read_dir(dir).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_file());
    let read = |entry: fs::DirEntry| {
        (entry.file_name().into_string().unwrap(), fs::read_to_string(entry.path()).unwrap().parse().unwrap())
    };
    files.map(read).collect()
}

#[tokio::test]
async fn names_sort_by_position_and_a_shutdown_covers_the_last_records() {
    let sandbox = Sandbox::new();
    let dir = sandbox.path().join("evidence");
    let ledger = sandbox.builder().checkpoints(Checkpoints::to_directory(&dir).every(OFTEN)).open().must().await;
    for number in 0..11 {
        grow_and_publish(&ledger, &format!("chat-{number}")).await;
    }
    soon(ledger.shutdown()).await;
    let earlier = published(&dir);

    let ledger = sandbox.builder().checkpoints(Checkpoints::to_directory(&dir)).open().must().await;
    ledger.conversation("last").open().must().await;
    soon(ledger.shutdown()).await;
    let all = published(&dir);
    assert_eq!(Vec::from_iter(all.values().map(Checkpoint::position)), Vec::from_iter(1..=12));
    assert!(earlier.iter().all(|(name, checkpoint)| all[name] == *checkpoint));
    all.into_values().fold(sandbox.reader().verification(), |all, one| all.against(one)).run().unwrap();
}

#[tokio::test]
async fn a_log_that_was_put_back_stays_shut_until_it_is_given_a_new_place() {
    let sandbox = Sandbox::new();
    sandbox.configure("[checkpoints]\nevery = '1ms'\nto = 'evidence'");
    sandbox.json(0, &["open", "first"]).await;
    sandbox.json(0, &["backup", "old", "--with-keys"]).await;
    sandbox.json(0, &["open", "second"]).await;
    // A file that anyone could add must not hide the newest checkpoint.
    let dir = sandbox.path().join("evidence");
    fs::copy(dir.join(format!("{:020}.json", 1)), dir.join(format!("{:020}.json", 99))).unwrap();

    let open = async |ledger, code| sandbox.json(code, &["open", "third", "--ledger", ledger]).await;
    for ledger in ["old", "deleted"] {
        assert_eq!(open(ledger, 1).await["error"]["reason"], "rolled_back");
    }
    assert_eq!(sandbox.json(0, &["verify", "--ledger", "old"]).await["records"], 1);
    sandbox.configure("[checkpoints]\nto = 'evidence/restored'");
    open("old", 0).await;
    assert_eq!(published(&dir.join("restored")).len(), 1);

    // It is now as long as the log that it replaced, and is still not that log.
    let old = Ledger::builder(sandbox.path().join("old")).checkpoints(Checkpoints::to_directory(&dir));
    assert!(matches!(soon(old.open()).await, Err(Error::RolledBack(why)) if why.contains("are not the ones")));
}

#[cfg(unix)]
#[tokio::test]
async fn a_log_that_was_put_back_while_its_place_was_away_halts_when_that_is_back() {
    let sandbox = Sandbox::new();
    sandbox.configure("[checkpoints]\nevery = '1ms'\nto = 'kept'");
    sandbox.json(0, &["open", "first"]).await;
    sandbox.json(0, &["backup", "old", "--with-keys"]).await;
    sandbox.json(0, &["open", "second"]).await;
    let dir = sandbox.path().join("evidence");
    fs::write(&dir, "A file is in the way").unwrap();

    let place = Checkpoints::to_directory(dir.join("claims")).every(OFTEN);
    let old = Ledger::builder(sandbox.path().join("old")).checkpoints(place).open().must().await;
    // A link appears in one step, so the place is never seen empty.
    std::os::unix::fs::symlink(".", sandbox.path().join("link")).unwrap();
    fs::rename(sandbox.path().join("kept"), sandbox.path().join("claims")).unwrap();
    fs::rename(sandbox.path().join("link"), &dir).unwrap();

    assert!(soon(old.failed()).await.to_string().contains("does not match its newest checkpoint"));
    assert!(soon(old.conversation("third").open()).await.is_err());
    soon(old.shutdown()).await;
}

#[tokio::test]
async fn a_failure_to_publish_shows_and_stops_nothing() {
    let sandbox = Sandbox::new();
    let dir = sandbox.path().join("evidence");
    fs::write(&dir, "A file is in the way").unwrap();
    sandbox.configure("[checkpoints]\nto = 'evidence'");
    assert!(sandbox.run(&["open", "first"]).await.exits(0).stderr.contains("checkpoints are not being published"));

    let ledger = sandbox.builder().checkpoints(Checkpoints::to_directory(&dir).every(OFTEN)).open().must().await;
    ledger.conversation("second").open().must().await;
    let status = ledger.checkpoint_status().unwrap();
    assert!(status.error.is_some() && !status.checked && status.position.is_none(), "{status:?}");

    fs::remove_file(&dir).unwrap();
    grow_and_publish(&ledger, "third").await;
    assert!(ledger.checkpoint_status().unwrap().checked);
    soon(ledger.shutdown()).await;
}
