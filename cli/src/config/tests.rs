use a2a_ledger::{Binding, ContextIds, ContextScope, Limits, OnDoubt};

use super::*;

const CLEAN: &str = r#"[limits]
turns = 12
deadline = "5m"

[agents."東京"]
url = "http://127.0.0.1:9001"
on_doubt = "resend-if-absent"
streaming = false

[[answers]]
when = ["départ"]
fact = "home_airport"
"#;

fn parse(bytes: impl AsRef<[u8]>) -> Result<Config> {
    Config::parse(Path::new("c.toml"), bytes.as_ref(), &|name| (name == "SET").then(|| "s3cret".to_owned()))
}

fn meaning(bytes: impl AsRef<[u8]>) -> String {
    // `fixed` keeps the spelling.
    format!("{:?}", Config { fixed: toml::Table::new(), ..parse(bytes).unwrap() })
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

/// The message and the hint.
fn fault(bytes: impl AsRef<[u8]>) -> (String, String) {
    let error = parse(bytes).unwrap_err().to_json();
    let field = |name| error["error"][name].as_str().unwrap_or_default().to_owned();
    (field("message"), field("hint"))
}

#[test]
fn every_setting_reaches_the_agent() {
    let config = parse(
        r#"[agents.a]
        url = "https://a.example/"
        endpoint = "https://b.example/rpc"
        binding = "rest"
        timeout = "1s"
        streaming = false
        on_doubt = "resend"
        settle = "2s"
        attempts = 3
        cancel_timeout = "4s"
        context_id = "client"
        context_scope = "goal"
        context_ttl = "5s"
        max_in_flight = 6
        extensions = ["urn:x", "urn:y"]
        limits = { message = 7, reply = 8, frame = 9, artifact = "1 KiB", depth = 11, values = 12, pages = 13 }"#,
    );
    let seconds = Duration::from_secs;
    let expected = Agent::new("https://a.example/")
        .endpoint("https://b.example/rpc")
        .binding(Binding::Rest)
        .timeout(seconds(1))
        .streaming(false)
        .on_doubt(OnDoubt::Resend)
        .settle(seconds(2))
        .attempts(3)
        .cancel_timeout(seconds(4))
        .context_id(ContextIds::Client)
        .context_scope(ContextScope::Goal)
        .context_ttl(seconds(5))
        .max_in_flight(6)
        .extension("urn:x")
        .extension("urn:y")
        .limits(Limits::new().message(7).reply(8).frame(9).artifact(1024).depth(11).values(12).pages(13));
    assert_eq!(format!("{:?}", config.unwrap().agents["a"]), format!("{expected:?}"));
}

#[test]
fn any_editor_may_have_saved_it() {
    let windows = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
    for bytes in [
        windows.clone().into_bytes(),
        CLEAN.replace('\n', "\r").into_bytes(),
        utf16(&windows, u16::to_le_bytes),
        utf16(&windows, u16::to_be_bytes),
    ] {
        assert_eq!(meaning(bytes), meaning(CLEAN));
    }
}

#[test]
fn case_spaces_and_spelling_make_no_difference() {
    for (clean, typed) in [
        ("[limits]", "[Limits]"),
        ("= 12", "= \" 12 \""),
        ("5m", "300 Seconds"),
        ("http://127.0.0.1:9001", " HTTP://127.0.0.1:9001/ "),
        ("on_doubt = \"resend-if-absent\"", "On-Doubt = \" Resend If_Absent\""),
        ("false", "\"No\""),
        ("[\"départ\"]", "\" départ \""),
        ("[[answers]]", "[answers]"),
    ] {
        assert_eq!(meaning(CLEAN.replace(clean, typed)), meaning(CLEAN), "{typed}");
    }
}

#[test]
fn an_error_gives_the_place_the_cause_and_the_next_step() {
    for (clean, typed, message, hint) in [
        ("on_doubt", "on_dobt", "c.toml:7:1: unknown key \"on_dobt\"", "Did you mean \"on_doubt\"?"),
        ("[agents.", "[agent.", "c.toml:5:2: unknown key \"agent\"", "Did you mean \"agents\"?"),
        ("resend-if-absent", "never", "c.toml:7:12: on_doubt: \"never\" is not a choice", "Use one of: escalate"),
        ("\"5m\"", "300", "c.toml:3:12: deadline: 300 has no unit", ""),
        ("\"5m\"", "“5m”", "c.toml:3:12: ", "Use straight quotes"),
        ("= 12", "= 0", "c.toml:2:9: turns: expected a whole number of at least 1", ""),
        ("= 12", "= 99999999999", "c.toml:2:9: turns: the number is too large", ""),
        ("turns = 12", "turns = 12\nTurns = 3", "c.toml:3:1: \"turns\" is given twice", "Keep one"),
        ("http://127.0.0.1", "localhost", "c.toml:6:7: url: a URL must start with http://", ""),
        ("url = \"http://127.0.0.1:9001\"", "", "c.toml:5:1: 東京: \"url\" is missing", "Add url = "),
        ("[agents.\"東京\"]", "[agents]", "c.toml:7:12: on_doubt: expected a table", "Settings go under a heading"),
        ("streaming = false", "limits = [1]", "c.toml:8:10: limits: expected one value, found a list", ""),
        ("\"home_airport\"", "7", "c.toml:12:8: fact: expected text in quotes, found an integer", ""),
        ("[\"départ\"]", "[]", "c.toml:11:8: when: the list is empty", "Give at least one"),
        ("streaming = false", "tls.ca = 'no.pem'", "c.toml:8:10: ca: cannot read no.pem", "A relative path"),
        (
            "streaming = false",
            "auth = { api_key_env = 'SET' }",
            "c.toml:8:8: auth: \"header\" is missing",
            "Add header",
        ),
    ] {
        let found = fault(CLEAN.replace(clean, typed));
        assert!(found.0.starts_with(message) && found.1.starts_with(hint), "{typed}: {found:?}");
    }
}

#[test]
fn an_encoding_is_not_guessed_at() {
    let (message, hint) = fault(b"[[answers]]\nwhen = ['d\xe9part']\n");
    assert_eq!((&message[..12], &*hint), ("c.toml:2:11:", "Save the file as UTF-8."));
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let (message, _) = fault(utf16(CLEAN, bytes));
        assert!(message.starts_with("c.toml:1:") && message.ends_with("with a byte-order mark"), "{message}");
    }
}

