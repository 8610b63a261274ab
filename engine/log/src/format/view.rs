//! Reads records and index rows from one snapshot, and checks each on the way out.

use std::ops::Bound;

use projections::{ConversationState, LedgerEvent, Record, Timestamp, typed};
use serde::de::DeserializeOwned;

use super::{
    Entry, EventsOnly, Frame, INCOMING, Identity, Key, KeyStore, Kind, LedgerId, MOVED, Mark, Secrets, Tail, Term,
    Version, body,
    contents::{ContentName, Fetcher, Recent},
    hosted, index, people,
};
use crate::{
    error::{LogError, Result},
    store::{Fields, Hint, Row, RowKey, ScanOrder, Snapshot, Table},
};

/// The most requests in one commit, and the most that wait before appenders are made to.
pub const MAX_BATCH: usize = 1024;

/// The ledger as of one commit.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub tables: &'a dyn Snapshot,
    pub id: &'a LedgerId,
    pub keys: Option<&'a dyn KeyStore>,
    /// Without one, an outline's parts are read at once.
    pub fetcher: Option<&'a dyn Fetcher>,
}

/// A whole conversation, read and checked.
pub struct History {
    pub frames: Vec<Frame>,
    pub records: Vec<Record>,
    pub key: Key,
}

impl History {
    /// Reads each body of a checked chain as a `Body`.
    pub fn unseal<Body: DeserializeOwned + Into<Entry>>(view: View, frames: Vec<Frame>, key: Key) -> Result<Self> {
        let recent = Recent::default();
        let records =
            view.with_contents(frames.first().map_or(0, |it| it.header.stream), &key, &recent, |contents| {
                let record = |frame: &Frame| {
                    let mut entry: Entry = unseal::<Body>(frame, &key)?.into();
                    // A body that is read whole also names its inputs, so only a read of the events alone is deferred.
                    match view.fetcher.filter(|_| entry.contents.iter().all(ContentName::is_of_parts)) {
                        Some(fetcher) => entry.defer_parts(frame.header, fetcher)?,
                        None => contents.fill(frame.header, &mut entry)?,
                    }
                    Ok(entry.into_record(frame.header))
                };
                frames.iter().map(record).collect::<Result<_>>()
            })?;
        Ok(Self { records, frames, key })
    }

    pub fn fold(&self) -> Result<ConversationState> {
        self.fold_into(ConversationState::default())
    }

    /// `state` is the fold of the records that came before these.
    pub fn fold_into(&self, mut state: ConversationState) -> Result<ConversationState> {
        for record in &self.records {
            let unfit = |_| LogError::record(record.position, "does not fit the records before it");
            state.apply_record(record).map_err(unfit)?;
        }
        Ok(state)
    }

    /// Checks that each commitment is to the JSON that was sealed with it, which only a holder of the key can get wrong.
    pub fn check_commitments(&self) -> Result<()> {
        for frame in self.frames.iter().filter(|frame| frame.header.version == Version::Two) {
            if !frame.commits_to(&self.key, &json(frame, &self.key)?) {
                return Err(LogError::record(frame.header.position, "does not match its commitment"));
            }
        }
        Ok(())
    }

    /// The keys of the rows by which the conversation can be looked up. `state` is its fold.
    pub fn rows(&self, secrets: &Secrets, state: &ConversationState) -> Vec<(Table, RowKey)> {
        let rows = self.records.iter().flat_map(|record| {
            Term::all(secrets, &record.events).into_iter().map(|term| term.row(record.stream, record.position))
        });
        let tasks =
            self.records.first().into_iter().flat_map(|first| hosted::TaskRows::of(secrets, state).keys(first.stream));
        let people = self.records.first().into_iter().flat_map(|first| {
            people::rows(secrets, state).into_iter().map(|row| (Table::Subjects, people::in_stream(&row, first.stream)))
        });
        rows.chain(people).chain(tasks.map(|key| (Table::Hosted, key))).collect()
    }
}

