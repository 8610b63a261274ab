//! HTTP, behind a seam that a simulator can take over.
//!
//! The official Rust client is not used, because it reports every transport failure alike. "Never sent" could then not
//! be told from "may have run".

use std::{
    error::Error,
    pin::Pin,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicU8, Ordering},
    },
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt, future::BoxFuture, stream::BoxStream};
use http::Uri;
use http_body::{Frame, SizeHint};
use tokio::time::Instant;
use url::Url;

use super::{Clearance, route::is_loopback};
use crate::{agent::ConnectionSettings, sync::lock};

/// A response's body, as it arrives. An error means that the connection broke.
pub type Body = BoxStream<'static, Result<Bytes, String>>;

/// Why a request drew no response.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub enum TransportError {
    /// Provably, the server has not processed the request, and never will.
    NotSent(String),
    /// The request may have arrived.
    Broken(String),
}

/// Makes one HTTP request. It must never retry or follow a redirect; timeouts are the caller's.
pub trait Transport: Send + Sync {
    /// Gives the response as soon as its head has come.
    fn exchange(&self, request: http::Request<Bytes>) -> BoxFuture<'_, Result<http::Response<Body>, TransportError>>;
    /// Whether it holds a request's body back until the request can leave. Only the real network does.
    fn holds_bodies(&self) -> bool {
        false
    }
}

pub(super) const NOT_CLEARED: &str = "the ledger could not note that the message was leaving";

/// A server that closes an idle connection just as we use it puts a message in doubt. Common servers wait two
/// seconds or more, so we give the connection up first.
const IDLE_CONNECTION: Duration = Duration::from_millis(1500);
const LONGEST_CONNECT: Duration = Duration::from_secs(10);

/// The real network.
pub(super) struct Network {
    client: reqwest::Client,
    /// The address of the last request. Nearly all go to one, and parsing it is slow.
    last_address: Mutex<Option<(Uri, Url)>>,
}

impl Network {
    /// `urls` stand for every origin that will be called.
    pub fn new(connection: &ConnectionSettings, urls: &[&Url]) -> Result<Self, String> {
        let https = urls.iter().any(|url| url.scheme() == "https");
        let mut builder = reqwest::Client::builder()
            .tls_backend_preconfigured(tls::client_config(&connection.tls, https)?)
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            // Well inside the call's timeout, so that a host which never accepts is "not sent" rather than in doubt.
            .connect_timeout((connection.timeout / 2).min(LONGEST_CONNECT))
            .pool_idle_timeout(IDLE_CONNECTION)
            .user_agent(concat!("a2a-ledger/", env!("CARGO_PKG_VERSION")));
        if urls.iter().all(|url| is_loopback(url)) {
            builder = builder.no_proxy();
        }
        Ok(Self { client: builder.build().map_err(describe)?, last_address: Mutex::default() })
    }

    fn url(&self, uri: Uri) -> Result<Url, url::ParseError> {
        if let Some((_, url)) = lock(&self.last_address).as_ref().filter(|(last, _)| *last == uri) {
            return Ok(url.clone());
        }
        let url = Url::parse(&uri.to_string())?;
        *lock(&self.last_address) = Some((uri, url.clone()));
        Ok(url)
    }
}

impl Transport for Network {
    fn holds_bodies(&self) -> bool {
        true
    }

    fn exchange(&self, request: http::Request<Bytes>) -> BoxFuture<'_, Result<http::Response<Body>, TransportError>> {
        async move {
            let hold = request.extensions().get::<BodyHold>().cloned().unwrap_or_default();
            let (head, body) = request.into_parts();
            let url = self.url(head.uri).map_err(|error| TransportError::NotSent(error.to_string()))?;
            let mut request = reqwest::Request::new(head.method, url);
            *request.headers_mut() = head.headers;
            *request.body_mut() = Some(hold.wrap(body));
            let mut response = self.client.execute(request).await.map_err(|error| {
                match error.is_connect() || is_unprocessed(&error) || hold.call_off() {
                    true => TransportError::NotSent(describe(error)),
                    false => TransportError::Broken(describe(error)),
                }
            })?;
            let status = response.status();
            let headers = std::mem::take(response.headers_mut());
            let mut converted = http::Response::new(response.bytes_stream().map_err(describe).boxed());
            *converted.status_mut() = status;
            *converted.headers_mut() = headers;
            Ok(converted)
        }
        .boxed()
    }
}

/// HTTP/2 promises this of a refused stream, and of one above the last id in a graceful GOAWAY.
fn is_unprocessed(error: &reqwest::Error) -> bool {
    causes(error).filter_map(|cause| cause.downcast_ref::<h2::Error>()).any(|error| {
        let promise = if error.is_go_away() { h2::Reason::NO_ERROR } else { h2::Reason::REFUSED_STREAM };
        error.is_remote() && error.reason() == Some(promise)
    })
}

/// Tells a request that only waited, for a connection or a stream on one, from a request that left.
///
/// It travels in the request's extensions. With a transport that ignores it, every request counts as having left.
#[derive(Clone, Default)]
pub(super) struct BodyHold {
    state: Arc<AtomicU8>,
    left_at: Arc<OnceLock<Instant>>,
    clearance: Option<Clearance>,
}

impl BodyHold {
    const HELD: u8 = 1;
    const LEFT: u8 = 2;
    const CALLED_OFF: u8 = 3;

    pub fn new(clearance: Option<Clearance>) -> Self {
        Self { clearance, ..Self::default() }
    }

    pub fn is_cleared(&self) -> bool {
        self.clearance.as_ref().is_none_or(|clearance| clearance())
    }

    /// When its last byte left, if it was held.
    pub fn left_at(&self) -> Option<Instant> {
        self.left_at.get().copied()
    }

    /// Whether the request's last byte is still with us. If it is, it now never leaves.
    pub fn call_off(&self) -> bool {
        self.end_hold(Self::CALLED_OFF)
    }

    fn end_hold(&self, outcome: u8) -> bool {
        self.state.compare_exchange(Self::HELD, outcome, Ordering::AcqRel, Ordering::Acquire).is_ok()
    }

    fn wrap(&self, mut body: Bytes) -> reqwest::Body {
        if body.is_empty() {
            return body.into();
        }
        self.state.store(Self::HELD, Ordering::Release);
        reqwest::Body::wrap(HeldBody { first: body.split_to(1), rest: body, hold: self.clone() })
    }
}

/// hyper takes a body's first frame before it has a stream for it, and the second only once the first can go.
struct HeldBody {
    first: Bytes,
    rest: Bytes,
    hold: BodyHold,
}

impl http_body::Body for HeldBody {
    type Data = Bytes;
    type Error = &'static str;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        Poll::Ready(match (self.first.is_empty(), self.rest.is_empty()) {
            (false, _) => Some(Ok(Frame::data(std::mem::take(&mut self.first)))),
            (_, true) => None,
            _ if !self.hold.is_cleared() => Some(Err(NOT_CLEARED)),
            _ if self.hold.end_hold(BodyHold::LEFT) => {
                self.hold.left_at.get_or_init(Instant::now);
                Some(Ok(Frame::data(std::mem::take(&mut self.rest))))
            }
            _ => Some(Err("the request was called off")),
        })
    }

    fn is_end_stream(&self) -> bool {
        self.first.is_empty() && self.rest.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact((self.first.len() + self.rest.len()) as u64)
    }
}

/// The root cause. The layers above it say little, and quote the URL, which may hold a key.
fn describe(error: reqwest::Error) -> String {
    causes(&error.without_url()).last().map(ToString::to_string).unwrap_or_default()
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |cause| (*cause).source())
}
