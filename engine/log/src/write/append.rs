//! Adds records, with their index rows, to a transaction.

use std::sync::Arc;

use projections::{AgentName, Epitaph, LedgerEvent, Timestamp};

use super::{contents::Catalog, replicas::LeaseRole};
use crate::{
    error::{LogError, Result},
    format::{
        Footprint, Frame, Hash, Header, Key, Kind, Shift, Standing, Storage, Sums, Tail, TaskRows, Term, Version, View,
        body::{self, Packed},
        contents::{ContentRows, NewContent},
        id_filter, index, keeping, people, tree,
    },
    store::{Name, RowKey, Table, Transaction},
};

/// The end of one conversation's chain, as its appender last knew it.
#[derive(Clone, Debug)]
pub struct Cursor {
    pub(super) name: Name,
    /// None until the conversation has a record.
    pub(super) end: Option<ChainEnd>,
    /// The rows that list its tasks for an A2A client.
    pub(super) tasks: TaskRows,
    /// The rows by which its subjects find it.
    pub(super) people: people::Rows,
    pub(super) contents: Catalog,
    pub(super) footprint: Arc<Footprint>,
    pub role: LeaseRole,
}

#[derive(Clone, Debug)]
pub(super) struct ChainEnd {
    pub header: Header,
    pub link: Hash,
    pub key: Key,
}

impl Cursor {
    /// The conversation's internal id, once it has a record.
    pub fn stream(&self) -> Option<u64> {
        self.end.as_ref().map(|end| end.header.stream)
    }

    /// The key that its records are sealed with, once it has one.
    pub fn key(&self) -> Option<&Key> {
        self.end.as_ref().map(|end| &end.key)
    }

    /// The position of its last record, or 0.
    pub fn position(&self) -> u64 {
        self.end.as_ref().map_or(0, |end| end.header.position)
    }
}

/// Proof that a record is durable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Committed {
    pub position: u64,
    /// The agents that, in this record, named a context which they lately gave to another conversation too.
    pub shared_contexts: Vec<AgentName>,
}

/// A step of a conversation, with all the work done that the writer's thread need not do.
pub(super) struct Step {
    pub cursor: Cursor,
    pub time: Timestamp,
    /// Whether it takes account of a restore.
    pub notes_restore: bool,
    pub body: Packed,
    pub contents: Vec<NewContent>,
    pub terms: Vec<Term>,
    pub standing: Standing,
    pub tasks: TaskRows,
    pub people: people::Rows,
    pub footprint: Arc<Footprint>,
    /// From the cursor's footprint to this one.
    pub shift: Shift,
}

/// A request to end a chain for good.
#[derive(Clone)]
pub(crate) struct Erasure {
    pub stream: u64,
    /// The last record that was seen when the erasure was judged allowed. A later one may be a hold.
    pub seq: u64,
    /// Its name is filled in from the tail.
    pub epitaph: Epitaph,
    /// The rows by which the conversation can be looked up.
    pub rows: Vec<(Table, RowKey)>,
    /// Takes it out of the lists and the counters.
    pub shift: Shift,
}

/// The outer error fails the whole transaction. The inner one refuses one request, which has then written nothing.
pub(super) type RequestResult<T> = Result<Result<T>>;

pub(crate) struct Appender<'a> {
    pub tables: &'a mut dyn Transaction,
    pub storage: &'a Storage,
    /// The position of the last record.
    pub head: u64,
    /// [`Self::finish`] writes them.
    pub sums: Sums,
}

