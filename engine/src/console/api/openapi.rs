//! The OpenAPI document, drawn from the same tables as the routes.

use axum::{Extension, Json};
use serde_json::{Map, Value, json};

use super::{events, reads, schemas};
use crate::console::visit::Visit;

/// A name, a type and a description. After the type, `[]` makes a list, `{}` a map by name, `!` requires it and `?`
/// allows null.
pub(super) type Field = (&'static str, &'static str, &'static str);

pub(super) struct Verb {
    pub name: &'static str,
    summary: &'static str,
    fields: &'static [&'static [Field]],
    gives: &'static str,
}

const BY: Field = ("by", "string", "On whose behalf. It is recorded beside the caller's own name");
const ORDER: &[Field] = &[
    ("conversation", "string!", "The conversation's id"),
    ("key", "string", "As the Idempotency-Key header"),
    ("reason", "string", "Why, for the record"),
    BY,
];
pub(super) const TURN: Field = ("turn", "integer!", "The turn's number");

#[rustfmt::skip]
pub(super) const VERBS: &[Verb] = &[
    Verb { name: "open", summary: "Open a conversation, or add subjects to it", gives: "Conversation", fields: &[ORDER, &[
        ("subjects", "string[]", "The people whose data it holds"),
        ("turns", "integer", "How many turns it may take before a person is asked"),
        ("turns_per_task", "integer", "How many turns each task may take"),
        ("deadline_ms", "integer", "How long from now it expires"),
    ]] },
    Verb { name: "fact", summary: "Record a fact, and say which agents may know it", gives: "RecordedFact", fields: &[ORDER, &[
        ("name", "string!", "The fact's name"),
        ("value", "any!", "Its value"),
        ("share", "string[]", "Agents that get it in their summary. Giving either list replaces both"),
        ("on_request", "string[]", "Agents that get it only when they ask"),
        ("sensitive", "boolean", "Guard and mask it. This cannot be undone"),
        ("source", "ArtifactRef", "The artifact that it was taken from"),
    ]] },
    Verb { name: "send", summary: "Take a turn, and wait until the task asks or ends", gives: "Turn", fields: &[ORDER, &[
        ("agent", "string", "The agent to send to"),
        ("question", "integer", "In place of `agent`: the `question_id` to answer"),
        ("text", "string", "The message's text"),
        ("parts", "Part[]", "Further parts"),
        ("artifacts", "ArtifactRef[]", "Artifacts of this conversation to pass on"),
        ("task", "string", "The task to answer, refine or queue behind"),
        ("new", "boolean", "Start an independent task at once"),
        ("confirm", "boolean", "In place of content: grant or deny a request to run a tool, in its framework's form"),
        ("metadata", "any{}", "The message's metadata. It is recorded"),
        ("headers", "string{}", "Headers for this turn's calls. They are recorded, so none may be a secret"),
        ("extensions", "string[]", "The URIs of A2A extensions to activate for this message"),
        ("accepted_output_modes", "string[]", "The media types to accept in answer"),
        ("no_wait", "boolean", "Return once the agent has the message"),
    ]] },
    Verb { name: "wait", summary: "Wait for the outcome of a turn", gives: "Turn", fields: &[ORDER, &[TURN]] },
    Verb { name: "resolve", summary: "Settle an escalated turn in one of three ways", gives: "Turn", fields: &[ORDER, &[
        TURN,
        ("resend", "boolean", "Send it again, with the same message id"),
        ("drop", "boolean", "Give up on it"),
        ("task", "string", "It did arrive, and this is its task"),
    ]] },
    Verb { name: "extend", summary: "Add to the budgets or the deadline", gives: "Extension", fields: &[ORDER, &[
        ("turns", "integer", "Turns to add, to the conversation's budget and to each task's"),
        ("deadline_ms", "integer", "Time to add to the deadline"),
    ]] },
    Verb { name: "cancel", summary: "Cancel one task", gives: "Cancellation", fields: &[ORDER, &[
        ("agent", "string!", "The agent that has the task"),
        ("task", "string!", "The task's id"),
    ]] },
    Verb { name: "end", summary: "End a conversation, and cancel its open tasks", gives: "Conversation", fields: &[ORDER, &[
        ("as", "string!", "done, abandoned or escalated"),
    ]] },
    Verb { name: "hold", summary: "Place a legal hold", gives: "Hold", fields: &[ORDER, &[
        ("release", "boolean", "Lift it instead"),
    ]] },
    Verb { name: "remote", summary: "Ask each agent how it sees its tasks now", gives: "Remote", fields: &[ORDER] },
    Verb { name: "recover", summary: "Wait until every unfinished turn is at rest", gives: "Recovery", fields: &[&[BY]] },
    Verb { name: "erase", summary: "Make conversations unreadable for good", gives: "Receipt", fields: &[&[
        ("conversation", "string", "The one with this id"),
        ("subject", "string", "Or all about this person"),
        ("ended_before", "time", "Or all that ended before this time"),
        ("yes", "boolean", "Really erase. Without it, only say what that would do"),
        BY,
    ]] },
];

