//! Callers who are confined to a label, tried on every route that the console has.

use std::collections::BTreeSet;

use a2a_ledger::{
    End, Fact,
    audit::Selection,
    console::{Caller, Console},
    testing::TestAgent,
};
use a2a_ledger_tests::{AGENT, Expect, Running, Sandbox, soon};
use regex_lite::Regex;
use reqwest::Method;
use serde_json::{Value, json};

use super::{ACME, PASSPORT, Reply, Served, asking, http};

const SUBJECT: &str = "Ada";

/// Acme has `acme-1`. Globex has `globex-1`, which is #1 and waits too, `globex-ended`, and the erased `globex-gone`.
async fn two_tenants() -> (Served, TestAgent) {
    let agent = asking("From where?").await;
    let served = Served::start(agent.url()).await;
    let open = |id: &str, subject| {
        served.ledger.conversation(id).label("tenant", id.split('-').next().unwrap()).subject(subject).open().must()
    };
    let theirs = open("globex-1", SUBJECT).await;
    theirs.record(Fact::new("globex_passport", PASSPORT).sensitive()).must().await;
    theirs.record(Fact::new("city", "Globexville").share(AGENT)).must().await;
    theirs.send(AGENT, "Globex goes to Lisbon").must().await;
    for id in ["globex-ended", "globex-gone"] {
        open(id, "ADA").await.end(End::Done).must().await;
    }
    served.ledger.erase(Selection::Conversation("globex-gone".into())).must().await;
    open("acme-1", SUBJECT).await.send(AGENT, "To Porto").must().await;
    (served, agent)
}

impl Served {
    async fn as_acme(&self, path: &str, body: Option<Value>) -> Reply {
        let request = self.request(if body.is_some() { Method::POST } else { Method::GET }, path).bearer_auth(ACME);
        Reply::to(request.body(body.map(|body| body.to_string()).unwrap_or_default())).await
    }
}

