//! Looks for a message at its agent, to learn whether it arrived.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, OnceLock, PoisonError, Weak},
    time::Duration,
};

use projections::{Failure, FailureKind, Finding, Route, TaskId, TaskReport, TaskState, TaskStatus, Timestamp, Update};
use serde_json::Value;
use tokio::time::timeout;

use super::{
    About, Call, Client, Observed, ReadError, Request, Sought,
    conceal::Concealer,
    exchange::{OVER_LIMIT, received, unknown},
    fault,
    history::is_from_agent,
    json, read,
    request::{Dialect, History},
};

/// The most that A2A allows.
const PAGE_SIZE: u32 = 100;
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
    /// How many tasks the whole listing has, if it says.
    total: Option<u64>,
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
        self.fetch_task(task, History::Last(History::WHOLE), call).await.map(|result| {
            let shown = |result| read::message_ids(read::bare_task(result)).any(|id| sought.message_id == id);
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
    async fn adopt(&self, mut listed: Value, call: &Call) -> Observed<Finding> {
        let Some(task) = json::text(&listed, &["id"]).map(TaskId::from) else {
            return Observed::bare(Finding::Inconclusive("the task that has the message is listed with no id".into()));
        };
        let context = json::text(&listed, &["contextId", "context_id"]).map(Into::into);
        Concealer::default().watching(&call.secrets).json(&mut listed);
        let mut found = self.get_task(&task, call).await.map(|read| {
            // The message arrived, whatever else fails. The state is left for later reads, which bring the artifacts.
            let updates = vec![Update::Status(TaskStatus { state: TaskState::Working, message: None, time: None })];
            Finding::Found(read.unwrap_or(TaskReport::new(task, context, updates)))
        });
        found.wire.insert(0, received("200 ListTasks, the match only".to_owned(), listed.to_string()));
        found
    }

    /// Gives `seeker` its outcome, from a scan that began after this was called.
    async fn seek(&self, seeker: &Arc<Seeker>, call: &Call) {
        // A scan may serve others, so it carries nothing that is this conversation's own but its identity.
        let about = About { headers: call.about.headers.clone(), ..About::default() };
        let call = Call { within: None, secrets: Arc::default(), about, ..call.clone() };
        let has_own_headers = call.about.headers != self.connection.headers;
        let context = seeker.sought.context.as_deref();
        if context.is_some() || self.auth.is_per_user() || has_own_headers {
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
                Ok(finding) => break finding,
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

    /// Gives the finding for the messages that it did not find, unless a task that could hold one went unseen.
    async fn read_pages(
        &self,
        unfound: &mut Unfound<'_>,
        context: Option<&str>,
        size: u32,
        call: &Call,
    ) -> Result<Finding, Failure> {
        let sought = || unfound.values().flatten().map(|seeker| &seeker.sought);
        let exhaustive = sought().any(|sought| sought.exhaustive);
        let mut census = Census::new(sought().map(|sought| sought.first_sent).min().unwrap_or_default());
        let whole = History::Last(History::WHOLE);
        let limit = self.connection.limits.pages;
        let mut token = None;
        let mut tokens = HashSet::new();
        let mut shortfall = None;
        let mut is_counted = true;
        loop {
            // Beyond the horizon, tasks are only counted. One among them that has no time is read by itself.
            let history = if census.is_past_horizon() { History::Least } else { whole };
            let page = self.page(context, size, token.as_deref(), history, call).await?;
            census.count(&page, unfound, token.is_none());
            let Some(next) = page.next.filter(|_| !unfound.is_empty()) else {
                // Servers that do not page cut a listing short, and some lose their place and give an empty page.
                let may_have_more = page.tasks.len() >= size as usize || (page.tasks.is_empty() && token.is_some());
                let is_unsure = may_have_more && census.total.is_none() && !census.is_past_horizon();
                shortfall = is_unsure.then(|| "the agent's listing states no total, and may have been cut".to_owned());
                break;
            };
            if census.is_past_horizon() && !exhaustive {
                is_counted = false;
                break;
            }
            let is_too_long = tokens.len() + 1 >= limit;
            let is_hopeless = page.total.is_some_and(|total| total > limit as u64 * u64::from(size));
            shortfall = if is_too_long || (census.is_past_horizon() && is_hopeless) {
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
            census.count(&self.page(context, size, None, whole, call).await?, unfound, true);
        }
        self.read_one_by_one(&census.unread, unfound, call).await?;
        match shortfall.or_else(|| census.shortfall()) {
            _ if !is_counted => Ok(Finding::NotRecent),
            Some(why) if !unfound.is_empty() => Err(unknown(why)),
            _ => Ok(Finding::Absent(None)),
        }
    }

    /// Succeeds if it found every message, or saw the history of each of these tasks.
    async fn read_one_by_one(&self, tasks: &[TaskId], unfound: &mut Unfound<'_>, call: &Call) -> Result<(), Failure> {
        let mut blank = 0;
        for task in tasks.iter().take(MOST_READS) {
            if unfound.is_empty() || blank == MOST_BLANK_READS {
                break;
            }
            let read = self.fetch_task(task, History::Last(History::WHOLE), call).await.value.unwrap_or_default();
            match_task(read::bare_task(&read), unfound);
            blank += usize::from(!has_whole_history(read::bare_task(&read)));
        }
        match unfound.is_empty() || (blank == 0 && tasks.len() <= MOST_READS) {
            true => Ok(()),
            false => Err(unknown("the agent does not show the history of every task that could hold the message")),
        }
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
        let write = |route: &Route, history| Request::list(route, context, size, token, history);
        match self.ask_with_history(write, history, call).await.value? {
            Value::Array(tasks) => Ok(Page { tasks, next: None, total: None }),
            // Protobuf writes an empty listing as `{}`.
            Value::Object(mut page)
                if page.contains_key("tasks") || page.keys().all(|key| FIELDS.contains(&&**key)) =>
            {
                Ok(Page {
                    tasks: json::take_list(&mut page, &FIELDS[..1]),
                    next: json::take_text(&mut page, &FIELDS[1..3]),
                    total: json::take(&mut page, &FIELDS[5..]).as_ref().and_then(json::count),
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

/// The seekers that are still to be served, by the id of their message.
type Unfound<'a> = HashMap<&'a str, Vec<&'a Seeker>>;

fn match_task(task: &Value, unfound: &mut Unfound) {
    for seeker in read::message_ids(task).filter_map(|id| unfound.remove(id)).flatten() {
        seeker.outcome.get_or_init(|| Outcome::Listed(task.clone()));
    }
}

/// A task begins with a message to the agent, so a history that does not has been cut. One with no ids shows nothing.
fn has_whole_history(task: &Value) -> bool {
    json::list(task, &["history"])
        .first()
        .is_some_and(|first| !is_from_agent(first) && read::message_id(first).is_some())
}

/// Accounts for the tasks of a listing. `statusTimestampAfter` would shorten that, but servers disagree on it.
struct Census {
    /// The time of sending, or that of the newest task if the agent's clock is behind.
    since: Timestamp,
    last: Option<Timestamp>,
    /// Only a listing that has been newest first so far can be past its horizon.
    ordered: bool,
    seen: HashSet<TaskId>,
    /// Those that could hold a message, and were listed without their whole history.
    unread: Vec<TaskId>,
    total: Option<u64>,
    has_nameless: bool,
}

impl Census {
    fn new(sent: Timestamp) -> Self {
        let (seen, unread) = Default::default();
        Self { since: sent, last: None, ordered: true, seen, unread, total: None, has_nameless: false }
    }

    fn count(&mut self, page: &Page, unfound: &mut Unfound, is_front: bool) {
        let was_past_horizon = self.is_past_horizon() && !is_front;
        self.total = self.total.max(page.total);
        for task in &page.tasks {
            match_task(task, unfound);
            let time = task.pointer("/status/timestamp").and_then(read::time);
            self.ordered &= time.is_some_and(|time| self.last.is_none_or(|last| time <= last));
            if let (None, Some(newest)) = (self.last, time) {
                self.since = self.since.min(newest);
            }
            self.last = time.or(self.last);
            let is_old = time.is_some_and(|time| self.is_beyond_horizon(time));
            let is_accounted_for = is_old || (!was_past_horizon && has_whole_history(task));
            match json::text(task, &["id"]).map(TaskId::from) {
                Some(id) => self.unread.extend((self.seen.insert(id.clone()) && !is_accounted_for).then_some(id)),
                None => self.has_nameless = true,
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
        let missed = self
            .total
            .filter(|total| *total > seen)
            .map(|total| format!("the agent listed {seen} of its {total} tasks"));
        missed.or_else(|| self.has_nameless.then(|| "the agent lists a task with no id".to_owned()))
    }
}
