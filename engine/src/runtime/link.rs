//! What all conversations share about one agent. Nothing is shared between agents, so a slow one holds up no other.

use std::sync::{Arc, Mutex, PoisonError};

use projections::Policy;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use wire::{Agent, Client, Located};

/// How many accepted turns may wait for one agent before callers are made to wait instead.
const BACKLOG: usize = 4096;
/// At how many of an agent's earlier addresses its tasks are still followed.
const MOST_FORMER: usize = 8;

pub(crate) struct Link {
    pub client: Arc<Client>,
    pub policy: Policy,
    pub settings: Agent,
    /// The clients of the addresses that the agent had before, newest first. Each has its own credentials.
    former: Vec<Arc<Client>>,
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
    pub fn new(client: Client, policy: Policy, settings: Agent) -> Self {
        let max_in_flight = client.max_in_flight();
        Self {
            policy_with_url: Policy { url: Some(client.shown_url()), ..policy.clone() },
            client: Arc::new(client),
            policy,
            settings,
            former: Vec::new(),
            calls: Arc::new(Semaphore::new(max_in_flight)),
            streams: Arc::new(Semaphore::new((max_in_flight / 3).max(1))),
            max_in_flight,
            backlog: Arc::new(Semaphore::new(BACKLOG)),
            paused: watch::Sender::new(false),
            noted_card: Mutex::default(),
        }
    }

    /// Takes over the pause and the backlog of the link that it replaces, and none of its cards or tokens.
    pub fn replacing(self, old: Option<&Arc<Self>>) -> Self {
        let Some(old) = old else { return self };
        // A credential source may answer by the agent's name alone, and so give what is meant for the new address.
        let is_kept = |client: &&Arc<Client>| !client.has_address_of(&self.client) && !client.has_credential_source();
        let former = [&old.client].into_iter().chain(&old.former).filter(is_kept).take(MOST_FORMER).cloned().collect();
        Self { former, paused: old.paused.clone(), backlog: old.backlog.clone(), ..self }
    }

    /// The client of the earlier address that a message went to, unless the agent is still there.
    pub(super) fn former_at(&self, endpoint: &str) -> Option<Arc<Client>> {
        let former = self.former.iter().find(|client| client.calls(endpoint) == Some(true))?;
        (self.client.calls(endpoint) != Some(true)).then(|| former.clone())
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
