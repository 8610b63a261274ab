//! The HTTP client that the OTLP exporter sends with.
//!
//! The exporter's default client follows redirects, uses a proxy for loopback and tells nobody when an export fails.

use std::{
    error::Error,
    fmt,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{RetryPolicy, WithExportConfig, WithHttpConfig};
use reqwest::{blocking::Client, redirect};
use url::Host;

use super::{not_exported, settings::Destination};
use crate::context::Context;

pub struct Collector {
    destination: Destination,
    cx: Arc<Context>,
    /// Made on first use, so that a command with nothing to export does not pay for it.
    client: OnceLock<Result<Client, String>>,
    is_failing: AtomicBool,
}

impl Collector {
    pub fn new(destination: Destination, cx: &Arc<Context>) -> Self {
        Self { destination, cx: cx.clone(), client: OnceLock::new(), is_failing: false.into() }
    }

    /// Points an exporter at this collector.
    pub fn configure<B: WithExportConfig + WithHttpConfig>(self, exporter: B) -> B {
        exporter
            .with_endpoint(self.destination.url.as_str())
            .with_protocol(self.destination.protocol)
            .with_retry_policy(RetryPolicy::disabled())
            .with_http_client(self)
    }

    fn post(&self, request: Request<Bytes>) -> Result<(), String> {
        let client = self.client.get_or_init(|| self.new_client()).as_ref()?;
        let (head, body) = request.into_parts();
        let request = client.post(self.destination.url.clone()).headers(head.headers).body(body);
        match request.send().map_err(root_cause)?.status() {
            status if status.is_success() => Ok(()),
            status => Err(format!("the collector answered with HTTP {status}")),
        }
    }

    fn new_client(&self) -> Result<Client, String> {
        let Destination { url, timeout, .. } = &self.destination;
        // The engine uses the same provider. Installing it fails only if there is one already.
        #[allow(deprecated)]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = Client::builder().timeout(*timeout).redirect(redirect::Policy::none());
        if url.scheme() == "http" {
            // Reading the system's certificates takes time, and fails where there are none.
            builder = builder.tls_certs_only([]);
        }
        let is_local = match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            name => name == Some(Host::Domain("localhost")),
        };
        if is_local { builder.no_proxy() } else { builder }.build().map_err(root_cause)
    }
}

#[async_trait::async_trait]
impl HttpClient for Collector {
    /// This may block, because the SDK gives each exporter a thread of its own.
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let sent = self.post(request);
        let was_failing = self.is_failing.swap(sent.is_err(), Relaxed);
        // One warning is enough for each outage.
        if !was_failing && let Err(why) = &sent {
            not_exported(&self.cx, why);
        }
        Ok(sent.map(|()| Response::default())?)
    }
}

/// Leaves out the URL, which may hold a key.
impl fmt::Debug for Collector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Collector").finish_non_exhaustive()
    }
}

/// Only the innermost cause is given, because the outer ones quote the URL.
fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
    format!("the collector cannot be reached: {}", causes.last().unwrap_or(&error))
}
