//! `serve`, and the writing commands that reach it through its socket.

use std::{fs, os::unix::fs::PermissionsExt};

use a2a_ledger::testing::{Fault, Gate, Method, TestAgent};
use a2a_ledger_tests::{AGENT, CHAT, Running, Sandbox, eventually, soon};
use projections::{Input, Lookup, Phase, WithInputs};
use serde_json::Value;

use super::{Reply, asking, http};

const SERVE: [&str; 4] = ["serve", "--listen", "127.0.0.1:0", "--json"];

/// Gives the service, and the URL and token that it printed.
async fn serve(command: &mut tokio::process::Command) -> (Running, Value) {
    let mut service = Running::start(command);
    let said = serde_json::from_str(&service.line().await).unwrap();
    (service, said)
}

fn signal(service: &Running, name: &str) {
    let kill = format!("kill -{name} {}", service.id());
    assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_command_that_waits_for_the_lock_is_forwarded_once_its_holder_serves() {
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    sandbox.configure_agent(agent.url(), "");
    let (ledger, _chat) = sandbox.chat(agent.url()).await;
    let mut chat = sandbox.spawn(&["chat", "other"]);
    chat.write("To Porto\n").await;
    let commands = [chat, sandbox.spawn(&["send", CHAT, AGENT, "To Lisbon"]), sandbox.spawn(&["recover"])];
    for command in &commands {
        // It has found no socket by the time that it opens the lock.
        let is_lock = |file: fs::DirEntry| fs::read_link(file.path()).is_ok_and(|path| path.ends_with("ledger/lock"));
        let files = || fs::read_dir(format!("/proc/{}/fd", command.id())).unwrap().flatten();
        eventually(async || files().any(is_lock).then_some(())).await;
    }

    tokio::spawn(a2a_ledger::console::Console::new(&ledger).socket().unwrap());
    for command in commands {
        command.finish().await.exits(0);
    }
    assert_eq!(agent.journal().ran.len(), 2);
    ledger.shutdown().await;
}

#[tokio::test]
async fn every_writing_command_reaches_the_service_and_needs_no_configuration() {
    let agent = asking("From where?").await;
    let sandbox = Sandbox::new();
    sandbox.configure_agent(agent.url(), "");
    let (service, said) = serve(&mut sandbox.command(&SERVE)).await;
    fs::remove_file(sandbox.path().join("a2a-ledger.toml")).unwrap();
    let socket = sandbox.ledger().join("console.sock");
    assert_eq!(fs::metadata(&socket).unwrap().permissions().mode() & 0o777, 0o600);

    sandbox.json(0, &["open", CHAT, "--turns", "1", "--by", "desk"]).await;
    sandbox.json(0, &["fact", CHAT, "city", "Berlin", "--share", AGENT]).await;
    assert_eq!(sandbox.json(0, &["send", CHAT, AGENT, "To Lisbon"]).await["question"], "From where?");
    assert_eq!(
        sandbox.json(0, &["show", CHAT, "--remote"]).await["remote"][AGENT]["tasks"][0]["state"],
        "input_required"
    );
    assert_eq!(sandbox.json(3, &["send", CHAT, AGENT, "Berlin"]).await["escalation"]["reason"], "turn_budget");
    assert_eq!(sandbox.json(3, &["recover"]).await["escalations"][0]["turn"], 2);
    assert_eq!(sandbox.json(3, &["end", CHAT, "--as", "done"]).await["refused"]["reason"], "still_open");
    assert_eq!(sandbox.json(2, &["send", CHAT, "agnet", "Hi"]).await["error"]["reason"], "unknown_agent");
    sandbox.json(0, &["resolve", CHAT, "2", "--drop"]).await;
    sandbox.json(0, &["extend", CHAT, "--turns", "5"]).await;
    let mut chat = sandbox.spawn(&["chat", CHAT, "--json"]);
    chat.write("Berlin\n/new To Porto\n").await;
    let turns = chat.finish().await.exits(0).json()["turns"].clone();
    assert_eq!([&turns[0]["state"], &turns[1]["state"]], ["completed", "input_required"]);
    sandbox.json(0, &["cancel", CHAT, AGENT, "--task", turns[1]["task_id"].as_str().unwrap()]).await;
    sandbox.json(0, &["end", CHAT, "--as", "done"]).await;
    sandbox.json(0, &["hold", CHAT]).await;
    sandbox.json(3, &["erase", CHAT, "--yes"]).await;
    sandbox.json(0, &["erase", CHAT, "--withdraw"]).await;
    sandbox.json(0, &["hold", CHAT, "--release"]).await;
    let opened = sandbox.reader().records(CHAT).unwrap().remove(0);
    assert!(matches!(&opened.inputs()[0], Input::Command(order) if order.actor == "desk"));
    assert_eq!(sandbox.json(0, &["erase", CHAT, "--yes", "--by", "desk"]).await["erased"][0]["actor"], "desk");

    let metrics = http().get(format!("{}/metrics", said["url"].as_str().unwrap()));
    let metrics = Reply::to(metrics.bearer_auth(said["token"].as_str().unwrap())).await.is(200).text;
    assert!(metrics.contains("a2a_ledger_conversations_ended_total{status=\"done\"} 1\n"), "{metrics}");
    signal(&service, "INT");
    service.finish().await.ends_by_ctrl_c();
    assert!(!socket.exists());
}

#[tokio::test]
async fn a_command_without_the_master_key_fails_before_the_service_has_sent_anything() {
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::unaudited();
    sandbox.configure_agent(agent.url(), "");
    let (service, _) = serve(sandbox.command(&SERVE).env("A2A_LEDGER_MASTER_KEY", "ab".repeat(32))).await;

    let refused = sandbox.json(2, &["send", CHAT, AGENT, "Pay"]).await;
    assert!(refused.to_string().contains("is not set"), "{refused}");
    assert_eq!(agent.journal().ran.len(), 0);
    service.kill().await;
}

#[tokio::test]
async fn a_service_is_not_asked_to_erase_what_a_retention_set_since_its_start_keeps() {
    let sandbox = Sandbox::new();
    sandbox.configure("");
    let (service, _) = serve(&mut sandbox.command(&SERVE)).await;
    sandbox.json(0, &["open", CHAT]).await;
    sandbox.json(0, &["end", CHAT, "--as", "done"]).await;

    sandbox.configure("[retention]\nat_least = '1827 days'");
    assert_eq!(sandbox.json(3, &["erase", CHAT, "--yes"]).await["refused"]["reason"], "retention");
    assert_eq!(sandbox.stored(CHAT).id, CHAT);
    service.kill().await;
}

#[tokio::test]
async fn sigterm_stores_the_reply_that_is_on_its_way_and_exits_cleanly() {
    let agent = TestAgent::echo().start().await.unwrap();
    let reply = Gate::new();
    let sandbox = Sandbox::new();
    agent.inject(Method::Send, Fault::hang(&reply).after_running());
    sandbox.configure_agent(agent.url(), "");
    let (service, said) = serve(&mut sandbox.command(&SERVE)).await;
    let sending = sandbox.spawn(&["send", CHAT, AGENT, "Pay"]);
    soon(reply.reached(1)).await;

    signal(&service, "TERM");
    let health = format!("{}/health", said["url"].as_str().unwrap());
    eventually(async || (Reply::to(http().get(&health)).await.status == 503).then_some(())).await;
    reply.open();

    service.finish().await.exits(0);
    sending.finish().await;
    let turn = sandbox.stored(CHAT).turns()[0].clone();
    assert!(turn.confirmed && !matches!(turn.phase, Phase::Sending | Phase::Doubt { .. }), "{turn:?}");
}

#[tokio::test]
async fn a_socket_left_by_a_kill_stops_nothing_however_long_its_path() {
    let sandbox = Sandbox::new();
    sandbox.configure("");
    let ledger = sandbox.path().join("long".repeat(40));
    let here = |args: &[&'static str]| [&["--ledger", ledger.to_str().unwrap()], args].concat();

    for fact in ["first", "second"] {
        let (service, _) = serve(&mut sandbox.command(&here(&SERVE))).await;
        sandbox.json(0, &here(&["fact", CHAT, fact, "forwarded"])).await;
        service.kill().await;
        assert_eq!(sandbox.json(0, &here(&["fact", CHAT, fact, "direct"])).await["version"], 2);
    }
}

#[tokio::test]
async fn tokens_from_the_environment_have_names_and_rights_and_are_not_printed() {
    let sandbox = Sandbox::new();
    sandbox.configure("");
    let weak = Running::start(sandbox.command(&SERVE).env("A2A_LEDGER_TOKEN", "secret")).finish().await.exits(2);
    assert!(weak.stdout.contains("16 or more") && !weak.stdout.contains("secret"));

    let tokens = [
        ("A2A_LEDGER_TOKEN", "day:0123456789abcdef, night:fedcba9876543210"),
        ("A2A_LEDGER_READ_TOKEN", super::READER),
    ];
    let (_service, said) = serve(sandbox.command(&SERVE).envs(tokens)).await;
    assert!(said["token"].is_null());
    let open = |token| {
        let request = http().post(format!("{}/api/v1/open", said["url"].as_str().unwrap()));
        Reply::to(request.bearer_auth(token).body(r#"{"conversation": "chat"}"#))
    };
    open(super::READER).await.is(403);
    open("fedcba9876543210").await.is(200);
    assert!(sandbox.run(&["show", CHAT]).await.stdout.contains("by night"));
}

#[tokio::test]
async fn a_hangup_reloads_the_agents_and_a_bad_configuration_changes_nothing() {
    let old = TestAgent::echo().start().await.unwrap();
    let new = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    sandbox.configure_agent(old.url(), "");
    let (mut service, _) = serve(&mut sandbox.command(&SERVE)).await;
    let mut reload = async |toml: String| {
        sandbox.configure(toml);
        signal(&service, "HUP");
        serde_json::from_str::<Value>(&service.line().await).unwrap()
    };
    let moved = format!("[agents.{AGENT}]\nurl = '{}'\n", new.url());

    for bad in ["[agents.other]\nurl = 7", "auth = { bearer_env = 'NO_SUCH_VARIABLE' }", "headers = { 'a b' = 'c' }"] {
        assert_eq!(reload(format!("{moved}{bad}")).await["reloaded"], false, "{bad}");
    }
    sandbox.json(0, &["send", CHAT, AGENT, "One"]).await;

    let said = reload(format!("{moved}[limits]\nturns = 5")).await;
    assert_eq!([&said["changes"][0]["change"], &said["needs_restart"][0]], ["replaced", "limits.turns"]);
    sandbox.json(0, &["send", CHAT, AGENT, "Two"]).await;
    assert_eq!((old.journal().ran.len(), new.journal().ran.len()), (1, 1));
    assert_eq!(reload(moved).await["changes"], Value::Array(Vec::new()));
}
