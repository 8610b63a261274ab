//! Forwards requests to the process that holds a ledger.

use std::path::Path;

use wire::Limits;

use super::{Problem, problem::ProblemBody};
use crate::request::{Request, Verb};

/// A route on the socket alone. Given an agent's name or nothing, it gives the most bytes and values of a message.
pub(super) const LIMITS: &str = "/limits";

#[cfg(unix)]
pub(super) async fn limits(ledger: axum::extract::State<crate::api::Ledger>, agent: String) -> axum::Json<[usize; 2]> {
    let limits = ledger.0.0.engine.limits(Some(&agent));
    axum::Json([limits.message_bytes(), limits.value_count()])
}

/// Forwards [requests](crate::request) to the process that holds a ledger, through its console's socket.
///
/// Only the user that owns the ledger can connect, so nothing in a response is masked, and `by` may name any actor.
pub struct Client {
    http: reqwest::Client,
    #[cfg(unix)]
    _address: super::socket::SocketPath,
}

impl Client {
    /// Connects to the ledger in `dir`, if another process serves its socket. There is none on Windows.
    pub async fn connect(dir: impl AsRef<Path>) -> Option<Self> {
        #[cfg(unix)]
        {
            let address = super::socket::SocketPath::of(dir.as_ref()).ok()?;
            tokio::net::UnixStream::connect(&address.path).await.ok()?;
            let http = reqwest::Client::builder()
                .tls_backend_preconfigured(tls::client_config(&tls::Tls::default(), false).ok()?)
                .unix_socket(address.path.clone())
                .retry(reqwest::retry::never())
                .no_proxy();
            Some(Self { http: http.build().ok()?, _address: address })
        }
        #[cfg(not(unix))]
        {
            drop(dir);
            None
        }
    }

    /// The limits on a message to this agent, or with none, on a fact. None if the process does not say.
    pub async fn limits(&self, agent: Option<&str>) -> Option<Limits> {
        let request = self.http.post(format!("http://localhost{LIMITS}")).body(agent.unwrap_or_default().to_owned());
        let [message, values] = serde_json::from_slice(&request.send().await.ok()?.bytes().await.ok()?).ok()?;
        Some(Limits::new().message(message).values(values))
    }

    /// Has that process [perform](crate::Ledger::perform) a request. The response comes as JSON, so any field of a view
    /// that is not in its JSON is left empty.
    ///
    /// If the problem's reason is `writer_lost` or `unknown_format`, the request may have been carried out.
    pub async fn perform<V: Verb>(&self, request: &Request<V>) -> Result<V::Response, Problem> {
        let lost = || {
            Problem::new(503, "writer_lost", "the process that holds the ledger did not answer")
                .hint("It may have taken the command. Look with `show` before you repeat one that has no key.")
        };
        let body = serde_json::to_vec(request).map_err(Problem::invalid)?;
        let response = self.http.post(format!("http://localhost/api/v1/{}", V::NAME)).body(body).send().await;
        let response = response.map_err(|_| lost())?;
        let succeeded = response.status().is_success();
        let body = response.bytes().await.map_err(|_| lost())?;
        if !succeeded {
            let (ProblemBody::Refused(problem) | ProblemBody::Error(problem)) =
                serde_json::from_slice(&body).map_err(|_| lost())?;
            return Err(problem);
        }
        serde_json::from_slice(&body).map_err(|_| {
            Problem::new(502, "unknown_format", "the process that holds the ledger answered in an unknown form")
                .hint("The command may have been done. Use the same release as that process.")
        })
    }
}

opaque_debug!(Client);
