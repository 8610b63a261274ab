//! Ways to break a call.

use std::time::Duration;

use serde_json::Value;

use super::{Gate, Method};

/// What goes wrong with a call. Unless modified, it strikes once, before the agent has acted on the call.
#[derive(Clone, Debug)]
#[must_use = "a fault does nothing until it is injected"]
pub struct Fault {
    pub(super) effect: Effect,
    pub(super) after_running: bool,
    pub(super) retry_after: Option<Duration>,
    times: usize,
}

#[derive(Clone, Debug)]
pub(super) enum Effect {
    Disconnect,
    Hang(Gate),
    Status(u16),
    Error(i64),
    Body(Vec<u8>),
    Results(Vec<Value>),
}

impl Fault {
    /// The connection is closed with no response.
    pub fn disconnect() -> Self {
        Self::new(Effect::Disconnect)
    }

    /// The call waits at a gate. It goes on when that opens, even if the caller has left.
    pub fn hang(gate: &Gate) -> Self {
        Self::new(Effect::Hang(gate.clone()))
    }

    /// The response is this HTTP status, with no body. A number that is no status gives 500.
    pub fn status(status: u16) -> Self {
        Self::new(Effect::Status(status))
    }

    /// The response is a JSON-RPC error with this code.
    pub fn error(code: i64) -> Self {
        Self::new(Effect::Error(code))
    }

    /// The response is these bytes, labelled as JSON.
    pub fn body(body: impl Into<Vec<u8>>) -> Self {
        Self::new(Effect::Body(body.into()))
    }

    /// The response is well framed, but has these JSON-RPC results: one event each if the call is streamed, and
    /// otherwise the last alone.
    pub fn results(results: impl IntoIterator<Item = Value>) -> Self {
        Self::new(Effect::Results(results.into_iter().collect()))
    }

    /// Adds a `Retry-After` header, in whole seconds.
    pub fn retry_after(self, delay: Duration) -> Self {
        Self { retry_after: Some(delay), ..self }
    }

    /// Lets the agent act on the call first, so that only the response suffers.
    pub fn after_running(self) -> Self {
        Self { after_running: true, ..self }
    }

    /// Strikes this many calls.
    pub fn times(self, times: usize) -> Self {
        Self { times, ..self }
    }

    /// Strikes every call until the agent is [healed](super::TestAgent::heal).
    pub fn always(self) -> Self {
        self.times(usize::MAX)
    }

    fn new(effect: Effect) -> Self {
        Self { effect, after_running: false, retry_after: None, times: 1 }
    }
}

/// Takes the next of the faults still to come that is for `method`.
pub(super) fn take(faults: &mut Vec<(Method, Fault)>, method: Method) -> Option<Fault> {
    faults.retain(|(_, fault)| fault.times > 0);
    let (_, fault) = faults.iter_mut().find(|(broken, _)| *broken == method)?;
    fault.times -= 1;
    Some(fault.clone())
}
