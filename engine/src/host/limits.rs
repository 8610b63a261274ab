//! Bounds on everything that a caller or a worker can make grow.

use std::time::Duration;

const MIB: usize = 1 << 20;

/// Bounds on what a host takes from its callers and its worker. Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Limits {
    pub(super) request: usize,
    pub(super) context_bytes: usize,
    pub(super) tasks_per_context: u32,
    pub(super) messages_per_task: u32,
    pub(super) running: u32,
    pub(super) streams: u32,
    pub(super) turn_output: usize,
    pub(super) turn_time: Duration,
    pub(super) context_ttl: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            request: 4 * MIB,
            context_bytes: 64 * MIB,
            tasks_per_context: 1000,
            messages_per_task: 100,
            running: 1024,
            streams: 4096,
            turn_output: 32 * MIB,
            turn_time: Duration::from_secs(60 * 60),
            context_ttl: Duration::from_secs(7 * 24 * 60 * 60),
        }
    }
}

impl Limits {
    /// The default limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// The largest body of a request. The default is 4 MiB.
    pub fn request(self, bytes: usize) -> Self {
        Self { request: bytes, ..self }
    }

    /// How much one context may hold, in requests and in what its worker reports, before it takes no more messages.
    /// The default is 64 MiB.
    pub fn context_bytes(self, bytes: usize) -> Self {
        Self { context_bytes: bytes, ..self }
    }

    /// How many tasks one context may have. The default is 1,000.
    pub fn tasks_per_context(self, tasks: u32) -> Self {
        Self { tasks_per_context: tasks, ..self }
    }

    /// How many messages one task may take. The default is 100.
    pub fn messages_per_task(self, messages: u32) -> Self {
        Self { messages_per_task: messages, ..self }
    }

    /// How many turns may run at once. Further messages are told to try again. The default is 1,024.
    pub fn running(self, turns: u32) -> Self {
        Self { running: turns, ..self }
    }

    /// How many streams may be open at once. Further ones are told to try again. The default is 4,096.
    pub fn streams(self, streams: u32) -> Self {
        Self { streams, ..self }
    }

    /// How much a worker may report in one turn: its statuses, artifacts, context states and outcome, as JSON. A
    /// report beyond it gives an error, and an outcome beyond it fails the task. The default is 32 MiB.
    pub fn turn_output(self, bytes: usize) -> Self {
        Self { turn_output: bytes, ..self }
    }

    /// How long one turn may run before its task fails. The default is an hour.
    pub fn turn_time(self, time: Duration) -> Self {
        Self { turn_time: time, ..self }
    }

    /// How long after its last message a context expires, which cancels its open tasks. The default is seven days.
    pub fn context_ttl(self, time: Duration) -> Self {
        Self { context_ttl: time, ..self }
    }
}
