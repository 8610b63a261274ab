//! The statistics, from the sums that each commit keeps.

use std::{collections::BTreeMap, ops::Bound};

use projections::{
    AgentName, ConversationState, Label, Lookup, Status, Timestamp,
    figures::{Figure, Figures},
    stats::{Stats, TurnInDoubt},
};

use super::{Filter, Page, Reader, Unreadable, within::Within};
use crate::{
    error::{LogError, Result},
    format::{
        View,
        footprint::figure_name,
        index,
        lists::{self, LONG_PERIOD_BITS},
    },
    store::{Hint, Name, ScanOrder, Table},
};

const AT_ONCE: usize = 4096;
const BAD: LogError = LogError::BadIndex("rollups");

impl Reader {
    /// Figures over all conversations, or those active at or after `since`.
    ///
    /// They come from sums, in which tokens are kept to within a sixteenth, apart from their total. Only a few
    /// conversations are read, and any of those that cannot be is given too. A reader that is
    /// [confined](Self::confined) to anything but a [tenant](Label::TENANT) reads all of its own in the period.
    pub fn stats(&self, since: Option<Timestamp>) -> Result<(Stats, Vec<Unreadable>), LogError> {
        self.sum(since, &since.into_iter().fold(Filter::default(), Filter::since))
    }

    /// `listed` chooses the conversations to read where there are no sums.
    fn sum(&self, since: Option<Timestamp>, listed: &Filter) -> Result<(Stats, Vec<Unreadable>)> {
        self.confined_view(|view, within| {
            let mut sum = Sum { view, within, amounts: BTreeMap::new(), unreadable: Vec::new() };
            match within.labels() {
                [] => sum.add_stored(None, since)?,
                [Label { key, value, .. }] if key == Label::TENANT => {
                    sum.add_stored(Some(&lists::label_hash(view.secrets()?, key, value)), since)?;
                }
                _ => sum.add_listed(listed)?,
            }
            let mut stats = sum.figures()?.to_stats();
            if stats.turns_in_doubt > 0 {
                stats.oldest_doubt = sum.oldest_doubt(since.unwrap_or_default())?;
            }
            Ok((stats, sum.unreadable))
        })
    }
}

/// Figures in which the open conversations, doubts and escalations are those of all time. The others mean nothing.
pub fn open_now(reader: &Reader) -> Result<Stats> {
    Ok(reader.sum(None, &Filter::default().status(Status::Open).open_escalation())?.0)
}

struct Sum<'a> {
    view: View<'a>,
    within: &'a Within,
    /// By the figure's stored name.
    amounts: BTreeMap<Vec<u8>, i64>,
    unreadable: Vec<Unreadable>,
}

