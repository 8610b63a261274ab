//! What a log that several replicas write adds: a lease on each conversation that has work under way.
//!
//! The commit that makes a conversation busy takes its lease, and the one that leaves it at rest gives it up. So a
//! lease costs a commit of its own only when it changes hands.

use projections::ConversationState;
use tokio::sync::watch;

use super::{
    Earlier, Loaded, Log,
    append::{Appender, Cursor, RequestResult},
    writer::Job,
};
use crate::{
    error::{LogError, Result},
    format::index,
    store::{Lease, Transaction},
};

/// Who has a conversation's lease, as this writer sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeaseRole {
    /// The log has no other writer, and no leases.
    Alone,
    /// The conversation is at rest, so nobody has its lease.
    Free,
    /// It has the lease, with this epoch.
    Holder(u64),
    /// Another replica has the lease.
    Guest,
    /// There is work, and the lease has lapsed or was given up.
    Vacant,
}

/// A request to take or give up a lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    /// Take the lease unless another replica has it.
    Take,
    /// Take the lease even if another replica has it.
    Seize,
    Release,
}

impl LeaseRole {
    pub(super) fn of(busy: bool, lease: Option<Lease>) -> Self {
        match lease {
            _ if !busy => Self::Free,
            Some(Lease { ours: true, epoch, .. }) => Self::Holder(epoch),
            Some(Lease { live: true, .. }) => Self::Guest,
            _ => Self::Vacant,
        }
    }

    /// Whether this writer may start attempts and call agents.
    pub fn drives(self) -> bool {
        !matches!(self, Self::Guest | Self::Vacant)
    }

    /// Whether this writer held the lease, and another replica has since taken it.
    pub(super) fn has_lost_lease(self, tables: &dyn Transaction, stream: u64) -> Result<bool> {
        Ok(matches!(self, Self::Holder(_)) && Self::of(true, tables.lease(stream)?) != self)
    }

    /// The role after a record at `position`, which leaves the conversation `busy` or not.
    pub(super) fn after(self, tables: &mut dyn Transaction, stream: u64, position: u64, busy: bool) -> Self {
        let epoch = match (self, busy) {
            (Self::Free, true) => Some(position),
            (Self::Holder(_) | Self::Guest | Self::Vacant, false) => None,
            _ => return self,
        };
        tables.set_lease(stream, epoch);
        epoch.map_or(Self::Free, Self::Holder)
    }
}

impl Appender<'_> {
    pub(super) fn claim(&mut self, cursor: &Cursor, claim: Claim) -> RequestResult<LeaseRole> {
        let Some(stream) = cursor.stream() else { return Ok(Ok(cursor.role)) };
        let tail = self.view().known_tail(stream)?;
        let lease = self.tables.lease(stream)?;
        let role = LeaseRole::of(tail.standing.busy, lease);
        Ok(match (claim, role) {
            (Claim::Release, LeaseRole::Holder(_)) if role == cursor.role => {
                self.tables.set_lease(stream, None);
                Ok(LeaseRole::Vacant)
            }
            (Claim::Release, _) => Ok(role),
            _ if tail.position != cursor.position() => Err(LogError::Conflict),
            (_, LeaseRole::Vacant) | (Claim::Seize, LeaseRole::Guest) => {
                let epoch = lease.map_or(0, |lease| lease.epoch).max(self.head) + 1;
                self.tables.set_lease(stream, Some(epoch));
                Ok(LeaseRole::Holder(epoch))
            }
            _ => Ok(role),
        })
    }
}

impl Log {
    /// A number that stays the same for as long as none of our leases can have lapsed. None if one may have by now.
    pub fn term(&self) -> Option<u64> {
        self.reader.storage().store.replicas()?.term()
    }

    /// The id of this replica, until the log is next reopened. None if it is the only writer.
    pub fn replica(&self) -> Option<u64> {
        self.reader.storage().store.replicas().map(|replicas| replicas.id())
    }

    /// Whether the replica with this id is there, and has renewed its leases in time.
    pub async fn is_running(&self, replica: u64) -> Result<bool> {
        self.read(move |reader| reader.storage().store.replicas().map_or(Ok(false), |it| it.is_running(replica))).await
    }

    /// Whether this is a replica that has lost touch with its database.
    pub fn is_away(&self) -> bool {
        self.has_replicas && self.term().is_none()
    }

    /// Reads a conversation, and takes its lease if it has work that is `wanted`, and `claim` allows.
    pub async fn load_and(
        &self,
        claim: Claim,
        id: &str,
        mut earlier: Option<Earlier>,
        wanted: impl Fn(&ConversationState) -> bool,
    ) -> Result<Loaded> {
        loop {
            let mut loaded = self.load_after(id, earlier.take()).await?;
            let is_open =
                matches!((loaded.cursor.role, claim), (LeaseRole::Vacant, _) | (LeaseRole::Guest, Claim::Seize));
            if !is_open || (claim == Claim::Take && !wanted(&loaded.state)) {
                return Ok(loaded);
            }
            match self.claim(&mut loaded.cursor, claim).await {
                Err(LogError::Conflict) => {}
                claimed => return claimed.map(|()| loaded),
            }
        }
    }

    pub async fn claim(&self, cursor: &mut Cursor, claim: Claim) -> Result<()> {
        cursor.role = self.ask(|reply| Job::Claim(Box::new(cursor.clone()), claim, reply)).await?;
        Ok(())
    }

    /// Whether no other replica has added a record, and the lease is where it was.
    pub async fn is_current(&self, cursor: &Cursor) -> Result<bool> {
        let name = cursor.name;
        let role = cursor.role;
        if role == LeaseRole::Alone {
            return Ok(true);
        }
        let head_and_lease = self
            .read(move |reader| reader.storage().store.replicas().map(|it| it.head_and_lease(&name)).transpose())
            .await?;
        Ok(head_and_lease.is_none_or(|(last, lease)| {
            last == cursor.position() && LeaseRole::of(role != LeaseRole::Free, lease) == role
        }))
    }

    /// Hears of the records that other replicas add to a conversation. None if there can be no others.
    pub fn watch(&self, id: &str) -> Result<Option<watch::Receiver<u64>>> {
        let secrets = self.reader.secrets()?;
        Ok(self.reader.storage().store.replicas().map(|replicas| replicas.watch(index::name(secrets, id))))
    }
}