#[test]
fn the_names_of_agents_and_headers_keep_their_spelling() {
    let config = parse("[Agents.My-Agent]\nURL = 'http://a.example'\nHeaders = { X-Tenant = 'a' }").unwrap();
    let expected = Agent::new("http://a.example/").header("X-Tenant", "a");
    assert_eq!(format!("{:?}", config.agents["My-Agent"]), format!("{expected:?}"));
    assert!(parse("agents.headers.URL = 'http://a.example'\nagents.ca.url = 'http://a.example'").is_ok());
}

#[test]
fn a_missing_secret_stops_only_its_own_agent() {
    let config = parse(
        "agents.a = { url = 'http://a.example', auth = { bearer_env = 'SET' } }\n\
         agents.b = { url = 'http://b.example', auth = { bearer_env = 'UNSET' } }",
    );
    let config = config.unwrap();
    assert!(config.require("a").is_ok());
    assert!(config.require("b").unwrap_err().to_json().to_string().contains("UNSET is empty or not set"));
}

#[test]
fn a_secret_written_into_the_file_is_not_repeated() {
    for line in [
        "url = 'http://a.example'\nauth = { bearer = 'hunter2' }",
        "url = 'http://a.example'\nauth = { bearer_env = 'hunter2' }",
        "url = 'http://a.example'\nauth = { bearer_env = hunter2 }",
        "url = 'http://a.example'\nauth = 'hunter2'",
        "url = 'http://a.example'\nauth = ['hunter2']",
        "url = 'http://me:hunter2@a.example'",
        "url = 'a.example/?key=hunter2'",
    ] {
        let error = parse(format!("[agents.a]\n{line}")).and_then(|config| config.require("a")).unwrap_err();
        assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
    }
}

#[test]
fn the_manual_names_every_key_and_its_examples_load() {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/configuration.md")).unwrap();
    for table in ["limits", "answers", "agents.a", "agents.a.auth", "agents.a.tls", "agents.a.limits"] {
        // The hint for a key that is like no other lists them all.
        let (_, hint) = fault(format!("{table}.zzz = 1"));
        for key in hint.strip_prefix("Use one of: ").unwrap().trim_end_matches('.').split(", ") {
            assert!(manual.contains(&format!("`{key}`")) || manual.contains(&format!("\n{key} = ")), "{key}");
        }
    }
    let examples: Vec<_> = manual.split("```").filter_map(|block| block.strip_prefix("toml")).collect();
    assert!(!examples.is_empty());
    examples.into_iter().for_each(|example| drop(meaning(example)));
}
