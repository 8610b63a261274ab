//! One person's record as a page for that person, who knows nothing of turns or tasks.

use base64::{Engine, engine::general_purpose::STANDARD};
use maud::{Markup, html};
use projections::{
    Delivery, Part,
    finder::Mask,
    told::{AgentTold, ToldTurn},
};
use serde_json::json;

use super::{page, quotes::draw_quote, text};
use crate::audit::{
    PersonalConversation, PersonalRecord,
    story::{Quote, Visible, words},
};

/// One person's record as a self-contained page, masked as the record says. The files that were sent can be saved from it.
pub fn personal_html(record: &PersonalRecord) -> String {
    let mask = &record.mask;
    let subjects = words::list(&record.subjects);
    let agents = record.agents();
    let content = html! {
        p.eyebrow { "What was passed on about" }
        h1 { (text(&subjects, &Mask::default())) }
        p {
            "We hold " (words::count(record.conversations.len(), "conversation")) " about you. "
            "An agent is an outside service that we ask to do something. "
            @if agents.is_empty() { "Nothing was sent to any agent." } @else { "The messages below went to:" }
        }
        @if !agents.is_empty() { ul.recipients { @for agent in &agents { li { (text(agent, mask)) } } } }
        @if !mask.is_empty() {
            p.details { "[masked] stands for a sensitive value, or for something that identifies another person." }
        }
        @if !record.unreadable.is_empty() {
            p.banner.failure {
                "This is not the whole record: " (words::count(record.unreadable.len(), "conversation")) " could not be read."
            }
        }
        @for it in &record.conversations { (conversation(it, mask)) }
        footer { "Times are in UTC. Conversations that were erased are not listed." }
    };
    page(&subjects, content)
}

fn conversation(conversation: &PersonalConversation, mask: &Mask) -> Markup {
    let is_shared = conversation.other_subjects > 0;
    let agents = &conversation.told.agents;
    let mut messages =
        Vec::from_iter(agents.iter().flat_map(|(agent, told)| told.turns.iter().map(move |sent| (agent, told, sent))));
    messages.sort_by_key(|(.., sent)| (sent.sent_at, sent.turn));
    html! {
        section.personal {
            h2 { "Conversation " (text(&conversation.told.conversation, mask)) }
            p.details { "Opened " (conversation.opened_at.readable()) " · " (conversation.status) }
            @if is_shared {
                p.banner.doubt { "This conversation is also about someone else, so its files are named and not attached." }
            }
            @for (agent, told, sent) in messages { (message(agent, told, sent, is_shared, mask)) }
            @for (agent, told) in agents {
                @for given in &told.gave {
                    p { (text(agent, mask)) " itself gave us " (fact(&given.name, &given.value, mask)) }
                }
            }
            @for (agent, messages) in &conversation.hosted {
                @for received in messages {
                    div.card { p { "Received by " strong { (text(agent, mask)) } } (parts(&received.parts, is_shared, mask)) }
                }
            }
        }
    }
}

fn message(agent: &str, told: &AgentTold, sent: &ToldTurn, is_shared: bool, mask: &Mask) -> Markup {
    let endpoints = words::list(sent.earlier_endpoints.iter().chain(&sent.endpoint));
    html! {
        div.card {
            p {
                "To " strong { (text(agent, mask)) } " "
                @if sent.delivery == Delivery::Confirmed { span.pill.result { "received" } }
                @else { span.pill.doubt { "may have been received" } }
            }
            p.details { "Sent " (sent.sent_at.readable()) @if !endpoints.is_empty() { " to " (text(endpoints, mask)) } }
            (parts(&sent.parts, is_shared, mask))
            @for beside in Quote::extras(&sent.extras, mask) { (quote(&beside, mask)) }
            @for it in told.facts.iter().filter(|it| it.turn == sent.turn) {
                p { @if it.partial { "It holds part of " } @else { "It holds " } (fact(&it.name, &it.value, mask)) }
            }
            @for passed in told.artifacts.iter().filter(|it| it.turn == sent.turn) {
                p { "It passes on a result from " strong { (text(&passed.from.agent, mask)) } "." }
            }
        }
    }
}

fn fact(name: &str, value: &serde_json::Value, mask: &Mask) -> Markup {
    html! { strong { (text(name, mask)) } ": " code { (text(Quote::value(value, mask).text.replace('\n', " "), mask)) } }
}

fn parts(parts: &[Part], is_shared: bool, mask: &Mask) -> Markup {
    html! {
        (quote(&Quote::message(parts, mask), mask))
        @if !is_shared { @for part in parts { @if let Some(bytes) = part.to_bytes() { (file(part, &bytes, mask)) } } }
    }
}

/// A browser only saves this type, and never runs or shows it.
fn file(part: &Part, bytes: &[u8], mask: &Mask) -> Markup {
    let name = Visible(&mask.mask_text(part.filename().unwrap_or("file"))).to_string();
    let whole = json!(Part::bytes(bytes));
    let mut masked = whole.clone();
    mask.mask_json(&mut masked);
    html! {
        p.on-screen {
            @if masked == whole {
                a download=(name) href={ "data:application/octet-stream;base64," (STANDARD.encode(bytes)) } { "Save " bdi { (name) } }
            } @else {
                bdi { (name) } " is not attached, since it holds something that is masked."
            }
        }
    }
}

fn quote(quote: &Quote, mask: &Mask) -> Markup {
    draw_quote(quote, true, mask)
}
