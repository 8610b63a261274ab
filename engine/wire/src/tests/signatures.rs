//! The official Python SDKs signed and wrote the cards in `signed_cards.jsonl`, with ES256, EdDSA and RS256.

use super::*;

/// Each card, with its signer's public key.
fn signed() -> Vec<(Value, String)> {
    let lines = include_str!("signed_cards.jsonl").lines().map(|line| line.parse::<Value>().unwrap());
    lines.map(|line| (line["card"].clone(), line["key"].as_str().unwrap().to_owned())).collect()
}

async fn route(card: Value, key: &str) -> Result<Route, Failure> {
    Rig::with(Agent::new(URL).card_key(key), card, |_| http(404, "")).route().await
}

#[tokio::test(start_paused = true)]
async fn a_card_is_used_only_if_it_is_as_a_configured_key_signed_it() {
    let cards = signed();
    for (index, (card, key)) in cards.iter().enumerate() {
        assert_eq!(route(card.clone(), key).await.unwrap().signed_by.as_deref(), Some("k1"), "{index}");

        let mut changed = card.clone();
        changed["skills"][0]["name"] = "Pay twice".into();
        let mut unsigned = card.clone();
        unsigned["signatures"] = json!([]);
        let stranger = &cards[(index + 1) % cards.len()].1;
        for (card, key) in [(changed, key), (unsigned, key), (card.clone(), stranger)] {
            let failure = route(card, key).await.unwrap_err();
            assert!(failure.kind == FailureKind::Unsendable && failure.detail.contains("`card_keys`"), "{failure:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_field_that_the_signature_leaves_out_is_not_used() {
    let (mut card, key) = signed().remove(0);
    card["additionalInterfaces"] = json!([{"url": format!("{URL}/added"), "transport": "HTTP+JSON"}]);
    let agent = Agent::new(URL).card_key(key).binding(projections::Binding::Rest);
    let failure = Rig::with(agent, card, |_| http(404, "")).route().await.unwrap_err();
    assert!(failure.detail.contains("does not offer"), "{failure:?}");
}

#[tokio::test(start_paused = true)]
async fn a_set_may_have_keys_for_other_purposes_which_sign_nothing() {
    let (card, key) = signed().remove(1);
    let mut key: Value = key.parse().unwrap();
    let set = json!({"keys": [{"kty": "AKP", "alg": "ML-DSA-44", "pub": "AAAA"}, key]});
    assert!(route(card, &set.to_string()).await.is_ok());
    key["use"] = "enc".into();
    assert!(Client::new("bank", &Agent::new(URL).card_key(key.to_string()), None).is_err());
}

#[test]
fn only_a_whole_public_key_is_taken() {
    let mut private: Value = signed().remove(1).1.parse().unwrap();
    private["d"] = private["x"].clone();
    for key in [
        "",
        "secret",
        r#"{"kty": "oct", "k": "c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0"}"#,
        r#"{"keys": []}"#,
        r#"{"kty": "OKP", "crv": "Ed25519", "x": "AAAA"}"#,
        r#"{"kty": "EC", "crv": "P-256", "x": "AAAA", "y": "AAAA"}"#,
        &private.to_string(),
    ] {
        let refusal = Client::new("bank", &Agent::new(URL).card_key(key), None).err();
        assert!(refusal.is_some_and(|why| why.contains("public key")), "{key}");
    }
}
