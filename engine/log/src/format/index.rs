//! The rows of the indexes, as functions of the records. Appending, verifying and rebuilding all take them from here.
//!
//! No row holds content: whatever a caller or an agent chose appears only as a keyed hash.
//!
//! Below, `h` is such a hash, and a row has no value unless one is named. `lists`,
//! `hosted` and `tree` describe the other indexes.
//!
//! | Index | Key | Value or use |
//! |---|---|---|
//! | `streams` | stream | Its last position and seq, its times, `h(id)`, its status, flags and any retention |
//! | `names` | `h(conversation id)` | The stream. It outlives an erasure, so that the id stays refused |
//! | `subjects` | `h(subject, trimmed and in NFC)` ‖ stream | |
//! | | `h(subject without letter case)` ‖ `h(person)` ‖ stream | A person is what all spellings share |
//! | | `h(person)` ‖ `h(sensitive facts' names, versions and releases)` ‖ stream | If it has such facts |
//! | | `h(person)` ‖ stream | Once it is erased, to find its receipt |
//! | `ids` | epoch ‖ `h(trace, context, task or message id)` ‖ stream | |
//! | `marks` | `a` ‖ stream; `b` ‖ stream | It needs a person; the engine has work |
//! | | `d` ‖ time ‖ stream | It is open. The time is its deadline, or the earlier end of a wait for approval |
//! | | `e` ‖ retention ‖ end ‖ stream | Only time keeps it from `erase_after` |
//! | | `w` ‖ when it is due, or all ones ‖ stream | An erasure waits |
//! | | `x` ‖ position ‖ stream | It is erased |
//! | `notes` | `card` and a digest; `restored`; `policy`; `retention` and its milliseconds | That record's position |
//!
//! A conversation is read by following `previous` back from its row in `streams`, so a record costs no row of its own.
//! The check for a context that an agent gave to two conversations asks only the last two epochs of `ids`.

use projections::{
    AgentName, ConversationState, Event, LedgerEvent, Status, Timestamp, gateway::GatewayEvent, hosted::HostEvent,
    typed,
};

use super::{
    Secrets, hosted,
    keeping::{self, Keeping},
};
use crate::{
    error::{LogError, Result},
    store::{Fields, Name, RowKey, Table},
};

/// Ids are random, so one sorted index of them would dirty a page for each. They are sorted within epochs of
/// 2^15 records instead: a fold of the journal touches few pages, and [`id_filter`](super::id_filter) says which epochs to ask.
const EPOCH_BITS: u32 = 15;

/// The first byte of a row in [`Table::Marks`].
#[derive(Clone, Copy)]
pub enum Mark {
    Attention = b'a' as isize,
    Busy = b'b' as isize,
    Deadline = b'd' as isize,
    /// It has ended, and only time stands between it and an erasure.
    Ended = b'e' as isize,
    /// An erasure waits for it.
    Condemned = b'w' as isize,
    Erased = b'x' as isize,
}

/// The key in [`Table::Notes`] of the position of the last restore.
pub const RESTORED: &[u8] = b"restored";
/// The same for the last record that says whether turns need a policy's verdict.
pub const POLICY: &[u8] = b"policy";

pub fn epoch(position: u64) -> u64 {
    position >> EPOCH_BITS
}

pub fn name(secrets: &Secrets, id: &str) -> Name {
    secrets.hash(b'c', id)
}

/// A subject as it was given. Its other spellings are found by the rows of `people`.
pub fn subject(secrets: &Secrets, subject: &str) -> Name {
    secrets.hash(b's', &typed::composed(typed::trimmed(subject)))
}

pub fn card(digest: &str) -> Vec<u8> {
    [b"card ", digest.as_bytes()].concat()
}

/// The key in [`Table::Notes`] under which one of the ledger's own records is found.
pub fn note(event: &LedgerEvent) -> Option<Vec<u8>> {
    match event {
        LedgerEvent::CardSeen { digest, .. } => Some(card(digest)),
        LedgerEvent::Restored => Some(RESTORED.to_vec()),
        LedgerEvent::PolicyRequired { .. } => Some(POLICY.to_vec()),
        LedgerEvent::RetentionSet { at_least } => Some(keeping::note(*at_least)),
        _ => None,
    }
}

/// The number that ends a key or fills a value.
pub fn number(table: Table, bytes: &[u8]) -> Result<u64> {
    bytes.last_chunk().map(|number| u64::from_be_bytes(*number)).ok_or(LogError::BadIndex(table.name()))
}

/// The start of the keys in [`Table::Ids`] of one id in one epoch.
pub fn id_prefix(epoch: u64, hash: &[u8]) -> RowKey {
    join([&epoch.to_be_bytes()[4..], hash])
}

pub fn join<const N: usize>(fields: [&[u8]; N]) -> RowKey {
    let mut key = RowKey::new();
    fields.into_iter().for_each(|field| key.extend_from_slice(field));
    key
}

pub fn id_hash(secrets: &Secrets, id: &str) -> [u8; 8] {
    secrets.hash(b'i', id)
}

/// Something that a conversation can be looked up by.
pub enum Term {
    Subject(Name),
    HostedMessage(Name),
    Id([u8; 8]),
    /// A context that an agent named. The hash is the id's and then the agent's.
    Context(RowKey, AgentName),
}

