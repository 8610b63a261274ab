//! Starting again what has failed: a conversation's actor, or the sweeper.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;
use log::LogError;
use tokio::time::Instant;

use super::{Engine, mailbox::Mailbox};
use crate::error::{Error, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Pauses that double for as long as failures keep coming.
#[derive(Default)]
pub(super) struct Backoff(Option<(Instant, Duration)>);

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
