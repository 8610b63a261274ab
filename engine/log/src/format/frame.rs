//! A record as stored: `header ‖ link ‖ commitment ‖ ciphertext`, or `header ‖ link ‖ digest` once it is cut to a stub.
//!
//! A record of version 1 has a random nonce in place of the commitment, and its hashes are BLAKE3.

use chacha20poly1305::{
    KeyInit, XChaCha20Poly1305,
    aead::{Aead, AeadInOut, Payload},
};
use projections::Timestamp;

use super::{
    Key, LedgerId,
    body::Packed,
    merkle::{self, Hash, sha256},
};
use crate::{
    error::{LogError, Result},
    store::{Fields, digest},
};

const HEADER: usize = 42;
/// How much of a record is its leaf in the tree: the header and the link.
pub const LEAF: usize = HEADER + size_of::<Hash>();
/// Where a commitment ends, and so does a stub. No whole record is this short.
const STUB: usize = LEAF + size_of::<Hash>();
const NONCE: usize = 24;
const TAG: usize = 16;

/// The format that a record was written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    One = 1,
    Two = 2,
}

impl Version {
    pub fn of(number: u8) -> Option<Self> {
        [Self::One, Self::Two].into_iter().find(|version| *version as u8 == number)
    }

    fn hash(self, fields: &[&[u8]]) -> Hash {
        match self {
            Self::One => digest(fields),
            Self::Two => sha256(fields),
        }
    }
}

/// What a record's body is, and so which key seals it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A step of a conversation, under that conversation's key.
    Step = 1,
    /// One of the ledger's own, in stream 0, under the ledger's key.
    Ledger = 2,
    /// The last of an erased conversation, under the ledger's key.
    Erasure = 3,
}

/// The part of a record that can be read with no key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub version: Version,
    pub kind: Kind,
    pub position: u64,
    pub stream: u64,
    pub seq: u64,
    /// The position of the record before it in its stream, or 0. A stream is read by following these back.
    pub previous: u64,
    pub time: Timestamp,
}

impl Header {
    fn to_bytes(self) -> [u8; HEADER] {
        let numbers = [self.position, self.stream, self.seq, self.previous, self.time.as_millis()];
        let mut bytes = [self.version as u8; HEADER];
        bytes[1] = self.kind as u8;
        bytes[2..].copy_from_slice(numbers.map(u64::to_be_bytes).as_flattened());
        bytes
    }

    /// The link of a record with this header and a body with this digest.
    ///
    /// A stream's first record has no parent. What stands in for one ties the chain to one stream of one ledger.
    pub fn link(self, ledger: &LedgerId, parent: Option<&Hash>, digest: &Hash) -> Hash {
        let parent = parent.copied().unwrap_or_else(|| self.version.hash(&[ledger, &self.stream.to_be_bytes()]));
        self.version.hash(&[&parent, &self.to_bytes(), digest])
    }

    /// The hash in the tree of a record with this header and link.
    pub fn leaf(self, link: &Hash) -> Hash {
        merkle::leaf(&[&self.to_bytes()[..], link].concat())
    }

    /// Hides what a commitment is to. Revealing one record's salt reveals neither the key nor another's salt.
    pub fn salt(self, key: &Key) -> Hash {
        blake3::Hasher::new_keyed(key.bytes()).update(b"salt").update(&self.to_bytes()).finalize().into()
    }
}

/// The digest of a version 2 record.
pub fn sealed_digest(commitment: &[u8], ciphertext_hash: &Hash) -> Hash {
    sha256(&[commitment, ciphertext_hash])
}

/// `json` is the SHA-256 of the record's clear JSON.
pub fn commitment(salt: &Hash, json: &Hash) -> Hash {
    sha256(&[salt, json])
}

pub struct Frame {
    pub header: Header,
    pub link: Hash,
    bytes: Vec<u8>,
}

impl Frame {
    /// The commitment is also the nonce. It repeats only for the same key, header and JSON.
    pub fn seal(header: Header, ledger: &LedgerId, parent: Option<&Hash>, key: &Key, body: &Packed) -> Result<Self> {
        let clear = header.to_bytes();
        let commitment = commitment(&header.salt(key), &body.digest);
        let nonce: [u8; NONCE] = std::array::from_fn(|index| commitment[index]);
        let mut bytes = [&clear[..], &Hash::default(), &commitment, &body.bytes, &[0; TAG]].concat();
        let (body, room) = bytes[STUB..].split_at_mut(body.bytes.len());
        let tag = XChaCha20Poly1305::new(key.bytes().into()).encrypt_inout_detached(&nonce.into(), &clear, body.into());
        room.copy_from_slice(&tag.map_err(|_| LogError::Unstorable("it is too large to seal"))?);
        let mut frame = Self { header, link: Hash::default(), bytes };
        frame.link = header.link(ledger, parent, &frame.digest());
        frame.bytes[HEADER..LEAF].copy_from_slice(&frame.link);
        Ok(frame)
    }

