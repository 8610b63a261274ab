//! Reading a ledger: beside its writer, after a crash, or from a copy.

use std::{
    collections::{BTreeSet, HashMap, hash_map},
    fmt,
    path::Path,
    rc::Rc,
    sync::{Arc, Mutex, PoisonError, RwLock},
};

use projections::{ConversationState, LedgerEvent, Record, Timestamp, typed};
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::{Within, guarded::Cache, parts::SharedSnapshot};
use crate::{
    error::{LogError, Result},
    format::{
        Identity, Keyring, Kind, Mark, Secrets, Storage, View, contents::Recent, id_filter, index, people,
        unless_erased, upgrade::ReadUpgrade,
    },
    place,
    store::{ScanOrder, Snapshot, Table},
};

/// Reads a ledger, and never changes its files.
///
/// Each call sees the latest commit, so one reader can follow a writer in this process or another. Calls block on
/// the disk. A conversation that was erased gives [`LogError::Erased`] when asked for by id, and is left out of lists.
#[derive(Clone)]
pub struct Reader(pub(crate) Arc<ReaderInner>, pub(crate) Within);

pub(crate) struct ReaderInner {
    /// The writer replaces this when it opens the ledger again, so that a reader outlives a halt.
    latest: RwLock<Arc<Storage>>,
    pub identity: Identity,
    secrets: Option<Secrets>,
    pub(super) guarded: Mutex<Cache>,
    /// By stream, why a part could not be fetched.
    pub(super) failed_fetches: Mutex<HashMap<u64, LogError>>,
    upgrade: ReadUpgrade,
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").finish_non_exhaustive()
    }
}

/// A stretch of the log.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Batch {
    /// The conversations' records, in commit order. The ledger's own and erased ones leave gaps in their positions.
    pub records: Vec<Record>,
    /// The internal ids of the conversations that were erased in this stretch, so that copies can be erased too.
    pub erased: Vec<u64>,
    /// How far the log was read: the position to go on after.
    pub reached: u64,
}

/// One page of a listing.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Page {
    /// Those that could be read.
    pub conversations: Vec<ConversationState>,
    /// Those that may belong here and could not be read. They count towards the page's limit.
    pub unreadable: Vec<Unreadable>,
    /// If there are more, what to give [`Filter::page`](super::Filter::page).
    pub next: Option<u64>,
}

/// A conversation that is damaged, has lost its key or is from a later release. It hides none of the others.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(with = "UnreadableJson"))]
pub struct Unreadable {
    /// Its internal id. The caller's id for it is among what cannot be read.
    pub stream: u64,
    /// What is wrong.
    pub error: LogError,
}

/// A conversation that is damaged, has lost its key or is from a later release.
#[derive(Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "Unreadable"))]
struct UnreadableJson {
    /// Its internal id.
    stream: u64,
    /// What is wrong, as a stable word in snake case.
    reason: &'static str,
    /// What is wrong, for people.
    message: String,
}

impl Serialize for Unreadable {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { stream, error } = self;
        UnreadableJson { stream: *stream, reason: error.reason(), message: error.to_string() }.serialize(serializer)
    }
}

impl Page {
    /// Whether it has no conversation, readable or not.
    pub fn is_empty(&self) -> bool {
        self.conversations.is_empty() && self.unreadable.is_empty()
    }

    pub(super) fn of(view: View, streams: Vec<u64>) -> Result<Self> {
        let mut page = Self::default();
        streams.into_iter().try_for_each(|stream| page.add(stream, view.state(stream))).map(|()| page)
    }

