//! The writing side of a ledger: one handle for all tasks, and one thread that commits.

mod append;
mod catch_up;
mod compact;
mod contents;
mod halt;
mod lookups;
mod replicas;
mod resume;
mod writer;

use std::{
    path::Path,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use projections::{AgentChange, AgentName, ConversationState, Event, LedgerEvent, Timestamp, Turn};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot, watch};

pub(crate) use self::append::Erasure;
use self::{
    append::Step,
    contents::{Catalog, RECENT_BYTES, Taken},
    halt::StorageSource,
    writer::{Job, Signals, Waiter, Writer},
};
pub use self::{
    append::{Committed, Cursor},
    catch_up::Earlier,
    replicas::{Claim, LeaseRole},
};
use crate::{
    error::{LogError, Result},
    format::{
        Entropy, Entry, Footprint, Keyring, MAX_BATCH, Mark, Standing, TaskRows, Term, View, body, contents::Recent,
        index, keeping::Retentions, people,
    },
    place::{
        self, LOCK_WAIT, Simulated, WriterLock,
        directory::{
            self,
            unsent::{self, Unsent},
        },
    },
    read::Reader,
    store::{Hint, PATIENCE, blocking, disk, locked},
};

/// How a log is opened for writing.
#[derive(Clone, Debug)]
pub struct Options {
    /// How long to wait for another writer to leave.
    pub lock_wait: Duration,
    pub keyring: Keyring,
    /// For a simulator: takes the place of the directory, which is then neither touched nor locked.
    pub simulated: Option<Arc<dyn Simulated>>,
    /// For a simulator: seeds keys. Each opening needs a seed of its own.
    pub entropy: Option<u64>,
    /// For a simulator: appenders commit on their own tasks, and no thread is used.
    pub inline: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { lock_wait: LOCK_WAIT, keyring: Keyring::default(), simulated: None, entropy: None, inline: false }
    }
}

/// A conversation, ready to be decided from and appended to.
#[derive(Debug)]
pub struct Loaded {
    pub cursor: Cursor,
    /// The default, if it has no record.
    pub state: ConversationState,
    /// Whether the ledger was restored from a backup since its last record.
    pub restored: bool,
}

/// The writing side of a ledger.
#[derive(Clone)]
pub struct Log {
    reader: Reader,
    pub has_replicas: bool,
    signals: Arc<Signals>,
    unsent: Option<Unsent>,
    jobs: mpsc::Sender<Job>,
    recent: Arc<Recent>,
    compacting: Arc<tokio::sync::Mutex<()>>,
    /// The writer, when it has no thread. It is taken out to close it.
    inline: Option<Arc<Mutex<Option<Writer>>>>,
}

impl Log {
    /// Opens the ledger in `dir`, or at that URL, for writing, and creates it if there is none.
    pub async fn open(dir: &Path, options: Options, now: Timestamp) -> Result<Self> {
        let Options { lock_wait, keyring, simulated, entropy, inline } = options;
        place::check(dir)?;
        let mut lock = None;
        if simulated.is_none() && place::url(dir).is_none() {
            let failed = |error| LogError::io(format_args!("create the directory {}", dir.display()), error);
            directory::check_not_foreign(dir)?;
            disk::private_directory(dir).map_err(failed)?;
            lock = Some(WriterLock::take(dir, lock_wait).await?);
        }
        let source = simulated.map_or_else(|| StorageSource::Place(dir.to_owned(), keyring), StorageSource::Simulated);
        let (sender, jobs) = mpsc::channel(MAX_BATCH);
        let (mut log, writer) = blocking(inline, move || {
            let mut entropy = Entropy::new(entropy)?;
            let storage = Arc::new(source.open(&mut entropy)?);
            let signals = Arc::new(Signals::default());
            let head = resume::resume(&storage, now)?;
            let unsent = Unsent::open(&storage)?;
            signals.head.send_replace(head);
            storage.store.replicas().map(|replicas| replicas.join(signals.head.clone())).transpose()?;
            let reader = Reader::of(storage.clone());
            let has_replicas = storage.store.replicas().is_some();
            let recent = Arc::new(Recent::with_room(RECENT_BYTES));
            let log = Self {
                reader,
                has_replicas,
                signals,
                unsent,
                jobs: sender,
                recent,
                compacting: Arc::default(),
                inline: None,
            };
            let writer = Writer {
                storage,
                source,
                reader: log.reader(),
                signals: log.signals.clone(),
                jobs,
                entropy,
                lock,
                head,
                spare: 0..0,
                supply: 0,
                closers: Vec::new(),
            };
            Ok((log, writer))
        })
        .await?;
        if inline {
            log.inline = Some(Arc::new(Mutex::new(Some(writer))));
        } else {
            let thread = std::thread::Builder::new().name("a2a-ledger-log".to_owned());
            thread.spawn(move || writer.run()).map_err(|error| LogError::io("start the writer's thread", error))?;
        }
        Ok(log)
    }

    /// Reads a conversation, which need not exist yet.
    pub async fn load(&self, id: &str) -> Result<Loaded> {
        self.load_after(id, None).await
    }

