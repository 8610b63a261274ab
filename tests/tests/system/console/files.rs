//! Downloading one file.

use a2a_ledger::{
    Agent, Fact, Part, Reason,
    testing::{Gate, Steps, TestAgent},
};
use a2a_ledger_tests::{AGENT, BRIEF, CHAT, Expect, Judge, RawAgent, RawReply, eventually};
use serde_json::json;

use super::{OPERATOR, PASSPORT, READER, Served};

#[tokio::test]
async fn a_file_is_downloaded_whole_and_one_with_a_sensitive_value_only_when_revealed() {
    let page = "A line of the scan.\n".repeat(300);
    let (start, end) = PASSPORT.split_at(4);
    let chunks = [format!("{page}{start}"), format!("{end}\n{page}")];
    let whole = chunks.concat();
    let agent = RawAgent::start(move |call| {
        call.message()?;
        let task = |state| json!({"task": {"id": "t", "contextId": "c", "status": {"state": state}}});
        let chunks = chunks.iter().zip([false, true]).map(|(chunk, append)| {
            let artifact = json!({"artifactId": "a", "name": "scan", "parts": [Part::bytes(chunk)]});
            json!({"artifactUpdate": {"taskId": "t", "contextId": "c", "artifact": artifact, "append": append}})
        });
        let done = json!({"statusUpdate": {"taskId": "t", "status": {"state": "TASK_STATE_COMPLETED"}}});
        Some(RawReply::events([task("TASK_STATE_WORKING")].into_iter().chain(chunks).chain([done])))
    });
    let agent = agent.await;
    let served = Served::start(agent.url()).await;
    let chat = served.ledger.conversation(CHAT).open().must().await;
    chat.send(AGENT, Part::bytes(&page).with_filename("a \"b\".html").with_media_type("text/html")).must().await;
    let get = async |token, query: &str| served.get(token, &format!("/api/v1/conversations/{CHAT}/file?{query}")).await;

    let sent = get(READER, "turn=1&number=1").await.is(200);
    assert_eq!((&sent.text, sent.header("content-type")), (&page, "application/octet-stream"));
    assert_eq!(sent.header("content-disposition"), "attachment; filename*=UTF-8''a%20%22b%22.html");
    assert!(get(READER, "turn=1&name=scan").await.is(200).text == whole);
    assert_eq!(
        get(READER, "turn=1").await.is(400).json()["error"]["details"]["names"],
        json!(["a \"b\".html", "scan"])
    );
    for missing in ["turn=0", "turn=2", "turn=1&name=other", "turn=1&number=0", "turn=1&number=3"] {
        get(READER, missing).await.is(404);
    }

    chat.record(Fact::new("passport", PASSPORT).sensitive()).must().await;
    get(READER, "turn=1&number=1").await.is(200);
    assert_eq!(get(OPERATOR, "turn=1&name=scan").await.is(403).json()["error"]["reason"], "sensitive");
    get(READER, "turn=1&name=scan&reveal=true").await.is(403);
    assert!(get(OPERATOR, "turn=1&name=scan&reveal=true").await.is(200).text == whole);
}

#[tokio::test]
async fn a_file_that_is_only_a_short_value_is_held_back() {
    let agent = TestAgent::scripted(|_| Steps::reply(Part::bytes("731"))).start().await.unwrap();
    let served = Served::start(agent.url()).await;
    let chat = served.ledger.conversation(CHAT).open().must().await;
    chat.send(AGENT, "The code, please").must().await;
    served.get(READER, "/conversations/1/turns/1/files/1").await.is(200);

    chat.record(Fact::new("cvv", "731").sensitive()).must().await;
    served.get(READER, "/conversations/1/turns/1/files/1").await.is(403);
}

#[tokio::test]
async fn a_card_offers_no_file_that_is_still_arriving_and_its_links_keep_a_reveal() {
    let gate = Gate::new();
    let held = gate.clone();
    let agent = TestAgent::scripted(move |_| Steps::new().chunk("scan", Part::bytes("A start")).wait(&held).complete());
    let agent = agent.start().await.unwrap();
    let served = Served::start(Agent::new(agent.url()).stall_after(BRIEF)).await;
    let chat = served.ledger.conversation(CHAT).open().must().await;
    chat.record(Fact::new("passport", PASSPORT).share(AGENT).sensitive()).must().await;
    chat.send(AGENT, Part::bytes(PASSPORT).with_filename("id.txt")).must().await.escalates(Reason::Stalled);

    let inbox = eventually(async || {
        let has_begun = served.page(READER, "/conversations/1/turns/1").await.contains("still arriving");
        Some(served.page(READER, "").await).filter(|inbox| has_begun && inbox.contains("files/1"))
    });
    assert!(!inbox.await.contains("files/2"));
    served.get(READER, "/conversations/1/turns/1/files/2").await.is(409);
    served.get(READER, &format!("/api/v1/conversations/{CHAT}/file?turn=1&name=scan")).await.is(409);

    let revealed = served.post("/conversations/1/reveal", "").await.is(303);
    let page = served.page(OPERATOR, revealed.header("location")).await;
    let link = page.split_once("class=\"downloads\"").unwrap().1.split('"').find(|it| it.contains("/files/")).unwrap();
    assert_eq!(served.page(OPERATOR, link).await, PASSPORT);
}
