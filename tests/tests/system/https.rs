//! HTTPS with a private authority and client certificates, through a TLS front to the test agent.

use std::{fs, sync::Arc};

use a2a_ledger::{
    Agent, Tls, TurnState,
    testing::{Method, TestAgent},
};
use a2a_ledger_tests::{AGENT, CHAT, Expect, Judge, Sandbox};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        RootCertStore, ServerConfig,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
        server::WebPkiClientVerifier,
    },
};

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "Test authority");
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// A certificate and its key, as PEM.
    fn issue(&self, name: &str) -> (String, String) {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &self.0).unwrap();
        (certificate.pem(), key.serialize_pem())
    }

    /// Serves `agent` over TLS under `name`, and gives the URL.
    async fn front(&self, agent: &TestAgent, name: &str, clients_must_prove_themselves: bool) -> String {
        #[allow(deprecated)]
        let provider = Arc::new(tokio_rustls::rustls::crypto::ring::default_provider());
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let verifier = match clients_must_prove_themselves {
            true => WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider.clone()).build().unwrap(),
            false => WebPkiClientVerifier::no_client_auth(),
        };
        let (certificate, key) = self.issue(name);
        let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
        let config = builder.with_client_cert_verifier(verifier).with_single_cert(
            vec![CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap()],
            PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap(),
        );
        let (acceptor, listener) =
            (TlsAcceptor::from(Arc::new(config.unwrap())), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let url = format!("https://{}", listener.local_addr().unwrap());
        let behind = agent.url().replace("http://", "");
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let handshake = acceptor.accept(socket);
                let behind = behind.clone();
                tokio::spawn(async move {
                    tokio::io::copy_bidirectional(&mut handshake.await?, &mut TcpStream::connect(behind).await?).await
                });
            }
        });
        url
    }
}

/// The agent's card names its own address, so calls are pointed at the front.
fn through(url: &str, tls: Tls) -> Agent {
    Agent::new(url).endpoint(format!("{url}/rpc")).tls(tls).attempts(1)
}

async fn unsent(settings: Agent) -> String {
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(settings).await;
    chat.send(AGENT, "Hello").must().await.is(TurnState::NotSent).turn().error.clone().unwrap()
}

#[tokio::test]
async fn the_binary_streams_over_https_with_a_client_certificate() {
    let authority = Authority::new();
    let agent = TestAgent::echo().streaming(true).start().await.unwrap();
    let url = authority.front(&agent, "127.0.0.1", true).await;
    let sandbox = Sandbox::new();
    let (certificate, key) = authority.issue("trips");
    for (name, pem) in [("ca.pem", authority.0.pem()), ("client.pem", certificate), ("client.key", key)] {
        fs::write(sandbox.path().join(name), pem).unwrap();
    }
    sandbox.configure(format!(
        "[agents.{AGENT}]\nurl = '{url}'\nendpoint = '{url}/rpc'\n\
         tls = {{ ca = 'ca.pem', certificate = 'client.pem', key = 'client.key' }}"
    ));

    let turn = sandbox.json(0, &["send", CHAT, AGENT, "Hello"]).await;

    assert_eq!(turn["artifacts"][0]["parts"][0]["text"], "Hello");
}

#[tokio::test]
async fn nothing_is_sent_unless_both_ends_are_who_they_should_be() {
    let authority = Authority::new();
    let agent = TestAgent::echo().start().await.unwrap();
    let trusting = || Tls::new().ca(authority.0.pem());
    let open = authority.front(&agent, "127.0.0.1", false).await;
    let misnamed = authority.front(&agent, "other.test", false).await;
    let guarded = authority.front(&agent, "127.0.0.1", true).await;
    let (certificate, key) = Authority::new().issue("stranger");

    assert!(unsent(through(&open, Tls::new().ca(Authority::new().0.pem()))).await.contains("certificate"));
    assert!(unsent(through(&misnamed, trusting())).await.contains("certificate"));
    unsent(through(&guarded, trusting())).await;
    unsent(through(&guarded, trusting().identity(certificate, key))).await;
    assert!(agent.journal().calls.is_empty());

    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(through(&open, trusting())).await;
    chat.send(AGENT, "Hello").must().await.is(TurnState::Completed);
}

#[tokio::test]
async fn a_card_cannot_move_calls_from_https_to_http() {
    let authority = Authority::new();
    let agent = TestAgent::echo().start().await.unwrap();
    let url = authority.front(&agent, "127.0.0.1", false).await;

    let error = unsent(Agent::new(url).tls(Tls::new().ca(authority.0.pem()))).await;

    assert!(error.contains("`endpoint`"), "{error}");
    assert_eq!(agent.journal().count(Method::Send), 0);
}
