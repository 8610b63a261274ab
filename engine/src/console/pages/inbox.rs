//! What waits for a person, a page at a time.

mod card;

use log::{Inbox, Reader};
use maud::{Markup, html};
use projections::view::Waiting;

pub(super) use self::card::{ItemCard, outgoing};
use super::{
    RedrawOn, Tab,
    act::{Button, PageForm},
    frame, left_out, stream_of,
};
use crate::{
    audit::story::words,
    console::{api::reads::InboxQuery, problem::Handled, visit::Visit},
};

const FILTERS: &[&str] = &["agent", "reason", "label"];
/// All that says which part of the inbox is shown. `before` has where each page between the first and this one starts.
pub(super) const VIEW: &[&str] = &["agent", "reason", "label", "limit", "page", "before"];

pub(super) fn page(visit: &Visit, reader: &Reader) -> Handled {
    // Taken first, so that nothing committed while the page is drawn can be missed.
    let live = RedrawOn { after: reader.head()?, of: None };
    let inbox = reader.waiting(&visit.query.parse_as::<InboxQuery>()?.into_filter()?)?;
    let form = PageForm::new(visit, None);
    let items = inbox.items.iter().map(|(waiting, state)| {
        let stream = stream_of(reader, &state.id)?;
        Ok(ItemCard { visit, form: &form, waiting, state, stream, mask: &visit.mask(state) }.draw())
    });
    let items = items.collect::<Handled<Vec<_>>>()?;
    let is_filtered = FILTERS.iter().any(|name| visit.query.text(name).is_some());
    let content = html! {
        header.title {
            h1 { "Inbox" }
            p.details {
                (words::count(inbox.total, "item")) @if is_filtered { " with these filters" }
                @if let Some(oldest) = inbox.oldest { " · the oldest has waited " (visit.age(oldest)) }
            }
        }
        (filters(visit, &inbox, is_filtered))
        (left_out(&inbox.unreadable))
        @if visit.caller.may_operate() { (several(&form, &inbox)) }
        ol.inbox { @for item in &items { (item) } }
        @if items.is_empty() && inbox.unreadable.is_empty() {
            div.card.empty.result {
                p.headline {
                    @if inbox.total > 0 { "Nothing is left on this page." }
                    @else if is_filtered { "Nothing that waits passes these filters." }
                    @else { "Nothing waits for a person." }
                }
                p.details { "New items appear here by themselves." }
            }
        }
        (pager(visit, inbox.next))
        @if !items.is_empty() {
            footer.keys { kbd { "j" } " " kbd { "k" } " move · " kbd { "x" } " select · " kbd { "Ctrl" } " " kbd { "Enter" } " send an answer · " kbd { "/" } " search" }
        }
    };
    let title = if inbox.total == 0 { "Inbox".to_owned() } else { format!("({}) Inbox", inbox.total) };
    Ok(frame(visit, Tab::Inbox, &title, Some(live), content))
}

fn filters(visit: &Visit, inbox: &Inbox, is_filtered: bool) -> Markup {
    let reason = visit.query.text("reason").and_then(|reason| Waiting::reason_named(reason).ok());
    let mut agents = Vec::from_iter(inbox.items.iter().map(|(waiting, _)| waiting.agent.clone()));
    // Which agents there are is not a confined caller's to know.
    if !visit.caller.is_confined() {
        agents.extend(visit.ledger.agents());
    }
    agents.sort();
    agents.dedup();
    let mut labels = visit.query.all("label");
    html! {
        form.sifting action=(visit.href("/")) {
            input id="filter-agent" name="agent" value=[visit.query.text("agent")] list="agents" autocomplete="off" aria-label="Agent" placeholder="Any agent";
            datalist id="agents" { @for agent in &agents { option value=(agent) {} } }
            select id="filter-reason" name="reason" aria-label="Reason" {
                option value="" { "Any reason" }
                @for name in Waiting::reasons() { option value=(name) selected[reason == Some(name)] { (words::state(name)) } }
            }
            input id="filter-label" name="label" value=[labels.next()] pattern=".+=.*" title="KEY=VALUE" autocomplete="off" aria-label="Label" placeholder="Label, as key=value";
            @for label in labels { input name="label" value=(label) aria-label="Another label"; }
            button { "Filter" }
            @if is_filtered { a.button href=(visit.href("/")) { "Show all" } }
        }
    }
}

/// Its buttons only lead to a review. The script leaves those that apply to the items selected.
fn several(form: &PageForm, inbox: &Inbox) -> Markup {
    let applies = |button: &Button| inbox.items.iter().any(|(waiting, state)| button.applies(state, waiting.turn));
    html! {
        form.several.card id="several" method="post" action=(form.action) {
            input type="hidden" name="review" value="1";
            label.pick.scripted { input id="all" type="checkbox"; span id="chosen" { "Select this page" } }
            button.quiet id="tidy" type="button" hidden { "Clear settled" }
            button.quiet id="matching" name="all" value="1" hidden[inbox.total < 2] { "All " (inbox.total) " that match…" }
            div.choices {
                @for button in Button::FOR_SEVERAL.into_iter().filter(applies) {
                    button.danger[matches!(button, Button::End(_))] id={ "several-" (button.value()) } name="action" value=(button.value()) {
                        (button.label()) span {} "…"
                    }
                }
            }
        }
    }
}

/// The inbox can be read only forwards, so each link carries the way back.
fn pager(visit: &Visit, next: Option<u64>) -> Markup {
    let mut trail = Vec::from_iter(visit.query.text("before").into_iter().flat_map(|before| before.split('.')));
    trail.extend(visit.query.text("page"));
    let link = |trail: &[&str]| {
        let page = trail.last().map(ToString::to_string);
        let before = trail.split_last().map(|(_, before)| before.join(".")).filter(|before| !before.is_empty());
        visit.link_with("/", &[FILTERS, &["limit"]].concat(), [("page", page), ("before", before)])
    };
    let next = next.map(|next| link(&[&trail[..], &[next.to_string().as_str()]].concat()));
    let previous = trail.split_last().map(|(_, before)| link(before));
    html! {
        @if next.is_some() || previous.is_some() {
            nav.pager aria-label="Pages" {
                a.button href=[previous] { "← Older" }
                a.button href=[next] { "Newer →" }
                @if trail.len() > 1 { a.button href=(link(&[])) { "Oldest" } }
            }
        }
    }
}
