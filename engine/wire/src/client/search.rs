//! Looks for a message at its agent, to learn whether it arrived.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, OnceLock, Weak},
    time::Duration,
};

use projections::{
    ContextId, Failure, FailureKind, Finding, TaskId, TaskReport, TaskState, TaskStatus, Timestamp, Update,
};
use serde_json::Value;
use tokio::time::timeout;

use super::{
    CallContext, Client, Observed, ReadError, SoughtMessage,
    exchange::{OVER_LIMIT, received, unknown},
    history_length::HistoryLength,
};
use crate::{
    codec::{
        Dialect,
        history::{About, is_from_agent},
        json, read_error, read_reply,
    },
    model::{AgentCall, ErrorCode, TaskPage, TaskQuery},
    secrets::Concealer,
    sync::lock,
};

/// The most that A2A allows.
const PAGE_SIZE: usize = 100;
/// A scan reads this far back beyond the time of sending, since the agent's clock is not ours.
const CLOCK_MARGIN: Duration = Duration::from_secs(300);

/// How many tasks that are listed without their history are read one by one.
const MOST_READS: usize = 200;
/// After this many of them have shown none even so, the agent is taken to keep none.
const MOST_BLANK_READS: usize = 3;

/// The searches that wait for a scan of the agent's recent tasks.
#[derive(Default)]
pub(super) struct Scans {
    waiting: Mutex<Vec<Weak<Seeker>>>,
    running: tokio::sync::Mutex<()>,
}

struct Seeker {
    sought: SoughtMessage,
    /// The listed task that holds the message, or what a search that missed it has shown.
    outcome: OnceLock<Result<Value, Box<Finding>>>,
}

impl Client {
    /// Looks for a message: in its task if it named one, or else in a listing of tasks.
    pub async fn search(&self, sought: &SoughtMessage, call: &CallContext) -> Observed<Finding> {
        if let Some(task) = &sought.task {
            return self.search_task(task, sought, call).await;
        }
        let seeker = Arc::new(Seeker { sought: sought.clone(), outcome: OnceLock::new() });
        // Each page has the agent's timeout. The caller's own cap applies to the whole.
        let _ = timeout(call.within.unwrap_or(Duration::MAX), self.seek(&seeker, call)).await;
        match seeker.outcome.get().cloned() {
            Some(Ok(task)) => self.adopt(task, call).await,
            Some(Err(finding)) => Observed::bare(*finding),
            None => Observed::bare(Finding::Inconclusive("the search ran out of time".to_owned())),
        }
    }

    /// Looks for a message in one task.
    pub async fn search_task(&self, task: &TaskId, sought: &SoughtMessage, call: &CallContext) -> Observed<Finding> {
        self.fetch_task(task, HistoryLength::Whole, call).await.map(|result| {
            let shown =
                |result| read_reply::message_ids(read_reply::bare_task(result)).any(|id| sought.message_id == id);
            let present = result.as_ref().is_ok_and(shown);
            match result.and_then(|result| self.report(result, task, call)) {
                Ok(report) if present => Finding::Found(report),
                Ok(report) => Finding::Absent(Some(report)),
                Err(ReadError::Gone) => Finding::TaskGone,
                Err(ReadError::Failed(failure)) => Finding::Inconclusive(failure.detail),
            }
        })
    }

    /// A listing has no artifacts, so the task is read in full.
    async fn adopt(&self, mut listed: Value, call: &CallContext) -> Observed<Finding> {
        let Some(task) = json::text(&listed, &["id"]).map(TaskId::from) else {
            return Observed::bare(Finding::Inconclusive("the task that has the message is listed with no id".into()));
        };
        let context = json::text(&listed, &["contextId", "context_id"]).map(Into::into);
        Concealer::default().watching(&call.secrets).json(&mut listed);
        let mut found = self.get_task(&task, call).await.map(|read| {
            // The message arrived, whatever else fails. The state is left for later reads, which bring the artifacts.
            let updates = vec![Update::Status(TaskStatus::new(TaskState::Working, None))];
            Finding::Found(read.unwrap_or(TaskReport::new(task, context, updates)))
        });
        found.wire.insert(0, received("200 ListTasks, the match only".to_owned(), listed.to_string()));
        found
    }