    /// Reads the bytes that were found at `position`.
    pub fn parse(position: u64, bytes: Vec<u8>) -> Result<Self> {
        let unknown = || LogError::record(position, "has an unknown version or kind");
        let version = bytes.first().copied().and_then(Version::of).ok_or_else(unknown)?;
        let kind = match bytes.get(1) {
            Some(1) => Kind::Step,
            Some(2) => Kind::Ledger,
            Some(3) => Kind::Erasure,
            _ => return Err(unknown()),
        };
        let fields = |mut fields: Fields| {
            let position = fields.number()?;
            let stream = fields.number()?;
            let seq = fields.number()?;
            let previous = fields.number()?;
            let time = Timestamp::from_millis(fields.number()?);
            Some((Header { version, kind, position, stream, seq, previous, time }, fields.bytes()?))
        };
        let parsed = fields(Fields(&bytes[2..])).filter(|_| bytes.len() >= STUB);
        let (header, link) = parsed.ok_or(LogError::record(position, "is cut short"))?;
        if header.position != position {
            return Err(LogError::record(position, "is out of place"));
        }
        let sound = header.previous < position
            && (header.previous == 0) == (header.seq == 1)
            && (header.stream == 0) == (kind == Kind::Ledger)
            && bytes.starts_with(&header.to_bytes());
        if sound {
            Ok(Self { header, link, bytes })
        } else {
            Err(LogError::record(position, "has an impossible header"))
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// It stands for the body in the chain, so the chain can be checked without it.
    pub fn digest(&self) -> Hash {
        match self.header.version {
            _ if self.is_stub() => std::array::from_fn(|index| self.bytes[LEAF + index]),
            Version::One => blake3::hash(&self.bytes[LEAF..]).into(),
            Version::Two => sealed_digest(&self.bytes[LEAF..STUB], &self.ciphertext_hash()),
        }
    }

    /// What a version 2 record's digest covers beside its commitment.
    pub fn ciphertext_hash(&self) -> Hash {
        blake3::hash(&self.bytes[STUB..]).into()
    }

    /// Whether a version 2 record's commitment is to this JSON.
    pub fn commits_to(&self, key: &Key, json: &str) -> bool {
        self.bytes[LEAF..STUB] == commitment(&self.header.salt(key), &sha256(&[json.as_bytes()]))
    }

    /// The record without its body. It keeps its leaf, and its link can still be checked.
    pub fn stub(&self) -> Vec<u8> {
        [&self.bytes[..LEAF], &self.digest()].concat()
    }

    pub fn is_stub(&self) -> bool {
        self.bytes.len() == STUB
    }

    /// Checks that this is the record after `parent` in its stream, and that it is as it was written.
    pub fn check(&self, ledger: &LedgerId, parent: Option<&Self>) -> Result<()> {
        let Header { position, stream, seq, previous, .. } = self.header;
        let follows = parent.map_or(previous == 0, |Self { header, .. }| {
            (header.position, header.stream, header.seq.checked_add(1)) == (previous, stream, Some(seq))
                && header.kind != Kind::Erasure
        });
        if !follows {
            return Err(LogError::record(position, "does not follow the record before it in its conversation"));
        }
        if self.header.link(ledger, parent.map(|parent| &parent.link), &self.digest()) != self.link {
            return Err(LogError::record(position, "does not match its hash"));
        }
        Ok(())
    }

    /// The body, unless the key is wrong or the record was changed.
    pub fn unseal(&self, key: &Key) -> Option<Vec<u8>> {
        let nonce = self.bytes[LEAF..].first_chunk::<NONCE>()?;
        let ciphertext = &self.bytes[if self.header.version == Version::One { LEAF + NONCE } else { STUB }..];
        let payload = Payload { msg: ciphertext, aad: &self.bytes[..HEADER] };
        XChaCha20Poly1305::new(key.bytes().into()).decrypt(nonce.into(), payload).ok()
    }
}
