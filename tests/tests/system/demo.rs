//! The `demo` command.

use a2a_ledger_tests::{Sandbox, audit, trip};
use serde_json::{Value, json};

#[tokio::test]
async fn it_recovers_from_its_kill_by_query_and_can_be_played_again() {
    let sandbox = Sandbox::new();
    let mut played = Vec::new();
    for args in [&["demo"][..], &["demo"], &["demo", "--ledger", "ledger"], &["demo", "--ledger", "ledger"]] {
        let demo = sandbox.json(0, args).await;
        assert_eq!(demo["agents"], json!({"flights": {"received": 3, "ran": 3}, "hotels": {"received": 2, "ran": 2}}));
        assert_eq!(
            json!([demo["killed"]["turn"], demo["show"]["status"], demo["show"]["turns_used"]]),
            json!([3, "done", 5])
        );
        assert_ne!(demo["searches"], 0);
        audit(&sandbox.path().join(demo["ledger"].as_str().unwrap()));

        let place = [demo["ledger"].clone(), demo["conversation"].clone()];
        assert!(!played.contains(&place));
        played.push(place);
    }
}

#[tokio::test]
async fn it_masks_the_passport_and_every_command_that_it_suggests_for_its_ledger_works() {
    let sandbox = Sandbox::new();
    let story = sandbox.run(&["demo"]).await.exits(0).stdout;
    assert!(story.contains("kill -9") && story.contains("passport") && !story.contains("X1234567"), "{story}");

    let suggested: Vec<_> = story.lines().filter_map(|line| line.split_once(" --ledger ")?.1.split_once('#')).collect();
    assert_eq!(suggested.len(), 4, "{story}");
    for (words, _) in suggested {
        let args: Vec<_> = ["--ledger"].into_iter().chain(words.split_whitespace()).collect();
        assert_ne!(sandbox.run(&args).await.exits(0).stdout, "");
    }
}

#[tokio::test]
async fn it_keeps_out_of_a_ledger_that_is_in_use() {
    let sandbox = Sandbox::new();
    sandbox.configure("");
    sandbox.json(0, &["open", "real"]).await;

    assert_eq!(sandbox.json(2, &["demo", "--ledger", "ledger"]).await["error"]["reason"], "ledger_in_use");
    assert!(sandbox.reader().conversation("lisbon").unwrap().is_none());
}

#[tokio::test]
async fn its_agents_can_be_served_alone_for_the_other_commands() {
    let sandbox = Sandbox::new();
    let serve = async |role| {
        let mut agent = sandbox.spawn(&["--json", "demo", "--agent", role, "--listen", "127.0.0.1:0"]);
        let url = serde_json::from_str::<Value>(&agent.line().await).unwrap()["url"].as_str().unwrap().to_owned();
        (agent, url)
    };
    let (_flights, flights) = serve("flights").await;
    let (_hotels, hotels) = serve("hotels").await;
    trip::configure(&sandbox, &flights, &hotels, "");

    trip::play(&sandbox).await;
    assert_eq!(sandbox.stored(trip::ID).turns_used(), 5);

    sandbox.json(1, &["demo", "--agent", "hotels", "--listen", hotels.trim_start_matches("http://")]).await;
    sandbox.json(2, &["demo", "--agent", "hotels", "--listen", "no port"]).await;
}
