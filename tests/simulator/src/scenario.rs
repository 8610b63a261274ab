//! A run: a storm of faults over several lives of the process, and then calm.

use a2a_ledger::Ledger;
use tokio::task::JoinSet;

use crate::{
    Promise, Report,
    agent::Agent,
    network::Mishap,
    process::Mode,
    settle::{self, in_time},
    users::{self, Party},
    world::{Env, Fate, Sim, World, sleep},
};

const AGENTS: [&str; 2] = ["flights", "hotels"];

/// Plays the run that `seed` stands for. With `verbose`, it prints every step.
pub fn run(seed: u64, verbose: bool) -> Report {
    play(seed, verbose).report()
}

pub fn play(seed: u64, verbose: bool) -> Sim {
    let mut env = Env::new(seed, verbose);
    let agents = AGENTS.iter().enumerate().map(|(index, name)| Agent::random(index, name, &mut env.dice)).collect();
    let parties = (0..env.dice.within(1..4)).map(|index| Party::random(index, &mut env.dice)).collect();
    brew_storm(&mut env);
    let (crashes, answerer) = (env.dice.within(0..5), env.dice.percent(25));
    let sim = Sim::new(World::new(env, agents, parties));
    sim.world().agents.iter().for_each(|it| {
        if verbose {
            println!(
                "{} is {:?}, streams {}, history {}, {:?}",
                it.name, it.sdk, it.streams, it.keeps_history, it.policy
            );
        }
    });
    let mode = || Mode { on_demand: sim.world().env.dice.percent(20), answerer };
    for _ in 0..crashes {
        doomed_life(&sim, mode());
    }
    let mode = mode();
    let (storm, outlasts) = sim.world().env.dice.one_of([(300, false), (2000, true), (5000, false), (10_000, true)]);
    sim.live(mode, async |ledger| {
        let users = users::start(&sim, ledger).join_all();
        let calm = async {
            sleep(storm).await;
            // Some storms last long enough for the engine to give up on an agent that is down.
            let outage = |world: &World| world.agents.iter().any(|agent| agent.is_down(&world.env));
            while outlasts && outage(&sim.world()) {
                sleep(5000).await;
            }
            sim.world().heal();
        };
        let outages = async {
            if sim.world().env.dice.percent(25) {
                sim.disrupt_storage(ledger).await;
            }
        };
        if in_time(async { tokio::join!(biased; users, calm, outages) }).await.is_none() {
            sim.world().breach(Promise::NothingDropped, "a user's call never returned");
        }
        settle::settle(&sim, ledger, mode).await;
    });
    sim
}

/// Each run has only some kinds of fault, since all of them together would keep any one from going deep.
fn brew_storm(env: &mut Env) {
    let kinds = Mishap::ALL.into_iter().filter(|_| env.dice.percent(40)).map(|(kind, _)| kind).collect();
    env.mishaps = (kinds, env.dice.one_of([0, 5, 15, 15, 40]));
    for _ in 0..env.dice.one_of([0, 0, 1, 2]) {
        let (at, agent, forgets) = (env.dice.within(0..6000), env.dice.within(0..2) as usize, env.dice.percent(60));
        let downtime = if env.dice.percent(25) { 50_000 } else { env.dice.spread(12) };
        env.after(at, agent, move |agent, env| agent.restart(downtime, forgets, env));
    }
    for _ in 0..env.dice.one_of([0, 0, 0, 1, 2]) {
        let (at, by, forward) = (env.dice.within(0..8000), env.dice.spread(23) as i64, env.dice.percent(50));
        env.after(at, 0, move |_, env| {
            if env.is_stormy() {
                env.count(if forward { "clock: set forward" } else { "clock: set back" });
                env.skew += if forward { by } else { -by };
                env.jumps.extend(forward.then_some(env.now));
            }
        });
    }
}

/// A life that ends at a random step or time, followed by a while with no process. Some are cut back to a backup.
fn doomed_life(sim: &Sim, mode: Mode) {
    let (fate, mut fuse, span, orderly, backs_up) = {
        let env = &mut sim.world().env;
        let fate = env.dice.one_of([Fate::Kill, Fate::Kill, Fate::PowerLoss, Fate::PowerLoss, Fate::PowerLoss]);
        let first = env.dice.one_of([fate, fate, fate, fate, Fate::FailedSync, Fate::FullDisk]);
        let steps = if env.dice.percent(20) { env.dice.spread(6) } else { env.dice.within(0..300) };
        (fate, Some((steps, first)), env.dice.within(0..5000), env.dice.percent(30), env.dice.percent(20))
    };
    // The steps of a life with a backup are counted from there, so that it gets that far.
    sim.world().env.fuse = fuse.take_if(|_| !backs_up);
    let mut backup = None;
    sim.live(mode, async |ledger: &Ledger| {
        if backs_up {
            sim.world().queue_up_turns(span);
        }
        let mut tasks: JoinSet<()> = users::start(sim, ledger);
        let recovering = ledger.clone();
        tasks.spawn(async move { drop(recovering.recover().await) });
        sleep(span).await;
        if let Ok(checkpoint) = ledger.reader().checkpoint() {
            sim.world().checkpoints.push(checkpoint);
        }
        if backs_up {
            // A user would repeat a command that the restore had lost, and that is sent again by design. So the users
            // stop here, and what they have asked for is given time to reach the log.
            drop(tasks);
            sleep(1).await;
            backup = sim.back_up(ledger);
            sim.world().env.fuse = fuse;
            let _latecomers = sim.send_in_vain(ledger);
            sleep(span).await;
        }
        if orderly {
            sim.world().env.excused = true;
            match in_time(ledger.shutdown()).await {
                Some(()) => sim.world().env.count("process: shut down"),
                None => sim.world().breach(Promise::NothingDropped, "shutting down never ended"),
            }
        }
        sim.world().env.struck = Some(fate);
    });
    backup.into_iter().for_each(|backup| sim.restore(backup));
    let world = &mut *sim.world();
    if world.env.struck == Some(Fate::Kill) {
        world.env.count("process: killed");
    }
    world.parties.iter_mut().filter(|_| world.env.dice.percent(8)).for_each(Party::walk_away);
    let back = world.env.now + world.env.dice.spread(13);
    world.advance_to(back);
}

impl World {
    pub fn heal(&mut self) {
        self.env.trace(format_args!("* the faults stop"));
        self.env.healed_at = Some(self.env.now);
    }
}

impl Sim {
    pub fn report(&self) -> Report {
        let world = &mut *self.world();
        let (breaches, tally) = (std::mem::take(&mut world.breaches), std::mem::take(&mut world.env.tally));
        Report { breaches, tally, digest: world.env.digest.finalize() }
    }
}
