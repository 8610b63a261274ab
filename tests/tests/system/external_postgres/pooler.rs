//! PgBouncer in transaction mode, where each transaction may run in another session.

use a2a_ledger::{
    End, InboxFilter, TurnState,
    audit::{Detail, Selection},
    testing::{Steps, TestAgent},
};
use a2a_ledger_tests::{AGENT, CHAT, Cluster, Expect, Judge, Sandbox, soon};
use futures::future::join_all;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn replicas_of_two_ledgers_share_a_few_sessions() {
    let agent = TestAgent::echo().start().await.unwrap();
    let run = async |name: &str| {
        let sandbox = Sandbox::at(Cluster::shared().new_pooled_ledger("three_sessions"));
        let replicas = join_all([(); 2].map(|()| sandbox.builder().agent(AGENT, agent.url()).open().must())).await;
        let mut events = replicas[1].events(0);
        let trip = async |n: usize| {
            let id = format!("{name}-{n}");
            for replica in &replicas {
                let trip = replica.conversation(&id).open().must().await;
                trip.send(AGENT, "To Lisbon").must().await.is(TurnState::Completed);
            }
            replicas[n % 2].get(&id).must().await.end(End::Done).must().await;
        };
        join_all((0..20).map(trip)).await;
        replicas[0].erase(Selection::Conversation(format!("{name}-0"))).must().await;
        replicas[0].conversation(CHAT).open().must().await;

        // The other replica hears of that last record with no notification.
        let last = replicas[0].reader().head().unwrap();
        while soon(events.next()).await.unwrap().unwrap().position < last {}
        let verified = sandbox.reader().verify().unwrap();
        assert_eq!((verified.conversations, verified.erased), (20, 1));
        join_all(replicas.iter().map(|replica| replica.shutdown())).await;
    };
    tokio::join!(run("east"), run("west"));
    assert_eq!(agent.journal().ran.len(), 80);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn nothing_is_left_in_a_session_for_its_next_client() {
    let cluster = Cluster::shared();
    let session = || {
        let select = "SELECT pg_backend_pid(), current_setting('search_path'), current_setting('enable_seqscan'),
            current_setting('jit'), current_setting('idle_in_transaction_session_timeout'),
            current_setting('tcp_user_timeout'), (SELECT count(*) FROM pg_listening_channels()),
            (SELECT count(*) FROM pg_prepared_statements)";
        cluster.pooled_sql("one_session", select)
    };
    let before = session();
    let agent = TestAgent::echo().start().await.unwrap();
    let sandbox = Sandbox::at(cluster.new_pooled_ledger("one_session"));
    let (ledger, chat) = sandbox.chat(agent.url()).await;
    chat.send(AGENT, "To Lisbon").must().await.is(TurnState::Completed);

    assert_eq!(session(), before);
    ledger.shutdown().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn the_inbox_and_an_export_need_only_one_session() {
    let question = || "Which city? ".repeat(500) + "Say.";
    let agent = TestAgent::scripted(move |_| Steps::new().ask(question())).start().await.unwrap();
    let sandbox = Sandbox::at(Cluster::shared().new_pooled_ledger("one_session"));
    let (ledger, chat) = sandbox.chat(agent.url()).await;
    chat.send(AGENT, "A trip").must().await.is(TurnState::InputRequired);
    soon(ledger.shutdown()).await;

    let reader = sandbox.reader();
    let inbox = reader.waiting(&InboxFilter::default()).unwrap();
    assert_eq!(inbox.items[0].0.question, Some(question()));
    let exported = reader.export(&Selection::Conversation(CHAT.into()), Detail::Full, std::io::sink()).unwrap();
    assert_eq!(exported.conversations, 1);
}
