//! One bundled agent on its own.

use a2a_ledger::Ledger;
use serde_json::json;

use super::{Role, scratch};
use crate::{
    context::Context,
    error::{Error, Result},
    listen,
    output::{Output, Text, accent, bold},
};

pub async fn run(role: Role, address: &str, cx: &Context) -> Result<Output> {
    let (listener, address) = listen::on(address).await?;
    let name = role.name();
    let url = &format!("http://{address}");
    // The default ledger is left for the commands that will be tried against it.
    let scratch = cx.given_ledger().is_none().then(scratch).transpose()?;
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
    cx.emit(&Output::new(&json!({"agent": name, "url": url}), text))?;

    tokio::select! {
        served = host.clone().serve(listener) => served.map_err(|error| Error::io("serve the agent", &error))?,
        _ = cx.interrupted() => host.drain().await,
    }
    ledger.shutdown().await;
    Ok(Output::none())
}
