//! Fetches the parts that a conversation's state has left in the log.

use std::{cell::RefCell, rc::Rc, sync::Arc};

use projections::{Part, deferred::Fetch};

use super::{Reader, reader::ReaderInner};
use crate::{
    error::{LogError, Result},
    format::{
        View,
        contents::{Fetcher, PartsPlace},
    },
    store::{Snapshot, locked},
};

/// A snapshot, and the reader that took it.
type OpenSnapshot = (*const ReaderInner, Rc<dyn Snapshot>);

thread_local! {
    static OPEN: RefCell<Option<OpenSnapshot>> = const { RefCell::new(None) };
}

/// While this lasts, its thread fetches parts from the snapshot that it is reading. A database has few connections, and
/// if each were held by a thread that waits for a second one, none would move.
pub(super) struct SharedSnapshot {
    outer: Option<OpenSnapshot>,
}

impl SharedSnapshot {
    pub fn of(reader: &Reader, tables: Rc<dyn Snapshot>) -> Self {
        Self { outer: OPEN.replace(Some((Arc::as_ptr(&reader.0), tables))) }
    }
}

impl Drop for SharedSnapshot {
    fn drop(&mut self) {
        drop(OPEN.replace(self.outer.take()));
    }
}

impl Fetcher for Reader {
    fn fetch_later(&self, place: PartsPlace) -> Fetch {
        let reader = self.clone();
        Box::new(move || match reader.fetch_parts(&place) {
            Ok(parts) => Some(parts),
            Err(error) => {
                tracing::warn!(%error, stream = place.header.stream, "a part could not be read");
                locked(&reader.0.failed_fetches).insert(place.header.stream, error);
                None
            }
        })
    }
}

impl Reader {
    fn fetch_parts(&self, place: &PartsPlace) -> Result<Vec<Part>> {
        let open = OPEN.with_borrow(|open| open.clone()).filter(|(reader, _)| *reader == Arc::as_ptr(&self.0));
        let Some((_, tables)) = open else { return self.view(|view| place.read(view)) };
        let keys = self.storage().keys.clone();
        place.read(View { tables: &*tables, id: &self.0.identity.id, keys: keys.as_deref(), fetcher: None })
    }

    /// Why a part of this conversation could not be fetched, if that has happened since the last call.
    pub(crate) fn take_failed_fetch(&self, stream: Option<u64>) -> Option<LogError> {
        locked(&self.0.failed_fetches).remove(&stream?)
    }
}
