//! What goes in reaches the agent unchanged, and what comes out cannot harm a terminal, a page or a secret.

use std::fs;

use a2a_ledger::{
    Part,
    testing::{Steps, TestAgent},
};
use projections::Lookup;
use serde_json::json;

use super::session::Session;

async fn with_echo() -> (Session, TestAgent) {
    let agent = TestAgent::echo().start().await.unwrap();
    let session = Session::default();
    session.sandbox.configure_agent(agent.url(), "");
    (session, agent)
}

#[tokio::test]
async fn text_data_files_and_artifacts_arrive_as_given() {
    let (mut session, agent) = with_echo().await;
    fs::write(session.sandbox.path().join("scan.pdf"), b"%PDF\xff").unwrap();
    let utf16: Vec<u8> = "\u{feff}東京へ\r\nمرحبا\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    session.run_with("send 旅 agent - --data 12345678901234567890123 --file scan.pdf", utf16).await.exits(0);
    session.run("send 旅 agent --artifact 1:echo").await.exits(0);

    let parts = [
        Part::text("東京へ\r\nمرحبا"),
        Part::data("12345678901234567890123".parse::<serde_json::Value>().unwrap()),
        Part::bytes(b"%PDF\xff").with_filename("scan.pdf").with_media_type("application/pdf"),
    ];
    let ran = agent.journal().ran;
    assert_eq!(ran[0].parts, parts);
    assert_eq!(ran[1].parts, parts);
}

#[tokio::test]
async fn a_release_is_kept_replaced_or_withdrawn() {
    let (mut session, _flights, _hotels) = Session::in_lisbon("").await;
    for (flags, share, on_request) in [
        ("--share 'flights, hotels'", json!(["flights", "hotels"]), json!([])),
        ("", json!(["flights", "hotels"]), json!([])),
        ("--on-request hotels", json!([]), json!(["hotels"])),
        ("--share ''", json!([]), json!([])),
        ("--share flights", json!(["flights"]), json!([])),
        ("--withhold", json!([]), json!([])),
    ] {
        let fact = session.run(&format!("fact trip low -5 --value-json --json {flags}")).await.exits(0).json();
        assert_eq!((&fact["share"], &fact["on_request"]), (&share, &on_request), "{flags}");
    }
    assert_eq!(session.sandbox.stored("trip").recorded_facts()["low"].value(), &json!(-5));
}

const READINGS: &[&str] =
    &["show c", "show c --at 2", "show c --remote", "log c", "log c --wire", "inbox", "send c agent Hello --key k"];

#[tokio::test]
async fn a_sensitive_value_is_masked_everywhere_unless_revealed() {
    let agent = TestAgent::scripted(|_| {
        Steps::new()
            .chunk("a", "For X123")
            .chunk("a", "4567.")
            .chunk("a", Part::data(json!({"id": "X1234567"})))
            .ask("Is x123-4567 right?")
    });
    let agent = agent.start().await.unwrap();
    let mut session = Session::default();
    session.sandbox.configure_agent(agent.url(), "");
    session.run("fact c passport X1234567 --share agent").await.exits(0);
    session.run("send c agent Hello --key k").await.exits(0);
    session.run("fact c passport X1234567 --sensitive").await.exits(0);

    let shows = |text: &str| text.to_lowercase().contains("x123");
    for line in READINGS.iter().flat_map(|line| [line.to_string(), format!("{line} --json")]) {
        let masked = session.run(&line).await.exits(0);
        assert!(!shows(&masked.stdout), "{masked:?}");
        assert!(shows(&session.run(&format!("{line} --reveal")).await.stdout), "{line}");
    }
    assert!(!shows(&session.run_with("chat c", "Yes\n").await.stdout));
    for (flag, shown) in [("", false), ("--reveal", true)] {
        session.run(&format!("report c --out c.html {flag}")).await.exits(0);
        assert_eq!(shows(&fs::read_to_string(session.sandbox.path().join("c.html")).unwrap()), shown);
    }
}

#[tokio::test]
async fn an_agents_text_stays_text() {
    const RUDE: &str = "\u{1b}[2J\u{9b}\u{202e}\rError: forged\nError: forged <script>alert(1)</script><img src=x>";
    let agent = TestAgent::scripted(|_| Steps::new().progress(RUDE).artifact(RUDE, [RUDE]).ask(RUDE));
    let agent = agent.start().await.unwrap();
    let mut session = Session::default();
    session.sandbox.configure_agent(agent.url(), "");
    session.run("fact c '<script>' '<img src=x>' --share agent").await.exits(0);
    assert_eq!(session.run("send c agent Hello --key k --json").await.exits(0).json()["question"], RUDE);

    let harmless = |text: &str| !text.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\r']) && !text.contains("\nError");
    for line in READINGS.iter().flat_map(|line| [line.to_string(), format!("{line} --json")]) {
        let output = session.run(&line).await.exits(0);
        assert!(harmless(&output.stdout), "{output:?}");
    }
    let chat = session.run_with("chat c", "Again\n").await;
    assert!(harmless(&chat.stdout) && chat.stdout.contains("forged"), "{chat:?}");

    session.run("report c --out c.html").await.exits(0);
    let page = fs::read_to_string(session.sandbox.path().join("c.html")).unwrap();
    assert!(page.contains("&lt;script&gt;alert(1)&lt;/script&gt;&lt;img src=x&gt;"));
    assert!(!["<script", "<img", "<link", "url(", "\u{202e}"].iter().any(|markup| page.contains(markup)));
}

