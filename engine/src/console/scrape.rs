//! `/metrics`, in Prometheus's text format.

use std::sync::Arc;

use axum::{Extension, extract::State, response::IntoResponse};
use http::header;
use projections::view::Waiting;

use super::{Console, problem::Handled, visit::Visit};

/// The gauges are read from the log, so they hold across restarts.
pub(super) async fn scrape(State(console): State<Arc<Console>>, Extension(visit): Extension<Visit>) -> Handled {
    let gauges = visit.read(|visit, reader| {
        let inbox = reader.inbox()?;
        let waiting = Waiting::across(&inbox.conversations);
        let oldest = waiting.first().map_or(0.0, |(first, _)| visit.now().since(first.since).as_secs_f64());
        Ok([
            ("a2a_ledger_inbox_items", waiting.len() as f64),
            ("a2a_ledger_inbox_oldest_seconds", oldest),
            ("a2a_ledger_inbox_unreadable", inbox.unreadable.len() as f64),
            ("a2a_ledger_log_position", reader.head()? as f64),
        ])
    });
    let gauges = gauges.await?.map(|(name, value)| format!("# TYPE {name} gauge\n{name} {value}\n"));
    let text = gauges.concat() + &(console.metrics)();
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response())
}
