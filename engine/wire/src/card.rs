//! Works out a route from an agent's card and our settings.

use projections::{Binding, Protocol, Route};
use serde_json::Value;
use url::{Host, Url};

use super::json::{field, list, text};
use crate::agent::Connection;

/// The addresses that were configured. No other origin is ever called, whatever a card says.
pub(super) struct Addresses {
    pub card: Url,
    pub endpoint: Option<Url>,
    /// The origin that calls go to, with a closing slash.
    pub origin: String,
}

impl Addresses {
    pub fn new(connection: &Connection) -> Result<Self, String> {
        let card = parse_url(&connection.url, "url")?;
        let endpoint = connection.endpoint.as_deref().map(|url| parse_url(url, "endpoint")).transpose()?;
        let origin = format!("{}/", endpoint.as_ref().unwrap_or(&card).origin().ascii_serialization());
        Ok(Self { card, endpoint, origin })
    }

    /// Where to look for the card, in order.
    pub fn card_urls(&self) -> Vec<Url> {
        let (given, path) = (&self.card, self.card.path().trim_end_matches('/'));
        if path.ends_with(".json") {
            let mut bare = given.clone();
            bare.set_path(path);
            let mut urls = vec![given.clone(), bare];
            urls.dedup();
            return urls;
        }
        let well_known = ["agent-card.json", "agent.json"].map(|name| {
            let mut url = given.clone();
            url.set_path(&format!("{path}/.well-known/{name}"));
            url
        });
        let mut urls = Vec::from(well_known);
        if given.query().is_some() {
            urls.insert(0, given.clone());
        } else if !path.is_empty() {
            urls.insert(1, given.clone());
        }
        urls
    }

    /// The address to use for one that a card names.
    fn admit(&self, named: &str) -> Result<Url, String> {
        if let Some(endpoint) = &self.endpoint {
            return Ok(endpoint.clone());
        }
        let mut url =
            self.card.join(named).map_err(|_| "its card gives an address that is not a URL; set `endpoint`")?;
        // A server often names the address that it listens on, which means nothing from here.
        if is_loopback(&url) || is_wildcard(&url) {
            let mut moved = url.clone();
            if moved.set_host(self.card.host_str()).is_ok() && moved.origin() == self.card.origin() {
                url = moved;
            }
        }
        if url.origin() != self.card.origin() {
            return Err(format!(
                "its card sends calls to {}, which is not the configured origin {}; if that is right, set `endpoint`",
                without_secrets(&url),
                self.card.origin().ascii_serialization()
            ));
        }
        strip_user(&mut url);
        Ok(url)
    }
}

/// Parses a configured URL. The errors do not quote it, since it may hold a secret.
pub(super) fn parse_url(text: &str, setting: &str) -> Result<Url, String> {
    let mut url = Url::parse(text)
        .ok()
        .filter(|url| ["http", "https"].contains(&url.scheme()))
        .ok_or_else(|| format!("`{setting}` must be a URL that starts with http:// or https://"))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(format!("`{setting}` must not hold a user name or password; configure credentials instead"));
    }
    url.set_fragment(None);
    Ok(url)
}

fn strip_user(url: &mut Url) {
    // These fail only for URLs that cannot have a user.
    let _ = (url.set_username(""), url.set_password(None));
    url.set_fragment(None);
}

/// A URL as it may appear in an error.
pub(super) fn without_secrets(url: &Url) -> Url {
    let mut url = url.clone();
    strip_user(&mut url);
    url.set_query(None);
    url
}

pub(super) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name.trim_end_matches('.') == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}

fn is_wildcard(url: &Url) -> bool {
    matches!(url.host_str(), Some("0.0.0.0" | "[::]"))
}

/// One of the ways in that a card offers.
struct Interface<'a> {
    url: &'a str,
    binding: Option<Binding>,
    protocol: Option<Protocol>,
    tenant: Option<&'a str>,
}

