//! Reading the hosted index: a caller's tasks and messages, and the contexts that have unfinished turns.

use std::{collections::BTreeMap, ops::Bound};

use projections::{
    ContextId, Lookup, TaskState, Timestamp,
    hosted::{HostedContext, HostedTask},
};

use super::Reader;
use crate::{
    error::{LogError, Result},
    format::{Rank, TaskRows, View, hosted, unless_erased},
    store::{Fields, RowKey, ScanOrder, Table},
};

/// Counting stops here, so that the cost of a page does not grow with its caller's past.
pub(crate) const MOST_COUNTED: usize = 10_000;
const AT_ONCE: usize = 256;

/// Which of a caller's tasks to list.
#[derive(Clone, Debug, Default)]
pub struct Wanted {
    pub agent: String,
    pub caller: Option<String>,
    /// Only those in this conversation.
    pub within: Option<String>,
    pub state: Option<TaskState>,
    pub since: Timestamp,
    /// Only those that come after this rank.
    pub after: Option<Rank>,
    pub limit: usize,
}

/// One page of tasks, the latest status first.
#[derive(Debug, Default)]
pub struct Listing {
    pub tasks: Vec<(ContextId, HostedTask)>,
    pub next: Option<Rank>,
    /// On all pages, up to [`MOST_COUNTED`].
    pub total: usize,
}

/// What a hosted agent can look up in the log.
pub struct HostedIndex<'a>(pub(crate) &'a Reader);

impl HostedIndex<'_> {
    /// The conversation ids of an agent's contexts in which a turn has no outcome yet.
    pub fn working_contexts(&self, agent: &str) -> Result<Vec<String>> {
        let is_working =
            |context: &HostedContext| context.agent == agent && context.tasks.iter().any(HostedTask::is_working);
        let busy = self.0.busy()?.conversations.into_iter();
        Ok(busy.filter(|state| state.hosted().is_some_and(is_working)).map(|state| state.id).collect())
    }

    pub fn tasks(&self, wanted: &Wanted) -> Result<Listing> {
        self.0.view(|view| {
            let scan =
                Scan { view, wanted, owner: &hosted::owner(view.secrets()?, &wanted.agent, wanted.caller.as_deref()) };
            let total = scan.matching(None, MOST_COUNTED)?.len();
            let mut page = scan.matching(wanted.after, wanted.limit + 1)?;
            let more = page.len() > wanted.limit;
            page.truncate(wanted.limit);
            let next = page.last().filter(|_| more).map(|(rank, _)| *rank);

            // One context at a time, since each may be far larger than the tasks that are wanted of it.
            page.sort_unstable_by_key(|(_, stream)| *stream);
            let secrets = view.secrets()?;
            let mut tasks = BTreeMap::new();
            for rows in page.chunk_by(|a, b| a.1 == b.1) {
                let state = unless_erased(view.state(rows[0].1))?;
                let Some(context) = state.as_ref().and_then(Lookup::hosted) else { continue };
                for (rank, _) in rows {
                    let task = context.tasks.iter().find(|task| hosted::rank(secrets, task) == *rank);
                    let task = task.filter(|_| context.caller == wanted.caller).ok_or(BAD_ROW)?;
                    tasks.insert(*rank, (context.context_id.clone(), task.clone()));
                }
            }
            let tasks = tasks.into_values().rev().collect();
            Ok(Listing { tasks, next, total })
        })
    }
}

const BAD_ROW: LogError = LogError::BadIndex("hosted");

struct Scan<'a> {
    view: View<'a>,
    wanted: &'a Wanted,
    owner: &'a [u8],
}

impl Scan<'_> {
    /// The ranks and streams of up to `limit` wanted tasks that come after `after`.
    fn matching(&self, after: Option<Rank>, limit: usize) -> Result<Vec<(Rank, u64)>> {
        let start = [self.owner, &self.wanted.since.as_millis().to_be_bytes()].concat();
        let mut end = [self.owner, &after.unwrap_or([u8::MAX; 16])].concat();
        let mut found = Vec::new();
        while found.len() < limit && start < end {
            let keys = self.keys(&start, &end)?;
            for key in &keys {
                let mut fields = Fields(key.get(self.owner.len()..).unwrap_or_default());
                let rank = fields.bytes().ok_or(BAD_ROW)?;
                let state = fields.byte().ok_or(BAD_ROW)?;
                let stream = fields.number().ok_or(BAD_ROW)?;
                if self.wanted.state.is_none_or(|wanted| hosted::state_code(wanted) == state) {
                    found.push((rank, stream));
                }
            }
            match keys.into_iter().nth(AT_ONCE - 1).filter(|_| self.wanted.within.is_none()) {
                Some(last) => end = last,
                None => break,
            }
        }
        found.truncate(limit);
        Ok(found)
    }

    /// The next keys from `end` back to `start`. Those of one context come from its state, all at once.
    fn keys(&self, start: &[u8], end: &[u8]) -> Result<Vec<Vec<u8>>> {
        let Some(id) = &self.wanted.within else {
            let span = (Bound::Included(start), Bound::Excluded(end));
            let rows = self.view.tables.scan(Table::Hosted, span, ScanOrder::Descending, AT_ONCE)?;
            return Ok(rows.into_iter().map(|(key, _)| key).collect());
        };
        let Some(stream) = self.view.stream_of(id)? else { return Ok(Vec::new()) };
        let state = unless_erased(self.view.state(stream))?.unwrap_or_default();
        let mut keys: Vec<_> = TaskRows::of(self.view.secrets()?, &state).keys(stream).map(RowKey::into_vec).collect();
        keys.retain(|key| (start..end).contains(&key.as_slice()));
        keys.sort_unstable_by(|a, b| b.cmp(a));
        Ok(keys)
    }
}
