//! Reads results leniently. One reader takes every version and binding, since agents mix their spellings.

use std::collections::HashMap;

use projections::{
    Artifact, ContextId, Message, Part, Reply, TaskId, TaskReport, TaskState, TaskStatus, Timestamp, Update,
    gateway::Annotation,
    reading::{Omission, is_marked_as_reasoning},
};
use serde_json::{Value, json};

use super::{
    history::{self, About},
    json::{Object, count, into_object, list, take, take_list, take_object, take_text, text},
    names::{EventKind, STATES},
    part,
    usage::{UsageTally, usage_in},
};
use crate::{agent::Limits, model::TaskPage};

const MESSAGE_ID: &[&str] = &["messageId", "message_id"];
const CONTEXT_ID: &[&str] = &["contextId", "context_id"];
const TASK_ID: &[&str] = &["taskId", "task_id"];
/// Ids are indexed and repeated in every record, so an absurd one is taken for none.
const LONGEST_ID: usize = 4096;

/// Reads the results of one call or one stream, keeping count of tokens and of the size of each artifact.
#[derive(Default)]
pub(crate) struct ReplyReader {
    limits: Limits,
    about: About,
    tally: UsageTally,
    sizes: HashMap<String, usize>,
    /// The size of all the artifacts together.
    held: usize,
    overflowed: bool,
}

impl ReplyReader {
    pub fn new(limits: Limits, about: &About) -> Self {
        Self { limits, about: about.clone(), ..Self::default() }
    }

    /// Whether the artifacts have passed a limit, so that reading on is pointless.
    pub fn overflowed(&self) -> bool {
        self.overflowed || self.held > self.limits.reply
    }

    /// A task, a message or a stream event. None if it is none of these.
    pub fn reply(&mut self, result: Value) -> Option<Reply> {
        let (kind, mut object) = unwrap(into_object(result)?)?;
        let context = id(&mut object, CONTEXT_ID).map(ContextId::from);
        let mut history = None;
        let (task, update) = match kind {
            EventKind::Message => {
                let usage = usage_in(object.get("metadata"));
                let annotation = self.annotation(&Object::new(), Some(&object));
                return Some(Reply::Message { context, message: message(object), usage, cut: None, annotation });
            }
            EventKind::Task => {
                let task = id(&mut object, &["id"])?;
                let messages = take_list(&mut object, &["history"]);
                for message in messages.iter().filter(|message| history::is_of_task(message, &task)) {
                    self.tally.note_item(message_id(message).unwrap_or_default(), message.get("metadata"));
                }
                let snapshot = self.snapshot(object);
                let at_rest = snapshot.status().is_some_and(|status| status.state.is_at_rest());
                history = history::read(messages, &task, &self.about, at_rest);
                (task, snapshot)
            }
            EventKind::Status => {
                let mut status = self.status(&mut object);
                mark_reasoning(&object, status.message.iter_mut().flat_map(|message| &mut message.parts));
                let said = status.message.as_ref().and_then(|message| message.id.as_deref());
                self.tally.note_status(said, object.get("metadata"));
                (id(&mut object, TASK_ID)?, Update::Status(status))
            }
            EventKind::Artifact => (id(&mut object, TASK_ID)?, self.chunk(object)?),
        };
        Some(Reply::Task(TaskReport {
            usage: self.tally.of_task(),
            turn_usage: self.tally.of_turn(),
            history,
            ..TaskReport::new(task.into(), context, vec![update])
        }))
    }

    /// The whole of the task `expected`.
    pub fn task(&mut self, result: Value, expected: &TaskId) -> Option<TaskReport> {
        let Reply::Task(report) = self.reply(result)? else { return None };
        (report.task == *expected && matches!(report.updates[..], [Update::Snapshot { .. }])).then_some(report)
    }

    fn snapshot(&mut self, mut task: Object) -> Update {
        self.tally.note_task(task.get("metadata"));
        let artifacts = take_list(&mut task, &["artifacts"]).into_iter().filter_map(into_object).enumerate();
        let artifacts = artifacts.map(|(index, artifact)| self.artifact(artifact, index, false).0).collect();
        Update::Snapshot { status: self.status(&mut task), artifacts }
    }

