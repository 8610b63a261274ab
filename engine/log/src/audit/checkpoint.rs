//! Signed statements of what a log held, and the key that signs them.

use std::{fmt, str::FromStr, time::SystemTime};

use ed25519_dalek::{Signature, VerifyingKey};
use projections::Timestamp;
use serde::{Deserialize, Serialize};

use super::{AuditError, hex_bytes::Hex, note};
use crate::{
    error::LogError,
    format::{
        Hash, Identity, View,
        merkle::TreeHead,
        tree::{self, Tree},
    },
    read::Reader,
    store::{Hint, Table},
};

const FORMAT: &str = "a2a-ledger checkpoint 2";
/// It has no note, and its hash is the BLAKE3 of the records' links.
const FORMAT_1: &str = "a2a-ledger checkpoint 1";

/// The Ed25519 key by which a ledger's checkpoints and bundles are checked. It prints and parses as hexadecimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(with = "String", description = "An Ed25519 public key, in hexadecimal.")
)]
pub struct PublicKey(Hex<32>);

impl PublicKey {
    pub(super) fn new(bytes: [u8; 32]) -> Self {
        Self(Hex(bytes))
    }

    pub(super) fn bytes(self) -> [u8; 32] {
        self.0.0
    }

    pub(super) fn has_signed(self, message: &[u8], signature: &Hex<64>) -> bool {
        let signature = Signature::from_bytes(&signature.0);
        VerifyingKey::from_bytes(&self.0.0).is_ok_and(|key| key.verify_strict(message, &signature).is_ok())
    }

    pub(super) fn must_be(self, pinned: Option<Self>) -> Result<(), AuditError> {
        if pinned.is_none_or(|pinned| pinned == self) { Ok(()) } else { Err(AuditError::WrongSigner(self)) }
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for PublicKey {
    type Err = AuditError;
    fn from_str(text: &str) -> Result<Self, AuditError> {
        hex::FromHex::from_hex(text.trim()).map(Self::new).map_err(|_| AuditError::BadPublicKey)
    }
}

/// A ledger's signed statement about all its records up to a position. It holds no content.
///
/// It prints as one line of JSON. Parsing that checks its signatures.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "SignedFields")]
#[cfg_attr(
    feature = "schema",
    derive(schemars::JsonSchema),
    schemars(with = "SignedFields", description = "A signed statement of what the log held.")
)]
pub struct Checkpoint(SignedFields);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "Checkpoint"))]
#[serde(deny_unknown_fields)]
struct SignedFields {
    /// The kind of checkpoint, and its version.
    format: String,
    /// The ledger's id.
    #[cfg_attr(feature = "schema", schemars(with = "String"))]
    ledger: Hex<16>,
    /// How many records it covers.
    position: u64,
    /// The hash of those records.
    #[cfg_attr(feature = "schema", schemars(with = "String"))]
    hash: Hex<32>,
    /// When it was signed.
    time: Timestamp,
    /// Who signed it.
    public_key: PublicKey,
    /// Over the first five fields.
    #[cfg_attr(feature = "schema", schemars(with = "String"))]
    signature: Hex<64>,
    /// The same position and hash as a C2SP signed note.
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    /// The public key in the form that verifies the note.
    #[serde(skip_serializing_if = "Option::is_none")]
    verifier_key: Option<String>,
}

impl SignedFields {
    /// What is signed. It is text so that other tools can check it.
    fn statement(&self) -> String {
        let Self { format, ledger, position, hash, time, .. } = self;
        format!("{format}\n{ledger}\n{position}\n{hash}\n{time}\n")
    }
}

impl Reader {
    /// Signs a checkpoint of the log as it is now, to be kept where the ledger's operator cannot change it.
    ///
    /// It reads only the last few records, so it takes no longer on a larger log. [`Verification::sign`] verifies the
    /// whole ledger first.
    ///
    /// [`Verification::sign`]: super::Verification::sign
    pub fn checkpoint(&self) -> Result<Checkpoint, AuditError> {
        let tree = self.view(|view| {
            let size = view.head()?;
            // These leaves come from the records, so damage there would be signed.
            (size - size % tree::BLOCK + 1..=size).try_for_each(|position| view.next_frame(position).map(drop))?;
            Ok::<_, LogError>(TreeHead { size, root: Tree::of(view.tables).hash(0..size)? })
        })?;
        Ok(Checkpoint::sign(self, tree)?)
    }

    /// Fails unless the log's tree begins with the checkpoint's, as after the log was put back to an older copy.
    ///
    /// It takes no longer on a larger log, since it trusts the tree's index. [`Self::verification`] trusts nothing.
    pub fn extends(&self, checkpoint: &Checkpoint) -> Result<(), AuditError> {
        self.view(|view| checkpoint.check_start_of(view, &self.0.identity))
    }

