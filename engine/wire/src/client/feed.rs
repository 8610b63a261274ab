//! A stream of news about one task, read in batches.

use std::time::Duration;

use futures::{FutureExt, StreamExt};
use http::{HeaderMap, StatusCode};
use projections::{
    Failure, FailureKind, Message, Reply, TaskId, TaskReport, TaskState, TaskStatus, Update, gateway::Annotation,
};
use tokio::time::{Instant, timeout, timeout_at};

use super::{
    Body, CallContext, Observed,
    exchange::{OpenResponse, is_over_limit, received, response_head, timed_out, unknown, unreadable},
};
use crate::{
    agent::{ConnectionSettings, Limits},
    codec::{Dialect, EncodedCall, frames::FrameDecoder, json::BadJson, part, read_error, read_reply::ReplyReader},
    secrets::{Concealer, Lookahead},
};

/// A batch is one commit. It is closed once its events come to this many bytes.
const BATCH_BYTES: usize = 256 << 10;
/// How long a batch stays open for more of a working task's events. HTTP hands over one piece at a time even of a
/// backlog, so taking only what is at hand would make a commit of every chunk.
const BATCH_WINDOW: Duration = Duration::from_millis(20);
/// Shorter for the first batch, which has the task's id.
const FIRST_WINDOW: Duration = Duration::from_millis(2);
/// How long to wait for the end of a stream that has no more to say, so that its connection can be used again.
const LINGER: Duration = Duration::from_millis(250);

/// How long to read on after a task's last status. Some agents send their whole task, with its usage, behind that.
const AFTER_LAST_STATUS: Duration = Duration::from_millis(500);
/// A lone message should end its stream. One that does not may be the first token of many, for this long.
const SECOND_MESSAGE: Duration = Duration::from_secs(5);
/// Messages with no task behind them cannot be followed, so they are gathered in memory, for at most this long.
const LONGEST_WITHOUT_TASK: Duration = Duration::from_secs(15 * 60);

/// An open stream.
pub struct Feed {
    /// None once nothing more will be read from it.
    body: Option<Body>,
    decoder: FrameDecoder,
    reader: ReplyReader,
    concealer: Concealer,
    lookahead: Lookahead,
    limits: Limits,
    dialect: Dialect,
    head: String,
    /// Events that have been read and not yet handed on, one to a line.
    evidence: String,
    /// The batch being gathered, and when it closes. It is kept here so that a dropped wait loses nothing.
    batch: Option<(TaskReport, Instant)>,
    task: Option<TaskId>,
    state: Option<TaskState>,
    silence: Duration,
    /// Whether silence never ends it, once it has named its task.
    ignores_silence: bool,
    /// How many bytes its events have had.
    read: usize,
    /// When silence ends the stream. Keep-alive comments do not move it, since a server can send those long after it
    /// has lost track of the task.
    deadline: Instant,
    /// Why the stream stopped short.
    failure: Option<Failure>,
    closed: bool,
}

impl Feed {
    pub(super) fn new(
        opened: OpenResponse,
        request: &EncodedCall,
        connection: &ConnectionSettings,
        call: &CallContext,
        ignores_silence: bool,
    ) -> Self {
        Self {
            head: response_head(opened.head.status, request),
            concealer: opened.grant.concealer,
            lookahead: Lookahead::default(),
            body: Some(opened.body),
            decoder: FrameDecoder::new(connection.limits.frame),
            reader: ReplyReader::new(connection.limits, &call.about),
            limits: connection.limits,
            dialect: request.dialect,
            evidence: String::new(),
            batch: None,
            task: None,
            state: None,
            silence: connection.timeout,
            ignores_silence,
            read: 0,
            deadline: opened.deadline,
            failure: None,
            closed: false,
        }
    }

    /// The first thing that the agent says, with all that has arrived behind it, and the feed if more may follow.
    pub(super) async fn first(mut self) -> Observed<Result<(Reply, Option<Self>), Failure>> {
        let reply = match self.first_reply().await {
            Some(Reply::Task(report)) => {
                self.batch = Some((report, Instant::now() + FIRST_WINDOW));
                self.gather().await.map(Reply::Task)
            }
            other => {
                self.closed = true;
                other
            }
        };
        let silent = || unknown("the agent's stream ended with no reply in it");
        let value = reply.ok_or_else(|| self.failure.take().unwrap_or_else(silent));
        self.observed(value)
            .map(|value| value.map(|reply| (reply, (!self.closed || self.exceeded_limit().is_some()).then_some(self))))
    }

