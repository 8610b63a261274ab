//! Looks for a message at its agent, to learn whether it arrived.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, OnceLock, PoisonError, Weak},
    time::Duration,
};

use serde_json::Value;
use tokio::time::timeout;

use super::{
    Call, Client, Observed, ReadError, Request, Sought,
    conceal::Concealer,
    exchange::{OVER_LIMIT, received, unknown},
    fault, json, read,
    request::{Dialect, History},
};
use crate::projections::{Failure, FailureKind, Finding, TaskId, TaskReport, TaskState, TaskStatus, Timestamp, Update};

/// The most that A2A allows.
const PAGE_SIZE: u32 = 100;
/// A scan reads this far back beyond the time of sending, since the agent's clock is not ours.
const CLOCK_MARGIN: Duration = Duration::from_secs(300);

/// The searches that wait for a scan of the agent's recent tasks.
#[derive(Default)]
pub(super) struct Scans {
    waiting: Mutex<Vec<Weak<Seeker>>>,
    running: tokio::sync::Mutex<()>,
}

struct Seeker {
    sought: Sought,
    outcome: OnceLock<Outcome>,
}

#[derive(Clone)]
enum Outcome {
    /// The listed task that holds the message.
    Listed(Value),
    Missed(Finding),
}

pub(super) struct Page {
    tasks: Vec<Value>,
    next: Option<String>,
}

impl Client {
    /// Looks for a message: in its task if it named one, or else in a listing of tasks.
    pub async fn search(&self, sought: &Sought, call: &Call) -> Observed<Finding> {
        if let Some(task) = &sought.task {
            return self.search_task(task, sought, call).await;
        }
        let seeker = Arc::new(Seeker { sought: sought.clone(), outcome: OnceLock::new() });
        // Each page has the agent's timeout. The caller's own cap applies to the whole.
        let _ = timeout(call.within.unwrap_or(Duration::MAX), self.seek(&seeker, call)).await;
        match seeker.outcome.get().cloned() {
            Some(Outcome::Listed(task)) => self.adopt(task, call).await,
            Some(Outcome::Missed(finding)) => Observed::bare(finding),
            None => Observed::bare(Finding::Inconclusive("the search ran out of time".to_owned())),
        }
    }

    /// Looks for a message in a task that someone says has it. If it does not, that shows nothing about the message.
    pub async fn check_lead(&self, task: &TaskId, sought: &Sought, call: &Call) -> Option<Observed<Finding>> {
        Some(self.search_task(task, sought, call).await).filter(|seen| matches!(seen.value, Finding::Found(_)))
    }

    async fn search_task(&self, task: &TaskId, sought: &Sought, call: &Call) -> Observed<Finding> {
        self.fetch_task(task, History::All, call).await.map(|result| {
            let shown = |result| read::message_ids(read::bare_task(result)).any(|id| sought.message_id == id);
            let present = result.as_ref().is_ok_and(shown);
            match result.and_then(|result| self.report(result, task)) {
                Ok(report) if present => Finding::Found(report),
                Ok(report) => Finding::Absent(Some(report)),
                Err(ReadError::Gone) => Finding::TaskGone,
                Err(ReadError::Failed(failure)) => Finding::Inconclusive(failure.detail),
            }
        })
    }

    /// A listing has no artifacts, so the task is read in full.
    async fn adopt(&self, mut listed: Value, call: &Call) -> Observed<Finding> {
        let Some(task) = json::text(&listed, &["id"]).map(TaskId::from) else {
            return Observed::bare(Finding::Inconclusive("the task that has the message is listed with no id".into()));
        };
        let context = json::text(&listed, &["contextId", "context_id"]).map(Into::into);
        Concealer::of(&call.secrets).json(&mut listed);
        let mut found = self.get_task(&task, call).await.map(|read| {
            // The message arrived, whatever else fails. The state is left for later reads, which bring the artifacts.
            let updates = vec![Update::Status(TaskStatus { state: TaskState::Working, message: None, time: None })];
            Finding::Found(read.unwrap_or(TaskReport { task, context, updates, usage: None }))
        });
        found.wire.insert(0, received("200 ListTasks, the match only".to_owned(), listed.to_string()));
        found
    }

    /// Gives `seeker` its outcome, from a scan that began after this was called.
    async fn seek(&self, seeker: &Arc<Seeker>, call: &Call) {
        // A scan may serve others, so it carries nothing that is this conversation's own but its identity.
        let call = Call { within: None, secrets: Arc::default(), ..call.clone() };
        let context = seeker.sought.context.as_deref();
        if context.is_some() || self.auth.is_per_user() {
            return self.scan(std::slice::from_ref(seeker), context, &call).await;
        }
        let waiting = || self.scans.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        waiting().push(Arc::downgrade(seeker));
        // Doubts come in crowds, after a crash or an outage: let the rest join.
        tokio::task::yield_now().await;
        let _running = self.scans.running.lock().await;
        if seeker.outcome.get().is_none() {
            // They stay on the list until they are served, in case this future is dropped.
            let mut seekers = Vec::new();
            waiting().retain(|seeker| {
                let unserved = seeker.upgrade().filter(|seeker| seeker.outcome.get().is_none());
                unserved.map(|seeker| seekers.push(seeker)).is_some()
            });
            self.scan(&seekers, None, &call).await;
        }
    }

