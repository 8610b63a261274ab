//! What happens in a sample's ledger: every kind of event, at least once.

use std::sync::atomic::{AtomicBool, Ordering};

use a2a_ledger::{
    Agent, Artifact, Conversation, Fact, Limits, Note, Proposal, Reason, Verdict,
    audit::{Keys, Selection},
    host::{self, Done, Turn, Worker},
    testing::{Fault, Gate, Method, Steps},
    view::Waiting,
};
use a2a_ledger_tests::{BRIEF, RawAgent, RawReply, eventually, free_port, until};
use axum::response::IntoResponse;
use projections::Phase;
use tokio::net::TcpListener;

use super::*;
use crate::{
    answers::forgetful_shop,
    host::{Caller, in_task, message},
};

/// Two blocks of the Merkle tree, so that its index has a node above them.
const LEAST_RECORDS: u64 = 512;
pub const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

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
    let builder = builder.agent("planner", format!("http://{}", listener.local_addr().unwrap()));
    let ledger = builder.open().must().await;
    tokio::spawn(ledger.host("planner", Planner(gate.clone())).anonymous().start().unwrap().serve(listener));
    ledger
}

pub async fn open(ledger: &Ledger, id: &str) -> Conversation {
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
    trip.reveal_fact("passport").must().await;
}

/// Has a label, a note, a content, an approval and a denial.
async fn claim(ledger: &Ledger) {
    let claim =
        ledger.conversation("claim").subject("sample").label("tenant", "acme").agents([AGENT]).open().must().await;
    for actor in ["model", "clerk"] {
        claim.record(Fact::new("amount", 9000)).by(actor).must().await;
    }
    claim.note(Note::new("decision", "Pay in full").data(json!({"score": 0.9}))).by("model").must().await;
    let payment = claim.send(AGENT, "Pay. ".repeat(1000)).needs_approval("over 1,000");
    payment.must().await.escalates(Reason::Approval);
    let shown = Waiting::all(&claim.state().must().await)[0].id;
    claim.approve(1).seen(shown).by("supervisor").reason("checked").must().await.is(TurnState::Completed);
    claim.send(AGENT, "Pay again").needs_approval("a second payment").must().await.escalates(Reason::Approval);
    claim.deny(2).by("supervisor").must().await.is(TurnState::NotSent);
    claim.end(End::Done).must().await;
}

/// Sets a minimum retention, which makes an erasure wait, and withdraws that erasure.
async fn retain(dir: &Path, agent: &TestAgent) {
    let ledger = Ledger::builder(dir).retain_at_least(CENTURY).agent(AGENT, impatient(agent)).open().must().await;
    ledger.erase(Selection::Conversation("claim".into())).await.unwrap();
    ledger.get("claim").must().await.withdraw_erasure().must().await;
    soon(ledger.shutdown()).await;
}

/// A policy fails and then holds a turn, which nobody approves in time.
async fn oversee(dir: &Path, agent: &TestAgent) {
    let has_failed = AtomicBool::new(false);
    let builder = Ledger::builder(dir).deadline(CENTURY).approval_limit(BRIEF).agent(AGENT, impatient(agent));
    let builder = builder.policy(move |_: Proposal| {
        let is_up = has_failed.swap(true, Ordering::SeqCst);
        async move { if is_up { Ok(Verdict::hold_for(2, "a payment")) } else { Err("the rules are away".into()) } }
    });
    let ledger = builder.open().must().await;
    let overseen = open(&ledger, "overseen").await;
    overseen.send(AGENT, "Pay").must().await.escalates(Reason::Policy);
    until(&overseen, |state| state.turns()[0].state() == TurnState::NotSent).await;
    soon(ledger.shutdown()).await;
}

