//! Conversations in a table: all of them, or those behind an id.

use std::collections::BTreeSet;

use axum::response::{IntoResponse, Redirect};
use log::{Filter, Page, Reader};
use maud::{Markup, html};
use projections::{
    ConversationState,
    view::{Brief, IdMatch, Waiting},
};

use super::{RedrawOn, Tab, frame, left_out, person, plain, stream_of};
use crate::{
    audit::story::words,
    console::{Problem, api::reads::ListQuery, problem::Handled, visit::Visit},
    report::{status_tone, text},
};

const FILTERS: &[&str] = &["agent", "label", "subject", "had", "since", "until"];
const STATUSES: [&str; 5] = ["open", "done", "abandoned", "escalated", "expired"];
const TROUBLES: [&str; 5] = ["doubt", "resend", "anomaly", "escalation", "refusal"];
/// Counting stops here. A count within a period still reads a row for each conversation that it skips.
const MOST_COUNTED: usize = 10_000;
const CONVERSATIONS_PER_PERSON_PAGE: usize = 25;
const MOST_TURN_LINKS: usize = 20;

pub(super) fn page(visit: &Visit, reader: &Reader) -> Handled {
    let live = RedrawOn { after: reader.head()?, of: None };
    let status = visit.query.text("status");
    let filter = visit.query.parse_as::<ListQuery>()?.into_filter();
    let is_escalated = |statuses: &str| statuses.split(',').any(|it| it.trim().eq_ignore_ascii_case("escalated"));
    let (filter, only) = match visit.query.text("only") {
        None if visit.query.all("status").any(is_escalated) => {
            (filter.open_escalation(), Some("Those with an open escalation, and those that ended as escalated."))
        }
        None => (filter, None),
        Some("ended") => (filter, Some("Only those that ended in this way.")),
        Some("escalation") => (filter.open_escalation(), Some("Only those with an open escalation.")),
        Some("doubt") => (filter.in_doubt(), Some("Only those with a turn in doubt.")),
        Some(_) => return Err(Problem::invalid("`only` must be ended, escalation or doubt")),
    };
    let page = reader.list(&filter)?;
    let every_filter = [FILTERS, &["status", "only", "limit"]].concat();
    let turn_to =
        |page: Option<u64>| visit.link_with("/conversations", &every_filter, [("page", page.map(|it| it.to_string()))]);
    let content = html! {
        header.title {
            h1 { "Conversations" }
            nav.filters aria-label="Status" {
                @for it in [None].into_iter().chain(STATUSES.map(Some)) {
                    @let link = visit.link_with("/conversations", FILTERS, [("status", it.map(str::to_owned))]);
                    @let is_current = it == status && (it.is_some() || only.is_none());
                    a href=(link) aria-current=[is_current.then_some("true")] { (it.unwrap_or("all")) }
                }
            }
        }
        (narrowing(visit, &page, &total(reader, &filter)?))
        @if let Some(only) = only { p.details { (only) } }
        (visit.filters("/conversations", FILTERS))
        (left_out(&page.unreadable))
        @if page.conversations.is_empty() { div.card.empty { p.headline { "There are none." } } }
        @else { (table(visit, reader, page.conversations.iter().map(|state| (state, None)))?) }
        (pager(visit, &page, turn_to))
    };
    Ok(frame(visit, Tab::Conversations, "Conversations", Some(live), content))
}

fn total(reader: &Reader, filter: &Filter) -> Handled<String> {
    Ok(match reader.count(filter, MOST_COUNTED + 1)? {
        count @ ..=MOST_COUNTED => words::count(count, "conversation"),
        _ => format!("More than {MOST_COUNTED} conversations"),
    })
}

fn pager(visit: &Visit, page: &Page, turn_to: impl Fn(Option<u64>) -> String) -> Markup {
    html! {
        p.pager {
            @if visit.query.text("page").is_some() { a.button href=(turn_to(None)) { "← Newest" } }
            @if page.next.is_some() { a.button href=(turn_to(page.next)) { "Older →" } }
        }
    }
}

