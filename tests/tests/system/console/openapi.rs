//! The OpenAPI document, held against what the API takes and gives.

use std::collections::BTreeSet;

use a2a_ledger_tests::{AGENT, CHAT};
use serde_json::{Value, json};

use super::{Served, asking};

#[tokio::test]
async fn the_openapi_document_names_the_fields_that_each_command_takes() {
    let served = Served::with(|_| Vec::new()).await;
    let document = served.read("openapi.json").await;
    assert_eq!(document["servers"][0]["url"], "/ops/api/v1");

    for (path, methods) in document["paths"].as_object().unwrap().iter().filter(|(_, it)| it["post"].is_object()) {
        let fields = methods["post"]["requestBody"]["content"]["application/json"]["schema"]["properties"].as_object();
        let common = ["conversation", "key", "reason", "by"];
        let documented = fields.unwrap().keys().map(String::as_str).filter(|name| !common.contains(name));
        // The complaint about an unknown field lists those that are known.
        let error = served.post(&format!("/api/v1{path}"), json!({"conversation": CHAT, "_": 1})).await.is(400).json();
        let taken = error["error"]["message"].as_str().unwrap().split('`').skip(3).step_by(2);
        assert_eq!(BTreeSet::from_iter(documented), taken.filter(|name| !common.contains(name)).collect(), "{path}");
    }
}

/// Checks a value against the keywords that the document uses, and fails on an object that it does not describe.
fn assert_fits(value: &Value, schema: &Value, document: &Value, at: &str) {
    if let Some(reference) = schema["$ref"].as_str() {
        return assert_fits(value, document.pointer(&reference[1..]).expect(reference), document, at);
    } else if let Some(or_null) = schema["anyOf"].as_array() {
        return assert_fits(value, &or_null[usize::from(value.is_null())], document, at);
    }
    match (schema["type"].as_str(), value) {
        (Some("object"), Value::Object(fields)) => {
            for name in schema["required"].as_array().into_iter().flatten() {
                assert!(fields.contains_key(name.as_str().unwrap()), "{at} lacks {name}");
            }
            assert!(schema["properties"].is_object() || schema["additionalProperties"].is_object(), "{at} is bare");
            for (name, field) in fields {
                let schema = schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
                assert_fits(field, schema, document, &format!("{at}.{name}"));
            }
        }
        (Some("array"), Value::Array(items)) => {
            items.iter().for_each(|item| assert_fits(item, &schema["items"], document, at));
        }
        (Some("integer"), _) => assert!(value.is_u64(), "{at} is {value}"),
        (None, _) | (Some("string"), Value::String(_)) | (Some("number"), Value::Number(_)) => {}
        (Some("boolean"), Value::Bool(_)) | (Some("null"), Value::Null) => {}
        (Some(kind), _) => panic!("{at} is {value}, which is no {kind}"),
    }
}

#[tokio::test]
async fn every_result_fits_its_schema() {
    let agent = asking("From where?").await;
    let served = Served::start(agent.url()).await;
    let (document, mut tried) = (served.read("openapi.json").await, BTreeSet::from(["/events".to_owned()]));
    let mut check = async |path: &str, body: Option<Value>| {
        let (method, result) = match body {
            Some(body) => ("post", served.call(path, body).await),
            None => ("get", served.read(&path.replace("{id}", CHAT)).await),
        };
        let path = format!("/{}", path.split('?').next().unwrap());
        let schema = &document["paths"][&path][method]["responses"]["200"]["content"]["application/json"]["schema"];
        assert!(schema["$ref"].is_string(), "{path}");
        assert_fits(&result, schema, &document, &path);
        tried.insert(path);
        result
    };
    let on_chat = |mut body: Value| {
        body["conversation"] = CHAT.into();
        Some(body)
    };

    check("open", on_chat(json!({"subjects": ["ada"], "turns": 1}))).await;
    check("fact", on_chat(json!({"name": "city", "value": "Berlin", "share": [AGENT]}))).await;
    check("send", on_chat(json!({"agent": AGENT, "text": "To Lisbon"}))).await;
    check("send", on_chat(json!({"agent": AGENT, "text": "Porto"}))).await;
    check("recover", Some(json!({}))).await;
    check("inbox", None).await;
    check("resolve", on_chat(json!({"turn": 2, "drop": true}))).await;
    check("send", on_chat(json!({"agent": AGENT, "text": "Berlin"}))).await;
    check("extend", on_chat(json!({"turns": 2}))).await;
    check("wait", on_chat(json!({"turn": 3}))).await;
    let asked = check("send", on_chat(json!({"agent": AGENT, "text": "And back"}))).await;
    check("cancel", on_chat(json!({"agent": AGENT, "task": asked["task_id"]}))).await;
    check("remote", on_chat(json!({}))).await;
    check("erase", on_chat(json!({}))).await;
    check("hold", on_chat(json!({"release": true}))).await;
    check("end", on_chat(json!({"as": "done"}))).await;
    for path in ["conversations", "find?id=chat", "who-knows?fact=city", "stats"] {
        check(path, None).await;
    }
    for part in ["", "/log", "/told"] {
        check(&format!("conversations/{{id}}{part}"), None).await;
    }
    check("erase", on_chat(json!({"yes": true}))).await;

    assert_eq!(tried, document["paths"].as_object().unwrap().keys().cloned().collect());
}
