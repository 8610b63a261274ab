//! Samples of the shapes in which frameworks stream their answers, their reasoning and their questions.

use serde_json::{Value, json};

fn says(parts: Value) -> Value {
    json!({ "messageId": "m", "role": "ROLE_AGENT", "parts": parts })
}

fn status(state: &str, parts: Value) -> Value {
    let status = json!({ "state": format!("TASK_STATE_{state}"), "message": says(parts) });
    let usage = json!({ "promptTokenCount": 11.0, "candidatesTokenCount": 7 });
    let metadata = json!({ "adk_usage_metadata": usage, "adk_event_id": "e", "adk_partial": "False" });
    json!({ "statusUpdate": { "taskId": "t", "status": status, "metadata": metadata } })
}

fn working(text: &str) -> Value {
    status("WORKING", json!([{ "text": text }]))
}

fn chunk(id: &str, name: &str, part: Value, append: bool) -> Value {
    let metadata = json!({ "usage": { "input_tokens": 3, "output_tokens": 4 } });
    let artifact = json!({ "artifactId": id, "name": name, "parts": [part], "metadata": metadata });
    json!({ "artifactUpdate": { "taskId": "t", "artifact": artifact, "append": append } })
}

/// These events after a task's first, then its change to `state`, and what reading it then shows.
fn stream(events: Vec<Value>, state: &str, closing: Value) -> String {
    let task =
        |state: &str| json!({ "id": "t", "contextId": "c", "status": { "state": format!("TASK_STATE_{state}") } });
    let events = [json!({ "task": task("WORKING") })].into_iter().chain(events).chain([status(state, closing)]);
    let mut read = task(state);
    let ours = json!({ "messageId": "message", "role": "ROLE_USER", "parts": [{ "text": "Hello" }] });
    read["history"] = json!([ours, says(json!([{ "text": "One moment." }])), says(json!([{ "text": "Pay?" }]))]);
    let events: String = events.map(|event| format!("data: {}\n\n", json!({ "result": event }))).collect();
    format!("\0{events}\0{}", json!({ "result": read }))
}

/// Inputs as the target `streams` takes them.
pub fn samples() -> Vec<Vec<u8>> {
    let tokens = ["Booked: ", "flight ", "LH1166 ", "à 18:40"];
    let text = |text: &str| json!({ "text": text });
    let thought = json!([{ "text": "Let me think.", "metadata": { "adk_thought": true } }]);
    let mut reasoning = says(json!([text("Let me think.")]));
    reasoning["metadata"] = json!({ "agno_content_category": "reasoning" });
    let messages = [reasoning].into_iter().chain(tokens.map(|token| says(json!([text(token)]))));
    let messages = Vec::from_iter(messages.map(|message| json!({ "message": message })));

    let call = |name: &str, args: Value| json!([{ "data": { "id": "1", "name": name, "args": args }, "metadata": { "adk_type": "function_call" } }]);
    let pay = json!({ "name": "pay", "args": { "amount": 129.0 } });
    let confirmation = json!({ "originalFunctionCall": pay, "toolConfirmation": { "hint": "Over 100" } });
    let interrupts = json!([{ "data": { "interrupts": [{ "interruptId": "7", "name": "pay", "reason": "Pay?" }] } }]);
    let interrupt = json!({ "data": { "id": "7", "value": { "question": "Pay?" } } });
    let file = json!({ "raw": "aGk=", "filename": "ticket.pdf", "mediaType": "application/pdf" });

    let completed = |events| stream(events, "COMPLETED", json!([]));
    let samples = [
        completed([status("WORKING", thought)].into_iter().chain(tokens.map(working)).collect()),
        completed((1..=4).map(|count| working(&tokens[..count].concat())).collect()),
        completed(tokens.map(|token| chunk(token, "response", text(token), false)).into()),
        completed(tokens.map(|token| chunk("a", "response", text(token), true)).into()),
        completed(vec![chunk("r", "reasoning", text("Hm."), false), chunk("f", "ticket", file, false)]),
        completed(messages.clone()),
        stream(Vec::new(), "COMPLETED", json!([text("Task completed successfully")])),
        stream(Vec::new(), "INPUT_REQUIRED", call("adk_request_confirmation", confirmation)),
        stream(Vec::new(), "INPUT_REQUIRED", call("ask_user", json!({ "question": "Which day?" }))),
        stream(Vec::new(), "INPUT_REQUIRED", interrupts),
        stream(vec![chunk("i", "Interrupt", interrupt, false)], "INPUT_REQUIRED", json!([])),
        stream(vec![working("Pay?")], "INPUT_REQUIRED", json!([])),
        messages.iter().fold("\0".to_owned(), |lines, message| format!("{lines}{message}\n")),
        format!("\0{}", json!(messages)),
    ];
    samples.map(String::into_bytes).into()
}