/// Turns the error for an erased conversation into None, for reads over many conversations.
pub fn unless_erased<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(LogError::Erased) => Ok(None),
        result => result.map(Some),
    }
}

impl<'a> View<'a> {
    pub fn new(tables: &'a dyn Snapshot, id: &'a LedgerId, keys: Option<&'a dyn KeyStore>) -> Self {
        Self { tables, id, keys, fetcher: None }
    }

    pub fn keys(self) -> Result<&'a dyn KeyStore> {
        self.keys.ok_or(LogError::NoKeys)
    }

    pub fn secrets(self) -> Result<&'a Secrets> {
        self.keys().map(KeyStore::secrets)
    }

    /// Whether the ledger is in format 2.
    pub fn is_upgraded(self) -> Result<bool> {
        Identity::read(self.tables).map(|(_, format)| format == Version::Two)
    }

    /// The tables that the ledger's format has.
    pub fn stored_tables(self) -> Result<&'static [Table]> {
        Ok(if self.is_upgraded()? { &Table::ALL } else { &Table::ALL[..Table::IN_FORMAT_1] })
    }

    /// The position of the last record.
    pub fn head(self) -> Result<u64> {
        self.tables.last_record()?.map_or(Ok(0), |key| index::number(Table::Records, &key))
    }

    pub fn last_stream(self) -> Result<u64> {
        self.tables.last(Table::Streams)?.map_or(Ok(0), |(key, _)| index::number(Table::Streams, &key))
    }

    /// The record at `position`, not yet checked against its chain.
    pub fn frame(self, position: u64) -> Result<Frame> {
        let bytes = self.tables.get(Table::Records, &position.to_be_bytes())?;
        Frame::parse(position, bytes.ok_or(LogError::record(position, "is missing"))?)
    }

    /// The record at `position`, checked against the one before it in its stream.
    pub fn checked_frame(self, position: u64) -> Result<Frame> {
        let frame = self.frame(position)?;
        let parent = (frame.header.previous > 0).then(|| self.frame(frame.header.previous)).transpose()?;
        frame.check(self.id, parent.as_ref())?;
        Ok(frame)
    }

    /// As [`Self::checked_frame`], for reading the log in order.
    pub fn next_frame(self, position: u64) -> Result<Frame> {
        self.tables.expect(Hint::Stretch(position))?;
        self.checked_frame(position)
    }

    pub fn tail(self, stream: u64) -> Result<Option<Tail>> {
        self.tables.get(Table::Streams, &stream.to_be_bytes())?.map(|bytes| Tail::parse(&bytes)).transpose()
    }

    /// The tail of a stream that another index has named.
    pub fn known_tail(self, stream: u64) -> Result<Tail> {
        self.tail(stream)?.ok_or(LogError::BadIndex(Table::Streams.name()))
    }

    /// Up to `limit` conversations' tails, from just past stream `from` in the given order.
    pub fn tails(self, from: u64, order: ScanOrder, limit: usize) -> Result<Vec<(u64, Tail)>> {
        let own = 0_u64.to_be_bytes();
        let from = from.to_be_bytes();
        let span = match order {
            ScanOrder::Ascending => (Bound::Excluded(&from[..]), Bound::Unbounded),
            ScanOrder::Descending if from == own => return Ok(Vec::new()),
            ScanOrder::Descending => (Bound::Excluded(&own[..]), Bound::Excluded(&from[..])),
        };
        self.tables.scan(Table::Streams, span, order, limit)?.into_iter().map(stream_and_tail).collect()
    }

    /// Every stream's tail, the ledger's own first.
    pub fn all_tails(self) -> impl Iterator<Item = Result<(u64, Tail)>> {
        self.tables.rows(Table::Streams, &[]).map(|row| stream_and_tail(row?))
    }

    /// Whether a conversation was erased, be it in this log or in a later copy of it.
    pub fn is_key_destroyed(self, stream: u64) -> bool {
        self.keys.is_some_and(|keys| matches!(keys.key(stream), Err(LogError::Erased)))
    }

    /// The key that a copy of this log needs for a stream: none if it is erased, or was never used.
    pub fn needed_key(self, stream: u64) -> Result<Option<Key>> {
        let is_needed = self.tail(stream)?.is_some_and(|tail| !tail.erased);
        // Only unsealing shows that a key is sound, and a copy with a damaged one could never be read.
        if is_needed { unless_erased(self.history(stream).map(|history| history.key)) } else { Ok(None) }
    }

    /// Fails if a migration has retired this copy, or has yet to finish it. At most one of the two copies passes.
    pub fn check_writable(self) -> Result<()> {
        self.tables.rows(Table::Meta, &[]).try_for_each(|row| match row? {
            (key, place) if key == MOVED => Err(LogError::Moved(String::from_utf8_lossy(&place).into_owned())),
            (key, _) if key == INCOMING => Err(LogError::Incoming),
            _ => Ok(()),
        })
    }

    /// The erasures that may have been in the last commit, and so may have yet to destroy their keys.
    pub fn last_erasures(self, head: u64) -> Result<Vec<Frame>> {
        let frames = (1..=head).rev().take(MAX_BATCH).map(|position| self.frame(position));
        frames.take_while(|frame| !frame.as_ref().is_ok_and(|frame| frame.header.kind != Kind::Erasure)).collect()
    }

    /// The stream of the conversation with this id, in any Unicode form, erased or not.
    pub fn stream_of(self, id: &str) -> Result<Option<u64>> {
        let name = index::name(self.secrets()?, id);
        let Some(value) = self.tables.get(Table::Names, &name)? else {
            let kept_as = typed::conversation_id(id);
            return if kept_as == id { Ok(None) } else { self.stream_of(&kept_as) };
        };
        let stream = index::number(Table::Names, &value)?;
        if self.known_tail(stream)?.name == name { Ok(Some(stream)) } else { Err(LogError::BadIndex("names")) }
    }

    /// All of a stream's records, oldest first, checked link by link. It needs no key.
    pub fn chain(self, stream: u64, tail: &Tail) -> Result<Vec<Frame>> {
        self.tables.expect(Hint::Chain(tail.position))?;
        let last = self.frame(tail.position)?;
        let mut previous = last.header.previous;
        let fits = (last.header.stream, last.header.seq) == (stream, tail.seq);
        let is_erased = last.header.kind == Kind::Erasure && !last.is_stub();
        let mut frames = vec![last];
        while previous > 0 {
            let frame = self.frame(previous)?;
            previous = frame.header.previous;
            frames.push(frame);
        }
        frames.reverse();
        frames.iter().try_fold(None, |parent, frame| frame.check(self.id, parent).map(|()| Some(frame)))?;
        if let Some(stub) = frames.iter().find(|frame| frame.is_stub() && !is_erased) {
            return Err(LogError::record(stub.header.position, "has lost its body, though it was never erased"));
        }
        if fits { Ok(frames) } else { Err(LogError::BadIndex(Table::Streams.name())) }
    }

    /// A conversation with all that it holds, its files included.
    pub fn history(self, stream: u64) -> Result<History> {
        self.history_as::<Entry>(stream)
    }

    /// The history without its inputs and evidence, which a fold does not need. Large parts are read when they
    /// are asked for.
    pub fn events(self, stream: u64) -> Result<History> {
        self.history_as::<EventsOnly>(stream)
    }

    fn history_as<Body: DeserializeOwned + Into<Entry>>(self, stream: u64) -> Result<History> {
        let tail = self.known_tail(stream)?;
        let key =
            if tail.erased { return Err(LogError::Erased) } else { self.keys()?.key_beside(self.tables, stream)? };
        History::unseal::<Body>(self, self.chain(stream, &tail)?, key)
    }

    pub fn state(self, stream: u64) -> Result<ConversationState> {
        self.events(stream)?.fold()
    }

    /// The step of a conversation in a frame whose link has been checked.
    pub fn record(self, frame: &Frame, key: &Key, recent: &Recent) -> Result<Record> {
        let mut entry = unseal::<Entry>(frame, key)?;
        self.with_contents(frame.header.stream, key, recent, |contents| contents.fill(frame.header, &mut entry))?;
        Ok(entry.into_record(frame.header))
    }

    /// The streams in the rows of `table` that start with `prefix`.
    pub fn streams(self, table: Table, prefix: &[u8]) -> Result<Vec<u64>> {
        self.tables.rows(table, prefix).map(|row| index::number(table, &row?.0)).collect()
    }

    pub fn marked(self, mark: Mark) -> Result<Vec<u64>> {
        self.streams(Table::Marks, &[mark as u8])
    }

    /// The conversations that wait for a person, and have yet to take account of the last restore. The original ledger
    /// may have had their held turns approved and sent.
    pub fn waiting_from_before_restore(self) -> Result<Vec<u64>> {
        let Some(restored) = self.note(index::RESTORED)? else { return Ok(Vec::new()) };
        let mut streams = Vec::new();
        for some in self.marked(Mark::Attention)?.chunks(1024) {
            self.tables.expect(Hint::Tails(some))?;
            for stream in some {
                let tail = self.known_tail(*stream)?;
                streams.extend((tail.position < restored && !tail.standing.busy).then_some(*stream));
            }
        }
        Ok(streams)
    }

    /// Up to `limit` open conversations whose deadline has come, and the deadline after theirs.
    pub fn due(self, now: Timestamp, limit: usize) -> Result<(Vec<u64>, Option<Timestamp>)> {
        let mut due = Vec::new();
        for row in self.tables.rows(Table::Marks, &[Mark::Deadline as u8]) {
            let (key, _) = row?;
            let deadline = key.get(1..).and_then(|rest| Fields(rest).number()).ok_or(LogError::BadIndex("marks"))?;
            if deadline > now.as_millis() || due.len() == limit {
                return Ok((due, Some(Timestamp::from_millis(deadline))));
            }
            // In a log older than its keys, such a conversation can never be ended, and would be due for ever.
            due.extend(Some(index::number(Table::Marks, &key)?).filter(|stream| !self.is_key_destroyed(*stream)));
        }
        Ok((due, None))
    }

    /// The position that [`Table::Notes`] has under `key`.
    pub fn note(self, key: &[u8]) -> Result<Option<u64>> {
        self.tables.get(Table::Notes, key)?.map(|value| index::number(Table::Notes, &value)).transpose()
    }

    /// The body of a record that is sealed with the ledger's own key.
    pub fn ledger_event(self, frame: &Frame) -> Result<LedgerEvent> {
        unseal(frame, &self.secrets()?.ledger)
    }
}

fn stream_and_tail((key, value): Row) -> Result<(u64, Tail)> {
    // The length must be exact, or one stream could have two rows and be verified in place of another.
    let stream = key.try_into().map_err(|_| LogError::BadIndex(Table::Streams.name()))?;
    Ok((u64::from_be_bytes(stream), Tail::parse(&value)?))
}

/// The clear JSON of a frame whose link has been checked, byte for byte.
pub fn json(frame: &Frame, key: &Key) -> Result<String> {
    body::json(frame.header.version, frame.header.position, &open(frame, key)?)
}

fn unseal<T: DeserializeOwned>(frame: &Frame, key: &Key) -> Result<T> {
    body::decode(frame.header.version, frame.header.position, &open(frame, key)?)
}

fn open(frame: &Frame, key: &Key) -> Result<Vec<u8>> {
    let header = frame.header;
    // A wrong key fails at a conversation's first record. A later failure means that the record was forged.
    frame.unseal(key).ok_or(match header.seq {
        1 if header.stream > 0 => LogError::BadKey { stream: header.stream },
        _ => LogError::record(header.position, "was not sealed with its key"),
    })
}
