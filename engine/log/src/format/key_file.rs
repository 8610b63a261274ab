//! Keys in a flat file: a header of the ledger's secrets, then one slot for each stream.
//!
//! A slot is written once, and once more to erase it. Slots never move, so overwriting one leaves no other copy.
//!
//! With no master key, the file is:
//!
//! | Offset | Bytes | Field |
//! |---|---|---|
//! | 0 | 16 | `a2a-ledger keys1` |
//! | 16 | 16 | The ledger's id |
//! | 32 | 32 | The key for the ledger's own records |
//! | 64 | 32 | The key for the hashes in the indexes |
//! | 96 | 32 | The Ed25519 seed that signs checkpoints and bundles |
//! | 128 | 32 | `H` of the above |
//! | 160 + 32 × (stream − 1) | 32 | That stream's key |
//!
//! Under a master key the header has 4,096 bytes and each slot 128, padded with zeros. The header has `a2a-ledger
//! keys2`, the ledger's id, the length (4 bytes) of the [wrapped secrets](super::wrapping), those secrets, and in its
//! last 32 bytes `H` of all before them.
//!
//! Keys are synced ahead of need, in supplies that double up to 1,024, so a new conversation seldom costs a sync. A
//! plain copy of a running ledger's file therefore has the keys of conversations yet to come. A backup leaves those
//! out.
//!
//! Erasure overwrites a slot with a keyed hash of its stream number. Damage cannot produce that value, so a lost key is
//! an error, while an older copy of the log still sees an erased key as erased.

#[cfg(test)]
mod tests;

use std::{io, ops::Range, sync::Arc};

use super::{
    Entropy, Key, KeyStore, Keyring, Secrets, View,
    wrapping::{self, Wrapping},
};
use crate::{
    error::{LogError, Result},
    store::{Disk, DiskFile, Fields},
};

pub const FILE: &str = "keys";
/// A wrapped file has this name until it is whole.
pub const NEXT: &str = "keys.new";
/// The length of the header where the keys are in the clear.
pub const HEADER: u64 = CLEAR.header;
/// How many slots are written together.
const AT_ONCE: u64 = 4096;

/// The header is a multiple of the slot, which is a power of two, so that no slot straddles two sectors.
#[derive(Clone, Copy)]
struct Layout {
    magic: [u8; 16],
    header: u64,
    slot: u64,
    /// How much of a slot a key takes.
    key: usize,
}

const CLEAR: Layout = Layout { magic: *b"a2a-ledger keys1", header: 160, slot: 32, key: 32 };
const WRAPPED: Layout = Layout { magic: wrapping::MAGIC, header: 4096, slot: 128, key: wrapping::WRAPPED_KEY };

impl Layout {
    fn of(file: &dyn DiskFile) -> io::Result<Self> {
        let mut magic = [0; 16];
        if file.size()? >= HEADER {
            file.read(0, &mut magic)?;
        }
        Ok(if magic == WRAPPED.magic { WRAPPED } else { CLEAR })
    }

    fn offset(self, stream: u64) -> Result<u64> {
        let offset = stream.checked_sub(1).and_then(|slot| slot.checked_mul(self.slot)?.checked_add(self.header));
        offset.ok_or(LogError::BadKey { stream })
    }
}

pub struct KeyFile {
    file: Arc<dyn DiskFile>,
    layout: Layout,
    secrets: Secrets,
    wrapping: Wrapping,
}

fn unreadable(error: io::Error) -> LogError {
    LogError::io("read the key file", error)
}

fn unwritable(error: io::Error) -> LogError {
    LogError::io("write the key file", error)
}

/// Overwrites a file, so that its blocks hold no key once they are freed.
fn wipe(file: &dyn DiskFile) -> io::Result<()> {
    const STEP: u64 = 1 << 20;
    let size = file.size()?;
    (0..size).step_by(STEP as usize).try_for_each(|at| file.write(at, &vec![0; STEP.min(size - at) as usize]))?;
    file.sync()
}

