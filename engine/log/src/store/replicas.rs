//! What a store adds if several replicas write to it.

use tokio::sync::watch;

use super::Name;
use crate::error::Result;

/// A conversation's lease, as one replica sees it.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "postgres"), allow(dead_code))]
pub struct Lease {
    pub epoch: u64,
    pub ours: bool,
    /// Whether its holder has renewed it in time, by the database's clock.
    pub live: bool,
}

/// The part of a store that only a shared one has. Every call but `id`, `watch` and `term` may block.
pub trait Replicas: Send + Sync {
    /// Becomes a replica, until the store is closed: renews its leases, and moves `head` as others commit.
    fn join(&self, head: watch::Sender<u64>) -> Result<()>;
    /// Tells this opening of the store from every other.
    fn id(&self) -> u64;
    /// Whether the replica with this id has joined, and has renewed its leases in time.
    fn is_running(&self, replica: u64) -> Result<bool>;
    /// May wait until the other replicas let this one append, which must then be done at once.
    fn wait_for_turn(&self) {}
    fn any_running(&self) -> Result<bool>;
    /// The position of a conversation's last record, or 0, and its lease.
    fn head_and_lease(&self, name: &Name) -> Result<(u64, Option<Lease>)>;
    /// The busy streams that have no live lease.
    fn orphans(&self) -> Result<Vec<u64>>;
    /// The position of a conversation's last record, as each later one is heard of.
    fn watch(&self, name: Name) -> watch::Receiver<u64>;
    /// A number that stays the same for as long as none of our leases can have lapsed. None if one may have by now.
    fn term(&self) -> Option<u64>;
}

/// Moves a position forwards, and never back.
pub fn advance(position: &watch::Sender<u64>, to: u64) {
    position.send_if_modified(|position| std::mem::replace(position, to.max(*position)) < to);
}