    pub(super) fn sign(&self, message: &str) -> Result<Hex<64>, LogError> {
        self.storage().keys()?.sign(message.as_bytes()).map(Hex)
    }
}

/// The error for a proof that the stored tree gave, and that does not hold.
pub(super) fn bad_tree() -> AuditError {
    LogError::BadIndex(Table::Tree.name()).into()
}

impl Checkpoint {
    pub(super) fn sign(reader: &Reader, tree: TreeHead) -> Result<Self, LogError> {
        let ledger = &reader.0.identity;
        let mut fields = SignedFields {
            format: FORMAT.to_owned(),
            ledger: Hex(ledger.id),
            position: tree.size,
            hash: Hex(tree.root),
            time: SystemTime::now().into(),
            public_key: PublicKey::new(ledger.public_key),
            signature: Hex([0; 64]),
            note: Some(note::signed(ledger, tree, &reader.sign(&note::text(ledger, tree))?.0)),
            verifier_key: Some(note::verifier_key(ledger)),
        };
        fields.signature = reader.sign(&fields.statement())?;
        Ok(Self(fields))
    }

    /// The position of the last record that it covers.
    pub fn position(&self) -> u64 {
        self.0.position
    }

    /// When it was made, by its maker's clock.
    pub fn time(&self) -> Timestamp {
        self.0.time
    }

    /// The key that signed it.
    pub fn signer(&self) -> PublicKey {
        self.0.public_key
    }

    /// The same statement as a [C2SP checkpoint](https://c2sp.org/tlog-checkpoint) in a signed note, which the tools
    /// of transparency logs read. A checkpoint of format 1 has none.
    pub fn note(&self) -> Option<&str> {
        self.0.note.as_deref()
    }

    pub(super) fn hash(&self) -> &Hash {
        &self.0.hash.0
    }

    pub(super) fn ledger(&self) -> Identity {
        Identity { id: self.0.ledger.0, public_key: self.signer().bytes() }
    }

    pub(super) fn tree(&self) -> Result<TreeHead, AuditError> {
        let tree = self.note().map(|_| TreeHead { size: self.position(), root: *self.hash() });
        tree.ok_or(AuditError::BadCheckpoint("is of format 1, which has no tree to prove anything against"))
    }

    pub(super) fn must_be_of(&self, ledger: &Identity) -> Result<(), AuditError> {
        if self.ledger() == *ledger { Ok(()) } else { Err(AuditError::BadCheckpoint("was made for another ledger")) }
    }

    /// Fails unless the log begins with what this signed.
    pub(super) fn check_start_of(&self, view: View, ledger: &Identity) -> Result<(), AuditError> {
        self.must_be_of(ledger)?;
        let head = view.head()?;
        let checkpoint = self.position();
        if checkpoint > head {
            return Err(AuditError::Cut { head, checkpoint });
        }
        let hash = if self.note().is_some() {
            Tree::of(view.tables).hash(0..checkpoint)?
        } else {
            let mut links = blake3::Hasher::new();
            for position in 1..=checkpoint {
                view.tables.expect(Hint::Stretch(position))?;
                links.update(&view.frame(position)?.link);
            }
            links.finalize().into()
        };
        if hash == *self.hash() { Ok(()) } else { Err(AuditError::Rewritten(checkpoint)) }
    }

    fn has_its_note(&self) -> bool {
        let ledger = self.ledger();
        let Some((note, tree)) = self.note().zip(self.tree().ok()) else { return false };
        let Some(signature) = note::signature(note, &ledger, tree) else { return false };
        self.0.verifier_key == Some(note::verifier_key(&ledger))
            && self.signer().has_signed(note::text(&ledger, tree).as_bytes(), &Hex(signature))
    }
}

impl fmt::Display for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl FromStr for Checkpoint {
    type Err = AuditError;
    fn from_str(text: &str) -> Result<Self, AuditError> {
        let fields: SignedFields = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|_| AuditError::BadCheckpoint("is not in the form of one"))?;
        fields.try_into()
    }
}

impl TryFrom<SignedFields> for Checkpoint {
    type Error = AuditError;
    fn try_from(fields: SignedFields) -> Result<Self, AuditError> {
        if ![FORMAT, FORMAT_1].contains(&fields.format.as_str()) {
            return Err(AuditError::BadCheckpoint("is in a format that this release does not know"));
        }
        if !fields.public_key.has_signed(fields.statement().as_bytes(), &fields.signature) {
            return Err(AuditError::BadCheckpoint("does not match its signature"));
        }
        let checkpoint = Self(fields);
        let is_whole = match checkpoint.0.format.as_str() {
            FORMAT_1 => checkpoint.0.note.is_none() && checkpoint.0.verifier_key.is_none(),
            _ => checkpoint.has_its_note(),
        };
        if is_whole { Ok(checkpoint) } else { Err(AuditError::BadCheckpoint("does not match its note")) }
    }
}
