//! Tells the ledger that was last written from a copy of it, in a directory or in a database.

use super::directory::anchor;
use crate::{error::Result, format::Storage, store::Table};

/// Why the ledger may be a copy, if it may.
pub(crate) fn sign(storage: &Storage) -> Result<Option<&'static str>> {
    if let Some(disk) = &storage.disk {
        return anchor::copy_sign(storage, &**disk);
    }
    let then = storage.store.snapshot()?.get(Table::Meta, anchor::KEY)?;
    let has_moved = then.is_some() && then != storage.store.provenance()?.map(String::into_bytes);
    Ok(has_moved.then_some("its database was loaded from a dump, recovered or promoted after it was last opened"))
}

/// Records where the ledger is now. Until then it must send nothing, since the copies made so far could pass for it.
pub(crate) fn anchor_here(storage: &Storage) -> Result<()> {
    if let Some(disk) = &storage.disk {
        return anchor::renew(storage, &**disk);
    }
    let Some(now) = storage.store.provenance()? else { return Ok(()) };
    if storage.store.snapshot()?.get(Table::Meta, anchor::KEY)?.is_some_and(|then| then == now.as_bytes()) {
        return Ok(());
    }
    storage.store.write(&mut |tables| tables.put(Table::Meta, anchor::KEY, now.as_bytes()))
}
