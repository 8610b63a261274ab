//! A tree's head as a [C2SP checkpoint](https://c2sp.org/tlog-checkpoint), in a [signed note](https://c2sp.org/signed-note).

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::format::{
    Identity,
    merkle::{TreeHead, sha256},
};

/// The signature type that stands for Ed25519.
const ED25519: u8 = 1;

/// The name of the log, and of its key.
fn origin(ledger: &Identity) -> String {
    format!("a2a-ledger/{}", hex::encode(ledger.id))
}

fn key_id(ledger: &Identity) -> Vec<u8> {
    sha256(&[origin(ledger).as_bytes(), b"\n", &[ED25519], &ledger.public_key])[..4].to_vec()
}

/// The ledger's key, as verifiers of signed notes take it.
pub(super) fn verifier_key(ledger: &Identity) -> String {
    let key = BASE64_STANDARD.encode([&[ED25519][..], &ledger.public_key].concat());
    format!("{}+{}+{key}", origin(ledger), hex::encode(key_id(ledger)))
}

/// What the note's signature is over.
pub(super) fn text(ledger: &Identity, tree: TreeHead) -> String {
    format!("{}\n{}\n{}\n", origin(ledger), tree.size, BASE64_STANDARD.encode(tree.root))
}

pub(super) fn signed(ledger: &Identity, tree: TreeHead, signature: &[u8; 64]) -> String {
    let signature = BASE64_STANDARD.encode([&key_id(ledger)[..], signature].concat());
    format!("{}\n\u{2014} {} {signature}\n", text(ledger, tree), origin(ledger))
}

/// The signature in a note that is otherwise exactly this ledger's note of this tree.
pub(super) fn signature(note: &str, ledger: &Identity, tree: TreeHead) -> Option<[u8; 64]> {
    let signature = *BASE64_STANDARD.decode(note.trim_end().rsplit(' ').next()?).ok()?.last_chunk()?;
    (note == signed(ledger, tree, &signature)).then_some(signature)
}
