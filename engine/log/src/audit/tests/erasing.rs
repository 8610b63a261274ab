use projections::{Delivery, Event, Status};

use super::{erase, fill, filled, only, order};
use crate::{
    audit::{self, AuditError, Obstacle, Receipt, Selection, reindex},
    error::LogError,
    fixtures::*,
    read::{Filter, Reader},
    write::Log,
};

fn key_of(log: &Log, stream: u64) -> [u8; 32] {
    *log.reader().storage().keys().unwrap().key(stream).unwrap().bytes()
}

fn erased(receipt: &Receipt) -> Vec<&str> {
    receipt.erased.iter().map(|erased| erased.conversation.as_str()).collect()
}

#[tokio::test]
async fn erasure_destroys_the_key_and_leaves_the_rest_whole() {
    let (dir, log) = filled().await;
    let reader = log.reader();
    let key = key_of(&log, 2);
    let mut earlier = files(dir.path());
    let others = ["a", "c"].map(|id| reader.records(id).unwrap());
    let receipt = erase(&log, only("b")).await;

    let told = &receipt.erased[0].told[0];
    assert_eq!((receipt.erased[0].position, receipt.erased[0].records), (Some(14), 4));
    assert_eq!((&*told.agent, told.delivery), ("flights", Delivery::Confirmed));
    assert!(
        told.contexts.contains("b-context") && told.tasks.contains("b-task-1") && receipt.agents.contains("flights")
    );

    assert!(contains(&earlier["keys"], &key) && files(dir.path()).values().all(|bytes| !contains(bytes, &key)));
    let verified = reader.verify().unwrap();
    assert_eq!((verified.conversations, verified.erased), (2, 1));
    assert_eq!(["a", "c"].map(|id| reader.records(id).unwrap()), others);
    assert_eq!((reader.conversation("b"), log.load("b").await.err()), (Err(LogError::Erased), Some(LogError::Erased)));
    assert!(reader.find("b-task-1").unwrap().is_empty() && reader.by_subject("b@example.org").unwrap().is_empty());
    assert_eq!(ids(&reader.list(&Filter::default()).unwrap().conversations), ["c", "a"]);
    let followed = reader.after(0, 99).unwrap();
    assert_eq!((followed.records, followed.erased), (others.concat(), vec![2]));

    earlier.insert("keys".to_owned(), files(dir.path())["keys"].clone());
    let copy = directory_of(&earlier);
    for _ in ["as it was", "with its indexes rebuilt"] {
        let copied = Reader::open(copy.path()).unwrap();
        assert_eq!((copied.records("b"), copied.verify().unwrap().erased), (Err(LogError::Erased), 1));
        reindex(copy.path()).await.unwrap();
    }
}

#[tokio::test]
async fn a_dry_run_and_a_repeat_change_nothing() {
    let log = Flaky::default().open(1).await.unwrap();
    fill(&log).await;
    let dry = log.reader().erasure(&only("a")).unwrap();
    assert_eq!((dry.dry_run, dry.erased[0].position, log.reader().head()), (true, None, Ok(13)));
    assert_eq!(erase(&log, only("a")).await.erased[0].told, dry.erased[0].told);

    let again = erase(&log, only("a")).await;
    assert_eq!((again.erased[0].already, again.erased[0].position, &again.agents), (true, Some(14), &dry.agents));
    assert_eq!((log.reader().head(), log.reader().erasure(&only("z"))), (Ok(14), Err(AuditError::NoMatch)));
}

#[tokio::test]
async fn open_held_and_unsettled_conversations_are_kept() {
    let log = Flaky::default().open(1).await.unwrap();
    let mut all = [
        Scribe::finished(&log, "free").await.unwrap(),
        Scribe::finished(&log, "held").await.unwrap(),
        Scribe::open(&log, "open", 9000).await.unwrap(),
        Scribe::open(&log, "sending", 9000).await.unwrap(),
    ];
    for scribe in &mut all {
        scribe.write(vec![Event::SubjectsAdded { subjects: ["ada".to_owned()].into() }]).await.unwrap();
    }
    all[1].write(vec![Event::HoldSet { held: true }]).await.unwrap();
    all[3].send("flights", "hello").await.unwrap();
    all[3].write(vec![Event::Ended { status: Status::Abandoned }]).await.unwrap();

    let receipt = erase(&log, Selection::Subject("ada".to_owned())).await;
    let kept: Vec<_> = receipt.kept.iter().map(|kept| (kept.conversation.as_str(), kept.reason)).collect();
    assert_eq!(erased(&receipt), ["free"]);
    assert_eq!(kept, [("held", Obstacle::Held), ("open", Obstacle::Open), ("sending", Obstacle::Unsettled)]);
}

