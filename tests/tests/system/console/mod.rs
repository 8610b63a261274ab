//! The console: who is let in, the JSON API, the pages, forwarding and push notifications.

mod access;
mod actions;
mod api;
mod approvals;
mod evidence;
mod files;
#[cfg(unix)]
mod forwarding;
mod looking;
mod openapi;
mod pages;
mod people;
mod push;
pub mod report;
mod reveals;
mod tenants;

use a2a_ledger::{
    Agent, Ledger,
    console::{Caller, Console},
    testing::{Steps, TestAgent},
};
use a2a_ledger_tests::{AGENT, Expect, Sandbox, soon};
use reqwest::{Method, RequestBuilder, header::HeaderMap};
use serde_json::Value;
use tokio::net::TcpListener;

pub const OPERATOR: &str = "operator-token-0123456789";
pub const READER: &str = "reader-token-0123456789";
/// An operator who is confined to `tenant=acme`.
pub const ACME: &str = "acme-token-0123456789";
const PASSPORT: &str = "X1234567";

/// A ledger whose console is mounted under `/ops`, as a service would mount it.
pub struct Served {
    pub ledger: Ledger,
    pub url: String,
    pub sandbox: Sandbox,
}

impl Served {
    pub async fn start(agent: impl Into<Agent>) -> Self {
        Self::with(|_| vec![(AGENT, agent.into())]).await
    }

    /// `agents` is given the console's URL.
    pub async fn with(agents: impl FnOnce(&str) -> Vec<(&'static str, Agent)>) -> Self {
        Self::on(Sandbox::new(), agents).await
    }

    pub async fn on(sandbox: Sandbox, agents: impl FnOnce(&str) -> Vec<(&'static str, Agent)>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/ops", listener.local_addr().unwrap());
        let builder = agents(&url).into_iter().fold(sandbox.builder(), |it, (name, agent)| it.agent(name, agent));
        Self::listening(listener, url, sandbox, builder.open().must().await)
    }

    /// For a ledger that needs settings of its own.
    pub async fn of(sandbox: Sandbox, ledger: Ledger) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/ops", listener.local_addr().unwrap());
        Self::listening(listener, url, sandbox, ledger)
    }

    fn listening(listener: TcpListener, url: String, sandbox: Sandbox, ledger: Ledger) -> Self {
        let console = Console::new(&ledger).host("ops.example").body_limit(64 << 10);
        let console = console.token(OPERATOR, Caller::operator("on-call")).unwrap();
        let console = console.token(ACME, Caller::operator("acme-desk").confined("tenant", "acme")).unwrap();
        let router =
            axum::Router::new().nest("/ops", console.token(READER, Caller::reader("auditor")).unwrap().router());
        tokio::spawn(async { axum::serve(listener, router).await });
        Self { ledger, url, sandbox }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        http().request(method, format!("{}{path}", self.url))
    }

    pub async fn get(&self, token: &str, path: &str) -> Reply {
        Reply::to(self.request(Method::GET, path).bearer_auth(token)).await
    }

    pub async fn post(&self, path: &str, body: impl ToString) -> Reply {
        Reply::to(self.request(Method::POST, path).bearer_auth(OPERATOR).body(body.to_string())).await
    }

    /// A command that must succeed.
    pub async fn call(&self, verb: &str, body: Value) -> Value {
        self.post(&format!("/api/v1/{verb}"), body).await.is(200).json()
    }

    /// A read that must succeed.
    pub async fn read(&self, path: &str) -> Value {
        self.get(READER, &format!("/api/v1/{path}")).await.is(200).json()
    }
}

pub fn http() -> reqwest::Client {
    // Another test may have been first.
    #[allow(deprecated, reason = "these tests make no TLS connection")]
    let _ = tokio_rustls::rustls::crypto::ring::default_provider().install_default();
    let client = reqwest::Client::builder().tls_certs_only([]).no_proxy();
    client.redirect(reqwest::redirect::Policy::none()).build().unwrap()
}

#[derive(Debug)]
pub struct Reply {
    status: u16,
    headers: HeaderMap,
    text: String,
}

impl Reply {
    async fn to(request: RequestBuilder) -> Self {
        let response = soon(request.send()).await.unwrap();
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        Self { status, headers, text: soon(response.text()).await.unwrap() }
    }

    #[track_caller]
    fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text);
        self
    }

    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }

    #[track_caller]
    fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }
}

/// It asks this, and completes with the answer.
async fn asking(question: &'static str) -> TestAgent {
    let agent = TestAgent::scripted(move |message| match message.is_answer() {
        true => Steps::new().artifact("booking", message.parts.clone()).complete(),
        false => Steps::new().ask(question),
    });
    agent.start().await.unwrap()
}
