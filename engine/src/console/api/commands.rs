//! Reads a [`Request`] from JSON, names its caller as the actor, and masks its response for them.

use std::collections::BTreeMap;

use axum::{
    Extension, Json,
    body::{Body, Bytes},
    routing::post,
};
use futures::future::OptionFuture;
use http::HeaderMap;
use log::audit::{Compacted, Receipt};
use projections::{
    ItemId, Lookup,
    finder::Mask,
    view::{TurnView, Waiting},
};
use schemars::JsonSchema;
use serde::{Serialize, de::value::MapDeserializer};
use serde_json::{Value, json, value::RawValue};

use super::{
    Api,
    masked::{self, InboxItem, Masked},
};
use crate::{
    console::{
        Problem, Rights,
        problem::Handled,
        visit::{Visit, read_json},
    },
    request::{CompactLedger, EraseConversations, OnConversation, OnLedger, RecoverLedger, Request, Verb},
};

impl Api {
    pub(super) fn on_conversation<V>(mut self) -> Self
    where
        V: Verb<Scope = OnConversation, Response: JsonSchema> + JsonSchema,
    {
        self.openapi.command::<V, V::Response>();
        let handler = async |Extension(visit): Extension<Visit>, headers: HeaderMap, body: Body| {
            let header_key = idempotency_key(&headers)?;
            let body = read_body(body, &visit).await?;
            let mut fields = JsonFields::parse(&body)?;
            let by = fields.take("by")?;
            let conversation =
                fields.take("conversation")?.ok_or_else(|| Problem::invalid("`conversation` is needed"))?;
            let key = match (fields.take("key")?, header_key) {
                (Some(own), Some(key)) if own != key => {
                    return Err(Problem::invalid("`key` and Idempotency-Key differ"));
                }
                (own, key) => own.or(key.map(str::to_owned)),
            };
            let scope =
                OnConversation { conversation, key, reason: fields.take("reason")?, by, seen: fields.take_seen()? };
            let request = Request { scope, verb: fields.into_verb::<V>()? };
            drop(body);
            perform(&visit, request).await.map(Json)
        };
        self.route(V::NAME, post(handler))
    }

    /// The response to such a command spans conversations, so `perform` has to say how to mask it.
    pub(super) fn on_ledger<V, Response, Performing>(mut self, perform: fn(Visit, Request<V>) -> Performing) -> Self
    where
        V: Verb<Scope = OnLedger> + JsonSchema,
        Response: Serialize + JsonSchema + 'static,
        Performing: Future<Output = Handled<Response>> + Send + 'static,
    {
        self.openapi.command::<V, Response>();
        let handler = move |Extension(visit): Extension<Visit>, body: Body| async move {
            let body = read_body(body, &visit).await?;
            let mut fields = JsonFields::parse(&body)?;
            let scope = OnLedger { by: Some(visit.actor(fields.take("by")?)) };
            let request = Request { scope, verb: fields.into_verb()? };
            perform(visit, request).await.map(Json)
        };
        self.route(V::NAME, post(handler))
    }
}

/// Performs a command for a visitor, and masks what comes of it. The pages' forms also come through here.
pub(in crate::console) async fn perform<V: Verb<Scope = OnConversation>>(
    visit: &Visit,
    mut request: Request<V>,
) -> Handled<Value> {
    request.scope.by = Some(visit.actor(request.scope.by));
    let id = request.scope.conversation.clone();
    let result = visit.ledger.perform(request).await.map(|response| json!(response)).map_err(Problem::from);
    if visit.caller.rights == Rights::Own {
        return result;
    }
    // The mask is made after the command, which may itself have marked a value sensitive.
    let guarded = match visit.ledger.look(&id, |state| state.for_masking()).await {
        Ok(guarded) if guarded.subjects.is_empty() && guarded.recorded_facts().is_empty() => return result,
        Ok(guarded) => Some(guarded),
        // The command may have set off an erasure that waited.
        Err(crate::error::Error::Log(log::LogError::Erased)) if result.is_ok() => None,
        Err(error) => return result.and(Err(error.into())),
    };
    let elsewhere = OptionFuture::from(guarded.as_ref().map(|it| visit.ledger.guarded_elsewhere(it))).await.flatten();
    let masked = visit.read(move |visit, _| {
        let mask = match (guarded, elsewhere) {
            (Some(guarded), Some(elsewhere)) => elsewhere.mask(&guarded),
            (Some(guarded), None) => visit.mask(&guarded),
            (None, _) => Mask::blanket(),
        };
        let mut document = result.map_err(|problem| problem.masked(&mask))?;
        mask.mask_view(&mut document);
        Ok(document)
    });
    masked.await
}

/// What a recovery did, and what it leaves.
#[derive(Serialize, JsonSchema)]
pub(super) struct Recovered {
    /// How many conversations were due to be erased, and now are.
    erased: u64,
    /// Every escalation that is open in the ledger, oldest first.
    escalations: Vec<Masked<InboxItem>>,
    /// The ids of the conversations that were past their deadline, and have now ended.
    expired: Vec<String>,
    /// The turns that were unfinished, and the automatic ones that followed, as they now stand.
    turns: Vec<Masked<TurnView>>,
}

