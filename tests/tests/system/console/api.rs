//! The JSON API.

use a2a_ledger::testing::{Method as Call, TestAgent};
use a2a_ledger_tests::{AGENT, CHAT, soon};
use reqwest::Method;
use serde_json::{Value, json};

use super::{OPERATOR, PASSPORT, READER, Reply, Served, asking};

#[tokio::test]
async fn a_conversation_can_be_run_from_opening_to_erasure_and_reads_as_on_the_command_line() {
    const ID: &str = "trip 7/b";
    let agent = asking("From where?").await;
    let served = Served::start(agent.url()).await;
    served.call("open", json!({"conversation": ID, "subjects": ["u1"], "turns": 1})).await;
    let asked = served.call("send", json!({"conversation": ID, "agent": AGENT, "text": "To Lisbon"})).await;
    let question = served.read("inbox").await["inbox"][0]["question_id"].clone();

    let held = served.call("send", json!({"conversation": ID, "question": question, "text": "Berlin"})).await;
    assert_eq!(held["escalation"]["reason"], "turn_budget");
    assert_eq!(served.read("inbox").await["inbox"][0]["actions"][0]["action"], "extend");
    assert_eq!(served.call("extend", json!({"conversation": ID, "turns": 1})).await["state"], "completed");
    assert_eq!(served.call("end", json!({"conversation": ID, "as": "done"})).await["status"], "done");

    let task = asked["task_id"].as_str().unwrap();
    for (path, command) in [
        ("conversations/trip%207%2Fb".to_owned(), &["show", ID][..]),
        ("conversations/trip%207%2Fb?at=2".to_owned(), &["show", ID, "--at", "2"]),
        ("conversations/trip%207%2Fb/told".to_owned(), &["told", ID]),
        ("conversations?status=done,open".to_owned(), &["list"]),
        (format!("find?id={task}"), &["find", task]),
        ("who-knows?subject=u1".to_owned(), &["who-knows", "--subject", "u1"]),
        ("stats".to_owned(), &["stats"]),
    ] {
        assert_eq!(served.read(&path).await, served.sandbox.json(0, command).await, "{path}");
    }

    assert_eq!(served.call("erase", json!({"subject": "u1"})).await["dry_run"], true);
    assert_eq!(served.call("erase", json!({"subject": "u1", "yes": true})).await["erased"][0]["actor"], "on-call");
    served.get(READER, "/api/v1/conversations/trip%207%2Fb").await.is(410);
}

#[tokio::test]
async fn an_idempotency_key_makes_one_turn_and_takes_no_other_message() {
    let agent = TestAgent::echo().start().await.unwrap();
    let served = Served::start(agent.url()).await;
    let send = async |key: &str, text: &str| {
        let request = served.request(Method::POST, "/api/v1/send").bearer_auth(OPERATOR).header("idempotency-key", key);
        Reply::to(request.body(json!({"conversation": CHAT, "agent": AGENT, "text": text}).to_string())).await
    };

    let (first, again) = tokio::join!(send("k1", "Pay"), send("\"k1\"", "Pay"));
    assert_eq!(first.is(200).json(), again.is(200).json());
    assert_eq!(send("k1", "Pay more").await.is(409).json()["refused"]["reason"], "key_reused");
    assert_eq!(agent.journal().count(Call::Send), 1);
}

