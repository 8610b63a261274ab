//! What all conversations share about one agent. Nothing is shared between agents, so a slow one holds up no other.

use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use crate::{
    a2a::{Client, Located},
    projections::Policy,
};

/// How many accepted turns may wait for one agent before callers are made to wait instead.
const BACKLOG: usize = 4096;

pub(crate) struct Link {
    pub client: Client,
    pub policy: Policy,
    calls: Arc<Semaphore>,
    backlog: Arc<Semaphore>,
    paused: watch::Sender<bool>,
    /// The digest of the last card that we put on record.
    noted_card: Mutex<String>,
}

impl Link {
    pub fn new(client: Client, policy: Policy, max_in_flight: usize) -> Self {
        Self {
            client,
            policy,
            calls: Arc::new(Semaphore::new(max_in_flight.clamp(1, Semaphore::MAX_PERMITS))),
            backlog: Arc::new(Semaphore::new(BACKLOG)),
            paused: watch::Sender::new(false),
            noted_card: Mutex::default(),
        }
    }

    pub fn set_paused(&self, paused: bool) {
        self.paused.send_replace(paused);
    }

    /// Waits for a place in the backlog. The semaphores are never closed, so there always is one in the end.
    pub async fn ticket(&self) -> Option<OwnedSemaphorePermit> {
        self.backlog.clone().acquire_owned().await.ok()
    }

    /// Waits until one more call may be in flight.
    pub async fn slot(&self) -> Option<OwnedSemaphorePermit> {
        self.calls.clone().acquire_owned().await.ok()
    }

    /// As `slot`, for a message, which a pause also holds back.
    pub(super) async fn slot_to_send(&self) -> Option<OwnedSemaphorePermit> {
        loop {
            self.unpaused().await;
            let slot = self.slot().await;
            if !*self.paused.borrow() {
                return slot;
            }
        }
    }

    pub(super) async fn unpaused(&self) {
        // The sender is our own, so it cannot be gone.
        let _ = self.paused.subscribe().wait_for(|paused| !paused).await;
    }

    /// All that a message needs in order to leave, if none of it has to be waited for.
    pub(super) fn admit_now(&self) -> Option<(Arc<Located>, OwnedSemaphorePermit)> {
        let located = self.client.cached_route().filter(|located| !*self.paused.borrow() && self.has_noted(located))?;
        Some((located, self.calls.clone().try_acquire_owned().ok()?))
    }

    pub(super) fn has_noted(&self, located: &Located) -> bool {
        *self.noted_card.lock().unwrap_or_else(PoisonError::into_inner) == located.route.card
    }

    pub(super) fn note(&self, located: &Located) {
        self.noted_card.lock().unwrap_or_else(PoisonError::into_inner).clone_from(&located.route.card);
    }
}
