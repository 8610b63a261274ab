//! Our streams harm no task and are bounded, and so is what they bring.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use a2a_ledger::{
    Agent, Limits, Part, Reason, TurnState,
    testing::{Gate, Method, Steps, TestAgent},
};
use a2a_ledger_tests::{AGENT, BRIEF, CHAT, Expect, Judge, RawAgent, RawReply, Running, Sandbox, binary, soon, until};
use futures::{StreamExt, future::join_all, stream};
use projections::Lookup;
use serde_json::{Value, json};

use crate::answers::{chunk, is_get, says, status, task};

/// Cancels the task when its stream is dropped before the end.
struct Tether(Arc<AtomicBool>, Arc<AtomicBool>);

impl Drop for Tether {
    fn drop(&mut self) {
        self.1.store(!self.0.load(Ordering::SeqCst), Ordering::SeqCst);
    }
}

/// An agent that works until the gate opens, and cancels a task whose stream closes before that.
async fn tethered(gate: &Gate) -> RawAgent {
    let gate = gate.clone();
    let done = Arc::new(AtomicBool::new(false));
    let canceled = Arc::new(AtomicBool::new(false));
    RawAgent::start(move |call| {
        let gate = gate.clone();
        let done = done.clone();
        let state = match (canceled.load(Ordering::SeqCst), done.load(Ordering::SeqCst)) {
            (true, _) => "CANCELED",
            (_, true) => "COMPLETED",
            _ => "WORKING",
        };
        match call.method.as_str() {
            "SubscribeToTask" => Some(RawReply::error(-32601)),
            "SendMessage" => Some(RawReply::result(json!({"task": task(state)}))),
            _ if call.message().is_some() => {
                let tether = Tether(done, canceled.clone());
                let end = stream::once(async move {
                    gate.pass().await;
                    tether.0.store(true, Ordering::SeqCst);
                    drop(tether);
                    status("COMPLETED", Some(says("Booked")))
                });
                Some(RawReply::stream(stream::iter([json!({"task": task(state)})]).chain(end)))
            }
            _ => is_get(call).then(|| RawReply::result(task(state))),
        }
    })
    .await
}

#[tokio::test]
async fn no_wait_opens_no_stream() {
    let agent = tethered(&Gate::new()).await;
    let sandbox = Sandbox::new();
    sandbox.configure_agent(agent.url(), "");
    assert_eq!(sandbox.json(0, &["send", CHAT, AGENT, "Book", "--no-wait"]).await["state"], "working");
    assert_eq!(agent.sends().iter().map(|call| &call.method).collect::<Vec<_>>(), ["SendMessage"]);
}

#[tokio::test]
async fn neither_silence_nor_a_shutdown_closes_a_stream_that_its_task_may_depend_on() {
    let gate = Gate::new();
    let agent = tethered(&gate).await;
    let sandbox = Sandbox::new();
    let (ledger, chat) = sandbox.chat(Agent::new(agent.url()).timeout(Duration::from_secs(7))).await;
    chat.send(AGENT, "Book").start().must().await;
    let reads = async |count| {
        a2a_ledger_tests::eventually(async || {
            (agent.calls().iter().filter(|call| is_get(call)).count() >= count).then_some(())
        })
        .await;
    };
    // A silent stream has its task read every two seconds.
    reads(4).await;

    tokio::join!(soon(ledger.shutdown()), async {
        reads(5).await;
        gate.open();
    });

    let turn = sandbox.stored(CHAT).view().turns.remove(0);
    assert_eq!((turn.state, turn.text.as_deref()), (TurnState::Completed, Some("Booked")));
}

#[tokio::test]
async fn a_silent_task_is_put_in_the_inbox_and_still_followed() {
    for streaming in [true, false] {
        let gate = Gate::new();
        let held = gate.clone();
        let agent = TestAgent::scripted(move |_| Steps::new().wait(&held).complete()).streaming(streaming);
        let agent = agent.start().await.unwrap();
        let sandbox = Sandbox::new();
        let (_ledger, chat) = sandbox.chat(Agent::new(agent.url()).stall_after(BRIEF)).await;

        chat.send(AGENT, "Book").must().await.escalates(Reason::Stalled);
        gate.open();

        until(&chat, |state| state.turns()[0].is_settled() && !state.needs_attention()).await;
    }
}

