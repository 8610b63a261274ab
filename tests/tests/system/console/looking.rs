//! The pages for looking things up: a turn's bytes and files, a person, search, lists and statistics.

use std::time::{Duration, SystemTime};

use a2a_ledger::{
    Checkpoints, End, Fact, Part, Reason, Resolve,
    testing::{Fault, Method, Steps, TestAgent},
};
use a2a_ledger_tests::{AGENT, CHAT, Expect, Judge, RawAgent, RawReply, Sandbox, eventually, impatient};
use serde_json::json;

use super::{ACME, OPERATOR, PASSPORT, READER, Served, asking};
use crate::samples::copy_of;

impl Served {
    pub(super) async fn page(&self, token: &str, path: &str) -> String {
        self.get(token, path.strip_prefix("/ops").unwrap_or(path)).await.is(200).text
    }
}

/// The text between the first `start` and the next `end`.
#[track_caller]
fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let (_, rest) = text.split_once(start).unwrap_or_else(|| panic!("no {start} in {text}"));
    rest.split_once(end).map_or(rest, |(inside, _)| inside)
}

#[tokio::test]
async fn each_attempt_has_its_own_bytes_and_a_download_is_exactly_what_was_recorded() {
    let agent = TestAgent::scripted(|message| Steps::reply(format!("Done: {}", message.text())));
    let agent = agent.listing(false).start().await.unwrap();
    let served = Served::start(impatient(&agent)).await;
    let chat = served.ledger.conversation(CHAT).open().must().await;
    agent.inject(Method::Send, Fault::status(504));
    chat.send(AGENT, "Pay <b>now</b>").must().await.escalates(Reason::InDoubt);
    chat.resolve(1, Resolve::Resend).must().await;
    chat.send(AGENT, "Another thing").must().await;

    let page = served.page(READER, "/conversations/1/turns/1").await;
    let first = between(&page, "Attempt 1 of 2", "</section>");
    assert!(first.contains("It failed") && first.contains("Pay &lt;b&gt;now") && !first.contains("Done:"), "{first}");
    let second = between(&page, "Attempt 2 of 2", "</section>");
    assert!(second.contains("&quot;text&quot;: &quot;Done: Pay &lt;b&gt;") && !page.contains("Another"), "{second}");
    assert!(served.page(READER, "/conversations/1").await.contains("/ops/conversations/1/turns/2\""));

    let records = served.ledger.reader().records(CHAT).unwrap();
    let body = served.get(READER, "/conversations/1/turns/1/bytes/1").await.is(200);
    assert_eq!(body.text, records.iter().flat_map(|record| &record.wire).next().unwrap().body);
    assert!(body.header("content-disposition").starts_with("attachment"));
    for missing in ["0", "3", "x", "1/bytes/0", "1/bytes/99", "1/files/1"] {
        served.get(READER, &format!("/conversations/1/turns/{missing}")).await.is(404);
    }
    served.page(READER, &format!("/conversations/1/turns/1?from={}", usize::MAX)).await;
}

#[tokio::test]
async fn a_value_split_over_a_stream_is_masked_in_its_bytes_and_its_file_is_held_back() {
    let (start, end) = PASSPORT.split_at(4);
    let scan = [format!("{}{start}", "A line.\n".repeat(999)), format!("{end}\n")];
    let whole = scan.concat();
    let agent = RawAgent::start(move |call| {
        call.message()?;
        let task = json!({"task": {"id": "t", "contextId": "c", "status": {"state": "TASK_STATE_WORKING"}}});
        let chunk = |id: &str, part: Part, append: bool| {
            let artifact = json!({"artifactId": id, "name": id, "parts": [part]});
            json!({"artifactUpdate": {"taskId": "t", "contextId": "c", "artifact": artifact, "append": append}})
        };
        Some(RawReply::events([
            task,
            chunk("scan", Part::bytes(&scan[0]), false),
            chunk("scan", Part::bytes(&scan[1]), true),
            chunk("words", Part::text(format!("It is {start}")), false),
            chunk("words", Part::text(format!("{end}, I think")), true),
            json!({"statusUpdate": {"taskId": "t", "status": {"state": "TASK_STATE_COMPLETED"}}}),
        ]))
    });
    let agent = agent.await;
    let served = Served::start(agent.url()).await;
    let chat = served.ledger.conversation(CHAT).open().must().await;
    let html = Part::bytes("<script>1</script>").with_filename("page.html").with_media_type("text/html");
    chat.send(AGENT, html).must().await;
    let page = served.page(READER, "/conversations/1/turns/1").await;
    assert!(page.contains("a file, left out") && !page.contains("QSBsaW5lLgpB") && page.contains(end), "{page}");
    let sent = served.get(READER, "/conversations/1/turns/1/files/1").await.is(200);
    assert_eq!((&*sent.text, sent.header("content-type")), ("<script>1</script>", "application/octet-stream"));

    chat.record(Fact::new("passport", PASSPORT).sensitive()).must().await;
    let mut shown = served.page(OPERATOR, "/conversations/1/turns/1").await;
    assert!(shown.contains("holds a masked value") && !shown.contains("files/2"));
    shown = between(&shown, "Attempt 1", "<footer").to_owned();
    for number in 1..=shown.matches("Download this body").count() {
        shown += &served.page(OPERATOR, &format!("/conversations/1/turns/1/bytes/{number}")).await;
    }
    assert!(shown.contains(", I think") && shown.contains("[masked]"));
    for piece in [start, "4567, I", "QSBsaW5lLgpB", "NDU2Nwo"] {
        assert!(!shown.contains(piece), "{piece} in {shown}");
    }
    served.get(OPERATOR, "/conversations/1/turns/1/files/2").await.is(403);

    let revealed = served.post("/conversations/1/reveal", "turn=1").await.is(303);
    let (_, reveal) = revealed.header("location").split_once('?').unwrap();
    assert!(served.page(OPERATOR, revealed.header("location")).await.contains(&format!("files/2?{reveal}")));
    let file = format!("/conversations/1/turns/1/files/2?{reveal}");
    assert!(served.page(OPERATOR, &file).await == whole);
    served.get(READER, &file).await.is(403);
}