    /// The first news of a task, or else all of the stream's messages as one.
    async fn first_reply(&mut self) -> Option<Reply> {
        let mut first = self.next_reply().await?;
        let Reply::Message { message: whole, usage: total, cut, annotation, .. } = &mut first else {
            return Some(first);
        };
        let ends = Instant::now() + LONGEST_WITHOUT_TASK;
        let mut is_lone = true;
        self.deadline = Instant::now() + self.silence.min(SECOND_MESSAGE);
        while let Some(reply) = self.next_reply().await {
            match reply {
                Reply::Task(mut report) => {
                    report.updates.insert(0, progress(std::mem::take(whole), annotation.take()));
                    return Some(Reply::Task(report));
                }
                Reply::Message { message, usage, .. } => {
                    whole.parts.extend(message.parts);
                    *total = usage.or(*total);
                }
            }
            is_lone = false;
            self.deadline = ends.min(Instant::now() + self.silence);
            if self.read > self.limits.turn {
                self.stop(unreadable(BadJson::Over("turn", self.limits.turn)));
                break;
            }
        }
        *cut = self.failure.take().filter(|it| !is_lone || *it != timed_out()).map(|failure| failure.detail);
        Some(first)
    }

    /// The limit that an event passed, in words, if that is why the stream was given up.
    pub fn exceeded_limit(&self) -> Option<String> {
        self.failure.as_ref().filter(|failure| is_over_limit(failure)).map(|failure| failure.detail.clone())
    }

    /// How long it has had no news.
    pub fn silent_for(&self) -> Duration {
        (Instant::now() + self.silence).saturating_duration_since(self.deadline)
    }

    /// The next batch of news. None once the stream is cut, ended or silent too long. Cancel-safe.
    pub async fn next(&mut self) -> Option<Observed<TaskReport>> {
        while self.batch.is_none() {
            if let Reply::Task(report) = self.next_reply().await? {
                self.batch = Some((report, Instant::now() + BATCH_WINDOW));
            }
        }
        let report = self.gather().await?;
        Some(self.observed(report))
    }

    fn observed<T>(&mut self, value: T) -> Observed<T> {
        Observed { value, wire: vec![received(self.head.clone(), std::mem::take(&mut self.evidence))] }
    }

    async fn next_reply(&mut self) -> Option<Reply> {
        loop {
            if let Some(reply) = self.next_decoded() {
                return Some(reply);
            }
            let body = self.body.as_mut().filter(|_| !self.closed)?;
            if let Some(due) = self.lookahead.due() {
                if let Ok(chunk) = timeout_at(due, body.next()).await {
                    self.take_in(chunk);
                }
                // The held events are news, so the stream is not silent.
                self.deadline = self.deadline.max(Instant::now() + self.silence);
                continue;
            }
            if self.ignores_silence && self.task.is_some() {
                let chunk = body.next().await;
                self.take_in(chunk);
                // A flood of comments would otherwise never give way to the caller's timer.
                tokio::task::consume_budget().await;
                continue;
            }
            match timeout_at(self.deadline, body.next()).await {
                Ok(chunk) => self.take_in(chunk),
                Err(_) => self.stop(timed_out()),
            }
            // A timeout never fires on a stream that is always ready, as a flood of comments is.
            if Instant::now() > self.deadline && !self.decoder.has_event() {
                self.stop(timed_out());
            }
        }
    }

    /// Adds to the open batch until it is full, its time is up, or the task has come to rest.
    async fn gather(&mut self) -> Option<TaskReport> {
        let mut last_read = None;
        while !self.closed && (self.evidence.len() < BATCH_BYTES || self.has_ended()) {
            let reply = self.next_decoded();
            let has_ended = self.has_ended();
            let (report, closes) = self.batch.as_mut()?;
            let closes = if has_ended { *last_read.get_or_insert(Instant::now() + AFTER_LAST_STATUS) } else { *closes };
            match (reply, &mut self.body) {
                (Some(Reply::Task(more)), _) => merge(report, more),
                (None, Some(body)) if (has_ended || !is_at_rest(self.state)) && Instant::now() < closes => {
                    let Ok(chunk) = timeout_at(closes, body.next()).await else { break };
                    self.take_in(chunk);
                }
                _ => break,
            }
        }
        self.closed |= self.has_ended();
        self.deadline = Instant::now() + self.silence;
        self.batch.take().map(|(report, _)| report)
    }

    fn has_ended(&self) -> bool {
        self.state.is_some_and(TaskState::is_ended)
    }

    fn take_in(&mut self, chunk: Option<Result<bytes::Bytes, String>>) {
        match chunk {
            Some(Ok(bytes)) => {
                if self.decoder.push(&bytes).is_err() {
                    self.stop(unreadable(BadJson::Over("frame", self.limits.frame)));
                }
            }
            Some(Err(why)) => self.stop(unknown(format!("the agent's stream was cut: {why}"))),
            None => {
                self.body = None;
                self.decoder.end();
            }
        }
    }

