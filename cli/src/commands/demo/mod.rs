//! `demo`: the Lisbon trip, with a real kill in the middle.

mod narration;
mod orchestrator;
mod play;
mod watched;
mod workers;

use std::net::SocketAddr;

use a2a_ledger::{
    Ledger,
    host::{self, Done, Turn},
};
use serde_json::json;
use tempfile::TempDir;

use crate::{
    commands::serve::listen,
    context::Context,
    error::{Error, Exit, Result},
    output::{Output, Text, accent, bold},
};

/// Play a trip with two bundled agents, a real kill and the audit
///
/// It needs no configuration and no network. The ledger that it leaves to explore is in a new temporary directory,
/// unless --ledger names one.
#[derive(clap::Args)]
pub struct Args {
    /// Only serve one bundled agent, to try the other commands against
    #[arg(long, value_name = "NAME", ignore_case = true)]
    agent: Option<Role>,
    /// Where that agent listens [default: 127.0.0.1:9001 for flights, 127.0.0.1:9002 for hotels]
    #[arg(long, value_name = "ADDR", requires = "agent")]
    listen: Option<String>,
    /// Be the demo's child process
    #[arg(long, hide = true, num_args = 3, value_names = ["CONV", "FLIGHTS", "HOTELS"], conflicts_with = "agent")]
    orchestrate: Vec<String>,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    match (args.agent, &args.orchestrate[..]) {
        (Some(role), _) => serve(role, &args.listen.unwrap_or_else(|| role.address().to_string()), cx).await,
        (None, [trip, flights, hotels]) => {
            orchestrator::run(cx.ledger_dir(), trip, flights, hotels).await?;
            Ok(Output::none())
        }
        (None, _) => play::run(cx).await,
    }
}

/// A bundled agent.
#[derive(Clone, Copy, clap::ValueEnum)]
enum Role {
    /// Asks for the departure city, then books a flight to Lisbon
    Flights,
    /// Asks for a nightly budget, then offers two hotels
    Hotels,
}

impl Role {
    fn name(self) -> &'static str {
        match self {
            Self::Flights => "flights",
            Self::Hotels => "hotels",
        }
    }

    fn address(self) -> SocketAddr {
        SocketAddr::from(([127, 0, 0, 1], 9001 + self as u16))
    }

    async fn work(self, turn: Turn) -> host::Result<Done> {
        match self {
            Self::Flights => workers::flights(turn).await,
            Self::Hotels => workers::hotels(turn).await,
        }
    }
}

/// A directory that is removed when it is dropped.
fn scratch(prefix: &str) -> Result<TempDir> {
    tempfile::Builder::new().prefix(prefix).tempdir().map_err(|error| Error::io("make a temporary directory", &error))
}

/// Serves one bundled agent on its own.
async fn serve(role: Role, address: &str, cx: &Context) -> Result<Output> {
    let (listener, address) = listen(address).await?;
    let name = role.name();
    let url = &format!("http://{address}");
    // The default ledger is left for the commands that will be tried against it.
    let scratch = cx.globals.ledger.is_none().then(|| scratch("a2a-ledger-agents-")).transpose()?;
    let dir = scratch.as_ref().map_or(cx.ledger_dir(), |scratch| scratch.path());
    let ledger = Ledger::builder(dir).open().await?;
    let host = ledger.host(name, move |turn| role.work(turn)).anonymous().start()?;

    let request = match role {
        Role::Flights => "A flight to Lisbon on 12 March",
        Role::Hotels => "A hotel near the airport",
    };
    let mut text = Text::new();
    text.line(bold(name) + " is listening at " + accent(url)).blank();
    text.line("Put this in a2a-ledger.toml:");
    text.block("  ", format!("[agents.{name}]\nurl = \"{url}\"")).blank();
    text.line("Then, in another terminal:").block("  ", accent(cx.command_line(&["send", "trip", name, request])));
    text.blank().line(match scratch {
        Some(_) => "Ctrl-C stops it and forgets its tasks. To keep them, give it a --ledger of its own.".to_owned(),
        None => format!("Ctrl-C stops it. Its tasks are kept in {}.", dir.display()),
    });
    cx.printer.emit(&Output::new(&json!({"agent": name, "url": url}), text))?;

    tokio::select! {
        Err(error) = host.clone().serve(listener) => return Err(Error::io("serve the agent", &error)),
        () = cx.interrupted() => host.drain().await,
    }
    ledger.shutdown().await;
    Ok(Output::none().with_exit(Exit::Interrupted))
}
