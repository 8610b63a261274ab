//! Contexts that expire, contexts per goal, and tasks that an agent has lost.

use std::time::Duration;

use a2a_ledger::{
    Agent, ContextScope, Fact, Reason, TaskState, TurnState,
    testing::{Fault, Gate, Method, Received, Steps, TestAgent, lisbon},
};
use a2a_ledger_tests::{AGENT, BRIEF, CHAT, Expect, Judge, Sandbox, impatient, soon, wait_out};
use projections::Lookup;
use serde_json::{Value, json};

const NIGHTS: &str = "Known facts:\n- nights: 3";

fn summary(message: &Received) -> Value {
    json!(message.parts.get(1).and_then(|part| part.as_text()).map(str::trim_start))
}

#[tokio::test]
async fn a_context_past_its_ttl_is_left_for_a_fresh_one_that_gets_every_fact() {
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    let (ledger, chat) = sandbox.chat(Agent::new(agent.url()).context_ttl(Duration::from_secs(3600))).await;
    chat.record(Fact::new("nights", 3).share(AGENT)).must().await;
    chat.send(AGENT, "one").must().await;
    chat.send(AGENT, "two").must().await;

    wait_out(sandbox.stored(CHAT).threads()[AGENT].contexts[0].last_used + BRIEF).await;
    let (_ledger, chat) = sandbox.restart(ledger, Agent::new(agent.url()).context_ttl(BRIEF)).await;
    chat.send(AGENT, "three").must().await.is(TurnState::Completed);

    let [one, two, three] = &agent.journal().ran[..] else { panic!("three messages should run") };
    assert_eq!((&two.context_id, summary(two)), (&one.context_id, Value::Null));
    assert_ne!(three.context_id, one.context_id);
    assert_eq!((summary(three), three.references.len()), (json!(NIGHTS), 0));
}

#[tokio::test]
async fn with_goal_scope_each_new_task_has_its_own_context_and_follow_ups_return_to_theirs() {
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    let settings = || Agent::new(agent.url()).context_scope(ContextScope::Goal);
    let (ledger, chat) = sandbox.chat(settings()).await;
    chat.record(Fact::new("nights", 3).share(AGENT)).must().await;
    let first = chat.send(AGENT, "Lisbon").must().await;

    let (_ledger, chat) = sandbox.restart(ledger, settings()).await;
    chat.send(AGENT, "Porto").new_task().must().await;
    chat.send(AGENT, "Lisbon, but quieter").task(first.task_id()).must().await;

    let [lisbon, porto, quieter] = &agent.journal().ran[..] else { panic!("three messages should run") };
    assert_ne!(porto.context_id, lisbon.context_id);
    assert_eq!(summary(porto), json!(NIGHTS));
    assert_eq!((&quieter.context_id, summary(quieter)), (&lisbon.context_id, Value::Null));
    assert_eq!(quieter.references, [&*lisbon.task_id]);
}

#[tokio::test]
async fn an_answer_to_a_lost_task_restarts_the_thread_with_the_request_and_the_facts() {
    let agent = TestAgent::scripted(|message| match message.text().contains("150") {
        true => Steps::new().complete(),
        false => Steps::new().ask("What is your nightly budget?"),
    });
    let agent = agent.start().await.unwrap();
    let sandbox = Sandbox::new();
    let (ledger, chat) = sandbox.chat(agent.url()).await;
    chat.record(Fact::new("nights", 3).share(AGENT)).must().await;
    let asked = chat.send(AGENT, "A room in Lisbon").must().await;

    agent.forget();
    let (_ledger, chat) = sandbox.restart(ledger, agent.url()).await;
    chat.answer(asked.question_id(), "150").must().await.is(TurnState::Completed);

    let journal = agent.journal();
    let [first, again] = &journal.ran[..] else { panic!("two messages should run") };
    assert!(journal.count(Method::Get) > 0, "only GetTask is believed");
    assert_ne!(again.context_id, first.context_id);
    let retold =
        format!("{NIGHTS}\n\nEarlier, in a task that was lost:\n- The request was: A room in Lisbon\n- You asked,");
    assert!(summary(again).as_str().unwrap().starts_with(&retold), "{again:?}");
    assert_eq!(sandbox.stored(CHAT).threads()[AGENT].tasks[0].state, TaskState::Lost);
}

#[tokio::test]
async fn a_task_lost_while_it_worked_is_escalated_and_not_started_again() {
    let agent = TestAgent::scripted(|_| Steps::new()).start().await.unwrap();
    let sandbox = Sandbox::new();
    let (ledger, chat) = sandbox.chat(impatient(&agent)).await;
    chat.send(AGENT, "Pay").key("pay").start().must().await;
    sandbox.until_following(CHAT, 1).await;

    agent.forget();
    let (_ledger, chat) = sandbox.restart(ledger, impatient(&agent)).await;

    chat.send(AGENT, "Pay").key("pay").must().await.escalates(Reason::TaskLost);
    assert_eq!(agent.journal().count(Method::Send), 1);
}

#[tokio::test]
async fn a_task_lost_with_an_answer_in_doubt_is_escalated_and_not_started_again() {
    let agent = TestAgent::scripted(lisbon::hotels()).start().await.unwrap();
    let query = Gate::new();
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(impatient(&agent)).await;
    let asked = chat.send(AGENT, "A room").must().await;
    agent.inject(Method::Send, Fault::disconnect().after_running());
    agent.inject(Method::Get, Fault::hang(&query));

    let answer = chat.answer(asked.question_id(), "150").start().must().await;
    soon(query.reached(1)).await;
    agent.forget();
    query.open();

    answer.outcome().must().await.escalates(Reason::TaskLost);
    assert_eq!(agent.journal().count(Method::Send), 2);
}

#[tokio::test]
async fn the_remote_view_is_fetched_on_demand_with_little_history() {
    let agent = TestAgent::scripted(lisbon::hotels()).start().await.unwrap();
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(agent.url()).await;
    let asked = chat.send(AGENT, "A room").must().await;

    let remote = serde_json::to_string(&chat.remote(AGENT).must().await).unwrap();

    assert!(remote.contains(&*asked.task_id()) && remote.contains("A room"), "{remote}");
    let journal = agent.journal();
    let history = journal.calls_of(Method::Get).last().unwrap().params["historyLength"].as_u64();
    assert!(matches!(history, Some(1..=20)), "{history:?}");
}
