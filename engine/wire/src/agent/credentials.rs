//! What proves to an agent who is calling.

use std::{error::Error, fmt, sync::Arc};

use futures::{FutureExt, future::BoxFuture};
use secrecy::{ExposeSecret, SecretString};

type Lookup = Result<Credentials, Box<dyn Error + Send + Sync>>;

/// Proof of who is calling. It goes only to the agent's configured origin, and never into the log or an error.
#[derive(Clone)]
pub struct Credentials(pub(crate) Scheme);

#[derive(Clone)]
pub(crate) enum Scheme {
    Fixed(FixedKey),
    OAuth2(OAuth2),
    PerUser(Arc<dyn Fn(Principal) -> BoxFuture<'static, Lookup> + Send + Sync>),
    /// Whatever a caller of the gateway has in this header.
    Caller(String),
}

/// A secret, and where in a request it goes.
#[derive(Clone)]
pub(crate) enum FixedKey {
    Bearer(SecretString),
    Header(String, SecretString),
    Query(String, SecretString),
}

impl Credentials {
    /// A token for the `Authorization: Bearer` header.
    pub fn bearer(token: impl Into<String>) -> Self {
        Self(Scheme::Fixed(FixedKey::Bearer(token.into().into())))
    }

    /// A key for the header named `header`.
    pub fn api_key(header: impl Into<String>, key: impl Into<String>) -> Self {
        Self(Scheme::Fixed(FixedKey::Header(header.into(), key.into().into())))
    }

    /// A key for the query parameter named `parameter`.
    pub fn api_key_in_query(parameter: impl Into<String>, key: impl Into<String>) -> Self {
        Self(Scheme::Fixed(FixedKey::Query(parameter.into(), key.into().into())))
    }

    /// Whatever each conversation's caller last sent to the gateway in the header named `header`.
    ///
    /// It is kept in memory only. After a restart, a conversation's calls wait until its caller makes a request about it.
    pub fn of_caller(header: impl Into<String>) -> Self {
        Self(Scheme::Caller(header.into()))
    }

    /// Credentials that depend on whose conversation it is.
    pub fn per_user(source: impl CredentialSource) -> Self {
        let source = Arc::new(source);
        Self(Scheme::PerUser(Arc::new(move |principal| {
            let source = source.clone();
            async move { source.credentials(&principal).await }.boxed()
        })))
    }
}

/// Credentials from a source are equal only to their own clones.
impl PartialEq for Credentials {
    fn eq(&self, other: &Self) -> bool {
        use FixedKey::{Bearer, Header, Query};
        let same = |a: &SecretString, b: &SecretString| a.expose_secret() == b.expose_secret();
        match (&self.0, &other.0) {
            (Scheme::Fixed(Bearer(a)), Scheme::Fixed(Bearer(b))) => same(a, b),
            (Scheme::Fixed(Header(name, a)), Scheme::Fixed(Header(other, b)))
            | (Scheme::Fixed(Query(name, a)), Scheme::Fixed(Query(other, b))) => name == other && same(a, b),
            (Scheme::OAuth2(a), Scheme::OAuth2(b)) => {
                (&a.token_url, &a.client_id, &a.scopes, &a.audience)
                    == (&b.token_url, &b.client_id, &b.scopes, &b.audience)
                    && same(&a.client_secret, &b.client_secret)
            }
            (Scheme::PerUser(a), Scheme::PerUser(b)) => Arc::ptr_eq(a, b),
            (Scheme::Caller(a), Scheme::Caller(b)) => a == b,
            _ => false,
        }
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}

/// The OAuth 2.0 client credentials grant. Tokens are shared by all calls, and renewed before they expire.
#[derive(Clone, Debug)]
#[must_use]
pub struct OAuth2 {
    pub(crate) token_url: String,
    pub(crate) client_id: String,
    pub(crate) client_secret: SecretString,
    pub(crate) scopes: Vec<String>,
    pub(crate) audience: Option<String>,
}

impl OAuth2 {
    /// A client of the authorization server whose token endpoint is `token_url`. A card cannot redirect it.
    pub fn new(token_url: impl Into<String>, client_id: impl Into<String>, client_secret: impl Into<String>) -> Self {
        Self {
            token_url: token_url.into(),
            client_id: client_id.into(),
            client_secret: client_secret.into().into(),
            scopes: Vec::new(),
            audience: None,
        }
    }

    /// Adds a scope to ask for.
    pub fn scope(mut self, scope: impl Into<String>) -> Self {
        self.scopes.push(scope.into());
        self
    }

    /// Names the API that the token is for, where the server wants that.
    pub fn audience(mut self, audience: impl Into<String>) -> Self {
        self.audience = Some(audience.into());
        self
    }
}

impl From<OAuth2> for Credentials {
    fn from(grant: OAuth2) -> Self {
        Self(Scheme::OAuth2(grant))
    }
}

/// Finds the credentials of the person that a call is made for.
///
/// It is asked before every call, those of recovery included, so it should cache.
///
/// ```
/// # use a2a_ledger_wire as a2a_ledger;
/// use a2a_ledger::{Agent, CredentialSource, Credentials, Principal};
///
/// struct Vault;
///
/// impl CredentialSource for Vault {
///     async fn credentials(&self, of: &Principal) -> Result<Credentials, Box<dyn std::error::Error + Send + Sync>> {
///         let user = of.subjects().first().ok_or("the conversation has no subject")?;
///         Ok(Credentials::bearer(std::fs::read_to_string(format!("/run/tokens/{}/{user}", of.agent()))?))
///     }
/// }
///
/// let agent = Agent::new("https://bank.example").credentials(Credentials::per_user(Vault));
/// ```
pub trait CredentialSource: Send + Sync + 'static {
    /// A bearer token or an API key. After an error nothing is sent, and the call is tried again later.
    fn credentials(
        &self,
        of: &Principal,
    ) -> impl Future<Output = Result<Credentials, Box<dyn Error + Send + Sync>>> + Send;
}

/// Whom a call is made for, and to which agent.
#[derive(Clone, Debug)]
pub struct Principal {
    pub(crate) agent: Arc<str>,
    pub(crate) url: Arc<str>,
    pub(crate) conversation: Arc<str>,
    pub(crate) subjects: Arc<[String]>,
}

impl Principal {
    /// The name of the agent that is called.
    pub fn agent(&self) -> &str {
        &self.agent
    }

    /// Where the credentials will go: the agent's `endpoint` if it has one, and otherwise its URL, without the query.
    /// The name stays when an agent is replaced, so key a cache by this too.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The conversation's id.
    pub fn conversation(&self) -> &str {
        &self.conversation
    }

    /// The people that the conversation was opened for.
    pub fn subjects(&self) -> &[String] {
        &self.subjects
    }
}
