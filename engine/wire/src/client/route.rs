//! Works out a route from an agent's card and our settings.

use projections::{Binding, Protocol, Route};
use serde_json::Value;
use url::{Host, Url};

use crate::{agent::ConnectionSettings, codec::card, model::AgentCard};

/// The addresses that were configured. No other origin is ever called, whatever a card says.
pub(crate) struct Addresses {
    pub card: Url,
    pub endpoint: Option<Url>,
    /// The origin that calls go to, with a closing slash.
    pub origin: String,
}

impl Addresses {
    pub fn new(connection: &ConnectionSettings) -> Result<Self, String> {
        let card = parse_url(&connection.url, "url")?;
        let endpoint = connection.endpoint.as_deref().map(|url| parse_url(url, "endpoint")).transpose()?;
        let origin = format!("{}/", endpoint.as_ref().unwrap_or(&card).origin().ascii_serialization());
        Ok(Self { card, endpoint, origin })
    }

    /// Where messages go, for an approver. A query may hold a secret, so it shows only as a short digest.
    pub fn shown(&self) -> String {
        let shown = |url: &Url| match url.query() {
            Some(query) => format!("{}?…{}", without_secrets(url), &blake3::hash(query.as_bytes()).to_hex()[..8]),
            None => url.to_string(),
        };
        match &self.endpoint {
            Some(endpoint) => format!("{} (its card is at {})", shown(endpoint), shown(&self.card)),
            None => shown(&self.card),
        }
    }

    /// Where to look for the card, in order.
    pub fn card_urls(&self) -> Vec<Url> {
        let given = &self.card;
        let path = given.path().trim_end_matches('/');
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
    fn resolve(&self, named: &str) -> Result<Url, String> {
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

/// None unless the text is an `http` or `https` URL.
pub fn http_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()))
}

/// Parses a configured URL. The errors do not quote it, since it may hold a secret.
pub(crate) fn parse_url(text: &str, setting: &str) -> Result<Url, String> {
    let mut url =
        http_url(text).ok_or_else(|| format!("`{setting}` must be a URL that starts with http:// or https://"))?;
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
pub(crate) fn without_secrets(url: &Url) -> Url {
    let mut url = url.clone();
    strip_user(&mut url);
    url.set_query(None);
    url
}

pub(crate) fn is_loopback(url: &Url) -> bool {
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

/// We keep an answer of any kind, but agents compare media types letter for letter, so their own are named.
fn output_modes(card: &Value) -> Vec<String> {
    const MOST: usize = 32;
    let offered = card::output_modes(card).filter(|mode| mode.len() <= 255);
    let mut modes = Vec::new();
    for mode in card::MEDIA_TYPES.into_iter().chain(offered).map(str::to_owned) {
        if modes.len() < MOST && !modes.contains(&mode) {
            modes.push(mode);
        }
    }
    modes
}

/// Where the agent is to send notifications, if that is set and its card offers them.
pub(crate) fn push_url<'a>(card: &Value, connection: &'a ConnectionSettings) -> Option<&'a str> {
    connection.push_url.as_deref().filter(|_| card::offers_push(card))
}

/// The route that `card` and our settings agree on.
pub(crate) fn route(card: &Value, connection: &ConnectionSettings, addresses: &Addresses) -> Result<Route, String> {
    if let Some(uri) = card::required_extensions(card).find(|uri| !connection.extensions.iter().any(|ours| ours == uri))
    {
        return Err(format!("it requires the extension {uri}; if your messages follow that, add it to `extensions`"));
    }

    let AgentCard { interfaces: offered, streaming, .. } = AgentCard::read(card);
    let build = |url: Url, binding, protocol, tenant: Option<&str>| {
        let digest = blake3::hash(card.to_string().as_bytes()).to_hex()[..32].to_owned();
        let mut route = Route::new(url.into(), protocol, binding, digest);
        // The Python SDK for 0.3 stops notifying once a message's stream is cut, which is when it is needed.
        route.streaming = connection.streaming && streaming && push_url(card, connection).is_none();
        route.tenant = tenant.map(str::to_owned);
        route.output_modes = output_modes(card).into();
        route
    };
    let mut first_problem = None;
    for interface in &offered {
        let Some((binding, protocol)) = interface.binding.zip(interface.protocol) else { continue };
        if connection.binding.is_none_or(|wanted| wanted == binding) {
            match addresses.resolve(interface.url) {
                Ok(url) => return Ok(build(url, binding, protocol, interface.tenant)),
                Err(why) => first_problem = first_problem.or(Some(why)),
            }
        }
    }
    // Settings that say where and how are enough, whatever the card leaves out.
    if let Some(endpoint) = addresses.endpoint.clone().filter(|_| connection.binding.is_some() || offered.is_empty()) {
        let protocol = offered.iter().find_map(|interface| interface.protocol).unwrap_or(Protocol::V1);
        return Ok(build(endpoint, connection.binding.unwrap_or(Binding::JsonRpc), protocol, None));
    }
    Err(first_problem.unwrap_or_else(|| match connection.binding {
        Some(binding) => format!("its card does not offer the {binding} binding; remove `binding`, or set `endpoint`"),
        None => "its card offers neither JSON-RPC nor HTTP+JSON in A2A 1.0 or 0.3; if it speaks one of them, \
                 set `endpoint` and `binding`"
            .to_owned(),
    }))
}
