//! The inbox's buttons, as a browser with no script would use them.

use a2a_ledger::{
    Fact, Reason, Status,
    testing::{Fault, Method, Steps, TestAgent},
};
use a2a_ledger_tests::{AGENT, CHAT, Expect, Judge, impatient};
use regex_lite::Regex;
use serde_json::json;

use super::{ACME, OPERATOR, Reply, Served, asking};

/// The first group of each match.
fn found(pattern: &str, page: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(page).map(|it| it[1].replace("&amp;", "&")).collect()
}

/// The names that the inbox gives its items, oldest first.
async fn items<const N: usize>(served: &Served) -> [String; N] {
    found(r#"id="item-([^"]+)""#, &served.get(OPERATOR, "").await.is(200).text).try_into().unwrap()
}

impl Served {
    /// Presses a button on a page that was drawn just for this.
    async fn press(&self, token: &str, form: String) -> Reply {
        let form = format!("once={}&{form}", rand::random::<u64>());
        Reply::to(self.request(reqwest::Method::POST, "/act").bearer_auth(token).body(form)).await
    }

    /// Opens a conversation of acme's whose budget is spent, and has it hold these messages.
    async fn hold(&self, id: &str, messages: &[&str]) {
        let chat = self.ledger.conversation(id).label("tenant", "acme").turns(1).open().must().await;
        chat.send(AGENT, "Hello").must().await;
        for message in messages {
            chat.send(AGENT, *message).new_task().must().await.escalates(Reason::TurnBudget);
        }
    }
}

impl Reply {
    #[track_caller]
    fn says(self, wanted: &[&str]) -> Self {
        let main = &found(r"(?s)<main(.*)</main>", &self.text)[0];
        let text = Regex::new("<[^>]*>").unwrap().replace_all(main, "");
        wanted.iter().for_each(|wanted| assert!(text.contains(wanted), "{wanted:?} is not in {text}"));
        self
    }
}

async fn payments() -> TestAgent {
    TestAgent::scripted(|_| Steps::reply("Paid")).listing(false).start().await.unwrap()
}

#[tokio::test]
async fn a_held_turn_that_is_refused_is_reported_as_that_and_stays_in_the_inbox() {
    let agent = payments().await;
    let served = Served::start(impatient(&agent)).await;
    served.hold(CHAT, &["Pay"]).await;
    let [held] = items(&served).await;

    agent.inject(Method::Send, Fault::error(-32602));
    let pressed = served.press(OPERATOR, format!("action=extend&turns=1&item={held}")).await;
    pressed.is(200).says(&["Add turns: 1 failed", "The agent refused it.", "-32602"]);
    served.get(OPERATOR, "?reason=failed").await.says(&["1 item", "Earlier tries", "Attempt 1", "-32602"]);
    served.get(OPERATOR, &format!("/settled?item={held}")).await.says(&["more turns by on-call", "refused it"]);

    let [failed] = items(&served).await;
    served.press(OPERATOR, format!("action=drop&item={failed}")).await.is(200).says(&["Drop: 1 done"]);
    let [] = items(&served).await;
}

#[tokio::test]
async fn an_answer_that_is_refused_or_comes_too_late_is_not_lost() {
    let agent = asking("From where?").await;
    let served = Served::start(impatient(&agent)).await;
    served.call("send", json!({"conversation": CHAT, "agent": AGENT, "text": "To Lisbon"})).await;
    let [asked] = items(&served).await;

    agent.inject(Method::Send, Fault::error(-32602));
    let refused = served.press(OPERATOR, format!("action=answer&text=Berlin&item={asked}")).await.is(200);
    let refused = refused.says(&["Answer: 1 failed", "The answer “Berlin” ended as rejected"]);
    assert!(refused.text.contains(">Berlin</textarea>"));

    let [again] = items(&served).await;
    served.press(OPERATOR, format!("action=answer&text=Bonn&item={again}")).await.is(200).says(&["Answer: 1 done"]);
    let late = served.press(OPERATOR, format!("action=answer&text=Paris&item={again}")).await;
    late.is(409).says(&["turn 1 was answered by on-call", "What you typedParis"]);
}

#[tokio::test]
async fn of_two_people_who_act_at_once_one_wins_and_the_other_is_told_who() {
    let agent = payments().await;
    let served = Served::start(impatient(&agent)).await;
    for (id, theirs) in [("a", "extend"), ("b", "drop")] {
        served.hold(id, &["Pay"]).await;
        let [item] = items(&served).await;
        let form = |action| format!("action={action}&turns=1&item={item}");
        let (ours, theirs) = tokio::join!(served.press(OPERATOR, form("extend")), served.press(ACME, form(theirs)));
        let (won, lost, winner) =
            if ours.status == 200 { (ours, theirs, "on-call") } else { (theirs, ours, "acme-desk") };
        won.is(200).says(&["1 done"]);
        lost.is(409).says(&["1 not done", &format!("by {winner} since it was shown")]);
    }
    assert_eq!(served.sandbox.stored("a").budget.turns, 2);
}

#[tokio::test]
async fn a_doubt_is_resent_once_however_often_and_by_whomever_it_is_pressed() {
    let agent = payments().await;
    agent.inject(Method::Send, Fault::status(504).after_running().always());
    let served = Served::start(impatient(&agent)).await;
    let chat = served.ledger.conversation(CHAT).open().must().await;
    chat.record(Fact::new("amount", "129 EUR").share(AGENT)).must().await;
    chat.send(AGENT, "Pay").must().await.escalates(Reason::InDoubt);
    served.get(OPERATOR, "").await.says(&["We sentPay", "amount: 129 EUR"]);
    let [item] = items(&served).await;
    let seen = served.read("inbox").await["inbox"][0]["item"].clone();

    for _ in 0..2 {
        served.post("/act", format!("once=same&action=resend&item={item}")).await.is(200);
    }
    served.call("wait", json!({"conversation": CHAT, "turn": 1})).await;
    served.get(OPERATOR, "").await.says(&["Attempt 1", "Attempt 2"]);
    served.press(OPERATOR, format!("action=resend&item={item}")).await.is(409).says(&["was resent by on-call"]);
    let resend = |seen| json!({"conversation": CHAT, "turn": 1, "resend": true, "seen": [seen]});
    let refused = &served.post("/api/v1/resolve", resend(seen)).await.is(409).json()["refused"];
    assert_eq!((&refused["reason"], &refused["details"]["by"]), (&json!("overtaken"), &json!("on-call")));
    served.post("/api/v1/resolve", resend(json!("1-x"))).await.is(400);
    assert_eq!(agent.journal().count(Method::Send), 2);
}

#[tokio::test]
async fn adding_turns_lets_no_turn_go_that_was_not_named() {
    let agent = payments().await;
    let served = Served::start(agent.url()).await;
    served.hold(CHAT, &["Pay Ann", "Pay Bob", "Pay Cy"]).await;
    let [second, third, fourth] = items(&served).await;

    served.press(OPERATOR, format!("action=extend&turns=1&item={third}")).await.says(&["Add turns: 1 done"]);
    let paid = || Vec::from_iter(agent.journal().ran[1..].iter().map(|it| it.parts[0].as_text().unwrap().to_owned()));
    assert_eq!(paid(), ["Pay Bob"]);

    served.press(OPERATOR, format!("action=extend&turns=1&item={second}+{fourth}")).await.says(&["Add turns: 2 done"]);
    assert_eq!((served.sandbox.stored(CHAT).budget.turns, paid().len()), (4, 3));
}

#[tokio::test]
async fn several_items_get_only_what_applies_and_the_heading_counts_what_happened() {
    let agent = TestAgent::scripted(|message| match (message.is_answer(), &*message.text()) {
        (true, _) => Steps::new().complete(),
        (false, "secret") => Steps::new().authorize("Your code?"),
        (false, text) => Steps::new().ask(format!("Book {text}?")),
    });
    let agent = agent.start().await.unwrap();
    let served = Served::start(agent.url()).await;
    for (id, text) in [("a", "Lisbon"), ("b", "Lisbon"), ("c", "Porto"), ("d", "secret")] {
        served.call("send", json!({"conversation": id, "agent": AGENT, "text": text})).await;
    }
    let [a, b, c, d] = items(&served).await;
    let inbox = served.get(OPERATOR, "").await.text;
    assert_eq!(found(r#"id="several-(\w+)""#, &inbox), ["answer", "abandoned"]);

    served.press(OPERATOR, "review=1&all=1".into()).await.says(&["4 items", "Answer 3…End 4…"]);
    let review = served.press(OPERATOR, "review=1&all=1&action=answer".into()).await;
    let review = review.says(&["2 different questions", "Left out: 1 item"]).text;
    assert_eq!(found(r#"name="item" value="([^"]+)""#, &review), [format!("{a} {b}"), c.clone()]);
    served.press(OPERATOR, format!("action=extend&turns=5&item={a}+{b}")).await.is(409).says(&["2 not done"]);
    served.press(OPERATOR, "action=answer&text=yes".into()).await.is(409).says(&["nothing was selected", "yes"]);
    assert_eq!(agent.journal().count(Method::Send), 4);

    served.press(OPERATOR, format!("action=answer&text=no&item={a}")).await.is(200);
    let mixed = served.press(OPERATOR, format!("action=answer&text=yes&item={a}+{b}&item={c}+{d}")).await;
    mixed.is(200).says(&["Answer: 2 done, 2 not done", "was answered by on-call", "cannot be settled in that way"]);
    assert_eq!(agent.journal().count(Method::Send), 7);

    for (item, status) in [(&*a, 409), ("1-9-0-0", 409), ("1-x", 400)] {
        served.press(OPERATOR, format!("action=abandoned&item={item}")).await.is(status);
    }
    served.press(OPERATOR, "action=abandoned&item=1&reason=Left".into()).await.is(200).says(&["ended as abandoned"]);
    assert_eq!(served.sandbox.stored("a").status, Status::Abandoned);
}

#[tokio::test]
async fn extending_a_conversation_names_what_it_could_let_go_and_needs_an_amount() {
    let agent = payments().await;
    let served = Served::start(agent.url()).await;
    served.hold(CHAT, &["Pay Ann", "Pay Bob"]).await;
    let page = served.get(OPERATOR, "/conversations/1").await.is(200).text;
    let asked = found(r#"id="extend"[^>]* data-confirm="([^"]*)""#, &page);
    assert_eq!(asked, ["Extend chat? More turns can let what it holds go: turn 2, 3."]);

    for amount in ["turns=&hours=", "turns=0"] {
        served.press(OPERATOR, format!("action=extend&item=1&{amount}")).await.is(409).says(&["turns or hours"]);
    }
}

#[tokio::test]
async fn paging_goes_both_ways_and_an_action_leads_back_to_its_page() {
    let agent = asking("From where?").await;
    let served = Served::start(agent.url()).await;
    for (id, tenant) in [("a", "acme"), ("b", "globex"), ("c", "acme"), ("d", "acme")] {
        let chat = served.ledger.conversation(id).label("tenant", tenant).open().must().await;
        chat.send(AGENT, "To Lisbon").must().await;
    }
    let link = |text: &str, page: &Reply| found(&format!(r#"href="/ops([^"]*)">{text}<"#), &page.text).remove(0);
    let first = "?label=tenant%3Dacme&limit=1";
    let second = link("Newer →", &served.get(OPERATOR, first).await.says(&["3 items with these filters"]));
    let third = link("Newer →", &served.get(OPERATOR, &second).await);
    let page = served.get(OPERATOR, &third).await;
    assert_eq!(link("← Older", &page), second);
    assert_eq!(link("← Older", &served.get(OPERATOR, &second).await), first);

    let action = &found(r#"action="/ops(/act[^"]*)""#, &page.text)[0];
    served.post(action, "review=1&all=1").await.says(&["3 items"]);
    served.press(ACME, "review=1&all=1".into()).await.says(&["3 items"]);
    let form = format!("once=1&action=answer&text=Bonn&item={}", found(r#"id="item-([^"]+)""#, &page.text)[0]);
    assert_eq!(link("Go back", &served.post(action, form).await.says(&["d, turn 1"])), third);
}
