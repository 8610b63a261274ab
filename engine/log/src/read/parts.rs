//! Fetches the parts that a conversation's state has left in the log.

use projections::deferred::Fetch;

use super::Reader;
use crate::{
    error::LogError,
    format::contents::{Fetcher, PartsPlace},
    store::locked,
};

impl Fetcher for Reader {
    fn fetch_later(&self, place: PartsPlace) -> Fetch {
        let reader = self.clone();
        Box::new(move || match reader.view(|view| place.read(view)) {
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
    /// Why a part of this conversation could not be fetched, if that has happened since the last call.
    pub(crate) fn take_failed_fetch(&self, stream: Option<u64>) -> Option<LogError> {
        locked(&self.0.failed_fetches).remove(&stream?)
    }
}
