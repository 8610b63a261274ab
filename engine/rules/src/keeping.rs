//! Minimum retention, and erasures that have to wait.

use std::time::Duration;

use projections::{Event, IssuedCommand, Lookup};

use super::{Ack, CommandResult, Decider};

impl Decider<'_> {
    /// A retention only ever grows, so that no change of settings lifts one.
    pub(super) fn retain(&mut self, at_least: Duration) -> CommandResult {
        if self.state.exists() && at_least > self.state.retention {
            self.emit(Event::RetentionSet { at_least });
        }
        Ok(Ack::Done)
    }

    /// The first request stands, since a legal time limit runs from it.
    pub(super) fn await_erasure(&mut self, wanted: bool, issued: &IssuedCommand) -> CommandResult {
        match (wanted, &self.state.erasure) {
            (true, None) => {
                self.emit(Event::ErasureAsked { actor: issued.actor.clone(), reason: issued.reason.clone() })
            }
            (false, Some(_)) => self.emit(Event::ErasureWithdrawn),
            _ => {}
        }
        Ok(Ack::Done)
    }
}
