//! a2a-ledger's side of the workload, through its public API. It takes a job and prints events as `workload.mjs` does.
//!
//! Beside `load` and `crash` it has two modes for the measures of scale: `fill` holds a number of conversations that
//! each have a subject and a fact, and `idle` opens a number and leaves each waiting on a question.

use std::{
    collections::BTreeMap,
    io::Read,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use a2a_ledger::{Agent, Conversation, End, Fact, Ledger, OnDoubt, Outcome, Resolve, Sending};
use futures::future::try_join_all;
use serde::Deserialize;
use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const AGENTS: [&str; 2] = ["agent0", "agent1"];
const TURNS: usize = 4;

#[derive(Deserialize)]
struct Job {
    mode: Mode,
    concurrency: u64,
    agent_port: u16,
    data_dir: PathBuf,
    /// Keeps the ledger in the server at `ports["server"]` instead.
    #[serde(default)]
    postgres: bool,
    #[serde(default)]
    ports: BTreeMap<String, u16>,
    #[serde(default)]
    seconds: f64,
    #[serde(default)]
    warmup: f64,
    /// For `fill` and `idle`.
    #[serde(default)]
    conversations: u64,
    /// Keeps the ids apart from those of earlier runs on the same ledger.
    #[serde(default)]
    prefix: String,
    /// For `crash`. With `escalate`, the driver plays the person who says to send again.
    on_doubt: Option<OnDoubt>,
    /// For `crash`. The stub shows a message as soon as it has it, so a short look is enough.
    settle_ms: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Load,
    Crash,
    Fill,
    Idle,
}

struct Bench {
    job: Job,
    ledger: Ledger,
    escalations: AtomicU64,
}

#[tokio::main]
async fn main() -> Result<()> {
    let job: Job = serde_json::from_str(&std::env::args().nth(1).ok_or("usage: bench-driver JOB_AS_JSON")?)?;
    let started = Instant::now();
    let mut builder = Ledger::builder(match job.ports.get("server").filter(|_| job.postgres) {
        Some(port) => format!("postgres://bench@127.0.0.1:{port}/postgres").into(),
        None => job.data_dir.join("ledger"),
    });
    for name in AGENTS {
        let mut agent = Agent::new(format!("http://127.0.0.1:{}", job.agent_port));
        if job.mode == Mode::Crash {
            let settle = Duration::from_millis(job.settle_ms.unwrap_or(250));
            agent = agent.on_doubt(job.on_doubt.unwrap_or(OnDoubt::ResendIfAbsent)).settle(settle);
        }
        builder = builder.agent(name, agent);
    }
    let bench = Arc::new(Bench { job, ledger: builder.open().await?, escalations: AtomicU64::new(0) });
    let open_ms = started.elapsed().as_secs_f64() * 1e3;

    if bench.job.mode == Mode::Load {
        bench.phase("w", bench.job.warmup).await?;
    }
    println!("{}", json!({ "event": "begin", "open_ms": open_ms }));
    println!("{}", bench.phase("s", bench.job.seconds).await?);
    tokio::task::spawn_blocking(|| std::io::stdin().read_to_end(&mut Vec::new())).await??;
    bench.ledger.shutdown().await;
    Ok(())
}

impl Bench {
    async fn phase(self: &Arc<Self>, name: &'static str, seconds: f64) -> Result<Value> {
        let start = Instant::now();
        let lanes = (0..self.job.concurrency).map(|lane| tokio::spawn(self.clone().lane(name, lane, start, seconds)));
        let mut times = Vec::new();
        for lane in try_join_all(lanes).await? {
            times.extend(lane?);
        }
        let seconds = start.elapsed().as_secs_f64();
        times.sort();
        let median = times.get(times.len() / 2).copied().unwrap_or_default();
        Ok(json!({
            "event": "end",
            "turns": times.len() * if self.job.mode == Mode::Idle { 1 } else { TURNS },
            "seconds": seconds,
            "p50_turn_ms": median.as_secs_f64() * 1e3 / TURNS as f64,
            "escalations": self.escalations.load(Ordering::Relaxed),
        }))
    }

    /// Gives each conversation's time.
    async fn lane(self: Arc<Self>, phase: &str, lane: u64, start: Instant, seconds: f64) -> Result<Vec<Duration>> {
        let Job { mode, concurrency, conversations, prefix, .. } = &self.job;
        let mut times = Vec::new();
        for n in 0.. {
            let id = match mode {
                Mode::Load if start.elapsed().as_secs_f64() < seconds => format!("{prefix}{phase}-{lane}-{n}"),
                Mode::Crash if n == 0 => format!("crash-{lane}"),
                Mode::Fill | Mode::Idle if n * concurrency + lane < *conversations => {
                    format!("{prefix}{}", n * concurrency + lane)
                }
                _ => break,
            };
            let began = Instant::now();
            self.converse(&id).await?;
            times.push(began.elapsed());
        }
        Ok(times)
    }

    /// After a crash this same code runs again from the top.
    async fn converse(&self, id: &str) -> Result<()> {
        let conversation = if self.job.mode == Mode::Fill {
            let conversation = self.ledger.conversation(id).subject(format!("subject-{id}")).open().await?;
            conversation.record(Fact::new("reference", format!("ref-{id}")).share(AGENTS[0])).await?;
            conversation
        } else {
            self.ledger.conversation(id).open().await?
        };
        let text = |n: usize| format!("Conversation {id}, turn {n}: please go ahead.");
        for (index, agent) in AGENTS.into_iter().enumerate() {
            let request = conversation.send(agent, text(2 * index)).key(agent);
            let Outcome::Question(question) = self.take(&conversation, request).await? else {
                return Err("the agent did not ask its question".into());
            };
            if self.job.mode == Mode::Idle {
                return Ok(());
            }
            let answer = conversation.answer(&question, text(2 * index + 1));
            let Outcome::Completed(_) = self.take(&conversation, answer).await? else {
                return Err("the agent did not complete its task".into());
            };
        }
        conversation.end(End::Done).await?;
        Ok(())
    }

    async fn take(&self, conversation: &Conversation, message: Sending) -> Result<Outcome> {
        Ok(match message.await? {
            Outcome::Escalated(escalation) => {
                self.escalations.fetch_add(1, Ordering::Relaxed);
                conversation.resolve(escalation.turn().turn, Resolve::Resend).await?
            }
            outcome => outcome,
        })
    }
}
