//! What can be read, and with which parameters.

use log::{Filter, Reader};
use projections::{
    Conversation, Lookup, Record, Status, Timestamp,
    finder::Mask,
    told::Told,
    view::{Brief, FullView, IdMatch, Waiting},
};
use serde::Serialize;
use serde_json::{Value, json};

use super::openapi::Field;
use crate::{
    audit::Inquiry,
    console::{
        Problem,
        problem::Answer,
        visit::{self, Fields, Visit},
    },
};

const PAGE: usize = 50;
const LONGEST_PAGE: usize = 1000;

pub(super) struct Read {
    pub path: &'static str,
    pub summary: &'static str,
    pub parameters: &'static [Field],
    /// The name of its document's schema.
    pub gives: &'static str,
    /// It is given the conversation's id, if the path has one.
    read: fn(&Visit, &Reader, &str) -> Answer<Value>,
}

const LIMIT: Field = ("limit", "integer", "The most to list: 50 by default, and at most 1000");
const NEXT: Field = ("page", "integer", "The `next` of the page before");
const SINCE: Field = ("since", "time", "Only conversations active at or after this time");
const REVEAL: Field = ("reveal", "boolean", "Show sensitive values. For operators, and recorded with the actor");
const WHY: Field = ("reason", "string", "Why they are revealed, for the record");

pub(super) const ALL: &[Read] = &[
    Read {
        path: "conversations",
        summary: "List conversations, newest first",
        parameters: &[
            ("status", "string", "open, done, abandoned, escalated or expired; several with commas"),
            ("agent", "string", "Only those that have a thread with this agent"),
            SINCE,
            ("until", "time", "Only those opened at or before this time"),
            LIMIT,
            NEXT,
        ],
        gives: "Listing",
        read: list,
    },
    Read {
        path: "conversations/{id}",
        summary: "Show a conversation, with its facts",
        parameters: &[("at", "integer", "As it was after this record"), REVEAL, WHY],
        gives: "Conversation",
        read: show,
    },
    Read {
        path: "conversations/{id}/log",
        summary: "A conversation's records",
        parameters: &[
            ("after", "integer", "Start after this record: the `next` of the page before"),
            ("wire", "boolean", "Also give the bytes sent and received"),
            LIMIT,
            REVEAL,
            WHY,
        ],
        gives: "Log",
        read: log,
    },
    Read {
        path: "conversations/{id}/told",
        summary: "What each agent was, or may have been, told",
        parameters: &[REVEAL, WHY],
        gives: "Told",
        read: told,
    },
    Read {
        path: "inbox",
        summary: "What waits for a person, oldest first",
        parameters: &[LIMIT, NEXT],
        gives: "Inbox",
        read: inbox,
    },
    Read {
        path: "find",
        summary: "The conversations behind an id",
        parameters: &[("id", "string!", "A conversation, trace, context, task or message id")],
        gives: "Listing",
        read: find,
    },
    Read {
        path: "who-knows",
        summary: "The agents that know a fact, or anything about a person",
        parameters: &[("fact", "string", "The fact's name"), ("subject", "string", "The person")],
        gives: "WhoKnows",
        read: who_knows,
    },
    Read {
        path: "stats",
        summary: "How conversations end, and their turns, doubts and tokens",
        parameters: &[SINCE],
        gives: "Stats",
        read: figures,
    },
];

pub(super) async fn answer(read: &'static Read, visit: Visit, id: String) -> Answer<Value> {
    visit.query.allow_only(&Vec::from_iter(read.parameters.iter().map(|(name, ..)| *name)))?;
    if visit.query.get("reveal")? == Some(true) {
        // A link on another site is followed with the cookie, and would put a false reveal on record.
        if visit.signed_in.is_some() {
            return Err(Problem::new(403, "cross_site", "revealing through the API needs a token, not the cookie"));
        }
        visit.reveal(&id, visit.query.get("reason")?).await?;
    }
    visit.read(move |visit, reader| (read.read)(visit, reader, &id)).await
}

/// A conversation's records, its state, and what to mask in them. [`answer`] has recorded any reveal.
fn history(visit: &Visit, reader: &Reader, id: &str) -> Answer<(Vec<Record>, Conversation, Mask)> {
    let records = visit::records(reader, id)?;
    let state = Conversation::fold(&records)?;
    let mask = if visit.query.get("reveal")? == Some(true) { Mask::default() } else { visit.mask(&state) };
    Ok((records, state, mask))
}

pub(super) fn shown(view: &impl Serialize, mask: &Mask) -> Value {
    let mut document = json!(view);
    mask.mask_view(&mut document);
    document
}

fn limit(query: &Fields) -> Answer<usize> {
    Ok(query.get("limit")?.unwrap_or(PAGE).clamp(1, LONGEST_PAGE))
}

pub(in crate::console) fn filter(query: &Fields) -> Answer<Filter> {
    let mut filter = Filter::default().limit(limit(query)?);
    for status in query.all("status").flat_map(|list| list.split(',')) {
        let unknown = |error| Problem::invalid(format!("`status` cannot be read: {error}"));
        filter = filter.status(serde_json::from_value::<Status>(status.trim().to_lowercase().into()).map_err(unknown)?);
    }
    filter = query.text("agent").into_iter().fold(filter, Filter::agent);
    filter = query.get("since")?.into_iter().fold(filter, Filter::since);
    filter = query.get("until")?.into_iter().fold(filter, Filter::until);
    Ok(query.get("page")?.into_iter().fold(filter, Filter::page))
}

