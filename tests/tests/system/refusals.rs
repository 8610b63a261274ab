//! No error proves that nothing ran.

use a2a_ledger::{
    Agent, OnDoubt, Protocol, Reason, Resolve, TurnState,
    testing::{Fault, Method, TestAgent, lisbon},
};
use a2a_ledger_tests::{AGENT, BRIEF, CHAT, Expect, Judge, RawAgent, RawReply, Sandbox, impatient};
use projections::Lookup;
use serde_json::{Value, json};

use crate::answers::{is_get, says, task, with};

const CODES: [i64; 10] = [-32001, -32002, -32004, -32005, -32009, -32600, -32601, -32602, -31401, -31403];

fn faults() -> impl Iterator<Item = Fault> {
    CODES.into_iter().map(Fault::error).chain([400, 404, 409, 429].map(Fault::status))
}

#[tokio::test]
async fn a_message_that_ran_is_adopted_whatever_error_follows() {
    for streaming in [true, false] {
        let agent = TestAgent::echo().streaming(streaming).start().await.unwrap();
        let sandbox = Sandbox::new();
        let (_ledger, chat) = sandbox.chat(agent.url()).await;
        for fault in faults() {
            agent.inject(Method::Send, fault.after_running());
            assert_eq!(chat.send(AGENT, "Pay").must().await.is(TurnState::Completed).turn().attempts, 1);
        }
        assert_eq!(agent.journal().count(Method::Send), faults().count());
    }
}

#[tokio::test]
async fn a_refusal_that_no_query_contradicts_is_final_and_names_the_address() {
    for listing in [true, false] {
        let agent = TestAgent::echo().listing(listing).start().await.unwrap();
        let sandbox = Sandbox::new();
        let (_ledger, chat) = sandbox.chat(Agent::new(agent.url()).on_doubt(OnDoubt::Resend)).await;
        for code in CODES {
            agent.inject(Method::Send, Fault::error(code));
            let error = chat.send(AGENT, "Pay").must().await.is(TurnState::Rejected).turn().error.clone().unwrap();
            assert!(error.contains(agent.url()) && error.contains(&code.to_string()), "{error}");
        }
        assert_eq!((agent.journal().count(Method::Send), agent.journal().ran.len()), (CODES.len(), 0));
    }
}

#[tokio::test]
async fn a_busy_agent_gets_the_answer_later() {
    let busy = json!({"error": {"code": -32603, "message": "task execution is already in progress"}});
    for fault in [Fault::status(409), Fault::body(busy.to_string())] {
        let agent = TestAgent::scripted(lisbon::hotels()).start().await.unwrap();
        let sandbox = Sandbox::new();
        let (_ledger, chat) = sandbox.chat(agent.url()).await;
        chat.send(AGENT, "A room").must().await;
        agent.inject(Method::Send, fault);

        assert_eq!(chat.send(AGENT, "150").must().await.is(TurnState::Completed).turn().attempts, 2);
        assert_eq!(agent.journal().ran.len(), 2);
    }
}

#[tokio::test]
async fn an_answer_that_is_filed_and_then_refused_leaves_its_question_open() {
    for in_stream in [false, true] {
        let mut history = Vec::new();
        let agent = RawAgent::start(move |call| {
            history.extend(call.message().cloned());
            let waiting = with(task("INPUT_REQUIRED"), ["history", ""], json!(history));
            let refusal = json!({"code": -32602, "message": "Send data"});
            Some(match (call.message().is_some(), history.len()) {
                (true, 1) => RawReply::result(json!({"task": with(waiting, ["status", "message"], says("Pay?"))})),
                (true, 2) if in_stream => RawReply(axum::response::IntoResponse::into_response(format!(
                    "data: {}\n\ndata: {}\n\n",
                    json!({"task": waiting}),
                    json!({"error": refusal})
                ))),
                (true, 2) => RawReply::status(200, json!({"error": refusal})),
                (true, _) => RawReply::result(json!({"task": with(waiting, ["status", "state"], json!("completed"))})),
                _ => return is_get(call).then(|| RawReply::result(waiting)),
            })
        });
        let agent = agent.await;
        let sandbox = Sandbox::new();
        let (_ledger, chat) = sandbox.chat(agent.url()).await;
        let question = chat.send(AGENT, "Book").must().await.question_id();

        let refused = chat.answer(question, "Yes").must().await.is(TurnState::Rejected);

        assert!(refused.turn().error.as_ref().is_some_and(|error| error.contains("Send data")), "{refused:?}");
        assert!(sandbox.stored(CHAT).needs_attention());
        chat.answer(question, "Yes, as data").must().await.is(TurnState::Completed);
    }
}