impl KeyFile {
    /// Writes the header of a file, and does not sync it.
    fn begin(disk: &dyn Disk, name: &str, secrets: Secrets, wrapping: Wrapping, entropy: &mut Entropy) -> Result<Self> {
        let layout = if wrapping.is_clear() { CLEAR } else { WRAPPED };
        let stored = wrapping.store_secrets(&secrets, entropy)?;
        let length = if wrapping.is_clear() { &[][..] } else { &(stored.len() as u32).to_be_bytes() };
        let mut header = [&layout.magic[..], &secrets.id, length, &stored].concat();
        header.resize(layout.header as usize - blake3::OUT_LEN, 0);
        header.extend(*blake3::hash(&header).as_bytes());
        let file = disk.create(name).map_err(unwritable)?;
        file.write(0, &header).map_err(unwritable)?;
        Ok(Self { file, layout, secrets, wrapping })
    }

    pub fn create(disk: &dyn Disk, secrets: Secrets, wrapping: Wrapping, entropy: &mut Entropy) -> Result<Self> {
        // A wrapped header spans sectors, and torn it would look like a file that is in use.
        let name = if wrapping.is_clear() { FILE } else { NEXT };
        let created = Self::begin(disk, name, secrets, wrapping, entropy)?;
        created.file.sync().map_err(unwritable)?;
        if name == NEXT {
            disk.rename(NEXT, FILE).map_err(unwritable)?;
        }
        Ok(created)
    }

    pub fn open(disk: &dyn Disk, keyring: &Keyring) -> Result<Option<Self>> {
        let Some(file) = disk.open(FILE).map_err(unreadable)? else { return Ok(None) };
        let layout = Layout::of(&*file).map_err(unreadable)?;
        let mut header = vec![0; layout.header as usize];
        if file.size().map_err(unreadable)? >= layout.header {
            file.read(0, &mut header).map_err(unreadable)?;
        }
        let is_wrapped = layout.magic == WRAPPED.magic;
        let parse = || {
            let (body, hash) = header.split_last_chunk::<{ blake3::OUT_LEN }>()?;
            let mut fields = Fields(body.strip_prefix(&layout.magic).filter(|_| blake3::hash(body) == *hash)?);
            let id = fields.bytes()?;
            Some((id, if is_wrapped { fields.length().and_then(|length| fields.slice(length))? } else { fields.0 }))
        };
        let (id, stored) = parse().ok_or_else(|| LogError::Damaged("the key file has no valid header".to_owned()))?;
        let (wrapping, secrets) = Wrapping::open_secrets(keyring, id, stored, is_wrapped)?;
        Ok(Some(Self { file, layout, secrets, wrapping }))
    }

    /// Whether `disk` has a key file that a conversation may depend on.
    pub fn is_in_use(disk: &dyn Disk) -> Result<bool> {
        let has_slots = |file: Arc<dyn DiskFile>| Ok(file.size()? > Layout::of(&*file)?.header);
        disk.open(FILE).and_then(|file| file.map_or(Ok(false), has_slots)).map_err(unreadable)
    }

    /// Writes a key file with the keys that `source` needs: none that is erased there, and none for a later stream.
    pub fn copy(disk: &dyn Disk, source: View) -> Result<()> {
        let mut entropy = Entropy::new(None)?;
        let wrapping = source.keys()?.wrapping().for_copy(&mut entropy)?;
        let copy = Self::create(disk, source.secrets()?.clone(), wrapping, &mut entropy)?;
        copy.fill(1..source.last_stream()? + 1, |stream| {
            copy.wrapping.store(&copy.secrets, stream, source.needed_key(stream)?.as_ref(), &mut entropy)
        })
    }