#[tokio::test]
async fn a_persons_page_says_who_was_told_what_and_offers_their_report() {
    let agent = asking("From where?").await;
    let served = Served::start(agent.url()).await;
    let chat = served.ledger.conversation(CHAT).subject("Ada").label("desk", "north").open().must().await;
    chat.record(Fact::new("passport", PASSPORT).share(AGENT).sensitive()).must().await;
    chat.send(AGENT, "To Lisbon").must().await;

    let conversation = served.page(READER, "/conversations/1").await;
    assert!(conversation.contains("/ops/search?q=Ada") && conversation.contains("?label=desk%3Dnorth"));
    let page = served.page(READER, "/search?q=Ada").await;
    for expected in ["/ops/conversations/1#turn-1", "To Lisbon", "<bdi>passport</bdi>", "/api/v1/report?subject=Ada"] {
        assert!(page.contains(expected), "{expected} in {page}");
    }
    assert!(!page.contains(PASSPORT) && !page.contains("/personal-report"));

    let report = served.post("/personal-report", "subject=Ada&reason=She+asked").await.is(200);
    assert!(report.text.contains(PASSPORT) && report.header("content-disposition").starts_with("attachment"));
    assert_eq!(served.ledger.reader().records(CHAT).unwrap().last().unwrap().reason(), Some("She asked"));
    served.post("/personal-report", "subject=Nobody").await.is(404);

    served.call("open", json!({"conversation": CHAT, "subjects": [PASSPORT]})).await;
    assert!(!served.page(READER, "/conversations/1").await.contains(PASSPORT));
}

#[tokio::test]
async fn the_short_id_that_a_page_prints_leads_to_its_turn() {
    let agent = RawAgent::start(|call| {
        let id = format!("task-for-{}", call.message()?["messageId"].as_str()?);
        let task = json!({"task": {"id": id, "contextId": "c", "status": {"state": "TASK_STATE_COMPLETED"}}});
        Some(RawReply::events([task]))
    });
    let agent = agent.await;
    let served = Served::start(agent.url()).await;
    served.call("send", json!({"conversation": CHAT, "agent": AGENT, "text": "One"})).await;
    let turn = served.call("send", json!({"conversation": CHAT, "agent": AGENT, "text": "Two"})).await;
    let task = turn["task_id"].as_str().unwrap();
    let end = &task[task.len() - 8..];

    assert!(served.page(READER, "/conversations/1").await.contains(&format!("…{end}")));
    for id in [format!("…{end}"), format!("...{end}"), end.to_owned(), task.to_owned()] {
        let found = served.get(READER, &format!("/search?q={id}")).await.is(303);
        assert_eq!(found.header("location"), "/ops/conversations/1#turn-2");
    }
    assert!(served.page(ACME, &format!("/search?q={end}")).await.contains("Nothing in the ledger"));
}

