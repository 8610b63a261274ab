//! Bounds on everything that an agent can make grow.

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
}
