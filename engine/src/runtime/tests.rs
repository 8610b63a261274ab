//! Halts and panics, on a disk and a clock that fail on demand.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::{Duration, SystemTime},
};

use log::{LogError, simulation::Flaky};
use projections::{Lookup, Status, Timestamp, TurnState};
use rules::Fact;

use super::recent::IdleConversation;
use crate::{
    api::{Builder, End, Ledger},
    error::Error,
    testing::{Fault, Gate, Method, TestAgent},
};

fn on(disk: &Flaky) -> Builder {
    let mut builder = Ledger::builder("unused");
    builder.log.simulated = Some(Arc::new(disk.clone()));
    builder
}

async fn until(condition: impl Fn() -> bool) {
    let met = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), met).await.expect("it never happened");
}

fn is_halt<T>(result: &Result<T, Error>) -> bool {
    result.as_ref().is_err_and(Error::is_halt)
}

#[tokio::test]
async fn replies_that_come_during_a_halt_are_stored_after_it_with_no_doubt() {
    let agent = TestAgent::echo().start().await.unwrap();
    let gate = Gate::new();
    let disk = Flaky::default();
    let ledger = on(&disk).agent("flights", agent.url()).on_demand().open().await.unwrap();
    let reader = ledger.reader();
    let mut events = ledger.events(0);
    let mut sent = Vec::new();
    for trip in 0..20 {
        agent.inject(Method::Send, Fault::hang(&gate).after_running());
        let trip = ledger.conversation(format!("trip-{trip}")).open().await.unwrap();
        sent.push((trip.send("flights", "To Lisbon").start().await.unwrap(), trip));
    }
    until(|| agent.journal().ran.len() == sent.len()).await;

    disk.fail_after(0);
    gate.open();
    for (pending, trip) in &sent {
        assert!(is_halt(&pending.outcome().await));
        assert!(is_halt(&trip.send("flights", "And back").await));
    }
    assert_eq!(ledger.halted().map(|error| error.reason()), Some("halted"));

    disk.fail_after(usize::MAX);
    until(|| ledger.halted().is_none()).await;
    for (_, trip) in &sent {
        let turns = || reader.conversation(trip.id()).unwrap().unwrap().turns().to_vec();
        until(|| turns()[0].is_settled()).await;
        assert_eq!((turns().len(), turns()[0].doubts()), (1, 0));
    }
    assert_eq!(agent.journal().count(Method::Send), sent.len());
    let last = reader.head().unwrap();
    while events.next().await.unwrap().unwrap().position < last {}
    assert_eq!(sent[0].1.send("flights", "And back").await.unwrap().turn().state, TurnState::Completed);
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_failed_is_there_once_or_not_at_all() {
    for changes in 0.. {
        let disk = Flaky::default();
        let mut builder = on(&disk);
        builder.log.inline = true;
        let ledger = builder.open().await.unwrap();
        disk.fail_after(changes);
        let record = async || ledger.conversation("trip").open().await?.record(Fact::new("seat", "aisle")).await;
        let first = record().await;
        tokio::time::sleep(Duration::from_secs(3600)).await;
        disk.fail_after(usize::MAX);
        until(|| ledger.halted().is_none()).await;

        assert_eq!(record().await, Ok(1), "after {changes} changes");
        assert_eq!(ledger.reader().verify().unwrap().records, 2, "after {changes} changes");
        if !is_halt(&first) {
            return assert!(first.is_ok() && changes > 5);
        }
    }
}

#[tokio::test]
async fn a_ledger_that_another_has_replaced_stays_halted() {
    let root = tempfile::tempdir().unwrap();
    let [ours, other, aside] = ["ours", "other", "aside"].map(|name| root.path().join(name));
    Ledger::builder(&other).open().await.unwrap().shutdown().await;
    let ledger = Ledger::builder(&ours).open().await.unwrap();
    std::fs::rename(&ours, aside).unwrap();
    log::simulation::fail_a_commit(&ledger.reader()).unwrap_err();
    assert!(is_halt(&ledger.conversation("trip").open().await));
    std::fs::rename(other, &ours).unwrap();

    assert!(matches!(ledger.failed().await, LogError::Halted(cause) if matches!(*cause, LogError::Foreign(_))));
    assert!(is_halt(&ledger.conversation("trip").open().await));
    assert_eq!(log::Reader::open(ours).unwrap().head(), Ok(0));
}

/// A clock that can be set forward, and made to panic once.
#[derive(Default)]
struct Dial {
    ahead: AtomicU64,
    panics: AtomicBool,
}

fn with_dial(mut builder: Builder) -> (Builder, Arc<Dial>) {
    let dial = Arc::new(Dial::default());
    let read = dial.clone();
    builder.world.clock = Arc::new(move || {
        assert!(!read.panics.swap(false, Ordering::SeqCst), "the clock panics on purpose");
        Timestamp::from(SystemTime::now()) + Duration::from_secs(read.ahead.load(Ordering::SeqCst))
    });
    (builder, dial)
}

#[tokio::test]
async fn an_actor_that_panics_starts_again_and_finishes_its_turn() {
    let agent = TestAgent::echo().start().await.unwrap();
    let gate = Gate::new();
    agent.inject(Method::Send, Fault::hang(&gate).after_running());
    let (builder, dial) = with_dial(on(&Flaky::default()).agent("flights", agent.url()).on_demand());
    let ledger = builder.open().await.unwrap();
    let trip = ledger.conversation("trip").open().await.unwrap();
    trip.send("flights", "To Lisbon").start().await.unwrap();
    until(|| agent.journal().ran.len() == 1).await;

    dial.panics.store(true, Ordering::SeqCst);
    assert_eq!(trip.state().await.unwrap_err(), Error::Panicked);
    gate.open();

    until(|| ledger.reader().conversation("trip").unwrap().unwrap().turns()[0].is_settled()).await;
    assert_eq!(trip.outcome(1).await.unwrap().turn().state, TurnState::Completed);
    assert_eq!(agent.journal().ran.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_sweeper_that_panics_starts_again_and_ends_what_is_overdue() {
    let (mut builder, dial) = with_dial(on(&Flaky::default()));
    builder.log.inline = true;
    let ledger = builder.open().await.unwrap();
    ledger.conversation("trip").open().await.unwrap();
    // Its actor leaves meanwhile, so only the sweeper reads the clock.
    tokio::time::sleep(Duration::from_secs(5)).await;
    dial.panics.store(true, Ordering::SeqCst);
    until(|| !dial.panics.load(Ordering::SeqCst)).await;

    dial.ahead.store(2 * 24 * 3600, Ordering::SeqCst);
    until(|| ledger.reader().conversation("trip").unwrap().unwrap().status == Status::Expired).await;
    ledger.shutdown().await;
}

#[cfg(feature = "host")]
#[tokio::test]
async fn a_hosted_turn_that_a_halt_cut_short_runs_again_after_it() {
    use crate::host::{self, Done, Turn, Worker};

    struct FillsTheDisk(Flaky, AtomicBool);

    impl Worker for FillsTheDisk {
        const RERUNNABLE: bool = true;

        async fn work(&self, turn: Turn) -> host::Result<Done> {
            if self.1.swap(false, Ordering::SeqCst) {
                self.0.fail_after(0);
            }
            Ok(turn.complete())
        }
    }

    let disk = Flaky::default();
    let hosting = on(&disk).open().await.unwrap();
    let host = hosting.host("flights", FillsTheDisk(disk.clone(), true.into())).anonymous().start().unwrap();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(host.serve(listener));
    let caller = on(&Flaky::default()).agent("flights", url).open().await.unwrap();
    let trip = caller.conversation("trip").open().await.unwrap();
    let pending = trip.send("flights", "To Lisbon").start().await.unwrap();

    until(|| hosting.halted().is_some()).await;
    disk.fail_after(usize::MAX);
    assert_eq!(pending.outcome().await.unwrap().turn().state, TurnState::Completed);
}

/// Opens a conversation with a fact of this many bytes, and lets its actor leave.
async fn leave_idle(ledger: &Ledger, id: &str, bytes: usize) {
    ledger.conversation(id).open().await.unwrap().record(Fact::new("notes", "n".repeat(bytes))).await.unwrap();
    tokio::time::sleep(Duration::from_secs(60)).await;
}

fn in_memory(ledger: &Ledger) -> Vec<String> {
    let streams = ledger.0.engine.recent.streams_after(0, usize::MAX);
    streams.into_iter().map(|stream| ledger.reader().id_of(stream).unwrap().unwrap()).collect()
}

async fn inline(mut builder: Builder) -> Ledger {
    builder.log.inline = true;
    builder.open().await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn the_conversations_used_last_stay_in_memory_as_far_as_the_budget_goes() {
    let ledger = inline(on(&Flaky::default()).memory(250_000)).await;
    for id in ["a", "b", "a", "c"] {
        leave_idle(&ledger, id, 100_000).await;
    }
    assert_eq!(in_memory(&ledger), ["a", "c"]);
    leave_idle(&ledger, "large", 300_000).await;
    assert_eq!(in_memory(&ledger), ["large"]);

    let large = ledger.get("large").await.unwrap();
    assert_eq!(Some(large.state().await.unwrap()), ledger.reader().conversation("large").unwrap());
    large.end(End::Done).await.unwrap();
    tokio::time::sleep(Duration::from_secs(60)).await;
    assert_eq!(in_memory(&ledger), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_conversation_in_memory_is_used_only_if_the_log_has_no_more_of_it() {
    let ledger = inline(on(&Flaky::default())).await;
    let recent = &ledger.0.engine.recent;
    leave_idle(&ledger, "trip", 1).await;
    let mut marked = *recent.take("trip").unwrap();
    marked.state.held = true;
    recent.keep(&"trip".into(), marked);
    let trip = ledger.get("trip").await.unwrap();
    assert!(trip.state().await.unwrap().held, "it was read again");

    tokio::time::sleep(Duration::from_secs(60)).await;
    let mut stale = *recent.take("trip").unwrap();
    stale.state.held = false;
    // The first is caught up with record by record, and the second is too far behind for that.
    for (name, records) in [("few", 3), ("many", 40)] {
        for version in 0..records {
            trip.record(Fact::new(name, version)).await.unwrap();
        }
        tokio::time::sleep(Duration::from_secs(60)).await;
        let IdleConversation { cursor, state, .. } = &stale;
        let copy = IdleConversation { cursor: cursor.clone(), state: state.clone(), secrets: Default::default() };
        recent.keep(&"trip".into(), copy);
        assert_eq!(Some(trip.state().await.unwrap()), ledger.reader().conversation("trip").unwrap());
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_outlasts_an_eviction() {
    let ledger = inline(on(&Flaky::default())).await;
    let trip = ledger.conversation("trip").open().await.unwrap();
    let held = trip.wait(|live| Ok(live.state.held.then_some(())));
    let evict_and_hold = async {
        drop(ledger.0.engine.evict(&"trip".into()).await.unwrap());
        trip.hold(true).await
    };
    assert_eq!(tokio::join!(biased; held, evict_and_hold), (Ok(()), Ok(())));
}
