//! What a worker can do, and what becomes of one that goes wrong.

use a2a_ledger::{Agent, Artifact, Credentials, Outcome, Part, Status, host::Limits, testing::Gate};
use a2a_ledger_tests::{AGENT, BRIEF};
use futures::future::join_all;
use projections::Lookup;
use tokio::sync::mpsc;

use super::*;

async fn obedient(turn: Turn) -> host::Result<Done> {
    Ok(match &*turn.text() {
        "complete" => turn.complete().part("Done"),
        "fail" => turn.fail("No seats"),
        "reject" => turn.reject("Not my job"),
        "authorize" => turn.request_authorization("Sign in"),
        "reply" => turn.reply("Hello"),
        "error" => return Err("the database is at 10.0.0.7".into()),
        "panic" => panic!("on purpose"),
        "unstorable" => turn.complete().part(Part::data((0..200).fold(json!(1), |inner, _| json!([inner])))),
        "reserved" => {
            let mut artifact = Artifact::new("result", Vec::new());
            artifact.extra.insert("$serde_json::private::Number".to_owned(), "x".into());
            turn.artifact(artifact).await?;
            turn.complete()
        }
        _ => std::future::pending().await,
    })
}

#[tokio::test]
async fn each_outcome_reaches_the_caller_and_a_broken_turn_fails_only_its_own_task() {
    let sandbox = Sandbox::new();
    let served = Served::start(&sandbox, obedient).await;
    let ana = served.caller("ana");
    let context = json!({"contextId": "one"});
    let bystander = ana.begin("m0", "hang", context.clone()).await;
    for (text, expected) in [
        ("complete", ("COMPLETED", "Done")),
        ("fail", ("FAILED", "No seats")),
        ("reject", ("REJECTED", "Not my job")),
        ("authorize", ("AUTH_REQUIRED", "Sign in")),
        ("error", ("FAILED", "The agent failed.")),
        ("panic", ("FAILED", "The agent failed.")),
        ("unstorable", ("FAILED", "The agent failed.")),
        ("reserved", ("FAILED", "The agent failed.")),
    ] {
        let task = ana.send(text, text, context.clone()).await;
        assert_eq!((state(&task), said(&task)), expected);
        assert!(!task.to_string().contains("10.0.0.7"));
    }
    assert_eq!(state(&ana.get(&bystander).await), "WORKING");
    let stored = sandbox.stored(&served.conversation_of(&bystander)).hosted().unwrap().clone();
    assert_eq!(stored.tasks[5].error.as_deref(), Some("the database is at 10.0.0.7"));
}

#[tokio::test]
async fn a_direct_reply_is_a_message_unless_the_caller_has_been_shown_a_task() {
    let sandbox = Sandbox::new();
    let served = Served::start(&sandbox, obedient).await;
    let ana = served.caller("ana");
    let reply = ana.call("SendMessage", message("m1", "reply", json!({}))).await;
    assert_eq!((&reply["message"]["parts"], reply["message"].get("taskId")), (&json!([{"text": "Hello"}]), None));
    assert_eq!(ana.call("SendMessage", message("m1", "reply", json!({}))).await, reply);
    let shown = ana.open("SendStreamingMessage", message("m2", "reply", json!({}))).await;
    assert_eq!(shown.outline().await, ["task WORKING", "statusUpdate COMPLETED"]);

    let patient = Served::on(served.ledger.clone(), "patient", obedient, HostBuilder::replies_directly).await;
    let held = patient.caller("ana").open("SendStreamingMessage", message("m1", "reply", json!({}))).await;
    assert_eq!(held.outline().await, ["message \"Hello\""]);
    let client = Sandbox::new();
    let agent = Agent::new(patient.url()).credentials(Credentials::bearer("token-of-ana")).streaming(false);
    let (_ledger, chat) = client.chat(agent).await;
    assert!(matches!(chat.send(AGENT, "reply").must().await, Outcome::Replied(it) if it.reply() == Some("Hello")));
}

