//! Writes a bundle: conversations as signed JSON Lines. `docs/evidence.md` describes the lines.

use std::{
    collections::BTreeSet,
    io::{self, BufWriter, Write},
    time::SystemTime,
};

use projections::{Event, Record, Timestamp, WithInputs};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::{AuditError, PublicKey, Selection, hex_bytes::Hex};
use crate::{
    error::LogError,
    format::{Entry, Frame, Hash, unless_erased},
    read::Reader,
};

pub(super) const FORMAT: &str = "a2a-ledger bundle 1";

/// How much of each record a bundle shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Detail {
    /// Everything, sensitive values included. It can be replayed.
    Full,
    /// Times, hashes and the kinds of event: no content, and no id that a caller or an agent chose.
    Redacted,
}

/// What went into a bundle.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Exported {
    /// How many conversations.
    pub conversations: u64,
    /// How many records, in all.
    pub records: u64,
    /// Subjects that differ from the one asked for only in letter case. They may be other people, so they are left out.
    pub near_matches: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum BundleLine {
    Bundle(Heading),
    Conversation {
        stream: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<String>,
        records: u64,
    },
    Record(RecordLine),
    Card {
        digest: String,
        card: Box<RawValue>,
    },
    Signature(Hex<64>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Heading {
    pub format: String,
    pub ledger: Hex<16>,
    pub public_key: PublicKey,
    pub time: Timestamp,
    pub detail: Detail,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RecordLine {
    pub version: Option<u8>,
    pub position: u64,
    pub seq: u64,
    pub time: Timestamp,
    pub digest: Hex<32>,
    pub link: Hex<32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kinds: Option<Vec<String>>,
    /// Raw, so that the line's own nesting cannot take a deep body past the parser's limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<Box<RawValue>>,
}

/// What a bundle's last line signs, given the hash of all the lines before it.
pub(super) fn statement(lines: Hash) -> String {
    format!("{FORMAT}\n{}\n", Hex(lines))
}

fn failed(error: impl std::fmt::Display) -> LogError {
    LogError::io("write the bundle", error)
}

struct LineWriter<W: Write> {
    out: BufWriter<W>,
    hash: blake3::Hasher,
}

impl<W: Write> LineWriter<W> {
    fn write(&mut self, line: &BundleLine) -> Result<(), LogError> {
        let mut bytes = serde_json::to_vec(line).map_err(failed)?;
        bytes.push(b'\n');
        self.hash.update(&bytes);
        self.out.write_all(&bytes).map_err(failed)
    }
}

impl Reader {
    /// Writes the selected conversations as a bundle, which [`Bundle`](super::Bundle) reads and verifies alone.
    ///
    /// A bundle holds no key. Erasure does not reach it.
    pub fn export(&self, selection: &Selection, detail: Detail, out: impl io::Write) -> Result<Exported, AuditError> {
        self.view(|view| {
            let secrets = view.secrets()?;
            let streams = selection.streams(view)?;
            if streams.is_empty() {
                return Err(AuditError::NoMatch);
            }
            let mut lines = LineWriter { out: BufWriter::new(out), hash: blake3::Hasher::new() };
            let mut exported = Exported::default();
            let mut cards = BTreeSet::new();
            for stream in streams {
                let Some(history) = unless_erased(view.history(stream))? else { continue };
                if exported.conversations == 0 {
                    let ledger = Hex(secrets.id);
                    let public_key = PublicKey::new(self.0.identity.public_key);
                    let format = FORMAT.to_owned();
                    let time = SystemTime::now().into();
                    lines.write(&BundleLine::Bundle(Heading { format, ledger, public_key, time, detail }))?;
                }
                let id = Some(history.fold()?.id).filter(|_| detail == Detail::Full);
                let records = history.records.len() as u64;
                lines.write(&BundleLine::Conversation { stream, id, records })?;
                for (frame, record) in history.frames.iter().zip(history.records) {
                    cards.extend(record.events.iter().filter_map(card_digest).filter(|_| detail == Detail::Full));
                    lines.write(&BundleLine::Record(record_line(frame, record, detail).map_err(failed)?))?;
                }
                exported.conversations += 1;
                exported.records += records;
            }
            if exported.conversations == 0 {
                return Err(LogError::Erased.into());
            }
            for digest in cards {
                let Some(card) = self.card(&digest)? else { continue };
                let card = serde_json::value::to_raw_value(&card).map_err(failed)?;
                lines.write(&BundleLine::Card { digest, card })?;
            }
            let statement = statement(lines.hash.finalize().into());
            lines.write(&BundleLine::Signature(self.sign(&statement)?))?;
            lines.out.flush().map_err(failed)?;
            Ok(Exported { near_matches: selection.near_matches(view)?, ..exported })
        })
    }
}

fn card_digest(event: &Event) -> Option<String> {
    if let Event::RouteChosen { route, .. } = event { Some(route.card.clone()) } else { None }
}

fn record_line(frame: &Frame, mut record: Record, detail: Detail) -> serde_json::Result<RecordLine> {
    let inputs = std::mem::take(record.inputs_mut());
    let Record { position, seq, time, rules, events, wire, .. } = record;
    let digest = Hex(frame.digest());
    let link = Hex(frame.link);
    let mut line = RecordLine {
        version: Some(frame.header.version as u8),
        position,
        seq,
        time,
        digest,
        link,
        kinds: None,
        body: None,
    };
    match detail {
        Detail::Full => {
            line.body = Some(serde_json::value::to_raw_value(&Entry { time, rules, inputs, events, wire })?)
        }
        Detail::Redacted => line.kinds = Some(events.iter().map(kind).collect::<Result<_, _>>()?),
    }
    Ok(line)
}

/// The tag that an event is stored under.
fn kind(event: &Event) -> serde_json::Result<String> {
    Ok(match serde_json::to_value(event)? {
        Value::Object(tagged) => tagged.into_iter().map(|(tag, _)| tag).collect(),
        tag => tag.as_str().unwrap_or_default().to_owned(),
    })
}
