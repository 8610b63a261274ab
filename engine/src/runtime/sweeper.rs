//! Takes up what a crash left unfinished, and ends conversations at their deadline, from the indexes alone.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures::{StreamExt, stream};

use super::Engine;
use crate::{LogError, Result};

/// How many conversations are loaded at once.
const BATCH: usize = 256;
/// A conversation opened since the last look may be due sooner than any we knew of, and the clock may have been set.
const LONGEST_NAP: Duration = Duration::from_secs(1);

pub(super) async fn run(engine: &Arc<Engine>) -> Infallible {
    let shared = engine.log.replicas().is_some();
    if !shared {
        wake_unfinished(engine, engine.log.busy()).await;
    }
    while engine.log.halted().is_none() && !engine.registry.is_closed() {
        // Another replica can leave work behind at any time.
        if shared {
            let orphans = engine.log.read(|reader| reader.0.store.replicas().map_or(Ok(Vec::new()), |it| it.orphans()));
            wake_unfinished(engine, orphans.await).await;
        }
        let now = engine.world.now();
        let (due, next) = engine.log.look_up(move |view| view.due(now, BATCH)).await.unwrap_or_default();
        if wake_all(engine, due).await < BATCH / 2 {
            let nap = next.map_or(LONGEST_NAP, |next| next.since(engine.world.now()));
            tokio::time::sleep(nap.clamp(Duration::from_millis(1), LONGEST_NAP)).await;
        }
    }
    std::future::pending().await
}

async fn wake_unfinished(engine: &Arc<Engine>, streams: Result<Vec<u64>, LogError>) {
    match streams {
        Ok(streams) => drop(wake_all(engine, streams).await),
        Err(error) => tracing::error!(%error, "unfinished conversations could not be listed"),
    }
}

/// Loading a conversation is all that it takes: its actor does the rest. Returns how many were loaded.
async fn wake_all(engine: &Arc<Engine>, streams: Vec<u64>) -> usize {
    let wake = async |stream| -> Result<bool> {
        let Some(id) = engine.log.name_of(stream).await? else { return Ok(false) };
        engine.wait(&id.into(), |_| Ok(Some(true))).await
    };
    let woken = stream::iter(streams).map(|stream| async move {
        wake(stream).await.unwrap_or_else(|error| {
            if !engine.registry.is_closed() {
                tracing::error!(conversation = stream, %error, "a conversation could not be taken up");
            }
            false
        })
    });
    woken.buffer_unordered(BATCH).fold(0, |count, woken| async move { count + usize::from(woken) }).await
}
