//! Push notifications: they hurry a look at the agent, and are never believed.

use std::sync::{Arc, OnceLock};

use a2a_ledger::{
    Agent, Conversation, Reason, TurnState,
    testing::{Fault, Gate, Method, Steps, TestAgent},
};
use a2a_ledger_tests::{AGENT, CHAT, Expect, Judge, impatient, soon, until};
use projections::{Input, Lookup, WithInputs};
use serde_json::{Value, json};

use super::{Reply, Served};

async fn served(agent: Agent) -> (Served, Conversation) {
    let served = Served::with(|url| vec![(AGENT, agent.push_url(format!("{url}/push")))]).await;
    let chat = served.ledger.conversation(CHAT).open().must().await;
    (served, chat)
}

/// The push configuration of each message that the agent was sent.
fn configs(agent: &TestAgent) -> Vec<Value> {
    let config = |call: &a2a_ledger::testing::Call| call.params["configuration"]["taskPushNotificationConfig"].clone();
    agent.journal().calls_of(Method::Send).map(config).collect()
}

async fn notify(config: &Value, token: &str, body: Value) -> u16 {
    let request = super::http().post(config["url"].as_str().unwrap()).header("x-a2a-notification-token", token);
    Reply::to(request.body(body.to_string())).await.status
}

fn token(config: &Value) -> &str {
    config["token"].as_str().unwrap()
}

#[tokio::test]
async fn each_turn_has_its_own_token_which_is_not_stored_even_if_the_agent_repeats_it() {
    let echo = Arc::new(OnceLock::<String>::new());
    let arrival = Gate::new();
    let script = {
        let echo = echo.clone();
        move |_: &_| Steps::reply(format!("I will notify you with {echo:?}"))
    };
    let agent = TestAgent::scripted(script).offer_push().start().await.unwrap();
    let (served, chat) = served(agent.url().into()).await;
    chat.send(AGENT, "One").must().await;
    agent.inject(Method::Send, Fault::hang(&arrival));
    let pending = chat.send(AGENT, "Two").start().must().await;
    soon(arrival.reached(1)).await;
    let [first, second] = <[Value; 2]>::try_from(configs(&agent)).unwrap();
    echo.set(token(&second).to_owned()).unwrap();
    arrival.open();

    assert!(pending.outcome().must().await.turn().reply.as_ref().unwrap().contains("[concealed]"));
    assert_ne!(token(&first), token(&second));
    let stored = json!(served.ledger.reader().records(CHAT).unwrap()).to_string();
    assert!(
        stored.contains("/push") && !stored.contains(token(&first)) && !stored.contains(token(&second)),
        "{stored}"
    );
    assert_eq!(notify(&first, token(&first), json!({})).await, 204);
    assert_eq!(notify(&first, &token(&first).replacen("1.1.", "1.2.", 1), json!({})).await, 401);
}

#[tokio::test]
async fn a_token_is_not_stored_when_the_agent_repeats_it_after_a_restart() {
    let echo = Arc::new(OnceLock::<String>::new());
    let sandbox = a2a_ledger_tests::Sandbox::new();
    let script = {
        let echo = echo.clone();
        move |_: &_| Steps::reply(format!("I will notify you with {echo:?}"))
    };
    let agent = TestAgent::scripted(script).offer_push().start().await.unwrap();
    let settings = || Agent::new(agent.url()).push_url(format!("{}/push", agent.url()));
    let (ledger, chat) = sandbox.chat(settings()).await;
    chat.send(AGENT, "One").must().await;
    echo.set(token(&configs(&agent)[0]).to_owned()).unwrap();
    let (_ledger, chat) = sandbox.restart(ledger, settings()).await;
    assert!(chat.send(AGENT, "Two").must().await.turn().reply.as_ref().unwrap().contains("[concealed]"));
}

#[tokio::test]
async fn an_agent_whose_card_offers_none_is_asked_for_none() {
    let agent = TestAgent::echo().start().await.unwrap();
    let (_served, chat) = served(agent.url().into()).await;
    chat.send(AGENT, "One").must().await;
    assert_eq!(configs(&agent), [Value::Null]);
}

#[tokio::test]
async fn a_notification_that_claims_an_outcome_only_draws_a_read() {
    let work = Gate::new();
    let script = {
        let work = work.clone();
        move |_: &_| Steps::new().wait(&work).complete()
    };
    let agent = TestAgent::scripted(script).offer_push().start().await.unwrap();
    let (_served, chat) = served(agent.url().into()).await;
    let pending = chat.send(AGENT, "Work").start().must().await;
    let task = pending.delivered().must().await.task_id;

    let config = configs(&agent).remove(0);
    let reads = agent.journal().count(Method::Get);
    let claim = json!({"statusUpdate": {"taskId": task, "status": {"state": "TASK_STATE_FAILED"}}});
    assert_eq!(notify(&config, token(&config), claim).await, 204);
    soon(agent.until(|journal| journal.count(Method::Get) > reads)).await;
    work.open();
    pending.outcome().must().await.is(TurnState::Completed);
}

#[tokio::test]
async fn a_send_in_doubt_is_adopted_only_from_a_task_that_shows_its_message() {
    let agent = TestAgent::echo().listing(false).offer_push().start().await.unwrap();
    let (served, chat) = served(impatient(&agent)).await;
    let elsewhere = served.ledger.conversation("other").open().must().await;
    let foreign = elsewhere.send(AGENT, "Something else").must().await.task_id();
    agent.inject(Method::Send, Fault::disconnect().after_running());
    chat.send(AGENT, "Pay").must().await.escalates(Reason::InDoubt);
    let config = configs(&agent).remove(1);
    let reads = agent.journal().count(Method::Get);

    notify(&config, token(&config), json!({"task": {"id": foreign}})).await;
    // The second read shows that the first has been weighed.
    soon(agent.until(|journal| journal.count(Method::Get) > reads)).await;
    notify(&config, token(&config), json!({"task": {"id": "no-such-task"}})).await;
    soon(agent.until(|journal| journal.count(Method::Get) > reads + 1)).await;
    assert_eq!(chat.state().must().await.turns()[0].state(), TurnState::InDoubt);

    let task = agent.journal().ran[1].task_id.clone();
    notify(&config, token(&config), json!({"kind": "task", "id": task})).await;
    let state = until(&chat, |state| state.turns()[0].is_settled()).await;
    let turn = &state.turns()[0];
    assert_eq!((turn.state(), turn.task.as_deref(), turn.escalation), (TurnState::Completed, Some(&*task), None));
    assert!(agent.journal().ran_each_once());
    let mut inputs =
        served.ledger.reader().records(CHAT).unwrap().into_iter().flat_map(|record| record.inputs().to_vec());
    assert!(inputs.any(|input| matches!(input, Input::Searched { finding: projections::Finding::Found(_), .. })));
}
