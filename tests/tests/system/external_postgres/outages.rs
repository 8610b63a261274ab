//! A server that is busy, full or away.

use std::time::Duration;

use a2a_ledger::{
    Error, Ledger, LogError, TurnState,
    testing::{Gate, TestAgent},
};
use a2a_ledger_tests::{AGENT, CHAT, Cluster, Expect, Judge, Sandbox, eventually, soon};
use projections::Lookup;

use super::{held_at, schema};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_statement_or_a_lock_that_times_out_is_tried_again() {
    let agent = TestAgent::echo().start().await.unwrap();
    for timeout in ["lock_timeout", "statement_timeout"] {
        // One holds up commits, and the other reads.
        for table in ["commit_lock", "names"] {
            let cluster = Cluster::shared();
            let url = cluster.new_ledger();
            let name = schema(&url).to_owned();
            let sandbox = Sandbox::at(&url);
            Sandbox::open(sandbox.builder()).await.0.shutdown().await;
            let impatient = format!("{url}&application_name={name}&options=-c%20{timeout}%3D200");
            let ledger = Ledger::builder(impatient).agent(AGENT, agent.url()).open().must().await;

            // The lock is held until a session of ours has waited for it, and then another has.
            let hold = format!(
                "DO $$ DECLARE first int; other int; BEGIN LOCK {name}.{table};
                 WHILE other IS NULL AND clock_timestamp() < now() + interval '50 s' LOOP
                     PERFORM pg_sleep(0.01);
                     first := coalesce(first, (SELECT min(pid) FROM pg_locks
                         WHERE relation = '{name}.{table}'::regclass AND NOT granted));
                     other := (SELECT min(pid) FROM pg_locks
                         WHERE relation = '{name}.{table}'::regclass AND NOT granted AND pid <> first);
                 END LOOP; ASSERT other IS NOT NULL; END $$"
            );
            let holder = tokio::task::spawn_blocking(move || Cluster::shared().sql(&hold));
            let held = format!(
                "SELECT count(*) FROM pg_locks
                 WHERE relation = '{name}.{table}'::regclass AND mode = 'AccessExclusiveLock' AND granted"
            );
            eventually(async || (cluster.sql(&held) == "1").then_some(())).await;

            let chat = ledger.get(CHAT).must().await;
            chat.send(AGENT, "To Lisbon").must().await.is(TurnState::Completed);
            holder.await.unwrap();
            ledger.shutdown().await;
        }
    }
    assert_eq!(agent.journal().ran.len(), 4);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_replica_that_an_outage_has_halted_reopens_and_finishes_its_work() {
    let cluster = Cluster::start();
    let gate = Gate::new();
    let agent = held_at(&gate).await;
    let sandbox = Sandbox::at(cluster.new_ledger());
    let (ledger, chat) = sandbox.chat(agent.url()).await;
    let reader = ledger.reader();
    let mut events = ledger.events(0);
    chat.send(AGENT, "To Lisbon").start().must().await;
    sandbox.until_following(CHAT, 1).await;

    let idle = sandbox.builder().on_demand().open().must().await;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let health = format!("http://{}/health", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, a2a_ledger::console::Console::new(&idle).router()).into_future());
    let is =
        async |status: u16| (crate::console::http().get(&health).send().await.ok()?.status() == status).then_some(());

    cluster.stop();
    gate.open();
    eventually(async || is(503).await).await;
    // The commit of the task's end waits a minute for the server.
    let halted = async {
        while ledger.halted().is_none() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(180), halted).await.unwrap();
    cluster.resume();
    eventually(async || is(200).await).await;

    sandbox.until(CHAT, |state| state.turns()[0].is_settled()).await;
    eventually(async || ledger.halted().is_none().then_some(())).await;
    chat.send(AGENT, "And back").must().await.is(TurnState::Completed);
    assert_eq!(agent.journal().ran.len(), 2);
    let last = reader.head().unwrap();
    while soon(events.next()).await.unwrap().unwrap().position < last {}
    ledger.shutdown().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_replica_outlasts_a_full_database_but_not_one_that_has_lost_commits() {
    let cluster = Cluster::shared();
    let url = cluster.new_ledger();
    let name = schema(&url);
    let sandbox = Sandbox::at(&url).without_audit();
    let (ledger, _chat) = Sandbox::open(sandbox.builder()).await;
    cluster.sql(&format!(
        "CREATE FUNCTION {name}.no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
         CREATE TRIGGER no_room BEFORE INSERT ON {name}.records EXECUTE FUNCTION {name}.no_room()"
    ));
    assert!(matches!(ledger.conversation("next").open().await, Err(Error::Log(LogError::Halted(_)))));
    cluster.sql(&format!("DROP TRIGGER no_room ON {name}.records"));
    eventually(async || ledger.conversation("next").open().await.ok()).await;

    cluster.sql(&format!("DELETE FROM {name}.records WHERE key = int8send(2)"));
    assert!(ledger.conversation("last").open().await.is_err());
    assert!(soon(ledger.failed()).await.to_string().contains("lost commits"));
}
