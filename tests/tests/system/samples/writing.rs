//! Writes the sample for a new format version.

use std::collections::BTreeSet;

use a2a_ledger::{
    audit::{Detail, Keys, Selection, migrate},
    record::{HostEvent, ReviewEvent},
    testing::Gate,
};
use a2a_ledger_tests::Cluster;
use projections::gateway::GatewayEvent;
use serde::de::DeserializeOwned;

use super::{
    script::{CENTURY, obliging, open, play},
    *,
};

/// The tags of an enum, from serde's complaint about one that it does not know.
fn tags<T: DeserializeOwned + std::fmt::Debug>(prefix: &str) -> impl Iterator<Item = String> {
    let complaint = serde_json::from_value::<T>(json!({"": {}})).unwrap_err().to_string();
    Vec::from_iter(complaint.split('`').skip(3).step_by(2).map(|tag| format!("{prefix}{tag}"))).into_iter()
}

/// The tag of a stored variant, and its fields. One with no fields is only its tag.
fn variant(stored: &Value) -> (&str, &Value) {
    let tagged = stored.as_object().and_then(|fields| fields.iter().next());
    tagged.map_or_else(|| (stored.as_str().unwrap_or_default(), &Value::Null), |(tag, fields)| (tag.as_str(), fields))
}

fn assert_every_kind(reader: &Reader) {
    let nested = tags::<HostEvent>("hosted.").chain(tags::<ReviewEvent>("review."));
    let mut missing: BTreeSet<_> = tags::<Event>("").chain(nested).chain(tags::<GatewayEvent>("gateway.")).collect();
    assert!(missing.len() > 70);
    // Only a subscriber is given this one.
    missing.remove("erased");
    for event in reader.after(0, usize::MAX).unwrap().records.into_iter().flat_map(|record| record.events) {
        let event = json!(event);
        let (tag, fields) = variant(&event);
        missing.remove(tag);
        missing.remove(&format!("{tag}.{}", variant(fields.get("event").unwrap_or(fields)).0));
    }
    assert_eq!(missing, BTreeSet::new());
}

#[tokio::test]
#[ignore = "writes a sample into $A2A_LEDGER_NEW_SAMPLE, as TESTING.md describes"]
async fn write_a_new_sample() {
    let out = PathBuf::from(std::env::var_os("A2A_LEDGER_NEW_SAMPLE").expect("a directory to write into"));
    assert!(!out.exists(), "{} exists, and a sample is never written over", out.display());
    let dir = out.join("ledger");
    let earlier = play(&dir).await;
    cut_loose(&dir);

    let reader = Reader::open(&dir).unwrap();
    assert_every_kind(&reader);
    let expected = views(reader.conversations().map(Result::unwrap));
    fs::write(out.join("expected.json"), format!("{expected:#}\n")).unwrap();
    write_evidence(&reader, &earlier, &out);
    let agent = obliging(&Gate::new()).await;
    write_crashed(&out.join("crashed"), &agent).await;
    write_backup(&out.join("backup"), &agent).await;
    write_dump(&dir, &out.join("postgres.sql")).await;
}

fn write_evidence(reader: &Reader, earlier: &Checkpoint, out: &Path) {
    let checkpoint = reader.checkpoint().unwrap();
    fs::write(out.join("checkpoint.json"), checkpoint.to_string()).unwrap();
    fs::write(out.join("earlier-checkpoint.json"), earlier.to_string()).unwrap();
    fs::write(out.join("consistency.json"), reader.consistency(earlier, &checkpoint).unwrap().to_string()).unwrap();
    let file = |name| fs::File::create(out.join(name)).unwrap();
    let everything = Selection::Subject("sample".into());
    reader.export_against(&checkpoint, &everything, Detail::Full, file("bundle.jsonl")).unwrap();
    reader.export(&Selection::Conversation("claim".into()), Detail::Redacted, file("redacted.jsonl")).unwrap();
}

/// Removes what ties a ledger to its directory, so that the tests' copies of it are not restored like backups.
fn cut_loose(dir: &Path) {
    let database = redb::Database::open(dir.join("log.redb")).unwrap();
    let transaction = database.begin_write().unwrap();
    let meta = redb::TableDefinition::<&[u8], &[u8]>::new("meta");
    transaction.open_table(meta).unwrap().remove(&b"anchor"[..]).unwrap();
    transaction.commit().unwrap();
    for file in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        if !file.ends_with("log.redb") && !file.ends_with("keys") {
            fs::remove_file(file).unwrap();
        }
    }
}

async fn write_dump(dir: &Path, out: &Path) {
    // A migration retires its source.
    let source = Sandbox::unaudited();
    copy_ledger(dir, &source.ledger());
    let cluster = Cluster::start();
    migrate(source.ledger(), format!("postgres://postgres@127.0.0.1:{}/postgres", cluster.port())).await.unwrap();
    fs::write(out, cluster.dump() + "\n").unwrap();
}

/// A ledger as a crash leaves it, with all but its first record only in the journal.
async fn write_crashed(out: &Path, agent: &TestAgent) {
    let running = tempfile::tempdir().unwrap();
    let ledger = Ledger::builder(running.path()).deadline(CENTURY).agent(AGENT, impatient(agent)).open().must().await;
    open(&ledger, "crashed").await.send(AGENT, "ask").key("first").must().await;
    copy_ledger(running.path(), out);
}

/// A backup that has yet to be restored, with its keys under a master key.
async fn write_backup(out: &Path, agent: &TestAgent) {
    let running = tempfile::tempdir().unwrap();
    let builder = Ledger::builder(running.path()).keyring(master_key()).deadline(CENTURY);
    let ledger = builder.agent(AGENT, impatient(agent)).open().must().await;
    open(&ledger, "backed-up").await.send(AGENT, "ask").key("first").must().await;
    ledger.reader().backup(out, Keys::With).unwrap();
}
