//! What an actor does when its commit has halted the log.
//!
//! Ending there, as in a crash, would put each message on the wire in doubt. So the actor waits for the log with its
//! attempts still running, and with the reply that it could not store.

use log::{Claim, Loaded};
use projections::{Input, Lookup};

use super::{Actor, Mailbox, Work};
use crate::{
    error::{Error, Result},
    runtime::supervisor,
};

impl Actor {
    /// Goes on from the last durable state once the log is open again, or gives the error that ends the actor.
    pub(super) async fn outlast_halt(&mut self, mut error: Error, mailbox: &mut Mailbox) -> Result<()> {
        // A halt costs a replica its leases, so a replica recovers as from a crash.
        while error.is_halt() && !self.has_peers() && self.survives_halts() {
            self.fail_waiters(&error);
            // What any other call heard can be asked for again.
            self.jobs.retain(|work| matches!(work, Work::Send(_)));
            if !supervisor::until_reopened(&error, &self.engine, mailbox).await {
                break;
            }
            let Loaded { cursor, state, restored } = self.engine.load(Claim::Take, &self.id, None).await?;
            // If the commit landed after all, it may have started an attempt that never left. Recovery deals with that.
            if restored || cursor.position() != self.cursor.position() {
                break;
            }
            self.state = state;
            let (input, wire) = self.unstored_reply.clone().unwrap_or((Input::Tick, Vec::new()));
            match self.observe(input, wire).await {
                Ok(()) => return Ok(()),
                Err(again) => error = again,
            }
        }
        Err(error)
    }

    /// The error for a command that comes while the log is halted. Deciding it would only spoil the state.
    pub(super) fn halted(&self) -> Option<Error> {
        self.engine.log.halted().filter(|_| self.survives_halts()).map(Error::from)
    }

    /// A worker stops when the log refuses its report, so a hosted context must fail too, and be recovered.
    fn survives_halts(&self) -> bool {
        self.state.hosted().is_none()
    }
}
