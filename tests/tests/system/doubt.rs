//! Messages that may or may not have arrived: found by query, escalated, or sent again where that is allowed.

use std::time::Duration;

use a2a_ledger::{
    Agent, ContextIds, OnDoubt, Reason, TurnState,
    testing::{Fault, Gate, Journal, Method, Steps, TestAgent, lisbon},
    view::Delivery,
};
use a2a_ledger_tests::{AGENT, CHAT, Expect, Judge, Sandbox, impatient, soon, until};
use futures::future::join_all;
use projections::{Lookup, Phase};
use serde_json::Value;
use tokio::net::TcpSocket;

/// Failures that say nothing about whether the message ran.
fn unknowns() -> [Fault; 5] {
    [Fault::disconnect(), Fault::status(500), Fault::status(504), Fault::error(-32603), Fault::body("<html>")]
}

fn sent(journal: &Journal) -> Vec<&Value> {
    journal.calls_of(Method::Send).map(|call| &call.params["message"]).collect()
}

#[track_caller]
fn assert_sent_twice_alike(agent: &TestAgent) {
    let journal = agent.journal();
    let [first, second] = sent(&journal)[..] else { panic!("{journal:#?}") };
    assert_eq!(first, second);
}

#[tokio::test]
async fn a_lost_reply_is_found_by_query_for_a_first_message_an_answer_and_a_follow_up() {
    for fault in unknowns() {
        let agent = TestAgent::scripted(lisbon::flights()).start().await.unwrap();
        agent.inject(Method::Send, fault.after_running().always());
        let sandbox = Sandbox::new();
        let (_ledger, chat) = sandbox.chat(agent.url()).await;

        let asked = chat.send(AGENT, "To Lisbon").must().await.is(TurnState::InputRequired);
        chat.answer(asked.question_id(), "Berlin").must().await.is(TurnState::Completed);
        let later = chat.send(AGENT, "Later").must().await.is(TurnState::Completed);

        assert_eq!(later.turn().artifacts[0].data().unwrap()["from"], "Berlin");
        assert_eq!(later.turn().delivery, Some(Delivery::Confirmed));
        assert_eq!(agent.journal().count(Method::Send), 3);
    }
}

#[tokio::test]
async fn an_agent_slower_than_every_timeout_runs_once_and_is_adopted_late() {
    let gate = Gate::new();
    let held = gate.clone();
    let agent = TestAgent::scripted(move |_| Steps::new().complete().unseen_until(&held)).start().await.unwrap();
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(impatient(&agent).timeout(Duration::from_secs(3))).await;

    chat.send(AGENT, "Pay").key("pay").must().await.escalates(Reason::InDoubt);
    gate.open();
    let state = until(&chat, |state| state.turns()[0].is_settled()).await;

    assert!(!state.needs_attention());
    chat.send(AGENT, "Pay").key("pay").must().await.is(TurnState::Completed);
    assert_eq!(agent.journal().count(Method::Send), 1);
}

#[tokio::test]
async fn by_default_a_message_with_no_trace_is_never_sent_again_even_after_a_restart() {
    for fault in unknowns() {
        let agent = TestAgent::echo().start().await.unwrap();
        agent.inject(Method::Send, fault);
        let sandbox = Sandbox::new();
        let (ledger, chat) = sandbox.chat(impatient(&agent)).await;
        let doubt = chat.send(AGENT, "Pay").key("pay").must().await.escalates(Reason::InDoubt);
        assert_eq!(doubt.turn().delivery, Some(Delivery::Possible));

        let (_ledger, chat) = sandbox.restart(ledger, impatient(&agent)).await;
        chat.send(AGENT, "Pay").key("pay").must().await.escalates(Reason::InDoubt);
        assert_eq!(agent.journal().count(Method::Send), 1);
    }
}

#[tokio::test]
async fn resend_if_absent_sends_the_same_message_once_a_search_shows_no_trace() {
    let agent = TestAgent::echo().start().await.unwrap();
    agent.inject(Method::Send, Fault::disconnect());
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(impatient(&agent).on_doubt(OnDoubt::ResendIfAbsent)).await;

    let done = chat.send(AGENT, "Pay").must().await.is(TurnState::Completed);

    assert_sent_twice_alike(&agent);
    let journal = agent.journal();
    assert!(journal.count(Method::List) > 0);
    assert_eq!((journal.ran.len(), done.turn().attempts, sandbox.stored(CHAT).turns_used()), (1, 2, 1));
}

#[tokio::test]
async fn resend_if_absent_escalates_when_the_agent_cannot_be_searched() {
    let unlisted = TestAgent::echo().listing(false).start().await.unwrap();
    let broken = TestAgent::echo().start().await.unwrap();
    broken.inject(Method::List, Fault::status(500).always());
    for agent in [unlisted, broken] {
        agent.inject(Method::Send, Fault::disconnect().after_running());
        let sandbox = Sandbox::new();
        let (_ledger, chat) = sandbox.chat(impatient(&agent).on_doubt(OnDoubt::ResendIfAbsent)).await;

        chat.send(AGENT, "Pay").must().await.escalates(Reason::InDoubt);
        assert_eq!(agent.journal().count(Method::Send), 1);
    }
}

#[tokio::test]
async fn no_setting_resends_a_message_that_a_query_finds() {
    for on_doubt in [OnDoubt::Escalate, OnDoubt::ResendIfAbsent, OnDoubt::Resend] {
        let agent = TestAgent::echo().start().await.unwrap();
        agent.inject(Method::Send, Fault::disconnect().after_running());
        let sandbox = Sandbox::new();
        let (_ledger, chat) = sandbox.chat(Agent::new(agent.url()).on_doubt(on_doubt)).await;

        chat.send(AGENT, "Pay").must().await.is(TurnState::Completed);
        assert_eq!(agent.journal().count(Method::Send), 1, "{on_doubt}");
    }
}

