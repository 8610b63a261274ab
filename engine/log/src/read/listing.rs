//! Listing conversations. Each filter is a list of streams in an index, and a listing is what the lists have in common.

use std::{collections::BTreeSet, ops::Bound};

use projections::{Had, Label, Status, Timestamp};

use super::{Page, Reader, inbox, within::Within};
use crate::{
    error::{LogError, Result},
    format::{View, index, lists, people, unless_erased},
    store::{Hint, RowKey, ScanOrder, Table},
};

/// How many rows of a list are read at a time.
const AT_ONCE: usize = 64;
/// The same when counting, which does not stop after a page.
const AT_ONCE_TO_COUNT: usize = 2048;

/// Which conversations to list. The default is the newest 50 of all.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Filter {
    statuses: Vec<Status>,
    open_escalation: bool,
    in_doubt: bool,
    agent: Option<String>,
    labels: Vec<Label>,
    subject: Option<String>,
    had: Vec<Had>,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    page: Option<u64>,
    limit: Option<usize>,
}

impl Filter {
    /// Only those with this status. Call it again to allow further statuses.
    pub fn status(mut self, status: Status) -> Self {
        self.statuses.push(status);
        self
    }

    /// Only those that have an open escalation. Beside [`status`](Self::status), it allows them as a further status.
    pub fn open_escalation(self) -> Self {
        Self { open_escalation: true, ..self }
    }

    /// Only those that have a turn in doubt now.
    pub fn in_doubt(self) -> Self {
        Self { in_doubt: true, ..self }
    }

    /// Only those that have a thread with this agent, or are a context that it is hosted in.
    pub fn agent(self, agent: impl Into<String>) -> Self {
        Self { agent: Some(agent.into()), ..self }
    }

    /// Only those with this label. Call it again to require further labels.
    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels.push(Label::new(key, value));
        self
    }

    /// Only those that hold this person's data, as [`Reader::by_subject`] finds them.
    pub fn subject(self, subject: impl Into<String>) -> Self {
        Self { subject: Some(subject.into()), ..self }
    }

    /// Only those that ever had this, even if it was settled since. Call it again to require more.
    pub fn had(mut self, had: Had) -> Self {
        self.had.push(had);
        self
    }

    /// Only those in which something happened at or after this time.
    pub fn since(self, time: Timestamp) -> Self {
        Self { since: Some(time), ..self }
    }

    /// Only those opened at or before this time.
    pub fn until(self, time: Timestamp) -> Self {
        Self { until: Some(time), ..self }
    }

    /// Goes on from an earlier [`Page::next`].
    pub fn page(self, next: u64) -> Self {
        Self { page: Some(next), ..self }
    }

    /// At most this many on a page, and at least one.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit: Some(limit.max(1)), ..self }
    }

    /// The streams that pass, newest first. It takes no notice of the limit.
    pub(super) fn streams<'a>(&'a self, view: View<'a>, within: &Within) -> Result<Matches<'a>> {
        let secrets = view.secrets()?;
        let labels = lists::label_hashes(secrets, &[within.labels(), &self.labels].concat());
        let required = (labels.iter().map(lists::label))
            .chain(self.agent.iter().map(|agent| lists::agent(&lists::agent_hash(secrets, agent))))
            .chain(self.had.iter().copied().map(lists::had));
        let mut conditions = Vec::from_iter(required.map(|key| vec![List::stored(Table::Lists, key)]));
        let mut statuses =
            Vec::from_iter(self.statuses.iter().map(|it| List::stored(Table::Lists, lists::status(*it))));
        if self.open_escalation {
            statuses.push(List::of(inbox::escalated_streams(view, within)?));
        }
        if !statuses.is_empty() {
            conditions.push(statuses);
        }
        if self.in_doubt {
            let rows = view.tables.rows(Table::Lists, lists::DOUBTS);
            conditions
                .push(vec![List::of(rows.map(|row| index::number(Table::Lists, &row?.0)).collect::<Result<_>>()?)]);
        }
        if let Some(subject) = &self.subject {
            conditions.push(vec![List { rest: None, read: people::find(view, subject)?.streams }]);
        }
        if conditions.is_empty() {
            conditions.push(vec![List::stored(Table::Streams, RowKey::new())]);
        }
        let below = self.page.unwrap_or(u64::MAX);
        Ok(Matches { view, filter: self, conditions, below, ahead: Vec::new(), at_once: AT_ONCE })
    }
}

/// Streams in an index, which are read from the newest.
struct List {
    /// The table and the start of the keys, while there may be more rows to read.
    rest: Option<(Table, RowKey)>,
    /// In ascending order.
    read: Vec<u64>,
}

