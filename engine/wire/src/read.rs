//! Reads results leniently. One reader takes every version and binding, since agents mix their spellings.

use std::collections::HashMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use projections::{
    Artifact, ContextId, Message, Part, Reply, TaskId, TaskReport, TaskState, TaskStatus, Timestamp, Update,
    reading::{Omission, is_marked_as_reasoning},
};
use serde_json::{Value, json};

use super::{
    About, history,
    json::{Object, into_object, list, take, take_list, take_object, take_text, text},
    usage::{Tally, usage_in},
};
use crate::agent::Limits;

const MESSAGE_ID: &[&str] = &["messageId", "message_id"];
const CONTEXT_ID: &[&str] = &["contextId", "context_id"];
const TASK_ID: &[&str] = &["taskId", "task_id"];
/// Ids are indexed and repeated in every record, so an absurd one is taken for none.
const LONGEST_ID: usize = 4096;

/// Reads the results of one call or one stream, keeping count of tokens and of the size of each artifact.
pub(super) struct Reader {
    limits: Limits,
    about: About,
    tally: Tally,
    sizes: HashMap<String, usize>,
    /// The size of all the artifacts together.
    held: usize,
    overflowed: bool,
}

enum Shape {
    Task,
    Message,
    Status,
    Chunk,
}

impl Reader {
    pub fn new(limits: Limits, about: &About) -> Self {
        Self {
            limits,
            about: about.clone(),
            tally: Tally::default(),
            sizes: HashMap::new(),
            held: 0,
            overflowed: false,
        }
    }

    /// Whether the artifacts have passed a limit, so that reading on is pointless.
    pub fn overflowed(&self) -> bool {
        self.overflowed || self.held > self.limits.reply
    }

