//! Conversations to store, for the tests of the log and of what reads it.

use std::{collections::BTreeMap, path::Path, sync::Arc, time::Duration};

use projections::{
    Budget, ContextReason, ConversationState, Direction, Ending, Envelope, Event, Evidence, Input, Lookup, Origin,
    Part, Seed, Status, Timestamp, TurnTarget,
};
use rand::{Rng, SeedableRng, rngs::StdRng};

pub use crate::store::flaky::Flaky;
use crate::{
    error::Result,
    format::Entry,
    write::{Committed, Cursor, Log, Options},
};

pub fn at(millis: u64) -> Timestamp {
    Timestamp::from_millis(millis)
}

pub async fn open(dir: &Path) -> Log {
    Log::open(dir, Options { lock_wait: Duration::ZERO, ..Options::default() }, at(0)).await.unwrap()
}

/// Appends to one conversation, as the runtime would.
pub struct Scribe {
    pub log: Log,
    pub cursor: Cursor,
    pub state: ConversationState,
    pub now: Timestamp,
}

impl Scribe {
    pub async fn load(log: &Log, id: &str) -> Result<Self> {
        let loaded = log.load(id).await?;
        Ok(Self { log: log.clone(), cursor: loaded.cursor, state: loaded.state, now: at(1000) })
    }

    /// Opens `id`, about the subject `{id}@example.org`, with this deadline.
    pub async fn open(log: &Log, id: &str, deadline: u64) -> Result<Self> {
        let mut scribe = Self::load(log, id).await?;
        let trace = Seed(id.bytes().fold(1, |trace, byte| trace * 31 + u128::from(byte)));
        let opened =
            Event::Opened { id: id.into(), budget: Budget::default(), deadline: at(deadline), seed: trace, trace };
        scribe.write(vec![opened, Event::SubjectsAdded { subjects: [format!("{id}@example.org")].into() }]).await?;
        Ok(scribe)
    }

    /// A conversation of four records, with one turn to `flights`, that has ended.
    pub async fn finished(log: &Log, id: &str) -> Result<Self> {
        let mut scribe = Self::open(log, id, 9000).await?;
        scribe.send("flights", &format!("{id} goes to Lisbon")).await?;
        scribe.complete(&format!("{id}-context")).await?;
        scribe.write(vec![Event::Ended { status: Status::Done }]).await?;
        Ok(scribe)
    }

    pub async fn write(&mut self, events: Vec<Event>) -> Result<Committed> {
        self.append(Entry { inputs: vec![Input::Tick], events, ..Entry::default() }).await
    }

    pub async fn append(&mut self, entry: Entry) -> Result<Committed> {
        let mut state = self.state.clone();
        entry.events.iter().for_each(|event| state.apply(event, self.now).unwrap());
        let entry = Entry { time: self.now, rules: 1, ..entry };
        let committed = self.log.append(&mut self.cursor, entry, &state).await?;
        self.state = state;
        Ok(committed)
    }

    pub async fn send(&mut self, agent: &str, part: impl Into<Part>) -> Result<Committed> {
        let turn = self.state.next_turn();
        self.write(vec![
            Event::TurnAccepted {
                turn,
                agent: agent.into(),
                message_id: format!("{}-message-{turn}", self.state.id).into(),
                origin: Origin::Caller,
                target: TurnTarget::New,
                parts: vec![part.into()],
                disclosures: Vec::new(),
                secret: false,
                extras: Default::default(),
                detached: false,
            },
            Event::ContextOpened { agent: agent.into(), id: None, reason: ContextReason::First },
            Event::TurnAddressed { turn, envelope: Envelope::default() },
            Event::AttemptStarted { turn },
        ])
        .await
    }

    /// Completes the last turn, in a task of this context.
    pub async fn complete(&mut self, context: &str) -> Result<Committed> {
        let last = self.state.turns().last().unwrap();
        let turn = last.number;
        let agent = last.agent.clone();
        let task = format!("{}-task-{}", self.state.id, last.number);
        self.write(vec![
            Event::ContextNamed { agent, context: 0, id: context.into() },
            Event::TaskOpened { turn, task: (&task).into(), context_id: Some(context.into()) },
            Event::TurnLinked { turn, task: task.into(), confirmed: true },
            Event::TurnSettled { turn, ending: Ending::Completed, reply: Vec::new(), error: None },
        ])
        .await
    }
}

/// Bytes that cannot be compressed.
pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    StdRng::seed_from_u64(seed).fill_bytes(&mut bytes);
    bytes
}

pub fn received(body: &str) -> Vec<Evidence> {
    vec![Evidence::new(Direction::Received, "200 GetTask".to_owned(), body.to_owned())]
}

pub fn ids(states: &[ConversationState]) -> Vec<&str> {
    states.iter().map(|state| state.id.as_str()).collect()
}

/// The bytes of each file in a directory.
pub fn files(dir: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = std::fs::read_dir(dir).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_file());
    entries.map(|entry| (entry.file_name().into_string().unwrap(), std::fs::read(entry.path()).unwrap())).collect()
}

/// A new directory with these files.
pub fn directory_of(files: &BTreeMap<String, Vec<u8>>) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| std::fs::write(dir.path().join(name), bytes).unwrap());
    dir
}

pub fn contains(haystack: &[u8], needle: &[u8]) -> bool {
    haystack.windows(needle.len()).any(|window| window == needle)
}

impl Flaky {
    pub async fn open(&self, seed: u64) -> Result<Log> {
        let options = Options {
            simulated: Some(Arc::new(self.clone())),
            entropy: Some(seed),
            inline: true,
            ..Options::default()
        };
        Log::open(Path::new("unused"), options, at(0)).await
    }
}
