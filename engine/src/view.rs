//! Conversations as they are shown. Serialized, these are the shapes of the command line's JSON.
//!
//! Each is drawn from a [`ConversationState`](crate::ConversationState), which a [`Reader`](crate::Reader) or a
//! running [`Conversation`](crate::Conversation::state) gives. They hold sensitive values as they are, until
//! [masked](crate::Reader::mask_for).
//!
//! ```
//! # #[cfg(not(feature = "testing"))] fn main() {}
//! # #[cfg(feature = "testing")] #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # use a2a_ledger::testing::*;
//! # let (dir, agent) = (tempfile::tempdir()?, TestAgent::scripted(|_| Steps::new().ask("From where?")).start().await?);
//! # let ledger = a2a_ledger::Ledger::builder(dir.path()).agent("flights", agent.url()).open().await?;
//! use a2a_ledger::{Fact, Reader, TurnState, view::{Told, Waiting}};
//!
//! let trip = ledger.conversation("trip-7").open().await?;
//! trip.record(Fact::new("passport", "X1234567").share("flights").sensitive()).await?;
//! trip.send("flights", "To Lisbon").await?;
//!
//! let reader = Reader::open(dir.path())?;
//! let state = reader.conversation("trip-7")?.expect("it was opened");
//! assert_eq!(state.view().turns[0].state, TurnState::InputRequired);
//! assert_eq!(Waiting::all(&state)[0].question.as_deref(), Some("From where?"));
//! assert_eq!(state.facts()["passport"].value, "X1234567");
//!
//! let mut told = serde_json::to_value(Told::of(&state))?;
//! reader.mask_for(&state)?.mask_view(&mut told);
//! assert_eq!(told["agents"]["flights"]["facts"][0]["value"], "[masked]");
//! # Ok(()) }
//! ```

pub use projections::{
    Anomaly, AnomalyKind, ApprovalDecision, Budget, Delivery, Escalation, NoteView, Origin, RefusedMessage, Source,
    Statement, Usage,
    finder::Mask,
    hosted::{HostedMessage, Role},
    told::{AgentTold, GivenFact, Told, ToldArtifact, ToldFact, ToldTurn},
    view::{
        Action, ApprovalRequest, Brief, ConversationView, DraftView, FactView, FullView, HostedTaskView, HostedView,
        IdMatch, Remedy, TaskView, ThreadView, TurnFile, TurnView, Waiting,
    },
};