#[tokio::test]
async fn each_figure_leads_to_a_list_of_what_it_counts() {
    let agent = asking("From where?").await;
    let lossy = TestAgent::scripted(|_| Steps::reply("Paid")).listing(false).start().await.unwrap();
    lossy.inject(Method::Send, Fault::status(504).always());
    let served = Served::with(|_| vec![(AGENT, agent.url().into()), ("pay", impatient(&lossy))]).await;
    let open = async |id: &str| served.ledger.conversation(id).turns(1).open().must().await;
    open("doubted").await.send("pay", "Pay").must().await.escalates(Reason::InDoubt);
    open("asked").await.send(AGENT, "To Lisbon").must().await;
    let spent = open("spent").await;
    spent.send(AGENT, "To Faro").must().await;
    spent.send(AGENT, "Berlin").must().await.escalates(Reason::TurnBudget);
    open("handed-over").await.end(End::Escalated).must().await;
    let guarded = open("guarded").await;
    guarded.record(Fact::new("passport", PASSPORT).sensitive()).must().await;
    guarded.send(AGENT, PASSPORT).await.unwrap_err();

    let listed = async |path: &str| {
        let page = served.page(READER, &path.replace("&amp;", "&")).await;
        let all = ["doubted", "asked", "spent", "handed-over", "guarded"];
        let ids = Vec::from_iter(all.into_iter().filter(|id| page.contains(&format!("<bdi>{id}</bdi>"))));
        assert!(between(&page, "id=\"total\">", "<").starts_with(&format!("{} conversation", ids.len())), "{path}");
        ids.join(" ")
    };
    let stats = served.page(READER, "/stats").await;
    for (name, count, ids) in [
        ("Turns in doubt", "1", "doubted"),
        ("Open escalations", "2", "doubted spent"),
        ("Open conversations", "4", "doubted asked spent guarded"),
        ("Refused messages", "1", "guarded"),
    ] {
        let (before, after) = stats.split_once(&format!("\">{name}</a></dt>")).unwrap();
        assert_eq!(between(after, ">", "<"), count, "{name}");
        assert_eq!(listed(before.rsplit_once("href=\"").unwrap().1).await, ids);
    }
    assert_eq!(listed("/conversations?status=escalated").await, "doubted spent handed-over");
    assert_eq!(listed("/conversations?status=escalated&only=ended").await, "handed-over");
    assert_eq!(listed("/conversations?status=escalated&agent=pay").await, "doubted");
    assert!(served.page(READER, "/conversations?limit=2").await.contains("5 conversations"));
    let confined = served.page(ACME, "/conversations?status=escalated").await;
    assert!(confined.contains("0 conversations") && !confined.contains("\"pay\""));
}

#[tokio::test]
async fn what_has_waited_since_before_the_period_is_still_open() {
    let served = Served::on(copy_of("v1/ledger"), |_| Vec::new()).await;
    let reader = served.ledger.reader();
    let (recent, _) = reader.stats(Some((SystemTime::now() - Duration::from_secs(3600)).into())).unwrap();
    assert_eq!((recent.turns_in_doubt, recent.escalations.total()), (0, 0), "the sample is older than the period");

    let page = served.page(READER, "/stats?hours=1").await;
    let figure = |name: &str| between(between(&page, &format!(">{name}</a></dt>"), "/dd>"), ">", "<");
    assert_eq!([figure("Turns in doubt"), figure("Open escalations")], ["1", "2"]);
}

#[tokio::test]
async fn statistics_say_how_checkpoints_stand_to_all_but_a_confined_caller() {
    let sandbox = Sandbox::new();
    let checkpoints = Checkpoints::to_directory(sandbox.path().join("published"));
    let ledger = sandbox.builder().checkpoints(checkpoints).open().must().await;
    let served = Served::of(sandbox, ledger).await;
    assert!(served.page(READER, "/stats").await.contains("none yet"));

    served.call("open", json!({"conversation": CHAT})).await;
    eventually(async || served.ledger.checkpoint_status()?.position).await;
    assert!(served.page(READER, "/stats").await.contains("the log matches the newest"));
    assert!(!served.page(ACME, "/stats").await.contains("Published"));
}

#[tokio::test]
async fn statistics_say_why_no_checkpoint_can_be_published() {
    let sandbox = Sandbox::new();
    let file = sandbox.path().join("not-a-directory");
    std::fs::write(&file, "").unwrap();
    let ledger = sandbox.builder().checkpoints(Checkpoints::to_directory(file)).open().must().await;
    let served = Served::of(sandbox, ledger).await;
    served.call("open", json!({"conversation": CHAT})).await;

    eventually(async || served.ledger.checkpoint_status()?.error).await;
    assert!(between(&served.page(READER, "/stats").await, ">failing<", "</main>").contains("The last attempt failed"));
}
