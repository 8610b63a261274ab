//! Following a task: by the stream of the message that it works on, and by polling once that is gone.
//!
//! No task is subscribed to again. Some servers would store each chunk twice, and polling loses nothing that they keep.

use std::time::Duration;

use projections::{Input, TaskId, TaskReport, TaskStatus, Update};
use tokio::time::{Instant, timeout};
use wire::{Feed, Observed, ReadError, is_over_limit};

use super::{
    calls::{Done, Round, observed},
    link::Slot,
};

/// A stream that has been silent for this long may have hung, so the task is read beside it.
const SILENCE: Duration = Duration::from_secs(2);
/// How long a stream is given to catch up with a read that shows its task at rest.
const LAST_WORD: Duration = Duration::from_secs(1);
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
/// How long a shutdown waits for a task that closing its stream might cancel, however lively that task is.
const LONGEST_FAREWELL: Duration = Duration::from_secs(300);

/// How a task was last heard from, which decides how the next round listens.
#[derive(Default)]
pub(super) enum Hearing {
    #[default]
    Otherwise,
    Streaming(Box<Stream>),
    /// Its stream ended with this status, which `GetTask` has yet to show.
    Ahead(Box<TaskStatus>),
    /// Its stream was given up at an event that could not be taken in, for this reason.
    Spoiled(String),
}

pub(super) struct Stream {
    feed: Feed,
    _slot: Slot,
    /// Whether closing it might cancel its task.
    fragile: bool,
    /// When it was first found that the ledger is shutting down.
    farewell: Option<Instant>,
}

impl Hearing {
    /// Whether a shutdown should wait for it.
    pub fn is_fragile(&self) -> bool {
        matches!(self, Self::Streaming(stream) if stream.fragile)
    }
}

impl Round {
    pub(super) fn keep(&self, feed: Option<Feed>, slot: Slot, fragile: bool) -> Option<Box<Stream>> {
        Some(Box::new(Stream { feed: feed?, _slot: self.link.for_stream(slot), fragile, farewell: None }))
    }

    pub(super) async fn follow(self, task: TaskId, hearing: Hearing) -> Done {
        let mut streamed = None;
        let mut unread = None;
        match hearing {
            Hearing::Streaming(stream) => match self.listen(&task, stream, &mut unread).await {
                Some(done) => return done,
                None if self.engine.registry.is_closed() => return self.heard(nothing_new(&task), Hearing::Otherwise),
                None => {}
            },
            Hearing::Ahead(status) => streamed = Some(status),
            Hearing::Spoiled(why) => unread = Some(why),
            Hearing::Otherwise => {}
        }
        self.wait().await;
        let Observed { mut value, wire } = self.read(&task, streamed.is_none()).await;
        if let Ok(report) = &mut value {
            report.unread.clone_from(&unread);
            streamed.take_if(|streamed| bear_out(report, streamed));
        }
        let hearing = streamed.map(Hearing::Ahead).or(unread.map(Hearing::Spoiled)).unwrap_or_default();
        let agent = self.agent;
        match value {
            Ok(report) => Done::Observed(Input::Heard { agent, report }, wire, hearing),
            Err(ReadError::Gone) => observed(Input::Gone { agent, task }, wire),
            Err(ReadError::Failed(failure)) if is_over_limit(&failure) => {
                let report = TaskReport { unread: Some(failure.detail), ..nothing_new(&task).value };
                Done::Observed(Input::Heard { agent, report }, wire, hearing)
            }
            Err(ReadError::Failed(failure)) => {
                Done::Observed(Input::Unheard { agent, task, detail: failure.detail }, wire, hearing)
            }
        }
    }

