//! Checks a whole ledger: once in the order of the log, then conversation by conversation.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::Serialize;

use super::{
    AuditError, Checkpoint, PublicKey,
    hex_bytes::Hex,
    rollups::{ExpectedCounters, check_id_filter},
};
use crate::{
    error::{LogError, Result},
    format::{
        Entry, Hash, View,
        derive::{Content, derive},
        index,
        merkle::{Frontier, TreeHead},
        tree, unless_erased,
    },
    read::Reader,
    store::{Hint, Table},
};

/// What a verification covered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Verified {
    /// How many records the log has.
    pub records: u64,
    /// How many conversations it has, apart from the erased.
    pub conversations: u64,
    /// How many were erased.
    pub erased: u64,
    /// Whether the keys were there, so that every body was unsealed and every index row compared with it.
    pub unsealed: bool,
    /// The position of the latest checkpoint that the log was held against.
    pub checkpoint: Option<u64>,
    /// The key that the ledger signs with.
    pub public_key: PublicKey,
    /// The root of the log's tree.
    #[cfg_attr(feature = "schema", schemars(with = "String"))]
    hash: Hex<32>,
}

/// A verification that is being set up.
#[must_use]
pub struct Verification<'a> {
    reader: &'a Reader,
    checkpoints: Vec<Checkpoint>,
    signer: Option<PublicKey>,
    progress: Box<dyn FnMut(u64, u64) + 'a>,
}

impl fmt::Debug for Verification<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verification").field("checkpoints", &self.checkpoints).finish_non_exhaustive()
    }
}

impl Reader {
    /// Checks every record and index, in memory that is bounded by the largest conversation.
    ///
    /// It fails at the first bad record. With no checkpoint it finds damage, not forgery: see [`Self::verification`].
    pub fn verify(&self) -> Result<Verified, AuditError> {
        self.verification().run()
    }

    /// Sets up a verification with checkpoints, a pinned key or progress reports.
    pub fn verification(&self) -> Verification<'_> {
        Verification { reader: self, checkpoints: Vec::new(), signer: None, progress: Box::new(|_, _| {}) }
    }
}

impl<'a> Verification<'a> {
    /// The log must begin with exactly the records that this checkpoint signed. It can be given more than once.
    pub fn against(mut self, checkpoint: Checkpoint) -> Self {
        self.checkpoints.push(checkpoint);
        self
    }

    /// The ledger, and each checkpoint, must have this signing key.
    pub fn signer(self, key: PublicKey) -> Self {
        Self { signer: Some(key), ..self }
    }

    /// Calls `report` with the work done and the work in all, very often.
    pub fn progress(self, report: impl FnMut(u64, u64) + 'a) -> Self {
        Self { progress: Box::new(report), ..self }
    }

    /// Runs the verification, and says what it covered.
    pub fn run(mut self) -> Result<Verified, AuditError> {
        let public_key = self.check_signers()?;
        let pages = self.reader.storage().store.check();
        self.reader.view(|view| {
            let records = view.head()?;
            let unsealed = view.keys.is_some();
            let checkpoint = self.checkpoints.iter().map(Checkpoint::position).max();
            let verified = self.walk_log(view, records).and_then(|(hash, is_tree_indexed)| {
                pages?;
                let (conversations, erased) = self.walk_streams(view, records)?;
                if !is_tree_indexed {
                    return Err(LogError::BadIndex(Table::Tree.name()).into());
                }
                Ok(Verified { records, conversations, erased, unsealed, checkpoint, public_key, hash: Hex(hash) })
            });
            if verified.is_err() {
                // The first bad record, if there is one, is the cause, and so is the more useful error.
                (1..=records).try_for_each(|position| view.next_frame(position).map(drop))?;
            }
            verified
        })
    }

    /// Verifies, and signs a checkpoint of what was verified.
    pub fn sign(self) -> Result<Checkpoint, AuditError> {
        let reader = self.reader;
        reader.secrets()?;
        let verified = self.run()?;
        Ok(Checkpoint::sign(reader, TreeHead { size: verified.records, root: verified.hash.0 })?)
    }

    /// Checks only the signer, and that the log [extends](Reader::extends) each checkpoint, and then signs a new one.
    /// It takes no longer on a larger log.
    pub fn sign_unverified(self) -> Result<Checkpoint, AuditError> {
        self.check_signers()?;
        self.checkpoints.iter().try_for_each(|earlier| self.reader.extends(earlier))?;
        self.reader.checkpoint()
    }

    /// Gives the ledger's key.
    fn check_signers(&self) -> Result<PublicKey, AuditError> {
        let identity = self.reader.0.identity;
        let public_key = PublicKey::new(identity.public_key);
        for key in self.checkpoints.iter().map(Checkpoint::signer).chain([public_key]) {
            key.must_be(self.signer)?;
        }
        self.checkpoints.iter().try_for_each(|checkpoint| checkpoint.must_be_of(&identity)).map(|()| public_key)
    }

