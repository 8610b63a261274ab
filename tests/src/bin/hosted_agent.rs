//! A hosted agent for tests to kill: `hosted-agent DIR LEDGER once|rerunnable [STOP]`.
//!
//! Its standard input is the socket to serve, so its address outlives it. Its worker notes in `DIR/journal` each
//! message that it is given. A caller's bearer token is its id.
//!
//! It asks one question, then counts the answer in the context's state and completes with both messages and the
//! count. At `STOP`, which is `request`, `start` or `middle`, it notes `stopped` and goes no further.

use std::{fs::OpenOptions, io::Write, path::PathBuf};

use a2a_ledger::{
    Ledger,
    host::{Done, Result, Turn, Worker},
};
use axum::{extract::Request, middleware::Next};

#[derive(Clone)]
struct Agent<const RERUNNABLE: bool> {
    dir: PathBuf,
    stop: Option<String>,
}

impl<const RERUNNABLE: bool> Worker for Agent<RERUNNABLE> {
    const RERUNNABLE: bool = RERUNNABLE;

    async fn work(&self, turn: Turn) -> Result<Done> {
        self.note(&turn.message().id);
        self.pass("start").await;
        let Some(request) = turn.history().first() else {
            turn.progress("Reading").await?;
            self.pass("middle").await;
            return Ok(turn.request_input("From where?"));
        };
        turn.chunk("result", request.text()).await?;
        self.pass("middle").await;
        let count = turn.update_context(|answers: &mut Vec<String>| {
            if !answers.iter().any(|id| turn.message().id == id.as_str()) {
                answers.push(turn.message().id.to_string());
            }
            answers.len()
        });
        let count = count.await?;
        turn.chunk("result", format!(" from {} #{count}", turn.text())).await?;
        Ok(turn.complete())
    }
}

impl<const RERUNNABLE: bool> Agent<RERUNNABLE> {
    fn note(&self, line: &str) {
        let journal = OpenOptions::new().create(true).append(true).open(self.dir.join("journal"));
        journal.and_then(|mut file| file.write_all(format!("{line}\n").as_bytes())).expect("the journal is writable");
    }

    async fn pass(&self, point: &str) {
        if self.stop.as_deref() == Some(point) {
            self.note("stopped");
            std::future::pending().await
        }
    }

    async fn serve(self, ledger: String) -> Result<()> {
        let ledger = Ledger::builder(ledger).open().await?;
        let gatekeeper = self.clone();
        let host = ledger.host("agent", self).bearer(async |token| token.strip_prefix("token-of-").map(str::to_owned));
        let before_a_message = move |request: Request, next: Next| {
            let gatekeeper = gatekeeper.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
                if String::from_utf8_lossy(&body).contains("messageId") {
                    gatekeeper.pass("request").await;
                }
                next.run(Request::from_parts(head, body.into())).await
            }
        };
        let socket = inherited_socket()?;
        socket.set_nonblocking(true)?;
        let host = host.start()?;
        let routes = host.router().layer(axum::middleware::from_fn(before_a_message));
        Ok(axum::serve(tokio::net::TcpListener::from_std(socket)?, routes).await?)
    }
}

#[cfg(unix)]
fn inherited_socket() -> std::io::Result<std::net::TcpListener> {
    std::os::fd::AsFd::as_fd(&std::io::stdin()).try_clone_to_owned().map(Into::into)
}

#[cfg(not(unix))]
fn inherited_socket() -> std::io::Result<std::net::TcpListener> {
    Err(std::io::ErrorKind::Unsupported.into())
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut args = std::env::args().skip(1);
    let dir = args.next().ok_or("give a directory")?.into();
    let ledger = args.next().ok_or("give a ledger")?;
    let mode = args.next();
    let stop = args.next();
    match mode.as_deref() {
        Some("once") => Agent::<false> { dir, stop }.serve(ledger).await,
        Some("rerunnable") => Agent::<true> { dir, stop }.serve(ledger).await,
        _ => Err("give `once` or `rerunnable`".into()),
    }
}
