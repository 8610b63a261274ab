//! `/metrics`, in Prometheus's text format.

use std::sync::Arc;

use axum::{Extension, extract::State, response::IntoResponse};
use http::header;
use log::InboxFilter;

use super::{Console, problem::Handled, visit::Visit};

/// How many items are read to see whether they can be. One that cannot is never settled, so it ends up among the oldest.
const OLDEST_READ: usize = 50;

/// The gauges are read from the log, so they hold across restarts.
pub(super) async fn scrape(State(console): State<Arc<Console>>, Extension(visit): Extension<Visit>) -> Handled {
    let gauges = visit.read(|visit, reader| {
        let inbox = reader.waiting(&InboxFilter::default().limit(OLDEST_READ))?;
        let oldest = inbox.oldest.map_or(0.0, |since| visit.now().since(since).as_secs_f64());
        let mut gauges = vec![
            ("a2a_ledger_inbox_items", inbox.total as f64),
            ("a2a_ledger_inbox_oldest_seconds", oldest),
            ("a2a_ledger_inbox_unreadable", inbox.unreadable.len() as f64),
        ];
        if !visit.caller.is_confined() {
            gauges.push(("a2a_ledger_log_position", reader.head()? as f64));
        }
        Ok(gauges)
    });
    let mut text: String =
        gauges.await?.iter().map(|(name, value)| format!("# TYPE {name} gauge\n{name} {value}\n")).collect();
    // The recorder's measurements are of all tenants together.
    if !visit.caller.is_confined() {
        text += &(console.metrics)();
    }
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response())
}
