//! What each format version stored, every later build must open whole and carry on. A released sample is never written again.

mod script;
mod writing;

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use a2a_ledger::{
    Builder, ConversationState, End, Ledger, Outcome, Part, Reader, Resolve, TurnState,
    audit::{Bundle, Checkpoint, Consistency, Detail},
    keys::Keyring,
    record::Event,
    testing::TestAgent,
    view::{ConversationView, Told},
};
use a2a_ledger_tests::{AGENT, Expect, Judge, Sandbox, impatient, soon};
use projections::Lookup;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("samples").join(name)
}

/// The directory of each version's samples, oldest first.
const VERSIONS: [&str; 2] = ["v1", "v2"];

fn text(version: &str, name: &str) -> String {
    fs::read_to_string(sample(version).join(name)).unwrap()
}

fn checkpoint(version: &str) -> Checkpoint {
    text(version, "checkpoint.json").parse().unwrap()
}

fn master_key() -> Keyring {
    Keyring::master_key(&"5a".repeat(32)).unwrap()
}

/// A file that cannot be compressed into one page of contents.
fn scan() -> Part {
    Part::bytes(Vec::from_iter((0..128_u8).flat_map(|block| Sha256::digest([block])))).with_filename("scan.pdf")
}

/// Not audited by replay: a later version of the rules may decide otherwise.
pub fn copy_of(name: &str) -> Sandbox {
    let sandbox = Sandbox::unaudited();
    copy_ledger(&sample(name), &sandbox.ledger());
    sandbox
}

fn copy_ledger(from: &Path, to: &Path) {
    fs::create_dir(to).unwrap();
    for file in ["log.redb", "journal", "keys"].into_iter().filter(|file| from.join(file).exists()) {
        fs::copy(from.join(file), to.join(file)).unwrap();
    }
}

fn views(conversations: impl IntoIterator<Item = ConversationState>) -> Value {
    let view = |state: ConversationState| json!({"view": ConversationView::from(&state), "told": Told::of(&state)});
    conversations.into_iter().map(|state| (state.id.clone(), view(state))).collect()
}

/// A later release may add fields, and nothing else.
fn assert_holds(shown: &Value, expected: &Value, at: &str) {
    match (shown, expected) {
        (Value::Object(shown), Value::Object(expected)) => {
            for (key, expected) in expected {
                assert_holds(
                    shown.get(key).unwrap_or_else(|| panic!("{at}.{key} is gone")),
                    expected,
                    &format!("{at}.{key}"),
                );
            }
        }
        (Value::Array(shown), Value::Array(expected)) if shown.len() == expected.len() => {
            shown.iter().zip(expected).for_each(|(shown, expected)| assert_holds(shown, expected, at));
        }
        _ => assert_eq!(shown, expected, "{at}"),
    }
}

fn assert_as_expected(version: &str, conversations: impl IntoIterator<Item = ConversationState>) {
    let mut expected: Value = text(version, "expected.json").parse().unwrap();
    if version == "v1" {
        // The trip's last record is a reveal, which 0.1.0 wrongly counted as activity.
        expected["trip"]["view"]["updated_at"] = "2026-12-25T10:20:33.476Z".into();
    }
    assert_holds(&views(conversations), &expected, "");
}

/// The stored indexes are read as they are, and the views leave the facts out.
fn assert_indexes_and_facts_hold(reader: &Reader) {
    let trip = reader.conversation("trip").unwrap().unwrap();
    assert!(reader.by_subject("sample").unwrap().conversations.contains(&trip));
    assert!(reader.find(&trip.turns()[0].message_id).unwrap().conversations.contains(&trip));
    let passport = json!({"passport": {"version": 1, "value": "X1234567", "sensitive": true}});
    assert_holds(&json!(trip.facts()), &passport, "facts");
}

fn verify(version: &str, reader: &Reader) {
    let verified = reader.verification().against(checkpoint(version)).run().unwrap();
    assert!(verified.unsealed && verified.erased == 1, "{verified:?}");
}

fn was_restored(reader: &Reader, id: &str) -> bool {
    let records = reader.records(id).unwrap();
    records.iter().flat_map(|record| &record.events).any(|event| matches!(event, Event::Restored { .. }))
}

/// Answers the question that a conversation was left on. The sample's agents are long gone, so today's knows none of
/// their tasks. The answer has a file, which is stored as a difference where the conversation has had it before.
async fn carry_on(builder: Builder, id: &str) -> (Ledger, TestAgent) {
    let agent = TestAgent::echo().start().await.unwrap();
    let ledger = builder.agent(AGENT, impatient(&agent)).open().must().await;
    let waiting = ledger.get(id).must().await;
    let Outcome::Question(question) = waiting.send(AGENT, "ask").key("first").must().await else {
        panic!("the key should give the question that was stored");
    };
    let mut outcome = waiting.answer(&question, "Berlin").part(scan()).must().await;
    // After a restore, the engine does not repeat an answer in a new task by itself.
    if was_restored(&ledger.reader(), id) {
        assert_eq!(outcome.turn().state, TurnState::Rejected);
        outcome = waiting.send(AGENT, "Berlin").part(scan()).must().await;
    }
    outcome.is(TurnState::Completed);
    waiting.end(End::Done).must().await;
    (ledger, agent)
}