impl List {
    fn stored(table: Table, prefix: RowKey) -> Self {
        Self { rest: Some((table, prefix)), read: Vec::new() }
    }

    fn of(streams: BTreeSet<u64>) -> Self {
        Self { rest: None, read: Vec::from_iter(streams) }
    }

    /// Its newest stream that is no newer than `most`, or 0. It skips the rows between without reading them.
    fn at_most(&mut self, view: View, most: u64, at_once: usize) -> Result<u64> {
        self.read.truncate(self.read.partition_point(|stream| *stream <= most));
        if let Some((table, prefix)) = self.rest.as_ref().filter(|_| self.read.is_empty()) {
            let [first, last] = [0, most].map(|stream| people::in_stream(prefix, stream));
            let span = (Bound::Included(&first[..]), Bound::Included(&last[..]));
            let rows = view.tables.scan(*table, span, ScanOrder::Descending, at_once)?;
            self.read = rows.iter().rev().map(|(key, _)| index::number(*table, key)).collect::<Result<_>>()?;
            self.rest.take_if(|_| rows.len() < at_once);
        }
        Ok(self.read.last().map_or(0, |stream| most.min(*stream)))
    }
}

pub(super) struct Matches<'a> {
    view: View<'a>,
    filter: &'a Filter,
    /// A stream must be in one list of each.
    conditions: Vec<Vec<List>>,
    below: u64,
    /// Streams that have passed and are yet to be given, in ascending order.
    ahead: Vec<u64>,
    at_once: usize,
}

impl Matches<'_> {
    pub fn next(&mut self) -> Result<Option<u64>> {
        let Filter { since, until, .. } = *self.filter;
        let at_once = self.at_once;
        if since.or(until).is_none() {
            return self.next_in_lists();
        }
        // The times are in the tails, which a distant database should send many at once.
        while self.ahead.is_empty() && self.below > 0 {
            let some = std::iter::from_fn(|| self.next_in_lists().transpose()).take(at_once);
            let some = some.collect::<Result<Vec<_>>>()?;
            self.view.tables.expect(Hint::Tails(&some))?;
            for stream in some.into_iter().rev() {
                let standing = self.view.known_tail(stream)?.standing;
                let passes = since.is_none_or(|since| standing.updated_at >= since)
                    && until.is_none_or(|until| standing.opened_at <= until);
                self.ahead.extend(passes.then_some(stream));
            }
        }
        Ok(self.ahead.pop())
    }

    /// Each condition in turn lowers the candidate to the next stream that it has, until all agree.
    fn next_in_lists(&mut self) -> Result<Option<u64>> {
        let mut candidate = self.below.saturating_sub(1);
        let mut agreed = None;
        while candidate > 0 && agreed != Some(candidate) {
            agreed = Some(candidate);
            for lists in &mut self.conditions {
                let most = candidate;
                candidate = lists
                    .iter_mut()
                    .try_fold(0, |newest, list| list.at_most(self.view, most, self.at_once).map(|it| it.max(newest)))?;
            }
        }
        self.below = candidate;
        Ok(Some(candidate).filter(|stream| *stream > 0))
    }
}

impl Reader {
    /// How many conversations pass `filter`, on all pages. It reads only the indexes, and stops counting at `most`.
    pub fn count(&self, filter: &Filter, most: usize) -> Result<usize, LogError> {
        let mut filter = Filter { page: None, ..filter.clone() };
        // An erased conversation is in no status's list.
        if filter.statuses.is_empty() && !filter.open_escalation {
            filter.statuses = vec![Status::Open, Status::Done, Status::Abandoned, Status::Escalated, Status::Expired];
        }
        self.confined_view(|view, within| {
            let mut matches = Matches { at_once: AT_ONCE_TO_COUNT, ..filter.streams(view, within)? };
            let streams = std::iter::from_fn(|| matches.next().transpose());
            streams.take(most).try_fold(0, |count, stream| stream.map(|_| count + 1))
        })
    }

    /// One page of the conversations that pass `filter`, newest first. It reads only those, and one more.
    pub fn list(&self, filter: &Filter) -> Result<Page, LogError> {
        self.confined_view(|view, within| {
            let mut page = Page::default();
            let mut matches = filter.streams(view, within)?;
            while let Some(stream) = matches.next()? {
                let Some(state) = unless_erased(view.state(stream)).transpose() else { continue };
                if page.conversations.len() + page.unreadable.len() == filter.limit.unwrap_or(50) {
                    return Ok(Page { next: Some(stream + 1), ..page });
                }
                page.add(stream, state)?;
            }
            Ok(page)
        })
    }
}
