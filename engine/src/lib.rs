//! An event-sourced engine for conversations with [A2A](https://a2a-protocol.org) agents.
//!
//! Every turn, state transition and shared fact is appended to an embedded log before anything acts on it. After a
//! crash the engine replays the log and asks the agents what happened, instead of sending again.
//!
//! ```no_run
//! use a2a_ledger::{Fact, Ledger, Outcome};
//!
//! # async fn book() -> a2a_ledger::Result<()> {
//! let ledger = Ledger::builder("./ledger").agent("flights", "http://127.0.0.1:9001").open().await?;
//! let trip = ledger.conversation("trip-7").turns(12).open().await?;
//! trip.record(Fact::new("passport", "X1234567").on_request("flights").sensitive()).await?;
//!
//! match trip.send("flights", "To Lisbon on 12 March").key("outbound").await? {
//!     Outcome::Question(question) => drop(trip.answer(&question, "Berlin").await?),
//!     Outcome::Completed(task) => println!("{:?}", task.artifacts()),
//!     Outcome::Escalated(escalation) => println!("a person must look: {}", escalation.reason()),
//!     other => println!("the turn ended {}", other.turn().state),
//! }
//! ledger.shutdown().await;
//! # Ok(())
//! # }
//! ```
//!
//! A program that keys its sends recovers by running again from the top: a repeated key gives that turn's outcome,
//! and sends nothing.
//!
//! Start from [`Ledger`] to run conversations, and from [`Reader`] to read a ledger without running it.

#![warn(missing_docs)]

mod a2a;
mod agent;
mod api;
pub mod audit;
#[cfg(feature = "console")]
pub mod console;
mod error;
#[cfg(feature = "host")]
pub mod host;
mod log;
pub mod replay;
#[cfg(feature = "report")]
pub mod report;
mod rules;
mod runtime;
#[cfg(feature = "semantic")]
pub mod semantic;
#[cfg(feature = "simulation")]
#[doc(hidden)]
pub mod simulation;
mod telemetry;
#[cfg(feature = "testing")]
pub mod testing;

pub use a2a::{AgentCheck, Recoverability, RemoteMessage, RemoteTask};
pub use a2a_ledger_projections as projections;
pub use agent::{Agent, CredentialSource, Credentials, Limits, OAuth2, Principal, Tls};
pub use api::{
    Answerer, Ask, Builder, Command, Conversation, End, Erasing, Escalation, Fact, Finished, Ledger, Opening, Outcome,
    Pending, Progress, Question, Recovery, Resolve, Sending,
};
pub use error::{Error, Result};
pub use log::{Batch, Filter, LogError, Page, Reader, Unreadable};
#[doc(no_inline)]
pub use projections::{
    Artifact, ArtifactRef, Binding, CancelResult, ContextIds, ContextScope, OnDoubt, Part, Reason, Status, TurnState,
};
pub use rules::Refusal;

/// Compiles and runs the code in the manual.
#[cfg(all(doctest, feature = "testing"))]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/embedding.md")]
struct Manual;
