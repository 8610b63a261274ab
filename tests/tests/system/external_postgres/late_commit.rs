//! A commit travels whole, so it can reach the server after its sender has given it up.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use a2a_ledger::{Ledger, TurnState, testing::TestAgent};
use a2a_ledger_tests::{AGENT, CHAT, Cluster, Expect, Judge, Sandbox};
use projections::Lookup;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

#[derive(Default)]
struct Network {
    delays_next_commit: AtomicBool,
    /// The commit, and the connection to the server that it was on.
    delayed: Mutex<Option<(Vec<u8>, TcpStream)>>,
}

fn has(bytes: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(bytes).contains(text)
}

/// Breaks the client's connection in a commit. It delivers that commit after the client has been told that it did not
/// land, and before the client's repeat.
async fn relay(mut client: TcpStream, mut server: TcpStream, network: Arc<Network>) -> std::io::Result<()> {
    let mut has_asked = false;
    loop {
        let mut up = Vec::with_capacity(1 << 16);
        let mut down = Vec::with_capacity(1 << 16);
        let read = tokio::select! {
            read = client.read_buf(&mut up) => read?,
            read = server.read_buf(&mut down) => read?,
        };
        let begins = has(&up, "commit_lock");
        if begins && network.delays_next_commit.swap(false, SeqCst) {
            while !up.ends_with(b"COMMIT\0") && client.read_buf(&mut up).await? > 0 {}
            *network.delayed.lock().unwrap() = Some((up, server));
            return Ok(());
        }
        let delayed = (begins && has_asked).then(|| network.delayed.lock().unwrap().take()).flatten();
        if let Some((commit, mut old)) = delayed {
            old.write_all(&commit).await?;
            let mut reply = Vec::new();
            while !has(&reply, "COMMIT") && old.read_buf(&mut reply).await? > 0 {}
        }
        has_asked |= has(&up, "RETURNING serial");
        server.write_all(&up).await?;
        client.write_all(&down).await?;
        if read == 0 {
            return Ok(());
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_commit_that_was_given_up_for_lost_cannot_land_late() {
    let cluster = Cluster::shared();
    let server = format!("127.0.0.1:{}", cluster.port());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = cluster.new_ledger();
    let through = url.replace(&server, &listener.local_addr().unwrap().to_string());
    let network = Arc::new(Network::default());
    let shared = network.clone();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client, TcpStream::connect(&server).await.unwrap(), shared.clone()));
        }
    });
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::at(url);
    let (ledger, chat) = Sandbox::open(Ledger::builder(through).agent(AGENT, agent.url())).await;
    chat.send(AGENT, "To Lisbon").must().await;

    network.delays_next_commit.store(true, SeqCst);
    chat.send(AGENT, "And back").must().await.is(TurnState::Completed);
    assert!(!network.delays_next_commit.load(SeqCst) && network.delayed.lock().unwrap().is_none());
    assert_eq!((sandbox.stored(CHAT).turns().len(), agent.journal().ran.len()), (2, 2));
    ledger.shutdown().await;
}
