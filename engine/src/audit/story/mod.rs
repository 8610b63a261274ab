//! A conversation retold in order and in plain words, for the terminal, the report and the console to draw.
//!
//! The wording is for people and may change. Programs should read [`view`](crate::view) or the records.
//!
//! ```no_run
//! use a2a_ledger::{ConversationState, Reader, audit::story::{Visible, Story}};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let reader = Reader::open("./ledger")?;
//! let records = reader.records("trip-7")?;
//! let mask = reader.mask_for(&ConversationState::fold(&records)?)?;
//! for entry in Story::of(&records, &mask)?.entries {
//!     println!("{}  {}", entry.time.readable(), Visible(&entry.headline));
//! }
//! # Ok(()) }
//! ```

mod display;
mod hosted;
mod narrator;
mod quote;
mod review;
#[cfg(test)]
mod tests;
pub(crate) mod words;

use projections::{AgentName, ConversationState, Inconsistent, Record, Timestamp, TurnNumber, finder::Mask};

pub use self::{
    display::{Elapsed, Visible},
    quote::Quote,
};

/// What happened in a conversation, and the state that it came to.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Story {
    /// The state after the last record. Unlike the entries, it is not masked.
    pub conversation: ConversationState,
    /// In the order in which they happened.
    pub entries: Vec<Entry>,
}

impl Story {
    /// Tells one conversation's records, from its first. Whatever `mask` finds is masked.
    pub fn of(records: &[Record], mask: &Mask) -> Result<Self, Inconsistent> {
        narrator::tell(records, &mask.clone().across(records))
    }
}

/// One thing that happened. Its text may come from an agent, so make it [`Visible`], and escape it for HTML.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Entry {
    /// The record that it is from.
    pub seq: u64,
    /// When it was recorded.
    pub time: Timestamp,
    /// What sort of thing it is.
    pub kind: EntryKind,
    /// Between whom it passed.
    pub flow: Flow,
    /// The turn that it is part of.
    pub turn: Option<TurnNumber>,
    /// A few words.
    pub headline: String,
    /// The particulars, a phrase each.
    pub details: Vec<String>,
    /// What was said.
    pub quotes: Vec<Quote>,
}

/// What sort of thing an entry tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EntryKind {
    /// The conversation opened, was extended or held, or ended.
    Milestone,
    /// A fact was recorded or released.
    Fact,
    /// A note was added.
    Note,
    /// A turn was accepted.
    Turn,
    /// The ordinary course of things: a send, progress, a cancel.
    Step,
    /// An agent asked for input or authorization.
    Question,
    /// A turn ended well.
    Result,
    /// An attempt or a turn failed.
    Failure,
    /// Something is unknown or irregular.
    Doubt,
    /// The process stopped with work under way, or the ledger was restored from a backup.
    Crash,
    /// What was unknown became known.
    Recovery,
    /// A person is needed, or a message was refused.
    Escalation,
}

/// Between whom something passed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Flow {
    /// From the caller to the engine.
    FromCaller,
    /// From the engine to the caller.
    ToCaller,
    /// Within the engine.
    Engine,
    /// From the engine to an agent.
    ToAgent(AgentName),
    /// From an agent to the engine.
    FromAgent(AgentName),
}