    /// As `load`, but reads only the records after an `earlier` state, if there is one.
    async fn load_after(&self, id: &str, earlier: Option<Earlier>) -> Result<Loaded> {
        // A read that is tried again starts from nothing.
        let earlier = Mutex::new(earlier);
        let name = index::name(self.reader.secrets()?, id);
        let id = id.to_owned();
        let shared = self.has_replicas;
        let role = move |busy, lease| if shared { LeaseRole::of(busy, lease) } else { LeaseRole::Alone };
        let unopened = move || {
            let cursor = Cursor {
                name,
                end: None,
                tasks: TaskRows::default(),
                people: people::Rows::new(),
                contents: Catalog::empty(),
                footprint: Arc::default(),
                role: role(false, None),
            };
            Loaded { cursor, state: ConversationState::default(), restored: false }
        };
        if !shared && self.reader.view(|view| view.stream_of(&id))?.is_none() {
            return Ok(unopened());
        }
        self.read_latest(move |view| {
            let earlier = locked(&earlier).take();
            view.tables.expect(Hint::Conversation(&name, earlier.as_ref().map_or(0, Earlier::position)))?;
            let known = earlier.as_ref().map(Earlier::stream);
            let Some(stream) = known.map_or_else(|| view.stream_of(&id), |known| Ok(Some(known)))? else {
                return Ok(unopened());
            };
            let (state, end) = catch_up::fold(view, stream, earlier)?;
            let restored = view.note(index::RESTORED)? > end.as_ref().map(|end| end.header.position);
            let tasks = TaskRows::after(view.secrets()?, &state, &[]);
            let people = people::rows(view.secrets()?, &state);
            let footprint = Arc::new(Footprint::of(view.secrets()?, &state));
            let role = role(state.is_busy(), if state.is_busy() { view.tables.lease(stream)? } else { None });
            Ok(Loaded {
                cursor: Cursor { name, end, tasks, people, contents: Catalog::default(), footprint, role },
                state,
                restored,
            })
        })
        .await
    }

