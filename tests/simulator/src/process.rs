//! One life of the process that embeds the ledger.

use std::{sync::Arc, time::Duration};

use a2a_ledger::{Agent, Ask, Error, Ledger, LogError, Part, simulation::simulate};
use log::simulation::{Entropy, Simulated, Storage, open_simulated};
use projections::{Event, Input, WithInputs};

use crate::{
    Promise,
    agent::{FakeAgent, RULED_QUESTIONS},
    checks, credentials,
    replicas::Database,
    world::{Fate, Sim, World, sleep},
};

/// Where a process keeps its ledger: on the disk, or in a database that replicas share, with the keys on the disk.
#[derive(Debug)]
struct Volume {
    sim: Sim,
    database: Option<Arc<Database>>,
    /// A small journal makes a short run fill it.
    journal_sectors: u32,
}

impl Simulated for Volume {
    fn open(&self, entropy: &mut Entropy) -> Result<Storage, LogError> {
        match &self.database {
            Some(database) => database.open(&self.sim, Arc::new(self.sim.clone()), entropy),
            None => open_simulated(Arc::new(self.sim.clone()), self.journal_sectors, entropy),
        }
    }
}

/// How long one call to an agent may take.
pub const TIMEOUT: Duration = Duration::from_secs(2);

/// The settings that can differ from one life to the next.
#[derive(Clone, Copy, Default)]
pub struct Setup {
    pub on_demand: bool,
    pub answerer: bool,
    pub retention: Duration,
}

impl Sim {
    /// Opens the ledger and runs `program` on it, until that ends or the process dies.
    pub fn live<T>(&self, setup: Setup, program: impl AsyncFnOnce(&Ledger) -> T) -> Option<T> {
        // It is dropped only once the process is dead, since that would begin an orderly shutdown.
        let mut opened = None;
        let result = self.run_process(async {
            let alarm = self.world().env.alarm.clone();
            let death = async {
                while !self.world().env.is_dead() {
                    alarm.notified().await;
                }
            };
            let life = async { Some(program(opened.insert(self.open(setup).await?)).await) };
            tokio::select! {
                biased;
                () = death => None,
                result = life => result,
            }
        });
        drop(opened);
        let World { env, disk, .. } = &mut *self.world_as_is();
        if env.struck == Some(Fate::PowerLoss) {
            env.count("process: lost power");
            disk.lose_power(env);
            env.may_be_copy = true;
        }
        result
    }

    pub fn settings_for(&self, agent: &FakeAgent) -> Agent {
        let policy = &agent.policy;
        let settings = Agent::new(format!("http://{}/", agent.name))
            .timeout(TIMEOUT)
            .max_in_flight(agent.max_in_flight)
            .on_doubt(policy.on_doubt)
            .approval(policy.approval)
            .approvers(policy.approvers)
            .settle(policy.settle)
            .summary(policy.summary)
            .cancel_timeout(policy.cancel_timeout)
            .context_id(policy.context_id)
            .context_scope(policy.context_scope);
        let settings = policy.attempts.into_iter().fold(settings, Agent::attempts);
        let settings = if agent.pushes { settings.push_url("http://ledger/push") } else { settings };
        let settings = credentials::for_agent(self, agent).into_iter().fold(settings, Agent::credentials);
        policy.context_ttl.into_iter().fold(settings, Agent::context_ttl)
    }

    pub async fn open(&self, setup: Setup) -> Option<Ledger> {
        let mut builder = self.oversee(Ledger::builder("simulated").retain_at_least(setup.retention));
        for agent in &self.world().agents {
            builder = builder.agent(agent.name, self.settings_for(agent));
        }
        for (question, fact) in RULED_QUESTIONS {
            builder = builder.answer([question], fact);
        }
        if setup.on_demand {
            builder = builder.on_demand();
        }
        if setup.answerer {
            let sim = self.clone();
            builder = builder.answerer(move |ask| sim.clone().advise(ask));
        }
        if self.world().disk.has_journal() {
            self.world().env.count("log: journal left by a crash");
        }
        // Not always, since a reader syncs the journal, and would hide a writer that relied on that.
        let database = self.world().database.clone();
        if database.is_none() && self.world().env.dice.percent(50) {
            checks::before_opening(self);
        }
        let sim = self.clone();
        let seed = self.world().env.dice.within(0..u64::MAX);
        let clock = Arc::new(move || sim.world().env.wall());
        let storage = Arc::new(Volume { sim: self.clone(), database, journal_sectors: 8 << (seed % 6) });
        let flaw = self.world().oversight.flaw;
        match simulate(builder, storage, Arc::new(self.clone()), clock, seed, flaw).open().await {
            Ok(ledger) => {
                self.world().oversight.is_policy_known = true;
                checks::after_opening(self, &ledger.reader());
                tokio::spawn(self.clone().subscribe(ledger.clone()));
                tokio::spawn(self.clone().receive_notifications(ledger.clone()));
                Some(ledger)
            }
            Err(error) => {
                self.world().env.count("process: died while opening");
                self.world().judge_error(&error);
                None
            }
        }
    }

    /// An answerer that passes on the sensitive fact if it is offered, and is slow enough for its release to change.
    async fn advise(self, ask: Ask) -> Option<Part> {
        checks::before_advising(&self, &ask);
        let delay = self.world().env.dice.spread(9);
        let knows = self.world().env.dice.percent(40);
        sleep(delay).await;
        knows.then(|| Part::text(format!("As far as I know: {}", ask.fact("passport").unwrap_or_default())))
    }

    /// Follows the log from where the last life's subscriber stopped.
    async fn subscribe(self, ledger: Ledger) {
        let mut records = ledger.events(self.world().published.last().map_or(0, |record| record.position));
        while let Some(Ok(record)) = records.next().await {
            if let [Event::Erased { .. }] = record.events[..] {
                self.world().told_erased.insert(record.stream);
                continue;
            }
            let is_restore = matches!(record.inputs()[0], Input::Restored { .. });
            if is_restore && !self.world().env.may_be_copy {
                self.world().breach(Promise::NothingDropped, "a plain restart was taken for a restore");
            }
            let World { env, published, database, agents, .. } = &mut *self.world();
            // Each replica has a subscriber, and the first to be shown a record notes it.
            if database.is_some() && published.contains(&record) {
                continue;
            }
            env.trace(format_args!("## {}/{} {:?}", record.stream, record.seq, record.events));
            env.tally.count_paths(&record, agents);
            env.digest.update(&record.time.as_millis().to_be_bytes()).update(&record.stream.to_be_bytes());
            published.push(record);
        }
    }
}

impl World {
    /// A call may fail only for a cause that the simulator gave it.
    pub fn judge_error(&mut self, error: &Error) {
        self.env.trace(format_args!("   error: {error}"));
        if let Err(what) = checks::has_no_secret(self, &format!("{error} {error:?}")) {
            self.breach(Promise::SecretsStaySecret, format!("an error {what}"));
        }
        let excused = match error {
            Error::Refused(_) | Error::Agent { .. } => true,
            Error::Log(LogError::Erased) => self.parties.iter().any(|party| party.erasing),
            Error::Log(LogError::Halted(_) | LogError::Io { .. } | LogError::Unreachable(_) | LogError::Closed)
            | Error::Stopped => self.env.may_fail_calls,
            _ => false,
        };
        if !excused {
            self.breach(Promise::NothingDropped, format!("a call failed for no cause: {error}"));
        }
    }
}
