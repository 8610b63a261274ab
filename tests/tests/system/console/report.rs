//! A conversation's report, from the command line, the JSON API and the console, now and in the past.

use std::fs;

use a2a_ledger::{
    Fact, Note, Part, Reason,
    report::Report,
    testing::{Fault, Method, Steps, TestAgent},
    view::Mask,
};
use a2a_ledger_tests::{Expect, Judge, impatient};
use regex_lite::Regex;

use super::{PASSPORT, READER, Served};

pub const CLAIM: &str = "claim-2041";
/// They differ only at their ends.
const AGENTS: [&str; 7] = [
    "claims-assessment-service-europe-west-1",
    "claims-assessment-service-europe-west-2",
    "claims-assessment-service-europe-west-3",
    "claims-assessment-service-europe-north-1",
    "claims-assessment-service-europe-north-2",
    "claims-assessment-service-europe-south-1",
    "claims-assessment-service-europe-south-2",
];

fn findings() -> String {
    let lines = (1..=90).map(|room| format!("Room {room}: the floor is wet, and the plaster must dry for a week.\n"));
    lines.chain(["That is the last of the findings.".to_owned()]).collect()
}

/// A claim of `turns` turns, at least 7, with a long answer, files, a note, an approval, a denial and an open doubt.
pub async fn claim(turns: u32) -> (Served, TestAgent) {
    let agent = TestAgent::scripted(|message| match message.text().lines().next().unwrap_or_default() {
        "Assess the damage" => Steps::new().artifact("findings", [findings()]).complete(),
        "Read the invoice" => {
            let first = Part::bytes("%PDF-").with_filename("estimate.pdf").with_media_type("application/pdf");
            Steps::new().chunk("estimate", first).chunk("estimate", Part::bytes("1.7")).ask("Is the estimate fair?")
        }
        _ => Steps::new().artifact("answer", ["It is in order."]).complete(),
    });
    let agent = agent.listing(false).start().await.unwrap();
    let served = Served::with(|_| AGENTS.map(|name| (name, impatient(&agent))).into()).await;
    let claim = served.ledger.conversation(CLAIM).subject("customer-77").turns(turns).open().must().await;
    claim.record(Fact::new("policy", "H-2231").share(AGENTS[0]).share(AGENTS[6])).must().await;
    claim.send(AGENTS[0], "Assess the damage").must().await;
    let invoice = Part::bytes("Plumber, 480 EUR").with_filename("invoice.txt").with_media_type("text/plain");
    claim.send(AGENTS[1], "Read the invoice").part(invoice).must().await;
    claim.send(AGENTS[1], format!("Yes, for the holder of {PASSPORT}")).must().await;
    claim.note(Note::new("call", "The customer rang about the dryer.")).by("desk").must().await;
    claim.send(AGENTS[2], "Pay 4800 EUR").needs_approval("over the limit").must().await;
    claim.deny(4).by("controller").reason("one zero too many").must().await;
    claim.send(AGENTS[2], "Pay 480 EUR").needs_approval("a payment").must().await;
    claim.approve(5).by("treasurer").reason("it matches the invoice").must().await;
    for (turn, name) in (6..turns).zip(AGENTS.iter().cycle().skip(3)) {
        claim.send(*name, format!("Check item {turn}")).must().await;
    }
    claim.record(Fact::new("passport", PASSPORT).sensitive()).must().await;
    agent.inject(Method::Send, Fault::disconnect());
    claim.send(AGENTS[6], "Close the claim").must().await.escalates(Reason::InDoubt);
    (served, agent)
}

/// The words of one section of a page, with single spaces between them.
fn section(page: &str, id: &str) -> String {
    let (_, rest) = page.split_once(&format!("<section id=\"{id}\">")).unwrap();
    let text = Regex::new("<[^>]*>").unwrap().replace_all(rest.split_once("</section>").unwrap().0, " ");
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[tokio::test]
async fn a_report_has_approvals_notes_files_and_whole_answers() {
    let (served, _agent) = claim(7).await;
    let page = served.get(READER, &format!("/api/v1/conversations/{CLAIM}/report")).await.is(200).text;

    let state = served.sandbox.stored(CLAIM);
    let approved = &state.turn_view(5.into()).unwrap().approvals[0];
    let approvals = section(&page, "approvals");
    let when = format!("it matches the invoice {}", approved.time.readable());
    for words in ["4 over the limit", "denied by controller", "one zero too many", "approved by treasurer", &when] {
        assert!(approvals.contains(words), "{words} is not in {approvals}");
    }
    assert!(section(&page, "notes").ends_with("Note: call by desk The customer rang about the dryer."));
    let name = AGENTS[1];
    assert_eq!(
        section(&page, "files"),
        format!(
            "Files Turn File Type Size Agent 2 invoice.txt text/plain 16 bytes for {name} \
             2 estimate.pdf application/pdf 8 bytes from {name}"
        )
    );
    assert!(section(&page, "sequence").contains("[file: estimate.pdf, application/pdf, 8 bytes]"));
    assert!(page.contains(&state.turn_view(1.into()).unwrap().text.unwrap()) && page.contains(&findings()));
    assert!((1..=7).all(|turn| page.matches(&format!("id=\"turn-{turn}\"")).count() == 1));
    assert_eq!(page.matches("href=\"").count(), page.matches("href=\"#").count(), "it stands alone");

    let in_console = served.get(READER, "/conversations/1").await.is(200).text;
    for link in ["1?at=2", "1/report", "1/turns/2", "1/turns/2/files/1", "1/turns/2/files/2"] {
        assert!(in_console.contains(&format!("href=\"/ops/conversations/{link}\"")), "{link}");
    }
}

#[tokio::test]
async fn every_door_gives_the_same_past_state_masked_as_it_is_today() {
    let (served, _agent) = claim(7).await;
    let records = served.ledger.reader().records(CLAIM).unwrap();
    let at = records.iter().position(|record| format!("{:?}", record.events).contains("NoteAdded")).unwrap();
    let report = |at| Report::at(&records, at, Mask::of(&served.sandbox.stored(CLAIM))).unwrap();
    let page = report(at).unwrap().to_html();
    assert!(page.contains(&format!("It leaves out {} later records.", records.len() - at)));
    assert!(page.contains("Yes, for the holder of [masked]") && !page.contains(PASSPORT) && !page.contains("dryer"));
    assert!(!report(records.len()).unwrap().to_html().contains("past state"));

    let api = format!("/api/v1/conversations/{CLAIM}/report");
    assert!(served.get(READER, &format!("{api}?at={at}")).await.is(200).text == page);
    let download = served.get(READER, &format!("/conversations/1/report?at={at}")).await.is(200);
    assert!(download.text == page);
    assert_eq!(download.header("content-disposition"), format!("attachment; filename=\"conversation-1-at-{at}.html\""));
    let command =
        async |code, at: &str| served.sandbox.json(code, &["report", CLAIM, "--at", at, "--out", "report.html"]).await;
    command(0, &format!("#{at}")).await;

    for missing in [0, records.len() + 1] {
        assert!(report(missing).is_none());
        let refused = served.get(READER, &format!("{api}?at={missing}")).await.is(404);
        assert_eq!(refused.json()["error"]["reason"], "unknown_record");
        served.get(READER, &format!("/conversations/1/report?at={missing}")).await.is(404);
        command(2, &missing.to_string()).await;
    }
    assert!(fs::read_to_string(served.sandbox.path().join("report.html")).unwrap() == page);
    served.sandbox.json(2, &["report", "--subject", "customer-77", "--at", "1", "--out", "person.html"]).await;
}
