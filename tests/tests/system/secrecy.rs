//! Content stays out of files, spans and diagnostics, and sensitive values stay out of what commands print.

use std::{
    fmt::Debug,
    fs,
    sync::{Arc, Mutex},
    time::Duration,
};

use a2a_ledger::{
    Agent, Fact, Ledger, Outcome, Part,
    testing::{Fault, Method, Steps, TestAgent},
};
use a2a_ledger_tests::{Sandbox, soon};
use serde_json::json;
use tracing::{Dispatch, Event, Metadata, Subscriber, field::Field, span, subscriber::NoSubscriber};

const CANARY: &str = "QZ7canary41";
/// The canary as people and encoders rewrite it. The fourth is its base64, less the end that depends on what follows.
const SPELLINGS: [&str; 4] = [CANARY, "qz7 CANARY-41", "QZ7%63anary41", "UVo3Y2FuYXJ5NDE"];

fn assert_clean(what: &str, bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes).to_lowercase();
    for piece in ["canary", "63anary", "UVo3Y2FuYXJ5", "QZ7can", "nary41"] {
        if let Some(at) = text.find(&piece.to_lowercase()) {
            let around = &text.as_bytes()[at.saturating_sub(150)..text.len().min(at + 50)];
            panic!("{what} has the canary: {}", String::from_utf8_lossy(around));
        }
    }
}

/// Runs a conversation with the canary wherever a caller or an agent can put it, and leaves it open with a question
/// and a doubt. Gives the text of the errors that it drew.
async fn plant(sandbox: &Sandbox, id: &str, remote_id: &str) -> String {
    let flights = TestAgent::scripted(|message| match &*message.text() {
        "stream" => Steps::new().progress(CANARY).chunk("a", "Seat for QZ7can").chunk("a", "ary41.").complete(),
        "ask" => Steps::new().ask(format!("Is {CANARY} right?")),
        "fail" => Steps::new().fail(format!("Unknown: {CANARY}")),
        _ => Steps::new().artifact(CANARY, message.parts.clone()).complete(),
    });
    let flights = flights.streaming(true).start().await.unwrap();
    let agent = Agent::new(flights.url()).settle(Duration::ZERO);
    let builder = Ledger::builder(sandbox.ledger()).agent("flights", agent).agent("hotels", flights.url());
    let ledger = builder.open().await.unwrap();
    let trip = ledger.conversation(id).subject(format!("{CANARY}@example.com")).open().await.unwrap();
    trip.record(Fact::new("passport", CANARY).share("flights").sensitive()).by(CANARY).reason(CANARY).await.unwrap();
    trip.record(Fact::new("note", format!("Holds {CANARY}")).share("flights")).await.unwrap();

    let send = |text: &str| trip.send("flights", text).new_task();
    let file = Part::bytes(CANARY).with_filename(format!("{CANARY}.pdf"));
    let url = Part::url(format!("https://example.com/{}", SPELLINGS[2]));
    let everything = send(&SPELLINGS.join(", ")).part(file).part(url).part(Part::data(json!({CANARY: [CANARY]})));
    for sending in [everything.key(CANARY), send("stream"), send("ask"), send("fail")] {
        soon(sending).await.unwrap();
    }
    let task = json!({"task": {"id": remote_id, "contextId": remote_id, "status": {"state": "TASK_STATE_COMPLETED"}}});
    let error = json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32602, "message": CANARY}});
    for fault in [Fault::results([task]), Fault::body(error.to_string())] {
        flights.inject(Method::Send, fault);
        soon(send("faulty")).await.unwrap();
    }
    flights.inject(Method::Send, Fault::body(format!("<html>{CANARY}")));
    assert!(matches!(soon(send("doubtful")).await, Ok(Outcome::Escalated(_))));

    let errors = [
        trip.send("hotels", CANARY).await.unwrap_err(),
        send("other content").key(CANARY).await.unwrap_err(),
        ledger.get(CANARY.repeat(2)).await.unwrap_err(),
    ];
    ledger.shutdown().await;
    errors.map(|error| error.to_string()).join("\n")
}

/// Keeps the name and fields of every span and event, at every level and from every crate.
#[derive(Clone, Default)]
struct Capture(Arc<Mutex<String>>);

impl Capture {
    fn note(&self, what: impl Debug) {
        *self.0.lock().unwrap() += &format!("{what:?}\n");
    }

    fn visitor(&self) -> impl FnMut(&Field, &dyn Debug) {
        |field, value| self.note((field.name(), value))
    }
}

impl Subscriber for Capture {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, span: &span::Attributes<'_>) -> span::Id {
        self.note((span.metadata().target(), span.metadata().name()));
        span.record(&mut self.visitor());
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, values: &span::Record<'_>) {
        values.record(&mut self.visitor());
    }

    fn event(&self, event: &Event<'_>) {
        self.note(event.metadata().target());
        event.record(&mut self.visitor());
    }

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

#[tokio::test]
async fn a_canary_is_in_no_stored_file() {
    let sandbox = Sandbox::new();
    plant(&sandbox, CANARY, CANARY).await;
    let files: Vec<_> = fs::read_dir(sandbox.ledger()).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(files.len() >= 2, "{files:?}");
    for path in files {
        assert_clean("a file's name", path.to_string_lossy().as_bytes());
        assert_clean(&path.to_string_lossy(), &fs::read(&path).unwrap());
    }
}

