//! Results with no sensitive value in them.

use std::marker::PhantomData;

use projections::{
    ConversationState, ItemId, Lookup, QuestionId, Record,
    finder::Mask,
    view::{Remedy, Waiting},
};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

// The JSON of a `T`, masked. The OpenAPI document describes it as a `T`, whose description a doc comment would replace.
#[derive(Serialize, JsonSchema)]
#[serde(transparent)]
#[schemars(with = "T", bound = "T: JsonSchema")]
pub(super) struct Masked<T> {
    pub json: Value,
    #[serde(skip)]
    of: PhantomData<fn() -> T>,
}

impl<T: Serialize> Masked<T> {
    pub fn new(view: &T, mask: &Mask) -> Self {
        let mut json = json!(view);
        mask.mask_view(&mut json);
        Self { json, of: PhantomData }
    }
}

/// The bytes sent and received are left out unless `wire` asks for them.
pub(super) fn record(record: &Record, wire: bool, mask: &Mask) -> Masked<Record> {
    let mut record = record.clone();
    record.wire.retain(|_| wire);
    Masked::new(&record, mask)
}

/// An open escalation or a question, with what a caller needs in order to settle it.
#[derive(Serialize, JsonSchema)]
pub(super) struct InboxItem {
    #[serde(flatten)]
    waiting: Waiting,
    /// What to give a command in `seen`, so that it is refused if someone else acts first.
    item: ItemId,
    /// What to give `send` as its `question`, in order to answer.
    question_id: Option<QuestionId>,
    /// The ways to settle it, the likeliest first.
    actions: Vec<Remedy>,
}

/// Leaves as they are the fields that a caller needs in order to act. They are the engine's own, and reveal nothing.
pub(super) fn inbox_item(waiting: &Waiting, state: &ConversationState, mask: &Mask) -> Masked<InboxItem> {
    let question_id = waiting.question.as_ref().and_then(|_| state.turn(waiting.turn)?.question);
    let item = InboxItem { waiting: waiting.clone(), item: waiting.id, question_id, actions: waiting.remedies.clone() };
    let mut masked = Masked::new(&item, mask);
    masked.json["item"] = json!(item.item);
    masked.json["question_id"] = json!(item.question_id);
    masked.json["actions"] = json!(item.actions);
    masked
}
