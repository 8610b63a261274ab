//! What messages and artifacts are made of.

use std::{fmt, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{MapAccess, Visitor},
};
use serde_json::{Map, Value};
use spelling::from_base64;

use crate::{AgentName, MessageId, TaskId, deferred::Deferred, is_default};

/// A piece of a message or artifact: text, JSON data, a file's bytes or a file's URL.
///
/// It is stored and printed in A2A 1.0 form, whichever protocol carried it. Fields that we do not know are kept.
/// A string converts into a text part. JSON goes through [`Part::data`].
///
/// A large part of a conversation that was read from a ledger stays there until its text, data or bytes are asked for,
/// which then blocks on the disk. If it was erased meanwhile or cannot be read, it has none, and is printed as the data
/// `{"unreadable": …}`.
#[derive(Clone, Debug)]
pub struct Part(pub(crate) Repr);

/// Bare text has its own form because a streamed artifact can hold very many such parts.
#[derive(Clone, Debug)]
pub(crate) enum Repr {
    Text(Arc<str>),
    Fields(Arc<Map<String, Value>>),
    Deferred(Arc<Deferred>),
}

impl PartialEq for Part {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Repr::Text(a), Repr::Text(b)) => a == b,
            (Repr::Fields(a), Repr::Fields(b)) => Arc::ptr_eq(a, b) || a == b,
            (Repr::Deferred(a), Repr::Deferred(b)) if Arc::ptr_eq(a, b) => true,
            (Repr::Deferred(deferred), _) => deferred.size == other.size() && deferred.whole() == other,
            (_, Repr::Deferred(_)) => other == self,
            _ => false,
        }
    }
}

impl Part {
    /// A text part.
    pub fn text(text: impl AsRef<str>) -> Self {
        Self(Repr::Text(text.as_ref().into()))
    }

    /// A part of structured data.
    pub fn data(data: impl Into<Value>) -> Self {
        Self::single("data", data.into())
    }

    /// The values in [`to_fields`](Self::to_fields), without copying them. Bare text has none.
    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.fields().into_iter().flat_map(Map::values)
    }

    /// A file, carried in the message.
    pub fn bytes(bytes: impl AsRef<[u8]>) -> Self {
        Self::single("raw", STANDARD.encode(bytes).into())
    }

    /// A file, by reference. The engine never fetches it.
    pub fn url(url: impl Into<String>) -> Self {
        Self::single("url", url.into().into())
    }

    /// Names the file.
    #[must_use]
    pub fn with_filename(self, name: impl Into<String>) -> Self {
        self.with("filename", name.into())
    }

    /// States the media type, such as `application/pdf`.
    #[must_use]
    pub fn with_media_type(self, media_type: impl Into<String>) -> Self {
        self.with("mediaType", media_type.into())
    }

    /// The text, if this is a text part.
    pub fn as_text(&self) -> Option<&str> {
        match &self.0 {
            Repr::Text(text) => Some(text),
            Repr::Fields(_) => self.field("text")?.as_str(),
            Repr::Deferred(deferred) => deferred.text(),
        }
    }

    /// The data, if this is a data part.
    pub fn as_data(&self) -> Option<&Value> {
        self.field("data")
    }

    /// The URL, if this is a file by reference.
    pub fn as_url(&self) -> Option<&str> {
        self.field("url")?.as_str()
    }

    /// The bytes, if this is a file carried in the message.
    pub fn to_bytes(&self) -> Option<Vec<u8>> {
        from_base64(self.field("raw")?.as_str()?)
    }

    /// The file's name, if it has one.
    pub fn filename(&self) -> Option<&str> {
        self.field("filename")?.as_str()
    }

    /// The media type, if it was stated.
    pub fn media_type(&self) -> Option<&str> {
        self.field("mediaType")?.as_str()
    }

    /// All of its fields, in A2A 1.0 form.
    pub fn to_fields(&self) -> Map<String, Value> {
        match &self.0 {
            Repr::Text(text) => Map::from_iter([("text".to_owned(), Value::from(&**text))]),
            Repr::Fields(fields) => Map::clone(fields),
            Repr::Deferred(deferred) => deferred.whole().to_fields(),
        }
    }

    /// The text parts among `parts`, one to a line.
    pub fn joined_text(parts: &[Self]) -> String {
        parts.iter().filter_map(Self::as_text).collect::<Vec<_>>().join("\n")
    }

    /// Whether it is text and nothing else: it has no metadata, file name or media type.
    pub fn is_bare_text(&self) -> bool {
        self.fields().is_none()
    }

    /// About how many bytes of content it has.
    pub fn size(&self) -> usize {
        match &self.0 {
            Repr::Text(text) => text.len(),
            Repr::Fields(fields) => fields.values().map(size_of_value).sum(),
            Repr::Deferred(deferred) => deferred.size,
        }
    }

    /// None for bare text.
    pub(crate) fn fields(&self) -> Option<&Map<String, Value>> {
        match &self.0 {
            Repr::Text(_) => None,
            Repr::Fields(fields) => Some(fields),
            Repr::Deferred(deferred) => deferred.whole().fields(),
        }
    }

    /// Unlike [`fields`](Self::fields), it fetches a deferred part only for the field that was left in the log.
    pub(crate) fn field(&self, name: &str) -> Option<&Value> {
        match &self.0 {
            Repr::Deferred(deferred) => deferred.field(name),
            _ => self.fields()?.get(name),
        }
    }

    fn single(name: &str, value: Value) -> Self {
        Map::from_iter([(name.to_owned(), value)]).into()
    }

    fn with(self, name: &str, value: String) -> Self {
        let mut fields = self.to_fields();
        fields.insert(name.to_owned(), value.into());
        fields.into()
    }
}

