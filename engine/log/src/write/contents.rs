//! Takes the contents out of a large step, away from the async threads and from the writer's.

use std::sync::{Arc, Mutex};

use super::{Cursor, Log};
use crate::{
    error::Result,
    format::{
        Entry,
        contents::{self, ContentReader, ContentRows, NewContent, Summary},
    },
    store::{KeyRange, ScanOrder, Table, locked},
};

/// How many bytes of the latest contents a writer keeps, over all conversations.
pub(super) const RECENT_BYTES: usize = 8 << 20;

/// The contents that a conversation has. None until a step needs them, so that a load reads none.
#[derive(Clone, Debug, Default)]
pub(super) struct Catalog(Arc<Mutex<Option<Vec<Summary>>>>);

impl Catalog {
    pub fn empty() -> Self {
        Self(Arc::new(Mutex::new(Some(Vec::new()))))
    }
}

/// What the next steps need to know of a step's contents, once that is durable.
#[derive(Default)]
pub(super) struct Taken(Vec<(Summary, Arc<Vec<u8>>)>);

impl Log {
    /// Gives the outline of a large step, and its contents.
    pub(super) async fn take_contents(
        &self,
        cursor: &Cursor,
        mut entry: Entry,
    ) -> Result<(Entry, Vec<NewContent>, Taken)> {
        let seq = cursor.end.as_ref().map_or(0, |end| end.header.seq);
        let rows = cursor.end.as_ref().map(|end| ContentRows { stream: end.header.stream, key: end.key.clone() });
        let catalog = cursor.contents.clone();
        let recent = self.recent.clone();
        self.read(move |reader| {
            let texts: Vec<_> = entry.take_contents()?.into_iter().map(Arc::new).collect();
            // A content's rows never change, so each scan can have a snapshot of its own, and most steps need none.
            let scan = |span: KeyRange, limit| {
                reader.view(|view| view.tables.scan(Table::Contents, span, ScanOrder::Ascending, limit))
            };
            let mut known = locked(&catalog.0);
            if let (None, Some(rows)) = (&*known, &rows) {
                *known = Some(rows.summaries(&scan, seq)?);
            }
            let earlier = rows.map(|rows| ContentReader::new(&scan, rows, &recent));
            let new = contents::pack(seq + 1, &entry.contents, &texts, known.as_deref().unwrap_or_default(), earlier)?;
            let taken = Taken(new.iter().map(|content| content.summary).zip(texts).collect());
            Ok((entry, new, taken))
        })
        .await
    }

    pub(super) fn remember_contents(&self, cursor: &Cursor, Taken(taken): Taken) {
        for (summary, text) in taken {
            locked(&cursor.contents.0).iter_mut().for_each(|known| known.push(summary));
            cursor.stream().into_iter().for_each(|stream| self.recent.keep(stream, summary.id, &text));
        }
    }

    /// Call this before deciding a step. If a part of the conversation then cannot be read, the step is not appended.
    pub fn begin_step(&self, cursor: &Cursor) {
        drop(self.reader.take_failed_fetch(cursor.stream()));
    }
}
