//! Cards. 1.0 lists an agent's interfaces, and 0.3 gives the first in the card's own fields. One card can do both.

use projections::{Binding, Protocol};
use serde_json::{Value, json};

use super::{
    json::{field, list, text},
    ordered::object,
};
use crate::model::{AgentCard, Interface, Skill};

/// The media types that our clients and our servers always take.
pub(crate) const MEDIA_TYPES: [&str; 2] = ["text/plain", "application/json"];

impl<'a> AgentCard<'a> {
    pub fn write(&self) -> Value {
        let of = |protocol| self.interfaces.iter().filter(move |it| it.protocol == Some(protocol));
        let binding = |it: &Interface| if it.binding == Some(Binding::Rest) { "HTTP+JSON" } else { "JSONRPC" };
        let current = of(Protocol::V1).map(|it| {
            let located = object().with("url", it.url).with_some("tenant", it.tenant);
            located.with("protocolBinding", binding(it)).with("protocolVersion", Protocol::V1)
        });
        let skill = |it: &Skill| json!({"id": it.id, "name": it.name, "description": it.description, "tags": it.tags});
        let mut card = json!({
            "name": self.name,
            "description": self.description,
            "version": self.version,
            "supportedInterfaces": Vec::from_iter(current),
            "capabilities": {"streaming": self.streaming, "pushNotifications": self.push, "extendedAgentCard": false},
            "defaultInputModes": MEDIA_TYPES,
            "defaultOutputModes": MEDIA_TYPES,
            "skills": Vec::from_iter(self.skills.iter().map(skill)),
        });
        let mut older = of(Protocol::V03);
        if let Some(first) = older.next() {
            card["url"] = first.url.into();
            card["preferredTransport"] = binding(first).into();
            card["protocolVersion"] = "0.3.0".into();
            card["additionalInterfaces"] = older.map(|it| json!({"url": it.url, "transport": binding(it)})).collect();
        }
        card
    }

    pub(crate) fn read(card: &'a Value) -> Self {
        let text = |object, name| text(object, &[name]).unwrap_or_default();
        let skills = list(card, &["skills"]).iter().map(|skill| Skill {
            id: text(skill, "id"),
            name: text(skill, "name"),
            description: text(skill, "description"),
            tags: list(skill, &["tags"]).iter().filter_map(Value::as_str).collect(),
        });
        Self {
            name: text(card, "name"),
            description: text(card, "description"),
            version: text(card, "version"),
            interfaces: interfaces(card),
            streaming: capability(card, &["streaming"]),
            push: offers_push(card),
            skills: skills.collect(),
        }
    }
}

/// Those of 1.0's list, then those of 0.3's fields.
fn interfaces(card: &Value) -> Vec<Interface<'_>> {
    const VERSION: &[&str] = &["protocolVersion", "protocol_version"];
    const BINDING: &[&str] =
        &["protocolBinding", "protocol_binding", "transport", "preferredTransport", "preferred_transport"];
    let current = list(card, &["supportedInterfaces", "supported_interfaces"]).iter().map(|entry| (entry, "1"));
    let older = [card].into_iter().chain(list(card, &["additionalInterfaces", "additional_interfaces"]));
    let read = current.chain(older.map(|entry| (entry, "0"))).filter_map(|(entry, assumed)| {
        let binding = text(entry, BINDING).unwrap_or("JSONRPC").to_ascii_uppercase().replace(['-', '_', '+'], "");
        let version = text(entry, VERSION).or(text(card, VERSION)).unwrap_or(assumed);
        Some(Interface {
            url: text(entry, &["url"])?,
            binding: match binding.as_str() {
                "JSONRPC" => Some(Binding::JsonRpc),
                "HTTPJSON" | "REST" => Some(Binding::Rest),
                _ => None,
            },
            protocol: match version.trim_start_matches('v').split('.').next() {
                Some("1") => Some(Protocol::V1),
                Some("0") => Some(Protocol::V03),
                _ => None,
            },
            tenant: text(entry, &["tenant"]),
        })
    });
    read.collect()
}

pub(crate) fn is_card(value: &Value) -> bool {
    !interfaces(value).is_empty() || (text(value, &["name"]).is_some() && value.get("capabilities").is_some())
}

pub(crate) fn offers_push(card: &Value) -> bool {
    capability(card, &["pushNotifications", "push_notifications"])
}

pub(crate) fn asks_for_credentials(card: &Value) -> bool {
    !list(card, &["securityRequirements", "security_requirements", "security"]).is_empty()
}

pub(crate) fn required_extensions(card: &Value) -> impl Iterator<Item = &str> {
    let required = list(&card["capabilities"], &["extensions"]).iter().filter(|entry| entry["required"] == true);
    required.filter_map(|entry| text(entry, &["uri"]))
}

/// The media types that the agent or any of its skills answers in.
pub(crate) fn output_modes(card: &Value) -> impl Iterator<Item = &str> {
    let of_skills = list(card, &["skills"]).iter().flat_map(|skill| list(skill, &["outputModes", "output_modes"]));
    list(card, &["defaultOutputModes", "default_output_modes"]).iter().chain(of_skills).filter_map(Value::as_str)
}

fn capability(card: &Value, spellings: &[&str]) -> bool {
    field(&card["capabilities"], spellings).is_some_and(|flag| *flag == true)
}
