//! An auditor's questions, which `tests/browser/audit.mjs` asks.

use a2a_ledger::{
    Agent, Checkpoints, End, Fact, Note, Part, Reason,
    record::Event,
    testing::{Fault, Method, Steps, TestAgent},
};
use a2a_ledger_tests::{Cluster, Expect, Judge, Sandbox, Sdk, impatient};

use super::script::Script;
use crate::console::{READER, Served};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium, Node and the Python SDK: run tests/external.sh"]
async fn an_auditor_finds_who_was_told_what_down_to_the_bytes() {
    audit(Sandbox::new()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium, Node, the Python SDK and PostgreSQL: run tests/external.sh"]
async fn an_auditor_finds_the_same_on_postgresql() {
    audit(Sandbox::at(Cluster::shared().new_ledger())).await;
}

async fn audit(sandbox: Sandbox) {
    let flights = Sdk::PythonV1.start("flights", &[]).await;
    let desk = TestAgent::scripted(|_| Steps::reply("Noted")).start().await.unwrap();
    let payments = TestAgent::scripted(|_| Steps::reply("Paid")).listing(false).start().await.unwrap();
    payments.inject(Method::Send, Fault::disconnect());
    let builder = sandbox.builder().checkpoints(Checkpoints::to_directory(sandbox.path().join("published")));
    let builder = builder.agent("flights", Agent::new(flights.url())).agent("desk", desk.url());
    let ledger = builder.agent("payments", impatient(&payments)).open().must().await;
    let served = Served::of(sandbox, ledger).await;
    let open = |id: &str| served.ledger.conversation(id).turns(40);

    let trip = open("lisbon-2317").subject("ana@example.org").label("desk", "north").open().must().await;
    for (name, value) in [("passport", "X1234567"), ("account", "DE89370400440532013000")] {
        trip.record(Fact::new(name, value).share("flights").sensitive()).must().await;
    }
    trip.send("flights", "A flight to Lisbon on 12 March").must().await;
    trip.send("flights", "Berlin").must().await;
    let page = Part::bytes("<script>alert(1)</script>").with_filename("ticket.html").with_media_type("text/html");
    trip.send("desk", page).must().await;

    let long = open("porto-2291").open().must().await;
    let mut messages = Vec::new();
    for turn in 1..=30 {
        messages.push(long.send("desk", format!("Item {turn}")).must().await.turn().message_id.clone());
    }
    let deposit = open("deposit-2318").subject("ana@example.org").open().must().await;
    deposit.send("payments", "Pay the deposit of 129 EUR").must().await.escalates(Reason::InDoubt);
    open("faro-2304").open().must().await.end(End::Escalated).must().await;

    let mut script = Script::start("audit", &served.url, &[READER, &messages[22]]);
    let reveals = async {
        let events = served.ledger.reader().records("lisbon-2317").unwrap().into_iter().flat_map(|it| it.events);
        Vec::from_iter(events.filter_map(|it| match it {
            Event::Revealed { .. } => Some(None),
            Event::FactRevealed { fact, .. } => Some(Some(fact)),
            _ => None,
        }))
    };
    // One is for the person's report. Reloading and going back have added none.
    assert_eq!(script.when_asked("count the reveals", reveals).await, [None, Some("passport".into())]);
    script
        .when_asked("add a note", async { long.note(Note::new("audit", "Checked by the auditor")).must().await })
        .await;
    script.finish().await;
}