    /// Gives the root of the tree, and whether its index matches. That each link is right is for
    /// [`Self::walk_streams`] to check.
    fn walk_log(&mut self, view: View, head: u64) -> Result<(Hash, bool), AuditError> {
        let mut frontier = Frontier::default();
        let mut links = blake3::Hasher::new();
        let mut stored = view.tables.rows(Table::Tree, &[]);
        let mut completed = Vec::new();
        let mut is_indexed = true;
        for position in 0..=head {
            if position > 0 {
                view.tables.expect(Hint::Stretch(position))?;
                let frame = view.frame(position)?;
                links.update(&frame.link);
                frontier.push(frame.header.leaf(&frame.link), |subtree, hash| {
                    completed.extend(tree::key(&subtree).map(|key| (key, hash.to_vec())));
                });
                for row in completed.drain(..) {
                    is_indexed &= stored.next().transpose()? == Some(row);
                }
                (self.progress)(position, head.saturating_mul(2));
            }
            for checkpoint in self.checkpoints.iter().filter(|checkpoint| checkpoint.position() == position) {
                let hash = if checkpoint.note().is_some() { frontier.root() } else { links.finalize().into() };
                if hash != *checkpoint.hash() {
                    return Err(AuditError::Rewritten(position));
                }
            }
        }
        if view.tables.count(Table::Records)? != head {
            return Err(LogError::Damaged("the log has rows that are not records".to_owned()).into());
        }
        match self.checkpoints.iter().map(Checkpoint::position).max() {
            Some(checkpoint) if checkpoint > head => Err(AuditError::Cut { head, checkpoint }),
            _ => Ok((frontier.root(), is_indexed && stored.next().is_none())),
        }
    }

    /// Compares the indexes with each stream's records, and counts the conversations that are whole and erased.
    fn walk_streams(&mut self, view: View, head: u64) -> Result<(u64, u64), AuditError> {
        let mut whole = 0;
        let mut erased = 0;
        let mut chained = 0;
        let mut expected = BTreeMap::<Table, u64>::new();
        let mut unreadable = BTreeSet::new();
        let mut counters = ExpectedCounters::default();
        for tail in view.all_tails() {
            let (stream, tail) = tail?;
            if tail.position > head {
                return Err(LogError::record(head + 1, "is missing").into());
            }
            let derived = derive::<Entry>(view, stream, tail)?;
            if derived.tail != tail {
                return Err(LogError::BadIndex(Table::Streams.name()).into());
            }
            for ((table, key), value) in derived.rows {
                if view.tables.get(table, &key)? != Some(value) {
                    return Err(LogError::BadIndex(table.name()).into());
                }
                *expected.entry(table).or_default() += 1;
            }
            view.keys.inspect(|keys| counters.add(keys.secrets(), &derived.shift));
            match derived.content {
                Content::Erased if is_key_kept(view, stream, tail.position, head)? => {
                    return Err(AuditError::KeyKept(stream));
                }
                Content::Erased => erased += 1,
                Content::ErasedSince => erased += u64::from(unreadable.insert(stream)),
                Content::Readable | Content::Sealed | Content::Own => whole += u64::from(stream > 0),
            }
            chained += tail.seq;
            (self.progress)(head + chained, head * 2);
        }
        // Each chain is sound and no two share a record, so any shortfall is a record that no tail leads to.
        if chained != head {
            return Err(LogError::BadIndex(Table::Streams.name()).into());
        }
        check_no_other_rows(view, &expected, &unreadable)?;
        check_id_filter(view, head)?;
        if view.keys.is_some() && unreadable.is_empty() {
            counters.check(view)?;
        }
        Ok((whole, erased))
    }
}

/// An erasure among the log's very last records may be just about to destroy its key, or have been cut short by a
/// crash, after which the next writer destroys it. Any other erased conversation must have no key.
fn is_key_kept(view: View, stream: u64, position: u64, head: u64) -> Result<bool> {
    let Some(keys) = view.keys else { return Ok(false) };
    let kept = unless_erased(keys.key(stream))?.is_some();
    Ok(kept && !view.last_erasures(head)?.iter().any(|frame| frame.header.position == position))
}

fn check_no_other_rows(view: View, expected: &BTreeMap<Table, u64>, unreadable: &BTreeSet<u64>) -> Result<()> {
    for table in Table::INDEXES {
        let mut rows = view.tables.count(table)?;
        match table {
            Table::Streams | Table::Tree | Table::Rollups => continue,
            Table::Subjects | Table::Ids | Table::Hosted | Table::Lists | Table::Notes if view.keys.is_none() => {
                continue;
            }
            Table::Subjects | Table::Ids | Table::Hosted | Table::Lists if !unreadable.is_empty() => {
                for row in view.tables.rows(table, &[]) {
                    rows = rows.saturating_sub(unreadable.contains(&index::number(table, &row?.0)?).into());
                }
            }
            _ => {}
        }
        if rows != expected.get(&table).copied().unwrap_or(0) {
            return Err(LogError::BadIndex(table.name()));
        }
    }
    Ok(())
}
