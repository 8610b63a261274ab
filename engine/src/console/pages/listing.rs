//! Conversations in a table: all of them, or those behind an id.

use axum::response::{IntoResponse, Redirect};
use log::{Page, Reader};
use maud::{Markup, html};
use projections::{
    ConversationState,
    view::{Brief, IdMatch, Waiting},
};

use super::{RedrawOn, Tab, frame, left_out, plain, stream_of};
use crate::{
    audit::story::words,
    console::{api::reads::ListQuery, problem::Handled, visit::Visit},
    report::{status_tone, text},
};

const FILTERS: &[&str] = &["agent", "label", "subject", "had", "since", "until"];
const STATUSES: [&str; 5] = ["open", "done", "abandoned", "escalated", "expired"];

pub(super) fn page(visit: &Visit, reader: &Reader) -> Handled {
    let live = RedrawOn { after: reader.head()?, of: None };
    let page = reader.list(&visit.query.parse_as::<ListQuery>()?.into_filter())?;
    let status = visit.query.text("status");
    let link = |status: Option<&str>, page: Option<u64>| {
        let changed = [("status", status.map(str::to_owned)), ("page", page.map(|page| page.to_string()))];
        visit.link_with("/conversations", FILTERS, changed)
    };
    let content = html! {
        header.title {
            h1 { "Conversations" }
            nav.filters aria-label="Status" {
                @for it in [None].into_iter().chain(STATUSES.map(Some)) {
                    a href=(link(it, None)) aria-current=[(it == status).then_some("true")] { (it.unwrap_or("all")) }
                }
            }
        }
        (visit.filters("/conversations", FILTERS))
        (left_out(&page.unreadable))
        @if page.conversations.is_empty() { div.card.empty { p.headline { "There are none." } } }
        @else { (table(visit, reader, page.conversations.iter().map(|state| (state, None)))?) }
        @if let Some(next) = page.next { p.pager { a.button href=(link(status, Some(next))) { "Older →" } } }
    };
    Ok(frame(visit, Tab::Conversations, "Conversations", Some(live), content))
}

pub(super) fn search(visit: &Visit, reader: &Reader) -> Handled {
    let sought = visit.query.text("q").unwrap_or_default();
    let Page { conversations: found, mut unreadable, .. } = reader.find(sought)?;
    let Page { conversations: about, unreadable: more_unreadable, .. } = reader.by_subject(sought)?;
    unreadable.extend(more_unreadable);
    unreadable.sort_by_key(|one| one.stream);
    unreadable.dedup();
    let near = reader.near_matches(sought)?;
    if let ([only], [], [], []) = (&found[..], &about[..], &unreadable[..], &near[..]) {
        return Ok(Redirect::to(&visit.link_to(stream_of(reader, &only.id)?)).into_response());
    }
    let content = html! {
        header.title { h1 { "Search" } p.details { code { (plain(sought)) } } }
        (left_out(&unreadable))
        @if found.is_empty() && about.is_empty() && unreadable.is_empty() {
            div.card.empty {
                p.headline { "Nothing in the ledger has this id." }
                p.details { "Give the whole id of a conversation, trace, context, task or message, or a subject. An erased conversation cannot be found." }
            }
        }
        @if !found.is_empty() { (table(visit, reader, found.iter().map(|state| (state, Some(IdMatch::of(state, sought)))))?) }
        @if !about.is_empty() { h2 { "About this person" } (table(visit, reader, about.iter().map(|state| (state, None)))?) }
        @if !near.is_empty() {
            h2 { "Near matches" }
            p.details { "These subjects differ only in letter case, and may be other people." }
            ul { @for subject in &near {
                @let query: String = url::form_urlencoded::byte_serialize(subject.as_bytes()).collect();
                li { a href={ "?q=" (query) } { code { (plain(subject)) } } }
            } }
        }
    };
    Ok(frame(visit, Tab::Conversations, "Search", None, content))
}

fn table<'a>(
    visit: &Visit,
    reader: &Reader,
    rows: impl Iterator<Item = (&'a ConversationState, Option<IdMatch>)>,
) -> Handled<Markup> {
    Ok(html! {
        div.card.scrolls { table {
            thead { tr { @for name in ["Conversation", "Status", "Turns", "Agents", "Last activity", "Needs"] { th { (name) } } } }
            tbody {
                @for (state, found) in rows {
                    @let brief = Brief::from(state);
                    @let mask = visit.mask(state);
                    tr {
                        th scope="row" {
                            a.name href=(visit.link_to(stream_of(reader, &state.id)?)) { (text(&state.id, &mask)) }
                            @for (key, value) in &state.labels { " " span.pill.step { (text(format_args!("{key}={value}"), &mask)) } }
                            @if let Some(found) = &found { p.details { (text(found, &mask)) } }
                        }
                        td { span.pill.(status_tone(state.status)) { (state.status) } }
                        td { (brief.turns_used) }
                        td { (text(words::list(&brief.agents), &mask)) }
                        td { (visit.age(state.updated_at)) " ago" }
                        td {
                            @for waiting in Waiting::all(state) { span.pill.escalation { (words::state(waiting.reason)) } " " }
                            @if brief.waiting == 0 && state.is_busy() { span.details { "under way" } }
                        }
                    }
                }
            }
        } }
    })
}