    fn stop(&mut self, failure: Failure) {
        self.body = None;
        self.failure.get_or_insert(failure);
    }

    /// The next event that has wholly arrived and concerns our task.
    fn next_decoded(&mut self) -> Option<Reply> {
        while !self.closed {
            let document =
                self.lookahead.next(|| self.decoder.pop(), self.body.is_none(), &self.concealer, &self.limits)?;
            self.read += document.text.len();
            // Only a flood of events that mean nothing to us, or of messages with no task, gets past this.
            if self.evidence.len() < if self.task.is_some() { 2 * BATCH_BYTES } else { self.limits.turn } {
                self.evidence.extend([if self.evidence.is_empty() { "" } else { "\n" }, &document.text]);
            }
            let result = document.value.map_err(unreadable);
            match result.and_then(|event| read_error::result_of(StatusCode::OK, &HeaderMap::new(), event)) {
                Ok(mut result) => {
                    part::unwrap_proto(&mut result, self.dialect);
                    if let Some(reply) = self.reader.reply(result).and_then(|reply| self.admit(reply)) {
                        return Some(reply);
                    }
                }
                // What was lost may have been a chunk, so nothing after it can be appended.
                Err(failure) => {
                    let is_refusal = matches!(failure.kind, FailureKind::Refused | FailureKind::Busy);
                    let refusal = is_refusal.then(|| failure.detail.clone());
                    self.body = None;
                    self.failure = Some(failure);
                    self.closed = true;
                    let report = TaskReport::new(self.task.clone()?, None, Vec::new());
                    return refusal.is_some().then_some(Reply::Task(TaskReport { refusal, ..report }));
                }
            }
        }
        None
    }

    fn admit(&mut self, reply: Reply) -> Option<Reply> {
        let report = match (reply, &self.task) {
            (Reply::Task(report), Some(task)) if report.task != *task => return None,
            (Reply::Task(report), _) => report,
            // In the midst of a task, a message is one more thing that the agent says while it works.
            (Reply::Message { context, message, annotation, .. }, Some(task)) if !is_at_rest(self.state) => {
                TaskReport::new(task.clone(), context, vec![progress(message, annotation)])
            }
            // Behind its last status, it is the closing message that the status lacked.
            (Reply::Message { context, message, annotation, .. }, Some(task)) => {
                let state = self.state.filter(|state| state.is_ended())?;
                let status = TaskStatus { state, message: Some(message), time: None, annotation };
                TaskReport::new(task.clone(), context, vec![Update::Status(status)])
            }
            (message, None) => return Some(message),
        };
        self.task.get_or_insert_with(|| report.task.clone());
        self.state = report.status().map(|status| status.state).or(self.state);
        let is_whole = matches!(report.updates[..], [Update::Snapshot { .. }]);
        self.closed = self.reader.overflowed() || (is_whole && self.has_ended());
        Some(Reply::Task(report))
    }
}

fn is_at_rest(state: Option<TaskState>) -> bool {
    state.is_some_and(TaskState::is_at_rest)
}

fn progress(message: Message, annotation: Option<Box<Annotation>>) -> Update {
    Update::Status(TaskStatus { state: TaskState::Working, message: Some(message), time: None, annotation })
}

/// Runs of appended chunks become one, which keeps a batch small.
fn merge(report: &mut TaskReport, more: TaskReport) {
    report.context = report.context.take().or(more.context);
    report.usage = more.usage.or(report.usage);
    report.turn_usage = more.turn_usage.or(report.turn_usage);
    report.refusal = more.refusal;
    // A history says nothing of what came after it.
    if !more.updates.is_empty() {
        report.history = more.history;
    }
    for update in more.updates {
        match (report.updates.last_mut(), update) {
            (
                Some(Update::Chunk { artifact: open, annotation: known, .. }),
                Update::Chunk { artifact, append: true, annotation },
            ) if open.id == artifact.id
                && annotation == *known
                && (artifact.name.is_none() || artifact.name == open.name)
                && (artifact.extra.is_empty() || artifact.extra == open.extra) =>
            {
                open.parts.extend(artifact.parts);
            }
            (
                Some(Update::Status(last)),
                Update::Status(TaskStatus { state, message: Some(message), time: None, .. }),
            ) if state.is_ended() && state == last.state => {
                let said = &mut last.message.get_or_insert_default().parts;
                said.extend(if *said == message.parts { Vec::new() } else { message.parts });
            }
            (_, update) => report.updates.push(update),
        }
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        // Dropping a body just before its end would cost a new connection for every turn.
        let finished = self.closed || is_at_rest(self.state);
        let Some(mut body) = self.body.take().filter(|_| finished) else { return };
        if body.next().now_or_never().is_none()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(async move { timeout(LINGER, body.next()).await.is_ok() });
        }
    }
}
