//! Reads contents back from their rows.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::{Arc, Mutex},
};

use projections::{Part, deferred::Fetch};
use serde::Deserialize;

use super::{
    ContentName, Role, damaged, parse,
    recipe::{ContentId, Recipe, Wanted},
    respelling,
    rows::{self, ContentRows, Scan},
    unfit,
};
use crate::{
    error::{LogError, Result},
    format::{Entry, Header, Key, View},
    store::{KeyRange, Row, ScanOrder, Table, locked},
};

/// How many records' heads are read at once. A history that was echoed many times has a piece in each.
const RECORDS_AT_ONCE: u64 = 32;
/// Enough for the largest reply, so that reading records in order builds each content from the last.
const READER_BYTES: usize = 96 << 20;

/// The contents that were last written or read, up to a number of bytes. The next one is likely to repeat them.
pub struct Recent {
    room: usize,
    kept: Mutex<RecentTexts>,
}

#[derive(Default)]
struct RecentTexts {
    texts: HashMap<(u64, ContentId), Arc<Vec<u8>>>,
    order: VecDeque<(u64, ContentId)>,
    bytes: usize,
}

impl Default for Recent {
    fn default() -> Self {
        Self::with_room(READER_BYTES)
    }
}

impl Recent {
    pub fn with_room(room: usize) -> Self {
        Self { room, kept: Mutex::default() }
    }

    /// The content must be durable.
    pub fn keep(&self, stream: u64, id: ContentId, text: &Arc<Vec<u8>>) {
        let mut kept = locked(&self.kept);
        if text.capacity() > self.room || kept.texts.insert((stream, id), text.clone()).is_some() {
            return;
        }
        kept.order.push_back((stream, id));
        kept.bytes += text.capacity();
        while kept.bytes > self.room
            && let Some(oldest) = kept.order.pop_front()
        {
            kept.bytes -= kept.texts.remove(&oldest).map_or(0, |text| text.capacity());
        }
    }

    pub fn clear(&self) {
        *locked(&self.kept) = RecentTexts::default();
    }

    fn get(&self, stream: u64, id: ContentId) -> Option<Arc<Vec<u8>>> {
        locked(&self.kept).texts.get(&(stream, id)).cloned()
    }
}

struct SharedText(Arc<Vec<u8>>);

impl AsRef<[u8]> for SharedText {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

pub struct ContentReader<'a> {
    scan: Scan<'a>,
    rows: ContentRows,
    recent: &'a Recent,
    /// The sealed heads that were last read, and the first of their records.
    heads: Option<(u64, Vec<Row>)>,
}

impl<'a> ContentReader<'a> {
    pub fn new(scan: Scan<'a>, rows: ContentRows, recent: &'a Recent) -> Self {
        Self { scan, rows, recent, heads: None }
    }

    /// Puts all the contents of a record back into its entry.
    pub fn fill(&mut self, header: Header, entry: &mut Entry) -> Result<()> {
        entry.put_back(header.position, |index, _| self.text(header, index).map(SharedText))
    }

