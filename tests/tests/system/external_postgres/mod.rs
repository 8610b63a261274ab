//! What only PostgreSQL has. `tests/external.sh` also runs the other modules' tests on it.

#[cfg(unix)]
mod hosting;
mod late_commit;
mod migration;
mod outages;
mod pooler;
mod replicas;
mod round_trips;
mod storage;
mod storm;
mod urls;

use a2a_ledger::testing::{Gate, Steps, TestAgent};

fn schema(url: &str) -> &str {
    url.split_once("schema=").and_then(|(_, rest)| rest.split('&').next()).unwrap()
}

/// Works on each message until the gate opens.
async fn held_at(gate: &Gate) -> TestAgent {
    let gate = gate.clone();
    TestAgent::scripted(move |_| Steps::new().wait(&gate).complete()).start().await.unwrap()
}
