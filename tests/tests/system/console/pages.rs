//! The pages, as a browser with no script would use them.

use a2a_ledger::{
    Status,
    testing::{Method, Steps, TestAgent},
};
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

    let (search, filtered) = (format!("/search?q={MARKUP}"), format!("/conversations?agent={MARKUP}"));
    for path in ["", "/conversations", "/conversations/1", "/conversations/1?at=2", "/stats", &search, &filtered] {
        let page = served.get(OPERATOR, path).await.is(200);
        assert!(page.text.contains("&lt;marquee&gt;hello") && !page.text.contains("<marquee"), "{path}");
        assert!(page.header("content-security-policy").starts_with("default-src 'none'"));
    }
}

#[tokio::test]
async fn several_items_are_answered_at_once_and_a_second_click_changes_nothing() {
    let agent = asking("From where?").await;
    let served = Served::start(agent.url()).await;
    for id in ["a", "b", "c"] {
        served.call("send", json!({"conversation": id, "agent": AGENT, "text": "To Lisbon"})).await;
    }

    for _ in 0..2 {
        served.post("/act", "once=n1&action=answer&text=Berlin&item=1-1&item=2-1").await.is(303);
    }
    for id in ["a", "b"] {
        served.sandbox.until(id, |state| state.turns.len() == 2 && state.unsettled().count() == 0).await;
    }
    assert_eq!(agent.journal().count(Method::Send), 5);

    let stale = served.post("/act", "once=n2&action=answer&text=Paris&item=1-1&item=3-1").await.is(409).text;
    assert!(stale.contains("settled meanwhile") && stale.contains("The other 1 went ahead"));
    served.post("/act", "once=n4&action=extend&turns=5&item=1-1").await.is(409);
    served.post("/act", "once=n5&action=abandoned&item=1-1").await.is(409);
    served.post("/act", "once=n3&action=abandoned&item=1&reason=Left").await.is(303);
    served.sandbox.until("a", |state| state.status == Status::Abandoned).await;
}

#[tokio::test]
async fn an_answer_for_several_is_not_given_to_a_request_for_authorization() {
    let agent = TestAgent::scripted(|_| Steps::new().authorize("Your code?")).start().await.unwrap();
    let served = Served::start(agent.url()).await;
    served.call("send", json!({"conversation": CHAT, "agent": AGENT, "text": "Pay"})).await;

    assert!(served.get(OPERATOR, "").await.text.contains("type=\"password\""));
    served.post("/act", "once=n1&action=answer&text=Berlin&item=1-1").await.is(409);
    assert_eq!(agent.journal().count(Method::Send), 1);
}

#[tokio::test]
async fn any_id_leads_to_its_conversation_and_any_record_to_its_past() {
    let agent = asking("From where?").await;
    let served = Served::start(agent.url()).await;
    let turn = served.call("send", json!({"conversation": CHAT, "agent": AGENT, "text": "To Lisbon"})).await;

    for id in ["conversation", "message_id", "task_id", "context_id"].map(|field| turn[field].as_str().unwrap()) {
        let found = served.get(OPERATOR, &format!("/search?q=+{id}")).await.is(303);
        assert_eq!(found.header("location"), "/ops/conversations/1");
    }
    assert!(served.get(OPERATOR, "/conversations/1").await.text.contains("From where?"));
    assert!(!served.get(OPERATOR, "/conversations/1?at=1").await.is(200).text.contains("From where?"));
    for path in ["/conversations/1?at=0", "/conversations/1?at=99", "/conversations/2", "/conversations/x"] {
        assert!(served.get(OPERATOR, path).await.is(404).text.starts_with("<!DOCTYPE html>"));
    }
}

#[tokio::test]
async fn an_unreadable_conversation_is_named_and_hides_no_other() {
    let (agent, sandbox) = (asking("From where?").await, Sandbox::unaudited());
    sandbox.configure_agent(agent.url(), "");
    for id in ["first", "second"] {
        sandbox.json(0, &["send", id, AGENT, "To Lisbon"]).await;
    }
    lose_second_key(&sandbox.ledger());
    let served = Served::on(sandbox, |_| Vec::new()).await;

    for (path, rest) in [("", "From where?"), ("/conversations", "<bdi>first</bdi>"), ("/stats", "<bdi>agent</bdi>")] {
        let page = served.get(OPERATOR, path).await.is(200).text;
        assert!(page.contains("Conversation #2 cannot be read") && page.contains(rest), "{path}");
    }
    for path in ["inbox", "conversations", "stats"] {
        assert_eq!(served.read(path).await["unreadable"][0]["stream"], 2, "{path}");
    }
    assert!(served.get(OPERATOR, "/metrics").await.is(200).text.contains("a2a_ledger_inbox_unreadable 1\n"));
}
