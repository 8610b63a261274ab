//! An OTLP message, and its two encodings: protobuf and JSON.

use serde_json::{Value, json};

/// Fields, each with its protobuf number and its JSON name.
#[derive(Clone, Default)]
pub struct Message(Vec<(u8, &'static str, Field)>);

#[derive(Clone)]
pub enum Field {
    Text(String),
    /// A trace or span id, in hexadecimal.
    Id(String),
    /// An enum.
    Small(u8),
    Bool(bool),
    /// An `int64`.
    Integer(u64),
    /// A `fixed64` or an `sfixed64`.
    Fixed(u64),
    Double(f64),
    Message(Message),
    List(Vec<Field>),
}

impl Message {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn with(mut self, number: u8, name: &'static str, field: impl Into<Field>) -> Self {
        self.0.push((number, name, field.into()));
        self
    }

    pub fn to_json(&self) -> Value {
        self.0.iter().map(|(_, name, field)| (*name, field.to_json())).collect()
    }

    pub fn to_protobuf(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.0.iter().for_each(|(number, _, field)| field.write(*number, &mut out));
        out
    }
}

impl Field {
    pub fn list(items: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }

    fn to_json(&self) -> Value {
        match self {
            Self::Text(text) | Self::Id(text) => json!(text),
            Self::Small(number) => json!(number),
            Self::Bool(flag) => json!(flag),
            Self::Integer(number) | Self::Fixed(number) => json!(number.to_string()),
            Self::Double(number) => json!(number),
            Self::Message(message) => message.to_json(),
            Self::List(items) => items.iter().map(Self::to_json).collect(),
        }
    }

    fn write(&self, number: u8, out: &mut Vec<u8>) {
        let mut put = |wire_type: u64, value: Option<u64>, bytes: &[u8]| {
            [u64::from(number) << 3 | wire_type].into_iter().chain(value).for_each(|value| varint(value, out));
            out.extend(bytes);
        };
        if let Some(bytes) = self.fixed() {
            return put(1, None, &bytes);
        }
        let bytes = match self {
            Self::Small(value) => return put(0, Some((*value).into()), &[]),
            Self::Bool(value) => return put(0, Some((*value).into()), &[]),
            Self::Integer(value) => return put(0, Some(*value), &[]),
            Self::Text(text) => text.as_bytes().to_vec(),
            Self::Id(hex) => {
                (0..hex.len() / 2).filter_map(|at| u8::from_str_radix(hex.get(at * 2..at * 2 + 2)?, 16).ok()).collect()
            }
            Self::Message(message) => message.to_protobuf(),
            // Numbers are packed into one field, and anything else repeats its own.
            Self::List(items) if items.first().and_then(Self::fixed).is_none() => {
                return items.iter().for_each(|item| item.write(number, out));
            }
            Self::List(items) => items.iter().filter_map(Self::fixed).flatten().collect(),
            Self::Fixed(_) | Self::Double(_) => return,
        };
        put(2, Some(bytes.len() as u64), &bytes);
    }

    fn fixed(&self) -> Option<[u8; 8]> {
        match self {
            Self::Fixed(number) => Some(number.to_le_bytes()),
            Self::Double(number) => Some(number.to_le_bytes()),
            _ => None,
        }
    }
}

impl From<&str> for Field {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<Message> for Field {
    fn from(message: Message) -> Self {
        Self::Message(message)
    }
}

/// A list of `KeyValue`, each a text or an integer.
pub fn attributes<'a>(pairs: impl IntoIterator<Item = (&'a str, Field)>) -> Field {
    Field::list(pairs.into_iter().map(|(key, value)| {
        let (number, name) = if matches!(value, Field::Integer(_)) { (3, "intValue") } else { (1, "stringValue") };
        Message::new().with(1, "key", key).with(2, "value", Message::new().with(number, name, value))
    }))
}

fn varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_field_is_written_as_protobuf_specifies() {
        let written = |number, field: Field| Message::new().with(number, "", field).to_protobuf();
        assert_eq!(written(1, Field::Integer(300)), [0x08, 0xac, 0x02]);
        assert_eq!(written(2, "hi".into()), [0x12, 2, b'h', b'i']);
        assert_eq!(written(2, Field::Id("0aff".into())), [0x12, 2, 0x0a, 0xff]);
        assert_eq!(written(7, Field::Fixed(1)), [0x39, 1, 0, 0, 0, 0, 0, 0, 0]);
        assert_eq!(written(7, Field::list([Field::Double(1.0)])), [0x3a, 8, 0, 0, 0, 0, 0, 0, 0xf0, 0x3f]);
        let nested = Message::new().with(3, "", Field::Bool(true));
        assert_eq!(written(1, Field::list([nested.clone(), nested])), [0x0a, 2, 0x18, 1, 0x0a, 2, 0x18, 1]);
    }
}
