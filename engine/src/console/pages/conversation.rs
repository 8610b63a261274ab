//! One conversation, live or as it was after any record, in the report's drawing.

use axum::{Extension, extract::Path};
use log::Reader;
use maud::{Markup, html};
use projections::{ConversationState, Lookup, finder::Mask, view::Waiting};

use super::{RedrawOn, Tab, act::PageForm, frame, history::steps, id_of, inbox::ItemCard, reveal::Sight};
use crate::{
    audit::story::words,
    console::{
        problem::Handled,
        visit::{self, Visit},
    },
    report::text,
};

pub(super) async fn page(Extension(visit): Extension<Visit>, Path(stream): Path<String>) -> Handled {
    visit.read(move |visit, reader| draw(visit, reader, &stream)).await
}

fn draw(visit: &Visit, reader: &Reader, stream: &str) -> Handled {
    let after = reader.head()?;
    let (stream, id) = id_of(reader, stream)?;
    let records = visit::records(reader, &id)?;
    let state = ConversationState::fold(&records)?;
    let at = visit.query.get("at")?;
    let shown = visit::until(&records, at)?;
    let sight = Sight::new(visit, stream, &state, &records)?;
    let mask = sight.mask.clone();
    let report = visit::report(&records, at, mask.clone())?.linked_to(sight.links.clone());
    let form = PageForm::new(visit, Some(stream));
    let is_present = shown.len() == records.len();
    let content = html! {
        (sight.banner(""))
        (report.heading())
        (subjects(visit, &state, &mask))
        (steps(&sight.links, &records, shown.len()))
        @if is_present {
            ol.inbox {
                @for waiting in &Waiting::all(&state) { (ItemCard { visit, form: &form, waiting, state: &state, stream, mask: &mask }.draw()) }
            }
        }
        (report.figures())
        @if !is_present { (report.escalations()) }
        @if is_present && visit.caller.may_operate() { (tools(&form, stream, &state, &mask, sight.form(&state, None))) }
        (report.sections())
        footer.on-screen { "Times are in UTC. " kbd { "[" } " " kbd { "]" } " step through time." }
    };
    let live = at.is_none().then_some(RedrawOn { after, of: Some(stream) });
    Ok(frame(visit, Tab::Conversations, &format!("Conversation #{stream}"), live, content))
}

fn tools(form: &PageForm, stream: u64, state: &ConversationState, mask: &Mask, reveal: Markup) -> Markup {
    let id = mask.mask_text(&state.id);
    let held = state.held_by_budget();
    let lets_go = (!held.is_empty())
        .then(|| format!("Extend {id}? More turns can let what it holds go: turn {}.", words::list(&held)));
    let target = html! { (form.fields()) input type="hidden" name="item" value=(stream); };
    html! {
        div.choices.tools {
            @if state.is_open() && state.hosted().is_none() {
                form method="post" action=(form.action) { (target) span.joined {
                    input id="more-turns" type="number" name="turns" min="1" aria-label="Turns to add" placeholder="Turns";
                    input id="more-hours" type="number" name="hours" min="1" aria-label="Hours to add" placeholder="Hours";
                    button id="extend" name="action" value="extend" data-confirm=[lets_go] { "Extend" }
                } }
            }
            @if state.is_open() {
                form method="post" action=(form.action) { (target) span.joined {
                    select id="end-as" name="action" aria-label="How it ends" {
                        @for how in ["done", "abandoned", "escalated"] { option value=(how) { "as " (how) } }
                    }
                    input id="end-reason" name="reason" aria-label="Why it ends" placeholder="Why" autocomplete="off";
                    button.danger id="end" data-confirm={ "End " (id) " for good, and cancel its open tasks?" } { "End" }
                } }
            }
            (reveal)
        }
    }
}

/// A subject that is masked has no link, whose address would give it away.
fn subjects(visit: &Visit, state: &ConversationState, mask: &Mask) -> Markup {
    // A reveal does not make a value fit for an address.
    let always = visit.mask(state);
    let link = |path: &str, field: &str, value: String| {
        let is_plain = always.mask_text(&value) == value;
        html! { a.name href=[is_plain.then(|| visit.link_with(path, &[], [(field, Some(value.clone()))]))] { (text(&value, mask)) } }
    };
    html! {
        @if !state.subjects.is_empty() || !state.labels.is_empty() {
            dl.about.subjects.wraps {
                @if !state.subjects.is_empty() {
                    div { dt { "About" } dd { @for subject in &state.subjects { (link("/search", "q", subject.clone())) } } }
                }
                @if !state.labels.is_empty() {
                    div { dt { "Labels" } dd { @for (key, value) in &state.labels { (link("/conversations", "label", format!("{key}={value}"))) } } }
                }
            }
        }
    }
}
