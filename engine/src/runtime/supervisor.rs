//! The task behind a mailbox. It loads an actor when a letter comes, and loads it again after a failure or an eviction.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use log::LogError;
use tokio::{
    sync::oneshot,
    time::{Instant, timeout},
};

use super::{
    Engine, Eviction,
    actor::{Actor, ActorExit, LINGER},
    mailbox::{Letter, Mailbox},
};
use crate::error::{Error, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub(super) async fn run(engine: Arc<Engine>, mut mailbox: Mailbox) {
    let mut backoff = Backoff::default();
    loop {
        engine.registry.retire(&mailbox);
        // A caller that has our address may give up before it posts, so retiring is tried again.
        let Ok(mut next) = timeout(LINGER, mailbox.letters.recv()).await else { continue };
        if next.is_none() {
            return;
        }
        while let Some(letter) = next {
            next = match caught(serve(&engine, letter, &mut mailbox)).await {
                Ok(ActorExit::Idle | ActorExit::Finished) | Err(Error::Stopped) => None,
                Ok(ActorExit::Evicted(reply, mut waiters)) => {
                    let (release, released) = oneshot::channel();
                    drop(reply.send(Eviction { _release: release }));
                    let _ = released.await;
                    // Loading it again takes up whatever work the eviction cut short.
                    Some(Letter::Waiter(Box::new(move |live| {
                        waiters.retain_mut(|waiter| !waiter(live));
                        waiters.is_empty()
                    })))
                }
                // The log has reported its own halt.
                Err(error) if error.is_halt() => {
                    until_reopened(&error, &engine, &mut mailbox).await.then_some(Letter::Wake)
                }
                Err(error) => {
                    let conversation = engine.log.stream_of(&mailbox.id).await;
                    tracing::error!(conversation, %error, "a conversation failed, and will be loaded again");
                    timeout(backoff.next(), mailbox.letters.recv()).await.unwrap_or(Some(Letter::Wake))
                }
            };
        }
    }
}

/// Loads the conversation and serves it. An error means that it may have work left, and must be loaded again.
async fn serve(engine: &Arc<Engine>, letter: Letter, mailbox: &mut Mailbox) -> Result<ActorExit> {
    if let Letter::Evict(reply) = letter {
        drop(engine.recent.take(&mailbox.id));
        return Ok(ActorExit::Evicted(reply, Vec::new()));
    }
    match Actor::load(engine, &mailbox.id).await {
        Ok(actor) => actor.run(letter, mailbox).await,
        Err(error) => {
            letter.refuse(&error);
            if error.is_transient() { Err(error) } else { Ok(ActorExit::Finished) }
        }
    }
}

/// Pauses that double for as long as failures keep coming.
#[derive(Default)]
pub(crate) struct Backoff(Option<(Instant, Duration)>);

impl Backoff {
    pub fn next(&mut self) -> Duration {
        let pause = match self.0 {
            Some((failed, pause)) if failed.elapsed() < pause + LONGEST_PAUSE => (pause * 2).min(LONGEST_PAUSE),
            _ => FIRST_PAUSE,
        };
        self.0 = Some((Instant::now(), pause));
        pause
    }
}

/// Turns a panic into an error. `work` must own whatever a panic could leave half changed.
pub(super) async fn caught<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or(Err(Error::Panicked))
}

impl Error {
    /// Whether the same call may succeed later with nobody's help.
    pub(crate) fn is_transient(&self) -> bool {
        match self {
            Self::Log(error) => !error.is_lasting(),
            error => *error == Self::Panicked,
        }
    }

    pub(super) fn is_halt(&self) -> bool {
        matches!(self, Self::Log(LogError::Halted(_)))
    }
}

/// Refuses every letter, since nobody knows yet whether the failed commit landed. False if the engine stops first.
pub(super) async fn until_reopened(halt: &Error, engine: &Engine, mailbox: &mut Mailbox) -> bool {
    loop {
        tokio::select! {
            biased;
            () = engine.log.writable() => return true,
            letter = mailbox.letters.recv() => match letter {
                Some(letter) => letter.refuse(halt),
                None => return false,
            },
        }
    }
}
