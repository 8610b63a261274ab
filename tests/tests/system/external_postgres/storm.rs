//! Three replicas run 1,000 conversations while they are killed and frozen, and the database crashes.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc, time::Duration};

use a2a_ledger::{
    Status, TurnState,
    testing::{Fault, Gate, Method, Steps, TestAgent},
};
use a2a_ledger_tests::{Cluster, Running, Sandbox, eventually, soon};
use futures::{StreamExt, stream};
use projections::{Lookup, Phase};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
    process::Command,
    sync::watch,
    task::block_in_place,
};

use super::schema;

const CONVERSATIONS: usize = 1000;
const AT_ONCE: usize = 48;

struct Fleet {
    sandbox: Sandbox,
    agent: TestAgent,
}

impl Fleet {
    fn socket(&self, replica: usize) -> PathBuf {
        self.sandbox.path().join(format!("replica-{}", replica % 3))
    }

    async fn start(&self, replica: usize) -> Running {
        let mut command = Command::new(env!("CARGO_BIN_EXE_replica"));
        let mut running =
            Running::start(command.arg(self.sandbox.ledger()).arg(self.agent.url()).arg(self.socket(replica)));
        assert_eq!(running.line().await, "ready");
        running
    }

    async fn ask(&self, replica: usize, step: &str, id: &str) -> std::io::Result<String> {
        let mut socket = UnixStream::connect(self.socket(replica)).await?;
        let mut reply = String::new();
        socket.write_all(format!("{step} {id}\n").as_bytes()).await?;
        socket.read_to_string(&mut reply).await.map(|_| reply)
    }

    /// Goes from replica to replica until one acknowledges the step, as a caller behind a load balancer does.
    async fn insist(&self, first: usize, step: &str, id: &str) -> String {
        let mut replies = Vec::new();
        for replica in first..first + 30 {
            match tokio::time::timeout(Duration::from_secs(10), self.ask(replica, step, id)).await {
                Ok(Ok(reply)) if !reply.is_empty() && !reply.starts_with("error") => return reply,
                other => replies.push(other),
            }
        }
        panic!("no replica took `{step} {id}`: {replies:?}");
    }

    /// Each step goes first to another replica than the last. Gives what was acknowledged of its last message.
    async fn converse(&self, n: usize) -> String {
        let id = format!("trip-{n}");
        let mut outcome = self.insist(n, "ask", &id).await;
        if outcome == "asked" {
            outcome = self.insist(n + 1, "answer", &id).await;
        }
        assert_eq!(self.insist(n + 2, "end", &id).await, "ended");
        outcome
    }
}

async fn signal(replica: &Running, name: &str) {
    let sent = Command::new("sh").args(["-c", &format!("kill -{name} {}", replica.id())]).status().await;
    assert!(sent.unwrap().success());
}

async fn fleet(url: String) -> Fleet {
    let agent = TestAgent::scripted(|message| match message.is_answer() {
        false => Steps::new().ask("From where?"),
        true => Steps::new().artifact("ticket", [message.text()]).complete(),
    });
    Fleet { sandbox: Sandbox::at(url), agent: agent.start().await.unwrap() }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_frozen_replica_loses_its_lease_and_comes_back_as_a_guest() {
    let fleet = Arc::new(fleet(Cluster::shared().new_ledger() + "&lease=3").await);
    let gate = Gate::new();
    let (frozen, _other) = tokio::join!(fleet.start(0), fleet.start(1));
    fleet.agent.inject(Method::Send, Fault::hang(&gate));
    let caller = fleet.clone();
    let asked = tokio::spawn(async move { caller.ask(0, "ask", "trip").await.unwrap() });
    soon(gate.reached(1)).await;
    signal(&frozen, "STOP").await;
    gate.open();

    let state = fleet.sandbox.until("trip", |state| matches!(state.turns()[0].phase, Phase::Settled(_))).await;
    assert_eq!(state.turns()[0].doubts(), 1);
    let records = fleet.sandbox.reader().records("trip").unwrap();
    signal(&frozen, "CONT").await;
    assert_eq!(soon(asked).await.unwrap(), "asked");
    assert_eq!(fleet.sandbox.reader().records("trip").unwrap(), records);
    assert_eq!(fleet.agent.journal().count(Method::Send), 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn nothing_runs_twice_and_nothing_acknowledged_is_lost() {
    let cluster = Cluster::start();
    let url = cluster.new_ledger() + "&lease=4";
    let fleet = fleet(url.clone()).await;
    let done = watch::Sender::new(0);
    let mut replicas = futures::future::join_all((0..3).map(|replica| fleet.start(replica))).await;
    let work = stream::iter(0..CONVERSATIONS).map(async |n| {
        let outcome = fleet.converse(n).await;
        done.send_modify(|done| *done += 1);
        (format!("trip-{n}"), outcome)
    });
    let trouble = async {
        for round in 1..=8 {
            done.subscribe().wait_for(|done| *done >= round * 100).await.unwrap();
            match round {
                3 => {
                    let running = format!("SELECT count(*) FROM {}.replicas WHERE expires > now()", schema(&url));
                    let until_running = |count| {
                        let cluster = &cluster;
                        let running = &running;
                        eventually(async move || (block_in_place(|| cluster.sql(running)) == count).then_some(()))
                    };
                    signal(&replicas[0], "STOP").await;
                    until_running("2").await;
                    let lapsed_at = *done.borrow();
                    soon(done.subscribe().wait_for(|done| *done >= lapsed_at + 20)).await.unwrap();
                    signal(&replicas[0], "CONT").await;
                }
                6 => block_in_place(|| cluster.crash()),
                _ => {
                    replicas.remove(round % 3).kill().await;
                    replicas.insert(round % 3, fleet.start(round).await);
                }
            }
        }
    };
    let (outcomes, ()) = tokio::join!(work.buffer_unordered(AT_ONCE).collect::<Vec<_>>(), trouble);
    drop(replicas);

    let journal = fleet.agent.journal();
    let reader = fleet.sandbox.reader();
    let texts: BTreeSet<_> = journal.ran.iter().map(|message| message.text()).collect();
    assert!(journal.ran_each_once() && texts.len() == journal.ran.len(), "a message ran twice");
    let mut doubts = 0;
    let mut escalated = 0;
    for (id, outcome) in &outcomes {
        let state = reader.conversation(id).unwrap().unwrap();
        assert!(state.status == Status::Abandoned && state.recorded_facts().len() == 1, "{state:#?}");
        doubts += state.turns().iter().map(|turn| turn.doubts()).sum::<usize>();
        if outcome == "escalated" {
            // Only a message that a replica died with may need a person.
            assert!(state.turns().last().unwrap().doubts() > 0, "{state:#?}");
            escalated += 1;
        } else {
            assert_eq!((outcome.as_str(), state.turns().len()), ("completed", 2), "{state:#?}");
            assert!(state.turns()[1].state() == TurnState::Completed && texts.contains(&format!("{id} from Berlin")));
        }
    }
    println!("{} messages ran, {doubts} attempts were in doubt, and {escalated} need a person", journal.ran.len());
    assert!(doubts > 0, "no fault met an attempt on the wire");
    // The sandbox verifies and replays the ledger as it is dropped.
}
