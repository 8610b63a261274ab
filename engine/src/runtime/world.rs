//! The clock and the randomness, in one place so that a simulator can stand in for them.

use std::{sync::Arc, time::SystemTime};

use projections::{Seed, Timestamp};
use tokio::time::Instant;

#[derive(Clone)]
pub(crate) struct World {
    pub clock: Arc<dyn Fn() -> Timestamp + Send + Sync>,
    pub entropy: Arc<dyn Fn() -> u128 + Send + Sync>,
    #[cfg(feature = "simulation")]
    pub flaw: Option<fn(&mut projections::IssuedCommand)>,
}

impl Default for World {
    fn default() -> Self {
        Self {
            clock: Arc::new(|| SystemTime::now().into()),
            entropy: Arc::new(rand::random),
            #[cfg(feature = "simulation")]
            flaw: None,
        }
    }
}

impl World {
    pub fn now(&self) -> Timestamp {
        (self.clock)()
    }

    pub fn seed(&self) -> Seed {
        Seed((self.entropy)())
    }
}

/// A conversation's time. It follows the wall clock forwards, and keeps running if that is set back.
#[derive(Clone, Copy)]
pub(super) struct Clock {
    anchor: Timestamp,
    set_at: Instant,
}

impl Clock {
    pub fn starting_at(anchor: Timestamp) -> Self {
        Self { anchor, set_at: Instant::now() }
    }

    /// The time by the monotonic clock alone.
    pub fn read(&self) -> Timestamp {
        self.anchor + self.set_at.elapsed()
    }

    /// Moves it forwards to `time`, unless it is there already. Gives the later of the two.
    pub fn advance_to(&mut self, time: Timestamp) -> Timestamp {
        let ours = self.read();
        if time > ours {
            *self = Self::starting_at(time);
        }
        ours.max(time)
    }
}
