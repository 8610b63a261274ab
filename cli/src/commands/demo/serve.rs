//! One bundled agent on its own.

use a2a_ledger::testing::Steps;
use serde_json::json;
use tokio::net::TcpListener;

use super::Role;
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
    let agent = role.agent(Steps::new()).serve(listener).map_err(cannot_listen)?;

    let (name, url) = (role.name(), agent.url());
    let request = match role {
        Role::Flights => "A flight to Lisbon on 12 March",
        Role::Hotels => "A hotel near the airport",
    };
    let mut text = Text::new();
    text.line(bold(name) + " is listening at " + accent(url)).blank();
    text.line("Put this in a2a-ledger.toml:");
    text.block("  ", format!("[agents.{name}]\nurl = \"{url}\"")).blank();
    text.line("Then, in another terminal:").block("  ", accent(cx.command_line(&["send", "trip", name, request])));
    text.blank().line("Ctrl-C stops it. It keeps its tasks in memory only.");
    cx.emit(&Output::new(&json!({"agent": name, "url": url}), text))?;

    cx.interrupted().await;
    Ok(Output::none())
}
