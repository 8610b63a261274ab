//! Bounds on everything that an agent can make grow, and on what a caller gives it.

use std::io;

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

const MIB: usize = 1 << 20;

/// Bounds on what is sent to an agent and read from it. Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Limits {
    pub(crate) message: usize,
    pub(crate) reply: usize,
    pub(crate) frame: usize,
    pub(crate) artifact: usize,
    pub(crate) turn: usize,
    pub(crate) depth: usize,
    pub(crate) values: usize,
    pub(crate) pages: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message: 16 * MIB,
            reply: 64 * MIB,
            frame: 32 * MIB,
            artifact: 32 * MIB,
            turn: 64 * MIB,
            depth: 80,
            values: 1_000_000,
            pages: 50,
        }
    }
}

impl Limits {
    /// The default limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// The largest request that is sent. The default is 16 MiB.
    pub fn message(self, bytes: usize) -> Self {
        Self { message: bytes, ..self }
    }

    /// The largest response that is read. The default is 64 MiB.
    pub fn reply(self, bytes: usize) -> Self {
        Self { reply: bytes, ..self }
    }

    /// The largest event in a stream. The default is 32 MiB.
    pub fn frame(self, bytes: usize) -> Self {
        Self { frame: bytes, ..self }
    }

    /// The largest artifact, all its chunks together. The default is 32 MiB.
    ///
    /// A larger one is replaced by a note and its turn is escalated. It is fetched once the limit is raised.
    pub fn artifact(self, bytes: usize) -> Self {
        Self { artifact: bytes, ..self }
    }

    /// The most that is recorded of a task at work on one turn, before that turn is escalated. The default is 64 MiB.
    ///
    /// Beside its content, each part and each status counts for 256 bytes, and each artifact for 2 KiB.
    pub fn turn(self, bytes: usize) -> Self {
        Self { turn: bytes, ..self }
    }

    /// The deepest nesting of JSON in a request or response. The default is 80, and the most is 100.
    pub fn depth(self, levels: usize) -> Self {
        // The log's decoder stops at 128 levels, and a record adds some of its own.
        Self { depth: levels.min(100), ..self }
    }

    /// The most JSON keys and values in one response, each of which takes memory. The default is a million.
    pub fn values(self, count: usize) -> Self {
        Self { values: count, ..self }
    }

    /// The most pages of 100 tasks that are read in one search for a message. The default is 50.
    pub fn pages(self, pages: usize) -> Self {
        Self { pages: pages.max(1), ..self }
    }

    /// The bound that [`message`](Self::message) has set, for a caller who reads a message from a file or a stream.
    pub fn message_bytes(&self) -> usize {
        self.message
    }

    /// The bound that [`values`](Self::values) has set.
    pub fn value_count(&self) -> usize {
        self.values
    }

    /// Limits that admit whatever any of these or the defaults do, as suits a fact, which may go to any agent.
    pub fn widest(all: impl IntoIterator<Item = Self>) -> Self {
        all.into_iter().fold(Self::default(), |widest, it| {
            widest.message(widest.message.max(it.message)).values(widest.values.max(it.values))
        })
    }
}

/// Something is over one of the [`Limits`]. The message names the limit.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TooLarge(pub(crate) String);

/// Measures `content` as JSON, and stops at the first byte or value too many.
pub fn admit(limits: &Limits, what: &str, content: &impl Serialize) -> Result<(), TooLarge> {
    let mut bytes = Allowance(limits.message);
    let mut values = Allowance(limits.values);
    if content.serialize(&mut Serializer::with_formatter(&mut bytes, &mut values)).is_ok() {
        return Ok(());
    }
    Err(TooLarge(match values.0 {
        0 => format!("{what} is over the limit of {} JSON values set by `limits.values`", limits.values),
        _ => format!("{what} is over the limit of {} bytes set by `limits.message`", limits.message),
    }))
}

/// How many more bytes or values there may be.
struct Allowance(usize);

impl Allowance {
    fn spend(&mut self, count: usize) -> io::Result<()> {
        let left = self.0.checked_sub(count);
        self.0 = left.unwrap_or(0);
        left.map(drop).ok_or_else(|| io::ErrorKind::FileTooLarge.into())
    }
}

impl io::Write for Allowance {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.spend(bytes.len()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Formatter for &mut Allowance {
    fn end_array_value<W: ?Sized + io::Write>(&mut self, _: &mut W) -> io::Result<()> {
        self.spend(1)
    }

    fn end_object_value<W: ?Sized + io::Write>(&mut self, _: &mut W) -> io::Result<()> {
        self.spend(2)
    }
}
