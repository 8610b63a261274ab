//! The reading side of a ledger.

pub(crate) mod guarded;
pub mod hosted;
mod inbox;
mod internal;
mod listing;
mod parts;
mod reader;
mod stats;
mod trail;
mod within;

pub(crate) use self::within::Within;
pub use self::{
    inbox::{Inbox, InboxFilter},
    internal::{is_of_one_conversation, mask_or_blanket, records_of, state_of, stream_of},
    listing::Filter,
    reader::{Batch, Page, Reader, Unreadable},
    stats::open_now,
    trail::with_erasures,
};
