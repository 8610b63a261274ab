//! A run in which two or three replicas share one database. They take turns on the one thread, as processes do on
//! one core, and each command goes to whichever replica the dice choose.

mod conditions;
mod database;
mod replica;
mod tables;

use std::{pin::pin, sync::Arc, time::Duration};

pub use self::{
    conditions::{Connection, LEASE},
    database::Database,
    replica::Replica,
};
use crate::{
    Promise,
    process::Setup,
    settle::{PATIENCE, settle},
    users::Roaming,
    world::{Fate, Sim, World},
};

struct Cluster<'a> {
    sim: &'a Sim,
    setup: Setup,
    machines: Vec<Machine>,
    /// The percentage of turns in which a replica is killed, stalls or shuts down, if it does enough in that turn.
    process_fault_rate: u64,
    commit_fault_rate: u64,
}

#[derive(Default)]
struct Machine {
    replica: Option<Replica>,
    /// When its next replica starts, if it has none.
    restart_at: u64,
}

pub fn play(sim: &Sim, setup: Setup) {
    let mut cluster = Cluster::new(sim, setup);
    let mut users = Roaming::all(sim);
    let faulty_time = sim.world().env.dice.one_of([2000, 5000, 10_000, 20_000]);
    while sim.world().env.has_faults() || !users.is_empty() || !cluster.machines[0].is_serving() {
        let desks = Vec::from_iter(cluster.machines.iter().flat_map(|it| &it.replica).map(Replica::desk));
        users.retain_mut(|user| user.go_on(sim, &desks));
        drop(desks);
        cluster.give_turns(0);
        let world = &mut *sim.world();
        if world.env.has_faults() && world.env.now >= faulty_time {
            world.heal();
        }
        if Duration::from_millis(world.env.now) > PATIENCE {
            return world.breach(Promise::NothingDropped, "a user's call never returned");
        }
    }
    let mut first = cluster.machines[0].replica.take().expect("it is serving");
    let ledger = first.desk().ledger;
    let mut settling = pin!(settle(sim, &ledger, setup));
    while first.run(200, &mut settling).is_none() {
        cluster.give_turns(1);
    }
}

impl World {
    pub fn add_database(&mut self) {
        self.database = Some(Arc::new(Database::new(Duration::from_millis(LEASE))));
    }
}

impl Machine {
    fn is_serving(&self) -> bool {
        self.replica.as_ref().is_some_and(|replica| replica.leaving.is_none())
    }
}

impl<'a> Cluster<'a> {
    fn new(sim: &'a Sim, setup: Setup) -> Self {
        let world = &mut *sim.world();
        world.add_database();
        let dice = &mut world.env.dice;
        Self {
            sim,
            setup,
            machines: (0..dice.within(2..4)).map(|_| Machine::default()).collect(),
            process_fault_rate: dice.one_of([0, 10, 20, 30]),
            commit_fault_rate: dice.one_of([0, 0, 3, 10]),
        }
    }

    /// Gives a turn to each machine from `first` on. Time passes even if none of them can run.
    fn give_turns(&mut self, first: usize) {
        let before = self.sim.world().env.now;
        (first..self.machines.len()).for_each(|index| self.give_turn(index));
        let world = &mut *self.sim.world();
        let wait = if world.env.now == before { 10 } else { 0 };
        world.advance_to(world.env.now + wait);
    }

    fn give_turn(&mut self, index: usize) {
        let Self { sim, setup, .. } = *self;
        let machine = &mut self.machines[index];
        let now = sim.world().env.now;
        if machine.replica.is_none() && now >= machine.restart_at {
            machine.replica = Replica::start(sim, setup, self.commit_fault_rate);
        }
        let Some(replica) = machine.replica.as_mut().filter(|replica| now >= replica.stalled_until) else { return };
        let span = {
            let env = &mut sim.world().env;
            let is_fatal = env.dice.percent(self.process_fault_rate);
            let fate = if is_fatal { env.dice.one_of([Fate::Kill, Fate::Stall, Fate::Stall]) } else { Fate::Preempted };
            let steps = env.dice.within(0..6);
            env.countdown = env.has_faults().then_some((steps, fate));
            env.running = index;
            if env.has_faults() { 1 + env.dice.spread(6) } else { env.dice.within(20..200) }
        };
        replica.take_turn(span);

        let mut world = sim.world();
        let env = &mut world.env;
        env.countdown = None;
        let has_left = replica.leaving.as_ref().is_some_and(|shutdown| shutdown.is_finished());
        if has_left || matches!(env.struck, Some(Fate::Kill | Fate::Stall)) {
            env.recovered_at = env.recovered_at.max(env.now);
        }
        match env.struck {
            Some(Fate::Kill) => env.count("replicas: one is killed"),
            _ if has_left => env.count("replicas: one shuts down"),
            Some(Fate::Stall) if env.dice.percent(20) => {
                env.may_fail_calls = true;
                return replica.shut_down();
            }
            Some(Fate::Stall) => {
                let stall = env.dice.within(0..3 * LEASE);
                replica.stalled_until = env.now + stall;
                env.recovered_at = env.recovered_at.max(replica.stalled_until + LEASE);
                if stall > LEASE {
                    env.count("replicas: one stalls past its lease");
                    replica.connection.has_lapsed = true;
                }
                return;
            }
            _ => return,
        }
        let stays_away = index > 0 && env.dice.percent(20);
        machine.restart_at = if stays_away { u64::MAX } else { env.now + env.dice.spread(13) };
        drop(world);
        machine.replica = None;
    }
}
