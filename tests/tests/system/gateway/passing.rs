//! To its caller, the gateway is the agent.

use std::time::Duration;

use a2a_ledger::testing::{Gate, Steps, TestAgent};
use a2a_ledger_tests::{AGENT, RawAgent, RawReply, Sandbox};
use serde_json::{Value, json};

use super::{Served, asker};
use crate::host::{in_task, message, result, said, state};

#[tokio::test]
async fn a_question_and_its_answer_keep_the_agents_ids_in_either_version() {
    let sandbox = Sandbox::new();
    let agent = asker().await;
    let served = Served::start(&sandbox, agent.url()).await;
    let ana = served.caller("ana");
    let task = ana.send("m1", "To Lisbon", json!({})).await;
    assert_eq!((state(&task), said(&task)), ("INPUT_REQUIRED", "From where?"));
    assert!(agent.journal().tasks.contains_key(task["id"].as_str().unwrap()));

    let parts = json!([{"kind": "text", "text": "Berlin"}]);
    let answer = json!({"kind": "message", "messageId": "m2", "role": "user", "taskId": task["id"], "parts": parts});
    let done = ana.without("A2A-Version").call("message/send", json!({"message": answer})).await;
    assert_eq!((&done["kind"], &done["status"]["state"]), (&json!("task"), &json!("completed")));
    assert_eq!((&done["id"], &done["contextId"]), (&task["id"], &task["contextId"]));
    assert_eq!(result(&done), "From Berlin");

    let path = format!("GET /v1/tasks/{}", task["id"].as_str().unwrap());
    let read = ana.without("A2A-Version").http(&path, "").await.json().await;
    let history = read["history"].as_array().unwrap().iter().map(|it| it["content"][0]["text"].as_str().unwrap());
    assert_eq!(Vec::from_iter(history), ["To Lisbon", "From where?", "Berlin"]);
    assert_eq!(read["history"][2]["messageId"], "m2");
    assert_eq!(served.shown(&task)["turns"][1]["gateway"]["caller"], "ana");
}

#[tokio::test]
async fn metadata_extensions_and_chunks_pass_both_ways() {
    let sandbox = Sandbox::new();
    let ids = |mut fields: Value| {
        (fields["taskId"], fields["contextId"]) = ("t1".into(), "chosen".into());
        fields
    };
    let closing = json!({
        "messageId": "theirs", "role": "ROLE_AGENT", "parts": [{"text": "Done", "metadata": {"p": 1}}],
        "metadata": {"m": 2}, "extensions": ["urn:x"],
    });
    let events = [
        json!({"task": {"id": "t1", "contextId": "chosen", "status": {"state": "TASK_STATE_WORKING"}, "metadata": {"t": 3}}}),
        json!({"artifactUpdate": ids(json!({
            "artifact": {"artifactId": "a", "name": "plan", "parts": [{"data": {"x": 1}}], "metadata": {"a": 4}},
            "lastChunk": true, "metadata": {"c": 5},
        }))}),
        json!({"statusUpdate": ids(json!({
            "status": {"state": "TASK_STATE_COMPLETED", "message": closing}, "metadata": {"s": 6},
        }))}),
    ];
    let sent = events.clone();
    let agent = RawAgent::start(move |call| call.message().map(|_| RawReply::events(sent.clone()))).await;
    let served = Served::start(&sandbox, agent.url()).await;

    let fields =
        json!({"contextId": "chosen", "referenceTaskIds": ["old"], "metadata": {"k": "v"}, "extensions": ["urn:x"]});
    let mut params = message("m1", "Plan", fields);
    params["metadata"] = json!({"trace": 7});
    params["configuration"] = json!({"acceptedOutputModes": ["image/png"]});
    let ana = served.caller("ana");
    let mut stream = ana.with("A2A-Extensions: urn:y").open("SendStreamingMessage", params.clone()).await;
    let mut seen = Vec::new();
    while let Some(event) = stream.event().await {
        seen.push(event);
    }

    let call = agent.sends().remove(0);
    for field in ["parts", "contextId", "referenceTaskIds", "metadata"] {
        assert_eq!(call.params["message"][field], params["message"][field], "{field}");
    }
    assert_eq!(call.params["metadata"], params["metadata"]);
    assert_eq!(call.params["configuration"]["acceptedOutputModes"], json!(["image/png"]));
    assert!(call.headers["a2a-extensions"].to_str().unwrap().contains("urn:y"));
    assert!(call.headers.get("authorization").is_none());

    let [.., chunk, last] = &seen[..] else { panic!("{seen:?}") };
    for field in ["artifact", "lastChunk", "metadata", "taskId", "contextId"] {
        assert_eq!(chunk["artifactUpdate"][field], events[1]["artifactUpdate"][field], "{field}");
    }
    assert_eq!(last["statusUpdate"]["status"]["message"], ids(closing));
    assert_eq!(last["statusUpdate"]["metadata"], json!({"s": 6}));
    assert_eq!(ana.get(&json!({"id": "t1"})).await["metadata"], json!({"t": 3, "s": 6}));
}

