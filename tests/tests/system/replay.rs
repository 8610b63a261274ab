//! The `replay` command: from a ledger or a bundle, as it was or under other settings.

use std::fs;

use a2a_ledger::testing::{TestAgent, lisbon};
use a2a_ledger_tests::{Sandbox, trip};
use projections::Lookup;
use serde_json::{Value, json};

/// A ledger with the Lisbon trip in it, and the agents that it ran against.
async fn played() -> (Sandbox, [TestAgent; 2]) {
    let flights = TestAgent::scripted(lisbon::flights()).start().await.unwrap();
    let hotels = TestAgent::scripted(lisbon::hotels()).start().await.unwrap();
    let sandbox = Sandbox::new();
    trip::configure(&sandbox, flights.url(), hotels.url(), "");
    trip::play(&sandbox).await;
    (sandbox, [flights, hotels])
}

async fn what_if(sandbox: &Sandbox, code: i32, config: &str, args: &[&str]) -> Value {
    fs::write(sandbox.path().join("other.toml"), config).unwrap();
    sandbox.json(code, &[&["replay", "--with", "other.toml"], args].concat()).await
}

#[tokio::test]
async fn a_ledger_and_a_full_bundle_replay_with_no_call_to_an_agent() {
    let (sandbox, agents) = played().await;
    let calls = || agents.each_ref().map(|agent| agent.journal().calls.len());
    let before = calls();

    let replayed = sandbox.json(0, &["replay", trip::ID]).await;
    assert_eq!([&replayed["same"], &replayed["difference"]], [&json!(true), &Value::Null]);
    assert_eq!(replayed["records"], sandbox.reader().records(trip::ID).unwrap().len());
    assert_eq!(sandbox.json(0, &["replay", trip::ID, "--with", "a2a-ledger.toml"]).await, replayed);

    sandbox.json(0, &["export", trip::ID, "--out", "full"]).await;
    assert_eq!(sandbox.json(0, &["replay", "--bundle", "full", "--ledger", "nowhere"]).await, replayed);
    assert_eq!(calls(), before);
}

#[tokio::test]
async fn what_cannot_be_replayed_is_refused_with_its_reason() {
    let sandbox = Sandbox::new();
    sandbox.json(0, &["open", "trip"]).await;
    sandbox.json(0, &["export", "trip", "--out", "full"]).await;
    sandbox.json(0, &["export", "trip", "--out", "redacted", "--redact"]).await;
    let full = fs::read_to_string(sandbox.path().join("full")).unwrap();
    fs::write(sandbox.path().join("edited"), full.replace("\"trip\"", "\"trap\"")).unwrap();

    for (args, reason) in [
        (&["other"][..], "unknown_conversation"),
        (&["other", "--bundle", "full"], "unknown_conversation"),
        (&["--bundle", "redacted"], "redacted"),
        (&["trip", "--with", "missing.toml"], "config"),
        (&["--serve"], "usage"),
        (&["trip", "--serve", "--with", "missing.toml"], "usage"),
    ] {
        assert_eq!(sandbox.json(2, &[&["replay"], args].concat()).await["error"]["reason"], reason, "{args:?}");
    }
    assert!(sandbox.json(1, &["replay", "--bundle", "edited"]).await["error"].is_object());
}

#[tokio::test]
async fn a_what_if_over_a_ledger_names_only_the_conversations_that_it_would_change() {
    let (sandbox, _agents) = played().await;
    sandbox.json(0, &["send", "short", "hotels", "A room"]).await;

    let idle = "[limits]\nturns = 5\nturns_per_task = 2\ndeadline = '1h'\n\
                [agents.hotels]\nurl = 'http://127.0.0.1:1'\non_doubt = 'resend'\nsettle = '1s'\n\
                [[answers]]\nwhen = ['passport number']\nfact = 'passport'\n\
                [[answers]]\nwhen = ['which city']\nfact = 'home_airport'\n";
    assert_eq!(what_if(&sandbox, 0, idle, &[]).await, json!({"replayed": 2, "same": true, "differing": []}));

    let tight = what_if(&sandbox, 1, "[limits]\nturns = 4", &[]).await;
    let [held] = &tight["differing"].as_array().unwrap()[..] else { panic!("{tight:#}") };
    assert_eq!(held["conversation"], trip::ID);
    assert_eq!(held["difference"]["decided"], json!({"escalated": {"turn": 5, "reason": "turn_budget"}}));
    assert_eq!([&held["stop"]["reason"], &held["stop"]["turn"]], [&json!("not_sent"), &json!(5)]);
}

#[tokio::test]
async fn a_difference_is_masked_unless_revealed() {
    let (sandbox, _agents) = played().await;
    let careless = "[[answers]]\nwhen = ['departing from']\nfact = 'passport'";

    let masked = what_if(&sandbox, 1, careless, &[trip::ID]).await;
    assert_eq!(masked["difference"]["recorded"]["turn_accepted"]["parts"], json!([{"text": "Berlin"}]));
    assert_eq!(masked["difference"]["decided"]["turn_accepted"]["parts"], json!([{"text": "[masked]"}]));
    assert_eq!(masked["stop"]["reason"], "unanswerable");
    let text = sandbox.run(&["replay", "--with", "other.toml"]).await.exits(1).stdout;
    assert!(text.contains("[masked]") && !text.contains("X1234567"), "{text}");
    assert!(what_if(&sandbox, 1, careless, &[trip::ID, "--reveal"]).await.to_string().contains("X1234567"));
}

#[tokio::test]
async fn the_whole_trip_can_be_played_again_against_the_served_record() {
    let (sandbox, agents) = played().await;
    drop(agents);
    let mut serving = sandbox.spawn(&["replay", trip::ID, "--serve", "--json"]);
    let urls = &serde_json::from_str::<Value>(&serving.line().await).unwrap()["agents"];

    let again = Sandbox::new();
    trip::configure(&again, urls["flights"].as_str().unwrap(), urls["hotels"].as_str().unwrap(), "");
    trip::play(&again).await;

    let results = |sandbox: &Sandbox| {
        let turns = sandbox.stored(trip::ID).turns().to_vec();
        Vec::from_iter(
            turns.into_iter().map(|turn| (turn.state(), turn.task, turn.received.artifacts, turn.submission.parts)),
        )
    };
    assert_eq!(results(&again), results(&sandbox));
}