    /// Replaces the file, in one step, with one under another wrapping, and overwrites the old one.
    /// `adopt` is called before the new file takes the old one's name. The caller holds the writer's lock.
    pub fn rewrap(
        self,
        disk: &dyn Disk,
        wrapping: Wrapping,
        entropy: &mut Entropy,
        adopt: impl FnOnce() -> io::Result<()>,
    ) -> Result<Self> {
        Self::discard_unfinished(disk)?;
        let next = Self::begin(disk, NEXT, self.secrets.clone(), wrapping, entropy)?;
        next.fill(1..self.slots()? + 1, |stream| match self.stored(stream) {
            Ok(stored) => self.wrapping.rewrap(&next.wrapping, &self.secrets, stream, &stored, entropy),
            // The last slot may be cut short, and was then never used.
            Err(LogError::BadKey { .. }) => Ok(Vec::new()),
            Err(error) => Err(error),
        })?;
        adopt().and_then(|()| disk.rename(NEXT, FILE)).and_then(|()| disk.sync()).map_err(unwritable)?;
        wipe(&*self.file)
            .map_err(|error| LogError::io("overwrite the old key file, which the new has replaced", error))?;
        Ok(next)
    }

    /// A rewrapping that was cut short leaves copies of keys, which no erasure would reach.
    pub fn discard_unfinished(disk: &dyn Disk) -> Result<()> {
        let Some(file) = disk.open(NEXT).map_err(unreadable)? else { return Ok(()) };
        wipe(&*file).and_then(|()| file.resize(0)).map_err(unwritable)
    }

    fn slots(&self) -> Result<u64> {
        Ok(self.file.size().map_err(unreadable)?.saturating_sub(self.layout.header).div_ceil(self.layout.slot))
    }

    fn stored(&self, stream: u64) -> Result<Vec<u8>> {
        let offset = self.layout.offset(stream)?;
        let mut slot = vec![0; self.layout.key];
        if let Err(error) = self.file.read(offset, &mut slot) {
            let cut_short = self.file.size().is_ok_and(|size| size.saturating_sub(self.layout.slot) < offset);
            return Err(if cut_short { LogError::BadKey { stream } } else { unreadable(error) });
        }
        Ok(slot)
    }

    fn write(&self, streams: Range<u64>, stored: &mut impl FnMut(u64) -> Result<Vec<u8>>) -> Result<()> {
        let mut slots = Vec::new();
        for stream in streams.clone() {
            let end = slots.len() + self.layout.slot as usize;
            slots.extend(stored(stream)?);
            slots.resize(end, 0);
        }
        self.file.write(self.layout.offset(streams.start)?, &slots).map_err(unwritable)
    }

    /// Durably writes the slots of these streams.
    fn fill(&self, streams: Range<u64>, mut stored: impl FnMut(u64) -> Result<Vec<u8>>) -> Result<()> {
        for first in streams.clone().step_by(AT_ONCE as usize) {
            self.write(first..streams.end.min(first + AT_ONCE), &mut stored)?;
        }
        self.file.sync().map_err(unwritable)
    }
}

impl KeyStore for KeyFile {
    fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    fn wrapping(&self) -> &Wrapping {
        &self.wrapping
    }

    fn key(&self, stream: u64) -> Result<Key> {
        self.wrapping.key(&self.secrets, stream, &self.stored(stream)?)
    }

    // Slots that an earlier process left unused are passed over: they may be torn, or belong to a newer copy of the log.
    fn provide(&self, count: u64, entropy: &mut Entropy) -> Result<Range<u64>> {
        let first = self.slots()? + 1;
        self.fill(first..first + count, |stream| {
            let key = entropy.bytes::<32>();
            self.wrapping.wrap(&self.secrets.id, stream, &key, entropy)
        })?;
        Ok(first..first + count)
    }

    fn destroy(&self, streams: &[u64]) -> Result<()> {
        for &stream in streams {
            self.write(stream..stream.saturating_add(1), &mut |_| Ok(self.wrapping.tombstone(&self.secrets, stream)))?;
        }
        if streams.is_empty() { Ok(()) } else { self.file.sync().map_err(unwritable) }
    }
}