    /// A task, a message or a stream event. None if it is none of these.
    pub fn reply(&mut self, result: Value) -> Option<Reply> {
        let (shape, mut object) = unwrap(into_object(result)?)?;
        let context = id(&mut object, CONTEXT_ID).map(ContextId::from);
        let mut history = None;
        let (task, update) = match shape {
            Shape::Message => {
                let usage = usage_in(object.get("metadata"));
                return Some(Reply::Message { context, message: message(object), usage, cut: None });
            }
            Shape::Task => {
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
            Shape::Status => {
                let mut status = self.status(&mut object);
                mark_reasoning(&object, status.message.iter_mut().flat_map(|message| &mut message.parts));
                let said = status.message.as_ref().and_then(|message| message.id.as_deref());
                self.tally.note_status(said, object.get("metadata"));
                (id(&mut object, TASK_ID)?, Update::Status(status))
            }
            Shape::Chunk => (id(&mut object, TASK_ID)?, self.chunk(object)?),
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
        match self.reply(result)? {
            Reply::Task(report)
                if report.task == *expected && matches!(report.updates[..], [Update::Snapshot { .. }]) =>
            {
                Some(report)
            }
            _ => None,
        }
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
        Some(Update::Chunk { artifact, append: append && kept })
    }

    fn status(&mut self, holder: &mut Object) -> TaskStatus {
        let mut status = match take(holder, &["status"]) {
            Some(Value::Object(status)) => status,
            bare => Object::from_iter(bare.map(|state| ("state".to_owned(), state))),
        };
        let said = take(&mut status, &["message", "update"]).and_then(|said| match said {
            Value::String(text) => Some(Message::new(None, vec![text.into()])),
            said => {
                self.tally.note_item(message_id(&said).unwrap_or_default(), said.get("metadata"));
                into_object(said).map(message)
            }
        });
        TaskStatus { state: state(status.get("state")), message: said, time: status.get("timestamp").and_then(time) }
    }

    /// Also says whether its parts were kept, as against replaced by a note that they are too large.
    fn artifact(&mut self, mut fields: Object, index: usize, append: bool) -> (Artifact, bool) {
        let name = take_text(&mut fields, &["name"]);
        let id = id(&mut fields, &["artifactId", "artifact_id", "id"]).or_else(|| name.clone());
        let parts = take_list(&mut fields, &["parts"]);
        let added: usize = parts.iter().map(weight).sum();
        let mut artifact =
            Artifact::new(id.unwrap_or_else(|| index.to_string()), parts.into_iter().map(part).collect());
        self.tally.note_item(&artifact.id, fields.get("metadata"));
        (artifact.name, artifact.extra) = (name, fields);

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

/// 1.0 wraps a result in a field named for its kind, 0.3 tags it with `kind`, and some agents do neither.
fn unwrap(mut object: Object) -> Option<(Shape, Object)> {
    let has =
        |object: &Object, names: &[&str]| names.iter().any(|name| object.get(*name).is_some_and(|v| !v.is_null()));
    let bare = match object.get("kind").and_then(Value::as_str) {
        Some("task") => Some(Shape::Task),
        Some("message") => Some(Shape::Message),
        Some("status-update") => Some(Shape::Status),
        Some("artifact-update") => Some(Shape::Chunk),
        _ if has(&object, &["artifact"]) => Some(Shape::Chunk),
        _ if has(&object, &["status"]) && has(&object, TASK_ID) => Some(Shape::Status),
        _ if has(&object, &["status"]) && has(&object, &["id"]) => Some(Shape::Task),
        _ if has(&object, &["role"]) && has(&object, &["parts", "content"]) => Some(Shape::Message),
        _ => None,
    };
    if let Some(shape) = bare {
        return Some((shape, object));
    }
    let wrappers: [(Shape, &[&str]); 4] = [
        (Shape::Task, &["task"]),
        (Shape::Status, &["statusUpdate", "status_update", "taskStatusUpdate"]),
        (Shape::Chunk, &["artifactUpdate", "artifact_update", "taskArtifactUpdate"]),
        (Shape::Message, &["message", "msg"]),
    ];
    wrappers.into_iter().find_map(|(shape, names)| Some((shape, take_object(&mut object, names)?)))
}

fn id(object: &mut Object, spellings: &[&str]) -> Option<String> {
    take_text(object, spellings).filter(|id| id.len() <= LONGEST_ID)
}

pub(super) fn message(mut fields: Object) -> Message {
    let parts = take_list(&mut fields, &["parts"]).into_iter().map(part);
    let parts = parts.chain(take_list(&mut fields, &["content"]).into_iter().map(part));
    let mut parts: Vec<_> = parts.collect();
    mark_reasoning(&fields, parts.iter_mut());
    Message::new(id(&mut fields, MESSAGE_ID).map(Into::into), parts)
}

/// Of a message or an event only the parts are kept, so its mark moves to them.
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

pub(super) fn message_id(message: &Value) -> Option<&str> {
    text(message, MESSAGE_ID)
}

/// A task, whether or not it is wrapped.
pub(super) fn bare_task(result: &Value) -> &Value {
    result.get("task").unwrap_or(result)
}

/// The ids of the messages that a task shows.
pub(super) fn message_ids(task: &Value) -> impl Iterator<Item = &str> {
    list(task, &["history"]).iter().chain(task.pointer("/status/message")).filter_map(message_id)
}

/// Puts a part into 1.0 form. What is not recognised stays as it came.
fn part(value: Value) -> Part {
    let mut fields = match value {
        Value::Object(fields) => fields,
        Value::String(text) => return text.into(),
        other => return Part::data(other),
    };
    let tag = ["kind", "type"].into_iter().find(|tag| {
        fields.get(*tag).and_then(Value::as_str).is_some_and(|kind| ["text", "data", "file"].contains(&kind))
    });
    if let Some(tag) = tag {
        fields.remove(tag);
    }
    if fields.len() > 1 {
        // Some SDKs write out every field that a part does not have.
        let has_other_content =
            ["text", "raw", "url", "file"].iter().any(|key| fields.get(*key).is_some_and(|v| !v.is_null()));
        fields.retain(|key, value| !value.is_null() || (key == "data" && !has_other_content));
    }
    if fields.get("file").is_some_and(Value::is_object) {
        let mut file = take_object(&mut fields, &["file"]).unwrap_or_default();
        let renamed: [(&str, &[&str]); 4] = [
            ("raw", &["bytes", "fileWithBytes", "file_with_bytes"]),
            ("url", &["uri", "fileWithUri", "file_with_uri"]),
            ("mediaType", &["mimeType", "mime_type"]),
            ("filename", &["name"]),
        ];
        fields
            .extend(renamed.into_iter().filter_map(|(ours, theirs)| Some((ours.to_owned(), take(&mut file, theirs)?))));
        fields.extend(file.into_iter().filter(|(_, value)| !value.is_null()));
    }
    if let Some(media_type) = fields.remove("media_type") {
        fields.insert("mediaType".to_owned(), media_type);
    }
    fields.into()
}

/// The protobuf form of 0.3 wraps a part's data in one more object, and the Python SDK encodes a file's bytes twice in
/// it. Only the route can tell that from real content.
pub(super) fn unwrap_proto_parts(value: &mut Value) {
    let Some(fields) = value.as_object_mut() else { return };
    for (key, value) in fields.iter_mut().filter(|(key, _)| *key != "metadata") {
        match value {
            Value::Array(parts) if key == "parts" || key == "content" => {
                for part in parts.iter_mut().filter(|part| part.get("kind").is_none()) {
                    if let Some(inner) = part.pointer_mut("/data/data").map(Value::take) {
                        part["data"] = inner;
                    }
                    if let Some(Value::String(bytes)) = part.pointer_mut("/file/fileWithBytes")
                        && let Some(inner) = STANDARD.decode(&*bytes).ok().filter(|it| STANDARD.decode(it).is_ok())
                    {
                        *bytes = String::from_utf8_lossy(&inner).into_owned();
                    }
                }
            }
            Value::Array(items) => items.iter_mut().for_each(unwrap_proto_parts),
            value => unwrap_proto_parts(value),
        }
    }
}

fn state(state: Option<&Value>) -> TaskState {
    const BY_NUMBER: [&str; 9] =
        ["", "submitted", "working", "completed", "failed", "canceled", "input_required", "rejected", "auth_required"];
    let name = match state {
        Some(Value::String(name)) => name.to_ascii_lowercase().replace('-', "_"),
        Some(number) => {
            number.as_u64().and_then(|n| BY_NUMBER.get(usize::try_from(n).ok()?)).map_or("", |n| n).to_owned()
        }
        None => String::new(),
    };
    match name.strip_prefix("task_state_").unwrap_or(&name) {
        "submitted" | "working" => TaskState::Working,
        "input_required" => TaskState::InputRequired,
        "auth_required" => TaskState::AuthRequired,
        "completed" => TaskState::Completed,
        "failed" => TaskState::Failed,
        "canceled" | "cancelled" => TaskState::Canceled,
        "rejected" => TaskState::Rejected,
        _ => TaskState::Unknown,
    }
}

/// A time with no offset is taken as UTC.
pub(super) fn time(value: &Value) -> Option<Timestamp> {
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
