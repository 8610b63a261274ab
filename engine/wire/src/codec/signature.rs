//! Verifies a card's signature, which is a JWS over the card in the canonical form of RFC 8785.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, crypto::rust_crypto::DEFAULT_PROVIDER, jwk::Jwk};
use serde::Deserialize;
use serde_json::Value;

use super::{json::list, older_card};

/// Each costs a verification for each key, so a card cannot ask for more.
const MOST_SIGNATURES: usize = 8;

/// The public keys of which one must have signed an agent's card. A key that the card itself points to counts for nothing.
pub(crate) struct CardKeys(Vec<DecodingKey>);

#[derive(Deserialize)]
struct ProtectedHeader {
    alg: Algorithm,
    kid: Option<String>,
    /// Names extensions that a verifier must know. We know none.
    crit: Option<Value>,
}

impl CardKeys {
    /// Each text is public keys in PEM, a JWK, or a JWK Set.
    pub fn parse(texts: &[String]) -> Result<Self, String> {
        let keys = texts.iter().map(|text| {
            let keys = keys_in(text.trim_start_matches('\u{feff}').trim());
            keys.filter(|keys| !keys.is_empty())
        });
        let keys: Option<Vec<_>> = keys.collect();
        Ok(Self(
            keys.ok_or("a card key must be a public key: RSA, P-256, P-384 or Ed25519, in PEM or as a JWK")?.concat(),
        ))
    }

    /// The card as it was signed, so without whatever was added since, and the `kid` of that signature. With no keys,
    /// it is the card as it came.
    pub fn verify(&self, card: Value) -> Result<(Value, Option<String>), &'static str> {
        if self.0.is_empty() {
            return Ok((card, None));
        }
        let signatures = list(&card, &["signatures"]);
        if signatures.is_empty() {
            return Err("its card has no signature, and `card_keys` requires one");
        }
        for (mut signed, payload) in signed_forms(&card) {
            if let Some(signer) = signatures.iter().take(MOST_SIGNATURES).find_map(|it| self.signer(it, &payload)) {
                signed["signatures"] = signatures.into();
                return Ok((signed, Some(signer)));
            }
        }
        Err("its card is not signed by any of `card_keys`, or was changed after it was signed")
    }

    fn signer(&self, signature: &Value, payload: &[u8]) -> Option<String> {
        let protected = signature["protected"].as_str()?;
        let header: ProtectedHeader = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(protected).ok()?).ok()?;
        let bytes = URL_SAFE_NO_PAD.decode(signature["signature"].as_str()?).ok()?;
        let message = format!("{protected}.{}", URL_SAFE_NO_PAD.encode(payload));
        // The crate's own default would panic in a program that also enables its other provider.
        let verifies = |key| {
            let verifier = (DEFAULT_PROVIDER.verifier_factory)(&header.alg, key);
            verifier.is_ok_and(|verifier| verifier.verify(message.as_bytes(), &bytes).is_ok())
        };
        let is_signed = self.0.iter().filter(|key| key.family() == header.alg.family()).any(verifies);
        (is_signed && header.crit.is_none()).then(|| header.kid.unwrap_or_default())
    }
}

fn keys_in(text: &str) -> Option<Vec<DecodingKey>> {
    if !text.starts_with('{') {
        let readers = [DecodingKey::from_ec_pem, DecodingKey::from_ed_pem, DecodingKey::from_rsa_pem];
        // A file may have several, as it does while a key is being replaced.
        let blocks = text.split("-----BEGIN ").skip(1).map(|rest| format!("-----BEGIN {rest}"));
        let key = |block: String| readers.iter().find_map(|read| read(block.as_bytes()).ok()).filter(can_verify);
        return blocks.map(key).collect::<Option<_>>().filter(|_| !text.contains("PRIVATE KEY"));
    }
    let document: Value = serde_json::from_str(text).ok()?;
    let jwks = document["keys"].as_array().map_or(std::slice::from_ref(&document), Vec::as_slice);
    // Whoever has a private key or a shared secret could make a signature too.
    if jwks.iter().any(|jwk| jwk.get("d").or(jwk.get("k")).is_some()) {
        return None;
    }
    // A published set often has keys for other purposes, and of kinds that we do not know.
    let for_signing = jwks.iter().filter(|jwk| jwk.get("use").is_none_or(|purpose| purpose == "sig"));
    let keys = for_signing.filter_map(|jwk| DecodingKey::from_jwk(&Jwk::deserialize(jwk).ok()?).ok());
    Some(keys.filter(can_verify).collect())
}

/// A key that is cut short or on another curve is an error in the settings, and must not look like a forged card.
fn can_verify(key: &DecodingKey) -> bool {
    let family = key.family();
    // The crate panics on a shorter Ed25519 key.
    let is_whole = family != AlgorithmFamily::Ed || key.try_get_as_bytes().is_ok_and(|bytes| bytes.len() == 32);
    is_whole && family.algorithms().iter().any(|algorithm| (DEFAULT_PROVIDER.verifier_factory)(algorithm, key).is_ok())
}

/// What may have been signed, each with its bytes: the card as the specification has it, and as each Python SDK does.
fn signed_forms(card: &Value) -> Vec<(Value, Vec<u8>)> {
    let mut served = card.clone();
    served.as_object_mut().map(|fields| fields.remove("signatures"));
    let canonical = |form: Value| Some((form.clone(), serde_json_canonicalizer::to_vec(&form).ok()?));

    // The SDK for 1.0 adds the fields of 0.3 only when it serves the card.
    let mut current = served.clone();
    older_card::remove_older_fields(&mut current);

    // The SDK for 0.3 leaves out its defaults, and escapes all that is not ASCII.
    let mut older = served.clone();
    older_card::remove_older_defaults(&mut older);
    let older = without_empty_values(older).map(|form| (form.clone(), ascii_json(form)));

    let forms = [without_empty_values(served.clone()), Some(served), without_empty_values(current)];
    forms.into_iter().flatten().filter_map(canonical).chain(older).collect()
}

fn without_empty_values(value: Value) -> Option<Value> {
    let kept = match value {
        Value::Array(items) => items.into_iter().filter_map(without_empty_values).collect(),
        Value::Object(fields) => {
            fields.into_iter().filter_map(|(name, value)| Some((name, without_empty_values(value)?))).collect()
        }
        other => other,
    };
    let is_empty =
        kept == "" || kept.as_array().is_some_and(Vec::is_empty) || kept.as_object().is_some_and(|it| it.is_empty());
    (!is_empty && !kept.is_null()).then_some(kept)
}

fn ascii_json(mut value: Value) -> Vec<u8> {
    value.sort_all_objects();
    let escaped = |unit| if unit < 0x7f { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") };
    value.to_string().encode_utf16().map(escaped).collect::<String>().into_bytes()
}
