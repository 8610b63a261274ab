//! The Lisbon trip against agents on the real SDKs, judged by their journals.

use a2a_ledger::Binding;
use a2a_ledger_tests::{Sandbox, Sdk, SdkAgent, eventually, on_every_sdk, trip};
use projections::Lookup;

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

/// Releases each message before `turn`'s as it comes, and ends once an agent holds that one.
async fn reach(turn: usize, agents: [&SdkAgent; 2]) {
    eventually(async || {
        let ran = agents.map(SdkAgent::ran);
        if ran.iter().map(Vec::len).sum::<usize>() >= turn {
            return Some(());
        }
        agents.iter().zip(&ran).for_each(|(agent, ran)| agent.release(ran));
        None
    })
    .await;
}

/// Awaits `work` while the agents hold nothing.
async fn unheld(work: impl Future<Output = ()>, agents: [&SdkAgent; 2]) {
    tokio::select! {
        () = work => {}
        () = reach(6, agents) => panic!("six messages ran: {:#?}", agents.map(SdkAgent::ran)),
    }
}

async fn finish(sandbox: &Sandbox, flights: &SdkAgent, hotels: &SdkAgent) {
    unheld(trip::play(sandbox), [flights, hotels]).await;
    trip::judge(sandbox, &flights.ran(), &hotels.ran()).await;
}

async fn killed_before_each_reply(sdk: Sdk, binding: Binding) {
    let (sandbox, flights, hotels) = cast(sdk, binding, &["--hold", "silent"]).await;
    // a2a-sdk 0.3 cannot list tasks, so only its answers can be found again. Its other turns have their own test.
    for turn in (1..=5).filter(|turn| sdk != Sdk::PythonV03 || [2, 4].contains(turn)) {
        trip::kill_in_turn(&sandbox, turn, reach(turn, [&flights, &hotels])).await;
        let first_is_silent = turn == 1 && matches!(sdk, Sdk::PythonV1 | Sdk::JsV1);
        assert!(
            !first_is_silent || sandbox.stored(trip::ID).turns()[0].task.is_none(),
            "the first reply came after all"
        );
    }
    finish(&sandbox, &flights, &hotels).await;
}

async fn killed_while_each_turn_works(sdk: Sdk, binding: Binding) {
    let (sandbox, flights, hotels) = cast(sdk, binding, &["--hold", "working"]).await;
    for turn in 1..=5 {
        let working = async {
            reach(turn, [&flights, &hotels]).await;
            sandbox.until_following(trip::ID, turn).await;
        };
        trip::kill_in_turn(&sandbox, turn, working).await;
    }
    finish(&sandbox, &flights, &hotels).await;
}

#[tokio::test]
#[ignore = "needs Python"]
async fn a_first_message_that_cannot_be_looked_up_waits_for_a_person_and_runs_once() {
    let (sandbox, flights, hotels) = cast(Sdk::PythonV03, Binding::JsonRpc, &["--hold", "silent"]).await;
    trip::kill_in_turn(&sandbox, 1, reach(1, [&flights, &hotels])).await;

    sandbox.json(3, &["recover"]).await;
    assert_eq!(sandbox.json(0, &["show", trip::ID]).await["turns"][0]["state"], "in_doubt");
    // The task exists only from the agent's first event.
    let resolve = ["resolve", trip::ID, "1", "--task", &flights.ran()[0].task_id];
    let adopted = eventually(async || (sandbox.run(&resolve).await.code == Some(0)).then_some(()));
    unheld(adopted, [&flights, &hotels]).await;

    finish(&sandbox, &flights, &hotels).await;
}

on_every_sdk!(undisturbed, killed_before_each_reply, killed_while_each_turn_works);
