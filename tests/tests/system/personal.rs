//! One person's record.

use std::fs;

use a2a_ledger::{Fact, Note, Part, testing::TestAgent};
use a2a_ledger_tests::{AGENT, Expect, Sandbox};
use serde_json::{Value, json};

const OURS: &str = "ours@example.org";
const THEIRS: &str = "theirs@example.org";
/// `the scanned invoice`, in base64.
const INVOICE: &str = "dGhlIHNjYW5uZWQgaW52b2ljZQ==";

/// One conversation for each of two people, and one for both.
async fn claims(sandbox: &Sandbox) {
    let agent = TestAgent::echo().start().await.unwrap();
    let ledger = sandbox.builder().agent(AGENT, agent.url()).open().must().await;
    let own = ledger.conversation("own").subject(OURS).open().must().await;
    own.record(Fact::new("passport", "X1234567").share(AGENT).sensitive()).must().await;
    own.note(Note::new("suspicion", "Looks staged")).must().await;
    let invoice = Part::bytes("the scanned invoice").with_filename("invoice.txt");
    own.send(AGENT, "A burst pipe <script>").part(invoice).part(Part::bytes("copy of X1234567")).must().await;

    let other = ledger.conversation("other").subject(THEIRS).open().must().await;
    other.record(Fact::new("passport", "Z7654321").share(AGENT).sensitive()).must().await;
    other.send(AGENT, "A stolen bicycle").must().await;

    let joint = ledger.conversation("joint").subject(OURS).subject(THEIRS).open().must().await;
    joint.record(Fact::new("iban", "DE02120300000000202051").share(AGENT).sensitive()).must().await;
    joint.send(AGENT, format!("X1234567 collided with {THEIRS}, Z7654321")).part(Part::bytes("a photo")).must().await;
    ledger.shutdown().await;
}

fn ids(record: &Value) -> Value {
    record["conversations"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["conversation"], it["other_subjects"]]))
        .collect()
}

#[tokio::test]
async fn a_persons_record_has_all_that_agents_were_told_and_nothing_of_anyone_else() {
    let sandbox = Sandbox::new();
    claims(&sandbox).await;
    let record = sandbox.json(0, &["told", "--subject", "Ours@Example.org"]).await;
    assert_eq!((ids(&record), &record["agents"]), (json!([["own", 0], ["joint", 1]]), &json!([AGENT])));
    assert!(record.to_string().contains(INVOICE));

    for reveal in [&[][..], &["--reveal"]] {
        let run = async |args: &[&str]| sandbox.run(&[args, &["--subject", OURS], reveal].concat()).await.exits(0);
        run(&["report", "--out", "record.html"]).await;
        let page = fs::read_to_string(sandbox.path().join("record.html")).unwrap();
        assert!(page.contains(INVOICE) && !page.contains("<script>"));
        assert_eq!(page.matches("download=").count(), 1 + reveal.len());
        let text = run(&["told"]).await;
        assert!(text.stderr.contains("read them first: joint"), "{}", text.stderr);
        for document in [page, text.stdout, run(&["told", "--json"]).await.stdout, run(&["told", "--csv"]).await.stdout]
        {
            assert!(["A burst pipe", "collided", "invoice.txt"].iter().all(|it| document.contains(it)), "{document}");
            assert_eq!(document.contains("X1234567"), !reveal.is_empty(), "{document}");
            for hidden in [THEIRS, "Z7654321", "DE021203", "bicycle", "staged"] {
                assert!(!document.contains(hidden), "{hidden} in {document}");
            }
        }
    }

    let one_person = sandbox.json(0, &["told", "--subject", OURS, "--subject", THEIRS, "--reveal"]).await;
    assert_eq!(ids(&one_person), json!([["own", 0], ["other", 0], ["joint", 0]]));
    assert!(one_person.to_string().contains("DE021203"));
    assert_eq!(ids(&sandbox.json(0, &["told", "--subject", "nobody"]).await), json!([]));
    sandbox.json(2, &["report", "--subject", "nobody", "--out", "none.html"]).await;
}
