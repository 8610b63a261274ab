//! Which routes a caller who is confined to a label may use. Every other is closed to them.
//!
//! Their [`Visit`](super::visit::Visit) has a [confined](crate::Ledger::confined) ledger and reader. Add a route here
//! once it shows and changes nothing but through those two, and add it to the test that walks all routes.

use axum::extract::{FromRequestParts, RawPathParams};
use http::request::Parts;
use log::LogError;

use super::problem::Handled;

const OPEN: &[&str] = &[
    // These open or get their conversation by the confined ledger.
    "/api/v1/open",
    "/api/v1/fact",
    "/api/v1/note",
    "/api/v1/send",
    "/api/v1/wait",
    "/api/v1/resolve",
    "/api/v1/approve",
    "/api/v1/deny",
    "/api/v1/extend",
    "/api/v1/cancel",
    "/api/v1/end",
    "/api/v1/hold",
    "/api/v1/remote",
    "/api/v1/withdraw-erasure",
    "/api/v1/conversations/{id}/progress",
    "/act",
    "/conversations/{stream}/reveal",
    "/personal-report",
    // The confined ledger narrows what these act on.
    "/api/v1/recover",
    "/api/v1/erase",
    // These read only by the confined reader.
    "/api/v1/conversations",
    "/api/v1/conversations/{id}",
    "/api/v1/conversations/{id}/log",
    "/api/v1/conversations/{id}/told",
    "/api/v1/conversations/{id}/file",
    "/api/v1/conversations/{id}/report",
    "/api/v1/told",
    "/api/v1/report",
    "/api/v1/export",
    "/api/v1/inbox",
    "/api/v1/find",
    "/api/v1/who-knows",
    "/api/v1/stats",
    "/api/v1/receipts",
    "/api/v1/events",
    "/",
    "/conversations",
    "/conversations/{stream}/report",
    "/conversations/{stream}",
    "/conversations/{stream}/turns/{turn}",
    "/conversations/{stream}/turns/{turn}/bytes/{number}",
    "/conversations/{stream}/turns/{turn}/files/{number}",
    "/settled",
    "/search",
    "/stats",
    "/changes",
    // It leaves out what is measured of the whole process.
    "/metrics",
    // It shows nothing of the ledger.
    "/api/v1/openapi.json",
];

pub(super) async fn require_open_route(head: &mut Parts) -> Handled<()> {
    // A parameter must be one that the router captured, or `{id}` here would also open a later route with a fixed name.
    let captured = RawPathParams::from_request_parts(head, &()).await.ok();
    let captured = Vec::from_iter(captured.iter().flatten().map(|(name, _)| format!("{{{name}}}")));
    let asked = Vec::from_iter(head.uri.path().split('/'));
    let is_asked = |route: &&str| {
        let fits = |(ours, theirs): (&str, &&str)| {
            if ours.starts_with('{') { captured.iter().any(|name| name == ours) } else { ours == *theirs }
        };
        route.split('/').count() == asked.len() && route.split('/').zip(&asked).all(fits)
    };
    if OPEN.iter().any(is_asked) { Ok(()) } else { Err(LogError::Confined.into()) }
}
