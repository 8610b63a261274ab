//! The agents of a recorded conversation, stood up again.

mod player;
mod recording;
mod replies;
mod server;

use std::{
    collections::BTreeMap,
    fmt, io,
    net::Ipv4Addr,
    path::Path,
    sync::{Arc, Mutex},
};

use projections::{AgentName, Record, TurnNumber};
use serde::Serialize;
use tokio::net::TcpListener;

use self::player::Player;
use super::{Gate, lock, server::serve};
use crate::{audit::Bundle, replay};

/// The agents of one recorded conversation, each on a loopback port, giving the replies and failures on record.
///
/// They speak protocol 1.0 over JSON-RPC, whatever the real ones spoke. Each recorded attempt answers one message.
/// They stop when this is dropped.
///
/// ```no_run
/// use a2a_ledger::{Ledger, testing::RecordedAgents};
///
/// # async fn book_trip(ledger: &Ledger) {}
/// # async fn test() -> Result<(), Box<dyn std::error::Error>> {
/// let agents = RecordedAgents::from_bundle("tests/incident.bundle").await?;
/// let ledger = Ledger::builder("./scratch").agent("flights", agents.url("flights")).open().await?;
/// book_trip(&ledger).await;
/// assert_eq!(agents.deviations(), []);
/// # Ok(())
/// # }
/// ```
pub struct RecordedAgents {
    agents: BTreeMap<AgentName, (String, Arc<Mutex<Player>>)>,
    stopped: Gate,
}

/// A way in which a run against [`RecordedAgents`] is not the one on record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Deviation {
    /// A message said something else than the turn whose reply it was given.
    #[non_exhaustive]
    Changed {
        /// The agent that it went to.
        agent: AgentName,
        /// The recorded turn.
        turn: TurnNumber,
    },
    /// The record has no reply for a message or a cancel, so it was refused.
    #[non_exhaustive]
    Unanswered {
        /// The agent that it went to.
        agent: AgentName,
    },
    /// A recorded attempt has not been made.
    #[non_exhaustive]
    NotSent {
        /// The agent that it went to on record.
        agent: AgentName,
        /// The recorded turn.
        turn: TurnNumber,
    },
}

impl RecordedAgents {
    /// Starts the agents of the conversation in a bundle, which must be full and hold just that one.
    pub async fn from_bundle(path: impl AsRef<Path>) -> io::Result<Self> {
        match Bundle::open(path).map_err(io::Error::other)?.conversations() {
            [conversation] => Self::start(&conversation.records).await,
            _ => Err(invalid("the bundle does not hold exactly one conversation; give one's records to `start`")),
        }
    }

    /// Starts the agents of the conversation with these records.
    pub async fn start(records: &[Record]) -> io::Result<Self> {
        replay::checked(records).map_err(invalid)?;
        let mut all = Self { agents: BTreeMap::new(), stopped: Gate::new() };
        for (name, recording) in recording::of_each_agent(records).map_err(invalid)? {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
            let url = format!("http://{}", listener.local_addr()?);
            let player = Arc::new(Mutex::new(Player::new(name.clone(), recording)));
            let routes = server::routes(&name, &url, player.clone(), all.stopped.clone());
            tokio::spawn(serve(listener, routes, all.stopped.clone()));
            all.agents.insert(name, (url, player));
        }
        Ok(all)
    }

    /// The base URL of one agent.
    ///
    /// # Panics
    ///
    /// If the conversation had no agent of this name.
    #[track_caller]
    pub fn url(&self, name: &str) -> &str {
        match self.agents.get(name) {
            Some((url, _)) => url,
            None => panic!("the record has no agent {name:?}, only {:?}", self.agents.keys()),
        }
    }

    /// Each agent's name and base URL.
    pub fn urls(&self) -> impl Iterator<Item = (&AgentName, &str)> {
        self.agents.iter().map(|(name, (url, _))| (name, url.as_str()))
    }

    /// How the run so far differs from the record, agent by agent. Empty if the same messages have all been sent.
    pub fn deviations(&self) -> Vec<Deviation> {
        self.agents.values().flat_map(|(_, player)| lock(player).deviations()).collect()
    }
}

impl Drop for RecordedAgents {
    fn drop(&mut self) {
        self.stopped.open();
    }
}

impl fmt::Debug for RecordedAgents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.urls()).finish()
    }
}

fn invalid<E: Into<Box<dyn std::error::Error + Send + Sync>>>(error: E) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, error)
}
