//! Acts on a running ledger from a browser, the command line or any language. See `docs/console.md` and `docs/api.md`.
//!
//! A [`Console`] is one router with pages, a JSON API under `/api/v1/`, metrics, and a receiver for push
//! notifications. It lets in only a [`Caller`]: one that has a [token](Console::token), or one that the service's own
//! middleware has put among the request's extensions.
//!
//! ```no_run
//! use a2a_ledger::{Ledger, console::{Caller, Console}};
//!
//! # async fn serve(ledger: Ledger, token: String) -> Result<(), Box<dyn std::error::Error>> {
//! let console = Console::new(&ledger).token(token, Caller::operator("on-call"))?.host("trips.example.com");
//! let service = axum::Router::new().nest("/console", console.router());
//! axum::serve(tokio::net::TcpListener::bind("127.0.0.1:8080").await?, service).await?;
//! # Ok(())
//! # }
//! ```

mod api;
mod client;
mod confinement;
mod fields;
mod gate;
mod pages;
mod problem;
mod push;
mod scrape;
mod sign_ins;
#[cfg(unix)]
mod socket;
mod visit;

use std::{fmt, io, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::State,
    middleware,
    routing::{get, post},
    serve::{Listener, ListenerExt},
};
use http::StatusCode;
use projections::Label;
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub use self::{client::Client, problem::Problem};
use crate::{
    api::Ledger,
    error::{Error, Result},
    tokens::Tokens,
};

/// How long the last responses may take to leave, once the ledger has stopped.
const LAST_RESPONSES_WAIT: Duration = Duration::from_secs(2);

/// Who makes a request, and what they may do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    name: String,
    rights: Rights,
    /// What a conversation must have in order to exist for them.
    labels: Vec<Label>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Rights {
    Read,
    Operate,
    /// Can read the ledger's files anyway, so nothing is masked and any actor may be named.
    Own,
}

impl Caller {
    /// May read everything but sensitive values, and change nothing.
    pub fn reader(name: impl Into<String>) -> Self {
        Self { name: name.into(), rights: Rights::Read, labels: Vec::new() }
    }

    /// May also give commands and reveal sensitive values. Each of those is recorded under this name.
    pub fn operator(name: impl Into<String>) -> Self {
        Self { name: name.into(), rights: Rights::Operate, labels: Vec::new() }
    }

    /// Confines them to the conversations with this label, as [`Ledger::confined`] does, on every route and page. What
    /// concerns the whole ledger is closed to them.
    #[must_use]
    pub fn confined(mut self, key: &str, value: &str) -> Self {
        self.labels.push(Label::new(key, value));
        self
    }

    fn is_confined(&self) -> bool {
        !self.labels.is_empty()
    }

    fn may_operate(&self) -> bool {
        self.rights >= Rights::Operate
    }
}

/// The pages and the JSON API of one ledger.
#[derive(Clone)]
#[must_use]
pub struct Console {
    ledger: Ledger,
    /// Only digests are kept, which compare in constant time.
    tokens: Tokens<Caller>,
    hosts: Vec<String>,
    body_limit: usize,
    metrics: Arc<dyn Fn() -> String + Send + Sync>,
    sign_ins: Arc<sign_ins::SignIns>,
}

impl Console {
    /// A console that has no token, and so far lets in only the callers that middleware vouches for.
    pub fn new(ledger: &Ledger) -> Self {
        let ledger = ledger.clone();
        Self {
            ledger,
            tokens: Tokens::new(),
            hosts: Vec::new(),
            body_limit: 16 << 20,
            metrics: Arc::new(String::new),
            sign_ins: Arc::default(),
        }
    }

    /// Lets in as `caller` whoever has this token, as `Authorization: Bearer` or on the sign-in page.
    ///
    /// It must be at least 16 printable ASCII characters with no space, and differ from the others.
    pub fn token(mut self, token: impl AsRef<str>, caller: Caller) -> Result<Self> {
        caller.labels.iter().try_for_each(Label::check).map_err(|error| Error::Invalid(error.to_string()))?;
        self.tokens.add(token.as_ref(), caller).map_err(Error::Invalid)?;
        Ok(self)
    }

