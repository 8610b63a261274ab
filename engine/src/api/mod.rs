//! What an embedder holds. It checks arguments and shapes results; the rules and the driver do the rest.

mod agents;
mod approving;
mod builder;
mod command;
mod confinement;
mod conversation;
mod erasing;
mod events;
mod ledger;
mod outcome;
mod recovery;
mod sending;

pub use agents::Reconfiguring;
pub use builder::Builder;
pub use command::{Command, End, Resolve};
pub use conversation::{Conversation, Opening};
pub use erasing::Erasing;
pub(crate) use erasing::erasure_error;
pub use events::Events;
pub use ledger::Ledger;
pub use outcome::{Escalation, Finished, Outcome, Question};
pub use recovery::Recovery;
pub use sending::{Pending, Progress, Sending};
