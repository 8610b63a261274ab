//! Showing sensitive values on a page.
//!
//! A form puts the reveal on record, and then leads to an address that names that record. The record is the permission:
//! it serves only the operator whose name it has, for a short time. So the page can be reloaded, on any replica, and
//! its address is of no use to anyone else.

use std::time::Duration;

use axum::{
    Extension,
    body::Body,
    extract::Path,
    response::{IntoResponse, Redirect},
};
use maud::{Markup, html};
use projections::{ConversationState, Event, FactName, Lookup, Record, Timestamp, finder::Mask};

use super::{id_of, plain, state_at};
use crate::{
    audit::story::Visible,
    console::{
        Problem,
        problem::Handled,
        visit::{self, Visit, read_form},
    },
    error::Error,
    report::Links,
};

const LASTS: Duration = Duration::from_secs(10 * 60);

pub(super) async fn reveal(Extension(visit): Extension<Visit>, Path(stream): Path<String>, body: Body) -> Handled {
    let form = read_form(body, visit.body_limit).await?;
    let fact = form.text("fact").map(FactName::from);
    let turn = form.get::<u32>("turn")?;
    let (stream, state) = visit.read(move |_, reader| state_at(reader, &stream)).await?;
    if fact.as_ref().is_some_and(|fact| state.sensitive_facts().all(|(name, _)| name != fact)) {
        return Err(Problem::new(404, "unknown_fact", "the conversation has no such sensitive fact"));
    }
    visit.reveal_one_or_all(&state.id, fact.clone(), form.get("reason")?).await?;
    let found = visit.read(move |visit, reader| {
        let records = visit::records(reader, &state.id)?;
        let mut own = records.iter().rev().filter_map(|record| Reveal::made_by(visit, record));
        Ok(own.find(|reveal| reveal.fact == fact).ok_or(Error::UnknownConversation)?.seq)
    });
    let seq = found.await?;
    let page = turn.map(|turn| format!("/turns/{turn}")).unwrap_or_default();
    Ok(Redirect::to(&format!("{}{page}?reveal={seq}", visit.link_to(stream))).into_response())
}

/// Opening the form's address, as a restored tab does, reveals nothing.
pub(super) async fn back(Extension(visit): Extension<Visit>, Path(stream): Path<String>) -> Handled<Redirect> {
    let (stream, _) = visit.read(move |_, reader| id_of(reader, &stream)).await?;
    Ok(Redirect::to(&visit.link_to(stream)))
}

struct Reveal {
    seq: u64,
    time: Timestamp,
    /// None stands for all.
    fact: Option<FactName>,
}

impl Reveal {
    fn made_by(visit: &Visit, record: &Record) -> Option<Self> {
        let (actor, fact) = record.events.iter().find_map(|event| match event {
            Event::Revealed { actor } => Some((actor, None)),
            Event::FactRevealed { actor, fact } => Some((actor, Some(fact.clone()))),
            _ => None,
        })?;
        (*actor == visit.caller.name && visit.caller.may_operate()).then_some(Self {
            seq: record.seq,
            time: record.time,
            fact,
        })
    }

    /// A value that was recorded after the reveal stays masked.
    fn mask(&self, visit: &Visit, state: &ConversationState) -> Mask {
        let facts = state.sensitive_facts().filter(|(name, _)| self.fact.as_ref().is_none_or(|fact| fact == *name));
        let known = facts.flat_map(|(_, fact)| &fact.versions).filter(|version| version.recorded_at <= self.time);
        // The subjects' other conversations add to the mask, and only a reveal of everything lifts their part.
        let before = if self.fact.is_some() { visit.mask(state) } else { Mask::of(state) };
        before.except(&Vec::from_iter(known.map(|version| &version.value)))
    }
}

/// What one request may see of one conversation.
pub(super) struct Sight<'a> {
    visit: &'a Visit,
    reveal: Option<Reveal>,
    pub links: Links,
    pub mask: Mask,
}

impl<'a> Sight<'a> {
    /// `state` and `records` are the present ones, so a value that was marked sensitive later is masked in the past too.
    pub fn new(visit: &'a Visit, stream: u64, state: &ConversationState, records: &[Record]) -> Handled<Self> {
        let named = visit.query.get::<u64>("reveal")?.and_then(|seq| records.iter().find(|record| record.seq == seq));
        let reveal = named.and_then(|record| Reveal::made_by(visit, record));
        let reveal = reveal.filter(|reveal| visit.now().since(reveal.time) < LASTS);
        let mask = reveal.as_ref().map_or_else(|| visit.mask(state), |reveal| reveal.mask(visit, state));
        let links = Links { page: visit.link_to(stream), reveal: reveal.as_ref().map(|reveal| reveal.seq) };
        Ok(Self { visit, reveal, links, mask })
    }

    /// Says what is shown. `path` is the page's own, below the conversation's.
    pub fn banner(&self, path: &str) -> Markup {
        html! {
            @if let Some(reveal) = &self.reveal {
                p.banner.notice.doubt role="status" {
                    strong {
                        @if let Some(fact) = &reveal.fact { "The value of " (plain(fact)) " is" } @else { "Sensitive values are" }
                        " shown, and that is on record under your name. "
                    }
                    "This lasts until " (&(reveal.time + LASTS).time_of_day()[..5]) " UTC. "
                    a href={ (self.links.page) (path) } { "Mask them again" }
                }
            } @else if self.visit.query.text("reveal").is_some() {
                p.banner.notice role="status" { "Sensitive values are masked: that reveal has run out, or is someone else's." }
            }
        }
    }

    /// It leads back to the page of `turn`, or else to the conversation's.
    pub fn form(&self, state: &ConversationState, turn: Option<u32>) -> Markup {
        let names = state.sensitive_facts().map(|(name, _)| name);
        let names = Vec::from_iter(names.filter(|name| self.mask.mask_text(name) == name.as_str()));
        html! {
            @if self.visit.caller.may_operate() && !self.mask.is_empty() {
                form.reveal method="post" action={ (self.links.page) "/reveal" } {
                    input type="hidden" name="turn" value=[turn];
                    select id="reveal-fact" name="fact" aria-label="Which values" {
                        option value="" { "All values" }
                        @for name in names { option value=(name) { "Only " (Visible(name)) } }
                    }
                    input id="reveal-reason" name="reason" aria-label="Why you need to see them" placeholder="Why, for the record" autocomplete="off";
                    button id="reveal" { "Reveal sensitive values" }
                }
            }
        }
    }
}
