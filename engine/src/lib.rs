//! An event-sourced engine for conversations with A2A agents.

mod a2a;
mod agent;
mod log;

pub use a2a::{AgentCheck, Recoverability, RemoteMessage, RemoteTask};
pub use a2a_ledger_projections as projections;
pub use agent::{Agent, CredentialSource, Credentials, Limits, OAuth2, Principal, Tls};
pub use log::{Batch, Filter, LogError, Page, Reader};

mod rules;
#[cfg(feature = "testing")]
pub mod testing;

#[cfg(feature = "report")]
pub mod report;

#[cfg(feature = "semantic")]
pub mod semantic;
