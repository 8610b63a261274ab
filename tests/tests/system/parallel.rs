//! Several tasks at once, and callers that race.

use std::collections::BTreeSet;

use a2a_ledger::{
    Error, Reason, Resolve, TaskState, TurnState,
    testing::{Fault, Gate, Method, Steps, TestAgent, lisbon},
    view::AnomalyKind,
};
use a2a_ledger_tests::{AGENT, CHAT, Expect, Judge, Sandbox, impatient, soon};
use futures::future::join_all;
use projections::Lookup;

async fn working_until(gate: &Gate) -> TestAgent {
    let gate = gate.clone();
    TestAgent::scripted(move |message| Steps::new().wait(&gate).artifact("echo", [message.text()]).complete())
        .start()
        .await
        .unwrap()
}

fn contexts(agent: &TestAgent) -> usize {
    agent.journal().ran.iter().map(|message| &message.context_id).collect::<BTreeSet<_>>().len()
}

#[tokio::test(flavor = "multi_thread")]
async fn three_racing_first_messages_are_all_in_flight_in_one_context_before_any_ends() {
    let gate = Gate::new();
    let agent = working_until(&gate).await;
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(agent.url()).await;

    let goals = ["hotel", "car", "museum"];
    let (outcomes, ()) = tokio::join!(join_all(goals.map(|goal| chat.send(AGENT, goal).new_task().must())), async {
        soon(gate.reached(3)).await;
        assert!(agent.journal().tasks.values().eq(&[TaskState::Working; 3]));
        gate.open();
    });

    assert_eq!(contexts(&agent), 1);
    for (goal, outcome) in goals.into_iter().zip(outcomes) {
        assert_eq!(outcome.is(TurnState::Completed).turn().artifacts[0].text(), goal);
    }
}

#[tokio::test]
async fn a_first_message_in_doubt_holds_back_the_next_until_it_is_settled() {
    let agent = TestAgent::echo().start().await.unwrap();
    agent.inject(Method::Send, Fault::disconnect());
    let sandbox = Sandbox::new();
    let (ledger, chat) = sandbox.chat(impatient(&agent)).await;
    chat.send(AGENT, "hotel").start().must().await;
    let blocked = chat.send(AGENT, "car").new_task().must().await.escalates(Reason::InDoubt);
    assert_eq!((blocked.turn().turn.0, agent.journal().count(Method::Send)), (1, 1));

    let (_ledger, chat) = sandbox.restart(ledger, impatient(&agent)).await;
    chat.resolve(1, Resolve::Resend).must().await.is(TurnState::Completed);
    chat.outcome(2).must().await.is(TurnState::Completed);
    assert_eq!((contexts(&agent), agent.journal().ran.len()), (1, 2));
}

#[tokio::test]
async fn an_agent_that_hangs_holds_up_no_other_in_the_conversation() {
    let stuck = TestAgent::echo().start().await.unwrap();
    let quick = TestAgent::echo().start().await.unwrap();
    let gate = Gate::new();
    stuck.inject(Method::Send, Fault::hang(&gate));
    let sandbox = Sandbox::new();
    let (_ledger, chat) =
        Sandbox::open(sandbox.builder().agent("stuck", stuck.url()).agent("quick", quick.url())).await;

    let slow = chat.send("stuck", "Go").start().must().await;
    soon(gate.reached(1)).await;
    chat.send("quick", "Go").must().await.is(TurnState::Completed);
    gate.open();
    slow.outcome().must().await.is(TurnState::Completed);
}

#[tokio::test]
async fn a_message_for_a_working_task_waits_for_it_and_then_references_it() {
    let gate = Gate::new();
    let agent = working_until(&gate).await;
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(agent.url()).await;
    chat.send(AGENT, "A flight").start().must().await;
    sandbox.until_following(CHAT, 1).await;
    let task = agent.journal().ran[0].task_id.clone();

    chat.send(AGENT, "A window seat").refused("still_running").await;
    let behind = chat.send(AGENT, "A window seat").task(&task).start().must().await;
    let polls = agent.journal().count(Method::Get);
    assert_eq!(soon(agent.until(|journal| journal.count(Method::Get) > polls)).await.count(Method::Send), 1);
    gate.open();

    behind.outcome().must().await.is(TurnState::Completed);
    assert_eq!(agent.journal().ran[1].references, [task]);
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_answers_to_one_question_make_one_turn() {
    let agent = TestAgent::scripted(lisbon::hotels()).start().await.unwrap();
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(agent.url()).await;
    let question = chat.send(AGENT, "A room").must().await.question_id();

    let answers = ["100", "200"].repeat(4);
    let racers = answers.iter().map(|answer| tokio::spawn(chat.answer(question, *answer).into_future()));
    let results = soon(join_all(racers)).await;

    let [_, winner] = &agent.journal().ran[..] else { panic!("exactly one answer should run") };
    for (answer, result) in answers.into_iter().zip(results) {
        match result.unwrap() {
            Ok(outcome) => assert_eq!((answer, outcome.is(TurnState::Completed).turn().turn.0), (&*winner.text(), 2)),
            Err(error) => assert!(matches!(error, Error::Refused(_)) && answer != winner.text(), "{error}"),
        }
    }
    assert_eq!(sandbox.stored(CHAT).turns().len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_callers_with_one_key_open_one_conversation_and_make_one_turn() {
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    let ledger = sandbox.builder().agent(AGENT, agent.url()).open().must().await;

    let racers = (0..16).map(|_| ledger.clone()).map(|ledger| {
        tokio::spawn(async move { ledger.conversation(CHAT).open().await?.send(AGENT, "Pay").key("pay").await })
    });
    for result in soon(join_all(racers)).await {
        assert_eq!(result.unwrap().unwrap().is(TurnState::Completed).turn().turn.0, 1);
    }
    assert_eq!(agent.journal().count(Method::Send), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hundred_conversations_with_one_agent_have_a_hundred_contexts() {
    let agent = TestAgent::scripted(lisbon::flights()).start().await.unwrap();
    let sandbox = Sandbox::new();
    let ledger = &sandbox.builder().agent(AGENT, agent.url()).open().must().await;

    join_all((0..100).map(async |number| {
        let (chat, city) =
            (ledger.conversation(format!("chat-{number}")).open().must().await, format!("City {number}"));
        chat.send(AGENT, "To Lisbon").must().await;
        let done = chat.send(AGENT, &city).must().await.is(TurnState::Completed);
        assert_eq!(done.turn().artifacts[0].data().unwrap()["from"], city);
        assert_eq!(chat.state().must().await.anomalies(), []);
    }))
    .await;

    assert_eq!((contexts(&agent), agent.journal().ran.len()), (100, 200));
}

#[tokio::test]
async fn an_agent_that_hands_one_context_to_two_conversations_is_flagged() {
    let agent = TestAgent::echo().one_context().start().await.unwrap();
    let sandbox = Sandbox::new();
    let (ledger, chat) = sandbox.chat(agent.url()).await;
    chat.send(AGENT, "Mine").must().await;

    ledger.conversation("other").open().must().await.send(AGENT, "Theirs").must().await;

    sandbox
        .until("other", |state| state.anomalies().iter().any(|noted| noted.kind == AnomalyKind::SharedContext))
        .await;
}
