//! A checker must fail when the evidence is against the engine. Here the evidence of a sound run is falsified.

use a2a_ledger::TaskState;
use tokio::task::JoinSet;

use crate::{
    Promise,
    agent::{AgentRun, Behaviour, Finish, Sdk, SentMessage, improvise, notify::LIE},
    checks,
    gateway::{self, Answer, Errand as GatewayErrand},
    hosted::{self, Errand, Hosting},
    process::Setup,
    router::TaskSeen,
    trip::{self, ID},
    world::{Sim, World, sleep},
};

/// What the checkers find once `falsify` has changed what was seen.
fn judge(sim: &Sim, program: impl AsyncFnOnce(&a2a_ledger::Ledger), falsify: fn(&mut World)) -> Vec<(Promise, String)> {
    sim.live(Setup::default(), async |ledger| {
        program(ledger).await;
        sleep(60_000).await;
        falsify(&mut sim.world());
        let states = checks::read_all(sim, &ledger.reader()).unwrap();
        checks::at_rest(sim, &states);
        checks::at_the_end(sim, ledger, &states).await;
    });
    sim.report().breaches.into_iter().map(|breach| (breach.promise, breach.what)).collect()
}

fn judge_trip(falsify: fn(&mut World)) -> Vec<(Promise, String)> {
    let sim = trip::stage(0, Sdk::PythonV1, true);
    judge(&sim, async |ledger| trip::play(&sim, ledger).await.unwrap(), falsify)
}

fn judge_hosting(falsify: fn(&mut World)) -> Vec<(Promise, String)> {
    let sim = trip::stage(0, Sdk::PythonV1, true);
    {
        let World { env, hosting, .. } = &mut *sim.world();
        *hosting = Hosting::random(&mut env.dice);
        hosting.clients.iter_mut().for_each(|client| client.errands_left = 25);
    }
    let serve = async |ledger: &_| {
        let mut clients = JoinSet::new();
        hosted::start(&sim, ledger, &mut clients);
        clients.join_all().await;
    };
    judge(&sim, serve, falsify)
}

fn judge_gateway(falsify: fn(&mut World)) -> Vec<(Promise, String)> {
    let sim = trip::stage(0, Sdk::PythonV1, true);
    {
        let world = &mut *sim.world();
        world.agents.iter_mut().for_each(|agent| agent.logic = improvise);
        world.add_callers();
        world.callers[0].errands_left = 20;
    }
    let serve = async |ledger: &_| {
        let mut callers = JoinSet::new();
        gateway::start(&sim, ledger, &mut callers);
        callers.join_all().await;
    };
    judge(&sim, serve, falsify)
}

/// The first caller's first answer to a message that shows a result.
fn first_result(world: &mut World) -> &mut Answer {
    let has_result = |seen: &TaskSeen| seen.is_outcome() && !seen.artifacts.is_empty();
    let mut sent = world.callers[0].answers.iter_mut().filter(|it| matches!(it.errand, GatewayErrand::Send(_)));
    sent.find(|answer| answer.shown.as_ref().is_ok_and(has_result)).unwrap()
}

fn result_shown(world: &mut World) -> &mut TaskSeen {
    first_result(world).shown.as_mut().unwrap()
}

/// Has the first caller ask again for its first result, and gives the answer.
fn repeat(world: &mut World) -> &mut Answer {
    let again = Answer { asked_at: u64::MAX, ..first_result(world).clone() };
    world.callers[0].answers.push(again);
    world.callers[0].answers.last_mut().unwrap()
}

#[track_caller]
fn assert_breach(breaches: &[(Promise, String)], promise: Promise, words: &str) {
    assert!(breaches.iter().any(|(broken, what)| *broken == promise && what.contains(words)), "{breaches:?}");
}

#[test]
fn true_evidence_breaks_no_promise() {
    assert_eq!(judge_trip(|_| {}), []);
    assert_eq!(judge_hosting(|_| {}), []);
    assert_eq!(judge_gateway(|world| repeat(world).at = u64::MAX), []);
}

#[test]
fn a_message_that_leaves_without_a_lease_is_noticed() {
    assert_breach(&judge_trip(|world| world.sent[0].unleased = true), Promise::NeverTwice, "lease had lapsed");
}

