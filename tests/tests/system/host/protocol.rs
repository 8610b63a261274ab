//! What a caller sees on the wire.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use a2a_ledger::{Artifact, Error, host::Limits, testing::Gate};
use futures::future::join_all;

use super::*;

fn counting(runs: &Arc<AtomicUsize>) -> impl Worker {
    let runs = runs.clone();
    move |turn| {
        runs.fetch_add(1, Ordering::SeqCst);
        asker(turn)
    }
}

fn gated(gate: &Gate) -> impl Worker {
    let gate = gate.clone();
    move |turn| {
        let gate = gate.clone();
        async move {
            gate.pass().await;
            asker(turn).await
        }
    }
}

#[tokio::test]
async fn a_context_is_inferred_a_wrong_one_is_rejected_and_an_ended_task_never_changes() {
    let sandbox = Sandbox::new();
    let ana = Served::start(&sandbox, asker).await.caller("ana");
    let asked = ana.send("m1", "Lisbon", json!({})).await;
    assert_eq!((state(&asked), said(&asked)), ("INPUT_REQUIRED", "From where?"));

    let astray = message("m2", "Berlin", json!({"taskId": asked["id"], "contextId": "another"}));
    assert_eq!(ana.error("SendMessage", astray).await, -32602);
    assert_eq!(ana.get(&asked).await, asked);

    let done = ana.send("m2", "Berlin", in_task(&asked)).await;
    assert_eq!((state(&done), &*result(&done)), ("COMPLETED", "Lisbon from Berlin"));
    let history: Vec<_> =
        done["history"].as_array().unwrap().iter().map(|it| (&it["role"], &it["contextId"])).collect();
    let user = &json!("ROLE_USER");
    let agent = &json!("ROLE_AGENT");
    let context = &asked["contextId"];
    assert_eq!(history, [(user, context), (agent, context), (user, context)]);
    let brief = async |length| ana.call("GetTask", json!({"id": done["id"], "historyLength": length})).await;
    assert_eq!(brief(1).await["history"], json!([done["history"][2]]));
    assert_eq!(brief(0).await.get("history"), None);

    assert_eq!(ana.error("SendMessage", message("m3", "Paris", in_task(&done))).await, -32004);
    assert_eq!(ana.error("CancelTask", json!({"id": done["id"]})).await, -32002);
    assert_eq!(ana.error("SubscribeToTask", json!({"id": done["id"]})).await, -32004);
    assert_eq!(ana.get(&done).await, done);
}

#[tokio::test]
async fn a_repeated_message_gives_the_same_task_and_runs_nothing_however_it_is_addressed() {
    let sandbox = Sandbox::new();
    let runs = Arc::default();
    let served = Served::start(&sandbox, counting(&runs)).await;
    let ana = served.caller("ana");
    let addresses = [json!({}), json!({}), json!({"contextId": "a"}), json!({"contextId": "b"})];
    let copies = join_all(addresses.map(|fields| ana.send("m1", "Lisbon", fields))).await;
    assert!(copies.iter().all(|copy| *copy == copies[0]), "{copies:#?}");
    let done = ana.send("m2", "Berlin", in_task(&copies[0])).await;

    served.ledger.shutdown().await;
    let served = Served::start(&sandbox, counting(&runs)).await;
    let ana = served.caller("ana");
    assert_eq!(ana.send("m1", "Lisbon", json!({})).await, done);
    assert_eq!(ana.send("m2", "Berlin", in_task(&done)).await, done);
    assert_eq!(ana.send("m2", "Berlin", json!({})).await, done);
    assert_eq!(
        ana.open("SendStreamingMessage", message("m1", "Lisbon", json!({}))).await.outline().await,
        ["task COMPLETED"]
    );
    assert_eq!(runs.load(Ordering::SeqCst), 2);

    assert_ne!(served.caller("bo").send("m1", "Lisbon", json!({})).await["id"], done["id"]);
    assert_eq!(runs.load(Ordering::SeqCst), 3);
}

