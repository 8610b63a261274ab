//! An event-sourced engine for conversations with A2A agents.

mod log;

pub use a2a_ledger_projections as projections;
pub use log::{Batch, Filter, LogError, Page, Reader};

mod rules;
#[cfg(feature = "testing")]
pub mod testing;

#[cfg(feature = "report")]
pub mod report;
