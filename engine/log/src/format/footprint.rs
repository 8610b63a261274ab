//! What a conversation's present state puts in the lists, and adds to the counters.

use std::collections::BTreeMap;

use projections::{
    ConversationState, Label, Lookup, Turn,
    figures::{Figure, Figures},
    view::waiting_causes,
};

use super::{Secrets, index::join, lists, people::in_stream};
use crate::{
    error::Result,
    store::{Name, RowKey, Table, Transaction},
};

/// The default is that of a conversation which is not opened yet, or is erased.
#[derive(Debug, Default)]
pub struct Footprint {
    /// Keys of [`Table::Lists`] in order, each without the stream that ends it.
    rows: Vec<RowKey>,
    /// A counter's key for each row that is in the inbox.
    waiting: Vec<RowKey>,
    place: Place,
    figures: Figures,
}

/// Where a conversation's figures are summed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    period: u32,
    tenant: Option<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Counter {
    Waiting(RowKey),
    Figure(Place, Figure),
}

/// The way from one footprint to another.
#[derive(Clone, Debug, Default)]
pub struct Shift {
    removed: Vec<RowKey>,
    added: Vec<RowKey>,
    amounts: Vec<(Counter, i64)>,
}

impl Footprint {
    pub fn of(secrets: &Secrets, state: &ConversationState) -> Self {
        let period = lists::period(state.updated_at);
        let labels = Vec::from_iter(state.labels.iter().map(|(key, value)| lists::label_hash(secrets, key, value)));
        let agents = state.threads().keys().chain(state.hosted().map(|context| &context.agent));
        let doubt = state.unsettled().filter_map(Turn::in_doubt_since).min();

        let mut rows = Vec::with_capacity(8);
        rows.extend([lists::status(state.status), lists::active(period)]);
        rows.extend(agents.map(|agent| lists::agent(&lists::agent_hash(secrets, agent))));
        rows.extend(labels.iter().map(lists::label));
        rows.extend(state.had().map(lists::had));
        rows.extend(doubt.map(|since| join([lists::DOUBTS, &since.as_millis().to_be_bytes()])));

        let mut waiting = Vec::new();
        for item in waiting_causes(state) {
            let agent = lists::agent_hash(secrets, &item.turn.agent);
            let reason = lists::reason_hash(secrets, item.reason);
            for inbox in inboxes(&labels) {
                let counter = join([&inbox, &agent, &reason]);
                rows.push(join([&counter, &item.since.as_millis().to_be_bytes(), &item.turn.number.0.to_be_bytes()]));
                waiting.push(counter);
            }
        }
        rows.sort_unstable();
        let tenant = state.tenant().map(|tenant| lists::label_hash(secrets, Label::TENANT, tenant));
        Self { rows, waiting, place: Place { period, tenant }, figures: Figures::of(state) }
    }

    pub fn since(&self, before: &Self) -> Shift {
        let only_in = |one: &Self, other: &Self| {
            Vec::from_iter(one.rows.iter().filter(|row| other.rows.binary_search(row).is_err()).cloned())
        };
        let mut amounts = Vec::new();
        for (one, other, sign) in [(self, before, 1), (before, self, -1)] {
            if one.waiting != other.waiting {
                amounts.extend(one.waiting.iter().map(|key| (Counter::Waiting(key.clone()), sign)));
            }
            let is_changed = |figure: &Figure, amount| one.place != other.place || other.figures.get(figure) != amount;
            let changed = one.figures.iter().filter(|(figure, amount)| is_changed(figure, *amount));
            amounts.extend(changed.map(|(figure, amount)| (Counter::Figure(one.place, figure.clone()), sign * amount)));
        }
        Shift { removed: only_in(before, self), added: only_in(self, before), amounts }
    }
}

/// An item is listed for each label and each pair of them, so a confined caller who filters by another reads no more.
fn inboxes(labels: &[Name]) -> impl Iterator<Item = RowKey> {
    let with = |(index, label): (usize, &Name)| {
        let label = *label;
        let pairs = labels[..index].iter().map(move |other| lists::inbox(&[label, *other]));
        pairs.chain([lists::inbox(&[label])])
    };
    labels.iter().enumerate().flat_map(with).chain([lists::inbox(&[])])
}

impl Shift {
    /// From nothing to this state.
    pub fn entering(secrets: &Secrets, state: &ConversationState) -> Self {
        Footprint::of(secrets, state).since(&Footprint::default())
    }

    /// From this state to nothing.
    pub fn leaving(secrets: &Secrets, state: &ConversationState) -> Self {
        Footprint::default().since(&Footprint::of(secrets, state))
    }

    pub fn added(&self, stream: u64) -> impl Iterator<Item = RowKey> {
        self.added.iter().map(move |row| in_stream(row, stream))
    }

    /// Writes its rows. Its amounts go to `sums`, which a commit writes once for all its records.
    pub fn write(&self, stream: u64, tables: &mut dyn Transaction, sums: &mut Sums) -> Result<()> {
        sums.add(self);
        self.removed.iter().try_for_each(|row| tables.remove(Table::Lists, &in_stream(row, stream)))?;
        self.added(stream).try_for_each(|row| tables.put(Table::Lists, &row, &[]))
    }
}

/// Amounts that are yet to be added to their counters.
#[derive(Debug, Default)]
pub struct Sums(BTreeMap<Counter, i64>);

impl Sums {
    pub fn add(&mut self, shift: &Shift) {
        for (counter, amount) in &shift.amounts {
            let sum = self.0.entry(counter.clone()).or_default();
            *sum = sum.wrapping_add(*amount);
        }
    }

    /// Whether a pass over the whole log should be rid of them before it goes on.
    pub fn is_large(&self) -> bool {
        self.0.len() > 1 << 14
    }

    /// Empties it, and gives the amount for each key of [`Table::Rollups`].
    pub fn take_rows(&mut self, secrets: &Secrets) -> BTreeMap<RowKey, i64> {
        let mut rows = BTreeMap::<_, i64>::new();
        for (counter, amount) in std::mem::take(&mut self.0).into_iter().filter(|(_, amount)| *amount != 0) {
            let mut add = |key| {
                let sum = rows.entry(key).or_default();
                *sum = sum.wrapping_add(amount);
            };
            match counter {
                Counter::Waiting(key) => add(key),
                Counter::Figure(Place { period, tenant }, figure) => {
                    let name = figure_name(secrets, &figure);
                    for tenant in tenant.iter().map(Some).chain([None]) {
                        for (long, period) in [(false, period), (true, period >> lists::LONG_PERIOD_BITS)] {
                            add(join([&lists::figures(tenant, long), &period.to_be_bytes(), &name]));
                        }
                    }
                }
            }
        }
        rows.retain(|_, amount| *amount != 0);
        rows
    }

    pub fn write(&mut self, secrets: &Secrets, tables: &mut dyn Transaction) -> Result<()> {
        self.take_rows(secrets).iter().try_for_each(|(key, amount)| tables.add(Table::Rollups, key, *amount))
    }
}

/// A figure in JSON, with its agent's hash in place of the name.
pub fn figure_name(secrets: &Secrets, figure: &Figure) -> Vec<u8> {
    let json = match figure {
        Figure::Agent(name, what) => {
            serde_json::to_vec(&Figure::Agent(hex::encode(lists::agent_hash(secrets, name)).into(), *what))
        }
        figure => serde_json::to_vec(figure),
    };
    // An enum of words and numbers always serializes.
    json.unwrap_or_default()
}
