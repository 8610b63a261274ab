//! Ways inside a log, for the simulator and the fuzz targets.

use std::sync::Arc;

pub use crate::{
    audit::rebuild,
    error::Result,
    format::{Entropy, Frame, Identity, KeyFile, Kind, Mark, Secrets, Storage, Tail, Version, Wrapping, body, index},
    place::{Simulated, directory::open_simulated},
    store::{
        CommitWork, Disk, DiskFile, Hint, Host, KeyRange, Lease, Name, Replicas, Row, ScanOrder, Snapshot, Status,
        Store, Table, Transaction, advance, flaky::Flaky,
    },
};
use crate::{error::LogError, format::tree, place::directory, read::Reader, store::journal};

impl Simulated for Flaky {
    fn open(&self, entropy: &mut Entropy) -> Result<Storage> {
        open_simulated(Arc::new(self.clone()), journal::SECTORS, entropy)
    }
}

/// Reads the ledger on this disk, if it has one, as another process would.
pub fn read(disk: Arc<dyn Disk>) -> Result<Option<Reader>> {
    Ok(directory::read_simulated(disk)?.map(Reader::of))
}

/// The database and the keys that a reader reads now.
pub fn storage(reader: &Reader) -> Arc<Storage> {
    reader.storage()
}

/// Does again, in one commit, all the work that the commits so far did for the tree.
pub fn regrow_tree(reader: &Reader) -> Result<()> {
    let head = reader.head()?;
    reader.storage().store.append(&mut |tables| tree::build(tables, head))
}

/// Makes a commit fail as if the volume were gone. The next one halts the ledger.
pub fn fail_a_commit(reader: &Reader) -> Result<()> {
    reader.storage().store.append(&mut |_| Err(LogError::io("write", "the volume is gone")))
}
