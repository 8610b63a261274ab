//! The pages. They are drawn on the server and work without their script, which only keeps them fresh and adds keys.
//!
//! Their addresses name a conversation by its internal id, since the caller's may be personal and addresses are logged.

mod act;
mod conversation;
mod exchanges;
mod files;
mod history;
mod inbox;
mod listing;
mod person;
mod reveal;
mod stats;
mod turn;

use std::{fmt::Display, sync::Arc, time::Duration};

use axum::{
    Extension, Router,
    response::{Html, IntoResponse, Response},
    routing::{get, post},
};
use http::{StatusCode, header};
use log::{Reader, Unreadable};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use projections::{ConversationState, Timestamp, finder::Mask};

use super::{Console, Problem, problem::Handled, visit::Visit};
use crate::{audit::story::Elapsed, error::Error, report};

const STYLE: &str = concat!(
    include_str!("console.css"),
    include_str!("inbox.css"),
    include_str!("looking.css"),
    include_str!("history.css")
);
const SCRIPT: &str = concat!(include_str!("console.js"), include_str!("inbox.js"), include_str!("history.js"));
/// It runs first and by itself, so that a token leaves the address whatever happens to the rest.
const SIGN_IN_SCRIPT: &str = include_str!("sign_in.js");
/// A page is drawn again this often even if nothing happens, since it shows ages.
const REDRAW_INTERVAL: Duration = Duration::from_secs(25);

pub(super) fn routes() -> Router<Arc<Console>> {
    let drawn = |draw: fn(&Visit, &Reader) -> Handled| {
        get(move |Extension(visit): Extension<Visit>| async move { visit.read(draw).await })
    };
    Router::new()
        .route("/", drawn(inbox::page))
        .route("/conversations", drawn(listing::page))
        .route("/conversations/{stream}/report", get(history::download))
        .route("/conversations/{stream}", get(conversation::page))
        .route("/conversations/{stream}/reveal", get(reveal::back).post(reveal::reveal))
        .route("/conversations/{stream}/turns/{turn}", get(turn::page))
        .route("/conversations/{stream}/turns/{turn}/bytes/{number}", get(turn::body))
        .route("/conversations/{stream}/turns/{turn}/files/{number}", get(files::download))
        .route("/personal-report", post(person::revealed_report))
        .route("/search", drawn(listing::search))
        .route("/stats", drawn(stats::page))
        .route("/act", post(act::act))
        .route("/settled", drawn(act::settled))
        .route("/changes", get(changes))
}

/// A nested router has its root at its base, with no slash.
pub(super) fn href(base: &str, path: &str) -> String {
    match path.strip_prefix('/').filter(|rest| !base.is_empty() && (rest.is_empty() || rest.starts_with('?'))) {
        Some(query) => format!("{base}{query}"),
        None => format!("{base}{path}"),
    }
}

impl Visit {
    fn href(&self, path: impl Display) -> String {
        href(&self.base, &path.to_string())
    }

    fn link_to(&self, stream: u64) -> String {
        self.href(format_args!("/conversations/{stream}"))
    }

    /// A link that keeps these filters of the present page, and has other fields besides.
    fn link_with<const N: usize>(&self, path: &str, filters: &[&str], fields: [(&str, Option<String>); N]) -> String {
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(filters.iter().flat_map(|name| self.query.all(name).map(move |value| (name, value))));
        query.extend_pairs(fields.into_iter().filter_map(|(name, value)| Some((name, value?))));
        self.href(format!("{path}?{}", query.finish()).trim_end_matches('?'))
    }

    /// Says which of these filters are in force, so that a short list is not taken for the whole.
    fn filters(&self, path: &str, filters: &[&str]) -> Markup {
        let given = filters.iter().flat_map(|name| self.query.all(name).map(move |value| format!("{name} {value}")));
        let given = Vec::from_iter(given);
        html! {
            @if !given.is_empty() { p.details { "Only with " (plain(given.join(", "))) ". " a href=(self.href(path)) { "Show all" } } }
        }
    }

    /// How long ago, with the moment itself on hover.
    fn age(&self, time: Timestamp) -> Markup {
        let seconds = self.now().since(time).as_secs().max(1);
        html! { time datetime=(time) title=(time.readable()) { (Elapsed(Duration::from_secs(seconds))) } }
    }
}

fn stream_of(reader: &Reader, id: &str) -> Handled<u64> {
    Ok(log::stream_of(reader, id)?.ok_or(Error::UnknownConversation)?)
}

fn id_of(reader: &Reader, stream: &str) -> Handled<(u64, String)> {
    let stream = stream.parse().map_err(|_| Error::UnknownConversation)?;
    let unknown = || Problem::from(Error::UnknownConversation).hint("It may have been erased.");
    Ok((stream, reader.id_of(stream)?.ok_or_else(unknown)?))
}

fn state_at(reader: &Reader, stream: &str) -> Handled<(u64, ConversationState)> {
    let (stream, _) = id_of(reader, stream)?;
    Ok((stream, log::state_of(reader, stream)?))
}

/// Escapes text from outside that needs no masking.
fn plain(text: impl Display) -> Markup {
    report::text(text, &Mask::default())
}

#[derive(Clone, Copy, PartialEq)]
enum Tab {
    Inbox,
    Conversations,
    Stats,
}

