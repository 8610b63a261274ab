//! A reply that no query can find, lost to a kill, and each way in which a person settles it.

use a2a_ledger::testing::{Fault, Gate, Method, Steps, TestAgent, TestAgentBuilder};
use a2a_ledger_tests::{AGENT, CHAT, Sandbox, soon};
use projections::Lookup;
use serde_json::json;

const PAY: &[&str] = &["send", CHAT, AGENT, "Pay the deposit", "--key", "deposit"];

/// Kills the binary once the agent has run its message, and checks that only a person can take it from there.
async fn in_doubt(agent: TestAgentBuilder) -> (Sandbox, TestAgent) {
    let agent = agent.start().await.unwrap();
    let reply = Gate::new();
    agent.inject(Method::Send, Fault::hang(&reply).after_running());
    let sandbox = Sandbox::new();
    sandbox.configure_agent(agent.url(), "settle = '200ms'");
    sandbox.json(0, &["fact", CHAT, "account", "DE89", "--share", AGENT]).await;

    let sending = sandbox.spawn(PAY);
    soon(reply.reached(1)).await;
    sending.kill().await;

    sandbox.json(3, &["recover"]).await;
    let turn = sandbox.json(3, PAY).await;
    assert_eq!([&turn["state"], &turn["escalation"]["reason"]], ["in_doubt", "in_doubt"]);
    assert!(sandbox.run(&["inbox"]).await.exits(0).stdout.contains("resolve"));
    assert_eq!(agent.journal().count(Method::Send), 1);
    (sandbox, agent)
}

fn direct() -> TestAgentBuilder {
    TestAgent::scripted(|_| Steps::reply("Paid"))
}

#[tokio::test]
async fn resend_sends_the_same_message_again() {
    let (sandbox, agent) = in_doubt(direct()).await;

    let turn = sandbox.json(0, &["resolve", CHAT, "1", "--resend"]).await;

    assert_eq!([&turn["state"], &turn["reply"]], ["replied", "Paid"]);
    let [first, second] = &agent.journal().ran[..] else { panic!("it should have run twice") };
    assert_eq!((&first.message_id, &first.parts), (&second.message_id, &second.parts));
    assert_eq!(sandbox.json(0, PAY).await["reply"], "Paid");
    sandbox.json(0, &["recover"]).await;
}

#[tokio::test]
async fn drop_sends_nothing_and_still_counts_as_possibly_told() {
    let (sandbox, agent) = in_doubt(direct()).await;

    sandbox.json(0, &["resolve", CHAT, "1", "--drop"]).await;

    sandbox.json(0, &["recover"]).await;
    assert_eq!(sandbox.json(0, &["show", CHAT]).await["escalations"], json!([]));
    let told = sandbox.json(0, &["told", CHAT]).await["agents"][AGENT].take();
    assert_eq!([&told["turns"][0]["delivery"], &told["facts"][0]["delivery"]], ["possible", "possible"]);
    assert_eq!(agent.journal().count(Method::Send), 1);
    sandbox.json(3, &["resolve", CHAT, "1", "--resend"]).await;
    sandbox.json(0, &["end", CHAT, "--as", "done"]).await;
}

#[tokio::test]
async fn task_adopts_the_one_that_a_person_found() {
    let (sandbox, agent) = in_doubt(TestAgent::echo().listing(false)).await;
    let task = agent.journal().ran[0].task_id.clone();

    assert_ne!(sandbox.run(&["resolve", CHAT, "1", "--task", "no-such-task"]).await.code, Some(0));
    assert!(sandbox.stored(CHAT).needs_attention());
    let turn = sandbox.json(0, &["resolve", CHAT, "1", "--task", &task]).await;

    assert_eq!([&turn["state"], &turn["task_id"]], ["completed", &task]);
    assert_eq!(turn["artifacts"][0]["parts"][0]["text"], "Pay the deposit");
    assert_eq!(agent.journal().count(Method::Send), 1);
    sandbox.json(0, &["recover"]).await;
}

