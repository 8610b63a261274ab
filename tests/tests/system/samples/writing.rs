//! Writes the sample for a new format version: a small ledger with every kind of event.

use std::collections::BTreeSet;

use a2a_ledger::{
    Artifact, Fact, Ledger, Note, Reason,
    audit::{Detail, Keys, Selection, migrate},
    host::{self, Done, Turn, Worker},
    record::{Event, HostEvent},
    testing::{Fault, Gate, Method, Steps},
};
use a2a_ledger_tests::{Cluster, until};
use projections::{Lookup, Phase};
use serde::de::DeserializeOwned;
use tokio::net::TcpListener;

use super::*;

const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// Does one of everything that a worker can, once its gate is open.
struct Planner(Gate);

impl Worker for Planner {
    const RERUNNABLE: bool = true;

    async fn work(&self, turn: Turn) -> host::Result<Done> {
        turn.subject("sample").await?;
        self.0.pass().await;
        turn.progress("Planning").await?;
        turn.update_context(|plans: &mut u32| *plans += 1).await?;
        turn.relay(turn.conversation().await?.send(AGENT, "done").key("only")).await?;
        turn.artifact(Artifact::new("plan", vec!["Day 1".into()])).await?;
        turn.chunk("plan", ", day 2").await?;
        Ok(turn.complete())
    }
}

async fn start(dir: &Path, agent: &TestAgent, gate: &Gate) -> Ledger {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let builder = Ledger::builder(dir).deadline(CENTURY).answer(["from where"], "home").agent(AGENT, impatient(agent));
    let ledger = builder.agent("planner", format!("http://{}", listener.local_addr().unwrap())).open().must().await;
    tokio::spawn(ledger.host("planner", Planner(gate.clone())).anonymous().start().unwrap().serve(listener));
    ledger
}

async fn open(ledger: &Ledger, id: &str) -> a2a_ledger::Conversation {
    ledger.conversation(id).subject("sample").open().must().await
}

async fn misfortunes(ledger: &Ledger, agent: &TestAgent, authorized: &Gate) {
    let trip = open(ledger, "trip").await;
    trip.record(Fact::new("home", "Berlin").on_request(AGENT)).must().await;
    trip.record(Fact::new("dates", json!({"from": "2027-03-12"})).share(AGENT)).must().await;
    trip.record(Fact::new("passport", "X1234567").sensitive()).must().await;
    trip.send(AGENT, "It is X1234567").refused("sensitive").await;
    agent.inject(Method::Send, Fault::status(503).retry_after(Duration::ZERO));
    agent.inject(Method::Get, Fault::status(500));
    trip.send(AGENT, "authorize").key("first").must().await;
    authorized.open();
    until(&trip, |state| state.turns()[0].state() == TurnState::Completed).await;
    agent.heal();
    trip.send(AGENT, "ask").must().await.is(TurnState::Completed);

    let task = |state: &str, parts: Value| {
        let usage = json!({"adk_usage_metadata": {"promptTokenCount": 12, "candidatesTokenCount": 3}});
        let artifacts = json!([{"artifactId": "a", "parts": parts}]);
        json!({"id": "t", "contextId": "c", "status": {"state": state}, "artifacts": artifacts, "metadata": usage})
    };
    agent.inject(Method::Send, Fault::results([json!({"task": task("TASK_STATE_WORKING", json!([{"text": "Lis"}]))})]));
    agent.inject(Method::Get, Fault::status(500));
    agent.inject(Method::Get, Fault::results([task("TASK_STATE_PAUSED", json!([{"text": "Lis"}, {"text": "bon"}]))]));
    let lost = trip.send(AGENT, "done").must().await.escalates(Reason::TaskLost);
    trip.resolve(lost.turn().turn, Resolve::Drop).by("on-call").reason("the agent restarted").must().await;

    trip.send(AGENT, "wait").must().await.is(TurnState::InputRequired);
    trip.extend(1, Duration::from_secs(60)).must().await;
    trip.end(End::Abandoned).must().await;
    trip.hold(true).must().await;
    trip.reveal().must().await;
}

/// Has a label, a note, a content and an approval.
async fn claim(ledger: &Ledger) {
    let claim =
        ledger.conversation("claim").subject("sample").label("tenant", "acme").agents([AGENT]).open().must().await;
    for actor in ["model", "clerk"] {
        claim.record(Fact::new("amount", 9000)).by(actor).must().await;
    }
    claim.note(Note::new("decision", "Pay in full").data(json!({"score": 0.9}))).by("model").must().await;
    let payment = claim.send(AGENT, "Pay. ".repeat(1000)).needs_approval("over 1,000");
    payment.must().await.escalates(Reason::Approval);
    claim.approve(1).by("supervisor").reason("checked").must().await.is(TurnState::Completed);
    claim.end(End::Done).must().await;
}

