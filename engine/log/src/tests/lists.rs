//! The filters, the inbox and the statistics: that they agree with the records, and what they read.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use futures::future::join_all;
use projections::{ConversationState, Event, Had, Label, Lookup, Reason, Status, Usage, stats::Stats, view::Waiting};

use crate::{
    audit::{self, AuditError, Selection},
    error::{LogError, Result},
    fixtures::*,
    format::{Storage, id_filter, index},
    read::{Filter, InboxFilter, Reader},
    store::{CommitWork, KeyRange, Row, ScanOrder, Snapshot, Store, Table},
    write::Log,
};

/// Conversations are this far apart, so that they fall in many periods, and several in each.
const APART: u64 = 300_000;

/// The conversation with this number. Its labels, agent and fate each go round a cycle of their own length.
async fn write(log: &Log, n: u64) {
    write_at(log, n, (n + 1) * APART).await;
}

async fn write_at(log: &Log, n: u64, time: u64) {
    let mut scribe = Scribe::open(log, &format!("c{n}"), u64::MAX / 2).await.unwrap();
    scribe.now = at(time);
    let labels = [("tenant", n % 2), ("desk", n % 3), ("line", n % 7)].map(|(key, n)| (key.to_owned(), n.to_string()));
    scribe.write(vec![Event::Labeled { labels: labels.into() }]).await.unwrap();
    scribe.send(if n % 11 < 5 { "flights" } else { "hotels" }, "Go").await.unwrap();
    let turn = 1.into();
    let mut events = vec![Event::TokensReported { turn, usage: Usage::new(Some(n % 30), None) }];
    match n % 5 {
        0 => events
            .extend([Event::DoubtRaised { turn, refused: false }, Event::Escalated { turn, reason: Reason::InDoubt }]),
        1 => events.push(Event::Escalated { turn, reason: Reason::Stalled }),
        2 => events.extend([Event::Escalated { turn, reason: Reason::Stalled }, Event::EscalationClosed { turn }]),
        _ => {
            scribe.complete(&format!("context-{n}")).await.unwrap();
            events.push(Event::Ended { status: Status::Done });
        }
    }
    scribe.write(events).await.unwrap();
}

async fn filled(count: u64) -> Log {
    let log = Flaky::default().open(1).await.unwrap();
    join_all((0..count).map(|n| write(&log, n))).await;
    log
}

fn has(state: &ConversationState, key: &str, value: &str) -> bool {
    Label::new(key, value).is_among(&state.labels)
}

fn assert_stats_agree(reader: &Reader, times: &[u64]) {
    let all = Vec::from_iter(reader.conversations().map(Result::unwrap));
    for since in times.iter().map(|time| Some(at(*time))).chain([None]) {
        let mut expected = Stats::default();
        all.iter().filter(|state| Some(state.updated_at) >= since).for_each(|state| expected.add(state));
        assert_eq!(reader.stats(since).unwrap(), (expected, Vec::new()), "since {since:?}");
    }
}

#[tokio::test]
async fn every_combination_of_filters_lists_what_reading_all_would() {
    let log = filled(140).await;
    let reader = log.reader();
    let all = reader.list(&Filter::default().limit(999)).unwrap().conversations;
    type Condition = (fn(Filter) -> Filter, fn(&ConversationState) -> bool);
    let conditions: [Condition; 6] = [
        (|it| it.label("tenant", "0"), |it| has(it, "tenant", "0")),
        (|it| it.label("desk", "1"), |it| has(it, "desk", "1")),
        (|it| it.agent("hotels"), |it| it.threads().contains_key("hotels")),
        (|it| it.status(Status::Open).status(Status::Expired), ConversationState::is_open),
        (|it| it.had(Had::Escalation), |it| it.id[1..].parse::<u64>().unwrap() % 5 < 3),
        (|it| it.since(at(20 * APART)), |it| it.updated_at >= at(20 * APART)),
    ];
    for chosen in 1..1 << conditions.len() {
        let chosen = || (0..).zip(conditions).filter(move |(bit, _)| chosen >> bit & 1 == 1).map(|(_, it)| it);
        let filter = chosen().fold(Filter::default().limit(25), |filter, (add, _)| add(filter));
        let expected = all.iter().filter(|state| chosen().all(|(_, passes)| passes(state)));
        let mut listed = Vec::new();
        let mut next = Some(u64::MAX);
        while let Some(from) = next {
            let page = reader.list(&filter.clone().page(from)).unwrap();
            listed.extend(page.conversations);
            next = page.next;
        }
        assert!(!listed.is_empty() && listed.iter().eq(expected), "{filter:?}");
    }
    let about = |subject, had| reader.list(&Filter::default().subject(subject).had(had)).unwrap().conversations;
    assert_eq!(ids(&about("C5@example.org", Had::Doubt)), ["c5"]);
    assert_eq!([about("c6@example.org", Had::Doubt), about("c5@example.org", Had::Resend)], [[], []]);
}

