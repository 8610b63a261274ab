//! The console and the commands beside it find and mask a person in all of their conversations.

use std::fs;

use a2a_ledger::{Conversation, End, Fact};

use super::*;

const ANA: &str = "ana@example.org";

async fn open(ledger: &Ledger, id: &str, subject: &str) -> Conversation {
    ledger.conversation(id).subject(subject).open().must().await
}

#[tokio::test]
async fn the_consoles_search_finds_the_person_and_names_near_matches() {
    let served = Served::with(|_| Vec::new()).await;
    open(&served.ledger, "first-visit", "Bob@Example.org").await;
    open(&served.ledger, "second-visit", "003Ab7").await;

    assert!(served.get(READER, "/search?q=bob%40example.org").await.is(200).text.contains("first-visit"));
    let page = served.get(READER, "/search?q=003aB7").await.is(200).text;
    assert!(page.contains("?q=003Ab7") && !page.contains("second-visit"), "{page}");
}

/// Repeats what it hears in a question, so that the value is in the inbox too.
async fn parrot() -> TestAgent {
    TestAgent::scripted(|message| Steps::new().ask(format!("Is this right: {}?", message.text())))
        .start()
        .await
        .unwrap()
}

#[tokio::test]
async fn a_value_is_masked_where_it_went_before_another_conversation_recorded_it() {
    let agent = parrot().await;
    let served = Served::start(agent.url()).await;
    let sandbox = &served.sandbox;
    for (id, subject) in [("earlier", "Ana@Example.org"), ("stranger", "bo@example.org")] {
        open(&served.ledger, id, subject).await.send(AGENT, format!("Passport {PASSPORT}")).must().await;
    }
    served.ledger.get("stranger").must().await.end(End::Abandoned).must().await;
    assert!(served.get(READER, "/api/v1/conversations/earlier").await.text.contains(PASSPORT));
    open(&served.ledger, "later", ANA).await.record(Fact::new("passport", PASSPORT).sensitive()).must().await;

    sandbox.json(0, &["export", "--subject", ANA, "--out", "ana.jsonl"]).await;
    let commands: [&[&str]; 7] = [
        &["show", "earlier"],
        &["log", "earlier", "--wire"],
        &["told", "earlier"],
        &["inbox"],
        &["who-knows", "--subject", ANA],
        &["who-knows", "--fact", "passport"],
        &["show", "earlier", "--bundle", "ana.jsonl", "--ledger", "nowhere"],
    ];
    for args in commands.into_iter().flat_map(|command| [command.to_vec(), [command, &["--json"]].concat()]) {
        let masked = sandbox.run(&args).await.exits(0).stdout;
        assert!(masked.contains("[masked]") && !masked.contains(PASSPORT), "{args:?}: {masked}");
    }
    sandbox.json(0, &["report", "earlier", "--out", "report.html"]).await;
    let mut pages = vec![fs::read_to_string(sandbox.path().join("report.html")).unwrap()];
    for path in
        ["", "/conversations/1", "/api/v1/inbox", "/api/v1/conversations/earlier", "/api/v1/conversations/earlier/told"]
    {
        pages.push(served.get(OPERATOR, path).await.is(200).text);
    }
    pages.iter().for_each(|page| assert!(page.contains("[masked]") && !page.contains(PASSPORT), "{page}"));
    assert!(pages[2].contains("Reveal sensitive values"));
    assert!(sandbox.run(&["show", "stranger"]).await.stdout.contains(PASSPORT));
}
