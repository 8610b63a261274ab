//! What an actor does because other replicas write its conversation too.
//!
//! Any replica decides commands, but only the one with the lease makes calls. The log refuses a record that was decided
//! from an old state or under a lost lease; the actor then catches up and decides again.

use std::{sync::Arc, task::Poll, time::Duration};

use log::{Claim, Cursor, Earlier, LeaseRole, Loaded};
use projections::{ConversationState, Failure, FailureKind, Input, Lookup, TurnNumber};
use rules::{
    hosted::HostedWork,
    plan::{Work, plan},
};
use tokio::sync::watch;

use super::{Actor, Engine, JobResult, Jobs, change::Change};
use crate::{error::Result, runtime::following::StreamState};

/// How often a replica that waits on another looks whether the lease has lapsed.
const LEASE_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Ends when another replica may have changed the conversation, which is never if there can be none.
pub(super) async fn peer_news(last_position: &mut Option<watch::Receiver<u64>>, cursor: &Cursor) {
    let Some(last_position) = last_position else { return std::future::pending().await };
    tokio::select! {
        () = async { drop(last_position.wait_for(|last| *last > cursor.position()).await) } => {}
        () = tokio::time::sleep(LEASE_CHECK_INTERVAL), if !cursor.role.drives() => {}
    }
}

impl Engine {
    pub(super) async fn load(&self, claim: Claim, id: &str, earlier: Option<Earlier>) -> Result<Loaded> {
        Ok(self.log.load_and(claim, id, earlier, |state| self.can_drive(state)).await?)
    }

    /// Work that is all for agents which are not configured here is left to other replicas. So is a turn that
    /// must run again, if its agent is not hosted here.
    fn can_drive(&self, state: &ConversationState) -> bool {
        let work = plan(state, self.world.now());
        if let Some(context) = state.hosted() {
            let needs_worker = work.iter().any(|work| matches!(work, Work::Hosted(_, HostedWork::Rerun)));
            return !needs_worker || self.hosted_agents.named(&context.agent).is_some();
        }
        let is_possible = |work: &Work| {
            !self.lacks_policy_for(work, state)
                && work.agent(state).is_none_or(|agent| self.links().contains_key(agent))
        };
        work.is_empty() || work.iter().any(is_possible)
    }
}

/// What reading a conversation again has shown.
pub(super) struct Reloaded {
    /// Whether the ledger was restored from a backup since the conversation's last record.
    pub restored: bool,
    /// If so, the actor's jobs have been stopped, and what they brought back no longer counts.
    pub lost_lease: bool,
}

impl Actor {
    /// A holder stays loaded even with nothing to do yet, since another replica's command may free a turn.
    pub(super) fn keeps_lease(&self) -> bool {
        matches!(self.cursor.role, LeaseRole::Holder(_)) && self.engine.can_drive(&self.state)
    }

    pub(super) fn has_peers(&self) -> bool {
        self.cursor.role != LeaseRole::Alone
    }

    /// Reloads the conversation if another replica has changed it, or has left work that this one can do.
    pub(super) async fn stay_current(&mut self) -> Result<()> {
        // The channel closes when the log is reopened after a halt.
        if self.last_position.as_ref().is_some_and(|channel| channel.has_changed().is_err()) {
            self.last_position = self.engine.log.watch(&self.id)?;
        }
        let is_needed = self.cursor.role == LeaseRole::Vacant && self.engine.can_drive(&self.state);
        if is_needed || !self.engine.log.is_current(&self.cursor).await? {
            let Reloaded { restored, .. } = Box::pin(self.reload(Claim::Take, true)).await?;
            self.change(Change::Resume { restored }).await.map(drop)?;
        }
        Ok(())
    }

    /// Reads the conversation again: just its new records, if all of the state `is_durable`. The next change must be
    /// [`Change::Resume`].
    pub(super) async fn reload(&mut self, claim: Claim, is_durable: bool) -> Result<Reloaded> {
        let earlier = is_durable.then(|| Earlier::of(&self.cursor, std::mem::take(&mut self.state))).flatten();
        let Loaded { cursor, state, restored } = self.engine.load(claim, &self.id, earlier).await?;
        let changed_hands = cursor.role != self.cursor.role;
        let lost_lease = changed_hands && matches!(self.cursor.role, LeaseRole::Holder(_));
        if lost_lease {
            self.jobs = Jobs::default();
        }
        self.must_recover |= changed_hands;
        // The clock of the replica that wrote the last record may be ahead of ours.
        self.clock.advance_to(state.last_event_at());
        self.is_fresh = true;
        self.cursor = cursor;
        self.state = state;
        Ok(Reloaded { restored, lost_lease })
    }

    /// Lets another replica take up the work at once, without waiting for the lease to lapse.
    pub(super) async fn release_lease(&mut self) {
        if matches!(self.cursor.role, LeaseRole::Holder(_)) {
            self.jobs = Jobs::default();
            // A log that cannot commit has halted, and then all of its leases lapse.
            let _ = self.engine.log.claim(&mut self.cursor, Claim::Release).await;
        }
    }
}

/// Keeps a message from leaving once its lease may have lapsed, as when the process was frozen after the commit.
#[derive(Clone)]
pub(super) struct Fence(Option<(Arc<Engine>, Option<u64>)>);

impl Fence {
    /// Make it before the commit that checks the lease, so that it notices any lapse after that check.
    pub fn new(engine: &Arc<Engine>) -> Self {
        Self(engine.log.has_replicas.then(|| (engine.clone(), engine.log.term())))
    }

    pub fn holds(&self) -> bool {
        let Some((engine, term)) = &self.0 else { return true };
        term.is_some() && engine.log.term() == *term
    }

    pub fn around(self, turn: TurnNumber, send: impl Future<Output = JobResult>) -> impl Future<Output = JobResult> {
        let mut send = Box::pin(send);
        // Until `send` has first been polled, nothing can have left.
        let mut kind = FailureKind::Unreachable;
        std::future::poll_fn(move |cx| {
            if self.holds() {
                kind = FailureKind::Unknown;
                return send.as_mut().poll(cx);
            }
            let failure = Failure::new(kind, "the replica could not renew its lease in time");
            Poll::Ready(JobResult::Observed(Input::Failed { turn, failure }, Vec::new(), StreamState::Closed))
        })
    }
}
