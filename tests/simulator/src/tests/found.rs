//! Faults that the simulator found in the driver. Those in the rules are among the rules' stories.

use std::future::{pending, ready};

use a2a_ledger::{
    ContextIds, Error, Fact, Ledger, Outcome, Refusal, Resolve, TaskState, TurnNumber,
    host::{self, Done, Turn, Worker},
};
use futures::FutureExt;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::{
    agent::{Behaviour, Finish, RULED_QUESTIONS, Sdk, SentMessage},
    gateway,
    network::NetworkFault,
    process::Setup,
    replicas::Replica,
    router::{RouterCall, TaskSeen},
    trip::stage,
    world::{Env, Fate, Sim, World, sleep},
};

#[test]
fn a_subscription_with_no_snapshot_leaves_no_hole_in_an_artifact() {
    for seed in 0..60 {
        let sim = stage(seed, Sdk::PythonV03, true);
        {
            let world = &mut *sim.world();
            world.env.healed_at = None;
            world.env.network_faults = vec![NetworkFault::Cut];
            world.env.network_fault_rate = 40;
            world.agents[0].fails_reads = 100;
        }
        sim.live(Setup::default(), async |ledger| {
            let trip = ledger.conversation("trip").open().await.unwrap();
            let pending = trip.send("flights", "A later flight").start().await.unwrap();
            sleep(1000).await;
            sim.world().heal();
            if let Outcome::Completed(task) = pending.outcome().await.unwrap() {
                assert_eq!(
                    Vec::from_iter(task.artifacts().iter().map(|it| it.text())),
                    ["Booked for you"],
                    "seed {seed}"
                );
            }
        })
        .unwrap();
    }
}

/// An answer that asks again is on its way when the process dies, and the agent cannot be read until the next is sent.
#[test]
fn a_second_answer_keeps_what_the_one_in_doubt_made() {
    fn plan(_: &SentMessage, env: &mut Env) -> Behaviour {
        let (chunks, finish) = match env.now {
            ..1000 => (vec![], Finish::Ask("From where?".to_owned())),
            1000..2000 => (vec!["A draft".to_owned()], Finish::Ask("Are you sure?".to_owned())),
            _ => (vec![], Finish::End(TaskState::Completed)),
        };
        Behaviour { silence: 100, pace: 0, chunks, finish }
    }
    for (fails_reads_afterwards, resend) in [(0, true), (100, true), (100, false)] {
        let sim = stage(1, Sdk::PythonV03, true);
        {
            let World { env, agents, .. } = &mut *sim.world();
            env.healed_at = None;
            agents[0].logic = plan;
        }
        sim.live(Setup::default(), async |ledger| {
            let trip = ledger.conversation("trip").open().await.unwrap();
            trip.send("flights", "To Lisbon").await.unwrap();
            sleep(1000).await;
            trip.send("flights", "Berlin").start().await.unwrap();
            sleep(50).await;
            sim.world().agents[0].fails_reads = 100;
            sim.world().env.struck = Some(Fate::Kill);
        });
        let later = sim.world().env.now + 2000;
        sim.world().advance_to(later);
        let outcome = sim.live(Setup::default(), async |ledger| {
            let trip = ledger.get("trip").await.unwrap();
            let turn = TurnNumber(2);
            assert!(matches!(trip.outcome(turn).await, Ok(Outcome::Escalated(_))));
            let recovering = async {
                sleep(50).await;
                sim.world().agents[0].fails_reads = fails_reads_afterwards;
                sleep(1000).await;
                sim.world().heal();
            };
            let again = async {
                let outcome = trip.resolve(turn, if resend { Resolve::Resend } else { Resolve::Drop }).await;
                if resend { outcome } else { trip.send("flights", "Bonn").await }
            };
            tokio::join!(biased; again, recovering).0
        });
        let Some(Ok(Outcome::Completed(task))) = outcome else { panic!("{outcome:?}") };
        assert_eq!(Vec::from_iter(task.artifacts().iter().map(|it| it.text())), ["A draft"]);
    }
}

