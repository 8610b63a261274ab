//! The runs of a hosted agent's worker.
//!
//! A run stays on the replica that took its message, which alone has the request's credentials. So it needs no lease of
//! its own, and lasts as long as that replica's leases do. Whoever has the context's lease interrupts it after that.

use std::{collections::BTreeSet, sync::Arc, task::Poll, time::Duration};

use futures::future::BoxFuture;
use projections::{Input, IssuedCommand, Lookup, StoredCommand, TaskId, hosted::HostCommand};
use rules::{
    hosted::{HostedWork, address},
    plan::Work,
};

use super::{Actor, Engine, JobResult, change::Uncommitted, replica::Fence};
use crate::{
    error::Result,
    runtime::hosting::{self, Runner},
};

/// How often a run that is yet to begin looks whether the replica has renewed its leases.
const RENEWAL_CHECK_INTERVAL: Duration = Duration::from_millis(50);

impl Actor {
    /// Like a message, a run starts only on the commit that records it, so no replanning can start it twice.
    pub(super) fn start_run(&mut self, id: &TaskId, run: u32, runner: Runner, fence: Fence) {
        if let Some(context) = self.state.hosted()
            && let Some(task) = context.task(id)
            && !self.engine.is_stopping()
            && task.progress.replica == self.engine.log.replica()
        {
            let running = Run { engine: self.engine.clone(), conversation: self.id.clone(), task: id.clone(), run };
            let interruption = hosting::interruption(&context.agent, id.clone(), run);
            let worker = runner(&self.id, context, task);
            self.jobs.start(Work::Hosted(id.clone(), HostedWork::Run(run)), async move {
                let has_ended = running.drive(worker, fence).await;
                if has_ended { JobResult::Nothing } else { JobResult::Command(interruption, None) }
            });
        }
    }

    /// Leaves in the plan what this replica should be doing.
    pub(super) fn keep_ours(&self, plan: &mut BTreeSet<Work>) {
        let drives = self.cursor.role.drives();
        let Some(context) = self.state.hosted().filter(|_| self.has_peers()) else { return plan.retain(|_| drives) };
        let this_replica = self.engine.log.replica();
        let keeps_lease = self.keeps_lease();
        plan.retain(|work| match work {
            Work::Hosted(task, HostedWork::Run(_)) => {
                keeps_lease || context.task(task).is_some_and(|task| task.progress.replica == this_replica)
            }
            _ => drives,
        });
    }

    /// Interrupts the runs that a replica has left behind, before anyone is shown them as running.
    pub(super) async fn interrupt_abandoned(&mut self, record: &mut Uncommitted) -> Result<()> {
        let Some(context) = self.state.hosted() else { return Ok(()) };
        let mut interruptions = Vec::new();
        for task in &context.tasks {
            if let Some((run, replica)) = task.run().zip(task.progress.replica)
                && !self.jobs.is_running(&Work::Hosted(task.id.clone(), HostedWork::Run(run)))
                && hosting::is_abandoned(&self.engine, replica).await?
            {
                interruptions.push(hosting::interruption(&context.agent, task.id.clone(), run));
            }
        }
        interruptions.into_iter().try_for_each(|issued| self.tell_rules(record, Input::Command(issued)))
    }

    /// Whether the command brings a message that another context has.
    pub(super) async fn is_taken_elsewhere(&mut self, issued: &IssuedCommand) -> Result<bool> {
        let StoredCommand::Host(HostCommand::Receive(arrival)) = &issued.command else { return Ok(false) };
        let taken_by = self.engine.log.stream_with_message(&address::message_key(arrival)).await?;
        Ok(taken_by.is_some() && taken_by != self.cursor.stream())
    }
}

struct Run {
    engine: Arc<Engine>,
    conversation: Arc<str>,
    task: TaskId,
    run: u32,
}

impl Run {
    /// Says whether the worker ended. It is stopped once another replica may have interrupted it, and run it again.
    async fn drive(self, mut worker: BoxFuture<'static, ()>, mut fence: Fence) -> bool {
        // The commit may have waited out an outage, and that alone is no reason to fail a turn that has yet to begin.
        while !fence.holds() {
            tokio::time::sleep(RENEWAL_CHECK_INTERVAL).await;
            fence = Fence::new(&self.engine);
            if fence.holds() && !self.is_on_record().await {
                return false;
            }
        }
        std::future::poll_fn(
            |cx| if fence.holds() { worker.as_mut().poll(cx).map(|()| true) } else { Poll::Ready(false) },
        )
        .await
    }

    async fn is_on_record(&self) -> bool {
        let task = self.task.clone();
        let current = self.engine.wait(&self.conversation, move |live| {
            Ok(Some(live.state.hosted().and_then(|context| context.task(&task)?.run())))
        });
        current.await == Ok(Some(self.run))
    }
}