#[tokio::test]
async fn a_caller_must_be_let_in_and_sees_only_its_own_tasks() {
    let sandbox = Sandbox::new();
    let served = Served::start(&sandbox, async |turn: Turn| {
        let seen = format!("{:?} {} {}", turn.caller(), turn.references().len(), turn.load_context::<u32>().await?);
        turn.update_context(|count: &mut u32| *count += 1).await?;
        Ok(turn.request_input(seen))
    })
    .await;
    let ana = served.caller("ana");
    let bo = served.caller("bo");
    let hers = ana.send("m1", "Lisbon", json!({"contextId": "shared"})).await;

    for method in ["GetTask", "CancelTask", "SubscribeToTask"] {
        assert_eq!(bo.error(method, json!({"id": hers["id"]})).await, -32001);
    }
    assert_eq!(bo.error("SendMessage", message("m2", "Berlin", in_task(&hers))).await, -32001);
    assert_eq!(bo.call("ListTasks", json!({"contextId": "shared"})).await["tasks"], json!([]));
    let follow_up = json!({"contextId": "shared", "referenceTaskIds": [hers["id"], "none"]});
    assert_eq!(said(&bo.send("m3", "Porto", follow_up.clone()).await), "Some(\"bo\") 0 0");
    assert_eq!(said(&ana.send("m3", "Porto", follow_up).await), "Some(\"ana\") 1 1");
    assert_eq!(bo.call("ListTasks", json!({})).await["totalSize"], 1);
    assert_eq!(ana.get(&hers).await, hers);

    let stranger = ana.without("Authorization");
    for refused in [stranger.open("ListTasks", json!({})).await, stranger.http("GET /tasks", "").await] {
        assert!(refused.status == 401 && refused.head.contains("www-authenticate"), "{}", refused.head);
    }
    let card = stranger.http("GET /.well-known/agent-card.json", "").await.json().await;
    assert_eq!(card["supportedInterfaces"][1]["url"], served.url());
    assert!(card["securitySchemes"]["bearer"].is_object());
    assert!(matches!(served.ledger.host("open", asker).start(), Err(Error::Invalid(_))));
}

