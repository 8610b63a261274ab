//! What the indexes should say about one stream, worked out from its records.

use std::collections::BTreeMap;

use a2a_ledger_projections::LedgerEvent;

use crate::log::{
    LogError, Result,
    frame::Kind,
    hex,
    index::{self, Standing, Tail},
    store::Table,
    view::View,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Content {
    /// The ledger's own stream.
    Own,
    Readable,
    Erased,
    /// Its key was destroyed by an erasure that this copy of the log is too old to hold.
    ErasedSince,
    /// The ledger is without its keys.
    Sealed,
}

pub(super) struct Derived {
    pub content: Content,
    /// Where the records cannot be unsealed, their name and standing are taken on trust from the stored tail.
    pub tail: Tail,
    pub rows: BTreeMap<(Table, Vec<u8>), Vec<u8>>,
}

pub(super) fn derive(view: View, stream: u64, stored: Tail) -> Result<Derived> {
    let (mut tail, mut rows) = (stored, BTreeMap::new());
    let last = view.frame(stored.position)?;
    if last.header.stream != stream {
        return Err(LogError::BadIndex(Table::Streams.name()));
    }
    tail.erased = last.header.kind == Kind::Erasure;
    let content = if view.keys.is_none() || tail.erased {
        view.chain(stream, &stored)?;
        if view.keys.is_some() {
            let name = match view.ledger_event(&last)? {
                LedgerEvent::Erased { name, .. } => hex::decode(&name),
                _ => None,
            };
            tail.name = name.ok_or(LogError::record(stored.position, "is not the erasure that its header claims"))?;
        }
        if tail.erased { Content::Erased } else { Content::Sealed }
    } else if stream == 0 {
        for frame in view.chain(stream, &stored)? {
            let position = frame.header.position.to_be_bytes().to_vec();
            rows.extend(index::note(&view.ledger_event(&frame)?).map(|key| ((Table::Notes, key), position)));
        }
        Content::Own
    } else {
        match view.history_to(stream, &stored) {
            Ok(history) => {
                let state = history.fold()?;
                (tail.name, tail.standing) = (index::name(view.secrets()?, &state.id), Standing::of(&state));
                rows.extend(history.rows(view.secrets()?, &state).into_iter().map(|row| (row, Vec::new())));
                Content::Readable
            }
            Err(LogError::Erased) => view.chain(stream, &stored).map(|_| Content::ErasedSince)?,
            Err(error) => return Err(error),
        }
    };
    if stream == 0 || tail.erased {
        tail.standing = Standing::default();
    }
    if stream > 0 {
        rows.insert((Table::Names, tail.name.to_vec()), stream.to_be_bytes().to_vec());
    }
    rows.extend(tail.standing.marks(stream).into_iter().map(|mark| ((Table::Marks, mark), Vec::new())));
    Ok(Derived { content, tail, rows })
}
