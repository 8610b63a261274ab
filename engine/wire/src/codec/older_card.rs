//! Makes a card that we serve readable by clients of 0.3, or by strict clients of 1.0.

use serde_json::{Value, json};

/// The fields that 1.0 does not have.
const OLDER_FIELDS: [&str; 6] = [
    "url",
    "preferredTransport",
    "protocolVersion",
    "additionalInterfaces",
    "security",
    "supportsAuthenticatedExtendedCard",
];

/// The field that wraps each kind of security scheme in 1.0, and its `type` in 0.3.
const SCHEMES: [(&str, &str); 5] = [
    ("httpAuthSecurityScheme", "http"),
    ("apiKeySecurityScheme", "apiKey"),
    ("oauth2SecurityScheme", "oauth2"),
    ("openIdConnectSecurityScheme", "openIdConnect"),
    ("mtlsSecurityScheme", "mutualTLS"),
];

pub fn remove_older_fields(card: &mut Value) {
    if let Value::Object(fields) = card {
        fields.retain(|name, _| !OLDER_FIELDS.contains(&name.as_str()));
    }
}

/// Spells the card's security in the form of 0.3 too. A client of 0.3 rejects a card with a scheme that it cannot read.
pub fn add_older_security(card: &mut Value) {
    let schemes = card.get_mut("securitySchemes").and_then(Value::as_object_mut);
    for scheme in schemes.into_iter().flat_map(|schemes| schemes.values_mut()).filter_map(Value::as_object_mut) {
        for (wrapper, kind) in SCHEMES {
            let Some(Value::Object(mut fields)) = scheme.get(wrapper).cloned() else { continue };
            scheme.extend(fields.remove("location").map(|location| ("in".to_owned(), location)));
            scheme.extend(fields);
            scheme.insert("type".to_owned(), kind.into());
        }
    }
    let Some(requirements) = card["securityRequirements"].as_array() else { return };
    let older = requirements.iter().map(|requirement| {
        let schemes = requirement["schemes"].as_object().into_iter().flatten();
        Value::from_iter(schemes.map(|(name, scopes)| (name, scopes.get("list").cloned().unwrap_or(json!([])))))
    });
    card["security"] = older.collect();
}