/// The card's interfaces in its order of preference: those of 1.0's list, then those of 0.3's fields.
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

pub(super) fn is_card(value: &Value) -> bool {
    !interfaces(value).is_empty() || (text(value, &["name"]).is_some() && value.get("capabilities").is_some())
}

pub(super) fn capability(card: &Value, spellings: &[&str]) -> bool {
    field(&card["capabilities"], spellings).is_some_and(|flag| *flag == true)
}

/// We keep an answer of any kind, but agents compare media types letter for letter, so their own are named.
fn output_modes(card: &Value) -> Vec<String> {
    const MOST: usize = 32;
    let of_skills = list(card, &["skills"]).iter().flat_map(|skill| list(skill, &["outputModes", "output_modes"]));
    let offered = list(card, &["defaultOutputModes", "default_output_modes"]).iter().chain(of_skills);
    let offered = offered.filter_map(Value::as_str).filter(|mode| mode.len() <= 255);
    let mut modes = Vec::new();
    for mode in ["text/plain", "application/json"].into_iter().chain(offered).map(str::to_owned) {
        if modes.len() < MOST && !modes.contains(&mode) {
            modes.push(mode);
        }
    }
    modes
}

/// Where the agent is to send notifications, if that is set and its card offers them.
pub(super) fn push_url<'a>(card: &Value, connection: &'a Connection) -> Option<&'a str> {
    connection.push_url.as_deref().filter(|_| capability(card, &["pushNotifications", "push_notifications"]))
}

/// The route that `card` and our settings agree on.
pub(super) fn route(card: &Value, connection: &Connection, addresses: &Addresses) -> Result<Route, String> {
    let required = list(&card["capabilities"], &["extensions"]).iter().filter(|entry| entry["required"] == true);
    let mut required = required.filter_map(|entry| text(entry, &["uri"]));
    if let Some(uri) = required.find(|uri| !connection.extensions.iter().any(|ours| ours == uri)) {
        return Err(format!("it requires the extension {uri}; if your messages follow that, add it to `extensions`"));
    }

    let offered = interfaces(card);
    let build = |url: Url, binding, protocol, tenant: Option<&str>| {
        let digest = blake3::hash(card.to_string().as_bytes()).to_hex()[..32].to_owned();
        let mut route = Route::new(url.into(), protocol, binding, digest);
        // The Python SDK for 0.3 stops notifying once a message's stream is cut, which is when it is needed.
        route.streaming =
            connection.streaming && capability(card, &["streaming"]) && push_url(card, connection).is_none();
        route.tenant = tenant.map(str::to_owned);
        route.output_modes = output_modes(card).into();
        route
    };
    let mut objection = None;
    for interface in &offered {
        let (Some(binding), Some(protocol)) = (interface.binding, interface.protocol) else { continue };
        if connection.binding.is_none_or(|wanted| wanted == binding) {
            match addresses.admit(interface.url) {
                Ok(url) => return Ok(build(url, binding, protocol, interface.tenant)),
                Err(why) => objection = objection.or(Some(why)),
            }
        }
    }
    // Settings that say where and how are enough, whatever the card leaves out.
    if let Some(endpoint) = addresses.endpoint.clone().filter(|_| connection.binding.is_some() || offered.is_empty()) {
        let protocol = offered.iter().find_map(|interface| interface.protocol).unwrap_or(Protocol::V1);
        return Ok(build(endpoint, connection.binding.unwrap_or(Binding::JsonRpc), protocol, None));
    }
    Err(objection.unwrap_or_else(|| match connection.binding {
        Some(binding) => format!("its card does not offer the {binding} binding; remove `binding`, or set `endpoint`"),
        None => "its card offers neither JSON-RPC nor HTTP+JSON in A2A 1.0 or 0.3; if it speaks one of them, \
                 set `endpoint` and `binding`"
            .to_owned(),
    }))
}