#[tokio::test]
async fn a_check_reports_the_route_that_a_send_takes() {
    let agent = RawAgent::start(|call| match call.method.as_str() {
        "tasks/get" => None,
        "message/send" => Some(RawReply::result(json!({"kind": "message", "parts": [{"text": "Hi"}]}))),
        _ => Some(RawReply::error(-32601)),
    });
    let agent = agent.await;
    let sandbox = Sandbox::new();
    let route = Agent::new(agent.url()).check().await.route.unwrap();
    assert_eq!((route.protocol, route.streaming, agent.sends().len()), (Protocol::V03, false, 0));

    let (_ledger, chat) = sandbox.chat(agent.url()).await;
    assert_eq!(chat.send(AGENT, "Hello").must().await.is(TurnState::Replied).turn().attempts, 1);
    assert_eq!(sandbox.stored(CHAT).threads()[AGENT].route, Some(route));
}

#[tokio::test]
async fn a_listing_that_leaves_anything_out_never_justifies_a_resend() {
    let listings: [fn(&Value) -> Value; 3] = [
        |_| json!({"tasks": [], "totalSize": 1}),
        |_| json!({"tasks": [task("COMPLETED")], "totalSize": 1}),
        |_| json!({"tasks": [with(task("COMPLETED"), ["history", ""], json!([says("Paid")]))]}),
    ];
    for listing in listings {
        let agent = RawAgent::start(move |call| match call.method.as_str() {
            "ListTasks" => Some(RawReply::result(listing(&call.params))),
            _ if is_get(call) => Some(RawReply::result(task("COMPLETED"))),
            _ => call.message().map(|_| RawReply::error(-32603)),
        });
        let agent = agent.await;
        let sandbox = Sandbox::new();
        let settings = Agent::new(agent.url()).on_doubt(OnDoubt::ResendIfAbsent).settle(BRIEF);
        let (_ledger, chat) = sandbox.chat(settings).await;

        chat.send(AGENT, "Pay").must().await.escalates(Reason::InDoubt);
        assert_eq!(agent.sends().len(), 1);
    }
}

#[tokio::test]
async fn another_customers_task_is_not_adopted() {
    for (keeps_history, name) in [(true, AGENT), (false, AGENT), (false, "alias")] {
        let agent = TestAgent::echo().listing(false).start().await.unwrap();
        let sandbox = Sandbox::new();
        let builder = sandbox.builder().agent(AGENT, impatient(&agent)).agent("alias", agent.url());
        let (ledger, chat) = Sandbox::open(builder).await;
        let other = ledger.conversation("other").open().must().await;
        let theirs = other.send(name, "Pay 5000").must().await.task_id();
        agent.inject(Method::Send, Fault::disconnect());
        chat.send(AGENT, "Pay 40").must().await.escalates(Reason::InDoubt);
        if !keeps_history {
            agent.inject(Method::Get, Fault::results([with(task("COMPLETED"), ["id", ""], json!(theirs))]));
        }

        chat.resolve(1, Resolve::Task(theirs)).refused("foreign_task").await;
    }
}
