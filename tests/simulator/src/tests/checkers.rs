//! A checker must fail when the evidence is against the engine. Here the evidence of a sound run is falsified.

use a2a_ledger::TaskState;
use tokio::task::JoinSet;

use crate::{
    Promise,
    agent::{Behaviour, Finish, Sdk, notify::LIE},
    checks,
    hosted::{self, Errand, Hosting},
    process::Setup,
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

#[track_caller]
fn assert_breach(breaches: &[(Promise, String)], promise: Promise, words: &str) {
    assert!(breaches.iter().any(|(broken, what)| *broken == promise && what.contains(words)), "{breaches:?}");
}

#[test]
fn true_evidence_breaks_no_promise() {
    assert_eq!(judge_trip(|_| {}), []);
    assert_eq!(judge_hosting(|_| {}), []);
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
