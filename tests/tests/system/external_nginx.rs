//! Behind a real nginx, over HTTP/2: what provably never left is not in doubt, and an outage makes few doubts.

use std::{fs, process::Stdio, time::Duration};

use a2a_ledger::{
    Agent, Ledger, Tls, TurnState,
    testing::{Gate, Steps, TestAgent},
};
use a2a_ledger_tests::{AGENT, Expect, Sandbox, eventually, free_port};
use futures::{StreamExt, stream};
use projections::Lookup;
use tokio::{
    net::TcpStream,
    process::{Child, Command},
};

struct Nginx {
    settings: Agent,
    _process: Child,
}

impl Nginx {
    /// Stands before `upstream`, with further directives for its server.
    async fn start(sandbox: &Sandbox, upstream: &str, directives: &str) -> Self {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let dir = sandbox.path();
        fs::write(dir.join("certificate.pem"), identity.cert.pem()).unwrap();
        fs::write(dir.join("key.pem"), identity.signing_key.serialize_pem()).unwrap();
        let port = free_port();
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|name| format!("{name}_temp_path .;"));
        let configuration = format!(
            "daemon off; master_process off; pid nginx.pid; events {{ worker_connections 4096; }}
             http {{ access_log off; {}
                 server {{ listen 127.0.0.1:{port} ssl http2; {directives}
                     ssl_certificate certificate.pem; ssl_certificate_key key.pem;
                     location / {{ proxy_pass {upstream}; proxy_buffering off; }} }} }}",
            temporary.concat()
        );
        fs::write(dir.join("nginx.conf"), configuration).unwrap();
        let mut command = Command::new("nginx");
        command.arg("-p").arg(dir).args(["-c", "nginx.conf", "-e", "stderr"]).stderr(Stdio::null()).kill_on_drop(true);
        let process = command.spawn().expect("run this test through tests/external.sh");
        eventually(async || TcpStream::connect(("127.0.0.1", port)).await.ok()).await;
        let url = format!("https://127.0.0.1:{port}");
        let settings = Agent::new(&url).endpoint(format!("{url}/rpc")).tls(Tls::new().ca(identity.cert.pem()));
        Self { settings, _process: process }
    }
}

/// Takes one turn in each of so many conversations. Each must complete, and must never have been in doubt.
async fn send_without_doubt(ledger: &Ledger, conversations: usize, at_once: usize) {
    let send = async |number| {
        let chat = ledger.conversation(format!("c{number}")).open().must().await;
        let outcome = chat.send(AGENT, "Pay").await.unwrap();
        let turn = chat.state().must().await.turns()[0].clone();
        assert_eq!((outcome.turn().state, turn.doubts()), (TurnState::Completed, 0), "{:?}", turn.attempts);
    };
    stream::iter(0..conversations).for_each_concurrent(at_once, send).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the nginx that tests/external.sh installs"]
async fn a_goaway_puts_nothing_in_doubt() {
    let agent = TestAgent::echo().streaming(true).start().await.unwrap();
    let sandbox = Sandbox::new();
    // Its default is a GOAWAY after 1,000 requests.
    let nginx = Nginx::start(&sandbox, agent.url(), "keepalive_requests 100;").await;
    let ledger = sandbox.builder().agent(AGENT, nginx.settings.clone()).open().must().await;

    send_without_doubt(&ledger, 1000, 64).await;

    assert_eq!((agent.journal().ran.len(), agent.journal().ran_each_once()), (1000, true));
    ledger.shutdown().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the nginx that tests/external.sh installs"]
async fn waiting_for_a_stream_puts_nothing_in_doubt() {
    let gate = Gate::new();
    let held = gate.clone();
    let agent =
        TestAgent::scripted(move |_| Steps::new().wait(&held).complete()).streaming(true).start().await.unwrap();
    let sandbox = Sandbox::new();
    let nginx = Nginx::start(&sandbox, agent.url(), "http2_max_concurrent_streams 16;").await;
    let settings = nginx.settings.clone().timeout(Duration::from_secs(3));
    let ledger = sandbox.builder().agent(AGENT, settings).open().must().await;

    let release = async {
        // Sixteen streams fill the connection, until the other messages have waited out their timeout.
        let has_waited = |id| {
            sandbox.reader().conversation(id).unwrap().is_some_and(|chat| {
                chat.turns().iter().any(|turn| turn.attempts.iter().any(|attempt| attempt.failure.is_some()))
            })
        };
        let ids: Vec<_> = (0..40).map(|number| format!("c{number}")).collect();
        eventually(async || (ids.iter().filter(|id| has_waited(id)).count() >= 20).then_some(())).await;
        gate.open();
    };
    tokio::join!(send_without_doubt(&ledger, 40, 40), release);

    assert_eq!((agent.journal().ran.len(), agent.journal().ran_each_once()), (40, true));
    ledger.shutdown().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the nginx that tests/external.sh installs"]
async fn messages_wait_while_nginx_answers_502() {
    let sandbox = Sandbox::new();
    let port = free_port();
    let nginx = Nginx::start(&sandbox, &format!("http://127.0.0.1:{port}"), "").await;
    let ledger = sandbox.builder().agent(AGENT, nginx.settings.clone()).open().must().await;

    let deploy = async {
        let waiting = sandbox.until("c99", |chat| chat.turns().iter().any(|turn| !turn.attempts.is_empty())).await;
        assert!(waiting.view().turns[0].error.as_ref().is_some_and(|error| error.contains("502")));
        TestAgent::echo().serve(tokio::net::TcpListener::bind(("127.0.0.1", port)).await.unwrap()).unwrap()
    };
    let ((), agent) = tokio::join!(send_without_doubt(&ledger, 100, 100), deploy);

    assert_eq!((agent.journal().ran.len(), agent.journal().ran_each_once()), (100, true));
    ledger.shutdown().await;
}
