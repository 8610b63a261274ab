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
        let common = ["conversation", "key", "reason", "by", "seen"];
        let documented = fields.unwrap().keys().map(String::as_str).filter(|name| !common.contains(name));
        // The complaint about an unknown field lists those that are known.
        let error = served.post(&format!("/api/v1{path}"), json!({"conversation": CHAT, "_": 1})).await.is(400).json();
        let taken = error["error"]["message"].as_str().unwrap().split('`').skip(3).step_by(2);
        assert_eq!(BTreeSet::from_iter(documented), taken.filter(|name| !common.contains(name)).collect(), "{path}");
    }
}

/// Every value in a document, with its place.
fn walk<'a>(value: &'a Value, at: String, found: &mut Vec<(String, &'a Value)>) {
    match value {
        Value::Object(fields) => fields.iter().for_each(|(name, field)| walk(field, format!("{at}/{name}"), found)),
        Value::Array(items) => items.iter().for_each(|item| walk(item, at.clone(), found)),
        _ => {}
    }
    found.push((at, value));
}

#[tokio::test]
async fn every_field_parameter_and_route_is_described() {
    let served = Served::with(|_| Vec::new()).await;
    let document = served.read("openapi.json").await;
    let mut all = Vec::new();
    walk(&document, String::new(), &mut all);

    let mut descriptions = Vec::new();
    for (at, value) in all {
        for (name, property) in value["properties"].as_object().into_iter().flatten() {
            descriptions.push((format!("{at}/{name}"), &property["description"]));
        }
        if value["in"].is_string() {
            descriptions.push((format!("{at}/{}", value["name"]), &value["description"]));
        }
        if value["operationId"].is_string() {
            descriptions.push((at.clone(), &value["summary"]));
        }
        if let Some(reference) = value["$ref"].as_str() {
            assert!(document.pointer(&reference[1..]).is_some(), "{at} refers to {reference}");
        }
    }
    assert!(descriptions.len() > 400, "only {} were found", descriptions.len());
    // A link to a Rust item would mean nothing to the document's reader.
    descriptions.retain(|(_, text)| text.as_str().is_none_or(|text| text.is_empty() || text.contains("[`")));
    assert_eq!(descriptions, []);
}

/// Validates a value by the keywords that the document uses, and gives the fields that the schema accounts for.
fn validate<'a>(value: &'a Value, schema: &Value, document: &Value) -> Result<BTreeSet<&'a String>, String> {
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_u64() && !schema["type"].to_string().contains("number") => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    let is_allowed = *schema != false
        && schema.get("type").is_none_or(|kinds| kinds.to_string().contains(kind))
        && schema.get("const").is_none_or(|only| only == value)
        && schema["enum"].as_array().is_none_or(|all| all.contains(value))
        && schema["required"].as_array().into_iter().flatten().all(|name| value.get(name.as_str().unwrap()).is_some());
    if !is_allowed {
        return Err(format!("{value} does not fit {schema}"));
    }
    let mut known = BTreeSet::new();
    if let Some(reference) = schema["$ref"].as_str() {
        known = validate(value, document.pointer(&reference[1..]).unwrap(), document)?;
    }
    if let Some(choices) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
        known.extend(choices.iter().map(|choice| validate(value, choice, document)).reduce(Result::or).unwrap()?);
    }
    for (name, field) in value.as_object().into_iter().flatten() {
        if let Some(schema) = schema["properties"].get(name).or(schema.get("additionalProperties")) {
            fits(field, schema, document).map_err(|error| format!("{name}: {error}"))?;
            known.insert(name);
        }
    }
    for item in value.as_array().into_iter().flatten() {
        fits(item, &schema["items"], document)?;
    }
    Ok(known)
}

/// Stricter than JSON Schema: unless the schema takes any JSON, it has to describe every field of an object.
fn fits(value: &Value, schema: &Value, document: &Value) -> Result<(), String> {
    let known = validate(value, schema, document)?;
    let takes_any = ["type", "$ref", "anyOf", "oneOf"].iter().all(|keyword| schema.get(keyword).is_none());
    match value.as_object().into_iter().flatten().find(|(name, _)| !takes_any && !known.contains(name)) {
        Some((name, _)) => Err(format!("{name} is not in the schema")),
        None => Ok(()),
    }
}

