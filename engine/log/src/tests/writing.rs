use std::time::Duration;

use futures::future::join_all;
use projections::Part;
use serde_json::json;

use crate::{
    error::LogError,
    fixtures::*,
    read::Reader,
    write::{Log, Options},
};

#[tokio::test]
async fn waiting_appends_share_their_syncs() {
    let disk = Flaky::default();
    let log = disk.open(1).await.unwrap();
    Scribe::open(&log, "first", 1).await.unwrap();
    let before = disk.syncs();
    let ids: Vec<_> = (0..25).map(|n| format!("trip-{n}")).collect();
    join_all(ids.iter().map(|id| Scribe::open(&log, id, 1))).await.into_iter().for_each(|opened| drop(opened.unwrap()));
    assert_eq!(disk.syncs() - before, 2, "one for the keys, and one for the records");
    assert_eq!(log.reader().head().unwrap(), 26);
}

#[tokio::test(flavor = "multi_thread")]
async fn positions_are_gapless_under_many_appenders() {
    let dir = tempfile::tempdir().unwrap();
    let log = open(dir.path()).await;
    let tasks = (0..50).map(|n| {
        let log = log.clone();
        tokio::spawn(async move { Scribe::finished(&log, &format!("trip-{n}")).await.unwrap().state })
    });
    for state in join_all(tasks).await {
        let state = state.unwrap();
        assert_eq!(log.reader().conversation(&state.id).unwrap(), Some(state));
    }
    assert!(log.reader().after(0, 999).unwrap().records.iter().map(|record| record.position).eq(1..=200));
}

#[tokio::test]
async fn a_seed_gives_the_same_bytes() {
    let run = async |seed| {
        let disk = Flaky::default();
        Scribe::finished(&disk.open(seed).await.unwrap(), "trip").await.unwrap();
        disk.files()
    };
    assert!(run(1).await == run(1).await);
    assert!(run(1).await != run(2).await);
}

#[tokio::test]
async fn a_stale_cursor_is_refused_and_stops_nothing() {
    let log = Flaky::default().open(1).await.unwrap();
    let mut unopened = Scribe::load(&log, "trip").await.unwrap();
    let mut current = Scribe::open(&log, "trip", 1).await.unwrap();
    let mut stale = Scribe::load(&log, "trip").await.unwrap();
    current.send("flights", "first").await.unwrap();

    assert_eq!(stale.send("flights", "second").await, Err(LogError::Conflict));
    assert_eq!(unopened.write(Vec::new()).await, Err(LogError::Conflict));
    assert_eq!(current.complete("context").await.unwrap().position, 3);
}

#[tokio::test]
async fn a_context_is_shared_only_within_one_agent() {
    let log = Flaky::default().open(1).await.unwrap();
    let mut shared = Vec::new();
    for (id, agent) in [("a", "flights"), ("b", "hotels"), ("c", "flights")] {
        let mut scribe = Scribe::open(&log, id, 1).await.unwrap();
        scribe.send(agent, "hello").await.unwrap();
        shared.push(scribe.complete("context-1").await.unwrap().shared_contexts.len());
    }
    assert_eq!(shared, [0, 0, 1]);
}

#[tokio::test]
async fn what_could_not_be_read_back_is_not_written() {
    let log = Flaky::default().open(1).await.unwrap();
    let mut trip = Scribe::open(&log, "trip", 1).await.unwrap();
    let nested = |depth| (0..depth).fold(json!(1), |inner, _| json!([inner]));
    for data in [nested(125), json!({"$serde_json::private::RawValue": 1})] {
        assert!(matches!(trip.send("flights", Part::data(data)).await, Err(LogError::Unstorable(_))));
    }
    trip.send("flights", Part::data(json!([nested(100), nested(100)]))).await.unwrap();
    assert_eq!(log.reader().conversation("trip").unwrap(), Some(trip.state));
}

#[tokio::test]
async fn a_second_writer_is_told_who_holds_the_lock() {
    let dir = tempfile::tempdir().unwrap();
    let first = open(dir.path()).await;
    let second = |lock_wait| Log::open(dir.path(), Options { lock_wait, ..Options::default() }, at(0));
    let Err(LogError::Locked(holder)) = second(Duration::ZERO).await else { panic!("two writers") };
    assert!(holder.starts_with(&format!("process {} (", std::process::id())), "{holder}");

    let (patient, ()) = tokio::join!(second(Duration::from_secs(60)), first.close());
    Scribe::open(&patient.unwrap(), "trip", 1).await.unwrap();
    assert_eq!(Scribe::open(&first, "other", 1).await.err(), Some(LogError::Closed));
}

#[tokio::test]
async fn files_are_private_and_hold_nothing_in_the_clear() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("deep/ledger");
    Scribe::finished(&open(&path).await, "canary").await.unwrap();
    for (name, bytes) in files(&path) {
        assert!(!contains(&bytes, b"canary") && !contains(&bytes, b"flights"), "{name}");
    }
    #[cfg(unix)]
    for (name, mode) in [("", 0o700), ("log.redb", 0o600), ("journal", 0o600), ("keys", 0o600), ("lock", 0o600)] {
        let permissions = path.join(name).metadata().unwrap().permissions();
        assert_eq!(std::os::unix::fs::PermissionsExt::mode(&permissions) & 0o777, mode, "{name}");
    }
}

#[tokio::test]
async fn a_mistyped_url_is_not_taken_for_a_directory() {
    let dir = tempfile::tempdir().unwrap();
    let place = dir.path().join("Postgres://app:hunter2@host/db");
    for error in [Log::open(&place, Options::default(), at(0)).await.err(), Reader::open(&place).err()] {
        assert!(matches!(error, Some(LogError::BadSetting(why)) if !why.contains("hunter2")));
    }
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
}
