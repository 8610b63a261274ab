use serde::{Serialize, de::DeserializeOwned};

use super::*;

fn parts() -> Vec<Part> {
    vec![
        "To Lisbon".into(),
        Part::data(json!({"booking": u64::MAX})),
        Part::data(json!([1])),
        Part::bytes(b"%PDF").with_filename("visa.pdf").with_media_type("application/pdf"),
        Part::url("https://files.test/a"),
    ]
}

async fn route_of(mut card: Value, streaming: bool) -> Route {
    card["supportedInterfaces"][0]["tenant"] = "ac/me".into();
    Rig::with(Agent::new(URL).streaming(streaming), card, |_| error(0)).route().await.unwrap()
}

fn message(route: &Route) -> EncodedCall {
    let parts = parts();
    let mut extras = Extras::default();
    extras.metadata.insert("user".into(), "u-7".into());
    extras.extensions.push("urn:pay".into());
    extras.accepted_output_modes.push("text/plain".into());
    let outgoing = Outgoing {
        message_id: &"m1".into(),
        context: Some(&"c1".into()),
        task: Some(&"t1".into()),
        references: &["t0".into()],
        parts: parts.iter().collect(),
        extras: &extras,
        streams: true,
        push: None,
    };
    EncodedCall::new(route, &outgoing.to_call(route))
}

fn get(task: &str) -> AgentCall<'static> {
    AgentCall::Get { task: task.into(), context: None, history: Some(0) }
}

fn list(context: &str, token: &str) -> AgentCall<'static> {
    let context = Some(context.into());
    AgentCall::List(TaskQuery { context, page_size: 100, page_token: Some(token.into()), ..TaskQuery::default() })
}

fn body(request: &EncodedCall) -> Value {
    serde_json::from_slice(&request.body).unwrap()
}

/// A field that the official type does not know, or spells otherwise, would not come back.
#[track_caller]
fn assert_official<T: Serialize + DeserializeOwned>(ours: &Value) {
    let official: T = serde_json::from_str(&ours.to_string()).unwrap();
    assert_eq!(&serde_json::to_value(official).unwrap(), ours);
}

#[tokio::test(start_paused = true)]
async fn every_request_of_1_0_survives_the_official_types() {
    use ::a2a::methods;
    for (streaming, method) in [(true, methods::SEND_STREAMING_MESSAGE), (false, methods::SEND_MESSAGE)] {
        let sent = body(&message(&route_of(card("JSONRPC", "1.0"), streaming).await));
        assert_official::<::a2a::JsonRpcRequest>(&sent);
        assert_official::<::a2a::SendMessageRequest>(&sent["params"]);
        assert_eq!((&sent["method"], &sent["params"]["tenant"]), (&json!(method), &json!("ac/me")));
        assert_eq!(
            sent["params"]["configuration"],
            json!({"acceptedOutputModes": ["text/plain"], "historyLength": 8, "returnImmediately": !streaming})
        );
        assert_eq!(sent["params"]["message"]["parts"], json!(parts()));
    }
    assert_official::<::a2a::SendMessageRequest>(&body(&message(&route_of(card("HTTP+JSON", "1.0"), true).await)));

    let route = route_of(card("JSONRPC", "1.0"), true).await;
    let params = |call, method: &str| {
        let request = EncodedCall::new(&route, &call);
        assert_eq!((&body(&request)["method"], &body(&request)["params"]["tenant"]), (&json!(method), &json!("ac/me")));
        body(&request)["params"].take()
    };
    assert_official::<::a2a::GetTaskRequest>(&params(get("t1"), methods::GET_TASK));
    assert_official::<::a2a::CancelTaskRequest>(&params(AgentCall::Cancel("t1".into()), methods::CANCEL_TASK));
    assert_official::<::a2a::SubscribeToTaskRequest>(&params(
        AgentCall::Subscribe("t1".into()),
        methods::SUBSCRIBE_TO_TASK,
    ));

    assert_official::<::a2a::ListTasksRequest>(&params(list("c1", "next"), methods::LIST_TASKS));
}

/// These bytes go on record, and a message that is sent again must be the same message.
#[tokio::test(start_paused = true)]
async fn fields_are_written_in_a_fixed_order() {
    let route = route_of(card("JSONRPC", "1.0"), true).await;
    let expected = [
        r#"{"jsonrpc":"2.0","id":1,"method":"SendStreamingMessage","params":{"tenant":"ac/me","message":{"#,
        r#""messageId":"m1","contextId":"c1","taskId":"t1","role":"ROLE_USER","parts":"#,
        &json!(parts()).to_string(),
        r#","referenceTaskIds":["t0"],"metadata":{"user":"u-7"},"extensions":["urn:pay"]},"#,
        r#""configuration":{"acceptedOutputModes":["text/plain"],"historyLength":8,"returnImmediately":false}}}"#,
    ];
    assert_eq!(message(&route).evidence().body, expected.concat());
}

