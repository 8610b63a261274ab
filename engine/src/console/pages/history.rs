//! Stepping through a conversation's past, and taking any state of it away as a report.

use axum::{
    Extension,
    extract::Path,
    response::{Html, IntoResponse},
};
use http::header;
use maud::{Markup, html};
use projections::{ConversationState, Record};

use super::id_of;
use crate::{
    audit::story::words,
    console::{
        problem::Handled,
        visit::{self, Visit},
    },
    report::{self, Links},
};

/// The report as a file. It is always masked, since a link must not put a reveal on record.
pub(super) async fn download(Extension(visit): Extension<Visit>, Path(stream): Path<String>) -> Handled {
    let made = visit.read(move |visit, reader| {
        let (stream, id) = id_of(reader, &stream)?;
        let records = visit::records(reader, &id)?;
        let at = visit.query.get("at")?;
        let report = visit::report(&records, at, visit.mask(&ConversationState::fold(&records)?))?;
        let at = at.map(|at| format!("-at-{at}")).unwrap_or_default();
        let disposition = format!("attachment; filename=\"conversation-{stream}{at}.html\"");
        let headers =
            [(header::CONTENT_SECURITY_POLICY, report::CONTENT_POLICY), (header::CONTENT_DISPOSITION, &disposition)];
        Ok((headers, Html(report.to_html())).into_response())
    });
    made.await
}

/// The slider, which stands at record `at`, and the offer of a report on that state.
pub(super) fn steps(links: &Links, records: &[Record], at: usize) -> Markup {
    let here = &links.page;
    let all = records.len();
    let query = |record: usize| if record == all { String::new() } else { format!("?at={record}") };
    let to = |record: usize| links.to(query(record));
    // The script words the label from these while the slider is dragged.
    let times = words::list(records.iter().map(|record| record.time.as_millis()));
    let time = records.iter().take(at).next_back().map(|record| record.time.readable()).unwrap_or_default();
    let label = format!("{} after record {at} of {all}, at {time}", if at < all { "As it was" } else { "Now," });
    html! {
        form.steps.card.past[at < all] action=(here) {
            a.button id="earlier" href=[(at > 1).then(|| to(at - 1))] { "← Earlier" }
            input id="at" type="range" name="at" min="1" max=(all) value=(at) data-times=(times)
                aria-label="The record to show it after" aria-valuetext=(label);
            @if let Some(reveal) = links.reveal { input type="hidden" name="reveal" value=(reveal); }
            noscript { button { "Go" } }
            a.button id="later" href=[(at < all).then(|| to(at + 1))] { "Later →" }
            p { span id="at-label" { (label) } @if at < all { " " a href=(to(all)) { "Back to now" } } }
        }
        p.offers.on-screen {
            a.button id="download" href={ (here) "/report" (query(at)) } { "Download the report" }
            button id="print" type="button" { "Print" }
        }
    }
}