#[tokio::test]
async fn a_message_that_is_queued_behind_the_doubt_is_mentioned_until_it_is_sent() {
    let (sandbox, _agent) = in_doubt(direct()).await;

    let blocked = sandbox.run(&["send", CHAT, AGENT, "And a car", "--new"]).await.exits(3);
    let dropped = sandbox.run(&["resolve", CHAT, "1", "--drop"]).await.exits(0);

    let mentioned = |output: &a2a_ledger_tests::Output| output.stdout.contains("Turn 2 is still queued");
    assert!(mentioned(&blocked), "{blocked:?}");
    // The drop frees it, so it may leave before the command ends.
    assert!(mentioned(&dropped) || !sandbox.stored(CHAT).turns()[1].attempts.is_empty(), "{dropped:?}");
    sandbox.json(0, &["recover"]).await;
    assert_eq!(sandbox.json(0, &["show", CHAT]).await["turns"][1]["state"], "replied");
}

#[tokio::test]
async fn a_send_that_is_queued_behind_the_doubt_prints_its_own_turn() {
    let (sandbox, _agent) = in_doubt(direct()).await;

    let mut sent = sandbox.json(3, &["send", CHAT, AGENT, "And a car", "--new"]).await;

    let turns = sandbox.json(0, &["show", CHAT]).await["turns"].take();
    assert_eq!(sent.as_object_mut().unwrap().remove("blocked_by").as_ref(), Some(&turns[0]["escalation"]));
    assert_eq!((&sent, &sent["state"]), (&turns[1], &"queued".into()));

    let mut chat = sandbox.spawn(&["chat", CHAT, "--json"]);
    chat.write("/new And a bicycle\n").await;
    let chatted = chat.finish().await.exits(3).json();
    assert_eq!([&chatted["turns"][0]["turn"], &chatted["turns"][0]["blocked_by"]["turn"]], [3, 1]);
}

#[tokio::test]
async fn extend_reports_the_turn_that_it_let_go_and_not_the_one_ahead() {
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    agent.inject(Method::Send, Fault::disconnect());
    sandbox.configure_agent(agent.url(), "settle = '50ms'");
    sandbox.json(0, &["open", CHAT, "--turns", "1"]).await;
    sandbox.json(3, &["send", CHAT, AGENT, "A flight"]).await;
    assert_eq!(
        sandbox.json(3, &["send", CHAT, AGENT, "And a car", "--new"]).await["escalation"]["reason"],
        "turn_budget"
    );

    let extended = sandbox.json(3, &["extend", CHAT, "--turns", "1"]).await;

    for turn in [&extended, &extended["turns"][0]] {
        assert_eq!([&turn["turn"], &turn["blocked_by"]["turn"]], [2, 1], "{extended}");
        assert!(turn["state"] == "queued" && turn["escalation"].is_null(), "{extended}");
    }
}

#[tokio::test]
async fn a_keyed_adoption_is_judged_by_its_key_before_the_agent_is_asked() {
    let (sandbox, agent) = in_doubt(TestAgent::echo().listing(false)).await;
    let task = agent.journal().ran[0].task_id.clone();
    let adopt = ["resolve", CHAT, "1", "--task", &task, "--key", "found"];
    let first = sandbox.json(0, &adopt).await;

    agent.forget();
    let reads = agent.journal().count(Method::Get);
    assert_eq!(sandbox.json(0, &adopt).await, first);
    let other = sandbox.json(3, &["resolve", CHAT, "1", "--task", "another", "--key", "found"]).await;
    assert_eq!(other["refused"]["reason"], "key_reused");
    assert_eq!(agent.journal().count(Method::Get), reads);
}

#[tokio::test]
async fn a_repeated_extension_reports_what_came_of_the_turns_that_it_freed() {
    let agent = TestAgent::scripted(|_| Steps::new().fail("Sold out")).start().await.unwrap();
    let sandbox = Sandbox::new();
    sandbox.configure_agent(agent.url(), "");
    sandbox.json(0, &["open", CHAT, "--turns", "1"]).await;
    sandbox.json(4, &["send", CHAT, AGENT, "To Lisbon"]).await;
    sandbox.json(3, &["send", CHAT, AGENT, "To Porto"]).await;
    let extend = ["extend", CHAT, "--turns", "1", "--key", "more"];
    let first = sandbox.json(4, &extend).await;

    // A turn that is held later is none of that extension's.
    sandbox.json(3, &["send", CHAT, AGENT, "To Faro"]).await;
    assert_eq!(sandbox.json(4, &extend).await, first);
    assert_eq!(agent.journal().ran.len(), 2);
}
