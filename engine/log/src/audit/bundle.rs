//! Reads a bundle, and verifies it with nothing else at hand.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

use projections::{ConversationState, Record, Timestamp, typed};
use serde::Serialize;
use serde_json::Value;

use super::{
    AuditError, Checkpoint, Detail, PublicKey,
    bundle_lines::{BundleFormat, BundleLine, Heading, LineReader, RecordLine},
};
use crate::{
    error::LogError,
    format::{Entry, Hash, Header, Identity, Kind, Version, frame, index, merkle::sha256},
};

/// Exported conversations, read into memory and verified.
///
/// Every chain is whole and every line is as its signer wrote it. Anyone can make a key, so to know who that was,
/// call [`Self::signed_by`]. To rest on a checkpoint that you hold and not on the signer's word, call [`Self::against`].
#[derive(Clone, Debug)]
pub struct Bundle {
    heading: Heading,
    conversations: Vec<Bundled>,
    cards: BTreeMap<String, Value>,
    /// How many records show a text that nothing commits to.
    unbound: u64,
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

/// What a bundle proves against a checkpoint: each of its records is in the checkpoint's tree, and none is missing
/// from a conversation's first to the last that the bundle has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Proved {
    /// The position of the checkpoint.
    pub checkpoint: u64,
    /// How many of the records are of format 1, so that their clear text rests on the bundle's signature alone.
    pub unbound: u64,
    /// What the bundle cannot show, in sentences for people.
    pub cannot_show: Vec<String>,
}

impl Heading {
    /// Whether it says nothing that its checkpoint does not.
    fn fits_checkpoint(&self) -> bool {
        let ledger = Identity { id: self.ledger.0, public_key: self.public_key.bytes() };
        self.checkpoint.as_ref().is_none_or(|checkpoint| {
            checkpoint.tree().is_ok() && checkpoint.ledger() == ledger && checkpoint.time() == self.time
        })
    }

    /// Checks the line of the record after `parent`, whose header and link that is. Gives the record's own header.
    fn check(&self, stream: u64, parent: Option<&(Header, Hash)>, line: &RecordLine) -> Result<Header, &'static str> {
        let RecordLine { position, seq, time, .. } = *line;
        let is_full = self.detail == Detail::Full;
        let (version, digest) = match (self.format, line.version, line.digest, line.salt, line.ciphertext_hash) {
            (BundleFormat::One, None, Some(digest), None, None) => (Version::One, Some(digest.0)),
            (BundleFormat::Two, Some(1), None, None, None) => (Version::One, None),
            (BundleFormat::Two, Some(2), None, None, None) if !is_full => (Version::Two, None),
            (BundleFormat::Two, Some(2), None, Some(salt), Some(ciphertext)) if is_full => {
                let json = sha256(&[line.body.as_ref().map_or("", |body| body.get()).as_bytes()]);
                (Version::Two, Some(frame::sealed_digest(&frame::commitment(&salt.0, &json), &ciphertext.0)))
            }
            _ => return Err(WRONG_MEMBERS),
        };
        let tree = self.checkpoint.as_ref().and_then(|checkpoint| checkpoint.tree().ok());
        if [line.body.is_some(), line.kinds.is_some(), line.proof.is_some()]
            != [is_full, !is_full && tree.is_none(), tree.is_some()]
        {
            return Err(WRONG_MEMBERS);
        }
        let (previous, seq_before) = parent.map_or((0, 0), |(header, _)| (header.position, header.seq));
        if position <= previous || seq != seq_before + 1 {
            return Err("does not follow from the record before it");
        }
        let header = Header { version, kind: Kind::Step, position, stream, seq, previous, time };
        let parent = parent.map(|(_, link)| link);
        if digest.is_some_and(|digest| header.link(&self.ledger.0, parent, &digest) != line.link.0) {
            return Err("does not match its hash");
        }
        let proof = Vec::from_iter(line.proof.iter().flatten().map(|hash| hash.0));
        if tree.is_some_and(|tree| !tree.includes(position - 1, header.leaf(&line.link.0), &proof)) {
            return Err("is not in the checkpoint's tree");
        }
        Ok(header)
    }
}

const WRONG_MEMBERS: &str = "does not have the members that such a record has";

