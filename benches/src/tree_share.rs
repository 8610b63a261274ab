//! Measures the tree's share of a workload's time, and a checkpoint's time as the log grows. Prints a JSON line for each size.
//! Usage: cargo bench --bench tree_share [-- EMPTY_DIR_OR_POSTGRES_URL]
//!
//! The tree cannot be turned off, so its work for the same records is done once more, alone. The share is an upper
//! bound: it counts that work as if nothing could run beside it, and with a commit of its own.

use std::{error::Error, path::PathBuf, time::Instant};

use a2a_ledger::{End, Ledger, testing::TestAgent};
use futures::{StreamExt, TryStreamExt, stream};

const AT_ONCE: usize = 256;
const TURNS: usize = 4;
/// How many conversations the log has at each measurement.
const SIZES: [usize; 2] = [2_000, 20_000];
const CHECKPOINTS: u32 = 200;

async fn converse(ledger: &Ledger, number: usize) -> a2a_ledger::Result<()> {
    let conversation = ledger.conversation(format!("trip-{number}")).open().await?;
    for turn in 0..TURNS {
        conversation.send("echo", format!("Message {turn}, about a flight to Lisbon")).await?;
    }
    conversation.end(End::Done).await.map(drop)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let dir = tempfile::tempdir()?;
    let place = std::env::args().skip(1).find(|arg| arg != "--bench").map_or_else(|| dir.path().into(), PathBuf::from);
    let agent = TestAgent::echo().start().await?;
    let ledger = Ledger::builder(place).agent("echo", agent.url()).open().await?;
    let reader = ledger.reader();
    let mut done = 0;
    let mut workload = 0.0;
    for size in SIZES {
        let started = Instant::now();
        stream::iter(done..size).map(Ok).try_for_each_concurrent(AT_ONCE, |number| converse(&ledger, number)).await?;
        workload += started.elapsed().as_secs_f64();
        done = size;

        let started = Instant::now();
        log::simulation::regrow_tree(&reader)?;
        let tree = started.elapsed().as_secs_f64();

        let started = Instant::now();
        (0..CHECKPOINTS).try_for_each(|_| reader.checkpoint().map(drop))?;
        let checkpoint = started.elapsed() / CHECKPOINTS;

        let turns = (size * TURNS) as f64;
        let figures = serde_json::json!({
            "records": reader.head()?,
            "turns_per_s": turns / workload,
            "tree_us_per_turn": tree * 1e6 / turns,
            "tree_percent": tree * 100.0 / workload,
            "checkpoint_ms": checkpoint.as_secs_f64() * 1e3,
        });
        println!("{figures}");
    }
    ledger.shutdown().await;
    Ok(())
}