    /// Gives `seeker` its outcome, from a scan that began after this was called.
    async fn seek(&self, seeker: &Arc<Seeker>, call: &CallContext) {
        // A scan may serve others, so it carries nothing that is this conversation's own but its identity.
        let about =
            About { headers: call.about.headers.clone(), is_passed_on: call.about.is_passed_on, ..About::default() };
        let call = CallContext { within: None, secrets: Arc::default(), about, ..call.clone() };
        let has_own_headers = call.about.headers != self.connection.headers;
        let context = seeker.sought.context.as_ref();
        if context.is_some() || self.auth.is_per_user() || has_own_headers {
            return self.scan(std::slice::from_ref(seeker), context, &call).await;
        }
        lock(&self.scans.waiting).push(Arc::downgrade(seeker));
        // A crash or an outage puts many turns in doubt at once. Yielding lets their searches join this scan.
        tokio::task::yield_now().await;
        let _running = self.scans.running.lock().await;
        if seeker.outcome.get().is_none() {
            // They stay on the list until they are served, in case this future is dropped.
            let mut seekers = Vec::new();
            lock(&self.scans.waiting).retain(|seeker| {
                let unserved = seeker.upgrade().filter(|seeker| seeker.outcome.get().is_none());
                unserved.map(|seeker| seekers.push(seeker)).is_some()
            });
            self.scan(&seekers, None, &call).await;
        }
    }

    async fn scan(&self, seekers: &[Arc<Seeker>], context: Option<&ContextId>, call: &CallContext) {
        let mut unfound: HashMap<_, Vec<_>> = HashMap::new();
        for seeker in seekers {
            unfound.entry(seeker.sought.message_id.as_str()).or_default().push(&**seeker);
        }
        let mut size = PAGE_SIZE;
        let finding = loop {
            match self.read_pages(&mut unfound, context, size, call).await {
                Ok(finding) => break finding,
                // Other people's long histories can make a full page too large to read.
                Err(failure) if failure.code == Some(OVER_LIMIT) && size > 1 => size /= 10,
                Err(failure) if cannot_list(&failure) => break Finding::Unsupported,
                Err(failure) => break Finding::Inconclusive(failure.detail),
            }
        };
        for seeker in seekers {
            seeker.outcome.get_or_init(|| Err(finding.clone().into()));
        }
    }

    /// Gives the finding for the messages that it did not find, unless a task that could hold one went unseen.
    async fn read_pages(
        &self,
        unfound: &mut Unfound<'_>,
        context: Option<&ContextId>,
        size: usize,
        call: &CallContext,
    ) -> Result<Finding, Failure> {
        let sought = || unfound.values().flatten().map(|seeker| &seeker.sought);
        let exhaustive = sought().any(|sought| sought.exhaustive);
        let since = sought().map(|sought| sought.first_sent).min().unwrap_or_default();
        let mut listed = ListingCount { since, ordered: true, ..ListingCount::default() };
        let whole = HistoryLength::Whole;
        let limit = self.connection.limits.pages;
        let mut token = None;
        let mut tokens = HashSet::new();
        let mut shortfall = None;
        let mut is_counted = true;
        loop {
            // Beyond the horizon, tasks are only counted. One among them that has no time is read by itself.
            let history = if listed.is_past_horizon() { HistoryLength::Least } else { whole };
            let page = self.page(context, size, token.as_deref(), history, call).await?;
            listed.count(&page, unfound, token.is_none());
            let Some(next) = page.next_token.filter(|_| !unfound.is_empty()) else {
                // Servers that do not page cut a listing short, and some lose their place and give an empty page.
                let may_have_more = page.tasks.len() >= size || (page.tasks.is_empty() && token.is_some());
                let is_unsure = may_have_more && listed.total.is_none() && !listed.is_past_horizon();
                shortfall = is_unsure.then(|| "the agent's listing states no total, and may have been cut".to_owned());
                break;
            };
            if listed.is_past_horizon() && !exhaustive {
                is_counted = false;
                break;
            }
            let is_too_long = tokens.len() + 1 >= limit;
            let exceeds_limit = page.total.is_some_and(|total| total > limit as u64 * size as u64);
            shortfall = if is_too_long || (listed.is_past_horizon() && exceeds_limit) {
                Some(format!("the agent lists more tasks than the {limit} pages allowed by `limits.pages`"))
            } else if !tokens.insert(blake3::hash(next.as_bytes())) {
                Some("the agent's listing of tasks goes round in a circle".to_owned())
            } else {
                token = Some(next);
                continue;
            };
            break;
        }
        if token.is_some() && !unfound.is_empty() {
            // A task that changed while we paged has moved to the front.
            listed.count(&self.page(context, size, None, whole, call).await?, unfound, true);
        }
        self.read_one_by_one(&listed.unread, unfound, call).await?;
        match shortfall.or_else(|| listed.shortfall()) {
            _ if !is_counted => Ok(Finding::NotRecent),
            Some(why) if !unfound.is_empty() => Err(unknown(why)),
            _ => Ok(Finding::Absent(None)),
        }
    }

