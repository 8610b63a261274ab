//! Approvals through the JSON API and the inbox page.

use a2a_ledger::{Agent, Reason, testing::TestAgent};
use a2a_ledger_tests::{AGENT, CHAT, Expect, Judge};
use serde_json::json;

use super::{OPERATOR, Served};

#[tokio::test]
async fn one_token_is_one_person_whoever_it_says_that_it_acts_for() {
    let agent = TestAgent::echo().start().await.unwrap();
    let served = Served::start(Agent::new(agent.url()).approvers(2)).await;
    let chat = served.ledger.conversation(CHAT).open().must().await;
    chat.send(AGENT, "Pay").must().await.escalates(Reason::Approval);
    served.call("approve", json!({"conversation": CHAT, "turn": 1, "by": "ana"})).await;
    let again = served.post("/api/v1/approve", json!({"conversation": CHAT, "turn": 1, "by": "ben"})).await;
    assert_eq!(again.is(409).json()["refused"]["reason"], "same_approver");
    chat.approve(1).by("Ana").refused("same_approver").await;
    assert!(agent.journal().ran.is_empty());
}

#[tokio::test]
async fn the_card_shows_what_will_go_and_its_button_approves_only_that() {
    let agent = TestAgent::echo().start().await.unwrap();
    let served = Served::start(agent.url()).await;
    let part = json!({"text": "now", "metadata": {"payee": "Mallory"}});
    let send =
        json!({"conversation": CHAT, "agent": AGENT, "text": "Pay <b>", "parts": [part], "needs_approval": "a lot"});
    served.call("send", send).await;
    let card = async || {
        let page = served.get(OPERATOR, "").await.is(200).text;
        let after = |start: &str| page.split(start).nth(1).unwrap().split('"').next().unwrap().to_owned();
        (format!("action=approve&item={}&draft={}", after("id=\"item-"), after("name=\"draft\" value=\"")), page)
    };
    let (stale, page) = card().await;
    for shown in ["Pay &lt;b&gt;", "Mallory", "a lot", agent.url(), ">Approve<", ">Deny<"] {
        assert!(page.contains(shown), "{shown} is not in {page}");
    }

    served.call("fact", json!({"conversation": CHAT, "name": "iban", "value": "DE02", "share": [AGENT]})).await;
    for form in [stale.replace("approve", "deny"), stale] {
        assert!(served.post("/act", format!("once=n1&{form}")).await.is(409).text.contains("was changed by on-call"));
    }
    let (fresh, page) = card().await;
    assert!(page.contains("iban: DE02") && agent.journal().ran.is_empty());
    served.post("/act", format!("once=n2&reason=fine&{fresh}")).await.is(200);
    let turn = served.call("wait", json!({"conversation": CHAT, "turn": 1})).await;
    assert_eq!((&turn["state"], &turn["approvals"][0]["by"]), (&json!("completed"), &json!("on-call")));
}
