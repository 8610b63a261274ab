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
//!     Outcome::Completed(task) => println!("{}", task.text().unwrap_or("Done")),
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
//! | To | Start from |
//! |---|---|
//! | Run conversations | [`Ledger`], [`Conversation`] and [`Outcome`] |
//! | Take commands as data, or pass them on | [`request`] |
//! | Reach an agent, and say how far to trust it | [`Agent`] |
//! | Read a ledger, running or not | [`Reader`] and [`view`] |
//! | Follow what happens | [`Ledger::events`] and [`record`] |
//! | Verify, export, back up or erase | [`audit`] |
//! | Keep the keys under a master key | [`keys`] |
//! | Decide a conversation again, offline | [`replay`] |
//!
//! # Features
//!
//! None is on by default. `console`, `gateway`, `host`, `report`, `semantic` and `testing` each add the module of that name.
//! `postgres` lets replicas share a ledger, `vault` keeps its master key in Vault, `s3` publishes checkpoints to S3,
//! and `exact-numbers` keeps JSON numbers wider than 64 bits exact.
//!
//! # Stability
//!
//! What these pages show keeps working in later releases, and so do stored ledgers and the JSON form of each view.
//! The crates that this one is made of may change in any release. So may the wording of errors and of stories, and
//! `Debug` output. Variants and fields may be added, so match with a `_` arm and end patterns with `..`.

#![warn(missing_docs, missing_debug_implementations)]

/// Implements `Debug` with the type's name alone, since what the type holds may be personal.
macro_rules! opaque_debug {
    ($name:ident $(<$parameter:ident>)?) => {
        impl$(<$parameter>)? std::fmt::Debug for $name$(<$parameter>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

mod api;
pub mod audit;
mod check;
mod checkpoints;
#[cfg(feature = "console")]
pub mod console;
mod error;
#[cfg(test)]
mod fixtures;
#[cfg(feature = "gateway")]
pub mod gateway;
#[cfg(feature = "host")]
pub mod host;
pub mod keys;
pub mod record;
pub mod replay;
#[cfg(feature = "report")]
pub mod report;
pub mod request;
mod runtime;
#[cfg(feature = "semantic")]
pub mod semantic;
#[cfg(any(feature = "gateway", feature = "host"))]
mod server;
#[cfg(feature = "simulation")]
pub mod simulation;
mod telemetry;
#[cfg(feature = "testing")]
pub mod testing;
#[cfg(any(feature = "console", feature = "gateway", feature = "host"))]
mod tokens;
pub mod view;

pub use api::{
    Builder, Command, Conversation, End, Erasing, Escalation, Events, Finished, Ledger, Opening, Outcome, Pending,
    Progress, Question, Reconfiguring, Recovery, Resolve, Sending,
};
#[cfg(feature = "s3")]
pub use checkpoints::Bucket;
pub use checkpoints::{CheckpointStatus, Checkpoints};
pub use error::{Error, Result};
pub use log::{Batch, Filter, Inbox, InboxFilter, LogError, Page, Reader, Unreadable};
pub use projections::{
    AgentName, Artifact, ArtifactRef, BadItemId, BadLabel, BadTimestamp, Binding, CancelResult, ContextId, ContextIds,
    ContextScope, ConversationState, Extras, FactName, Had, ItemId, Label, Message, MessageId, Note, OnDoubt, Part,
    Protocol, QuestionId, Reason, Route, Status, SummaryForm, TaskId, TaskState, Timestamp, TurnNumber, TurnState,
    Verdict, stats,
};
pub use rules::{Fact, Refusal};
pub use runtime::{
    answerer::{Answerer, Ask},
    policy::{PolicyError, Proposal, SendPolicy},
};
pub use tls::Tls;
pub use wire::{
    Agent, AgentCheck, CredentialSource, Credentials, Limits, OAuth2, Principal, Recoverability, RemoteMessage,
    RemoteTask, TooLarge,
};