#[tokio::test]
async fn age_counts_from_the_end() {
    let log = Flaky::default().open(1).await.unwrap();
    let mut old = Scribe::finished(&log, "old").await.unwrap();
    let mut recent = Scribe::open(&log, "recent", 9000).await.unwrap();
    Scribe::open(&log, "open", 9000).await.unwrap();
    old.now = at(5000);
    recent.now = at(3000);
    old.write(vec![Event::HoldSet { held: false }]).await.unwrap();
    recent.write(vec![Event::Ended { status: Status::Done }]).await.unwrap();

    let receipt = erase(&log, Selection::EndedBefore(at(3000))).await;
    assert_eq!((erased(&receipt), receipt.kept.len()), (vec!["old"], 0));
}

#[tokio::test]
async fn a_hold_and_an_erasure_never_both_succeed() {
    let log = Flaky::default().open(1).await.unwrap();
    let mut first = Scribe::finished(&log, "a").await.unwrap();
    let mut late = Scribe::finished(&log, "b").await.unwrap();
    // The erasure is judged before the hold is written, and the two then meet in one commit.
    let (receipt, held) =
        tokio::join!(biased; erase(&log, only("a")), first.write(vec![Event::HoldSet { held: true }]));
    assert_eq!((held.is_ok(), receipt.erased.len(), receipt.kept[0].reason), (true, 0, Obstacle::Held));

    erase(&log, only("b")).await;
    assert_eq!(late.write(vec![Event::HoldSet { held: true }]).await, Err(LogError::Erased));
}

#[tokio::test]
async fn a_crash_at_any_step_leaves_a_conversation_whole_or_erased() {
    let start = Flaky::default();
    let log = start.open(1).await.unwrap();
    fill(&log).await;
    let key = key_of(&log, 2);
    let mut seen = [0; 3];
    for changes in 0.. {
        let disk = start.restarted(false);
        let log = disk.open(2).await.unwrap();
        disk.fail_after(changes);
        let acknowledged = audit::erase(&log, &only("b"), &mut order(), &|_| async {}).await.is_ok();
        for power_lost in [false, true] {
            let disk = disk.restarted(power_lost);
            let has_key = || disk.files().values().any(|bytes| contains(bytes, &key));
            let outlived_the_crash = has_key();
            let reader = disk.open(3).await.map(|log| (log.reader(), log)).unwrap();
            let is_erased = reader.0.verify().unwrap().erased == 1;
            assert_eq!((reader.0.records("b").is_ok(), has_key()), (!is_erased, !is_erased), "{changes}");
            assert!(!acknowledged || !outlived_the_crash, "{changes}");
            let receipts = reader.0.receipts_of(&Selection::Subject("b@example.org".to_owned())).unwrap().erased;
            assert_eq!(Vec::from_iter(receipts.iter().map(|it| it.told[0].tasks.len())), [1][..is_erased.into()]);
            seen[usize::from(is_erased) + usize::from(!outlived_the_crash)] += 1;
        }
        if acknowledged {
            break;
        }
    }
    assert!(seen.iter().all(|times| *times > 0), "whole, finished on opening, finished at once: {seen:?}");
}

#[tokio::test]
async fn a_key_that_comes_back_is_reported_and_destroyed_again() {
    let (dir, log) = filled().await;
    let key = key_of(&log, 1);
    let old_keys = files(dir.path())["keys"].clone();
    erase(&log, only("a")).await;
    Scribe::load(&log, "b").await.unwrap().write(Vec::new()).await.unwrap();
    log.close().await;
    std::fs::write(dir.path().join("keys"), old_keys).unwrap();

    assert_eq!(log.reader().verify(), Err(AuditError::KeyKept(1)));
    reindex(dir.path()).await.unwrap();
    assert!(log.reader().verify().is_ok() && !contains(&files(dir.path())["keys"], &key));
    assert_eq!(log.reader().conversation("a"), Err(LogError::Erased));
}
