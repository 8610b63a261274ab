//! What A2A clients and agents say to each other, whatever the version and the binding.

mod call;
mod card;
mod error;
mod reply;

pub use call::{AgentCall, Operation, Push, ReplyMode, SendParams, TaskQuery};
pub use card::{AgentCard, Interface, Skill};
pub use error::{ErrorCode, WireError};
pub use reply::{TaskPage, WireEvent, WireMessage, WireStatus, WireTask};
