//! What `serve` does on SIGHUP.

use std::{convert::Infallible, io};

use a2a_ledger::{Ledger, audit::AgentChange};
use futures::{Stream, StreamExt};
use serde_json::json;

use crate::{
    config::Config,
    context::Context,
    error::Result,
    output::{Output, Text, warn, words},
    writing,
};

/// Listens from now on, so that a hangup no longer ends the process.
#[cfg(unix)]
pub fn hangups() -> io::Result<impl Stream<Item = ()> + Unpin> {
    let mut signals = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())?;
    Ok(futures::stream::poll_fn(move |waker| signals.poll_recv(waker)))
}

#[cfg(not(unix))]
pub fn hangups() -> io::Result<impl Stream<Item = ()> + Unpin> {
    Ok(futures::stream::empty())
}

/// Reloads at each hangup. `started` is the configuration that the ledger was opened with.
pub async fn run(
    mut hangups: impl Stream<Item = ()> + Unpin,
    ledger: &Ledger,
    started: &Config,
    cx: &Context,
) -> Infallible {
    while hangups.next().await.is_some() {
        let output = match reload(ledger, started, cx).await {
            Ok((changes, fixed)) => {
                let json = json!({"reloaded": true, "changes": changes, "needs_restart": fixed});
                cx.printer.note(&describe(&changes, &fixed));
                Output::json(&json)
            }
            Err(error) => {
                cx.printer.warn("the configuration was not reloaded, and the old one still holds.");
                cx.printer.note(&error.to_text());
                let mut json = error.to_json();
                json["reloaded"] = false.into();
                Output::json(&json)
            }
        };
        // Whoever read the first line may have gone, which is no reason to stop serving.
        let _ = cx.printer.emit(&output);
    }
    std::future::pending().await
}

async fn reload(ledger: &Ledger, started: &Config, cx: &Context) -> Result<(Vec<AgentChange>, Vec<String>)> {
    let config = cx.config_again()?;
    config.agents.keys().try_for_each(|agent| config.require(agent))?;
    let fixed = started.needing_restart(&config);
    let changes = ledger.set_agents(config.agents).by(writing::user()).reason("the configuration was reloaded").await?;
    Ok((changes, fixed))
}

fn describe(changes: &[AgentChange], fixed: &[String]) -> Text {
    let mut text = Text::new();
    text.line(if changes.is_empty() {
        "Reloaded the configuration. No agent changed."
    } else {
        "Reloaded the configuration."
    });
    text.lines(changes.iter().map(|it| format!("  {} was {}: {}", it.agent, it.change, it.url)));
    if !fixed.is_empty() {
        text.line(warn(format!("These changes need a restart: {}.", words::list(fixed))));
    }
    text
}
