use projections::{ConversationState, Event, Reason, Status};
use serde_json::json;

use crate::{
    error::LogError,
    fixtures::*,
    format::{View, id_filter, index},
    read::{Filter, Reader},
    store::Table,
};

#[tokio::test]
async fn what_was_appended_is_read_back_after_reopening() {
    let dir = tempfile::tempdir().unwrap();
    let log = open(dir.path()).await;
    let trip = Scribe::finished(&log, "trip").await.unwrap();
    log.close().await;

    assert_eq!(log.reader().conversation("trip").unwrap().as_ref(), Some(&trip.state));
    let reader = Reader::open(dir.path()).unwrap();
    let records = reader.records("trip").unwrap();
    assert_eq!(records.iter().map(|record| record.seq).collect::<Vec<_>>(), [1, 2, 3, 4]);
    assert_eq!(ConversationState::fold(&records).unwrap(), trip.state);
    assert_eq!(reader.conversation("other").unwrap(), None);

    let log = open(dir.path()).await;
    let mut again = Scribe::load(&log, "trip").await.unwrap();
    assert_eq!(again.state, trip.state);
    assert_eq!(log.name_of(again.cursor.stream().unwrap()).await.unwrap().as_deref(), Some("trip"));
    again.write(vec![Event::HoldSet { held: true }]).await.unwrap();
    assert!(reader.conversation("trip").unwrap().unwrap().held, "a reader follows a writer that came after it");
}

#[tokio::test]
async fn every_kind_of_id_finds_its_conversation() {
    let log = Flaky::default().open(1).await.unwrap();
    Scribe::finished(&log, "other").await.unwrap();
    let trace = Scribe::finished(&log, "trip").await.unwrap().state.trace_id();
    let reader = log.reader();
    for id in ["trip", "trip-message-1", "trip-task-1", "trip-context", &trace, "#2"] {
        assert_eq!(ids(&reader.find(id).unwrap().conversations), ["trip"], "{id}");
    }
    for id in ["", "tri", "#0", "#9", "trip@example.org"] {
        assert_eq!(reader.find(id).unwrap().conversations, [], "{id}");
    }
    assert_eq!(ids(&reader.by_subject("trip@example.org").unwrap().conversations), ["trip"]);
}

#[tokio::test]
async fn ids_are_found_in_every_epoch() {
    let log = Flaky::default().open(1).await.unwrap();
    Scribe::finished(&log, "early").await.unwrap();
    let filler = (0..256).map(async |n| {
        let mut scribe = Scribe::open(&log, &format!("f{n}"), 1).await.unwrap();
        for _ in 0..128 {
            scribe.write(Vec::new()).await.unwrap();
        }
    });
    futures::future::join_all(filler).await;
    let mut late = Scribe::open(&log, "late", 1).await.unwrap();
    late.send("flights", "hello").await.unwrap();
    let committed = late.complete("early-context").await.unwrap();

    assert_eq!(index::epoch(committed.position), 1);
    assert_eq!(committed.shared_contexts, ["flights"]);
    assert_eq!(ids(&log.reader().find("early-context").unwrap().conversations), ["early", "late"]);
    assert_eq!(log.reader().overdue(at(1)).unwrap().conversations.len(), 257);

    // A finished epoch is asked only if its filter has the id, and an erasure takes the id out of that too.
    let reader = log.reader();
    let hash = index::id_hash(reader.secrets().unwrap(), "early-task-1");
    let asked = || reader.view(|view| id_filter::epochs(view, &hash)).unwrap();
    assert_eq!(asked(), [0, 1]);
    super::lists::cost(&log, |reader| assert_eq!(ids(&reader.find("early-task-1").unwrap().conversations), ["early"]));
    let early = crate::audit::Selection::Conversation("early".to_owned());
    crate::audit::erase(&log, &early, &mut Default::default(), &|_| async {}).await.unwrap();
    assert_eq!(asked(), [1]);
    let stored = |view: View| view.tables.rows(Table::Rollups, id_filter::TAG).map(Result::unwrap).count();
    reader.view(|view| id_filter::rows(view.tables, 0, &[]).map(|rows| assert_eq!(rows.len(), stored(view)))).unwrap();
}

