//! A replica for tests to kill and freeze: `replica LEDGER AGENT SOCKET`.
//!
//! Each connection to the Unix socket sends one line, `STEP ID`, and is answered with one once that step is durable.
//! The steps are `ask`, `answer` and `end`. Each is safe to repeat, on any replica.

#[cfg(unix)]
#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    use a2a_ledger::{Agent, End, Fact, Ledger, Outcome};
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

    async fn step(ledger: &Ledger, step: &str, id: &str) -> a2a_ledger::Result<&'static str> {
        let trip = ledger.conversation(id).open().await?;
        let outcome = match step {
            "ask" => trip.send("agent", id).key("ask").await?,
            "answer" => trip.send("agent", format!("{id} from Berlin")).key("answer").await?,
            _ => {
                trip.record(Fact::new("seat", id)).await?;
                return trip.end(End::Abandoned).key("end").await.map(|_| "ended");
            }
        };
        Ok(match outcome {
            Outcome::Question(_) => "asked",
            Outcome::Completed(_) => "completed",
            Outcome::Escalated(_) => "escalated",
            _ => "failed",
        })
    }

    let [_, url, agent, socket] = <[String; 4]>::try_from(Vec::from_iter(std::env::args())).map_err(|_| "usage")?;
    let agent = Agent::new(agent).settle(std::time::Duration::from_secs(2));
    let ledger = Ledger::builder(url).agent("agent", agent).open().await?;
    drop(std::fs::remove_file(&socket));
    let listener = tokio::net::UnixListener::bind(socket)?;
    println!("ready");
    loop {
        let ledger = ledger.clone();
        let mut caller = BufReader::new(listener.accept().await?.0);
        tokio::spawn(async move {
            let mut line = String::new();
            caller.read_line(&mut line).await?;
            let (name, id) = line.trim().split_once(' ').unwrap_or_default();
            let reply = step(&ledger, name, id).await.map_or_else(|error| format!("error: {error}"), str::to_owned);
            caller.write_all(reply.as_bytes()).await
        });
    }
}

#[cfg(not(unix))]
fn main() {
    eprintln!("this needs Unix sockets and signals");
}
