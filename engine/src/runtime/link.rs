//! What all conversations share about one agent. Nothing is shared between agents, so a slow one holds up no other.

use std::sync::{Arc, Mutex, PoisonError};

use projections::Policy;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use wire::{Client, Located};

/// How many accepted turns may wait for one agent before callers are made to wait instead.
const BACKLOG: usize = 4096;

pub(crate) struct Link {
    pub client: Client,
    pub policy: Policy,
    /// The same with the agent's address, for a conversation whose drafts need that on record.
    pub policy_with_url: Policy,
    calls: Arc<Semaphore>,
    /// A stream also keeps its place among the calls, so the streams must leave room for the reads that end them.
    streams: Arc<Semaphore>,
    max_in_flight: usize,
    backlog: Arc<Semaphore>,
    paused: watch::Sender<bool>,
    /// The digest of the last card that we put on record.
    noted_card: Mutex<String>,
}

/// A message's place among the calls in flight, and among the streams if it is to open one.
pub(super) struct CallSlot {
    call: Option<OwnedSemaphorePermit>,
    stream: Option<OwnedSemaphorePermit>,
}

impl CallSlot {
    pub fn streams(&self) -> bool {
        self.stream.is_some()
    }

    pub fn without_stream(self) -> Self {
        Self { stream: None, ..self }
    }
}

impl Link {
    pub fn new(client: Client, policy: Policy) -> Self {
        let max_in_flight = client.max_in_flight();
        Self {
            policy_with_url: Policy { url: Some(client.shown_url()), ..policy.clone() },
            client,
            policy,
            calls: Arc::new(Semaphore::new(max_in_flight)),
            streams: Arc::new(Semaphore::new((max_in_flight / 3).max(1))),
            max_in_flight,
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

    /// As `slot`, for a message, which a pause also holds back. Only an agent that cannot be polled waits for a stream.
    pub(super) async fn slot_to_send(&self, to: &Located) -> Option<CallSlot> {
        loop {
            self.until_unpaused().await;
            let stream = if needs_stream(to) { self.streams.clone().acquire_owned().await.ok() } else { None };
            let call = Some(self.slot().await?);
            if !*self.paused.borrow() {
                return Some(CallSlot { call, stream: stream.or_else(|| self.spare_stream(to)) });
            }
        }
    }

    fn spare_stream(&self, to: &Located) -> Option<OwnedSemaphorePermit> {
        to.route.streaming.then(|| self.streams.clone().try_acquire_owned().ok())?
    }

    /// What an open stream keeps of its message's slot. If only one call may be in flight, the stream gives that place
    /// up, or its task could never be read.
    pub(super) fn for_stream(&self, slot: CallSlot) -> CallSlot {
        CallSlot { call: slot.call.filter(|_| self.max_in_flight > 1), ..slot }
    }

    pub(super) async fn until_unpaused(&self) {
        // The sender is our own, so it cannot be gone.
        let _ = self.paused.subscribe().wait_for(|paused| !paused).await;
    }

    /// All that a message needs in order to leave, if none of it has to be waited for.
    pub(super) fn admit_now(&self) -> Option<(Arc<Located>, CallSlot)> {
        let located = self.client.open_route().filter(|located| !*self.paused.borrow() && self.has_noted(located))?;
        let slot =
            CallSlot { call: Some(self.calls.clone().try_acquire_owned().ok()?), stream: self.spare_stream(&located) };
        (slot.streams() || !needs_stream(&located)).then_some((located, slot))
    }

    pub(super) fn has_noted(&self, located: &Located) -> bool {
        *self.noted_card.lock().unwrap_or_else(PoisonError::into_inner) == located.route.card
    }

    pub(super) fn note(&self, located: &Located) {
        self.noted_card.lock().unwrap_or_else(PoisonError::into_inner).clone_from(&located.route.card);
    }
}

pub(super) fn needs_stream(to: &Located) -> bool {
    to.route.streaming && !to.shows_tasks
}
