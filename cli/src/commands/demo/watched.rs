//! A bundled agent with a journal beside it, so that the demo's claims do not rest on a ledger's word.

use std::io;

use a2a_ledger::{Ledger, host::Turn, testing::Gate};
use axum::{
    body::{Body, to_bytes},
    extract::{Request, State},
    middleware::map_request_with_state,
};
use serde_json::Value;
use tokio::{net::TcpListener, sync::watch};

use super::Role;
use crate::error::{Error, Result};

/// The demo's own requests are far smaller.
const LARGEST_REQUEST: usize = 1 << 20;

/// What an agent has been asked, and what it has done.
#[derive(Clone, Default)]
pub struct Journal {
    /// How many messages reached it, repeats included.
    pub received: usize,
    /// How many times its tasks were listed.
    pub searches: usize,
    /// The ids of the messages that its worker was given, in order.
    pub ran: Vec<String>,
}

pub struct Watched {
    pub url: String,
    journal: watch::Sender<Journal>,
}

impl Watched {
    /// Serves the agent on a free port. With a gate, it waits there before it says anything, even in which task.
    pub async fn start(role: Role, ledger: &Ledger, gate: Option<Gate>) -> Result<Self> {
        let journal = watch::Sender::new(Journal::default());
        let held = gate.is_some();
        let noted = journal.clone();
        let worker = move |turn: Turn| {
            noted.send_modify(|journal| journal.ran.push(turn.message().id.to_string()));
            let gate = gate.clone();
            async move {
                if let Some(gate) = gate {
                    gate.pass().await;
                }
                role.work(turn).await
            }
        };
        let host = ledger.host(role.name(), worker).anonymous();
        let host = if held { host.replies_directly() } else { host }.start()?;
        let router = host.router().layer(map_request_with_state(journal.clone(), note));

        let failed = |error: io::Error| Error::io("start an agent", &error);
        let listener = TcpListener::bind("127.0.0.1:0").await.map_err(failed)?;
        let url = format!("http://{}", listener.local_addr().map_err(failed)?);
        tokio::spawn(axum::serve(listener, router).into_future());
        Ok(Self { url, journal })
    }

    pub fn journal(&self) -> Journal {
        self.journal.borrow().clone()
    }
}

async fn note(State(journal): State<watch::Sender<Journal>>, request: Request) -> Request {
    let (head, body) = request.into_parts();
    let body = to_bytes(body, LARGEST_REQUEST).await.unwrap_or_default();
    match serde_json::from_slice::<Value>(&body).unwrap_or_default()["method"].as_str() {
        Some("SendMessage" | "SendStreamingMessage") => journal.send_modify(|journal| journal.received += 1),
        Some("ListTasks") => journal.send_modify(|journal| journal.searches += 1),
        _ => {}
    }
    Request::from_parts(head, Body::from(body))
}
