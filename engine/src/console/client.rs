//! Gives the JSON API's commands to a ledger, whichever process holds it.

use std::{fmt, path::Path};

use serde_json::Value;
use wire::Limits;

use super::{Problem, api::verbs, visit::Visit};
use crate::api::Ledger;

/// On the socket alone: given an agent's name or nothing, it answers with the most bytes and values of a message.
#[cfg(unix)]
pub(super) const LIMITS: &str = "/limits";

#[cfg(unix)]
pub(super) async fn limits(ledger: axum::extract::State<Ledger>, agent: String) -> axum::Json<[usize; 2]> {
    let limits = ledger.0.0.engine.limits(Some(&agent));
    axum::Json([limits.message_bytes(), limits.value_count()])
}

/// Gives the JSON API's commands to a ledger, in this process or in the one that holds it.
///
/// It acts as the ledger's owner: nothing in its results is masked, and `by` names the actor.
pub struct Client(Way);

enum Way {
    Here(Ledger),
    #[cfg(unix)]
    Socket {
        http: reqwest::Client,
        _address: super::socket::Address,
    },
}

impl Client {
    /// For a ledger that this process holds.
    pub fn of(ledger: &Ledger) -> Self {
        Self(Way::Here(ledger.clone()))
    }

    /// For the ledger in `dir`, if another process serves its [socket](super::Console::socket). Never on Windows.
    pub async fn connect(dir: impl AsRef<Path>) -> Option<Self> {
        #[cfg(unix)]
        {
            let address = super::socket::Address::of(dir.as_ref()).ok()?;
            tokio::net::UnixStream::connect(&address.path).await.ok()?;
            let http = reqwest::Client::builder()
                .tls_backend_preconfigured(tls::client_config(&tls::Tls::default(), false).ok()?)
                .unix_socket(address.path.clone())
                .retry(reqwest::retry::never())
                .no_proxy();
            Some(Self(Way::Socket { http: http.build().ok()?, _address: address }))
        }
        #[cfg(not(unix))]
        {
            drop(dir);
            None
        }
    }

    /// The limits on a message to this agent, or with none, on a fact. None if the holder does not say.
    pub async fn limits(&self, agent: Option<&str>) -> Option<Limits> {
        match &self.0 {
            Way::Here(ledger) => Some(ledger.0.engine.limits(agent)),
            #[cfg(unix)]
            Way::Socket { http, .. } => {
                let request = http.post(format!("http://localhost{LIMITS}")).body(agent.unwrap_or_default().to_owned());
                let [message, values] = serde_json::from_slice(&request.send().await.ok()?.bytes().await.ok()?).ok()?;
                Some(Limits::new().message(message).values(values))
            }
        }
    }

    /// Does what `POST /api/v1/{verb}` does with this body, and gives its document.
    pub async fn call(&self, verb: &str, request: &Value) -> Result<Value, Problem> {
        match &self.0 {
            Way::Here(ledger) => {
                verbs::perform(&Visit::by_owner(ledger), verb, request.to_string().as_bytes(), None).await
            }
            #[cfg(unix)]
            Way::Socket { http, .. } => forward(http, verb, request).await,
        }
    }
}

#[cfg(unix)]
async fn forward(http: &reqwest::Client, verb: &str, request: &Value) -> Result<Value, Problem> {
    let lost = || {
        Problem::new(503, "writer_lost", "the process that holds the ledger did not answer")
            .hint("It may have taken the command. Look with `show` before you repeat one that has no key.")
    };
    let request = http.post(format!("http://localhost/api/v1/{verb}")).body(request.to_string());
    let response = request.send().await.map_err(|_| lost())?;
    let succeeded = response.status().is_success();
    let body = response.bytes().await.map_err(|_| lost())?;
    if succeeded {
        return serde_json::from_slice(&body).map_err(|_| lost());
    }
    let problems = serde_json::from_slice::<std::collections::BTreeMap<String, Problem>>(&body);
    Err(problems.ok().and_then(|problems| problems.into_values().next()).unwrap_or_else(lost))
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}
