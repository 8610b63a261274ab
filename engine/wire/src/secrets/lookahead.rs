//! Holds a stream's events back until the text after them has come, since they may end in the start of a secret.
//!
//! That start cannot be recognised alone: from fingerprints of its beginnings, a secret could be worked out a character
//! at a time.

use std::{collections::VecDeque, time::Duration};

use serde_json::Value;
use tokio::time::Instant;

use super::{Concealer, Document};
use crate::{agent::Limits, codec::json};

/// An agent that pauses for longer than this is taken to have finished its word.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const MOST_HELD: usize = 4096;

/// The events that have arrived and are not yet concealed. With no answer to watch for, none is held.
#[derive(Default)]
pub(crate) struct Lookahead {
    held: VecDeque<Event>,
    /// The length of all their text.
    text_bytes: usize,
    /// When they are handed on, even if nothing more has come.
    due: Option<Instant>,
}

struct Event {
    bytes: Vec<u8>,
    text: String,
}

impl Lookahead {
    pub fn due(&self) -> Option<Instant> {
        self.due.filter(|_| !self.held.is_empty())
    }

    /// The next event that can be concealed. `arrived` gives the stream's events, and `has_ended` says that it has no
    /// more to come.
    pub fn next(
        &mut self,
        mut arrived: impl FnMut() -> Option<Vec<u8>>,
        has_ended: bool,
        concealer: &Concealer,
        limits: &Limits,
    ) -> Option<Document> {
        let longest = concealer.watchlist.as_ref().map_or(0, |watchlist| watchlist.longest_answer());
        if longest == 0 && self.held.is_empty() {
            return Some(concealer.document(&arrived()?, limits));
        }
        while !self.can_release(longest) {
            match arrived() {
                Some(bytes) => self.hold(bytes, limits),
                None if has_ended => break,
                None => return None,
            }
        }
        let event = self.held.pop_front()?;
        self.text_bytes -= event.text.len();
        concealer.surroundings.followed_by(self.held.iter().map(|later| later.text.as_str()).collect());
        Some(concealer.document(&event.bytes, limits))
    }

    fn can_release(&self, longest: usize) -> bool {
        self.held.front().is_some_and(|first| {
            first.text.is_empty()
                || self.text_bytes - first.text.len() >= longest
                || self.held.len() >= MOST_HELD
                || self.due.is_some_and(|due| Instant::now() >= due)
        })
    }

    fn hold(&mut self, bytes: Vec<u8>, limits: &Limits) {
        let mut text = String::new();
        let goes_on = json::parse(&bytes, limits).is_ok_and(|event| read(&event, &mut text));
        self.due = Some(Instant::now() + if goes_on { LONGEST_PAUSE } else { Duration::ZERO });
        self.text_bytes += text.len();
        self.held.push_back(Event { bytes, text });
    }
}

/// Adds an event's text parts to `text`, and says whether the agent is still at work.
fn read(value: &Value, text: &mut String) -> bool {
    let is_at_work = |state: &str| ["working", "submitted"].iter().any(|name| state.to_lowercase().ends_with(name));
    let mut goes_on = true;
    match value {
        Value::Array(items) => items.iter().for_each(|item| goes_on &= read(item, text)),
        Value::Object(fields) => {
            for (name, field) in fields {
                match (name.as_str(), field) {
                    ("text", Value::String(piece)) => text.push_str(piece),
                    ("state", Value::String(state)) => goes_on &= is_at_work(state),
                    ("data" | "metadata" | "history", _) => {}
                    _ => goes_on &= read(field, text),
                }
            }
        }
        _ => {}
    }
    goes_on
}
