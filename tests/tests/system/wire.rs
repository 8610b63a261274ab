//! Cards, credentials, limits and the `agents` command, over real HTTP.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use a2a_ledger::{
    Agent, CredentialSource, Credentials, Error, Limits, OAuth2, Part, Principal, Protocol, Reason, TurnState,
    testing::{Fault, Method, Steps, TestAgent},
};
use a2a_ledger_tests::{AGENT, CHAT, Expect, Judge, Running, Sandbox, impatient, soon, until};
use axum::{
    Json, Router,
    http::Uri,
    routing::{get, post},
};
use projections::Lookup;
use serde_json::{Value, json};

const CARD: &str = "/.well-known/agent-card.json";

/// Serves the routes that `routes` makes for a free loopback port, and gives the URL.
async fn serve(routes: impl FnOnce(u16) -> Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, routes(address.port())).into_future());
    format!("http://{address}")
}

fn card(endpoint: &str) -> Json<Value> {
    let interface = json!({"url": endpoint, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"});
    Json(json!({"name": "odd\u{1b}[2J\nname", "supportedInterfaces": [interface]}))
}

fn stored_text(sandbox: &Sandbox) -> String {
    json!(sandbox.reader().records(CHAT).unwrap()).to_string()
}

#[tokio::test]
async fn a_card_at_a_custom_path_that_names_a_wildcard_host_and_the_wrong_version_still_works() {
    let methods = Arc::new(Mutex::new(Vec::new()));
    let called = methods.clone();
    let speak_0_3 = async move |Json(request): Json<Value>| {
        called.lock().unwrap().extend(request["params"].get("message").map(|_| request["method"].clone()));
        Json(match request["method"] == "message/send" {
            true => json!({"result": {"kind": "message", "parts": [{"kind": "text", "text": "Hi"}]}}),
            false => json!({"error": {"code": -32601, "message": "Method not found"}}),
        })
    };
    let url = serve(|port| {
        let card = async move |uri: Uri| {
            assert_eq!(uri.query(), Some("agent=a%2Fb"));
            card(&format!("http://0.0.0.0:{port}/rpc"))
        };
        Router::new().route("/cards", get(card)).route("/rpc", post(speak_0_3))
    });
    let url = url.await;
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(Agent::new(format!("{url}/cards?agent=a%2Fb")).attempts(1)).await;

    for _ in 0..2 {
        chat.send(AGENT, "Hello").must().await.is(TurnState::Replied);
    }

    assert_eq!(*methods.lock().unwrap(), ["message/send", "message/send"]);
    let stored = sandbox.stored(CHAT);
    let route = stored.threads()[AGENT].route.as_ref().unwrap();
    assert_eq!((route.protocol, &route.endpoint), (Protocol::V03, &format!("{url}/rpc")));
}

#[tokio::test]
async fn neither_a_card_nor_a_redirect_nor_a_part_leads_to_another_origin() {
    let elsewhere = TestAgent::echo().start().await.unwrap();
    let endpoint = format!("{}/rpc", elsewhere.url());
    let named = card(&endpoint);
    let moved = axum::response::Redirect::temporary(&endpoint);
    let url = serve(|_| Router::new().route(CARD, get(async || named)).route("/rpc", post(async || moved))).await;
    let echo = TestAgent::echo().start().await.unwrap();
    let cases = [
        (Agent::new(&url), TurnState::NotSent),
        (Agent::new(&url).endpoint(format!("{url}/rpc")), TurnState::Rejected),
        (Agent::new(echo.url()), TurnState::Completed),
    ];
    for (settings, state) in cases {
        let sandbox = Sandbox::new();
        let (_ledger, chat) = sandbox.chat(settings.credentials(Credentials::bearer("hunter2"))).await;
        let outcome = chat.send(AGENT, Part::url(format!("{}{CARD}", elsewhere.url()))).must().await.is(state);
        assert!(outcome.turn().error.as_ref().is_none_or(|error| error.contains("`endpoint`")), "{outcome:?}");
    }
    assert!(elsewhere.journal().calls.is_empty());
}

#[tokio::test]
async fn credentials_reach_the_agent_and_nothing_else_even_when_it_repeats_them() {
    let script = |_: &_| Steps::new().artifact("headers", ["Bearer hunter2-token"]).fail("Bad key hunter2-key");
    let agent = TestAgent::scripted(script).streaming(true).start().await.unwrap();
    let sandbox = Sandbox::new();
    let auth = "auth = { bearer_env = 'TOKEN', api_key_env = 'KEY', header = 'X-Key' }";
    sandbox.configure(format!("[agents.{AGENT}]\nurl = '{}'\n{auth}", agent.url()));
    let mut send = sandbox.command(&["send", CHAT, AGENT, "Hello", "--reveal"]);

    let output =
        Running::start(send.envs([("TOKEN", "hunter2-token"), ("KEY", "hunter2-key")])).finish().await.exits(4);

    for call in agent.journal().calls {
        assert_eq!([&call.headers["authorization"], &call.headers["x-key"]], ["Bearer hunter2-token", "hunter2-key"]);
    }
    for text in [output.stdout + &output.stderr, stored_text(&sandbox)] {
        assert!(text.contains("Bad key [concealed]") && !text.contains("hunter2"), "{text}");
    }
}

#[tokio::test]
async fn a_rejected_oauth_token_is_renewed_and_the_message_runs_once() {
    let issued = Arc::new(AtomicUsize::new(0));
    let issue =
        async move || Json(json!({"access_token": format!("hunter2-{}", issued.fetch_add(1, Ordering::SeqCst))}));
    let login = serve(|_| Router::new().route("/token", post(issue))).await;
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    let grant = OAuth2::new(format!("{login}/token"), "trips", "hunter2-secret");
    let (_ledger, chat) = sandbox.chat(Agent::new(agent.url()).credentials(grant)).await;
    agent.inject(Method::Send, Fault::status(401));

    chat.send(AGENT, "Hello").must().await.is(TurnState::Completed);

    let journal = agent.journal();
    let tokens: Vec<_> = journal.calls_of(Method::Send).map(|call| &call.headers["authorization"]).collect();
    assert_eq!(tokens, ["Bearer hunter2-0", "Bearer hunter2-1"]);
    assert_eq!(journal.ran.len(), 1);
    assert!(!stored_text(&sandbox).contains("hunter2"));
}

struct Vault;

impl CredentialSource for Vault {
    async fn credentials(&self, of: &Principal) -> Result<Credentials, Box<dyn std::error::Error + Send + Sync>> {
        Ok(Credentials::bearer(format!("{}-{}", of.conversation(), of.subjects().concat())))
    }
}

#[tokio::test]
async fn a_lost_reply_is_looked_up_with_the_credentials_of_its_own_user() {
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    let (ledger, _chat) = sandbox.chat(Agent::new(agent.url()).credentials(Credentials::per_user(Vault))).await;
    for user in ["first", "second"] {
        let before = agent.journal().calls.len();
        agent.inject(Method::Send, Fault::disconnect().after_running());
        let trip = ledger.conversation(user).subject("subject").open().must().await;

        trip.send(AGENT, "Hello").must().await.is(TurnState::Completed);

        let calls = &agent.journal().calls[before..];
        assert!(calls.iter().any(|call| call.method == Method::List));
        assert!(calls.iter().all(|call| call.headers["authorization"] == format!("Bearer {user}-subject")));
    }
}

#[tokio::test]
async fn a_paused_agent_gets_its_message_only_once_resumed_and_holds_up_no_other() {
    let paused = TestAgent::echo().start().await.unwrap();
    let other = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    let (ledger, chat) = Sandbox::open(sandbox.builder().agent(AGENT, paused.url()).agent("other", other.url())).await;
    ledger.pause(AGENT).unwrap();

    let held = chat.send(AGENT, "Hello").start().must().await;
    chat.send("other", "Hello").must().await.is(TurnState::Completed);
    assert!(paused.journal().calls.is_empty());

    ledger.resume(AGENT).unwrap();
    held.outcome().must().await.is(TurnState::Completed);
}

#[tokio::test]
async fn a_key_that_the_log_could_not_read_back_is_kept_out_of_it_from_either_side() {
    let data = json!({"$serde_json::private::RawValue": "["});
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    let artifacts = json!([{"artifactId": "a", "parts": [{"data": data}]}]);
    agent.inject(Method::Send, Fault::results([json!({"id": "t", "status": "completed", "artifacts": artifacts})]));
    let (_ledger, chat) = sandbox.chat(agent.url()).await;

    assert!(matches!(chat.send(AGENT, Part::data(data)).await, Err(Error::Invalid(_))));
    chat.send(AGENT, "Hello").must().await.is(TurnState::Completed);

    assert_eq!(sandbox.stored(CHAT).task(AGENT, "t").unwrap().artifacts.len(), 1);
}

#[tokio::test]
async fn a_retry_waits_as_long_as_the_agent_asks() {
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    agent.inject(Method::Send, Fault::status(503).retry_after(Duration::from_secs(1)));
    let (_ledger, chat) = sandbox.chat(agent.url()).await;

    chat.send(AGENT, "Hello").must().await.is(TurnState::Completed);

    let stored = sandbox.stored(CHAT);
    let attempts = &stored.turns()[0].attempts;
    assert!(attempts[1].at.since(attempts[0].at) >= Duration::from_secs(1), "{attempts:?}");
}

#[tokio::test]
async fn past_a_limit_the_delivery_is_still_recorded_truthfully() {
    for streaming in [true, false] {
        let script = |_: &_| Steps::new().artifact("book", ["x".repeat(20_000)]).complete();
        let agent = TestAgent::scripted(script).streaming(streaming).start().await.unwrap();

        let sandbox = Sandbox::new();
        let (ledger, chat) = sandbox.chat(impatient(&agent).limits(Limits::new().message(1000).artifact(10_000))).await;
        // It fits the limit, but not with the request around it.
        let refused = chat.send(AGENT, "x".repeat(850)).await.unwrap_err();
        assert!(refused.to_string().contains("limits.message"));
        let done = chat.send(AGENT, "Write").must().await.escalates(Reason::Incomplete);
        assert!(json!(done.turn().artifacts).to_string().contains("limits.artifact"));

        // The task cannot be read at all, so it is known to have the message and not known to have ended.
        let (ledger, chat) =
            sandbox.restart(ledger, impatient(&agent).limits(Limits::new().reply(10_000).frame(10_000))).await;
        let writing = chat.send(AGENT, "Again").start().must().await;
        let unread = writing.outcome().must().await.escalates(Reason::Incomplete);
        assert!(unread.turn().error.as_ref().unwrap().contains("limits.reply"));
        let (_ledger, chat) = sandbox.restart(ledger, agent.url()).await;
        until(&chat, |state| state.turns().iter().all(|turn| turn.is_settled())).await;
        let done = chat.outcome(writing.turn()).must().await.is(TurnState::Completed);
        assert_eq!((done.turn().artifacts[0].text().len(), agent.journal().ran.len()), (20_000, 2));
    }
}

#[tokio::test]
async fn a_reply_nested_to_the_limit_can_be_stored_and_one_past_it_is_in_doubt() {
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(impatient(&agent).limits(Limits::new().depth(usize::MAX))).await;
    let nested = |levels| {
        let data = format!("{}{}", "[".repeat(levels), "]".repeat(levels));
        Fault::body(format!(r#"{{"id": "t", "status": "completed", "artifacts": {{"parts": {data}}}}}"#))
    };
    agent.inject(Method::Send, nested(98));
    agent.inject(Method::Send, nested(99));

    let kept = chat.send(AGENT, "Deep").must().await.is(TurnState::Completed);
    chat.send(AGENT, "Deeper").must().await.escalates(Reason::InDoubt);

    assert_eq!(sandbox.stored(CHAT).task(AGENT, "t").unwrap().artifacts, kept.turn().artifacts);
}

/// How chunks fall into batches depends on timing, so that is tested in virtual time, beside the client.
async fn stream_a_book(chunks: usize) {
    let pages = move || (0..chunks).map(|n| format!("{n:06} "));
    let script = move |_: &_| pages().fold(Steps::new(), |steps, page| steps.chunk("book", page)).complete();
    let agent = TestAgent::scripted(script).streaming(true).start().await.unwrap();
    let sandbox = Sandbox::new();
    let (_ledger, chat) = sandbox.chat(Agent::new(agent.url()).timeout(Duration::from_secs(600))).await;

    let done = chat.send(AGENT, "Write").await.unwrap().is(TurnState::Completed);

    assert!(done.turn().artifacts[0].text() == pages().collect::<String>());
    // A record that repeated what came before it would repeat the first page.
    let copies = stored_text(&sandbox).matches("000000 ").count();
    assert!(copies <= 8, "the first page is stored {copies} times");
}

#[tokio::test]
async fn an_artifact_of_many_chunks_arrives_whole_and_takes_linear_space() {
    soon(stream_a_book(5_000)).await;
}

#[tokio::test]
#[ignore = "slow without optimisation, so it runs with the external tests"]
async fn external_an_artifact_of_a_hundred_thousand_chunks_does_too() {
    tokio::time::timeout(Duration::from_secs(900), stream_a_book(100_000)).await.unwrap();
}

#[tokio::test]
async fn agents_reports_on_each_and_fails_if_any_cannot_be_used() {
    let listing = TestAgent::echo().streaming(true);
    let unlisted = TestAgent::echo().listing(false);
    let listing = listing.start().await.unwrap();
    let unlisted = unlisted.start().await.unwrap();
    let odd = serve(|_| Router::new().route(CARD, get(async || card("/missing")))).await;
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.json(2, &["agents"]).await["error"]["reason"], "no_agents");
    let urls = [("listing", listing.url()), ("unlisted", unlisted.url()), ("odd", &odd)];
    sandbox.configure(urls.map(|(name, url)| format!("[agents.{name}]\nurl = '{url}'\n")).concat());

    let agents = &sandbox.json(1, &["agents"]).await["agents"];
    assert_eq!(
        ["listing", "unlisted", "odd"].map(|name| &agents[name]["recovery"]),
        ["by_scan", "answers_only", "unknown"]
    );
    assert_eq!(agents["listing"]["route"]["streaming"], true);
    assert!(agents["odd"]["problem"].as_str().unwrap().contains("404"));

    let text = sandbox.run(&["agents"]).await.exits(1).stdout;
    assert!(
        text.contains("context_id = \"client\"") && !text.contains("\u{1b}[2J") && !text.contains("\nname"),
        "{text}"
    );
    assert!(text.contains("  Card      test agent"), "{text}");
    sandbox.run(&["agents", "listing", "unlisted"]).await.exits(0);
    assert_eq!(sandbox.json(2, &["agents", "listng"]).await["error"]["reason"], "unknown_agent");
    assert!(!sandbox.ledger().exists() && listing.journal().ran.is_empty());
}
