//! `demo`: the Lisbon trip, with a real kill in the middle.

mod narration;
mod orchestrator;
mod play;
mod serve;

use std::net::SocketAddr;

use a2a_ledger::testing::{Received, Steps, TestAgent, TestAgentBuilder, lisbon};

use crate::{context::Context, error::Result, output::Output};

/// Play a trip against two bundled agents, with a real kill in the middle, then show the audit
///
/// It needs no configuration and no network. The ledger that it leaves to explore is in a new temporary directory,
/// unless --ledger names one.
#[derive(clap::Args)]
pub struct Args {
    /// Only serve one bundled agent, to try the other commands against
    #[arg(long, value_name = "NAME")]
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
        (Some(role), _) => serve::run(role, &args.listen.unwrap_or_else(|| role.address().to_string()), cx).await,
        (None, [trip, flights, hotels]) => {
            orchestrator::run(cx.ledger_dir()?, trip, flights, hotels).await?;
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

    /// The agent, which takes the steps in `first` before it turns to any message.
    fn agent(self, first: Steps) -> TestAgentBuilder {
        let mut script: Box<dyn FnMut(&Received) -> Steps + Send> = match self {
            Self::Flights => Box::new(lisbon::flights()),
            Self::Hotels => Box::new(lisbon::hotels()),
        };
        TestAgent::scripted(move |message| first.clone().followed_by(script(message))).name(self.name()).streaming(true)
    }
}
