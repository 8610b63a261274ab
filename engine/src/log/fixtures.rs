//! Conversations to store, and a disk that loses power, for the tests of the log and of what reads it.

use std::{
    collections::BTreeMap,
    io,
    path::Path,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use a2a_ledger_projections::{
    Budget, ContextReason, Conversation, Ending, Envelope, Event, Input, Origin, Part, Seed, Status, Timestamp,
    TurnTarget,
};

use super::{
    Committed, Cursor, Entry, Log, Options, Result,
    disk::{self, Disk, DiskFile, Host},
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
    pub state: Conversation,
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
        let mut state = self.state.clone();
        events.iter().for_each(|event| state.apply(event, self.now).unwrap());
        let entry = Entry { time: self.now, rules: 1, inputs: vec![Input::Tick], events, wire: Vec::new() };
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
        let last = self.state.turns.last().unwrap();
        let (turn, agent, task) = (last.number, last.agent.clone(), format!("{}-task-{}", self.state.id, last.number));
        self.write(vec![
            Event::ContextNamed { agent, context: 0, id: context.into() },
            Event::TaskOpened { turn, task: (&task).into(), context_id: Some(context.into()) },
            Event::TurnLinked { turn, task: task.into(), confirmed: true },
            Event::TurnSettled { turn, ending: Ending::Completed, reply: Vec::new(), error: None },
        ])
        .await
    }
}

pub fn ids(states: &[Conversation]) -> Vec<&str> {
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

/// A disk in memory that fails for good after a set number of changes.
#[derive(Clone, Debug, Default)]
pub struct Flaky(Arc<Mutex<Platter>>);

#[derive(Clone, Debug, Default)]
struct Platter {
    written: Layer,
    synced: Layer,
    changes_left: Option<usize>,
    syncs: usize,
    fails_next_sync: bool,
    host: Host,
    device: u64,
}

#[derive(Clone, Debug, Default)]
struct Layer {
    names: BTreeMap<String, usize>,
    contents: Vec<Vec<u8>>,
}

impl Flaky {
    pub async fn open(&self, seed: u64) -> Result<Log> {
        let options =
            Options { disk: Some(Arc::new(self.clone())), entropy: Some(seed), inline: true, ..Options::default() };
        Log::open(Path::new("unused"), options, at(0)).await
    }

    pub fn fail_after(&self, changes: usize) {
        self.0.lock().unwrap().changes_left = Some(changes);
    }

    /// The next sync of a file fails and stores nothing. All else goes on working.
    pub fn fail_next_sync(&self) {
        self.0.lock().unwrap().fails_next_sync = true;
    }

    pub fn syncs(&self) -> usize {
        self.0.lock().unwrap().syncs
    }

    /// What a restart finds: all that was written, or after a loss of power only what was synced.
    pub fn restarted(&self, power_lost: bool) -> Self {
        let Platter { written, synced, host, device, .. } = self.0.lock().unwrap().clone();
        let written = if power_lost { synced.clone() } else { written };
        Self(Arc::new(Mutex::new(Platter { written, synced, host, device, ..Platter::default() })))
    }

    /// The same blocks, as they are on this machine, in this boot of it and on this device.
    pub fn mounted(&self, machine: &str, boot: &str, device: u64) -> Self {
        let host = Host { machine: machine.to_owned(), boot: boot.to_owned() };
        Self(Arc::new(Mutex::new(Platter { host, device, ..self.0.lock().unwrap().clone() })))
    }

    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let Layer { names, contents } = &self.0.lock().unwrap().written;
        names.iter().map(|(name, file)| (name.clone(), contents[*file].clone())).collect()
    }

    fn change(&self) -> io::Result<MutexGuard<'_, Platter>> {
        let mut platter = self.0.lock().unwrap();
        if let Some(left) = &mut platter.changes_left {
            *left = left.checked_sub(1).ok_or(io::ErrorKind::StorageFull)?;
        }
        Ok(platter)
    }
}

impl Disk for Flaky {
    fn open(&self, name: &str) -> io::Result<Option<Arc<dyn DiskFile>>> {
        Ok(self.0.lock().unwrap().written.names.get(name).map(|file| Arc::new(FlakyFile(self.clone(), *file)) as _))
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let mut platter = self.change()?;
        let file = platter.written.contents.len();
        platter.written.contents.push(Vec::new());
        platter.synced.contents.push(Vec::new());
        platter.written.names.insert(name.to_owned(), file);
        Ok(Arc::new(FlakyFile(self.clone(), file)))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let names = &mut self.change()?.written.names;
        let file = names.remove(from).ok_or(io::ErrorKind::NotFound)?;
        names.insert(to.to_owned(), file);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut platter = self.change()?;
        platter.synced.names = platter.written.names.clone();
        Ok(())
    }

    fn status(&self, name: &str) -> io::Result<Option<disk::Status>> {
        let Platter { written, device, .. } = &*self.0.lock().unwrap();
        Ok(written.names.get(name).map(|&file| disk::Status {
            size: written.contents[file].len() as u64,
            device: *device,
            inode: file as u64,
            ..disk::Status::default()
        }))
    }

    fn host(&self) -> Host {
        self.0.lock().unwrap().host.clone()
    }
}

#[derive(Debug)]
struct FlakyFile(Flaky, usize);

impl DiskFile for FlakyFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.0.lock().unwrap().written.contents[self.1].len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let content = &self.0.0.lock().unwrap().written.contents[self.1];
        out.copy_from_slice(
            content.get(offset as usize..offset as usize + out.len()).ok_or(io::ErrorKind::UnexpectedEof)?,
        );
        Ok(())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let (content, end) = (&mut self.0.change()?.written.contents[self.1], offset as usize + bytes.len());
        content.extend_from_slice(&vec![0; end.saturating_sub(content.len())]);
        content[offset as usize..end].copy_from_slice(bytes);
        Ok(())
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        let content = &mut self.0.change()?.written.contents[self.1];
        content.truncate(size as usize);
        content.extend_from_slice(&vec![0; size as usize - content.len()]);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut platter = self.0.change()?;
        if std::mem::take(&mut platter.fails_next_sync) {
            return Err(io::Error::other("the sync failed"));
        }
        platter.synced.contents[self.1] = platter.written.contents[self.1].clone();
        platter.syncs += 1;
        Ok(())
    }
}
