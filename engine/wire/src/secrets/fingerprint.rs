//! Recognises a secret in a text without keeping it.
//!
//! A fingerprint is keyed with its conversation's key. Without that key it says nothing, not even the secret's length,
//! so a bundle gives no way to test a guess at a short code, and neither does the log once the conversation is erased.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

type Mac = [u8; 16];

/// What a fingerprint says once it is unlocked.
#[derive(Clone, Copy)]
pub(super) struct Print {
    mac: Mac,
    length: u32,
    /// A few bits of a rolling hash, so that the MAC is computed for hardly any span of a text.
    rolled: u16,
    /// Whether the secret is too unusual for any agent to say by chance.
    pub is_distinctive: bool,
}

/// Makes and reads the fingerprints of one conversation.
#[derive(Clone)]
pub(super) struct Fingerprinter {
    mac_key: [u8; 32],
    lock_key: [u8; 32],
    /// The base of the rolling hash. It is odd.
    base: u64,
}

impl Fingerprinter {
    pub fn new(conversation_key: &[u8; 32]) -> Self {
        let [a, b, c, d, e, f, g, h, ..] = blake3::derive_key("a2a-ledger fingerprint base", conversation_key);
        Self {
            mac_key: blake3::derive_key("a2a-ledger fingerprint mac", conversation_key),
            lock_key: blake3::derive_key("a2a-ledger fingerprint lock", conversation_key),
            base: u64::from_le_bytes([a, b, c, d, e, f, g, h]) | 1,
        }
    }

    /// The fingerprint of `secret`, as it is stored.
    pub fn take(&self, secret: &str, is_distinctive: bool) -> String {
        let mac = self.mac(secret.as_bytes());
        let length = u32::try_from(secret.len()).unwrap_or(u32::MAX);
        let rolled = top_bits(secret.bytes().fold(0, |hash, byte| self.roll(hash, byte)));
        let particulars = u64::from(length) << 32 | u64::from(rolled) << 16 | u64::from(is_distinctive);
        URL_SAFE_NO_PAD.encode([&mac[..], &(particulars ^ self.pad(&mac)).to_be_bytes()].concat())
    }

    pub fn unlock(&self, stored: &str) -> Option<Print> {
        let bytes = URL_SAFE_NO_PAD.decode(stored).ok()?;
        let (mac, locked) = bytes.split_first_chunk()?;
        let particulars = u64::from_be_bytes(locked.try_into().ok()?) ^ self.pad(mac);
        Some(Print {
            mac: *mac,
            length: (particulars >> 32) as u32,
            rolled: (particulars >> 16) as u16,
            is_distinctive: particulars & 1 == 1,
        })
    }

    fn mac(&self, bytes: &[u8]) -> Mac {
        let mut mac = Mac::default();
        blake3::Hasher::new_keyed(&self.mac_key).update(bytes).finalize_xof().fill(&mut mac);
        mac
    }

    fn pad(&self, mac: &Mac) -> u64 {
        let [a, b, c, d, e, f, g, h, ..] = *blake3::keyed_hash(&self.lock_key, mac).as_bytes();
        u64::from_le_bytes([a, b, c, d, e, f, g, h])
    }

    fn roll(&self, hash: u64, byte: u8) -> u64 {
        hash.wrapping_add(byte.into()).wrapping_mul(self.base)
    }
}

fn top_bits(hash: u64) -> u16 {
    (hash >> 48) as u16
}

/// Finds the secrets that some fingerprints were taken of, in one pass over a text for each length among them.
pub(super) struct Recogniser {
    fingerprinter: Fingerprinter,
    by_length: BTreeMap<u32, Vec<Print>>,
}

impl Recogniser {
    pub fn new(fingerprinter: Fingerprinter, prints: impl IntoIterator<Item = Print>) -> Self {
        let mut by_length = BTreeMap::<_, Vec<_>>::new();
        prints.into_iter().for_each(|print| by_length.entry(print.length).or_default().push(print));
        Self { fingerprinter, by_length }
    }

    pub fn longest(&self) -> usize {
        self.by_length.keys().next_back().map_or(0, |length| *length as usize)
    }

    /// Each secret that is in `text`, once.
    pub fn found_in<'a>(&self, text: &'a str) -> Vec<&'a str> {
        let mut found = Vec::new();
        let bytes = text.as_bytes();
        for (&length, prints) in self.by_length.iter().take_while(|(length, _)| **length as usize <= bytes.len()) {
            let weight_of_oldest = self.fingerprinter.base.wrapping_pow(length);
            let mut unfound = prints.clone();
            let mut hash = 0_u64;
            for (at, &byte) in bytes.iter().enumerate() {
                hash = self.fingerprinter.roll(hash, byte);
                let Some(start) = (at + 1).checked_sub(length as usize) else { continue };
                if unfound.iter().any(|print| print.rolled == top_bits(hash)) {
                    let mac = self.fingerprinter.mac(&bytes[start..=at]);
                    if unfound.extract_if(.., |print| print.mac == mac).count() > 0 {
                        found.extend(text.get(start..=at));
                    }
                }
                hash = hash.wrapping_sub(weight_of_oldest.wrapping_mul(bytes[start].into()));
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recogniser(key: u8, stored: &[String]) -> Recogniser {
        let fingerprinter = Fingerprinter::new(&[key; 32]);
        Recogniser::new(fingerprinter.clone(), stored.iter().filter_map(|it| fingerprinter.unlock(it)))
    }

    #[test]
    fn a_secret_is_found_anywhere_and_only_with_its_conversations_key() {
        let stored = ["482913", "pässwört", "482914"].map(|secret| Fingerprinter::new(&[1; 32]).take(secret, true));
        for text in ["482913", "4482913", "482913482913", "王 482913!"] {
            assert_eq!(recogniser(1, &stored).found_in(text), ["482913"]);
            assert_eq!(recogniser(2, &stored).found_in(text), [""; 0]);
        }
        assert_eq!(recogniser(1, &stored).found_in("pässwört482914"), ["482914", "pässwört"]);
        let others: String = (0..200_000).map(|number| format!("{number:06} ")).collect();
        assert_eq!(recogniser(1, &stored).found_in(&others), [""; 0]);
    }

    #[test]
    fn a_fingerprint_shows_neither_the_length_nor_a_secret_that_two_conversations_share() {
        let take = |key: u8, secret: &str| URL_SAFE_NO_PAD.decode(Fingerprinter::new(&[key; 32]).take(secret, false));
        let prints = [take(1, "4821"), take(1, "4822"), take(2, "4821"), take(1, &"x".repeat(999))].map(Result::unwrap);
        for other in &prints[1..] {
            assert_eq!(other.len(), prints[0].len());
            assert!(other.chunks(4).zip(prints[0].chunks(4)).all(|(theirs, ours)| theirs != ours));
        }
    }
}
