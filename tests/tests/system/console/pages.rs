//! The pages, as a browser with no script would use them.

use a2a_ledger_tests::{AGENT, CHAT, Sandbox, lose_second_key};
use serde_json::json;

use super::{OPERATOR, Served, asking};

#[tokio::test]
async fn markup_in_anything_recorded_stays_text_on_every_page() {
    const MARKUP: &str = "\"><marquee>hello</marquee>";
    let agent = asking(MARKUP).await;
    let served = Served::with(|_| vec![(MARKUP, agent.url().into())]).await;
    served.call("open", json!({"conversation": MARKUP, "subjects": [MARKUP], "reason": MARKUP})).await;
    served.call("fact", json!({"conversation": MARKUP, "name": MARKUP, "value": MARKUP, "share": [MARKUP]})).await;
    served.call("send", json!({"conversation": MARKUP, "agent": MARKUP, "text": MARKUP})).await;

    let search = format!("/search?q={MARKUP}");
    let filtered = format!("/conversations?agent={MARKUP}");
    for path in [
        "",
        "/conversations",
        "/conversations/1",
        "/conversations/1?at=2",
        "/conversations/1/turns/1",
        "/stats",
        &search,
        &filtered,
    ] {
        let page = served.get(OPERATOR, path).await.is(200);
        assert!(page.text.contains("&lt;marquee&gt;hello") && !page.text.contains("<marquee"), "{path}");
        assert!(page.header("content-security-policy").starts_with("default-src 'none'"));
    }
}

#[tokio::test]
async fn any_id_leads_to_its_conversation_and_any_record_to_its_past() {
    let agent = asking("From where?").await;
    let served = Served::start(agent.url()).await;
    let turn = served.call("send", json!({"conversation": CHAT, "agent": AGENT, "text": "To Lisbon"})).await;

    for id in ["conversation", "message_id", "task_id", "context_id"].map(|field| turn[field].as_str().unwrap()) {
        let found = served.get(OPERATOR, &format!("/search?q=+{id}")).await.is(303);
        let turn = if id == CHAT { "" } else { "#turn-1" };
        assert_eq!(found.header("location"), format!("/ops/conversations/1{turn}"));
    }
    assert!(served.get(OPERATOR, "/conversations/1").await.text.contains("From where?"));
    assert!(!served.get(OPERATOR, "/conversations/1?at=1").await.is(200).text.contains("From where?"));
    for path in ["/conversations/1?at=0", "/conversations/1?at=99", "/conversations/2", "/conversations/x"] {
        assert!(served.get(OPERATOR, path).await.is(404).text.starts_with("<!DOCTYPE html>"));
    }
}

#[tokio::test]
async fn an_unreadable_conversation_is_named_and_hides_no_other() {
    let agent = asking("From where?").await;
    let sandbox = Sandbox::unaudited();
    sandbox.configure_agent(agent.url(), "");
    for id in ["first", "second"] {
        sandbox.json(0, &["send", id, AGENT, "To Lisbon"]).await;
    }
    lose_second_key(&sandbox.ledger());
    let served = Served::on(sandbox, |_| Vec::new()).await;

    for (path, rest) in [
        ("", "From where?"),
        ("/conversations", "<bdi>first</bdi>"),
        ("/stats", "<bdi>agent</bdi>"),
        ("/search?q=second", "Search"),
    ] {
        let page = served.get(OPERATOR, path).await.is(200).text;
        assert!(page.contains("Conversation #2 cannot be read") && page.contains(rest), "{path}");
    }
    for path in ["inbox", "conversations", "stats", "find?id=second", "who-knows?fact=city"] {
        assert_eq!(served.read(path).await["unreadable"][0]["stream"], 2, "{path}");
    }
    assert!(served.get(OPERATOR, "/metrics").await.is(200).text.contains("a2a_ledger_inbox_unreadable 1\n"));
}
