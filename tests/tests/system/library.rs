//! The library as a service meets it: keys, late answers, events and shutdown.

use a2a_ledger::{
    ConversationState, Error, Part, TurnState,
    testing::{Fault, Gate, Method, Steps, TestAgent, lisbon},
};
use a2a_ledger_tests::{AGENT, CHAT, Expect, Judge, Sandbox, soon, until};
use futures::{StreamExt, TryStreamExt};
use projections::{Lookup, Phase};
use serde_json::json;

#[tokio::test]
async fn a_turn_is_on_disk_before_the_agent_sees_it() {
    let agent = TestAgent::echo().start().await.unwrap();
    let arrived = Gate::new();
    agent.inject(Method::Send, Fault::hang(&arrived));
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(agent.url()).await;

    chat.send(AGENT, "Pay").start().must().await;
    soon(arrived.reached(1)).await;

    let turn = sandbox.stored(CHAT).turns()[0].clone();
    let journal = agent.journal();
    assert_eq!(turn.phase, Phase::Sending);
    assert_eq!(journal.calls_of(Method::Send).next().unwrap().params["message"]["messageId"], *turn.message_id);
}

#[tokio::test]
async fn a_question_is_answered_by_its_id_after_a_restart_in_the_same_task() {
    let agent = TestAgent::scripted(lisbon::flights()).start().await.unwrap();
    let sandbox = Sandbox::new();
    let (ledger, chat) = sandbox.chat(agent.url()).await;
    let asked = chat.send(AGENT, "To Lisbon").must().await;

    let (_ledger, chat) = sandbox.restart(ledger, agent.url()).await;
    chat.answer(asked.question_id(), "Berlin").must().await.is(TurnState::Completed);

    let journal = agent.journal();
    let answer = &journal.calls_of(Method::Send).last().unwrap().params["message"];
    assert_eq!(json!([answer["taskId"], answer["contextId"]]), json!([asked.task_id(), asked.turn().context_id]));
    assert_eq!(journal.tasks.len(), 1);
}

#[tokio::test]
async fn a_key_gives_its_outcome_again_and_refuses_other_content() {
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    let (ledger, chat) = sandbox.chat(agent.url()).await;
    let first = chat.send(AGENT, "Pay 10").key("pay").must().await;

    let (_ledger, chat) = sandbox.restart(ledger, agent.url()).await;
    assert_eq!(chat.send(AGENT, "Pay 10").key("pay").must().await.turn(), first.turn());
    chat.send(AGENT, "Pay 99").key("pay").refused("key_reused").await;
    assert_eq!(agent.journal().count(Method::Send), 1);
}