/// axum lists its routes nowhere but in its `Debug` output.
fn routes(served: &Served) -> BTreeSet<String> {
    let router = format!("{:?}", Console::new(&served.ledger).router());
    let paths = Regex::new(r#"RouteId\(\d+\): "(/[^"]*)""#).unwrap();
    let paths = paths.captures_iter(&router).map(|found| found[1].to_owned());
    paths.filter(|path| !path.contains("__private__")).collect()
}

/// What a command on one conversation takes beside that conversation's id.
fn arguments(verb: &str) -> Option<Value> {
    Some(match verb {
        "open" | "withdraw-erasure" | "hold" | "remote" => json!({}),
        "erase" => json!({"yes": true}),
        "fact" => json!({"name": "city", "value": "Oslo"}),
        "note" => json!({"kind": "call", "text": "Oslo"}),
        "send" => json!({"agent": AGENT, "text": "Oslo"}),
        "wait" | "approve" | "deny" => json!({"turn": 1}),
        "resolve" => json!({"turn": 1, "drop": true}),
        "extend" => json!({"turns": 1}),
        "cancel" => json!({"agent": AGENT, "task": "t"}),
        "end" => json!({"as": "abandoned"}),
        _ => return None,
    })
}

#[tokio::test]
async fn no_route_shows_or_changes_anything_of_another_tenant() {
    let (served, _agent) = two_tenants().await;
    let head = served.ledger.reader().head().unwrap();
    let routes = routes(&served);
    assert!(routes.len() > 30 && routes.contains("/api/v1/send") && routes.contains("/search"), "{routes:?}");
    let seen = |reply: Reply| {
        assert!(!reply.text.to_lowercase().contains("globex") && !reply.text.contains("ADA"), "{}", reply.text);
        (reply.status, Regex::new("[0-9a-f]{32}").unwrap().replace_all(&reply.text, "").into_owned())
    };
    let theirs = [("globex-1", "1"), ("globex-ended", "2"), ("globex-gone", "3")];

    for route in &routes {
        let name = route.strip_prefix("/api/v1/").unwrap_or(route);
        let about = async |(id, stream): (&str, &str)| {
            let path =
                route.replace("{id}", id).replace("{stream}", stream).replace("{turn}", "1").replace("{number}", "1");
            seen(match (name, arguments(name)) {
                (_, Some(mut body)) => {
                    body["conversation"] = id.into();
                    served.as_acme(&path, Some(body)).await
                }
                ("/act", _) => {
                    let form = format!("item={stream}&action=abandoned&once=1");
                    Reply::to(served.request(Method::POST, &path).bearer_auth(ACME).body(form)).await
                }
                ("/conversations/{stream}/reveal", _) => served.as_acme(&path, Some(json!({}))).await,
                ("/settled", _) => served.as_acme(&format!("{path}?item={stream}-1-0-0"), None).await,
                ("find", _) => served.as_acme(&format!("{path}?id=%23{stream}"), None).await,
                ("receipts" | "export", _) => served.as_acme(&format!("{path}?conversation={id}"), None).await,
                ("conversations/{id}/progress" | "conversations/{id}/file", _) => {
                    served.as_acme(&format!("{path}?turn=1"), None).await
                }
                _ => served.as_acme(&path, None).await,
            })
        };
        match name {
            // These would open an id that is free, so they cannot hide that one is not.
            "open" | "fact" | "note" | "send" => {
                for conversation in theirs {
                    let (status, text) = about(conversation).await;
                    assert!(status == 409 && text.contains("id_taken"), "{route}: {text}");
                }
            }
            "find"
            | "/act"
            | "/settled"
            | "/conversations/{stream}"
            | "/conversations/{stream}/reveal"
            | "/conversations/{stream}/turns/{turn}"
            | "/conversations/{stream}/turns/{turn}/bytes/{number}"
            | "/conversations/{stream}/turns/{turn}/files/{number}"
            | "conversations/{id}"
            | "conversations/{id}/log"
            | "conversations/{id}/told"
            | "conversations/{id}/report"
            | "/conversations/{stream}/report"
            | "conversations/{id}/file"
            | "conversations/{id}/progress"
            | "wait"
            | "resolve"
            | "approve"
            | "deny"
            | "extend"
            | "cancel"
            | "end"
            | "hold"
            | "remote"
            | "erase"
            | "withdraw-erasure"
            | "receipts" => {
                let absent = about(("nobodys", "99")).await;
                assert!(absent.0 == 404 || ["find", "/act", "/settled"].contains(&name), "{route}: {absent:?}");
                for conversation in theirs {
                    assert_eq!(about(conversation).await, absent, "{route}");
                }
            }
            "conversations" | "inbox" | "/" | "/conversations" | "/search" => {
                let path = if name == "/" { "" } else { route };
                let query = if name == "/search" { "?q=Ada" } else { "" };
                let (_, text) = seen(served.as_acme(&format!("{path}{query}"), None).await.is(200));
                assert!(text.contains("acme-1"), "{route}: {text}");
            }
            "told" | "report" => {
                let (_, text) = seen(served.as_acme(&format!("{route}?subject=Ada"), None).await.is(200));
                assert!(text.contains("To Porto"), "{route}: {text}");
            }
            "export" => {
                let absent = about(("nobodys", "99")).await;
                for conversation in theirs {
                    assert_eq!((about(conversation).await, absent.0), (absent.clone(), 404));
                }
                // A whole bundle would put a reveal on record, and this test holds that nothing is written.
                let (_, text) = seen(served.as_acme(&format!("{route}?subject=Ada&redact=true"), None).await.is(200));
                assert_eq!(text.matches(r#"{"conversation":"#).count(), 1, "{text}");
            }
            "/personal-report" => {
                let request = served.request(Method::POST, route).bearer_auth(ACME).body("subject=ADA");
                seen(Reply::to(request).await.is(404));
            }
            "who-knows" => {
                for (query, count) in [("fact=city", 0), ("subject=Ada", 1)] {
                    let (_, text) = seen(served.as_acme(&format!("{route}?{query}"), None).await.is(200));
                    assert_eq!(serde_json::from_str::<Value>(&text).unwrap()["conversations"], count);
                }
            }
            "stats" => assert_eq!(served.as_acme(route, None).await.json()["conversations"], 1),
            "/stats" => assert!(served.as_acme(route, None).await.text.contains(">Conversations</a></dt><dd>1<")),
            "/metrics" => {
                let text = served.as_acme(route, None).await.text;
                assert!(text.contains("a2a_ledger_inbox_items 1\n") && !text.contains("log_position"), "{text}");
            }
            "recover" => drop(seen(served.as_acme(route, Some(json!({}))).await.is(200))),
            // The first two have a test of their own. The rest show nothing of any conversation.
            "events" | "/changes" | "openapi.json" | "/health" | "/push" | "/sign-in" | "/sign-out" => {}
            _ => {
                let path = Regex::new(r"\{\w+\}").unwrap().replace_all(route, "acme-1");
                for body in [None, Some(json!({}))] {
                    let reply = served.as_acme(&path, body).await;
                    assert_eq!((reply.status, route), (403, route), "this test must say how an open route confines");
                }
            }
        }
    }
    for selection in
        [json!({"subject": "ADA", "yes": true}), json!({"ended_before": "2999-01-01T00:00:00Z", "yes": true})]
    {
        let receipt = served.as_acme("/api/v1/erase", Some(selection)).await.is(200);
        assert_eq!([&receipt.json()["erased"], &receipt.json()["earlier"]], [&json!([]); 2]);
        seen(receipt);
    }
    assert_eq!(served.ledger.reader().head().unwrap(), head);
    served.as_acme("/api/v1/not-yet-written", None).await.is(403);

    // Their own erasure is the only one that they are told of.
    served.as_acme("/api/v1/end", Some(json!({"conversation": "acme-1", "as": "abandoned"}))).await.is(200);
    served.as_acme("/api/v1/erase", Some(json!({"subject": SUBJECT, "yes": true}))).await.is(200);
    served.as_acme("/api/v1/conversations/acme-1", None).await.is(410);
    assert_eq!(served.as_acme("/api/v1/receipts", None).await.json()["erased"].as_array().unwrap().len(), 1);
    assert_eq!(served.ledger.confined("tenant", "acme").reader().after(0, 99).unwrap().erased.len(), 1);
    assert_eq!(served.ledger.reader().verify().unwrap().erased, 2);
}

#[tokio::test]
async fn streams_carry_only_the_callers_own_records() {
    let (served, _agent) = two_tenants().await;
    let get = |path: String| served.request(Method::GET, &path).bearer_auth(ACME).send();
    let head = served.ledger.reader().head().unwrap();
    let mut events = get("/api/v1/events?after=0".to_owned()).await.unwrap();
    let change = tokio::spawn(get(format!("/changes?after={head}")));
    served.call("send", json!({"conversation": "globex-1", "agent": AGENT, "text": "Berlin"})).await;
    assert!(!change.is_finished(), "another tenant's turn redrew the page");
    served.call("fact", json!({"conversation": "acme-1", "name": "last", "value": 1})).await;
    assert_eq!(soon(change).await.unwrap().unwrap().status(), 204);

    let mut text = String::new();
    while !text.contains("\"last\"") {
        text += str::from_utf8(&soon(events.chunk()).await.unwrap().unwrap()).unwrap();
    }
    assert!(text.contains("To Porto") && !text.to_lowercase().contains("globex"), "{text}");
}

#[tokio::test]
async fn what_a_confined_caller_opens_is_theirs_and_another_tenants_secrets_do_not_show_through_the_guard() {
    let (served, _agent) = two_tenants().await;
    let post = |verb: &'static str, body| served.as_acme(verb, Some(body));
    post("/api/v1/send", json!({"conversation": "new", "agent": AGENT, "text": "Hello"})).await.is(200);
    let opened = post("/api/v1/open", json!({"conversation": "new", "labels": {"desk": "A, b"}})).await.is(200);
    assert_eq!(opened.json()["labels"], json!({"tenant": "acme", "desk": "A, b"}));
    assert_eq!(served.as_acme("/api/v1/inbox?label=desk%3DA,+b&reason=Question", None).await.json()["total"], 1);
    let listed = served.as_acme("/api/v1/conversations?label=tenant%3Dglobex", None).await;
    assert_eq!(listed.json()["conversations"], json!([]));
    post("/api/v1/open", json!({"conversation": "planted", "labels": {"tenant": "globex"}})).await.is(400);

    let guess = |id| json!({"conversation": id, "agent": AGENT, "text": PASSPORT, "new": true});
    assert_eq!(post("/api/v1/send", guess("acme-1")).await.is(200).json()["parts"][0]["text"], PASSPORT);
    for (id, labels) in [("globex-2", json!({"tenant": "globex"})), ("no-tenant", json!({}))] {
        served.call("open", json!({"conversation": id, "labels": labels, "subjects": [SUBJECT]})).await;
        assert_eq!(served.post("/api/v1/send", guess(id)).await.is(409).json()["refused"]["reason"], "sensitive");
    }
}

#[tokio::test]
async fn serve_confines_the_callers_in_its_configuration() {
    let sandbox = Sandbox::new();
    let caller = "[callers.acme-desk]\ntoken_env = \"ACME_TOKEN\"\nlabel = \"tenant=acme\"";
    sandbox.configure_agent("http://127.0.0.1:9", caller);
    sandbox.json(0, &["open", "ours", "--label", "tenant=acme"]).await;
    sandbox.json(0, &["open", "theirs"]).await;
    let mut serve = sandbox.command(&["serve", "--listen", "127.0.0.1:0", "--json"]);
    assert!(Running::start(&mut serve).finish().await.exits(2).stdout.contains("ACME_TOKEN"));

    let mut service = Running::start(serve.env("ACME_TOKEN", ACME));
    let said: Value = serde_json::from_str(&service.line().await).unwrap();
    let url = |path| format!("{}/api/v1/{path}", said["url"].as_str().unwrap());
    let listed = Reply::to(http().get(url("conversations")).bearer_auth(ACME)).await.json();
    assert_eq!(
        (&listed["conversations"][0]["conversation"], &listed["conversations"][1]),
        (&json!("ours"), &Value::Null)
    );
    Reply::to(http().post(url("open")).bearer_auth(ACME).body(r#"{"conversation": "c"}"#)).await.is(403);
    service.kill().await;
}

#[tokio::test]
async fn a_token_with_a_label_that_could_not_be_stored_is_refused() {
    let served = Served::with(|_| Vec::new()).await;
    assert!(Console::new(&served.ledger).token(ACME, Caller::reader("desk").confined("tenant", "")).is_err());
}