#[tokio::test]
async fn a_bad_request_is_explained_and_leaves_nothing_behind() {
    let agent = TestAgent::echo().start().await.unwrap();
    let served = Served::start(agent.url()).await;
    let long = json!({"conversation": CHAT, "agent": AGENT, "text": "x".repeat(64 << 10)}).to_string();
    for (verb, body, status, says) in [
        ("send", "{", 400, "not a JSON object"),
        ("send", "{}", 400, "`conversation`"),
        ("send", r#"{"conversation": "c", "agent": "agent", "txt": "Hi"}"#, 400, "unknown field `txt`"),
        ("send", r#"{"conversation": "c", "agent": "agent"}"#, 400, "empty"),
        ("send", r#"{"conversation": "c", "agent": "agnet", "text": "Hi"}"#, 404, "agnet"),
        ("send", &long, 413, "65536 bytes"),
        ("resolve", r#"{"conversation": "c", "turn": 1}"#, 400, "exactly one"),
        ("end", r#"{"conversation": "c", "as": "done"}"#, 404, "no such conversation"),
        ("fact", r#"{"conversation": "c", "name": "seat", "share": null}"#, 400, "missing field `value`"),
        ("recover", r#"{"key": "k"}"#, 400, "unknown field `key`"),
        ("erase", r#"{"yes": true}"#, 400, "exactly one"),
    ] {
        let error = served.post(&format!("/api/v1/{verb}"), body).await.is(status).json();
        assert!(error["error"]["message"].as_str().unwrap().contains(says), "{error}");
    }
    for (path, says) in [
        ("conversations?state=open", "no parameter \"state\""),
        ("conversations?status=open&status=opne", "`status` cannot be read"),
        ("stats?since=today", "`since` cannot be read"),
        ("stats?reveal=true", "no parameter \"reveal\""),
        ("inbox?limit=-1", "`limit` cannot be read"),
        ("find", "`id`"),
        ("events?after=9", "the log ends"),
    ] {
        let error = served.get(READER, &format!("/api/v1/{path}")).await.is(400).json();
        assert!(error["error"]["message"].as_str().unwrap().contains(says), "{error}");
    }
    assert_eq!(served.ledger.reader().head().unwrap(), 0);
}

#[tokio::test]
async fn paging_misses_nothing_even_while_the_inbox_is_being_settled() {
    let agent = asking("From where?").await;
    let served = Served::start(agent.url()).await;
    let ids = ["a", "b", "c", "d", "e"];
    for id in ids {
        served.call("send", json!({"conversation": id, "agent": AGENT, "text": "To Lisbon"})).await;
    }
    let walk = async |path: &str, list: &str, cursor: &str, settle: bool| {
        let mut all = Vec::new();
        let mut next = Some(String::new());
        while let Some(from) = next {
            let page = served.read(&format!("{path}?limit=2&{cursor}={from}")).await;
            for item in page[list].as_array().unwrap() {
                if settle {
                    served.call("end", json!({"conversation": item["conversation"], "as": "abandoned"})).await;
                }
                all.push(item.get("seq").unwrap_or(&item["conversation"]).clone());
            }
            next = page["next"].as_u64().map(|next| next.to_string());
        }
        all
    };

    assert_eq!(walk("conversations", "conversations", "page", false).await, ["e", "d", "c", "b", "a"]);
    assert_eq!(walk("inbox", "inbox", "page", true).await, ids);
    let records = served.ledger.reader().records("a").unwrap().len();
    assert_eq!(walk("conversations/a/log", "records", "after", false).await, Vec::from_iter(1..=records));
}

/// Reads events up to the first that has this text, and gives each with its id.
async fn events_until(response: &mut reqwest::Response, last: &str) -> Vec<(u64, Value)> {
    let mut text = String::new();
    while !(text.contains(last) && text.ends_with("\n\n")) {
        text += str::from_utf8(&soon(response.chunk()).await.unwrap().unwrap()).unwrap();
    }
    assert!(!text.contains(PASSPORT));
    let field = |event: &str, name| event.lines().find_map(|line| line.strip_prefix(name).map(str::to_owned));
    let events = text.split("\n\n").filter_map(|event| Some((field(event, "id: ")?, field(event, "data: ")?)));
    events.map(|(id, data)| (id.parse().unwrap(), serde_json::from_str(&data).unwrap())).collect()
}

#[tokio::test]
async fn the_event_stream_resumes_with_no_gap_or_repeat_and_ends_with_the_ledger() {
    let served = Served::with(|_| Vec::new()).await;
    let record = async |id: &str, name: &str| {
        served.call("fact", json!({"conversation": id, "name": name, "value": PASSPORT, "sensitive": true})).await;
    };
    let stream = || served.request(Method::GET, "/api/v1/events?after=0&conversation=chat").bearer_auth(READER);
    record(CHAT, "first").await;
    let mut seen = events_until(&mut stream().send().await.unwrap(), "first").await;

    record("other", "elsewhere").await;
    record(CHAT, "missed").await;
    let mut resumed = stream().header("last-event-id", seen.last().unwrap().0).send().await.unwrap();
    record(CHAT, "live").await;
    seen.extend(events_until(&mut resumed, "\"live\"").await);

    let stored = served.ledger.reader().records(CHAT).unwrap();
    assert_eq!(Vec::from_iter(seen.iter().map(|(id, _)| *id)), Vec::from_iter(stored.iter().map(|it| it.position)));
    assert!(seen.iter().all(|(_, record)| record["conversation"] == CHAT));
    soon(served.ledger.shutdown()).await;
    assert_eq!(soon(resumed.chunk()).await.unwrap(), None);
}

#[tokio::test]
async fn another_request_is_shown_a_turns_progress_and_outcome_but_no_piece_of_a_sensitive_value() {
    let steps =
        a2a_ledger::testing::Steps::new().progress("Checking").chunk("pass", "X123").chunk("pass", "4567").complete();
    let agent = a2a_ledger::testing::TestAgent::scripted(move |_| steps.clone()).streaming(true).start().await.unwrap();
    let served = Served::start(agent.url()).await;
    served.call("send", json!({"conversation": CHAT, "agent": AGENT, "text": "Book", "no_wait": true})).await;
    let watch = async || served.get(READER, "/api/v1/conversations/chat/progress?turn=1").await.is(200).text;
    let text = watch().await;
    let mut names = Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix("event: ")));
    names.dedup();
    assert!(names == ["status", "artifact", "outcome"] && text.contains("Checking"), "{text}");

    served.call("fact", json!({"conversation": CHAT, "name": "passport", "value": PASSPORT, "sensitive": true})).await;
    let text = watch().await;
    assert!(text.contains("event: outcome") && !text.contains("X123"), "{text}");
    served.get(READER, "/api/v1/conversations/chat/progress?turn=2").await.is(404);
}
