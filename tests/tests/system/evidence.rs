//! Tampering with a real ledger, and what `verify`, `checkpoint`, `export` and `reindex` make of it.

use std::fs;

use a2a_ledger::{audit::Bundle, testing::TestAgent};
use a2a_ledger_tests::{AGENT, Sandbox, ledger_files};
use redb::{ReadableTable, TableDefinition};
use serde_json::Value;

type Table<'a> = redb::Table<'a, &'static [u8], &'static [u8]>;
type Change<'a> = &'a dyn Fn(&mut Table);

/// A ledger with the finished conversations `first` and `second`, its checkpoint, and where `first` ends.
async fn sample() -> (Sandbox, Value, u64) {
    let sandbox = Sandbox::unaudited();
    let agent = TestAgent::echo().start().await.unwrap();
    sandbox.finish_conversations(&agent, &["first", "second"]).await;
    let checkpoint = sandbox.json(0, &["checkpoint", "--out", "checkpoint.json"]).await;
    let end_of_first = sandbox.reader().records("first").unwrap().last().unwrap().position;
    (sandbox, checkpoint, end_of_first)
}

/// Edits a table as someone with the file and redb could, so that every page checksum still holds.
fn edit(sandbox: &Sandbox, table: &str, change: impl FnOnce(&mut Table)) {
    let database = redb::Database::open(sandbox.ledger().join("log.redb")).unwrap();
    let transaction = database.begin_write().unwrap();
    change(&mut transaction.open_table(TableDefinition::new(table)).unwrap());
    transaction.commit().unwrap();
}

fn get(records: &Table, position: u64) -> Vec<u8> {
    records.get(&position.to_be_bytes()[..]).unwrap().unwrap().value().to_vec()
}

fn put(records: &mut Table, position: u64, bytes: &[u8]) {
    records.insert(&position.to_be_bytes()[..], bytes).unwrap();
}

fn remove(records: &mut Table, positions: impl IntoIterator<Item = u64>) {
    positions.into_iter().for_each(|position| drop(records.remove(&position.to_be_bytes()[..]).unwrap().unwrap()));
}

/// Runs a command that must fail, and gives its reason and message.
async fn failure(sandbox: &Sandbox, args: &[&str]) -> String {
    let error = &sandbox.json(1, args).await["error"];
    format!("{}: {}", error["reason"].as_str().unwrap(), error["message"].as_str().unwrap())
}

#[tokio::test]
async fn editing_dropping_or_swapping_any_record_is_named() {
    let (sandbox, checkpoint, _) = sample().await;
    let log = sandbox.ledger().join("log.redb");
    let head = checkpoint["position"].as_u64().unwrap();
    let original = fs::read(&log).unwrap();
    for position in 1..=head {
        let other = position % head + 1;
        let edited = |records: &mut Table| {
            let mut bytes = get(records, position);
            *bytes.last_mut().unwrap() ^= 1;
            put(records, position, &bytes);
        };
        let swapped = |records: &mut Table| {
            let one = get(records, position);
            let two = get(records, other);
            put(records, position, &two);
            put(records, other, &one);
        };
        let dropped = |records: &mut Table| remove(records, [position]);
        let cases: [(Change, _); 3] = [
            (&edited, format!("{position} does not match its hash")),
            (&swapped, format!("{} is out of place", position.min(other))),
            (&dropped, format!("{position} is missing")),
        ];
        for (change, expected) in cases {
            fs::write(&log, &original).unwrap();
            edit(&sandbox, "records", change);
            assert_eq!(failure(&sandbox, &["verify"]).await, format!("damaged: record {expected}"));
        }
    }
}

