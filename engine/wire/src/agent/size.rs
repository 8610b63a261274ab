//! Measuring what a caller gives against an agent's limits.

use std::io;

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use super::{Agent, Limits};

/// Something is over one of the [`Limits`]. The message names the limit.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TooLarge(pub(crate) String);

impl Agent {
    /// The bounds that [`limits`](Self::limits) has set, or the defaults.
    pub fn size_limits(&self) -> Limits {
        self.connection.limits
    }
}

impl Limits {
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