pub(super) async fn recover(visit: Visit, request: Request<RecoverLedger>) -> Handled<Recovered> {
    let report = visit.ledger.perform(request).await?;
    let masked = visit.read(move |visit, reader| {
        // A conversation that has been erased meanwhile has no mask, and is left out.
        let mask = |id: &str| match reader.conversation(id) {
            Err(log::LogError::Erased) => Ok(None),
            state => Handled::Ok(state?.map(|state| visit.mask(&state))),
        };
        let mut turns = Vec::new();
        for turn in &report.turns {
            turns.extend(mask(&turn.conversation)?.map(|mask| Masked::new(turn, &mask)));
        }
        let mut expired = Vec::new();
        for id in &report.expired {
            expired.extend(mask(id)?.map(|mask| mask.mask_text(id)));
        }
        let inbox = reader.inbox()?.conversations;
        let mut open = Waiting::across(&inbox);
        open.retain(|(waiting, state)| state.turn(waiting.turn).is_some_and(|turn| turn.escalation.is_some()));
        let escalations = open.iter().map(|(waiting, state)| masked::inbox_item(waiting, state, &visit.mask(state)));
        Ok(Recovered { erased: report.erased, escalations: escalations.collect(), expired, turns })
    });
    masked.await
}

pub(super) async fn erase(visit: Visit, request: Request<EraseConversations>) -> Handled<Masked<Receipt>> {
    // The masks come from a dry run, since after the erasure there is no telling what was sensitive.
    let mut masks = BTreeMap::new();
    if visit.caller.rights != Rights::Own {
        let mut dry_run = request.clone();
        dry_run.verb.yes = false;
        let foreseen = visit.ledger.perform(dry_run).await?;
        masks = visit.read(move |_, reader| Ok(reader.masks(&foreseen)?)).await?;
    }
    let mut receipt = Masked::new(&visit.ledger.perform(request).await?, &Mask::default());
    for list in ["erased", "kept"] {
        for item in receipt.json[list].as_array_mut().into_iter().flatten() {
            if let Some(mask) = item["conversation"].as_str().and_then(|id| masks.get(id)) {
                mask.mask_view(item);
            }
        }
    }
    Ok(receipt)
}

pub(super) async fn compact(visit: Visit, request: Request<CompactLedger>) -> Handled<Compacted> {
    Ok(visit.ledger.perform(request).await?)
}

fn idempotency_key(headers: &HeaderMap) -> Handled<Option<&str>> {
    let key = headers.get("idempotency-key").map(|key| str::from_utf8(key.as_bytes())).transpose();
    let key = key.map_err(|_| Problem::invalid("the Idempotency-Key is not UTF-8"))?;
    // The header's standard puts the key in quotes, and most clients do not.
    Ok(key.map(|key| key.strip_prefix('"').and_then(|key| key.strip_suffix('"')).unwrap_or(key)))
}

async fn read_body(body: Body, visit: &Visit) -> Handled<Bytes> {
    read_json(body, visit.body_limit, visit.ledger.0.engine.limits(None).value_count()).await
}

/// A request's fields, not yet parsed. The scope takes its own, and the rest are the verb's. Serde's `flatten` would
/// do the same, but cannot refuse an unknown field.
struct JsonFields<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> JsonFields<'a> {
    fn parse(body: &'a [u8]) -> Handled<Self> {
        let body = if body.trim_ascii().is_empty() { &b"{}"[..] } else { body };
        let unreadable = |error| Problem::invalid(format!("the request is not a JSON object: {error}"));
        let mut fields: BTreeMap<String, &RawValue> = serde_json::from_slice(body).map_err(unreadable)?;
        // Null stands for a field that is left out, except as the value of a fact.
        fields.retain(|name, value| value.get() != "null" || name == "value");
        Ok(Self(fields))
    }

    fn take(&mut self, name: &str) -> Handled<Option<String>> {
        let text = self.0.remove(name).map(|value| serde_json::from_str(value.get())).transpose();
        text.map_err(|_| Problem::invalid(format!("`{name}` must be a string")))
    }

    fn take_seen(&mut self) -> Handled<Vec<ItemId>> {
        let seen = self.0.remove("seen").map_or(Ok(Vec::new()), |value| serde_json::from_str(value.get()));
        seen.map_err(|_| Problem::invalid("`seen` must be a list of the ids that the inbox gives as `item`"))
    }

    fn into_verb<V: Verb>(self) -> Handled<V> {
        V::deserialize(MapDeserializer::new(self.0.into_iter())).map_err(|error: serde_json::Error| {
            // The position is counted from the start of one field, so it would mislead.
            let error = error.to_string();
            let problem = error.rsplit_once(" at line ").map_or(error.as_str(), |(problem, _)| problem);
            Problem::invalid(format!("the request cannot be read: {problem}")).hint("See /api/v1/openapi.json.")
        })
    }
}
