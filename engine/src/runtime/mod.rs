//! The tokio driver: it feeds inputs to the rules, commits what they decide, and only then acts. It holds no rules.
//!
//! Each conversation in use has one [`actor`], which owns its state. An idle conversation has none, and stays among
//! the [`recent`] ones for as long as there is room.

mod actor;
pub(crate) mod answerer;
mod calls;
mod following;
mod forgetting;
pub(crate) mod hosting;
mod jobs;
mod link;
pub(crate) mod links;
mod live;
mod mailbox;
pub(crate) mod policy;
mod push;
mod recent;
mod secrets;
mod size;
pub(crate) mod supervisor;
mod sweeper;
#[cfg(all(test, feature = "simulation", feature = "testing"))]
mod tests;
mod world;

use std::sync::Arc;

use log::Log;
use projections::{IssuedCommand, Part, deferred};
use rules::Ack;
use tokio::sync::{oneshot, watch};

use self::{
    answerer::Advisor,
    hosting::HostedAgents,
    links::LinkTable,
    mailbox::{Letter, Registry, Waiter},
    push::PushedStreams,
    recent::Recent,
};
pub(crate) use self::{
    calls::call_for, forgetting::Retention, link::Link, live::LiveState, mailbox::Attachment, world::World,
};
use crate::{
    checkpoints::Publisher,
    error::{Error, Result},
};

/// What every conversation of one ledger shares.
pub(crate) struct Engine {
    pub log: Log,
    pub world: World,
    pub retention: Retention,
    pub publisher: Option<Publisher>,
    link_table: LinkTable,
    /// Whether it takes up unfinished conversations without being asked.
    sweeps: bool,
    hosted_agents: HostedAgents,
    advisor: Advisor,
    registry: Registry,
    recent: Recent,
    pushed_streams: PushedStreams,
    closed: watch::Sender<bool>,
}

/// While this is held, nothing else reads or changes its conversation.
pub(crate) struct Eviction {
    _release: oneshot::Sender<()>,
}

/// What an engine does by itself.
pub(crate) struct Upkeep {
    /// Whether it takes up unfinished conversations, ends overdue ones, erases and publishes without being asked.
    pub sweep: bool,
    pub retention: Retention,
    pub publisher: Option<Publisher>,
}

impl Engine {
    /// Idle conversations may take `memory` bytes.
    pub fn start(
        log: Log,
        world: World,
        link_table: LinkTable,
        advisor: Advisor,
        upkeep: Upkeep,
        memory: usize,
    ) -> Arc<Self> {
        let Upkeep { sweep, retention, publisher } = upkeep;
        let (registry, all_retired) = Registry::new();
        let engine = Arc::new(Self {
            log,
            world,
            retention,
            publisher,
            link_table,
            sweeps: sweep,
            hosted_agents: HostedAgents::default(),
            advisor,
            registry,
            recent: Recent::new(memory),
            pushed_streams: PushedStreams::default(),
            closed: watch::Sender::new(false),
        });
        let supervised = engine.clone();
        tokio::spawn(async move {
            let publishing = async {
                match &supervised.publisher {
                    Some(publisher) => publisher.run(&supervised.log).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                biased;
                () = all_retired => {}
                never = supervised.log.keep_open(|| supervised.world.now()) => match never {},
                never = sweeper::run(&supervised), if sweep => match never {},
                never = forgetting::run(&supervised), if sweep => match never {},
                never = publishing, if sweep => match never {},
            }
            if let Some(publisher) = &supervised.publisher {
                publisher.finish(&supervised.log, !sweep).await;
            }
            supervised.log.close().await;
            supervised.closed.send_replace(true);
        });
        engine
    }

    /// Starts no more attempts. The log is closed once the replies to those on the wire are stored.
    pub fn stop(&self) {
        self.registry.close();
    }

    pub fn is_stopping(&self) -> bool {
        self.registry.is_closed()
    }

    pub async fn stopped(&self) {
        // The sender is our own, so it cannot be gone.
        let _ = self.closed.subscribe().wait_for(|closed| *closed).await;
    }

    /// Has the rules decide a command, and returns once that is durable.
    pub async fn issue(
        self: &Arc<Self>,
        id: &Arc<str>,
        issued: IssuedCommand,
        attachment: Option<Attachment>,
    ) -> Result<Ack> {
        #[cfg(feature = "simulation")]
        let issued = self.world.flaw.into_iter().fold(issued, |mut issued, flaw| {
            flaw(&mut issued);
            issued
        });
        size::check(self, id, &issued).await?;
        let (reply, answer) = oneshot::channel();
        self.post(id, Letter::Command { issued: Box::new(issued), attachment, reply }).await?;
        answer.await.map_err(|_| self.unanswered())?
    }

    /// Shows `look` the conversation now and after each commit, until it gives a value. It sees only durable state.
    pub async fn wait<T: Send + 'static>(
        self: &Arc<Self>,
        id: &Arc<str>,
        look: impl FnMut(&LiveState) -> Result<Option<T>> + Send + 'static,
    ) -> Result<T> {
        self.wait_as(Letter::Waiter, id, look).await
    }

    /// As [`Self::wait`], for what follows from the caller's own command. A replica need not ask its database first.
    pub async fn follow<T: Send + 'static>(
        self: &Arc<Self>,
        id: &Arc<str>,
        look: impl FnMut(&LiveState) -> Result<Option<T>> + Send + 'static,
    ) -> Result<T> {
        self.wait_as(Letter::Follower, id, look).await
    }

    async fn wait_as<T: Send + 'static>(
        self: &Arc<Self>,
        letter: fn(Waiter) -> Letter,
        id: &Arc<str>,
        mut look: impl FnMut(&LiveState) -> Result<Option<T>> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        let mut reply = Some(reply);
        let waiter = move |live: Result<&LiveState, &Error>| {
            let Some(caller) = reply.take().filter(|caller| !caller.is_closed()) else { return true };
            match live.map_err(Error::clone).and_then(&mut look).transpose() {
                Some(seen) => drop(caller.send(seen)),
                None => reply = Some(caller),
            }
            reply.is_none()
        };
        self.post(id, letter(Box::new(waiter))).await?;
        answer.await.map_err(|_| self.unanswered())?
    }

    /// Takes a conversation away from its actor, whose calls are cut as by a crash, and which loads it afresh after.
    /// Callers who wait on it go on waiting.
    pub async fn evict(self: &Arc<Self>, id: &Arc<str>) -> Result<Eviction> {
        let (reply, answer) = oneshot::channel();
        self.post(id, Letter::Evict(reply)).await?;
        answer.await.map_err(|_| Error::Stopped)
    }

    /// Fetches those of `parts` that are still in the log, and says whether all could be read. Do this before giving
    /// them to the embedder's code, which would take a placeholder for the part, and must not block its thread.
    pub async fn fetch(&self, parts: &[Part]) -> bool {
        if !deferred::any_deferred(parts) {
            return true;
        }
        let parts = parts.to_vec();
        self.log.read(move |_| Ok(deferred::fetch_all(&parts))).await.unwrap_or(false)
    }

    /// Why an actor dropped a letter.
    fn unanswered(&self) -> Error {
        if self.registry.is_closed() { Error::Stopped } else { Error::Panicked }
    }

    async fn post(self: &Arc<Self>, id: &Arc<str>, letter: Letter) -> Result<()> {
        let address = self.registry.address(id, |mailbox| drop(tokio::spawn(supervisor::run(self.clone(), mailbox))));
        address.ok_or(Error::Stopped)?.send(letter).await.map_err(|_| Error::Stopped)
    }
}