impl Appender<'_> {
    pub fn view(&self) -> View<'_> {
        self.storage.view(&*self.tables)
    }

    /// Adds to each counter once, for all the records, and gives the position of the last.
    pub(super) fn finish(mut self) -> Result<u64> {
        self.sums.write(self.storage.keys()?.secrets(), self.tables).map(|()| self.head)
    }

    /// Appends a step. A conversation's first takes the stream that `fresh` gives, or else the store's next.
    pub(super) fn step(
        &mut self,
        step: &Step,
        fresh: impl FnOnce() -> Option<u64>,
    ) -> RequestResult<(Cursor, Committed)> {
        let Cursor { name, end, tasks, people, contents, role, .. } = &step.cursor;
        if *role != LeaseRole::Alone && self.repeats_message(&step.terms)? {
            return Ok(Err(LogError::Conflict));
        }
        let (stream, before, parent, key) = match end {
            Some(ChainEnd { header, link, key }) => {
                let tail = self.view().known_tail(header.stream)?;
                if tail.position != header.position || role.has_lost_lease(self.tables, header.stream)? {
                    return Ok(Err(if tail.erased { LogError::Erased } else { LogError::Conflict }));
                }
                // Another replica can record a restore while this one has the conversation in memory.
                let may_miss_restore = *role != LeaseRole::Alone && !step.notes_restore;
                if may_miss_restore && self.view().note(index::RESTORED)? > Some(tail.position) {
                    return Ok(Err(LogError::Conflict));
                }
                (header.stream, tail, Some(*link), key.clone())
            }
            None if self.tables.get(Table::Names, name)?.is_some() => return Ok(Err(LogError::Conflict)),
            None => {
                let keys = self.storage.keys()?;
                let (stream, key) = match fresh() {
                    Some(stream) => (stream, keys.key(stream)?),
                    None => keys.provide_in(self.tables)?,
                };
                self.tables.put(Table::Names, name, &stream.to_be_bytes())?;
                (stream, Tail { name: *name, ..Tail::default() }, None, key)
            }
        };
        let header = self.next(Kind::Step, stream, &before, step.time);
        let link = self.put(header, parent, &key, &step.body)?;
        for NewContent { summary, packed } in &step.contents {
            ContentRows { stream, key: key.clone() }.put(self.tables, summary, packed)?;
        }
        self.move_tail(header, &before, Tail { standing: step.standing, ..before })?;

        let mut shared_contexts = Vec::new();
        for term in &step.terms {
            if let Term::Context(hash, agent) = term
                && self.is_shared(hash, stream)?
            {
                shared_contexts.push(agent.clone());
            }
            let (table, row) = term.row(stream, header.position);
            self.tables.put(table, &row, &[])?;
        }
        step.tasks.write(tasks, stream, self.tables)?;
        for row in people.difference(&step.people) {
            self.tables.remove(Table::Subjects, &people::in_stream(row, stream))?;
        }
        for row in step.people.difference(people) {
            self.tables.put(Table::Subjects, &people::in_stream(row, stream), &[])?;
        }
        step.shift.write(stream, self.tables, &mut self.sums)?;
        let role = role.after(self.tables, stream, header.position, step.standing.busy);
        let cursor = Cursor {
            name: *name,
            end: Some(ChainEnd { header, link, key }),
            tasks: step.tasks.clone(),
            people: step.people.clone(),
            contents: contents.clone(),
            footprint: step.footprint.clone(),
            role,
        };
        Ok(Ok((cursor, Committed { position: header.position, shared_contexts })))
    }

    /// Whether another replica has taken a hosted message into another context, since it was last looked for.
    fn repeats_message(&self, terms: &[Term]) -> Result<bool> {
        for term in terms {
            if let Term::HostedMessage(hash) = term
                && !self.view().streams(Table::Hosted, hash)?.is_empty()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Only the last two epochs are searched, so that the cost does not grow with the log. An agent that hands out
    /// one context again and again puts it in every epoch.
    fn is_shared(&self, context: &[u8], stream: u64) -> Result<bool> {
        let epoch = index::epoch(self.head);
        for epoch in epoch.saturating_sub(1)..=epoch {
            for row in self.view().tables.rows(Table::Ids, &index::id_prefix(epoch, context)) {
                if index::number(Table::Ids, &row?.0)? != stream {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Appends one of the ledger's own records, unless it is a card that is already there.
    pub(super) fn note(&mut self, event: &LedgerEvent, time: Timestamp) -> RequestResult<()> {
        let note = index::note(event);
        if let (LedgerEvent::CardSeen { .. }, Some(note)) = (event, &note)
            && self.view().note(note)?.is_some()
        {
            return Ok(Ok(()));
        }
        let body = match body::encode(event) {
            Ok(body) => body,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let before = self.view().tail(0)?.unwrap_or_default();
        let header = self.next(Kind::Ledger, 0, &before, time);
        self.put_own(header, &body)?;
        self.move_tail(header, &before, before)?;
        note.map_or(Ok(()), |note| self.tables.put(Table::Notes, &note, &header.position.to_be_bytes())).map(Ok)
    }

    /// Appends the record that ends a chain, and gives its position. The key is for the caller to destroy.
    pub(super) fn erasure(&mut self, erasure: &Erasure, time: Timestamp) -> RequestResult<u64> {
        let before = self.view().known_tail(erasure.stream)?;
        if before.erased || before.seq != erasure.seq {
            return Ok(Err(if before.erased { LogError::Erased } else { LogError::Conflict }));
        }
        let epitaph = Epitaph { name: hex::encode(before.name), ..erasure.epitaph.clone() };
        let body = body::encode(&LedgerEvent::Erased(epitaph))?;
        let header = self.next(Kind::Erasure, erasure.stream, &before, time);
        self.put_own(header, &body)?;
        self.move_tail(header, &before, Tail { erased: true, standing: Standing::default(), ..before })?;
        erasure.rows.iter().try_for_each(|(table, row)| self.tables.remove(*table, row))?;
        for (table, row) in
            keeping::subject_rows(&erasure.epitaph, erasure.stream).chain([keeping::listing_row(header)])
        {
            self.tables.put(table, &row, &[])?;
        }
        for (_, row) in erasure.rows.iter().filter(|(table, _)| *table == Table::Ids) {
            id_filter::forget(self.tables, row, self.head)?;
        }
        erasure.shift.write(erasure.stream, self.tables, &mut self.sums)?;
        Ok(Ok(header.position))
    }

    fn next(&self, kind: Kind, stream: u64, tail: &Tail, time: Timestamp) -> Header {
        let position = self.head + 1;
        Header { version: Version::Two, kind, position, stream, seq: tail.seq + 1, previous: tail.position, time }
    }

    fn put(&mut self, header: Header, parent: Option<Hash>, key: &Key, body: &Packed) -> Result<Hash> {
        let frame = Frame::seal(header, &self.storage.identity.id, parent.as_ref(), key, body)?;
        self.tables.put(Table::Records, &header.position.to_be_bytes(), frame.bytes())?;
        tree::grow(self.tables, header.position)?;
        id_filter::grow(self.tables, header.position)?;
        self.head = header.position;
        Ok(frame.link)
    }

    fn put_own(&mut self, header: Header, body: &Packed) -> Result<Hash> {
        let parent = match header.previous {
            0 => None,
            previous => Some(self.view().checked_frame(previous)?.link),
        };
        self.put(header, parent, &self.storage.keys()?.secrets().ledger, body)
    }

    /// Makes `header` the end of its stream, and writes only the marks that changed.
    fn move_tail(&mut self, header: Header, before: &Tail, after: Tail) -> Result<()> {
        let after = Tail { position: header.position, seq: header.seq, ..after };
        let old = before.standing.marks(header.stream);
        let new = after.standing.marks(header.stream);
        for (old, new) in old.iter().zip(&new).filter(|(old, new)| old != new) {
            old.iter().try_for_each(|mark| self.tables.remove(Table::Marks, mark))?;
            new.iter().try_for_each(|mark| self.tables.put(Table::Marks, mark, &[]))?;
        }
        self.tables.put(Table::Streams, &header.stream.to_be_bytes(), &after.to_bytes())
    }
}
