//! A log that is being written beside the present one, to take its place in one step.

use std::{fs, io, sync::Arc};

use super::{LOG, UNFINISHED};
use crate::{
    error::{LogError, Result},
    store::{Disk, Store, disk, redb::Redb},
};

/// The caller holds the writer's lock. If this is dropped unfinished, its file goes too.
///
/// The new log names no journal. Any that is there stays as it is, to show that the last writer never closed the ledger.
pub(crate) struct NextLog {
    store: Option<Redb>,
    disk: Arc<dyn Disk>,
    _turn: Box<dyn Send>,
}

fn failed(error: io::Error) -> LogError {
    LogError::io("write the new log", error)
}

impl NextLog {
    /// `turn` keeps any other from being made, and is held until this one is gone.
    pub fn create(disk: Arc<dyn Disk>, turn: impl Send + 'static) -> Result<Self> {
        let file = disk.create(UNFINISHED).map_err(failed)?;
        let mut next = Self { store: None, disk, _turn: Box::new(turn) };
        if let Some(path) = next.disk.path() {
            disk::copy_access(&path.join(LOG), &path.join(UNFINISHED)).map_err(failed)?;
        }
        next.store = Some(Redb::on(file)?);
        Ok(next)
    }

    pub fn store(&self) -> Result<&dyn Store> {
        Ok(self.store.as_ref().ok_or(LogError::Closed)?)
    }

    /// Makes it durable, under its temporary name.
    pub fn finish(mut self) -> Result<Self> {
        self.store.take().iter().try_for_each(Redb::finish)?;
        self.disk.sync().map_err(failed).map(|()| self)
    }

    /// It must be finished. It keeps its new name once the directory is synced.
    pub fn take_place(self) -> Result<()> {
        self.disk.rename(UNFINISHED, LOG).map_err(failed)
    }
}

impl Drop for NextLog {
    fn drop(&mut self) {
        self.store = None;
        remove_unfinished(&*self.disk);
    }
}

/// Frees the room that a failure or a crash left taken. Nothing depends on it.
pub(super) fn remove_unfinished(disk: &dyn Disk) {
    disk.path().into_iter().for_each(|path| drop(fs::remove_file(path.join(UNFINISHED))));
}
