//! The console in headless Chromium, and push notifications from the real SDK for A2A 0.3.

mod audit;
mod inbox;
mod report;
mod script;

use std::time::Duration;

use a2a_ledger::{
    Agent, End, Fact, Reason, Status, TurnState,
    testing::{Fault, Method, Steps, TestAgent, lisbon},
};
use a2a_ledger_tests::{AGENT, CHAT, Expect, Judge, Sdk, impatient, until};
use projections::Lookup;

use self::script::Script;
use crate::console::Served;

/// `tests/browser/night.mjs` is the operator.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium and Node: run tests/external.sh"]
async fn an_operator_finds_an_escalation_settles_it_and_sees_the_conversation_finish() {
    let flights = TestAgent::scripted(lisbon::flights()).start().await.unwrap();
    let hotels = TestAgent::scripted(lisbon::hotels()).start().await.unwrap();
    let payments = TestAgent::scripted(|_| Steps::reply("Deposit paid. <b id=\"markup\">Thank you</b>"));
    let payments = payments.listing(false).start().await.unwrap();
    let agents = [("flights", &flights), ("hotels", &hotels), ("payments", &payments)];
    let served = Served::with(|_| agents.map(|(name, agent)| (name, impatient(agent))).into()).await;
    let open = async |id: &str, turns| served.ledger.conversation(id).turns(turns).open().must().await;

    let booked = open("porto-2291", 12).await;
    booked.send("flights", "A flight to Porto on 3 April").must().await;
    booked.send("flights", "Munich").must().await;
    booked.end(End::Done).must().await;
    open("faro-2304", 12).await.end(End::Abandoned).must().await;

    let trip = open("lisbon-2317", 12).await;
    trip.record(Fact::new("dates", "12 to 15 March").share("flights").share("hotels")).must().await;
    trip.record(Fact::new("account", "DE89 3704 0044 0532 0130 00").share("payments").sensitive()).must().await;
    trip.send("flights", "A flight to Lisbon on 12 March").must().await;
    trip.send("flights", "Berlin").must().await;
    payments.inject(Method::Send, Fault::disconnect());
    let doubt = trip.send("payments", "Pay the deposit of 129 EUR for flight XA101").must().await;
    let message_id = doubt.escalates(Reason::InDoubt).turn().message_id.clone();

    let short = open("madeira-2320", 1).await;
    short.send("flights", "A flight to Funchal on 20 March").must().await;
    short.send("flights", "Hamburg").must().await.escalates(Reason::TurnBudget);
    open("sintra-2325", 12).await.send("hotels", "A hotel in Sintra for two nights").must().await;

    let mut script = Script::start("night", &served.url, &[&message_id]);
    // The service's own program ends it, and the open page must show that by itself.
    script.when_asked("end it", async { trip.end(End::Done).must().await }).await;
    script.finish().await;

    assert_eq!((served.sandbox.stored("lisbon-2317").status, payments.journal().ran.len()), (Status::Done, 1));
    assert_eq!(served.sandbox.stored("sintra-2325").turns()[1].state(), TurnState::Completed);
    assert_eq!(served.ledger.reader().inbox().unwrap().conversations, []);
}

#[tokio::test]
#[ignore = "needs the Python SDK: run tests/external.sh"]
async fn a_notification_from_a_0_3_agent_reveals_the_task_of_a_send_in_doubt() {
    let agent = Sdk::PythonV03.start("echo", &["--hold", "silent"]).await;
    let settings = Agent::new(agent.url()).timeout(Duration::from_secs(5));
    let served = Served::with(|url| vec![(AGENT, settings.push_url(format!("{url}/push")))]).await;
    let chat = served.ledger.conversation(CHAT).open().must().await;
    chat.send(AGENT, "Pay").must().await.escalates(Reason::InDoubt);

    agent.release(&agent.until_ran(1).await);

    let turn = until(&chat, |state| state.turns()[0].is_settled()).await.turns()[0].clone();
    assert_eq!((turn.state(), turn.escalation, agent.ran().len()), (TurnState::Completed, None, 1));
}
