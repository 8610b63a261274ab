//! What an actor does because other replicas write its conversation too.
//!
//! Any replica decides commands, but only the one with the lease makes calls. The log refuses a record that was decided
//! from an old state or under a lost lease; the actor then catches up and decides again.

use std::{sync::Arc, task::Poll, time::Duration};

use futures::future::BoxFuture;
use tokio::sync::watch;

use super::{Actor, Done, Engine, Jobs};
use crate::{
    Error, LogError, Result,
    log::{
        Loaded,
        replicas::{Claim, Role},
    },
    projections::{Conversation, Failure, FailureKind, Input, TurnNumber},
    rules::plan::plan,
    runtime::following::Hearing,
};

/// How often a replica that waits on another looks whether the lease has lapsed.
const VIGIL: Duration = Duration::from_secs(1);

/// Ends when another replica may have changed the conversation, which is never if there can be none.
pub(super) async fn news(heard: &mut Option<watch::Receiver<u64>>, position: u64, role: Role) {
    let Some(heard) = heard else { return std::future::pending().await };
    tokio::select! {
        () = async { drop(heard.wait_for(|last| *last > position).await) } => {}
        () = tokio::time::sleep(VIGIL), if !role.drives() => {}
    }
}

impl Engine {
    pub(super) async fn load(&self, claim: Claim, id: &str) -> Result<Loaded> {
        Ok(self.log.load_and(claim, id, |state| self.can_drive(state)).await?)
    }

    /// Work that is all for agents which are not configured here is left to other replicas.
    fn can_drive(&self, state: &Conversation) -> bool {
        let work = plan(state, self.world.now());
        work.is_empty() || work.iter().any(|work| work.agent(state).is_some_and(|it| self.links.contains_key(it)))
    }
}

impl Actor {
    /// A holder stays loaded even with nothing to do yet, since another replica's command may free a turn.
    pub(super) fn keeps_lease(&self) -> bool {
        matches!(self.cursor.role, Role::Holder(_)) && self.engine.can_drive(&self.state)
    }

    pub(super) fn has_peers(&self) -> bool {
        self.cursor.role != Role::Alone
    }

    /// Whether this only says that another replica came first.
    pub(super) fn was_overtaken<T>(&self, result: &Result<T>) -> bool {
        self.has_peers() && matches!(result, Err(Error::Log(LogError::Conflict)))
    }

    pub(super) async fn stay_current(&mut self) -> Result<()> {
        // News stops with the opening of the log that it came from.
        if self.heard.as_ref().is_some_and(|heard| heard.has_changed().is_err()) {
            self.heard = self.engine.log.watch(&self.id)?;
        }
        let is_needed = self.cursor.role == Role::Vacant && self.engine.can_drive(&self.state);
        if is_needed || !self.engine.log.is_current(&self.cursor).await? {
            self.catch_up(Claim::Take).await?;
        }
        Ok(())
    }

    /// Reads the conversation again, and says whether the calls that were under way still count.
    pub(super) fn catch_up(&mut self, claim: Claim) -> BoxFuture<'_, Result<bool>> {
        self.catch_up_as(self.cursor.role, claim)
    }

    /// `accounted_for` is the role in which its jobs were started. Any other lease is new to it.
    pub(super) fn catch_up_as(&mut self, mut accounted_for: Role, claim: Claim) -> BoxFuture<'_, Result<bool>> {
        Box::pin(async move {
            let mut kept = true;
            loop {
                let Loaded { cursor, state, restored } = self.engine.load(claim, &self.id).await?;
                (self.cursor, self.state) = (cursor, state);
                let changed_hands = self.cursor.role != accounted_for;
                if changed_hands && matches!(accounted_for, Role::Holder(_)) {
                    (self.jobs, kept, accounted_for) = (Jobs::default(), false, Role::Guest);
                }
                let resumed = self.resume(restored, changed_hands).await;
                if !self.was_overtaken(&resumed) {
                    return resumed.map(|()| kept);
                }
            }
        })
    }

    /// Lets another replica take up the work at once, though this one lives on.
    pub(super) async fn release(&mut self) {
        if matches!(self.cursor.role, Role::Holder(_)) {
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
    /// To be made before the commit that checks the lease.
    pub fn new(engine: &Arc<Engine>) -> Self {
        Self(engine.log.replicas().map(|replicas| (engine.clone(), replicas.term())))
    }

    fn holds(&self) -> bool {
        let Some((engine, term)) = &self.0 else { return true };
        term.is_some() && engine.log.replicas().and_then(|replicas| replicas.term()) == *term
    }

    pub fn around(self, turn: TurnNumber, send: impl Future<Output = Done>) -> impl Future<Output = Done> {
        let (mut send, mut kind) = (Box::pin(send), FailureKind::Unreachable);
        std::future::poll_fn(move |cx| {
            if self.holds() {
                kind = FailureKind::Unknown;
                return send.as_mut().poll(cx);
            }
            let failure = Failure::new(kind, "the replica could not renew its lease in time");
            Poll::Ready(Done::Observed(Input::Failed { turn, failure }, Vec::new(), Hearing::Otherwise))
        })
    }
}
