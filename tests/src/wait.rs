//! Waiting on conditions, so that a test that would hang fails instead.

use std::{
    panic::Location,
    time::{Duration, UNIX_EPOCH},
};

use a2a_ledger::Timestamp;

/// Long enough for a loaded machine. Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// Awaits `work`, and fails the test if that never ends.
#[track_caller]
pub fn soon<T>(work: impl IntoFuture<Output = T>) -> impl Future<Output = T> {
    let caller = Location::caller();
    async move { tokio::time::timeout(PATIENCE, work).await.unwrap_or_else(|_| panic!("{caller}: this never happened")) }
}

/// Asks `probe` until it gives something: for what another process does, which cannot be awaited.
#[track_caller]
pub fn eventually<T>(mut probe: impl AsyncFnMut() -> Option<T>) -> impl Future<Output = T> {
    soon(async move {
        loop {
            match probe().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    })
}

/// Waits until the wall clock is past this time.
pub async fn wait_out(time: Timestamp) {
    let now = || UNIX_EPOCH.elapsed().expect("it is after 1970").as_millis();
    eventually(async || (now() > time.as_millis().into()).then_some(())).await;
}
