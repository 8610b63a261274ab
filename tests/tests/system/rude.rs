//! Agents that bend the protocol, seen from the caller's side.

use std::time::Duration;

use a2a_ledger::{
    Agent, End, Part, Reason, TaskState, TurnState,
    testing::{Fault, Gate, Method, RecordedAgents, Steps, TestAgent, lisbon},
    view::AnomalyKind,
};
use a2a_ledger_tests::{AGENT, BRIEF, CHAT, Expect, Judge, Sandbox, soon, until};
use projections::Lookup;
use serde_json::{Value, json};

fn task(state: &str, time: &str, artifacts: Value) -> Value {
    let status = json!({"state": format!("TASK_STATE_{state}"), "timestamp": format!("2030-01-01T{time}:00Z")});
    json!({"id": "t", "contextId": "c", "status": status, "artifacts": artifacts})
}

fn anomalies(sandbox: &Sandbox) -> Vec<AnomalyKind> {
    sandbox.stored(CHAT).anomalies().iter().map(|anomaly| anomaly.kind).collect()
}

/// An agent whose reply shows the first of these snapshots, and whose polls show the rest.
async fn showing(snapshots: impl IntoIterator<Item = Value>) -> TestAgent {
    let agent = TestAgent::echo().start().await.unwrap();
    let mut snapshots = snapshots.into_iter();
    agent.inject(Method::Send, Fault::results([json!({"task": snapshots.next()})]));
    snapshots.for_each(|snapshot| agent.inject(Method::Get, Fault::results([snapshot])));
    agent
}

#[tokio::test]
async fn a_live_task_is_kept_whatever_error_code_an_answer_draws() {
    for code in [-32001, -32004, -32602] {
        let agent = TestAgent::scripted(lisbon::hotels()).start().await.unwrap();
        let sandbox = Sandbox::new();
        let (_ledger, chat) = sandbox.chat(agent.url()).await;
        let asked = chat.send(AGENT, "A room").must().await;
        agent.inject(Method::Send, Fault::error(code));

        chat.send(AGENT, "150").must().await.is(TurnState::Rejected);
        let done = chat.send(AGENT, "150").must().await.is(TurnState::Completed);

        assert_eq!(done.task_id(), asked.task_id());
        assert_eq!((agent.journal().tasks.len(), sandbox.stored(CHAT).threads()[AGENT].contexts.len()), (1, 1));
    }
}

#[tokio::test]
async fn an_answer_that_ran_is_adopted_whatever_error_code_it_draws() {
    for code in [-32001, -32004, -32602, -32603] {
        let agent = TestAgent::scripted(lisbon::hotels()).start().await.unwrap();
        let sandbox = Sandbox::new();
        let (_ledger, chat) = sandbox.chat(agent.url()).await;
        chat.send(AGENT, "A room").must().await;
        agent.inject(Method::Send, Fault::error(code).after_running());

        chat.send(AGENT, "150").must().await.is(TurnState::Completed);
        assert_eq!(agent.journal().count(Method::Send), 2);
    }
}

#[tokio::test]
async fn a_task_that_ended_unseen_keeps_its_context_though_the_error_says_not_found() {
    let gave_up = Gate::new();
    let gate = gave_up.clone();
    let agent = TestAgent::scripted(move |message| match message.references.is_empty() {
        true => Steps::new().ask("Your budget?").wait(&gate).fail("No answer came"),
        false => Steps::new().complete(),
    });
    let agent = agent.start().await.unwrap();
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(agent.url()).await;
    let asked = chat.send(AGENT, "A room").must().await;
    gave_up.open();
    soon(agent.until(|journal| journal.tasks.values().eq([&TaskState::Failed]))).await;
    agent.inject(Method::Send, Fault::error(-32001));

    let done = chat.answer(asked.question_id(), "150").must().await.is(TurnState::Completed);

    assert_eq!(done.turn().context_id, asked.turn().context_id);
    assert_eq!(agent.journal().ran[1].references, [&*asked.task_id()]);
    assert_eq!(anomalies(&sandbox), [AnomalyKind::MessageToEndedTask]);
}

#[tokio::test]
async fn an_older_snapshot_is_not_believed_and_a_dropped_artifact_is_kept() {
    let draft = json!([{"artifactId": "draft", "parts": [{"text": "kept"}]}]);
    let mut writing = task("WORKING", "10:05", draft.clone());
    writing["status"]["message"] = json!({"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": "Half done"}]});
    let older = task("INPUT_REQUIRED", "10:01", draft);
    let done = task("COMPLETED", "10:09", json!([]));
    // A task at rest is read again, for its history.
    let agent = showing([writing, older.clone(), older, done.clone(), done]).await;
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(agent.url()).await;

    let done = chat.send(AGENT, "Write").must().await.is(TurnState::Completed);

    assert_eq!(done.turn().artifacts[0].text(), "kept");
    assert_eq!(anomalies(&sandbox), [AnomalyKind::StaleStatus, AnomalyKind::MissingArtifact]);
}

#[tokio::test]
async fn an_unknown_state_is_not_success_and_an_unknown_part_is_kept() {
    let part = json!({"hologram": {"depth": 3}});
    let artifacts = json!([{"artifactId": "model", "parts": [part]}]);
    let agent = showing([task("PONDERING", "10:01", artifacts.clone()), task("FAILED", "10:02", artifacts)]).await;
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(agent.url()).await;

    let failed = chat.send(AGENT, "Render").must().await.is(TurnState::Failed);

    assert_eq!(json!(failed.turn().artifacts[0].parts), json!([part]));
    assert_eq!(anomalies(&sandbox), [AnomalyKind::UnknownState]);
}

