//! The paths that every turn, or every reading of a conversation, goes through.

use std::hint::black_box;

use a2a_ledger::{
    ConversationState, Fact, Ledger, Part, Result,
    testing::{Steps, TestAgent},
    view::{ConversationView, Told},
};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use futures::future::try_join_all;
use projections::finder::Finder;

const TURNS: u64 = 20;
const AT_ONCE: u64 = 256;
const DOCUMENT: usize = 3_000_000;

fn passport() -> Fact {
    Fact::new("passport", "X1234567").sensitive()
}

/// A compressed file, whose bytes are as good as random, and a file of text.
fn documents() -> [(&'static str, Part); 2] {
    let states = std::iter::successors(Some(1_u64), |state| Some(state.wrapping_mul(6_364_136_223_846_793_005)));
    let compressed: Vec<u8> = states.map(|state| state.to_be_bytes()[0]).take(DOCUMENT).collect();
    let lines = (0..).flat_map(|line| format!("Item {line}, a window seat on 12 March, EUR 140.50\n").into_bytes());
    [("compressed", Part::bytes(compressed)), ("text", Part::bytes(lines.take(DOCUMENT).collect::<Vec<_>>()))]
}

/// Its time with a sensitive fact, over its time with an ordinary one, is the price of the guard and the mask.
async fn send_and_show(ledger: &Ledger, id: &str, fact: Fact, document: Part) -> Result<String> {
    let claim = ledger.conversation(id).open().await?;
    claim.record(fact).await?;
    claim.send("clerk", document).await?;
    let state = ledger.reader().conversation(id)?.unwrap_or_default();
    let mut view = serde_json::json!(state.view());
    state.mask(&mut view);
    Ok(view.to_string())
}

async fn converse(ledger: &Ledger) -> Result<()> {
    let trip = ledger.conversation("trip").open().await?;
    trip.record(passport()).await?;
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
    let clerk = runtime.block_on(TestAgent::scripted(|_| Steps::reply("Filed")).start()).expect("an agent");
    let builder = Ledger::builder(dir.path()).agent("echo", agent.url()).agent("clerk", clerk.url());
    let ledger = runtime.block_on(builder.open()).expect("a ledger");
    runtime.block_on(converse(&ledger)).expect("a conversation");
    let reader = ledger.reader();
    let records = reader.records("trip").expect("its records");
    let state = ConversationState::fold(&records).expect("its state");

    let mut group = criterion.benchmark_group("read");
    group.throughput(Throughput::Elements(TURNS));
    group.bench_function("load", |bench| bench.iter(|| reader.conversation("trip")));
    group.bench_function("fold", |bench| bench.iter(|| ConversationState::fold(black_box(&records))));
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
    let mut group = criterion.benchmark_group("document");
    group.sample_size(10);
    for (kind, document) in documents() {
        for (name, fact) in [("plain", Fact::new("passport", "X1234567")), ("guarded", passport())] {
            group.bench_function(format!("{kind}/{name}"), |bench| {
                bench.iter(|| {
                    let id = ids.next().unwrap_or_default();
                    runtime.block_on(send_and_show(&ledger, &id, fact.clone(), document.clone())).expect("a turn")
                });
            });
        }
    }
    group.finish();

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
