//! A stream of news about one task, read in batches.

use std::time::Duration;

use futures::{FutureExt, StreamExt};
use http::{HeaderMap, StatusCode};
use tokio::time::{Instant, timeout, timeout_at};

use super::{
    Body, Observed, Request,
    conceal::Concealer,
    exchange::{Opened, received, response_head, timed_out, unknown, unreadable},
    fault,
    json::Unreadable,
    read::{Reader, unwrap_data_parts},
    request::Dialect,
    sse::Decoder,
};
use crate::{
    agent::Connection,
    projections::{Failure, Reply, TaskId, TaskReport, TaskState, TaskStatus, Update},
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

/// An open stream.
pub(crate) struct Feed {
    /// None once nothing more will be read from it.
    body: Option<Body>,
    decoder: Decoder,
    reader: Reader,
    concealer: Concealer,
    limits: crate::Limits,
    dialect: Dialect,
    head: String,
    /// Events that have been read and not yet handed on, one to a line.
    evidence: String,
    /// The batch being gathered, and when it closes. It is kept here so that a dropped wait loses nothing.
    batch: Option<(TaskReport, Instant)>,
    task: Option<TaskId>,
    state: Option<TaskState>,
    silence: Duration,
    /// Keep-alive comments do not move it: a server can send those long after it has lost track of the task.
    deadline: Instant,
    /// Why the stream stopped short.
    failure: Option<Failure>,
    closed: bool,
}

impl Feed {
    pub(super) fn new(opened: Opened, request: &Request, connection: &Connection, task: Option<TaskId>) -> Self {
        Self {
            head: response_head(opened.head.status, request),
            body: Some(opened.body),
            decoder: Decoder::new(connection.limits.frame),
            reader: Reader::new(connection.limits),
            concealer: opened.concealer,
            limits: connection.limits,
            dialect: request.dialect,
            evidence: String::new(),
            batch: None,
            task,
            state: None,
            silence: connection.timeout,
            deadline: opened.deadline,
            failure: None,
            closed: false,
        }
    }

    /// The first thing that the agent says, with all that has arrived behind it, and the feed if more may follow.
    pub(super) async fn first(mut self) -> Observed<Result<(Reply, Option<Self>), Failure>> {
        let reply = match self.wait().await {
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
        self.observed(value).map(|value| value.map(|reply| (reply, (!self.closed).then_some(self))))
    }

    /// The next batch of news. None once the stream is cut, ended or silent too long. Cancel-safe.
    pub async fn next(&mut self) -> Option<Observed<TaskReport>> {
        while self.batch.is_none() {
            if let Reply::Task(report) = self.wait().await? {
                self.batch = Some((report, Instant::now() + BATCH_WINDOW));
            }
        }
        let report = self.gather().await?;
        Some(self.observed(report))
    }

    fn observed<T>(&mut self, value: T) -> Observed<T> {
        Observed { value, wire: vec![received(self.head.clone(), std::mem::take(&mut self.evidence))] }
    }

    async fn wait(&mut self) -> Option<Reply> {
        loop {
            if let Some(reply) = self.decoded() {
                return Some(reply);
            }
            let body = self.body.as_mut().filter(|_| !self.closed)?;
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
        while self.evidence.len() < BATCH_BYTES && !self.closed {
            let (reply, (report, closes)) = (self.decoded(), self.batch.as_mut()?);
            match (reply, &mut self.body) {
                (Some(Reply::Task(more)), _) => merge(report, more),
                (None, Some(body)) if !rests(self.state) && Instant::now() < *closes => {
                    let Ok(chunk) = timeout_at(*closes, body.next()).await else { break };
                    self.take_in(chunk);
                }
                _ => break,
            }
        }
        self.deadline = Instant::now() + self.silence;
        self.batch.take().map(|(report, _)| report)
    }

    fn take_in(&mut self, chunk: Option<Result<bytes::Bytes, String>>) {
        match chunk {
            Some(Ok(bytes)) => {
                if self.decoder.push(&bytes).is_err() {
                    self.stop(unreadable(Unreadable::Over("frame", self.limits.frame)));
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
    fn decoded(&mut self) -> Option<Reply> {
        while !self.closed {
            let document = self.concealer.document(&self.decoder.pop()?, &self.limits);
            // Only a flood of events that mean nothing to us gets past this.
            if self.evidence.len() < 2 * BATCH_BYTES {
                self.evidence.extend([if self.evidence.is_empty() { "" } else { "\n" }, &document.text]);
            }
            let result = document.value.map_err(unreadable);
            match result.and_then(|event| fault::result_of(StatusCode::OK, &HeaderMap::new(), event)) {
                Ok(mut result) => {
                    if self.dialect == Dialect::Proto {
                        unwrap_data_parts(&mut result);
                    }
                    if let Some(reply) = self.reader.reply(result).and_then(|reply| self.admit(reply)) {
                        return Some(reply);
                    }
                }
                // What was lost may have been a chunk, so nothing after it can be appended.
                Err(failure) => {
                    (self.body, self.failure, self.closed) = (None, Some(failure), true);
                }
            }
        }
        None
    }

    fn admit(&mut self, reply: Reply) -> Option<Reply> {
        let report = match (reply, &self.task) {
            (Reply::Task(report), Some(task)) if report.task != *task => return None,
            (Reply::Task(report), _) => report,
            // In the midst of a task, a message is a word on its progress.
            (Reply::Message { context, message, .. }, Some(task)) => {
                let state = self.state.filter(|state| *state == TaskState::Working)?;
                let updates = vec![Update::Status(TaskStatus { state, message: Some(message), time: None })];
                TaskReport { task: task.clone(), context, updates, usage: None }
            }
            (message, None) => return Some(message),
        };
        self.task.get_or_insert_with(|| report.task.clone());
        if let Some(Update::Status(status) | Update::Snapshot { status, .. }) = report.updates.last() {
            self.state = Some(status.state);
        }
        self.closed = self.reader.overflowed() || self.state.is_some_and(TaskState::is_ended);
        Some(Reply::Task(report))
    }
}

fn rests(state: Option<TaskState>) -> bool {
    state.is_some_and(|state| state.is_waiting() || state.is_ended())
}

/// Runs of appended chunks become one, which keeps a batch small.
fn merge(report: &mut TaskReport, more: TaskReport) {
    report.context = report.context.take().or(more.context);
    report.usage = more.usage.or(report.usage);
    for update in more.updates {
        match (report.updates.last_mut(), update) {
            (Some(Update::Chunk { artifact: open, .. }), Update::Chunk { artifact, append: true })
                if open.id == artifact.id
                    && (artifact.name.is_none() || artifact.name == open.name)
                    && (artifact.extra.is_empty() || artifact.extra == open.extra) =>
            {
                open.parts.extend(artifact.parts);
            }
            (_, update) => report.updates.push(update),
        }
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        // Dropping a body just before its end would cost a new connection for every turn.
        let finished = self.closed || rests(self.state);
        let Some(mut body) = self.body.take().filter(|_| finished) else { return };
        if let (None, Ok(runtime)) = (body.next().now_or_never(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move { timeout(LINGER, body.next()).await.is_ok() });
        }
    }
}
