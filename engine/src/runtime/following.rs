//! Following a task: by the stream of the message that it works on, and by polling once that is gone.
//!
//! No task is subscribed to again. Some servers would store each chunk twice, and polling loses nothing that they keep.

use std::time::Duration;

use projections::{Input, TaskId, TaskReport, TaskStatus, Update};
use tokio::time::{Instant, timeout};
use wire::{Feed, Observed, ReadError, is_over_limit};

use super::{
    calls::{Round, observed},
    jobs::JobResult,
    link::CallSlot,
};

/// A stream that has been silent for this long may have hung, so the task is read beside it.
const SILENCE: Duration = Duration::from_secs(2);
/// How long a stream is given to catch up with a read that shows its task at rest.
const STREAM_CATCH_UP: Duration = Duration::from_secs(1);
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
/// How long a shutdown waits for a task that closing its stream might cancel, however lively that task is.
const LONGEST_SHUTDOWN_WAIT: Duration = Duration::from_secs(300);

/// What has become of a task's stream, which decides how the next round follows the task.
#[derive(Default)]
pub(super) enum StreamState {
    #[default]
    /// The task has no stream, and is polled.
    Closed,
    Open(Box<OpenStream>),
    /// Its stream ended with this status, which `GetTask` has yet to show.
    AheadOfTask(Box<TaskStatus>),
    /// Its stream was given up at an event that could not be taken in, for this reason.
    Abandoned(String),
}

pub(super) struct OpenStream {
    feed: Feed,
    _slot: CallSlot,
    /// Whether closing it might cancel its task.
    fragile: bool,
    /// When it was first found that the ledger is shutting down.
    stopping_since: Option<Instant>,
}

impl StreamState {
    /// Whether a shutdown should wait for it.
    pub fn is_fragile(&self) -> bool {
        matches!(self, Self::Open(stream) if stream.fragile)
    }
}

impl Round {
    pub(super) fn keep(&self, feed: Option<Feed>, slot: CallSlot, fragile: bool) -> Option<Box<OpenStream>> {
        Some(Box::new(OpenStream { feed: feed?, _slot: self.link.for_stream(slot), fragile, stopping_since: None }))
    }

    pub(super) async fn follow(self, task: TaskId, stream_state: StreamState) -> JobResult {
        let mut streamed = None;
        let mut unread = None;
        match stream_state {
            StreamState::Open(stream) => match self.listen(&task, stream, &mut unread).await {
                Some(done) => return done,
                None if self.engine.registry.is_closed() => return self.heard(nothing_new(&task), StreamState::Closed),
                None => {}
            },
            StreamState::AheadOfTask(status) => streamed = Some(status),
            StreamState::Abandoned(why) => unread = Some(why),
            StreamState::Closed => {}
        }
        self.wait().await;
        let Observed { mut value, wire } = self.read(&task, streamed.is_none()).await;
        if let Ok(report) = &mut value {
            report.unread.clone_from(&unread);
            streamed.take_if(|streamed| reconcile(report, streamed));
        }
        let stream_state =
            streamed.map(StreamState::AheadOfTask).or(unread.map(StreamState::Abandoned)).unwrap_or_default();
        let agent = self.agent;
        match value {
            Ok(report) => JobResult::Observed(Input::Heard { agent, report }, wire, stream_state),
            Err(ReadError::Gone) => observed(Input::Gone { agent, task }, wire),
            Err(ReadError::Failed(failure)) if is_over_limit(&failure) => {
                let report = TaskReport { unread: Some(failure.detail), ..nothing_new(&task).value };
                JobResult::Observed(Input::Heard { agent, report }, wire, stream_state)
            }
            Err(ReadError::Failed(failure)) => {
                JobResult::Observed(Input::Unheard { agent, task, detail: failure.detail }, wire, stream_state)
            }
        }
    }

    /// None if the stream ended with no more news, outlived its task, or has kept a shutdown waiting long enough.
    /// `unread` is then set if it had an event that could not be taken in.
    async fn listen(
        &self,
        task: &TaskId,
        mut stream: Box<OpenStream>,
        unread: &mut Option<String>,
    ) -> Option<JobResult> {
        let patience = self.link.client.timeout();
        if self.engine.registry.is_closed() {
            let waited = stream.stopping_since.get_or_insert_with(Instant::now).elapsed();
            (waited.min(stream.feed.silent_for()) < patience && waited < LONGEST_SHUTDOWN_WAIT).then_some(())?;
        }
        if let Ok(news) = timeout(self.pause.clamp(SILENCE, LONGEST_SILENCE), stream.feed.next()).await {
            *unread = stream.feed.exceeded_limit();
            let (news, stream_state) = self.confirm(news?, Some(stream)).await;
            return Some(self.heard(news, stream_state));
        }
        let Observed { value, wire } = self.read(task, true).await;
        let has_rested = value.as_ref().is_ok_and(|report| report.status().is_some_and(rests));
        // The stream may have artifacts that the task does not keep, and be only a moment behind.
        if has_rested && let Ok(Some(news)) = timeout(STREAM_CATCH_UP, stream.feed.next()).await {
            let (news, stream_state) = self.confirm(news, Some(stream)).await;
            return Some(self.heard(news, stream_state));
        }
        let is_late = stream.feed.silent_for() >= patience;
        let stream_state = StreamState::Open(stream);
        Some(match value {
            Ok(value) if has_rested => self.heard(Observed { value, wire }, stream_state),
            // Some agents store a task only once it has come to rest.
            Err(ReadError::Gone) if !stream_state.is_fragile() || is_late => return None,
            Err(ReadError::Failed(failure)) if is_late && self.link.client.shows_tasks() => {
                let input = Input::Unheard { agent: self.agent.clone(), task: task.clone(), detail: failure.detail };
                JobResult::Observed(input, wire, stream_state)
            }
            // A working task's snapshot is left alone: the stream may yet deliver the chunks that it already holds.
            _ => self.heard(nothing_new(task), stream_state),
        })
    }

