//! The transit engine of a Vault server, as a key manager and as a signer.

use std::{error::Error, iter, thread, time::Duration};

use base64::{Engine as _, prelude::BASE64_STANDARD};
use http::HeaderValue;
use secrecy::{ExposeSecret, SecretString};
use tls::Tls;
use url::Url;
use vaultrs::{
    api::{
        EndpointMiddleware,
        transit::{requests::SignDataRequest, responses::ReadKeyData},
    },
    client::{VaultClient, VaultClientSettingsBuilder},
    error::ClientError,
    transit,
};

use super::{KeyError, KeyManager, Signer};

const TIMEOUT: Duration = Duration::from_secs(10);

/// One key in the transit engine of a Vault server: an `aes256-gcm96` key as a [`KeyManager`], or an `ed25519` key as a
/// [`Signer`].
///
/// ```
/// use a2a_ledger::keys::{Keyring, Vault};
///
/// # let token = "";
/// let key = |name| Vault::new("https://vault.example.org:8200", name).token(token);
/// let keyring = Keyring::managed(key("ledger-master")).signer(key("ledger-signing"));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Vault {
    address: String,
    key: String,
    mount: String,
    token: SecretString,
    namespace: Option<String>,
    tls: Tls,
}

impl Vault {
    /// The key with this name at this server. The address must be `https`, unless it is on this machine.
    pub fn new(address: impl Into<String>, key: impl Into<String>) -> Self {
        let mount = "transit".to_owned();
        Self { address: address.into(), key: key.into(), mount, token: "".into(), namespace: None, tls: Tls::new() }
    }

