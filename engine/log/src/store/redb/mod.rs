//! The store on redb.

mod backend;
mod bookmarks;
mod checked;
mod guard;
mod pages;
mod tables;
#[cfg(test)]
mod tests;
mod walk;

use std::{
    fs::File,
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock, PoisonError, RwLock},
};

use redb::{
    Builder, ConcurrencyMode, Database, ReadOnlyDatabase, ReadableDatabase, StorageBackend, backends::FileBackend,
};

pub(crate) use self::checked::Salvage;
use self::{
    backend::OnDisk,
    checked::{CONSISTENT, Checked},
    guard::Guard,
    tables::{Reading, Writing},
};
use super::{CommitWork, DiskFile, Snapshot, Store, disk};
use crate::error::{LogError, Result};

const CACHE_BYTES: usize = 16 << 20;

enum Handle {
    Writer(Database, Guard),
    /// The number is the file's inode when it was opened.
    Reader(ReadOnlyDatabase, Guard, Option<u64>),
    Closed,
}

pub(crate) struct Redb {
    handle: RwLock<Handle>,
    /// None on a simulated disk.
    path: Option<PathBuf>,
    /// A handle on the file beside redb's. A reader that has a path has none.
    file: Option<Arc<dyn DiskFile>>,
    retired: Retired,
}

/// The handle on a file that was replaced. Each snapshot shares it, since closing it would fail their reads.
#[derive(Clone, Default)]
struct Retired(Arc<OnceLock<Handle>>);

fn builder() -> Builder {
    let mut builder = Builder::new();
    builder.set_cache_size(CACHE_BYTES).set_concurrency_mode(ConcurrencyMode::SingleWriter);
    builder
}

fn open(path: &Path, writable: bool) -> Result<FileBackend> {
    let file = File::options().read(true).write(writable).open(path);
    file.map(FileBackend::new).map_err(|error| LogError::io(format_args!("open {}", path.display()), error))
}

fn inode(path: &Path) -> Option<u64> {
    disk::status(path).ok().map(|status| status.inode)
}

impl Handle {
    fn writer(file: impl StorageBackend) -> Result<Self> {
        let guard = Guard::default();
        let file = Checked::new(file, Salvage::AllButLast, &guard);
        let database = guard.run(|| Ok(builder().create_with_backend(file)?))?;
        Ok(Self::Writer(database, guard))
    }

    fn reader(file: impl StorageBackend, salvage: Salvage, inode: Option<u64>) -> Result<Self> {
        let guard = Guard::default();
        let file = Checked::new(file, salvage, &guard).for_reader();
        let database = guard.run(|| Ok(builder().open_read_only_with_backend(file)?))?;
        Ok(Self::Reader(database, guard, inode))
    }

    fn reader_at(path: &Path, salvage: Salvage) -> Result<Self> {
        let inode = inode(path);
        Self::reader(open(path, false)?, salvage, inode)
    }

    fn begin_read(&self, retired: &Retired) -> Option<Result<Reading>> {
        let (database, guard): (&dyn ReadableDatabase, _) = match self {
            Self::Writer(database, guard) => (database, guard),
            Self::Reader(database, guard, _) => (database, guard),
            Self::Closed => return None,
        };
        Some(guard.run(|| Ok(Reading::new(database.begin_read()?, guard, retired.clone()))))
    }
}

impl Redb {
    fn new(handle: Handle, path: Option<&Path>, file: Option<Arc<dyn DiskFile>>) -> Self {
        Self { handle: handle.into(), path: path.map(Path::to_owned), file, retired: Retired::default() }
    }

    pub fn read(path: &Path, salvage: Salvage) -> Result<Self> {
        Ok(Self::new(Handle::reader_at(path, salvage)?, Some(path), None))
    }

    /// Opens `file`, which is at `path`, for writing. Other processes can read it meanwhile.
    pub fn write(path: &Path, file: Arc<dyn DiskFile>) -> Result<Self> {
        Ok(Self::new(Handle::writer(open(path, true)?)?, Some(path), Some(file)))
    }

    /// Opens a file that nobody else uses, and makes a database in it if it is empty.
    pub fn on(file: Arc<dyn DiskFile>) -> Result<Self> {
        Ok(Self::new(Handle::writer(OnDisk(file.clone()))?, None, Some(file)))
    }

    /// Reads a file that nobody else uses.
    #[cfg(any(test, feature = "simulation"))]
    pub fn read_on(file: Arc<dyn DiskFile>) -> Result<Self> {
        let handle = Handle::reader(OnDisk(file.clone()), Salvage::AllButLast, None)?;
        Ok(Self::new(handle, None, Some(file)))
    }

