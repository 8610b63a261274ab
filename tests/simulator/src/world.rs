//! Everything that outlives a crash: the disk, the agents, the users, the time, and what each of them has seen.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    ops::RangeInclusive,
    sync::{Arc, Mutex, MutexGuard, TryLockError},
    time::Duration,
};

use a2a_ledger::{Timestamp, audit::Checkpoint, record::Record};
use tokio::{
    sync::{Notify, mpsc},
    time::{Instant, timeout},
};

use crate::{
    Breach, Promise, Tally,
    agent::{FakeAgent, access::Demand, notify::Notification},
    dice::Dice,
    disk::SimulatedDisk,
    gateway::Caller,
    hosted::Hosting,
    network::{NetworkFault, Sent},
    oversight::Oversight,
    replicas::{Connection, Database},
    users::Party,
};

/// The wall clock at the start of a run: 2026-03-01.
const EPOCH: u64 = 1_772_323_200_000;

/// A handle to the world. Its lock must not be held while the engine is called, since the engine calls back.
#[derive(Clone)]
pub struct Sim(Arc<Mutex<World>>);

pub struct World {
    pub env: Env,
    pub disk: SimulatedDisk,
    /// Where the log is, if replicas share it. The keys are on the disk even then.
    pub database: Option<Arc<Database>>,
    pub agents: Vec<FakeAgent>,
    pub parties: Vec<Party>,
    pub hosting: Hosting,
    /// With none, there is no gateway.
    pub callers: Vec<Caller>,
    pub oversight: Oversight,
    /// Every message whose bytes left the process, in order.
    pub sent: Vec<Sent>,
    /// Every record that the subscriber was shown.
    pub published: Vec<Record>,
    /// The streams that a subscriber was told to forget.
    pub told_erased: BTreeSet<u64>,
    pub checkpoints: Vec<Checkpoint>,
    pub breaches: Vec<Breach>,
}

type Action = Box<dyn FnOnce(&mut FakeAgent, &mut Env) + Send>;

/// Time, chance and the faults in force.
pub struct Env {
    pub dice: Dice,
    pub tally: Tally,
    /// Milliseconds since the run began. No jump of the wall clock affects it.
    pub now: u64,
    /// How far the process's wall clock is ahead.
    pub skew: i64,
    /// When the wall clock was set forward.
    pub jumps: Vec<u64>,
    /// The network's faults in this run.
    pub network_faults: Vec<NetworkFault>,
    /// The percentage of requests that they strike.
    pub network_fault_rate: u64,
    /// When the faults stopped.
    pub healed_at: Option<u64>,
    /// When the ledger last came back from a crash or a halt.
    pub recovered_at: u64,
    /// After how many more steps the process meets its fate.
    pub countdown: Option<(u64, Fate)>,
    /// The fate that the running process has met.
    pub struck: Option<Fate>,
    /// Whether the running process has been given cause to fail a call.
    pub may_fail_calls: bool,
    /// Whether the ledger has been copied or restored, or has lost power, which it cannot tell from a snapshot.
    pub may_be_copy: bool,
    /// Signalled when a fate strikes.
    pub alarm: Arc<Notify>,
    /// Which replica is running.
    pub running: usize,
    /// Every key, token and answer to an authorization request, with the one agent that may be given it, if just one may.
    pub secrets: BTreeMap<String, Option<&'static str>>,
    /// Where each process takes push notifications.
    pub receivers: Vec<mpsc::UnboundedSender<Notification>>,
    pub connection: Connection,
    pub digest: blake3::Hasher,
    pub verbose: bool,
    agenda: BTreeMap<(u64, u64), (usize, Action)>,
    scheduled: u64,
    agenda_changed: Arc<Notify>,
    /// While a process lives: an instant of its runtime, and the time then.
    pub origin: Option<(Instant, u64)>,
}

/// How a process's life is cut short.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// The process dies, and the system still has what it wrote.
    Kill,
    /// What was not synced is lost, kept or torn.
    PowerLoss,
    /// The next sync fails, and the system forgets that some pages still had to be written.
    FailedSync,
    /// No write that needs a new block succeeds.
    FullDisk,
    /// A replica is frozen for seconds.
    Stall,
    /// A replica is frozen while the others have a turn.
    Preempted,
}

impl Env {
    pub fn new(seed: u64, verbose: bool) -> Self {
        Self {
            dice: Dice::new(seed),
            tally: Tally::default(),
            now: 0,
            skew: 0,
            jumps: Vec::new(),
            network_faults: Vec::new(),
            network_fault_rate: 0,
            healed_at: None,
            recovered_at: 0,
            countdown: None,
            struck: None,
            may_fail_calls: false,
            may_be_copy: false,
            alarm: Arc::default(),
            running: 0,
            secrets: BTreeMap::new(),
            receivers: Vec::new(),
            connection: Connection::default(),
            digest: blake3::Hasher::new(),
            verbose,
            agenda: BTreeMap::new(),
            scheduled: 0,
            agenda_changed: Arc::default(),
            origin: None,
        }
    }

    /// The true time, which agents have.
    pub fn true_time(&self) -> Timestamp {
        Timestamp::from_millis(EPOCH + self.now)
    }

    /// The time that the process believes.
    pub fn wall(&self) -> Timestamp {
        Timestamp::from_millis((EPOCH + self.now).saturating_add_signed(self.skew))
    }

    pub fn has_faults(&self) -> bool {
        self.healed_at.is_none()
    }

