use super::{erase, filled, only};
use crate::{
    audit::{AuditError, Bookmark, Keys},
    fixtures::*,
    read::Reader,
};

fn positions(bookmark: &Bookmark, limit: usize) -> Vec<u64> {
    bookmark.read(limit).unwrap().records.iter().map(|record| record.position).collect()
}

#[tokio::test]
async fn a_reader_resumes_where_it_marked_beside_the_writer() {
    let (dir, log) = filled().await;
    let named = |name| Reader::open(dir.path()).unwrap().bookmark(name);
    let before = files(dir.path());
    assert_eq!((positions(&named("billing"), 3), named("billing").unread().unwrap().unread), (vec![2, 3, 4], 12));
    named("billing").mark(named("billing").read(3).unwrap().reached).unwrap();
    named("audit").mark(13).unwrap();
    assert!(files(dir.path()) == before);

    erase(&log, only("b")).await;
    assert_eq!((positions(&named("billing"), 2), named("billing").unread().unwrap().unread), (vec![5, 10], 5));
    assert_eq!(named("billing").mark(15), Err(AuditError::BadPosition(15)));
    assert_eq!((named("billing").forget(), named("billing").forget()), (Ok(true), Ok(false)));
    assert_eq!((named("billing").position(), named("audit").position()), (Ok(0), Ok(13)));
}

#[tokio::test]
async fn each_scope_has_its_own_records_and_position() {
    let dir = tempfile::tempdir().unwrap();
    let log = open(dir.path()).await;
    let mut trip = Scribe::open(&log, "trip", 9000).await.unwrap();
    for agent in ["flights", "hotels", "flights"] {
        trip.send(agent, "hello").await.unwrap();
        trip.complete(agent).await.unwrap();
    }
    let whole = log.reader().bookmark("ui");
    let flights = whole.clone().thread("trip", "flights");
    let hotels = whole.clone().thread("trip", "hotels");
    assert_eq!((positions(&flights, 9), positions(&hotels, 9)), (vec![2, 3, 6, 7], vec![4, 5]));

    flights.mark(flights.read(2).unwrap().reached).unwrap();
    let unread =
        [&flights, &hotels, &whole.clone().conversation("trip"), &whole].map(|one| one.unread().unwrap().unread);
    assert_eq!((unread, positions(&flights, 9)), ([2, 2, 7, 7], vec![6, 7]));
    assert_eq!(whole.conversation("other").mark(1), Err(AuditError::NoMatch));
}

#[tokio::test]
async fn a_position_from_a_history_that_a_restore_replaced_is_refused() {
    let (dir, log) = filled().await;
    let backup = tempfile::tempdir().unwrap();
    log.reader().backup(backup.path(), Keys::Without).unwrap();
    Scribe::finished(&log, "lost").await.unwrap();
    log.reader().bookmark("ahead").mark(15).unwrap();
    log.reader().bookmark("behind").mark(9).unwrap();
    log.close().await;
    std::fs::rename(backup.path().join("log.redb"), dir.path().join("log.redb")).unwrap();

    let log = open(dir.path()).await;
    Scribe::finished(&log, "new").await.unwrap();
    let position = |name| log.reader().bookmark(name).position();
    assert_eq!((position("ahead"), position("behind")), (Err(AuditError::BadPosition(15)), Ok(9)));
}
