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
        let value = match self.wait().await {
            Some(Reply::Task(report)) => Ok(Reply::Task(self.batch(report))),
            Some(message) => {
                self.closed = true;
                Ok(message)
            }
            None => Err(self.failure.take().unwrap_or_else(|| unknown("the agent's stream ended with no reply in it"))),
        };
        self.observed(value).map(|value| value.map(|reply| (reply, (!self.closed).then_some(self))))
    }

    /// All that has arrived, waiting if that is nothing. None once the stream is cut, ended or silent too long.
    ///
    /// Cancel-safe: nothing is taken from the stream until it can be returned.
    pub async fn next(&mut self) -> Option<Observed<TaskReport>> {
        loop {
            if let Reply::Task(report) = self.wait().await? {
                let report = self.batch(report);
                return Some(self.observed(report));
            }
        }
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

    /// Adds to `report` whatever can be had without waiting.
    fn batch(&mut self, mut report: TaskReport) -> TaskReport {
        let mut taken = 0;
        while self.evidence.len() < BATCH_BYTES && !self.closed {
            if let Some(reply) = self.decoded() {
                if let Reply::Task(more) = reply {
                    merge(&mut report, more);
                }
            } else if let Some(chunk) =
                self.body.as_mut().filter(|_| taken < BATCH_BYTES).and_then(|body| body.next().now_or_never())
            {
                taken += chunk.as_ref().and_then(|chunk| chunk.as_ref().ok()).map_or(0, |bytes| bytes.len());
                self.take_in(chunk);
            } else {
                break;
            }
        }
        self.deadline = Instant::now() + self.silence;
        report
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
        let ended = [TaskState::Completed, TaskState::Failed, TaskState::Canceled, TaskState::Rejected];
        self.closed = self.reader.overflowed() || self.state.is_some_and(|state| ended.contains(&state));
        Some(Reply::Task(report))
    }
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
        let finished = self.closed || self.state.is_some_and(|state| state != TaskState::Working);
        let Some(mut body) = self.body.take().filter(|_| finished) else { return };
        if let (None, Ok(runtime)) = (body.next().now_or_never(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move { timeout(LINGER, body.next()).await.is_ok() });
        }
    }
}