#[tokio::test]
async fn streams_are_bounded_and_the_other_tasks_are_polled() {
    let gate = Gate::new();
    let held = gate.clone();
    let agent = TestAgent::scripted(move |_| Steps::new().wait(&held).artifact("a", ["Booked"]).complete());
    let agent = agent.streaming(true).start().await.unwrap();
    let sandbox = Sandbox::new();
    let (ledger, _) = sandbox.chat(Agent::new(agent.url()).max_in_flight(12)).await;
    let send = async |number| {
        let chat = ledger.conversation(format!("c{number}")).open().must().await;
        chat.send(AGENT, "Book").must().await.turn().text.clone()
    };
    let release = async {
        soon(gate.reached(100)).await;
        gate.open();
    };

    let (texts, ()) = tokio::join!(join_all((0..100).map(send)), release);

    assert_eq!(texts, vec![Some("Booked".to_owned()); 100]);
    let journal = agent.journal();
    let streamed =
        journal.calls_of(Method::Send).filter(|call| call.params["configuration"]["returnImmediately"] == false);
    assert_eq!(streamed.count(), 4);
}

/// The binary, with 512 MiB to allocate.
#[cfg(unix)]
async fn run_capped(sandbox: &Sandbox, code: i32, args: &[&str]) -> Value {
    let mut command = tokio::process::Command::new("sh");
    command.args(["-c", r#"ulimit -d 524288 && exec "$@""#, "sh"]).arg(binary()).arg("--json").args(args);
    Running::start(command.current_dir(sandbox.path())).finish().await.exits(code).json()
}

#[cfg(unix)]
#[tokio::test]
async fn an_endless_stream_is_cut_off_at_the_limit() {
    let shapes: [fn(usize) -> Value; 4] = [
        |_| chunk("a", "token ", true),
        |number| chunk(&number.to_string(), "token ", false),
        |number| chunk("a", &number.to_string(), false),
        |number| status("WORKING", Some(says(&format!("Step {number}")))),
    ];
    for shape in shapes {
        let agent = RawAgent::start(move |call| match call.message() {
            Some(_) => Some(RawReply::stream(stream::iter((0..).map(shape)))),
            None => is_get(call).then(|| RawReply::result(task("WORKING"))),
        });
        let agent = agent.await;
        let sandbox = Sandbox::new();
        sandbox.configure_agent(agent.url(), "limits = { turn = '2 MiB' }");

        let turn = run_capped(&sandbox, 3, &["send", CHAT, AGENT, "Talk"]).await;

        assert_eq!(turn["escalation"]["reason"], "incomplete");
        assert!(turn["error"].as_str().unwrap().contains("limits.turn"), "{}", turn["error"]);
        assert!(json!(sandbox.reader().records(CHAT).unwrap()).to_string().len() < 6 << 20);
    }
}

#[tokio::test]
async fn a_result_over_the_limit_is_no_success_and_is_fetched_once_the_limit_is_raised() {
    let scan = Part::bytes(vec![7; 100_000]);
    for streaming in [true, false] {
        let made = scan.clone();
        let agent = TestAgent::scripted(move |_| Steps::new().artifact("scan", [made.clone()]).complete());
        let agent = agent.streaming(streaming).start().await.unwrap();
        let sandbox = Sandbox::new();
        let limited = |bytes| Agent::new(agent.url()).limits(Limits::new().artifact(bytes));
        let (ledger, chat) = sandbox.chat(limited(1000)).await;

        let outcome = chat.send(AGENT, "Scan").must().await.escalates(Reason::Incomplete);
        assert_eq!((outcome.turn().state, &outcome.turn().text), (TurnState::Completed, &None));
        assert!(outcome.turn().error.as_ref().is_some_and(|error| error.contains("1000 set by `limits.artifact`")));

        let (ledger, _) = sandbox.restart(ledger, limited(2000)).await;
        sandbox.until(CHAT, |state| state.view().turns[0].error.as_ref().is_some_and(|it| it.contains("2000"))).await;
        soon(ledger.shutdown()).await;

        sandbox.configure_agent(agent.url(), "");
        sandbox.json(0, &["recover"]).await;
        let turn = sandbox.stored(CHAT).view().turns.remove(0);
        assert_eq!(
            (&turn.artifacts[0].parts[..], turn.escalation, turn.error),
            (std::slice::from_ref(&scan), None, None)
        );
        assert_eq!(agent.journal().ran.len(), 1);
    }
}
