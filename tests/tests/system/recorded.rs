//! Recorded agents: a program that runs against them meets what it met in the first place.

use std::{fmt::Debug, time::Duration};

use a2a_ledger::{
    Agent, ContextIds, Conversation, ConversationState, End, OnDoubt, Reason, TurnNumber, TurnState,
    testing::{Deviation, Fault, Gate, Method, OnCancel, RecordedAgents, Steps, TestAgent, lisbon},
};
use a2a_ledger_tests::{AGENT, BRIEF, CHAT, Expect, Judge, Sandbox, soon, until};
use projections::Lookup;

/// All that came of a conversation, less its times and the ids that each run makes for itself.
fn course(state: &ConversationState) -> impl PartialEq + Debug + use<> {
    let turns = state.turns().iter().map(|turn| {
        let failures = Vec::from_iter(turn.attempts.iter().map(|it| it.failure.as_ref().map(|it| (it.kind, it.code))));
        let view = turn.view(state);
        // It begins with the agent's address, which differs.
        let error = turn.error.as_ref().map(|error| error.split_once("/rpc: ").map_or(&**error, |it| it.1).to_owned());
        let result = (
            turn.state(),
            turn.received.reply.clone(),
            turn.received.artifacts.clone(),
            turn.received.usage,
            error,
            view.text,
        );
        (result, failures, turn.task.clone(), turn.delivery(), turn.escalation.map(|it| it.reason))
    });
    let tasks = state.tasks().map(|(_, task)| (task.state, task.cancel.as_ref().map(|cancel| cancel.result)));
    let questions = state.questions().iter().map(|question| (question.text(), question.authorization));
    let anomalies = state.anomalies().iter().map(|anomaly| anomaly.kind);
    (state.status, Vec::from_iter(turns), Vec::from_iter(tasks), Vec::from_iter(questions), Vec::from_iter(anomalies))
}

/// Runs a program against a live agent, then against its record. Only the first run is given the agent to break.
async fn twice(
    live: TestAgent,
    settings: fn(Agent) -> Agent,
    program: impl AsyncFn(&Conversation, Option<&TestAgent>),
) {
    let run = async |url: &str, live| {
        let sandbox = Sandbox::new();
        let (ledger, chat) = sandbox.chat(settings(Agent::new(url).settle(BRIEF))).await;
        program(&chat, live).await;
        soon(ledger.shutdown()).await;
        (course(&sandbox.stored(CHAT)), sandbox.reader().records(CHAT).unwrap())
    };
    let (first, records) = run(live.url(), Some(&live)).await;
    let agents = RecordedAgents::start(&records).await.unwrap();
    assert_eq!(run(agents.url(AGENT), None).await.0, first);
    assert_eq!(agents.deviations(), []);
}

async fn flights() -> TestAgent {
    TestAgent::scripted(lisbon::flights()).start().await.unwrap()
}

async fn book(chat: &Conversation, _: Option<&TestAgent>) {
    let asked = chat.send(AGENT, "To Lisbon").must().await.is(TurnState::InputRequired);
    chat.answer(asked.question_id(), "Berlin").must().await.is(TurnState::Completed);
    chat.send(AGENT, "Later").must().await.is(TurnState::Completed);
}

async fn pay(chat: &Conversation, _: Option<&TestAgent>) {
    chat.send(AGENT, "Pay").must().await;
}

#[tokio::test]
async fn questions_and_artifacts_come_again_whether_they_were_streamed_or_polled() {
    for streaming in [false, true] {
        let agent = TestAgent::scripted(lisbon::flights()).streaming(streaming).start().await.unwrap();
        twice(agent, |it| it, book).await;
    }
}

#[tokio::test]
async fn a_lost_reply_is_lost_again_and_found_again() {
    for settings in [|it| it, |it: Agent| it.context_id(ContextIds::Client)] {
        let agent = flights().await;
        agent.inject(Method::Send, Fault::disconnect().after_running().always());
        twice(agent, settings, book).await;
    }
}

