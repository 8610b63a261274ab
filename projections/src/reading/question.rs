//! A question in whatever form it came, and the answers that a framework's request to run a tool needs.

use serde_json::{Map, Value, json};

use super::{
    marks::{metadata, tool_call},
    stitch::prose,
};
use crate::Part;

/// The tool that ADK calls to have another tool's call confirmed.
const CONFIRMATION: &str = "adk_request_confirmation";
/// Larger data is an attachment, which the inbox must not have to fetch.
const LARGEST_REQUEST: usize = 1 << 20;

/// A question as readable text. Tool calls are always spelled out, and other data where no text says what is asked.
pub fn question_text(parts: &[Part]) -> String {
    let prose = prose(parts);
    let has_prose = !prose.trim().is_empty();
    let described = parts.iter().filter_map(|part| match tool_call(part) {
        Some(call) => Some(describe_call(call)),
        None if has_prose => None,
        None => part.as_data().filter(|_| part.is_content()).map(describe_data),
    });
    has_prose.then_some(prose).into_iter().chain(described).collect::<Vec<_>>().join("\n")
}

/// Whether a question is put by a program, which takes the whole of the next message for its answer.
pub fn is_structured(parts: &[Part]) -> bool {
    Approval::of(parts).is_some() || (prose(parts).is_empty() && parts.iter().any(|part| part.as_data().is_some()))
}

fn describe_call(call: &Value) -> String {
    let spelled = |call: &Value| {
        let name = call["name"].as_str().unwrap_or("a tool");
        call.get("args").map_or_else(|| name.to_owned(), |args| format!("{name} {}", stable_json(args)))
    };
    if call["name"] != CONFIRMATION {
        return sole_question(&call["args"]).map_or_else(|| spelled(call), str::to_owned);
    }
    let request = format!("Approve {}?", spelled(&call["args"]["originalFunctionCall"]));
    // ADK's own hint only explains the protocol.
    match call["args"]["toolConfirmation"]["hint"].as_str() {
        Some(hint) if !hint.is_empty() && !hint.contains("FunctionResponse") => format!("{request} {hint}"),
        _ => request,
    }
}

fn describe_data(data: &Value) -> String {
    let asked = interrupt_value(data).unwrap_or(data);
    asked.as_str().or_else(|| sole_question(asked)).map_or_else(|| stable_json(asked), str::to_owned)
}

/// The text of `{"question": "…"}`, where there is nothing else to show.
fn sole_question(data: &Value) -> Option<&str> {
    let fields = data.as_object().filter(|fields| fields.len() == 1)?;
    ["question", "prompt", "message", "text"].iter().find_map(|name| fields.get(*name)?.as_str())
}

/// What a LangGraph interrupt asks.
fn interrupt_value(data: &Value) -> Option<&Value> {
    let is_interrupt = data.as_object()?.keys().all(|key| ["id", "value", "response_schema"].contains(&key.as_str()));
    data.get("id").and(data.get("value")).filter(|_| is_interrupt)
}

/// JSON that reads the same each time: protobuf shuffles keys, and writes 129 as 129.0.
fn stable_json(value: &Value) -> String {
    fn normalized(value: &Value) -> Value {
        match value {
            Value::Number(number) => {
                let whole = number.to_string().strip_suffix(".0").and_then(|whole| whole.parse::<i64>().ok());
                whole.map_or_else(|| value.clone(), Value::from)
            }
            Value::Array(items) => items.iter().map(normalized).collect(),
            Value::Object(fields) => {
                let mut fields: Map<_, _> =
                    fields.iter().map(|(key, inner)| (key.clone(), normalized(inner))).collect();
                fields.sort_keys();
                fields.into()
            }
            other => other.clone(),
        }
    }
    normalized(value).to_string()
}

/// A question that a yes or a no answers, in a form that its framework dictates.
#[derive(Clone, Debug, PartialEq)]
pub enum Approval<'a> {
    /// Calls that each want a `function_response` with the same id, as ADK's do.
    Calls(Vec<&'a Part>),
    /// The ids of interrupts that each want an `interruptResponse`, as Strands' do.
    Interrupts(Vec<&'a Value>),
    /// A graph that resumes with the text of the next message, as LangGraph's does.
    Resume,
}

impl<'a> Approval<'a> {
    /// The request in a question's parts, if there is one.
    pub fn of(parts: &'a [Part]) -> Option<Self> {
        let calls: Vec<_> = parts.iter().filter(|part| tool_call(part).is_some()).collect();
        let mut data = parts.iter().filter(|part| part.size() <= LARGEST_REQUEST).filter_map(Part::as_data);
        let interrupts = data.clone().filter_map(|data| data["interrupts"].as_array()).flatten();
        let interrupts: Vec<_> = interrupts.filter_map(|interrupt| interrupt.get("interruptId")).collect();
        match (calls.is_empty(), interrupts.is_empty()) {
            (false, _) => Some(Self::Calls(calls)),
            (_, false) => Some(Self::Interrupts(interrupts)),
            _ => data.any(|data| interrupt_value(data).is_some()).then_some(Self::Resume),
        }
    }

    /// Whether it asks for permission to run a tool, which text cannot give.
    pub fn wants_verdict(&self) -> bool {
        match self {
            Self::Calls(calls) => {
                calls.iter().filter_map(|call| call.as_data()).any(|call| call["name"] == CONFIRMATION)
            }
            Self::Interrupts(_) => true,
            Self::Resume => false,
        }
    }

    /// Whether it only puts a question in words, which may well not be one for a yes or a no.
    pub fn is_open_question(&self) -> bool {
        let only_asks = |call: &&Part| call.as_data().is_some_and(|call| sole_question(&call["args"]).is_some());
        matches!(self, Self::Calls(calls) if calls.iter().all(only_asks)) && !self.wants_verdict()
    }

    /// The message that grants or denies it.
    pub fn answer(&self, granted: bool) -> Vec<Part> {
        let word = if granted { "yes" } else { "no" };
        match self {
            Self::Calls(calls) => calls.iter().filter_map(|call| respond(call, granted)).collect(),
            Self::Interrupts(ids) => {
                let response = |id| Part::data(json!({ "interruptResponse": { "interruptId": id, "response": word } }));
                ids.iter().map(response).collect()
            }
            Self::Resume => vec![Part::text(word)],
        }
    }
}

/// The response is marked under the key that the call was, since that carries the framework's name.
fn respond(part: &Part, granted: bool) -> Option<Part> {
    let call = part.as_data()?;
    let (key, _) = metadata(part)?.as_object()?.iter().find(|(_, kind)| *kind == "function_call")?;
    let data = json!({ "id": call["id"], "name": call["name"], "response": { "confirmed": granted } });
    Some(
        Map::from_iter([("data".to_owned(), data), ("metadata".to_owned(), json!({ key: "function_response" }))])
            .into(),
    )
}
