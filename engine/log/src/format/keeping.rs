//! The rows by which retention is looked up, due erasures are found, and receipts are read again.

use std::{ops::Bound, time::Duration};

use projections::{ConversationState, Epitaph, Status, Timestamp, typed::subject};

use super::{Header, Mark, Secrets, Standing, View, index, lists, people};
use crate::{
    error::{LogError, Result},
    store::{Fields, Name, RowKey, ScanOrder, Table},
};

/// Starts the keys in [`Table::Notes`] of the minimum retentions that have been set.
const RETENTION: &[u8] = b"retention ";
const HELD: u8 = 1 << 6;
const CONDEMNED: u8 = 1 << 7;
const RETAINED: u8 = 1 << 5;
const BAD_MARK: LogError = LogError::BadIndex("marks");

/// What a conversation's tail says of its erasure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Keeping {
    held: bool,
    /// Whether an erasure waits for it.
    condemned: bool,
    /// In milliseconds.
    retention: u64,
}

fn millis(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}

impl Keeping {
    pub fn of(state: &ConversationState) -> Self {
        Self { held: state.held, condemned: state.erasure.is_some(), retention: millis(state.retention) }
    }

    pub(super) fn flags(self) -> u8 {
        let flags = [(self.held, HELD), (self.condemned, CONDEMNED), (self.retention > 0, RETAINED)];
        flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag).sum()
    }

    /// What follows the flags.
    pub(super) fn to_bytes(self) -> Vec<u8> {
        if self.retention > 0 { self.retention.to_be_bytes().to_vec() } else { Vec::new() }
    }

    pub(super) fn parse(flags: u8, fields: &mut Fields) -> Option<Self> {
        let retention = if flags & RETAINED == 0 { 0 } else { fields.number()? };
        Some(Self { held: flags & HELD != 0, condemned: flags & CONDEMNED != 0, retention })
    }
}

fn key(mark: Mark, numbers: &[u64]) -> RowKey {
    [mark as u8].into_iter().chain(numbers.iter().flat_map(|number| number.to_be_bytes())).collect()
}

/// A conversation's key in [`Table::Marks`], in the order in which erasures fall due. One that is blocked by anything
/// but time is never in the way of those behind it.
pub(super) fn mark(standing: &Standing, stream: u64) -> Option<RowKey> {
    let Keeping { held, condemned, retention } = standing.keeping;
    let end = standing.end.as_millis();
    let has_ended = standing.status > Standing::code(Status::Open);
    match (condemned, has_ended && !held && !standing.busy) {
        (true, true) => Some(key(Mark::Condemned, &[end.saturating_add(retention), stream])),
        (true, false) => Some(key(Mark::Condemned, &[u64::MAX, stream])),
        (false, true) => Some(key(Mark::Ended, &[retention, end, stream])),
        (false, false) => None,
    }
}

/// The conversations that an erasure waits for and that may be erased by `now`, and those that are as old as `age`.
pub fn due(view: View, now: Timestamp, age: Option<Duration>) -> Result<Vec<u64>> {
    let now = now.as_millis();
    let mut due = up_to(view, &key(Mark::Condemned, &[]), now)?;
    let Some(age) = age.map(millis) else { return Ok(due) };
    // Each retention has its own run of rows, and a ledger has had few retentions.
    let mut from = Some(0);
    while let Some(least) = from {
        let first = key(Mark::Ended, &[least]);
        let span = (Bound::Included(&first[..]), Bound::Excluded(&[Mark::Ended as u8 + 1][..]));
        let Some((row, _)) = view.tables.scan(Table::Marks, span, ScanOrder::Ascending, 1)?.pop() else { break };
        let retention = Fields(&row[1..]).number().ok_or(BAD_MARK)?;
        if let Some(latest_end) = now.checked_sub(retention.max(age)) {
            due.extend(up_to(view, &key(Mark::Ended, &[retention]), latest_end)?);
        }
        from = retention.checked_add(1);
    }
    Ok(due)
}

/// The streams of the marks that have this prefix, followed by a time no later than `latest`.
fn up_to(view: View, prefix: &[u8], latest: u64) -> Result<Vec<u64>> {
    let mut streams = Vec::new();
    for row in view.tables.rows(Table::Marks, prefix) {
        let (key, _) = row?;
        if Fields(&key[prefix.len()..]).number().ok_or(BAD_MARK)? > latest {
            break;
        }
        streams.push(index::number(Table::Marks, &key)?);
    }
    Ok(streams)
}

/// The key in [`Table::Notes`] of the last record that set this minimum retention.
pub(super) fn note(at_least: Duration) -> Vec<u8> {
    [RETENTION, &millis(at_least).to_be_bytes()].concat()
}

/// Every minimum retention that the ledger has had, each with the position at which it was last set.
pub struct Retentions(Vec<(Duration, u64)>);

impl Retentions {
    pub fn read(view: View) -> Result<Self> {
        let number = |bytes: &[u8]| index::number(Table::Notes, bytes);
        let rows = view.tables.rows(Table::Notes, RETENTION);
        let all =
            rows.map(|row| row.and_then(|(key, value)| Ok((Duration::from_millis(number(&key)?), number(&value)?))));
        all.collect::<Result<_>>().map(Self)
    }

    /// Whether this is the one that was set last.
    pub fn is_latest(&self, at_least: Duration) -> bool {
        let latest = self.0.iter().max_by_key(|(_, position)| position);
        latest.map_or(0, |(latest, _)| millis(*latest)) == millis(at_least)
    }

    /// The longest that was set after the record at `position`.
    pub fn since(&self, position: u64) -> Duration {
        let later = self.0.iter().filter(|(_, set_at)| *set_at > position);
        later.map(|(at_least, _)| *at_least).max().unwrap_or_default()
    }
}

/// Starts the keys in [`Table::Subjects`] that lead to a person's receipts.
pub fn receipts_of(secrets: &Secrets, subject: &str) -> Name {
    secrets.hash(b'z', &subject::person(subject))
}

/// The row by which an erasure's receipt is listed. It follows from the header alone, so it is checked with no key.
pub fn listing_row(erasure: Header) -> (Table, RowKey) {
    (Table::Marks, key(Mark::Erased, &[erasure.position, erasure.stream]))
}

/// The rows by which an erasure's receipt is found for its subjects, and shown to the callers of its labels.
pub fn subject_rows(epitaph: &Epitaph, stream: u64) -> impl Iterator<Item = (Table, RowKey)> {
    let hashes = epitaph.subjects.iter().filter_map(|hash| hex::decode(hash).ok());
    let labels = epitaph.labels.iter().filter_map(|hash| hex::decode(hash).ok());
    let rows = hashes.map(|hash| (Table::Subjects, hash.into()));
    let rows = rows.chain(labels.map(|hash| (Table::Lists, lists::erased_label(&hash))));
    rows.map(move |(table, row)| (table, people::in_stream(&row, stream)))
}

/// Up to `limit` erased streams, the latest first, from those that were erased before the position `before`.
pub fn erased(view: View, before: u64, limit: usize) -> Result<Vec<u64>> {
    let first = key(Mark::Erased, &[]);
    let last = key(Mark::Erased, &[before]);
    let span = (Bound::Included(&first[..]), Bound::Excluded(&last[..]));
    let rows = view.tables.scan(Table::Marks, span, ScanOrder::Descending, limit)?;
    rows.iter().map(|(key, _)| index::number(Table::Marks, key)).collect()
}
