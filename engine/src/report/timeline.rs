//! The timeline: a bar for each turn, with crashes, doubts and escalations marked.
//!
//! Only the bars scale with the page, so its labels are as large on a phone as anywhere, and paper can break it.

use std::collections::BTreeMap;

use maud::{Markup, html};
use projections::{Lookup, Turn, TurnNumber};

use super::{Report, tables::state_tone, tone};
use crate::audit::story::{Elapsed, Entry, EntryKind, Visible, words};

/// The room that a label on the axis needs on a phone, in percent of the axis.
const TICK: f64 = 20.0;

/// An entry, and how far along the axis it falls, in percent.
type Placed<'a> = (f64, &'a Entry);

pub(super) fn draw(report: &Report) -> Markup {
    let conversation = &report.story.conversation;
    // A later reveal is no part of how the conversation went.
    let entries = &report.story.entries;
    let entries = &entries[..entries.partition_point(|entry| entry.time <= conversation.updated_at)];
    let placed: Vec<Placed<'_>> = positions(entries).into_iter().zip(entries).collect();
    let mut by_turn: BTreeMap<TurnNumber, Vec<Placed<'_>>> = BTreeMap::new();
    let mut ticks: Vec<Placed<'_>> = Vec::new();
    for &(x, entry) in &placed {
        if let Some(turn) = entry.turn {
            by_turn.entry(turn).or_default().push((x, entry));
        }
        if x <= 100.0 - TICK && ticks.last().is_none_or(|(last, _)| x >= last + TICK) {
            ticks.push((x, entry));
        }
    }
    let names = conversation.turns().iter().map(|turn| report.mask.mask_text(&turn.agent).chars().count());
    html! {
        div.card {
            p.legend {
                span { i.sign.failure {} " failure or denial" } span { i.sign.doubt {} " doubt" }
                span { i.sign.recovery {} " recovery or approval" } span { i.sign.escalation {} " needs a person" }
                span { i.sign.crash {} " restart" } span { "Long waits are drawn short." }
            }
            div.timeline style={ "--letters:" (names.max().unwrap_or_default()) } {
                div.axis aria-hidden="true" {
                    @for (x, entry) in ticks { span style={ "left:" (x) "%" } { "+" (Elapsed(entry.time.since(conversation.opened_at))) } }
                    @for (x, _) in placed.iter().filter(|(_, entry)| entry.kind == EntryKind::Crash) { i.crash style={ "left:" (x) "%" } {} }
                }
                @for turn in conversation.turns() { (row(report, turn, &by_turn.remove(&turn.number).unwrap_or_default())) }
            }
        }
    }
}

pub(super) fn is_incident(entry: &Entry) -> bool {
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
    let length = offsets.last().map_or(1.0, |last| last.max(1.0));
    offsets.iter().map(|offset| (offset / length * 1000.0).round() / 10.0).collect()
}

fn row(report: &Report, turn: &Turn, own: &[Placed<'_>]) -> Markup {
    let start = own.first().map_or(0.0, |(x, _)| *x);
    let end = own.last().filter(|_| turn.is_settled()).map_or(100.0, |(x, _)| *x);
    html! {
        a class=(state_tone(turn.state())) href={ "#turn-" (turn.number) } {
            span.number { (turn.number) }
            span.name { (report.text(&turn.agent)) }
            span.plot {
                i.bar style={ "--from:" (start) "%;--to:" (end) "%" } {}
                @for (x, entry) in own.iter().filter(|(_, entry)| is_incident(entry)) {
                    i.sign.(tone(entry.kind)) style={ "left:" (x) "%" } title=(Visible(&entry.headline)) {}
                }
            }
            span.state { (words::state(turn.state())) }
        }
    }
}
