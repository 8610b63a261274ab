//! A page of the inbox, at a cost that does not depend on how much waits.
//!
//! Items are listed in groups, one for each agent and reason, and each group has a counter. The counters give the total
//! and say which groups there are, and a page is the start of those groups, merged.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    fmt::Display,
    sync::Arc,
};

use projections::{ConversationState, Label, Timestamp, TurnNumber, view::Waiting};

use super::{Page, Reader, Unreadable, within::Within};
use crate::{
    error::{LogError, Result},
    format::{View, index, lists},
    store::{Fields, Name, Table},
};

/// The most rows of a group that are read at a time.
const AT_ONCE: usize = 1024;
/// How many bits of their streams set apart the items of one millisecond.
const TIE_BITS: u32 = 10;

/// Which items of the inbox to list. The default is the oldest 50 of all.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct InboxFilter {
    agent: Option<String>,
    reason: Option<String>,
    labels: Vec<Label>,
    page: Option<u64>,
    limit: Option<usize>,
}

impl InboxFilter {
    /// Only those that concern this agent.
    pub fn agent(self, agent: impl Into<String>) -> Self {
        Self { agent: Some(agent.into()), ..self }
    }

    /// Only those that wait for this: a [`Reason`](projections::Reason), `"question"` or `"authorization"`.
    pub fn reason(self, reason: impl Display) -> Self {
        Self { reason: Some(reason.to_string()), ..self }
    }

    /// Only those of conversations with this label. Call it again to require further labels.
    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels.push(Label::new(key, value));
        self
    }

    /// Goes on from an earlier [`Inbox::next`]. It is not a count, so settling one page's items skips none of the next.
    pub fn page(self, next: u64) -> Self {
        Self { page: Some(next), ..self }
    }

    /// At most this many on a page, and at least one. Items that one commit of a conversation made stay together.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit: Some(limit.max(1)), ..self }
    }
}

/// One page of what waits for a person.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Inbox {
    /// How many items pass the filter, on all pages.
    pub total: usize,
    /// When the oldest of those began to wait.
    pub oldest: Option<Timestamp>,
    /// Oldest first, each with its conversation.
    pub items: Vec<(Waiting, Arc<ConversationState>)>,
    /// The conversations that have an item on this page and could not be read.
    pub unreadable: Vec<Unreadable>,
    /// If there are more, what to give [`InboxFilter::page`].
    pub next: Option<u64>,
}

/// An item as its row has it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Item {
    since: u64,
    stream: u64,
    turn: TurnNumber,
}

impl Item {
    /// Where a page that starts with it starts. It fits the 53 bits that JavaScript's numbers have.
    fn rank(&self) -> u64 {
        (self.since << TIE_BITS) | (self.stream % (1 << TIE_BITS))
    }

    fn parse(key: &[u8]) -> Result<Self> {
        let parse = || {
            let mut fields = Fields(key.last_chunk::<20>()?);
            Some(Self { since: fields.number()?, turn: fields.length()?.into(), stream: fields.number()? })
        };
        parse().ok_or(LogError::BadIndex(Table::Lists.name()))
    }
}

/// The groups that pass a filter.
struct Groups<'a> {
    view: View<'a>,
    /// Each one's key, and its number of items.
    counters: Vec<(Vec<u8>, u64)>,
    /// The labels beyond the two that the groups are for, which each item has to be checked for.
    further: Vec<Name>,
}

impl<'a> Groups<'a> {
    fn of(view: View<'a>, filter: &InboxFilter, within: &Within) -> Result<Self> {
        let secrets = view.secrets()?;
        let mut labels = lists::label_hashes(secrets, &[within.labels(), &filter.labels].concat());
        let further = labels.split_off(labels.len().min(2));
        let mut prefix = lists::inbox(&labels);
        prefix.extend(filter.agent.iter().flat_map(|agent| lists::agent_hash(secrets, agent)));
        let reason = filter.reason.as_ref().map(|reason| lists::reason_hash(secrets, reason));
        let mut counters = Vec::new();
        for row in view.tables.rows(Table::Rollups, &prefix) {
            let (key, count) = row?;
            if reason.is_none_or(|reason| key.ends_with(&reason)) {
                counters.push((key, index::number(Table::Rollups, &count)?));
            }
        }
        Ok(Self { view, counters, further })
    }

