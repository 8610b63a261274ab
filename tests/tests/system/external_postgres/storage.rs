//! Schemas, keys, TLS and connections that break.

use std::sync::{Arc, Mutex};

use a2a_ledger::{
    Fact, Ledger, LogError, Part, Proposal, Reader, Reason, TurnState, Verdict, audit::Selection, testing::TestAgent,
};
use a2a_ledger_tests::{AGENT, CHAT, Cluster, Expect, Judge, Running, Sandbox, soon};
use futures::future::join_all;
use projections::Lookup;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use super::schema;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn replicas_that_start_together_make_one_ledger_and_refuse_a_later_schema() {
    let cluster = Cluster::shared();
    let url = Cluster::shared().new_ledger();
    assert!(matches!(Reader::open(&url), Err(LogError::NotFound(_))));
    let start = async |n| {
        let ledger = Ledger::builder(&url).open().must().await;
        ledger.conversation(format!("trip-{n}")).open().must().await;
    };
    join_all((0..6).map(start)).await;
    assert_eq!(Reader::open(&url).unwrap().verify().unwrap().conversations, 6);

    cluster.sql(&format!("INSERT INTO {}.migrations VALUES (999)", schema(&url)));
    assert_eq!(Ledger::builder(&url).open().await.unwrap_err(), Reader::open(&url).unwrap_err().into());
    assert!(matches!(Reader::open(&url), Err(LogError::UnknownFormat(_))));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn tls_is_verified() {
    let cluster = Cluster::shared();
    let plain = cluster.new_ledger().replace("postgres@127.0.0.1", "guarded:open%20sesame@localhost");
    let trusting = format!("{plain}&sslrootcert={}", cluster.path().join("ca.pem").display());
    Sandbox::open(Sandbox::at(&trusting).builder()).await;
    let misnamed = trusting.replace("localhost", "127.0.0.1");
    for (url, why) in [(format!("{plain}&sslmode=require"), "certificate"), (misnamed, "name"), (plain, "encryption")] {
        let refusal = Reader::open(url).unwrap_err().to_string();
        assert!(refusal.contains(why) && !refusal.contains("sesame"), "{refusal}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn wrapped_keys_need_their_master_key() {
    let sandbox = Sandbox::new();
    let url = Cluster::shared().new_ledger();
    let run = async |master: Option<String>, args: &[&str]| {
        let mut command = sandbox.command(&[&["--json", "--ledger", &url], args].concat());
        Running::start(command.envs(master.map(|key| ("A2A_LEDGER_MASTER_KEY", key)))).finish().await
    };
    let right = || Some("ab".repeat(32));
    run(right(), &["open", CHAT]).await.exits(0);
    run(right(), &["verify"]).await.exits(0);
    for (master, why) in [(None, "is not set"), (Some("cd".repeat(32)), "is not the one"), (Some("ab".into()), "64")] {
        assert!(run(master, &["show", CHAT]).await.exits(2).stdout.contains(why), "{why}");
    }
    assert_eq!(Cluster::shared().sql(&format!("SELECT length(key) FROM {}_keys.keys", schema(&url))), "76");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn keys_can_be_kept_in_another_database() {
    let cluster = Cluster::shared();
    let url = Cluster::shared().new_ledger();
    cluster.sql(&format!("CREATE DATABASE {}", schema(&url)));
    let sandbox = Sandbox::at(format!("{url}&keys=postgres://postgres@127.0.0.1:{}/{}", cluster.port(), schema(&url)));
    Sandbox::open(sandbox.builder()).await;
    assert!(!Reader::open(&url).unwrap().verify().unwrap().unsealed);
    assert_eq!(Ledger::builder(&url).open().await.unwrap_err(), LogError::NoKeys.into());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_next_commit_or_erasure_destroys_a_key_that_an_erasing_replica_left_behind() {
    let cluster = Cluster::shared();
    let url = Cluster::shared().new_ledger();
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::at(&url);
    let keys = schema(&url);
    sandbox.finish_conversations(&agent, &["gone"]).await;
    let eraser = sandbox.builder().open().must().await;
    let other = sandbox.builder().open().must().await;
    let key = || cluster.sql(&format!("SELECT key FROM {keys}_keys.keys WHERE stream = 1"));
    let whole = key();
    eraser.erase(Selection::Conversation("gone".to_owned())).must().await;
    let destroyed = key();
    cluster.sql(&format!("UPDATE {keys}_keys.keys SET key = '{whole}' WHERE stream = 1"));
    other.erase(Selection::Conversation("gone".to_owned())).must().await;
    assert_eq!(key(), destroyed);
    cluster.sql(&format!("UPDATE {keys}_keys.keys SET key = '{whole}' WHERE stream = 1"));
    other.conversation(CHAT).open().must().await;
    assert!(key() == destroyed && destroyed != whole);
}

/// Stands before the server. Once `cut` is set, it breaks the connection at the next COMMIT, after passing that on if
/// `cut` is true.
async fn proxy(port: u16, cut: Arc<Mutex<Option<bool>>>) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let relay = async move |mut client: TcpStream| -> std::io::Result<()> {
        let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
        // A commit is sent in one piece, and a small buffer could cut its last word in two.
        let mut up = Vec::with_capacity(1 << 20);
        let mut down = Vec::with_capacity(1 << 20);
        loop {
            tokio::select! {
                Ok(1..) = client.read_buf(&mut up) => {}
                Ok(1..) = server.read_buf(&mut down) => {}
                else => return Ok(()),
            }
            let cut = up.ends_with(b"COMMIT\0").then(|| cut.lock().unwrap().take()).flatten();
            if cut != Some(false) {
                server.write_all(&up).await?;
                up.clear();
            }
            if cut.is_some() {
                return Ok(());
            }
            client.write_all(&down).await?;
            down.clear();
        }
    };
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let relay = relay.clone();
            tokio::spawn(async move { relay(client).await });
        }
    });
    address.port()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_commit_whose_connection_broke_lands_once() {
    let cluster = Cluster::shared();
    let agent = TestAgent::echo().start().await.unwrap();
    let cut = Arc::default();
    let url = cluster.new_ledger();
    let port = proxy(cluster.port(), Arc::clone(&cut)).await;
    let through = Ledger::builder(url.replace(&format!(":{}/", cluster.port()), &format!(":{port}/")));
    let sandbox = Sandbox::at(url);
    let (ledger, chat) = Sandbox::open(through.agent(AGENT, agent.url())).await;
    chat.record(Fact::new("seat", "aisle")).must().await;
    for delivered in [true, false] {
        *cut.lock().unwrap() = Some(delivered);
        chat.send(AGENT, "Lisbon").must().await.is(TurnState::Completed);
        assert_eq!(*cut.lock().unwrap(), None);
    }
    assert_eq!((sandbox.stored(CHAT).turns().len(), agent.journal().ran.len()), (2, 2));
    ledger.shutdown().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_copy_of_the_database_does_not_send_what_the_original_has_sent() {
    let cluster = Cluster::shared();
    let name = schema(&cluster.new_ledger()).to_owned();
    let place = |suffix| Sandbox::at(format!("postgres://postgres@127.0.0.1:{}/{name}_{suffix}", cluster.port()));
    let agent = TestAgent::echo().start().await.unwrap();
    cluster.sql(&format!("CREATE DATABASE {name}_original"));
    let original = place("original");
    let (ledger, chat) = original.chat(agent.url()).await;
    ledger.pause(AGENT).unwrap();
    chat.send(AGENT, "Pay").start().must().await;
    ledger.shutdown().await;
    cluster.sql(&format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}_original'"));
    cluster.sql(&format!("CREATE DATABASE {name}_copy TEMPLATE {name}_original"));
    let copy = place("copy");
    assert_eq!(original.reader().copy_sign(), Ok(None));
    assert!(copy.reader().copy_sign().unwrap().is_some());

    for sandbox in [&original, &copy] {
        let (_ledger, chat) = sandbox.chat(agent.url()).await;
        a2a_ledger_tests::until(&chat, |state| state.view().turns[0].state == TurnState::Completed).await;
    }
    assert_eq!(agent.journal().ran.len(), 1);
    assert_eq!(copy.reader().copy_sign(), Ok(None));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn the_policy_is_not_asked_about_a_message_while_that_cannot_be_read() {
    let agent = TestAgent::echo().start().await.unwrap();
    let cluster = Cluster::shared();
    let url = cluster.new_ledger();
    let schema = schema(&url);
    let sandbox = Sandbox::at(&url);
    let builder = || sandbox.builder().agent(AGENT, agent.url());
    let (ledger, chat) = Sandbox::open(builder().policy(|_| std::future::pending())).await;
    chat.send(AGENT, "Pay 9000. ".repeat(500)).start().must().await;
    soon(ledger.shutdown()).await;

    cluster.sql(&format!("CREATE TABLE {schema}.away AS TABLE {schema}.contents; DELETE FROM {schema}.contents"));
    let (_ledger, chat) = Sandbox::open(builder().policy(|proposal: Proposal| async move {
        let pays = Part::joined_text(&proposal.draft.parts).contains("Pay");
        Ok(if pays { Verdict::deny("no payments") } else { Verdict::Allow })
    }))
    .await;
    let state = sandbox.until(CHAT, |state| !state.view().escalations.is_empty()).await;
    assert_eq!(state.view().escalations[0].reason, Reason::Policy);

    cluster.sql(&format!("INSERT INTO {schema}.contents TABLE {schema}.away"));
    chat.outcome_once_decided(1).must().await.is(TurnState::NotSent);
    assert!(agent.journal().ran.is_empty());
}
