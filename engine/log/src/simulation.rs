//! Ways inside a log, for the simulator and the fuzz targets.

use std::sync::Arc;

use projections::{Event, Input};

pub use crate::place::simulated::{
    Simulated,
    database::{CommitResult, Conditions, Contention, Database},
};
pub use crate::store::{
    disk::{Disk, DiskFile, Host, Status},
    flaky::Flaky,
};
use crate::{
    audit,
    error::LogError,
    format::{
        body::{self, Entry},
        frame::{Frame, Kind},
    },
    place::directory,
    read::reader::Reader,
    store::Table,
};

/// Reads the ledger on this disk, if it has one, as another process would.
pub fn read(disk: Arc<dyn Disk>) -> Result<Option<Reader>, LogError> {
    Ok(directory::read_simulated(disk)?.map(|storage| Reader(storage.into())))
}

/// A table's keys and values.
pub type Rows = Vec<(Vec<u8>, Vec<u8>)>;

/// The rows of each index.
pub fn indexes(reader: &Reader) -> Result<Vec<Rows>, LogError> {
    reader.view(|view| Table::INDEXES.iter().map(|table| view.tables.rows(*table, &[]).collect()).collect())
}

/// Rebuilds the indexes of a running ledger, which must be idle.
pub fn reindex(reader: &Reader) -> Result<u64, LogError> {
    audit::rebuild(&reader.0)
}

/// The streams that the log says are erased, and whose keys are not destroyed.
pub fn keys_that_outlived_erasure(reader: &Reader) -> Result<Vec<u64>, LogError> {
    reader.view(|view| {
        let headers: Vec<_> =
            (1..=view.head()?).map(|at| Ok(view.frame(at)?.header)).collect::<Result<_, LogError>>()?;
        let erased = headers.into_iter().filter(|header| header.kind == Kind::Erasure).map(|header| header.stream);
        Ok(erased.filter(|stream| !view.is_key_destroyed(*stream)).collect())
    })
}

/// Changes the stored records of a running ledger through its database, so that every page's checksum stays right.
pub fn tamper(reader: &Reader, change: impl FnOnce(&mut Vec<Vec<u8>>)) -> Result<(), LogError> {
    let stored = reader.view(|view| view.tables.rows(Table::Records, &[]).collect::<Result<Rows, _>>())?;
    let mut records = stored.into_iter().map(|(_, record)| record).collect();
    change(&mut records);
    reader.0.store.write(&mut |tables| {
        tables.clear(Table::Records)?;
        (1_u64..).zip(&records).try_for_each(|(at, record)| tables.put(Table::Records, &at.to_be_bytes(), record))
    })
}

/// Makes a commit fail as if the volume were gone. The next one halts the ledger.
pub fn fail_a_commit(reader: &Reader) -> Result<(), LogError> {
    reader.0.store.append(&mut |_| Err(LogError::io("write", "the volume is gone")))
}

/// Writes a record's body, and reads its events back.
pub fn store_and_load(inputs: Vec<Input>, events: Vec<Event>) -> Result<Vec<Event>, LogError> {
    let stored = body::encode(&Entry { inputs, events, ..Entry::default() })?;
    Ok(body::decode::<Entry>(1, &stored)?.events)
}

/// Whether these bytes can be read as the first record, and as a record's body.
pub fn parse_record(bytes: &[u8]) -> (bool, bool) {
    (Frame::parse(1, bytes.to_vec()).is_ok(), body::decode::<Entry>(1, bytes).is_ok())
}