#[tokio::test]
async fn a_turn_has_the_history_the_earlier_artifacts_and_the_credentials() {
    let sandbox = Sandbox::new();
    let served = Served::start(&sandbox, async |turn: Turn| {
        let history: Vec<_> = turn.history().iter().map(|it| format!("{:?} {}", it.role, it.text())).collect();
        let artifacts: Vec<_> = turn.previous_artifacts().iter().map(|it| it.text()).collect();
        let seen = json!([history, artifacts, turn.bearer() == Some("token-of-ana"), turn.message().extra]);
        turn.chunk("notes", turn.text()).await?;
        Ok(turn.request_input("More?").part(Part::data(seen)))
    })
    .await;
    let ana = served.caller("ana");
    let seen = |task: &Value| task["status"]["message"]["parts"][1]["data"].clone();
    let first = ana.send("m1", "one", json!({"metadata": {"a": 1}})).await;
    assert_eq!(seen(&first), json!([[], [], true, {"metadata": {"a": 1}}]));
    assert_eq!(
        seen(&ana.send("m2", "two", in_task(&first)).await),
        json!([["User one", "Agent More?"], ["one"], true, {}])
    );
}

#[tokio::test]
async fn parallel_tasks_lose_no_update_to_their_context() {
    const TASKS: usize = 12;
    let sandbox = Sandbox::new();
    let gate = Gate::new();
    let together = gate.clone();
    let served = Served::start(&sandbox, move |turn: Turn| {
        let together = together.clone();
        async move {
            together.pass().await;
            let count = turn.update_context(|count: &mut usize| (*count += 1, *count).1).await?;
            Ok(turn.complete().part(count.to_string()))
        }
    })
    .await;
    let ana = served.caller("ana");
    let sends =
        join_all((0..TASKS).map(async |n| ana.send(&format!("m{n}"), "count", json!({"contextId": "c"})).await));
    let (tasks, ()) = tokio::join!(sends, async {
        gate.reached(TASKS).await;
        gate.open();
    });
    let mut counts: Vec<usize> = tasks.iter().map(|task| said(task).parse().unwrap()).collect();
    counts.sort_unstable();
    assert_eq!(counts, Vec::from_iter(1..=TASKS));
    assert_eq!(said(&ana.send("other", "count", json!({})).await), "1");
}

#[tokio::test]
async fn a_cancel_drops_the_work_and_so_does_running_out_of_time() {
    let sandbox = Sandbox::new();
    let (started, mut starts) = mpsc::unbounded_channel();
    let worker = move |_: Turn| {
        let (alive, watcher) = mpsc::channel::<()>(1);
        started.send(watcher).unwrap();
        async move { (std::future::pending().await, alive).0 }
    };
    let served = Served::start(&sandbox, worker.clone()).await;
    let ana = served.caller("ana");
    let task = ana.begin("m1", "hang", json!({})).await;
    let mut work = soon(starts.recv()).await.unwrap();
    assert_eq!(state(&ana.call("CancelTask", json!({"id": task["id"]})).await), "CANCELED");
    assert_eq!(soon(work.recv()).await, None);

    let hasty = Served::on(served.ledger, "hasty", worker, |host| host.limits(Limits::new().turn_time(BRIEF))).await;
    let task = hasty.caller("ana").send("m1", "hang", json!({})).await;
    assert_eq!((state(&task), said(&task)), ("FAILED", "The agent ran out of time."));
}

#[tokio::test]
async fn a_secret_reaches_the_worker_and_not_the_ledger_even_if_it_is_echoed() {
    let sandbox = Sandbox::new();
    let served = Served::start(&sandbox, async |turn: Turn| {
        if turn.history().is_empty() {
            return Ok(turn.request_authorization("The code, please"));
        }
        turn.progress(format!("Trying {} for {:?}", turn.text(), turn.bearer())).await?;
        let mut receipt = Artifact::new("receipt", vec![turn.text().into()]);
        receipt.name = Some(turn.text());
        receipt.extra.insert("metadata".to_owned(), json!({"code": turn.text(), "token": turn.bearer()}));
        turn.artifact(receipt).await?;
        if turn.text() == "open-sesame" { Ok(turn.complete()) } else { Err(format!("{} is wrong", turn.text()).into()) }
    })
    .await;
    let ana = served.caller("ana");
    for (code, expected) in [("open-sesame", "COMPLETED"), ("shut-sesame", "FAILED")] {
        let asked = ana.send(&format!("ask-{expected}"), "Open", json!({})).await;
        let answered = ana.send(expected, code, in_task(&asked)).await;
        assert_eq!(state(&answered), expected);
        assert_eq!(ana.send(expected, code, in_task(&asked)).await, answered);
    }
    let stored = serde_json::to_string(&sandbox.reader().after(0, 1000).unwrap().records).unwrap();
    assert!(stored.contains("Trying") && !stored.contains("sesame") && !stored.contains("token-of"), "{stored}");
}