/// What a record's line says happened. A redacted one says nothing.
fn entry_of(line: &RecordLine) -> Result<Entry, &'static str> {
    let parsed = line.body.as_ref().map_or(Ok(Entry::default()), |body| serde_json::from_str(body.get()));
    let mut entry = parsed.map_err(|_| "has a body that this release cannot read")?;
    if line.contents.as_ref().map(Vec::len) != Some(entry.contents.len()).filter(|named| *named > 0) {
        return Err(WRONG_MEMBERS);
    }
    let texts = line.contents.as_deref().unwrap_or_default();
    let filled = entry.put_back(line.position, |index, _| Ok(texts[index as usize].as_bytes()));
    filled.map(|()| entry).map_err(|_| "does not have the contents that its body names")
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
        let mut lines = LineReader::new(input);
        let mut bundle = match lines.next()? {
            BundleLine::Bundle(heading) if heading.fits_checkpoint() => {
                Self { heading: *heading, conversations: Vec::new(), cards: BTreeMap::new(), unbound: 0 }
            }
            BundleLine::Bundle(_) => return Err(lines.bad("does not match its checkpoint")),
            _ => return Err(lines.bad("is not a heading")),
        };
        let signature = loop {
            let last_stream = bundle.conversations.last().map_or(0, |bundled| bundled.stream);
            match lines.next()? {
                BundleLine::Conversation { stream, id, records: count @ 1.. } if stream > last_stream => {
                    let misnamed = lines.bad("does not have the id that its records have");
                    let bundled = bundle.read_conversation(&mut lines, stream, count)?;
                    if id.as_ref() != bundled.state.as_ref().map(|state| &state.id) {
                        return Err(misnamed);
                    }
                    bundle.conversations.push(bundled);
                }
                BundleLine::Card { digest, card } if bundle.heading.checkpoint.is_none() => {
                    let card = serde_json::from_str(card.get()).map_err(|_| lines.bad("has an unreadable card"))?;
                    bundle.cards.insert(digest, card);
                }
                BundleLine::Signature(signature) if last_stream > 0 => break signature,
                _ => return Err(lines.bad("is out of place")),
            }
        };
        if !bundle.signer().has_signed(lines.statement(bundle.heading.format).as_bytes(), &signature) {
            return Err(lines.bad("is not the signature of the lines before it, so one of them was changed"));
        }
        if lines.advance()? { Err(lines.bad("comes after the signature")) } else { Ok(bundle) }
    }

    fn read_conversation(
        &mut self,
        lines: &mut LineReader<impl BufRead>,
        stream: u64,
        count: u64,
    ) -> Result<Bundled, AuditError> {
        let state = (self.detail() == Detail::Full).then(ConversationState::default);
        let mut bundled = Bundled { stream, records: Vec::new(), state };
        let mut parent = None;
        for _ in 0..count {
            let BundleLine::Record(line) = lines.next()? else { return Err(lines.bad("should be a record")) };
            let header = self.heading.check(stream, parent.as_ref(), &line).map_err(|problem| lines.bad(problem))?;
            parent = Some((header, line.link.0));
            let entry = entry_of(&line).map_err(|problem| lines.bad(problem))?;
            let record = entry.into_record(header);
            if let Some(state) = &mut bundled.state {
                state.apply_record(&record).map_err(|_| lines.bad("does not fit the records before it"))?;
                self.unbound += u64::from(header.version == Version::One);
            }
            bundled.records.push(record);
        }
        Ok(bundled)
    }

    /// Fails unless the bundle's records are proved to be in this checkpoint's tree, and says what that leaves open.
    pub fn against(&self, checkpoint: &Checkpoint) -> Result<Proved, AuditError> {
        let tree = checkpoint.tree()?;
        let own = self.heading.checkpoint.as_ref().ok_or(AuditError::Unproved("the bundle has no proofs"))?;
        checkpoint.must_be_of(&own.ledger())?;
        if own.tree()? != tree {
            return Err(AuditError::Unproved("the bundle's proofs are for another"));
        }
        let mut cannot_show = vec![
            "That a conversation has no later records, before the checkpoint or after it.".to_owned(),
            "That the ledger has no other conversation on the same matter or person.".to_owned(),
        ];
        let unbound = self.unbound;
        cannot_show.extend((unbound > 0).then(|| {
            format!("That the clear text of format 1 records is what was stored ({unbound} here). It is only signed.")
        }));
        Ok(Proved { checkpoint: tree.size, unbound, cannot_show })
    }

    /// Fails unless this key signed the bundle.
    pub fn signed_by(self, key: PublicKey) -> Result<Self, AuditError> {
        self.signer().must_be(Some(key)).map(|()| self)
    }

    /// The key that signed it.
    pub fn signer(&self) -> PublicKey {
        self.heading.public_key
    }

    /// When it was exported, by the exporter's clock. A bundle with proofs has its checkpoint's time.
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
    /// A bundle with proofs has none.
    pub fn card(&self, digest: &str) -> Option<&Value> {
        self.cards.get(digest)
    }
}
