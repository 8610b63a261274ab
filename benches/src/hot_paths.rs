//! The paths that every turn, or every reading of a conversation, goes through.

use std::hint::black_box;

use a2a_ledger::{
    Fact, Ledger, Part, Result,
    projections::{Conversation, spelling::Finder, told::Told, view::ConversationView},
    testing::TestAgent,
};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use futures::future::try_join_all;

const TURNS: u64 = 20;
const AT_ONCE: u64 = 256;

async fn converse(ledger: &Ledger) -> Result<()> {
    let trip = ledger.conversation("trip").open().await?;
    trip.record(Fact::new("passport", "X1234567").sensitive()).await?;
    trip.record(Fact::new("dates", "12 to 15 March").share("echo")).await?;
    for turn in 0..TURNS {
        trip.send("echo", format!("Message {turn}, about a flight to Lisbon")).await?;
    }
    Ok(())
}

fn hot_paths(criterion: &mut Criterion) {
    let runtime = tokio::runtime::Runtime::new().expect("a runtime");
    let dir = tempfile::tempdir().expect("a directory");
    let agent = runtime.block_on(TestAgent::echo().start()).expect("an agent");
    let ledger = runtime.block_on(Ledger::builder(dir.path()).agent("echo", agent.url()).open()).expect("a ledger");
    runtime.block_on(converse(&ledger)).expect("a conversation");
    let reader = ledger.reader();
    let records = reader.records("trip").expect("its records");
    let state = Conversation::fold(&records).expect("its state");

    let mut group = criterion.benchmark_group("read");
    group.throughput(Throughput::Elements(TURNS));
    group.bench_function("load", |bench| bench.iter(|| reader.conversation("trip")));
    group.bench_function("fold", |bench| bench.iter(|| Conversation::fold(black_box(&records))));
    group.bench_function("view", |bench| bench.iter(|| ConversationView::from(black_box(&state))));
    group.bench_function("told", |bench| bench.iter(|| Told::of(black_box(&state))));
    group.finish();

    let mut group = criterion.benchmark_group("guard");
    for bytes in [256, 65_536] {
        let message = [Part::text("A window seat on 12 March, ok? ".chars().cycle().take(bytes).collect::<String>())];
        group.throughput(Throughput::Bytes(bytes as u64));
        group.bench_function(bytes.to_string(), |bench| bench.iter(|| Finder::sensitive(&state).found_in(&message)));
    }
    group.finish();

    let mut ids = (0_u64..).map(|number| number.to_string());
    let mut group = criterion.benchmark_group("commit");
    for at_once in [1, AT_ONCE] {
        group.throughput(Throughput::Elements(at_once));
        group.bench_function(at_once.to_string(), |bench| {
            bench.iter(|| {
                let openings = (0..at_once).zip(&mut ids).map(|(_, id)| ledger.conversation(id).open());
                runtime.block_on(try_join_all(openings)).expect("conversations")
            });
        });
    }
    group.finish();

    criterion.bench_function("turn", |bench| {
        bench.iter(|| {
            let opening = ledger.conversation(ids.next().unwrap_or_default()).open();
            runtime.block_on(async { opening.await?.send("echo", "Hello").await }).expect("a turn")
        });
    });
    runtime.block_on(ledger.shutdown());
}

criterion_group!(benches, hot_paths);
criterion_main!(benches);
