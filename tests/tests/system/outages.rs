//! An agent is away for a while, and no accepted work is lost.

use a2a_ledger::{
    Agent, Progress, Resolve, TurnState,
    testing::{Steps, TestAgent},
};
use a2a_ledger_tests::{AGENT, BRIEF, CHAT, Expect, Judge, RawAgent, RawReply, Sandbox, free_port, until};
use futures::future::join_all;
use projections::Lookup;
use serde_json::json;
use tokio::{net::TcpListener, sync::watch};

use crate::answers::says;

async fn deploy(port: u16) -> TestAgent {
    TestAgent::scripted(|_| Steps::new().complete())
        .serve(TcpListener::bind(("127.0.0.1", port)).await.unwrap())
        .unwrap()
}

#[tokio::test]
async fn a_message_waits_for_its_agent_and_says_why() {
    let port = free_port();
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(format!("http://127.0.0.1:{port}")).await;
    let mut pending = chat.send(AGENT, "Pay").start().must().await;
    let news = pending.progress().must().await;
    assert!(matches!(&news, Some(Progress::Delayed(why)) if why.contains(&port.to_string())), "{news:?}");

    let agent = deploy(port).await;

    pending.outcome().must().await.is(TurnState::Completed);
    assert_eq!(agent.journal().ran.len(), 1);
}

#[tokio::test]
async fn a_person_can_resend_a_turn_that_used_up_its_attempts() {
    let port = free_port();
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(Agent::new(format!("http://127.0.0.1:{port}")).attempts(2)).await;
    let pay = || chat.send(AGENT, "Pay").key("payment");
    assert_eq!(pay().must().await.is(TurnState::NotSent).turn().attempts, 2);
    assert_eq!(chat.resolve(1, Resolve::Resend).must().await.is(TurnState::NotSent).turn().attempts, 4);

    let agent = deploy(port).await;
    chat.resolve(1, Resolve::Resend).must().await.is(TurnState::Completed);

    pay().must().await.is(TurnState::Completed);
    assert_eq!((agent.journal().ran.len(), sandbox.stored(CHAT).turns().len()), (1, 1));
}

#[tokio::test]
async fn one_502_holds_the_other_messages_until_the_agent_is_back() {
    let (away, is_away) = watch::channel(false);
    let agent = RawAgent::start(move |call| match *is_away.borrow() {
        true => Some(RawReply::status(502, json!({}))),
        false => call.message().map(|_| RawReply::result(json!({"message": says("Paid")}))),
    });
    let agent = agent.await;
    let sandbox = Sandbox::new();
    let (ledger, chat) = sandbox.chat(Agent::new(agent.url()).settle(BRIEF)).await;
    chat.send(AGENT, "Pay").must().await.is(TurnState::Replied);
    away.send_replace(true);
    assert_eq!(chat.send(AGENT, "Pay").must().await.turn().state, TurnState::InDoubt);

    let mut held = Vec::new();
    for number in 0..100 {
        let chat = ledger.conversation(format!("c{number}")).open().must().await;
        held.push((chat.send(AGENT, "Pay").start().must().await, chat));
    }
    join_all(held.iter().map(|(_, chat)| until(chat, |state| !state.turns()[0].attempts.is_empty()))).await;
    assert_eq!(agent.sends().len(), 2);
    away.send_replace(false);

    for (pending, _) in held {
        pending.outcome().must().await.is(TurnState::Replied);
    }
    assert_eq!(agent.sends().len(), 102);
}
