//! The ledger's secrets, and the trait for storing them apart from the log.

use std::{ops::Range, sync::Arc};

use ed25519_dalek::{Signature, Signer as _, SigningKey, VerifyingKey};
use rand::{
    Rng, SeedableRng,
    rngs::{StdRng, SysRng},
};
use secrecy::{ExposeSecret, SecretBox};

use super::{Signer, Wrapping, keyring};
use crate::{
    error::{LogError, Result},
    store::{Snapshot, Transaction},
};

pub type LedgerId = [u8; 16];

/// 32 secret bytes, wiped when the last copy is dropped.
#[derive(Clone, Debug)]
pub struct Key(Arc<SecretBox<[u8; 32]>>);

impl Key {
    pub fn new(bytes: [u8; 32]) -> Self {
        Self(Arc::new(SecretBox::new(Box::new(bytes))))
    }

    pub fn bytes(&self) -> &[u8; 32] {
        self.0.expose_secret()
    }
}

/// The source of keys and ids.
pub struct Entropy(StdRng);

impl Entropy {
    pub fn new(seed: Option<u64>) -> Result<Self> {
        match seed {
            Some(seed) => Ok(Self(StdRng::seed_from_u64(seed))),
            None => StdRng::try_from_rng(&mut SysRng).map(Self).map_err(|error| LogError::io("get randomness", error)),
        }
    }

    pub fn bytes<const N: usize>(&mut self) -> [u8; N] {
        let mut bytes = [0; N];
        self.0.fill_bytes(&mut bytes);
        bytes
    }
}

/// What a ledger is given at its creation, and keeps for life.
#[derive(Clone)]
pub struct Secrets {
    pub id: LedgerId,
    /// Seals the ledger's own records.
    pub ledger: Key,
    /// Keys the hashes in the indexes.
    pub index: Key,
    /// Signs checkpoints and bundles.
    pub signing: Signing,
}

/// Where a ledger's Ed25519 key is.
#[derive(Clone)]
pub enum Signing {
    Seed(Key),
    /// With a signer, which this process may not have been given.
    Elsewhere {
        public_key: [u8; 32],
        signer: Option<Arc<dyn Signer>>,
    },
}

impl Signing {
    pub fn public_key(&self) -> [u8; 32] {
        match self {
            Self::Seed(seed) => SigningKey::from_bytes(seed.bytes()).verifying_key().to_bytes(),
            Self::Elsewhere { public_key, .. } => *public_key,
        }
    }

    fn sign(&self, message: &[u8]) -> Result<[u8; 64]> {
        let (public_key, signer) = match self {
            Self::Seed(seed) => return Ok(SigningKey::from_bytes(seed.bytes()).sign(message).to_bytes()),
            Self::Elsewhere { public_key, signer } => (public_key, signer),
        };
        let absent = || LogError::MasterKey("a signer holds this ledger's signing key, and none is set".to_owned());
        let signature = signer.as_ref().ok_or_else(absent)?.sign(public_key, message).map_err(keyring::failed)?;
        let verified = VerifyingKey::from_bytes(public_key)
            .and_then(|key| key.verify_strict(message, &Signature::from_bytes(&signature)));
        verified.map(|()| signature).map_err(|_| keyring::failed("it did not sign with this ledger's key"))
    }
}

impl Secrets {
    pub fn generate(entropy: &mut Entropy) -> Self {
        let id = entropy.bytes();
        let [ledger, index, signing] = [(); 3].map(|()| Key::new(entropy.bytes()));
        Self { id, ledger, index, signing: Signing::Seed(signing) }
    }

    /// The keyed hash of `text`. The same text hashes differently in each `domain`.
    pub fn hash<const N: usize>(&self, domain: u8, text: &str) -> [u8; N] {
        let mut hash = [0; N];
        let mut hasher = blake3::Hasher::new_keyed(self.index.bytes());
        hasher.update(&[domain]).update(text.as_bytes()).finalize_xof().fill(&mut hash);
        hash
    }

    /// What takes the place of an erased key. Damage cannot produce it, so an older copy of the log can tell a key
    /// that was erased from one that was lost.
    pub fn tombstone(&self, stream: u64) -> [u8; 32] {
        self.hash(b'x', &stream.to_string())
    }
}

/// Where keys are kept. Every call may block.
pub trait KeyStore: Send + Sync {
    fn secrets(&self) -> &Secrets;
    fn wrapping(&self) -> &Wrapping;
    /// The key of a conversation, or [`LogError::Erased`].
    fn key(&self, stream: u64) -> Result<Key>;
    /// As [`Self::key`], where `tables` may have fetched it already.
    fn key_beside(&self, _tables: &dyn Snapshot, stream: u64) -> Result<Key> {
        self.key(stream)
    }
    /// Whether the keys are in the log's own database, so that a conversation's first commit can store its key.
    fn joins_commits(&self) -> bool {
        false
    }
    /// Gives a new stream and its key, which is durable once `tables` commits. It needs [`Self::joins_commits`].
    fn provide_in(&self, _tables: &mut dyn Transaction) -> Result<(u64, Key)> {
        Err(LogError::NoKeys)
    }
    /// Makes `count` keys durable, for streams that have never had one, and says which those are.
    fn provide(&self, count: u64, entropy: &mut Entropy) -> Result<Range<u64>>;
    /// Durably overwrites the keys of these streams.
    fn destroy(&self, streams: &[u64]) -> Result<()>;
    /// The ledger's Ed25519 signature of `message`. Nothing is signed in any other way.
    fn sign(&self, message: &[u8]) -> Result<[u8; 64]> {
        self.secrets().signing.sign(message)
    }
}
