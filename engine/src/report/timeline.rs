//! The timeline: a bar for each turn, with crashes, doubts and escalations marked, and a list of those.

use maud::{Markup, html};
use projections::{Lookup, Turn};

use super::{Report, tables::state_tone, tone};
use crate::audit::story::{Elapsed, Entry, EntryKind, Visible, words};

const WIDTH: f64 = 1100.0;
const LEFT: f64 = 150.0;
const RIGHT: f64 = 110.0;
const TOP: f64 = 22.0;
const ROW: f64 = 28.0;
/// The least room between two labels on the axis.
const TICK: f64 = 110.0;
const LONGEST_NAME: usize = 16;

pub(super) fn draw(report: &Report) -> Markup {
    let entries = &report.story.entries;
    let turns = report.story.conversation.turns();
    let placed: Vec<(f64, &Entry)> = positions(entries).into_iter().zip(entries).collect();
    let bottom = TOP + ROW * turns.len() as f64;
    let mut free_from = 0.0;
    let ticks = placed.iter().filter(|(x, _)| {
        *x >= free_from && {
            free_from = x + TICK;
            true
        }
    });
    let opened = report.story.conversation.opened_at;
    let incidents: Vec<_> = entries.iter().enumerate().filter(|(_, entry)| is_incident(entry)).collect();
    html! {
        div.card {
            svg.timeline viewBox={ "0 0 " (WIDTH) " " (bottom + 26.0) } role="img" aria-label="The turns over time" {
                @for (x, entry) in ticks {
                    line.grid x1=(x) x2=(x) y1=(TOP) y2=(bottom + 4.0) {}
                    text.tick x=(x) y=(bottom + 19.0) { "+" (Elapsed(entry.time.since(opened))) }
                }
                @for (row, turn) in turns.iter().enumerate() { (bar(report, turn, TOP + ROW * (row as f64 + 0.5), &placed)) }
                @for (x, _) in placed.iter().filter(|(_, entry)| entry.kind == EntryKind::Crash) {
                    g.crash { line.mark x1=(x) x2=(x) y1=(TOP - 6.0) y2=(bottom) {} text.flag x=(x) y=(TOP - 11.0) { "restart" } }
                }
            }
            p.legend {
                span.failure { "■" } " failure " span.doubt { "●" } " doubt " span.recovery { "▲" } " recovery "
                span.escalation { "◆" } " escalation " span.aside { "Long waits are drawn short." }
            }
        }
        @if !incidents.is_empty() {
            ol.incidents {
                @for (index, entry) in incidents {
                    li class=(tone(entry.kind)) {
                        time datetime=(entry.time) { (entry.time.time_of_day()) }
                        p { a href={ "#e" (index) } { (report.text(&entry.headline)) } " " span.details { (report.details(entry)) } }
                    }
                }
            }
        }
    }
}

fn is_incident(entry: &Entry) -> bool {
    matches!(
        entry.kind,
        EntryKind::Failure | EntryKind::Doubt | EntryKind::Crash | EntryKind::Recovery | EntryKind::Escalation
    )
}

/// Where each entry falls. Gaps grow with the logarithm of time, or a night's wait would squeeze every turn to nothing.
fn positions(entries: &[Entry]) -> Vec<f64> {
    let gaps = entries.windows(2).map(|pair| 1.0 + (pair[1].time.since(pair[0].time).as_secs_f64() * 20.0).ln_1p());
    let sums = gaps.scan(0.0, |sum, gap| {
        *sum += gap;
        Some(*sum)
    });
    let offsets: Vec<f64> = std::iter::once(0.0).chain(sums).collect();
    let scale = (WIDTH - LEFT - RIGHT) / offsets.last().map_or(1.0, |last| last.max(1.0));
    offsets.iter().map(|offset| (LEFT + offset * scale).round()).collect()
}

fn bar(report: &Report, turn: &Turn, y: f64, placed: &[(f64, &Entry)]) -> Markup {
    let own: Vec<_> = placed.iter().filter(|(_, entry)| entry.turn == Some(turn.number)).collect();
    let start = own.first().map_or(LEFT, |(x, _)| *x);
    let end = own.last().filter(|_| turn.is_settled()).map_or(WIDTH - RIGHT, |(x, _)| *x);
    let agent = report.mask.mask_text(&turn.agent);
    let mut name: String = Visible(&agent).to_string().chars().take(LONGEST_NAME).collect();
    name.extend((agent.chars().count() > LONGEST_NAME).then_some('…'));
    html! {
        text.name x="0" y=(y) { tspan.number { (turn.number) } tspan x="30" { (name) } }
        g class=(state_tone(turn.state())) {
            rect.bar x=(start - 4.0) y=(y - 9.0) width=(end - start + 8.0) height="18" rx="5" {}
            text.state x=(end + 14.0) y=(y) { (words::state(turn.state())) }
        }
        @for (x, entry) in own.iter().filter(|(_, entry)| is_incident(entry)) {
            @let outline = match entry.kind {
                EntryKind::Failure => "m-5 -5h10v10h-10z",
                EntryKind::Recovery => "m0 -6l7 12h-14z",
                EntryKind::Escalation => "m0 -8l8 8l-8 8l-8 -8z",
                _ => "m-6 0a6 6 0 1 0 12 0a6 6 0 1 0 -12 0",
            };
            path.sign.(tone(entry.kind)) d={ "M" (x) " " (y) (outline) } { title { (Visible(&entry.headline)) } }
        }
    }
}
