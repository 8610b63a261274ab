//! The sensitive facts that have been read for their subjects' other conversations.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use projections::finder::Guarded;

use super::{Rows, from_records};
use crate::{error::Result, format::view::View, store::RowKey};

/// What has been read so far.
#[derive(Default)]
pub(crate) struct Cache(Mutex<Cached>);

#[derive(Default)]
pub(crate) struct Cached {
    pub facts: HashMap<u64, (RowKey, Guarded)>,
    /// The rows that a ledger lacks, and the position that they were worked out at.
    unindexed: Option<(u64, Arc<Rows>)>,
}

impl Cache {
    /// Drops an erased conversation's values from memory.
    pub fn forget(&self, stream: u64) {
        self.lock().facts.remove(&stream);
    }

    pub fn lock(&self) -> MutexGuard<'_, Cached> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn unindexed(&self, view: View) -> Result<Arc<Rows>> {
        let head = view.head()?;
        if let Some((_, rows)) = self.lock().unindexed.as_ref().filter(|(position, _)| *position == head) {
            return Ok(rows.clone());
        }
        let rows = Arc::new(from_records(view)?);
        self.lock().unindexed = Some((head, rows.clone()));
        Ok(rows)
    }
}
