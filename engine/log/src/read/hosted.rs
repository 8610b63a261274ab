//! Reading the hosted index: a caller's tasks and messages, and the contexts that have unfinished turns.

use std::{collections::BTreeMap, ops::Bound};

use projections::{
    ContextId, ConversationState, Lookup, Task, TaskState, Timestamp,
    hosted::{HostedContext, HostedTask},
};

use super::{Reader, reader::streams_with};
use crate::{
    error::{LogError, Result},
    format::{Rank, TaskRows, View, hosted, index, unless_erased},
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
#[derive(Debug)]
pub struct Listing<T = (ContextId, HostedTask)> {
    pub tasks: Vec<T>,
    pub next: Option<Rank>,
    /// On all pages, up to `MOST_COUNTED`.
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
            let secrets = view.secrets()?;
            let owner = &hosted::owner(secrets, &wanted.agent, wanted.caller.as_deref());
            Scan { view, wanted, owner, rows_of: &|state| TaskRows::of(secrets, state) }.page(|state, rank| {
                let context = state.hosted().filter(|context| context.caller == wanted.caller)?;
                let task =
                    context.tasks.iter().find(|task| hosted::rank(secrets, &task.id, task.updated_at) == *rank)?;
                Some((context.context_id.clone(), task.clone()))
            })
        })
    }

    /// The tasks that a caller has started through the gateway, each as `show` gives it. A `context` must be `within`.
    pub fn gateway_tasks<T>(
        &self,
        wanted: &Wanted,
        context: Option<&ContextId>,
        show: impl Fn(&ConversationState, &Task) -> Option<T>,
    ) -> Result<Listing<T>> {
        self.0.view(|view| {
            let secrets = view.secrets()?;
            let owner = &hosted::gateway_owner(secrets, &wanted.agent, wanted.caller.as_deref().unwrap_or_default());
            let rows_of = &|state: &ConversationState| {
                let in_context = state.tasks().filter(|(_, task)| task.context_id.as_ref() == context);
                TaskRows::among(secrets, state, in_context.map(|(agent, task)| (agent.as_str(), task)))
            };
            Scan { view, wanted, owner, rows_of }.page(|state, rank| {
                let mut tasks = state.threads().get(wanted.agent.as_str())?.tasks.iter();
                let at_its_time = |task: &Task| rank.starts_with(&task.changed_at.as_millis().to_be_bytes());
                show(state, tasks.rfind(|it| at_its_time(it) && hosted::rank(secrets, &it.id, it.changed_at) == *rank)?)
            })
        })
    }
}

/// The internal id of the conversation that has this id, if only one does. It unseals nothing.
pub fn only_stream_with(reader: &Reader, id: &str) -> Result<Option<u64>> {
    let streams = reader.view(|view| streams_with(view, id))?;
    Ok(streams.first().copied().filter(|_| streams.len() == 1))
}

/// When the latest of the recent conversations that have this id was last active, which is `now` if it has unfinished
/// work. It unseals nothing.
pub fn last_active_with(reader: &Reader, id: &str, now: Timestamp) -> Result<Option<Timestamp>> {
    reader.view(|view| {
        let hash = index::id_hash(view.secrets()?, id);
        let epoch = index::epoch(view.head()?);
        for epoch in (epoch.saturating_sub(1)..=epoch).rev() {
            let start = index::id_prefix(epoch, &hash);
            let end = [&start[..], &[u8::MAX; 8]].concat();
            let span = (Bound::Included(&start[..]), Bound::Excluded(&end[..]));
            if let Some((key, _)) = view.tables.scan(Table::Ids, span, ScanOrder::Descending, 1)?.pop() {
                let standing = view.tail(index::number(Table::Ids, &key)?)?.map(|tail| tail.standing);
                return Ok(standing.map(|it| if it.busy || it.attention { now } else { it.updated_at }));
            }
        }
        Ok(None)
    })
}

const BAD_ROW: LogError = LogError::BadIndex("hosted");

struct Scan<'a> {
    view: View<'a>,
    wanted: &'a Wanted,
    owner: &'a [u8],
    /// The rows to choose from, if only one conversation is wanted.
    rows_of: &'a dyn Fn(&ConversationState) -> TaskRows,
}

impl Scan<'_> {
    /// `find` gives the task of a conversation that has a rank.
    fn page<T>(&self, find: impl Fn(&ConversationState, &Rank) -> Option<T>) -> Result<Listing<T>> {
        let total = self.matching(None, MOST_COUNTED)?.len();
        let mut page = self.matching(self.wanted.after, self.wanted.limit + 1)?;
        let more = page.len() > self.wanted.limit;
        page.truncate(self.wanted.limit);
        let next = page.last().filter(|_| more).map(|(rank, _)| *rank);

        // One conversation at a time, since each may be far larger than the tasks that are wanted of it.
        page.sort_unstable_by_key(|(_, stream)| *stream);
        let mut tasks = BTreeMap::new();
        for rows in page.chunk_by(|a, b| a.1 == b.1) {
            let Some(state) = unless_erased(self.view.state(rows[0].1))? else { continue };
            for (rank, _) in rows {
                tasks.insert(*rank, find(&state, rank).ok_or(BAD_ROW)?);
            }
        }
        Ok(Listing { tasks: tasks.into_values().rev().collect(), next, total })
    }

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
        let mut keys: Vec<_> = (self.rows_of)(&state).keys(stream).map(RowKey::into_vec).collect();
        keys.retain(|key| (start..end).contains(&key.as_slice()));
        keys.sort_unstable_by(|a, b| b.cmp(a));
        Ok(keys)
    }
}