    async fn scan(&self, seekers: &[Arc<Seeker>], context: Option<&str>, call: &Call) {
        let mut unfound: HashMap<_, Vec<_>> = HashMap::new();
        for seeker in seekers {
            unfound.entry(seeker.sought.message_id.as_str()).or_default().push(&**seeker);
        }
        let mut size = PAGE_SIZE;
        let finding = loop {
            match self.read_pages(&mut unfound, context, size, call).await {
                Ok(()) => break Finding::Absent(None),
                // Other people's long histories can make a full page too large to read.
                Err(failure) if failure.code == Some(OVER_LIMIT) && size > 1 => size /= 10,
                Err(failure) if cannot_list(&failure) => break Finding::Unsupported,
                Err(failure) => break Finding::Inconclusive(failure.detail),
            }
        };
        for seeker in seekers {
            seeker.outcome.get_or_init(|| Outcome::Missed(finding.clone()));
        }
    }

    /// Succeeds if it saw every task that could hold one of the messages still unfound.
    async fn read_pages(
        &self,
        unfound: &mut HashMap<&str, Vec<&Seeker>>,
        context: Option<&str>,
        size: u32,
        call: &Call,
    ) -> Result<(), Failure> {
        let sent = unfound.values().flatten().map(|seeker| seeker.sought.first_sent).min().unwrap_or_default();
        let mut horizon = Horizon::new(sent);
        let (mut token, mut seen, limit) = (None, HashSet::new(), self.connection.limits.pages);
        for number in 1..=limit {
            let page = self.page(context, size, token.as_deref(), History::All, call).await?;
            let passed = horizon.is_passed_by(&page.tasks);
            match_tasks(&page.tasks, unfound);
            token = page.next.filter(|_| !passed);
            match &token {
                _ if unfound.is_empty() => return Ok(()),
                Some(token) if !seen.insert(blake3::hash(token.as_bytes())) => {
                    return Err(unknown("the agent's listing of tasks goes round in a circle"));
                }
                Some(_) => {}
                None if number == 1 => return Ok(()),
                None => {
                    // A task that changed while we paged has moved to the front.
                    match_tasks(&self.page(context, size, None, History::All, call).await?.tasks, unfound);
                    return Ok(());
                }
            }
        }
        Err(unknown(format!("the agent lists more recent tasks than the {limit} pages allowed by `limits.pages`")))
    }

    /// One page of a listing. It is other people's business, so none of it becomes evidence here.
    pub(super) async fn page(
        &self,
        context: Option<&str>,
        size: u32,
        token: Option<&str>,
        history: History,
        call: &Call,
    ) -> Result<Page, Failure> {
        const FIELDS: [&str; 7] =
            ["tasks", "nextPageToken", "next_page_token", "pageSize", "page_size", "totalSize", "total_size"];
        // This form defines no listing, and its servers answer the attempt with a 500 that would look passing.
        if Dialect::of(&self.route(call).await?.route) == Dialect::Proto {
            let refusal = Failure::new(FailureKind::Refused, "this binding of A2A 0.3 cannot list tasks");
            return Err(Failure { code: Some(fault::UNSUPPORTED_OPERATION), ..refusal });
        }
        match self.ask(|route| Request::list(route, context, size, token, history), call).await.value? {
            Value::Array(tasks) => Ok(Page { tasks, next: None }),
            // Protobuf writes an empty listing as `{}`.
            Value::Object(mut page) if page.is_empty() || FIELDS.iter().any(|name| page.contains_key(*name)) => {
                Ok(Page {
                    tasks: json::take_list(&mut page, &FIELDS[..1]),
                    next: json::take_text(&mut page, &FIELDS[1..3]),
                })
            }
            _ => Err(unknown("the agent's response is not a listing of tasks")),
        }
    }
}

pub(super) fn cannot_list(failure: &Failure) -> bool {
    failure.kind == FailureKind::Refused
        && (fault::is_unspoken(failure) || failure.code == Some(fault::UNSUPPORTED_OPERATION))
}

fn match_tasks(tasks: &[Value], unfound: &mut HashMap<&str, Vec<&Seeker>>) {
    for task in tasks {
        for seeker in read::message_ids(task).filter_map(|id| unfound.remove(id)).flatten() {
            seeker.outcome.get_or_init(|| Outcome::Listed(task.clone()));
        }
    }
}

/// Tells when a listing has gone back far enough. `statusTimestampAfter` would do that, but servers disagree on it.
struct Horizon {
    /// The time of sending, or that of the newest task if the agent's clock is behind.
    since: Timestamp,
    last: Option<Timestamp>,
    /// Only a listing that has been newest first so far can be cut short.
    ordered: bool,
}

impl Horizon {
    fn new(sent: Timestamp) -> Self {
        Self { since: sent, last: None, ordered: true }
    }

    fn is_passed_by(&mut self, tasks: &[Value]) -> bool {
        for task in tasks {
            let time = task.pointer("/status/timestamp").and_then(read::time);
            self.ordered &= time.is_some_and(|time| self.last.is_none_or(|last| time <= last));
            if let (None, Some(newest)) = (self.last, time) {
                self.since = self.since.min(newest);
            }
            self.last = time.or(self.last);
        }
        self.ordered && self.last.is_some_and(|last| last < self.since - CLOCK_MARGIN)
    }
}
