//! As much of redb's file format as it takes to check a page. redb's `docs/design.md` describes the format.
//!
//! The file is a Merkle tree. Its header has the checksums of two catalogs, a catalog has those of its tables' roots,
//! and a branch has those of its children.

use xxhash_rust::xxh3::xxh3_128;

use crate::{error::LogError, store::Table};

pub(super) const PAGE: u64 = 4096;
pub(super) const HEADER: usize = 320;
const REGION_PAGES: u64 = 1 << 20;
const LEAF: u8 = 1;
const BRANCH: u8 = 2;

/// Half of redb's checksum, which is enough to find damage and takes less memory.
pub(super) type Checksum = [u8; 8];

pub(super) fn checksum(bytes: &[u8]) -> Checksum {
    (xxh3_128(bytes) as u64).to_le_bytes()
}

/// The tree that a page is part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tree {
    /// The list of our tables.
    Catalog,
    Table(Table),
    /// A table that is not ours, which redb reads only to repair the file.
    Foreign(Widths),
    /// The list of redb's own tables.
    SystemCatalog,
    /// One of redb's own tables, which say what is free.
    System(Widths),
}

/// The widths of a table's keys and of its values, where they are fixed.
type Widths = (Option<u8>, Option<u8>);

impl Tree {
    /// The error for a damaged page. Whatever `reindex` can mend counts as an index.
    pub fn damage(self, offset: u64) -> LogError {
        match self {
            Self::Catalog | Self::Foreign(_) | Self::Table(Table::Meta | Table::Records | Table::Contents) => {
                bad_page(offset)
            }
            Self::Table(index) => LogError::BadIndex(index.name()),
            Self::SystemCatalog | Self::System(_) => LogError::BadIndex("free-page"),
        }
    }

    fn widths(self) -> Widths {
        if let Self::System(widths) | Self::Foreign(widths) = self { widths } else { (None, None) }
    }
}

pub(super) fn bad_page(offset: u64) -> LogError {
    LogError::Damaged(format!("the log file fails a checksum in the page at byte {offset}"))
}

/// What a page must be, according to its parent.
#[derive(Clone, Copy, Debug)]
pub(super) struct Expected {
    pub checksum: Checksum,
    pub tree: Tree,
    /// Whether it is on the way to its tree's last row.
    pub is_last: bool,
}

/// Where a page is, and what it must be.
#[derive(Clone, Copy, Debug)]
pub(super) struct PageLink {
    pub offset: u64,
    pub length: usize,
    pub expected: Expected,
}

impl PageLink {
    fn new(number: [u8; 8], expected: Expected) -> Option<Self> {
        let number = u64::from_le_bytes(number);
        let direction = number >> 59;
        let index = (number & ((REGION_PAGES - 1) >> direction)) << direction;
        let region = (number >> 20) % REGION_PAGES;
        let offset = (1 + region * REGION_PAGES + index) * PAGE;
        Some(Self { offset, length: (PAGE << direction).try_into().ok()?, expected })
    }

    /// The root whose number and checksum start `bytes`.
    fn root(bytes: &[u8], tree: Tree) -> Option<Self> {
        Self::new(field(bytes, 0)?, Expected { checksum: field(bytes, 8)?, tree, is_last: true })
    }
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

fn number(bytes: &[u8], at: usize) -> Option<usize> {
    field(bytes, at).map(|field| u32::from_le_bytes(field) as usize)
}

/// The roots of one commit.
#[derive(Clone, Copy, Debug)]
pub(super) struct Commit {
    pub tables: Option<PageLink>,
    pub system: Option<PageLink>,
}

impl Commit {
    fn parse(slot: &[u8]) -> Option<Self> {
        let (content, sum) = slot.split_last_chunk()?;
        let root = |flag: usize, at, tree| PageLink::root(&content[at..], tree).filter(|_| content[flag] != 0);
        (xxh3_128(content) == u128::from_le_bytes(*sum))
            .then(|| Self { tables: root(1, 8, Tree::Catalog), system: root(2, 40, Tree::SystemCatalog) })
    }
}

/// The start of the file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct FileHeader(pub [u8; HEADER]);

impl FileHeader {
    /// Whether its regions have the usual size. That has no checksum, and every page's place depends on it.
    pub fn has_usual_regions(&self) -> bool {
        [12, 16, 20].map(|at| number(&self.0, at)) == [PAGE, 0, REGION_PAGES].map(|usual| Some(usual as usize))
    }