pub(super) async fn document(Extension(visit): Extension<Visit>) -> Json<Value> {
    let mut paths = Map::new();
    for read in reads::ALL {
        let mut parameters = parameters("query", read.parameters);
        if read.path.contains("{id}") {
            parameters.extend(self::parameters("path", &[("id", "string!", schemas::ID.2)]));
        }
        let name = read.path.replace("conversations/{id}/", "").replace("s/{id}", "");
        let get = operation(&name, read.summary, parameters, content(schema(read.gives)));
        paths.insert(format!("/{}", read.path), json!({ "get": get }));
    }
    for verb in VERBS {
        let key =
            [("Idempotency-Key", "string", "A repeat with the same key changes nothing, and gives the latest result")];
        let mut post = operation(verb.name, verb.summary, parameters("header", &key), content(schema(verb.gives)));
        let mut body = object(&verb.fields.concat());
        body["additionalProperties"] = false.into();
        post["requestBody"] = json!({"required": true, "content": content(body)});
        paths.insert(format!("/{}", verb.name), json!({ "post": post }));
    }
    let mut asked = parameters("query", events::PARAMETERS);
    asked.extend(parameters("header", &[("Last-Event-ID", "integer", "The id of the last event received")]));
    let stream = json!({"text/event-stream": {"schema": schema("string")}});
    paths.insert("/events".to_owned(), json!({"get": operation("events", "Each record, once durable", asked, stream)}));

    let schemas: Value = schemas::ALL.iter().map(|(name, fields)| (*name, object(fields))).collect();
    Json(json!({
        "openapi": "3.1.0",
        "info": {"title": "a2a-ledger", "version": env!("CARGO_PKG_VERSION")},
        "servers": [{"url": format!("{}/api/v1", visit.base)}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }))
}

fn operation(name: &str, summary: &str, parameters: Vec<Value>, gives: Value) -> Value {
    let responses = json!({
        "200": {"description": "Done as asked. What an agent made of a message is in the document", "content": gives},
        "default": {"description": "It failed or was refused", "content": content(schema("Failure"))},
    });
    json!({"operationId": name, "summary": summary, "parameters": parameters, "responses": responses})
}

fn content(schema: Value) -> Value {
    json!({"application/json": {"schema": schema}})
}

fn parameters(place: &str, fields: &[Field]) -> Vec<Value> {
    let parameter = |(name, kind, about): &Field| json!({"name": name, "in": place, "required": kind.ends_with('!'), "description": about, "schema": schema(kind)});
    fields.iter().map(parameter).collect()
}

fn object(fields: &[Field]) -> Value {
    let properties = fields.iter().map(|(name, kind, about)| {
        let mut property = schema(kind);
        property["description"] = (*about).into();
        (*name, property)
    });
    let required: Vec<_> = fields.iter().filter(|(_, kind, _)| kind.ends_with('!')).map(|(name, ..)| name).collect();
    json!({"type": "object", "properties": properties.collect::<Value>(), "required": required})
}

fn schema(kind: &str) -> Value {
    let kind = kind.trim_end_matches('!');
    if let Some(kind) = kind.strip_suffix('?') {
        return json!({"anyOf": [schema(kind), {"type": "null"}]});
    }
    match (kind.strip_suffix("[]"), kind.strip_suffix("{}"), kind) {
        (Some(item), ..) => json!({"type": "array", "items": schema(item)}),
        (_, Some(item), _) => json!({"type": "object", "additionalProperties": schema(item)}),
        (.., "any") => json!({}),
        (.., "time") => json!({"type": "string", "format": "date-time"}),
        _ if kind.starts_with(char::is_uppercase) => json!({"$ref": format!("#/components/schemas/{kind}")}),
        _ => json!({ "type": kind }),
    }
}
