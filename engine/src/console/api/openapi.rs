//! The OpenAPI document, drawn from the same tables as the routes.

use axum::{Extension, Json};
use serde_json::{Map, Value, json};

use super::{events, reads};
use crate::console::visit::Visit;

/// A name, a type and a description. After the type, `[]` makes a list, `!` requires it and `?` allows null.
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
const TURN: Field = ("turn", "integer!", "The turn's number");

#[rustfmt::skip]
pub(super) const VERBS: &[Verb] = &[
    Verb { name: "open", summary: "Open a conversation, or add subjects to it", gives: "Conversation", fields: &[ORDER, &[
        ("subjects", "string[]", "The people whose data it holds"),
        ("turns", "integer", "How many turns it may take before a person is asked"),
        ("turns_per_task", "integer", "How many turns each task may take"),
        ("deadline_ms", "integer", "How long from now it expires"),
    ]] },
    Verb { name: "fact", summary: "Record a fact, and say which agents may know it", gives: "object", fields: &[ORDER, &[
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
        ("no_wait", "boolean", "Return once the agent has the message"),
    ]] },
    Verb { name: "wait", summary: "Wait for the outcome of a turn", gives: "Turn", fields: &[ORDER, &[TURN]] },
    Verb { name: "resolve", summary: "Settle an escalated turn in one of three ways", gives: "Turn", fields: &[ORDER, &[
        TURN,
        ("resend", "boolean", "Send it again, with the same message id"),
        ("drop", "boolean", "Give up on it"),
        ("task", "string", "It did arrive, and this is its task"),
    ]] },
    Verb { name: "extend", summary: "Add to the budgets or the deadline", gives: "object", fields: &[ORDER, &[
        ("turns", "integer", "Turns to add, to the conversation's budget and to each task's"),
        ("deadline_ms", "integer", "Time to add to the deadline"),
    ]] },
    Verb { name: "cancel", summary: "Cancel one task", gives: "object", fields: &[ORDER, &[
        ("agent", "string!", "The agent that has the task"),
        ("task", "string!", "The task's id"),
    ]] },
    Verb { name: "end", summary: "End a conversation, and cancel its open tasks", gives: "Conversation", fields: &[ORDER, &[
        ("as", "string!", "done, abandoned or escalated"),
    ]] },
    Verb { name: "hold", summary: "Place a legal hold", gives: "object", fields: &[ORDER, &[
        ("release", "boolean", "Lift it instead"),
    ]] },
    Verb { name: "remote", summary: "Ask each agent how it sees its tasks now", gives: "object", fields: &[ORDER] },
    Verb { name: "recover", summary: "Wait until every unfinished turn is at rest", gives: "object", fields: &[&[BY]] },
    Verb { name: "erase", summary: "Make conversations unreadable for good", gives: "object", fields: &[&[
        ("conversation", "string", "The one with this id"),
        ("subject", "string", "Or all about this person"),
        ("ended_before", "time", "Or all that ended before this time"),
        ("yes", "boolean", "Really erase. Without it, only say what that would do"),
        BY,
    ]] },
];

const ID: Field = ("conversation", "string!", "The conversation's id");
const STATUS: Field = ("status", "string!", "open, done, abandoned, escalated or expired");
const USED: Field = ("turns_used", "integer!", "How much of the budget is spent");
const DEADLINE: Field = ("deadline", "time!", "When it expires");
const AGENT: Field = ("agent", "string!", "The agent's name");
const TASK: Field = ("task_id", "string?", "The A2A task, once it is known");
const QUESTION: Field = ("question", "string?", "What the agent asked");
const QUESTION_ID: Field = ("question_id", "integer?", "To give to `send` as `question`");
const NEXT: Field = ("next", "integer?", "If there are more, where they start");
const UNREADABLE: Field = ("unreadable", "Unreadable[]", "Conversations that are left out, since they cannot be read");
const REASON: Field = ("reason", "string!", "A stable word in snake case");
const MESSAGE: Field = ("message", "string!", "What happened, for people");