    /// The token to present. It is never renewed, so for one that expires go through Vault Proxy, and give none.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: token.into().trim().into(), ..self }
    }

    /// Where the transit engine is mounted. The default is `transit`.
    pub fn mount(self, mount: impl Into<String>) -> Self {
        Self { mount: mount.into(), ..self }
    }

    /// The namespace that it is in.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    /// A private authority, or a client certificate.
    pub fn tls(self, tls: Tls) -> Self {
        Self { tls, ..self }
    }

    /// The client panics on a bad header or path, so all is checked here first.
    fn client(&self) -> Result<VaultClient, KeyError> {
        let url = Url::parse(&self.address).map_err(|_| "Vault's address is not a URL")?;
        let is_local = match url.host() {
            Some(url::Host::Ipv4(address)) => address.is_loopback(),
            Some(url::Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(url::Host::Domain("localhost")),
        };
        let is_secure = url.scheme() == "https";
        if !(is_secure || is_local && url.scheme() == "http") || url.authority().contains('@') {
            return Err("Vault's address must be https, or http on this machine, and hold no password".into());
        }
        let is_plain = |word: &str| word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        let paths = iter::once(&self.mount).chain(&self.namespace).flat_map(|path| path.trim_matches('/').split('/'));
        if !paths.chain([&*self.key]).all(|word| !word.is_empty() && !word.starts_with('.') && is_plain(word)) {
            return Err(
                "the names of a key, a mount and a namespace in Vault are letters, digits, `-`, `_` and `.`".into()
            );
        }
        let token = self.token.expose_secret();
        HeaderValue::from_str(token).map_err(|_| "Vault's token has a character that no header can hold")?;

        // A redirect would take the token along, wherever it led.
        let http = reqwest::Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none());
        let http = http.tls_backend_preconfigured(tls::client_config(&self.tls, is_secure)?);
        let http = if is_local { http.no_proxy() } else { http }.build()?;
        let mut settings = VaultClientSettingsBuilder::default();
        let settings = settings.address(&url).token("").ca_certs(Vec::new()).identity(None).verify(true).build()?;
        let namespace = self.namespace.clone();
        let middle = EndpointMiddleware { token: token.to_owned(), version: "v1".to_owned(), wrap: None, namespace };
        Ok(VaultClient { http: rustify::clients::reqwest::Client::new(url.as_str(), http), middle, settings })
    }

    /// The caller may be inside a runtime or have none, so the call gets a thread of its own. Calls are few.
    fn call<T: Send>(
        &self,
        call: impl AsyncFnOnce(&VaultClient) -> Result<T, ClientError> + Send,
    ) -> Result<T, KeyError> {
        let run = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let client = self.client()?;
            runtime.block_on(call(&client)).map_err(|error| self.explain(&error).into())
        };
        thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, run)?.join().map_err(|_| "Vault's client panicked")?
        })
    }

    /// The client's own messages for a reply that it cannot read may quote that reply, which may hold a key.
    fn explain(&self, error: &ClientError) -> String {
        let Self { address, key, .. } = self;
        let mut causes = iter::successors(Some::<&(dyn Error + 'static)>(error), |error| (*error).source());
        match error {
            ClientError::APIError { code, errors } => {
                let said = errors.join(" ");
                let said = said.split_whitespace().collect::<Vec<_>>().join(" ");
                format!("Vault at {address} answered {code} for the key {key:?}: {said}")
            }
            _ => match causes.find(|cause| cause.is::<reqwest::Error>()) {
                Some(cause) => {
                    let root = iter::successors(Some(cause), |cause| (*cause).source()).last().unwrap_or(cause);
                    format!("Vault at {address} cannot be reached: {root}")
                }
                None => format!("the server at {address} gave no answer that Vault's transit engine would"),
            },
        }
    }

    /// Each version of an Ed25519 key, with its public key.
    fn versions(&self) -> Result<Vec<(u64, [u8; 32])>, KeyError> {
        let key = self.call(async |client| transit::key::read(client, &self.mount, &self.key).await)?;
        let ReadKeyData::Asymmetric(versions) = key.keys else { return Err(self.not_for_signing()) };
        let parse = |(version, key): (&String, &str)| {
            Some((version.parse().ok()?, BASE64_STANDARD.decode(key).ok()?.try_into().ok()?))
        };
        let versions = versions.iter().map(|(version, entry)| parse((version, &entry.public_key)));
        versions.collect::<Option<_>>().ok_or_else(|| self.not_for_signing())
    }

    fn not_for_signing(&self) -> KeyError {
        format!("Vault's key {:?} is not of the type ed25519", self.key).into()
    }
}

impl KeyManager for Vault {
    fn wrap(&self, key: &[u8]) -> Result<Vec<u8>, KeyError> {
        let clear = BASE64_STANDARD.encode(key);
        let reply =
            self.call(async |client| transit::data::encrypt(client, &self.mount, &self.key, &clear, None).await)?;
        Ok(reply.ciphertext.into_bytes())
    }

    fn unwrap(&self, wrapped: &[u8]) -> Result<Vec<u8>, KeyError> {
        let wrapped = str::from_utf8(wrapped).map_err(|_| "another key manager than Vault wraps this ledger's keys")?;
        let reply =
            self.call(async |client| transit::data::decrypt(client, &self.mount, &self.key, wrapped, None).await)?;
        Ok(BASE64_STANDARD.decode(reply.plaintext).map_err(|_| "Vault's answer is not base64")?)
    }
}

impl Signer for Vault {
    fn public_key(&self) -> Result<[u8; 32], KeyError> {
        self.versions()?.into_iter().max().map(|(_, key)| key).ok_or_else(|| self.not_for_signing())
    }

    /// A ledger keeps its public key for life, so it signs with that version even after the key was rotated in Vault.
    fn sign(&self, public_key: &[u8; 32], message: &[u8]) -> Result<[u8; 64], KeyError> {
        let ours = self.versions()?.into_iter().find(|(_, key)| key == public_key);
        let (version, _) = ours.ok_or_else(|| format!("no version of Vault's key {:?} is this ledger's", self.key))?;
        let input = BASE64_STANDARD.encode(message);
        let reply = self.call(async |client| {
            let mut options = SignDataRequest::builder();
            transit::data::sign(client, &self.mount, &self.key, &input, Some(options.key_version(version))).await
        })?;
        let signature = reply.signature.rsplit(':').next().and_then(|signature| BASE64_STANDARD.decode(signature).ok());
        signature.and_then(|signature| signature.try_into().ok()).ok_or_else(|| self.not_for_signing())
    }
}
