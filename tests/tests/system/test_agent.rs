//! The test agent judges the engine, so here it is judged itself, over bare HTTP.

use a2a_ledger::{
    TaskState,
    testing::{Fault, Gate, Method, OnCancel, Steps, TestAgent, lisbon},
};
use a2a_ledger_tests::soon;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

/// The whole HTTP response. Under HTTP/1.0 its body is not chunked, and ends with the connection.
async fn post(agent: &TestAgent, method: &str, params: Value) -> String {
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string();
    let request = format!("POST /rpc HTTP/1.0\r\nA2A-Version: 1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    let mut socket = TcpStream::connect(agent.url().trim_start_matches("http://")).await.unwrap();
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut response = String::new();
    soon(socket.read_to_string(&mut response)).await.unwrap();
    response
}

async fn call(agent: &TestAgent, method: &str, params: Value) -> Value {
    serde_json::from_str(post(agent, method, params).await.split_once("\r\n\r\n").unwrap().1).unwrap()
}

fn message(id: &str, text: &str) -> Value {
    json!({"message": {"messageId": id, "role": "ROLE_USER", "parts": [{"text": text}]}})
}

#[tokio::test]
async fn it_asks_completes_and_then_takes_no_more_for_that_task() {
    let agent = TestAgent::scripted(lisbon::flights()).start().await.unwrap();
    let asked = &call(&agent, "SendMessage", message("m1", "To Lisbon")).await["result"]["task"];
    assert_eq!(asked["status"]["state"], "TASK_STATE_INPUT_REQUIRED");

    let mut answer = message("m2", "Berlin");
    answer["message"]["taskId"] = asked["id"].clone();
    let done = &call(&agent, "SendMessage", answer.clone()).await["result"]["task"];
    assert_eq!(done["status"]["state"], "TASK_STATE_COMPLETED");
    assert_eq!(done["artifacts"][0]["parts"][1]["data"]["from"], "Berlin");

    assert_eq!(call(&agent, "SendMessage", answer).await["error"]["code"], -32004);
    assert_eq!(agent.journal().ran.len(), 2);
    agent.forget();
    assert_eq!(call(&agent, "GetTask", json!({"id": asked["id"]})).await["error"]["code"], -32001);
}

#[tokio::test]
async fn a_repeated_message_runs_twice_unless_it_deduplicates() {
    for (agent, runs) in [(TestAgent::echo(), 2), (TestAgent::echo().deduplicate(), 1)] {
        let agent = agent.start().await.unwrap();
        call(&agent, "SendMessage", message("m1", "hello")).await;
        call(&agent, "SendMessage", message("m1", "hello")).await;
        assert_eq!(agent.journal().ran.len(), runs);
        assert_eq!(agent.journal().ran_each_once(), runs == 1);
    }
}

#[tokio::test]
async fn a_fault_strikes_before_or_after_the_message_runs() {
    let agent = TestAgent::echo().start().await.unwrap();
    agent.inject(Method::Send, Fault::status(503));
    agent.inject(Method::Send, Fault::disconnect().after_running());

    assert!(post(&agent, "SendMessage", message("m1", "refused")).await.starts_with("HTTP/1.0 503"));
    assert_eq!(post(&agent, "SendMessage", message("m2", "lost")).await, "");
    let journal = agent.journal();
    assert_eq!((journal.count(Method::Send), journal.ran.len()), (2, 1));
    let listed = call(&agent, "ListTasks", json!({})).await;
    assert_eq!(listed["result"]["tasks"][0]["history"][0]["messageId"], "m2");
}

#[tokio::test]
async fn a_stream_gives_the_task_then_each_chunk_then_the_end() {
    let script = |_: &_| Steps::new().chunk("poem", "one").chunk("poem", "two").complete();
    let agent = TestAgent::scripted(script).streaming(true).start().await.unwrap();
    let response = post(&agent, "SendStreamingMessage", message("m1", "a poem")).await;
    let frames = response.lines().filter_map(|line| line.strip_prefix("data: "));
    let events: Vec<_> = frames.map(|frame| serde_json::from_str::<Value>(frame).unwrap()["result"].take()).collect();

    assert_eq!(events.len(), 4);
    assert_eq!(events[0]["task"]["status"]["state"], "TASK_STATE_WORKING");
    assert_eq!([&events[1]["artifactUpdate"]["append"], &events[2]["artifactUpdate"]["append"]], [false, true]);
    assert_eq!(events[3]["statusUpdate"]["status"]["state"], "TASK_STATE_COMPLETED");
}

#[tokio::test]
async fn a_cancel_is_honoured_refused_or_ignored() {
    for (on_cancel, error, state) in [
        (OnCancel::Honour, Value::Null, TaskState::Canceled),
        (OnCancel::Refuse, json!(-32002), TaskState::Working),
        (OnCancel::Ignore, Value::Null, TaskState::Working),
    ] {
        let script = |_: &_| Steps::new().wait(&Gate::new()).complete();
        let agent = TestAgent::scripted(script).on_cancel(on_cancel).start().await.unwrap();
        let mut request = message("m1", "work");
        request["configuration"] = json!({"returnImmediately": true});
        let id = call(&agent, "SendMessage", request).await["result"]["task"]["id"].take();

        assert_eq!(call(&agent, "CancelTask", json!({"id": id})).await["error"]["code"], error);
        assert_eq!(agent.journal().tasks[id.as_str().unwrap()], state);
    }
}

#[tokio::test]
async fn a_listing_comes_in_pages_newest_first() {
    let agent = TestAgent::echo().page_size(2).start().await.unwrap();
    for id in ["m1", "m2", "m3"] {
        call(&agent, "SendMessage", message(id, "hello")).await;
    }
    let first = call(&agent, "ListTasks", json!({})).await["result"].take();
    let second = call(&agent, "ListTasks", json!({"pageToken": first["nextPageToken"]})).await["result"].take();

    let tasks = [&first, &second].into_iter().flat_map(|page| page["tasks"].as_array().unwrap());
    assert_eq!(tasks.map(|task| &task["history"][0]["messageId"]).collect::<Vec<_>>(), ["m3", "m2", "m1"]);
    assert_eq!(second["nextPageToken"], "");
}
