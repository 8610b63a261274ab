//! Named readers' positions: a small file each, since a reader cannot write to the database beside its writer.

use std::{
    fs,
    io::{self, Write},
    path::Path,
    sync::atomic::{AtomicU64, Ordering},
};

use crate::store::disk::{private_directory, private_file, sync_directory, unless_missing};

const DIRECTORY: &str = "readers";

pub(super) fn load(log: &Path, key: &str) -> io::Result<Option<Vec<u8>>> {
    unless_missing(fs::read(log.with_file_name(DIRECTORY).join(key)))
}

pub(super) fn keys(log: &Path) -> io::Result<Vec<String>> {
    let entries = unless_missing(fs::read_dir(log.with_file_name(DIRECTORY)))?;
    let entries = entries.into_iter().flatten().collect::<io::Result<Vec<_>>>()?;
    let names = entries.iter().filter_map(|entry| entry.file_name().into_string().ok());
    // A name with a dot is a temporary file.
    Ok(names.filter(|name| !name.contains('.')).collect())
}

pub(super) fn save(log: &Path, key: &str, value: Option<&[u8]>) -> io::Result<()> {
    static DRAFTS: AtomicU64 = AtomicU64::new(0);
    let dir = log.with_file_name(DIRECTORY);
    match value {
        None => fs::remove_file(dir.join(key))?,
        Some(value) => {
            private_directory(&dir)?;
            let draft = dir.join(format!("{key}.{}.{}", std::process::id(), DRAFTS.fetch_add(1, Ordering::Relaxed)));
            let mut file = private_file().create(true).truncate(true).open(&draft)?;
            let saved = file.write_all(value).and_then(|()| file.sync_data());
            saved.and_then(|()| fs::rename(&draft, dir.join(key))).inspect_err(|_| drop(fs::remove_file(&draft)))?;
        }
    }
    sync_directory(&dir)
}
