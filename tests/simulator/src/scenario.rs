//! A run: several lives of the process under faults, and then a time with no faults, in which all must come to rest.

use a2a_ledger::{Ledger, simulation::Flaw};
use tokio::task::JoinSet;

use crate::{
    Promise, RunReport,
    agent::FakeAgent,
    dice::Dice,
    gateway,
    hosted::{self, Hosting},
    network::NetworkFault,
    oversight::Oversight,
    process::Setup,
    replicas,
    settle::{self, in_time},
    users::{self, Party},
    world::{Env, Fate, Sim, World, sleep},
};

const AGENTS: [&str; 2] = ["flights", "hotels"];
/// One seed in this many has a policy or approvals.
pub const OVERSEEN_EVERY: u64 = 7;

/// Plays the run that `seed` stands for. With `verbose`, it prints every step.
pub fn run(seed: u64, verbose: bool) -> RunReport {
    play(seed, verbose).report()
}

/// Of every five seeds, one has replicas and one a hosted agent. Half of those with replicas have that too.
/// Two of every nine have a gateway, whatever else they have.
pub fn play(seed: u64, verbose: bool) -> Sim {
    play_flawed(seed, verbose, None)
}

pub fn play_flawed(seed: u64, verbose: bool, flaw: Option<Flaw>) -> Sim {
    let mut env = Env::new(seed, verbose);
    let agents = AGENTS.iter().enumerate().map(|(index, name)| FakeAgent::random(index, name, &mut env.dice)).collect();
    let parties = (0..env.dice.within(1..4)).map(|index| Party::random(index, &mut env.dice)).collect();
    choose_faults(&mut env);
    let answerer = env.dice.percent(25);
    let sim = Sim::new(World::new(env, agents, parties));
    if seed.is_multiple_of(OVERSEEN_EVERY) {
        let World { oversight, parties, agents, env, .. } = &mut *sim.world();
        *oversight = Oversight { flaw, ..Oversight::random(&mut env.dice) };
        agents.iter_mut().for_each(|agent| oversight.configure(agent));
        // Approving takes commands of its own.
        parties.iter_mut().for_each(|party| party.add_users(2, &mut env.dice));
    }
    sim.world().agents.iter().for_each(|it| {
        if verbose {
            println!(
                "{} is {:?}, streams {}, history {}, {:?}",
                it.name, it.sdk, it.streams, it.keeps_history, it.policy
            );
        }
    });
    if matches!(seed % 10, 4 | 8 | 9) {
        let hosting = Hosting::random(&mut sim.world().env.dice);
        sim.world().hosting = hosting;
    }
    if seed % 5 == 3 {
        // Replicas meet only within a conversation, so there is one, with many users.
        let World { parties, env, .. } = &mut *sim.world();
        parties.truncate(1);
        parties[0].add_users(3, &mut env.dice);
    }
    if seed % 9 < 2 {
        sim.world().add_callers();
    }
    match seed % 5 {
        3 => replicas::play(&sim, Setup { on_demand: false, answerer, retention: retention(&sim) }),
        _ => play_alone(&sim, answerer),
    }
    sim
}

/// Each life has its own, so that settings come and go.
fn retention(sim: &Sim) -> std::time::Duration {
    std::time::Duration::from_secs(sim.world().env.dice.one_of([0, 0, 0, 0, 2, 3600]))
}

