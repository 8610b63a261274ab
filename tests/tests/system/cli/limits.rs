//! Input past a limit is refused before it is stored, by a process that has little memory.

use std::{fs, io::Write, path::Path};

use a2a_ledger::{
    Agent, Error, Fact, Limits, Outcome, Part,
    testing::{Steps, TestAgent},
};
use a2a_ledger_tests::{AGENT, CHAT, Expect, Output, Running, Sandbox, binary};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::console::http;

const MEMORY_KIB: u64 = 200 << 10;

/// Runs a shell's line in which `$0` is the binary.
fn capped(sandbox: &Sandbox, line: &str) -> Running {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("ulimit -d {MEMORY_KIB}; {line}")]).arg(binary());
    Running::start(shell.current_dir(sandbox.path()).env("TOKIO_WORKER_THREADS", "2"))
}

async fn run(sandbox: &Sandbox, line: &str) -> Output {
    capped(sandbox, line).finish().await
}

/// A file with this start, and then zeros that take no room.
fn sparse(path: &Path, start: &[u8], bytes: u64) {
    let mut file = fs::File::create(path).unwrap();
    file.write_all(start).and_then(|()| file.set_len(bytes)).unwrap();
}

fn zeros(count: usize) -> String {
    format!("[{}0]", "0,".repeat(count))
}

#[tokio::test]
async fn no_file_or_stream_is_read_past_its_limit() {
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    sandbox.configure_agent(agent.url(), "");
    sandbox.json(0, &["open", CHAT]).await;
    sandbox.json(0, &["export", CHAT, "--out", "bundle"]).await;
    let file = |name| sandbox.path().join(name);
    sparse(&file("huge"), b"", 10 << 30);
    sparse(&file("half"), b"", 7 << 20);
    let bundle = fs::read(file("bundle")).unwrap();
    sparse(&file("cut"), &bundle[..bundle.len() - 9], 10 << 30);
    fs::write(file("zeros"), zeros(4_000_000)).unwrap();
    fs::write(file("tls.toml"), "[agents.agent]\nurl = 'https://localhost'\ntls = { ca = 'huge' }").unwrap();

    for (line, code, said) in [
        ("$0 send chat agent --file huge", 2, "limits.message"),
        ("$0 send chat agent --file half --file half", 2, "limits.message"),
        ("yes | $0 send chat agent --file /dev/stdin", 2, "limits.message"),
        ("$0 send chat agent - <huge", 2, "limits.message"),
        ("yes | $0 fact chat seat -", 2, "limits.message"),
        ("$0 fact chat seat - --value-json <zeros", 2, "limits.values"),
        ("false | $0 fact chat seat -", 2, "Stdin is empty"),
        ("$0 chat chat <huge", 2, "line of stdin is over"),
        ("$0 --config huge agents", 2, "over 4 MiB"),
        ("$0 --config tls.toml agents", 2, "over 4 MiB"),
        ("$0 verify --checkpoint huge", 1, "over 4 MiB"),
        ("$0 verify --bundle huge", 1, "Line 1 "),
        ("$0 show chat --bundle cut", 1, "of the bundle"),
        ("yes | tr -d '\\n' | $0 verify --bundle /dev/stdin", 1, "Line 1 "),
    ] {
        let output = run(&sandbox, line).await.exits(code);
        assert!(output.stderr.contains(said) && output.stdout.len() < 1000, "{output:?}");
    }
    assert_eq!((sandbox.reader().head(), agent.journal().ran.len()), (Ok(1), 0));
}

#[tokio::test]
async fn a_service_refuses_a_body_of_many_values_and_tells_commands_its_limits() {
    let agent = TestAgent::scripted(|_| Steps::new().complete()).start().await.unwrap();
    let sandbox = Sandbox::new();
    sandbox.configure_agent(agent.url(), "limits = { message = '4 KiB' }");
    let mut service = capped(&sandbox, "exec $0 serve --listen 127.0.0.1:0 --json");
    let said: Value = serde_json::from_str(&service.line().await).unwrap();
    fs::remove_file(sandbox.path().join("a2a-ledger.toml")).unwrap();
    let post = async |path: &str, body: String| {
        let request = http().post(format!("{}{path}", said["url"].as_str().unwrap()));
        request.bearer_auth(said["token"].as_str().unwrap()).body(body).send().await.unwrap().status().as_u16()
    };
    let fact = |value: String| format!(r#"{{"conversation": "chat", "name": "seats", "value": {value}}}"#);

    assert_eq!(post("/api/v1/fact", fact(zeros(4_000_000))).await, 413);
    assert_eq!(post("/api/v1/fact", fact(zeros(1000))).await, 200);
    let head = sandbox.reader().head();
    let long = json!({"conversation": CHAT, "agent": AGENT, "text": "x".repeat(5000)});
    assert_eq!(post("/api/v1/send", long.to_string()).await, 413);
    assert!(run(&sandbox, "yes | $0 send chat agent -").await.exits(2).stderr.contains("4096 bytes"));
    assert_eq!(sandbox.reader().head(), head);
    run(&sandbox, "echo Lisbon | $0 send chat agent -").await.exits(0);
}

#[tokio::test]
async fn a_configuration_can_come_through_a_pipe() {
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::new();
    sandbox.configure_agent(agent.url(), "");
    run(&sandbox, "cat a2a-ledger.toml | $0 --config /dev/stdin send chat agent --file a2a-ledger.toml").await.exits(0);
}

#[tokio::test]
async fn the_library_stores_nothing_that_is_over_a_limit() {
    let agent = TestAgent::scripted(|_| Steps::new().artifact("book", ["x".repeat(5000)]).ask("Which chapter?"));
    let agent = agent.start().await.unwrap();
    let sandbox = Sandbox::new();
    let (ledger, chat) = sandbox.chat(Agent::new(agent.url()).limits(Limits::new().message(4000).values(500))).await;
    let Outcome::Question(question) = chat.send(AGENT, "Write").must().await else { panic!() };
    let task = question.turn().task_id.clone().unwrap();
    let book = a2a_ledger::ArtifactRef::new(AGENT, task, &question.turn().artifacts[0].id);
    chat.record(Fact::new("style", "x".repeat(1000)).share(AGENT)).must().await;
    let head = ledger.reader().head();
    let long = "x".repeat(17 << 20);

    for (refused, limit) in [
        (chat.send(AGENT, Part::bytes([0; 3100])).await.err(), "limits.message"),
        (chat.send(AGENT, &long[..3000]).await.err(), "limits.message"),
        (chat.send(AGENT, Part::data(vec![0; 600])).await.err(), "limits.values"),
        (chat.send(AGENT, "Read this").artifact(book).await.err(), "limits.message"),
        (chat.answer(question.id(), &long[..5000]).await.err(), "limits.message"),
        (chat.record(Fact::new("scan", &*long)).await.err(), "limits.message"),
        (chat.record(Fact::new("seats", vec![0; 1_000_001])).await.err(), "limits.values"),
        (chat.hold(true).reason(&*long).await.err(), "limits.message"),
    ] {
        assert!(matches!(&refused, Some(Error::TooLarge(why)) if why.contains(limit)), "{refused:?}");
    }
    assert_eq!(ledger.reader().head(), head);
    chat.answer(question.id(), "The first").must().await;
}
