//! How callers reach a conversation's actor, and how an idle actor leaves without losing a letter.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use projections::{IssuedCommand, TaskId, TurnNumber};
use rules::Ack;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use super::{Eviction, Sight};
use crate::error::{Error, Result};

/// Callers beyond this many wait their turn to post.
const CAPACITY: usize = 64;

/// Returns whether it has seen enough.
pub(super) type Probe = Box<dyn FnMut(Result<&Sight, &Error>) -> bool + Send>;

pub(super) enum Letter {
    Command {
        issued: Box<IssuedCommand>,
        ticket: Option<OwnedSemaphorePermit>,
        reply: oneshot::Sender<Result<Ack>>,
    },
    Probe(Probe),
    Evict(oneshot::Sender<Eviction>),
    /// A push notification came with this turn's token.
    #[cfg_attr(not(feature = "console"), expect(dead_code, reason = "only the console receives them"))]
    Notified {
        turn: TurnNumber,
        lead: Option<TaskId>,
    },
}

impl Letter {
    /// Only has the conversation loaded, which takes up whatever work it has.
    pub fn wake() -> Self {
        Self::Probe(Box::new(|_| true))
    }

    pub fn refuse(self, error: &Error) {
        match self {
            Self::Command { reply, .. } => drop(reply.send(Err(error.clone()))),
            Self::Probe(mut probe) => drop(probe(Err(error))),
            Self::Evict(_) | Self::Notified { .. } => {}
        }
    }
}

/// The actors that are running, by conversation id.
pub(super) struct Registry {
    /// None once closed.
    open: Mutex<Option<Open>>,
    closed: AtomicBool,
}

struct Open {
    addresses: BTreeMap<Arc<str>, mpsc::Sender<Letter>>,
    /// Each mailbox holds a copy, so the channel closes when the registry has closed and the last actor is gone.
    alive: mpsc::Sender<Infallible>,
}

pub(super) struct Mailbox {
    pub id: Arc<str>,
    pub letters: mpsc::Receiver<Letter>,
    _alive: mpsc::Sender<Infallible>,
}

impl Registry {
    /// Also gives a future that ends once the registry is closed and every actor has left.
    pub fn new() -> (Self, impl Future<Output = ()>) {
        let (alive, mut all_gone) = mpsc::channel(1);
        let open = Mutex::new(Some(Open { addresses: BTreeMap::new(), alive }));
        (Self { open, closed: AtomicBool::new(false) }, async move {
            all_gone.recv().await;
        })
    }

    /// The address of a conversation's actor, which `spawn` starts if there is none.
    pub fn address(&self, id: &Arc<str>, spawn: impl FnOnce(Mailbox)) -> Option<mpsc::Sender<Letter>> {
        let mut guard = self.lock();
        let open = guard.as_mut()?;
        if let Some(address) = open.addresses.get(id).filter(|address| !address.is_closed()) {
            return Some(address.clone());
        }
        let (address, letters) = mpsc::channel(CAPACITY);
        open.addresses.insert(id.clone(), address.clone());
        let mailbox = Mailbox { id: id.clone(), letters, _alive: open.alive.clone() };
        drop(guard);
        spawn(mailbox);
        Some(address)
    }

    /// Closes a mailbox, unless a letter is in it or on its way. Addresses are handed out only under the same lock.
    pub fn retire(&self, mailbox: &Mailbox) {
        if let Some(open) = self.lock().as_mut()
            && mailbox.letters.sender_strong_count() == 1
            && mailbox.letters.is_empty()
        {
            open.addresses.remove(&mailbox.id);
        }
    }

    pub fn close(&self) {
        self.closed.store(true, Ordering::Release);
        let open = self.lock().take();
        drop(open);
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Acquire)
    }

    fn lock(&self) -> MutexGuard<'_, Option<Open>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
