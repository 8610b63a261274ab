//! Checks every page of the last commit. redb's own check, in a reader, leaves out the pages that only a writer reads.

use redb::{BackendError, StorageBackend, StorageError};

use super::{
    guard::translate,
    pages::{self, FileHeader, HEADER, PageLink, Tree},
};
use crate::error::{LogError, Result};

/// Fails at the first damaged page. The caller holds a snapshot, so that no writer reuses the pages of our tables.
pub(super) fn check(file: &dyn StorageBackend) -> Result<()> {
    let mut header = read_header(file)?;
    let primary = |header: FileHeader| header.primary().ok_or_else(|| pages::bad_page(0));
    walk(file, primary(header)?.tables, |_, _| {})?;
    if header.is_primary_unflushed() {
        walk(file, header.secondary().and_then(|commit| commit.tables), |_, _| {})?;
    }
    // No snapshot holds redb's own pages, so a failure there counts only if no commit came meanwhile.
    loop {
        let checked = check_free_space(file, header, primary(header)?.system);
        let before = std::mem::replace(&mut header, read_header(file)?);
        if checked.is_ok() || header == before {
            return checked;
        }
    }
}

fn check_free_space(file: &dyn StorageBackend, header: FileHeader, system: Option<PageLink>) -> Result<()> {
    walk(file, system, |_, _| {})?;
    if header.fits(file.len().map_err(failed)?) { Ok(()) } else { Err(Tree::SystemCatalog.damage(0)) }
}

/// Checks the page at `root` and all those beneath it, and shows each to `visit`.
pub(super) fn walk(
    file: &dyn StorageBackend,
    root: Option<PageLink>,
    mut visit: impl FnMut(PageLink, &[u8]),
) -> Result<()> {
    let mut waiting = Vec::from_iter(root);
    while let Some(link) = waiting.pop() {
        let mut page = vec![0; link.length];
        file.read(link.offset, &mut page).map_err(failed)?;
        let links = pages::open(&page, link.expected).ok_or_else(|| link.expected.tree.damage(link.offset))?;
        visit(link, &page);
        waiting.extend(links.into_iter().rev());
    }
    Ok(())
}

/// A read can overlap a writer's write, so the header is believed only when it is seen twice.
pub(super) fn read_header(file: &dyn StorageBackend) -> Result<FileHeader> {
    let mut seen = None;
    loop {
        let mut header = FileHeader([0; HEADER]);
        file.read(0, &mut header.0).map_err(failed)?;
        if seen.replace(header) == Some(header) {
            return Ok(header);
        }
    }
}

fn failed(error: BackendError) -> LogError {
    translate(StorageError::from(error).into())
}