#[tokio::test]
async fn every_request_and_result_fits_its_schema() {
    let agent = asking("From where?").await;
    let served = Served::start(agent.url()).await;
    let document = served.read("openapi.json").await;
    let assert_fits = |value: &Value, body: &Value| {
        let schema = &body["content"]["application/json"]["schema"];
        assert!(schema["$ref"].is_string() || schema["properties"].is_object(), "{body}");
        assert_eq!(fits(value, schema, &document), Ok(()));
    };
    let not_json = [
        "/events",
        "/export",
        "/report",
        "/conversations/{id}/report",
        "/conversations/{id}/file",
        "/conversations/{id}/progress",
    ];
    let mut tried = BTreeSet::from(not_json.map(str::to_owned));
    let mut check = async |path: &str, body: Option<Value>| {
        let (method, result) = match &body {
            Some(body) => ("post", served.call(path, body.clone()).await),
            None => ("get", served.read(&path.replace("{id}", CHAT)).await),
        };
        let path = format!("/{}", path.split('?').next().unwrap());
        let operation = &document["paths"][&path][method];
        body.inspect(|body| assert_fits(body, &operation["requestBody"]));
        assert_fits(&result, &operation["responses"]["200"]);
        tried.insert(path);
        result
    };
    let on_chat = |mut body: Value| {
        body["conversation"] = CHAT.into();
        Some(body)
    };

    check("open", on_chat(json!({"subjects": ["ada"], "turns": 1}))).await;
    check("fact", on_chat(json!({"name": "city", "value": "Berlin", "share": [AGENT]}))).await;
    check("send", on_chat(json!({"agent": AGENT, "text": "To Lisbon", "metadata": {"fare": 1.5}}))).await;
    check("send", on_chat(json!({"agent": AGENT, "text": "Porto"}))).await;
    check("note", on_chat(json!({"kind": "customer", "text": "A window seat", "data": {"row": 3}}))).await;
    check("recover", Some(json!({}))).await;
    check("inbox", None).await;
    check("resolve", on_chat(json!({"turn": 2, "drop": true}))).await;
    check("send", on_chat(json!({"agent": AGENT, "text": "Berlin"}))).await;
    check("extend", on_chat(json!({"turns": 2}))).await;
    check("extend", on_chat(json!({"deadline_ms": 1000}))).await;
    check("wait", on_chat(json!({"turn": 3}))).await;
    let asked = check("send", on_chat(json!({"agent": AGENT, "text": "And back"}))).await;
    check("cancel", on_chat(json!({"agent": AGENT, "task": asked["task_id"]}))).await;
    for verb in ["deny", "approve"] {
        let on_claim = |mut body: Value| {
            body["conversation"] = "claim".into();
            Some(body)
        };
        let held = check("send", on_claim(json!({"agent": AGENT, "text": "Pay", "needs_approval": "a lot"}))).await;
        check("inbox", None).await;
        check(verb, on_claim(json!({"turn": held["turn"]}))).await;
    }
    check("remote", on_chat(json!({}))).await;
    check("erase", on_chat(json!({}))).await;
    check("withdraw-erasure", on_chat(json!({}))).await;
    check("hold", on_chat(json!({"release": true}))).await;
    check("end", on_chat(json!({"as": "done"}))).await;
    for path in [
        "conversations",
        "find?id=chat",
        "who-knows?fact=city",
        "stats",
        "agents",
        "verify",
        "checkpoint",
        "told?subject=ada",
    ] {
        check(path, None).await;
    }
    let checkpoint = super::evidence::in_query(&served.ledger.reader().checkpoint().unwrap().to_string());
    check(&format!("consistency?old={checkpoint}&new={checkpoint}"), None).await;
    for part in ["", "/log", "/log?wire=true", "/told"] {
        check(&format!("conversations/{{id}}{part}"), None).await;
    }
    for (agent, status) in [(AGENT, 409), ("agnet", 404)] {
        let send = json!({"conversation": CHAT, "agent": agent, "text": "More"});
        let problem = served.post("/api/v1/send", send).await.is(status).json();
        assert_fits(&problem, &document["paths"]["/send"]["post"]["responses"]["default"]);
    }
    check("erase", on_chat(json!({"yes": true}))).await;
    check("receipts", None).await;
    check("compact", Some(json!({}))).await;
    check("checkpoint-status", None).await;

    assert_eq!(tried, document["paths"].as_object().unwrap().keys().cloned().collect());
}
