//! Nothing is erased under a hold or within its retention, and an erasure that had to wait is carried out.

use a2a_ledger::{ConversationState, Reader, audit::Erased};
use projections::Record;

use super::{Checked, ensure};
use crate::world::Sim;

/// An erased conversation cannot be read, so it is judged by the records that a subscriber was given before.
pub fn check(sim: &Sim, reader: &Reader) -> Checked {
    // A replica's reader asks the world whether its database can be reached, so the world is not yet locked.
    let receipts = reader.receipts(None, usize::MAX).map_err(|error| error.to_string())?;
    let world = sim.world();
    receipts.erased.iter().try_for_each(|erased| was_allowed(erased, &world.published))
}

pub fn was_allowed(erased: &Erased, published: &[Record]) -> Checked {
    let stream = erased.stream;
    let records: Vec<_> = published.iter().filter(|record| record.stream == stream).collect();
    // A restore only records what a later copy of the log erased.
    let is_whole = records.iter().map(|record| record.seq).eq(1..=erased.records);
    if !is_whole || erased.actor.as_deref() == Some("restore") {
        return Ok(());
    }
    let state = ConversationState::fold(records).map_err(|error| error.to_string())?;
    ensure!(!state.held && !state.is_open(), "stream {stream} was erased while it was held or open");
    ensure!(state.retained_until() <= erased.time, "stream {stream} was erased within its retention");
    ensure!(state.erasure.map(|waiting| waiting.time) == erased.asked_at, "stream {stream}'s receipt lost its request");
    Ok(())
}

/// For when every retention has run out.
pub fn unerased(state: &ConversationState) -> Option<String> {
    (state.erasure.is_some() && !state.held).then(|| "the erasure that waited for it was never carried out".to_owned())
}