    /// A stream is only a way to hear sooner, so when it says that the task has come to rest, `GetTask` is asked.
    pub(super) async fn confirm(
        &self,
        mut news: Observed<TaskReport>,
        stream: Option<Box<OpenStream>>,
    ) -> (Observed<TaskReport>, StreamState) {
        let is_whole = matches!(news.value.updates.last(), Some(Update::Snapshot { status, .. }) if rests(status));
        let streamed = last_rest(&news.value).cloned();
        if news.value.refusal.is_none() && (is_whole || streamed.is_none()) {
            // An answer's stream can open with the task as it still waits.
            if let Some(stream) = stream.filter(|_| streamed.is_none()) {
                return (news, StreamState::Open(stream));
            }
            if is_whole {
                self.add_history(&mut news).await;
            }
            return (news, StreamState::Closed);
        }
        drop(stream);
        let Observed { value, wire } = self.read(&news.value.task, false).await;
        let report = &mut news.value;
        let mut ahead = None;
        match value {
            Ok(mut read) => {
                let is_wordless = |it: &TaskStatus| it.state.is_waiting() && it.message.is_none();
                let stopped_wordless = streamed.as_ref().is_some_and(is_wordless);
                ahead = streamed.filter(|streamed| !reconcile(&mut read, streamed));
                // A read with no question may be from before the agent began. Only the stream shows that it stopped.
                let stop = read.status().filter(|it| stopped_wordless && ahead.is_none() && is_wordless(it)).cloned();
                read.updates.extend(stop.map(Update::Status));
                report.updates.retain(|update| streamed_rest(update).is_none());
                report.updates.extend(read.updates);
                report.usage = read.usage.or(report.usage);
                report.turn_usage = report.turn_usage.or(read.turn_usage);
                report.history = read.history;
                report.history_lost = read.history_lost;
                news.wire.extend(wire);
            }
            Err(ReadError::Failed(_)) if !self.trusts_stream => {
                report.updates.retain(|update| streamed_rest(update).is_none());
                ahead = streamed;
            }
            Err(_) => {}
        }
        (news, ahead.map_or(StreamState::Closed, |status| StreamState::AheadOfTask(status.into())))
    }

    /// Adds the task's history to a reply. If that cannot be read and the reply has no words of its own, the reply's
    /// updates are dropped, and polling later brings both the outcome and the history.
    async fn add_history(&self, news: &mut Observed<TaskReport>) {
        let report = &mut news.value;
        let has_said = report.history.is_some()
            || report.updates.len() > 1
            || report.status().is_some_and(|it| it.message.is_some());
        let _slot = self.link.slot().await;
        let added = self.link.client.add_history(report, &mut news.wire, &self.call).await;
        // An agent that keeps no tasks has put all that it has to say in its reply.
        report.history_lost &= report.history.is_none();
        if matches!(added, Err(ReadError::Failed(_))) && !has_said {
            report.updates.clear();
        }
    }

    fn heard(&self, news: Observed<TaskReport>, stream_state: StreamState) -> JobResult {
        JobResult::Observed(Input::Heard { agent: self.agent.clone(), report: news.value }, news.wire, stream_state)
    }
}

/// An empty report, which lets the rules check how long the task has been silent.
fn nothing_new(task: &TaskId) -> Observed<TaskReport> {
    Observed { value: TaskReport::new(task.clone(), None, Vec::new()), wire: Vec::new() }
}

/// Whether `read` has caught up with the status that the stream ended in. If so, it is given the message and the time
/// that only the stream had.
fn reconcile(read: &mut TaskReport, streamed: &TaskStatus) -> bool {
    let Some(Update::Snapshot { status, .. }) = read.updates.last_mut() else { return false };
    let says_nothing = status.message.as_ref().is_none_or(|message| message.parts.is_empty());
    // A read that lags can show the question before this one, which has its own words.
    if status.state != streamed.state || (status.state.is_waiting() && !says_nothing) {
        return status.state.is_ended() || status.state == streamed.state;
    }
    status.message = streamed.message.clone().filter(|message| !message.parts.is_empty()).or(status.message.take());
    status.time = status.time.max(streamed.time);
    true
}

/// The status that a stream came to rest in. One that only says so again, without the message, is passed over.
fn last_rest(report: &TaskReport) -> Option<&TaskStatus> {
    let mut latest_first = report.updates.iter().rev().filter_map(streamed_rest);
    let last = latest_first.clone().next()?;
    latest_first.find(|status| status.state == last.state && status.message.is_some()).or(Some(last))
}

fn streamed_rest(update: &Update) -> Option<&TaskStatus> {
    update.status().filter(|status| matches!(update, Update::Status(_)) && rests(status))
}

fn rests(status: &TaskStatus) -> bool {
    status.state.is_at_rest()
}