    /// None if the stream ended with no more news, outlived its task, or has kept a shutdown waiting long enough.
    /// `unread` is then set if it had an event that could not be taken in.
    async fn listen(&self, task: &TaskId, mut stream: Box<Stream>, unread: &mut Option<String>) -> Option<Done> {
        let patience = self.link.client.timeout();
        if self.engine.registry.is_closed() {
            let waited = stream.farewell.get_or_insert_with(Instant::now).elapsed();
            (waited.min(stream.feed.silent_for()) < patience && waited < LONGEST_FAREWELL).then_some(())?;
        }
        if let Ok(news) = timeout(self.pause.clamp(SILENCE, LONGEST_SILENCE), stream.feed.next()).await {
            *unread = stream.feed.spoiled_by();
            let (news, hearing) = self.confirm(news?, Some(stream)).await;
            return Some(self.heard(news, hearing));
        }
        let Observed { value, wire } = self.read(task, true).await;
        let has_rested = value.as_ref().is_ok_and(|report| report.status().is_some_and(rests));
        // The stream may have artifacts that the task does not keep, and be only a moment behind.
        if has_rested && let Ok(Some(news)) = timeout(LAST_WORD, stream.feed.next()).await {
            let (news, hearing) = self.confirm(news, Some(stream)).await;
            return Some(self.heard(news, hearing));
        }
        let is_late = stream.feed.silent_for() >= patience;
        let hearing = Hearing::Streaming(stream);
        Some(match value {
            Ok(value) if has_rested => self.heard(Observed { value, wire }, hearing),
            // Some agents store a task only once it has come to rest.
            Err(ReadError::Gone) if !hearing.is_fragile() || is_late => return None,
            Err(ReadError::Failed(failure)) if is_late && self.link.client.shows_tasks() => {
                let input = Input::Unheard { agent: self.agent.clone(), task: task.clone(), detail: failure.detail };
                Done::Observed(input, wire, hearing)
            }
            // A working task's snapshot is left alone: the stream may yet deliver the chunks that it already holds.
            _ => self.heard(nothing_new(task), hearing),
        })
    }

    /// A stream is only a way to hear sooner, so when it says that the task has come to rest, `GetTask` is asked.
    pub(super) async fn confirm(
        &self,
        mut news: Observed<TaskReport>,
        stream: Option<Box<Stream>>,
    ) -> (Observed<TaskReport>, Hearing) {
        let is_whole = matches!(news.value.updates.last(), Some(Update::Snapshot { status, .. }) if rests(status));
        let streamed = last_rest(&news.value).cloned();
        if news.value.refusal.is_none() && (is_whole || streamed.is_none()) {
            // An answer's stream can open with the task as it still waits.
            if let Some(stream) = stream.filter(|_| streamed.is_none()) {
                return (news, Hearing::Streaming(stream));
            }
            if is_whole {
                self.add_history(&mut news).await;
            }
            return (news, Hearing::Otherwise);
        }
        drop(stream);
        let Observed { value, wire } = self.read(&news.value.task, false).await;
        let report = &mut news.value;
        let mut ahead = None;
        match value {
            Ok(mut read) => {
                ahead = streamed.filter(|streamed| !bear_out(&mut read, streamed));
                report.updates.retain(|update| streamed_rest(update).is_none());
                report.updates.extend(read.updates);
                report.usage = read.usage.or(report.usage);
                report.turn_usage = report.turn_usage.or(read.turn_usage);
                report.history = read.history;
                news.wire.extend(wire);
            }
            Err(ReadError::Failed(_)) if !self.trusts_stream => {
                report.updates.retain(|update| streamed_rest(update).is_none());
                ahead = streamed;
            }
            Err(_) => {}
        }
        (news, ahead.map_or(Hearing::Otherwise, |status| Hearing::Ahead(status.into())))
    }

    /// A reply that says nothing is not taken for the outcome while its history cannot be read. Polling brings both.
    async fn add_history(&self, news: &mut Observed<TaskReport>) {
        let report = &mut news.value;
        let has_said = report.history.is_some()
            || report.updates.len() > 1
            || report.status().is_some_and(|it| it.message.is_some());
        let _slot = self.link.slot().await;
        if self.link.client.add_history(report, &mut news.wire, &self.call).await.is_err() && !has_said {
            report.updates.clear();
        }
    }

    fn heard(&self, news: Observed<TaskReport>, hearing: Hearing) -> Done {
        Done::Observed(Input::Heard { agent: self.agent.clone(), report: news.value }, news.wire, hearing)
    }
}

/// It lets the rules see how long the task has been silent.
fn nothing_new(task: &TaskId) -> Observed<TaskReport> {
    Observed { value: TaskReport::new(task.clone(), None, Vec::new()), wire: Vec::new() }
}

/// Whether `GetTask` shows the state that the stream ended in. It then gets what only the stream had.
fn bear_out(read: &mut TaskReport, streamed: &TaskStatus) -> bool {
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
