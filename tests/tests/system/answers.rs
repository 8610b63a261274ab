//! The whole answer, once, in whatever shape it comes.

use a2a_ledger::{
    Agent, Outcome, Part, Reason, TurnState,
    view::{Delivery, Usage},
};
use a2a_ledger_tests::{AGENT, CHAT, Expect, Judge, RawAgent, RawCall, RawReply, Sandbox};
use axum::response::IntoResponse;
use futures::{StreamExt, stream};
use serde_json::{Value, json};

const ANSWER: &str = "Booked: flight LH1166 arrives 18:40";
const TOKENS: [&str; 5] = ["Booked: ", "flight ", "LH1166 ", "arrives ", "18:40"];

pub fn says(text: &str) -> Value {
    json!({"role": "ROLE_AGENT", "parts": [{"text": text}]})
}

pub fn task(state: &str) -> Value {
    json!({"id": "t", "contextId": "c", "status": {"state": format!("TASK_STATE_{state}")}})
}

pub fn with(mut value: Value, pointer: [&str; 2], field: Value) -> Value {
    match pointer {
        [name, ""] => value[name] = field,
        [outer, name] => value[outer][name] = field,
    }
    value
}

pub fn status(state: &str, message: Option<Value>) -> Value {
    json!({"statusUpdate": {"taskId": "t", "status": {"state": format!("TASK_STATE_{state}"), "message": message}}})
}

pub fn chunk(id: &str, text: &str, append: bool) -> Value {
    let artifact = json!({"artifactId": id, "parts": [{"text": text}]});
    json!({"artifactUpdate": {"taskId": "t", "artifact": artifact, "append": append}})
}

pub fn is_get(call: &RawCall) -> bool {
    call.method == "GetTask" && call.params["id"] == "t"
}

/// An agent that streams these events after its task's first, and shows this task when it is read.
async fn streaming(events: Vec<Value>, read: Value) -> RawAgent {
    RawAgent::start(move |call| match call.message() {
        Some(_) => Some(RawReply::events([json!({"task": task("WORKING")})].into_iter().chain(events.clone()))),
        None => is_get(call).then(|| RawReply::result(read.clone())),
    })
    .await
}

async fn outcome_from(agent: &RawAgent) -> Outcome {
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(agent.url()).await;
    let outcome = chat.send(AGENT, "Book").must().await;
    assert_eq!(sandbox.stored(CHAT).view().turns, [outcome.turn().clone()]);
    assert_eq!(agent.sends().len(), 1);
    outcome
}

#[tokio::test]
async fn an_answer_that_only_the_stream_has_is_whole() {
    let working = |text: &str| status("WORKING", Some(says(text)));
    let reasoning = with(says("Let me think."), ["metadata", ""], json!({"agno_content_category": "reasoning"}));
    let shapes: [Vec<Value>; 7] = [
        TOKENS.map(working).into(),
        [working("Searching...")].into_iter().chain(TOKENS.map(working)).chain([working(ANSWER)]).collect(),
        (1..=5).map(|count| working(&TOKENS[..count].concat())).collect(),
        TOKENS.iter().map(|token| chunk(&format!("for {token}"), token, false)).collect(),
        TOKENS.iter().map(|token| chunk("a", token, true)).collect(),
        [reasoning].into_iter().chain(TOKENS.map(says)).map(|message| json!({"message": message})).collect(),
        vec![working("Looking for seats"), status("COMPLETED", Some(says(ANSWER)))],
    ];
    for mut events in shapes {
        events.push(status("COMPLETED", None));
        let outcome = outcome_from(&streaming(events.clone(), task("COMPLETED")).await).await;
        assert_eq!(outcome.is(TurnState::Completed).turn().text.as_deref(), Some(ANSWER), "{events:#?}");
    }
}