/// The main fields of each. Documents have more, and later releases may add others.
#[rustfmt::skip]
const SCHEMAS: &[(&str, &[Field])] = &[
    ("Turn", &[
        ID, TURN, AGENT, TASK, QUESTION, QUESTION_ID,
        ("message_id", "string!", "The A2A message id, which every attempt shares"),
        ("context_id", "string?", "The A2A context, once it is known"),
        ("state", "string!", "queued, working, input_required, auth_required, completed, failed, canceled, rejected, \
            replied, in_doubt or not_sent"),
        ("reply", "string?", "The text of the agent's direct or closing message"),
        ("artifacts", "object[]!", "Each with `id`, `name` and `parts`"),
        ("escalation", "object?", "`reason`, `turn` and `since`, if a person is needed"),
        ("blocked_by", "object", "From a command, if the turn is queued behind an escalated one: that escalation"),
        ("error", "string?", "Why it was not sent, or what the agent answered instead"),
    ]),
    ("Conversation", &[
        ID, STATUS, USED, DEADLINE,
        ("turns", "Turn[]!", "In order"),
        ("escalations", "object[]!", "Those that are open"),
        ("threads", "object!", "Each agent's `context_id` and `tasks`"),
        ("facts", "object", "By name, when it is read"),
    ]),
    ("Brief", &[
        ID, STATUS, USED, DEADLINE,
        ("agents", "string[]!", "Those that it has a thread with"),
        ("waiting", "integer!", "How many items it has in the inbox"),
        ("match", "object", "From `find`: the id's `kind`, `agent` and `turns`"),
    ]),
    ("Listing", &[("conversations", "Brief[]!", "The conversations"), NEXT, UNREADABLE]),
    ("Unreadable", &[("stream", "integer!", "The conversation's internal id"), REASON, MESSAGE]),
    ("Waiting", &[
        ID, TURN, AGENT, TASK, QUESTION, QUESTION_ID,
        ("reason", "string!", "An escalation's reason, `question` or `authorization`"),
        ("since", "time!", "When it began to wait"),
        ("actions", "object[]!", "The ways to settle it, each with `action` and `effect`"),
    ]),
    ("Inbox", &[("total", "integer!", "On all pages"), ("inbox", "Waiting[]!", "Oldest first"), NEXT, UNREADABLE]),
    ("Log", &[ID, ("records", "object[]!", "Each with `seq`, `position`, `time`, `inputs` and `events`"), NEXT]),
    ("Part", &[
        ("text", "string", "Text"),
        ("data", "any", "Or structured data"),
        ("raw", "string", "Or a file's bytes, in base64"),
        ("url", "string", "Or a file's address"),
        ("filename", "string", "The file's name"),
        ("mediaType", "string", "Its media type"),
    ]),
    ("ArtifactRef", &[AGENT, ("task", "string!", "The task that made it"), ("artifact", "string!", "Its id")]),
    ("Problem", &[
        ("status", "integer!", "The HTTP status"),
        REASON, MESSAGE,
        ("hint", "string?", "What to do next, for people"),
    ]),
    ("Failure", &[("refused", "Problem", "With status 409: a rule said no"), ("error", "Problem", "With any other")]),
];

pub(super) async fn document(Extension(visit): Extension<Visit>) -> Json<Value> {
    let mut paths = Map::new();
    for read in reads::ALL {
        let mut parameters = parameters("query", read.parameters);
        if read.path.contains("{id}") {
            parameters.extend(self::parameters("path", &[("id", "string!", ID.2)]));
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

    let schemas: Value = SCHEMAS.iter().map(|(name, fields)| (*name, object(fields))).collect();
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
    match (kind.strip_suffix("[]"), kind.strip_suffix('?'), kind) {
        (Some(item), ..) => json!({"type": "array", "items": schema(item)}),
        (_, Some(kind), _) => json!({"type": [kind, "null"]}),
        (.., "any") => json!({}),
        (.., "time") => json!({"type": "string", "format": "date-time"}),
        _ if kind.starts_with(char::is_uppercase) => json!({"$ref": format!("#/components/schemas/{kind}")}),
        _ => json!({ "type": kind }),
    }
}