#[tokio::test]
async fn a_byte_changed_in_the_file_is_traced_to_its_record() {
    let (sandbox, ..) = sample().await;
    let log = sandbox.ledger().join("log.redb");
    let mut record = Vec::new();
    edit(&sandbox, "records", |records| record = get(records, 3));
    let mut bytes = fs::read(&log).unwrap();
    // Pages that were copied on write leave stale copies too.
    while let Some(start) = bytes.windows(record.len()).position(|window| window == record) {
        bytes[start + record.len() - 1] ^= 1;
    }
    fs::write(&log, bytes).unwrap();
    let before = ledger_files(&sandbox.ledger());
    for command in [&["verify"][..], &["show", "first"], &["open", "third"]] {
        assert_eq!(failure(&sandbox, command).await, "damaged: record 3 does not match its hash");
    }
    assert!(ledger_files(&sandbox.ledger())["log.redb"] == before["log.redb"]);
}

#[tokio::test]
async fn a_removed_conversation_shows_and_so_does_a_log_rewritten_from_there() {
    let (sandbox, checkpoint, end_of_first) = sample().await;
    let head = checkpoint["position"].as_u64().unwrap();
    let key = checkpoint["public_key"].as_str().unwrap();
    let anchored = ["verify", "--checkpoint", "checkpoint.json", "--public-key", key];
    assert_eq!(sandbox.json(0, &anchored).await["checkpoint"], head);

    edit(&sandbox, "records", |records| remove(records, end_of_first + 1..=head));
    assert_eq!(failure(&sandbox, &["verify"]).await, format!("damaged: record {} is missing", end_of_first + 1));
    sandbox.json(0, &["reindex"]).await;
    assert_eq!(sandbox.json(0, &["verify"]).await["conversations"], 1);
    assert!(failure(&sandbox, &anchored).await.starts_with("cut: "));

    sandbox.finish_conversations(&TestAgent::echo().start().await.unwrap(), &["second", "third"]).await;
    sandbox.json(0, &["verify"]).await;
    assert!(failure(&sandbox, &anchored).await.starts_with("rewritten: "));
    let laundering = ["checkpoint", "--checkpoint", "checkpoint.json", "--out", "next.json"];
    assert!(failure(&sandbox, &laundering).await.starts_with("rewritten: "));
    assert!(!sandbox.path().join("next.json").exists());
}

#[tokio::test]
async fn a_checkpoint_must_be_this_ledgers_and_unaltered() {
    let ((sandbox, ours, _), (other, theirs, _)) = tokio::join!(sample(), sample());
    let foreign = other.path().join("checkpoint.json");
    let altered = fs::read_to_string(&foreign)
        .unwrap()
        .replace(theirs["ledger"].as_str().unwrap(), ours["ledger"].as_str().unwrap());
    fs::write(sandbox.path().join("altered.json"), altered).unwrap();
    for (flag, value, expected) in [
        ("--checkpoint", foreign.to_str().unwrap(), "bad_checkpoint: the checkpoint was made for another ledger"),
        ("--checkpoint", "altered.json", "bad_checkpoint: the checkpoint does not match its signature"),
        ("--checkpoint", "ledger/keys", "bad_checkpoint: the checkpoint is not in the form of one"),
        ("--checkpoint", "absent.json", "io: "),
        ("--public-key", theirs["public_key"].as_str().unwrap(), "wrong_signer: "),
    ] {
        let failure = failure(&sandbox, &["verify", flag, value]).await;
        assert!(failure.starts_with(expected), "{failure}");
    }
    sandbox.json(2, &["verify", "--public-key", "abc"]).await;
}

#[tokio::test]
async fn a_lost_index_stops_the_writer_until_it_is_rebuilt() {
    let (sandbox, ..) = sample().await;
    let shown = sandbox.json(0, &["show", "first"]).await;
    edit(&sandbox, "names", |names| names.retain(|_, _| false).unwrap());
    for command in [&["verify"][..], &["open", "first"]] {
        assert!(failure(&sandbox, command).await.starts_with("bad_index: "));
    }
    sandbox.json(0, &["reindex"]).await;
    sandbox.json(0, &["verify", "--checkpoint", "checkpoint.json"]).await;
    assert_eq!(sandbox.json(0, &["show", "first"]).await, shown);

    sandbox.json(2, &["reindex", "--ledger", "mistyped"]).await;
    assert!(!sandbox.path().join("mistyped").exists());
}

