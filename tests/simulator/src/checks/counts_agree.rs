//! The lists and counters that commits keep say what reading every conversation would, and keep labels apart.

use a2a_ledger::{Filter, InboxFilter, LogError, Reader, stats::Stats, view::Waiting};

use super::{Checked, Reading, ensure};

/// The labels that the users give, one to each party in turn.
pub const DESKS: [&str; 2] = ["north", "south"];

pub fn check(reader: &Reader, reading: &Reading) -> Checked {
    let failed = |error: LogError| error.to_string();
    let all = Vec::from_iter(reading.conversations().cloned());
    for desk in DESKS.map(Some).into_iter().chain([None]) {
        let reader = desk.map_or_else(|| reader.clone(), |desk| reader.confined("desk", desk));
        let mut own = all.clone();
        own.retain(|state| desk.is_none_or(|desk| state.labels.get("desk").is_some_and(|its| its == desk)));
        let listed = reader.list(&Filter::default().limit(usize::MAX)).map_err(failed)?.conversations;
        ensure!(listed.iter().rev().eq(&own), "the list of {desk:?} is not its conversations");

        let inbox = reader.waiting(&InboxFilter::default().limit(usize::MAX)).map_err(failed)?;
        let waiting = Waiting::across(&own);
        let is_same = inbox.items.iter().map(|(item, _)| item).eq(waiting.iter().map(|(item, _)| item));
        ensure!(is_same && inbox.total == waiting.len(), "the inbox of {desk:?} is not what waits there");

        let mut expected = Stats::default();
        own.iter().for_each(|state| expected.add(state));
        let (mut stats, _) = reader.stats(None).map_err(failed)?;
        // The sums keep only the number and the total of these exactly.
        let tokens = |stats: &mut Stats| {
            let spreads = [&mut stats.tokens_per_turn, &mut stats.tokens_per_conversation].map(std::mem::take);
            spreads.map(|spread| (spread.count(), spread.total()))
        };
        let is_same = tokens(&mut stats) == tokens(&mut expected) && stats == expected;
        ensure!(is_same, "the statistics of {desk:?} are {stats:?}, and should be {expected:?}");
    }
    Ok(())
}