#[tokio::test]
async fn text_data_and_files_go_out_and_come_back_unchanged() {
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(agent.url()).await;
    let parts = [
        Part::text("Olá \u{1F30D}"),
        Part::data(serde_json::from_str::<serde_json::Value>(r#"{"id": 123456789012345678901234567890}"#).unwrap()),
        Part::bytes([0, 159, 255]).with_filename("ticket.bin").with_media_type("application/octet-stream"),
        Part::url(format!("{}/ticket.pdf", agent.url())),
    ];

    let send = parts[1..].iter().fold(chat.send(AGENT, parts[0].clone()), |send, part| send.part(part.clone()));
    assert_eq!(send.must().await.turn().artifacts[0].parts, parts);
    assert_eq!(agent.journal().ran[0].parts, parts);
}

#[tokio::test]
async fn a_task_that_fails_or_is_rejected_is_an_outcome_with_its_reason() {
    for (steps, state) in
        [(Steps::new().fail("Full"), TurnState::Failed), (Steps::new().reject("Full"), TurnState::Rejected)]
    {
        let agent = TestAgent::scripted(move |_| steps.clone()).start().await.unwrap();
        let sandbox = Sandbox::new();
        let (_ledger, chat) = sandbox.chat(agent.url()).await;
        assert_eq!(chat.send(AGENT, "A room").must().await.is(state).turn().reply.as_deref(), Some("Full"));
    }
}

#[tokio::test]
async fn dropping_the_future_and_the_handle_cancels_nothing() {
    let agent = TestAgent::echo().start().await.unwrap();
    let arrived = Gate::new();
    agent.inject(Method::Send, Fault::hang(&arrived));
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(agent.url()).await;

    tokio::select! {
        outcome = chat.send(AGENT, "Pay").must() => panic!("the agent has not replied: {outcome:?}"),
        () = arrived.reached(1) => drop(chat),
    }
    arrived.open();

    sandbox.until(CHAT, |state| state.turns()[0].state() == TurnState::Completed).await;
}

#[tokio::test]
async fn a_subscriber_gets_every_record_in_order_from_before_and_after_it_began() {
    let agent = TestAgent::scripted(lisbon::flights()).start().await.unwrap();
    let sandbox = Sandbox::new();
    let (ledger, chat) = sandbox.chat(agent.url()).await;
    chat.send(AGENT, "To Lisbon").must().await;
    let mut events = ledger.events(0);
    let mut heard = vec![soon(events.next()).await.unwrap().unwrap()];

    chat.send(AGENT, "Berlin").must().await;
    let stored = ledger.reader().records(CHAT).unwrap();
    heard.extend(soon(events.take(stored.len() - 1).try_collect::<Vec<_>>()).await.unwrap());

    assert_eq!(heard, stored);
    assert_eq!(ConversationState::fold(&heard).unwrap(), chat.state().must().await);
}

#[tokio::test]
async fn shutdown_lets_a_send_on_the_wire_get_its_reply_and_takes_no_more_commands() {
    let agent = TestAgent::scripted(|_| Steps::reply("Paid")).start().await.unwrap();
    let arrived = Gate::new();
    agent.inject(Method::Send, Fault::hang(&arrived));
    let sandbox = Sandbox::new();
    let (ledger, chat) = sandbox.chat(agent.url()).await;
    chat.send(AGENT, "Pay").start().must().await;
    soon(arrived.reached(1)).await;

    tokio::join!(biased; soon(ledger.shutdown()), async {
        assert!(matches!(soon(chat.send(AGENT, "More").new_task()).await, Err(Error::Stopped)));
        arrived.open();
    });

    assert_eq!(sandbox.stored(CHAT).turns().iter().map(|turn| turn.state()).collect::<Vec<_>>(), [TurnState::Replied]);
}

#[tokio::test]
async fn shutdown_leaves_a_working_task_for_the_next_engine_to_follow_unasked() {
    let gate = Gate::new();
    let held = gate.clone();
    let agent = TestAgent::scripted(move |_| Steps::new().wait(&held).complete()).start().await.unwrap();
    let sandbox = Sandbox::new();
    let (ledger, chat) = sandbox.chat(agent.url()).await;
    let waiting = chat.send(AGENT, "Work").start().must().await;
    until(&chat, |state| state.turns()[0].phase == Phase::Following).await;

    soon(ledger.shutdown()).await;
    assert!(matches!(soon(waiting.outcome()).await, Err(Error::Stopped)));
    gate.open();

    let _ledger = sandbox.builder().agent(AGENT, agent.url()).open().must().await;
    sandbox.until(CHAT, |state| state.turns()[0].state() == TurnState::Completed).await;
    assert_eq!((agent.journal().count(Method::Send), agent.journal().count(Method::Cancel)), (1, 0));
}

#[tokio::test]
async fn a_cap_on_calls_in_flight_holds_turns_back_without_losing_any() {
    let agent = TestAgent::echo().start().await.unwrap();
    let gate = Gate::new();
    agent.inject(Method::Send, Fault::hang(&gate).always());
    let sandbox = Sandbox::new();
    let settings = a2a_ledger::Agent::new(agent.url()).max_in_flight(2);
    let ledger = sandbox.builder().agent(AGENT, settings).open().must().await;

    let mut pending = Vec::new();
    for number in 0..6 {
        let chat = ledger.conversation(format!("chat-{number}")).open().must().await;
        pending.push(chat.send(AGENT, "Go").start().must().await);
    }
    soon(gate.reached(2)).await;
    assert_eq!(agent.journal().count(Method::Send), 2);

    gate.open();
    for turn in pending {
        turn.outcome().must().await.is(TurnState::Completed);
    }
}

/// These fail to compile if a bound that services rely on is lost.
const _: () = {
    use a2a_ledger::{
        Agent, BadTimestamp, Conversation, ConversationState, Events, Ledger, LogError, Outcome, Reader, Refusal,
        Sending, audit, console, host, record, replay,
    };

    const fn shared<T: Clone + Send + Sync + 'static>() {}
    const fn sent<T: Send + 'static>() {}
    const fn error<T: std::error::Error + Send + Sync + 'static>() {}

    shared::<(Ledger, Conversation, Reader, Agent, Outcome, ConversationState, audit::Bookmark)>();
    shared::<(host::Host, console::Console)>();
    sent::<(a2a_ledger::Builder, a2a_ledger::Command<()>, a2a_ledger::Pending, Sending, Events, host::Turn)>();
    error::<Error>();
    error::<Refusal>();
    error::<LogError>();
    error::<BadTimestamp>();
    error::<audit::AuditError>();
    error::<record::Inconsistent>();
    error::<replay::ReplayError>();
};
