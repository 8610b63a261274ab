//! Token counts. A2A has no field for them, so agents put them in metadata.

use std::collections::BTreeMap;

use serde_json::Value;

use super::json::{count, field};
use crate::projections::Usage;

const PLACES: &[&str] = &["usage", "adk_usage_metadata", "kagent_usage_metadata"];
const INPUT: &[&str] =
    &["promptTokenCount", "prompt_token_count", "input_tokens", "inputTokens", "prompt_tokens", "promptTokens"];
const OUTPUT: &[&str] = &[
    "candidatesTokenCount",
    "candidates_token_count",
    "output_tokens",
    "outputTokens",
    "completion_tokens",
    "completionTokens",
];
const MOST_ITEMS: usize = 10_000;

/// The counts in one `metadata` object.
pub(super) fn usage_in(metadata: Option<&Value>) -> Option<Usage> {
    let counts = field(metadata?, PLACES)?;
    let read = |names| field(counts, names).and_then(count);
    Some(Usage::new(read(INPUT), read(OUTPUT))).filter(|usage| *usage != Usage::default())
}

/// A task's usage: its stated total, or failing that the sum over its messages and artifacts, each counted once.
#[derive(Debug, Default)]
pub(super) struct Tally {
    total: Option<Usage>,
    items: BTreeMap<String, Usage>,
}

impl Tally {
    /// Notes the metadata of a task or of a status event.
    pub fn note_total(&mut self, metadata: Option<&Value>) {
        self.total = usage_in(metadata).or(self.total);
    }

    /// Notes the metadata of a message or an artifact.
    pub fn note_item(&mut self, id: &str, metadata: Option<&Value>) {
        if let Some(usage) = usage_in(metadata).filter(|_| self.items.len() < MOST_ITEMS) {
            self.items.insert(id.to_owned(), usage);
        }
    }

    pub fn usage(&self) -> Option<Usage> {
        let sum = |read: fn(&Usage) -> Option<u64>| self.items.values().filter_map(read).reduce(u64::saturating_add);
        let summed = Usage::new(sum(|item| item.input_tokens), sum(|item| item.output_tokens));
        self.total.or((!self.items.is_empty()).then_some(summed))
    }
}