#[test]
fn a_secret_in_a_record_or_at_another_agent_is_noticed() {
    let stored = judge_trip(|world| world.env.secrets.extend([("150 euros".to_owned(), None)]));
    assert_breach(&stored, Promise::SecretsStaySecret, "holds the secret");
    let misdirected = judge_trip(|world| {
        world.env.secrets.insert("the-key-of-hotels".to_owned(), Some("hotels"));
        world.sent[0].credential = Some("the-key-of-hotels".to_owned());
    });
    assert_breach(&misdirected, Promise::SecretsStaySecret, "another's secret");
    let borrowed =
        judge_trip(|World { env, agents, sent, .. }| sent[0].credential = Some(agents[0].user_token("other", env)));
    assert_breach(&borrowed, Promise::SecretsStaySecret, "a token of other");
}

#[test]
fn the_words_of_a_false_notification_in_the_log_are_noticed() {
    let sim = trip::stage(0, Sdk::PythonV1, true);
    sim.world().agents[0].logic = |_, _| Behaviour {
        silence: 0,
        pace: 0,
        chunks: vec![LIE.to_owned()],
        finish: Finish::End(TaskState::Completed),
    };
    let send = async |ledger: &a2a_ledger::Ledger| {
        ledger.conversation(ID).open().await.unwrap().send("flights", "To Lisbon").await.unwrap();
    };
    assert_breach(&judge(&sim, send, |world| world.agents[0].notifies = true), Promise::PushOnlyPrompts, "believes");
}

#[test]
fn each_broken_promise_of_hosting_is_noticed() {
    type Break = fn(&mut World);
    let cases: [(Break, &str); 7] = [
        (|world| world.hosting.runs.push(world.hosting.runs[0].clone()), "ran 2 times"),
        (|world| world.hosting.runs.iter_mut().for_each(|run| run.output.insert(0, '!')), "the worker made"),
        (|world| world.hosting.runs.iter_mut().for_each(|run| run.endings.clear()), "for no reason"),
        (|world| world.hosting.runs.iter_mut().for_each(|run| run.active_at = u64::MAX), "its worker went on"),
        (|world| world.hosting.runs.reverse(), "lost the update"),
        (|world| world.hosting.clients[0].answers[0].1 = Errand::Intrude(String::new()), "another caller's task"),
        (|world| world.hosting.clients[0].answers[0].1 = Errand::Get(String::new()), "the log does not have"),
    ];
    for (falsify, words) in cases {
        assert_breach(&judge_hosting(falsify), Promise::Hosting, words);
    }
}

#[test]
fn each_broken_promise_of_the_gateway_is_noticed() {
    use Promise::{Gateway, NeverTwice, WrittenFirst};
    type Break = fn(&mut World);
    let cases: [(Break, Promise, &str); 9] = [
        (
            |world| {
                let (message, context) = (world.sent[0].message.clone(), String::new());
                let message = SentMessage { id: "again".to_owned(), ..message };
                world.agents[world.sent[0].agent].runs.push(AgentRun { message, context, task: None });
            },
            NeverTwice,
            "and again as",
        ),
        (|world| repeat(world).shown.as_mut().unwrap().artifacts.clear(), Gateway, "the first outcome was"),
        (|world| result_shown(world).state = TaskState::Canceled, WrittenFirst, "and the log has"),
        (|world| result_shown(world).artifacts.values_mut().for_each(|it| it.push('!')), Gateway, "the agent made"),
        (|world| result_shown(world).artifacts.clear(), Gateway, "showed only"),
        (
            |world| {
                let shown = Err((-32004, "Nothing was sent.".to_owned()));
                let refusal = Answer { asked_at: u64::MAX, shown, ..first_result(world).clone() };
                world.callers[0].answers = vec![refusal];
            },
            Gateway,
            "the agent ran it",
        ),
        (
            |world| {
                let listed = Answer { errand: GatewayErrand::List("flights"), ..first_result(world).clone() };
                world.callers[1].answers.push(listed);
            },
            Gateway,
            "not this caller's",
        ),
        (
            |world| world.callers[0].requests.iter_mut().for_each(|it| it.context = Some("another".to_owned())),
            Gateway,
            "was moved",
        ),
        (
            |world| world.sent[0].message.parts[0]["text"] = gateway::TRESPASS.into(),
            Gateway,
            "should have been refused",
        ),
    ];
    for (falsify, promise, words) in cases {
        assert_breach(&judge_gateway(falsify), promise, words);
    }
}
