//! The log as a Merkle tree, in which the record at position `n` is leaf `n - 1`.
//!
//! [`Table::Tree`] has each complete subtree of a block or more. Anything smaller is hashed from the records, so only
//! one record in each block costs a write, and a root costs one block of reads however long the log is.
//!
//! A row's key is the position of the subtree's last record and then its height (1 byte). Its value is the hash. Since
//! an ordinary commit neither reads nor writes the tree, replicas share no row but the lock.

use std::{collections::HashMap, ops::Range};

use super::{
    frame::LEAF,
    merkle::{self, Hash},
};
use crate::{
    error::{LogError, Result},
    store::{Snapshot, Table, Transaction},
};

/// How many leaves the smallest stored subtree has.
pub const BLOCK: u64 = if cfg!(test) { 2 } else { 256 };

/// The key of a subtree's row, if it has one. Rows sort in the order in which they are written.
pub fn key(subtree: &Range<u64>) -> Option<Vec<u8>> {
    let size = subtree.end - subtree.start;
    (size >= BLOCK && size.is_power_of_two()).then(|| [&subtree.end.to_be_bytes()[..], &[size.ilog2() as u8]].concat())
}

/// Stores the subtrees that the record at `position` completes.
pub fn grow(tables: &mut dyn Transaction, position: u64) -> Result<()> {
    if !position.is_multiple_of(BLOCK) {
        return Ok(());
    }
    let mut hash = merkle::root(&leaves(tables, position - BLOCK..position)?);
    for height in BLOCK.ilog2()..=position.trailing_zeros() {
        let start = position - (1 << height);
        if height > BLOCK.ilog2() {
            hash = merkle::node(&Tree::of(tables).hash(start..start + (1 << (height - 1)))?, &hash);
        }
        key(&(start..position)).map_or(Ok(()), |key| tables.put(Table::Tree, &key, &hash))?;
    }
    Ok(())
}

/// Stores the whole tree of a log that ends at `head`.
pub fn build(tables: &mut dyn Transaction, head: u64) -> Result<()> {
    (1..=head / BLOCK).try_for_each(|block| grow(tables, block * BLOCK))
}

/// The bytes are taken as they are, since one damaged record must not stop the writer. `verify` finds it.
fn leaves(tables: &dyn Snapshot, leaves: Range<u64>) -> Result<Vec<Hash>> {
    let starts = tables.record_starts(leaves.start + 1..leaves.end + 1, LEAF)?;
    Ok(starts.iter().map(|start| merkle::leaf(start)).collect())
}

/// Reads the hashes of subtrees. Proofs for one tree share most of theirs, so it remembers them.
pub struct Tree<'a> {
    tables: &'a dyn Snapshot,
    known: HashMap<Range<u64>, Hash>,
    /// The first leaf of the block that was read last, and its leaves.
    block: Option<(u64, Vec<Hash>)>,
}

impl<'a> Tree<'a> {
    pub fn of(tables: &'a dyn Snapshot) -> Self {
        Self { tables, known: HashMap::new(), block: None }
    }

    /// The hash of a subtree of the log's tree, or of an earlier one.
    pub fn hash(&mut self, subtree: Range<u64>) -> Result<Hash> {
        if let Some(hash) = self.known.get(&subtree) {
            return Ok(*hash);
        }
        let hash = if let Some(key) = key(&subtree) {
            let stored = self.tables.get(Table::Tree, &key)?.and_then(|hash| hash.try_into().ok());
            stored.ok_or(LogError::BadIndex(Table::Tree.name()))?
        } else if subtree.end - subtree.start < BLOCK {
            let first = subtree.start - subtree.start % BLOCK;
            let (_, leaves) = match &mut self.block {
                Some(block) if block.0 == first => block,
                other => other.insert((first, leaves(self.tables, first..first + BLOCK)?)),
            };
            merkle::root(&leaves[(subtree.start - first) as usize..(subtree.end - first) as usize])
        } else {
            let middle = merkle::split(&subtree);
            merkle::node(&self.hash(subtree.start..middle)?, &self.hash(middle..subtree.end)?)
        };
        self.known.insert(subtree, hash);
        Ok(hash)
    }

    pub fn proof(&mut self, subtrees: Vec<Range<u64>>) -> Result<Vec<Hash>> {
        subtrees.into_iter().map(|subtree| self.hash(subtree)).collect()
    }
}
