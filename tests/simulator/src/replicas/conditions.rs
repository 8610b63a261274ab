//! What goes wrong between a replica and the database that the replicas share.

use std::time::Duration;

use super::database::{CommitResult, Conditions, Contention};
use crate::world::Sim;

/// How long a silent replica keeps its leases, in milliseconds.
pub const LEASE: u64 = 3000;

/// How the replica that is running stands with the database.
#[derive(Default)]
pub struct Connection {
    /// The percentage of its commits that go wrong.
    pub fault_rate: u64,
    pub cut_off_until: u64,
    /// It has stalled for longer than its lease, and has committed nothing since.
    pub has_lapsed: bool,
}

impl Conditions for Sim {
    fn now(&self) -> Duration {
        Duration::from_millis(self.world().env.now)
    }

    fn is_reachable(&self) -> bool {
        let env = &self.world().env;
        !env.is_dead() && (env.now >= env.connection.cut_off_until || !env.has_faults())
    }

    fn commit(&self) -> CommitResult {
        let env = &mut self.world().env;
        if !env.step() {
            return CommitResult::Lost;
        }
        env.connection.has_lapsed = false;
        if !env.step() {
            return CommitResult::ReplyLost;
        }
        if !env.has_faults() || !env.dice.percent(env.connection.fault_rate) {
            return CommitResult::Landed;
        }
        let (result, name) = env.dice.one_of([
            (CommitResult::Repeated, "database: transaction repeated"),
            (CommitResult::Lost, "database: commit lost"),
            (CommitResult::ReplyLost, "database: commit's reply lost"),
        ]);
        env.count(name);
        if result != CommitResult::Repeated {
            env.may_fail_calls = true;
            env.connection.cut_off_until = env.now + env.dice.spread(13);
            env.recovered_at = env.recovered_at.max(env.connection.cut_off_until + LEASE);
        }
        result
    }

    fn news_delay(&self) -> Duration {
        let env = &mut self.world().env;
        Duration::from_millis(if env.has_faults() { env.dice.one_of([1, 20, 250, 250]) } else { 250 })
    }

    fn note(&self, contention: Contention) {
        self.world().env.count(match contention {
            Contention::Conflict => "replicas: a commit meets a conflict",
            Contention::Takeover => "replicas: a lapsed lease is taken over",
            Contention::Seizure => "replicas: a live lease is seized for a secret",
        });
    }
}
