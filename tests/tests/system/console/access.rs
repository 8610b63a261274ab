//! Who is let in, and what is recorded of them.

use a2a_ledger::{
    console::{Caller, Console},
    record::Event,
};
use a2a_ledger_tests::{AGENT, CHAT, soon};
use projections::{Input, WithInputs};
use reqwest::Method;
use serde_json::json;

use super::{OPERATOR, PASSPORT, READER, Reply, Served, asking, http};

const PAGES: [&str; 11] = [
    "",
    "/conversations",
    "/conversations/1",
    "/conversations/1/turns/1",
    "/conversations/1/turns/1/bytes/1",
    "/conversations/1/turns/1/files/1",
    "/search?q=chat",
    "/stats",
    "/changes",
    "/metrics",
    "/api/v1/openapi.json",
];
const FORMS: [&str; 3] = ["/act", "/personal-report", "/conversations/1/reveal"];

/// With a conversation in which the passport number was sent, and repeated by the agent.
async fn served() -> Served {
    let agent = asking("Is X1234567 right?").await;
    let served = Served::start(agent.url()).await;
    let fact =
        json!({"conversation": CHAT, "name": "passport", "value": PASSPORT, "share": [AGENT], "sensitive": true});
    served.call("fact", fact).await;
    served.call("send", json!({"conversation": CHAT, "agent": AGENT, "text": "Book it"})).await;
    served
}

async fn routes(served: &Served) -> Vec<(Method, String)> {
    let document = served.read("openapi.json").await;
    let api = document["paths"].as_object().unwrap().iter().map(|(path, methods)| {
        let method = if methods["post"].is_null() { Method::GET } else { Method::POST };
        (method, format!("/api/v1{}", path.replace("{id}", CHAT)))
    });
    let rest = PAGES.map(|path| (Method::GET, path)).into_iter().chain(FORMS.map(|path| (Method::POST, path)));
    api.chain(rest.map(|(method, path)| (method, path.to_owned()))).collect()
}

#[tokio::test]
async fn every_route_but_health_refuses_a_caller_without_rights() {
    let served = served().await;
    let routes = routes(&served).await;
    let head = served.ledger.reader().head().unwrap();
    let others = ["/sign-in", "/sign-out", "/push", "/unknown"].map(|path| (Method::POST, path.to_owned()));
    assert!(routes.len() > 30);

    for (method, path) in routes.iter().chain(&others) {
        let request = || served.request(method.clone(), path);
        for request in [request(), request().bearer_auth("not-one-of-the-tokens")] {
            let reply = Reply::to(request).await;
            assert_eq!(reply.status, 401, "{method} {path}");
            assert!(!reply.text.contains("Book it"));
        }
    }
    for (method, path) in routes.iter().filter(|(method, _)| method == Method::POST) {
        assert_eq!(Reply::to(served.request(method.clone(), path).bearer_auth(READER)).await.status, 403, "{path}");
    }
    assert_eq!(served.ledger.reader().head().unwrap(), head);

    assert_eq!(served.get("", "/health").await.is(200).json(), json!({"status": "ok"}));
    soon(served.ledger.shutdown()).await;
    assert_eq!(served.get("", "/health").await.is(503).json(), json!({"status": "stopping"}));
}

#[tokio::test]
async fn a_request_from_another_site_or_for_another_host_is_refused() {
    let served = served().await;
    let status = async |method, path, headers: &[(&str, &str)]| {
        let request =
            served.request(method, path).bearer_auth(OPERATOR).body(json!({"conversation": CHAT}).to_string());
        Reply::to(headers.iter().fold(request, |request, (name, value)| request.header(*name, *value))).await.status
    };
    let hold = async |headers: &[(&str, &str)]| status(Method::POST, "/api/v1/hold", headers).await;

    assert_eq!(hold(&[("host", "other.example")]).await, 403);
    assert_eq!(hold(&[("origin", "https://other.example")]).await, 403);
    assert_eq!(hold(&[("origin", "null")]).await, 403);
    assert_eq!(hold(&[("host", "localhost:1"), ("origin", "http://localhost:2")]).await, 403);
    assert_eq!(hold(&[("sec-fetch-site", "same-site")]).await, 403);
    assert!(!served.sandbox.stored(CHAT).held);
    assert_eq!(hold(&[("host", "OPS.example:443"), ("origin", "https://ops.example:443")]).await, 200);

    let link = [("sec-fetch-site", "cross-site"), ("sec-fetch-dest", "document")];
    assert_eq!(status(Method::GET, "/conversations/1", &link).await, 200);
    assert_eq!(status(Method::GET, "/api/v1/conversations/chat?reveal=true", &link).await, 403);
    assert_eq!(status(Method::GET, "/conversations/1", &[link[0], ("sec-fetch-dest", "iframe")]).await, 403);
}