/// The ids that an agent makes up are left out of this: they are how its traces are matched with ours.
#[tokio::test]
async fn a_canary_is_in_no_span_or_diagnostic() {
    let sandbox = Sandbox::new();
    let capture = Capture::default();
    // With only one dispatcher alive, tracing switches off for good a call site that another test's thread meets first.
    let _second = Dispatch::new(NoSubscriber::new());
    let _capturing = tracing::subscriber::set_default(capture.clone());
    let errors = plant(&sandbox, CANARY, "remote").await;

    let traced = capture.0.lock().unwrap().clone();
    assert!(traced.contains("127.0.0.1"), "no call was traced: {traced}");
    assert_clean("a span or an event", traced.as_bytes());
    assert_clean("an error", errors.as_bytes());
}

#[tokio::test]
async fn every_reading_command_masks_a_sensitive_value_unless_asked_to_reveal_it() {
    let sandbox = Sandbox::new();
    let id = &format!("trip-{CANARY}");
    plant(&sandbox, id, CANARY).await;
    let commands: [&[&str]; 13] = [
        &["list"],
        &["inbox"],
        &["show", id],
        &["show", id, "--at", "5"],
        &["log", id],
        &["log", id, "--wire"],
        &["find", CANARY],
        &["reader", "auditor", "read"],
        &["told", id],
        &["told", id, "--csv"],
        &["who-knows", "--fact", "passport"],
        &["who-knows", "--fact", "note"],
        &["who-knows", "--fact", "note", "--csv"],
    ];
    for args in commands.into_iter().flat_map(|command| [command.to_vec(), [command, &["--json"]].concat()]) {
        let output = sandbox.run(&args).await.exits(0);
        assert_clean(&args.join(" "), (output.stdout + &output.stderr).as_bytes());
        let revealed = sandbox.run(&[&args[..], &["--reveal"]].concat()).await.exits(0);
        assert!(revealed.stdout.contains(CANARY), "{revealed:?}");
    }
    for args in [&["stats"][..], &["verify"], &["export", id, "--redact", "--out", "redacted.jsonl"]] {
        assert_clean(args[0], sandbox.run(args).await.exits(0).stdout.as_bytes());
    }
    assert_clean("a redacted bundle", &fs::read(sandbox.path().join("redacted.jsonl")).unwrap());

    let report = async |flags: &[&str]| {
        sandbox.run(&[&["report", id, "--out", "report.html"], flags].concat()).await.exits(0);
        let page = fs::read_to_string(sandbox.path().join("report.html")).unwrap();
        fs::remove_file(sandbox.path().join("report.html")).unwrap();
        page
    };
    assert_clean("the report", report(&[]).await.as_bytes());
    assert!(report(&["--reveal"]).await.contains(CANARY));
}

#[tokio::test]
async fn a_value_too_short_to_search_for_is_masked_too() {
    let sandbox = Sandbox::new();
    let agent = TestAgent::scripted(|message| match message.round {
        0 => Steps::new().ask("Your age?"),
        1 => Steps::new().ask("Your blood group?"),
        _ => Steps::new().complete(),
    });
    let agent = agent.start().await.unwrap();
    let builder = Ledger::builder(sandbox.ledger()).agent("clinic", agent.url());
    let ledger = builder.answer(["age"], "age").answer(["blood"], "blood").open().await.unwrap();
    let visit = ledger.conversation("visit").open().await.unwrap();
    visit.record(Fact::new("age", 97).share("clinic").sensitive()).await.unwrap();
    visit.record(Fact::new("blood", "AB").share("clinic").sensitive()).await.unwrap();
    assert!(matches!(soon(visit.send("clinic", "Hello")).await, Ok(Outcome::Completed(_))));
    ledger.shutdown().await;

    let shown = |output: &str| {
        let words: Vec<_> = output.split(|c: char| c.is_whitespace() || "\"\\,:={}".contains(c)).collect();
        ["97", "AB"].map(|value| words.contains(&value))
    };
    let commands: [&[&str]; 5] = [
        &["show", "visit"],
        &["log", "visit", "--wire"],
        &["told", "visit"],
        &["told", "visit", "--csv"],
        &["told", "visit", "--json"],
    ];
    for args in commands {
        let masked = sandbox.run(args).await.exits(0).stdout;
        assert_eq!(shown(&masked), [false, false], "{masked}");
        assert_eq!(shown(&sandbox.run(&[args, &["--reveal"]].concat()).await.exits(0).stdout), [true, true]);
    }
}

#[tokio::test]
async fn a_sensitive_everyday_word_leaves_the_fixed_fields_alone() {
    let sandbox = Sandbox::new();
    let agent = TestAgent::echo().start().await.unwrap();
    sandbox.configure_agent(agent.url(), "");
    let visa = r#"{"status": "confirmed", "interview": "completed", "case": "open", "job": "Agent", "type": "visa"}"#;
    sandbox.json(0, &["fact", "trip", "visa", visa, "--value-json", "--sensitive", "--share", "agent"]).await;
    let turn = sandbox.json(0, &["send", "trip", "agent", "It is confirmed"]).await;
    assert_eq!([&turn["state"], &turn["parts"][0]["text"]], ["completed", "It is [masked]"]);
    assert!(turn["agent"].is_string());
    assert_eq!(sandbox.json(0, &["show", "trip"]).await["status"], "open");
    let fact = &sandbox.json(0, &["told", "trip"]).await["agents"]["agent"]["facts"][0];
    assert_eq!([&fact["name"], &fact["delivery"], &fact["value"]], ["visa", "confirmed", "[masked]"]);
}
