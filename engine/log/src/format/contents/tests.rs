use projections::{Artifact, Event, Input, Lookup, Part, TaskReport, TaskState, TaskStatus, Update, WithInputs};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;

use crate::{
    audit::{self, AuditError, Keys, Selection},
    error::LogError,
    fixtures::*,
    format::Entry,
    read::{Filter, Reader},
    store::Table,
    write::Log,
};

/// The bytes of the records and of their contents.
fn stored(log: &Log) -> usize {
    let tables = log.reader().storage().store.snapshot().unwrap();
    let rows = [Table::Records, Table::Contents].into_iter().flat_map(|table| tables.rows(table, &[]));
    rows.map(Result::unwrap).map(|(key, value)| key.len() + value.len()).sum()
}

fn snapshot(artifacts: Vec<Artifact>) -> Input {
    let status = TaskStatus { state: TaskState::Working, message: None, time: None, annotation: None };
    let report = TaskReport::new("task".into(), None, vec![Update::Snapshot { status, artifacts }]);
    Input::Heard { agent: "flights".into(), report }
}

/// Records a reply that changes next to nothing.
async fn hear(scribe: &mut Scribe, input: Input, body: &str) {
    let events = vec![Event::HoldSet { held: false }];
    scribe.append(Entry { inputs: vec![input], events, wire: received(body), ..Entry::default() }).await.unwrap();
}

