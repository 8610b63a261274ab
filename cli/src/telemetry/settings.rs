//! OpenTelemetry's standard environment variables, and the collector that they name.

use std::{collections::BTreeMap, error::Error, time::Duration};

use percent_encoding::percent_decode_str;
use reqwest::{
    Client,
    header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
    redirect,
};
use url::{Host, Url};

use super::encoding::Message;

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Default)]
pub struct Settings {
    pub traces: Option<Destination>,
    pub metrics: Option<Destination>,
    pub resource: BTreeMap<String, String>,
}

/// Where one signal goes.
pub struct Destination {
    url: Url,
    headers: HeaderMap,
    json: bool,
    timeout: Duration,
    pub interval: Duration,
}

impl Settings {
    /// An error names the variable and never its value, which may hold a key.
    pub fn read(variable: Variables) -> Result<Self, String> {
        if variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return Ok(Self::default());
        }
        let mut resource = BTreeMap::from([
            ("service.name".to_owned(), "a2a-ledger".to_owned()),
            // Counters start from zero in each process, so each must be a series of its own.
            ("service.instance.id".to_owned(), format!("{:x}-{:x}", super::now(), std::process::id())),
        ]);
        resource.extend(pairs(variable("OTEL_RESOURCE_ATTRIBUTES")));
        resource.extend(variable("OTEL_SERVICE_NAME").map(|name| ("service.name".to_owned(), name)));
        Ok(Self {
            traces: Destination::read(variable, "TRACES", ("OTEL_BSP_SCHEDULE_DELAY", 5_000))?,
            metrics: Destination::read(variable, "METRICS", ("OTEL_METRIC_EXPORT_INTERVAL", 60_000))?,
            resource,
        })
    }
}

impl Destination {
    fn read(variable: Variables, signal: &str, interval: (&str, u64)) -> Result<Option<Self>, String> {
        let own = |name: &str| variable(&format!("OTEL_EXPORTER_OTLP_{signal}_{name}"));
        let shared = |name: &str| variable(&format!("OTEL_EXPORTER_OTLP_{name}"));
        let either = |name: &str| own(name).or_else(|| shared(name));
        let below = |base: String| format!("{}/v1/{}", base.trim_end_matches('/'), signal.to_lowercase());
        let wanted = variable(&format!("OTEL_{signal}_EXPORTER")).is_none_or(|names| names.contains("otlp"));
        let Some(url) = own("ENDPOINT").or_else(|| shared("ENDPOINT").map(below)).filter(|_| wanted) else {
            return Ok(None);
        };
        let url = Url::parse(&url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or("OTEL_EXPORTER_OTLP_ENDPOINT must be an http or https URL")?;
        let json = match either("PROTOCOL").as_deref() {
            None | Some("http/protobuf") => false,
            Some("http/json") => true,
            Some(_) => return Err("OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf or http/json".to_owned()),
        };
        let headers = pairs(either("HEADERS"))
            .into_iter()
            .map(|(name, value)| Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?)));
        let headers =
            headers.collect::<Option<_>>().ok_or("OTEL_EXPORTER_OTLP_HEADERS has a character that HTTP forbids")?;
        let millis = |value: Option<String>, default| {
            Duration::from_millis(value.and_then(|it| it.parse().ok()).filter(|it| *it > 0).unwrap_or(default))
        };
        let (timeout, interval) = (millis(either("TIMEOUT"), 10_000), millis(variable(interval.0), interval.1));
        Ok(Some(Self { url, headers, json, timeout, interval }))
    }

    /// Sends one request. The client is made on first use, so a command with nothing to export pays for none.
    pub async fn post(&self, client: &mut Option<Client>, request: &Message) -> Result<(), String> {
        let client = match client {
            Some(client) => client,
            None => client.insert(self.client()?),
        };
        let (media_type, body) = match self.json {
            true => ("application/json", request.to_json().to_string().into_bytes()),
            false => ("application/x-protobuf", request.to_protobuf()),
        };
        let request = client.post(self.url.clone()).headers(self.headers.clone()).header(CONTENT_TYPE, media_type);
        match request.body(body).send().await.map_err(root_cause)?.status() {
            status if status.is_success() => Ok(()),
            status => Err(format!("the collector answered with HTTP {status}")),
        }
    }

    fn client(&self) -> Result<Client, String> {
        // The provider that the engine falls back on. Installing it fails only if there is one already.
        #[allow(deprecated)]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = Client::builder().timeout(self.timeout).redirect(redirect::Policy::none());
        if self.url.scheme() == "http" {
            // Reading the system's certificates takes time, and fails where there are none.
            builder = builder.tls_certs_only([]);
        }
        let local = match self.url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            name => name == Some(Host::Domain("localhost")),
        };
        if local { builder.no_proxy() } else { builder }.build().map_err(root_cause)
    }
}

/// The layers above it quote the URL.
fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
    format!("the collector cannot be reached: {}", causes.last().unwrap_or(&error))
}

/// `key=value,key=value`, percent-encoded.
fn pairs(list: Option<String>) -> Vec<(String, String)> {
    let decoded = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let pairs = list.iter().flat_map(|list| list.split(',')).filter_map(|pair| pair.split_once('='));
    pairs.map(|(key, value)| (decoded(key), decoded(value))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Result<[Option<String>; 2], String> {
        let find = |name: &str| variables.iter().find(|(key, _)| name.ends_with(key)).map(|(_, it)| (*it).to_owned());
        Settings::read(&find).map(|it| [it.traces, it.metrics].map(|to| to.map(|to| to.url.into())))
    }

    #[test]
    fn only_an_endpoint_turns_a_signal_on() {
        let (base, own) = (("OTLP_ENDPOINT", "http://127.0.0.1:1/otlp/"), ("TRACES_ENDPOINT", "http://127.0.0.1:2/in"));
        let metrics = Some("http://127.0.0.1:1/otlp/v1/metrics".to_owned());
        assert_eq!(read(&[("SERVICE_NAME", "shop")]), Ok([None, None]));
        assert_eq!(read(&[base, own]), Ok([Some(own.1.to_owned()), metrics.clone()]));
        assert_eq!(read(&[base, ("TRACES_EXPORTER", "none")]), Ok([None, metrics]));
        assert_eq!(read(&[base, ("SDK_DISABLED", "TRUE")]), Ok([None, None]));
    }

    #[test]
    fn a_bad_value_is_named_and_not_quoted() {
        let base = ("OTLP_ENDPOINT", "http://127.0.0.1:1");
        for bad in [("OTLP_ENDPOINT", "s3cret:4317"), ("OTLP_PROTOCOL", "s3cret"), ("OTLP_HEADERS", "key=s3cret%0A")] {
            let problem = read(&[bad, base]).unwrap_err();
            assert!(problem.contains(bad.0) && !problem.contains("s3cret"), "{problem}");
        }
    }
}
