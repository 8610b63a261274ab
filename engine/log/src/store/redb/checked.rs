//! Checks each page as redb reads it from the file, which redb does not do itself.
//!
//! redb comes to every page through its parent, so by then the page's checksum has passed through here.

use std::{collections::BTreeMap, io, ops::Bound, sync::Mutex};

use redb::{BackendError, StorageBackend};

use super::{
    guard::Guard,
    pages::{self, Checksum, Expected, FileHeader, PAGE, PageLink, Tree},
};
use crate::{
    error::LogError,
    store::{Table, locked},
};

type Result<T, E = BackendError> = std::result::Result<T, E>;

/// In redb's documented locking protocol, the byte by which a writer says that the last commit can be read.
///
/// How redb asks about it is no part of its API, which is why the manifest names one exact version.
pub(super) const CONSISTENT: Bound<u64> = Bound::Included((1 << 62) + 4);

/// How many neighbouring pages share an allocation in [`Known`].
const RUN: u64 = 64;

#[derive(Clone, Copy, Debug)]
enum PageState {
    None,
    FromParent(Expected),
    /// The checksum of all that this process last wrote there. Such a page may be in no commit yet.
    Written(Checksum),
}

/// What is known of the pages near those that were read, in 12 bytes for each.
#[derive(Debug, Default)]
struct Known(BTreeMap<u64, Box<[PageState; RUN as usize]>>);

impl Known {
    fn at(&mut self, offset: u64) -> &mut PageState {
        let page = offset / PAGE;
        let run = self.0.entry(page / RUN).or_insert_with(|| Box::new([PageState::None; RUN as usize]));
        &mut run[(page % RUN) as usize]
    }

    fn learn(&mut self, links: impl IntoIterator<Item = PageLink>) {
        for link in links {
            let known = self.at(link.offset);
            if !matches!(known, PageState::Written(_)) {
                *known = PageState::FromParent(link.expected);
            }
        }
    }
}

/// Which damaged leaves of the records are still read.
///
/// After a read fails, redb fails all others. But every record has a hash of its own and a missing one is an error, so a
/// damaged leaf of them need only cost the conversations whose records it spoils.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Salvage {
    /// All but the last leaf, which says where the log ends, and which a writer would copy under a new checksum.
    AllButLast,
    /// Every leaf, in order to find the first bad record.
    All,
}

#[derive(Debug)]
pub(super) struct Checked<File> {
    file: File,
    known: Mutex<Known>,
    salvage: Salvage,
    guard: Guard,
    is_reader: bool,
}

impl<File> Checked<File> {
    /// `guard` is told of any damage.
    pub fn new(file: File, salvage: Salvage, guard: &Guard) -> Self {
        Self { file, known: Mutex::default(), salvage, guard: guard.clone(), is_reader: false }
    }

    /// For reading a file whose writer may have crashed.
    ///
    /// redb refuses to read such a file until a writer has repaired it, yet lets a reader that was there before the
    /// crash go on. Every commit of ours has two phases, so the last is always whole, and the later reader is as safe as
    /// the earlier. This tells redb so. Every other lock is real, so a writer that starts meanwhile neither waits for
    /// the reader nor reuses its pages.
    pub fn for_reader(self) -> Self {
        Self { is_reader: true, ..self }
    }

    fn writable(&self) -> Result<&File> {
        if self.is_reader { Err(BackendError::Unsupported) } else { Ok(&self.file) }
    }

    fn check_header(&self, header: FileHeader) -> Result<(), LogError> {
        let commits = [header.secondary(), header.primary()].into_iter().flatten();
        locked(&self.known).learn(commits.flat_map(|commit| [commit.tables, commit.system]).flatten());
        if header.has_usual_regions() { Ok(()) } else { Err(pages::bad_page(0)) }
    }

    fn check_page(&self, offset: u64, page: &[u8]) -> Result<(), LogError> {
        let known = *locked(&self.known).at(offset);
        let expected = match known {
            PageState::FromParent(expected) => expected,
            PageState::Written(checksum) if checksum == pages::checksum(page) => return Ok(()),
            PageState::Written(_) | PageState::None => return Err(pages::bad_page(offset)),
        };
        match pages::open(page, expected) {
            Some(links) => locked(&self.known).learn(links),
            None if self.can_salvage(page, expected) => {}
            None => return Err(expected.tree.damage(offset)),
        }
        Ok(())
    }

    fn can_salvage(&self, page: &[u8], expected: Expected) -> bool {
        matches!(expected.tree, Tree::Table(Table::Records | Table::Contents))
            && (self.salvage == Salvage::All || !expected.is_last)
            && pages::rows(page).is_some()
    }
}

impl<File: StorageBackend> StorageBackend for Checked<File> {
    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.file.read(offset, out)?;
        let checked = match offset {
            // A shorter read is for the magic number.
            0 => out.first_chunk().map_or(Ok(()), |header| self.check_header(FileHeader(*header))),
            _ => self.check_page(offset, out),
        };
        checked.map_err(|damage| {
            self.guard.report(damage);
            io::Error::other("a page is damaged").into()
        })
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        let written = PageState::Written(pages::checksum(data));
        *locked(&self.known).at(offset) = written;
        self.writable()?.write(offset, data)
    }

    fn len(&self) -> Result<u64> {
        self.file.len()
    }

    fn set_len(&self, len: u64) -> Result<()> {
        self.writable()?.set_len(len)
    }

    fn sync_data(&self) -> Result<()> {
        self.writable()?.sync_data()
    }

    fn close(&self) -> Result<()> {
        self.file.close()
    }

    fn query_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool> {
        Ok(self.is_reader && (start, end) == (CONSISTENT, CONSISTENT) || self.file.query_lock_range(start, end)?)
    }

    fn try_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool> {
        self.file.try_lock_range(start, end)
    }

    fn try_lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool> {
        self.file.try_lock_shared_range(start, end)
    }

    fn lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<()> {
        self.file.lock_range(start, end)
    }

    fn lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<()> {
        self.file.lock_shared_range(start, end)
    }

    fn unlock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<()> {
        self.file.unlock_range(start, end)
    }
}
