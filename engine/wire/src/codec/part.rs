//! Parts, which the model holds in the form of 1.0.

use std::borrow::Cow;

use base64::{Engine, engine::general_purpose::STANDARD};
use projections::Part;
use serde_json::{Value, json};

use super::{
    Dialect,
    json::{Object, take, take_object},
};

const CONTENT_FIELDS: [&str; 4] = ["text", "raw", "url", "data"];
const OTHER_FIELDS: [&str; 3] = ["metadata", "filename", "mediaType"];
/// The fields of a file in 1.0, and in 0.3: with tags, in protobuf, and in protobuf's snake case.
const FILE_FIELDS: [(&str, [&str; 3]); 4] = [
    ("raw", ["bytes", "fileWithBytes", "file_with_bytes"]),
    ("url", ["uri", "fileWithUri", "file_with_uri"]),
    ("mediaType", ["mimeType", "mimeType", "mime_type"]),
    ("filename", ["name", "name", "name"]),
];

/// The part without the fields that A2A does not define, since strict servers reject them.
pub(crate) fn without_unknown_fields(part: &Part) -> Part {
    if part.is_bare_text() {
        return part.clone();
    }
    let mut fields = with_known_content(part);
    fields.retain(|key, _| CONTENT_FIELDS.contains(&key.as_str()) || OTHER_FIELDS.contains(&key.as_str()));
    fields.into()
}

/// A kind of part that we do not know, passed on from another agent, becomes data.
fn with_known_content(part: &Part) -> Object {
    let fields = part.to_fields();
    if CONTENT_FIELDS.iter().any(|name| fields.contains_key(*name)) { fields } else { Part::data(fields).to_fields() }
}

pub(super) fn write_all(parts: &[Part], dialect: Dialect) -> Cow<'_, [Part]> {
    match dialect {
        Dialect::V1 => parts.into(),
        _ => parts.iter().map(|part| write_v03(part, dialect == Dialect::Tagged)).collect(),
    }
}

fn write_v03(part: &Part, tagged: bool) -> Part {
    let mut fields = with_known_content(part);
    let (kind, content) = if let Some(text) = fields.remove("text") {
        ("text", text)
    } else if let Some(data) = fields.remove("data") {
        // In 0.3 data must be an object.
        let data = if data.is_object() { data } else { json!({ "value": data }) };
        ("data", if tagged { data } else { json!({ "data": data }) })
    } else {
        // The Python SDK takes the bytes of this field for the file's base64.
        if let Some(Value::String(encoded)) = fields.get_mut("raw").filter(|_| !tagged) {
            *encoded = STANDARD.encode(&*encoded);
        }
        let file = FILE_FIELDS.iter().filter_map(|(v1, v03)| Some((v03[usize::from(!tagged)], fields.remove(*v1)?)));
        ("file", file.collect())
    };
    let mut written = Object::from_iter([(kind.to_owned(), content)]);
    if tagged {
        written.insert("kind".to_owned(), kind.into());
    }
    written.extend(fields.remove_entry("metadata"));
    written.into()
}

/// Reads a part in any dialect. What is not recognised stays as it came.
pub(super) fn read(value: Value) -> Part {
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
        fields.extend(FILE_FIELDS.into_iter().filter_map(|(v1, v03)| Some((v1.to_owned(), take(&mut file, &v03)?))));
        fields.extend(file.into_iter().filter(|(_, value)| !value.is_null()));
    }
    if let Some(media_type) = fields.remove("media_type") {
        fields.insert("mediaType".to_owned(), media_type);
    }
    fields.into()
}

/// The protobuf form of 0.3 wraps a part's data in one more object, and the Python SDK encodes a file's bytes twice in
/// it. This undoes both, throughout a document. It needs the dialect, since real content can look the same.
pub(crate) fn unwrap_proto(value: &mut Value, dialect: Dialect) {
    let Some(fields) = value.as_object_mut().filter(|_| dialect == Dialect::Proto) else { return };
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
            Value::Array(items) => items.iter_mut().for_each(|item| unwrap_proto(item, dialect)),
            value => unwrap_proto(value, dialect),
        }
    }
}