impl Sum<'_> {
    fn add(&mut self, name: Vec<u8>, amount: i64) {
        let sum = self.amounts.entry(name).or_default();
        *sum = sum.wrapping_add(amount);
    }

    fn add_stored(&mut self, tenant: Option<&Name>, since: Option<Timestamp>) -> Result<()> {
        let Some(since) = since else { return self.add_periods(&lists::figures(tenant, true), 0, u32::MAX) };
        let period = lists::period(since);
        let long = period >> LONG_PERIOD_BITS;
        let last_in_long = period | ((1 << LONG_PERIOD_BITS) - 1);
        self.add_periods(&lists::figures(tenant, true), long + 1, u32::MAX)?;

        // Only some of the first period counts. Its smaller side is read, to be added or to be taken off.
        let (earlier, later) = self.split(period, since)?;
        if earlier.len() <= later.len() {
            self.add_periods(&lists::figures(tenant, false), period, last_in_long)?;
            earlier.into_iter().try_for_each(|stream| self.add_conversation(stream, -1))
        } else {
            self.add_periods(&lists::figures(tenant, false), period.saturating_add(1), last_in_long)?;
            later.into_iter().try_for_each(|stream| self.add_conversation(stream, 1))
        }
    }

    fn add_periods(&mut self, prefix: &[u8], first: u32, last: u32) -> Result<()> {
        let view = self.view;
        for row in view.tables.rows_from(Table::Rollups, prefix, &first.to_be_bytes(), AT_ONCE) {
            let (key, amount) = row?;
            let (period, name) = key.get(prefix.len()..).and_then(<[u8]>::split_first_chunk).ok_or(BAD)?;
            if u32::from_be_bytes(*period) > last {
                break;
            }
            self.add(name.to_vec(), index::number(Table::Rollups, &amount)?.cast_signed());
        }
        Ok(())
    }

    /// The streams that were last active in a period: before `time`, and at or after it.
    fn split(&self, period: u32, time: Timestamp) -> Result<(Vec<u64>, Vec<u64>)> {
        let rows = self.view.tables.rows_from(Table::Lists, &lists::active(period), &[], AT_ONCE);
        let streams = rows.map(|row| index::number(Table::Lists, &row?.0)).collect::<Result<Vec<_>>>()?;
        let mut earlier = Vec::new();
        let mut later = Vec::new();
        for some in self.within.keep(self.view, streams)?.chunks(AT_ONCE) {
            self.view.tables.expect(Hint::Tails(some))?;
            for &stream in some {
                let is_earlier = self.view.known_tail(stream)?.standing.updated_at < time;
                if is_earlier { earlier.push(stream) } else { later.push(stream) }
            }
        }
        Ok((earlier, later))
    }

    fn add_listed(&mut self, filter: &Filter) -> Result<()> {
        let mut matches = filter.streams(self.view, self.within)?;
        while let Some(stream) = matches.next()? {
            self.add_conversation(stream, 1)?;
        }
        Ok(())
    }

    fn add_conversation(&mut self, stream: u64, sign: i64) -> Result<()> {
        let secrets = self.view.secrets()?;
        if let Some(state) = self.read(stream)? {
            Figures::of(&state)
                .iter()
                .for_each(|(figure, amount)| self.add(figure_name(secrets, figure), sign * amount));
        }
        Ok(())
    }

    fn read(&mut self, stream: u64) -> Result<Option<ConversationState>> {
        let mut page = Page::of(self.view, vec![stream])?;
        if self.within.admits(self.view, stream)? && self.unreadable.iter().all(|known| known.stream != stream) {
            self.unreadable.append(&mut page.unreadable);
        }
        Ok(page.conversations.pop())
    }

    fn figures(&mut self) -> Result<Figures> {
        let mut figures = Figures::default();
        let mut names = BTreeMap::new();
        for (name, amount) in std::mem::take(&mut self.amounts).into_iter().filter(|(_, amount)| *amount != 0) {
            let mut figure = serde_json::from_slice(&name).map_err(|_| BAD)?;
            if let Figure::Agent(agent, _) = &mut figure {
                if !names.contains_key(agent) {
                    self.find_name(agent, &mut names)?;
                }
                *agent = names.get(agent).cloned().unwrap_or_else(|| format!("#{agent}").into());
            }
            figures.add(figure, amount);
        }
        Ok(figures)
    }

    /// The sums have only a hash of an agent's name. Any conversation that has the agent gives the name itself.
    fn find_name(&mut self, hash: &AgentName, names: &mut BTreeMap<AgentName, AgentName>) -> Result<()> {
        const MOST_TRIED: usize = 64;
        let secrets = self.view.secrets()?;
        let first = lists::agent(&hex::decode(hash.as_str()).map_err(|_| BAD)?);
        let last = [&first[..], &[u8::MAX; 8]].concat();
        let span = (Bound::Included(&first[..]), Bound::Included(&last[..]));
        for (key, _) in self.view.tables.scan(Table::Lists, span, ScanOrder::Descending, MOST_TRIED)? {
            if let Some(state) = self.read(index::number(Table::Lists, &key)?)? {
                let agents = state.threads().keys().chain(state.hosted().map(|context| &context.agent));
                names.extend(agents.map(|name| (hex::encode(lists::agent_hash(secrets, name)).into(), name.clone())));
                break;
            }
        }
        Ok(())
    }

    fn oldest_doubt(&mut self, since: Timestamp) -> Result<Option<TurnInDoubt>> {
        let view = self.view;
        for row in view.tables.rows(Table::Lists, lists::DOUBTS) {
            let stream = index::number(Table::Lists, &row?.0)?;
            if self.within.admits(view, stream)?
                && view.known_tail(stream)?.standing.updated_at >= since
                && let Some(state) = self.read(stream)?
            {
                let mut one = Stats::default();
                one.add(&state);
                return Ok(one.oldest_doubt);
            }
        }
        Ok(None)
    }
}
