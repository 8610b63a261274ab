//! `serve`

use std::{env, io, net::SocketAddr};

use a2a_ledger::console::{Caller, Console};
use serde_json::json;
use tokio::net::TcpListener;

use super::{gateway::GatewayArgs, reload};
use crate::{
    context::Context,
    error::{Error, Exit, Result},
    output::{Line, Output, Text, accent, bold, dim},
    telemetry,
};

const OPERATORS: &str = "A2A_LEDGER_TOKEN";
const READERS: &str = "A2A_LEDGER_READ_TOKEN";

/// Keep the engine running, with its console, JSON API and gateway
///
/// It follows unfinished turns and ends overdue conversations, and other writing commands are forwarded to it.
/// SIGHUP reloads the agents from the configuration.
///
/// Every request needs a token. A2A_LEDGER_TOKEN holds the operators', and A2A_LEDGER_READ_TOKEN those that may only
/// read: one token, or NAME:TOKEN,NAME:TOKEN so that each action is recorded under its own name. Without an
/// operator's token, one is made and printed. [callers.NAME] in the configuration gives a token that is confined to a
/// label.
#[derive(clap::Args)]
pub struct Args {
    /// The address to listen on. Port 0 takes any free port
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7420")]
    listen: String,
    /// A host name to answer to, beside localhost and IP addresses; may be repeated
    #[arg(long, value_name = "NAME")]
    host: Vec<String>,
    #[command(flatten)]
    gateway: GatewayArgs,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let config = cx.config()?;
    config.agents.keys().try_for_each(|agent| config.require(agent))?;
    let mut callers = tokens(OPERATORS, "operator", Caller::operator)?;
    let made = callers.is_empty().then(|| format!("{:032x}", rand::random::<u128>()));
    callers.extend(made.iter().map(|token| (token.clone(), Caller::operator("operator"))));
    callers.extend(tokens(READERS, "reader", Caller::reader)?);
    for confined in &config.callers {
        callers.push((confined.token.clone()?, confined.caller.clone()));
    }
    let terminated = terminated().map_err(|error| Error::io("listen for signals", &error))?;
    let hangups = reload::hangups().map_err(|error| Error::io("listen for signals", &error))?;
    let gateway = args.gateway.bind().await?;
    let gateway_address = gateway.as_ref().map(|bound| bound.address);
    let (listener, address) = listen(&args.listen).await?;

    let ledger = config.builder(cx.ledger_dir())?.open().await?;
    let serving = async {
        let mut console =
            args.host.iter().fold(Console::new(&ledger), Console::host).metrics(telemetry::prometheus_text);
        for (token, caller) in callers {
            let hint = format!("Check {OPERATORS}, {READERS} and any [callers] in the configuration.");
            console = console.token(token, caller).map_err(|error| Error::from(error).hint(hint))?;
        }
        let socket = socket(&console, cx);
        let gateway = gateway.map(|bound| bound.start(&ledger, &config)).transpose()?;
        let relaying = async {
            let Some((gateway, listener)) = gateway else { return std::future::pending().await };
            gateway.serve(listener).await
        };
        // Ctrl-C is awaited before anyone is told that there is something to stop.
        let stopping = async {
            let exit = tokio::select! {
                biased;
                () = cx.interrupted() => Exit::Interrupted,
                () = terminated => Exit::Done,
                never = reload::run(hangups, &ledger, &config, cx) => match never {},
                error = ledger.failed() => return Err(error.into()),
                Err(error) = async { announce(address, gateway_address, made.as_deref(), cx) } => return Err(error),
                Err(error) = relaying => return Err(Error::io("serve the gateway", &error)),
            };
            ledger.shutdown().await;
            Ok(exit)
        };
        let failed = |error| Error::io("serve the console", &error);
        tokio::try_join!(stopping, async { console.serve(listener).await.map_err(failed) }, async {
            socket.await.map_err(failed)
        })
    };
    let served = serving.await;
    ledger.shutdown().await;
    served.map(|(exit, ..)| Output::none().with_exit(exit))
}

pub(super) fn tokens<T>(variable: &str, unnamed: &str, caller: fn(String) -> T) -> Result<Vec<(String, T)>> {
    let list = match env::var(variable) {
        Err(env::VarError::NotUnicode(_)) => return Err(Error::usage("invalid", format!("{variable} is not text"))),
        list => list.unwrap_or_default(),
    };
    let entries = list.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    let named = entries.map(|entry| entry.split_once(':').unwrap_or((unnamed, entry)));
    Ok(named.map(|(name, token)| (token.to_owned(), caller(name.trim().to_owned()))).collect())
}

fn announce(address: SocketAddr, gateway: Option<SocketAddr>, made: Option<&str>, cx: &Context) -> Result<()> {
    let url = format!("http://{address}");
    let mut text = Text::from(bold("The console") + " is at " + accent(&url) + ", and its JSON API under /api/v1/.");
    if let Some(token) = made {
        text.blank().line(Line::from("Token: ") + bold(token));
        text.line(Line::from("To sign in with it: ") + accent(format!("{url}/#token={token}")));
        text.line(dim(format!("It holds until this stops. Set {OPERATORS} to choose your own.")));
    }
    let gateway_url = gateway.map(|address| format!("http://{address}"));
    if let Some(url) = &gateway_url {
        text.blank().line(bold("The gateway") + " has each agent at " + accent(format!("{url}/agents/NAME/")) + ".");
    }
    text.blank().line("Other commands work beside it. Ctrl-C stops it, and loses nothing.");
    if [address].iter().chain(&gateway).any(|address| !address.ip().is_loopback()) {
        cx.printer.warn("this is plain HTTP beyond this machine. Put a proxy with TLS before it.");
    }
    cx.printer.emit(&Output::new(&json!({"url": url, "token": made, "gateway": gateway_url}), text))
}

/// Some file systems take no socket. The console is of use without one.
#[cfg(unix)]
fn socket(console: &Console, cx: &Context) -> impl Future<Output = io::Result<()>> + use<> {
    // A database takes any number of writers, so nothing needs forwarding.
    let socket = (!cx.in_database()).then(|| console.socket());
    if let Some(Err(error)) = &socket {
        cx.printer.warn(format!("writing commands cannot be forwarded here: {error}"));
    }
    async { if let Some(Ok(serving)) = socket { serving.await } else { Ok(()) } }
}

#[cfg(not(unix))]
async fn socket(_: &Console, _: &Context) -> io::Result<()> {
    Ok(())
}

#[cfg(unix)]
fn terminated() -> io::Result<impl Future<Output = ()>> {
    let mut signals = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    Ok(async move { signals.recv().await.unwrap_or_default() })
}

#[cfg(not(unix))]
fn terminated() -> io::Result<impl Future<Output = ()>> {
    Ok(std::future::pending())
}

/// Takes the address that `--listen` names. Also gives the one taken, which for port 0 is the system's choice.
pub async fn listen(address: &str) -> Result<(TcpListener, SocketAddr)> {
    let bound = TcpListener::bind(address).await.and_then(|listener| Ok((listener.local_addr()?, listener)));
    let (taken, listener) = bound.map_err(|error| {
        match error.kind() {
            io::ErrorKind::InvalidInput => Error::usage("usage", format!("{address:?} is not an address")),
            _ => Error::io(format!("listen on {address}"), &error),
        }
        .hint("Give --listen a free address, such as 127.0.0.1:9001. Port 0 takes any free port.")
    })?;
    Ok((listener, taken))
}
