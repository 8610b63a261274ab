//! Results with no sensitive value in them.

use std::{borrow::Cow, marker::PhantomData};

use projections::{Record, finder::Mask};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde_json::{Value, json};

use crate::request::InboxItem;

/// The JSON of a `T`, masked. The OpenAPI document describes it as a `T`.
#[derive(Serialize)]
#[serde(transparent)]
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

impl<T: JsonSchema> JsonSchema for Masked<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("Masked{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

/// The bytes sent and received are left out unless `wire` asks for them.
pub(super) fn record(record: &Record, wire: bool, mask: &Mask) -> Masked<Record> {
    let mut record = record.clone();
    record.wire.retain(|_| wire);
    Masked::new(&record, mask)
}

/// Leaves as they are the fields that a caller needs in order to act. They are the engine's own, and reveal nothing.
pub(super) fn inbox_item(item: &InboxItem, mask: &Mask) -> Masked<InboxItem> {
    let mut masked = Masked::new(item, mask);
    masked.json["question_id"] = json!(item.question_id);
    masked.json["actions"] = json!(item.actions);
    masked
}
