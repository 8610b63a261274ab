//! Private authorities and client certificates, for HTTP and PostgreSQL alike. Internal to `a2a-ledger`: depend on that.

use std::sync::Arc;

use rustls::{
    ClientConfig, RootCertStore,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use secrecy::{ExposeSecret, SecretSlice};

/// What HTTPS needs beyond the system's authorities. Certificates are always verified.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Tls {
    authorities: Vec<Vec<u8>>,
    identity: Option<Arc<(Vec<u8>, SecretSlice<u8>)>>,
}

impl PartialEq for Tls {
    fn eq(&self, other: &Self) -> bool {
        fn identity(tls: &Tls) -> Option<(&[u8], &[u8])> {
            tls.identity.as_deref().map(|(chain, key)| (&chain[..], key.expose_secret()))
        }
        self.authorities == other.authorities && identity(self) == identity(other)
    }
}

impl Tls {
    /// The system's authorities, and no client certificate.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also trusts the authorities in this PEM text.
    pub fn ca(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.authorities.push(pem.into());
        self
    }

    /// Presents this certificate chain, proved by this private key. Both are PEM text.
    pub fn identity(mut self, certificates: impl Into<Vec<u8>>, key: impl Into<Vec<u8>>) -> Self {
        self.identity = Some(Arc::new((certificates.into(), key.into().into())));
        self
    }
}

/// Without `https` the system's authorities are not loaded, which takes time and fails where there are none.
pub fn client_config(tls: &Tls, https: bool) -> Result<ClientConfig, String> {
    let provider = provider();
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(|error| format!("TLS cannot be set up: {error}"))?;
    let mut authorities = Vec::new();
    for pem in &tls.authorities {
        authorities.extend(certificates(pem, "the TLS authority")?);
    }
    let builder = if https {
        let verifier = rustls_platform_verifier::Verifier::new_with_extra_roots(authorities, provider)
            .map_err(|error| format!("the TLS authorities cannot be loaded: {error}"))?;
        builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
    } else {
        builder.with_root_certificates(RootCertStore::empty())
    };
    let mut config = match tls.identity.as_deref() {
        None => builder.with_no_client_auth(),
        Some((chain, key)) => {
            let key = PrivateKeyDer::from_pem_slice(key.expose_secret())
                .map_err(|_| "the TLS client key is not an unencrypted private key in PEM form")?;
            builder
                .with_client_auth_cert(certificates(chain, "the TLS client certificate")?, key)
                .map_err(|error| format!("the TLS client certificate cannot be used with its key: {error}"))?
        }
    };
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}

/// The host's choice if it has made one. Otherwise ring, which builds anywhere but has no post-quantum key exchange.
fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated)]
    CryptoProvider::get_default().cloned().unwrap_or_else(|| Arc::new(rustls::crypto::ring::default_provider()))
}

fn certificates(pem: &[u8], what: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| format!("{what} is not a certificate in PEM form"))
}
