//! What each agent gets to know, judged by what it received.

use a2a_ledger::{
    Agent, ArtifactRef, Conversation, Error, Fact, Ledger, SummaryForm, TurnState,
    testing::{Fault, Method, TestAgent, lisbon},
    view::Told,
};
use a2a_ledger_tests::{AGENT, CHAT, Expect, Judge, Sandbox, soon};
use serde_json::{Value, json};

const PASSPORT: &str = "X1234567";

async fn two_agents(sandbox: &Sandbox) -> (Ledger, Conversation, TestAgent, TestAgent) {
    let flights = TestAgent::echo().start().await.unwrap();
    let hotels = TestAgent::scripted(lisbon::hotels()).start().await.unwrap();
    let builder = sandbox.builder().agent("flights", flights.url()).agent("hotels", hotels.url());
    let (ledger, chat) = Sandbox::open(builder.answer(["budget"], "passport")).await;
    chat.record(Fact::new("passport", PASSPORT).share("flights").sensitive()).must().await;
    (ledger, chat, flights, hotels)
}

fn parsing(agent: &TestAgent) -> Agent {
    Agent::new(agent.url()).summary(SummaryForm::Data)
}

fn summaries(agent: &TestAgent) -> Value {
    agent.journal().ran.iter().map(|message| json!(message.parts.last().unwrap().as_data())).collect()
}

#[tokio::test]
async fn a_summary_holds_only_what_the_context_lacks_and_a_change_sends_nothing() {
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    let (ledger, chat) = sandbox.chat(parsing(&agent)).await;
    chat.record(Fact::new("city", "Lisbon").share(AGENT)).must().await;
    chat.record(Fact::new("nights", 3).share(AGENT)).must().await;
    chat.record(Fact::new("phone", "555 0100").on_request(AGENT)).must().await;
    chat.send(AGENT, "one").must().await;

    assert_eq!(chat.record(Fact::new("nights", 4)).must().await, 2);
    assert_eq!(chat.record(Fact::new("nights", 4)).must().await, 2);
    let told = json!(Told::of(&sandbox.stored(CHAT)))["agents"][AGENT]["facts"].take();
    let stale = told.as_array().unwrap().iter().filter(|fact| fact["stale"] == true).map(|fact| &fact["name"]);
    assert_eq!(stale.collect::<Vec<_>>(), ["nights"]);

    let (_ledger, chat) = sandbox.restart(ledger, parsing(&agent)).await;
    chat.send(AGENT, "two").must().await;
    chat.send(AGENT, "three").must().await;
    assert_eq!(summaries(&agent), json!([{"facts": {"city": "Lisbon", "nights": 3}}, {"facts": {"nights": 4}}, null]));
}

#[tokio::test]
async fn facts_in_a_message_that_was_refused_go_again_with_the_next() {
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(parsing(&agent)).await;
    chat.send(AGENT, "one").must().await;
    chat.record(Fact::new("nights", 3).share(AGENT)).must().await;
    agent.inject(Method::Send, Fault::error(-32602));

    chat.send(AGENT, "two").must().await.is(TurnState::Rejected);
    chat.send(AGENT, "three").must().await.is(TurnState::Completed);
    assert_eq!(summaries(&agent), json!([null, {"facts": {"nights": 3}}]));
}

#[tokio::test]
async fn a_sensitive_value_reaches_no_other_agent_by_message_rule_or_echoed_artifact() {
    let sandbox = Sandbox::new();
    let (_ledger, chat, _flights, hotels) = two_agents(&sandbox).await;
    let echoed = chat.send("flights", "Book").must().await;
    assert!(json!(echoed.turn().artifacts).to_string().contains(PASSPORT));

    let Err(Error::Refused(refusal)) = soon(chat.send("hotels", format!("My passport is {PASSPORT}"))).await else {
        panic!("the message should be refused");
    };
    assert!(refusal.to_string().contains("passport") && !format!("{refusal} {refusal:?}").contains(PASSPORT));
    let artifact = ArtifactRef::new("flights", echoed.task_id(), "echo");
    chat.send("hotels", "My flight").artifact(artifact).refused("sensitive").await;
    chat.send("hotels", "A room").must().await.is(TurnState::InputRequired);

    let journal = hotels.journal();
    assert_eq!(journal.ran.len(), 1);
    assert!(!format!("{journal:?}").contains(PASSPORT));
}

#[tokio::test]
async fn no_id_of_one_agent_can_be_sent_to_another() {
    let sandbox = Sandbox::new();
    let (_ledger, chat, _flights, hotels) = two_agents(&sandbox).await;
    let flight = chat.send("flights", "Book").must().await;

    chat.send("hotels", "A room").task(flight.task_id()).refused("unknown_task").await;
    chat.cancel("hotels", flight.task_id()).refused("unknown_task").await;
    chat.send("hotels", "A room").must().await;

    let seen = format!("{:?}", hotels.journal());
    assert!(!seen.contains(&*flight.task_id()) && !seen.contains(flight.turn().context_id.as_deref().unwrap()));
}
