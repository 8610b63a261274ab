//! Writes a bundle: conversations as signed JSON Lines.

use std::{collections::BTreeSet, io, time::SystemTime};

use projections::{Event, Record};
use serde::Serialize;
use serde_json::{Value, value::RawValue};

use super::{
    AuditError, Checkpoint, Detail, PublicKey, Selection,
    bundle_lines::{BundleFormat, BundleLine, Heading, LineWriter, RecordLine, unwritten},
    checkpoint::bad_tree,
    hex_bytes::Hex,
};
use crate::{
    error::LogError,
    format::{
        Frame, Key, Version,
        contents::{ContentReader, Recent},
        merkle::{self, TreeHead},
        tree::Tree,
        unless_erased, view,
    },
    read::Reader,
};

/// What went into a bundle.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Exported {
    /// How many conversations.
    pub conversations: u64,
    /// How many records, in all.
    pub records: u64,
    /// How many records were left out because they came after the checkpoint.
    pub later: u64,
    /// Subjects that differ from the one asked for only in letter case. They may be other people, so they are left out.
    pub near_matches: Vec<String>,
}

impl Reader {
    /// Writes the selected conversations as a bundle, which [`Bundle`](super::Bundle) reads and verifies alone.
    ///
    /// A bundle holds no key. Erasure does not reach it.
    pub fn export(&self, selection: &Selection, detail: Detail, out: impl io::Write) -> Result<Exported, AuditError> {
        self.write_bundle(selection, detail, None, out)
    }

    /// As [`Self::export`], with a proof that each record is in the checkpoint's tree.
    ///
    /// What the checkpoint cannot prove is left out: records that came after it, agents' cards, and in a redacted
    /// bundle the kinds of event. [`Bundle::against`](super::Bundle::against) checks the result.
    pub fn export_against(
        &self,
        checkpoint: &Checkpoint,
        selection: &Selection,
        detail: Detail,
        out: impl io::Write,
    ) -> Result<Exported, AuditError> {
        self.write_bundle(selection, detail, Some(checkpoint), out)
    }

    fn write_bundle(
        &self,
        selection: &Selection,
        detail: Detail,
        checkpoint: Option<&Checkpoint>,
        out: impl io::Write,
    ) -> Result<Exported, AuditError> {
        let ledger = &self.0.identity;
        let mut heading = Some(Box::new(Heading {
            format: BundleFormat::Two,
            ledger: Hex(ledger.id),
            public_key: PublicKey::new(ledger.public_key),
            time: checkpoint.map_or_else(|| SystemTime::now().into(), Checkpoint::time),
            detail,
            checkpoint: checkpoint.cloned(),
        }));
        let against = checkpoint.map(Checkpoint::tree).transpose()?;
        let selection = &selection.clone().within(self.1.labels());
        self.unconfined().view(|view| {
            view.keys()?;
            checkpoint.iter().try_for_each(|checkpoint| checkpoint.check_start_of(view, ledger))?;
            let streams = BTreeSet::from_iter(selection.streams(view)?);
            if streams.is_empty() {
                return Err(AuditError::NoMatch);
            }
            let mut exporter = Exporter { detail, against, tree: Tree::of(view.tables) };
            let mut lines = LineWriter::new(out);
            let mut exported = Exported::default();
            let mut cards = BTreeSet::new();
            for stream in streams {
                let Some(history) = unless_erased(view.history(stream))? else { continue };
                let is_covered = |record: &Record| against.is_none_or(|tree| record.position <= tree.size);
                let records = &history.records[..history.records.partition_point(is_covered)];
                exported.later += (history.records.len() - records.len()) as u64;
                if records.is_empty() {
                    continue;
                }
                heading.take().map_or(Ok(()), |heading| lines.write(&BundleLine::Bundle(heading)))?;
                let id = Some(history.fold()?.id).filter(|_| detail == Detail::Full);
                lines.write(&BundleLine::Conversation { stream, id, records: records.len() as u64 })?;
                cards.extend(records.iter().flat_map(|record| &record.events).filter_map(card_digest));
                view.with_contents(stream, &history.key, &Recent::default(), |contents| {
                    history.frames.iter().zip(records).try_for_each(|(frame, record)| {
                        let line = exporter.line(frame, record, &history.key, contents)?;
                        Ok::<_, AuditError>(lines.write(&BundleLine::Record(Box::new(line)))?)
                    })
                })?;
                exported.conversations += 1;
                exported.records += records.len() as u64;
            }
            match exported {
                Exported { records: 0, later: 0, .. } => return Err(LogError::Erased.into()),
                Exported { records: 0, .. } => {
                    return Err(AuditError::Unproved("the checkpoint is older than all the records"));
                }
                _ => {}
            }
            for digest in cards.into_iter().filter(|_| detail == Detail::Full && against.is_none()) {
                let Some(card) = view.card(&digest)? else { continue };
                let card = serde_json::value::to_raw_value(&card).map_err(unwritten)?;
                lines.write(&BundleLine::Card { digest, card })?;
            }
            lines.finish(|statement| self.sign(statement))?;
            Ok(Exported { near_matches: selection.near_matches(view)?, ..exported })
        })
    }
}

fn card_digest(event: &Event) -> Option<String> {
    if let Event::RouteChosen { route, .. } = event { Some(route.card.clone()) } else { None }
}

struct Exporter<'a> {
    detail: Detail,
    against: Option<TreeHead>,
    tree: Tree<'a>,
}

impl Exporter<'_> {
    fn line(
        &mut self,
        frame: &Frame,
        record: &Record,
        key: &Key,
        contents: &mut ContentReader,
    ) -> Result<RecordLine, AuditError> {
        let header = frame.header;
        let is_full = self.detail == Detail::Full;
        let is_committed = is_full && header.version == Version::Two;
        let kinds = (!is_full && self.against.is_none()).then(|| record.events.iter().map(kind).collect());
        let json = is_full.then(|| view::json(frame, key)).transpose()?;
        Ok(RecordLine {
            version: Some(header.version as u8),
            position: header.position,
            seq: header.seq,
            time: header.time,
            digest: None,
            link: Hex(frame.link),
            proof: self.against.map(|tree| self.proof(frame, tree)).transpose()?,
            kinds: kinds.transpose().map_err(unwritten)?,
            salt: is_committed.then(|| Hex(header.salt(key))),
            ciphertext_hash: is_committed.then(|| Hex(frame.ciphertext_hash())),
            contents: json
                .as_deref()
                .map(|json| contents.texts(header, json))
                .transpose()?
                .filter(|all| !all.is_empty()),
            body: json.map(RawValue::from_string).transpose().map_err(unwritten)?,
        })
    }

    fn proof(&mut self, frame: &Frame, tree: TreeHead) -> Result<Vec<Hex<32>>, AuditError> {
        let index = frame.header.position - 1;
        let proof = self.tree.proof(merkle::inclusion(index, tree.size))?;
        if !tree.includes(index, frame.header.leaf(&frame.link), &proof) {
            return Err(bad_tree());
        }
        Ok(proof.into_iter().map(Hex).collect())
    }
}

/// The tag that an event is stored under.
fn kind(event: &Event) -> serde_json::Result<String> {
    Ok(match serde_json::to_value(event)? {
        Value::Object(tagged) => tagged.into_iter().map(|(tag, _)| tag).collect(),
        tag => tag.as_str().unwrap_or_default().to_owned(),
    })
}
