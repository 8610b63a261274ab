//! The hashes and proofs of RFC 6962. A subtree is named by the range of its leaves, which count from 0.

use std::ops::Range;

use sha2::{Digest, Sha256};

pub type Hash = [u8; 32];

/// The SHA-256 of these fields, one after another.
pub fn sha256(fields: &[&[u8]]) -> Hash {
    fields.iter().fold(Sha256::new(), |hasher, field| hasher.chain_update(field)).finalize().into()
}

pub fn leaf(data: &[u8]) -> Hash {
    sha256(&[&[0], data])
}

pub fn node(left: &Hash, right: &Hash) -> Hash {
    sha256(&[&[1], left, right])
}

/// Where a subtree of two or more leaves divides: after the largest power of two that leaves something over.
pub fn split(subtree: &Range<u64>) -> u64 {
    subtree.start + (1 << (subtree.end - subtree.start - 1).ilog2())
}

/// The root of the tree with these leaf hashes.
pub fn root(leaves: &[Hash]) -> Hash {
    match leaves {
        [] => sha256(&[]),
        [only] => *only,
        _ => {
            let (left, right) = leaves.split_at(split(&(0..leaves.len() as u64)) as usize);
            node(&root(left), &root(right))
        }
    }
}

/// Walks down a tree of `size` leaves towards the leaf before `end`, until `is_there`. Gives the subtree that it
/// reached, and the siblings on the way, lowest first.
fn descend(end: u64, size: u64, is_there: impl Fn(&Range<u64>) -> bool) -> (Range<u64>, Vec<Range<u64>>) {
    let mut subtree = 0..size;
    let mut siblings = Vec::new();
    while !is_there(&subtree) {
        let middle = split(&subtree);
        if end <= middle {
            siblings.push(middle..subtree.end);
            subtree.end = middle;
        } else {
            siblings.push(subtree.start..middle);
            subtree.start = middle;
        }
    }
    siblings.reverse();
    (subtree, siblings)
}

/// The subtrees whose hashes prove that the leaf at `index` is in a tree of `size` leaves, which must be more.
pub fn inclusion(index: u64, size: u64) -> Vec<Range<u64>> {
    descend(index + 1, size, |subtree| subtree.end - subtree.start == 1).1
}

/// The subtrees whose hashes prove that a tree of `new` leaves begins with the tree of `old`, which is no larger.
pub fn consistency(old: u64, new: u64) -> Vec<Range<u64>> {
    if old == 0 {
        return Vec::new();
    }
    let (shared, siblings) = descend(old, new, |subtree| subtree.end == old);
    // If the old tree is itself a subtree of the new, the verifier has its hash.
    Some(shared).filter(|shared| shared.start > 0).into_iter().chain(siblings).collect()
}

/// A tree, as far as a checkpoint tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TreeHead {
    pub size: u64,
    pub root: Hash,
}

impl TreeHead {
    pub fn includes(&self, index: u64, leaf: Hash, proof: &[Hash]) -> bool {
        if index >= self.size {
            return false;
        }
        let siblings = inclusion(index, self.size);
        let climb = |hash: Hash, (sibling, other): (&Range<u64>, &Hash)| {
            if sibling.start > index { node(&hash, other) } else { node(other, &hash) }
        };
        siblings.len() == proof.len() && siblings.iter().zip(proof).fold(leaf, climb) == self.root
    }

    pub fn extends(&self, old: &Self, proof: &[Hash]) -> bool {
        if old.size > self.size {
            return false;
        }
        let subtrees = consistency(old.size, self.size);
        let mut before = old.root;
        let mut after = old.root;
        for (subtree, hash) in subtrees.iter().zip(proof) {
            if subtree.end == old.size {
                before = *hash;
                after = *hash;
            } else if subtree.end < old.size {
                before = node(hash, &before);
                after = node(hash, &after);
            } else {
                after = node(&after, hash);
            }
        }
        let fits = if old.size == 0 { old.root == root(&[]) } else { before == old.root && after == self.root };
        fits && subtrees.len() == proof.len()
    }
}

/// A tree that grows leaf by leaf, and keeps only the roots of its largest complete subtrees.
#[derive(Default)]
pub struct Frontier {
    size: u64,
    peaks: Vec<Hash>,
}

impl Frontier {
    /// Adds a leaf hash, and gives each larger subtree that it completes to `completed`.
    pub fn push(&mut self, mut hash: Hash, mut completed: impl FnMut(Range<u64>, &Hash)) {
        self.size += 1;
        let kept = self.peaks.len() - self.size.trailing_zeros() as usize;
        for (height, left) in (1..).zip(self.peaks.drain(kept..).rev()) {
            hash = node(&left, &hash);
            completed(self.size - (1 << height)..self.size, &hash);
        }
        self.peaks.push(hash);
    }

    pub fn root(&self) -> Hash {
        self.peaks.iter().copied().rev().reduce(|right, left| node(&left, &right)).unwrap_or_else(|| root(&[]))
    }
}
