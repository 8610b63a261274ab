//! The sequence. It is HTML rather than SVG, so that text of any length and script wraps and can be searched.
//!
//! A wide screen draws it in lanes. A phone and paper list it, and each message names its two parties.

use std::cmp::Ordering;

use maud::{Markup, html};

use super::{Report, anchor, quotes::quote, tone};
use crate::audit::story::{Entry, EntryKind, Flow};

/// With more agents than this, or a longer name, the agents share one lane and each message names its own.
const MOST_LANES: usize = 4;
const LONGEST_NAME: usize = 24;

#[derive(Clone, Copy, PartialEq)]
enum Party<'a> {
    User,
    Engine,
    Agent(&'a str),
}

impl<'a> Party<'a> {
    /// Who it came from, and whom it went to.
    fn of(entry: &'a Entry) -> [Self; 2] {
        match &entry.flow {
            Flow::FromCaller => [Self::User, Self::Engine],
            Flow::ToCaller => [Self::Engine, Self::User],
            Flow::Engine => [Self::Engine, Self::Engine],
            Flow::ToAgent(agent) => [Self::Engine, Self::Agent(agent)],
            Flow::FromAgent(agent) => [Self::Agent(agent), Self::Engine],
        }
    }

    fn name(self) -> &'a str {
        match self {
            Self::User => "User",
            Self::Engine => "Engine",
            Self::Agent(name) => name,
        }
    }

    fn draw(self, report: &Report) -> Markup {
        html! { @if let Self::Agent(name) = self { span.agent { (report.text(name)) } } @else { span { (self.name()) } } }
    }
}

/// From left to right.
struct Lanes<'a> {
    parties: Vec<Party<'a>>,
    /// Whether the last lane stands for every agent.
    shared: bool,
}

impl<'a> Lanes<'a> {
    fn of(entries: &'a [Entry]) -> Self {
        let mut parties = vec![Party::User, Party::Engine];
        for party in entries.iter().flat_map(Party::of) {
            if parties.contains(&party) {
                continue;
            }
            if parties.len() == 2 + MOST_LANES || party.name().chars().count() > LONGEST_NAME {
                return Self { parties: vec![Party::User, Party::Engine, Party::Agent("Agents")], shared: true };
            }
            parties.push(party);
        }
        Self { parties, shared: false }
    }

    fn number(&self, party: Party<'_>) -> usize {
        self.parties.iter().position(|known| *known == party).unwrap_or(self.parties.len() - 1)
    }
}

pub(super) fn draw(report: &Report) -> Markup {
    let entries = &report.story.entries;
    let lanes = Lanes::of(entries);
    html! {
        div.sequence.shared[lanes.shared] style={ "--lanes:" (lanes.parties.len()) } {
            div.lanes aria-hidden="true" {
                @for (lane, party) in lanes.parties.iter().enumerate() { p style={ "--at:" (lane) } { (party.draw(report)) } }
            }
            ol { @for (index, entry) in entries.iter().enumerate() { (row(report, index, entry, &lanes)) } }
        }
    }
}

fn row(report: &Report, index: usize, entry: &Entry, lanes: &Lanes<'_>) -> Markup {
    let [sender, receiver] = Party::of(entry);
    let from = lanes.number(sender);
    let to = lanes.number(receiver);
    let shape = match (entry.kind, from.cmp(&to)) {
        (EntryKind::Crash, _) => "band",
        (_, Ordering::Less) => "arrow right",
        (_, Ordering::Greater) => "arrow left",
        (_, Ordering::Equal) => "note",
    };
    let id = anchor(index, entry);
    let record = report.link(format_args!("?at={}", entry.seq));
    let hint = record.is_some().then_some("Show the conversation as it was after this record");
    let turn = entry.turn.filter(|_| entry.kind == EntryKind::Turn);
    let bytes = turn.and_then(|turn| report.link(format_args!("/turns/{turn}")));
    html! {
        li id=(id) class=(tone(entry.kind)) {
            p.stamp {
                time datetime=(entry.time) { span { (entry.time.date()) } " " span { (entry.time.time_of_day()) } }
                " " a href=(record.unwrap_or_else(|| format!("#{id}"))) title=[hint] { "#" (entry.seq) }
            }
            p.parties { (sender.draw(report)) @if sender != receiver { span { " → " } (receiver.draw(report)) } }
            div.track {
                div class=(shape) style={ "--at:" (from.min(to)) ";--span:" (from.abs_diff(to)) } {
                    p.headline { (report.text(&entry.headline)) }
                    @if !entry.details.is_empty() { p.details { (report.details(entry)) } }
                    @for quoted in &entry.quotes { (quote(quoted, &report.mask)) }
                    @if let Some(bytes) = bytes { p.details.on-screen { a href=(bytes) { "Bytes sent and received" } } }
                }
            }
        }
    }
}
