//! The pages, as a browser with no script would use them.

use a2a_ledger::{
    Status,
    testing::{Fault, Method, Steps, TestAgent},
};
use a2a_ledger_tests::{AGENT, CHAT, Sandbox, impatient, lose_second_key};
use projections::Lookup;
use serde_json::json;

use super::{OPERATOR, Served, asking};

/// The names that the inbox gives its items, oldest first.
async fn items<const N: usize>(served: &Served) -> [String; N] {
    let page = served.get(OPERATOR, "").await.is(200).text;
    let names = page.split("id=\"item-").skip(1).map(|rest| rest.split('"').next().unwrap().to_owned());
    Vec::from_iter(names).try_into().unwrap()
}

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
async fn several_items_are_answered_at_once_and_a_second_click_changes_nothing() {
    let agent = asking("From where?").await;
    let served = Served::start(agent.url()).await;
    for id in ["a", "b", "c"] {
        served.call("send", json!({"conversation": id, "agent": AGENT, "text": "To Lisbon"})).await;
    }
    let [a, b, c] = items(&served).await;

    for _ in 0..2 {
        served.post("/act", format!("once=n1&action=answer&text=Berlin&item={a}&item={b}")).await.is(303);
    }
    for id in ["a", "b"] {
        served.sandbox.until(id, |state| state.turns().len() == 2 && state.unsettled().count() == 0).await;
    }
    assert_eq!(agent.journal().count(Method::Send), 5);

    let stale = served.post("/act", format!("once=n2&action=answer&text=Paris&item={a}&item={c}")).await.is(409).text;
    assert!(stale.contains("settled meanwhile") && stale.contains("The other 1 went ahead"));
    served.post("/act", format!("once=n4&action=extend&turns=5&item={a}")).await.is(409);
    for item in [&a, "1-x", "1-9-0"] {
        served.post("/act", format!("once=n5&action=abandoned&item={item}")).await.is(409);
    }
    served.post("/act", "once=n3&action=abandoned&item=1&reason=Left").await.is(303);
    served.sandbox.until("a", |state| state.status == Status::Abandoned).await;
}

#[tokio::test]
async fn a_page_can_resend_only_the_doubt_that_it_showed_and_that_only_once() {
    let agent = TestAgent::scripted(|_| Steps::reply("Paid")).start().await.unwrap();
    agent.inject(Method::Send, Fault::status(504).after_running().always());
    let served = Served::start(impatient(&agent)).await;
    let resend =
        async |once: &str, item: &str| served.post("/act", format!("once={once}&action=resend&item={item}")).await;
    served.call("send", json!({"conversation": CHAT, "agent": AGENT, "text": "Pay"})).await;
    let [stale] = items(&served).await;
    let again = served.call("resolve", json!({"conversation": CHAT, "turn": 1, "resend": true})).await;
    assert_eq!(again["escalation"]["reason"], "in_doubt");

    assert!(resend("n1", &stale).await.is(409).text.contains("settled meanwhile"));
    assert_eq!(agent.journal().count(Method::Send), 2);

    let [fresh] = items(&served).await;
    let (one, other) = tokio::join!(resend("n2", &fresh), resend("n3", &fresh));
    assert_eq!([one.status, other.status], [303, 303]);
    served.call("wait", json!({"conversation": CHAT, "turn": 1})).await;
    resend("n4", &fresh).await.is(303);
    assert_eq!(agent.journal().count(Method::Send), 3);
}

#[tokio::test]
async fn an_answer_for_several_is_not_given_to_a_request_for_authorization() {
    let agent = TestAgent::scripted(|_| Steps::new().authorize("Your code?")).start().await.unwrap();
    let served = Served::start(agent.url()).await;
    served.call("send", json!({"conversation": CHAT, "agent": AGENT, "text": "Pay"})).await;

    assert!(served.get(OPERATOR, "").await.text.contains("type=\"password\""));
    let [item] = items(&served).await;
    let refused = served.post("/act", format!("once=n1&action=answer&text=Berlin&item={item}")).await.is(409);
    assert!(refused.text.contains("cannot be settled in that way"));
    assert_eq!(agent.journal().count(Method::Send), 1);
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
