//! One conversation, live or as it was after any record, in the report's drawing.

use axum::{Extension, body::Body, extract::Path};
use log::Reader;
use maud::{Markup, html};
use projections::{ConversationState, Lookup, Record, finder::Mask, view::Waiting};

use super::{RedrawOn, Tab, act::PageForm, frame, id_of, inbox::ItemCard};
use crate::{
    audit::story::words,
    console::{
        problem::Handled,
        visit::{self, Visit, read_form},
    },
    report::Report,
};

pub(super) async fn page(Extension(visit): Extension<Visit>, Path(stream): Path<String>) -> Handled {
    visit.read(move |visit, reader| draw(visit, reader, &stream, false)).await
}

pub(super) async fn reveal(Extension(visit): Extension<Visit>, Path(stream): Path<String>, body: Body) -> Handled {
    let form = read_form(body, visit.body_limit).await?;
    let (stream, id) = visit.read(move |_, reader| id_of(reader, &stream)).await?;
    visit.reveal(&id, form.get("reason")?).await?;
    visit.read(move |visit, reader| draw(visit, reader, &stream.to_string(), true)).await
}

fn draw(visit: &Visit, reader: &Reader, stream: &str, revealed: bool) -> Handled {
    let after = reader.head()?;
    let (stream, id) = id_of(reader, stream)?;
    let records = visit::records(reader, &id)?;
    let state = ConversationState::fold(&records)?;
    let at = visit.query.get("at")?;
    let shown = visit::until(&records, at)?;
    // A value marked sensitive later is masked in the past too.
    let mask = if revealed { Mask::default() } else { visit.mask(&state) };
    let report = Report::with_mask(shown, mask.clone().across(&records))?;
    let form = PageForm::new(visit, Some(stream));
    let is_present = shown.len() == records.len();
    let content = html! {
        @if revealed {
            p.banner.notice.doubt role="status" {
                strong { "Sensitive values are shown, and that is on record under your name. " }
                a href=(visit.link_to(stream)) { "Mask them again" }
            }
        }
        (report.heading())
        (steps(visit, stream, shown, records.len()))
        @if is_present {
            ol.inbox {
                @for waiting in &Waiting::all(&state) { (ItemCard { visit, form: &form, waiting, state: &state, stream, mask: &mask }.draw()) }
            }
        }
        (report.figures())
        @if !is_present { (report.escalations()) }
        @if is_present && visit.caller.may_operate() { (tools(visit, &form, stream, &state, !mask.is_empty())) }
        (report.sections())
        footer { "Times are in UTC. " kbd { "[" } " " kbd { "]" } " step through time." }
    };
    // A revealed page is not drawn again, since each drawing would be another reveal.
    let live = (at.is_none() && !revealed).then_some(RedrawOn { after, of: Some(stream) });
    Ok(frame(visit, Tab::Conversations, &format!("Conversation #{stream}"), live, content))
}

fn steps(visit: &Visit, stream: u64, shown: &[Record], all: usize) -> Markup {
    let here = visit.link_to(stream);
    let at = shown.len();
    let to = |record: usize| if record == all { here.clone() } else { format!("{here}?at={record}") };
    html! {
        form.steps.card.past[at < all] action=(here) {
            a.button id="earlier" href=[(at > 1).then(|| to(at - 1))] { "← Earlier" }
            input id="at" type="range" name="at" min="1" max=(all) value=(at) aria-label="The record to show it after";
            noscript { button { "Go" } }
            a.button id="later" href=[(at < all).then(|| to(at + 1))] { "Later →" }
            p {
                @if let Some(last) = shown.last().filter(|_| at < all) {
                    strong { "As it was" } " after record " (at) " of " (all) ", at " (last.time.time_of_day()) ". "
                    a href=(here) { "Back to now" }
                } @else {
                    strong { "Now" } ", after " (words::count(all, "record"))
                }
            }
        }
    }
}

fn tools(visit: &Visit, form: &PageForm, stream: u64, state: &ConversationState, is_masked: bool) -> Markup {
    let target = html! { (form.fields()) input type="hidden" name="item" value=(stream); };
    html! {
        div.choices.tools {
            @if state.is_open() && state.hosted().is_none() {
                form method="post" action=(form.action) { (target) span.joined {
                    input id="more-turns" type="number" name="turns" min="1" aria-label="Turns to add" placeholder="Turns";
                    input id="more-hours" type="number" name="hours" min="1" aria-label="Hours to add" placeholder="Hours";
                    button id="extend" name="action" value="extend" { "Extend" }
                } }
            }
            @if state.is_open() {
                form method="post" action=(form.action) { (target) span.joined {
                    select id="end-as" name="action" aria-label="How it ends" {
                        @for how in ["done", "abandoned", "escalated"] { option value=(how) { "as " (how) } }
                    }
                    input id="end-reason" name="reason" aria-label="Why it ends" placeholder="Why" autocomplete="off";
                    button.danger id="end" data-confirm="End this conversation for good, and cancel its open tasks?" { "End" }
                } }
            }
            @if is_masked {
                form method="post" action={ (visit.link_to(stream)) "/reveal" } { span.joined {
                    input id="reveal-reason" name="reason" aria-label="Why you need to see them" placeholder="Why, for the record" autocomplete="off";
                    button id="reveal" { "Reveal sensitive values" }
                } }
            }
        }
    }
}