#[tokio::test]
async fn every_combination_of_filters_pages_and_counts_the_inbox_as_reading_all_would() {
    let log = filled(140).await;
    let reader = log.reader();
    let states = reader.inbox().unwrap().conversations;
    let all = Waiting::across(&states);
    type Condition = (fn(InboxFilter) -> InboxFilter, fn(&Waiting, &ConversationState) -> bool);
    let conditions: [Condition; 5] = [
        (|it| it.label("tenant", "0"), |_, it| has(it, "tenant", "0")),
        (|it| it.label("desk", "0"), |_, it| has(it, "desk", "0")),
        (|it| it.label("line", "0"), |_, it| has(it, "line", "0")),
        (|it| it.agent("flights"), |it, _| it.agent == "flights"),
        (|it| it.reason(Reason::InDoubt), |it, _| it.reason == "in_doubt"),
    ];
    for chosen in 0..1 << conditions.len() {
        let chosen = || (0..).zip(conditions).filter(move |(bit, _)| chosen >> bit & 1 == 1).map(|(_, it)| it);
        let filter = chosen().fold(InboxFilter::default().limit(7), |filter, (add, _)| add(filter));
        let expected = all.iter().filter(|(item, state)| chosen().all(|(_, passes)| passes(item, state)));
        let expected = Vec::from_iter(expected.map(|(item, _)| item.clone()));
        let mut listed = Vec::new();
        let mut next = Some(0);
        while let Some(from) = next {
            let page = reader.waiting(&filter.clone().page(from)).unwrap();
            assert_eq!((page.total, page.oldest), (expected.len(), Some(expected[0].since)), "{filter:?}");
            listed.extend(page.items.into_iter().map(|(item, _)| item));
            next = page.next;
        }
        assert_eq!(listed, expected, "{filter:?}");
    }
}

#[tokio::test]
async fn the_statistics_of_any_period_and_label_agree_with_the_records_before_and_after_an_erasure() {
    let log = filled(30).await;
    // The first long period ends near conversation 894.
    join_all((885..905).map(|n| write(&log, n))).await;
    let times = [0, 7 * APART, 8 * APART, 8 * APART + 1, 10 * APART, 890 * APART, 896 * APART, 999 * APART];
    let reader = log.reader();
    let readers = [reader.confined("tenant", "1"), reader.confined("desk", "2"), reader.clone()];
    readers.iter().for_each(|reader| assert_stats_agree(reader, &times));

    let ended = Selection::EndedBefore(at(20 * APART)).within(&[Label::new("tenant", "1")]);
    let receipt = audit::erase(&log, &ended, &mut audit::Order::default(), &|_| async {}).await.unwrap();
    assert_eq!(receipt.erased.len(), 3);
    readers.iter().for_each(|reader| assert_stats_agree(reader, &times));
    assert_eq!(reader.verify().unwrap().erased, 3);
}

#[tokio::test]
async fn verify_finds_a_wrong_missing_or_added_counter_and_reindex_mends_it() {
    let log = filled(6).await;
    let storage = log.reader().storage();
    let rows = || storage.read(|view| view.tables.rows(Table::Rollups, &[]).collect::<Result<Vec<_>>>()).unwrap();
    let sound = rows();
    let (key, amount) = sound.last().unwrap();
    let amount = index::number(Table::Rollups, amount).unwrap().cast_signed();
    for (key, amount) in [(&key[..], 1), (key, -amount), (b"w of nothing", 1), (id_filter::TAG, 1)] {
        storage.store.write(&mut |tables| tables.add(Table::Rollups, key, amount)).unwrap();
        assert!(matches!(log.reader().verify(), Err(AuditError::Log(LogError::BadIndex("rollups")))), "{key:?}");
        audit::rebuild(&storage).unwrap();
        assert_eq!(rows(), sound);
    }
    let mut stored = sound.iter().map(|(key, _)| key);
    assert!(stored.all(|key| ["flights", "tenant", "desk"].iter().all(|name| !contains(key, name.as_bytes()))));
}

#[tokio::test]
async fn a_confined_reader_is_refused_whatever_covers_the_whole_ledger() {
    let log = filled(2).await;
    let reader = log.reader().confined("tenant", "0");
    assert!(matches!(reader.verify(), Err(AuditError::Log(LogError::Confined))));
    assert!(matches!(reader.checkpoint(), Err(AuditError::Log(LogError::Confined))));
    assert!(reader.conversation("c0").unwrap().is_some() && reader.conversation("c1").unwrap().is_none());
    assert!(reader.confined("tenant", "1").list(&Filter::default()).unwrap().is_empty());
}

