//! Answers to authorization requests. They are sent and never stored, so they live only here.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use crate::{
    projections::{Conversation, Evidence, Finding, Input, Part, Reply, Turn, TurnNumber},
    rules::plan::Work,
};

#[derive(Default)]
pub(super) struct Secrets {
    parts: BTreeMap<TurnNumber, Vec<Part>>,
    /// Every text in them, to be concealed wherever the agent repeats it.
    texts: Arc<[String]>,
}

impl Secrets {
    pub fn keep(&mut self, turn: TurnNumber, parts: Vec<Part>) {
        self.texts = self.texts.iter().cloned().chain(texts_in(&parts)).collect();
        self.parts.insert(turn, parts);
    }

    /// For a turn that was not committed after all, so that its number may go to another.
    pub fn forget(&mut self, turn: TurnNumber) {
        self.parts.remove(&turn);
    }

    /// For a secret that need not be kept, since it can be made again.
    pub fn conceal(&mut self, text: &str) {
        if !self.texts.iter().any(|known| known == text) {
            self.texts = self.texts.iter().cloned().chain([text.to_owned()]).collect();
        }
    }

    pub fn of(&self, turn: TurnNumber) -> Option<&[Part]> {
        self.parts.get(&turn).map(Vec::as_slice)
    }

    pub fn texts(&self) -> Arc<[String]> {
        self.texts.clone()
    }

    /// Whether a turn may still need its secret, which unloading the conversation would lose.
    pub fn are_needed(&self, state: &Conversation) -> bool {
        state.unsettled().any(|turn| self.parts.contains_key(&turn.number))
    }

    /// A task's history can repeat a secret that we no longer have and so cannot conceal. Such bytes are not kept.
    pub fn withhold(&self, state: &Conversation, work: &Work, input: &Input, wire: &mut [Evidence]) {
        let task = match input {
            Input::Replied { reply: Reply::Task(report), .. }
            | Input::Searched { finding: Finding::Found(report), .. } => Some(&report.task),
            _ => None,
        };
        let tasks = [task, work.task(state)];
        let may_hold = |turn: &Turn| match &turn.task {
            Some(task) => tasks.contains(&Some(task)),
            // A restored log may not know where it went.
            None => turn.doubts() > 0 && work.agent(state) == Some(&turn.agent),
        };
        let lost =
            state.turns.iter().any(|turn| turn.secret && !self.parts.contains_key(&turn.number) && may_hold(turn));
        // One that was given after the backup is not even known of.
        let unknown = state.turns.iter().any(|turn| turn.predates_restore && may_hold(turn));
        for evidence in wire {
            if lost || (unknown && evidence.body.contains("\"history\"")) {
                evidence.body = "[withheld: it may repeat a secret]".to_owned();
            }
        }
    }
}

/// Every text in a secret's parts.
pub(crate) fn texts_in(parts: &[Part]) -> Vec<String> {
    let mut texts = Vec::new();
    for fields in parts.iter().map(Part::to_fields) {
        for field in ["text", "data", "raw", "url"].iter().filter_map(|name| fields.get(*name)) {
            collect_texts(field, &mut texts);
        }
    }
    texts
}

fn collect_texts(value: &Value, texts: &mut Vec<String>) {
    match value {
        Value::String(text) if !text.trim().is_empty() => texts.push(text.trim().to_owned()),
        Value::Number(number) => texts.push(number.to_string()),
        Value::Array(items) => items.iter().for_each(|item| collect_texts(item, texts)),
        Value::Object(fields) => fields.values().for_each(|field| collect_texts(field, texts)),
        _ => {}
    }
}
