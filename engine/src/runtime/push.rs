//! Push notifications. What one says is never trusted: it only makes a call that was due anyway come sooner.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use projections::{ConversationState, TaskId, TurnNumber};
use rules::plan::{Work, wants_push};
use tokio::sync::Notify;

use super::Engine;
use crate::error::Result;

/// How many of the tasks named for one turn are looked at.
const MOST_LEADS: usize = 4;
/// However many notifications come, they draw no more than one call in this time.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);

impl Engine {
    /// The token that goes with a turn. It names the turn and is derived from the ledger's key, so none is stored.
    pub(super) fn push_token(&self, stream: u64, turn: TurnNumber) -> Result<String> {
        let name = format!("{stream}.{turn}");
        let proof = self.log.push_proof(&name)?;
        Ok(format!("{name}.{:032x}", u128::from_be_bytes(proof)))
    }

    /// The conversation and the turn that a token was made for, if it is one of ours.
    #[cfg(feature = "console")]
    pub fn pushed_for(&self, token: &str) -> Option<(u64, TurnNumber)> {
        let mut pieces = token.split('.');
        let stream = pieces.next()?.parse().ok()?;
        let turn = pieces.next()?.parse().ok()?;
        // Digests compare in constant time.
        let genuine = blake3::hash(self.push_token(stream, turn).ok()?.as_bytes()) == blake3::hash(token.as_bytes());
        genuine.then_some((stream, turn))
    }

    /// Has the agent asked about a turn now. `lead` is the task that a notification named.
    #[cfg(feature = "console")]
    pub async fn prompt(self: &Arc<Self>, stream: u64, turn: TurnNumber, lead: Option<TaskId>) -> Result<()> {
        let in_memory = self.pushed_streams.lock().get(&stream).cloned().or_else(|| self.recent.id_of(stream));
        let id = if in_memory.is_some() { in_memory } else { self.log.name_of(stream).await?.map(Arc::from) };
        let Some(id) = id else { return Ok(()) };
        self.post(&id, super::Letter::Notified { turn, lead }).await
    }
}

/// The ids of the conversations whose actors have asked for notifications. The log has an id only in the first record.
#[derive(Default)]
pub(super) struct PushedStreams(Mutex<BTreeMap<u64, Arc<str>>>);

impl PushedStreams {
    pub fn lock(&self) -> MutexGuard<'_, BTreeMap<u64, Arc<str>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What notifications have left for one conversation's work.
#[derive(Default)]
pub(super) struct PushSignals(BTreeMap<Work, Arc<PushSignal>>);

#[derive(Default)]
pub(super) struct PushSignal {
    raised: Notify,
    leads: Mutex<Vec<TaskId>>,
}

impl PushSignals {
    pub fn of(&mut self, work: &Work, state: &ConversationState) -> Arc<PushSignal> {
        self.0.retain(|work, _| wants_push(state, work));
        if wants_push(state, work) { self.0.entry(work.clone()).or_default().clone() } else { Arc::default() }
    }
}

impl PushSignal {
    /// Cuts the present pause short, or else the next.
    pub fn raise(&self, lead: Option<TaskId>) {
        let mut leads = self.leads.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(lead) = lead.filter(|lead| !leads.contains(lead)) {
            leads.insert(0, lead);
            leads.truncate(MOST_LEADS);
        }
        self.raised.notify_one();
    }

    pub async fn pause(&self, longest: Duration) {
        let shortest = longest.min(SHORTEST_PAUSE);
        tokio::time::sleep(shortest).await;
        let _ = tokio::time::timeout(longest - shortest, self.raised.notified()).await;
    }

    /// Newest first.
    pub fn leads(&self) -> Vec<TaskId> {
        self.leads.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
