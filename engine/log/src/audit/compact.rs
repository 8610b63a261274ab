//! Gives back the space of erased conversations. Their steps become stubs that keep their place in the tree, and their
//! contents go.

use std::{collections::BTreeSet, ops::RangeInclusive};

use projections::{LedgerEvent, Timestamp};
use serde::{Deserialize, Serialize};

use super::backup::{TableRow, put_all, rows};
use crate::{
    error::{LogError, Result},
    format::{Frame, Kind, Tail, View},
    place::directory::{self, NextLog},
    read::Reader,
    store::{Row, Table},
    write::Log,
};

/// About how many records a database cuts down in one commit.
const PER_COMMIT: usize = 4096;

/// What a compaction gave back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Compacted {
    /// How many erased conversations still took space.
    pub conversations: u64,
    /// How many of their records were cut down.
    pub records: u64,
    /// The bytes that the log's file or tables took before.
    pub bytes_before: u64,
    /// The bytes that they take now.
    pub bytes_after: u64,
}

/// Compacts a running log. Cut short at any point, it leaves the log whole, and the next call does the rest.
pub async fn compact(log: &Log, now: Timestamp) -> Result<Compacted> {
    let turn = log.turn_to_compact().await;
    log.halted().map_or(Ok(()), Err)?;
    let (mut compacted, erased) = log.read(survey).await?;
    let disk = log.reader().storage().disk.clone().filter(|_| !log.has_replicas);
    // The work outlives a caller who stops waiting, so it is the work that holds the turn.
    match disk {
        None => log.read(move |reader| cut_down_in_place(reader, &erased).map(|()| drop(turn))).await?,
        Some(_) if erased.is_empty() => {}
        Some(disk) => {
            let start = move |view: View| Rewrite::start(view, NextLog::create(disk, turn)?, erased);
            let rewrite = log.read(|reader| reader.view(start)).await?;
            log.replace(Box::new(|view| rewrite.finish(view)), now).await?;
        }
    }
    compacted.bytes_after = log.read(size).await?;
    Ok(compacted)
}

fn size(reader: &Reader) -> Result<u64> {
    let storage = reader.storage();
    storage.disk.as_ref().map_or_else(|| storage.store.size(), |disk| directory::log_size(&**disk))
}

/// Finds the erased conversations that are yet to be cut down.
fn survey(reader: &Reader) -> Result<(Compacted, BTreeSet<u64>)> {
    let mut compacted = Compacted { bytes_before: size(reader)?, ..Compacted::default() };
    let mut erased = BTreeSet::new();
    reader.view(|view| {
        for tail in view.all_tails() {
            let (stream, tail) = tail?;
            if tail.erased && !view.frame(erasure(view, stream, &tail)?.header.previous)?.is_stub() {
                erased.insert(stream);
                compacted.conversations += 1;
                compacted.records += tail.seq - 1;
            }
        }
        Ok((compacted, erased))
    })
}

/// The record that ends a stream. An index is no proof of an erasure: only a record under the ledger's key is.
fn erasure(view: View, stream: u64, tail: &Tail) -> Result<Frame> {
    let frame = view.checked_frame(tail.position)?;
    let is_it = (frame.header.kind, frame.header.stream, frame.header.seq) == (Kind::Erasure, stream, tail.seq)
        && matches!(view.ledger_event(&frame)?, LedgerEvent::Erased { .. });
    if is_it { Ok(frame) } else { Err(LogError::BadIndex(Table::Streams.name())) }
}

/// Each conversation is cut down in one commit, so one whose last step is a stub is done.
fn cut_down_in_place(reader: &Reader, erased: &BTreeSet<u64>) -> Result<()> {
    let mut rest = erased.iter().copied().peekable();
    while rest.peek().is_some() {
        let mut streams = Vec::new();
        let mut stubs = Vec::<Row>::new();
        while let Some(stream) = rest.next_if(|_| stubs.len() < PER_COMMIT) {
            let frames = reader.view(|view| view.chain(stream, &view.known_tail(stream)?))?;
            let steps = frames.iter().filter(|frame| frame.header.kind == Kind::Step);
            stubs.extend(steps.map(|frame| (frame.header.position.to_be_bytes().to_vec(), frame.stub())));
            streams.push(stream);
        }
        reader.storage().store.cut_down(&stubs, &streams)?;
    }
    // Also with nothing to cut down, since the last call may have ended before this.
    reader.storage().store.shrink()
}

/// A copy of the log without what was erased. Records and contents never change, so they are copied beside the writer.
struct Rewrite {
    next: NextLog,
    erased: BTreeSet<u64>,
    /// The position that has been copied up to.
    head: u64,
}

impl Rewrite {
    fn start(view: View, next: NextLog, erased: BTreeSet<u64>) -> Result<Self> {
        let rewrite = Self { next, erased, head: view.head()? };
        let is_erased =
            |key: &[u8]| key.first_chunk().is_some_and(|it| rewrite.erased.contains(&u64::from_be_bytes(*it)));
        let contents = rows(view, Table::Contents).filter(|row| !row.as_ref().is_ok_and(|(_, key, _)| is_erased(key)));
        put_all(rewrite.next.store()?, rewrite.records(view, 1..=rewrite.head).chain(contents))?;
        Ok(rewrite)
    }

    /// Copies what was committed meanwhile, and the tables whose rows change.
    fn finish(self, view: View) -> Result<NextLog> {
        let later = self.head + 1..=view.head()?;
        let contents = later.clone().flat_map(|position| {
            match view.frame(position).and_then(|frame| view.content_rows(frame.header)) {
                Ok(rows) => rows.into_iter().map(|(key, value)| Ok((Table::Contents, key, value))).collect(),
                Err(error) => vec![Err(error)],
            }
        });
        let others = Table::ALL.into_iter().filter(|table| !matches!(table, Table::Records | Table::Contents));
        let others = others.flat_map(|table| rows(view, table));
        put_all(self.next.store()?, self.records(view, later).chain(contents).chain(others))?;
        self.next.finish()
    }

    /// Each is checked first, so that damage is never copied under a new checksum.
    fn records(&self, view: View, positions: RangeInclusive<u64>) -> impl Iterator<Item = Result<TableRow>> {
        positions.map(move |position| {
            let frame = view.next_frame(position)?;
            let is_erased = frame.header.kind == Kind::Step && self.erased.contains(&frame.header.stream);
            let bytes = if is_erased { frame.stub() } else { frame.bytes().to_vec() };
            Ok((Table::Records, position.to_be_bytes().to_vec(), bytes))
        })
    }
}