    /// Whether the wall clock was set forward in this time.
    pub fn has_jumped(&self, time: RangeInclusive<u64>) -> bool {
        self.jumps.iter().any(|at| time.contains(at))
    }

    /// What the engine should make of a text from an agent.
    pub fn conceal(&self, text: String) -> String {
        self.secrets.keys().fold(text, |text, secret| text.replace(secret, "[concealed]"))
    }

    pub fn is_dead(&self) -> bool {
        matches!(self.struck, Some(Fate::Kill | Fate::PowerLoss))
    }

    /// Counts one write, sync or network step, before it is taken. Says whether the process lives to take it.
    pub fn step(&mut self) -> bool {
        match &mut self.countdown {
            Some((0, fate)) => {
                self.struck = Some(*fate);
                self.may_fail_calls |= !matches!(fate, Fate::Stall | Fate::Preempted);
                self.countdown = None;
                self.alarm.notify_one();
            }
            Some((steps, _)) => *steps -= 1,
            None => {}
        }
        !self.is_dead()
    }

    /// Notes that a fault or a path has occurred.
    pub fn count(&mut self, what: &'static str) {
        self.tally.count(what);
        self.digest.update(what.as_bytes()).update(&self.now.to_be_bytes());
        self.trace(format_args!("* {what}"));
    }

    pub fn trace(&self, line: fmt::Arguments) {
        if self.verbose {
            println!("{:>7} [{}] {line}", self.now, self.running);
        }
    }

    fn time_to_next_action(&self) -> Option<u64> {
        self.agenda.keys().next().map(|(due, _)| due - self.now)
    }

    /// Has something happen at an agent later, whether or not the process is then alive.
    pub fn after(&mut self, delay: u64, agent: usize, action: impl FnOnce(&mut FakeAgent, &mut Env) + Send + 'static) {
        self.scheduled += 1;
        self.agenda.insert((self.now + delay, self.scheduled), (agent, Box::new(action)));
        self.agenda_changed.notify_one();
    }
}

impl World {
    pub fn new(mut env: Env, agents: Vec<FakeAgent>, parties: Vec<Party>) -> Self {
        let guarded = agents.iter().filter(|agent| agent.access.demand != Demand::Nothing);
        env.secrets.extend(guarded.map(|agent| (agent.access.key.clone(), Some(agent.name))));
        Self {
            env,
            disk: SimulatedDisk::default(),
            database: None,
            agents,
            parties,
            hosting: Hosting::default(),
            callers: Vec::new(),
            oversight: Oversight::default(),
            sent: Vec::new(),
            published: Vec::new(),
            told_erased: BTreeSet::new(),
            checkpoints: Vec::new(),
            breaches: Vec::new(),
        }
    }

    /// Moves the time on, and does all that falls due.
    pub fn advance_to(&mut self, time: u64) {
        while let Some(next) = self.env.agenda.first_entry().filter(|next| next.key().0 <= time) {
            let ((due, _), (agent, action)) = next.remove_entry();
            self.env.now = due;
            action(&mut self.agents[agent], &mut self.env);
        }
        self.env.now = time;
    }

    pub fn breach(&mut self, promise: Promise, what: impl Into<String>) {
        let breach = Breach { promise, what: what.into() };
        self.env.trace(format_args!("BREACH {breach}"));
        self.breaches.push(breach);
    }
}

impl Sim {
    pub fn new(world: World) -> Self {
        Self(Arc::new(Mutex::new(world)))
    }

    /// The world, brought up to the running process's time.
    pub fn world(&self) -> MutexGuard<'_, World> {
        let mut world = self.world_as_is();
        if let Some((instant, then)) = world.env.origin {
            world.advance_to(then + instant.elapsed().as_millis() as u64);
        }
        world
    }

    /// The world without moving its time on, for callers such as the disk that do not look at the time.
    pub fn world_as_is(&self) -> MutexGuard<'_, World> {
        // A run has one thread, so waiting here could only hang.
        self.0.try_lock().unwrap_or_else(|error| match error {
            TryLockError::Poisoned(poisoned) => poisoned.into_inner(),
            TryLockError::WouldBlock => panic!("the world is asked for by code that already has it"),
        })
    }

    /// Runs a process in virtual time. When `main` ends, so does every task that it started, where it stands.
    pub fn run_process<T>(&self, main: impl Future<Output = T>) -> T {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        runtime.expect("a runtime needs nothing that can fail").block_on(async {
            {
                let env = &mut self.world().env;
                env.origin = Some((Instant::now(), env.now));
                env.alarm = Arc::default();
                env.struck = None;
                env.recovered_at = env.now;
                env.may_fail_calls = false;
            }
            tokio::spawn(self.clone().run_agenda());
            let result = main.await;
            let env = &mut self.world().env;
            env.origin = None;
            env.countdown = None;
            // Destructors must not reach the disk, as they would not in a crash.
            env.struck = env.struck.filter(|fate| *fate == Fate::PowerLoss).or(Some(Fate::Kill));
            result
        })
    }

    /// Does what falls due at the agents, for as long as it is polled.
    pub async fn run_agenda(self) {
        loop {
            let changed = self.world().env.agenda_changed.clone();
            let wait = self.world().env.time_to_next_action();
            match wait {
                Some(wait) => drop(timeout(Duration::from_millis(wait), changed.notified()).await),
                None => changed.notified().await,
            }
        }
    }
}

impl fmt::Debug for Sim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Sim")
    }
}

pub async fn sleep(millis: u64) {
    if millis > 0 {
        tokio::time::sleep(Duration::from_millis(millis)).await;
    }
}
