//! `kill -9` of the host: at chosen points, and at random under our own engine.

use std::collections::BTreeSet;

use a2a_ledger::{ConversationState, TaskState, TurnState};
use a2a_ledger_tests::{AGENT, Running, eventually};
use futures::future::join_all;
use projections::{Lookup, Phase};

use super::{process::Killable, *};

#[tokio::test]
async fn a_waiting_task_survives_and_a_running_turn_fails_visibly() {
    let mut host = Killable::start("once").await;
    let ana = Caller::new(&host.address(), "ana");
    let waiting = ana.send("m1", "Lisbon", json!({})).await;
    host.restart(Some("middle")).await;
    let running = ana.begin("m2", "Porto", json!({"contextId": waiting["contextId"]})).await;
    host.stopped().await;
    host.restart(None).await;

    // No request is needed for the failure to be put on record.
    let stored = async || host.sandbox.reader().busy().ok()?.conversations.is_empty().then_some(());
    eventually(stored).await;
    let failed = ana.send("m2", "Porto", json!({})).await;
    assert!(
        failed["id"] == running["id"] && state(&failed) == "FAILED" && said(&failed).contains("stopped"),
        "{failed}"
    );
    assert_eq!(ana.get(&waiting).await, waiting);
    assert_eq!(result(&ana.send("m3", "Berlin", in_task(&waiting)).await), "Lisbon from Berlin #1");
    assert_eq!(host.ran(), ["m1", "m2", "m3"]);
}

#[tokio::test]
async fn a_rerunnable_turn_runs_again_unasked_and_its_first_chunks_are_not_doubled() {
    let mut host = Killable::start("rerunnable").await;
    let ana = Caller::new(&host.address(), "ana");
    let task = ana.send("m1", "Lisbon", json!({})).await;
    host.restart(Some("middle")).await;
    ana.begin("m2", "Berlin", in_task(&task)).await;
    host.stopped().await;
    assert_eq!(result(&ana.get(&task).await), "Lisbon");
    host.restart(None).await;

    eventually(async || (host.ran() == ["m1", "m2", "m2"]).then_some(())).await;
    assert_eq!(result(&ana.until(&task, "COMPLETED").await), "Lisbon from Berlin #1");
}

/// A client that is the real binary, set to resend whatever is in doubt.
fn client(host: &Killable) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.configure_agent(&host.url(), "on_doubt = 'resend'\nattempts = 100\nauth = { bearer_env = 'TOKEN' }");
    sandbox
}

fn send(client: &Sandbox, chat: &str, text: &str) -> Running {
    Running::start(client.command(&["--json", "send", chat, AGENT, text, "--key", text]).env("TOKEN", "token-of-ana"))
}

/// No turn is in doubt, each is one message of one task at the host, and the host has no other.
fn judge(client: &Sandbox, host: &Killable, rerunnable: bool) -> Vec<ConversationState> {
    let chats: Vec<_> = client.reader().conversations().map(Result::unwrap).collect();
    let mut sent = Vec::new();
    for turn in chats.iter().flat_map(|chat| chat.turns()) {
        assert!(matches!(turn.phase, Phase::Settled(_)) && turn.confirmed && turn.escalation.is_none(), "{turn:#?}");
        assert!(!rerunnable || turn.state() != TurnState::Failed, "{turn:#?}");
        sent.push((turn.message_id.clone(), turn.task.clone().unwrap()));
    }
    let mut received = Vec::new();
    for task in
        host.sandbox.reader().conversations().flat_map(|context| context.unwrap().hosted().unwrap().tasks.clone())
    {
        assert!(task.state != TaskState::Completed || task.artifacts[0].parts.len() == 2, "{task:#?}");
        received.extend(task.received().map(|message| (message.id.clone(), task.id.clone())));
    }
    sent.sort();
    received.sort();
    assert_eq!(sent, received);
    let ran = host.ran();
    assert!(rerunnable || BTreeSet::from_iter(&ran).len() == ran.len(), "a message ran twice: {ran:?}");
    chats
}

#[tokio::test]
async fn a_message_that_the_host_never_stored_is_sent_again_and_one_that_it_did_is_not_run_twice() {
    let mut host = Killable::start("once").await;
    let client = client(&host);
    for (stop, engine_too) in [("request", false), ("request", true), ("start", false), ("middle", true)] {
        let chat = format!("{stop}-{engine_too}");
        Running::start(client.command(&["open", &chat]).env("TOKEN", "token-of-ana")).finish().await.exits(0);
        for text in ["Lisbon", "Berlin"] {
            host.restart(Some(stop)).await;
            let mut sending = send(&client, &chat, text);
            host.stopped().await;
            if engine_too {
                sending.kill().await;
                host.restart(None).await;
                sending = send(&client, &chat, text);
            } else {
                host.restart(None).await;
            }
            sending.finish().await;
        }
    }
    for chat in judge(&client, &host, false) {
        let turns: Vec<_> = chat.turns().iter().map(|turn| (turn.state(), turn.attempts.len() > 1)).collect();
        let resent = [(TurnState::InputRequired, true), (TurnState::Completed, true)];
        assert_eq!(
            turns,
            if chat.id.starts_with("request") { resent } else { [(TurnState::Failed, false); 2] },
            "{}",
            chat.id
        );
    }
}

/// In each round several conversations talk at once, and the host is killed when it has run some of their messages.
async fn kill_loop(mode: &'static str) {
    const CHATS: usize = 8;
    let rounds = std::env::var("A2A_LEDGER_HOST_KILLS").map_or(6, |kills| kills.parse().unwrap());
    let mut host = Killable::start(mode).await;
    let client = Sandbox::new();
    let agent = a2a_ledger::Agent::new(host.url()).credentials(a2a_ledger::Credentials::bearer("token-of-ana"));
    let agent = agent.on_doubt(a2a_ledger::OnDoubt::Resend).attempts(100);
    let ledger = client.builder().agent(AGENT, agent).open().must().await;
    for round in 0..rounds {
        let talk = async |chat| {
            let chat = ledger.conversation(format!("{round}-{chat}")).open().must().await;
            for text in ["Lisbon", "Berlin"] {
                chat.send(AGENT, text).must().await;
            }
        };
        let moment = host.ran().len() + rand::random_range(1..=2 * CHATS);
        tokio::join!(join_all((0..CHATS).map(talk)), async {
            eventually(async || (host.ran().len() >= moment).then_some(())).await;
            host.restart(None).await;
        });
    }
    ledger.shutdown().await;

    let chats = judge(&client, &host, mode == "rerunnable");
    let turns = || chats.iter().flat_map(|chat| chat.turns());
    assert_eq!(turns().count(), rounds * CHATS * 2);
    let doubted = turns().filter(|it| it.doubts() > 0);
    let resent = turns().filter(|it| it.attempts.len() > 1);
    let failed = turns().filter(|it| it.state() == TurnState::Failed).count();
    let runs = host.ran().len();
    let counts = format!("{} turns, {} doubted, {} resent", turns().count(), doubted.count(), resent.count());
    println!("{mode}: {rounds} kills, {counts}, {failed} failed, {runs} runs");
}

#[tokio::test]
async fn the_kill_loop_runs_no_message_twice_and_leaves_no_turn_in_doubt() {
    kill_loop("once").await;
}

#[tokio::test]
async fn the_kill_loop_fails_no_turn_of_a_rerunnable_worker() {
    kill_loop("rerunnable").await;
}
