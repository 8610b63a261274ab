//! Signed statements of what a log held, and the key that signs them.

use std::{fmt, str::FromStr};

use ed25519_dalek::{Signature, Signer, VerifyingKey};
use projections::Timestamp;
use serde::{Deserialize, Serialize};

use super::{AuditError, hex_bytes::Hex};
use crate::format::{Hash, Identity, Secrets};

const FORMAT: &str = "a2a-ledger checkpoint 1";

/// The Ed25519 key by which a ledger's checkpoints and bundles are checked. It prints and parses as hexadecimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PublicKey(Hex<32>);

impl PublicKey {
    pub(super) fn new(bytes: [u8; 32]) -> Self {
        Self(Hex(bytes))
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

pub(super) fn sign(secrets: &Secrets, message: &[u8]) -> Hex<64> {
    Hex(secrets.signer().sign(message).to_bytes())
}

/// A ledger's signed statement about all its records up to a position. It holds no content.
///
/// It prints as one line of JSON. Parsing that checks the signature.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Checkpoint(SignedFields);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SignedFields {
    format: String,
    ledger: Hex<16>,
    position: u64,
    hash: Hex<32>,
    time: Timestamp,
    public_key: PublicKey,
    signature: Hex<64>,
}

impl SignedFields {
    /// What is signed. It is text so that other tools can check it.
    fn statement(&self) -> String {
        let Self { format, ledger, position, hash, time, .. } = self;
        format!("{format}\n{ledger}\n{position}\n{hash}\n{time}\n")
    }
}

impl Checkpoint {
    pub(super) fn sign(secrets: &Secrets, position: u64, hash: Hash, time: Timestamp) -> Self {
        let mut fields = SignedFields {
            format: FORMAT.to_owned(),
            ledger: Hex(secrets.id),
            position,
            hash: Hex(hash),
            time,
            public_key: PublicKey::new(Identity::of(secrets).public_key),
            signature: Hex([0; 64]),
        };
        fields.signature = sign(secrets, fields.statement().as_bytes());
        Self(fields)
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

    pub(super) fn hash(&self) -> &Hash {
        &self.0.hash.0
    }

    pub(super) fn is_of(&self, ledger: &Identity) -> bool {
        self.0.ledger.0 == ledger.id && self.signer() == PublicKey::new(ledger.public_key)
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
        if fields.format != FORMAT {
            return Err(AuditError::BadCheckpoint("is in a format that this release does not know"));
        }
        if !fields.public_key.has_signed(fields.statement().as_bytes(), &fields.signature) {
            return Err(AuditError::BadCheckpoint("does not match its signature"));
        }
        Ok(Self(fields))
    }
}