/// Counts the calls on a store, and the rows that they give.
struct Counted<T>(T, Arc<[AtomicUsize; 2]>);

impl<T> Counted<T> {
    fn count_call(&self, rows: usize) {
        self.1[0].fetch_add(1, Ordering::Relaxed);
        self.1[1].fetch_add(rows, Ordering::Relaxed);
    }
}

impl Snapshot for Counted<Box<dyn Snapshot>> {
    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.0.get(table, key).inspect(|_| self.count_call(1))
    }

    fn scan(&self, table: Table, span: KeyRange, order: ScanOrder, limit: usize) -> Result<Vec<Row>> {
        self.0.scan(table, span, order, limit).inspect(|rows| self.count_call(rows.len()))
    }

    fn count(&self, table: Table) -> Result<u64> {
        panic!("counting the rows of {table:?} reads them all in PostgreSQL")
    }
}

impl Store for Counted<Arc<Storage>> {
    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        Ok(Box::new(Counted(self.0.store.snapshot()?, self.1.clone())))
    }

    fn write(&self, _: CommitWork) -> Result<()> {
        Err(LogError::Closed)
    }

    fn bookmark(&self, _: &str) -> Result<Option<Vec<u8>>> {
        Err(LogError::Closed)
    }

    fn bookmarks(&self) -> Result<Vec<String>> {
        Err(LogError::Closed)
    }

    fn set_bookmark(&self, _: &str, _: Option<&[u8]>) -> Result<()> {
        Err(LogError::Closed)
    }

    fn close(&self) {}
}

/// How many calls a read makes, and how many rows and records it is given.
pub(super) fn cost(log: &Log, read: impl FnOnce(&Reader)) -> [usize; 2] {
    let storage = log.reader().storage();
    let counts = Arc::<[AtomicUsize; 2]>::default();
    read(&Reader::of(Storage::new(Box::new(Counted(storage.clone(), counts.clone())), storage.keys.clone()).unwrap()));
    counts.each_ref().map(|count| count.load(Ordering::Relaxed))
}

#[tokio::test]
async fn pages_and_counts_read_no_more_at_ten_times_the_size() {
    fn inbox(reader: &Reader, filter: InboxFilter) {
        assert_eq!(reader.waiting(&filter.limit(3)).unwrap().items.len(), 3);
    }
    fn list(reader: &Reader, filter: Filter) {
        assert_eq!(reader.list(&filter.limit(3)).unwrap().conversations.len(), 3);
    }
    let reads: [fn(&Reader); 7] = [
        |it| inbox(it, InboxFilter::default()),
        |it| inbox(it, InboxFilter::default().agent("hotels").reason(Reason::Stalled).page((50 * APART) << 10)),
        |it| inbox(&it.confined("tenant", "1"), InboxFilter::default().label("desk", "1")),
        |it| list(it, Filter::default().label("tenant", "1").status(Status::Open)),
        |it| assert!(it.list(&Filter::default().label("tenant", "1").had(Had::Anomaly)).unwrap().is_empty()),
        |it| assert!(it.stats(None).unwrap().0.conversations >= 130),
        |it| assert!(it.confined("tenant", "1").stats(None).unwrap().0.conversations >= 65),
    ];
    let log = filled(130).await;
    let few = reads.map(|read| cost(&log, read));
    // The sums grow with the ledger's age, so this is ten times the traffic in about the same time.
    join_all((130..1300).map(|n| write_at(&log, n, 130 * APART + n))).await;
    for (index, (read, few)) in reads.into_iter().zip(few).enumerate() {
        let many = cost(&log, read);
        assert!(many[0] * 2 <= few[0] * 3 && many[1] * 2 <= few[1] * 3, "read {index}: {few:?}, then {many:?}");
    }
}

#[tokio::test]
async fn a_page_of_the_inbox_keeps_to_its_limit_among_items_of_one_millisecond() {
    let log = Flaky::default().open(1).await.unwrap();
    for id in ["a", "b", "c"] {
        let mut scribe = Scribe::open(&log, id, 9000).await.unwrap();
        scribe.send("flights", "Go").await.unwrap();
        scribe.write(vec![Event::Escalated { turn: 1.into(), reason: Reason::Stalled }]).await.unwrap();
    }
    let page = |from| log.reader().waiting(&InboxFilter::default().limit(2).page(from)).unwrap();
    let second = page(page(0).next.unwrap());
    assert_eq!((page(0).items.len(), second.items.len(), second.next), (2, 1, None));
    assert_eq!(second.items[0].0.conversation, "c");
}
