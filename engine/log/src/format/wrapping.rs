//! How keys are stored: in the clear, or each sealed to its place. The key file and PostgreSQL share this.
//!
//! Under a master key the ledger's secrets are stored as follows. In PostgreSQL this is the column `secrets`.
//!
//! | Bytes | Field |
//! |---|---|
//! | 16, 4 | `a2a-ledger keys2`, and the envelope's length |
//! | | The wrapping key's envelope: 1, a nonce and its seal under the master key; or 2 and what a key manager gave |
//! | 141 | The three secrets and a byte, wrapped as stream 0's. If the byte is 1, the third is a signer's public key |
//!
//! A wrapped value is a label (the first 4 bytes of `H(envelope)`), a nonce (24), and XChaCha20-Poly1305 under the
//! wrapping key, with the ledger's id and the stream as associated data. An erased one is the label and a keyed hash.

use chacha20poly1305::{
    KeyInit, XChaCha20Poly1305,
    aead::{Aead, Payload},
};

use super::{Entropy, Key, Keyring, LedgerId, Secrets, keys::Signing};
use crate::{
    error::{LogError, Result},
    store::{Fields, digest},
};

/// Starts the secrets of a ledger whose keys are [enveloped](Wrapping::Enveloped).
pub const MAGIC: [u8; 16] = *b"a2a-ledger keys2";
/// The length of an enveloped key: a label, a nonce, the key and a tag.
pub const WRAPPED_KEY: usize = 4 + 24 + 32 + 16;

#[derive(Clone)]
pub enum Wrapping {
    Clear,
    /// By the master key itself, as format 1 did in PostgreSQL.
    #[cfg_attr(not(feature = "postgres"), allow(dead_code))]
    Direct(Key),
    /// By a key of the ledger's own, which is stored in an envelope that only the master key opens.
    Enveloped {
        key: Key,
        envelope: Vec<u8>,
    },
}

pub(super) fn seal(key: &Key, place: &[u8], clear: &[u8], entropy: &mut Entropy) -> Result<Vec<u8>> {
    let nonce = entropy.bytes::<24>();
    let sealed = XChaCha20Poly1305::new(key.bytes().into()).encrypt(&nonce.into(), Payload { msg: clear, aad: place });
    Ok([&nonce[..], &sealed.map_err(|_| LogError::Unstorable("a key cannot be sealed"))?].concat())
}

pub(super) fn unseal(key: &Key, place: &[u8], stored: &[u8]) -> Option<Vec<u8>> {
    let (nonce, sealed) = stored.split_first_chunk::<24>()?;
    XChaCha20Poly1305::new(key.bytes().into()).decrypt(nonce.into(), Payload { msg: sealed, aad: place }).ok()
}

/// One stream of one ledger. The ledger's secrets count as stream 0's.
fn place(ledger: &LedgerId, stream: u64) -> Vec<u8> {
    [&ledger[..], &stream.to_be_bytes()].concat()
}

fn damaged() -> LogError {
    LogError::Damaged("its secrets cannot be read".to_owned())
}

impl Wrapping {
    pub fn is_clear(&self) -> bool {
        matches!(self, Self::Clear)
    }

    /// What starts everything that it stores, so that a database can refuse what an older wrapping writes.
    pub fn label(&self) -> Vec<u8> {
        if let Self::Enveloped { envelope, .. } = self { digest::<4>(&[envelope]).to_vec() } else { Vec::new() }
    }

    pub fn wrap(&self, ledger: &LedgerId, stream: u64, clear: &[u8], entropy: &mut Entropy) -> Result<Vec<u8>> {
        let (Self::Direct(key) | Self::Enveloped { key, .. }) = self else { return Ok(clear.to_vec()) };
        Ok([self.label(), seal(key, &place(ledger, stream), clear, entropy)?].concat())
    }

    fn open(&self, ledger: &LedgerId, stream: u64, stored: &[u8]) -> Option<Vec<u8>> {
        let (Self::Direct(key) | Self::Enveloped { key, .. }) = self else { return Some(stored.to_vec()) };
        unseal(key, &place(ledger, stream), stored.strip_prefix(&self.label()[..])?)
    }

    /// What is stored in place of an erased key.
    pub fn tombstone(&self, secrets: &Secrets, stream: u64) -> Vec<u8> {
        [&self.label()[..], &secrets.tombstone(stream)].concat()
    }

    /// What is stored for a stream's key, or with None for one that is erased.
    pub fn store(&self, secrets: &Secrets, stream: u64, key: Option<&Key>, entropy: &mut Entropy) -> Result<Vec<u8>> {
        key.map_or_else(
            || Ok(self.tombstone(secrets, stream)),
            |key| self.wrap(&secrets.id, stream, key.bytes(), entropy),
        )
    }

    /// The key in what was stored, or [`LogError::Erased`].
    pub fn key(&self, secrets: &Secrets, stream: u64, stored: &[u8]) -> Result<Key> {
        if stored.starts_with(&self.tombstone(secrets, stream)) {
            return Err(LogError::Erased);
        }
        let key = self.open(&secrets.id, stream, stored).and_then(|key| key.try_into().ok());
        key.map(Key::new).ok_or(LogError::BadKey { stream })
    }