/// The turn ran after the backup, in a context that the restore has forgotten.
#[test]
fn a_restored_turn_is_found_in_another_context_after_its_resend_is_lost() {
    let sim = stage(1, Sdk::PythonV1, true);
    sim.world().agents[0].policy.context_id = ContextIds::Client;
    let backup = sim.live(Setup::default(), async |ledger| {
        let trip = ledger.conversation("trip").open().await.unwrap();
        ledger.pause("flights").unwrap();
        let pending = trip.send("flights", "A later flight").start().await.unwrap();
        let backup = sim.back_up(ledger).unwrap();
        ledger.resume("flights").unwrap();
        pending.outcome().await.unwrap();
        backup
    });
    sim.restore(backup.unwrap());
    // The agent shows nothing until the resend has been lost.
    sim.world().agents[0].tasks[0].visible = false;
    let outcome = sim.live(Setup::default(), async |ledger| {
        let trip = ledger.get("trip").await.unwrap();
        let turn = TurnNumber(1);
        assert!(matches!(trip.outcome(turn).await, Ok(Outcome::Escalated(_))));
        // Otherwise the call that tries the route would be lost, and not the resend.
        ledger.conversation("other").open().await.unwrap().send("flights", "A seat").await.unwrap();
        {
            let env = &mut sim.world().env;
            env.healed_at = None;
            env.network_faults = vec![NetworkFault::RequestLost];
            env.network_fault_rate = 100;
        }
        let healing = async {
            sleep(100).await;
            let world = &mut *sim.world();
            assert_eq!(world.sent.len(), 3);
            world.agents[0].tasks[0].visible = true;
            world.heal();
        };
        tokio::join!(biased; trip.resolve(turn, Resolve::Resend), healing).0
    });
    assert!(matches!(outcome, Some(Ok(Outcome::Completed(_)))), "{outcome:?}");
    assert_eq!(sim.world().agents[0].runs.len(), 2);
}

fn log_in_then_ask(message: &SentMessage) -> Finish {
    if message.task.is_none() { Finish::Authorize(None) } else { Finish::Ask("Which day?".to_owned()) }
}

/// The secret is queued in the backup, so the restored log does not know which task has it.
#[test]
fn a_search_after_a_restore_keeps_no_history_that_repeats_a_secret() {
    let sim = stage(1, Sdk::PythonV1, true);
    sim.world().agents[0].logic =
        |message, _| Behaviour { silence: 0, pace: 500, chunks: vec![], finish: log_in_then_ask(message) };
    let backup = sim.live(Setup::default(), async |ledger| {
        let trip = ledger.conversation("trip").open().await.unwrap();
        trip.send("flights", "To Lisbon").await.unwrap();
        trip.send("flights", "code-493817-secret").start().await.unwrap();
        sleep(100).await;
        let waiting = trip.send("flights", "A later flight").task("flights-task-0").start().await.unwrap();
        let backup = sim.back_up(ledger).unwrap();
        waiting.outcome().await.unwrap();
        backup
    });
    sim.restore(backup.unwrap());
    sim.live(Setup::default(), async |ledger| {
        let outcome = ledger.get("trip").await.unwrap().outcome(TurnNumber(3)).await.unwrap();
        assert!(matches!(outcome, Outcome::Question(_)), "{outcome:?}");
        sleep(100).await;
    });
    let stored = serde_json::to_string(&sim.world().published).unwrap();
    assert!(stored.contains("Which day?") && !stored.contains("code-493817-secret"));
}

/// The backup has no trace of the secret, nor of the request for it.
#[test]
fn a_search_after_a_restore_keeps_no_history_with_a_secret_from_after_the_backup() {
    let sim = stage(1, Sdk::PythonV1, true);
    sim.world().agents[0].logic =
        |message, _| Behaviour { silence: 500, pace: 0, chunks: vec![], finish: log_in_then_ask(message) };
    let backup = sim.live(Setup::default(), async |ledger| {
        let trip = ledger.conversation("trip").open().await.unwrap();
        ledger.pause("flights").unwrap();
        let pending = trip.send("flights", "To Lisbon").start().await.unwrap();
        let backup = sim.back_up(ledger).unwrap();
        ledger.resume("flights").unwrap();
        pending.outcome().await.unwrap();
        trip.send("flights", "code-493817-secret").await.unwrap();
        backup
    });
    sim.restore(backup.unwrap());
    let stored = sim.live(Setup::default(), async |ledger| {
        let outcome = ledger.get("trip").await.unwrap().outcome(TurnNumber(1)).await.unwrap();
        assert!(matches!(outcome, Outcome::Question(_)), "{outcome:?}");
        serde_json::to_string(&ledger.reader().records("trip").unwrap()).unwrap()
    });
    assert!(stored.is_some_and(|stored| stored.contains("Which day?") && !stored.contains("code-493817-secret")));
}