pub(crate) fn size_of_value(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(|item| 1 + size_of_value(item)).sum(),
        Value::Object(fields) => fields.iter().map(|(key, item)| key.len() + size_of_value(item)).sum(),
        _ => size_of::<f64>(),
    }
}

/// A part with these A2A fields, such as `text` and `metadata`. To send the map itself, use [`Part::data`].
impl From<Map<String, Value>> for Part {
    fn from(fields: Map<String, Value>) -> Self {
        match fields.get("text") {
            Some(Value::String(text)) if fields.len() == 1 => Self::text(text),
            _ => Self(Repr::Fields(Arc::new(fields))),
        }
    }
}

impl From<&str> for Part {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

impl From<String> for Part {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

impl From<&String> for Part {
    fn from(text: &String) -> Self {
        Self::text(text)
    }
}

impl Serialize for Part {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Repr::Fields(fields) => fields.serialize(serializer),
            Repr::Text(text) => serializer.collect_map([("text", text)]),
            Repr::Deferred(deferred) => deferred.whole().serialize(serializer),
        }
    }
}

#[cfg(feature = "schema")]
impl schemars::JsonSchema for Part {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Part".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "description": "A piece of a message or artifact, in A2A 1.0 form. It has one of `text`, `data`, `raw` and `url`.",
            "type": "object",
            "properties": {
                "text": {"type": "string", "description": "Text."},
                "data": {"description": "Structured data: any JSON."},
                "raw": {"type": "string", "description": "A file's bytes, in base64."},
                "url": {"type": "string", "description": "A file's address."},
                "filename": {"type": "string", "description": "The file's name."},
                "mediaType": {"type": "string", "description": "The media type of the content."},
                "metadata": {"type": "object", "additionalProperties": true, "description": "What its sender added."},
            },
            "additionalProperties": true,
        })
    }
}

impl<'de> Deserialize<'de> for Part {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(PartVisitor)
    }
}

/// Builds no map for bare text, which most parts are.
struct PartVisitor;

impl<'de> Visitor<'de> for PartVisitor {
    type Value = Part;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Part, A::Error> {
        let Some((name, value)) = map.next_entry::<String, Value>()? else { return Ok(Map::new().into()) };
        let mut next = map.next_entry()?;
        if let ("text", Value::String(text), None) = (&*name, &value, &next) {
            return Ok(Part::text(text));
        }
        let mut fields = Map::from_iter([(name, value)]);
        while let Some((name, value)) = next {
            fields.insert(name, value);
            next = map.next_entry()?;
        }
        Ok(fields.into())
    }
}

/// A result that a task produced.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Artifact {
    /// Unique in its task.
    pub id: String,
    /// For people, if the agent gave one.
    #[serde(default)]
    pub name: Option<String>,
    /// Its content.
    pub parts: Vec<Part>,
    /// Its other fields, such as `description` and `metadata`, as received.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub extra: Map<String, Value>,
}

impl Artifact {
    /// An artifact with no name.
    pub fn new(id: impl Into<String>, parts: Vec<Part>) -> Self {
        Self { id: id.into(), parts, ..Self::default() }
    }

    /// Its text parts, run together, as a streamed text is meant to be read.
    pub fn text(&self) -> String {
        self.parts.iter().filter_map(Part::as_text).collect()
    }

    /// Its first data part.
    pub fn data(&self) -> Option<&Value> {
        self.parts.iter().find_map(Part::as_data)
    }
}

/// Names an artifact within a conversation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ArtifactRef {
    /// The agent that made it.
    pub agent: AgentName,
    /// The task that it belongs to.
    pub task: TaskId,
    /// Its id in that task.
    pub artifact: String,
}

impl ArtifactRef {
    /// The artifact with this id, in this task of this agent.
    pub fn new(agent: impl Into<AgentName>, task: impl Into<TaskId>, artifact: impl Into<String>) -> Self {
        Self { agent: agent.into(), task: task.into(), artifact: artifact.into() }
    }
}

/// A message from an agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Message {
    /// The agent's id for it, if it gave one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub id: Option<MessageId>,
    /// Its content.
    pub parts: Vec<Part>,
}

impl Message {
    /// A message with this id and content.
    pub fn new(id: Option<MessageId>, parts: Vec<Part>) -> Self {
        Self { id, parts }
    }
}

/// Tokens that an agent says it used. A missing count is unknown, not zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Usage {
    /// Tokens read.
    pub input_tokens: Option<u64>,
    /// Tokens written.
    pub output_tokens: Option<u64>,
}

impl Usage {
    /// These counts of tokens read and written.
    pub fn new(input_tokens: Option<u64>, output_tokens: Option<u64>) -> Self {
        Self { input_tokens, output_tokens }
    }

    /// Input and output together, if either is known.
    pub fn total(self) -> Option<u64> {
        add_known(self.input_tokens, self.output_tokens)
    }

    /// Both added up. A count stays unknown only if neither has it.
    #[must_use]
    pub fn plus(self, more: Self) -> Self {
        Self {
            input_tokens: add_known(self.input_tokens, more.input_tokens),
            output_tokens: add_known(self.output_tokens, more.output_tokens),
        }
    }
}

fn add_known(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    a.into_iter().chain(b).reduce(u64::saturating_add)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_is_read_as_its_map_would_be() {
        for json in [
            "{}",
            r#"{"text":"a"}"#,
            r#"{"text":1}"#,
            r#"{"url":"a"}"#,
            r#"{"text":"a","text":"b"}"#,
            r#"{"text":"a","mediaType":"text/plain","metadata":{}}"#,
        ] {
            let fields: Map<String, Value> = serde_json::from_str(json).unwrap();
            assert_eq!(serde_json::from_str::<Part>(json).unwrap(), fields.into(), "{json}");
        }
    }
}