    /// The texts that a record's stored JSON names, in order.
    pub fn texts(&mut self, header: Header, json: &str) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Naming {
            #[serde(default)]
            contents: Vec<ContentName>,
        }
        let Naming { contents } = parse(header.position, json.as_bytes())?;
        let text = |(name, index): (&ContentName, u32)| {
            let text = self.text(header, index)?;
            name.check(header.position, &text)?;
            String::from_utf8(Arc::unwrap_or_clone(text)).map_err(|_| unfit(header.position))
        };
        contents.iter().zip(0..).map(text).collect()
    }

    /// One of a record's contents, not yet checked against its name.
    fn text(&mut self, header: Header, index: u32) -> Result<Arc<Vec<u8>>> {
        let text = self.read(ContentId { seq: header.seq, index })?;
        text.and_then(respelling::original).ok_or_else(|| damaged(header.position))
    }

    /// A content as it is stored, unless a row that it needs is missing or damaged.
    ///
    /// It goes from the newest content to the oldest, so it unpacks each recipe once and builds no text but this one.
    pub(super) fn read(&mut self, id: ContentId) -> Result<Option<Arc<Vec<u8>>>> {
        if let Some(text) = self.recent.get(self.rows.stream, id) {
            return Ok(Some(text));
        }
        let mut own = self.recipe(id)?;
        let Some(length) = own.as_ref().map(Recipe::length) else { return Ok(None) };
        let mut text = vec![0; length];
        let mut missing = BTreeMap::from([(id, vec![Wanted { bytes: 0..length, to: 0 }])]);
        while let Some((source, all)) = missing.pop_last() {
            let supplied = match self.recent.get(self.rows.stream, source).filter(|_| own.is_none()) {
                Some(known) => all.iter().try_for_each(|wanted| wanted.copy(&known, &mut text)),
                None => own.take().map_or_else(|| self.recipe(source), |own| Ok(Some(own)))?.and_then(|recipe| {
                    let mut pass_on = |earlier, wanted| missing.entry(earlier).or_default().push(wanted);
                    all.iter().try_for_each(|wanted| recipe.supply(wanted, &mut text, &mut pass_on))
                }),
            };
            if supplied.is_none() {
                return Ok(None);
            }
        }
        let text = Arc::new(text);
        self.recent.keep(self.rows.stream, id, &text);
        Ok(Some(text))
    }

    fn recipe(&mut self, id: ContentId) -> Result<Option<Recipe>> {
        let first = id.seq - id.seq % RECORDS_AT_ONCE;
        let heads = match self.heads.take().filter(|(known, _)| *known == first) {
            Some((_, heads)) => heads,
            None => self.rows.sealed_heads(self.scan, first, first + (RECORDS_AT_ONCE - 1))?,
        };
        let head = self.rows.head_among(&heads, id);
        self.heads = Some((first, heads));
        let Some(head) = head else { return Ok(None) };
        Ok(self.rows.packed(self.scan, head)?.and_then(|packed| Recipe::unpack(id, &packed)))
    }
}

impl View<'_> {
    /// Runs `read` with a reader of one conversation's contents.
    pub fn with_contents<T>(
        self,
        stream: u64,
        key: &Key,
        recent: &Recent,
        read: impl FnOnce(&mut ContentReader) -> T,
    ) -> T {
        let scan = |span: KeyRange, limit| self.tables.scan(Table::Contents, span, ScanOrder::Ascending, limit);
        let rows = ContentRows { stream, key: key.clone() };
        read(&mut ContentReader::new(&scan, rows, recent))
    }

    /// The rows of the contents that one record names, as they are stored.
    pub fn content_rows(self, header: Header) -> Result<Vec<Row>> {
        let prefixes = rows::prefixes(header.stream, header.seq);
        prefixes.iter().flat_map(|prefix| self.tables.rows(Table::Contents, prefix)).collect()
    }
}

/// What can read the log after the snapshot that a state came from has ended.
pub trait Fetcher {
    fn fetch_later(&self, place: PartsPlace) -> Fetch;
}

/// Where a run of parts is in the log.
pub struct PartsPlace {
    pub header: Header,
    index: u32,
    name: ContentName,
}

impl PartsPlace {
    /// It asks for the key again, so that an erasure reaches the states that were read before it.
    pub fn read(&self, view: View) -> Result<Vec<Part>> {
        let Header { stream, position, .. } = self.header;
        let key =
            if view.known_tail(stream)?.erased { return Err(LogError::Erased) } else { view.keys()?.key(stream)? };
        let text =
            view.with_contents(stream, &key, &Recent::default(), |contents| contents.text(self.header, self.index))?;
        self.name.check(position, &text)?;
        parse(position, &text)
    }
}

impl Entry {
    /// Puts stand-ins for its parts into an outline's events, and reads nothing.
    pub(crate) fn defer_parts(&mut self, header: Header, fetcher: &dyn Fetcher) -> Result<()> {
        for (name, index) in std::mem::take(&mut self.contents).into_iter().zip(0..) {
            if let Role::Parts { event, run } = &name.of {
                let fetch = fetcher.fetch_later(PartsPlace { header, index, name: name.clone() });
                let placed = self.events.get_mut(*event).and_then(|event| run.defer(event, fetch));
                placed.ok_or_else(|| unfit(header.position))?;
            }
        }
        Ok(())
    }
}