/// The second replica has the conversation loaded while the first, whose clock is ahead, adds a record.
#[test]
fn time_does_not_run_backwards_from_one_replica_to_the_next() {
    let sim = stage(1, Sdk::PythonV1, true);
    sim.world().add_database();
    let mut replicas = [(); 2].map(|()| Replica::start(&sim, Setup::default(), 0).unwrap());
    for (index, skew, fact) in [(1, 0, "home"), (0, 60_000, "dates"), (1, 0, "budget")] {
        sim.world().env.skew = skew;
        let ledger = replicas[index].desk().ledger;
        let recording = async { ledger.conversation("trip").open().await?.record(Fact::new(fact, "known")).await };
        replicas[index].run(10, recording).unwrap().unwrap();
    }
    let records = replicas[1].desk().ledger.reader().records("trip").unwrap();
    let times = Vec::from_iter(records.iter().map(|record| record.time));
    assert!(times.len() == 4 && times.is_sorted(), "{times:?}");
}

fn call_to_host(sim: &Sim, router: axum::Router, method: &'static str) -> RouterCall {
    let message = json!({ "messageId": "m1", "role": "ROLE_USER", "parts": [{ "text": "To Lisbon" }] });
    RouterCall {
        sim: sim.clone(),
        router,
        path: "/".to_owned(),
        token: "any".to_owned(),
        headers: Vec::new(),
        method,
        params: json!({ "message": message }),
    }
}

fn call_to_gateway(sim: &Sim, ledger: &Ledger, method: &'static str) -> RouterCall {
    let token = sim.world().callers[0].token.clone();
    RouterCall {
        path: "/agents/flights/".to_owned(),
        token,
        headers: vec![("a2a-ledger-conversation", "trip".to_owned())],
        ..call_to_host(sim, gateway::serve(sim, ledger).unwrap(), method)
    }
}

/// A caller who was told that its message was not sent would send it again, and it would run twice.
#[test]
fn a_caller_of_the_gateway_gets_the_question_when_an_automatic_answer_is_not_sent() {
    let question = RULED_QUESTIONS[0].0;
    for method in ["SendMessage", "SendStreamingMessage"] {
        let sim = stage(1, Sdk::PythonV1, true);
        sim.world().add_callers();
        sim.world().agents[0].logic = |_, _| Behaviour {
            silence: 0,
            pace: 1000,
            chunks: vec!["A draft".to_owned()],
            finish: Finish::Ask(RULED_QUESTIONS[0].0.to_owned()),
        };
        let mut seen = TaskSeen::nothing();
        sim.live(Setup::default(), async |ledger| {
            let trip = ledger.conversation("trip").open().await.unwrap();
            trip.record(Fact::new("home", "Berlin").on_request("flights")).await.unwrap();
            let call = call_to_gateway(&sim, ledger, method);
            let hear = |event: Value| seen.take_in(event.get("result").unwrap_or_else(|| panic!("{event}")));
            let dropping = async {
                sleep(500).await;
                ledger.pause("flights").unwrap();
                sleep(3000).await;
                drop(trip.resolve(TurnNumber(2), Resolve::Drop).await.unwrap());
            };
            let mut stragglers = JoinSet::new();
            assert!(tokio::join!(biased; call.make(&mut stragglers, hear), dropping).0);
        });
        assert_eq!((seen.state, &*seen.text()), (TaskState::InputRequired, question), "{method}");
        assert_eq!(Vec::from_iter(seen.artifacts.values()), ["A draft"], "{method}");
    }
}