#[tokio::test]
async fn five_thousand_tokens_are_whole_however_often_one_repeats() {
    let tokens: Vec<_> = (0..5000).map(|number| [" no", " no", ",", " 1", "0", "0"][number % 6]).collect();
    let statuses = tokens.iter().map(|token| status("WORKING", Some(says(token))));
    let artifacts = tokens.iter().enumerate().map(|(index, token)| chunk(&index.to_string(), token, false));
    for mut events in [Vec::from_iter(statuses), Vec::from_iter(artifacts)] {
        events.push(status("COMPLETED", None));
        let outcome = outcome_from(&streaming(events, task("COMPLETED")).await).await;
        assert_eq!(outcome.turn().text, Some(tokens.concat()));
    }
}

#[tokio::test]
async fn an_answer_only_in_history_is_read_from_an_agent_that_caps_its_length() {
    let mut history = Vec::new();
    let agent = RawAgent::start(move |call| {
        let done = with(task("COMPLETED"), ["status", "message"], says("Task completed successfully"));
        if let Some(message) = call.message() {
            history = [says("An older answer"), message.clone()].into_iter().chain(TOKENS.map(says)).collect();
            return Some(RawReply::result(json!({"task": done})));
        }
        is_get(call).then(|| match call.params["historyLength"].as_u64() {
            Some(11..) => RawReply::error(-32602),
            Some(_) => RawReply::result(done),
            None => RawReply::result(with(done, ["history", ""], json!(history))),
        })
    });
    assert_eq!(outcome_from(&agent.await).await.turn().text.as_deref(), Some(ANSWER));
}

#[tokio::test]
async fn messages_with_no_task_are_one_reply_and_a_cut_one_is_no_success() {
    let messages = TOKENS.map(|token| json!({"message": says(token)}));
    let whole = messages.clone();
    let agent = RawAgent::start(move |call| call.message().map(|_| RawReply::events(whole.clone()))).await;
    assert_eq!(outcome_from(&agent).await.is(TurnState::Replied).turn().text.as_deref(), Some(ANSWER));

    let agent = RawAgent::start(move |call| {
        let body = format!("data: {}\n\ndata: {}\n\ndata: {{\"mess", messages[0], messages[1]);
        call.message().map(|_| RawReply(body.into_response()))
    });
    let cut = outcome_from(&agent.await).await.escalates(Reason::Incomplete);
    assert_eq!((cut.turn().state, cut.turn().text.as_deref()), (TurnState::Replied, Some("Booked: flight")));
}

#[tokio::test]
async fn a_stream_is_read_whatever_its_framing_label_or_encoding() {
    let events = [json!({"task": task("WORKING")}), chunk("a", ANSWER, false), status("COMPLETED", None)];
    let framed = |frame: fn(&Value) -> String| events.iter().map(frame).collect::<String>().into_bytes();
    let sse = framed(|event| format!("event: ping\ndata: keep-alive\n\ndata: {event}\n\n"));
    // One stored block of deflate in a zlib wrapper, which needs no compressor.
    let (a, b) =
        sse.iter().fold((1, 0), |(a, b), byte| ((a + u32::from(*byte)) % 65521, (b + a + u32::from(*byte)) % 65521));
    let length = u16::try_from(sse.len()).unwrap();
    let header = [[0x78, 0x01, 0x01].as_slice(), &length.to_le_bytes(), &(!length).to_le_bytes()].concat();
    let deflated = [header, sse.clone(), (b << 16 | a).to_be_bytes().into()].concat();
    for (media_type, encoding, body) in [
        ("application/x-ndjson", "identity", framed(|event| format!("{event}\n"))),
        ("text/event-stream", "identity", framed(|event| format!("{event:#}\r\n"))),
        ("application/json", "identity", json!(events).to_string().into_bytes()),
        ("application/json", "identity", sse.clone()),
        ("text/event-stream", "deflate", deflated),
    ] {
        let agent = RawAgent::start(move |call| {
            let headers = [("content-type", media_type), ("content-encoding", encoding)];
            call.message().map(|_| RawReply((headers, body.clone()).into_response()))
        });
        let outcome = outcome_from(&agent.await).await.is(TurnState::Completed);
        assert_eq!(outcome.turn().text.as_deref(), Some(ANSWER), "{media_type}, {encoding}");
    }
}

