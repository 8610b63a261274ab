//! Records as they are stored, with a line for each event. They are drawn from JSON, so that they can be masked first.

use a2a_ledger::{
    record::{Direction, Record},
    view::Mask,
};
use serde_json::{Value, json};

use crate::output::{Line, Output, Text, accent, bold, dim, words};

/// A record, masked. `wire` adds the bytes sent and received.
pub fn record(record: &Record, wire: bool, mask: &Mask) -> Output {
    let mut json = json!(record);
    if let (Value::Object(fields), false) = (&mut json, wire) {
        fields.remove("wire");
    }
    mask.mask_view(&mut json);

    let each = |key: &str| json[key].as_array().into_iter().flatten();
    let mut text = Text::new();
    let inputs = words::list(each("inputs").map(cause));
    text.line(bold(format!("#{}", record.seq)) + dim(format!("  {}  ", record.time)) + bold(inputs));
    for reason in each("inputs").filter_map(|input| input["command"]["reason"].as_str()) {
        text.hanging(dim("  reason: "), reason);
    }
    text.lines(each("events").map(|stored| Line::from("  ") + event(stored)));
    for (evidence, masked) in record.wire.iter().zip(each("wire")) {
        let arrow = if evidence.direction == Direction::Sent { "  → " } else { "  ← " };
        let field = |name: &str| masked[name].as_str().unwrap_or_default();
        text.line(dim(arrow) + field("head")).block(dim("  │ "), field("body"));
    }
    Output::new(&json, text)
}

/// An event's name, then its fields.
pub fn event(event: &Value) -> Line {
    let (name, fields) = variant(event);
    let fields = fields.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    fields.fold(accent(name), |line, (key, value)| line + dim(format!(" {key}=")) + value)
}

/// An input in a word or a few: "heard", "send by alice".
pub fn cause(input: &Value) -> String {
    match variant(input) {
        ("command", order) => format!("{} by {}", variant(&order["command"]).0, order["actor"].as_str().unwrap_or("?")),
        (name, _) => name.to_owned(),
    }
}

/// The tag and the fields of a stored enum.
fn variant(value: &Value) -> (&str, &Value) {
    match value.as_object().and_then(|tagged| tagged.iter().next()) {
        Some((name, fields)) => (name, fields),
        None => (value.as_str().unwrap_or_default(), &Value::Null),
    }
}