/// An automatic answer gets a direct reply, and a user's follow-up at once takes the question that is open again.
#[test]
fn a_caller_of_the_gateway_gets_the_question_although_another_answer_is_on_its_way() {
    let mut asked = Vec::new();
    for seed in 0..30 {
        let sim = stage(seed, Sdk::JsV1, true);
        sim.world().add_callers();
        sim.world().env.healed_at = None;
        sim.world().agents[0].logic = |message, _| {
            let finish = match message.text() {
                "To Lisbon" => Finish::Ask(RULED_QUESTIONS[0].0.to_owned()),
                _ => Finish::End(TaskState::Completed),
            };
            Behaviour { silence: 1000, pace: 0, chunks: Vec::new(), finish }
        };
        let mut seen = TaskSeen::nothing();
        sim.live(Setup::default(), async |ledger| {
            let trip = ledger.conversation("trip").open().await.unwrap();
            trip.record(Fact::new("home", "Berlin").on_request("flights")).await.unwrap();
            let following_up = async {
                sleep(900).await;
                trip.send("flights", "A later flight").task("flights-task-0").start().await.map(drop)
            };
            let call = call_to_gateway(&sim, ledger, "SendStreamingMessage");
            let mut stragglers = JoinSet::new();
            drop(tokio::join!(biased; call.make(&mut stragglers, |it| seen.take_in(&it["result"])), following_up));
        });
        asked.extend((seen.state.is_waiting() && !seen.is_notice()).then(|| seen.text()));
    }
    asked.dedup();
    assert_eq!(asked, [RULED_QUESTIONS[0].0]);
}

/// Names its conversation, and gets no further, like a worker whose replica is then frozen.
struct Staller;

impl Worker for Staller {
    async fn work(&self, turn: Turn) -> host::Result<Done> {
        assert!(turn.conversation().now_or_never().is_none());
        Ok(turn.complete())
    }
}

#[test]
fn a_worker_that_opens_its_conversation_after_its_task_has_ended_can_send_nothing() {
    let sim = stage(1, Sdk::PythonV1, true);
    let sent = sim.live(Setup::default(), async |ledger| {
        let host = ledger.host("concierge", Staller).bearer(|_| ready(Some("ana".to_owned()))).start().unwrap();
        let mut seen = TaskSeen::nothing();
        let call = call_to_host(&sim, host.router(), "SendMessage");
        call.make(&mut JoinSet::new(), |event| seen.take_in(&event["result"])).await;
        sleep(1000).await;
        assert_eq!(ledger.reader().by_subject("ana").unwrap().conversations.len(), 2, "an erasure would miss it");
        let late = ledger.conversation(format!("concierge:{}", seen.id.unwrap())).open().await.unwrap();
        late.send("flights", "A later flight").await
    });
    assert!(matches!(sent, Some(Err(Error::Refused(Refusal::Ended { .. })))), "{sent:?}");
}

struct Drafter {
    hangs: bool,
}

impl Worker for Drafter {
    const RERUNNABLE: bool = true;

    async fn work(&self, turn: Turn) -> host::Result<Done> {
        if self.hangs {
            turn.chunk("draft", "A draft").await?;
            pending::<()>().await;
        }
        Ok(turn.complete())
    }
}

/// The first replica dies after a chunk. The second has a stream open when it runs the turn again, and makes no chunk.
#[test]
fn a_stream_that_has_an_undone_artifact_ends_with_no_outcome() {
    let sim = stage(1, Sdk::PythonV1, true);
    sim.world().add_database();
    let call = async |router: axum::Router| {
        let call = call_to_host(&sim, router, "SendStreamingMessage");
        let mut seen = TaskSeen::nothing();
        let has_ended = call.make(&mut JoinSet::new(), |event| seen.take_in(&event["result"])).await;
        (has_ended, seen.state, seen.artifacts.len())
    };
    let answers = [(true, 200), (false, 30_000)].map(|(hangs, life)| {
        let mut replica = Replica::start(&sim, Setup::default(), 0).unwrap();
        let ledger = replica.desk().ledger;
        replica.run(life, async {
            let builder = ledger.host("concierge", Drafter { hangs });
            let host = builder.bearer(|_| ready(Some("ana".to_owned()))).start().unwrap();
            let router = host.router();
            tokio::spawn(async move {
                let _host = host;
                pending::<()>().await;
            });
            [call(router.clone()).await, call(router).await]
        })
    });
    assert_eq!(answers, [None, Some([(true, TaskState::Working, 1), (true, TaskState::Completed, 0)])]);
}
