//! Proofs that one checkpoint's log begins with another's.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{AuditError, Checkpoint, checkpoint::bad_tree, hex_bytes::Hex};
use crate::{
    format::{merkle, tree::Tree},
    read::Reader,
};

const FORMAT: &str = "a2a-ledger consistency 2";

/// An RFC 6962 proof that a later checkpoint's log begins with exactly the records of an earlier one's.
///
/// It holds no content, and prints and parses as one line of JSON. [`Self::check`] needs no ledger.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Consistency {
    /// `a2a-ledger consistency 2`.
    format: String,
    /// The position of the earlier checkpoint.
    from: u64,
    /// The position of the later one.
    to: u64,
    /// SHA-256 hashes, in hexadecimal.
    #[cfg_attr(feature = "schema", schemars(with = "Vec<String>"))]
    proof: Vec<Hex<32>>,
}

impl Reader {
    /// Proves that two of this ledger's checkpoints, given in either order, are of one history.
    pub fn consistency(&self, one: &Checkpoint, other: &Checkpoint) -> Result<Consistency, AuditError> {
        let [from, to] = in_order(one, other)?.map(|tree| tree.size);
        self.view(|view| {
            one.check_start_of(view, &self.0.identity)?;
            other.check_start_of(view, &self.0.identity)?;
            let proof = Tree::of(view.tables).proof(merkle::consistency(from, to))?;
            let proof =
                Consistency { format: FORMAT.to_owned(), from, to, proof: proof.into_iter().map(Hex).collect() };
            proof.check(one, other).map_err(|_| bad_tree()).map(|()| proof)
        })
    }
}

fn in_order(one: &Checkpoint, other: &Checkpoint) -> Result<[merkle::TreeHead; 2], AuditError> {
    let mut trees = [one.tree()?, other.tree()?];
    trees.sort_by_key(|tree| tree.size);
    Ok(trees)
}

impl Consistency {
    /// Fails unless this proves that the two checkpoints, given in either order, are of one history of one ledger.
    pub fn check(&self, one: &Checkpoint, other: &Checkpoint) -> Result<(), AuditError> {
        let [old, new] = in_order(one, other)?;
        if one.ledger() != other.ledger() {
            return Err(AuditError::BadCheckpoint("was made for another ledger"));
        }
        if self.format != FORMAT {
            return Err(AuditError::BadProof("is in a format that this release does not know"));
        }
        if [self.from, self.to] != [old.size, new.size] {
            return Err(AuditError::BadProof("is for other checkpoints"));
        }
        if new.extends(&old, &Vec::from_iter(self.proof.iter().map(|hash| hash.0))) {
            Ok(())
        } else {
            Err(AuditError::BadProof("does not lead from the one checkpoint to the other"))
        }
    }
}

impl fmt::Display for Consistency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl FromStr for Consistency {
    type Err = AuditError;
    fn from_str(text: &str) -> Result<Self, AuditError> {
        serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|_| AuditError::BadProof("is not in the form of one"))
    }
}
