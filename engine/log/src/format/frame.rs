//! A record as stored: `header ‖ link ‖ nonce ‖ ciphertext`.

use chacha20poly1305::{
    KeyInit, XChaCha20Poly1305,
    aead::{Aead, AeadInOut, Payload},
};
use projections::Timestamp;

use super::{Key, LedgerId};
use crate::{
    error::{LogError, Result},
    store::Fields,
};

const VERSION: u8 = 1;
const HEADER: usize = 42;
const SEALED: usize = HEADER + 32;
const NONCE: usize = 24;
const TAG: usize = 16;

pub type Hash = [u8; 32];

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
        let mut bytes = [VERSION; HEADER];
        bytes[1] = self.kind as u8;
        bytes[2..].copy_from_slice(numbers.map(u64::to_be_bytes).as_flattened());
        bytes
    }

    /// The link of a record with this header and a sealed body with this digest.
    pub fn link(self, parent: &Hash, digest: &Hash) -> Hash {
        blake3::Hasher::new().update(parent).update(&self.to_bytes()).update(digest).finalize().into()
    }
}

/// The parent of a stream's first record. It ties the chain to one stream of one ledger.
pub fn genesis(ledger: &LedgerId, stream: u64) -> Hash {
    blake3::Hasher::new().update(ledger).update(&stream.to_be_bytes()).finalize().into()
}

pub struct Frame {
    pub header: Header,
    pub link: Hash,
    bytes: Vec<u8>,
}

impl Frame {
    pub fn seal(header: Header, parent: &Hash, key: &Key, nonce: [u8; NONCE], body: &[u8]) -> Result<Self> {
        let clear = header.to_bytes();
        let mut bytes = [&clear[..], &Hash::default(), &nonce, body, &[0; TAG]].concat();
        let (body, room) = bytes[SEALED + NONCE..].split_at_mut(body.len());
        let tag = XChaCha20Poly1305::new(key.bytes().into()).encrypt_inout_detached(&nonce.into(), &clear, body.into());
        room.copy_from_slice(&tag.map_err(|_| LogError::Unstorable("it is too large to seal"))?);
        let mut frame = Self { header, link: Hash::default(), bytes };
        frame.link = header.link(parent, &frame.digest());
        frame.bytes[HEADER..SEALED].copy_from_slice(&frame.link);
        Ok(frame)
    }

    /// Reads the bytes that were found at `position`.
    pub fn parse(position: u64, bytes: Vec<u8>) -> Result<Self> {
        let kind = match bytes[..] {
            [VERSION, 1, ..] => Kind::Step,
            [VERSION, 2, ..] => Kind::Ledger,
            [VERSION, 3, ..] => Kind::Erasure,
            _ => return Err(LogError::record(position, "has an unknown version or kind")),
        };
        let fields = |mut fields: Fields| {
            let position = fields.number()?;
            let stream = fields.number()?;
            let seq = fields.number()?;
            let previous = fields.number()?;
            let time = Timestamp::from_millis(fields.number()?);
            Some((Header { kind, position, stream, seq, previous, time }, fields.bytes()?))
        };
        let (header, link) = fields(Fields(&bytes[2..])).ok_or(LogError::record(position, "is cut short"))?;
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

    /// The hash of the sealed body. It stands for the body in the chain, so the chain can be checked without it.
    pub fn digest(&self) -> Hash {
        blake3::hash(&self.bytes[SEALED..]).into()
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
        let parent = parent.map_or_else(|| genesis(ledger, stream), |parent| parent.link);
        if self.header.link(&parent, &self.digest()) != self.link {
            return Err(LogError::record(position, "does not match its hash"));
        }
        Ok(())
    }

    /// The body, unless the key is wrong or the record was changed.
    pub fn unseal(&self, key: &Key) -> Option<Vec<u8>> {
        let (nonce, ciphertext) = self.bytes[SEALED..].split_first_chunk::<NONCE>()?;
        let payload = Payload { msg: ciphertext, aad: &self.bytes[..HEADER] };
        XChaCha20Poly1305::new(key.bytes().into()).decrypt(nonce.into(), payload).ok()
    }
}