#[tokio::test]
async fn a_bundle_verifies_with_no_ledger_until_it_is_changed() {
    let (sandbox, checkpoint, _) = sample().await;
    let records = sandbox.reader().records("first").unwrap();
    sandbox.json(0, &["export", "first", "--out", "full.jsonl"]).await;
    sandbox.json(0, &["export", "--subject", "first@example.org", "--redact", "--out", "redacted.jsonl"]).await;
    fs::remove_dir_all(sandbox.ledger()).unwrap();

    let read = |name| fs::read_to_string(sandbox.path().join(name)).unwrap();
    for name in ["full.jsonl", "redacted.jsonl"] {
        let pinned = ["verify", "--bundle", name, "--public-key", checkpoint["public_key"].as_str().unwrap()];
        assert_eq!(sandbox.json(0, &pinned).await["records"], records.len());
    }
    assert_eq!(Bundle::open(sandbox.path().join("full.jsonl")).unwrap().conversations()[0].records, records);
    assert!(["first", AGENT, "127.0.0.1"].iter().all(|content| !read("redacted.jsonl").contains(content)));

    fs::write(sandbox.path().join("edited.jsonl"), read("full.jsonl").replace("Lisbon", "Madrid")).unwrap();
    assert!(failure(&sandbox, &["verify", "--bundle", "edited.jsonl"]).await.starts_with("bad_bundle: "));
}

#[tokio::test]
async fn a_bundle_alone_reads_as_its_ledger_did() {
    let (sandbox, ..) = sample().await;
    let shown = sandbox.json(0, &["show", "second"]).await;
    let turn = &shown["turns"][0];
    let ids = [&shown["conversation"], &shown["trace_id"], &turn["context_id"], &turn["task_id"], &turn["message_id"]];
    let mut commands = vec![vec!["find", "#2"], vec!["show", "second", "--at", "2"], vec!["log", "second", "--wire"]];
    commands.extend([vec!["show", "second"], vec!["told", "second"], vec!["report", "second", "--out", "report.html"]]);
    commands.extend(ids.map(|id| vec!["find", id.as_str().unwrap()]));
    let mut expected = Vec::new();
    for command in &commands {
        expected.push(sandbox.json(0, command).await);
    }
    sandbox.json(0, &["export", "second", "--out", "full"]).await;
    sandbox.json(0, &["export", "second", "--redact", "--out", "redacted"]).await;
    fs::remove_dir_all(sandbox.ledger()).unwrap();
    let path = sandbox.path().join("full");
    let as_an_editor_saves_it = format!("\u{feff}{}", fs::read_to_string(&path).unwrap().replace('\n', "\r\n"));
    fs::write(path, as_an_editor_saves_it).unwrap();

    for (command, expected) in commands.iter().zip(expected) {
        let from = |bundle| [&command[..], &["--bundle", bundle]].concat();
        assert_eq!(sandbox.json(0, &from("full")).await, expected);
        assert_eq!(sandbox.json(2, &from("redacted")).await["error"]["reason"], "redacted");
    }
    for command in ["find", "show"] {
        sandbox.json(2, &[command, "first", "--bundle", "full"]).await;
    }
}

#[tokio::test]
async fn a_failed_or_misdirected_export_overwrites_nothing() {
    let (sandbox, ..) = sample().await;
    let (before, checkpoint) =
        (ledger_files(&sandbox.ledger()), fs::read(sandbox.path().join("checkpoint.json")).unwrap());
    sandbox.json(2, &["export", "absent", "--out", "checkpoint.json"]).await;
    sandbox.json(2, &["export", "first", "--out", "ledger/log.redb"]).await;
    sandbox.json(2, &["checkpoint", "--out", "./ledger/../ledger/keys"]).await;
    assert!(ledger_files(&sandbox.ledger()) == before);
    assert_eq!(fs::read(sandbox.path().join("checkpoint.json")).unwrap(), checkpoint);
}
