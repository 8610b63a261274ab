//! Rebuilds every index from the records.

use std::{collections::BTreeMap, path::Path};

use super::backup::{put_all, records, rows};
use crate::{
    error::{LogError, Result},
    format::{
        Entropy, EventsOnly, Keyring, Storage, Tail, View,
        derive::{Content, derive},
        index, rebuild, tree,
    },
    place::{self, WriterLock, directory},
    store::{Name, ScanOrder, Store, Table, Transaction, blocking},
};

/// Throws away the indexes of the ledger in `dir`, rebuilds them from its records, and says how many it read.
///
/// It is one commit, so readers and crashes see the old indexes or the new. It takes the writer's lock, and so is for
/// a ledger that is not running; one with a broken index may well refuse to open. It also destroys any key that an
/// erasure should have.
///
/// If an index has a damaged page, the log is written afresh beside the old one and then takes its place. That needs
/// room for both.
pub async fn reindex(dir: impl AsRef<Path>) -> Result<u64, LogError> {
    reindex_with(dir, &Keyring::default()).await
}

/// As [`reindex`], with a master key that is not the environment's.
pub async fn reindex_with(dir: impl AsRef<Path>, keyring: &Keyring) -> Result<u64, LogError> {
    let dir = dir.as_ref().to_owned();
    let lock = WriterLock::take_existing(&dir, keyring).await?;
    let keyring = keyring.clone();
    blocking(false, move || {
        let _lock = lock;
        match place::open_to_read(&dir, &keyring).and_then(|storage| storage.store.check()) {
            Err(LogError::BadIndex(_)) => rewrite(&dir, &keyring),
            checked => checked.and_then(|()| rebuild(&place::open_to_write(&dir, &keyring, &mut Entropy::new(None)?)?)),
        }
    })
    .await
}

pub fn rebuild(storage: &Storage) -> Result<u64> {
    rebuild_in(&*storage.store, storage, unrecoverable_names)
}

/// redb cannot drop a table without reading its pages, so only a new file is rid of a damaged one.
fn rewrite(dir: &Path, keyring: &Keyring) -> Result<u64> {
    // The store is opened afresh for each index, since redb reads nothing more once it has met a damaged page.
    let mut names = BTreeMap::new();
    for source in [names_in_tails, unrecoverable_names] {
        let old = directory::open_to_mend(dir, keyring)?;
        names.extend(source(old.view(&*old.store.snapshot()?)));
    }
    let old = directory::open_to_mend(dir, keyring)?;
    let tables = old.store.snapshot()?;
    let view = old.view(&*tables);
    let head = view.head()?;
    let contents = view.is_upgraded()?.then(|| rows(view, Table::Contents)).into_iter().flatten();
    directory::replace_log(dir, |new| {
        put_all(new, records(view)?.chain(rows(view, Table::Meta)).chain(contents))?;
        rebuild_in(new, &old, |_| names.clone()).map(drop)
    })?;
    Ok(head)
}

/// Rebuilds the indexes in `store`, with the keys of `storage`.
fn rebuild_in(store: &dyn Store, storage: &Storage, names: impl Fn(View) -> BTreeMap<u64, Name>) -> Result<u64> {
    let secrets = storage.keys()?.secrets();
    let mut head = 0;
    let mut erased = Vec::new();
    store.write(&mut |tables| {
        let names = names(storage.view(tables));
        Table::INDEXES.into_iter().try_for_each(|index| tables.clear(index))?;
        head = storage.view(tables).head()?;
        rebuild::find_tails(storage, tables, head)?;
        tree::build(tables, head)?;
        // These are the indexes of format 2, whichever the ledger was in.
        let (key, value) = storage.identity.row();
        tables.put(Table::Meta, key, &value)?;

        let mut filler = rebuild::Filler::new(Some(secrets));
        let mut fill = |tables: &mut dyn Transaction, stream, tail| {
            let derived = derive::<EventsOnly>(storage.view(tables), stream, tail)?;
            filler.fill(tables, stream, &derived).map(|()| derived.content)
        };
        if let Some(own) = storage.view(tables).tail(0)? {
            fill(tables, 0, own)?;
        }
        let mut done = 0;
        while let Some((stream, tail)) = storage.view(tables).tails(done, ScanOrder::Ascending, 1)?.pop() {
            // The name matters only where the records cannot give it.
            let name = names.get(&stream).copied().unwrap_or_else(|| secrets.hash(b'?', &stream.to_string()));
            if fill(tables, stream, Tail { name, ..tail })? == Content::Erased {
                erased.push(stream);
            }
            done = stream;
        }
        filler.finish(tables, head)
    })?;
    storage.keys()?.destroy(&erased)?;
    Ok(head)
}

/// In a copy of the log that is older than an erasure, only the old index still has the erased id's hash.
fn unrecoverable_names(view: View) -> BTreeMap<u64, Name> {
    let named = view
        .tables
        .rows(Table::Names, &[])
        .map_while(Result::ok)
        .filter_map(|(name, stream)| Some((index::number(Table::Names, &stream).ok()?, name.try_into().ok()?)));
    named.filter(|(stream, _)| view.is_key_destroyed(*stream)).collect()
}

/// As [`unrecoverable_names`], from the other index that has them.
fn names_in_tails(view: View) -> BTreeMap<u64, Name> {
    let tails = view.all_tails().map_while(Result::ok);
    tails.filter(|(stream, _)| view.is_key_destroyed(*stream)).map(|(stream, tail)| (stream, tail.name)).collect()
}
