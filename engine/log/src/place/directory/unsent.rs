//! Marks the attempts whose message has yet to leave, so that a kill just then puts no turn in doubt.
//!
//! A mark is written before its attempt is committed, and is cleared before the message leaves. Neither write is synced:
//! the system keeps both for as long as it runs, so a mark counts only in the boot that made it. A mark that is lost or
//! damaged costs a doubt and nothing else.
//!
//! The file is a list of slots. Each has the stream (8 bytes), a position that the log had reached (8), and the first
//! 16 bytes of `H(stream ‖ turn ‖ attempt ‖ its time ‖ the boot's id ‖ message id)`, or zeros once it is cleared.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, Mutex},
};

use projections::Turn;

use crate::{
    error::{LogError, Result},
    format::Storage,
    store::{Disk, DiskFile, Fields, digest, locked},
};

pub(super) const FILE: &str = "unsent";
const SLOT: usize = 32;

/// Identifies one attempt in one boot.
type AttemptKey = [u8; 16];
const CLEARED: AttemptKey = [0; 16];

#[derive(Clone, Copy)]
struct MarkSlot {
    stream: u64,
    /// A position that the log had reached when the slot was written.
    position: u64,
    key: AttemptKey,
}

fn read(disk: &dyn Disk) -> Result<Vec<MarkSlot>> {
    let read = || {
        let Some(file) = disk.open(FILE)? else { return Ok(Vec::new()) };
        let mut bytes = vec![0; file.size()? as usize];
        file.read(0, &mut bytes).map(|()| bytes)
    };
    let bytes = read().map_err(|error| LogError::io(format_args!("read the file `{FILE}`"), error))?;
    let parse =
        |mut slot: Fields| Some(MarkSlot { stream: slot.number()?, position: slot.number()?, key: slot.bytes()? });
    Ok(bytes.chunks(SLOT).map(Fields).filter_map(parse).collect())
}

/// A position that the log is known to have reached. A log that ends before it was put back to an earlier state.
pub(super) fn reached(disk: &dyn Disk) -> Result<u64> {
    Ok(read(disk)?.iter().map(|slot| slot.position).max().unwrap_or(0))
}

/// The marks of one writer, and those that earlier ones left.
#[derive(Clone)]
pub(crate) struct Unsent {
    boot: Arc<str>,
    table: Arc<Mutex<Table>>,
}

struct Table {
    disk: Arc<dyn Disk>,
    /// None until it is needed, and after a failure.
    file: Option<Arc<dyn DiskFile>>,
    /// The key that each slot may have in the file, and the ticket of the [`UnsentMark`] that may clear it.
    slots: Vec<(AttemptKey, Option<u64>)>,
    places: HashMap<AttemptKey, usize>,
    /// Slots that can be used again. Until then, any mark in them stays true.
    free: Vec<usize>,
    tickets: u64,
}

impl Unsent {
    /// None in a database, and on a system that does not tell one boot from another.
    pub fn open(storage: &Storage) -> Result<Option<Self>> {
        let Some(disk) = storage.disk.clone() else { return Ok(None) };
        let boot = disk.host().boot;
        let tables = storage.store.snapshot()?;
        let view = storage.view(&*tables);
        let head = view.head()?;
        let mut stored = read(&*disk)?;
        if stored.iter().any(|slot| slot.position > head) {
            // A restore has already dealt with these marks, and they must not cause another.
            let emptied = disk.create(FILE).and_then(|file| file.sync());
            emptied.map_err(|error| LogError::io(format_args!("empty the file `{FILE}`"), error))?;
            stored.clear();
        }
        let slots = stored.iter().map(|slot| (slot.key, None)).collect();
        let mut table = Table { disk, file: None, slots, places: HashMap::new(), free: Vec::new(), tickets: 0 };
        for (place, slot) in stored.iter().enumerate() {
            if slot.key != CLEARED {
                table.places.insert(slot.key, place);
            }
            // A conversation may not be loaded until a later process.
            if slot.key == CLEARED || !view.tail(slot.stream)?.is_some_and(|tail| tail.standing.busy) {
                table.free.push(place);
            }
        }
        Ok((!boot.is_empty()).then(|| Self { boot: boot.into(), table: Arc::new(table.into()) }))
    }

    /// Marks the turn's last attempt, which is about to be committed after the record at `position`.
    pub fn mark(&self, stream: u64, position: u64, turn: &Turn) -> UnsentMark {
        let key = self.key(stream, turn);
        let mut table = locked(&self.table);
        // After a failed commit the same attempt can be made again, and no second mark of it may stay behind.
        let place = match table.places.get(&key).copied() {
            Some(place) => {
                table.free.retain(|free| *free != place);
                place
            }
            None => table.free.pop().unwrap_or(table.slots.len()),
        };
        table.tickets += 1;
        let ticket = table.tickets;
        table.assign(place, key, Some(ticket));
        // Whether or not this is written, the message leaves only once it has been overwritten.
        let _ = table.write(place, MarkSlot { stream, position, key });
        UnsentMark { unsent: self.clone(), stream, place, ticket }
    }

    /// Whether the message of the turn's last attempt is still unsent. If it is, this prevents it from being sent.
    pub fn call_off(&self, stream: u64, turn: &Turn) -> bool {
        let mut table = locked(&self.table);
        let place = table.places.get(&self.key(stream, turn)).copied();
        place.inspect(|place| table.slots[*place].1 = None).is_some()
    }

    fn key(&self, stream: u64, turn: &Turn) -> AttemptKey {
        let started = turn.attempts.last().map_or(0, |attempt| attempt.at.as_millis());
        let numbers = [stream, turn.number.0.into(), turn.attempts.len() as u64, started].map(u64::to_be_bytes);
        digest(&[numbers.as_flattened(), self.boot.as_bytes(), turn.message_id.as_bytes()])
    }
}

impl Table {
    fn assign(&mut self, place: usize, key: AttemptKey, ticket: Option<u64>) {
        if place == self.slots.len() {
            self.slots.push((CLEARED, None));
        }
        let (old, _) = std::mem::replace(&mut self.slots[place], (key, ticket));
        self.places.remove(&old);
        if key != CLEARED {
            self.places.insert(key, place);
        }
    }

    fn write(&mut self, place: usize, slot: MarkSlot) -> io::Result<()> {
        let file = match self.file.take() {
            Some(file) => file,
            None => self.disk.open(FILE)?.map_or_else(|| self.disk.create(FILE), Ok)?,
        };
        let bytes = [&slot.stream.to_be_bytes()[..], &slot.position.to_be_bytes(), &slot.key].concat();
        file.write((place * SLOT) as u64, &bytes)?;
        self.file = Some(file);
        Ok(())
    }
}

/// An attempt whose message must not leave until this is cleared.
pub struct UnsentMark {
    unsent: Unsent,
    stream: u64,
    place: usize,
    ticket: u64,
}

impl UnsentMark {
    /// Says whether the message may leave. Its attempt is in the record at `position`.
    pub fn clear(&self, position: u64) -> bool {
        let mut table = locked(&self.unsent.table);
        let is_cleared = table.slots[self.place].1 == Some(self.ticket)
            && table.write(self.place, MarkSlot { stream: self.stream, position, key: CLEARED }).is_ok();
        if is_cleared {
            table.assign(self.place, CLEARED, Some(self.ticket));
        }
        is_cleared
    }
}

impl Drop for UnsentMark {
    fn drop(&mut self) {
        let mut table = locked(&self.unsent.table);
        if table.slots[self.place].1.take_if(|ticket| *ticket == self.ticket).is_some() {
            table.free.push(self.place);
        }
    }
}
