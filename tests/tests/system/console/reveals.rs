//! Revealing on a page, and the way back to a page after signing in.

use a2a_ledger::{
    Fact, Filter,
    console::{Caller, Console},
    record::Event,
};
use a2a_ledger_tests::{AGENT, CHAT, Expect, wait_out};
use reqwest::Method;

use super::{ACME, OPERATOR, PASSPORT, READER, Reply, Served, asking, http};
use crate::samples::copy_of;

const ACCOUNT: &str = "DE89370400440532013000";

#[tokio::test]
async fn a_reveal_is_recorded_once_shows_what_it_names_and_serves_only_its_operator() {
    let agent = asking("From where?").await;
    let served = Served::start(agent.url()).await;
    let chat = served.ledger.conversation(CHAT).label("tenant", "acme").open().must().await;
    for (name, value) in [("passport", PASSPORT), ("account", ACCOUNT)] {
        chat.record(Fact::new(name, value).share(AGENT).sensitive()).must().await;
    }
    chat.send(AGENT, "To Lisbon").must().await;
    let seen = async |token, path: &str| {
        let page = served.page(token, path).await;
        [PASSPORT, ACCOUNT].map(|value| page.contains(value))
    };
    let head = served.ledger.reader().head().unwrap();

    served.post("/conversations/1/reveal", "fact=unknown").await.is(404);
    assert_eq!(
        served.get(OPERATOR, "/conversations/1/reveal").await.is(303).header("location"),
        "/ops/conversations/1"
    );
    let one = served.post("/conversations/1/reveal", "fact=passport").await.is(303);
    let one = one.header("location");
    for path in [one, one, &one.replace('?', "/turns/1?")] {
        assert_eq!(seen(OPERATOR, path).await, [true, false]);
        assert_eq!([seen(READER, path).await, seen(ACME, path).await], [[false; 2]; 2]);
    }
    assert_eq!(seen(OPERATOR, "/conversations/1?reveal=2").await, [false; 2]);
    let since = served.ledger.reader().after(head, 9).unwrap().records.into_iter().flat_map(|record| record.events);
    assert_eq!(Vec::from_iter(since), [Event::FactRevealed { actor: "on-call".into(), fact: "passport".into() }]);

    let all = served.post("/conversations/1/reveal", "").await.is(303);
    assert_eq!(seen(OPERATOR, all.header("location")).await, [true; 2]);
    wait_out(served.ledger.reader().records(CHAT).unwrap().last().unwrap().time).await;
    chat.record(Fact::new("card", "4111111111111111").sensitive()).must().await;
    assert!(!served.page(OPERATOR, all.header("location")).await.contains("4111111111111111"));
}

#[tokio::test]
async fn a_reveal_runs_out() {
    let sandbox = copy_of("v1/ledger");
    let ledger = sandbox.builder().open().must().await;
    let old = ledger.reader().records("trip").unwrap().pop().unwrap();
    let [Event::Revealed { actor, .. }] = &old.events[..] else { panic!("the sample's trip ends with a reveal") };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/conversations/{}", listener.local_addr().unwrap(), old.stream);
    let router = Console::new(&ledger).router().layer(axum::Extension(Caller::operator(actor)));
    tokio::spawn(async { axum::serve(listener, router).await });
    let page = async |seq: u64| Reply::to(http().get(format!("{url}?reveal={seq}"))).await.is(200).text;

    let stale = page(old.seq).await;
    assert!(stale.contains("has run out") && !stale.contains(PASSPORT));
    Reply::to(http().post(format!("{url}/reveal"))).await.is(303);
    assert!(page(ledger.reader().records("trip").unwrap().len() as u64).await.contains(PASSPORT));
}

#[tokio::test]
async fn a_reveal_is_no_activity() {
    let served = Served::with(|_| Vec::new()).await;
    let chat = served.ledger.conversation(CHAT).open().must().await;
    chat.record(Fact::new("passport", PASSPORT).sensitive()).must().await;
    let active = chat.state().must().await.updated_at;
    wait_out(active).await;
    let later = active + std::time::Duration::from_millis(1);
    let before = served.read("conversations").await;

    served.post("/conversations/1/reveal", "").await.is(303);
    chat.reveal_fact("passport").key("once").must().await;
    served.get(OPERATOR, "/api/v1/export?conversation=chat").await.is(200);

    let reader = served.ledger.reader();
    assert_eq!((served.read("conversations").await, served.sandbox.stored(CHAT).updated_at), (before, active));
    assert!(reader.list(&Filter::default().since(later)).unwrap().is_empty());
    assert_eq!(reader.stats(Some(later)).unwrap().0.conversations, 0);
}

#[tokio::test]
async fn a_wrong_token_keeps_the_page_that_was_asked_for_and_no_form_gives_a_405() {
    let served = Served::with(|_| Vec::new()).await;
    let get = |path: &str| Reply::to(served.request(Method::GET, path.strip_prefix("/ops").unwrap()));

    let refused = served.post("/sign-in", "token=wrong&next=%2Fstats%3Fhours%3D1").await.is(303);
    let page = get(refused.header("location")).await.is(401).text;
    assert!(page.contains("not known here") && page.contains("name=\"next\" value=\"/stats?hours=1\""));
    assert!(get("/ops/sign-in?next=//other.example").await.is(200).text.contains("name=\"next\" value=\"/\""));
    get("/ops/sign-out").await.is(200);
    for form in ["/act", "/personal-report"] {
        assert_eq!(served.get(OPERATOR, form).await.is(303).header("location"), "/ops");
    }
}
