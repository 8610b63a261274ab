//! The standard `OTEL_` variables that we read ourselves. The SDK reads the others.
//!
//! Left to itself, the SDK would export to localhost with no endpoint set, ignore the variables that turn a signal off,
//! send JSON when asked for gRPC, and leave resource attributes percent-encoded.

use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry_otlp::Protocol;
use opentelemetry_sdk::Resource;
use percent_encoding::percent_decode_str;
use url::Url;

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Where one signal goes.
pub struct Destination {
    pub url: Url,
    pub protocol: Protocol,
    pub timeout: Duration,
}

impl Destination {
    /// An error names the variable and never its value, which may hold a key.
    pub fn read(variable: Variables, signal: &str) -> Result<Option<Self>, String> {
        let own = |name: &str| variable(&format!("OTEL_EXPORTER_OTLP_{signal}_{name}"));
        let shared = |name: &str| variable(&format!("OTEL_EXPORTER_OTLP_{name}"));
        let either = |name: &str| own(name).or_else(|| shared(name));
        let below = |base: String| format!("{}/v1/{}", base.trim_end_matches('/'), signal.to_lowercase());
        let is_wanted = variable("OTEL_SDK_DISABLED").is_none_or(|value| !value.eq_ignore_ascii_case("true"))
            && variable(&format!("OTEL_{signal}_EXPORTER")).is_none_or(|names| names.contains("otlp"));
        let Some(url) = own("ENDPOINT").or_else(|| shared("ENDPOINT").map(below)).filter(|_| is_wanted) else {
            return Ok(None);
        };
        let url = Url::parse(&url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or("OTEL_EXPORTER_OTLP_ENDPOINT must be an http or https URL")?;
        let protocol = match either("PROTOCOL").as_deref() {
            None | Some("http/protobuf") => Protocol::HttpBinary,
            Some("http/json") => Protocol::HttpJson,
            Some(_) => return Err("OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf or http/json".to_owned()),
        };
        let millis = either("TIMEOUT").and_then(|millis| millis.parse().ok()).filter(|millis| *millis > 0);
        Ok(Some(Self { url, protocol, timeout: Duration::from_millis(millis.unwrap_or(10_000)) }))
    }
}

pub fn resource(variable: Variables) -> Resource {
    let decoded = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let attributes = variable("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
    let attributes = attributes.split(',').filter_map(|pair| pair.split_once('='));
    Resource::builder_empty()
        .with_service_name("a2a-ledger")
        // Counters start from zero in each process, so each process must be a series of its own.
        .with_attribute(KeyValue::new("service.instance.id", format!("{:032x}", rand::random::<u128>())))
        .with_attributes(attributes.map(|(key, value)| KeyValue::new(decoded(key), decoded(value))))
        .with_attributes(variable("OTEL_SERVICE_NAME").map(|name| KeyValue::new("service.name", name)))
        .build()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Result<[Option<String>; 2], String> {
        let find = |name: &str| variables.iter().find(|(key, _)| name.ends_with(key)).map(|(_, it)| (*it).to_owned());
        let url = |signal| Destination::read(&find, signal).map(|to| to.map(|to| to.url.into()));
        Ok([url("TRACES")?, url("METRICS")?])
    }

    #[test]
    fn only_an_endpoint_turns_a_signal_on() {
        let base = ("OTLP_ENDPOINT", "http://127.0.0.1:1/otlp/");
        let own = ("TRACES_ENDPOINT", "http://127.0.0.1:2/in");
        let metrics = Some("http://127.0.0.1:1/otlp/v1/metrics".to_owned());
        assert_eq!(read(&[("SERVICE_NAME", "shop")]), Ok([None, None]));
        assert_eq!(read(&[base, own]), Ok([Some(own.1.to_owned()), metrics.clone()]));
        assert_eq!(read(&[base, ("TRACES_EXPORTER", "none")]), Ok([None, metrics]));
        assert_eq!(read(&[base, ("SDK_DISABLED", "TRUE")]), Ok([None, None]));
    }

    #[test]
    fn a_bad_value_is_named_and_not_quoted() {
        let base = ("OTLP_ENDPOINT", "http://127.0.0.1:1");
        for bad in [("OTLP_ENDPOINT", "s3cret:4317"), ("OTLP_PROTOCOL", "s3cret")] {
            let problem = read(&[bad, base]).unwrap_err();
            assert!(problem.contains(bad.0) && !problem.contains("s3cret"), "{problem}");
        }
    }
}
