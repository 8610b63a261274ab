//! What one of a person's conversations records as sensitive is guarded in all of them.

use a2a_ledger::{
    Conversation, End, Fact, Ledger, Part, TurnState, audit::Selection, replay::Replay, testing::TestAgent,
};
use a2a_ledger_tests::{AGENT, Expect, Judge, Sandbox, soon};

const PASSPORT: &str = "X7741203";
const ANA: &str = "ana@example.org";

async fn open(ledger: &Ledger, id: &str, subject: &str) -> Conversation {
    ledger.conversation(id).subject(subject).open().must().await
}

fn stored(sandbox: &Sandbox, id: &str) -> String {
    serde_json::to_string(&sandbox.reader().records(id).unwrap()).unwrap()
}

#[tokio::test]
async fn a_value_is_guarded_in_all_of_a_persons_conversations_with_the_releases_that_it_has() {
    let sandbox = Sandbox::new();
    let agent = TestAgent::echo().start().await.unwrap();
    let start = || sandbox.builder().agent("visa", agent.url()).agent("flights", agent.url()).open().must();
    let ledger = start().await;
    let passport = || Fact::new("passport", PASSPORT).sensitive();
    open(&ledger, "two", "Ana@Example.org").await;
    open(&ledger, "one", ANA).await.record(passport().on_request("flights")).must().await;
    soon(ledger.shutdown()).await;

    let ledger = start().await;
    let one = ledger.get("one").must().await;
    let two = ledger.get("two").must().await;
    two.send("visa", "Apply with x-774 1203").refused("sensitive").await;
    two.send("visa", "A scan")
        .part(Part::bytes([&[7; 99_999], PASSPORT.as_bytes()].concat()))
        .refused("sensitive")
        .await;
    assert!(agent.journal().ran.is_empty());
    two.send("flights", PASSPORT).must().await.is(TurnState::Completed);
    open(&ledger, "other", "bo@example.org").await.send("visa", PASSPORT).must().await.is(TurnState::Completed);

    one.record(passport().on_request("visa")).must().await;
    two.send("visa", PASSPORT).must().await.is(TurnState::Completed);
    two.send("flights", PASSPORT).refused("sensitive").await;
    two.record(passport().on_request("flights").on_request("visa")).must().await;
    two.send("flights", PASSPORT).must().await.is(TurnState::Completed);
}

#[tokio::test]
async fn a_refusal_leaves_no_copy_of_the_value_for_an_erasure_to_miss() {
    let sandbox = Sandbox::new();
    let agent = TestAgent::echo().start().await.unwrap();
    let ledger = sandbox.builder().agent(AGENT, agent.url()).open().must().await;
    let one = open(&ledger, "one", ANA).await;
    one.record(Fact::new("passport", PASSPORT).sensitive()).must().await;
    let two = open(&ledger, "two", ANA).await;
    two.send(AGENT, PASSPORT).key("apply").refused("sensitive").await;
    assert!(stored(&sandbox, "two").contains("message_refused") && !stored(&sandbox, "two").contains(PASSPORT));

    one.end(End::Done).must().await;
    ledger.erase(Selection::Conversation("one".into())).must().await;
    assert_eq!(Replay::of(&sandbox.reader().records("two").unwrap()).unwrap().difference, None);
    two.send(AGENT, PASSPORT).key("apply").must().await.is(TurnState::Completed);
}

#[tokio::test]
async fn a_queued_message_is_held_against_what_another_conversation_has_recorded_since() {
    let sandbox = Sandbox::new();
    let agent = TestAgent::echo().start().await.unwrap();
    let ledger = sandbox.builder().agent(AGENT, agent.url()).open().must().await;
    ledger.pause(AGENT).unwrap();
    let queued = open(&ledger, "two", ANA).await.send(AGENT, PASSPORT).start().must().await;
    let one = ledger.conversation("one").open().must().await;
    one.record(Fact::new("passport", PASSPORT).sensitive()).must().await;
    open(&ledger, "one", ANA).await;
    ledger.resume(AGENT).unwrap();

    queued.outcome().must().await.is(TurnState::NotSent);
    assert!(agent.journal().ran.is_empty());
}
