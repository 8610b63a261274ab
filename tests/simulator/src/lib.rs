//! Runs the real driver, rules, A2A client and redb log in virtual time, on a disk, network and clock that fail, and
//! judges each promise by what the agents and the callers saw. A seed reproduces its run exactly.
//!
//! `TESTING.md` says what is simulated, and `docs/guarantees.md` what is assumed.

mod agent;
mod checks;
mod copy;
mod credentials;
mod dice;
mod disk;
pub mod fuzz;
mod gateway;
mod hosted;
mod network;
mod outage;
mod oversight;
mod process;
mod push;
mod replicas;
mod restore;
mod router;
mod scenario;
mod settle;
mod tally;
#[cfg(test)]
mod tests;
mod trip;
mod users;
mod world;

use std::fmt;

pub use self::{scenario::run, tally::Tally};

/// What came of a run.
#[derive(Debug, PartialEq)]
pub struct RunReport {
    /// The promises that were broken.
    pub breaches: Vec<Breach>,
    /// How often each fault and each way of recovering occurred.
    pub tally: Tally,
    /// A hash of every request, fault and record, and of when each came.
    pub digest: blake3::Hash,
}

/// A broken promise.
#[derive(Debug, PartialEq)]
pub struct Breach {
    /// Which one.
    pub promise: Promise,
    /// What was seen.
    pub what: String,
}

/// The engine's promises. Each has its checker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    WrittenFirst,
    NeverTwice,
    NothingDropped,
    Continuity,
    NeedToKnow,
    EveryConversationEnds,
    LogIsTheTruth,
    ChangesShow,
    SecretsStaySecret,
    PushOnlyPrompts,
    Hosting,
    ApprovedFirst,
    Gateway,
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.promise, self.what)
    }
}
