//! The two ways in which redb reaches a file other than its own.

use std::{ops::Bound, sync::Arc};

use redb::{BackendError, StorageBackend, backends::FileBackend};

use crate::store::disk::DiskFile;

type Result<T> = std::result::Result<T, BackendError>;

/// A file on a [`Disk`](crate::log::disk::Disk). Every lock on it is granted, so no other process may have it open.
#[derive(Debug)]
pub(super) struct OnDisk(pub Arc<dyn DiskFile>);

impl StorageBackend for OnDisk {
    fn len(&self) -> Result<u64> {
        Ok(self.0.size()?)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        Ok(self.0.read(offset, out)?)
    }

    fn set_len(&self, len: u64) -> Result<()> {
        Ok(self.0.resize(len)?)
    }

    fn sync_data(&self) -> Result<()> {
        Ok(self.0.sync()?)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        Ok(self.0.write(offset, data)?)
    }

    fn query_lock_range(&self, _: Bound<u64>, _: Bound<u64>) -> Result<bool> {
        Ok(false)
    }

    fn try_lock_range(&self, _: Bound<u64>, _: Bound<u64>) -> Result<bool> {
        Ok(true)
    }

    fn try_lock_shared_range(&self, _: Bound<u64>, _: Bound<u64>) -> Result<bool> {
        Ok(true)
    }

    fn lock_range(&self, _: Bound<u64>, _: Bound<u64>) -> Result<()> {
        Ok(())
    }

    fn lock_shared_range(&self, _: Bound<u64>, _: Bound<u64>) -> Result<()> {
        Ok(())
    }

    fn unlock_range(&self, _: Bound<u64>, _: Bound<u64>) -> Result<()> {
        Ok(())
    }
}

/// In redb's documented locking protocol, the byte by which a writer says that the last commit can be read.
///
/// How redb asks about it is no part of its API, which is why the manifest names one exact version.
const CONSISTENT: Bound<u64> = Bound::Included((1 << 62) + 4);

/// A file opened for reading, whose writer may have crashed.
///
/// redb refuses to read such a file until a writer has repaired it, yet lets a reader that was there before the crash
/// go on. Every commit of ours has two phases, so the last is always whole, and the later reader is as safe as the
/// earlier. This tells redb so. Every other lock is real, so a writer that starts meanwhile neither waits for the
/// reader nor reuses its pages.
#[derive(Debug)]
pub(super) struct AsLeft<File>(pub File);

impl AsLeft<FileBackend> {
    pub fn has_writer(&self) -> Result<bool> {
        self.0.query_lock_range(CONSISTENT, CONSISTENT)
    }
}

impl<File: StorageBackend> StorageBackend for AsLeft<File> {
    fn query_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool> {
        Ok((start, end) == (CONSISTENT, CONSISTENT) || self.0.query_lock_range(start, end)?)
    }

    fn len(&self) -> Result<u64> {
        self.0.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.0.read(offset, out)
    }

    fn set_len(&self, _: u64) -> Result<()> {
        Err(BackendError::Unsupported)
    }

    fn sync_data(&self) -> Result<()> {
        Err(BackendError::Unsupported)
    }

    fn write(&self, _: u64, _: &[u8]) -> Result<()> {
        Err(BackendError::Unsupported)
    }

    fn close(&self) -> Result<()> {
        self.0.close()
    }

    fn try_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool> {
        self.0.try_lock_range(start, end)
    }

    fn try_lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool> {
        self.0.try_lock_shared_range(start, end)
    }

    fn lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<()> {
        self.0.lock_range(start, end)
    }

    fn lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<()> {
        self.0.lock_shared_range(start, end)
    }

    fn unlock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<()> {
        self.0.unlock_range(start, end)
    }
}
