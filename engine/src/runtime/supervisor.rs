//! The task behind a mailbox. It loads an actor when a letter comes, and loads it again after a failure or an eviction.

use std::sync::Arc;

use tokio::{sync::oneshot, time::timeout};

use super::{
    Engine, Eviction,
    actor::{Actor, ActorExit, LINGER},
    mailbox::{Letter, Mailbox},
    restart::{self, Backoff},
};
use crate::error::{Error, Result};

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
            next = match restart::caught(serve(&engine, letter, &mut mailbox)).await {
                Ok(ActorExit::Finished) | Err(Error::Stopped) => None,
                Ok(ActorExit::Evicted(reply)) => {
                    let (release, released) = oneshot::channel();
                    drop(reply.send(Eviction { _release: release }));
                    let _ = released.await;
                    // Loading it again takes up whatever work the eviction cut short.
                    Some(Letter::Wake)
                }
                // The log has reported its own halt.
                Err(error) if error.is_halt() => {
                    restart::until_reopened(&error, &engine, &mut mailbox).await.then_some(Letter::Wake)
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
        return Ok(ActorExit::Evicted(reply));
    }
    match Actor::load(engine, &mailbox.id).await {
        Ok(actor) => actor.run(letter, mailbox).await,
        Err(error) => {
            letter.refuse(&error);
            if error.is_transient() { Err(error) } else { Ok(ActorExit::Finished) }
        }
    }
}
