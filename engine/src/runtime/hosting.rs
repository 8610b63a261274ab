//! The jobs for a hosted context's work: running its agent's worker, and ending the conversations that its tasks held.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

use futures::future::BoxFuture;
use projections::{
    AgentName, Bounds, Budget, ConversationState, IssuedCommand, Lookup, Status, StoredCommand, TaskId,
    hosted::{HostCommand, HostedContext, HostedTask},
};
use rules::hosted::{HostedWork, endings_for};

use super::{Engine, jobs::JobResult, supervisor::Backoff};
use crate::error::{Error, Result};

/// How often a replica looks whether another, which has a run, is still there.
const RUN_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// The lifetime of a conversation that is opened only to be ended.
const UNUSED_LIFETIME: Duration = Duration::from_secs(60);

/// Makes the job that runs a worker on a task's latest message. It is called once the run is on record, with the id of
/// the context's conversation. The job is dropped as soon as the plan no longer has that run.
pub(crate) type Runner = Box<dyn FnOnce(&Arc<str>, &HostedContext, &HostedTask) -> BoxFuture<'static, ()> + Send>;

/// A hosted agent, as the runtime needs it.
pub(crate) trait HostedAgent: Send + Sync {
    /// Waits until the worker has room for a turn that was interrupted. None if it takes no more turns.
    fn reserve_rerun(self: Arc<Self>) -> BoxFuture<'static, Option<Runner>>;
}

/// The agents that this process hosts, oldest first. Each holds the ledger open, so the ledger must not hold them.
#[derive(Default)]
pub(super) struct HostedAgents(Mutex<Vec<(AgentName, Weak<dyn HostedAgent>)>>);

impl HostedAgents {
    pub(super) fn named(&self, name: &AgentName) -> Option<Arc<dyn HostedAgent>> {
        let agents = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        agents.iter().rev().filter(|(known, _)| known == name).find_map(|(_, agent)| agent.upgrade())
    }

    /// Waits for room with the newest agent of this name. One that is drained meanwhile may have a successor.
    async fn reserve_rerun(&self, name: &AgentName) -> Option<Runner> {
        let mut agent = self.named(name)?;
        loop {
            if let Some(runner) = agent.clone().reserve_rerun().await {
                return Some(runner);
            }
            agent = self.named(name).filter(|newest| !Arc::ptr_eq(newest, &agent))?;
        }
    }
}

#[cfg(feature = "host")]
impl Engine {
    /// From now on, the interrupted turns of the agent called `name` are offered to `agent`.
    pub fn add_hosted_agent(&self, name: AgentName, agent: Weak<dyn HostedAgent>) {
        let mut agents = self.hosted_agents.0.lock().unwrap_or_else(PoisonError::into_inner);
        agents.retain(|(_, agent)| agent.strong_count() > 0);
        agents.push((name, agent));
    }

    /// Loads a conversation if need be, and returns once it has started the work that it can do now.
    pub async fn wake(self: &Arc<Self>, id: &Arc<str>) -> Result<()> {
        self.post(id, super::Letter::Wake).await?;
        self.wait(id, |_| Ok(Some(()))).await
    }
}

/// The job for a piece of hosted work. None for a rerun with no agent here.
///
/// Only a commit starts a run. The job for one that is not going on in this actor waits until it is abandoned.
pub(super) fn job(
    engine: &Arc<Engine>,
    state: &ConversationState,
    task: &TaskId,
    work: HostedWork,
) -> Option<BoxFuture<'static, JobResult>> {
    let context = state.hosted()?;
    let actor = context.agent.clone();
    let task = task.clone();
    Some(match work {
        HostedWork::Run(run) => {
            let replica = context.task(&task)?.progress.replica?;
            let engine = engine.clone();
            Box::pin(async move {
                // If the database is away, nothing could be recorded anyway.
                while !is_abandoned(&engine, replica).await.unwrap_or(false) {
                    tokio::time::sleep(RUN_CHECK_INTERVAL).await;
                }
                JobResult::Command(interruption(&actor, task, run), None)
            })
        }
        HostedWork::Rerun => {
            engine.hosted_agents.named(&actor)?;
            let engine = engine.clone();
            Box::pin(async move {
                let Some(runner) = engine.hosted_agents.reserve_rerun(&actor).await else { return JobResult::Nothing };
                let rerun = HostCommand::Rerun { task, replica: engine.log.replica() };
                JobResult::Command(signed_by(&actor, StoredCommand::Host(rerun)), Some(runner))
            })
        }
        HostedWork::Close => {
            let ended = context.task(&task)?;
            let id = ended.left_open()?;
            let closing =
                Closing { id: id.into(), subjects: state.subjects.clone(), endings: endings_for(ended), actor };
            Box::pin(closing.run(engine.clone(), task))
        }
    })
}

/// Whether nobody has a run that was given to `replica`, and that the caller's actor does not have.
pub(super) async fn is_abandoned(engine: &Engine, replica: u64) -> Result<bool> {
    Ok(engine.log.replica() == Some(replica) || !engine.log.is_running(replica).await?)
}

pub(super) fn interruption(agent: &AgentName, task: TaskId, run: u32) -> IssuedCommand {
    signed_by(agent, StoredCommand::Host(HostCommand::Interrupt { task, run }))
}

/// The conversation of a task that has ended.
struct Closing {
    id: Arc<str>,
    subjects: BTreeSet<String>,
    endings: &'static [Status],
    actor: AgentName,
}

impl Closing {
    /// The context stays busy until this job's command is on record, so after a crash the job is simply planned again.
    async fn run(self, engine: Arc<Engine>, task: TaskId) -> JobResult {
        let mut backoff = Backoff::default();
        while let Err(error) = self.end(&engine).await {
            match error {
                Error::Stopped => return JobResult::Nothing,
                error if error.is_transient() => tokio::time::sleep(backoff.next()).await,
                // A conversation that cannot be read must not keep the context busy for good.
                error => {
                    tracing::warn!(%error, "a hosted task's conversation could not be seen to its end");
                    break;
                }
            }
        }
        JobResult::Command(signed_by(&self.actor, StoredCommand::Host(HostCommand::Closed { task })), None)
    }

    /// If every ending is refused, the conversation has ended already.
    async fn end(&self, engine: &Arc<Engine>) -> Result<()> {
        let issue = |command| engine.issue(&self.id, signed_by(&self.actor, command), None);
        // A worker on a frozen replica may have yet to open it. That worker must find it ended, and not begin it.
        let opening = StoredCommand::Open {
            id: self.id.to_string(),
            subjects: self.subjects.clone(),
            budget: Budget::new(0, 0),
            lifetime: UNUSED_LIFETIME,
            seed: engine.world.seed(),
            trace: engine.world.seed(),
            bounds: Bounds::default(),
        };
        issue(opening).await?;
        for status in self.endings {
            match issue(StoredCommand::End(*status)).await {
                Err(Error::Refused(_)) => {}
                Err(error) => return Err(error),
                Ok(_) => return engine.wait(&self.id, |live| Ok(live.is_quiet()?.then_some(()))).await,
            }
        }
        Ok(())
    }
}

fn signed_by(actor: &AgentName, command: StoredCommand) -> IssuedCommand {
    IssuedCommand::new(actor.to_string(), command)
}
