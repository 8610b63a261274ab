//! The Lisbon trip against agents on the official 1.0 SDKs, judged by their journals.

use a2a_ledger_tests::{Sandbox, Sdk, SdkAgent, eventually, trip};

/// How long an agent keeps a turn open for the kill to land in.
const WINDOW_MS: &str = "2000";

async fn cast(sdk: Sdk, options: &[&str]) -> (Sandbox, SdkAgent, SdkAgent) {
    let (flights, hotels) = tokio::join!(sdk.start("flights", options), sdk.start("hotels", options));
    let sandbox = Sandbox::new();
    trip::configure(&sandbox, flights.url(), hotels.url(), "");
    (sandbox, flights, hotels)
}

async fn undisturbed(sdk: Sdk) {
    let (sandbox, flights, hotels) = cast(sdk, &[]).await;
    trip::play(&sandbox).await;
    trip::judge(&sandbox, &flights.ran(), &hotels.ran()).await;
}

async fn killed_before_each_reply(sdk: Sdk) {
    let (sandbox, flights, hotels) = cast(sdk, &["--silent-ms", WINDOW_MS]).await;
    for turn in 1..=5 {
        let running = eventually(async || (flights.ran().len() + hotels.ran().len() >= turn).then_some(()));
        trip::kill_in_turn(&sandbox, turn, running).await;
        assert!(turn > 1 || sandbox.stored(trip::ID).turns[0].task.is_none(), "the first reply came after all");
    }
    trip::play(&sandbox).await;
    trip::judge(&sandbox, &flights.ran(), &hotels.ran()).await;
}

async fn killed_while_each_turn_works(sdk: Sdk) {
    let (sandbox, flights, hotels) = cast(sdk, &["--delay-ms", WINDOW_MS]).await;
    for turn in 1..=5 {
        trip::kill_in_turn(&sandbox, turn, sandbox.until_following(trip::ID, turn)).await;
    }
    trip::play(&sandbox).await;
    trip::judge(&sandbox, &flights.ran(), &hotels.ran()).await;
}

macro_rules! on_each_sdk {
    ($($scenario:ident),+) => {$(
        mod $scenario {
            #[tokio::test]
            #[ignore = "needs Python"]
            async fn python_v1() {
                super::$scenario(super::Sdk::PythonV1).await;
            }

            #[tokio::test]
            #[ignore = "needs Node"]
            async fn js_v1() {
                super::$scenario(super::Sdk::JsV1).await;
            }
        }
    )+};
}
on_each_sdk!(undisturbed, killed_before_each_reply, killed_while_each_turn_works);
