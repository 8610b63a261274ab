//! Records as the rules decide them, for the tests of what reads records. The one agent is `flights`.

use projections::{ConversationState, Record, Timestamp, WithInputs};
use serde_json::{Value, json};

/// Writes records as the driver does: one for each group of inputs, at a time given in seconds.
pub fn recorded(steps: impl IntoIterator<Item = (u64, Vec<Value>)>) -> Vec<Record> {
    let mut state = ConversationState::default();
    let mut records = Vec::new();
    for ((seconds, inputs), seq) in steps.into_iter().zip(1..) {
        let mut record = Record::default();
        record.seq = seq;
        record.time = at(seconds);
        record.rules = rules::VERSION;
        for input in inputs {
            let input = serde_json::from_str(&input.to_string()).unwrap();
            let events = rules::decide(&mut state, &input, record.time).unwrap().events;
            assert!(!events.is_empty(), "{input:?} would not be recorded");
            record.inputs_mut().push(input);
            record.events.extend(events);
        }
        records.push(record);
    }
    records
}

pub fn at(seconds: u64) -> Timestamp {
    Timestamp::from_millis(seconds * 1000)
}

pub fn command(command: Value) -> Value {
    json!({"command": {"actor": "test", "command": command}})
}

pub fn open() -> Vec<Value> {
    let budget = json!({"turns": 10, "turns_per_task": 10});
    let release = json!({"on_request": ["flights"]});
    vec![
        command(json!({"open": {"id": "trip", "budget": budget, "lifetime": 3_600_000, "seed": "1", "trace": "2"}})),
        command(json!({"record": {"name": "city", "value": "Berlin", "release": release}})),
        command(json!({"record": {"name": "airport", "value": "BER", "release": release}})),
    ]
}

pub fn send(turn: u32, text: &str) -> Vec<Value> {
    let route = json!({"endpoint": "http://127.0.0.1:1", "protocol": "1.0", "binding": "jsonrpc", "card": ""});
    vec![
        command(json!({"send": {"target": {"thread": "flights"}, "parts": [{"text": text}]}})),
        json!({"ready": {"turn": turn, "route": route}}),
    ]
}

pub fn report(state: &str, text: &str) -> Value {
    let status = json!({"state": state, "message": {"parts": [{"text": text}]}});
    json!({"task": "t", "context": "c", "updates": [{"status": status}]})
}

pub fn replied(turn: u32, state: &str, text: &str) -> Vec<Value> {
    vec![json!({"replied": {"turn": turn, "reply": {"task": report(state, text)}}})]
}

pub fn searched(seconds: u64, finding: Value) -> (u64, Vec<Value>) {
    (seconds, vec![json!({"searched": {"turn": 1, "asked_at": at(seconds), "finding": finding}})])
}