fn list(visit: &Visit, reader: &Reader, _: &str) -> Answer<Value> {
    let page = reader.list(&filter(&visit.query)?)?;
    let briefs = page.conversations.iter().map(|state| shown(&Brief::from(state), &visit.mask(state)));
    Ok(json!({"conversations": briefs.collect::<Vec<_>>(), "next": page.next, "unreadable": page.unreadable}))
}

fn show(visit: &Visit, reader: &Reader, id: &str) -> Answer<Value> {
    let (records, _, mask) = history(visit, reader, id)?;
    let records = visit::until(&records, visit.query.get("at")?)?;
    Ok(shown(&FullView::of(&Conversation::fold(records)?, records.len()), &mask))
}

fn log(visit: &Visit, reader: &Reader, id: &str) -> Answer<Value> {
    let (records, state, mask) = history(visit, reader, id)?;
    let (mask, wire) = (mask.across(&records), visit.query.get("wire")?.unwrap_or(false));
    let rest = records.get(visit.query.get::<usize>("after")?.unwrap_or(0)..).unwrap_or_default();
    let (page, more) = rest.split_at(limit(&visit.query)?.min(rest.len()));
    let next = page.last().filter(|_| !more.is_empty()).map(|last| last.seq);
    let page: Vec<_> = page.iter().map(|it| record(it, wire, &mask)).collect();
    Ok(json!({"conversation": mask.mask_text(&state.id), "records": page, "next": next}))
}

pub(super) fn record(record: &Record, wire: bool, mask: &Mask) -> Value {
    let mut record = record.clone();
    record.wire.retain(|_| wire);
    shown(&record, mask)
}

fn told(visit: &Visit, reader: &Reader, id: &str) -> Answer<Value> {
    let (_, state, mask) = history(visit, reader, id)?;
    Ok(shown(&Told::of(&state), &mask))
}

fn inbox(visit: &Visit, reader: &Reader, _: &str) -> Answer<Value> {
    let inbox = reader.inbox()?;
    let all = Waiting::across(&inbox.conversations);
    let (page, next) = inbox_page(&all, &visit.query)?;
    let items: Vec<_> = page.iter().map(|(waiting, state)| inbox_item(visit, waiting, state)).collect();
    Ok(json!({"total": all.len(), "inbox": items, "next": next, "unreadable": inbox.unreadable}))
}

type Items<'a> = &'a [(Waiting, &'a Conversation)];

/// Pages part at a time rather than at a count, so settling the items of one page skips none of the next. Items of
/// the same millisecond stay together, even beyond the limit.
pub(in crate::console) fn inbox_page<'a>(all: Items<'a>, query: &Fields) -> Answer<(Items<'a>, Option<u64>)> {
    let from = Timestamp::from_millis(query.get("page")?.unwrap_or(0));
    let rest = &all[all.partition_point(|(waiting, _)| waiting.since < from)..];
    let last = rest.get(limit(query)? - 1).map(|(waiting, _)| waiting.since);
    let (page, more) = rest.split_at(rest.partition_point(|(it, _)| last.is_none_or(|last| it.since <= last)));
    Ok((page, more.first().map(|(waiting, _)| waiting.since.as_millis())))
}

pub(super) fn inbox_item(visit: &Visit, waiting: &Waiting, state: &Conversation) -> Value {
    let mut item = shown(waiting, &visit.mask(state));
    item["question_id"] = json!(waiting.question.as_ref().and_then(|_| state.turn(waiting.turn)?.question));
    item["actions"] = json!(waiting.remedies);
    item
}

fn find(visit: &Visit, reader: &Reader, _: &str) -> Answer<Value> {
    let id = visit.query.require("id")?;
    let page = reader.find(id)?;
    let found = page.conversations.iter().map(|state| {
        let mut brief = json!(Brief::from(state));
        brief["match"] = json!(IdMatch::of(state, id));
        shown(&brief, &visit.mask(state))
    });
    Ok(json!({"conversations": found.collect::<Vec<_>>(), "unreadable": page.unreadable}))
}

fn who_knows(visit: &Visit, reader: &Reader, _: &str) -> Answer<Value> {
    let (fact, subject) = (visit.query.text("fact"), visit.query.text("subject"));
    fact.or(subject).ok_or_else(|| Problem::invalid("give `fact`, `subject` or both"))?;
    let inquiry = subject.into_iter().fold(fact.into_iter().fold(Inquiry::default(), Inquiry::fact), Inquiry::subject);
    Ok(json!(reader.who_knows(&inquiry)?))
}

fn figures(visit: &Visit, reader: &Reader, _: &str) -> Answer<Value> {
    let (mut stats, unreadable) = reader.stats(visit.query.get("since")?)?;
    // The one piece of content among the figures.
    if let Some(doubt) = &mut stats.oldest_doubt
        && let Some(state) = reader.conversation(&doubt.conversation)?
    {
        doubt.conversation = visit.mask(&state).mask_text(&doubt.conversation);
    }
    let mut document = json!(stats);
    document["unreadable"] = json!(unreadable);
    Ok(document)
}
