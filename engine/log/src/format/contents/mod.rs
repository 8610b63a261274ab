//! What is large in a step is kept out of its record, as *contents* that the record names by their SHA-256.
//!
//! A file is in a step's inputs, its events and its bytes, and an agent may send it back with every later reply. So a
//! content is stored as its [`delta`] from the conversation's earlier ones, in [`rows`] that a load leaves unread.

mod delta;
mod reading;
mod recipe;
mod respelling;
mod rows;
#[cfg(test)]
mod tests;
mod writing;

use projections::{
    Input, IssuedCommand, Part, StoredCommand,
    deferred::{Run, parts_mut},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub use self::{
    reading::{ContentReader, Fetcher, PartsPlace, Recent},
    rows::{ContentRows, Summary},
    writing::{NewContent, pack},
};
use super::{Entry, body, merkle::sha256};
use crate::error::{LogError, Result};

/// A step with this many bytes on the wire, or in one list of parts, has contents.
const LARGE_BYTES: usize = 4 << 10;
/// In such a step, smaller runs of parts stay in their events.
const RUN_BYTES: usize = 1 << 10;

/// How a record names a content.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ContentName {
    of: Role,
    sha256: String,
    length: usize,
}

/// Where a content belongs in its step.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Role {
    /// A JSON list of parts, for the event with this index.
    Parts { event: usize, run: Run },
    /// The JSON list of the inputs.
    Inputs,
    /// The wire's bodies one after another, which have these lengths.
    Bodies(Vec<usize>),
}

impl Role {
    fn code(&self) -> u8 {
        match self {
            Self::Parts { .. } => 0,
            Self::Inputs => 1,
            Self::Bodies(_) => 2,
        }
    }
}

impl ContentName {
    pub fn is_of_parts(&self) -> bool {
        matches!(self.of, Role::Parts { .. })
    }

    fn check(&self, position: u64, text: &[u8]) -> Result<()> {
        let is_it = text.len() == self.length && hex::encode(sha256(&[text])) == self.sha256;
        if is_it { Ok(()) } else { Err(damaged(position)) }
    }
}

fn damaged(position: u64) -> LogError {
    LogError::record(position, "has a content that is missing, or is not as it was written")
}

fn unfit(position: u64) -> LogError {
    LogError::UnknownFormat(format!("a content of record {position}"))
}

fn parse<T: DeserializeOwned>(position: u64, text: &[u8]) -> Result<T> {
    serde_json::from_slice(text).map_err(|_| unfit(position))
}

impl Entry {
    /// Whether it is to be stored with contents.
    pub(crate) fn is_large(&mut self) -> bool {
        let is_large = |parts: &[Part]| parts.iter().map(Part::size).sum::<usize>() >= LARGE_BYTES;
        // A message that the guard refused is in no event.
        let sends_much = |input: &Input| match input {
            Input::Command(IssuedCommand { command: StoredCommand::Send(message), .. }) => is_large(&message.parts),
            _ => false,
        };
        self.wire.iter().map(|evidence| evidence.body.len()).sum::<usize>() >= LARGE_BYTES
            || self.events.iter_mut().any(|event| is_large(parts_mut(event)))
            || self.inputs.iter().any(sends_much)
    }

    /// Leaves an outline that names its contents, and gives their texts as they are stored, in the same order.
    ///
    /// Parts come first, so that reading them never needs the rest.
    pub(crate) fn take_contents(&mut self) -> Result<Vec<Vec<u8>>> {
        let mut taken = Vec::new();
        for (index, event) in self.events.iter_mut().enumerate() {
            for (run, parts) in Run::take_all(event, RUN_BYTES) {
                taken.push((Role::Parts { event: index, run }, body::to_json(&parts)?));
            }
        }
        taken.push((Role::Inputs, body::to_json(&std::mem::take(&mut self.inputs))?));
        if !self.wire.is_empty() {
            let bodies: Vec<_> = self.wire.iter_mut().map(|evidence| std::mem::take(&mut evidence.body)).collect();
            body::check_size(bodies.iter().map(String::len).sum())?;
            taken.push((Role::Bodies(bodies.iter().map(String::len).collect()), bodies.concat().into_bytes()));
        }
        let name = |(of, text): (Role, Vec<u8>)| {
            self.contents.push(ContentName { of, sha256: hex::encode(sha256(&[&text])), length: text.len() });
            respelling::plain(text)
        };
        Ok(taken.into_iter().map(name).collect())
    }

    /// Makes the outline at `position` whole again. Each text that `find` gives is checked against its name.
    pub(crate) fn put_back<Text: AsRef<[u8]>>(
        &mut self,
        position: u64,
        mut find: impl FnMut(u32, &ContentName) -> Result<Text>,
    ) -> Result<()> {
        for (name, index) in std::mem::take(&mut self.contents).into_iter().zip(0..) {
            let text = find(index, &name)?;
            let text = text.as_ref();
            name.check(position, text)?;
            match name.of {
                Role::Parts { event, run } => {
                    let parts: Vec<Part> = parse(position, text)?;
                    let placed = self.events.get_mut(event).and_then(|event| run.put_back(event, &parts));
                    placed.ok_or_else(|| unfit(position))?;
                }
                Role::Inputs => self.inputs = parse(position, text)?,
                Role::Bodies(lengths) => self.put_back_bodies(&lengths, text).ok_or_else(|| unfit(position))?,
            }
        }
        Ok(())
    }

    fn put_back_bodies(&mut self, lengths: &[usize], text: &[u8]) -> Option<()> {
        let mut rest = str::from_utf8(text).ok()?;
        for (evidence, length) in self.wire.iter_mut().zip(lengths) {
            let (body, after) = rest.split_at_checked(*length)?;
            evidence.body = body.to_owned();
            rest = after;
        }
        (rest.is_empty() && lengths.len() == self.wire.len()).then_some(())
    }
}