    /// Succeeds if it found every message, or saw the history of each of these tasks.
    async fn read_one_by_one(
        &self,
        tasks: &[TaskId],
        unfound: &mut Unfound<'_>,
        call: &CallContext,
    ) -> Result<(), Failure> {
        let mut blank = 0;
        for task in tasks.iter().take(MOST_READS) {
            if unfound.is_empty() || blank == MOST_BLANK_READS {
                break;
            }
            let read = self.fetch_task(task, HistoryLength::Whole, call).await.value.unwrap_or_default();
            match_task(read_reply::bare_task(&read), unfound);
            blank += usize::from(!has_whole_history(read_reply::bare_task(&read)));
        }
        match unfound.is_empty() || (blank == 0 && tasks.len() <= MOST_READS) {
            true => Ok(()),
            false => Err(unknown("the agent does not show the history of every task that could hold the message")),
        }
    }

    /// One page of a listing. It holds other people's tasks, so none of it goes on record.
    pub(super) async fn page(
        &self,
        context: Option<&ContextId>,
        size: usize,
        token: Option<&str>,
        history: HistoryLength,
        call: &CallContext,
    ) -> Result<TaskPage, Failure> {
        // This form defines no listing, and its servers answer one with a 500, which would look like an outage.
        if Dialect::of(&self.route(call).await?.route) == Dialect::Proto {
            let refusal = Failure::new(FailureKind::Refused, "this binding of A2A 0.3 cannot list tasks");
            return Err(Failure { code: Some(ErrorCode::UNSUPPORTED_OPERATION.number), ..refusal });
        }
        let list = |history| {
            let context = context.cloned();
            let page_token = token.map(str::to_owned);
            AgentCall::List(TaskQuery { context, page_size: size, page_token, history, ..TaskQuery::default() })
        };
        let result = self.ask_with_history(list, history, call).await.value?;
        TaskPage::read(result).ok_or_else(|| unknown("the agent's response is not a listing of tasks"))
    }
}

pub(super) fn cannot_list(failure: &Failure) -> bool {
    failure.kind == FailureKind::Refused && read_error::is_unsupported(failure)
}

/// The seekers that are still to be served, by the id of their message.
type Unfound<'a> = HashMap<&'a str, Vec<&'a Seeker>>;

fn match_task(task: &Value, unfound: &mut Unfound) {
    for seeker in read_reply::message_ids(task).filter_map(|id| unfound.remove(id)).flatten() {
        seeker.outcome.get_or_init(|| Ok(task.clone()));
    }
}

/// A task begins with a message to the agent, so a history that does not has been cut. One with no ids shows nothing.
fn has_whole_history(task: &Value) -> bool {
    let first = json::list(task, &["history"]).first();
    first.is_some_and(|first| !is_from_agent(first) && read_reply::message_id(first).is_some())
}

/// Accounts for the tasks of a listing. `statusTimestampAfter` would shorten that, but servers disagree on it.
#[derive(Default)]
struct ListingCount {
    /// The time of sending, or that of the newest task if the agent's clock is behind.
    since: Timestamp,
    last: Option<Timestamp>,
    /// Whether the tasks have come newest first. Only then can a scan stop at the horizon, the oldest time of interest.
    ordered: bool,
    seen: HashSet<TaskId>,
    /// Those that could hold a message, and were listed without their whole history.
    unread: Vec<TaskId>,
    total: Option<u64>,
    has_task_without_id: bool,
}

impl ListingCount {
    fn count(&mut self, page: &TaskPage, unfound: &mut Unfound, is_front: bool) {
        let was_past_horizon = self.is_past_horizon() && !is_front;
        self.total = self.total.max(page.total);
        for task in &page.tasks {
            match_task(task, unfound);
            let time = task.pointer("/status/timestamp").and_then(read_reply::time);
            self.ordered &= time.is_some_and(|time| self.last.is_none_or(|last| time <= last));
            if let Some(newest) = time.filter(|_| self.last.is_none()) {
                self.since = self.since.min(newest);
            }
            self.last = time.or(self.last);
            let is_old = time.is_some_and(|time| self.is_beyond_horizon(time));
            let is_accounted_for = is_old || (!was_past_horizon && has_whole_history(task));
            match json::text(task, &["id"]).map(TaskId::from) {
                Some(id) => self.unread.extend((self.seen.insert(id.clone()) && !is_accounted_for).then_some(id)),
                None => self.has_task_without_id = true,
            }
        }
    }

    fn is_beyond_horizon(&self, time: Timestamp) -> bool {
        time < self.since - CLOCK_MARGIN
    }

    fn is_past_horizon(&self) -> bool {
        self.ordered && self.last.is_some_and(|last| self.is_beyond_horizon(last))
    }

    fn shortfall(&self) -> Option<String> {
        let seen = self.seen.len() as u64;
        match self.total {
            Some(total) if total > seen => Some(format!("the agent listed {seen} of its {total} tasks")),
            _ => self.has_task_without_id.then(|| "the agent lists a task with no id".to_owned()),
        }
    }
}
