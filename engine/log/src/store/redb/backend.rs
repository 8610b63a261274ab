//! How redb reaches a file that it has not opened itself.

use std::{ops::Bound, sync::Arc};

use redb::{BackendError, StorageBackend};

use crate::store::DiskFile;

type Result<T> = std::result::Result<T, BackendError>;

/// A file on a [`Disk`](crate::store::Disk). Every lock on it is granted, so no other process may have it open.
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
