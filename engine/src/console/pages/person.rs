//! One person: which agent was told what about them, and when.

use std::collections::{BTreeMap, BTreeSet};

use axum::{Extension, body::Body};
use log::{Page, Reader};
use maud::{Markup, html};
use projections::{
    ConversationState, Delivery, Lookup, Part, Timestamp,
    finder::Mask,
    told::{AgentTold, Told, ToldTurn},
};

use super::{plain, stream_of};
use crate::{
    audit::{
        AuditError,
        story::{Quote, words},
    },
    check,
    console::{
        api::files,
        problem::Handled,
        visit::{Visit, read_form},
    },
    report::{self, status_tone, text},
};

/// A longer message is cut here. Its turn has all of it.
const MOST_CHARS: usize = 280;

/// The person's report with their own values in it, as a download. It is recorded in each conversation first.
pub(super) async fn revealed_report(Extension(visit): Extension<Visit>, body: Body) -> Handled {
    let form = read_form(body, visit.body_limit).await?;
    let subject = form.require("subject")?.to_owned();
    check::subject(&subject)?;
    let record = visit.read(move |_, reader| Ok(reader.personal_record([subject], true)?)).await?;
    if record.conversations.is_empty() {
        return Err(AuditError::NoMatch.into());
    }
    for conversation in &record.conversations {
        visit.reveal(&conversation.told.conversation, form.get("reason")?).await?;
    }
    visit.read(move |_, _| Ok(files::download_of("report.html", report::personal_html(&record).into_bytes()))).await
}

/// What one agent was told, over all the conversations on the page.
#[derive(Default)]
struct Summary {
    times: Vec<Timestamp>,
    /// Masked already.
    facts: BTreeSet<String>,
}

/// `page` has some of the `total` conversations about `subject`.
pub(super) fn draw(visit: &Visit, reader: &Reader, subject: &str, page: &Page, total: &str) -> Handled<Markup> {
    let mut agents = BTreeMap::<String, Summary>::new();
    let mut sections = Vec::new();
    let mut is_masked = false;
    for state in &page.conversations {
        let mask = visit.mask(state);
        let told = Told::of(state);
        for (agent, told) in told.agents.iter().filter(|(_, told)| !told.turns.is_empty()) {
            let summary = agents.entry(mask.mask_text(agent)).or_default();
            summary.times.extend(told.turns.iter().map(|turn| turn.sent_at));
            summary.facts.extend(told.facts.iter().map(|fact| mask.mask_text(&fact.name)));
        }
        is_masked |= !mask.is_empty();
        sections.push(conversation(&visit.link_to(stream_of(reader, &state.id)?), state, &told, &mask));
    }
    let is_partial = page.next.is_some() || visit.query.text("page").is_some();
    Ok(html! {
        p.eyebrow.tools { "Person" }
        header.title { h1 { (plain(subject)) } p.details { (total) } }
        div.choices {
            a.button download="report.html" href=(visit.link_with("/api/v1/report", &[], [("subject", Some(subject.to_owned()))])) { "Download their report" }
            @if visit.caller.may_operate() && (is_masked || is_partial) {
                form.reveal method="post" action=(visit.href("/personal-report")) {
                    input type="hidden" name="subject" value=(subject);
                    input id="report-reason" name="reason" aria-label="Why their values are revealed" placeholder="Why, for the record" autocomplete="off";
                    button { "Download with their values revealed" }
                }
            }
        }
        h2 { "Who was told, or may have been" @if is_partial { ", in the conversations on this page" } }
        @if agents.is_empty() { p.details { "Nothing was sent to any agent." } }
        @else {
            ol.card.rows { @for (agent, Summary { times, facts }) in &agents { li {
                div { strong { (plain(agent)) } p { @if facts.is_empty() { "No recorded fact" } @else { (plain(words::list(facts))) } } }
                p.details {
                    (words::count(times.len(), "message"))
                    @if let Some(last) = times.iter().max() { ", the last at " (last.readable()) }
                }
            } } }
        }
        @for section in sections { (section) }
    })
}

fn conversation(link: &str, state: &ConversationState, told: &Told, mask: &Mask) -> Markup {
    let sent = told.agents.iter().flat_map(|(agent, told)| told.turns.iter().map(move |turn| (agent, told, turn)));
    let mut sent = Vec::from_iter(sent);
    sent.sort_by_key(|(_, _, turn)| turn.turn);
    html! {
        section {
            h2 { a.name href=(link) { (text(&state.id, mask)) } " " span.pill.(status_tone(state.status)) { (state.status) } }
            ol.card.rows.told {
                @for (agent, told, turn) in &sent { (message(link, agent, told, turn, mask)) }
                @if let Some(hosted) = state.hosted() {
                    @for received in hosted.tasks.iter().flat_map(|task| task.received()) {
                        li { p { "Received by " strong { (text(&hosted.agent, mask)) } } div { (excerpt(&received.parts, mask)) } }
                    }
                } @else if sent.is_empty() {
                    li.details { "Nothing was sent in it." }
                }
            }
        }
    }
}

fn message(link: &str, agent: &str, told: &AgentTold, sent: &ToldTurn, mask: &Mask) -> Markup {
    html! {
        li {
            div {
                p { a.name href={ (link) "#turn-" (sent.turn) } { "Turn " (sent.turn) } " to " strong { (text(agent, mask)) } }
                p.details { (sent.sent_at.readable()) }
                @if sent.delivery == Delivery::Confirmed { span.pill.result { "told" } } @else { span.pill.doubt { "possibly told" } }
            }
            div {
                (excerpt(&sent.parts, mask))
                @for fact in told.facts.iter().filter(|fact| fact.turn == sent.turn) {
                    p {
                        @if fact.partial { "part of " } strong { (text(&fact.name, mask)) } ": "
                        code { (plain(cut(&Quote::value(&fact.value, mask).text))) }
                    }
                }
                @for passed in told.artifacts.iter().filter(|passed| passed.turn == sent.turn) {
                    p { "A result from " strong { (text(&passed.from.agent, mask)) } }
                }
            }
        }
    }
}

fn excerpt(parts: &[Part], mask: &Mask) -> Markup {
    html! { p.quote { (plain(cut(&Quote::message(parts, mask).text))) } }
}

/// On one line. The text must be masked already, since a value that is cut in two could no longer be found.
fn cut(masked: &str) -> String {
    let mut chars = masked.chars().map(|it| if it == '\n' { ' ' } else { it });
    let start = String::from_iter(chars.by_ref().take(MOST_CHARS));
    if chars.next().is_some() { start + "…" } else { start }
}
