//! Reads a bundle, and verifies it with nothing else at hand.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{BufRead, BufReader, Read},
    path::Path,
};

use projections::{ConversationState, Record, Timestamp, typed};
use serde_json::Value;

use super::{
    AuditError, Detail, PublicKey,
    export::{self, BundleLine, Heading, RecordLine},
};
use crate::{
    error::LogError,
    format::{Entry, Header, Kind, Version, index},
};

/// In bytes. A heading is short, so a file that is no bundle is refused at once.
const LONGEST_HEADING: usize = 64 << 10;
/// Room for the largest record that a log can hold.
const LONGEST_LINE: usize = (1 << 30) + LONGEST_HEADING;
const BOM: &[u8] = "\u{feff}".as_bytes();

/// Exported conversations, read into memory and verified.
///
/// Every chain is whole and every line is as its signer wrote it. Anyone can make a key, so to know who that was,
/// call [`Self::signed_by`].
#[derive(Clone, Debug)]
pub struct Bundle {
    heading: Heading,
    conversations: Vec<Bundled>,
    cards: BTreeMap<String, Value>,
}

/// One conversation in a bundle.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Bundled {
    /// Its internal id.
    pub stream: u64,
    /// Its records, oldest first. In a redacted bundle they have their places and times, and nothing in them.
    pub records: Vec<Record>,
    /// What they fold to. None in a redacted bundle.
    pub state: Option<ConversationState>,
}

struct LineReader<R> {
    input: R,
    number: u64,
    /// Of all the lines before the current one.
    hash: blake3::Hasher,
    current: Vec<u8>,
}

impl<R: BufRead> LineReader<R> {
    /// Reads a piece at a time, so as to stop early in what cannot be a line, such as the zeros of a cut download.
    fn read_line(&mut self) -> Result<usize, AuditError> {
        let longest = if self.hash.count() == 0 { LONGEST_HEADING } else { LONGEST_LINE };
        loop {
            let start = self.current.len();
            let read = (&mut self.input).take(LONGEST_HEADING as u64).read_until(b'\n', &mut self.current);
            let read = read.map_err(|error| LogError::io("read the bundle", error))?;
            if self.current.len() > longest {
                return Err(self.bad("is longer than any that a bundle has there"));
            }
            if read == 0 || self.current.ends_with(b"\n") || self.current[start..].contains(&0) {
                return Ok(self.current.len());
            }
        }
    }

    /// Moves to the next line that is not blank, if there is one.
    fn advance(&mut self) -> Result<bool, AuditError> {
        // BundleLine endings are not signed, since mail and version control change them.
        if !self.current.is_empty() {
            self.hash.update(self.current.trim_ascii_end()).update(b"\n");
        }
        loop {
            self.number += 1;
            self.current.clear();
            let read = self.read_line()?;
            // An editor may have put a byte order mark first.
            if self.number == 1 && self.current.starts_with(BOM) {
                self.current.drain(..BOM.len());
            }
            if read == 0 || !self.current.trim_ascii().is_empty() {
                return Ok(read > 0);
            }
        }
    }

    fn next(&mut self) -> Result<BundleLine, AuditError> {
        if !self.advance()? {
            return Err(self.bad("is missing: the file is cut short"));
        }
        serde_json::from_slice(&self.current).map_err(|_| self.bad("is not in a form that this release knows"))
    }

    fn bad(&self, problem: &'static str) -> AuditError {
        AuditError::BadBundle { line: self.number, problem }
    }

    fn conversation(&mut self, heading: &Heading, stream: u64, count: u64) -> Result<Bundled, AuditError> {
        let state = (heading.detail == Detail::Full).then(ConversationState::default);
        let mut bundled = Bundled { stream, records: Vec::new(), state };
        let mut parent = None;
        let mut previous = 0;
        for expected in 1..=count {
            let BundleLine::Record(RecordLine { version, position, seq, time, digest, link, body, .. }) =
                self.next()?
            else {
                return Err(self.bad("should be a record"));
            };
            let version = Version::of(version.unwrap_or(1)).ok_or_else(|| self.bad("has an unknown version"))?;
            let header = Header { version, kind: Kind::Step, position, stream, seq, previous, time };
            if seq != expected || header.link(&heading.ledger.0, parent.as_ref(), &digest.0) != link.0 {
                return Err(self.bad("does not follow from the record before it"));
            }
            parent = Some(link.0);
            previous = position;
            let entry = match (&bundled.state, body) {
                (Some(_), Some(body)) => serde_json::from_str(body.get()).ok(),
                (None, None) => Some(Entry::default()),
                _ => None,
            };
            let record = entry.ok_or_else(|| self.bad("has a body that this release cannot read"))?.into_record(header);
            if let Some(state) = &mut bundled.state {
                state.apply_record(&record).map_err(|_| self.bad("does not fit the records before it"))?;
            }
            bundled.records.push(record);
        }
        Ok(bundled)
    }
}

