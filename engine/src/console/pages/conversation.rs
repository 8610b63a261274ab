//! One conversation, live or as it was after any record, in the report's drawing.

use axum::{Extension, body::Body, extract::Path};
use log::Reader;
use maud::{Markup, html};
use projections::{ConversationState, Lookup, finder::Mask, view::Waiting};

use super::{RedrawOn, Tab, act::PageForm, frame, history::steps, id_of, inbox::ItemCard};
use crate::console::{
    problem::Handled,
    visit::{self, Visit, read_form},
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
    let report = visit::report(&records, at, mask.clone())?.linked_to(visit.link_to(stream));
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
        (steps(visit, stream, &records, shown.len()))
        @if is_present {
            ol.inbox {
                @for waiting in &Waiting::all(&state) { (ItemCard { visit, form: &form, waiting, state: &state, stream, mask: &mask }.draw()) }
            }
        }
        (report.figures())
        @if !is_present { (report.escalations()) }
        @if is_present && visit.caller.may_operate() { (tools(visit, &form, stream, &state, !mask.is_empty())) }
        (report.sections())
        footer.on-screen { "Times are in UTC. " kbd { "[" } " " kbd { "]" } " step through time." }
    };
    // A revealed page is not drawn again, since each drawing would be another reveal.
    let live = (at.is_none() && !revealed).then_some(RedrawOn { after, of: Some(stream) });
    Ok(frame(visit, Tab::Conversations, &format!("Conversation #{stream}"), live, content))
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
