//! A ledger's settings.

use std::{fmt, path::PathBuf, sync::Arc, time::Duration};

use log::{self, Log};
use projections::{AgentName, AnswerRule, Budget, FactName, Policy, typed};
use wire::{Agent, Transport};

use super::{Ledger, ledger::LedgerInner};
use crate::{
    check,
    checkpoints::{Checkpoints, Publisher},
    error::{Error, Result},
    runtime::{
        Engine, Retention, Upkeep, World,
        answerer::{Advisor, Answerer},
        links::{self, LinkFactory, LinkTable, Links},
        policy::SendPolicy,
    },
};

/// The settings of a [`Ledger`] that is yet to be opened.
#[must_use]
pub struct Builder {
    settings: Settings,
    agents: Vec<(AgentName, Agent)>,
    answers: Vec<AnswerRule>,
    approval_limit: Duration,
    /// None leaves that as the log has it.
    requires_policy: Option<bool>,
    memory: usize,
    retention: Retention,
    checkpoints: Option<Checkpoints>,
    pub(crate) advisor: Advisor,
    pub(crate) log: log::Options,
    pub(crate) world: World,
    pub(crate) transport: Option<Arc<dyn Transport>>,
}

/// The settings that an open ledger still needs.
pub(crate) struct Settings {
    pub dir: PathBuf,
    pub budget: Budget,
    pub lifetime: Duration,
    pub actor: String,
    pub on_demand: bool,
}

impl Builder {
    pub(super) fn new(dir: PathBuf) -> Self {
        let lifetime = Duration::from_secs(24 * 60 * 60);
        Self {
            settings: Settings {
                dir,
                budget: Budget::new(100, 20),
                lifetime,
                actor: "service".into(),
                on_demand: false,
            },
            agents: Vec::new(),
            answers: Vec::new(),
            approval_limit: Policy::DEFAULT.approval_limit,
            requires_policy: None,
            memory: 24 << 20,
            retention: Retention::default(),
            checkpoints: None,
            advisor: Advisor::default(),
            log: log::Options::default(),
            world: World::default(),
            transport: None,
        }
    }

    /// Adds an agent, by its URL or with an [`Agent`]'s settings. The log knows it by `name`, so keep that stable.
    pub fn agent(mut self, name: impl Into<AgentName>, agent: impl Into<Agent>) -> Self {
        self.agents.push((name.into(), agent.into()));
        self
    }

    /// How many turns a new conversation may take before a person is asked. The default is 100.
    pub fn turns(mut self, turns: u32) -> Self {
        self.settings.budget.turns = turns;
        self
    }

    /// How many turns one task of a new conversation may take before a person is asked. The default is 20.
    pub fn turns_per_task(mut self, turns: u32) -> Self {
        self.settings.budget.turns_per_task = turns;
        self
    }

    /// How long after its opening a new conversation expires. The default is 24 hours.
    pub fn deadline(mut self, lifetime: Duration) -> Self {
        self.settings.lifetime = lifetime;
        self
    }

    /// No conversation can be erased until this long after its end.
    ///
    /// Opening the ledger records that for every conversation in it, and each new one records it too. So it cannot be
    /// lowered or lifted, except for the conversations that are opened afterwards.
    pub fn retain_at_least(mut self, time: Duration) -> Self {
        self.retention.at_least = Duration::from_millis(time.as_millis().try_into().unwrap_or(u64::MAX));
        self
    }

    /// Erases each conversation this long after its end, or once its hold and its minimum retention allow.
    pub fn erase_after(mut self, time: Duration) -> Self {
        self.retention.erase_after = Some(time);
        self
    }

    /// Answers a question that has any of these phrases, in any letter case, from a fact, if the agent may know it.
    /// The first rule that fits is the only one tried.
    pub fn answer(mut self, when: impl IntoIterator<Item = impl Into<String>>, fact: impl Into<FactName>) -> Self {
        let fact = typed::composed(&fact.into()).into();
        self.answers.push(AnswerRule { when: when.into_iter().map(Into::into).collect(), fact });
        self
    }

    /// Puts the questions that no rule answers to this answerer first.
    pub fn answerer(mut self, answerer: impl Answerer) -> Self {
        let answerer = Arc::new(answerer);
        self.advisor.answerer = Some(Arc::new(move |ask| {
            let answerer = answerer.clone();
            Box::pin(async move { answerer.answer(ask).await })
        }));
        self
    }

    /// Puts every turn to this policy before it leaves.
    ///
    /// The ledger remembers that it has a policy. A process that opens it with none, such as the command line, can
    /// accept turns, but they stay queued until a process with a policy has judged them.
    pub fn policy(mut self, policy: impl SendPolicy) -> Self {
        let policy = Arc::new(policy);
        self.requires_policy = Some(true);
        self.advisor.policy.judge = Some(Arc::new(move |proposal| {
            let policy = policy.clone();
            Box::pin(async move { policy.judge(proposal).await })
        }));
        self
    }