    /// Whether a writer would accept a file of this length. After a crash it takes the length as it finds it.
    pub fn fits(&self, length: u64) -> bool {
        let [regions, rest] = [24, 28].map(|at| number(&self.0, at).unwrap_or(0) as u64);
        let stated = regions * REGION_PAGES + rest;
        let was_closed = self.0[9] & 2 == 0;
        length.is_multiple_of(PAGE) && (!was_closed || (rest <= REGION_PAGES && (1..length / PAGE).contains(&stated)))
    }

    /// The commit that a writer goes on from, unless that fails its checksum.
    pub fn primary(&self) -> Option<Commit> {
        self.slot(self.0[9] & 1)
    }

    /// The commit before it, or one that is being made.
    pub fn secondary(&self) -> Option<Commit> {
        self.slot(!self.0[9] & 1)
    }

    /// Whether readers are still shown the secondary commit.
    pub fn is_primary_unflushed(&self) -> bool {
        self.0[9] & 8 != 0
    }

    fn slot(&self, slot: u8) -> Option<Commit> {
        Commit::parse(&self.0[64 + 128 * usize::from(slot)..][..128])
    }
}

/// The number of rows in a leaf, or of keys in a branch.
fn count(page: &[u8]) -> Option<usize> {
    field(page, 2).map(|count| u16::from_le_bytes(count).into()).filter(|count| *count > 0)
}

/// The links in `page`, or None if it is not as expected.
pub(super) fn open(page: &[u8], expected: Expected) -> Option<Vec<PageLink>> {
    let count = count(page)?;
    let (key, value) = expected.tree.widths();
    // After a page's fixed part come the ends of whatever has no fixed width, then the keys, then the values.
    let end_of = |width: Option<u8>, start: usize, ends: usize| match width {
        Some(width) => Some(start + count * usize::from(width)),
        None => number(page, ends + 4 * (count - 1)),
    };
    let ends_size = |width: Option<u8>| if width.is_none() { 4 * count } else { 0 };
    let numbers = 8 + 16 * (count + 1);
    let end = match page[0] {
        BRANCH => end_of(key, numbers + 8 * (count + 1), numbers + 8 * (count + 1))?,
        LEAF => end_of(value, end_of(key, 4 + ends_size(key) + ends_size(value), 4)?, 4 + ends_size(key))?,
        _ => return None,
    };
    if checksum(page.get(..end)?) != expected.checksum {
        return None;
    }
    let child = |index: usize| {
        let checksum = field(page, 8 + 16 * index)?;
        let is_last = expected.is_last && index == count;
        PageLink::new(field(page, numbers + 8 * index)?, Expected { checksum, is_last, ..expected })
    };
    match (page[0], expected.tree) {
        (BRANCH, _) => (0..=count).map(child).collect(),
        (_, catalog @ (Tree::Catalog | Tree::SystemCatalog)) => {
            Some(rows(page)?.into_iter().filter_map(|(name, table)| table_root(catalog, name, table)).collect())
        }
        _ => Some(Vec::new()),
    }
}

/// The keys and values of a leaf in which neither has a fixed width, if they all lie within it.
pub(super) fn rows(page: &[u8]) -> Option<Vec<(&[u8], &[u8])>> {
    let count = count(page).filter(|_| page[0] == LEAF)?;
    let mut start = 4 + 8 * count;
    let fields = (0..2 * count).map(|index| {
        let end = number(page, 4 + 4 * index)?;
        page.get(std::mem::replace(&mut start, end)..end)
    });
    let fields: Vec<_> = fields.collect::<Option<_>>()?;
    Some(fields[..count].iter().copied().zip(fields[count..].iter().copied()).collect())
}

/// The root of the table that a catalog's row describes. None if it is empty, or has widths that none of ours or redb's has.
fn table_root(catalog: Tree, name: &[u8], table: &[u8]) -> Option<PageLink> {
    let width = |at: usize| match table.get(at)? {
        0 => Some(None),
        _ => number(table, at + 1)?.try_into().ok().map(Some),
    };
    let ours = Table::ALL.into_iter().find(|ours| ours.name().as_bytes() == name);
    let tree = match (catalog, ours, (width(42)?, width(47)?)) {
        (Tree::SystemCatalog, _, widths) => Tree::System(widths),
        (_, Some(ours), (None, None)) => Tree::Table(ours),
        (_, _, widths) => Tree::Foreign(widths),
    };
    PageLink::root(&table[10..], tree).filter(|_| table[9] != 0)
}
