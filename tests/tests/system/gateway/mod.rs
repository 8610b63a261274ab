//! The gateway: what passes through, repeats, callers, and turns that wait for a person.

mod callers;
#[cfg(unix)]
mod external_clients;
#[cfg(unix)]
mod external_postgres;
mod lapses;
mod passing;
mod repeats;
mod sequential;
mod waits;

use a2a_ledger::{
    Agent, Builder, Ledger,
    gateway::GatewayBuilder,
    testing::{Steps, TestAgent},
};
use a2a_ledger_tests::{AGENT, Expect, Sandbox};
use serde_json::Value;
use tokio::net::TcpListener;

use crate::host::Caller;

/// A gateway on a loopback port. It takes `token-of-NAME` as NAME's.
struct Served {
    ledger: Ledger,
    address: String,
}

impl Served {
    async fn start(sandbox: &Sandbox, agent: impl Into<Agent>) -> Self {
        Self::with(sandbox.builder().agent(AGENT, agent), |gateway| gateway).await
    }

    async fn with(builder: Builder, set: impl FnOnce(GatewayBuilder) -> GatewayBuilder) -> Self {
        let ledger = builder.open().must().await;
        let gateway = ledger.gateway().authenticate(async |request| {
            let token = request.headers.get("a2a-ledger-token").or(request.headers.get("authorization"))?;
            Some(token.to_str().ok()?.split_once("token-of-")?.1.to_owned())
        });
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        tokio::spawn(set(gateway).start().unwrap().serve(listener));
        Self { ledger, address }
    }

    fn caller(&self, name: &str) -> Caller {
        Caller::new(&self.address, name).under(&format!("/agents/{AGENT}"))
    }

    /// The conversation that has a task, as `show` gives it.
    fn shown(&self, task: &Value) -> Value {
        let found = self.ledger.reader().find(task["id"].as_str().unwrap()).unwrap().conversations.remove(0);
        serde_json::to_value(found.view()).unwrap()
    }
}

/// Asks one question, and completes with the answer.
async fn asker() -> TestAgent {
    let agent = TestAgent::scripted(|message| match message.is_answer() {
        false => Steps::new().ask("From where?"),
        true => Steps::new().artifact("result", [format!("From {}", message.text())]).complete(),
    });
    agent.start().await.unwrap()
}
