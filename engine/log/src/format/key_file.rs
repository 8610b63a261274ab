//! Keys in a flat file: a header of the ledger's secrets, then one slot for each stream.
//!
//! A slot is written once, and once more to erase it. Slots never move, so overwriting one leaves no other copy.

use std::{io, ops::Range, sync::Arc};

use super::{Entropy, Key, KeyStore, Secrets, View};
use crate::{
    error::{LogError, Result},
    store::{Disk, DiskFile, Fields},
};

pub const FILE: &str = "keys";
const MAGIC: [u8; 16] = *b"a2a-ledger keys1";
/// A multiple of the slot size, so that no slot straddles two sectors.
pub const HEADER: u64 = 160;
const SLOT: u64 = 32;

pub struct KeyFile {
    file: Arc<dyn DiskFile>,
    secrets: Secrets,
}

fn unreadable(error: io::Error) -> LogError {
    LogError::io("read the key file", error)
}

fn unwritable(error: io::Error) -> LogError {
    LogError::io("write the key file", error)
}

fn header(secrets: &Secrets) -> Vec<u8> {
    let Secrets { id, ledger, index, signing } = secrets;
    let fields = [&MAGIC[..], id, ledger.bytes(), index.bytes(), signing.bytes()].concat();
    [&fields[..], blake3::hash(&fields).as_bytes()].concat()
}

fn parse(bytes: &[u8]) -> Option<Secrets> {
    let mut fields = Fields(bytes.strip_prefix(&MAGIC)?);
    let id = fields.bytes()?;
    let mut key = || fields.bytes().map(Key::new);
    let secrets = Secrets { id, ledger: key()?, index: key()?, signing: key()? };
    (header(&secrets) == bytes).then_some(secrets)
}

fn offset(stream: u64) -> Result<u64> {
    let offset = stream.checked_sub(1).and_then(|slot| slot.checked_mul(SLOT)?.checked_add(HEADER));
    offset.ok_or(LogError::BadKey { stream })
}

impl KeyFile {
    pub fn create(disk: &dyn Disk, secrets: Secrets) -> Result<Self> {
        let file = disk.create(FILE).map_err(unwritable)?;
        file.write(0, &header(&secrets)).and_then(|()| file.sync()).map_err(unwritable)?;
        Ok(Self { file, secrets })
    }

    pub fn open(disk: &dyn Disk) -> Result<Option<Self>> {
        let Some(file) = disk.open(FILE).map_err(unreadable)? else { return Ok(None) };
        let mut bytes = [0; HEADER as usize];
        if file.size().map_err(unreadable)? >= HEADER {
            file.read(0, &mut bytes).map_err(unreadable)?;
        }
        let secrets = parse(&bytes).ok_or_else(|| LogError::Damaged("the key file has no valid header".to_owned()))?;
        Ok(Some(Self { file, secrets }))
    }

    /// Whether `disk` has a key file that a conversation may depend on.
    pub fn is_in_use(disk: &dyn Disk) -> Result<bool> {
        let size = disk.open(FILE).and_then(|file| file.map_or(Ok(0), |file| file.size()));
        Ok(size.map_err(unreadable)? > HEADER)
    }

    /// Writes a key file with the keys that `source` needs: none that is erased there, and none for a later stream.
    pub fn copy(disk: &dyn Disk, source: View) -> Result<()> {
        const AT_ONCE: u64 = 4096;
        let copy = Self::create(disk, source.secrets()?.clone())?;
        let last = source.last_stream()?;
        for first in (1..=last).step_by(AT_ONCE as usize) {
            let mut slots = Vec::new();
            for stream in first..=last.min(first + AT_ONCE - 1) {
                let key = source.needed_key(stream)?;
                slots.extend(key.map_or_else(|| copy.secrets.tombstone(stream), |key| *key.bytes()));
            }
            copy.file.write(offset(first)?, &slots).map_err(unwritable)?;
        }
        copy.file.sync().map_err(unwritable)
    }
}

impl KeyStore for KeyFile {
    fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    fn key(&self, stream: u64) -> Result<Key> {
        let offset = offset(stream)?;
        let mut slot = [0; SLOT as usize];
        if let Err(error) = self.file.read(offset, &mut slot) {
            let cut_short = self.file.size().is_ok_and(|size| size.saturating_sub(SLOT) < offset);
            return Err(if cut_short { LogError::BadKey { stream } } else { unreadable(error) });
        }
        if slot == self.secrets.tombstone(stream) { Err(LogError::Erased) } else { Ok(Key::new(slot)) }
    }

    // Slots that an earlier process left unused are passed over: they may be torn, or belong to a newer copy of the log.
    fn provide(&self, count: u64, entropy: &mut Entropy) -> Result<Range<u64>> {
        let first = self.file.size().map_err(unreadable)?.saturating_sub(HEADER).div_ceil(SLOT) + 1;
        let slots: Vec<u8> = (0..count).flat_map(|_| entropy.bytes::<{ SLOT as usize }>()).collect();
        self.file.write(offset(first)?, &slots).and_then(|()| self.file.sync()).map_err(unwritable)?;
        Ok(first..first + count)
    }

    fn destroy(&self, streams: &[u64]) -> Result<()> {
        for &stream in streams {
            self.file.write(offset(stream)?, &self.secrets.tombstone(stream)).map_err(unwritable)?;
        }
        if streams.is_empty() { Ok(()) } else { self.file.sync().map_err(unwritable) }
    }
}