/// Sets a minimum retention, which makes an erasure wait, and withdraws that erasure.
async fn retain(dir: &Path, agent: &TestAgent) {
    let ledger = Ledger::builder(dir).retain_at_least(CENTURY).agent(AGENT, impatient(agent)).open().must().await;
    ledger.erase(Selection::Conversation("claim".into())).await.unwrap();
    ledger.get("claim").must().await.withdraw_erasure().must().await;
    soon(ledger.shutdown()).await;
}

/// The tags of an enum, from serde's complaint about one that it does not know.
fn tags<T: DeserializeOwned + std::fmt::Debug>(prefix: &str) -> impl Iterator<Item = String> {
    let complaint = serde_json::from_value::<T>(json!({"": {}})).unwrap_err().to_string();
    Vec::from_iter(complaint.split('`').skip(3).step_by(2).map(|tag| format!("{prefix}{tag}"))).into_iter()
}

fn assert_every_kind(reader: &Reader) {
    let mut missing: BTreeSet<_> = tags::<Event>("").chain(tags::<HostEvent>("hosted.")).collect();
    assert!(missing.len() > 40);
    // Only a subscriber is given this one.
    missing.remove("erased");
    for event in reader.after(0, usize::MAX).unwrap().records.into_iter().flat_map(|record| record.events) {
        let event = json!(event);
        // An event with no fields is only its tag.
        missing.remove(event.as_str().unwrap_or_default());
        for (tag, fields) in event.as_object().into_iter().flatten() {
            missing.remove(tag);
            missing.retain(|kind| {
                kind.strip_prefix("hosted.").is_none_or(|kind| tag != "hosted" || fields.get(kind).is_none())
            });
        }
    }
    assert_eq!(missing, BTreeSet::new());
}

#[tokio::test]
#[ignore = "writes a sample into $A2A_LEDGER_NEW_SAMPLE; run it through tests/external.sh, once for each format version"]
async fn write_a_new_sample() {
    let out = PathBuf::from(std::env::var_os("A2A_LEDGER_NEW_SAMPLE").expect("a directory to write into"));
    let authorized = Gate::new();
    let planning = Gate::new();
    let original = tempfile::tempdir().unwrap();
    let gate = authorized.clone();
    // A summary of facts may follow a message's own text.
    let agent = TestAgent::scripted(move |message| match message.text() {
        text if text.starts_with("authorize") => Steps::new().authorize("Please sign in").wait(&gate).complete(),
        text if text.starts_with("ask") => Steps::new().ask("From where?"),
        text if text.starts_with("wait") => Steps::new().ask("Which day?"),
        _ => Steps::new().artifact("result", ["Booked"]).complete(),
    });
    let agent = agent.start().await.unwrap();

    let ledger = start(original.path(), &agent, &planning).await;
    misfortunes(&ledger, &agent, &authorized).await;
    claim(&ledger).await;
    open(&ledger, "waiting").await.send(AGENT, "ask").key("first").must().await;
    agent.inject(Method::Send, Fault::disconnect());
    open(&ledger, "in-doubt").await.send(AGENT, "done").must().await.escalates(Reason::InDoubt);
    open(&ledger, "erased").await.end(End::Done).must().await;
    let planned = open(&ledger, "planned").await;
    planned.send("planner", "Plan my trip").start().must().await;
    until(&planned, |state| state.turns()[0].phase == Phase::Following).await;
    soon(planning.reached(1)).await;
    soon(ledger.shutdown()).await;

    planning.open();
    let ledger = start(original.path(), &agent, &planning).await;
    ledger.get("planned").must().await.outcome(1).must().await.is(TurnState::Completed);
    ledger.recover().must().await;
    soon(ledger.shutdown()).await;

    let dir = out.join("ledger");
    Reader::open(original.path()).unwrap().backup(&dir, Keys::With).unwrap();
    let ledger = start(&dir, &agent, &planning).await;
    ledger.recover().must().await;
    let held = ledger.conversation("held").subject("sample").turns(0).open().must().await;
    held.send(AGENT, "done").must().await.escalates(Reason::TurnBudget);
    ledger.erase(Selection::Conversation("erased".into())).await.unwrap();
    ledger.compact().await.unwrap();
    soon(ledger.shutdown()).await;
    retain(&dir, &agent).await;
    cut_loose(&dir);

    let reader = Reader::open(&dir).unwrap();
    assert_every_kind(&reader);
    let expected = views(reader.conversations().map(Result::unwrap));
    fs::write(out.join("expected.json"), format!("{expected:#}\n")).unwrap();
    let checkpoint = reader.checkpoint().unwrap();
    fs::write(out.join("checkpoint.json"), checkpoint.to_string()).unwrap();
    let bundle = fs::File::create(out.join("bundle.jsonl")).unwrap();
    reader.export_against(&checkpoint, &Selection::Subject("sample".into()), Detail::Full, bundle).unwrap();
    write_crashed(&out.join("crashed"), &agent).await;
    write_dump(&dir, &out.join("postgres.sql")).await;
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