    /// What `next` is to store in place of `stored`. A key that was damaged stays so, and does not pass for erased.
    pub fn rewrap(
        &self,
        next: &Self,
        secrets: &Secrets,
        stream: u64,
        stored: &[u8],
        entropy: &mut Entropy,
    ) -> Result<Vec<u8>> {
        match self.key(secrets, stream, stored) {
            Ok(key) => next.store(secrets, stream, Some(&key), entropy),
            Err(LogError::Erased) => Ok(next.tombstone(secrets, stream)),
            Err(_) => Ok(next.label()),
        }
    }

    /// The wrapping for a copy of the ledger, which the same master key opens.
    pub fn for_copy(&self, entropy: &mut Entropy) -> Result<Self> {
        if let Self::Direct(master) = self { Keyring::wrapping_under(master, entropy) } else { Ok(self.clone()) }
    }

    /// The ledger's secrets as they are stored. Only those in an envelope can name a signer.
    pub fn store_secrets(&self, secrets: &Secrets, entropy: &mut Entropy) -> Result<Vec<u8>> {
        let (signing, is_elsewhere) = match &secrets.signing {
            Signing::Seed(seed) => (seed.bytes(), false),
            Signing::Elsewhere { public_key, .. } => (public_key, true),
        };
        let mut clear = [*secrets.ledger.bytes(), *secrets.index.bytes(), *signing].concat();
        let Self::Enveloped { envelope, .. } = self else { return self.wrap(&secrets.id, 0, &clear, entropy) };
        clear.push(is_elsewhere.into());
        let length = (envelope.len() as u32).to_be_bytes();
        Ok([&MAGIC[..], &length, envelope, &self.wrap(&secrets.id, 0, &clear, entropy)?].concat())
    }

    /// Reads what [`Self::store_secrets`] gave.
    pub fn open_secrets(keyring: &Keyring, id: LedgerId, stored: &[u8], is_wrapped: bool) -> Result<(Self, Secrets)> {
        let mut rest = Fields(stored);
        let wrapping = if !is_wrapped {
            Self::Clear
        } else if let Some(after_magic) = stored.strip_prefix(&MAGIC) {
            rest = Fields(after_magic);
            let envelope = rest.length().and_then(|length| rest.slice(length)).ok_or_else(damaged)?;
            Self::Enveloped { key: keyring.open_envelope(envelope)?, envelope: envelope.to_vec() }
        } else {
            Self::Direct(keyring.master_itself()?)
        };
        let clear = wrapping.open(&id, 0, rest.0).ok_or_else(Keyring::wrong_master)?;
        let mut fields = Fields(&clear);
        let mut next = || fields.bytes::<32>().ok_or_else(damaged);
        let ledger = Key::new(next()?);
        let index = Key::new(next()?);
        let signing = next()?;
        let signing =
            if fields.byte() == Some(1) { keyring.signing_by(signing) } else { Signing::Seed(Key::new(signing)) };
        Ok((wrapping, Secrets { id, ledger, index, signing }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Format 1 stored a nonce, and then the value sealed by the master key to the ledger's id and the stream.
    fn as_in_format_1(stream: u64, clear: &[u8]) -> Vec<u8> {
        let place = [&[7; 16][..], &stream.to_be_bytes()].concat();
        let sealed =
            XChaCha20Poly1305::new(&[0xab; 32].into()).encrypt(&[1; 24].into(), Payload { msg: clear, aad: &place });
        [&[1; 24][..], &sealed.unwrap()].concat()
    }

    #[test]
    fn keys_that_format_1_wrapped_open_and_their_copy_is_wrapped_too() {
        let entropy = &mut Entropy::new(Some(1)).unwrap();
        let master = |digits: &str| Keyring::master_key(&digits.repeat(32)).unwrap();
        let stored = as_in_format_1(0, [[1; 32], [2; 32], [3; 32]].as_flattened());
        assert!(Wrapping::open_secrets(&master("cd"), [7; 16], &stored, true).is_err());
        let (wrapping, secrets) = Wrapping::open_secrets(&master("ab"), [7; 16], &stored, true).unwrap();
        assert_eq!(secrets.index.bytes(), &[2; 32]);
        assert_eq!(wrapping.key(&secrets, 5, &as_in_format_1(5, &[9; 32])).unwrap().bytes(), &[9; 32]);
        assert_eq!(wrapping.key(&secrets, 5, &secrets.tombstone(5)).err(), Some(LogError::Erased));

        let copied = wrapping.for_copy(entropy).unwrap().store_secrets(&secrets, entropy).unwrap();
        assert!(Wrapping::open_secrets(&Keyring::none(), [7; 16], &copied, true).is_err());
        assert_eq!(Wrapping::open_secrets(&master("ab"), [7; 16], &copied, true).unwrap().1.index.bytes(), &[2; 32]);
    }
}
