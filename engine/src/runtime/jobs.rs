//! The jobs that one conversation has under way: one for each piece of work in its plan.

use std::{collections::BTreeMap, sync::Arc};

use projections::{Evidence, Input, IssuedCommand, TurnNumber};
use rules::plan::Work;
use tokio::task::{AbortHandle, JoinSet};
use wire::Located;

use super::{following::StreamState, hosting::Runner, link::CallSlot};
use crate::error::{Error, Result};

/// What one round of a job came back with.
#[allow(clippy::large_enum_variant, reason = "nearly every result is the large one")]
pub(super) enum JobResult {
    /// A turn can leave now.
    Admitted(TurnNumber, Arc<Located>, CallSlot),
    Observed(Input, Vec<Evidence>, StreamState),
    /// A command for the job's own conversation.
    Command(IssuedCommand, Option<Runner>),
    /// The job is over, and has nothing to put on record.
    Nothing,
    Failed(Error),
}

#[derive(Default)]
pub(super) struct Jobs {
    running: JoinSet<JobResult>,
    states: BTreeMap<Work, JobState>,
}

#[derive(Default)]
struct JobState {
    round: Option<AbortHandle>,
    /// The stream as the last round left it for the next.
    stream: StreamState,
    /// Whether any round has ended.
    reported: bool,
    /// Whether it holds a stream that its task may depend on.
    fragile: bool,
}

impl Jobs {
    pub fn is_empty(&self) -> bool {
        self.states.is_empty()
    }

    /// The work that has yet to report for the first time.
    pub fn first_rounds(&self) -> impl Iterator<Item = &Work> {
        self.states.iter().filter(|(_, job)| !job.reported).map(|(work, _)| work)
    }

    pub fn is_running(&self, work: &Work) -> bool {
        self.states.get(work).is_some_and(|job| job.round.is_some())
    }

    /// Stops all other work, and throws away any result that it has already.
    pub fn retain(&mut self, wanted: impl Fn(&Work) -> bool) {
        self.states.retain(|work, job| {
            let keep = wanted(work);
            job.round.iter().filter(|_| !keep).for_each(AbortHandle::abort);
            keep
        });
    }

    pub fn is_fragile(&self, work: &Work) -> bool {
        self.states.get(work).is_some_and(|job| job.fragile)
    }

    pub fn is_first(&self, work: &Work) -> bool {
        self.states.get(work).is_none_or(|job| !job.reported)
    }

    pub fn take_stream(&mut self, work: &Work) -> StreamState {
        self.states.get_mut(work).map(|job| std::mem::take(&mut job.stream)).unwrap_or_default()
    }

    pub fn start(&mut self, work: Work, round: impl Future<Output = JobResult> + Send + 'static) {
        self.states.entry(work).or_default().round = Some(self.running.spawn(round));
    }

    /// Notes that a round has ended, or that another call has done the first round's job.
    pub fn end_round(&mut self, work: Work, stream: StreamState) {
        let job = self.states.entry(work).or_default();
        job.round.take().inspect(AbortHandle::abort);
        job.fragile = stream.is_fragile();
        job.stream = stream;
        job.reported = true;
    }

    /// The next result of work that is still wanted. It never ends while there is none.
    pub async fn next(&mut self) -> Result<(Work, JobResult)> {
        while let Some(joined) = self.running.join_next_with_id().await {
            let id = joined.as_ref().map_or_else(|error| error.id(), |(id, _)| *id);
            let mut states = self.states.iter_mut();
            if let Some((work, job)) = states.find(|(_, job)| job.round.as_ref().is_some_and(|it| it.id() == id)) {
                job.round = None;
                // Only a panic or the end of the runtime stops a round that is wanted.
                return joined
                    .map(|(_, done)| (work.clone(), done))
                    .map_err(|error| if error.is_panic() { Error::Panicked } else { Error::Stopped });
            }
        }
        std::future::pending().await
    }
}
