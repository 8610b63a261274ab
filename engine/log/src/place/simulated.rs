//! A ledger in a simulator's storage, in place of a directory or PostgreSQL.

#[cfg(feature = "simulation")]
pub(crate) mod database;
#[cfg(feature = "simulation")]
mod tables;

use std::sync::Arc;

use super::directory;
use crate::{
    error::Result,
    format::{keys::Entropy, storage::Storage},
    store::disk::Disk,
};

/// Where a simulator keeps a ledger.
#[derive(Clone, Debug)]
pub enum Simulated {
    /// In files, as in a directory. A small journal makes a short run fill it.
    Disk { disk: Arc<dyn Disk>, journal_sectors: u32 },
    /// In a database that replicas share, with a key file that they share too.
    #[cfg(feature = "simulation")]
    Database { database: Arc<database::Database>, keys: Arc<dyn Disk>, conditions: Arc<dyn database::Conditions> },
}

impl Simulated {
    /// Creates the ledger if there is none.
    pub(crate) fn open(&self, entropy: &mut Entropy) -> Result<Storage> {
        match self {
            Self::Disk { disk, journal_sectors } => directory::open_simulated(disk.clone(), *journal_sectors, entropy),
            #[cfg(feature = "simulation")]
            Self::Database { database, keys, conditions } => database.open(&**keys, conditions.clone(), entropy),
        }
    }
}