#[tokio::test]
async fn a_chunk_for_an_artifact_that_was_never_opened_is_kept() {
    let agent = TestAgent::echo().streaming(true).start().await.unwrap();
    let chunk = json!({"artifactId": "poem", "parts": [{"text": "orphan"}]});
    let done = task("COMPLETED", "10:02", json!([]));
    let events = [
        json!({"task": task("WORKING", "10:01", json!([]))}),
        json!({"artifactUpdate": {"taskId": "t", "contextId": "c", "artifact": chunk, "append": true}}),
        json!({"statusUpdate": {"taskId": "t", "contextId": "c", "status": done["status"]}}),
    ];
    agent.inject(Method::Send, Fault::results(events));
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(agent.url()).await;

    let done = chat.send(AGENT, "Write").must().await.is(TurnState::Completed);

    assert_eq!(done.turn().artifacts[0].text(), "orphan");
    assert_eq!(anomalies(&sandbox), [AnomalyKind::UnopenedArtifact]);
}

#[tokio::test]
async fn a_stream_that_is_cut_is_no_result_and_repeats_no_text() {
    // The second subscription works, fails, or hangs until it is given up.
    for second in [None, Some(Fault::status(500)), Some(Fault::hang(&Gate::new()))] {
        let gate = Gate::new();
        let held = gate.clone();
        let script = move |_: &_| Steps::new().chunk("poem", "one ").wait(&held).chunk("poem", "two").complete();
        let agent = TestAgent::scripted(script).streaming(true).start().await.unwrap();
        second.into_iter().for_each(|fault| agent.inject(Method::Subscribe, fault.always()));
        let sandbox = Sandbox::new();
        let (_ledger, chat) = sandbox.chat(Agent::new(agent.url()).timeout(10 * BRIEF)).await;
        let writing = chat.send(AGENT, "Write").start().must().await;
        until(&chat, |state| state.tasks().any(|(_, task)| !task.artifacts.is_empty())).await;

        agent.cut_streams();
        soon(agent.until(|journal| journal.count(Method::Subscribe) + journal.count(Method::Get) > 0)).await;
        gate.open();

        let done = writing.outcome().must().await.is(TurnState::Completed);
        assert_eq!(done.turn().artifacts[0].text(), "one two");
        assert_eq!(agent.journal().count(Method::Send), 1);
    }
}

#[tokio::test]
async fn a_stream_that_hangs_is_overtaken_by_a_poll_whether_the_task_ends_or_is_lost() {
    for lost in [false, true] {
        let gate = Gate::new();
        let held = gate.clone();
        let script = move |_: &_| Steps::new().chunk("poem", "one ").wait(&held).chunk("poem", "two").complete();
        let agent = TestAgent::scripted(script).streaming(true).start().await.unwrap();
        let sandbox = Sandbox::new();
        let (_ledger, chat) = sandbox.chat(Agent::new(agent.url()).timeout(Duration::from_secs(3600))).await;
        let writing = chat.send(AGENT, "Write").start().must().await;
        until(&chat, |state| state.tasks().any(|(_, task)| !task.artifacts.is_empty())).await;

        agent.stall_streams();
        if lost {
            agent.inject(Method::Get, Fault::error(-32001).always());
            writing.outcome().must().await.escalates(Reason::TaskLost);
        } else {
            gate.open();
            assert_eq!(writing.outcome().must().await.is(TurnState::Completed).turn().artifacts[0].text(), "one two");
        }
    }
}

#[tokio::test]
async fn a_plain_error_in_answer_to_a_streamed_send_is_that_error() {
    let agent = TestAgent::echo().streaming(true).start().await.unwrap();
    agent.inject(Method::Send, Fault::error(-32005));
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(agent.url()).await;

    let refused = chat.send(AGENT, Part::bytes([0, 1, 2])).must().await.is(TurnState::Rejected);

    assert!(refused.turn().error.as_ref().unwrap().contains("-32005"), "{refused:?}");
    assert_eq!(agent.journal().count(Method::Send), 1);
}

#[tokio::test]
async fn a_task_is_read_after_its_answer_draws_a_direct_message() {
    let agent = TestAgent::scripted(lisbon::hotels()).start().await.unwrap();
    let sandbox = Sandbox::new();
    let book = async |sandbox: &Sandbox, url: &str| {
        let (_ledger, chat) = sandbox.chat(url).await;
        chat.send(AGENT, "A room").must().await.is(TurnState::InputRequired);
        let noted = json!({"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": "Noted"}]});
        agent.inject(Method::Send, Fault::results([json!({"message": noted})]).after_running());

        let done = chat.send(AGENT, "150").must().await.is(TurnState::Completed);

        assert_eq!(done.turn().reply.as_deref(), Some("Noted"));
        assert!(!done.turn().artifacts.is_empty());
        chat.end(End::Done).must().await;
    };
    book(&sandbox, agent.url()).await;
    let recorded = RecordedAgents::start(&sandbox.reader().records(CHAT).unwrap()).await.unwrap();
    book(&Sandbox::new(), recorded.url(AGENT)).await;
    assert_eq!(recorded.deviations(), []);
}