#[tokio::test(start_paused = true)]
async fn a_message_of_0_3_is_tagged_and_says_whether_to_block() {
    let expected = json!({
        "configuration": {"acceptedOutputModes": ["text/plain"], "historyLength": 8, "blocking": false},
        "message": {
            "kind": "message", "messageId": "m1", "contextId": "c1", "taskId": "t1", "role": "user",
            "referenceTaskIds": ["t0"], "metadata": {"user": "u-7"}, "extensions": ["urn:pay"],
            "parts": [
                {"kind": "text", "text": "To Lisbon"},
                {"kind": "data", "data": {"booking": u64::MAX}},
                {"kind": "data", "data": {"value": [1]}},
                {"kind": "file", "file": {"bytes": "JVBERg==", "name": "visa.pdf", "mimeType": "application/pdf"}},
                {"kind": "file", "file": {"uri": "https://files.test/a"}},
            ],
        },
    });
    assert_eq!(body(&message(&route_of(card("JSONRPC", "0.3"), false).await))["params"], expected);
    let rest = route_of(card_at(&format!("{URL}/v1"), "HTTP+JSON", "0.3"), false).await;
    assert_eq!(body(&message(&rest)), expected);
}

#[tokio::test(start_paused = true)]
async fn the_protobuf_form_of_0_3_is_written_and_read() {
    let content = json!([
        {"text": "To Lisbon"},
        {"data": {"data": {"booking": u64::MAX}}},
        {"data": {"data": {"value": [1]}}},
        {"file": {"fileWithBytes": "SlZCRVJnPT0=", "mimeType": "application/pdf", "name": "visa.pdf"}},
        {"file": {"fileWithUri": "https://files.test/a"}},
    ]);
    let sent = body(&message(&route_of(card("HTTP+JSON", "0.3"), false).await));
    assert_eq!(sent["message"]["content"], content);
    assert_eq!(sent["message"]["metadata"], json!({"referenceTaskIds": ["t0"], "user": "u-7"}));

    let reply = json!({"msg": {"messageId": "r", "role": "ROLE_AGENT", "content": content}});
    let sent = Rig::with(URL, card("HTTP+JSON", "0.3"), move |_| http(200, &reply)).send().await;
    let Reply::Message { message, .. } = sent.value.unwrap().0 else { panic!("not a message") };
    assert_eq!((&message.parts[..2], &message.parts[4]), (&parts()[..2], &parts()[4]));
    assert_eq!(message.parts[3].to_bytes().unwrap(), b"%PDF");
}

#[tokio::test(start_paused = true)]
async fn rest_paths_escape_ids_and_keep_the_endpoints_query() {
    let heads = |route: Route| {
        let calls =
            [get("a/b?c"), list("c 1", "x+y="), AgentCall::Cancel("t:1".into()), AgentCall::Subscribe("t1".into())];
        let requests = [message(&route)].into_iter().chain(calls.iter().map(|call| EncodedCall::new(&route, call)));
        Vec::from_iter(requests.map(|request| request.evidence().head.replace(URL, "")))
    };
    assert_eq!(
        heads(route_of(card_at(&format!("{URL}/rest/?v=2"), "HTTP+JSON", "1.0"), true).await),
        [
            "POST /rest/ac%2Fme/message:stream?v=2",
            "GET /rest/ac%2Fme/tasks/a%2Fb%3Fc?v=2&historyLength=0",
            "GET /rest/ac%2Fme/tasks?v=2&contextId=c%201&pageSize=100&pageToken=x%2By%3D",
            "POST /rest/ac%2Fme/tasks/t%3A1:cancel?v=2",
            "POST /rest/ac%2Fme/tasks/t1:subscribe?v=2",
        ]
    );
    assert_eq!(heads(route_of(card("HTTP+JSON", "0.3"), true).await)[4], "GET /a2a/v1/tasks/t1:subscribe");
    assert_eq!(
        heads(route_of(card_at(&format!("{URL}/v1"), "HTTP+JSON", "0.3"), true).await)[4],
        "POST /v1/tasks/t1:subscribe"
    );
}

#[tokio::test(start_paused = true)]
async fn the_evidence_is_the_bytes_that_leave() {
    let rig = Rig::new(|_| result(json!({"task": task("WORKING")})));
    let request = rig.encode(&parts()).await.unwrap();
    let evidence = request.evidence();
    rig.client
        .send(request, &CallContext { traceparent: Some("00-a-b-01".into()), ..CallContext::default() }, false)
        .await;
    let seen = &rig.calls()[0];
    assert_eq!((evidence.head, evidence.body), (format!("{} {}", seen.method, seen.url), seen.text.clone()));
    let headers = ["content-type", "a2a-version", "traceparent"].map(|name| seen.header(name).unwrap());
    assert_eq!(headers, ["application/json", "1.0", "00-a-b-01"]);
}

#[tokio::test(start_paused = true)]
async fn a_push_configuration_is_read_by_the_official_types() {
    let push = Some(crate::Push { url: "https://ledger.test/push".into(), token: "t".into() });
    let outgoing = Outgoing {
        message_id: &"m1".into(),
        context: None,
        task: None,
        references: &[],
        parts: vec![],
        extras: &Extras::default(),
        streams: true,
        push,
    };
    let route = route_of(card("JSONRPC", "1.0"), false).await;
    let body: Value = serde_json::from_slice(&EncodedCall::new(&route, &outgoing.to_call(&route)).body).unwrap();
    let read: ::a2a::SendMessageRequest = serde_json::from_value(body["params"].clone()).unwrap();
    let config = &json!(read)["configuration"]["taskPushNotificationConfig"];
    assert_eq!([&config["url"], &config["authentication"]["credentials"]], ["https://ledger.test/push", "t"]);
}
