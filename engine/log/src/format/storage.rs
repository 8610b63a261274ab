//! A ledger's database and keys, known to belong together.

use std::sync::Arc;

use super::{KeyStore, LedgerId, Secrets, Version, View};
use crate::{
    error::{LogError, Result},
    store::{Disk, Fields, Snapshot, Store, Table},
};

/// The key in [`Table::Meta`] of the ledger's format and [`Identity`].
const IDENTITY: &[u8] = b"a2a-ledger";
/// The key in [`Table::Meta`] that marks a backup until it is first opened for writing.
pub const BACKUP: &[u8] = b"backup";
/// The key in [`Table::Meta`] that says where the ledger has been migrated to.
pub const MOVED: &[u8] = b"moved";
/// The key in [`Table::Meta`] that marks a migration's copy until its source is marked as moved.
pub const INCOMING: &[u8] = b"incoming";

/// What a log says about itself, so that it can be verified with no key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub id: LedgerId,
    pub public_key: [u8; 32],
}

impl Identity {
    pub fn of(secrets: &Secrets) -> Self {
        Self { id: secrets.id, public_key: secrets.signing.public_key() }
    }

    /// Its row in [`Table::Meta`].
    pub fn row(&self) -> (&'static [u8], Vec<u8>) {
        (IDENTITY, [&[Version::Two as u8][..], &self.id, &self.public_key].concat())
    }

    /// Also gives the format that the ledger is in.
    pub(super) fn read(tables: &dyn Snapshot) -> Result<(Self, Version)> {
        let foreign = || LogError::Foreign("the database was not made by a2a-ledger".to_owned());
        let row = tables.get(Table::Meta, IDENTITY)?.ok_or_else(foreign)?;
        let mut fields = Fields(&row);
        let format = fields.byte().and_then(Version::of);
        let format = format.ok_or_else(|| LogError::UnknownFormat("the ledger".to_owned()))?;
        let (id, public_key) = fields.bytes().zip(fields.bytes()).ok_or_else(foreign)?;
        Ok((Self { id, public_key }, format))
    }
}

pub struct Storage {
    pub store: Box<dyn Store>,
    pub keys: Option<Arc<dyn KeyStore>>,
    pub identity: Identity,
    /// The directory that it is in, unless it is in a database.
    pub disk: Option<Arc<dyn Disk>>,
}

impl Storage {
    pub fn new(store: Box<dyn Store>, keys: Option<Arc<dyn KeyStore>>) -> Result<Self> {
        let (identity, _) = Identity::read(&*store.snapshot()?)?;
        if keys.as_ref().is_some_and(|keys| Identity::of(keys.secrets()) != identity) {
            return Err(LogError::Foreign("the keys are another ledger's".to_owned()));
        }
        Ok(Self { store, keys, identity, disk: None })
    }

    pub fn on(self, disk: Arc<dyn Disk>) -> Self {
        Self { disk: Some(disk), ..self }
    }

    pub fn view<'a>(&'a self, tables: &'a dyn Snapshot) -> View<'a> {
        View::new(tables, &self.identity.id, self.keys.as_deref())
    }

    /// Runs `read` on the latest commit.
    pub fn read<T>(&self, read: impl FnOnce(View) -> Result<T>) -> Result<T> {
        read(self.view(&*self.store.snapshot()?))
    }

    pub fn keys(&self) -> Result<&dyn KeyStore> {
        self.keys.as_deref().ok_or(LogError::NoKeys)
    }
}
