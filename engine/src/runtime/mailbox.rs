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

use super::{Eviction, LiveState, hosting::Runner};
use crate::error::{Error, Result};

/// Callers beyond this many wait their turn to post.
const CAPACITY: usize = 64;

/// A caller's wait. It is shown the conversation after each change, and returns true once the wait is over.
pub(super) type Waiter = Box<dyn FnMut(Result<&LiveState, &Error>) -> bool + Send>;

/// What comes with a command and cannot be stored. It is dropped if the command starts nothing.
pub(crate) enum Attachment {
    /// A place in an agent's backlog, held while the command's turn waits to leave.
    Ticket(OwnedSemaphorePermit),
    /// Carries out the run of a hosted task that the command begins.
    Runner(Runner),
}

pub(super) enum Letter {
    Command {
        issued: Box<IssuedCommand>,
        attachment: Option<Attachment>,
        reply: oneshot::Sender<Result<Ack>>,
    },
    Waiter(Waiter),
    /// A waiter whose own command has been answered. Other replicas' later records may reach it as news.
    Follower(Waiter),
    /// Has the conversation loaded, and its plan followed.
    Wake,
    Evict(oneshot::Sender<Eviction>),
    /// A push notification came with this turn's token.
    #[cfg_attr(not(feature = "console"), expect(dead_code, reason = "only the console receives them"))]
    Notified {
        turn: TurnNumber,
        lead: Option<TaskId>,
    },
}

impl Letter {
    pub fn refuse(self, error: &Error) {
        match self {
            Self::Command { reply, .. } => drop(reply.send(Err(error.clone()))),
            Self::Waiter(mut waiter) | Self::Follower(mut waiter) => drop(waiter(Err(error))),
            Self::Wake | Self::Evict(_) | Self::Notified { .. } => {}
        }
    }
}

/// The actors that are running, by conversation id.
pub(super) struct Registry {
    /// None once closed.
    open: Mutex<Option<Addresses>>,
    closed: AtomicBool,
}

struct Addresses {
    by_id: BTreeMap<Arc<str>, mpsc::Sender<Letter>>,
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
        let open = Mutex::new(Some(Addresses { by_id: BTreeMap::new(), alive }));
        (Self { open, closed: AtomicBool::new(false) }, async move {
            all_gone.recv().await;
        })
    }

    /// The address of a conversation's actor, which `spawn` starts if there is none.
    pub fn address(&self, id: &Arc<str>, spawn: impl FnOnce(Mailbox)) -> Option<mpsc::Sender<Letter>> {
        let mut guard = self.lock();
        let open = guard.as_mut()?;
        if let Some(address) = open.by_id.get(id).filter(|address| !address.is_closed()) {
            return Some(address.clone());
        }
        let (address, letters) = mpsc::channel(CAPACITY);
        open.by_id.insert(id.clone(), address.clone());
        let mailbox = Mailbox { id: id.clone(), letters, _alive: open.alive.clone() };
        drop(guard);
        spawn(mailbox);
        Some(address)
    }

    /// The conversations that have a mailbox now.
    pub fn ids(&self) -> Vec<Arc<str>> {
        self.lock().iter().flat_map(|open| open.by_id.keys().cloned()).collect()
    }

    /// Closes a mailbox, unless a letter is in it or on its way. Addresses are handed out only under the same lock.
    pub fn retire(&self, mailbox: &Mailbox) {
        if let Some(open) = self.lock().as_mut()
            && mailbox.letters.sender_strong_count() == 1
            && mailbox.letters.is_empty()
        {
            open.by_id.remove(&mailbox.id);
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

    fn lock(&self) -> MutexGuard<'_, Option<Addresses>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