impl Term {
    pub fn all(secrets: &Secrets, events: &[Event]) -> Vec<Self> {
        let mut terms = Vec::new();
        for event in events {
            match event {
                Event::SubjectsAdded { subjects } => {
                    terms.extend(subjects.iter().map(|text| Self::Subject(subject(secrets, text))));
                }
                Event::ContextNamed { agent, id: context, .. } => {
                    let hash = join([&id_hash(secrets, context), &secrets.hash::<4>(b'a', agent)]);
                    terms.push(Self::Context(hash, agent.clone()));
                }
                Event::Hosted(HostEvent::MessageReceived { key, .. }) => {
                    terms.push(Self::HostedMessage(hosted::message(secrets, key)));
                }
                _ => {}
            }
            // A context's term has its agent too.
            if !matches!(event, Event::ContextNamed { .. }) {
                terms.extend(ids(event).iter().map(|id| Self::Id(id_hash(secrets, id))));
            }
        }
        terms
    }

    /// Its table and key, when it comes from the record at `position`. The value is empty.
    pub fn row(&self, stream: u64, position: u64) -> (Table, RowKey) {
        let (table, mut key) = match self {
            Self::Subject(hash) => (Table::Subjects, join([hash])),
            Self::HostedMessage(hash) => (Table::Hosted, join([hash])),
            Self::Id(hash) => (Table::Ids, id_prefix(epoch(position), hash)),
            Self::Context(hash, _) => (Table::Ids, id_prefix(epoch(position), hash)),
        };
        key.extend_from_slice(&stream.to_be_bytes());
        (table, key)
    }
}

/// The ids in an event by which its conversation can be found.
pub fn ids(event: &Event) -> Vec<String> {
    match event {
        Event::Opened { trace, .. } => vec![String::from(*trace)],
        Event::TurnAccepted { message_id, .. } => vec![message_id.to_string()],
        Event::ContextOpened { id: Some(context), .. }
        | Event::ContextNamed { id: context, .. }
        | Event::Hosted(HostEvent::ContextOpened { context, .. }) => vec![context.to_string()],
        Event::Gateway { turn, event: GatewayEvent::Received { request, digest } } => {
            // Within a conversation, its state finds identical requests.
            [request.message_id.to_string()]
                .into_iter()
                .chain((turn.0 == 1).then(|| digest.clone()))
                .chain(request.context.as_ref().map(ToString::to_string))
                .collect()
        }
        Event::TaskOpened { task, .. } => [task.to_string()].into_iter().chain(typed::short_id(task)).collect(),
        Event::QuestionAsked { message, .. } => message.id.iter().map(ToString::to_string).collect(),
        Event::Hosted(HostEvent::MessageReceived { task, message, .. }) => {
            [task.to_string(), message.id.to_string()].into_iter().chain(typed::short_id(task)).collect()
        }
        _ => Vec::new(),
    }
}

/// The little that is known of a conversation without unsealing it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    /// From [`Standing::code`]. Zero for the ledger's own stream and for an erased one.
    pub status: u8,
    pub busy: bool,
    pub attention: bool,
    pub opened_at: Timestamp,
    pub updated_at: Timestamp,
    /// Its deadline while it is open, and after that its end.
    pub end: Timestamp,
    pub keeping: Keeping,
}

impl Standing {
    pub fn of(state: &ConversationState) -> Self {
        Self {
            status: Self::code(state.status),
            busy: state.is_busy(),
            attention: state.needs_attention(),
            opened_at: state.opened_at,
            updated_at: state.updated_at,
            end: state.ended_at.unwrap_or_else(|| state.wakes_at()),
            keeping: Keeping::of(state),
        }
    }

    pub fn code(status: Status) -> u8 {
        match status {
            Status::Open => 1,
            Status::Done => 2,
            Status::Abandoned => 3,
            Status::Escalated => 4,
            Status::Expired => 5,
            _ => u8::MAX,
        }
    }

    /// Its key in [`Table::Marks`] for each kind of mark, if it has that mark.
    pub fn marks(&self, stream: u64) -> [Option<RowKey>; 4] {
        let key = |mark: Mark, direction: &[u8]| join([&[mark as u8], direction, &stream.to_be_bytes()]);
        let open = self.status == Self::code(Status::Open);
        [
            self.attention.then(|| key(Mark::Attention, &[])),
            self.busy.then(|| key(Mark::Busy, &[])),
            open.then(|| key(Mark::Deadline, &self.end.as_millis().to_be_bytes())),
            keeping::mark(self, stream),
        ]
    }
}

/// A row of [`Table::Streams`]: where a stream's chain ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tail {
    pub position: u64,
    pub seq: u64,
    pub name: Name,
    pub erased: bool,
    pub standing: Standing,
}

impl Tail {
    pub fn to_bytes(self) -> Vec<u8> {
        let Standing { status, busy, attention, opened_at, updated_at, end, keeping } = self.standing;
        let numbers = [self.position, self.seq, opened_at.as_millis(), updated_at.as_millis(), end.as_millis()];
        let flags = u8::from(self.erased) | u8::from(busy) << 1 | u8::from(attention) << 2 | keeping.flags();
        [numbers.map(u64::to_be_bytes).as_flattened(), &self.name, &[status, flags], &keeping.to_bytes()].concat()
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let parse = |mut fields: Fields| {
            let position = fields.number()?;
            let seq = fields.number()?;
            let mut time = || fields.number().map(Timestamp::from_millis);
            let opened_at = time()?;
            let updated_at = time()?;
            let end = time()?;
            let name = fields.bytes()?;
            let status = fields.byte()?;
            let flags = fields.byte()?;
            let keeping = Keeping::parse(flags, &mut fields)?;
            let standing = Standing {
                status,
                busy: flags & 2 != 0,
                attention: flags & 4 != 0,
                opened_at,
                updated_at,
                end,
                keeping,
            };
            Some(Self { position, seq, name, erased: flags & 1 != 0, standing })
        };
        parse(Fields(bytes)).ok_or(LogError::BadIndex(Table::Streams.name()))
    }
}
