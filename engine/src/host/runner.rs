//! Runs a worker on one message. The run is a job of its context's actor, which drops it when it is no longer wanted.

use std::{collections::BTreeSet, panic::AssertUnwindSafe, sync::Arc};

use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, join_all},
    stream,
};
use http::HeaderMap;
use projections::{
    ContextId, TaskState,
    hosted::{Conclusion, HostedMessage, HostedTask, WorkerReport},
};
use rules::hosted::INTERRUPTED;
use tokio::{
    sync::{OwnedSemaphorePermit, oneshot},
    time::timeout,
};

use super::{
    Done, Turn,
    service::{Service, ServiceError, TaskAddress},
    turn::Reporter,
};
use crate::{
    error::{Error, Result},
    runtime::{
        hosting::{HostedAgent, Runner},
        supervisor::Backoff,
    },
};

/// How many contexts are loaded at once after a restart.
const AT_ONCE: usize = 64;

/// The parts of a caller's request that are never stored. A turn that runs again has none.
pub(super) struct UnstoredRequest {
    /// With its secret, if it has one.
    pub message: HostedMessage,
    pub headers: HeaderMap,
    /// Closes once the caller's stream, if it has one, is watching the task.
    pub caller_ready: oneshot::Receiver<()>,
}

impl HostedAgent for Service {
    fn reserve_rerun(self: Arc<Self>) -> BoxFuture<'static, Option<Runner>> {
        Box::pin(async move {
            let slot = self.running.clone().acquire_owned().await.ok()?;
            (!self.is_draining()).then(|| runner(self, None, slot))
        })
    }
}

/// Loads this agent's contexts that have unfinished turns, so that their plans offer it those turns.
pub(super) async fn wake_unfinished(service: Arc<Service>) {
    let engine = service.engine();
    let mut backoff = Backoff::default();
    let ids = loop {
        let name = service.name.clone();
        match engine.log.read_hosted(move |index| index.working_contexts(&name)).await {
            Ok(ids) => break ids,
            Err(error) if error.is_lasting() || engine.is_stopping() || service.is_draining() => {
                return tracing::error!(agent = %service.name, %error, "interrupted turns could not be listed");
            }
            Err(_) => tokio::time::sleep(backoff.next()).await,
        }
    };
    let agent = &service.name;
    let wake = |id: String| async move {
        // After a failure that can pass, the context is loaded again by itself.
        if let Err(error) = engine.wake(&id.into()).await
            && !error.is_transient()
            && error != Error::Stopped
        {
            tracing::error!(%agent, %error, "an interrupted turn could not be taken up");
        }
    };
    stream::iter(ids).for_each_concurrent(AT_ONCE, wake).await;
}

/// `slot` is the run's place among the turns that may run at once.
pub(super) fn runner(service: Arc<Service>, request: Option<UnstoredRequest>, slot: OwnedSemaphorePermit) -> Runner {
    Box::new(move |conversation, context, task| {
        let address =
            TaskAddress { conversation: conversation.clone(), caller: context.caller.clone(), task: task.id.clone() };
        let reporter = Arc::new(Reporter::new(service, address, task, request.as_ref()));
        let running = run(reporter, context.context_id.clone(), task.clone(), request);
        running.map(move |()| drop(slot)).boxed()
    })
}

/// Whatever goes wrong ends the task, which would otherwise stay working with no one at work on it.
async fn run(reporter: Arc<Reporter>, context: ContextId, task: HostedTask, mut request: Option<UnstoredRequest>) {
    let Reporter { service, address, .. } = &*reporter;
    if let Some(request) = &mut request {
        let _ = (&mut request.caller_ready).await;
    }
    let working = async {
        if request.is_none() && !service.settings.rerunnable {
            return Ok(Done(failure(INTERRUPTED, "the worker is no longer safe to run again")));
        }
        let references = references(service, address, &task).await?;
        let turn = Turn::new(reporter.clone(), context, task, references, request);
        let turn = turn.ok_or("the task has no message to work on")?;
        let parts = turn.parts().to_vec();
        if !service.engine().fetch(&parts).await {
            return Ok(Done(failure(INTERRUPTED, "its message could not be read from the ledger")));
        }
        (service.work)(turn).await
    };
    let conclusion = match timeout(service.settings.limits.turn_time, AssertUnwindSafe(working).catch_unwind()).await {
        Ok(Ok(Ok(Done(conclusion)))) => conclusion,
        Ok(Ok(Err(error))) => failure("The agent failed.", &error.to_string()),
        Ok(Err(_)) => failure("The agent failed.", "the worker panicked"),
        Err(_) => failure("The agent ran out of time.", "the turn ran for longer than `turn_time`"),
    };
    // Any other error means that the context's actor has failed, and loading it again recovers the turn.
    if let Err(Error::Invalid(why)) = reporter.report(WorkerReport::Conclusion(conclusion)).await {
        drop(reporter.record(WorkerReport::Conclusion(failure("The agent failed.", &why))).await);
    }
}

fn failure(said: &str, error: &str) -> Conclusion {
    Conclusion { error: Some(error.to_owned()), ..Conclusion::new(TaskState::Failed, [said.into()]) }
}

/// The tasks that the latest message refers to, each once, less those that are not this caller's.
async fn references(service: &Service, address: &TaskAddress, task: &HostedTask) -> Result<Vec<HostedTask>> {
    let mut seen = BTreeSet::new();
    let named = task.received().next_back().into_iter().flat_map(|message| &message.references);
    let addresses = named
        .filter(|id| seen.insert(*id))
        .filter_map(|id| service.address_of(address.caller.clone(), id.clone()).ok());
    let addresses = Vec::from_iter(addresses);
    let mut found = Vec::new();
    for read in join_all(addresses.iter().map(|address| service.get(address))).await {
        match read {
            Ok((_, task)) => found.push(task),
            Err(ServiceError::Ledger(error)) => return Err(error),
            Err(_) => {}
        }
    }
    Ok(found)
}
