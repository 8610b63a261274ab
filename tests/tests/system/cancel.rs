//! Ending conversations and cancelling their tasks, also across a crash.

use a2a_ledger::{
    Agent, CancelResult, End, Status, TaskState, TurnState,
    testing::{Fault, Gate, Method, OnCancel, Steps, TestAgent, lisbon},
};
use a2a_ledger_tests::{AGENT, BRIEF, CHAT, Expect, Judge, Sandbox, soon};
use projections::Lookup;

#[tokio::test]
async fn abandoning_or_handing_over_after_a_restart_cancels_waiting_and_working_tasks() {
    for (end, status) in [(End::Abandoned, Status::Abandoned), (End::Escalated, Status::Escalated)] {
        let agent = TestAgent::scripted(|message| match &*message.text() {
            "finish" => Steps::new().complete(),
            "ask" => Steps::new().ask("When?"),
            _ => Steps::new(),
        });
        let agent = agent.start().await.unwrap();
        let sandbox = Sandbox::new();
        let (ledger, chat) = sandbox.chat(agent.url()).await;
        chat.send(AGENT, "finish").must().await;
        chat.send(AGENT, "ask").must().await;
        chat.send(AGENT, "work").new_task().start().must().await;
        sandbox.until_following(CHAT, 3).await;

        let (_ledger, chat) = sandbox.restart(ledger, agent.url()).await;
        chat.end(End::Done).refused("still_open").await;
        let ended = chat.end(end).must().await;

        assert_eq!((ended.status, ended.turns[2].state), (status, TurnState::Canceled));
        let cancels: Vec<_> = ended.threads[AGENT].tasks.iter().map(|task| task.cancel).collect();
        assert_eq!(cancels, [None, Some(CancelResult::Confirmed), Some(CancelResult::Confirmed)]);
        assert_eq!(agent.journal().tasks.values().filter(|state| **state == TaskState::Canceled).count(), 2);
        chat.send(AGENT, "finish").refused("ended").await;
    }
}

#[tokio::test]
async fn a_cancel_is_recorded_as_confirmed_refused_or_unconfirmed() {
    for (on_cancel, result, state) in [
        (OnCancel::Honour, CancelResult::Confirmed, TaskState::Canceled),
        (OnCancel::Refuse, CancelResult::Refused, TaskState::InputRequired),
        (OnCancel::Ignore, CancelResult::Unconfirmed, TaskState::InputRequired),
    ] {
        let agent = TestAgent::scripted(lisbon::hotels()).on_cancel(on_cancel).start().await.unwrap();
        let sandbox = Sandbox::new();
        let (_ledger, chat) = sandbox.chat(Agent::new(agent.url()).cancel_timeout(10 * BRIEF)).await;
        let first = chat.send(AGENT, "A room").must().await;
        let second = chat.send(AGENT, "Another").new_task().must().await;

        assert_eq!(chat.cancel(AGENT, first.task_id()).must().await, result);

        assert_eq!(sandbox.stored(CHAT).threads()[AGENT].tasks[0].state, state);
        chat.answer(second.question_id(), "150").must().await.is(TurnState::Completed);
    }
}

#[tokio::test]
async fn a_cancel_that_fails_or_whose_reply_is_lost_is_followed_up() {
    for fault in [Fault::disconnect(), Fault::disconnect().after_running(), Fault::status(500)] {
        let agent = TestAgent::scripted(lisbon::hotels()).start().await.unwrap();
        agent.inject(Method::Cancel, fault);
        let sandbox = Sandbox::new();
        let (_ledger, chat) = sandbox.chat(agent.url()).await;
        let asked = chat.send(AGENT, "A room").must().await;

        assert_eq!(chat.cancel(AGENT, asked.task_id()).must().await, CancelResult::Confirmed);
        assert_eq!(agent.journal().tasks[&*asked.task_id()], TaskState::Canceled);
    }
}

#[tokio::test]
async fn an_end_that_is_killed_before_or_after_its_cancel_runs_is_finished_by_recover() {
    for after_running in [false, true] {
        let agent = TestAgent::scripted(lisbon::hotels()).start().await.unwrap();
        let gate = Gate::new();
        let fault = Fault::hang(&gate);
        agent.inject(Method::Cancel, if after_running { fault.after_running() } else { fault });
        let sandbox = Sandbox::new();
        sandbox.configure_agent(agent.url(), "");
        sandbox.json(0, &["send", CHAT, AGENT, "A room"]).await;

        let ending = sandbox.spawn(&["end", CHAT, "--as", "abandoned"]);
        soon(gate.reached(1)).await;
        ending.kill().await;
        assert!(sandbox.stored(CHAT).threads()[AGENT].tasks[0].is_canceling());
        sandbox.json(0, &["recover"]).await;

        let shown = sandbox.json(0, &["show", CHAT]).await;
        let task = &shown["threads"][AGENT]["tasks"][0];
        assert_eq!([&shown["status"], &task["state"], &task["cancel"]], ["abandoned", "canceled", "confirmed"]);
        assert!(agent.journal().tasks.values().eq([&TaskState::Canceled]));
    }
}

#[tokio::test]
async fn a_task_that_shows_itself_only_after_the_end_is_canceled_too() {
    let gate = Gate::new();
    let held = gate.clone();
    let agent = TestAgent::scripted(move |_| Steps::new().unseen_until(&held)).start().await.unwrap();
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(agent.url()).await;
    chat.send(AGENT, "Work").start().must().await;
    soon(gate.reached(1)).await;

    tokio::join!(chat.end(End::Abandoned).must(), async {
        sandbox.until(CHAT, |state| !state.is_open()).await;
        gate.open();
    });

    soon(agent.until(|journal| journal.tasks.values().eq([&TaskState::Canceled]))).await;
    sandbox.until(CHAT, |state| state.turns()[0].state() == TurnState::Canceled).await;
}

#[tokio::test]
async fn recover_names_an_agent_that_is_no_longer_configured_though_another_is_being_watched() {
    let watched = TestAgent::scripted(|_| Steps::new().authorize("Sign in")).start().await.unwrap();
    let working = TestAgent::scripted(|_| Steps::new()).start().await.unwrap();
    let sandbox = Sandbox::new();
    sandbox.configure_agent(watched.url(), &format!("[agents.gone]\nurl = '{}'", working.url()));
    sandbox.json(0, &["send", CHAT, AGENT, "Pay"]).await;
    sandbox.json(0, &["send", CHAT, "gone", "Work", "--no-wait"]).await;

    sandbox.configure_agent(watched.url(), "");

    assert_eq!(sandbox.json(2, &["recover"]).await["error"]["reason"], "unknown_agent");
}

#[tokio::test]
async fn done_is_refused_while_a_task_works_and_not_once_it_has_finished_unseen() {
    let gate = Gate::new();
    let held = gate.clone();
    let agent = TestAgent::scripted(move |_| Steps::new().wait(&held).complete()).start().await.unwrap();
    let sandbox = Sandbox::new();
    sandbox.configure_agent(agent.url(), "");
    sandbox.json(0, &["send", CHAT, AGENT, "Work", "--no-wait"]).await;
    assert_eq!(sandbox.json(3, &["end", CHAT, "--as", "done"]).await["refused"]["reason"], "still_open");

    gate.open();
    soon(agent.until(|journal| journal.tasks.values().eq([&TaskState::Completed]))).await;

    let ended = sandbox.json(0, &["end", CHAT, "--as", "done"]).await;
    assert_eq!([&ended["status"], &ended["turns"][0]["state"]], ["done", "completed"]);
}
