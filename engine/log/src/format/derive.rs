//! What the indexes should say about one stream, worked out from its records.

use std::collections::BTreeMap;

use projections::LedgerEvent;
use serde::de::DeserializeOwned;

use super::{Entry, History, Kind, Shift, Standing, Tail, View, index, unless_erased};
use crate::{
    error::{LogError, Result},
    format::keeping,
    store::{RowKey, Table},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// The ledger's own stream.
    Own,
    Readable,
    Erased,
    /// Its key was destroyed by an erasure that this copy of the log is too old to hold.
    ErasedSince,
    /// The ledger is without its keys, or the stream cannot be read.
    Sealed,
}

pub struct Derived {
    pub content: Content,
    /// Where the records cannot be unsealed, their name and standing are taken on trust from the stored tail.
    pub tail: Tail,
    pub rows: BTreeMap<(Table, RowKey), Vec<u8>>,
    /// What it adds to the counters. Its rows are among `rows`.
    pub shift: Shift,
}

/// `Body` is how much of each step is parsed.
pub fn derive<Body: DeserializeOwned + Into<Entry>>(view: View, stream: u64, stored: Tail) -> Result<Derived> {
    let mut tail = stored;
    let mut rows = BTreeMap::new();
    let mut shift = Shift::default();
    let frames = view.chain(stream, &stored)?;
    let erasure = frames.last().filter(|last| last.header.kind == Kind::Erasure);
    tail.erased = erasure.is_some();
    rows.extend(erasure.map(|erasure| (keeping::listing_row(erasure.header), Vec::new())));
    let content = match (view.keys, erasure) {
        (None, None) => Content::Sealed,
        (None, Some(_)) => Content::Erased,
        (Some(_), Some(erasure)) => {
            let name = match view.ledger_event(erasure)? {
                LedgerEvent::Erased(epitaph) => {
                    rows.extend(keeping::subject_rows(&epitaph, stream).map(|row| (row, Vec::new())));
                    hex::FromHex::from_hex(epitaph.name).ok()
                }
                _ => None,
            };
            tail.name = name.ok_or(LogError::record(stored.position, "is not the erasure that its header claims"))?;
            Content::Erased
        }
        (Some(_), None) if stream == 0 => {
            for frame in frames {
                let position = frame.header.position.to_be_bytes().to_vec();
                rows.extend(index::note(&view.ledger_event(&frame)?).map(|key| ((Table::Notes, key.into()), position)));
            }
            Content::Own
        }
        (Some(keys), None) => match unless_erased(keys.key(stream))? {
            Some(key) => {
                let history = History::unseal::<Body>(view, frames, key)?;
                history.check_commitments()?;
                let state = history.fold()?;
                tail.name = index::name(keys.secrets(), &state.id);
                tail.standing = Standing::of(&state);
                rows.extend(history.rows(keys.secrets(), &state).into_iter().map(|row| (row, Vec::new())));
                shift = Shift::entering(keys.secrets(), &state);
                rows.extend(shift.added(stream).map(|row| ((Table::Lists, row), Vec::new())));
                Content::Readable
            }
            None => Content::ErasedSince,
        },
    };
    if stream == 0 || tail.erased {
        tail.standing = Standing::default();
    }
    Ok(Derived { content, tail, rows, shift }.with_rows_of_tail(stream))
}

impl Derived {
    /// What the stored tail alone gives.
    pub fn sealed(stream: u64, tail: Tail) -> Self {
        Self { content: Content::Sealed, tail, rows: BTreeMap::new(), shift: Shift::default() }
            .with_rows_of_tail(stream)
    }

    fn with_rows_of_tail(mut self, stream: u64) -> Self {
        let Self { tail, rows, .. } = &mut self;
        if stream > 0 {
            rows.insert((Table::Names, RowKey::from_slice(&tail.name)), stream.to_be_bytes().to_vec());
        }
        rows.extend(tail.standing.marks(stream).into_iter().flatten().map(|mark| ((Table::Marks, mark), Vec::new())));
        self
    }
}
