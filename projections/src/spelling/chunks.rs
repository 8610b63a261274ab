//! An agent that streams its reply cuts values anywhere, and each piece lands in a record of its own.

use std::collections::BTreeMap;

use super::{
    Finder,
    needle::Needle,
    pieces::Pieces,
    search::{Purpose, Search},
};
use crate::{Input, Part, Record, Reply, Update};

impl Finder {
    /// Also masks the pieces of a value that was streamed over several of these records, in whichever it meets them.
    #[must_use]
    pub fn across(mut self, records: &[Record]) -> Self {
        if let Some(search) = &mut self.search {
            let needles: Vec<_> = streams(records).iter().flat_map(|parts| cut_values(search, parts)).collect();
            search.add_literals(needles);
        }
        self
    }
}

/// The text parts of each artifact, and of each task's status messages, in the order that they came.
fn streams(records: &[Record]) -> Vec<Vec<&Part>> {
    let (mut streamed, mut whole) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for input in records.iter().flat_map(|record| &record.inputs) {
        let (Input::Replied { reply: Reply::Task(report), .. } | Input::Heard { report, .. }) = input else { continue };
        for update in &report.updates {
            let (artifact, parts) = match update {
                Update::Chunk { artifact, .. } => (Some(&artifact.id), &artifact.parts[..]),
                Update::Status(status) => (None, status.message.as_ref().map_or(&[][..], |message| &message.parts)),
                Update::Snapshot { artifacts, .. } => {
                    whole.extend(artifacts.iter().map(|artifact| artifact.parts.iter().collect()));
                    continue;
                }
            };
            streamed.entry((&report.task, artifact)).or_default().extend(parts);
        }
    }
    streamed.into_values().chain(whole).collect()
}

/// A needle for each chunk that holds a value or a piece of one.
fn cut_values(search: &Search, parts: &[&Part]) -> Vec<Needle> {
    let chunks: Vec<&str> = parts.iter().filter_map(|part| part.as_text()).collect();
    let mut needles = Vec::new();
    for reading in Pieces::of_prose(&chunks).readings() {
        for hit in search.run(&reading.text, Purpose::Mask) {
            let pieces = reading.locate(&hit).filter(|(_, span)| !span.is_empty());
            needles.extend(pieces.map(|(index, span)| Needle::chunk(hit.leaf, chunks[index], span)));
        }
    }
    needles
}