#[tokio::test]
async fn an_idle_context_expires_unasked_and_its_tasks_stay_readable() {
    let sandbox = Sandbox::new();
    let served = Served::with(&sandbox, obedient, |host| host.limits(Limits::new().context_ttl(BRIEF))).await;
    let ana = served.caller("ana");
    let task = ana.begin("m1", "authorize", json!({"contextId": "c"})).await;
    sandbox.until(&served.conversation_of(&task), |context| context.status == Status::Expired).await;

    let expired = ana.get(&task).await;
    assert_eq!((state(&expired), said(&expired)), ("CANCELED", "The context expired."));
    assert_eq!(ana.error("SendMessage", message("m2", "complete", json!({"contextId": "c"}))).await, -32004);
    assert_eq!(ana.send("m1", "authorize", json!({"contextId": "c"})).await, expired);
}

#[tokio::test]
async fn an_interrupted_turn_is_not_given_to_a_worker_that_is_no_longer_safe_to_run_again() {
    struct Earlier;

    impl Worker for Earlier {
        const RERUNNABLE: bool = true;

        async fn work(&self, _: Turn) -> host::Result<Done> {
            std::future::pending().await
        }
    }

    let sandbox = Sandbox::new();
    let served = Served::start(&sandbox, Earlier).await;
    served.caller("ana").begin("m1", "complete", json!({})).await;
    soon(served.ledger.shutdown()).await;
    let task = Served::start(&sandbox, obedient).await.caller("ana").send("m1", "complete", json!({})).await;
    assert!(state(&task) == "FAILED" && said(&task).contains("stopped"), "{task}");
}

#[tokio::test]
async fn a_task_that_is_referred_to_many_times_is_read_once() {
    let sandbox = Sandbox::new();
    let served = Served::start(&sandbox, async |turn: Turn| {
        let count = turn.references().len().to_string();
        Ok(turn.complete().part(count))
    })
    .await;
    let ana = served.caller("ana");
    let first = ana.send("m1", "one", json!({})).await;
    assert_eq!(said(&ana.send("m2", "two", json!({"referenceTaskIds": vec![&first["id"]; 32]})).await), "1");
}

#[tokio::test]
async fn a_worker_that_never_stops_writing_fails_its_task_and_fills_no_more_than_its_context() {
    let sandbox = Sandbox::new();
    let worker = async |turn: Turn| {
        while turn.text() == "stream" {
            turn.chunk("result", "x".repeat(900)).await?;
        }
        Ok(turn.complete().part("x".repeat(4000)))
    };
    let limits = Limits::new().turn_output(3000).context_bytes(3000);
    let served = Served::with(&sandbox, worker, |host| host.limits(limits)).await;
    let ana = served.caller("ana");
    let context = json!({"contextId": "c"});

    let streamed = ana.send("m1", "stream", context.clone()).await;
    assert_eq!((state(&streamed), result(&streamed).len()), ("FAILED", 2700));
    let stored = sandbox.stored(&served.conversation_of(&streamed)).hosted().unwrap().clone();
    assert!(stored.tasks[0].error.as_ref().unwrap().contains("turn_output"));
    assert_eq!(ana.error("SendMessage", message("m2", "close", context)).await, -32004);

    let closed = ana.send("m3", "close", json!({})).await;
    assert_eq!((state(&closed), said(&closed)), ("FAILED", "The agent failed."));
}