#[tokio::test]
async fn a_sensitive_value_is_shown_only_to_an_operator_who_is_put_on_record() {
    let served = served().await;
    let reveals = || {
        let events = served.ledger.reader().records(CHAT).unwrap().into_iter().flat_map(|record| record.events);
        events.filter(|event| *event == Event::Revealed { actor: "on-call".to_owned() }).count()
    };
    let reads = ["inbox", "who-knows?fact=passport", "conversations/chat", "conversations/chat/told"];
    let reads = reads.into_iter().chain(["conversations/chat/log?wire=true"]).map(|path| format!("/api/v1/{path}"));
    for path in reads.chain(["", "/conversations/1", "/conversations/1?at=3"].map(str::to_owned)) {
        let text = served.get(OPERATOR, &path).await.is(200).text;
        assert!(text.contains("[masked]") && !text.contains(PASSPORT), "{path}: {text}");
    }
    assert_eq!(served.call("wait", json!({"conversation": CHAT, "turn": 1})).await["question"], "Is [masked] right?");
    served.get(READER, "/api/v1/conversations/chat?reveal=true").await.is(403);
    assert_eq!(reveals(), 0);

    let shown = served.get(OPERATOR, "/api/v1/conversations/chat?reveal=true").await.is(200);
    assert_eq!(
        (shown.json()["facts"]["passport"]["value"].as_str(), shown.header("cache-control")),
        (Some(PASSPORT), "no-store")
    );
    let revealed = served.post("/conversations/1/reveal", "reason=a+complaint").await.is(303);
    let page = served.page(OPERATOR, revealed.header("location")).await;
    assert!(page.contains(PASSPORT) && page.contains("reason: a complaint"));
    assert_eq!(reveals(), 2);
}

#[tokio::test]
async fn a_caller_cannot_act_under_another_name() {
    let served = served().await;
    served.call("hold", json!({"conversation": CHAT, "by": "legal"})).await;

    let inputs = served.ledger.reader().records(CHAT).unwrap().into_iter().flat_map(|record| record.inputs().to_vec());
    let actors = inputs.filter_map(|input| if let Input::Command(order) = input { Some(order.actor) } else { None });
    assert_eq!(actors.collect::<Vec<_>>(), ["on-call", "on-call", "on-call", "on-call for legal"]);
}

#[tokio::test]
async fn a_link_that_is_followed_with_the_cookie_records_no_reveal() {
    let served = served().await;
    served.call("open", json!({"conversation": "linked"})).await;
    let signed_in = served.post("/sign-in", format!("token={OPERATOR}")).await.is(303);
    let (cookie, _) = signed_in.header("set-cookie").split_once(';').unwrap();
    let follow = |path| Reply::to(served.request(Method::GET, path).header("cookie", cookie));
    follow("/api/v1/conversations/linked").await.is(200);
    follow("/api/v1/conversations/linked?reveal=true").await.is(403);
    assert_eq!(served.ledger.reader().records("linked").unwrap().len(), 1);
}

#[tokio::test]
async fn signing_in_gives_a_cookie_that_is_not_the_token_and_leads_only_to_our_pages() {
    let served = served().await;
    let sign_in = async |next: &str| served.post("/sign-in", format!("token={READER}&next={next}")).await.is(303);

    assert_eq!(sign_in("//other.example").await.header("location"), "/ops");
    let signed_in = sign_in("/stats").await;
    assert_eq!(signed_in.header("location"), "/ops/stats");
    let (cookie, attributes) = signed_in.header("set-cookie").split_once(';').unwrap();
    assert!(!cookie.contains(READER) && attributes.contains("HttpOnly") && attributes.contains("Path=/ops"));

    let inbox = Reply::to(served.request(Method::GET, "").header("cookie", cookie)).await.is(200).text;
    assert!(inbox.contains("read-only") && !inbox.contains("/ops/act"));
    Reply::to(served.request(Method::POST, "/act").header("cookie", cookie)).await.is(403);
}

#[tokio::test]
async fn signing_out_revokes_that_cookie_and_its_streams_and_no_other() {
    let served = served().await;
    let sign_in = async || {
        let signed_in = served.post("/sign-in", format!("token={OPERATOR}")).await.is(303);
        signed_in.header("set-cookie").split_once(';').unwrap().0.to_owned()
    };
    let leaving = sign_in().await;
    let staying = sign_in().await;
    let with = |cookie: &str, method, path| served.request(method, path).header("cookie", cookie);
    let events = soon(with(&leaving, Method::GET, "/api/v1/events").send()).await.unwrap();
    assert_eq!(events.status(), 200);

    Reply::to(with(&leaving, Method::POST, "/sign-out")).await.is(303);

    Reply::to(with(&leaving, Method::GET, "")).await.is(401);
    Reply::to(with(&staying, Method::GET, "")).await.is(200);
    served.call("hold", json!({"conversation": CHAT})).await;
    assert!(!soon(events.text()).await.unwrap().contains("data:"));
}

#[tokio::test]
async fn a_service_can_vouch_for_a_caller_itself() {
    let served = served().await;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/api/v1", listener.local_addr().unwrap());
    let router = Console::new(&served.ledger).router().layer(axum::Extension(Caller::reader("support")));
    tokio::spawn(async { axum::serve(listener, router).await });

    assert_eq!(Reply::to(http().get(format!("{url}/inbox"))).await.is(200).json()["total"], 1);
    Reply::to(http().post(format!("{url}/recover"))).await.is(403);
    assert!(Console::new(&served.ledger).token("short", Caller::reader("support")).is_err());
}
