//! Takes up what a crash left unfinished, and ends conversations at their deadline, from the indexes alone.

use std::{collections::BTreeSet, convert::Infallible, sync::Arc, time::Duration};

use futures::{StreamExt, stream};

use super::{
    Engine,
    supervisor::{Backoff, caught},
};
use crate::error::Result;

/// How many conversations are loaded at once.
const BATCH: usize = 256;
/// A conversation opened since the last look may be due sooner than any we knew of, and the clock may have been set.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

pub(super) async fn run(engine: &Arc<Engine>) -> Infallible {
    let mut backoff = Backoff::default();
    loop {
        engine.log.writable().await;
        let Err(error) = caught(sweep(engine)).await;
        if engine.registry.is_closed() {
            return std::future::pending().await;
        }
        // The log has reported its own halt.
        if !error.is_halt() {
            tracing::error!(%error, "the sweeper failed, and will start again");
        }
        tokio::time::sleep(backoff.next().min(LONGEST_SLEEP * 5)).await;
    }
}

async fn sweep(engine: &Arc<Engine>) -> Result<Infallible> {
    // The conversations that could not be loaded. They come up at every look, and are reported once.
    let mut reported = BTreeSet::new();
    let mut last_checked = 0;
    let shared = engine.log.has_replicas;
    if !shared {
        wake_all(engine, engine.log.busy()?, &mut reported).await?;
    }
    wake_all(engine, engine.log.waiting_from_before_restore().await?, &mut reported).await?;
    while !engine.registry.is_closed() {
        engine.log.halted().map_or(Ok(()), Err)?;
        // Another replica can leave work behind at any time.
        if shared {
            wake_all(engine, engine.log.orphans().await?, &mut reported).await?;
            last_checked = forget_ended(engine, last_checked).await?;
        }
        let now = engine.world.now();
        let (due, next) = engine.log.due(now, BATCH).await?;
        if wake_all(engine, due, &mut reported).await? < BATCH / 2 {
            let pause = next.map_or(LONGEST_SLEEP, |next| next.since(engine.world.now()));
            tokio::time::sleep(pause.clamp(Duration::from_millis(1), LONGEST_SLEEP)).await;
        }
    }
    std::future::pending().await
}

/// Looks at the next few idle conversations after this stream, and drops from memory those that another replica has
/// ended, and so may have erased. Gives the stream to go on after.
async fn forget_ended(engine: &Engine, after: u64) -> Result<u64> {
    let streams = engine.recent.streams_after(after, BATCH);
    let next = streams.get(BATCH - 1).copied().unwrap_or(0);
    if !streams.is_empty() {
        engine.log.ended_among(streams).await?.into_iter().for_each(|stream| engine.recent.forget(stream));
    }
    Ok(next)
}

pub(super) async fn wake_busy(engine: &Arc<Engine>) -> Result<()> {
    wake_all(engine, engine.log.busy()?, &mut BTreeSet::new()).await.map(drop)
}

/// Loading a conversation is all that it takes: its actor does the rest, and starts again by itself if it fails.
/// Returns how many were loaded, or an error if the sweep must be repeated to reach one.
async fn wake_all(engine: &Arc<Engine>, streams: Vec<u64>, reported: &mut BTreeSet<u64>) -> Result<usize> {
    let wake = |stream| async move {
        let woken = match engine.log.name_of(stream).await {
            Ok(Some(id)) => engine.wait(&id.into(), |_| Ok(Some(true))).await,
            Ok(None) => Ok(false),
            Err(error) if error.is_lasting() => Err(error.into()),
            Err(error) => return Err(error),
        };
        Ok((stream, woken))
    };
    let results: Vec<_> = stream::iter(streams).map(wake).buffer_unordered(BATCH).collect().await;
    let mut count = 0;
    for result in results {
        match result? {
            (_, Ok(woken)) => count += usize::from(woken),
            (_, Err(error)) if error.is_transient() || engine.registry.is_closed() => {}
            (stream, Err(error)) => {
                if reported.insert(stream) {
                    tracing::error!(conversation = stream, %error, "a conversation could not be taken up");
                }
            }
        }
    }
    Ok(count)
}
