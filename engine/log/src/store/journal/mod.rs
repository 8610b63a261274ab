//! A journal in front of redb, so that a commit costs one write and one sync.
//!
//! A commit in redb costs two syncs, and rewrites every page on the way to each row. So small commits go to the
//! journal and to memory, and are folded into redb together when the journal is full or the log closes.

mod file;
mod overlay;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex};

pub(crate) use self::file::FILE;
use self::{
    file::{Generation, JournalFile},
    overlay::{Changes, Overlay},
};
use super::{CommitWork, Disk, Snapshot, Store, Table, locked, redb::Redb};
use crate::error::{LogError, Result};

/// The key in [`Table::Meta`] of the [`Generation`], while there is one. No snapshot shows it.
const GENERATION: &[u8] = b"journal";
/// 1 MiB. Opening after a crash folds up to this much, and a reader beside the writer reads it.
pub(crate) const SECTORS: u32 = 2048;

pub(crate) struct Journaled {
    database: Redb,
    disk: Arc<dyn Disk>,
    /// None in a reader, and after a failure or a close.
    writing: Mutex<Option<WriterState>>,
    /// The writer's last durable commit. Its lock is never held while waiting for the disk.
    latest: Mutex<Option<Overlay>>,
    following: Mutex<Option<ReaderState>>,
}

struct WriterState {
    /// None until the first append.
    journal: Option<JournalFile>,
    /// The generation that a new journal starts with.
    fresh: Generation,
    /// Until this writer appends, it keeps the last writer's journal, which shows that the ledger was not closed.
    has_appended: bool,
}

/// How far a reader has read the writer's journal.
struct ReaderState {
    journal: JournalFile,
    changes: Changes,
    is_checked: bool,
}

fn generation(database: &dyn Snapshot) -> Result<Option<Generation>> {
    database.get(Table::Meta, GENERATION)?.map(|bytes| Generation::parse(&bytes)).transpose()
}

/// The changes that a generation starts with: the removal of its own row, which snapshots must not show.
fn no_changes() -> Changes {
    let mut changes = Changes::default();
    changes.set(Table::Meta, GENERATION, None);
    changes
}

impl Journaled {
    pub fn read(database: Redb, disk: Arc<dyn Disk>) -> Self {
        Self { database, disk, writing: Mutex::default(), latest: Mutex::default(), following: Mutex::default() }
    }

    /// Takes over what the last writer left. A new journal will have this random `id` and this many `sectors`.
    pub fn write(database: Redb, disk: Arc<dyn Disk>, id: [u8; 16], sectors: u32) -> Result<Self> {
        let store = Self::read(database, disk);
        let mut tables = Overlay { base: store.database.reading()?, changes: no_changes() };
        let mut journal =
            generation(&*tables.base)?.map(|generation| JournalFile::open(&*store.disk, generation)).transpose()?;
        if let Some(journal) = &mut journal {
            journal.read(true)?.iter().try_for_each(|commit| tables.changes.replay(commit))?;
            // After a failed sync, a commit can be read from the system's cache and yet not be on the disk.
            tables = store.fold(&tables, Some(journal), &mut |_| Ok(()))?;
        }
        let fresh = Generation { journal: id, sectors, number: 0 };
        *locked(&store.latest) = Some(tables);
        *locked(&store.writing) = Some(WriterState { journal, fresh, has_appended: false });
        Ok(store)
    }

    /// Commits the changes in `tables`, and then `work`, to the database, and restarts `journal` if there is one.
    fn fold(&self, tables: &Overlay, mut journal: Option<&mut JournalFile>, work: CommitWork) -> Result<Overlay> {
        journal.iter_mut().for_each(|journal| journal.restart());
        self.database.write(&mut |database| {
            tables.changes.fold_into(database)?;
            work(database)?;
            journal
                .as_ref()
                .map_or(Ok(()), |journal| database.put(Table::Meta, GENERATION, &journal.generation.to_bytes()))
        })?;
        Ok(Overlay { base: self.database.reading()?, changes: no_changes() })
    }

