//! What the checkers have read of the log. Reading is most of a run's cost, so each record is read as few times as can be.

use std::collections::BTreeMap;

use a2a_ledger::{Batch, ConversationState, Reader, record::Record};

use super::{Checked, States, ensure};
use crate::{Promise, world::Sim};

/// A state from a reader fetches its large parts on demand, which would ask the disk while a checker has the world.
/// These are folded from records, which are whole.
#[derive(Default)]
pub struct Reading {
    pub states: States,
    /// Those of the conversations that are not erased, in commit order.
    pub records: Vec<Record>,
    pub erased: Vec<u64>,
    /// Each stream's conversation.
    ids: BTreeMap<u64, String>,
    reached: u64,
}

impl Reading {
    /// Reads the whole log, both in commit order and by conversation. None if that fails, which is a breach.
    pub fn afresh(sim: &Sim, reader: &Reader) -> Option<Self> {
        let mut reading = Self::default();
        let verdict = reading.read_on(reader).and_then(|()| reading.agrees_with_each_conversation(reader));
        reading.conclude(sim, verdict).map(|()| reading)
    }

    /// Reads what has been committed since.
    pub fn catch_up(&mut self, sim: &Sim, reader: &Reader) -> Option<()> {
        let verdict = self.read_on(reader);
        self.conclude(sim, verdict)
    }

    /// A log that cannot be read has lost what was written to it.
    fn conclude(&self, sim: &Sim, verdict: Checked) -> Option<()> {
        let world = &mut *sim.world();
        world.name_parties(&self.states);
        verdict.map_err(|error| world.breach(Promise::WrittenFirst, format!("the log is unreadable: {error}"))).ok()
    }

    fn read_on(&mut self, reader: &Reader) -> Checked {
        let Batch { records, erased, reached, .. } =
            reader.after(self.reached, usize::MAX).map_err(|error| error.to_string())?;
        for record in records {
            let mut state = self.ids.get(&record.stream).and_then(|id| self.states.remove(id)).unwrap_or_default();
            state.apply_record(&record).map_err(|error| error.to_string())?;
            self.ids.insert(record.stream, state.id.clone());
            self.states.insert(state.id.clone(), state);
            self.records.push(record);
        }
        self.records.retain(|record| !erased.contains(&record.stream));
        for id in erased.iter().filter_map(|stream| self.ids.remove(stream)) {
            self.states.remove(&id);
        }
        self.erased.extend(erased);
        self.reached = reached;
        Ok(())
    }

    /// Oldest first.
    pub fn conversations(&self) -> impl Iterator<Item = &ConversationState> {
        self.ids.values().map(|id| &self.states[id])
    }

    fn agrees_with_each_conversation(&self, reader: &Reader) -> Checked {
        let stored = reader.conversations().collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())?;
        ensure!(stored.iter().eq(self.conversations()), "its conversations are not what its records make of them");
        Ok(())
    }
}
