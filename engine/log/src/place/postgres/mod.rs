//! A ledger in PostgreSQL: the log's tables in one schema, and its keys in another. See `docs/postgres.md`.

mod address;
mod changes;
mod commit;
mod compact;
mod connection;
mod error;
mod heartbeat;
mod keys;
mod known;
mod params;
mod pool;
mod schema;
mod sockets;
mod source;
mod store;
mod tables;

use std::sync::Arc;

use self::{
    address::DatabaseAddress,
    keys::{KeySchema, SqlKeys},
    store::Postgres,
};
use crate::{
    error::{LogError, Result},
    format::{Entropy, Identity, KeyStore, Keyring, Storage, View},
    store::{Replicas, Store, Table},
};

fn parts(url: &str, keyring: &Keyring) -> Result<(DatabaseAddress, Postgres, KeySchema)> {
    let address = DatabaseAddress::parse(url)?;
    let store = Postgres::at(&address)?;
    let key_schema = KeySchema::at(&address, keyring)?;
    Ok((address, store, key_schema))
}

/// A ledger exists once its identity is stored.
fn has_log(store: &Postgres) -> Result<bool> {
    Ok(store.exists()? && store.snapshot()?.last(Table::Meta)?.is_some())
}

pub(super) fn open_to_read(url: &str, keyring: &Keyring) -> Result<Storage> {
    let (address, store, key_schema) = parts(url, keyring)?;
    if !has_log(&store)? {
        return Err(LogError::NotFound(address.shown.into()));
    }
    Storage::new(Box::new(store), key_schema.open()?.map(|keys| Arc::new(keys) as _))
}

/// Creates the ledger if there is none. Replicas that do so together agree on the secrets that were stored first.
pub(super) fn open_to_write(url: &str, keyring: &Keyring, entropy: &mut Entropy) -> Result<Storage> {
    let (_, store, key_schema) = parts(url, keyring)?;
    // The keys are checked first, so that a ledger being created is not mistaken for one that lost its log.
    let must_have = key_schema.is_in_use()?;
    if !has_log(&store)? {
        if must_have {
            return Err(LogError::Damaged("it has keys, but its log is missing".to_owned()));
        }
        let secrets = keyring.new_secrets(entropy)?;
        let wrapping = keyring.new_wrapping(entropy)?;
        store.migrate()?;
        let (key, value) = Identity::of(key_schema.create(&secrets, &wrapping, entropy)?.secrets()).row();
        store.write(&mut |tables| match tables.get(Table::Meta, key)? {
            Some(_) => Ok(()),
            None => tables.put(Table::Meta, key, &value),
        })?;
    }
    let mut keys = key_schema.open()?.ok_or(LogError::NoKeys)?;
    keyring.check_signer(keys.secrets())?;
    if keys.wrapping().is_clear() && keyring.has_master()? {
        let wrapped = rewrap(&store, &keys, keyring);
        // Another replica that is starting may have come first.
        keys = key_schema.open()?.ok_or(LogError::NoKeys)?;
        if keys.wrapping().is_clear() {
            wrapped?;
        }
    }
    store.migrate().and_then(|()| key_schema.migrate())?;
    Storage::new(Box::new(store), Some(Arc::new(keys)))
}

pub(super) fn rekey(url: &str, old: &Keyring, new: &Keyring) -> Result<()> {
    let (_, store, key_schema) = parts(url, old)?;
    let keys = key_schema.open()?.ok_or(LogError::NoKeys)?;
    new.check_signer(keys.secrets())?;
    rewrap(&store, &keys, new)
}

fn rewrap(store: &Postgres, keys: &SqlKeys, keyring: &Keyring) -> Result<()> {
    if store.any_running()? {
        return Err(LogError::Locked("replicas that must stop before its master key can change".to_owned()));
    }
    let mut entropy = Entropy::new(None)?;
    keys.rewrap(&keyring.new_wrapping(&mut entropy)?, &mut entropy)
}

/// Makes a ledger with the keys of `source`, and the rows that `fill` writes. None if another is in the way.
pub(crate) fn create_copy(
    url: &str,
    keyring: &Keyring,
    source: View,
    fill: impl FnOnce(&dyn Store) -> Result<()>,
) -> Result<Option<()>> {
    let (_, store, key_schema) = parts(url, keyring)?;
    let mut entropy = Entropy::new(None)?;
    if has_log(&store)? {
        return Ok(None);
    }
    key_schema.reserve()?;
    let keys =
        key_schema.create(source.secrets()?, &source.keys()?.wrapping().for_copy(&mut entropy)?, &mut entropy)?;
    if keys.secrets().id != *source.id {
        return Ok(None);
    }
    keys.import(source, &mut entropy)?;
    store.migrate()?;
    // An earlier copy may have been cut short.
    store.write(&mut |tables| Table::ALL.into_iter().try_for_each(|table| tables.clear(table)))?;
    fill(&store).map(Some)
}
