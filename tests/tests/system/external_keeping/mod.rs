//! Keys in a real Vault, and checkpoints in a real S3 server. Each test starts its own, on loopback.

mod bucket;
mod postgres;
mod vault;

use std::process::Stdio;

use a2a_ledger_tests::eventually;
use reqwest::Client;
use tokio::process::{Child, Command};

fn http() -> Client {
    // The client needs a provider even for plain HTTP. An error means that there is one already.
    #[allow(deprecated, reason = "these tests make no TLS connection")]
    let _ = tokio_rustls::rustls::crypto::ring::default_provider().install_default();
    Client::builder().no_proxy().build().unwrap()
}

/// Starts a server, and waits until `health` answers.
async fn start(command: &mut Command, health: &str) -> Child {
    let mut server = command.stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let http = http();
    eventually(async || {
        assert_eq!(server.try_wait().unwrap(), None, "{command:?} has exited");
        http.get(health).send().await.ok()?.error_for_status().ok()
    })
    .await;
    server
}