    /// Runs a read of a few rows. In a local file that costs less than the trip to another thread.
    pub(crate) async fn look_up<T: Send + 'static>(
        &self,
        read: impl Fn(View) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if self.has_replicas { self.read_latest(read).await } else { self.reader.view(read) }
    }

    /// Runs a read whose rows need not all be of one commit. If it fails, that may be why, and it gets a snapshot.
    async fn read_latest<T: Send + 'static>(&self, read: impl Fn(View) -> Result<T> + Send + 'static) -> Result<T> {
        self.read(move |reader| {
            let storage = reader.storage();
            if storage.store.replicas().is_some() {
                match read(View { fetcher: Some(reader), ..storage.view(&*storage.store.latest()?) }) {
                    Err(error) if !matches!(error, LogError::Unreachable(_) | LogError::Erased) => {}
                    result => return result,
                }
            }
            // A snapshot ends with its connection, or with a statement that timed out. Taking the next one waits for
            // the database to come back.
            let started = Instant::now();
            loop {
                match reader.view(|view| Ok::<_, LogError>(read(view)))? {
                    Err(LogError::Unreachable(_)) if started.elapsed() < PATIENCE => {}
                    result => return result,
                }
                std::thread::sleep(Duration::from_millis(20));
            }
        })
        .await
    }

    /// A conversation's internal id, for a report, if it can be had at once.
    pub async fn stream_of(&self, id: &str) -> Option<u64> {
        let id = id.to_owned();
        if self.is_away() { None } else { self.look_up(move |view| view.stream_of(&id)).await.ok().flatten() }
    }

    /// The caller's id for a stream, unless there is none or it was erased.
    pub async fn name_of(&self, stream: u64) -> Result<Option<String>> {
        self.read(move |reader| reader.id_of(stream)).await
    }

    /// Runs a read where it holds up no other task.
    pub async fn read<T: Send + 'static>(&self, read: impl FnOnce(&Reader) -> Result<T> + Send + 'static) -> Result<T> {
        let reader = self.reader();
        blocking(self.inline.is_some(), move || read(&reader)).await
    }

    /// Appends a record, which is durable on return. `state` is the conversation with that record folded in.
    ///
    /// If the future is dropped the record may still be committed, and `cursor` then gets [`LogError::Conflict`].
    pub async fn append(&self, cursor: &mut Cursor, mut entry: Entry, state: &ConversationState) -> Result<Committed> {
        let mut contents = Vec::new();
        let mut taken = Taken::default();
        if entry.is_large() {
            (entry, contents, taken) = Box::pin(self.take_contents(cursor, entry)).await?;
        }
        let footprint = Arc::new(Footprint::of(self.reader.secrets()?, state));
        let step = Box::new(Step {
            cursor: cursor.clone(),
            time: entry.time,
            notes_restore: entry.events.iter().any(|event| matches!(event, Event::Restored { .. })),
            body: body::encode(&entry)?,
            contents,
            terms: Term::all(self.reader.secrets()?, &entry.events),
            standing: Standing::of(state),
            people: people::rows(self.reader.secrets()?, state),
            tasks: TaskRows::after(self.reader.secrets()?, state, &entry.events),
            shift: footprint.since(&cursor.footprint),
            footprint,
        });
        drop(entry);
        // The guard, among others, may have read a stand-in's placeholder in place of the part.
        self.reader.take_failed_fetch(cursor.stream()).map_or(Ok(()), Err)?;
        let (moved, committed) = self.ask(|reply| Job::Step(step, reply)).await?;
        *cursor = moved;
        self.remember_contents(cursor, taken);
        Ok(committed)
    }

    /// Marks the turn's last attempt, which is about to be appended, as unsent. None where no mark could be trusted.
    pub fn mark_unsent(&self, cursor: &Cursor, turn: &Turn) -> Option<unsent::UnsentMark> {
        Some(self.unsent.as_ref()?.mark(cursor.stream()?, cursor.position(), turn))
    }

    /// Whether the turn's last attempt is still marked as unsent. If it is, this prevents its message from being sent.
    pub fn call_off(&self, cursor: &Cursor, turn: &Turn) -> bool {
        self.unsent.as_ref().zip(cursor.stream()).is_some_and(|(unsent, stream)| unsent.call_off(stream, turn))
    }

    /// Puts an agent's card on record, unless it is there already.
    pub async fn note_card(&self, agent: &AgentName, digest: &str, card: &Value, now: Timestamp) -> Result<()> {
        let note = index::card(digest);
        if self.look_up(move |view| view.note(&note)).await?.is_some() {
            return Ok(());
        }
        let event = LedgerEvent::CardSeen { agent: agent.clone(), digest: digest.to_owned(), card: card.clone() };
        self.ask(|reply| Job::Note(event, now, reply)).await
    }

    /// Whether every turn needs the verdict of a policy. A `change` is put on record first, if it is one.
    pub async fn requires_policy(&self, change: Option<bool>, actor: &str, now: Timestamp) -> Result<bool> {
        let on_record = self.look_up(|view| {
            let Some(position) = view.note(index::POLICY)? else { return Ok(false) };
            let event = view.ledger_event(&view.checked_frame(position)?)?;
            Ok(!matches!(event, LedgerEvent::PolicyRequired { required: false, .. }))
        });
        let on_record = on_record.await?;
        let required = change.unwrap_or(on_record);
        if required != on_record {
            let event = LedgerEvent::PolicyRequired { required, actor: actor.to_owned() };
            self.ask(|reply| Job::Note(event, now, reply)).await?;
        }
        Ok(required)
    }

    /// Puts the minimum retention on record, unless it is the latest there. It then covers every conversation so far.
    pub async fn note_retention(&self, at_least: Duration, now: Timestamp) -> Result<()> {
        if self.look_up(Retentions::read).await?.is_latest(at_least) {
            return Ok(());
        }
        self.ask(|reply| Job::Note(LedgerEvent::RetentionSet { at_least }, now, reply)).await
    }

    /// Puts on record that these agents change.
    pub async fn note_agents(&self, changes: Vec<AgentChange>, now: Timestamp) -> Result<()> {
        self.ask(|reply| Job::Note(LedgerEvent::AgentsChanged { changes }, now, reply)).await
    }

    /// Ends a conversation's chain and destroys its key. Gives the position of the record that says so.
    pub(crate) async fn erase(&self, erasure: Erasure, now: Timestamp) -> Result<u64> {
        let stream = erasure.stream;
        let erased = self.ask(|reply| Job::Erase(Box::new(erasure), now, reply)).await;
        self.reader.forget_guarded(stream);
        self.recent.clear();
        erased
    }

    /// Destroys any key that another replica left whole, having died just after it committed the erasure.
    pub async fn finish_erasures(&self) -> Result<()> {
        if !self.has_replicas {
            return Ok(());
        }
        self.read(|reader| reader.view(|view| resume::finish_erasures(view, view.head()?))).await
    }

    /// The streams in which the engine has work to do.
    pub fn busy(&self) -> Result<Vec<u64>> {
        self.reader.view(|view| view.marked(Mark::Busy))
    }

    pub fn reader(&self) -> Reader {
        self.reader.clone()
    }

    /// The position of the last durable record.
    pub fn head(&self) -> watch::Receiver<u64> {
        self.signals.head.subscribe()
    }

    /// Commits what is waiting and releases the lock. Later appends fail with [`LogError::Closed`].
    pub async fn close(&self) {
        // An error means that another handle has closed it.
        let _ = self.ask(Job::Close).await;
    }

    async fn ask<T>(&self, job: impl FnOnce(Waiter<T>) -> Job) -> Result<T> {
        let stopped = || self.halted().unwrap_or(LogError::Closed);
        let (reply, answer) = oneshot::channel();
        self.jobs.send(job(Waiter::new(reply))).await.map_err(|_| stopped())?;
        if let Some(writer) = &self.inline {
            // Lets other tasks join this commit, as they would while a thread was busy with the last.
            tokio::task::yield_now().await;
            locked(writer).take_if(|writer| !writer.drain());
            // Lets a replica be frozen between a commit and what follows from it.
            tokio::task::yield_now().await;
        }
        answer.await.map_err(|_| stopped())?
    }
}
