use projections::{Event, Lookup, Part, Status};

use super::{erase, fill, filled, only};
use crate::{
    audit::{AuditError, Compacted, compact, reindex},
    error::{LogError, Result},
    fixtures::*,
    format::Tail,
    read::Reader,
    store::Table,
    write::Log,
};

const FILE_BYTES: usize = 60_000;

/// A conversation of four records that has sent a file and ended.
async fn with_file(log: &Log, id: &str) -> Result<Scribe> {
    let mut scribe = Scribe::open(log, id, 9000).await?;
    scribe.send("flights", Part::bytes(noise(id.len() as u64, FILE_BYTES))).await?;
    scribe.complete(id).await?;
    scribe.write(vec![Event::Ended { status: Status::Done }]).await.map(|_| scribe)
}

#[tokio::test]
async fn the_file_shrinks_beside_readers_and_writers_and_earlier_checkpoints_hold() {
    let (dir, log) = filled().await;
    let kept = with_file(&log, "kept").await.unwrap();
    with_file(&log, "scans").await.unwrap();
    let before = log.reader().checkpoint().unwrap();
    erase(&log, only("scans")).await;
    erase(&log, only("b")).await;
    log.close().await;

    let log = open(dir.path()).await;
    let outside = Reader::open(dir.path()).unwrap();
    let readers = [&outside, &log.reader()].map(|reader| reader.storage().store.snapshot().unwrap());
    let mut open_one = Scribe::open(&log, "open", 9000).await.unwrap();
    let (compacted, meanwhile) = tokio::join!(compact(&log, at(3000)), with_file(&log, "meanwhile"));
    let compacted = compacted.unwrap();
    assert_eq!((compacted.conversations, compacted.records), (2, 8));
    open_one.send("flights", "And on").await.unwrap();

    for old in readers {
        assert!(old.rows(Table::Contents, &[]).map(Result::unwrap).count() > 30, "a read under way is not cut short");
    }
    for scribe in [kept, meanwhile.unwrap(), open_one] {
        assert!(outside.conversation(&scribe.state.id).unwrap() == Some(scribe.state));
    }
    assert_eq!(outside.verification().against(before.clone()).run().unwrap().erased, 2);
    assert!(
        outside
            .view(|view| Ok::<_, LogError>(view.tables.rows(Table::Contents, &5_u64.to_be_bytes()).count() == 0))
            .unwrap()
    );
    assert_eq!(outside.after(0, 99).unwrap().erased, [5, 2]);
    assert!(erase(&log, only("scans")).await.erased[0].already);
    assert!(matches!(compact(&log, at(3000)).await, Ok(Compacted { conversations: 0, records: 0, .. })));

    log.close().await;
    reindex(dir.path()).await.unwrap();
    outside.verification().against(before).run().unwrap();
}

#[tokio::test]
async fn a_crash_at_any_step_loses_nothing_and_the_next_call_does_the_rest() {
    let start = Flaky::default();
    let log = start.open(1).await.unwrap();
    fill(&log).await;
    erase(&log, only("b")).await;
    let checkpoint = log.reader().checkpoint().unwrap();
    for changes in 0.. {
        let disk = start.restarted(false);
        let log = disk.open(2).await.unwrap();
        // It is only in the journal.
        let mut trip = Scribe::open(&log, "trip", 9000).await.unwrap();
        disk.fail_after(changes);
        let is_done = compact(&log, at(3000)).await.is_ok() && trip.send("flights", "hello").await.is_ok();
        for power_lost in [false, true] {
            let log = disk.restarted(power_lost).open(3).await.unwrap();
            let found = log.reader().conversation("trip").unwrap().unwrap();
            assert!(!is_done || found.turns().len() == 1, "after {changes} changes");
            compact(&log, at(4000)).await.unwrap();
            assert!(log.reader().view(|view| view.frame(6)).unwrap().is_stub());
            let verified = log.reader().verification().against(checkpoint.clone()).run().unwrap();
            assert_eq!((verified.conversations, verified.erased), (3, 1), "after {changes} changes");
        }
        if is_done {
            return assert!(changes > 20);
        }
    }
}

#[tokio::test]
async fn a_full_disk_fails_the_compaction_and_not_the_ledger() {
    let disk = Flaky::default();
    let log = disk.open(1).await.unwrap();
    fill(&log).await;
    erase(&log, only("b")).await;
    disk.fail_after(3);
    assert!(compact(&log, at(3000)).await.is_err());
    disk.fail_after(usize::MAX);
    Scribe::finished(&log, "d").await.unwrap();
    assert_eq!(compact(&log, at(3000)).await.unwrap().conversations, 1);
}

#[tokio::test]
async fn a_conversation_that_was_never_erased_cannot_be_cut_down() {
    let (_dir, log) = filled().await;
    let reader = log.reader();
    let storage = reader.storage();
    let stream = 2_u64.to_be_bytes();
    let tail = reader.view(|view| view.known_tail(2)).unwrap();
    let set = |tail: Tail| storage.store.write(&mut |tables| tables.put(Table::Streams, &stream, &tail.to_bytes()));
    set(Tail { erased: true, ..tail }).unwrap();
    assert_eq!(compact(&log, at(3000)).await, Err(LogError::BadIndex("streams")));

    let stub = reader.view(|view| view.frame(7)).unwrap().stub();
    storage.store.cut_down(&[(7_u64.to_be_bytes().to_vec(), stub)], &[]).unwrap();
    assert!(matches!(reader.verify(), Err(AuditError::Log(LogError::BadRecord { position: 7, .. }))));
    set(tail).unwrap();
    assert!(matches!(reader.conversation("b"), Err(LogError::BadRecord { position: 7, .. })));
    assert!(matches!(reader.after(0, 99), Err(LogError::BadRecord { position: 7, .. })));
}
