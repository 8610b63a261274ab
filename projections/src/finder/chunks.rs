//! An agent that streams its reply cuts values anywhere, and each piece lands in a record of its own.

use std::collections::BTreeMap;

use super::Mask;
use crate::{Input, Part, Record, Reply, Update};

impl Mask {
    /// Also masks the pieces of a value that was streamed over several of these records, in whichever it meets them.
    #[must_use]
    pub fn across(mut self, records: &[Record]) -> Self {
        if !self.is_empty() {
            let streams = streams(records).into_iter();
            self.0.matcher.add_chunks(streams.map(|parts| parts.into_iter().filter_map(Part::as_text).collect()));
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
