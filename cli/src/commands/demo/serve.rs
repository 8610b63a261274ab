//! One bundled agent on its own.

use a2a_ledger::Ledger;
use serde_json::json;
use tokio::net::TcpListener;

use super::{Role, scratch};
use crate::{
    context::Context,
    error::{Error, Result},
    output::{Output, Text, accent, bold},
};

pub async fn run(role: Role, address: &str, cx: &Context) -> Result<Output> {
    let hint = "Give --listen a free address, such as 127.0.0.1:9001. Port 0 takes any free port.";
    let cannot_listen = |error: std::io::Error| match error.kind() {
        std::io::ErrorKind::InvalidInput => Error::usage("usage", format!("{address:?} is not an address")).hint(hint),
        _ => Error::io(format!("listen on {address}"), &error).hint(hint),
    };
    let listener = TcpListener::bind(address).await.map_err(cannot_listen)?;
    let (name, url) = (role.name(), &format!("http://{}", listener.local_addr().map_err(cannot_listen)?));
    // The default ledger is left for the commands that will be tried against it.
    let scratch = cx.given_ledger().is_none().then(scratch).transpose()?;
    let dir = scratch.as_ref().map_or_else(|| cx.ledger_dir(), |scratch| Ok(scratch.path()))?;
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
    cx.emit(&Output::new(&json!({"agent": name, "url": url}), text))?;

    tokio::select! {
        served = host.clone().serve(listener) => served.map_err(cannot_listen)?,
        _ = cx.interrupted() => host.drain().await,
    }
    ledger.shutdown().await;
    Ok(Output::none())
}
