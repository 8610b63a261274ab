//! Writes and reads the model in each version and binding. Everything here is pure.
//!
//! The version decides how objects are spelled, which is a [`Dialect`]. The binding decides what goes around them.
//!
//! | | Written by | Read by |
//! |---|---|---|
//! | A call | [`EncodedCall`] | [`UncheckedCall`], strictly |
//! | A reply or an event | [`Dialect::write_event`], in a [`ReplyEnvelope`] | `ReplyReader`, leniently |
//! | An error | [`ReplyEnvelope::error`] | `read_error` |
//! | A card | `AgentCard::write` | `AgentCard::read` |
//!
//! Replies and errors are read straight into `Reply` and `Failure`, the forms in which they are stored.

pub(crate) mod card;
pub(crate) mod frames;
pub(crate) mod history;
pub(crate) mod json;
mod names;
mod older_card;
mod ordered;
pub(crate) mod part;
mod read_call;
pub(crate) mod read_error;
pub(crate) mod read_reply;
pub(crate) mod signature;
mod usage;
pub(crate) mod write_call;
mod write_reply;

pub use names::{CARD_PATH, Dialect, REST_ROUTES};
pub use older_card::{add_older_security, remove_older_fields};
pub use read_call::{ServerChecks, UncheckedCall};
pub use write_call::{EncodedCall, escape};
pub use write_reply::ReplyEnvelope;