    /// Puts on record that new turns no longer need a [policy](Self::policy). Those that wait for one still do.
    pub fn lift_policy(mut self) -> Self {
        self.requires_policy = Some(false);
        self
    }

    /// How long the policy may take over a turn before that counts as a failure. The default is 30 seconds.
    pub fn policy_timeout(mut self, timeout: Duration) -> Self {
        self.advisor.policy.timeout = timeout;
        self
    }

    /// How long a turn waits for approval before it ends unsent. The default is seven days. The wait does not count
    /// towards its conversation's deadline.
    pub fn approval_limit(mut self, limit: Duration) -> Self {
        self.approval_limit = limit;
        self
    }

    /// Also takes a question for a repeat if this model finds that it means the same as one already answered.
    #[cfg(feature = "semantic")]
    pub fn matcher(mut self, matcher: crate::semantic::Matcher) -> Self {
        self.advisor.matcher = Some(Arc::new(move |later, earlier| matcher.repeats(later, earlier)));
        self
    }

    /// Who is recorded as giving a command that names no one. The default is `service`.
    pub fn actor(mut self, name: impl Into<String>) -> Self {
        self.settings.actor = name.into();
        self
    }

    /// About how many bytes of memory idle conversations may take. The default is 24 MiB, and 0 keeps none.
    ///
    /// Those that were used last are kept, so that their next turn need not read their history. The very last is kept
    /// whatever its size.
    pub fn memory(mut self, bytes: usize) -> Self {
        self.memory = bytes;
        self
    }

    /// Publishes checkpoints while the ledger runs, and one more at its shutdown.
    ///
    /// Opening fails with [`Error::RolledBack`] unless the log begins with the newest that was published. A place that is
    /// away stops nothing: see [`Ledger::checkpoint_status`].
    pub fn checkpoints(mut self, checkpoints: Checkpoints) -> Self {
        self.checkpoints = Some(checkpoints);
        self
    }

    /// Where the master key and the signing key are. The default is `A2A_LEDGER_MASTER_KEY`, if that is set.
    pub fn keyring(mut self, keyring: log::Keyring) -> Self {
        self.log.keyring = keyring;
        self
    }

    /// How long to wait for another writer to leave. The default is five seconds.
    pub fn lock_wait(mut self, wait: Duration) -> Self {
        self.log.lock_wait = wait;
        self
    }

    /// Drives only the conversations that this program uses, as suits one that is short-lived. The others wait for
    /// [`Ledger::recover`]. By default every unfinished one is taken up at once, and overdue ones are ended.
    ///
    /// A command that finds its conversation past the deadline returns once the open tasks have had their cancels.
    pub fn on_demand(mut self) -> Self {
        self.settings.on_demand = true;
        self
    }

    /// Opens the ledger, and creates it if there is none. No agent is contacted until there is something to do.
    pub async fn open(self) -> Result<Ledger> {
        check::name("the actor", &self.settings.actor)?;
        for rule in &self.answers {
            check::name("an answer rule's fact", &rule.fact)?;
            if rule.when.is_empty() || rule.when.iter().any(|phrase| phrase.trim().is_empty()) {
                return Err(Error::Invalid(format!("the answer rule for {:?} needs phrases to look for", rule.fact)));
            }
        }
        if self.retention.erase_after.is_some_and(|age| age < self.retention.at_least) {
            return Err(Error::Invalid("`erase_after` is shorter than the minimum retention".to_owned()));
        }
        let clients = links::clients(self.agents, &Links::default(), &self.transport)?;
        let publisher = match self.checkpoints {
            Some(settings) => Some(Publisher::open(settings, &self.settings.dir, &self.log.keyring).await?),
            None => None,
        };
        let log = Log::open(&self.settings.dir, self.log, self.world.now()).await?;
        let needs_verdict = log.requires_policy(self.requires_policy, &self.settings.actor, self.world.now()).await?;
        let factory = LinkFactory {
            answers: self.answers,
            advised: self.advisor.is_present(),
            approval_limit: self.approval_limit,
            needs_verdict,
            transport: self.transport,
        };
        let links = LinkTable::new(factory, clients);
        if let Err(error) = log.note_retention(self.retention.at_least, self.world.now()).await {
            log.close().await;
            return Err(error.into());
        }
        let upkeep = Upkeep { sweep: !self.settings.on_demand, retention: self.retention, publisher };
        let engine = Engine::start(log, self.world, links, self.advisor, upkeep, self.memory);
        Ok(Ledger(Arc::new(LedgerInner { engine, settings: self.settings }), Arc::default()))
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("dir", &log::shown(&self.settings.dir)).finish_non_exhaustive()
    }
}