#[tokio::test]
async fn evidence_still_verifies_once_windows_has_saved_it() {
    let mut session = Session::default();
    for line in ["open 旅", "checkpoint --out checkpoint", "export 旅 --out bundle"] {
        session.run(line).await.exits(0);
    }
    for (kind, code) in [("checkpoint", 1), ("bundle", 2)] {
        let path = session.sandbox.path().join(kind);
        let verify = format!("verify --{kind} {kind} --json");
        let clean = session.run(&verify).await.exits(0).json();
        let text = format!("\u{feff}{}", fs::read_to_string(&path).unwrap().replace('\n', "\r\n"));
        for bytes in [text.clone().into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
            fs::write(&path, bytes).unwrap();
            assert_eq!(session.run(&verify).await.exits(0).json(), clean);
        }
        let unmarked = text.encode_utf16().skip(1).flat_map(u16::to_le_bytes);
        fs::write(&path, Vec::from_iter(unmarked)).unwrap();
        let refused = session.run(&verify).await.exits(code).json();
        let message = refused["error"]["message"].as_str().unwrap();
        assert!(message.ends_with("is neither UTF-8 nor UTF-16 with a byte-order mark"), "{message}");
    }
}

#[tokio::test]
async fn an_accent_is_the_same_whether_or_not_it_is_composed() {
    let agent = TestAgent::scripted(|message| match message.is_answer() {
        true => Steps::new().complete(),
        false => Steps::new().ask("Quel caf\u{e9}?"),
    });
    let agent = agent.start().await.unwrap();
    let mut session = Session::default();
    session.sandbox.configure_agent(agent.url(), "[[answers]]\nwhen = ['CAFE\u{301}']\nfact = 'e\u{301}'");
    let mut both = async |line: &str| {
        let decomposed = session.run(&format!("{line} --json").replace('%', "e\u{301}")).await.exits(0).json();
        let composed = session.run(&format!("{line} --json").replace('%', "\u{e9}")).await.exits(0).json();
        assert_eq!(decomposed, composed, "{line}");
        composed
    };
    assert_eq!(both("open %").await["conversation"], "\u{e9}");
    assert_eq!(both("fact % % Central --on-request agent").await["version"], 1);
    assert_eq!(both("send % agent Hello --key %").await["state"], "completed");
    assert_eq!(both("who-knows --fact %").await["agents"], json!(["agent"]));
    assert_eq!(both("find %").await["conversations"][0]["match"]["kind"], "conversation");
    let others = ["show %", "log %", "told %", "chat %", "hold % --release", "reader r unread --conversation %"];
    let bundled = ["export % --out bundle", "show % --bundle bundle", "find % --bundle bundle"];
    for line in others.into_iter().chain(bundled) {
        both(line).await;
    }
    assert_eq!((both("list").await["conversations"].as_array().unwrap().len(), agent.journal().ran.len()), (1, 2));

    assert!(session.run("fact e\u{301} e\u{301} Central").await.exits(0).stdout.contains("agent"));
    session.run("open \u{e9} --subject jos\u{e9} --subject jose\u{301}").await.exits(0);
    session.run("end e\u{301} --as done").await.exits(0);
    assert_eq!(session.run("erase e\u{301} --yes --json").await.exits(0).json()["erased"][0]["conversation"], "\u{e9}");
    assert_eq!(session.run("open e\u{301} --json").await.exits(3).json()["refused"]["reason"], "erased");
}

#[tokio::test]
async fn unseen_characters_around_a_name_do_not_make_it_another() {
    let (mut session, agent) = with_echo().await;
    for padded in ["'c '", "' c'", "\u{feff}c"] {
        for line in ["send % agent Hello", "send c agent Hello --key %", "fact c % Central"] {
            let refused = session.run(&line.replace('%', padded)).await.exits(2);
            assert!(refused.stderr.contains("starts or ends with a space"), "{refused:?}");
        }
    }
    assert_eq!(agent.journal().ran.len(), 0);

    session.run("open d --subject '\u{feff}ann '").await.exits(0);
    session.run("end d --as done").await.exits(0);
    assert_eq!(session.run("erase --subject ann --yes --json").await.exits(0).json()["erased"][0]["conversation"], "d");
}

#[tokio::test]
async fn numbers_mean_what_they_would_without_exact_numbers() {
    let (mut session, agent) = with_echo().await;
    for line in ["fact c n 1e999 --value-json", "send c agent Hello --data '[1e999]'"] {
        assert!(session.run(line).await.exits(2).stderr.contains("a number beyond"));
    }
    for (number, code) in [("1.50", 0), ("1.5", 0), ("15e-1", 0), ("1.6", 3)] {
        session.run(&format!("send c agent Hello --data '[{number}]' --key k")).await.exits(code);
    }
    assert_eq!(agent.journal().ran.len(), 1);
}

#[tokio::test]
async fn piped_lines_may_end_in_any_way_and_must_be_utf8() {
    let (mut session, agent) = with_echo().await;
    session.run_with("chat c", "\u{feff}one\rtwo\r\nthree\nfour").await.exits(0);
    session.run_with("send c agent -", "five\r").await.exits(0);
    let utf16: Vec<u8> = "six\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(session.run_with("chat c", utf16).await.exits(2).stderr.contains("not UTF-8"));

    let sent = Vec::from_iter(agent.journal().ran.iter().map(|message| Part::joined_text(&message.parts)));
    assert_eq!(sent, ["one", "two", "three", "four", "five"]);
}