/// The filters as a form. It keeps those that it has no field for.
fn narrowing(visit: &Visit, page: &Page, total: &str) -> Markup {
    let query = &visit.query;
    // A confined caller is offered only the agents that they can already see.
    let configured = if visit.caller.is_confined() { Vec::new() } else { visit.ledger.agents() };
    let mut agents = BTreeSet::from_iter(configured.iter().map(ToString::to_string));
    for state in page.conversations.iter().filter(|_| visit.caller.is_confined()) {
        let mask = visit.mask(state);
        agents.extend(Brief::from(state).agents.iter().map(|agent| mask.mask_text(agent)));
    }
    let had = query.text("had");
    let troubles = TROUBLES.into_iter().chain(had.filter(|had| !TROUBLES.contains(had)));
    let kept = [("status", 0), ("only", 0), ("subject", 0), ("since", 0), ("until", 0), ("label", 1), ("had", 1)];
    html! {
        form.narrowing action=(visit.href("/conversations")) {
            label { "Agent" input id="only-agent" name="agent" list="agents" value=[query.text("agent")] placeholder="any" autocomplete="off"; }
            datalist id="agents" { @for agent in &agents { option value=(agent) {} } }
            label { "Label" input id="only-label" name="label" value=[query.text("label")] placeholder="key=value" autocomplete="off"; }
            label { "Ever had" select id="only-had" name="had" {
                option value="" { "no filter" }
                @for it in troubles { option selected[had == Some(it)] { (it) } }
            } }
            @for (name, shown) in kept { @for value in query.all(name).skip(shown) { input type="hidden" name=(name) value=(value); } }
            button { "Filter" }
            p.details id="total" { (total) }
        }
    }
}

pub(super) fn search(visit: &Visit, reader: &Reader) -> Handled {
    let sought = visit.query.text("q").unwrap_or_default();
    let Page { conversations: found, mut unreadable, .. } = reader.find(sought)?;
    let theirs = Filter::default().subject(sought).limit(CONVERSATIONS_PER_PERSON_PAGE);
    let about = reader.list(&visit.query.get("page")?.into_iter().fold(theirs.clone(), Filter::page))?;
    unreadable.extend(about.unreadable.iter().cloned());
    unreadable.sort_by_key(|one| one.stream);
    unreadable.dedup();
    let near = reader.near_matches(sought)?;
    if let ([only], [], [], []) = (&found[..], &about.conversations[..], &unreadable[..], &near[..]) {
        let turn = IdMatch::of(only, sought).turns.first().map(|turn| format!("#turn-{turn}"));
        let link = visit.link_to(stream_of(reader, &only.id)?) + &turn.unwrap_or_default();
        return Ok(Redirect::to(&link).into_response());
    }
    let is_person = !about.conversations.is_empty();
    let content = html! {
        @if !is_person || !found.is_empty() { header.title { h1 { "Search" } p.details.wraps { code { (plain(sought)) } } } }
        (left_out(&unreadable))
        @if found.is_empty() && !is_person && unreadable.is_empty() {
            div.card.empty {
                p.headline { "Nothing in the ledger has this id." }
                p.details { "Give the id of a conversation, trace, context, task or message, a task's short id, or a subject. An erased conversation cannot be found." }
            }
        }
        @if !found.is_empty() { (table(visit, reader, found.iter().map(|state| (state, Some(IdMatch::of(state, sought)))))?) }
        @if is_person {
            (person::draw(visit, reader, sought, &about, &total(reader, &theirs)?)?)
            (pager(visit, &about, |page| visit.link_with("/search", &["q"], [("page", page.map(|it| it.to_string()))])))
        }
        @if !near.is_empty() {
            h2 { "Near matches" }
            p.details { "These subjects differ only in letter case, and may be other people." }
            ul { @for subject in &near {
                li { a href=(visit.link_with("/search", &[], [("q", Some(subject.clone()))])) { code { (plain(subject)) } } }
            } }
        }
    };
    Ok(frame(visit, Tab::Conversations, if is_person { "Person" } else { "Search" }, None, content))
}

fn table<'a>(
    visit: &Visit,
    reader: &Reader,
    rows: impl Iterator<Item = (&'a ConversationState, Option<IdMatch>)>,
) -> Handled<Markup> {
    Ok(html! {
        div.card.scrolls { table.listed {
            thead { tr { @for name in ["Conversation", "Status", "Turns", "Agents", "Last activity", "Needs"] { th { (name) } } } }
            tbody {
                @for (state, found) in rows {
                    @let brief = Brief::from(state);
                    @let mask = visit.mask(state);
                    @let link = visit.link_to(stream_of(reader, &state.id)?);
                    tr {
                        th scope="row" {
                            a.name href=(link) { (text(&state.id, &mask)) }
                            @for (key, value) in &state.labels { " " span.pill.step { (text(format_args!("{key}={value}"), &mask)) } }
                            @if let Some(found) = &found { p.details {
                                (text(found, &mask))
                                @for turn in found.turns.iter().take(MOST_TURN_LINKS) { " · " a href={ (link) "#turn-" (turn) } { "go to turn " (turn) } }
                            } }
                        }
                        td { span.pill.(status_tone(state.status)) { (state.status) } }
                        td data-unit=(if brief.turns_used == 1 { " turn" } else { " turns" }) { (brief.turns_used) }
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
