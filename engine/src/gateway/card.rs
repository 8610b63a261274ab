//! An agent's card, as the gateway serves it.

use serde_json::{Value, json};
use wire::AgentCard;

use crate::server;

/// The fields that say what an agent does. Any other may give its own address or security, or sign them.
const DESCRIPTIVE: [&str; 9] = [
    "name",
    "description",
    "version",
    "provider",
    "documentationUrl",
    "iconUrl",
    "defaultInputModes",
    "defaultOutputModes",
    "skills",
];

/// `security` has the fields that say how to be let in to the gateway.
pub(super) fn readdressed(theirs: &Value, name: &str, url: &str, security: Value) -> Value {
    let interfaces = server::interfaces(url);
    let ours = AgentCard {
        name,
        description: name,
        version: "1.0.0",
        interfaces,
        streaming: true,
        push: false,
        skills: vec![],
    };
    let mut card = ours.write();
    for field in DESCRIPTIVE.into_iter().filter(|field| !theirs[field].is_null()) {
        card[field] = theirs[field].clone();
    }
    if let Some(extensions) = theirs.pointer("/capabilities/extensions").filter(|it| it.is_array()) {
        card["capabilities"]["extensions"] = extensions.clone();
    }
    for skill in card["skills"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        skill.retain(|field, _| !field.starts_with("security"));
        // Protobuf leaves out what is empty, and clients of 0.3 need these.
        skill.entry("tags").or_insert(json!([]));
        skill.entry("description").or_insert(json!(""));
    }
    if let (Value::Object(card), Value::Object(security)) = (&mut card, security) {
        card.extend(security);
    }
    card
}
