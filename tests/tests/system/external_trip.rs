//! The Lisbon trip against agents on the real SDKs, judged by their journals.

use a2a_ledger::projections::Binding;
use a2a_ledger_tests::{Sandbox, Sdk, SdkAgent, eventually, on_every_sdk, trip};

/// How long an agent keeps a turn open for the kill to land in.
const WINDOW_MS: &str = "2000";

async fn cast(sdk: Sdk, binding: Binding, options: &[&str]) -> (Sandbox, SdkAgent, SdkAgent) {
    let (flights, hotels) = tokio::join!(sdk.start("flights", options), sdk.start("hotels", options));
    let sandbox = Sandbox::new();
    trip::configure(&sandbox, flights.url(), hotels.url(), &format!("binding = '{binding}'"));
    (sandbox, flights, hotels)
}

async fn undisturbed(sdk: Sdk, binding: Binding) {
    let (sandbox, flights, hotels) = cast(sdk, binding, &[]).await;
    trip::play(&sandbox).await;
    trip::judge(&sandbox, &flights.ran(), &hotels.ran()).await;
}

async fn killed_before_each_reply(sdk: Sdk, binding: Binding) {
    let (sandbox, flights, hotels) = cast(sdk, binding, &["--silent-ms", WINDOW_MS]).await;
    // a2a-sdk 0.3 cannot list tasks, so only its answers can be found again. Its other turns have their own test.
    for turn in (1..=5).filter(|turn| sdk != Sdk::PythonV03 || [2, 4].contains(turn)) {
        let running = eventually(async || (flights.ran().len() + hotels.ran().len() >= turn).then_some(()));
        trip::kill_in_turn(&sandbox, turn, running).await;
        let first_is_silent = turn == 1 && matches!(sdk, Sdk::PythonV1 | Sdk::JsV1);
        assert!(!first_is_silent || sandbox.stored(trip::ID).turns[0].task.is_none(), "the first reply came after all");
    }
    trip::play(&sandbox).await;
    trip::judge(&sandbox, &flights.ran(), &hotels.ran()).await;
}

async fn killed_while_each_turn_works(sdk: Sdk, binding: Binding) {
    let (sandbox, flights, hotels) = cast(sdk, binding, &["--delay-ms", WINDOW_MS]).await;
    for turn in 1..=5 {
        trip::kill_in_turn(&sandbox, turn, sandbox.until_following(trip::ID, turn)).await;
    }
    trip::play(&sandbox).await;
    trip::judge(&sandbox, &flights.ran(), &hotels.ran()).await;
}

#[tokio::test]
#[ignore = "needs Python"]
async fn a_first_message_that_cannot_be_looked_up_waits_for_a_person_and_runs_once() {
    let (sandbox, flights, hotels) = cast(Sdk::PythonV03, Binding::JsonRpc, &["--silent-ms", WINDOW_MS]).await;
    trip::kill_in_turn(&sandbox, 1, async { drop(flights.until_ran(1).await) }).await;

    sandbox.json(3, &["recover"]).await;
    assert_eq!(sandbox.json(0, &["show", trip::ID]).await["turns"][0]["state"], "in_doubt");
    // The task exists only from the agent's first event.
    let resolve = ["resolve", trip::ID, "1", "--task", &flights.ran()[0].task_id];
    eventually(async || (sandbox.run(&resolve).await.code == Some(0)).then_some(())).await;

    trip::play(&sandbox).await;
    trip::judge(&sandbox, &flights.ran(), &hotels.ran()).await;
}

on_every_sdk!(undisturbed, killed_before_each_reply, killed_while_each_turn_works);
