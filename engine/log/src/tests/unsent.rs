//! When an attempt's message is known never to have left.

use projections::Lookup;

use crate::{fixtures::*, place::directory::unsent::UnsentMark, write::Log};

fn disk() -> Flaky {
    Flaky::default().mounted("here", "first", 1)
}

async fn attempt(log: &Log, id: &str) -> UnsentMark {
    let mut trip = Scribe::open(log, id, 9000).await.unwrap();
    trip.send("flights", "pay").await.unwrap();
    log.mark_unsent(&trip.cursor, &trip.state.turns()[0]).unwrap()
}

async fn never_left(log: &Log, id: &str) -> bool {
    let loaded = log.load(id).await.unwrap();
    log.call_off(&loaded.cursor, &loaded.state.turns()[0])
}

#[tokio::test]
async fn a_mark_outlives_any_number_of_kills_until_it_is_cleared() {
    let mut disk = disk();
    let log = disk.open(0).await.unwrap();
    let _held = attempt(&log, "held").await;
    assert!(attempt(&log, "left").await.clear(4));
    for life in 1..4 {
        disk = disk.restarted(false);
        let log = disk.open(life).await.unwrap();
        assert!(attempt(&log, &format!("later-{life}")).await.clear(4));
        assert_eq!([never_left(&log, "held").await, never_left(&log, "left").await], [true, false]);
    }
    assert_eq!(disk.files()["unsent"].len(), 64, "slots are used again");
}

#[tokio::test]
async fn a_mark_counts_for_nothing_in_another_boot() {
    let disk = disk();
    let log = disk.open(0).await.unwrap();
    let _held = attempt(&log, "trip").await;
    log.close().await;
    for (boot, trusted) in [("first", true), ("second", false), ("", false)] {
        let log = disk.mounted("here", boot, 1).open(1).await.unwrap();
        assert_eq!(never_left(&log, "trip").await, trusted, "{boot}");
    }
}

#[tokio::test]
async fn a_message_cannot_leave_once_it_is_called_off_or_while_its_mark_cannot_be_cleared() {
    let disk = disk();
    let log = disk.open(0).await.unwrap();
    let called_off = attempt(&log, "called-off").await;
    assert!(never_left(&log, "called-off").await && !called_off.clear(2));

    let stuck = attempt(&log, "stuck").await;
    disk.fail_after(0);
    assert!(!stuck.clear(4));
    disk.fail_after(usize::MAX);
    assert!(stuck.clear(4) && !never_left(&log, "stuck").await);
}

#[tokio::test]
async fn an_attempt_that_is_made_again_after_a_failed_commit_leaves_no_mark_behind() {
    let disk = disk();
    let log = disk.open(0).await.unwrap();
    let marks = [attempt(&log, "trip").await, attempt(&log, "other").await];
    drop(marks);
    let trip = log.load("trip").await.unwrap();
    assert!(log.mark_unsent(&trip.cursor, &trip.state.turns()[0]).unwrap().clear(4));
    assert!(!never_left(&disk.restarted(false).open(1).await.unwrap(), "trip").await);
}
