//! Notes, and who stands behind a fact.

use a2a_ledger::{End, Error, Fact, Note, testing::TestAgent};
use a2a_ledger_tests::{AGENT, CHAT, Expect, Sandbox, soon};
use serde_json::json;

#[tokio::test]
async fn a_note_is_shown_masked_with_its_author_and_reaches_no_agent() {
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    sandbox.configure_agent(agent.url(), "");
    let note = ["note", CHAT, "asthma", "She has asthma", "--data", r#"{"n": 1, "of": "asthma"}"#, "--by", "desk"];
    assert_eq!(sandbox.json(0, &note).await["note"], 1);
    sandbox.json(0, &["fact", CHAT, "illness", "asthma", "--sensitive"]).await;
    sandbox.json(0, &["send", CHAT, AGENT, "Hello"]).await;
    sandbox.json(0, &["end", CHAT, "--as", "done"]).await;
    sandbox.json(0, &["note", CHAT, "appeal", "She appealed", "--reason", "a late letter"]).await;

    let notes = sandbox.json(0, &["show", CHAT]).await["notes"].take();
    let first = ["kind", "text", "data", "by"].map(|field| &notes[0][field]);
    assert_eq!(json!(first), json!(["[masked]", "She has [masked]", {"n": 1, "of": "[masked]"}, "desk"]));
    assert_eq!(notes[1]["reason"], "a late letter");
    for command in ["show", "log"] {
        let text = sandbox.run(&[command, CHAT]).await.exits(0).stdout;
        assert!(text.contains("She appealed") && text.contains("reason: a late letter"), "{text}");
        assert!(!text.contains("asthma"), "{text}");
    }
    assert!(!format!("{:?}", agent.journal()).contains("She "));
}

#[tokio::test]
async fn a_bad_note_records_nothing() {
    let sandbox = Sandbox::new();
    let (ledger, chat) = Sandbox::open(sandbox.builder()).await;
    let longest = "x".repeat(Note::LONGEST_CONTENT);
    let head = ledger.reader().head();
    for note in [Note::new("", "text"), Note::new("a\nb", "text"), Note::new("kind", " ")] {
        assert!(matches!(soon(chat.note(note)).await, Err(Error::Invalid(_))));
    }
    let too_long = format!("{longest}x");
    for note in [Note::new("k".repeat(65), "text"), Note::new("kind", &too_long), Note::new("kind", "").data(too_long)]
    {
        assert!(matches!(soon(chat.note(note)).await, Err(Error::TooLarge(_))));
    }
    assert_eq!(ledger.reader().head(), head);
    assert_eq!(chat.note(Note::new("k".repeat(64), longest)).must().await, 1);
}

#[tokio::test]
async fn a_second_person_who_records_the_same_value_is_kept() {
    let sandbox = Sandbox::new();
    let (_ledger, chat) = Sandbox::open(sandbox.builder()).await;
    chat.record(Fact::new("payout", 9000)).by("first").must().await;
    chat.end(End::Done).must().await;
    assert_eq!(chat.record(Fact::new("payout", 9000)).by("second").reason("agreed").must().await, 1);

    let statements = sandbox.json(0, &["show", CHAT]).await["facts"]["payout"]["statements"].take();
    assert_eq!([&statements[0]["by"], &statements[1]["by"], &statements[1]["reason"]], ["first", "second", "agreed"]);
    let text = sandbox.run(&["show", CHAT]).await.stdout;
    assert!(text.contains("stated again, unchanged · by second · reason: agreed"), "{text}");
}