    /// Oldest first, from those that began to wait at `from`.
    fn items(&self, from: u64, at_once: usize) -> impl Iterator<Item = Result<Item>> {
        let group = |(key, _): &(Vec<u8>, u64)| {
            let rows = self.view.tables.rows_from(Table::Lists, key, &from.to_be_bytes(), at_once);
            rows.map(|row| Item::parse(&row?.0)).peekable()
        };
        let mut groups = Vec::from_iter(self.counters.iter().map(group));
        let merged = std::iter::from_fn(move || {
            // An error sorts first.
            let heads = groups.iter_mut().filter_map(|group| Some((group.peek()?.as_ref().ok().copied(), group)));
            heads.min_by_key(|(head, _)| *head)?.1.next()
        });
        merged.filter_map(|item| item.and_then(|item| self.if_labeled(item)).transpose())
    }

    fn if_labeled(&self, item: Item) -> Result<Option<Item>> {
        for label in &self.further {
            if !self.view.is_listed(&lists::label(label), item.stream)? {
                return Ok(None);
            }
        }
        Ok(Some(item))
    }

    fn total(&self) -> Result<usize> {
        if self.further.is_empty() {
            Ok(self.counters.iter().fold(0, |total, (_, count)| (*count as usize).saturating_add(total)))
        } else {
            self.items(0, AT_ONCE).try_fold(0, |total, item| item.map(|_| total + 1))
        }
    }
}

/// The conversations that have an open escalation, which is any item but an agent's own request.
pub(super) fn escalated_streams(view: View, within: &Within) -> Result<BTreeSet<u64>> {
    let secrets = view.secrets()?;
    let asked = ["question", "authorization"].map(|reason| lists::reason_hash(secrets, reason));
    let mut groups = Groups::of(view, &InboxFilter::default(), within)?;
    groups.counters.retain(|(key, _)| !asked.iter().any(|reason| key.ends_with(reason)));
    groups.items(0, AT_ONCE).map(|item| Ok(item?.stream)).collect()
}

impl Reader {
    /// One page of what waits for a person, oldest first. It reads only the conversations on that page.
    pub fn waiting(&self, filter: &InboxFilter) -> Result<Inbox, LogError> {
        self.confined_view(|view, within| {
            let groups = Groups::of(view, filter, within)?;
            let limit = filter.limit.unwrap_or(50);
            let mut inbox = Inbox { total: groups.total()?, ..Inbox::default() };
            let from = filter.page.unwrap_or(0);
            let mut shown = Vec::<Item>::new();
            for item in groups.items(from >> TIE_BITS, limit.min(AT_ONCE) + 2) {
                let item = item?;
                // The rows of one millisecond are not in the order of their ranks, so all of them are needed.
                if shown.len() > limit && shown.last().is_some_and(|last| last.since < item.since) {
                    break;
                }
                shown.extend((item.rank() >= from).then_some(item));
            }
            shown.sort_by_key(|item| (item.rank(), *item));
            if let Some(last) = shown.get(limit - 1).map(Item::rank) {
                inbox.next = shown.split_off(shown.partition_point(|item| item.rank() <= last)).first().map(Item::rank);
            }
            let oldest = if from > 0 { groups.items(0, 1).next().transpose()? } else { shown.first().copied() };
            inbox.oldest = oldest.map(|item| Timestamp::from_millis(item.since));
            inbox.read(view, shown).map(|()| inbox)
        })
    }
}

impl Inbox {
    fn read(&mut self, view: View, items: Vec<Item>) -> Result<()> {
        let mut known = BTreeMap::new();
        for Item { stream, turn, .. } in items {
            let read = match known.entry(stream) {
                Entry::Occupied(read) => read.into_mut(),
                Entry::Vacant(unread) => {
                    let mut page = Page::of(view, vec![stream])?;
                    self.unreadable.append(&mut page.unreadable);
                    unread.insert(page.conversations.pop().map(|state| (Waiting::all(&state), Arc::new(state))))
                }
            };
            if let Some((waiting, state)) = read {
                let waiting = waiting.iter().find(|waiting| waiting.turn == turn);
                self.items.push((waiting.ok_or(LogError::BadIndex(Table::Lists.name()))?.clone(), state.clone()));
            }
        }
        Ok(())
    }
}