#[tokio::test]
async fn marks_follow_the_state() {
    let log = Flaky::default().open(1).await.unwrap();
    let reader = log.reader();
    let mut late = Scribe::open(&log, "late", 7000).await.unwrap();
    let mut soon = Scribe::open(&log, "soon", 5000).await.unwrap();
    assert_eq!(log.due(at(4999), 9).await.unwrap(), (vec![], Some(at(5000))));
    assert_eq!(log.due(at(7000), 1).await.unwrap(), (vec![2], Some(at(7000))));
    assert_eq!(ids(&reader.overdue(at(7000)).unwrap().conversations), ["soon", "late"]);

    soon.send("flights", "hello").await.unwrap();
    soon.write(vec![Event::Escalated { turn: 1.into(), reason: Reason::InDoubt }]).await.unwrap();
    assert_eq!((log.busy().unwrap(), ids(&reader.busy().unwrap().conversations)), (vec![2], vec!["soon"]));
    assert_eq!(ids(&reader.inbox().unwrap().conversations), ["soon"]);

    soon.complete("context").await.unwrap();
    let extended = Event::Extended { budget: soon.state.budget, deadline: at(8000) };
    soon.write(vec![Event::EscalationClosed { turn: 1.into() }, extended]).await.unwrap();
    late.write(vec![Event::Ended { status: Status::Expired }]).await.unwrap();
    assert_eq!((log.busy().unwrap(), reader.inbox().unwrap().conversations), (vec![], vec![]));
    assert_eq!(log.due(at(7000), 9).await.unwrap(), (vec![], Some(at(8000))));
}

#[tokio::test]
async fn listing_filters_and_pages() {
    let log = Flaky::default().open(1).await.unwrap();
    for id in ["a", "b", "c"] {
        Scribe::finished(&log, id).await.unwrap();
    }
    let mut open = Scribe::open(&log, "d", 9000).await.unwrap();
    open.now = at(2000);
    open.send("hotels", "a room").await.unwrap();
    let list = |filter: Filter| log.reader().list(&filter).unwrap();

    let first = list(Filter::default().limit(2));
    let second = list(Filter::default().limit(2).page(first.next.unwrap()));
    assert_eq!((ids(&first.conversations), ids(&second.conversations)), (vec!["d", "c"], vec!["b", "a"]));
    assert_eq!(second.next, None);
    assert_eq!(ids(&list(Filter::default().status(Status::Done)).conversations), ["c", "b", "a"]);
    assert_eq!(ids(&list(Filter::default().agent("hotels")).conversations), ["d"]);
    assert_eq!(ids(&list(Filter::default().since(at(2000))).conversations), ["d"]);
    assert_eq!(list(Filter::default().until(at(999))).conversations, []);
    assert_eq!(ids(&log.reader().conversations().collect::<Result<Vec<_>, _>>().unwrap()), ["a", "b", "c", "d"]);
}

#[tokio::test]
async fn following_passes_over_the_ledgers_own_records() {
    let log = Flaky::default().open(1).await.unwrap();
    let card = json!({"name": "Flights"});
    Scribe::finished(&log, "trip").await.unwrap();
    for _ in 0..2 {
        log.note_card(&"flights".into(), "digest", &card, at(0)).await.unwrap();
    }
    let reader = log.reader();
    let first = reader.after(0, 3).unwrap();
    let rest = reader.after(3, 3).unwrap();
    assert_eq!((first.records.len(), first.reached, rest.records.len(), rest.reached), (3, 3, 1, 5));
    assert_eq!((reader.head().unwrap(), *log.head().borrow()), (5, 5));
    assert_eq!((reader.card("digest").unwrap(), reader.card("other").unwrap()), (Some(card), None));
}

#[test]
fn reading_creates_no_ledger() {
    let dir = tempfile::tempdir().unwrap();
    for path in [dir.path(), &dir.path().join("absent")] {
        assert_eq!(Reader::open(path).unwrap_err(), LogError::NotFound(path.to_owned()));
    }
    assert_eq!(std::fs::read_dir(dir.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn a_subject_is_found_whatever_its_spaces_and_unicode_form_and_an_email_address_in_any_case() {
    let log = Flaky::default().open(1).await.unwrap();
    for id in ["jos\u{e9}", " jose\u{301}", "Jos\u{e9}"] {
        Scribe::open(&log, id, 1).await.unwrap();
    }
    assert_eq!(
        ids(&log.reader().by_subject("jos\u{e9}@example.org ").unwrap().conversations),
        ["jos\u{e9}", " jose\u{301}", "Jos\u{e9}"]
    );
}
