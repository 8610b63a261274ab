//! A record's body before it is sealed: JSON, compressed with LZ4.

use std::cell::Cell;

use lz4_flex::block;
use projections::{Event, Evidence, Input, Record, Timestamp, WithInputs};
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};

use super::{
    Header,
    merkle::{Hash, sha256},
};
use crate::error::{LogError, Result};

/// Most records are too short to compress alone, so each starts from these common phrases. They are part of the
/// format: one changed byte makes every stored record unreadable.
const DICTIONARY: &[u8] = include_bytes!("dictionary.txt");
const MAX_BYTES: usize = 1 << 30;
/// The largest [`SCRATCH`] that a thread keeps.
const KEPT_BYTES: usize = 32 << 10;
/// How deep `serde_json` will read.
const MAX_DEPTH: usize = 127;

thread_local! {
    /// Holds a body's JSON and then its compressed form. Buffers of that size are slow to allocate.
    static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// A step of a conversation, before the log gives it a place.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    /// Stored in the header.
    #[serde(skip)]
    pub time: Timestamp,
    pub rules: u32,
    pub inputs: Vec<Input>,
    pub events: Vec<Event>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub wire: Vec<Evidence>,
}

impl Entry {
    pub(crate) fn into_record(self, header: Header) -> Record {
        let mut record = Record::default();
        record.position = header.position;
        record.stream = header.stream;
        record.seq = header.seq;
        record.time = header.time;
        record.rules = self.rules;
        *record.inputs_mut() = self.inputs;
        record.events = self.events;
        record.wire = self.wire;
        record
    }
}

/// An [`Entry`] whose inputs and evidence are passed over, which is quicker to read.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EventsOnly {
    rules: u32,
    #[serde(rename = "inputs")]
    _inputs: IgnoredAny,
    events: Vec<Event>,
    #[serde(rename = "wire", default)]
    _wire: IgnoredAny,
}

impl From<EventsOnly> for Entry {
    fn from(EventsOnly { rules, events, .. }: EventsOnly) -> Self {
        Self { rules, events, ..Self::default() }
    }
}

/// A body that is ready to be sealed.
pub struct Packed {
    pub bytes: Vec<u8>,
    /// The SHA-256 of its JSON.
    pub digest: Hash,
}

pub fn encode<T: Serialize + DeserializeOwned>(body: &T) -> Result<Packed> {
    let mut json = SCRATCH.take();
    json.clear();
    serde_json::to_writer(&mut json, body).map_err(|_| LogError::Unstorable("it has no JSON form"))?;
    if json.len() > MAX_BYTES {
        return Err(LogError::Unstorable("it is larger than 1 GiB"));
    }
    // serde_json writes two things that it will not read: deep nesting, and objects that use its private keys.
    // One such record would close its conversation for good, so any that might be one is tried first.
    let brackets = memchr::memchr_iter(b'{', &json).count() + memchr::memchr_iter(b'[', &json).count();
    let reserved = memchr::memchr_iter(b'$', &json).any(|at| json[at..].starts_with(b"$serde_json::"));
    if (brackets > MAX_DEPTH || reserved) && serde_json::from_slice::<T>(&json).is_err() {
        return Err(LogError::Unstorable("its JSON is nested too deeply, or uses a reserved key"));
    }
    let length = json.len();
    json.resize(length + block::get_maximum_output_size(length), 0);
    let (plain, room) = json.split_at_mut(length);
    let packed = block::compress_into_with_dict(plain, room, DICTIONARY);
    let packed = &room[..packed.map_err(|_| LogError::Unstorable("it cannot be compressed"))?];
    let body = Packed { bytes: [&(length as u32).to_le_bytes(), packed].concat(), digest: sha256(&[plain]) };
    if json.capacity() <= KEPT_BYTES {
        SCRATCH.set(json);
    }
    Ok(body)
}

/// The JSON, byte for byte as it was written.
pub fn json(position: u64, body: &[u8]) -> Result<String> {
    let json = block::uncompressed_size(body)
        .ok()
        .filter(|(size, _)| *size <= MAX_BYTES)
        .and_then(|(size, packed)| block::decompress_with_dict(packed, size, DICTIONARY).ok());
    json.and_then(|json| String::from_utf8(json).ok()).ok_or_else(|| unknown(position))
}

pub fn decode<T: DeserializeOwned>(position: u64, body: &[u8]) -> Result<T> {
    // The parser's own message may quote content.
    serde_json::from_str(&json(position, body)?).map_err(|_| unknown(position))
}

fn unknown(position: u64) -> LogError {
    LogError::UnknownFormat(format!("record {position}"))
}
