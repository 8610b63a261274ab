//! The reading side of a ledger.

pub(crate) mod guarded;
pub mod hosted;
mod internal;
mod parts;
mod reader;
mod trail;

pub use self::{
    internal::{mask_or_blanket, records_of, stream_of},
    reader::{Batch, Filter, Page, Reader, Unreadable},
    trail::with_erasures,
};
