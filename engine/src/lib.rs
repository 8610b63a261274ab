//! An event-sourced engine for conversations with A2A agents.

pub use a2a_ledger_projections as projections;

mod rules;
#[cfg(feature = "testing")]
pub mod testing;

#[cfg(feature = "report")]
pub mod report;