    fn chunk(&mut self, mut event: Object) -> Option<Update> {
        let append = event.get("append").is_some_and(|flag| *flag == true || *flag == "true");
        // With no id, a chunk goes on with the last artifact or opens the next, as its place in the task would have it.
        let index = self.sizes.len().saturating_sub(append.into());
        let (mut artifact, kept) = self.artifact(take_object(&mut event, &["artifact"])?, index, append);
        mark_reasoning(&event, artifact.parts.iter_mut().filter(|_| kept));
        self.tally.note_item(&artifact.id, event.get("metadata"));
        Some(Update::Chunk { artifact, append: append && kept, annotation: self.annotation(&event, None) })
    }

    fn status(&mut self, holder: &mut Object) -> TaskStatus {
        let mut status = match take(holder, &["status"]) {
            Some(Value::Object(status)) => status,
            bare => Object::from_iter(bare.map(|state| ("state".to_owned(), state))),
        };
        let said = take(&mut status, &["message", "update"]);
        let annotation = self.annotation(holder, said.as_ref().and_then(Value::as_object));
        let said = said.and_then(|said| match said {
            Value::String(text) => Some(Message::new(None, vec![text.into()])),
            said => {
                self.tally.note_item(message_id(&said).unwrap_or_default(), said.get("metadata"));
                into_object(said).map(message)
            }
        });
        TaskStatus {
            state: state(status.get("state")),
            message: said,
            time: status.get("timestamp").and_then(time),
            annotation,
        }
    }

    /// What a task or an event has around its parts, and what its message has.
    fn annotation(&self, holder: &Object, message: Option<&Object>) -> Option<Box<Annotation>> {
        self.about.is_passed_on.then_some(())?;
        let metadata = |object: &Object| object.get("metadata").and_then(Value::as_object).cloned().unwrap_or_default();
        let of_message = |name: &str| message?.get(name);
        let uris = of_message("extensions").and_then(Value::as_array).into_iter().flatten();
        Some(Box::new(Annotation {
            metadata: metadata(holder),
            message_id: MESSAGE_ID
                .iter()
                .find_map(|name| of_message(name)?.as_str())
                .filter(|id| id.len() <= LONGEST_ID)
                .map(Into::into),
            message_metadata: message.map(metadata).unwrap_or_default(),
            extensions: uris.filter_map(Value::as_str).map(str::to_owned).collect(),
            last_chunk: ["lastChunk", "last_chunk"].iter().any(|name| holder.get(*name).is_some_and(|it| *it == true)),
        }))
    }

    /// Also says whether its parts were kept, as against replaced by a note that they are too large.
    fn artifact(&mut self, mut fields: Object, index: usize, append: bool) -> (Artifact, bool) {
        let name = take_text(&mut fields, &["name"]);
        let id = id(&mut fields, &["artifactId", "artifact_id", "id"]).or_else(|| name.clone());
        let parts = take_list(&mut fields, &["parts"]);
        let added: usize = parts.iter().map(weight).sum();
        let mut artifact =
            Artifact::new(id.unwrap_or_else(|| index.to_string()), parts.into_iter().map(part::read).collect());
        self.tally.note_item(&artifact.id, fields.get("metadata"));
        artifact.name = name;
        artifact.extra = fields;

        let before = self.sizes.get(&artifact.id).copied();
        let size = if append { before.unwrap_or(0) + added } else { added };
        self.held = self.held + size - before.unwrap_or(0) + before.map_or(artifact.id.len(), |_| 0);
        self.sizes.insert(artifact.id.clone(), size);
        let kept = size <= self.limits.artifact;
        if !kept {
            artifact.parts = vec![Omission { limit: self.limits.artifact as u64 }.part()];
            self.overflowed = true;
        }
        (artifact, kept)
    }
}

impl TaskPage {
    pub(crate) fn read(result: Value) -> Option<Self> {
        const TOKEN: [&str; 2] = ["nextPageToken", "next_page_token"];
        const TOTAL: [&str; 2] = ["totalSize", "total_size"];
        let is_known = |key: &String| [TOKEN, TOTAL, ["pageSize", "page_size"]].as_flattened().contains(&key.as_str());
        match result {
            Value::Array(tasks) => Some(Self { tasks, next_token: None, total: None }),
            // Protobuf writes an empty listing as `{}`.
            Value::Object(mut page) if page.contains_key("tasks") || page.keys().all(is_known) => Some(Self {
                tasks: take_list(&mut page, &["tasks"]),
                next_token: take_text(&mut page, &TOKEN),
                total: take(&mut page, &TOTAL).as_ref().and_then(count),
            }),
            _ => None,
        }
    }
}