/// A secret, an agent that is away, and a file that is over a limit until that is raised.
async fn obstacles(ledger: &Ledger, agent: &TestAgent) {
    let errand = open(ledger, "errand").await;
    errand.send(AGENT, "code").must().await.is(TurnState::AuthRequired);
    errand.send(AGENT, "otp-48151623").must().await.is(TurnState::Completed);

    ledger.set_agent("away", Agent::new(format!("http://127.0.0.1:{}", free_port())).attempts(1)).must().await;
    let unsent = errand.send("away", "Hello").must().await.is(TurnState::NotSent);
    errand.resolve(unsent.turn().turn, Resolve::Resend).must().await.is(TurnState::NotSent);

    ledger.set_agent("scanner", impatient(agent).limits(Limits::new().artifact(1000))).must().await;
    errand.send("scanner", "scan").must().await.escalates(Reason::Incomplete);
    ledger.set_agent("scanner", impatient(agent)).must().await;
    until(&errand, |state| state.turns().last().is_some_and(|turn| turn.escalation.is_none())).await;
    errand.end(End::Done).must().await;
}

/// The agent's replies are large, and their JSON is spelled as Python spells it.
async fn forgetful(ledger: &Ledger) {
    let mut shop = forgetful_shop();
    let agent = RawAgent::start(move |call| {
        let body = json!({"result": shop(call)?, "trace": "é".repeat(700)}).to_string();
        let body = body.replace(':', ": ").replace(',', ", ").replace('é', "\\u00e9");
        Some(RawReply(([("content-type", "application/json")], body).into_response()))
    });
    ledger.set_agent("shop", Agent::new(agent.await.url()).streaming(false)).must().await;
    let order = open(ledger, "order").await;
    order.send("shop", "Order").must().await.is(TurnState::InputRequired);
    order.send("shop", "Large").must().await.is(TurnState::Completed);
    order.end(End::Done).must().await;
}

/// Gives a client of the ledger's gateway.
async fn client_of(ledger: &Ledger, agent: &str) -> Caller {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let caller = Caller::new(&listener.local_addr().unwrap().to_string(), "the-shop");
    tokio::spawn(ledger.gateway().token("token-of-the-shop", "shop").start().unwrap().serve(listener));
    caller.under(&format!("/agents/{agent}")).with("A2A-Ledger-Subject: sample")
}

/// A client of the gateway sends an answer twice, and then its first message again, each time under a new id.
async fn through_the_gateway(ledger: &Ledger) {
    let begun = Gate::new();
    let finished = Gate::new();
    let gates = [begun.clone(), finished.clone()];
    let agent = TestAgent::scripted(move |message| match message.is_answer() {
        false => Steps::new().ask("Which day?"),
        true => Steps::new().wait(&gates[0]).chunk("plan", "Day 1").wait(&gates[1]).complete(),
    });
    let agent = agent.streaming(true).start().await.unwrap();
    ledger.set_agent("guide", agent.url()).must().await;
    let caller = client_of(ledger, "guide").await;
    let task = caller.send("first", "A tour", json!({})).await;
    // The gates keep the chunk apart from the task's first event and from its last.
    let mut stream = caller.open("SendStreamingMessage", message("answer", "Monday", in_task(&task))).await;
    stream.event().await.unwrap();
    begun.open();
    while stream.event().await.unwrap().get("artifactUpdate").is_none() {}
    finished.open();
    caller.until(&task, "COMPLETED").await;
    caller.send("answer-again", "Monday", in_task(&task)).await;
    caller.send("first-again", "A tour", json!({})).await;
}

/// A sequential client answers without naming its task. Its conversation then goes idle, and a hold keeps it.
async fn lapse(dir: &Path, agent: &TestAgent) {
    let ledger =
        Ledger::builder(dir).lift_policy().erase_after(BRIEF).agent(AGENT, impatient(agent)).open().must().await;
    let caller = client_of(&ledger, AGENT).await.with("A2A-Ledger-Conversation: lapsed");
    let caller = caller.with("A2A-Ledger-Sequential: true");
    caller.send("request", "wait", json!({})).await;
    let lapsed = ledger.get("lapsed").must().await;
    lapsed.hold(true).must().await;
    caller.send("its-answer", "Monday", json!({})).await;
    let reader = ledger.reader();
    eventually(async || reader.conversation("lapsed").unwrap().filter(|state| !state.is_open())).await;
    soon(ledger.shutdown()).await;
}

