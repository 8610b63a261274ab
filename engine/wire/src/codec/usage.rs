//! Token counts. A2A has no field for them, so agents put them in metadata.

use std::collections::BTreeMap;

use projections::Usage;
use serde_json::Value;

use super::json::{count, field, text};

/// Where a count covers all of what it is on.
const TOTALS: &[&str] = &["usage", "metrics"];
/// Where a count covers one call of the model, even on a task.
const CALLS: &[&str] = &["adk_usage_metadata", "kagent_usage_metadata"];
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
    usage_at(metadata, TOTALS).or_else(|| usage_at(metadata, CALLS))
}

fn usage_at(metadata: Option<&Value>, places: &[&str]) -> Option<Usage> {
    // A streamed call repeats its count so far with each piece, and gives it once more with the whole.
    let metadata =
        metadata.filter(|it| field(it, &["adk_partial"]).is_none_or(|flag| *flag == false || *flag == "False"))?;
    places.iter().filter_map(|place| metadata.get(place)).find_map(|counts| {
        let read = |names| field(counts, names).and_then(count);
        Some(Usage::new(read(INPUT), read(OUTPUT))).filter(|usage| *usage != Usage::default())
    })
}

/// The counts seen in one response or one stream, each counted once.
#[derive(Debug, Default)]
pub(super) struct UsageTally {
    total: Option<Usage>,
    items: BTreeMap<String, Usage>,
    calls: BTreeMap<String, Usage>,
    /// What a task says of its last call, which is all that is known of a turn that was not streamed.
    last_call: Option<Usage>,
}

impl UsageTally {
    pub fn note_task(&mut self, metadata: Option<&Value>) {
        self.total = usage_at(metadata, TOTALS).or(self.total);
        self.last_call = usage_at(metadata, CALLS).or(self.last_call);
    }

    /// Notes the metadata of a status event, whose message has this id.
    pub fn note_status(&mut self, id: Option<&str>, metadata: Option<&Value>) {
        self.total = usage_at(metadata, TOTALS).or(self.total);
        let Some(usage) = usage_at(metadata, CALLS) else { return };
        // An event that has no id only repeats the last call's count.
        match metadata.and_then(|metadata| text(metadata, &["adk_event_id"])).or(id) {
            Some(id) if self.calls.len() < MOST_ITEMS => drop(self.calls.insert(id.to_owned(), usage)),
            _ => self.last_call = Some(usage),
        }
    }

    /// Notes the metadata of a message or an artifact.
    pub fn note_item(&mut self, id: &str, metadata: Option<&Value>) {
        if let Some(usage) = usage_in(metadata).filter(|_| self.items.len() < MOST_ITEMS) {
            self.items.insert(id.to_owned(), usage);
        }
    }

    /// The task's stated total, or failing that the sum over its messages and artifacts.
    pub fn of_task(&self) -> Option<Usage> {
        self.total.or_else(|| sum(&self.items))
    }

    /// The sum over the calls that the model made for this turn.
    pub fn of_turn(&self) -> Option<Usage> {
        sum(&self.calls).or(self.last_call)
    }
}

fn sum(counts: &BTreeMap<String, Usage>) -> Option<Usage> {
    counts.values().copied().reduce(Usage::plus)
}