#[tokio::test]
async fn every_stream_has_each_change_in_order_and_ends_with_the_turn() {
    let sandbox = Sandbox::new();
    let served = Served::start(&sandbox, async |turn: Turn| {
        if turn.history().is_empty() {
            return Ok(turn.request_input("Ready?"));
        }
        turn.progress("Writing").await?;
        turn.chunk("text", "a").await?;
        turn.chunk("text", "b").await?;
        turn.artifact(Artifact::new("text", vec!["c".into()])).await?;
        Ok(turn.complete())
    })
    .await;
    let ana = served.caller("ana");
    let mut first = ana.open("SendStreamingMessage", message("m1", "Write", json!({}))).await;
    let task = first.event().await.unwrap()["task"].take();
    assert_eq!(first.outline().await, ["statusUpdate INPUT_REQUIRED"]);

    let path = format!("/tasks/{}:subscribe", task["id"].as_str().unwrap());
    let subscribers = [
        ana.open("SubscribeToTask", json!({"id": task["id"]})).await,
        ana.http(&format!("GET {path}"), "").await,
        ana.http(&format!("POST {path}"), "").await,
    ];
    drop(ana.http(&format!("GET {path}"), "").await);
    let sender = ana.http("POST /message:stream", &message("m2", "Yes", in_task(&task)).to_string()).await;

    let (a, b, c) = (r#"set [{"text":"a"}]"#, r#"append [{"text":"b"}]"#, r#"set [{"text":"c"}]"#);

    let turn = ["statusUpdate WORKING", a, b, c, r#"set last [{"text":"c"}]"#, "statusUpdate COMPLETED"];
    assert_eq!(sender.outline().await, [&["task WORKING"], &turn[..]].concat());
    for subscriber in subscribers {
        assert_eq!(subscriber.outline().await, [&["task INPUT_REQUIRED", "statusUpdate WORKING"], &turn[..]].concat());
    }
}

#[tokio::test]
async fn rest_has_the_same_operations_and_its_own_errors() {
    let sandbox = Sandbox::new();
    let ana = Served::start(&sandbox, asker).await.caller("ana");
    let sent = ana.http("POST /message:send", &message("m1", "Lisbon", json!({})).to_string()).await.json().await;
    let path = format!("/tasks/{}", sent["task"]["id"].as_str().unwrap());
    assert_eq!(ana.http(&format!("GET {path}"), "").await.json().await, sent["task"]);
    let plain = ana.without("A2A");
    let listed = plain.http("GET /tasks?status=TASK_STATE_INPUT_REQUIRED&pageSize=1&A2A-Version=1.0", "");
    assert_eq!(listed.await.json().await["tasks"][0]["id"], sent["task"]["id"]);
    for _ in 0..2 {
        assert_eq!(state(&ana.http(&format!("POST {path}:cancel"), "").await.json().await), "CANCELED");
    }
    for (line, status, reason) in [
        ("GET /tasks/none".to_owned(), 404, "TASK_NOT_FOUND"),
        ("GET /tasks?pageSize=0".to_owned(), 400, "INVALID_PARAMS"),
        ("GET /extendedAgentCard".to_owned(), 400, "UNSUPPORTED_OPERATION"),
        (format!("POST {path}:subscribe"), 400, "UNSUPPORTED_OPERATION"),
        (format!("POST {path}:pause"), 404, "METHOD_NOT_FOUND"),
        (format!("GET {path}/pushNotificationConfigs"), 400, "PUSH_NOTIFICATION_NOT_SUPPORTED"),
    ] {
        let reply = ana.http(&line, "").await;
        assert_eq!(
            (reply.status, &reply.json().await["error"]["details"][0]["reason"]),
            (status, &json!(reason)),
            "{line}"
        );
    }
}

#[tokio::test]
async fn a_bad_request_is_told_what_is_wrong_and_leaves_no_record() {
    let sandbox = Sandbox::new();
    let served = Served::with(&sandbox, asker, |host| host.limits(Limits::new().request(2000))).await;
    let ana = served.caller("ana");
    for (field, value, named) in [
        ("messageId", json!(""), "message.messageId is required"),
        ("messageId", json!("a\nb"), "message.messageId has a line break"),
        ("role", json!("ROLE_AGENT"), "message.role"),
        ("parts", json!([]), "message.parts must have"),
        ("parts", json!(["text"]), "message.parts[0] must be an object"),
        ("parts", json!([{"text": "a"}, {"text": "a", "url": "b"}]), "message.parts[1] must have exactly one"),
        ("parts", json!([{"raw": "?"}]), "message.parts[0].raw"),
        ("contextId", json!(7), "message.contextId"),
        ("referenceTaskIds", json!(vec!["t"; 33]), "at most 32"),
        ("metadata", json!([]), "message.metadata"),
    ] {
        let mut params = message("m1", "Lisbon", json!({}));
        params["message"][field] = value;
        let error = ana.open("SendMessage", params).await.json().await["error"].take();
        assert!(error["code"] == -32602 && error["message"].as_str().unwrap().contains(named), "{error}");
    }
    let deep = format!("{}{}", "[".repeat(200), "]".repeat(200));
    for (body, code) in
        [("{", -32700), (&*deep, -32700), ("", -32600), ("[]", -32600), (r#"{"method": "GetTask"}"#, -32600)]
    {
        assert_eq!(ana.http("POST /", body).await.json().await["error"]["code"], code, "{body}");
    }
    let good = || message("m1", "Lisbon", json!({}));
    assert_eq!(ana.error("message/send", good()).await, -32601);
    assert_eq!(ana.without("A2A-Version").error("SendMessage", good()).await, -32009);
    assert_eq!(ana.without("Content-Type").open("SendMessage", good()).await.status, 415);
    assert_eq!(ana.open("SendMessage", message("m1", &"a".repeat(2000), json!({}))).await.status, 413);
    assert_eq!(ana.error("SendMessage", message("m1", "Lisbon", json!({"taskId": "mine"}))).await, -32001);
    assert_eq!(served.ledger.reader().conversations().count(), 0);
}

#[tokio::test]
async fn a_full_or_draining_host_says_to_try_again_and_finishes_what_it_has() {
    let sandbox = Sandbox::new();
    let gate = Gate::new();
    let served = Served::with(&sandbox, gated(&gate), |host| host.limits(Limits::new().running(2).streams(1))).await;
    let ana = served.caller("ana");
    let busy = async |method, params| {
        let reply = ana.open(method, params).await;
        assert!(reply.status == 503 && reply.head.contains("retry-after"), "{}", reply.head);
    };
    let first = ana.begin("m1", "Lisbon", json!({})).await;
    assert_eq!(ana.error("SendMessage", message("m2", "Hurry", in_task(&first))).await, -32004);
    let stream = ana.open("SendStreamingMessage", message("m2", "Porto", json!({}))).await;
    busy("SendMessage", message("m3", "Faro", json!({}))).await;
    busy("SubscribeToTask", json!({"id": first["id"]})).await;

    let mut draining = Box::pin(served.host.drain());
    assert!(futures::poll!(&mut draining).is_pending());
    gate.open();
    soon(draining).await;
    assert_eq!(state(&ana.get(&first).await), "INPUT_REQUIRED");
    assert_eq!(stream.outline().await, ["task WORKING", "statusUpdate INPUT_REQUIRED"]);
    busy("SendMessage", message("m3", "Faro", json!({}))).await;
}

#[tokio::test]
async fn a_caller_that_hangs_up_stops_nothing() {
    let sandbox = Sandbox::new();
    let gate = Gate::new();
    let ana = Served::start(&sandbox, gated(&gate)).await.caller("ana");
    tokio::select! {
        task = ana.send("m1", "Lisbon", json!({})) => panic!("it did not wait for the turn: {task}"),
        () = gate.reached(1) => gate.open(),
    }
    assert_eq!(state(&ana.send("m1", "Lisbon", json!({})).await), "INPUT_REQUIRED");
}

#[tokio::test]
async fn rest_answers_in_the_specifications_media_type_to_a_client_that_uses_it() {
    let sandbox = Sandbox::new();
    let served = Served::start(&sandbox, asker).await;
    let plain = served.caller("ana");
    let exact = Caller { headers: plain.headers.replace("application/json", "application/a2a+json"), ..plain.clone() };
    let body = message("m1", "Lisbon", json!({})).to_string();
    for (caller, line, media_type) in [
        (&plain, "POST /message:send", "application/json"),
        (&exact, "POST /message:send", "application/a2a+json"),
        (&exact, "POST /tasks/none:cancel", "application/a2a+json"),
        (&exact, "POST /message:stream", "text/event-stream"),
    ] {
        let head = caller.http(line, &body).await.head;
        assert!(head.contains(&format!("content-type: {media_type}")), "{line}: {head}");
    }
}

#[tokio::test]
async fn behind_a_proxy_with_tls_the_card_sends_nobody_to_plain_http() {
    let sandbox = Sandbox::new();
    let served = Served::start(&sandbox, asker).await;
    let card = crate::console::http().get(format!("{}/.well-known/agent-card.json", served.url()));
    let card = card.header("X-Forwarded-Proto", "https, http").send().await.unwrap().text().await.unwrap();
    assert!(card.contains(&format!("https://{}", served.address)) && !card.contains("http://"), "{card}");
}