/// The conversation that is to be erased fills the log, since compacting leaves little of its records.
async fn fill(ledger: &Ledger) {
    let erased = open(ledger, "erased").await;
    erased.send(AGENT, scan()).must().await.is(TurnState::Completed);
    for _ in ledger.reader().head().unwrap()..LEAST_RECORDS {
        erased.note(Note::new("filler", "One more")).must().await;
    }
    erased.end(End::Done).must().await;
}

/// The agent that does as it is told. It goes on with "authorize" once the gate is open.
pub async fn obliging(authorized: &Gate) -> TestAgent {
    let gate = authorized.clone();
    // A summary of facts may follow a message's own text.
    let agent = TestAgent::scripted(move |message| match message.text() {
        text if text.starts_with("authorize") => Steps::new().authorize("Please sign in").wait(&gate).complete(),
        text if text.starts_with("ask") => Steps::new().ask("From where?"),
        text if text.starts_with("wait") => Steps::new().ask("Which day?"),
        text if text.starts_with("code") => Steps::new().authorize("Your one-time code?"),
        text if text.starts_with("scan") => Steps::new().artifact("scan", [scan()]).complete(),
        _ => Steps::new().artifact("result", ["Booked"]).complete(),
    });
    agent.start().await.unwrap()
}

/// Leaves the ledger in `dir`, restored from a backup on the way. Gives a checkpoint from early on.
pub async fn play(dir: &Path) -> Checkpoint {
    let authorized = Gate::new();
    let planning = Gate::new();
    let original = tempfile::tempdir().unwrap();
    let agent = obliging(&authorized).await;
    oversee(original.path(), &agent).await;
    lapse(original.path(), &agent).await;

    let ledger = start(original.path(), &agent, &planning).await;
    misfortunes(&ledger, &agent, &authorized).await;
    claim(&ledger).await;
    let earlier = ledger.reader().checkpoint().unwrap();
    obstacles(&ledger, &agent).await;
    forgetful(&ledger).await;
    through_the_gateway(&ledger).await;
    fill(&ledger).await;
    let waiting = open(&ledger, "waiting").await;
    waiting.send(AGENT, scan()).must().await.is(TurnState::Completed);
    waiting.send(AGENT, "ask").key("first").must().await;
    agent.inject(Method::Send, Fault::disconnect());
    open(&ledger, "in-doubt").await.send(AGENT, "done").must().await.escalates(Reason::InDoubt);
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

    Reader::open(original.path()).unwrap().backup(dir, Keys::With).unwrap();
    let ledger = start(dir, &agent, &planning).await;
    ledger.recover().must().await;
    let held = ledger.conversation("held").subject("sample").turns(0).open().must().await;
    held.send(AGENT, "done").must().await.escalates(Reason::TurnBudget);
    let chosen = ledger.conversation("chosen").subject("sample").turns(1).open().must().await;
    chosen.send(AGENT, "done").must().await.is(TurnState::Completed);
    for _ in 0..2 {
        chosen.send(AGENT, "done").new_task().must().await.escalates(Reason::TurnBudget);
    }
    let last = Waiting::all(&chosen.state().must().await)[1].id;
    chosen.extend(1, Duration::ZERO).seen(last).must().await;
    chosen.end(End::Abandoned).must().await;
    ledger.erase(Selection::Conversation("erased".into())).await.unwrap();
    ledger.compact().await.unwrap();
    soon(ledger.shutdown()).await;
    retain(dir, &agent).await;
    earlier
}