#[tokio::test]
async fn each_kind_of_failure_comes_again() {
    let busy = Fault::status(429).times(2);
    let refusals = [Fault::status(403), Fault::error(-32005)];
    let unknowns = [Fault::disconnect(), Fault::status(502), Fault::error(-32603), Fault::body("<html>")];
    for fault in [busy].into_iter().chain(refusals).chain(unknowns) {
        let agent = TestAgent::echo().start().await.unwrap();
        agent.inject(Method::Send, fault);
        twice(agent, |it| it, pay).await;
    }
}

#[tokio::test]
async fn an_agent_that_could_not_be_searched_still_cannot() {
    let unlisted = TestAgent::echo().listing(false).start().await.unwrap();
    let broken = TestAgent::echo().start().await.unwrap();
    broken.inject(Method::List, Fault::status(500).always());
    for agent in [unlisted, broken] {
        agent.inject(Method::Send, Fault::disconnect().after_running());
        twice(agent, |it| it.on_doubt(OnDoubt::ResendIfAbsent), pay).await;
    }
}

#[tokio::test]
async fn a_resend_gets_the_reply_of_the_second_attempt() {
    let agent = TestAgent::scripted(|_| Steps::reply("Paid")).start().await.unwrap();
    agent.inject(Method::Send, Fault::disconnect().after_running());
    twice(agent, |it| it.on_doubt(OnDoubt::Resend), pay).await;
}

#[tokio::test]
async fn a_task_that_turned_up_late_turns_up_late() {
    let gate = Gate::new();
    let held = gate.clone();
    let agent = TestAgent::scripted(move |_| Steps::new().complete().unseen_until(&held)).start().await.unwrap();
    twice(
        agent,
        |it| it.timeout(Duration::from_secs(3)),
        async |chat, _| {
            chat.send(AGENT, "Pay").must().await.escalates(Reason::InDoubt);
            gate.open();
            until(chat, |state| state.turns()[0].is_settled()).await;
        },
    )
    .await;
}

#[tokio::test]
async fn a_forgotten_task_is_forgotten_again() {
    twice(
        flights().await,
        |it| it,
        async |chat, live| {
            let asked = chat.send(AGENT, "To Lisbon").must().await;
            live.inspect(|agent| agent.forget());
            chat.answer(asked.question_id(), "Berlin").must().await;
            assert_eq!(chat.state().must().await.threads()[AGENT].contexts.len(), 2);
        },
    )
    .await;
}

#[tokio::test]
async fn a_cancel_has_the_result_that_it_had() {
    for on_cancel in [OnCancel::Honour, OnCancel::Refuse, OnCancel::Ignore] {
        let agent = TestAgent::scripted(lisbon::flights()).on_cancel(on_cancel).start().await.unwrap();
        twice(
            agent,
            |it| it.cancel_timeout(Duration::from_secs(2)),
            async |chat, _| {
                let asked = chat.send(AGENT, "To Lisbon").must().await;
                chat.answer(asked.question_id(), "?").must().await.escalates(Reason::RepeatedQuestion);
                chat.end(End::Abandoned).must().await;
            },
        )
        .await;
    }
}

#[tokio::test]
async fn a_run_that_leaves_the_record_is_told_how() {
    let agent = flights().await;
    let first = Sandbox::new();
    let second = Sandbox::new();
    book(&first.chat(agent.url()).await.1, None).await;
    let agents = RecordedAgents::start(&first.reader().records(CHAT).unwrap()).await.unwrap();
    let (_ledger, chat) = second.chat(agents.url(AGENT)).await;

    chat.send(AGENT, "To Porto").must().await.is(TurnState::InputRequired);
    chat.send(AGENT, "Later").new_task().must().await.is(TurnState::Completed);
    chat.send(AGENT, "Later still").new_task().must().await.is(TurnState::Rejected);

    let deviations = agents.deviations();
    let [
        Deviation::Changed { agent: changed, turn: TurnNumber(1), .. },
        Deviation::Unanswered { agent: unanswered, .. },
        Deviation::NotSent { agent: unsent, turn: TurnNumber(2), .. },
    ] = &deviations[..]
    else {
        panic!("{deviations:?}");
    };
    assert_eq!([changed, unanswered, unsent].map(|agent| agent.as_str()), [AGENT; 3]);
}
