//! A small travel service that embeds the engine and mounts the console.
//!
//! ```sh
//! a2a-ledger demo --agent flights --listen 127.0.0.1:9001 &
//! CONSOLE_TOKEN=0123456789abcdef cargo run --example service --features console -- ./ledger http://127.0.0.1:9001 &
//!
//! curl localhost:8080/trips/7 --json '{"request_id": "r1", "text": "A flight to Lisbon on 12 March"}'
//! curl localhost:8080/trips/7 --json '{"request_id": "r2", "text": "Berlin"}'
//! ```
//!
//! The console is at <http://localhost:8080/console>, and the command line's writing commands work while this runs.
//! A real service would also check that the caller of `/trips` owns the trip.

use std::{env, time::Duration};

use a2a_ledger::{
    Error, Ledger, Outcome,
    console::{Caller, Console},
};
use axum::{
    Json, Router,
    extract::{Path, State},
    http::StatusCode,
    routing::post,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (Some(dir), Some(flights), Ok(token)) = (env::args().nth(1), env::args().nth(2), env::var("CONSOLE_TOKEN"))
    else {
        return Err("usage: CONSOLE_TOKEN=TOKEN service LEDGER_DIR FLIGHTS_URL [ADDRESS]".into());
    };
    let address = env::args().nth(3).unwrap_or_else(|| "127.0.0.1:8080".to_owned());

    let ledger =
        Ledger::builder(dir).agent("flights", flights).turns(12).deadline(Duration::from_secs(3600)).open().await?;
    let console = Console::new(&ledger).token(token, Caller::operator("on-call"))?;
    #[cfg(unix)]
    tokio::spawn(console.socket()?);

    let trips = Router::new().route("/trips/{id}", post(say)).with_state(ledger.clone());
    let listener = TcpListener::bind(address).await?;
    println!("Listening on http://{}", listener.local_addr()?);

    // The ledger stops first. That stores the replies on their way, and ends the requests that wait for more.
    let stopping = async move {
        let _ = tokio::signal::ctrl_c().await;
        ledger.shutdown().await;
    };
    Ok(axum::serve(listener, trips.nest("/console", console.router())).with_graceful_shutdown(stopping).await?)
}

#[derive(Deserialize)]
struct Said {
    /// A client that gets no response sends the same again, and is given the same turn's outcome.
    request_id: String,
    text: String,
}

/// Passes on what a traveller says: a request, or the answer to the agent's question.
async fn say(
    State(ledger): State<Ledger>,
    Path(id): Path<String>,
    Json(said): Json<Said>,
) -> (StatusCode, Json<Value>) {
    let outcome = async {
        let trip = ledger.conversation(format!("trip-{id}")).open().await?;
        trip.send("flights", said.text).key(said.request_id).await
    };
    let (status, body) = match outcome.await {
        Ok(Outcome::Question(question) | Outcome::Authorization(question)) => {
            (StatusCode::OK, json!({"question": question.text()}))
        }
        Ok(Outcome::Completed(task)) => (StatusCode::OK, json!({"itinerary": task.artifacts()})),
        Ok(Outcome::Replied(message)) => (StatusCode::OK, json!({"reply": message.reply()})),
        // It is in the console's inbox now.
        Ok(Outcome::Escalated(_)) => (StatusCode::ACCEPTED, json!({"reply": "A colleague is looking into it."})),
        Ok(other) => (StatusCode::BAD_GATEWAY, json!({"error": other.turn().state})),
        Err(Error::Refused(refusal)) => (StatusCode::CONFLICT, json!({"error": refusal.reason()})),
        Err(Error::Invalid(problem)) => (StatusCode::BAD_REQUEST, json!({"error": problem})),
        Err(error) => {
            eprintln!("A turn could not be taken: {error}");
            (StatusCode::SERVICE_UNAVAILABLE, json!({"error": "unavailable"}))
        }
    };
    (status, Json(body))
}
