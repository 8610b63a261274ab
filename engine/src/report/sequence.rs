//! The sequence diagram. It is HTML rather than SVG, so that text of any length and script wraps and can be searched.

use maud::{Markup, html};
use projections::finder::Mask;

use super::{Report, text, tone};
use crate::audit::story::{Entry, EntryKind, Flow, Quote, Visible, words};

const CALLER: usize = 0;
const ENGINE: usize = 1;

/// A quote with more lines or bytes than these starts folded.
const MOST_LINES: usize = 14;
const MOST_BYTES: usize = 900;

pub(super) fn draw(report: &Report) -> Markup {
    let entries = &report.story.entries;
    let mut agents: Vec<&str> = Vec::new();
    let mut lane_of = |agent| {
        let known = agents.iter().position(|known| *known == agent);
        2 + known.unwrap_or_else(|| {
            agents.push(agent);
            agents.len() - 1
        })
    };
    let lanes = entries.iter().map(|entry| match &entry.flow {
        Flow::FromCaller => (CALLER, ENGINE),
        Flow::ToCaller => (ENGINE, CALLER),
        Flow::Engine => (ENGINE, ENGINE),
        Flow::ToAgent(agent) => (ENGINE, lane_of(agent.as_str())),
        Flow::FromAgent(agent) => (lane_of(agent.as_str()), ENGINE),
    });
    let lanes: Vec<_> = lanes.collect();
    html! {
        div.sequence style={ "--lanes:" (agents.len() + 2) } {
            div.lanes aria-hidden="true" {
                @for (lane, name) in ["User", "Engine"].iter().chain(&agents).enumerate() {
                    span.agent[lane > ENGINE] style={ "--at:" (lane) } { (report.text(name)) }
                }
            }
            ol {
                @for (index, (entry, lanes)) in entries.iter().zip(lanes).enumerate() {
                    @if index > 0 && entry.time.date() != entries[index - 1].time.date() {
                        li.day { (entry.time.date()) }
                    }
                    (row(report, index, entry, lanes))
                }
            }
        }
    }
}

fn row(report: &Report, index: usize, entry: &Entry, (from, to): (usize, usize)) -> Markup {
    let shape = match (entry.kind, from.cmp(&to)) {
        (EntryKind::Crash, _) => "band",
        (_, std::cmp::Ordering::Less) => "arrow right",
        (_, std::cmp::Ordering::Greater) => "arrow left",
        (_, std::cmp::Ordering::Equal) => "note",
    };
    html! {
        li id={ "e" (index) } class=(tone(entry.kind)) {
            time datetime=(entry.time) { (entry.time.time_of_day()) small { "#" (entry.seq) } }
            div.track {
                div class=(shape) style={ "--at:" (from.min(to)) ";--span:" (from.abs_diff(to)) } {
                    p.headline { (report.text(&entry.headline)) }
                    @if !entry.details.is_empty() { p.details { (report.details(entry)) } }
                    @for quoted in &entry.quotes { (quote(quoted, &report.mask)) }
                }
            }
        }
    }
}

pub(crate) fn quote(quote: &Quote, mask: &Mask) -> Markup {
    draw_quote(quote, false, mask)
}

/// `unfolded` shows even a long one at once, for a reader who must not miss any of it.
pub(crate) fn draw_quote(quote: &Quote, unfolded: bool, mask: &Mask) -> Markup {
    let lines: Vec<_> = quote.text.lines().map(|line| Visible(&line.replace('\t', "    ")).to_string()).collect();
    let is_data = quote.text.starts_with(['{', '[', '"']);
    let body = html! { pre.data[is_data] { (lines.join("\n")) } };
    let label = quote.label.as_ref().map(|label| text(label, mask));
    html! {
        @if lines.len() > MOST_LINES || quote.text.len() > MOST_BYTES {
            details.quote open[unfolded] {
                summary { @if let Some(label) = label { (label) ", " } (words::count(quote.text.chars().count(), "character")) }
                (body)
            }
        } @else {
            div.quote { @if let Some(label) = label { p.label { (label) } } (body) }
        }
    }
}