async fn opens_whole_and_carries_on(version: &str, sandbox: &Sandbox) {
    verify(version, &sandbox.reader());
    assert_as_expected(version, sandbox.reader().conversations().map(Result::unwrap));
    assert_indexes_and_facts_hold(&sandbox.reader());

    let (ledger, agent) = carry_on(sandbox.builder(), "waiting").await;
    let held = ledger.get("held").must().await.extend(1, Duration::ZERO).must().await;
    assert_eq!(Vec::from_iter(held.iter().map(|outcome| outcome.turn().state)), [TurnState::Completed]);
    ledger.get("in-doubt").must().await.resolve(1, Resolve::Resend).must().await.is(TurnState::Completed);
    assert!(ledger.conversation("erased").open().await.is_err());
    assert_eq!(agent.journal().ran.len(), 3);
    // Later samples were compacted when they were written.
    assert_eq!(ledger.compact().await.unwrap().conversations, u64::from(version == "v1"));
    soon(ledger.shutdown()).await;
    verify(version, &sandbox.reader());
    assert!(sandbox.stored("waiting").turns().last().unwrap().submission.parts.contains(&scan()));
}

#[tokio::test]
async fn the_ledger_opens_whole_and_carries_on() {
    for version in VERSIONS {
        opens_whole_and_carries_on(version, &copy_of(&format!("{version}/ledger"))).await;
    }
}

#[tokio::test]
async fn the_crashed_ledger_opens_with_its_journal_and_carries_on() {
    for version in VERSIONS {
        let sandbox = copy_of(&format!("{version}/crashed"));
        assert_eq!(sandbox.stored("crashed").turns()[0].state(), TurnState::InputRequired);

        let (ledger, _agent) = carry_on(sandbox.builder(), "crashed").await;
        soon(ledger.shutdown()).await;
        sandbox.reader().verify().unwrap();
    }
}

#[test]
fn the_bundle_verifies_and_gives_the_same_views() {
    for version in VERSIONS {
        let bundle = Bundle::open(sample(version).join("bundle.jsonl")).unwrap();
        assert_as_expected(version, bundle.conversations().iter().filter_map(|bundled| bundled.state.clone()));
        // Format 1 had no proofs.
        assert_eq!(bundle.against(&checkpoint(version)).is_ok(), version != "v1");
    }
}

#[test]
fn the_proofs_and_the_redacted_bundle_of_format_2_on_verify() {
    for version in &VERSIONS[1..] {
        let later = checkpoint(version);
        let earlier: Checkpoint = text(version, "earlier-checkpoint.json").parse().unwrap();
        let proof: Consistency = text(version, "consistency.json").parse().unwrap();
        assert!(later.note().is_some());
        proof.check(&earlier, &later).unwrap();
        assert_eq!(copy_of(&format!("{version}/ledger")).reader().consistency(&earlier, &later).unwrap(), proof);

        let redacted = Bundle::open(sample(version).join("redacted.jsonl")).unwrap();
        assert_eq!(redacted.signed_by(later.signer()).unwrap().detail(), Detail::Redacted);
    }
}

#[tokio::test]
async fn the_backup_of_format_2_on_is_restored_under_its_master_key_and_carries_on() {
    for version in &VERSIONS[1..] {
        let sandbox = copy_of(&format!("{version}/backup"));
        let reader = || Reader::open_with(sandbox.ledger(), &master_key()).unwrap();
        assert!(reader().is_backup().unwrap());

        let (ledger, _agent) = carry_on(sandbox.builder().keyring(master_key()), "backed-up").await;
        soon(ledger.shutdown()).await;
        assert!(reader().verify().unwrap().unsealed);
        assert!(was_restored(&reader(), "backed-up"));
    }
}

#[cfg(unix)]
#[tokio::test]
#[ignore = "needs PostgreSQL; run tests/external.sh"]
async fn external_postgres_the_dump_opens_whole_and_carries_on() {
    for version in VERSIONS {
        let cluster = a2a_ledger_tests::Cluster::start();
        opens_whole_and_carries_on(version, &restored_dump(version, &cluster)).await;
    }
}

#[cfg(unix)]
fn restored_dump(version: &str, cluster: &a2a_ledger_tests::Cluster) -> Sandbox {
    cluster.sql(&format!("\\i {}", sample(version).join("postgres.sql").display()));
    Sandbox::at(format!("postgres://postgres@127.0.0.1:{}/postgres", cluster.port())).without_audit()
}

#[cfg(unix)]
#[tokio::test]
#[ignore = "needs PostgreSQL; run tests/external.sh"]
async fn external_postgres_an_upgrade_that_fails_at_any_table_leaves_format_1_whole() {
    let cluster = a2a_ledger_tests::Cluster::start();
    let sandbox = restored_dump("v1", &cluster);
    let format = "SELECT get_byte(value, 0) FROM a2a_ledger.meta WHERE key = 'a2a-ledger'";
    // Format 1's replicas take this lock for each commit.
    let admits_old_replicas = "SELECT to_regclass('a2a_ledger.write_lock') IS NOT NULL";
    cluster.sql("CREATE FUNCTION crash() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''crashed''; END'");
    for table in ["migrations", "streams", "names", "subjects", "ids", "marks", "notes", "meta", "commits"] {
        cluster.sql(&format!("CREATE TRIGGER crash AFTER INSERT ON a2a_ledger.{table} EXECUTE FUNCTION crash()"));
        let failure = sandbox.builder().open().await.map(drop).unwrap_err();
        assert!(failure.to_string().contains("crashed"), "{table}: {failure}");
        cluster.sql(&format!("DROP TRIGGER crash ON a2a_ledger.{table}"));

        assert_eq!(cluster.sql(format), "1");
        assert_eq!(cluster.sql(admits_old_replicas), if table == "migrations" { "t" } else { "f" });
        verify("v1", &sandbox.reader());
    }
    opens_whole_and_carries_on("v1", &sandbox).await;
    assert_eq!(cluster.sql(format), "2");
}