    /// Closes the database, and says whether that went well.
    pub fn finish(&self) -> Result<()> {
        let mut handle = self.handle.write().unwrap_or_else(PoisonError::into_inner);
        match std::mem::replace(&mut *handle, Handle::Closed) {
            Handle::Writer(database, guard) => guard.run(|| Ok(database.close()?)),
            Handle::Reader(..) | Handle::Closed => Ok(()),
        }
    }

    /// A snapshot that threads can share.
    pub fn reading(&self) -> Result<Arc<dyn Snapshot + Send + Sync>> {
        Ok(Arc::new(self.begin_read()?))
    }

    fn begin_read(&self) -> Result<Reading> {
        let handle = self.handle.read().unwrap_or_else(PoisonError::into_inner);
        // Mending or compacting a log puts a new file in its place, and the old one would show no later commit.
        let is_replaced = matches!(&*handle, Handle::Reader(.., Some(opened))
            if self.path.as_deref().and_then(inode).is_some_and(|now| now != *opened));
        if !is_replaced && let Some(snapshot) = handle.begin_read(&self.retired) {
            return snapshot;
        }
        drop(handle);
        // A reader outlives the writer that it came from.
        let reader = Handle::reader_at(self.path.as_deref().ok_or(LogError::Closed)?, Salvage::AllButLast)?;
        let snapshot = reader.begin_read(&self.retired).ok_or(LogError::Closed)?;
        *self.handle.write().unwrap_or_else(PoisonError::into_inner) = reader;
        snapshot
    }

    /// Whether any process has the file open for writing.
    pub fn has_writer(&self) -> Result<bool> {
        let Some(path) = &self.path else { return Ok(false) };
        let is_held = open(path, false)?.query_lock_range(CONSISTENT, CONSISTENT);
        is_held.map_err(|error| LogError::io("ask for the log file's locks", error))
    }
}

impl Store for Redb {
    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        Ok(Box::new(self.begin_read()?))
    }

    fn write(&self, work: CommitWork) -> Result<()> {
        let Handle::Writer(database, guard) = &*self.handle.read().unwrap_or_else(PoisonError::into_inner) else {
            return Err(LogError::Closed);
        };
        guard.run(|| {
            let mut transaction = database.begin_write()?;
            // Opening after a crash then takes milliseconds, whatever the size. It also makes the commit two-phase.
            transaction.set_quick_repair(true);
            let done = work(&mut Writing::new(&transaction, guard)?);
            if done.is_ok() {
                transaction.commit()?;
            }
            Ok(done)
        })??;
        // After its last sync redb clears a flag, and until that is durable a power loss shows readers the commit before.
        self.file.iter().try_for_each(|file| file.sync()).map_err(|error| LogError::io("sync the log file", error))
    }

    fn check(&self) -> Result<()> {
        let _snapshot = self.begin_read()?;
        match (&self.file, &self.path) {
            (Some(file), _) => walk::check(&OnDisk(file.clone())),
            (None, path) => walk::check(&open(path.as_deref().ok_or(LogError::Closed)?, false)?),
        }
    }

    fn retire(&self) {
        let mut handle = self.handle.write().unwrap_or_else(PoisonError::into_inner);
        self.retired.0.get_or_init(|| std::mem::replace(&mut *handle, Handle::Closed));
    }

    fn bookmark(&self, key: &str) -> Result<Option<Vec<u8>>> {
        let saved = self.path.as_deref().map_or(Ok(None), |log| bookmarks::load(log, key));
        saved.map_err(|error| LogError::io("read a reader's position", error))
    }

    fn bookmarks(&self) -> Result<Vec<String>> {
        let keys = self.path.as_deref().map_or(Ok(Vec::new()), bookmarks::keys);
        keys.map_err(|error| LogError::io("list the readers' positions", error))
    }

    fn set_bookmark(&self, key: &str, value: Option<&[u8]>) -> Result<()> {
        let log = self.path.as_deref().ok_or(ErrorKind::Unsupported.into());
        log.and_then(|log| bookmarks::save(log, key, value))
            .map_err(|error| LogError::io("save a reader's position", error))
    }

    fn close(&self) {
        // Every commit is already durable. A failure here only leaves the file as a crash would.
        let _ = self.finish();
    }
}

impl Drop for Redb {
    fn drop(&mut self) {
        self.close();
    }
}
