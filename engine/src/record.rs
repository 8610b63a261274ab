//! What the log holds: a [`Record`] for each step of a conversation, with its [`Event`]s and the bytes on the wire.
//!
//! Records come from [`Ledger::events`](crate::Ledger::events) as they are committed, and from a
//! [`Reader`](crate::Reader). [`ConversationState::fold`](crate::ConversationState::fold) turns them into a state.
//!
//! ```
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let dir = tempfile::tempdir()?;
//! use a2a_ledger::{End, Ledger, Status, record::Event};
//!
//! let ledger = Ledger::builder(dir.path()).open().await?;
//! ledger.conversation("trip-7").open().await?.end(End::Abandoned).await?;
//!
//! let mut records = ledger.events(0);
//! while let Some(record) = records.next().await {
//!     let record = record?;
//!     if record.events.iter().any(|event| matches!(event, Event::Ended { status: Status::Abandoned, .. })) {
//!         assert_eq!(ledger.reader().id_of(record.stream)?.as_deref(), Some("trip-7"));
//!         break;
//!     }
//! }
//! # Ok(()) }
//! ```

pub use projections::{
    AnswerRule, ApprovalTerms, CancelReply, ContextReason, Direction, Disclosure, Draft, Ending, Envelope, Event,
    Evidence, Failure, FailureKind, Inconsistent, Policy, Record, Release, ReviewEvent, Seed, TurnTarget,
    hosted::{Conclusion, HostEvent, Relayed},
};
