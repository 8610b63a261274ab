use crate::{error::LogError, fixtures::*, read::Reader};

#[tokio::test]
async fn a_failed_commit_halts_the_log() {
    let disk = Flaky::default();
    let log = disk.open(1).await.unwrap();
    let mut trip = Scribe::open(&log, "trip", 1).await.unwrap();
    let health = log.health();
    disk.fail_after(0);
    let error = trip.send("flights", "hello").await.unwrap_err();

    assert!(matches!(&error, LogError::Halted(cause) if matches!(**cause, LogError::Io { .. })), "{error}");
    assert!(health.has_changed().unwrap() && *log.head().borrow() == 1);
    disk.fail_after(usize::MAX);
    assert_eq!(trip.send("flights", "hello").await, Err(error.clone()));
    assert_eq!(log.halted(), Some(error));
}

#[tokio::test]
async fn a_crash_at_any_write_loses_nothing_acknowledged() {
    for changes in 0.. {
        let disk = Flaky::default();
        let mut acknowledged = 0;
        disk.fail_after(changes);
        let run = async {
            let log = disk.open(1).await?;
            for id in ["a", "b"] {
                let mut scribe = Scribe::open(&log, id, 1).await?;
                acknowledged += 1;
                acknowledged = scribe.send("flights", "hello").await?.position;
            }
            Ok::<_, LogError>(())
        };
        let finished = run.await.is_ok();
        for power_lost in [false, true] {
            let log = disk.restarted(power_lost).open(2).await.unwrap();
            let found = log.reader().after(0, 9).unwrap().records.len() as u64;
            assert!((acknowledged..=acknowledged + 1).contains(&found), "after {changes} changes");
            Scribe::finished(&log, "c").await.unwrap();
        }
        if finished {
            return assert!(changes > 20);
        }
    }
}

#[tokio::test]
async fn a_crashed_ledger_is_read_unchanged_and_can_be_taken_over_meanwhile() {
    let live = tempfile::tempdir().unwrap();
    let trip = Scribe::finished(&open(live.path()).await, "trip").await.unwrap();
    let left = files(live.path());
    let crashed = directory_of(&left);
    let mut plain = redb::Builder::new();
    let plain =
        plain.set_concurrency_mode(redb::ConcurrencyMode::SingleWriter).open_read_only(crashed.path().join("log.redb"));
    assert!(matches!(plain, Err(redb::DatabaseError::RepairAborted)), "the copy must look like a crash");

    let reader = Reader::open(crashed.path()).unwrap();
    assert_eq!(reader.conversation("trip").unwrap().as_ref(), Some(&trip.state));
    assert!(files(crashed.path()) == left);

    let earlier = reader.storage().store.snapshot().unwrap();
    let log = open(crashed.path()).await;
    for n in 0..20 {
        Scribe::finished(&log, &format!("later-{n}")).await.unwrap();
    }
    let storage = reader.storage();
    let earlier = storage.view(&*earlier);
    assert_eq!((earlier.head().unwrap(), earlier.state(1).unwrap()), (4, trip.state));
    // One record says that the copy was restored.
    assert_eq!(reader.head().unwrap(), 85);
}
