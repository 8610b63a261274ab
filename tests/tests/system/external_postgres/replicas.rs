//! Two engines on one ledger: commands anywhere, calls only under the lease.

use a2a_ledger::{
    Conversation, End, Fact, Ledger, Outcome, TurnState,
    testing::{Fault, Gate, Method, Steps, TestAgent},
};
use a2a_ledger_tests::{AGENT, CHAT, Cluster, Expect, Judge, Sandbox, soon, until};
use futures::{StreamExt, TryStreamExt, future::join_all};
use projections::{Lookup, Phase};

use super::{held_at, schema};

async fn pair(agent: &TestAgent) -> (Sandbox, [(Ledger, Conversation); 2]) {
    let sandbox = Sandbox::at(Cluster::shared().new_ledger());
    let (first, second) = tokio::join!(sandbox.chat(agent.url()), sandbox.chat(agent.url()));
    (sandbox, [first, second])
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_question_asked_through_one_replica_is_answered_through_another() {
    let agent = TestAgent::scripted(|message| match message.is_answer() {
        false => Steps::new().ask("From where?"),
        true => Steps::new().complete(),
    });
    let agent = agent.start().await.unwrap();
    let (_sandbox, [(_first, here), (_second, there)]) = pair(&agent).await;
    let asked = here.send(AGENT, "Lisbon").must().await;
    there.answer(asked.question_id(), "Berlin").must().await.is(TurnState::Completed);
    assert_eq!(here.state().must().await.turns().len(), 2);
    here.end(End::Done).must().await;
    there.send(AGENT, "More").refused("ended").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn commands_from_elsewhere_leave_an_attempt_on_the_wire_alone() {
    let agent = TestAgent::echo().start().await.unwrap();
    let gate = Gate::new();
    let (_sandbox, [(_first, here), (_second, there)]) = pair(&agent).await;
    // Until the agent has named the context, messages leave one at a time.
    here.send(AGENT, "Hello").must().await;
    agent.inject(Method::Send, Fault::hang(&gate));
    let pending = here.send(AGENT, "Lisbon").key("once").start().must().await;
    soon(gate.reached(1)).await;

    there.record(Fact::new("seat", "aisle")).must().await;
    let repeated = there.send(AGENT, "Lisbon").key("once").start().must().await;
    there.send(AGENT, "Porto").new_task().must().await.is(TurnState::Completed);
    gate.open();
    repeated.outcome().must().await.is(TurnState::Completed);
    pending.outcome().must().await.is(TurnState::Completed);
    assert!(here.state().must().await.turns().iter().all(|turn| turn.doubts() == 0));
    assert_eq!(agent.journal().count(Method::Send), 3);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn racing_commands_all_land_and_a_subscriber_misses_none() {
    let agent = TestAgent::echo().start().await.unwrap();
    let (sandbox, [(first, here), (_second, there)]) = pair(&agent).await;
    let sends = (0..20).map(|n| [&here, &there][n % 2].send(AGENT, format!("message {n}")).new_task().must());
    join_all(sends).await.into_iter().for_each(|outcome| drop(outcome.is(TurnState::Completed)));
    there.end(End::Done).must().await;

    assert!(agent.journal().ran.len() == 20 && agent.journal().ran_each_once());
    let stored = sandbox.reader().records(CHAT).unwrap();
    assert_eq!(first.events(0).take(stored.len()).try_collect::<Vec<_>>().must().await, stored);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_work_of_a_replica_that_shuts_down_is_taken_up_unasked() {
    let gate = Gate::new();
    let agent = held_at(&gate).await;
    let (sandbox, [(first, here), _second]) = pair(&agent).await;
    here.send(AGENT, "Lisbon").start().must().await;
    sandbox.until_following(CHAT, 1).await;
    soon(first.shutdown()).await;
    gate.open();
    sandbox.until(CHAT, |state| state.turns()[0].state() == TurnState::Completed).await;
    assert_eq!(agent.journal().ran.len(), 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_reply_that_comes_after_the_lease_is_lost_is_not_stored() {
    let agent = TestAgent::echo().start().await.unwrap();
    let gate = Gate::new();
    agent.inject(Method::Send, Fault::hang(&gate));
    let (sandbox, [(_first, here), _second]) = pair(&agent).await;
    let pending = here.send(AGENT, "Lisbon").start().must().await;
    soon(gate.reached(1)).await;
    // As if another replica had taken it and died, with no record to show for it.
    let leases = format!("{}.leases", schema(sandbox.ledger().to_str().unwrap()));
    Cluster::shared().sql(&format!("UPDATE {leases} SET replica = 0, epoch = epoch + 1"));
    gate.open();

    pending.outcome().must().await.is(TurnState::Completed);
    assert_eq!((here.state().must().await.turns()[0].doubts(), agent.journal().ran.len()), (1, 1));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_secret_is_sent_by_the_replica_that_was_given_it() {
    let agent = TestAgent::scripted(|message| match message.is_answer() {
        false => Steps::new().authorize("Your code?"),
        true => Steps::new().artifact("receipt", [message.text()]).complete(),
    });
    let agent = agent.start().await.unwrap();
    let (sandbox, [(_first, here), (_second, there)]) = pair(&agent).await;
    let asked = here.send(AGENT, "Pay").must().await;
    assert!(matches!(asked, Outcome::Authorization(_)), "{asked:?}");
    there.answer(asked.question_id(), "otp-48151623").must().await.is(TurnState::Completed);

    until(&here, |state| matches!(state.turns()[1].phase, Phase::Settled(_))).await;
    assert_eq!(agent.journal().ran[1].text(), "otp-48151623");
    assert!(!serde_json::to_string(&sandbox.reader().records(CHAT).unwrap()).unwrap().contains("48151623"));
}
