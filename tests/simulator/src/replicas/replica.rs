//! One replica's process. It has a runtime of its own, so it is frozen whenever it is not given a turn.

use std::{future::pending, mem::swap, sync::Arc, time::Duration};

use a2a_ledger::Ledger;
use axum::Router;
use tokio::{
    runtime::{Builder, Runtime},
    task::JoinHandle,
    time::{Instant, advance},
};

use super::Connection;
use crate::{
    gateway, hosted,
    process::Setup,
    users::Desk,
    world::{Fate, Sim, sleep},
};

pub struct Replica {
    sim: Sim,
    runtime: Runtime,
    /// None until it is open.
    ledger: Option<Ledger>,
    host: Option<Router>,
    gateway: Option<Router>,
    pub connection: Connection,
    /// The time that its runtime's clock shows.
    ran_until: u64,
    pub stalled_until: u64,
    /// Its shutdown, once that has begun.
    pub leaving: Option<JoinHandle<()>>,
}

impl Replica {
    /// None if it could not open the ledger.
    pub fn start(sim: &Sim, setup: Setup, fault_rate: u64) -> Option<Self> {
        // With this interval a turn can end after any poll of a task, such as between a decision and its commit.
        let runtime = Builder::new_current_thread().enable_time().start_paused(true).event_interval(1).build();
        let mut replica = Self {
            sim: sim.clone(),
            runtime: runtime.expect("a runtime needs nothing that can fail"),
            ledger: None,
            host: None,
            gateway: None,
            connection: Connection { fault_rate, ..Connection::default() },
            ran_until: sim.world().env.now,
            stalled_until: 0,
            leaving: None,
        };
        let ledger = replica.run(1, sim.open(setup)).flatten()?;
        let entered = replica.runtime.enter();
        replica.host = hosted::serve(sim, &ledger);
        replica.gateway = gateway::serve(sim, &ledger);
        drop(entered);
        replica.ledger = Some(ledger);
        Some(replica)
    }

    /// Runs it for `span`, or until a fate strikes or `work` ends. Its clock first jumps over the time that it missed.
    pub fn run<T>(&mut self, span: u64, work: impl Future<Output = T>) -> Option<T> {
        let Self { sim, runtime, connection, ran_until, .. } = self;
        let result = runtime.block_on(async {
            let missed = Duration::from_millis(sim.world().env.now - *ran_until);
            let alarm = Arc::default();
            {
                let env = &mut sim.world().env;
                env.origin = Some((Instant::now() + missed, env.now));
                env.alarm = Arc::clone(&alarm);
                env.struck = None;
                swap(&mut env.connection, connection);
            }
            let turn = async {
                advance(missed).await;
                tokio::select! {
                    biased;
                    result = work => Some(result),
                    () = sim.clone().run_agenda() => None,
                    () = sleep(span) => None,
                }
            };
            let result = tokio::select! {
                biased;
                () = alarm.notified() => None,
                result = turn => result,
            };
            let env = &mut sim.world().env;
            env.origin = None;
            swap(&mut env.connection, connection);
            result
        });
        *ran_until = sim.world().env.now;
        result
    }

    pub fn take_turn(&mut self, span: u64) {
        self.run(span, pending::<()>());
    }

    pub fn desk(&self) -> Desk {
        let ledger = self.ledger.clone().expect("it has started");
        Desk { runtime: self.runtime.handle().clone(), ledger, host: self.host.clone(), gateway: self.gateway.clone() }
    }

    pub fn shut_down(&mut self) {
        let Desk { runtime, ledger, .. } = self.desk();
        self.leaving.get_or_insert_with(|| runtime.spawn(async move { ledger.shutdown().await }));
    }
}

/// Destructors must not reach the database, as they would not in a crash.
impl Drop for Replica {
    fn drop(&mut self) {
        self.sim.world_as_is().env.struck = Some(Fate::Kill);
    }
}