    /// Also answers to this host name. By default it answers only to `localhost` and to IP addresses, so that another
    /// site cannot reach it by pointing a name of its own at it.
    pub fn host(mut self, name: impl AsRef<str>) -> Self {
        self.hosts.push(gate::host_name(name.as_ref()));
        self
    }

    /// The most bytes that a request's body may have. The default is 16 MiB, as for a message.
    ///
    /// It may have one JSON key or value for every 32 of those bytes.
    pub fn body_limit(self, bytes: usize) -> Self {
        Self { body_limit: bytes, ..self }
    }

    /// Adds to `/metrics` whatever `render` gives at each scrape, which must be in Prometheus's text format.
    ///
    /// The engine reports to the process's `metrics` recorder, so this is the place for that recorder's output.
    pub fn metrics(self, render: impl Fn() -> String + Send + Sync + 'static) -> Self {
        Self { metrics: Arc::new(render), ..self }
    }

    /// All of it, to serve as it is or to nest under a fixed path.
    pub fn router(&self) -> Router {
        let console = Arc::new(self.clone());
        let unknown = async || Problem::new(404, "unknown_route", "there is nothing at this address");
        (api::routes().merge(pages::routes()).route("/metrics", get(scrape::scrape)).fallback(unknown))
            .layer(middleware::from_fn_with_state(console.clone(), gate::admit))
            .route("/sign-in", get(gate::sign_in_page).post(gate::sign_in))
            .route("/sign-out", get(gate::sign_in_page).post(gate::sign_out))
            .route("/push", post(push::receive))
            .route("/health", get(health))
            .with_state(console)
    }

    /// Serves the [router](Self::router) until the ledger is shut down.
    pub async fn serve(&self, listener: TcpListener) -> io::Result<()> {
        // Without this, an event can sit in a buffer until the next one comes.
        run(listener.tap_io(|stream| drop(stream.set_nodelay(true))), self.router(), &self.ledger).await
    }

    /// Opens a socket in the ledger's directory, through which a [`Client`], such as the command line, reaches this
    /// process. Only the user that owns it is let in.
    ///
    /// The future serves it until the ledger is shut down, and then removes it.
    #[cfg(unix)]
    pub fn socket(&self) -> io::Result<impl Future<Output = io::Result<()>> + Send + use<>> {
        let socket = socket::OwnerSocket::bind(&self.ledger.0.settings.dir)?;
        let ledger = self.ledger.clone();
        let owner = Caller { name: ledger.0.settings.actor.clone(), rights: Rights::Own, labels: Vec::new() };
        // What the owner sends is limited by each agent's settings, as it is without a socket.
        let router = self.clone().body_limit(usize::MAX).router().layer(axum::Extension(owner));
        let router = router.route(client::LIMITS, post(client::limits).with_state(ledger.clone()));
        Ok(async move { run(socket, router, &ledger).await })
    }
}

impl fmt::Debug for Console {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Console").field("hosts", &self.hosts).finish_non_exhaustive()
    }
}

async fn run(listener: impl Listener<Addr: fmt::Debug>, router: Router, ledger: &Ledger) -> io::Result<()> {
    let engine = ledger.0.engine.clone();
    let serving = axum::serve(listener, router).with_graceful_shutdown(async move { engine.stopped().await });
    tokio::select! {
        result = serving.into_future() => result,
        () = async { ledger.0.engine.stopped().await; tokio::time::sleep(LAST_RESPONSES_WAIT).await } => Ok(()),
    }
}

/// It says nothing but whether commands are being taken, since anyone may ask.
async fn health(State(console): State<Arc<Console>>) -> (StatusCode, Json<Value>) {
    let engine = &console.ledger.0.engine;
    let (code, status) = match (engine.is_stopping(), engine.log.halted()) {
        (true, _) => (StatusCode::SERVICE_UNAVAILABLE, "stopping"),
        (_, Some(_)) => (StatusCode::SERVICE_UNAVAILABLE, "halted"),
        // A replica with nothing to commit never halts, but it does fail to renew its leases.
        _ if engine.log.is_away() => (StatusCode::SERVICE_UNAVAILABLE, "database_unreachable"),
        _ => (StatusCode::OK, "ok"),
    };
    (code, Json(json!({ "status": status })))
}
