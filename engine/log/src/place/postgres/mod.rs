//! A ledger in PostgreSQL: the log's tables in one schema, and its keys in another. See `docs/postgres.md`.

mod address;
mod connection;
mod error;
mod keys;
mod params;
mod pool;
mod presence;
mod schema;
mod sockets;
mod store;
mod tables;

use self::{address::Address, keys::Vault, store::Postgres};
use crate::{
    error::{LogError, Result},
    format::{
        keys::{Entropy, KeyStore, Secrets},
        storage::{Identity, Storage},
        view::View,
    },
    store::{Store, Table},
};

fn parts(url: &str) -> Result<(Address, Postgres, Vault)> {
    let address = Address::parse(url)?;
    let (store, vault) = (Postgres::at(&address)?, Vault::at(&address)?);
    Ok((address, store, vault))
}

/// A ledger is there once its log says whose it is.
fn has_log(store: &Postgres) -> Result<bool> {
    Ok(store.exists()? && store.snapshot()?.last(Table::Meta)?.is_some())
}

pub(super) fn open_to_read(url: &str) -> Result<Storage> {
    let (address, store, vault) = parts(url)?;
    if !has_log(&store)? {
        return Err(LogError::NotFound(address.shown.into()));
    }
    Storage::new(Box::new(store), vault.open()?.map(|keys| Box::new(keys) as _))
}

/// Creates the ledger if there is none. Replicas that do so together agree on the secrets that were stored first.
pub(super) fn open_to_write(url: &str, entropy: &mut Entropy) -> Result<Storage> {
    let (_, store, vault) = parts(url)?;
    // In this order, so that a ledger which is being created meanwhile is never taken for one that lost its log.
    let must_have = vault.is_in_use()?;
    if !has_log(&store)? {
        if must_have {
            return Err(LogError::Damaged("it has keys, but its log is missing".to_owned()));
        }
        store.migrate()?;
        let (key, value) = Identity::of(vault.create(&Secrets::generate(entropy), entropy)?.secrets()).row();
        store.write(&mut |tables| match tables.get(Table::Meta, key)? {
            Some(_) => Ok(()),
            None => tables.put(Table::Meta, key, &value),
        })?;
    }
    let keys = vault.open()?.ok_or(LogError::NoKeys)?;
    store.migrate().and_then(|()| vault.migrate())?;
    Storage::new(Box::new(store), Some(Box::new(keys)))
}

/// Makes a ledger with the keys of `source`, and the rows that `fill` writes. None if another is in the way.
pub(super) fn create_copy(url: &str, source: View, fill: impl FnOnce(&dyn Store) -> Result<()>) -> Result<Option<()>> {
    let ((_, store, vault), mut entropy) = (parts(url)?, Entropy::new(None)?);
    if has_log(&store)? {
        return Ok(None);
    }
    vault.reserve()?;
    let keys = vault.create(source.secrets()?, &mut entropy)?;
    if keys.secrets().id != *source.id {
        return Ok(None);
    }
    keys.import(source, &mut entropy)?;
    store.migrate()?;
    // An earlier copy may have been cut short.
    store.write(&mut |tables| Table::ALL.into_iter().try_for_each(|table| tables.clear(table)))?;
    fill(&store).map(Some)
}
