//! Tasks that need authorization: watched, never answered by a rule, and answered with secrets that are not kept.

use a2a_ledger::{
    Fact, Outcome, Resolve,
    projections::{Reason, TurnState},
    testing::{Fault, Gate, Method, Steps, TestAgent},
};
use a2a_ledger_tests::{AGENT, CHAT, Expect, Judge, Sandbox, impatient, soon, until};

const SECRET: &str = "otp-48151623";

/// Asks for a code, and then repeats it everywhere it can.
async fn indiscreet() -> TestAgent {
    let agent = TestAgent::scripted(|message| match message.is_answer() {
        false => Steps::new().authorize("Your one-time code?"),
        true => {
            let echo = format!("Accepted {}", message.text());
            Steps::new().progress(&echo).artifact("receipt", [echo]).complete()
        }
    });
    agent.start().await.unwrap()
}

#[track_caller]
fn assert_not_stored(sandbox: &Sandbox) {
    let records = serde_json::to_string(&sandbox.reader().records(CHAT).unwrap()).unwrap();
    assert!(records.contains("one-time code") && !records.contains(SECRET), "{records}");
}

#[tokio::test]
async fn a_secret_is_sent_and_not_stored_even_where_the_agent_echoes_it() {
    let agent = indiscreet().await;
    let sandbox = Sandbox::new();
    let (_ledger, chat) = Sandbox::open(sandbox.builder().agent(AGENT, agent.url()).answer(["code"], "code")).await;
    chat.record(Fact::new("code", "not for rules").on_request(AGENT)).must().await;

    let asked = chat.send(AGENT, "Pay").must().await;
    assert!(matches!(asked, Outcome::Authorization(_)), "{asked:?}");
    chat.answer(asked.question_id(), SECRET).must().await.is(TurnState::Completed);

    assert_eq!(agent.journal().ran.iter().map(|message| message.text()).collect::<Vec<_>>(), ["Pay", SECRET]);
    assert_not_stored(&sandbox);
}

#[tokio::test]
async fn a_secret_given_by_plain_send_whose_reply_is_lost_is_not_stored_by_the_query_either() {
    let agent = indiscreet().await;
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(agent.url()).await;
    chat.send(AGENT, "Pay").must().await.is(TurnState::AuthRequired);
    agent.inject(Method::Send, Fault::disconnect().after_running());

    chat.send(AGENT, SECRET).must().await.is(TurnState::Completed);

    assert_eq!(agent.journal().ran[1].text(), SECRET);
    assert_not_stored(&sandbox);
}

#[tokio::test]
async fn a_placeholder_is_never_sent_for_a_secret_that_a_restart_forgot() {
    let agent = indiscreet().await;
    let sandbox = Sandbox::new();
    let (ledger, chat) = sandbox.chat(impatient(&agent)).await;
    let asked = chat.send(AGENT, "Pay").must().await;
    agent.inject(Method::Send, Fault::disconnect());
    chat.answer(asked.question_id(), SECRET).must().await.escalates(Reason::InDoubt);

    let (_ledger, chat) = sandbox.restart(ledger, impatient(&agent)).await;
    let _ = soon(chat.resolve(2, Resolve::Resend)).await;

    assert_eq!(agent.journal().count(Method::Send), 2);
    assert_not_stored(&sandbox);
}

#[tokio::test]
async fn a_task_that_is_authorized_elsewhere_is_followed_to_its_end_after_a_restart() {
    for streaming in [false, true] {
        let signed_in = Gate::new();
        let gate = signed_in.clone();
        let script =
            move |_: &_| Steps::new().authorize("Sign in").wait(&gate).artifact("receipt", ["Paid"]).complete();
        let agent = TestAgent::scripted(script).streaming(streaming).start().await.unwrap();
        let sandbox = Sandbox::new();
        let (ledger, chat) = sandbox.chat(agent.url()).await;
        chat.send(AGENT, "Pay").key("pay").must().await.is(TurnState::AuthRequired);

        let (_ledger, chat) = sandbox.restart(ledger, agent.url()).await;
        signed_in.open();
        until(&chat, |state| !state.is_busy() && !state.needs_attention()).await;

        let done = chat.send(AGENT, "Pay").key("pay").must().await.is(TurnState::Completed);
        assert_eq!(done.turn().artifacts[0].text(), "Paid");
        assert_eq!(agent.journal().count(Method::Send), 1);
    }
}

#[tokio::test]
async fn a_secret_in_the_history_that_recovery_reads_after_a_kill_is_not_stored() {
    let agent = TestAgent::scripted(|message| match message.is_answer() {
        false => Steps::new().authorize("Your one-time code?"),
        true => Steps::new().complete(),
    });
    let (agent, reply) = (agent.start().await.unwrap(), Gate::new());
    let sandbox = Sandbox::new();
    sandbox.configure_agent(agent.url(), "");
    sandbox.json(0, &["send", CHAT, AGENT, "Pay"]).await;
    agent.inject(Method::Send, Fault::hang(&reply).after_running());

    let answering = sandbox.spawn(&["send", CHAT, AGENT, SECRET]);
    soon(reply.reached(1)).await;
    answering.kill().await;
    sandbox.json(0, &["recover"]).await;

    assert_eq!(sandbox.stored(CHAT).turns[1].state(), TurnState::Completed);
    assert_not_stored(&sandbox);
}
