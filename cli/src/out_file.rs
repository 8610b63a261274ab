//! Files that a command is asked to write.

use std::{
    fs::{self, File},
    io,
    path::Path,
};

use crate::{
    context::Context,
    error::{Error, Result},
};

/// Writes a file that only its owner can read. If `fill` fails, whatever was at `path` stays as it was.
pub fn write<T>(path: &Path, cx: &Context, fill: impl FnOnce(&mut File) -> Result<T>) -> Result<T> {
    if path == Path::new("-") {
        return Err(Error::usage("usage", "--out takes a file, and not - for stdout").hint("Give a file's name."));
    }
    let failed = |error: io::Error| Error::io(format!("write {}", path.display()), &error);
    let absolute = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(failed)?;
    let parent = fs::canonicalize(absolute.parent().unwrap_or(&absolute)).map_err(failed);
    let ledger = fs::canonicalize(cx.ledger_dir());
    if parent.as_ref().is_ok_and(|parent| ledger.is_ok_and(|ledger| *parent == ledger)) && path.exists() {
        return Err(Error::usage("usage", format!("{} is in the ledger's directory", path.display()))
            .hint("Nothing there is overwritten. Choose another place."));
    }
    // A pipe, a device or a link is written through, not replaced.
    if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        return fill(&mut File::create(path).map_err(failed)?);
    }
    let mut draft = tempfile::NamedTempFile::new_in(parent?).map_err(failed)?;
    let filled = fill(draft.as_file_mut())?;
    draft.as_file().sync_all().and_then(|()| Ok(draft.persist(path)?)).map_err(failed)?;
    Ok(filled)
}
