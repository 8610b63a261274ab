//! The store on redb.

mod backend;
mod bookmarks;
mod tables;

use std::{
    fs::File,
    io::ErrorKind,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    sync::{Arc, PoisonError, RwLock},
};

use redb::{Builder, ConcurrencyMode, Database, ReadOnlyDatabase, ReadableDatabase, backends::FileBackend};

use self::{
    backend::{AsLeft, OnDisk},
    tables::{Reading, Writing},
};
use super::{
    LogError, Result,
    disk::DiskFile,
    store::{Snapshot, Store, Work},
};

const CACHE_BYTES: usize = 16 << 20;
/// redb trusts its pages unless asked to check them all. Up to this size that is quick enough to do at every open.
const CHECKED_BYTES: u64 = 32 << 20;

enum Handle {
    Writer(Database),
    Reader(ReadOnlyDatabase),
    Closed,
}

pub(crate) struct Redb {
    handle: RwLock<Handle>,
    /// None on a simulated disk.
    path: Option<PathBuf>,
    /// A writer's own handle on the file.
    file: Option<Arc<dyn DiskFile>>,
}

/// Runs calls into redb, which can panic on a damaged file.
fn guarded<T>(call: impl FnOnce() -> Result<T, redb::Error>) -> Result<T> {
    let damaged = |detail: &str| LogError::Damaged(format!("the log file {detail}"));
    let result = catch_unwind(AssertUnwindSafe(call)).map_err(|_| damaged("has a page that makes no sense"))?;
    result.map_err(|error| match error {
        redb::Error::Corrupted(detail) => damaged(&format!("fails its checks ({detail})")),
        redb::Error::Io(error) if error.kind() == ErrorKind::UnexpectedEof => damaged("is cut short"),
        redb::Error::Io(error) if error.kind() == ErrorKind::InvalidData => {
            LogError::Foreign("the log file is empty, or is not a redb database".to_owned())
        }
        redb::Error::DatabaseAlreadyOpen | redb::Error::LockProtocolMismatch => {
            LogError::Locked("another program".to_owned())
        }
        redb::Error::UpgradeRequired(_) => LogError::UnknownFormat("the log file".to_owned()),
        redb::Error::DatabaseClosed => LogError::Closed,
        error => LogError::io("use the log file", error),
    })
}

fn builder(check: bool) -> Builder {
    let mut builder = Builder::new();
    builder
        .set_cache_size(CACHE_BYTES)
        .set_concurrency_mode(ConcurrencyMode::SingleWriter)
        .set_check_integrity_on_open(check);
    builder
}

fn is_small(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.len() <= CHECKED_BYTES)
}

fn as_left(path: &Path) -> Result<AsLeft<FileBackend>> {
    let file = File::open(path).map_err(|error| LogError::io(format_args!("open {}", path.display()), error))?;
    Ok(AsLeft(FileBackend::new(file)))
}

fn read_only(path: &Path, check: bool) -> Result<ReadOnlyDatabase> {
    let backend = as_left(path)?;
    guarded(|| Ok(builder(check).open_read_only_with_backend(backend)?))
}

impl Redb {
    pub fn read(path: &Path) -> Result<Self> {
        read_only(path, is_small(path)).map(|database| Self::at(path, Handle::Reader(database)))
    }

    /// Opens a file that has failed its checks, to see what is left of it.
    pub fn read_damaged(path: &Path) -> Result<Self> {
        read_only(path, false).map(|database| Self::at(path, Handle::Reader(database)))
    }

    fn at(path: &Path, handle: Handle) -> Self {
        Self { handle: RwLock::new(handle), path: Some(path.to_owned()), file: None }
    }

    /// Opens `file`, which is at `path`, for writing. Other processes can read it meanwhile.
    pub fn write(path: &Path, file: Arc<dyn DiskFile>) -> Result<Self> {
        let database = guarded(|| Ok(builder(is_small(path)).open(path)?))?;
        Ok(Self { handle: RwLock::new(Handle::Writer(database)), path: Some(path.to_owned()), file: Some(file) })
    }

    /// Opens a file that nobody else uses, and makes a database in it if it is empty.
    pub fn on(file: Arc<dyn DiskFile>) -> Result<Self> {
        let database = guarded(|| Ok(builder(false).create_with_backend(OnDisk(file.clone()))?))?;
        Ok(Self { handle: RwLock::new(Handle::Writer(database)), path: None, file: Some(file) })
    }

    /// Reads a file that nobody else uses.
    #[cfg(feature = "simulation")]
    pub fn read_on(file: Arc<dyn DiskFile>) -> Result<Self> {
        let database = guarded(|| Ok(builder(false).open_read_only_with_backend(AsLeft(OnDisk(file)))?))?;
        Ok(Self { handle: RwLock::new(Handle::Reader(database)), path: None, file: None })
    }

    /// Closes the database, and says whether that went well.
    pub fn finish(&self) -> Result<()> {
        let mut handle = self.handle.write().unwrap_or_else(PoisonError::into_inner);
        match std::mem::replace(&mut *handle, Handle::Closed) {
            Handle::Writer(database) => guarded(|| Ok(database.close()?)),
            Handle::Reader(_) | Handle::Closed => Ok(()),
        }
    }

    /// A snapshot that threads can share.
    pub fn reading(&self) -> Result<Arc<dyn Snapshot + Send + Sync>> {
        Ok(Arc::new(self.begin_read()?))
    }

    fn begin_read(&self) -> Result<Reading> {
        let begin = |database: &dyn ReadableDatabase| guarded(|| Ok(Reading::new(database.begin_read()?)));
        match &*self.handle.read().unwrap_or_else(PoisonError::into_inner) {
            Handle::Writer(database) => return begin(database),
            Handle::Reader(database) => return begin(database),
            Handle::Closed => {}
        }
        // A reader outlives the writer that it came from.
        let database = read_only(self.path.as_deref().ok_or(LogError::Closed)?, false)?;
        let snapshot = begin(&database);
        *self.handle.write().unwrap_or_else(PoisonError::into_inner) = Handle::Reader(database);
        snapshot
    }

    /// Whether any process has the file open for writing.
    pub fn has_writer(&self) -> Result<bool> {
        let Some(path) = &self.path else { return Ok(false) };
        as_left(path)?.has_writer().map_err(|error| LogError::io("ask for the log file's locks", error))
    }
}

impl Store for Redb {
    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        Ok(Box::new(self.begin_read()?))
    }

    fn write(&self, work: Work) -> Result<()> {
        let Handle::Writer(database) = &*self.handle.read().unwrap_or_else(PoisonError::into_inner) else {
            return Err(LogError::Closed);
        };
        guarded(|| {
            let mut transaction = database.begin_write()?;
            // Opening after a crash then takes milliseconds, whatever the size. It also makes the commit two-phase.
            transaction.set_quick_repair(true);
            let done = work(&mut Writing::new(&transaction)?);
            if done.is_ok() {
                transaction.commit()?;
            }
            Ok(done)
        })??;
        // After its last sync redb clears a flag, and until that is durable a power loss shows readers the commit before.
        self.file.iter().try_for_each(|file| file.sync()).map_err(|error| LogError::io("sync the log file", error))
    }

    fn check(&self) -> Result<()> {
        self.path.as_deref().map_or(Ok(()), |path| read_only(path, true).map(drop))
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
