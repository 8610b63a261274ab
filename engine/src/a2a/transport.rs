//! HTTP, behind a seam that a simulator can take over.

use std::{error::Error, time::Duration};

use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt, future::BoxFuture, stream::BoxStream};
use url::Url;

use super::card::is_loopback;
use crate::agent::Connection;

/// A response's body, as it arrives. An error means that the connection broke.
pub type Body = BoxStream<'static, Result<Bytes, String>>;

/// Why a request drew no response.
#[derive(Debug)]
pub enum TransportError {
    /// Provably, no byte of the request left.
    NotSent(String),
    /// The request may have arrived.
    Broken(String),
}

/// Makes one HTTP request. It must never retry or follow a redirect; timeouts are the caller's.
pub trait Transport: Send + Sync {
    /// Gives the response as soon as its head has come.
    fn exchange(&self, request: http::Request<Bytes>) -> BoxFuture<'_, Result<http::Response<Body>, TransportError>>;
}

/// A server that closes an idle connection just as we use it puts a message in doubt. Common servers wait two
/// seconds or more, so we give the connection up first.
const IDLE_CONNECTION: Duration = Duration::from_millis(1500);
const LONGEST_CONNECT: Duration = Duration::from_secs(10);

/// The real network.
pub(super) struct Network(reqwest::Client);

impl Network {
    /// `urls` stand for every origin that will be called.
    pub fn new(connection: &Connection, urls: &[&Url]) -> Result<Self, String> {
        let https = urls.iter().any(|url| url.scheme() == "https");
        let mut builder = reqwest::Client::builder()
            .tls_backend_preconfigured(connection.tls.client_config(https)?)
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            // Well inside the call's timeout, so that a host which never accepts is "not sent" rather than in doubt.
            .connect_timeout((connection.timeout / 2).min(LONGEST_CONNECT))
            .pool_idle_timeout(IDLE_CONNECTION)
            .user_agent(concat!("a2a-ledger/", env!("CARGO_PKG_VERSION")));
        if urls.iter().all(|url| is_loopback(url)) {
            builder = builder.no_proxy();
        }
        builder.build().map(Self).map_err(describe)
    }
}

impl Transport for Network {
    fn exchange(&self, request: http::Request<Bytes>) -> BoxFuture<'_, Result<http::Response<Body>, TransportError>> {
        async move {
            let request = request.try_into().map_err(|error| TransportError::NotSent(describe(error)))?;
            let mut response = self.0.execute(request).await.map_err(|error| match error.is_connect() {
                true => TransportError::NotSent(describe(error)),
                false => TransportError::Broken(describe(error)),
            })?;
            let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
            let mut converted = http::Response::new(response.bytes_stream().map_err(describe).boxed());
            *converted.status_mut() = status;
            *converted.headers_mut() = headers;
            Ok(converted)
        }
        .boxed()
    }
}

/// The root cause. The layers above it say little, and quote the URL, which may hold a key.
fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let mut cause: &dyn Error = &error;
    while let Some(source) = cause.source() {
        cause = source;
    }
    cause.to_string()
}
