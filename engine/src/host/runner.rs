//! Runs a worker's turns, and stops each when the ledger says that it is no longer wanted.

use std::{collections::BTreeSet, panic::AssertUnwindSafe, sync::Arc};

use futures::{FutureExt, StreamExt, future::join_all, stream};
use http::HeaderMap;
use log::LogError;
use projections::{
    Lookup, TaskState,
    hosted::{Conclusion, HostCommand, HostedMessage, HostedTask, Report},
};
use rules::hosted::{Granted, INTERRUPTED};
use tokio::{sync::OwnedSemaphorePermit, time::timeout};

use super::{
    Done, Turn,
    service::{Fault, Place, Service},
    turn::Reporter,
};
use crate::error::{Error, Result};

/// How many contexts are loaded at once after a restart.
const AT_ONCE: usize = 64;

/// What only the run that a request started can have, since it is not stored.
pub(super) struct Request {
    /// With its secret, if it has one.
    pub message: HostedMessage,
    pub headers: HeaderMap,
}

/// Takes up this agent's interrupted turns now, and each time that the ledger reopens after a halt.
pub(super) async fn keep_taking_up(service: Arc<Service>) {
    let engine = service.engine().clone();
    let mut health = engine.log.health();
    // The service holds the ledger open, so this task must not hold the service.
    let weak = Arc::downgrade(&service);
    let mut next = Some(service);
    while let Some(service) = next {
        tokio::spawn(take_up_all(service));
        tokio::select! {
            biased;
            () = engine.stopped() => return,
            () = async { drop(health.changed().await); drop(health.wait_for(|it| it.error().is_none()).await) } => {}
        }
        next = weak.upgrade();
    }
}

/// Takes up the turns of this agent that wait to run again.
async fn take_up_all(service: Arc<Service>) {
    let agent = service.name.clone();
    let unfinished = service.engine().log.read(move |reader| {
        let mut places = Vec::new();
        // One at a time, so that a context that cannot be read does not hold up the others.
        for state in reader.busy()?.conversations {
            let Some(context) = state.hosted().filter(|context| context.agent == agent) else { continue };
            let conversation = Arc::<str>::from(state.id.as_str());
            let tasks = context.tasks.iter().filter(|task| task.is_working());
            places.extend(tasks.map(|it| Place {
                conversation: conversation.clone(),
                caller: context.caller.clone(),
                task: it.id.clone(),
            }));
        }
        Ok(places)
    });
    let places = unfinished.await.unwrap_or_else(|error| {
        tracing::error!(agent = %service.name, %error, "interrupted turns could not be listed");
        Vec::new()
    });
    let take_up = |place: Place| {
        let service = service.clone();
        async move {
            let Ok(slot) = service.running.clone().acquire_owned().await else { return };
            if let Some(run) = claim(&service, &place).await {
                tokio::spawn(carry_out(service, place, run, None, slot));
            }
        }
    };
    stream::iter(places).for_each_concurrent(AT_ONCE, take_up).await;
}

/// Sees a turn through, from the run that has just been put on record.
pub(super) async fn carry_out(
    service: Arc<Service>,
    place: Place,
    run: u32,
    mut request: Option<Request>,
    slot: OwnedSemaphorePermit,
) {
    let mut next = Some(run);
    while let Some(run) = next.take() {
        // Its context was unloaded under it, which counts as a crash. Unless the ledger is gone, it may run again.
        if let Err(Fault::Ledger(_)) = run_once(&service, &place, run, request.take()).await {
            next = claim(&service, &place).await;
        }
    }
    drop(slot);
}

async fn claim(service: &Service, place: &Place) -> Option<u32> {
    if service.is_draining() {
        return None;
    }
    match service.issue(&place.conversation, Some(&service.name), HostCommand::Rerun { task: place.task.clone() }).await
    {
        Ok(ruling) => ruling.ok().and_then(|Granted { run, .. }| run),
        Err(Error::Stopped | Error::Log(LogError::Halted(_))) => None,
        Err(error) => {
            tracing::error!(agent = %service.name, %error, "an interrupted turn could not be taken up");
            None
        }
    }
}

async fn run_once(service: &Arc<Service>, place: &Place, run: u32, request: Option<Request>) -> Result<(), Fault> {
    let unwanted = service.watch(place, move |_, task| (task.run() != Some(run)).then_some(()));
    let work = async {
        let (context, task) = service.get(place).await?;
        if task.run() != Some(run) {
            return Ok(());
        }
        let reporter = Arc::new(Reporter::new(service.clone(), place.clone(), run, &task, request.as_ref()));
        // Whatever goes wrong from here on ends the task, which would otherwise stay working with no one at work.
        let working = async {
            if request.is_none() && !service.settings.rerunnable {
                return Ok(Done(failure(INTERRUPTED, "the worker is no longer safe to run again")));
            }
            let references = references(service, place, &task).await?;
            let turn = Turn::new(reporter.clone(), context, task, references, request);
            (service.work)(turn.ok_or("the task has no message to work on")?).await
        };
        let working = AssertUnwindSafe(working).catch_unwind();
        let conclusion = match timeout(service.settings.limits.turn_time, working).await {
            Ok(Ok(Ok(Done(conclusion)))) => conclusion,
            Ok(Ok(Err(error))) => failure("The agent failed.", &error.to_string()),
            Ok(Err(_)) => failure("The agent failed.", "the worker panicked"),
            Err(_) => failure("The agent ran out of time.", "the turn ran for longer than `turn_time`"),
        };
        match reporter.report(Report::Conclusion(conclusion)).await {
            Err(Error::Invalid(why)) => reporter.record(Report::Conclusion(failure("The agent failed.", &why))).await,
            reported => reported,
        }
        .map(drop)
        .map_err(Fault::from)
    };
    tokio::select! {
        biased;
        ended = unwanted => ended,
        ended = work => ended,
    }
}

fn failure(said: &str, error: &str) -> Conclusion {
    Conclusion { error: Some(error.to_owned()), ..Conclusion::new(TaskState::Failed, [said.into()]) }
}

/// The tasks that the latest message refers to, each once, less those that are not this caller's.
async fn references(service: &Service, place: &Place, task: &HostedTask) -> Result<Vec<HostedTask>> {
    let mut seen = BTreeSet::new();
    let named = task.received().next_back().into_iter().flat_map(|message| &message.references);
    let places =
        named.filter(|id| seen.insert(*id)).filter_map(|id| service.place(place.caller.clone(), id.clone()).ok());
    let places = Vec::from_iter(places);
    let mut found = Vec::new();
    for read in join_all(places.iter().map(|place| service.get(place))).await {
        match read {
            Ok((_, task)) => found.push(task),
            Err(Fault::Ledger(error)) => return Err(error),
            Err(_) => {}
        }
    }
    Ok(found)
}