    /// Runs one commit at a time, and publishes its result to snapshots.
    ///
    /// After any failure this store writes no more, and its files are as a crash would leave them.
    fn commit(&self, commit: impl FnOnce(&mut WriterState, Overlay) -> Result<Overlay>) -> Result<()> {
        let mut slot = locked(&self.writing);
        let (mut writing, before) = slot.take().zip(locked(&self.latest).clone()).ok_or(LogError::Closed)?;
        let after = commit(&mut writing, before)?;
        // Freeing a whole generation takes a while, so it is done outside the lock.
        let _before = locked(&self.latest).replace(after);
        *slot = Some(writing);
        Ok(())
    }

    /// Reads the database, and then the generation that it names.
    fn follow(&self) -> Result<Overlay> {
        let mut following = locked(&self.following);
        loop {
            let base = self.database.reading()?;
            let Some(named) = generation(&*base)? else { return Ok(Overlay { base, changes: Changes::default() }) };
            let read = self.catch_up(following.take().filter(|known| known.journal.generation == named), named);
            // A writer names the next generation in the database before it overwrites this one. So if the name is
            // the same as before, what we read is valid.
            if generation(&*self.database.reading()?)? == Some(named) {
                return Ok(Overlay { base, changes: following.insert(read?).changes.clone() });
            }
        }
    }

    fn catch_up(&self, known: Option<ReaderState>, generation: Generation) -> Result<ReaderState> {
        let mut known = match known {
            Some(known) => known,
            None => ReaderState {
                journal: JournalFile::open(&*self.disk, generation)?,
                changes: no_changes(),
                is_checked: false,
            },
        };
        let check = !known.is_checked && !self.database.has_writer()?;
        let commits = known.journal.read(check)?;
        known.is_checked |= check;
        if !commits.is_empty() {
            known.journal.sync_what_was_read()?;
        }
        commits.iter().try_for_each(|commit| known.changes.replay(commit))?;
        Ok(known)
    }
}

impl Store for Journaled {
    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        let latest = locked(&self.latest).clone();
        Ok(Box::new(latest.map_or_else(|| self.follow(), Ok)?))
    }

    fn write(&self, work: CommitWork) -> Result<()> {
        self.commit(|writing, before| self.fold(&before, writing.journal.as_mut(), work))
    }

    fn append(&self, work: CommitWork) -> Result<()> {
        self.commit(|writing, mut tables| {
            tables.changes.advance();
            work(&mut tables)?;
            let size = tables.changes.with_commit(<[u8]>::len);
            writing.has_appended = true;
            match &mut writing.journal {
                _ if size == 0 => Ok(tables),
                Some(journal) if size <= journal.room() => {
                    tables.changes.with_commit(|commit| journal.append(commit)).map(|()| tables)
                }
                Some(journal) => self.fold(&tables, Some(journal), &mut |_| Ok(())),
                none @ None => {
                    let journal = none.insert(JournalFile::create(&*self.disk, writing.fresh)?);
                    // redb keeps its last two commits, and damage can make it take the older. If both name a
                    // generation, that damage is reported as a journal newer than the log, and not missed.
                    self.database
                        .write(&mut |database| database.put(Table::Meta, GENERATION, &journal.generation.to_bytes()))?;
                    self.fold(&tables, Some(journal), &mut |_| Ok(()))
                }
            }
        })
    }

    fn check(&self) -> Result<()> {
        self.database.check()
    }

    // The journal's file is now the new log's, so closing must neither fold nor empty it.
    fn retire(&self) {
        *locked(&self.writing) = None;
        self.database.retire();
    }

    fn bookmark(&self, key: &str) -> Result<Option<Vec<u8>>> {
        self.database.bookmark(key)
    }

    fn bookmarks(&self) -> Result<Vec<String>> {
        self.database.bookmarks()
    }

    fn set_bookmark(&self, key: &str, value: Option<&[u8]>) -> Result<()> {
        self.database.set_bookmark(key, value)
    }

    fn close(&self) {
        // Every commit is already durable. A failure here only leaves the files as a crash would.
        let _ = self.commit(|writing, before| {
            let Some(journal) = writing.journal.take_if(|_| writing.has_appended) else { return Ok(before) };
            let after = self.fold(&before, None, &mut |_| Ok(()))?;
            journal.discard().map(|()| after)
        });
        *locked(&self.writing) = None;
        *locked(&self.latest) = None;
        self.database.close();
    }
}

impl Drop for Journaled {
    fn drop(&mut self) {
        self.close();
    }
}