/// One process at a time has the ledger, on its disk.
fn play_alone(sim: &Sim, answerer: bool) {
    let setup = || {
        let on_demand = sim.world().env.dice.percent(20);
        Setup { on_demand, answerer, retention: retention(sim) }
    };
    let crashes = sim.world().env.dice.within(0..5);
    for _ in 0..crashes {
        live_until_crash(sim, setup());
    }
    let setup = setup();
    let (faulty_time, outlasts) =
        sim.world().env.dice.one_of([(300, false), (2000, true), (5000, false), (10_000, true)]);
    sim.live(setup, async |ledger| {
        let users = start_callers(sim, ledger).join_all();
        let calm = async {
            sleep(faulty_time).await;
            // Some faults last long enough for the engine to give up on an agent that is down.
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
        settle::settle(sim, ledger, setup).await;
    });
}

fn start_callers(sim: &Sim, ledger: &Ledger) -> JoinSet<()> {
    let mut tasks = users::start(sim, ledger);
    hosted::start(sim, ledger, &mut tasks);
    gateway::start(sim, ledger, &mut tasks);
    tasks
}

/// Each run has only some kinds of fault, since all of them together would keep any one from going deep.
fn choose_faults(env: &mut Env) {
    env.network_faults = NetworkFault::ALL.into_iter().filter(|_| env.dice.percent(40)).map(|(kind, _)| kind).collect();
    env.network_fault_rate = env.dice.one_of([0, 5, 15, 15, 40]);
    for _ in 0..env.dice.one_of([0, 0, 1, 2]) {
        let at = env.dice.within(0..6000);
        let agent = env.dice.within(0..2) as usize;
        let forgets = env.dice.percent(60);
        let downtime = if env.dice.percent(25) { 50_000 } else { env.dice.spread(12) };
        env.after(at, agent, move |agent, env| agent.restart(downtime, forgets, env));
    }
    for _ in 0..env.dice.one_of([0, 0, 0, 1, 2]) {
        let at = env.dice.within(0..8000);
        let by = env.dice.spread(23) as i64;
        let forward = env.dice.percent(50);
        env.after(at, 0, move |_, env| {
            if env.has_faults() {
                env.count(if forward { "clock: set forward" } else { "clock: set back" });
                env.skew += if forward { by } else { -by };
                env.jumps.extend(forward.then_some(env.now));
            }
        });
    }
}

/// How one life of the process ends.
struct Crash {
    fate: Fate,
    /// After how many steps a fault strikes, and which. It may be a fault of the disk that the process survives.
    countdown: (u64, Fate),
    /// How long the process lives if no fault ends it sooner.
    span: u64,
    /// Whether it shuts down first.
    orderly: bool,
    backs_up: bool,
}

impl Crash {
    fn random(dice: &mut Dice) -> Self {
        let fate = dice.one_of([Fate::Kill, Fate::Kill, Fate::PowerLoss, Fate::PowerLoss, Fate::PowerLoss]);
        let first = dice.one_of([fate, fate, fate, fate, Fate::FailedSync, Fate::FullDisk]);
        let steps = if dice.percent(20) { dice.spread(6) } else { dice.within(0..300) };
        let span = dice.within(0..5000);
        Self { fate, countdown: (steps, first), span, orderly: dice.percent(30), backs_up: dice.percent(20) }
    }
}

/// A life that ends at a random step or time, followed by a while with no process. Some are cut back to a backup.
fn live_until_crash(sim: &Sim, setup: Setup) {
    let Crash { fate, countdown, span, orderly, backs_up } = Crash::random(&mut sim.world().env.dice);
    // The steps of a life with a backup are counted from the backup, so that the process gets that far.
    sim.world().env.countdown = (!backs_up).then_some(countdown);
    {
        let World { oversight, env, .. } = &mut *sim.world();
        oversight.omits_policy = oversight.has_policy && oversight.is_policy_known && env.dice.percent(40);
    }
    let mut backup = None;
    sim.live(setup, async |ledger: &Ledger| {
        if backs_up {
            sim.world().queue_up_turns(span);
        }
        let mut tasks = start_callers(sim, ledger);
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
            sim.world().env.countdown = Some(countdown);
            let _latecomers = sim.use_up_message_ids(ledger);
            sleep(span).await;
        }
        if orderly {
            sim.world().env.may_fail_calls = true;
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
    pub fn report(&self) -> RunReport {
        let world = &mut *self.world();
        let breaches = std::mem::take(&mut world.breaches);
        let tally = std::mem::take(&mut world.env.tally);
        RunReport { breaches, tally, digest: world.env.digest.finalize() }
    }
}