#[tokio::test]
async fn a_question_is_read_wherever_it_is() {
    let interrupt = json!({"artifactId": "i", "name": "Interrupt", "parts": [{"data": {"id": "7", "value": "Pay?"}}]});
    let waits = status("INPUT_REQUIRED", None);
    for (events, read) in [
        (vec![status("INPUT_REQUIRED", Some(says("Pay?")))], task("INPUT_REQUIRED")),
        (
            vec![json!({"artifactUpdate": {"taskId": "t", "artifact": interrupt}}), waits.clone()],
            task("INPUT_REQUIRED"),
        ),
        (vec![status("WORKING", Some(says("Pay?"))), waits.clone()], task("INPUT_REQUIRED")),
        (vec![waits.clone()], with(task("INPUT_REQUIRED"), ["history", ""], json!([says("One moment"), says("Pay?")]))),
    ] {
        let outcome = outcome_from(&streaming(events.clone(), read).await).await.is(TurnState::InputRequired);
        assert_eq!(outcome.turn().question.as_deref(), Some("Pay?"), "{events:?}");
    }
}

#[tokio::test]
async fn a_question_outlasts_a_read_that_lags() {
    let mut reads = ["WORKING", "WORKING"].into_iter();
    let agent = RawAgent::start(move |call| match call.message() {
        Some(_) => Some(RawReply::events([status("WORKING", None), status("INPUT_REQUIRED", Some(says("Pay?")))])),
        None => is_get(call).then(|| RawReply::result(task(reads.next().unwrap_or("INPUT_REQUIRED")))),
    });
    assert_eq!(outcome_from(&agent.await).await.turn().question.as_deref(), Some("Pay?"));
}

#[tokio::test]
async fn each_call_of_the_model_is_counted_in_each_turn() {
    let call = |id: &str| {
        let metadata = json!({"adk_usage_metadata": {"promptTokenCount": 11.0, "candidatesTokenCount": 7.0}});
        let message = with(says("Thinking..."), ["messageId", ""], id.into());
        with(status("WORKING", Some(message)), ["statusUpdate", "metadata"], metadata)
    };
    let mut turns = [("INPUT_REQUIRED", vec![call("1"), call("2")]), ("COMPLETED", vec![call("3")])].into_iter();
    let mut state = "";
    let agent = RawAgent::start(move |request| {
        let last_call = json!({"adk_usage_metadata": {"promptTokenCount": 11, "candidatesTokenCount": 7}});
        if request.message().is_none() {
            return is_get(request).then(|| RawReply::result(with(task(state), ["metadata", ""], last_call)));
        }
        let events;
        (state, events) = turns.next()?;
        Some(RawReply::stream(stream::iter(events).chain(stream::iter([status(state, Some(says("Pay?")))]))))
    });
    let agent = agent.await;
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(agent.url()).await;
    assert_eq!(chat.send(AGENT, "Book").must().await.turn().usage, Some(Usage::new(Some(22), Some(14))));
    assert_eq!(chat.send(AGENT, "Yes").must().await.turn().usage, Some(Usage::new(Some(11), Some(7))));
}

/// Gives the results of an agent that asks, and then answers only in a history that lacks the second message.
pub fn forgetful_shop() -> impl FnMut(&RawCall) -> Option<Value> {
    let mut first = None;
    move |call| {
        let message = call.message()?;
        let asks = with(task("INPUT_REQUIRED"), ["status", "message"], says("Which size?"));
        let (task, length) = if first.is_none() { (asks, 2) } else { (task("COMPLETED"), 3) };
        let history = [first.get_or_insert(message.clone()).clone(), says("Which size?"), says("Ordered")];
        Some(json!({"task": with(task, ["history", ""], json!(history[..length]))}))
    }
}

#[tokio::test]
async fn an_answer_that_the_history_leaves_out_is_only_possibly_delivered() {
    let mut shop = forgetful_shop();
    let agent = RawAgent::start(move |call| shop(call).map(RawReply::result)).await;
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(Agent::new(agent.url()).streaming(false)).await;
    chat.send(AGENT, "Order").must().await;

    let done = chat.send(AGENT, Part::text("Large")).must().await.is(TurnState::Completed);

    assert_eq!((done.turn().delivery, done.turn().text.as_deref()), (Some(Delivery::Possible), Some("Ordered")));
}
