//! How often a turn waits for the database, as counted by a proxy before it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use a2a_ledger::{
    Fact, Ledger, TurnState,
    console::{Caller, Console},
    testing::TestAgent,
};
use a2a_ledger_tests::{AGENT, Cluster, Expect, Judge, Sandbox};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

/// Each request is held back for this long, so that all that was sent without waiting travels together.
const GATHERING: Duration = Duration::from_millis(3);
/// A busy machine and a block of the tree only ever add trips, so the fewest of several turns is taken.
const TURNS: usize = 6;
const TOKEN: &str = "the-token-of-ana-who-is-an-operator";

/// Gives the same URL through a proxy, which counts each time that a client speaks after the server has.
async fn counted(url: &str, trips: &Arc<AtomicUsize>) -> String {
    let server = url.split(['@', '/']).nth(3).unwrap().to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let through = url.replace(&server, &listener.local_addr().unwrap().to_string());
    let trips = trips.clone();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client, TcpStream::connect(&server).await.unwrap(), trips.clone()));
        }
    });
    through
}

async fn relay(mut client: TcpStream, mut server: TcpStream, trips: Arc<AtomicUsize>) -> std::io::Result<()> {
    client.set_nodelay(true).and_then(|()| server.set_nodelay(true))?;
    let mut up = vec![0; 1 << 16];
    let mut down = vec![0; 1 << 16];
    let mut was_answered = true;
    // No turn waits for the connection that renews the leases and asks for news.
    let mut is_heartbeat = false;
    loop {
        tokio::select! {
            biased;
            read = client.read(&mut up) => {
                let request @ [_, ..] = &up[..read?] else { return Ok(()) };
                is_heartbeat |= String::from_utf8_lossy(request).contains("FROM 11 FOR 8");
                if std::mem::take(&mut was_answered) && !is_heartbeat {
                    trips.fetch_add(1, SeqCst);
                    tokio::time::sleep(GATHERING).await;
                }
                server.write_all(request).await?;
            }
            read = server.read(&mut down) => {
                let reply @ [_, ..] = &down[..read?] else { return Ok(()) };
                was_answered = true;
                client.write_all(reply).await?;
            }
        }
    }
}

async fn fewest(trips: &AtomicUsize, turn: impl AsyncFn(usize)) -> usize {
    let mut fewest = usize::MAX;
    for n in 0..TURNS {
        let before = trips.load(SeqCst);
        turn(n).await;
        fewest = fewest.min(trips.load(SeqCst) - before);
    }
    fewest
}

/// The trips of a turn in a new conversation, in one that is in use, and in one that has to be loaded.
async fn trips_of_each_kind(trips: &AtomicUsize, door: &str, turn: impl AsyncFn(String)) -> [usize; 3] {
    [
        fewest(trips, async |n| turn(format!("{door}-new-{n}")).await).await,
        fewest(trips, async |_| turn(format!("{door}-new-0")).await).await,
        fewest(trips, async |n| turn(format!("{door}-old-{n}")).await).await,
    ]
}

async fn count_trips(url: String) {
    let agent = TestAgent::echo().streaming(false).start().await.unwrap();
    let sandbox = Sandbox::at(&url);
    let earlier = sandbox.builder().agent(AGENT, agent.url()).open().must().await;
    for id in ["library", "api"].into_iter().flat_map(|door| (0..TURNS).map(move |n| format!("{door}-old-{n}"))) {
        let trip = earlier.conversation(&id).subject(&id).subject("ana").open().must().await;
        trip.record(Fact::new("seat", "aisle")).must().await;
    }
    earlier.shutdown().await;

    let trips = Arc::<AtomicUsize>::default();
    // On demand it has no sweeper, whose looks no turn waits for.
    let ledger = Ledger::builder(counted(&url, &trips).await).on_demand().agent(AGENT, agent.url()).open().must().await;
    let library = trips_of_each_kind(&trips, "library", async |id| {
        ledger.conversation(id).open().must().await.send(AGENT, "To Lisbon").must().await.is(TurnState::Completed);
    });
    assert_eq!(library.await, [4, 3, 4]);

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let send = format!("http://{}/api/v1/send", listener.local_addr().unwrap());
    let console = Console::new(&ledger).token(TOKEN, Caller::operator("ana")).unwrap();
    tokio::spawn(axum::serve(listener, console.router()).into_future());
    let http = crate::console::http();
    let api = trips_of_each_kind(&trips, "api", async |id| {
        let request = json!({"conversation": id, "agent": AGENT, "text": "To Lisbon"});
        let request =
            http.post(&send).bearer_auth(TOKEN).header("content-type", "application/json").body(request.to_string());
        let turn: Value = serde_json::from_slice(&request.send().await.unwrap().bytes().await.unwrap()).unwrap();
        assert_eq!(turn["state"], "completed", "{turn}");
    });
    assert_eq!(api.await, [4, 3, 5]);

    // As behind a load balancer, each turn finds that another replica has taken the last.
    let other = sandbox.builder().agent(AGENT, agent.url()).open().must().await;
    let mut fewest = usize::MAX;
    for _ in 0..TURNS {
        other.get("library-new-0").must().await.send(AGENT, "To Porto").must().await;
        let before = trips.load(SeqCst);
        ledger.conversation("library-new-0").open().must().await.send(AGENT, "To Lisbon").must().await;
        fewest = fewest.min(trips.load(SeqCst) - before);
    }
    assert!(fewest <= 6, "{fewest}");
    other.shutdown().await;
    ledger.shutdown().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_turn_takes_at_most_six_round_trips() {
    count_trips(Cluster::shared().new_ledger()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn a_pooler_adds_no_round_trip() {
    count_trips(Cluster::shared().new_pooled_ledger("postgres")).await;
}
