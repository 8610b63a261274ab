//! A commit that fails for want of space, in the real binary.

use a2a_ledger::testing::{Fault, Gate, Method, Steps, TestAgent};
use a2a_ledger_tests::{AGENT, CHAT, Output, Running, Sandbox, binary, eventually, soon};
use projections::Lookup;
use tokio::process::Command;

const JOURNAL_BYTES: u64 = 1 << 20;
/// Once packed, it is more than the journal holds, and more than the log has room for unless its file grows.
const BULK: usize = 1_800_000;

/// Text that does not compress.
fn bulk() -> String {
    rand::distr::SampleString::sample_string(&rand::distr::Alphanumeric, &mut rand::rng(), BULK)
}

/// Sends `text` from a process that may make no file larger than a journal, or than the ledger's largest is now.
async fn send_with_no_room(sandbox: &Sandbox, text: &str) -> Output {
    let sizes = std::fs::read_dir(sandbox.ledger()).unwrap().map(|file| file.unwrap().metadata().unwrap().len());
    let limit = format!("trap '' XFSZ; ulimit -f {}; exec \"$@\"", sizes.fold(JOURNAL_BYTES, u64::max).div_ceil(512));
    let mut shell = Command::new("sh");
    shell.args(["-c", &limit, "sh"]).arg(binary()).args(["--json", "send", CHAT, AGENT, "-", "--key", "big"]);
    let mut sending = Running::start(shell.current_dir(sandbox.path()));
    sending.write(text).await;
    sending.finish().await
}

async fn after_one_turn(agent: &TestAgent) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.configure_agent(agent.url(), "");
    sandbox.json(0, &["send", CHAT, AGENT, "small"]).await;
    sandbox
}

#[tokio::test]
async fn a_turn_that_cannot_be_written_is_not_sent_and_nothing_earlier_is_lost() {
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = after_one_turn(&agent).await;
    let before = sandbox.stored(CHAT);

    assert!(send_with_no_room(&sandbox, &bulk()).await.exits(1).json()["error"].is_object());

    assert_eq!((agent.journal().count(Method::Send), sandbox.stored(CHAT)), (1, before));
    assert_eq!(sandbox.json(0, &["send", CHAT, AGENT, "small again"]).await["turn"], 2);
}

#[tokio::test]
async fn a_reply_that_cannot_be_written_is_not_shown_and_is_fetched_again_once_there_is_room() {
    let agent = TestAgent::scripted(|message| match &*message.text() {
        "small" => Steps::new().complete(),
        _ => Steps::new().artifact("big", [bulk()]).complete(),
    });
    let agent = agent.start().await.unwrap();
    let sandbox = after_one_turn(&agent).await;

    assert!(send_with_no_room(&sandbox, "large").await.exits(1).json()["error"].is_object());

    sandbox.json(0, &["recover"]).await;
    assert_eq!(sandbox.stored(CHAT).turns()[1].received.artifacts[0].text().len(), BULK);
    assert_eq!(agent.journal().count(Method::Send), 2);
}

/// Sets how large a running process may make a file.
#[cfg(target_os = "linux")]
fn allow(process: &Running, bytes: &str) {
    let arguments = [format!("--pid={}", process.id()), format!("--fsize={bytes}:")];
    assert!(std::process::Command::new("prlimit").args(arguments).status().unwrap().success());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_service_reports_a_full_disk_and_carries_on_once_there_is_room() {
    // With no listing, a reply that was lost could never be found.
    let agent = TestAgent::echo().listing(false).start().await.unwrap();
    let sandbox = after_one_turn(&agent).await;
    let mut shell = Command::new("sh");
    shell.args(["-c", "trap '' XFSZ; exec \"$0\" serve --listen 127.0.0.1:0 --json"]).arg(binary());
    let mut service = Running::start(shell.current_dir(sandbox.path()));
    let said: serde_json::Value = serde_json::from_str(&service.line().await).unwrap();
    let health = format!("{}/health", said["url"].as_str().unwrap());
    let is =
        async |status: u16| (crate::console::http().get(&health).send().await.ok()?.status() == status).then_some(());
    let reply = Gate::new();
    agent.inject(Method::Send, Fault::hang(&reply).after_running());
    let pay = ["--json", "send", CHAT, AGENT, "Pay the deposit", "--key", "deposit"];
    let paying = sandbox.spawn(&pay);
    soon(reply.reached(1)).await;

    allow(&service, "0");
    reply.open();
    assert_eq!(paying.finish().await.exits(1).json()["error"]["reason"], "halted");
    eventually(async || is(503).await).await;
    allow(&service, "unlimited");

    let state = sandbox.until(CHAT, |state| state.turns()[1].is_settled()).await;
    assert_eq!(state.turns()[1].doubts(), 0);
    eventually(async || is(200).await).await;
    assert_eq!(sandbox.run(&pay).await.exits(0).json()["state"], "completed");
    assert_eq!(agent.journal().count(Method::Send), 2);
    service.start_kill();
    let log = service.finish().await.stderr;
    assert!(log.contains("ERROR a commit failed") && log.contains("INFO the ledger is open again"), "{log}");
    assert!(!log.contains("deposit"), "{log}");
}