/// What makes a page draw itself again: any record after a position, or only one of this conversation.
struct RedrawOn {
    after: u64,
    of: Option<u64>,
}

fn frame(visit: &Visit, tab: Tab, title: &str, live: Option<RedrawOn>, content: Markup) -> Response {
    let tabs = [
        (Tab::Inbox, "/", "Inbox"),
        (Tab::Conversations, "/conversations", "Conversations"),
        (Tab::Stats, "/stats", "Statistics"),
    ];
    let changes = live.map(|RedrawOn { after, of }| {
        visit.href(format_args!("/changes?after={after}&of={}", of.map(|of| of.to_string()).unwrap_or_default()))
    });
    let body = html! {
        a.skip href="#content" { "Skip to the content" }
        nav.top aria-label="Console" data-base=(visit.base) { div {
            strong.brand { "a2a-ledger" }
            @for (it, path, name) in tabs { a href=(visit.href(path)) aria-current=[(it == tab).then_some("page")] { (name) } }
            form role="search" action=(visit.href("/search")) {
                input id="search" type="search" name="q" value=[visit.query.text("q")] required autocomplete="off"
                    aria-label="Search by any id, or for a person" placeholder="Any id, or a person   /";
            }
            span.who { (plain(&visit.caller.name)) @for label in &visit.caller.labels { " " span.pill.step { (plain(label)) } } @if !visit.caller.may_operate() { " " span.pill.step { "read-only" } } }
            @if visit.signed_in.is_some() { form method="post" action=(visit.href("/sign-out")) { button.quiet { "Sign out" } } }
        } }
        main id="content" tabindex="-1" {
            p.banner.failure id="offline" role="alert" hidden { strong { "This page may be out of date. " } "The service does not answer." }
            div id="live" data-changes=[changes] data-settled=(visit.href("/settled")) { (content) }
        }
    };
    document(StatusCode::OK, title, body)
}

fn document(status: StatusCode, title: &str, body: Markup) -> Response {
    let nonce = nonce();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · a2a-ledger" }
                link rel="icon" href="data:,";
                style { (PreEscaped(report::STYLE)) (PreEscaped(STYLE)) }
            }
            body { (body) @for code in [SIGN_IN_SCRIPT, SCRIPT] { script type="module" nonce=(nonce) { (PreEscaped(code)) } } }
        }
    };
    let policy = format!(
        "default-src 'none'; style-src 'unsafe-inline'; script-src 'nonce-{nonce}'; img-src data:; \
         connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    );
    (status, [(header::CONTENT_SECURITY_POLICY, policy)], Html(page.into_string())).into_response()
}

fn nonce() -> String {
    format!("{:032x}", rand::random::<u128>())
}

fn explain(problem: &Problem) -> Markup {
    html! { span.sentence { (plain(&problem.message)) } ". " @if let Some(hint) = &problem.hint { span.details { (hint) } } }
}

/// Says which conversations a page leaves out.
fn left_out(unreadable: &[Unreadable]) -> Markup {
    html! {
        @for Unreadable { stream, error, .. } in unreadable {
            p.banner.failure role="alert" {
                strong { "Conversation #" (stream) " cannot be read, and is left out. " } (explain(&error.clone().into()))
            }
        }
    }
}

pub(super) fn problem(base: &str, problem: &Problem) -> Response {
    let title = problem.code().canonical_reason().unwrap_or("Error");
    let body = html! { main.narrow data-base=(base) { div.card {
        p.eyebrow { "a2a-ledger" }
        h1 { (title) }
        p { (explain(problem)) }
        p { a.button href=(href(base, "/")) { "Go to the inbox" } }
    } } };
    document(problem.code(), title, body)
}

pub(super) fn sign_in(base: &str, next: &str, failure: Option<&Problem>) -> Response {
    let body = html! { main.narrow data-base=(base) { form.card id="sign-in" method="post" action=(href(base, "/sign-in")) {
        p.eyebrow { "a2a-ledger" }
        h1 { "Sign in" }
        @if let Some(failure) = failure { p.banner.failure role="alert" { (explain(failure)) } }
        input type="hidden" name="next" value=(next);
        label for="token" { "Token" }
        input id="token" type="password" name="token" required autofocus autocomplete="current-password";
        button.primary { "Sign in" }
        p.details { "What you do here is recorded under your token's name." }
    } } };
    document(StatusCode::UNAUTHORIZED, "Sign in", body)
}

/// Answers once the page that asks is worth drawing again.
async fn changes(Extension(visit): Extension<Visit>) -> Handled<StatusCode> {
    let mut after = visit.query.get("after")?.unwrap_or(0);
    let of = visit.query.get::<u64>("of")?;
    let change = async {
        while visit.grown_beyond(after).await {
            if of.is_none() && !visit.caller.is_confined() {
                return Ok(StatusCode::NO_CONTENT);
            }
            let batch = visit.read(move |_, reader| Ok(reader.after(after, 256)?)).await?;
            let mut changed = batch.records.iter().map(|record| record.stream).chain(batch.erased.iter().copied());
            if changed.any(|stream| of.is_none_or(|of| of == stream)) {
                return Ok(StatusCode::NO_CONTENT);
            }
            after = batch.reached;
        }
        Err(Problem::from(Error::Stopped))
    };
    tokio::time::timeout(REDRAW_INTERVAL, change).await.unwrap_or(Ok(StatusCode::NO_CONTENT))
}
