//! The benchmark's workload on PostgreSQL, on loopback and across a round trip of 2 ms, with one replica and with two.
//!
//! `distant-postgres SERVER_PORT AGENT_PORT SECONDS` prints a table. `benches/postgres.sh` starts the two servers.

mod proxy;

use std::time::{Duration, Instant};

use a2a_ledger::{End, Ledger, Outcome};
use futures::future::{join_all, try_join_all};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const ROUND_TRIP: Duration = Duration::from_millis(2);
const AGENTS: [&str; 2] = ["agent0", "agent1"];
const TURNS: usize = 4;
/// Each figure is the median of this many runs, which take turns with the other figures' runs.
const RUNS: usize = 3;
const WARM_UP: Duration = Duration::from_millis(500);

/// One run, on a ledger of its own.
struct Run {
    url: String,
    agent: String,
    replicas: usize,
    /// How many conversations are under way, on all replicas together.
    lanes: usize,
}

#[tokio::main]
async fn main() -> Result<()> {
    let usage = |_| "usage: distant-postgres SERVER_PORT AGENT_PORT SECONDS";
    let [_, server, agent, seconds] = <[String; 4]>::try_from(Vec::from_iter(std::env::args())).map_err(usage)?;
    let near = server.parse()?;
    let far = proxy::start(near, ROUND_TRIP)?;
    let time = Duration::try_from_secs_f64(seconds.parse()?)?;
    println!(
        "| Conversations at once | Loopback, turns/s | 2 ms, turns/s | Of loopback | 2 ms and two replicas | Of one |"
    );
    println!("|---|---|---|---|---|---|");
    for lanes in [1, 64, 256] {
        let mut rates = [const { Vec::new() }; 3];
        for run in 0..RUNS {
            for (index, (port, replicas)) in [(near, 1), (far, 1), (far, 2)].into_iter().enumerate() {
                let url = format!("postgres://postgres@127.0.0.1:{port}/postgres?schema=run_{lanes}_{run}_{index}");
                let run = Run { url, agent: format!("http://127.0.0.1:{agent}"), replicas, lanes };
                rates[index].push(run.turns_a_second(if lanes == 1 { time / 3 } else { time }).await?);
            }
        }
        let [near, far, both] = rates.map(|mut rates| *rates.select_nth_unstable_by(RUNS / 2, f64::total_cmp).1);
        println!(
            "| {lanes} | {near:.0} | {far:.0} | {:.0}% | {both:.0} | {:.0}% |",
            100.0 * far / near,
            100.0 * both / far
        );
    }
    Ok(())
}

impl Run {
    async fn turns_a_second(&self, time: Duration) -> Result<f64> {
        let mut replicas = Vec::new();
        for _ in 0..self.replicas {
            let builder = AGENTS.iter().fold(Ledger::builder(&self.url), |it, name| it.agent(*name, &*self.agent));
            replicas.push(builder.open().await?);
        }
        self.phase(&replicas, "warm", WARM_UP).await?;
        let rate = self.phase(&replicas, "run", time).await?;
        join_all(replicas.iter().map(Ledger::shutdown)).await;
        Ok(rate)
    }

    /// Each conversation goes to the next replica, as from a load balancer that keeps a conversation in one place.
    async fn phase(&self, replicas: &[Ledger], name: &'static str, time: Duration) -> Result<f64> {
        let start = Instant::now();
        let lane = |lane: usize| {
            let replicas = replicas.to_vec();
            tokio::spawn(async move {
                let mut done = 0;
                while start.elapsed() < time {
                    converse(&replicas[(lane + done) % replicas.len()], &format!("{name}-{lane}-{done}")).await?;
                    done += 1;
                }
                Ok(done)
            })
        };
        let conversations = try_join_all((0..self.lanes).map(lane)).await?.into_iter().sum::<Result<usize>>()?;
        Ok((conversations * TURNS) as f64 / start.elapsed().as_secs_f64())
    }
}

async fn converse(ledger: &Ledger, id: &str) -> Result<()> {
    let conversation = ledger.conversation(id).open().await?;
    let text = |n: usize| format!("Conversation {id}, turn {n}: please go ahead.");
    for (index, agent) in AGENTS.into_iter().enumerate() {
        let Outcome::Question(question) = conversation.send(agent, text(2 * index)).key(agent).await? else {
            return Err("the agent did not ask its question".into());
        };
        let Outcome::Completed(_) = conversation.answer(&question, text(2 * index + 1)).await? else {
            return Err("the agent did not complete its task".into());
        };
    }
    conversation.end(End::Done).await?;
    Ok(())
}
