//! Following the log as it grows.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures::{
    Stream, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use log::Reader;
use projections::Record;

use crate::{
    error::{Error, Result},
    runtime::Engine,
};

/// How many records a subscriber reads at a time.
const BATCH: usize = 256;
/// How soon it reads again while the storage is away.
const RETRY: Duration = Duration::from_millis(500);

/// The records of every conversation in commit order, from [`Ledger::events`](crate::Ledger::events).
///
/// Call [`next`](Self::next) in a loop, or use it as a `Stream`. [`record`](crate::record) has an example.
#[must_use = "nothing is read until `next` is awaited"]
pub struct Events(BoxStream<'static, Result<Record>>);

impl Events {
    pub(super) fn new(engine: Arc<Engine>, reader: Reader, after: u64) -> Self {
        let batches = stream::try_unfold((engine, reader, after), |(engine, reader, after)| async move {
            let mut head = engine.log.head();
            tokio::select! {
                biased;
                () = async { drop(head.wait_for(|head| *head > after).await) } => {}
                error = engine.log.failed() => return Err(Error::from(error)),
                () = engine.stopped() => return Ok(None),
            }
            let read = move |reader: &Reader| {
                let batch = reader.after(after, BATCH)?;
                Ok((batch.reached, log::with_erasures(reader, batch)?))
            };
            let (reached, records) = loop {
                let reader = reader.clone();
                match engine.log.read(move |_| read(&reader)).await {
                    Err(error) if !error.is_lasting() && !engine.is_stopping() => tokio::time::sleep(RETRY).await,
                    read => break read?,
                }
            };
            Ok(Some((stream::iter(records.into_iter().map(Ok)), (engine, reader, reached))))
        });
        Self(Box::pin(batches.try_flatten().fuse()))
    }

    /// Waits for the next record, through any outage of the storage. There is none after shutdown or an error.
    /// Dropping the future loses no record.
    pub async fn next(&mut self) -> Option<Result<Record>> {
        self.0.next().await
    }
}

impl Stream for Events {
    type Item = Result<Record>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx)
    }
}

opaque_debug!(Events);
