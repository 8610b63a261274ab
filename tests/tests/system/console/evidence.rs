//! Verifying, checkpoints, bundles and reports through the JSON API.

use std::fs;

use a2a_ledger::{record::Event, testing::TestAgent};
use a2a_ledger_tests::{AGENT, CHAT, soon};
use reqwest::Method;
use serde_json::json;

use super::{OPERATOR, PASSPORT, READER, Served};

async fn with_a_passport() -> Served {
    let agent = TestAgent::echo().start().await.unwrap();
    let served = Served::start(agent.url()).await;
    served.call("open", json!({"conversation": CHAT, "subjects": ["ada"]})).await;
    let fact =
        json!({"conversation": CHAT, "name": "passport", "value": PASSPORT, "share": [AGENT], "sensitive": true});
    served.call("fact", fact).await;
    served.call("send", json!({"conversation": CHAT, "agent": AGENT, "text": "To Lisbon"})).await;
    served
}

pub(super) fn in_query(text: &str) -> String {
    text.bytes().map(|byte| format!("%{byte:02X}")).collect()
}

#[tokio::test]
async fn a_checkpoint_and_a_bundle_from_the_api_verify_on_the_command_line() {
    let served = with_a_passport().await;
    let checkpoint = served.get(READER, "/api/v1/checkpoint").await.is(200).text;
    let against = format!("checkpoint={}", in_query(&checkpoint));
    let verified = served.read(&format!("verify?{against}")).await;
    assert_eq!((&verified["verified"], &verified["checkpoint"]), (&json!(true), &verified["records"]));

    let bundle = served.get(OPERATOR, &format!("/api/v1/export?subject=ada&{against}")).await.is(200).text;
    fs::write(served.sandbox.path().join("bundle"), bundle).unwrap();
    fs::write(served.sandbox.path().join("checkpoint"), &checkpoint).unwrap();
    served.sandbox.json(0, &["verify", "--bundle", "bundle", "--checkpoint", "checkpoint"]).await;

    // The export is on record, so the log has grown.
    let later = served.get(READER, &format!("/api/v1/checkpoint?verify=true&{against}")).await.is(200).text;
    let proof = served.read(&format!("consistency?old={}&new={}", in_query(&checkpoint), in_query(&later))).await;
    assert!(proof["from"].as_u64() < proof["to"].as_u64());
    fs::write(served.sandbox.path().join("later"), later).unwrap();
    fs::write(served.sandbox.path().join("proof"), proof.to_string()).unwrap();
    let check = ["verify", "--consistency", "proof", "--checkpoint", "checkpoint", "--checkpoint", "later"];
    served.sandbox.json(0, &check).await;

    let other = Served::with(|_| Vec::new()).await;
    let wrong_key = format!("public_key={}", verified["public_key"].as_str().unwrap());
    for (query, status) in [(against.as_str(), 400), ("checkpoint=7", 400), (&wrong_key, 422)] {
        for route in ["verify", "checkpoint"] {
            other.get(READER, &format!("/api/v1/{route}?{query}")).await.is(status);
        }
    }
}

#[tokio::test]
async fn whatever_shows_a_sensitive_value_needs_an_operator_and_is_on_record() {
    let served = with_a_passport().await;
    let reveals = || {
        let records = served.ledger.reader().records(CHAT).unwrap().into_iter();
        let reveals = records.filter(|it| matches!(it.events[..], [Event::Revealed { .. }]));
        reveals.map(|it| format!("{}, {}", it.actor().unwrap(), it.reason().unwrap())).collect::<Vec<_>>()
    };
    let routes = [
        ("export?conversation=chat", "&redact=true", ""),
        ("told?subject=ada", "", "&reveal=true"),
        ("report?subject=ada", "", "&reveal=true"),
        ("conversations/chat/report?", "", "reveal=true"),
    ];
    for (count, (route, masking, revealing)) in routes.into_iter().enumerate() {
        assert!(!served.get(READER, &format!("/api/v1/{route}{masking}")).await.is(200).text.contains(PASSPORT));
        let revealing = format!("/api/v1/{route}{revealing}&reason=asked");
        served.get(READER, &revealing).await.is(403);
        assert_eq!(reveals().len(), count);
        assert!(served.get(OPERATOR, &revealing).await.is(200).text.contains(PASSPORT), "{route}");
    }
    for (route, status) in
        [("export", 400), ("export?conversation=none", 404), ("told", 400), ("report?subject=none", 404)]
    {
        served.get(OPERATOR, &format!("/api/v1/{route}")).await.is(status);
    }
    assert_eq!(reveals(), ["on-call, exported: asked", "on-call, asked", "on-call, asked", "on-call, asked"]);
}

#[tokio::test]
async fn the_event_stream_tells_of_an_erasure() {
    let served = with_a_passport().await;
    served.call("end", json!({"conversation": CHAT, "as": "done"})).await;
    let receipt = served.call("erase", json!({"conversation": CHAT, "yes": true})).await;

    let request = served.request(Method::GET, "/api/v1/events?after=0").bearer_auth(READER);
    let mut stream = soon(request.send()).await.unwrap();
    let mut heard = String::new();
    while !heard.contains("data:") || !heard.ends_with("\n\n") {
        heard += str::from_utf8(&soon(stream.chunk()).await.unwrap().unwrap()).unwrap();
    }
    let stream = format!("\"stream\":{},", receipt["erased"][0]["stream"]);
    assert!(heard.contains("event: erased") && heard.contains(&stream) && !heard.contains(CHAT), "{heard}");
}
