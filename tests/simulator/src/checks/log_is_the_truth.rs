//! What the engine holds in memory, what it published and every index follow from the records alone.

use a2a_ledger::{Ledger, LogError, Reader, replay::Replay};
use log::simulation::{Row, Table, rebuild, storage};

use super::{Checked, Reading, ensure};
use crate::world::{Sim, sleep};

pub async fn check(sim: &Sim, ledger: &Ledger, mut reading: Reading) -> Checked {
    let reader = ledger.reader();
    let failed = |error: &dyn std::error::Error| error.to_string();
    for id in reading.states.keys() {
        let held = async { ledger.get(id).await?.state().await }.await.map_err(|error| failed(&error))?;
        // Read afresh, since an idle conversation records a restore only when it is next loaded.
        ensure!(reader.conversation(id) == Ok(Some(held)), "{id} is not in memory what it is in the log");
        let replay =
            Replay::of(&reader.records(id).map_err(|error| failed(&error))?).map_err(|error| failed(&error))?;
        ensure!(replay.difference.is_none(), "{id} is decided otherwise when replayed: {:?}", replay.difference);
    }
    reading.catch_up(sim, &reader).ok_or("the log is unreadable")?;
    let Reading { records, erased, .. } = reading;
    // The subscriber catches up, also with what other replicas have committed.
    sleep(1000).await;
    let published: Vec<_> = sim.world().published.iter().map(|record| record.position).collect();
    ensure!(published.is_sorted_by(|a, b| a < b), "a subscriber was shown a record twice or out of order");
    ensure!(records.iter().all(|it| published.binary_search(&it.position).is_ok()), "a subscriber missed a record");
    ensure!(erased.iter().all(|it| sim.world().told_erased.contains(it)), "a subscriber missed an erasure");
    for record in &records {
        let earlier = records.iter().find(|it| it.stream == record.stream && it.seq + 1 == record.seq);
        ensure!(earlier.is_none_or(|it| it.time <= record.time), "time runs backwards at record {}", record.position);
    }

    let before = indexes(&reader).map_err(|error| failed(&error))?;
    rebuild(&storage(&reader)).map_err(|error| failed(&error))?;
    ensure!(indexes(&reader) == Ok(before), "the indexes come out otherwise when rebuilt");
    Ok(())
}

/// The rows of each index.
fn indexes(reader: &Reader) -> Result<Vec<Vec<Row>>, LogError> {
    storage(reader).read(|view| Table::INDEXES.iter().map(|table| view.tables.rows(*table, &[]).collect()).collect())
}