#[tokio::test]
async fn an_echoed_history_costs_what_is_new_through_a_restart_and_comes_back_exactly() {
    let dir = tempfile::tempdir().unwrap();
    let mut scribe = Scribe::open(&open(dir.path()).await, "trip", 9000).await.unwrap();
    let texts: Vec<_> = (0..120).map(|turn| hex::encode(noise(turn, 150))).collect();
    let mut heard = Vec::new();
    let mut costs = Vec::new();
    for turn in 1..=texts.len() {
        if turn == 100 {
            scribe.log.close().await;
            scribe = Scribe::load(&open(dir.path()).await, "trip").await.unwrap();
        }
        // Halfway, the agent takes to another order of keys.
        let message = |text: &String| match turn < 60 {
            true => format!(r#"{{"role": "ROLE_USER", "parts": [{{"text": "{text}"}}]}}"#),
            false => format!(r#"{{"parts": [{{"text": "{text}"}}], "role": "ROLE_USER"}}"#),
        };
        let history: Vec<_> = texts[..turn].iter().map(message).collect();
        let body = format!(r#"{{"id": {turn}, "history": [{}], "é": "\u00e9"}}"#, history.join(", "));
        let input = snapshot(texts[..turn].iter().map(|text| Artifact::new(&text[..8], vec![text.into()])).collect());
        let before = stored(&scribe.log);
        hear(&mut scribe, input.clone(), &body).await;
        costs.push(stored(&scribe.log) - before);
        heard.push((input, body));
    }
    assert!(costs[90..].iter().all(|cost| *cost < costs[30] + 80), "{costs:?}");

    let reader = Reader::open(dir.path()).unwrap();
    let records = reader.records("trip").unwrap();
    let read = records[1..].iter().map(|record| (record.inputs()[0].clone(), record.wire[0].body.clone()));
    assert!(read.eq(heard));
    assert!(reader.after(120, 1).unwrap().records == records[120..], "the last is read with none before it");
}

#[tokio::test]
async fn a_file_is_stored_once_however_often_it_passes() {
    let dir = tempfile::tempdir().unwrap();
    let log = open(dir.path()).await;
    let bytes = noise(1, 300_000);
    let chunks: Vec<_> = bytes.chunks(15_000).map(Part::bytes).collect();
    let mut scribe = Scribe::open(&log, "trip", 9000).await.unwrap();
    for chunk in &chunks {
        scribe.send("flights", chunk.clone()).await.unwrap();
    }
    let mut scribe = Scribe::load(&log, "trip").await.unwrap();
    let whole = Part::bytes(&bytes).with_filename("scan.pdf");
    hear(&mut scribe, snapshot(vec![Artifact::new("scan", chunks.clone())]), &json!([chunks, chunks]).to_string())
        .await;
    scribe.send("hotels", whole.clone()).await.unwrap();

    assert!(stored(&log) < bytes.len() * 6 / 5, "{}", stored(&log));
    let state = Reader::open(dir.path()).unwrap().conversation("trip").unwrap().unwrap();
    assert!(state == scribe.state && state.turns()[20].submission.parts[0].to_bytes() == Some(bytes));
}

#[tokio::test]
async fn texts_that_are_edits_of_one_another_come_back_exactly() {
    let disk = Flaky::default();
    let mut scribe = Scribe::open(&disk.open(1).await.unwrap(), "trip", 9000).await.unwrap();
    let mut dice = StdRng::seed_from_u64(7);
    let mut bodies = vec![hex::encode(noise(0, 3000))];
    for seed in 1..60 {
        let mut body = String::new();
        while body.len() < 6000 {
            let old = &bodies[dice.random_range(0..bodies.len())];
            let start = dice.random_range(0..old.len());
            body += &old[start..old.len().min(start + dice.random_range(0..2000))];
            body += &hex::encode(noise(seed, dice.random_range(0..9))).repeat(dice.random_range(0..20));
        }
        hear(&mut scribe, Input::Tick, &body).await;
        bodies.push(body);
    }
    for (body, position) in bodies.iter().zip(0..).skip(1) {
        assert!(scribe.log.reader().after(position, 1).unwrap().records[0].wire == received(body), "{position}");
    }
}

async fn with_file(log: &Log) -> Part {
    let file = Part::bytes(noise(1, 20_000)).with_filename("scan.pdf");
    let mut scribe = Scribe::open(log, "trip", 9000).await.unwrap();
    scribe.send("flights", file.clone()).await.unwrap();
    scribe.complete("context").await.unwrap();
    file
}

#[tokio::test]
async fn only_asking_for_a_file_reads_it_and_no_step_is_taken_on_one_that_cannot_be_read() {
    let dir = tempfile::tempdir().unwrap();
    let log = open(dir.path()).await;
    let file = with_file(&log).await;
    let reader = log.reader();
    let (key, mut page) = reader.view(|view| view.tables.last(Table::Contents)).unwrap().unwrap();
    page[99] ^= 1;
    reader.storage().store.write(&mut |tables| tables.put(Table::Contents, &key, &page)).unwrap();

    let mut scribe = Scribe::load(&log, "trip").await.unwrap();
    let part = scribe.state.turns()[0].submission.parts[0].clone();
    assert_eq!((part.filename(), part.size(), part.as_text()), (Some("scan.pdf"), file.size(), None));
    assert_eq!(reader.list(&Filter::default()).unwrap().conversations.len(), 1);
    scribe.send("hotels", "A room").await.unwrap();

    let damaged = reader.records("trip").unwrap_err();
    assert!(matches!(damaged, LogError::BadRecord { position: 2, .. }));
    assert_eq!(reader.verify().unwrap_err(), AuditError::Log(damaged.clone()));
    assert!(part.to_bytes().is_none() && json!(part)["data"]["unreadable"].is_string());
    assert_eq!(scribe.send("hotels", "A car").await, Err(damaged));
}

#[tokio::test]
async fn a_file_is_sealed_backed_up_and_erased_with_its_conversation() {
    let dir = tempfile::tempdir().unwrap();
    let log = open(dir.path()).await;
    let file = with_file(&log).await;
    let mut scribe = Scribe::load(&log, "trip").await.unwrap();
    scribe.write(vec![Event::Ended { status: projections::Status::Done }]).await.unwrap();
    let copy = tempfile::tempdir().unwrap();
    log.reader().backup(copy.path(), Keys::With).unwrap();

    let trip = Selection::Conversation("trip".to_owned());
    audit::tests::erase(&log, trip).await;
    assert_eq!(scribe.state.turns()[0].submission.parts[0].to_bytes(), None);

    audit::reindex(copy.path()).await.unwrap();
    let restored = Scribe::load(&open(copy.path()).await, "trip").await.unwrap();
    assert!(restored.state.turns()[0].submission.parts == [file]);
    restored.log.reader().verify().unwrap();
}