    /// A fault of the whole ledger, such as a lost connection, is still an error.
    pub(super) fn add(&mut self, stream: u64, state: Result<ConversationState>) -> Result<()> {
        match state {
            Ok(state) => self.conversations.push(state),
            Err(LogError::Erased) => {}
            Err(error) if error.is_of_one_conversation() => self.unreadable.push(Unreadable { stream, error }),
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

impl Reader {
    /// Opens the ledger in `dir`, or at a `postgres://` URL. It takes no writer's lock, and needs no write permission.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self, LogError> {
        Self::open_with(dir, &Keyring::default())
    }

    /// As [`Self::open`], with a master key that is not the environment's.
    pub fn open_with(dir: impl AsRef<Path>, keyring: &Keyring) -> Result<Self, LogError> {
        place::open_to_read(dir.as_ref(), keyring).map(Self::of)
    }

    pub(crate) fn of(storage: impl Into<Arc<Storage>>) -> Self {
        let storage = storage.into();
        let identity = storage.identity;
        let secrets = storage.keys.as_ref().map(|keys| keys.secrets().clone());
        Self(
            Arc::new(ReaderInner {
                latest: RwLock::new(storage),
                identity,
                secrets,
                guarded: Mutex::default(),
                failed_fetches: Mutex::default(),
                upgrade: ReadUpgrade::default(),
            }),
            Within::default(),
        )
    }

    pub(crate) fn storage(&self) -> Arc<Storage> {
        self.0.latest.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// `storage` must be another opening of the same ledger.
    pub(crate) fn follow(&self, storage: &Arc<Storage>) {
        *self.0.latest.write().unwrap_or_else(PoisonError::into_inner) = storage.clone();
    }

    pub(crate) fn secrets(&self) -> Result<&Secrets> {
        self.0.secrets.as_ref().ok_or(LogError::NoKeys)
    }

    /// Runs `read` on the latest commit, with the indexes of format 2 whichever format the ledger is in.
    pub(crate) fn view<T, E: From<LogError>>(&self, read: impl FnOnce(View) -> Result<T, E>) -> Result<T, E> {
        let upgrade = &self.0.upgrade;
        let is_upgraded = upgrade.is_needless();
        self.stored_view(|stored| if is_upgraded { read(stored) } else { upgrade.read(stored, read) })
    }

    /// Runs `read` on the tables as they are stored, to copy them.
    pub(crate) fn stored_view<T, E: From<LogError>>(&self, read: impl FnOnce(View) -> Result<T, E>) -> Result<T, E> {
        // So a read that pays no heed to labels shows a confined reader nothing.
        if !self.1.labels().is_empty() {
            return Err(LogError::Confined.into());
        }
        // A long read must not keep an opening alive: its watchers learn that it was replaced when it is dropped.
        let tables: Rc<dyn Snapshot> = Rc::from(self.storage().store.snapshot()?);
        let _shared = SharedSnapshot::of(self, tables.clone());
        let keys = self.storage().keys.clone();
        read(View { tables: &*tables, id: &self.0.identity.id, keys: keys.as_deref(), fetcher: Some(self) })
    }

    /// The position of the last record, or 0.
    pub fn head(&self) -> Result<u64, LogError> {
        self.confined_view(|view, _| view.head())
    }

    /// The present state of the conversation with this id.
    pub fn conversation(&self, id: &str) -> Result<Option<ConversationState>, LogError> {
        self.confined_view(|view, within| within.stream_of(view, id)?.map(|stream| view.state(stream)).transpose())
    }

    /// The records of the conversation with this id, oldest first. There are none if it was never opened.
    pub fn records(&self, id: &str) -> Result<Vec<Record>, LogError> {
        self.confined_view(|view, within| {
            within.stream_of(view, id)?.map_or(Ok(Vec::new()), |stream| Ok(view.history(stream)?.records))
        })
    }

    /// The caller's id for the conversation with this internal id, unless there is none or it was erased.
    pub fn id_of(&self, stream: u64) -> Result<Option<String>, LogError> {
        self.confined_view(|view, within| {
            let is_known = stream > 0 && within.admits(view, stream)? && view.tail(stream)?.is_some();
            if is_known { unless_erased(view.state(stream).map(|state| state.id)) } else { Ok(None) }
        })
    }

    /// Up to `limit` records of any conversation that come after `position`. Fewer means that the log has no more.
    pub fn after(&self, position: u64, limit: usize) -> Result<Batch, LogError> {
        self.confined_view(|view, within| {
            let mut batch = Batch { reached: position, ..Batch::default() };
            let head = view.head()?;
            let mut keys = HashMap::new();
            let recent = Recent::default();
            while batch.reached < head && batch.records.len() < limit {
                batch.reached += 1;
                let frame = view.next_frame(batch.reached)?;
                let stream = frame.header.stream;
                if frame.header.kind != Kind::Step {
                    let is_told = frame.header.kind == Kind::Erasure && within.admits(view, stream)?;
                    batch.erased.extend(is_told.then_some(stream));
                    continue;
                }
                let key = match keys.entry(stream) {
                    hash_map::Entry::Occupied(known) => known.into_mut(),
                    hash_map::Entry::Vacant(slot)
                        if view.known_tail(stream)?.erased || !within.admits(view, stream)? =>
                    {
                        slot.insert(None)
                    }
                    hash_map::Entry::Vacant(slot) => slot.insert(unless_erased(view.keys()?.key(stream))?),
                };
                batch.records.extend(key.as_ref().map(|key| view.record(&frame, key, &recent)).transpose()?);
            }
            Ok(batch)
        })
    }

    /// Every conversation, oldest first, read one at a time. One that cannot be read gives an error in its place.
    pub fn conversations(&self) -> impl Iterator<Item = Result<ConversationState, LogError>> + use<> {
        self.each_state().filter_map(|next| next.and_then(|(_, state)| unless_erased(state)).transpose())
    }

    /// Calls `look` with each readable conversation, oldest first, and returns the unreadable ones.
    pub(crate) fn visit_all(&self, mut look: impl FnMut(&ConversationState)) -> Result<Vec<Unreadable>> {
        let mut page = Page::default();
        for next in self.each_state() {
            next.and_then(|(stream, state)| page.add(stream, state))?;
            page.conversations.drain(..).for_each(|state| look(&state));
        }
        Ok(page.unreadable)
    }

    /// Each stream with its state, from a snapshot of its own. It ends if the next stream cannot be found.
    fn each_state(&self) -> impl Iterator<Item = Result<(u64, Result<ConversationState>)>> + use<> {
        let reader = self.clone();
        let mut after = Some(0);
        std::iter::from_fn(move || {
            let from = after.take()?;
            let next = reader.confined_view(|view, within| {
                after = view.tails(from, ScanOrder::Ascending, 1)?.pop().map(|(stream, _)| stream);
                let Some(stream) = after else { return Ok(None) };
                Ok(Some((
                    stream,
                    if within.admits(view, stream)? { view.state(stream) } else { Err(LogError::Erased) },
                )))
            });
            next.transpose()
        })
    }

    /// The conversations in which an escalation or a question waits for a person, oldest first, all on one page.
    ///
    /// It reads every one of them. [`Self::waiting`] gives a page at a time.
    pub fn inbox(&self) -> Result<Page, LogError> {
        self.page(|view| view.marked(Mark::Attention))
    }

    /// The conversations in which the engine has work to do, oldest first, all on one page.
    pub fn busy(&self) -> Result<Page, LogError> {
        self.page(|view| {
            let mut streams = [view.marked(Mark::Busy)?, view.waiting_from_before_restore()?].concat();
            streams.sort_unstable();
            Ok(streams)
        })
    }

    /// The conversations that are still open though their deadline has come, earliest deadline first.
    pub fn overdue(&self, now: Timestamp) -> Result<Page, LogError> {
        self.page(|view| Ok(view.due(now, usize::MAX)?.0))
    }

    /// The conversations that hold this person's data, oldest first, all on one page.
    ///
    /// Letter case counts, except in an email address: see [`near_matches`](Self::near_matches).
    pub fn by_subject(&self, subject: &str) -> Result<Page, LogError> {
        self.page(|view| Ok(people::find(view, subject)?.streams))
    }

    /// The subjects that differ from this one only in letter case, and so may or may not be the same person.
    ///
    /// Their conversations are never selected with it. An email address has none: it is one person in any case.
    pub fn near_matches(&self, subject: &str) -> Result<Vec<String>, LogError> {
        self.confined_view(|view, within| within.near_matches(view, subject))
    }

    /// The conversations that have this as their id, or as a trace, context, task or message id, oldest first, all on
    /// one page. If none has, it is tried without any spaces and quotes around it.
    ///
    /// The internal id that spans and diagnostics carry is found when written as `#7`, and a task by the short
    /// form that stories print.
    pub fn find(&self, id: &str) -> Result<Page, LogError> {
        self.confined_view(|view, within| {
            for id in typed::readings(id) {
                let page = Page::of(view, within.keep(view, streams_with(view, &id)?)?)?;
                if !page.is_empty() {
                    return Ok(page);
                }
            }
            Ok(Page::default())
        })
    }

    fn page(&self, streams: impl FnOnce(View) -> Result<Vec<u64>>) -> Result<Page> {
        self.confined_view(|view, within| Page::of(view, within.keep(view, streams(view)?)?))
    }

    /// The agent card that was in force for a [route](projections::Route::card), by its digest.
    pub fn card(&self, digest: &str) -> Result<Option<Value>, LogError> {
        self.confined_view(|view, _| view.card(digest))
    }
}

impl View<'_> {
    pub(crate) fn card(self, digest: &str) -> Result<Option<Value>> {
        let Some(position) = self.note(&index::card(digest))? else { return Ok(None) };
        match self.ledger_event(&self.checked_frame(position)?)? {
            LedgerEvent::CardSeen { digest: stored, card, .. } if stored == digest => Ok(Some(card)),
            _ => Err(LogError::BadIndex(Table::Notes.name())),
        }
    }
}

pub(super) fn streams_with(view: View, id: &str) -> Result<Vec<u64>> {
    let mut streams = BTreeSet::from_iter(view.stream_of(id)?);
    let hash = index::id_hash(view.secrets()?, id);
    for epoch in id_filter::epochs(view, &hash)? {
        streams.extend(view.streams(Table::Ids, &index::id_prefix(epoch, &hash))?);
    }
    if let Some(stream @ 1..) = id.strip_prefix('#').and_then(|number| number.parse().ok()) {
        streams.extend(view.tail(stream)?.map(|_| stream));
    }
    Ok(Vec::from_iter(streams))
}