#[tokio::test]
async fn resend_recovers_a_direct_reply_from_an_agent_that_deduplicates() {
    let agent = TestAgent::scripted(|_| Steps::reply("Paid")).listing(false).deduplicate().start().await.unwrap();
    agent.inject(Method::Send, Fault::disconnect().after_running());
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(Agent::new(agent.url()).on_doubt(OnDoubt::Resend)).await;

    let replied = chat.send(AGENT, "Pay").must().await.is(TurnState::Replied);

    assert_eq!(replied.turn().reply.as_deref(), Some("Paid"));
    assert_sent_twice_alike(&agent);
    assert_eq!(agent.journal().ran.len(), 1);
}

#[tokio::test]
async fn resend_gives_up_on_an_agent_that_loses_every_reply() {
    let agent = TestAgent::scripted(|_| Steps::reply("Paid")).start().await.unwrap();
    agent.inject(Method::Send, Fault::disconnect().always());
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(impatient(&agent).on_doubt(OnDoubt::Resend)).await;

    chat.send(AGENT, "Pay").must().await.escalates(Reason::InDoubt);
    assert_eq!(agent.journal().count(Method::Send), 4);
}

#[tokio::test]
async fn a_context_id_of_our_own_lets_a_first_message_be_looked_up_by_context() {
    let agent = TestAgent::echo().start().await.unwrap();
    agent.inject(Method::Send, Fault::disconnect().after_running());
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(Agent::new(agent.url()).context_id(ContextIds::Client)).await;

    let done = chat.send(AGENT, "Pay").must().await.is(TurnState::Completed);

    let journal = agent.journal();
    let context = done.turn().context_id.as_deref().unwrap();
    assert_eq!(sent(&journal).iter().map(|message| &message["contextId"]).collect::<Vec<_>>(), [context]);
    assert_eq!(journal.calls_of(Method::List).next().unwrap().params["contextId"], context);
}

#[tokio::test]
async fn many_turns_in_doubt_share_their_scans() {
    const TURNS: usize = 40;
    let agent = TestAgent::echo().page_size(15).start().await.unwrap();
    let listing = Gate::new();
    agent.inject(Method::Send, Fault::disconnect().after_running().always());
    agent.inject(Method::List, Fault::hang(&listing));
    let sandbox = Sandbox::new();
    let ledger = sandbox.builder().agent(AGENT, agent.url()).open().must().await;

    let mut pending = Vec::new();
    for number in 0..TURNS {
        let chat = ledger.conversation(format!("chat-{number}")).open().must().await;
        pending.push(chat.send(AGENT, number.to_string()).start().must().await);
        until(&chat, |state| matches!(state.turns()[0].phase, Phase::Doubt { .. })).await;
    }
    listing.open();
    for (number, done) in
        join_all(pending.into_iter().map(async |turn| turn.outcome().must().await)).await.into_iter().enumerate()
    {
        assert_eq!(done.is(TurnState::Completed).turn().artifacts[0].text(), number.to_string());
    }

    let journal = agent.journal();
    assert_eq!(journal.count(Method::Send), TURNS);
    assert!(journal.count(Method::List) < TURNS / 2, "{} pages were listed", journal.count(Method::List));
}

#[tokio::test]
async fn an_agent_that_cannot_be_reached_ends_the_turn_as_not_sent() {
    // Bound but not listening: the port stays ours, and refuses.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let sandbox = Sandbox::new();
    let (_ledger, chat) =
        sandbox.chat(Agent::new(format!("http://{}", socket.local_addr().unwrap())).attempts(2)).await;

    let unsent = chat.send(AGENT, "Pay").must().await.is(TurnState::NotSent);
    assert_eq!((unsent.turn().attempts, unsent.turn().delivery), (2, None));
    assert_eq!(sandbox.stored(CHAT).turns_used(), 0);

    let agent = TestAgent::echo().serve(socket.listen(16).unwrap()).unwrap();
    chat.send(AGENT, "Pay").must().await.is(TurnState::Completed);
    assert_eq!(agent.journal().ran.len(), 1);
}

#[tokio::test]
async fn a_busy_agent_gets_the_same_message_later() {
    let agent = TestAgent::echo().start().await.unwrap();
    agent.inject(Method::Send, Fault::status(429).retry_after(Duration::ZERO));
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(agent.url()).await;

    chat.send(AGENT, "Pay").must().await.is(TurnState::Completed);
    assert_sent_twice_alike(&agent);
    assert_eq!(agent.journal().ran.len(), 1);
}

#[tokio::test]
async fn a_doubt_outlives_its_conversation_and_its_task_is_canceled_when_it_turns_up() {
    let gate = Gate::new();
    let held = gate.clone();
    let agent = TestAgent::scripted(move |_| Steps::new().unseen_until(&held)).start().await.unwrap();
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(impatient(&agent).timeout(Duration::from_secs(3))).await;
    chat.send(AGENT, "Pay").must().await.escalates(Reason::InDoubt);

    let ended = chat.end(a2a_ledger::End::Abandoned).must().await;
    assert_eq!(ended.escalations.len(), 1);
    chat.resolve(1, a2a_ledger::Resolve::Resend).refused("ended").await;

    gate.open();
    soon(agent.until(|journal| journal.count(Method::Cancel) > 0)).await;
    until(&chat, |state| !state.needs_attention() && !state.is_busy()).await;
    assert_eq!(agent.journal().count(Method::Send), 1);
}