#[tokio::test]
async fn a_chunk_is_streamed_before_the_next_is_made_and_a_subscriber_gets_the_rest() {
    let sandbox = Sandbox::new();
    let gate = Gate::new();
    let steps = Steps::new().chunk("text", "a").wait(&gate).progress("Nearly").chunk("text", "b").complete();
    let agent = TestAgent::scripted(move |_| steps.clone()).streaming(true).start().await.unwrap();
    let served = Served::start(&sandbox, agent.url()).await;
    let ana = served.caller("ana");
    let mut sender = ana.open("SendStreamingMessage", message("m1", "Write", json!({}))).await;
    let task = sender.event().await.unwrap()["task"].take();
    while sender.event().await.unwrap().get("artifactUpdate").is_none() {}

    let mut subscriber = ana.open("SubscribeToTask", json!({"id": task["id"]})).await;
    assert_eq!(result(&subscriber.event().await.unwrap()["task"]), "a");
    gate.open();
    for stream in [sender, subscriber] {
        let outline = stream.outline().await;
        let chunks = outline.iter().filter(|it| !it.starts_with("statusUpdate")).map(|it| it.replace(" last", ""));
        assert_eq!(Vec::from_iter(chunks), [r#"append [{"text":"b"}]"#]);
        assert_eq!(outline.last().unwrap(), "statusUpdate COMPLETED");
    }
    assert_eq!(ana.error("SubscribeToTask", json!({"id": task["id"]})).await, -32004);
}

#[tokio::test]
async fn a_callers_contexts_and_tasks_stay_apart_in_one_conversation() {
    let sandbox = Sandbox::new();
    let agent = asker().await;
    let served = Served::start(&sandbox, agent.url()).await;
    let ana = served.caller("ana").with("baggage: a=b, a2a-ledger-conversation=trip%207;p");
    let first = ana.send("m1", "Outbound", json!({})).await;
    let beside = ana.send("m2", "Inbound", json!({"contextId": first["contextId"]})).await;
    let apart = ana.send("m3", "Hotel", json!({})).await;
    assert_eq!(beside["contextId"], first["contextId"]);
    assert!(beside["id"] != first["id"] && apart["contextId"] != first["contextId"]);

    // With no header, the task says which conversation it is.
    assert_eq!(result(&served.caller("ana").send("m4", "Oslo", in_task(&first)).await), "From Oslo");
    assert_eq!(served.shown(&apart)["conversation"], "trip 7");
    assert_eq!(served.shown(&apart)["turns_used"], 4);
    let elsewhere = json!({"taskId": beside["id"], "contextId": apart["contextId"]});
    assert_eq!(ana.error("SendMessage", message("m5", "Rome", elsewhere)).await, -32602);

    assert_eq!(state(&ana.call("CancelTask", json!({"id": beside["id"]})).await), "CANCELED");
    assert_eq!(ana.error("CancelTask", json!({"id": first["id"]})).await, -32002);
    let listed = async |params| {
        let page = ana.call("ListTasks", params).await;
        Vec::from_iter(page["tasks"].as_array().unwrap().iter().map(|task| state(task).to_owned()))
    };
    assert_eq!(listed(json!({})).await, ["CANCELED", "COMPLETED", "INPUT_REQUIRED"]);
    assert_eq!(listed(json!({"contextId": first["contextId"]})).await, ["CANCELED", "COMPLETED"]);
    assert_eq!(listed(json!({"status": "TASK_STATE_INPUT_REQUIRED"})).await, ["INPUT_REQUIRED"]);
}

#[tokio::test]
async fn a_context_outlives_the_ledgers_default_limits() {
    let sandbox = Sandbox::new();
    let agent = TestAgent::echo().start().await.unwrap();
    let builder = sandbox.builder().agent(AGENT, agent.url()).turns(2).deadline(Duration::from_millis(1));
    let served = Served::with(builder, |gateway| gateway).await;
    for turn in 0..4 {
        let task = served.caller("ana").send(&format!("m{turn}"), "More", json!({"contextId": "long"})).await;
        assert_eq!((state(&task), &task["contextId"]), ("COMPLETED", &json!("long")));
    }
    assert_eq!(served.ledger.reader().conversations().count(), 1);
}

#[tokio::test]
async fn the_card_gives_our_address_to_both_versions_and_can_be_revalidated() {
    let sandbox = Sandbox::new();
    let agent = asker().await;
    let served = Served::start(&sandbox, agent.url()).await;
    let anyone = served.caller("").without("A");
    let reply = anyone.http("GET /.well-known/agent-card.json", "").await;
    let tag = reply.header("etag").to_owned();
    let dated = anyone.with(&format!("If-Modified-Since: {}", reply.header("last-modified")));
    let get = "GET /.well-known/agent-card.json";
    assert_eq!(dated.http(get, "").await.status, 304);
    assert_eq!(dated.with("If-None-Match: \"another\"").http(get, "").await.status, 200);
    let card = reply.json().await;
    let url = format!("http://{}/agents/{AGENT}", served.address);
    assert_eq!((&card["url"], &card["supportedInterfaces"][0]["url"]), (&json!(url), &json!(url)));
    assert_eq!(card["securitySchemes"]["bearer"]["type"], "http");
    assert!(!card.to_string().contains(agent.url()));
    let again = anyone.with(&format!("If-None-Match: {tag}"));
    assert_eq!(again.http("GET /.well-known/agent-card.json", "").await.status, 304);
    assert_eq!(anyone.under("/agents/none").http("GET /.well-known/agent-card.json", "").await.status, 404);
}

#[tokio::test]
async fn a_task_still_waits_after_its_answer_got_only_a_direct_message() {
    let agent = RawAgent::start(|call| {
        let from_agent = |id, text| json!({"messageId": id, "role": "ROLE_AGENT", "parts": [{"text": text}]});
        let status = json!({"state": "TASK_STATE_INPUT_REQUIRED", "message": from_agent("q", "From where?")});
        let task = json!({"id": "t", "contextId": "c", "status": status});
        Some(match call.message() {
            Some(sent) if sent["taskId"] == "t" => RawReply::events([json!({"message": from_agent("r", "Noted")})]),
            Some(_) => RawReply::events([json!({"task": task})]),
            None => return (call.params["id"] == "t").then(|| RawReply::result(task)),
        })
    });
    let sandbox = Sandbox::new();
    let served = Served::start(&sandbox, agent.await.url()).await;
    let ana = served.caller("ana");
    let asked = ana.send("m1", "To Lisbon", json!({})).await;
    let replied = ana.call("SendMessage", message("m2", "Berlin", in_task(&asked))).await;
    assert_eq!(replied["message"]["parts"][0]["text"], "Noted");
    let task = ana.get(&asked).await;
    assert_eq!((state(&task), said(&task)), ("INPUT_REQUIRED", "From where?"));
}
