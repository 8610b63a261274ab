//! A record's body before it is sealed: JSON, packed.

use std::cell::Cell;

use projections::{Event, Evidence, Input, Record, Timestamp, WithInputs};
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};

use super::{
    Header, Version,
    contents::ContentName,
    merkle::{Hash, sha256},
    packing,
};
use crate::error::{LogError, Result};

pub const MAX_BYTES: usize = 1 << 30;
/// The largest [`SCRATCH`] that a thread keeps.
const KEPT_BYTES: usize = 32 << 10;
/// How deep `serde_json` will read.
const MAX_DEPTH: usize = 127;

thread_local! {
    /// Holds a body's JSON. Buffers of that size are slow to allocate.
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
    /// What the log has taken out of the rest. None is left once that has been put back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub contents: Vec<ContentName>,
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
    #[serde(default)]
    contents: Vec<ContentName>,
}

impl From<EventsOnly> for Entry {
    fn from(EventsOnly { rules, events, mut contents, .. }: EventsOnly) -> Self {
        contents.retain(ContentName::is_of_parts);
        Self { rules, events, contents, ..Self::default() }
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
    write_json(body, &mut json)?;
    let digest = sha256(&[&json]);
    let bytes = packing::pack(&mut json);
    if json.capacity() <= KEPT_BYTES {
        SCRATCH.set(json);
    }
    Ok(Packed { bytes, digest })
}

/// JSON that is sure to be read back.
pub fn to_json<T: Serialize + DeserializeOwned>(value: &T) -> Result<Vec<u8>> {
    let mut json = Vec::new();
    write_json(value, &mut json)?;
    json.shrink_to_fit();
    Ok(json)
}

fn write_json<T: Serialize + DeserializeOwned>(value: &T, json: &mut Vec<u8>) -> Result<()> {
    serde_json::to_writer(&mut *json, value).map_err(|_| LogError::Unstorable("it has no JSON form"))?;
    check_size(json.len())?;
    // serde_json writes two things that it will not read: deep nesting, and objects that use its private keys.
    // One such record would close its conversation for good, so any that might be one is tried first.
    let brackets = memchr::memchr_iter(b'{', json).count() + memchr::memchr_iter(b'[', json).count();
    let reserved = memchr::memchr_iter(b'$', json).any(|at| json[at..].starts_with(b"$serde_json::"));
    if (brackets > MAX_DEPTH || reserved) && serde_json::from_slice::<T>(json).is_err() {
        return Err(LogError::Unstorable("its JSON is nested too deeply, or uses a reserved key"));
    }
    Ok(())
}

pub fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_BYTES { Err(LogError::Unstorable("it is larger than 1 GiB")) } else { Ok(()) }
}

/// The JSON, byte for byte as it was written.
pub fn json(version: Version, position: u64, body: &[u8]) -> Result<String> {
    packing::unpack(version, body).and_then(|json| String::from_utf8(json).ok()).ok_or_else(|| unknown(position))
}

pub fn decode<T: DeserializeOwned>(version: Version, position: u64, body: &[u8]) -> Result<T> {
    // The parser's own message may quote content.
    serde_json::from_str(&json(version, position, body)?).map_err(|_| unknown(position))
}

fn unknown(position: u64) -> LogError {
    LogError::UnknownFormat(format!("record {position}"))
}
