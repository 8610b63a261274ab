//! Finds a caller's tasks and messages.

use std::{collections::BTreeMap, ops::Bound};

use projections::{ContextId, Lookup, TaskState, Timestamp, hosted::HostedTask};

use super::reader::Reader;
use crate::{
    error::{LogError, Result},
    format::{
        hosted::{Place, code, in_stream, message, owner, place, task_rows},
        view::{View, unless_erased},
    },
    store::{Direction, Fields, Table},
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
    /// Only those that come after this place.
    pub after: Option<Place>,
    pub limit: usize,
}

/// One page of tasks, the latest status first.
#[derive(Debug, Default)]
pub struct Listing {
    pub tasks: Vec<(ContextId, HostedTask)>,
    pub next: Option<Place>,
    /// On all pages, up to [`MOST_COUNTED`].
    pub total: usize,
}

impl Reader {
    /// The conversation that has taken the message with this key.
    pub(crate) fn hosted_message(&self, key: &str) -> Result<Option<String>> {
        let streams = self.view(|view| view.streams(Table::Subjects, &message(view.secrets()?, key)))?;
        streams.first().map_or(Ok(None), |stream| self.id_of(*stream))
    }

    pub(crate) fn hosted_tasks(&self, wanted: &Wanted) -> Result<Listing> {
        self.view(|view| {
            let rows = Rows { view, wanted, owner: &owner(view.secrets()?, &wanted.agent, wanted.caller.as_deref()) };
            let total = rows.matching(None, MOST_COUNTED)?.len();
            let mut page = rows.matching(wanted.after, wanted.limit + 1)?;
            let more = page.len() > wanted.limit;
            page.truncate(wanted.limit);
            let next = page.last().filter(|_| more).map(|(place, _)| *place);

            // One context at a time, since each may be far larger than the tasks that are wanted of it.
            page.sort_unstable_by_key(|(_, stream)| *stream);
            let (secrets, mut tasks) = (view.secrets()?, BTreeMap::new());
            for rows in page.chunk_by(|a, b| a.1 == b.1) {
                let state = unless_erased(view.state(rows[0].1))?;
                let Some(context) = state.as_ref().and_then(Lookup::hosted) else { continue };
                for (at, _) in rows {
                    let task = context.tasks.iter().find(|task| place(secrets, task) == *at);
                    let task = task.filter(|_| context.caller == wanted.caller).ok_or(BAD_ROW)?;
                    tasks.insert(*at, (context.context_id.clone(), task.clone()));
                }
            }
            let tasks = tasks.into_values().rev().collect();
            Ok(Listing { tasks, next, total })
        })
    }
}

const BAD_ROW: LogError = LogError::BadIndex("subjects");

struct Rows<'a> {
    view: View<'a>,
    wanted: &'a Wanted,
    owner: &'a [u8],
}

impl Rows<'_> {
    /// The places and streams of up to `limit` wanted tasks that come after `after`.
    fn matching(&self, after: Option<Place>, limit: usize) -> Result<Vec<(Place, u64)>> {
        let start = [self.owner, &self.wanted.since.as_millis().to_be_bytes()].concat();
        let mut end = [self.owner, &after.unwrap_or([u8::MAX; 16])].concat();
        let mut found = Vec::new();
        while found.len() < limit && start < end {
            let keys = self.keys(&start, &end)?;
            for key in &keys {
                let mut fields = Fields(key.get(self.owner.len()..).unwrap_or_default());
                let ((place, state), stream) = fields.bytes().zip(fields.byte()).zip(fields.number()).ok_or(BAD_ROW)?;
                found.extend(self.wanted.state.is_none_or(|wanted| code(wanted) == state).then_some((place, stream)));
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
            let rows = self.view.tables.scan(Table::Subjects, span, Direction::Descending, AT_ONCE)?;
            return Ok(rows.into_iter().map(|(key, _)| key).collect());
        };
        let Some(stream) = self.view.stream_of(id)? else { return Ok(Vec::new()) };
        let state = unless_erased(self.view.state(stream))?.unwrap_or_default();
        let mut keys: Vec<_> =
            task_rows(self.view.secrets()?, &state).iter().map(|row| in_stream(row, stream)).collect();
        keys.retain(|key| (start..end).contains(&key.as_slice()));
        keys.sort_unstable_by(|a, b| b.cmp(a));
        Ok(keys)
    }
}
