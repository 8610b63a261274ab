//! The reading side of a ledger.

pub(crate) mod guarded;
pub mod hosted;
pub(crate) mod internal;
pub(crate) mod reader;
