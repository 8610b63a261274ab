//! Serves each configured agent to any A2A client, and takes each message as an ordinary turn.
//!
//! A service in any language changes one URL, to `/agents/NAME/` on the gateway. Its messages are then written first,
//! guarded, approved and recovered, and a repeat runs nothing. The gateway speaks A2A 1.0 and 0.3, over JSON-RPC and
//! REST, whatever the agent speaks.
//!
//! ```no_run
//! use a2a_ledger::Ledger;
//!
//! # async fn serve() -> Result<(), Box<dyn std::error::Error>> {
//! let ledger = Ledger::builder("./ledger").agent("flights", "http://127.0.0.1:9001").open().await?;
//! let gateway = ledger.gateway().token(std::env::var("SHOP_TOKEN")?, "shop").start()?;
//! gateway.serve(tokio::net::TcpListener::bind("127.0.0.1:7421").await?).await?;
//! # Ok(())
//! # }
//! ```
//!
//! # What callers see
//!
//! - Parts, metadata, extensions, references, accepted media types and the agent's ids pass unchanged. The agent gets a
//!   `messageId` of the ledger's, so that a search for a lost message cannot find another caller's.
//! - The guard reads parts, metadata and extensions, and any `contextId` or `referenceTaskIds` that the agent did not give.
//! - A stream's chunks come as soon as they are durable, and several may come as one.
//! - Get and list do not call the agent. A task's history and times come from the ledger.
//! - A message to a task that is working waits, and goes only if the task asks for input.
//! - Headers are read as UTF-8. The response to a message names its conversation in `A2A-Ledger-Conversation`, and the
//!   conversation has the label [`CALLER_LABEL`].
//! - A message in the ledger's own words, such as a wait for approval, has `a2a-ledger` in its metadata, with the
//!   `reason`, the `conversation` and the `turn`.
//! - Until the agent has a task for a message, the task's id starts with `ledger-turn-`. That id goes on working
//!   afterwards, and a get then gives the agent's own.
//! - A sequential caller that repeats the request which began a waiting task is given its question, and nothing is sent.
//! - The gateway's own token never goes to an agent.

mod builder;
mod card;
mod directory;
mod errors;
mod feed;
mod filing;
mod naming;
mod render;
mod sending;
mod service;

use std::{io, sync::Arc};

use axum::Router;
use tokio::net::TcpListener;

pub use self::builder::GatewayBuilder;
use self::service::Service;
use crate::server;

/// The key of the label that says which caller a conversation belongs to.
pub const CALLER_LABEL: &str = "gateway_caller";

/// The ledger's agents, ready to be served. Clones share it.
#[derive(Clone)]
pub struct Gateway(Arc<Service>);

impl Gateway {
    /// Each agent at `/agents/NAME`, with its card and its REST routes under that. It can be nested under a path.
    pub fn router(&self) -> Router {
        let with_slash = Router::new().route("/agents/{agent}/", server::json_rpc_route());
        with_slash.nest("/agents/{agent}", server::routes()).with_state(self.0.clone())
    }

    /// Serves [the router](Self::router) over plain HTTP, until the future is dropped.
    pub async fn serve(self, listener: TcpListener) -> io::Result<()> {
        server::serve(listener, self.router()).await
    }
}

opaque_debug!(Gateway);