/// 1.0 wraps a result in a field named for its kind, 0.3 tags it with `kind`, and some agents do neither.
fn unwrap(mut object: Object) -> Option<(EventKind, Object)> {
    let has =
        |object: &Object, names: &[&str]| names.iter().any(|name| object.get(*name).is_some_and(|v| !v.is_null()));
    let tag = object.get("kind").and_then(Value::as_str);
    let bare = match EventKind::ALL.into_iter().find(|kind| tag == Some(kind.tag())) {
        Some(tagged) => Some(tagged),
        _ if has(&object, &["artifact"]) => Some(EventKind::Artifact),
        _ if has(&object, &["status"]) && has(&object, TASK_ID) => Some(EventKind::Status),
        _ if has(&object, &["status"]) && has(&object, &["id"]) => Some(EventKind::Task),
        _ if has(&object, &["role"]) && has(&object, &["parts", "content"]) => Some(EventKind::Message),
        _ => None,
    };
    if let Some(kind) = bare {
        return Some((kind, object));
    }
    EventKind::ALL.into_iter().find_map(|kind| Some((kind, take_object(&mut object, kind.wrappers())?)))
}

fn id(object: &mut Object, spellings: &[&str]) -> Option<String> {
    take_text(object, spellings).filter(|id| id.len() <= LONGEST_ID)
}

pub(crate) fn message(mut fields: Object) -> Message {
    let parts = take_list(&mut fields, &["parts"]).into_iter().map(part::read);
    let parts = parts.chain(take_list(&mut fields, &["content"]).into_iter().map(part::read));
    let mut parts: Vec<_> = parts.collect();
    mark_reasoning(&fields, parts.iter_mut());
    Message::new(id(&mut fields, MESSAGE_ID).map(Into::into), parts)
}

/// Only the parts of a message or an event are kept, so its mark as reasoning is copied to each of them.
fn mark_reasoning<'a>(holder: &Object, parts: impl Iterator<Item = &'a mut Part>) {
    if !holder.get("metadata").is_some_and(is_marked_as_reasoning) {
        return;
    }
    for part in parts {
        let mut fields = part.to_fields();
        let mut metadata = take_object(&mut fields, &["metadata"]).unwrap_or_default();
        metadata.insert("thought".to_owned(), json!(true));
        fields.insert("metadata".to_owned(), metadata.into());
        *part = fields.into();
    }
}

pub(crate) fn message_id(message: &Value) -> Option<&str> {
    text(message, MESSAGE_ID)
}

/// A task, whether or not it is wrapped.
pub(crate) fn bare_task(result: &Value) -> &Value {
    result.get("task").unwrap_or(result)
}

/// The ids of the messages that a task shows.
pub(crate) fn message_ids(task: &Value) -> impl Iterator<Item = &str> {
    list(task, &["history"]).iter().chain(task.pointer("/status/message")).filter_map(message_id)
}

fn state(state: Option<&Value>) -> TaskState {
    let known = match state {
        Some(Value::String(name)) => {
            let name = name.to_ascii_uppercase().replace('-', "_");
            let name = name.strip_prefix("TASK_STATE_").unwrap_or(&name);
            let name = if name == "CANCELLED" { "CANCELED" } else { name };
            STATES.iter().find(|(_, known, _)| known.strip_prefix("TASK_STATE_") == Some(name))
        }
        number => number.and_then(|number| STATES.get(usize::try_from(number.as_u64()?).ok()?)),
    };
    known.map_or(TaskState::Unknown, |(state, ..)| *state)
}

/// A time with no offset is taken as UTC.
pub(crate) fn time(value: &Value) -> Option<Timestamp> {
    let text = value.as_str()?;
    text.parse().or_else(|_| format!("{text}Z").parse()).ok()
}

/// Roughly the size of a value as JSON.
fn weight(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 2,
        Value::Array(items) => 2 + items.iter().map(weight).sum::<usize>(),
        Value::Object(fields) => 2 + fields.iter().map(|(key, value)| key.len() + 3 + weight(value)).sum::<usize>(),
        _ => 8,
    }
}
