//! Tasks that need authorization: watched, never answered by a rule, and answered with secrets that are not kept.

use a2a_ledger::{
    Fact, Outcome, Reason, Resolve, TurnState,
    testing::{Fault, Gate, Method, Steps, TestAgent},
};
use a2a_ledger_tests::{AGENT, CHAT, Expect, Judge, Sandbox, impatient, soon, until};
use projections::Lookup;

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
    let agent = agent.start().await.unwrap();
    let reply = Gate::new();
    let sandbox = Sandbox::new();
    sandbox.configure_agent(agent.url(), "");
    sandbox.json(0, &["send", CHAT, AGENT, "Pay"]).await;
    agent.inject(Method::Send, Fault::hang(&reply).after_running());

    let answering = sandbox.spawn(&["send", CHAT, AGENT, SECRET]);
    soon(reply.reached(1)).await;
    answering.kill().await;
    sandbox.json(0, &["recover"]).await;

    assert_eq!(sandbox.stored(CHAT).turns()[1].state(), TurnState::Completed);
    assert_not_stored(&sandbox);
}

/// Asks for a code once. It keeps whatever it is answered, and says it in every later task, whole or in two chunks.
async fn retentive() -> TestAgent {
    let mut kept = None;
    let agent = TestAgent::scripted(move |message| match (&kept, message.is_answer()) {
        (None, false) => Steps::new().authorize("Your one-time code?"),
        (None, true) => {
            kept = message.text().split(' ').next_back().map(str::to_owned);
            Steps::new().complete()
        }
        (Some(kept), _) if message.text() == "in pieces" => {
            let (first, second) = kept.split_at(3);
            Steps::new().chunk("receipt", format!("Paid, {first}")).chunk("receipt", format!("{second}.")).complete()
        }
        (Some(kept), _) => Steps::new().progress(kept).artifact("receipt", [format!("Paid, {kept}.")]).complete(),
    });
    agent.streaming(true).start().await.unwrap()
}

#[tokio::test]
async fn a_late_echo_is_neither_stored_nor_shown_though_each_command_is_a_new_process() {
    // A shorter number would now and then turn up by chance in a hash or a time.
    for (answer, secret) in [(SECRET, SECRET), ("My code is 90715348264", "90715348264"), ("swordfish", "swordfish")] {
        let agent = retentive().await;
        let sandbox = Sandbox::new();
        sandbox.configure_agent(agent.url(), "");
        sandbox.json(0, &["send", CHAT, AGENT, "Pay"]).await;
        sandbox.json(0, &["send", CHAT, AGENT, answer]).await;

        let late = sandbox.json(0, &["send", CHAT, AGENT, "A receipt"]).await;
        assert_eq!(late["artifacts"][0]["parts"][0]["text"], "Paid, [concealed].");
        sandbox.json(0, &["send", CHAT, AGENT, "in pieces"]).await;
        sandbox.json(0, &["export", CHAT, "--out", "bundle.jsonl"]).await;
        let log = sandbox.run(&["log", CHAT, "--wire", "--reveal"]).await.exits(0).stdout;
        let remote = sandbox.run(&["show", CHAT, "--remote", "--reveal"]).await.exits(0).stdout;
        let bundle = std::fs::read_to_string(sandbox.path().join("bundle.jsonl")).unwrap();
        for shown in [log, remote, bundle] {
            assert!(shown.contains("[concealed]"), "{shown}");
            for unwanted in [&secret[3..], "[withheld"] {
                assert_eq!(shown.lines().find(|line| line.contains(unwanted)), None, "it has {unwanted}");
            }
        }
    }
}

#[tokio::test]
async fn an_everyday_answer_is_not_stored_and_leaves_its_word_alone_in_results() {
    let agent = retentive().await;
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(agent.url()).await;
    chat.send(AGENT, "Pay").must().await.is(TurnState::AuthRequired);
    let answered = chat.send(AGENT, "done").must().await;

    assert_eq!(answered.turn().parts, ["[secret]".into()]);
    assert_eq!(chat.send(AGENT, "A receipt").must().await.turn().artifacts[0].text(), "Paid, done.");
    let history = &chat.remote(AGENT).must().await[0].history;
    assert_eq!(history.iter().rfind(|said| !said.from_agent).unwrap().message.parts, ["[secret]".into()]);
}

#[tokio::test]
async fn everyday_answers_are_told_apart_and_are_plain_words_in_a_later_message() {
    let agent = retentive().await;
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(agent.url()).await;
    let question = chat.send(AGENT, "Pay").must().await.question_id();
    let approved = chat.answer(question, "approve").must().await;

    chat.answer(question, "deny").refused("already_answered").await;
    assert_eq!(chat.answer(question, "approve").must().await.turn().turn, approved.turn().turn);
    assert_eq!(chat.send(AGENT, "approve").must().await.turn().parts, ["approve".into()]);
}

#[tokio::test]
async fn another_agent_keeps_a_word_that_was_a_password_but_not_a_code() {
    for (secret, shown) in [("lisbon", "To lisbon"), (SECRET, "To [concealed]")] {
        let bank = retentive().await;
        let other = TestAgent::scripted(move |_| Steps::reply(format!("To {secret}"))).start().await.unwrap();
        let sandbox = Sandbox::new();
        let (_ledger, chat) =
            Sandbox::open(sandbox.builder().agent(AGENT, bank.url()).agent("other", other.url())).await;
        chat.send(AGENT, "Pay").must().await;
        chat.send(AGENT, secret).must().await;

        assert_eq!(chat.send("other", "Where to?").must().await.turn().reply.as_deref(), Some(shown));
    }
}

#[tokio::test]
async fn an_echo_is_concealed_however_it_is_tidied_or_escaped_and_what_was_on_record_is_not() {
    for (answer, echo, shown) in [
        ("482913", "Code 482 913, not 1482-9135", "Code [concealed], not 1482-9135"),
        ("wdjb-mjht", "WDJB-MJHT is right", "[concealed] is right"),
        ("pässw0rd", r"p\u00e4ssw0rd", "[concealed]"),
        ("my pass phrase 9", "?p=my%20pass%20phrase%209", "?p=[concealed]"),
        ("p&ss<w0rd", "bad p&amp;ss&lt;w0rd", "bad [concealed]"),
        ("approved, pay 1500 for INV-2041", "Paid 1500 for INV-2041", "Paid 1500 for INV-2041"),
    ] {
        let agent = TestAgent::scripted(move |message| match message.is_answer() {
            false => Steps::new().authorize("Your one-time code?"),
            true => Steps::new().artifact("receipt", [echo]).complete(),
        });
        let agent = agent.start().await.unwrap();
        let sandbox = Sandbox::new();
        let (_ledger, chat) = sandbox.chat(agent.url()).await;
        chat.send(AGENT, "Pay 1500 for INV-2041").must().await;

        assert_eq!(chat.send(AGENT, answer).must().await.turn().text.as_deref(), Some(shown));
    }
}

#[tokio::test]
async fn a_secret_that_is_given_again_with_no_request_is_still_not_stored() {
    let agent = indiscreet().await;
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(agent.url()).await;
    chat.send(AGENT, "Pay").must().await;
    chat.send(AGENT, SECRET).must().await.is(TurnState::Completed);

    assert_eq!(chat.send(AGENT, SECRET).must().await.turn().parts, ["[secret]".into()]);
    assert_not_stored(&sandbox);
}
