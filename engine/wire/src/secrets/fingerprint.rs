//! Recognises a secret in a text without keeping it.
//!
//! A fingerprint is keyed with its conversation's key. Without that key it says nothing, not even the secret's length,
//! so a bundle gives no way to test a guess at a short code, and neither does the log once the conversation is erased.

use std::{collections::BTreeMap, ops::Range};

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
    /// Whether it was taken of the secret's letters and digits alone, which every respelling has too.
    pub is_folded: bool,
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
    pub fn take(&self, secret: &[u8], is_distinctive: bool, is_folded: bool) -> String {
        let mac = self.mac(secret);
        let length = u32::try_from(secret.len()).unwrap_or(u32::MAX);
        let rolled = top_bits(secret.iter().fold(0, |hash, &byte| self.roll(hash, byte)));
        let particulars =
            u64::from(length) << 32 | u64::from(rolled) << 16 | u64::from(is_folded) << 1 | u64::from(is_distinctive);
        URL_SAFE_NO_PAD.encode([&mac[..], &(particulars ^ self.pad(&mac)).to_be_bytes()].concat())
    }

    /// A fingerprint with no length in it, so that it cannot be unlocked or searched for.
    pub fn take_for_comparing(&self, bytes: &[u8]) -> String {
        URL_SAFE_NO_PAD.encode(self.mac(bytes))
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
            is_folded: particulars & 2 == 2,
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

    /// Where the secrets are in `text`.
    pub fn spans_in(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut spans = Vec::new();
        for (&length, prints) in self.by_length.iter().take_while(|(length, _)| **length as usize <= text.len()) {
            let weight_of_oldest = self.fingerprinter.base.wrapping_pow(length);
            let mut hash = 0_u64;
            for (at, &byte) in text.iter().enumerate() {
                hash = self.fingerprinter.roll(hash, byte);
                let Some(start) = (at + 1).checked_sub(length as usize) else { continue };
                if prints.iter().any(|print| print.rolled == top_bits(hash)) {
                    let mac = self.fingerprinter.mac(&text[start..=at]);
                    spans.extend(prints.iter().any(|print| print.mac == mac).then_some(start..at + 1));
                }
                hash = hash.wrapping_sub(weight_of_oldest.wrapping_mul(text[start].into()));
            }
        }
        spans
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found<'a>(key: u8, stored: &[String], text: &'a str) -> Vec<&'a str> {
        let fingerprinter = Fingerprinter::new(&[key; 32]);
        let recogniser =
            Recogniser::new(fingerprinter.clone(), stored.iter().filter_map(|it| fingerprinter.unlock(it)));
        recogniser.spans_in(text.as_bytes()).into_iter().map(|span| &text[span]).collect()
    }

    #[test]
    fn a_secret_is_found_anywhere_and_only_with_its_conversations_key() {
        let stored = ["482913", "pässwört", "482914"]
            .map(|secret| Fingerprinter::new(&[1; 32]).take(secret.as_bytes(), true, false));
        for text in ["482913", "4482913", "王 482913!"] {
            assert_eq!(found(1, &stored, text), ["482913"]);
            assert_eq!(found(2, &stored, text), [""; 0]);
        }
        assert_eq!(found(1, &stored, "pässwört482914"), ["482914", "pässwört"]);
        let others: String = (0..200_000).map(|number| format!("{number:06} ")).collect();
        assert_eq!(found(1, &stored, &others), [""; 0]);
    }

    #[test]
    fn a_fingerprint_shows_neither_the_length_nor_a_secret_that_two_conversations_share() {
        let take = |key: u8, secret: &str| {
            URL_SAFE_NO_PAD.decode(Fingerprinter::new(&[key; 32]).take(secret.as_bytes(), false, false))
        };
        let prints = [take(1, "4821"), take(1, "4822"), take(2, "4821"), take(1, &"x".repeat(999))].map(Result::unwrap);
        for other in &prints[1..] {
            assert_eq!(other.len(), prints[0].len());
            assert!(other.chunks(4).zip(prints[0].chunks(4)).all(|(theirs, ours)| theirs != ours));
        }
    }
}
