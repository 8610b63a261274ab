//! The fields that only a card of 0.3 has. A card that suits clients of both versions has them beside those of 1.0.

use serde_json::{Map, Value, json};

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
    let Value::Object(fields) = card else { return };
    fields.retain(|name, _| !OLDER_FIELDS.contains(&name.as_str()));
    let skills = fields.get_mut("skills").and_then(Value::as_array_mut).into_iter().flatten();
    skills.filter_map(Value::as_object_mut).for_each(|skill| drop(skill.remove("security")));
    // Protobuf leaves out a flag that is false.
    let extensions = card.pointer_mut("/capabilities/extensions").and_then(Value::as_array_mut).into_iter().flatten();
    for extension in extensions.filter_map(Value::as_object_mut) {
        extension.retain(|name, value| name != "required" || *value != false);
    }
    let is_wrapper = |name: &str| SCHEMES.iter().any(|(wrapper, _)| *wrapper == name);
    for scheme in schemes(card).filter(|scheme| scheme.keys().any(|name| is_wrapper(name))) {
        scheme.retain(|name, _| is_wrapper(name));
    }
}

/// Removes the fields that say what a reader of 0.3 would assume without them.
pub(super) fn remove_older_defaults(card: &mut Value) {
    let Value::Object(fields) = card else { return };
    let defaults = [("preferredTransport", "JSONRPC"), ("protocolVersion", "0.3.0")];
    fields.retain(|name, value| !defaults.iter().any(|(field, default)| field == name && value == default));
    schemes(card).for_each(|scheme| drop(scheme.remove("type")));
}

fn schemes(card: &mut Value) -> impl Iterator<Item = &mut Map<String, Value>> {
    let schemes = card.get_mut("securitySchemes").and_then(Value::as_object_mut);
    schemes.into_iter().flat_map(|schemes| schemes.values_mut()).filter_map(Value::as_object_mut)
}

/// Spells the card's security in the form of 0.3 too. A client of 0.3 rejects a card with a scheme that it cannot read.
pub fn add_older_security(card: &mut Value) {
    for scheme in schemes(card) {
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
