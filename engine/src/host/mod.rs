//! Serves a [`Worker`] as an agent of A2A 1.0 and 0.3, with its tasks in the ledger.
//!
//! Every message and transition is durable before it is acknowledged. A repeated `messageId` gives the same task and
//! runs nothing, a task that waits for its caller survives a crash, and a turn that a crash cuts short fails visibly
//! unless its worker is [safe to run again](Worker::RERUNNABLE).
//!
//! ```no_run
//! use a2a_ledger::{Ledger, host::{self, Done, Turn, Worker}};
//!
//! struct Greeter;
//!
//! impl Worker for Greeter {
//!     async fn work(&self, turn: Turn) -> host::Result<Done> {
//!         if turn.history().is_empty() {
//!             return Ok(turn.request_input("What is your name?"));
//!         }
//!         turn.chunk("greeting", format!("Hello, {}.", turn.text())).await?;
//!         Ok(turn.complete())
//!     }
//! }
//!
//! # async fn serve() -> host::Result<()> {
//! let ledger = Ledger::builder("./ledger").open().await?;
//! let host = ledger.host("greeter", Greeter).description("Greets by name").anonymous().start()?;
//! host.serve(tokio::net::TcpListener::bind("127.0.0.1:9001").await?).await?;
//! # Ok(())
//! # }
//! ```

mod builder;
mod convert;
mod delegate;
mod feed;
mod http;
mod limits;
mod runner;
mod service;
mod turn;
mod worker;

use std::{fmt, io, sync::Arc};

use axum::Router;
pub use projections::hosted::{HostedMessage as Message, Role};
use tokio::net::TcpListener;

use self::service::Service;
pub use self::{
    builder::HostBuilder,
    limits::Limits,
    turn::Turn,
    worker::{Done, Result, Task, Worker},
};
use crate::server;

/// A worker that is ready to be served. Clones share it.
#[derive(Clone)]
pub struct Host(Arc<Service>);

impl Host {
    /// The agent's card, its JSON-RPC endpoint at `/`, and its REST routes. It can be nested under a path.
    pub fn router(&self) -> Router {
        server::routes().with_state(self.0.clone())
    }

    /// Serves [the router](Self::router) over plain HTTP, until the future is dropped.
    pub async fn serve(self, listener: TcpListener) -> io::Result<()> {
        server::serve(listener, self.router()).await
    }

    /// Tells new messages to try again later, and waits for the turns that are running to end.
    ///
    /// Call it before [`Ledger::shutdown`](crate::Ledger::shutdown), which would cut them short as a crash does.
    pub async fn drain(&self) {
        self.0.drain().await;
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").field("name", &self.0.name).finish_non_exhaustive()
    }
}