impl Bundle {
    /// Reads and verifies the bundle in a file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, AuditError> {
        let path = path.as_ref();
        let file = File::open(path).map_err(|error| LogError::io(format_args!("read {}", path.display()), error))?;
        Self::read(BufReader::new(file))
    }

    /// Reads and verifies a bundle.
    pub fn read(input: impl BufRead) -> Result<Self, AuditError> {
        let mut lines = LineReader { input, number: 0, hash: blake3::Hasher::new(), current: Vec::new() };
        let mut bundle = match lines.next()? {
            BundleLine::Bundle(heading) if heading.format == export::FORMAT => {
                Self { heading, conversations: Vec::new(), cards: BTreeMap::new() }
            }
            _ => return Err(lines.bad("is not a heading that this release knows")),
        };
        let signature = loop {
            match lines.next()? {
                BundleLine::Conversation { stream, records: count @ 1.., .. } => {
                    bundle.conversations.push(lines.conversation(&bundle.heading, stream, count)?);
                }
                BundleLine::Card { digest, card } => {
                    let card = serde_json::from_str(card.get()).map_err(|_| lines.bad("has an unreadable card"))?;
                    bundle.cards.insert(digest, card);
                }
                BundleLine::Signature(signature) => break signature,
                _ => return Err(lines.bad("is out of place")),
            }
        };
        if !bundle.signer().has_signed(export::statement(lines.hash.finalize().into()).as_bytes(), &signature) {
            return Err(lines.bad("is not the signature of the lines before it, so one of them was changed"));
        }
        if lines.advance()? { Err(lines.bad("comes after the signature")) } else { Ok(bundle) }
    }

    /// Fails unless this key signed the bundle.
    pub fn signed_by(self, key: PublicKey) -> Result<Self, AuditError> {
        self.signer().must_be(Some(key)).map(|()| self)
    }

    /// The key that signed it.
    pub fn signer(&self) -> PublicKey {
        self.heading.public_key
    }

    /// When it was exported, by the exporter's clock.
    pub fn time(&self) -> Timestamp {
        self.heading.time
    }

    /// Whether it is full or redacted.
    pub fn detail(&self) -> Detail {
        self.heading.detail
    }

    /// Its conversations, oldest first.
    pub fn conversations(&self) -> &[Bundled] {
        &self.conversations
    }

    /// The conversation with this id. A redacted bundle has no ids.
    pub fn conversation(&self, id: &str) -> Option<&Bundled> {
        let id = typed::conversation_id(id);
        self.conversations.iter().find(|bundled| bundled.state.as_ref().is_some_and(|state| state.id == id))
    }

    /// The conversations that have this id, as [`Reader::find`](crate::Reader::find) would give them.
    pub fn find(&self, id: &str) -> Vec<ConversationState> {
        typed::readings(id).iter().map(|id| self.with_id(id)).find(|found| !found.is_empty()).unwrap_or_default()
    }

    fn with_id(&self, id: &str) -> Vec<ConversationState> {
        let has = |bundled: &&Bundled| {
            let mut ids = bundled.records.iter().flat_map(|record| &record.events).flat_map(index::ids);
            bundled.state.as_ref().is_some_and(|state| state.id == id)
                || id == format!("#{}", bundled.stream)
                || ids.any(|known| known == id)
        };
        self.conversations.iter().filter(has).filter_map(|bundled| bundled.state.clone()).collect()
    }

    /// The agent card that was in force for one of its [routes](projections::Route::card), by its digest.
    pub fn card(&self, digest: &str) -> Option<&Value> {
        self.cards.get(digest)
    }
}
