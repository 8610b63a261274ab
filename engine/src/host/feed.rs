//! A task's news for one stream, taken from its state after each commit.

use std::collections::BTreeSet;

use projections::{Artifact, ContextId, hosted::HostedTask};
use rules::hosted::Denied;
use serde_json::Map;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};
use wire::{WireChunk, WireEvent};

use super::{
    convert,
    service::{Service, ServiceError, TaskAddress},
};

/// A reader that falls this far behind has its stream ended. It can subscribe again, and holds no one up meanwhile.
const BACKLOG: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FeedReader {
    /// The sender of a message. If its turn is over already, the task is all that there is.
    Sender,
    /// A task that waits is followed through its next turn.
    Subscriber,
}

/// The task, then each change to it, until it next waits for its caller or ends.
pub(super) struct TaskFeed {
    news: mpsc::Receiver<WireEvent>,
    _slot: OwnedSemaphorePermit,
}

/// How much of a task a stream has been told.
struct Streamed {
    statuses: u32,
    /// Each artifact's edition, and its number of parts.
    artifacts: Vec<(u32, usize)>,
    /// The indexes of the artifacts whose last chunk it has yet to be sent.
    growing: BTreeSet<usize>,
    /// The id of every artifact that it has been told of.
    told: BTreeSet<String>,
}

impl TaskFeed {
    pub async fn next(&mut self) -> Option<WireEvent> {
        self.news.recv().await
    }

    /// Returns once the task is being watched, so that nothing later is missed.
    pub async fn open(
        service: &Service,
        address: &TaskAddress,
        slot: OwnedSemaphorePermit,
        reader: FeedReader,
        history: Option<usize>,
    ) -> Result<Self, ServiceError> {
        let subscriber = reader == FeedReader::Subscriber;
        let (sender, news) = mpsc::channel(BACKLOG);
        let (begin, begun) = oneshot::channel();
        let held_back = service.settings.replies_directly && !subscriber;
        let channel = sender.clone();
        let mut begin = Some(begin);
        let mut seen = None::<Streamed>;
        let watching = service.watch(address, move |context, task| {
            if subscriber && seen.is_none() && task.state.is_ended() {
                return Some(Err(Denied::TaskEnded));
            }
            begin.take().map(|begin| begin.send(()));
            let context = &context.context_id;
            let (news, over) = match &mut seen {
                None if held_back && task.progress.tentative => return None,
                None => {
                    seen = Some(Streamed::of(task));
                    (vec![convert::reply((context.clone(), task.clone()), history)], !subscriber)
                }
                // No event takes an artifact back, so the stream ends with no outcome, as if the crash had cut it.
                Some(seen) if !task.is_working() && seen.knows_undone_artifact(task) => return Some(Ok(())),
                Some(seen) => {
                    let moved = seen.statuses != task.progress.statuses;
                    (seen.catch_up(context, task), moved)
                }
            };
            let kept_up = news.into_iter().all(|news| sender.try_send(news).is_ok());
            (!kept_up || (over && !task.is_working())).then_some(Ok(()))
        });
        // An abandoned watch keeps its context loaded until the actor next shows it the state. Another watch causes that.
        let nudge = service.watch(address, |_, _| Some(Ok(())));
        let watcher = tokio::spawn(async move {
            tokio::select! {
                biased;
                ended = watching => ended,
                () = channel.closed() => nudge.await,
            }
        });
        if begun.await.is_err() {
            watcher.await.map_err(|_| crate::error::Error::Stopped)???;
        }
        Ok(Self { news, _slot: slot })
    }
}

impl Streamed {
    fn of(task: &HostedTask) -> Self {
        let artifacts = task.progress.editions.iter().zip(&task.artifacts);
        let artifacts = artifacts.map(|(edition, artifact)| (*edition, artifact.parts.len())).collect();
        let told = task.artifacts.iter().map(|artifact| artifact.id.clone()).collect();
        Self { statuses: task.progress.statuses, artifacts, growing: BTreeSet::new(), told }
    }

    /// Whether it has an artifact of a run that was cut short, which the next run did not make again.
    fn knows_undone_artifact(&self, task: &HostedTask) -> bool {
        let kept = BTreeSet::from_iter(task.artifacts.iter().map(|artifact| &artifact.id));
        self.told.iter().any(|id| !kept.contains(id))
    }

    /// What has changed since the stream was last told, which it is then taken to know.
    ///
    /// When the turn ends, each artifact that came in chunks is sent once more, whole and marked as the last chunk.
    /// That is ADK's own way, and its client keeps nothing else.
    fn catch_up(&mut self, context: &ContextId, task: &HostedTask) -> Vec<WireEvent> {
        let mut growing = std::mem::take(&mut self.growing);
        let mut news = Vec::new();
        for (index, (edition, artifact)) in task.progress.editions.iter().zip(&task.artifacts).enumerate() {
            let known = self.artifacts.get(index).filter(|(known, _)| known == edition);
            let more = known.and_then(|(_, parts)| artifact.parts.get(*parts..));
            // A first chunk opens an artifact that has no name.
            let is_whole = !task.is_working() || (more.is_none() && artifact.name.is_some());
            let (artifact, append) = match more {
                Some([]) if !(is_whole && growing.contains(&index)) => continue,
                Some(more) if !is_whole => (Artifact::new(&artifact.id, more.to_vec()), true),
                _ => (artifact.clone(), false),
            };
            if is_whole {
                growing.remove(&index)
            } else {
                growing.insert(index)
            };
            let chunk = WireChunk { artifact, append, last: is_whole, metadata: Map::new() };
            news.push(WireEvent::Artifact { task: task.id.clone(), context: context.clone(), chunk });
        }
        news.extend((self.statuses != task.progress.statuses).then(|| convert::status_event(context, task)));
        let mut now = Self::of(task);
        now.told.append(&mut self.told);
        *self = Self { growing, ..now };
        news
    }
}
