//! Agents that are added, replaced and removed while the ledger runs.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use a2a_ledger::{
    Agent, CredentialSource, Credentials, Error, OnDoubt, Principal, Reason, TurnState,
    audit::AgentChangeKind::{Added, Removed, Replaced},
    testing::{Fault, Gate, Method, Steps, TestAgent},
};
use a2a_ledger_tests::{AGENT, CHAT, Expect, Judge, Sandbox, impatient, soon};

fn with_token(agent: &TestAgent, token: &str) -> Agent {
    Agent::new(agent.url()).credentials(Credentials::bearer(token))
}

fn tokens_seen(agent: &TestAgent) -> Vec<String> {
    let journal = agent.journal();
    let tokens = journal.calls.iter().filter_map(|call| call.headers.get("authorization").cloned());
    Vec::from_iter(BTreeSet::from_iter(tokens))
}

async fn slow(gate: &Gate) -> TestAgent {
    let gate = gate.clone();
    let script = move |_: &_| Steps::new().progress("On it").wait(&gate).artifact("result", ["Paid"]).complete();
    TestAgent::scripted(script).start().await.unwrap()
}

#[tokio::test]
async fn a_task_is_followed_where_it_began_and_a_queued_turn_goes_to_the_new_address() {
    let gate = Gate::new();
    let old = slow(&gate).await;
    let new = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    let (ledger, chat) = sandbox.chat(with_token(&old, "old-secret")).await;
    let followed = chat.send(AGENT, "Pay").start().must().await;
    followed.delivered().must().await;
    ledger.pause(AGENT).unwrap();
    let queued = chat.send(AGENT, "Pay more").new_task().start().must().await;

    ledger.set_agent(AGENT, with_token(&new, "new-secret")).by("ops").reason("moved").must().await;
    assert_eq!(ledger.set_agent(AGENT, with_token(&new, "new-secret")).must().await, []);
    assert_eq!(chat.state().must().await.view().turns[1].state, TurnState::Queued);
    ledger.resume(AGENT).unwrap();
    queued.outcome().must().await.is(TurnState::Completed);
    gate.open();

    assert_eq!(followed.outcome().must().await.is(TurnState::Completed).turn().text.as_deref(), Some("Paid"));
    assert_eq!((old.journal().ran.len(), new.journal().ran.len()), (1, 1));
    assert_eq!([tokens_seen(&old), tokens_seen(&new)], [["Bearer old-secret"], ["Bearer new-secret"]]);
    let changes = sandbox.json(0, &["agents", "--changes"]).await["changes"].take();
    assert_eq!(["change", "by", "reason"].map(|field| &changes[0][field]), ["replaced", "ops", "moved"]);
    assert!(changes[1].is_null() && !changes.to_string().contains("secret"));
    assert!(sandbox.run(&["show", CHAT]).await.stdout.contains(&format!("is now at {}", new.url())));
}

#[tokio::test]
async fn a_removed_agent_gets_nothing_and_its_turns_go_on_once_it_is_back() {
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    let (ledger, chat) = sandbox.chat(agent.url()).await;
    ledger.pause(AGENT).unwrap();
    let queued = chat.send(AGENT, "Pay").start().must().await;

    let (waited, _) = tokio::join!(soon(queued.outcome()), ledger.remove_agent(AGENT).must());
    assert!(matches!(waited, Err(Error::UnknownAgent { .. })));
    assert!(matches!(soon(ledger.remove_agent(AGENT)).await, Err(Error::UnknownAgent { .. })));
    assert!(matches!(
        soon(ledger.set_agents([(AGENT, agent.url()), ("bad", "nowhere")])).await,
        Err(Error::Invalid(_))
    ));
    assert!(ledger.agents().is_empty() && agent.journal().ran.is_empty());

    ledger.set_agent(AGENT, agent.url()).must().await;
    soon(agent.until(|journal| journal.ran.len() == 1)).await;
    let changes: Vec<_> = ledger.reader().agent_changes().unwrap().iter().map(|it| it.change).collect();
    assert_eq!(changes, [Removed, Added]);
}

#[tokio::test]
async fn a_message_on_the_wire_gets_its_reply_after_its_agent_is_removed() {
    let agent = TestAgent::scripted(|_| Steps::reply("Paid")).start().await.unwrap();
    let arrived = Gate::new();
    agent.inject(Method::Send, Fault::hang(&arrived));
    let sandbox = Sandbox::new();
    let (ledger, chat) = sandbox.chat(agent.url()).await;
    chat.send(AGENT, "Pay").start().must().await;
    soon(arrived.reached(1)).await;

    ledger.remove_agent(AGENT).must().await;
    chat.state().must().await;
    arrived.open();
    soon(ledger.shutdown()).await;
    assert_eq!(sandbox.stored(CHAT).view().turns[0].state, TurnState::Replied);
}

/// It keeps one token for each agent's name, whatever that agent's address.
#[derive(Clone)]
struct ByName(Arc<Mutex<&'static str>>);

impl CredentialSource for ByName {
    async fn credentials(&self, of: &Principal) -> Result<Credentials, Box<dyn std::error::Error + Send + Sync>> {
        assert!(of.url().starts_with("http://127.0.0.1:"));
        Ok(Credentials::bearer(format!("{}-{}", of.agent(), self.0.lock().unwrap())))
    }
}

#[tokio::test]
async fn a_message_in_doubt_is_not_resent_because_another_server_has_no_trace_of_it() {
    let old = TestAgent::echo().start().await.unwrap();
    let new = TestAgent::echo().start().await.unwrap();
    let arrived = Gate::new();
    let source = ByName(Arc::new(Mutex::new("old")));
    let settings =
        |agent| impatient(agent).on_doubt(OnDoubt::ResendIfAbsent).credentials(Credentials::per_user(source.clone()));
    let sandbox = Sandbox::new();
    let (ledger, chat) = sandbox.chat(settings(&old)).await;
    chat.send(AGENT, "Hello").must().await;
    old.inject(Method::Send, Fault::disconnect().after_running());
    old.inject(Method::List, Fault::hang(&arrived).always());
    let pending = chat.send(AGENT, "Pay").start().must().await;
    soon(arrived.reached(1)).await;

    assert_eq!(ledger.set_agent(AGENT, settings(&new)).must().await[0].change, Replaced);
    *source.0.lock().unwrap() = "new";

    pending.outcome().must().await.escalates(Reason::InDoubt);
    assert_eq!((old.journal().ran.len(), new.journal().ran.len()), (2, 0));
    assert_eq!(tokens_seen(&old), [format!("Bearer {AGENT}-old")]);
}
