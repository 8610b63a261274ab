//! A `tracing` subscriber that turns the library's spans into OTLP's, and hands its events to the log.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    sync::Mutex,
};

use tracing::{
    Event, Metadata, Subscriber,
    field::{self, Visit},
    span::{Attributes, Id, Record},
};

use super::{
    encoding::{Field, Message, attributes},
    lock, log, now,
};

/// With this many waiting for a slow collector, further spans are dropped.
const MOST_WAITING: usize = 32_768;

#[derive(Default)]
pub struct Spans(Mutex<State>);

#[derive(Default)]
struct State {
    /// Whether spans are exported at all.
    wanted: bool,
    last_id: u64,
    open: HashMap<u64, Span>,
    closed: Vec<Span>,
}

#[derive(Default)]
struct Span {
    start: u64,
    end: Option<u64>,
    /// How many handles there are beside the first.
    clones: usize,
    fields: BTreeMap<&'static str, Field>,
}

impl Spans {
    pub fn set_wanted(&self, wanted: bool) {
        lock(&self.0).wanted = wanted;
    }

    pub fn are_wanted(&self) -> bool {
        lock(&self.0).wanted
    }

    /// The spans that have ended. At the `last` export that is all of them, since agents may have named any as a parent.
    pub fn take(&self, last: bool) -> Vec<Message> {
        let mut state = lock(&self.0);
        let mut spans = std::mem::take(&mut state.closed);
        if last {
            spans.extend(state.open.drain().map(|(_, span)| span));
        }
        drop(state);
        spans.into_iter().map(Span::encode).collect()
    }
}

impl Span {
    fn encode(mut self) -> Message {
        let mut text = |name| match self.fields.remove(name) {
            Some(Field::Text(text)) => text,
            _ => String::new(),
        };
        let (kind, failed) = (if text("otel.kind") == "client" { 3 } else { 1 }, text("otel.status_code") == "ERROR");
        Message::new()
            .with(1, "traceId", Field::Id(text("trace_id")))
            .with(2, "spanId", Field::Id(text("span_id")))
            .with(4, "parentSpanId", Field::Id(text("parent_span_id")))
            .with(5, "name", Field::Text(text("otel.name")))
            .with(6, "kind", Field::Small(kind))
            .with(7, "startTimeUnixNano", Field::Fixed(self.start))
            .with(8, "endTimeUnixNano", Field::Fixed(self.end.unwrap_or_else(now).max(self.start)))
            .with(9, "attributes", attributes(self.fields))
            .with(15, "status", Message::new().with(3, "code", Field::Small(if failed { 2 } else { 0 })))
    }
}

impl Visit for Span {
    fn record_str(&mut self, field: &field::Field, value: &str) {
        self.fields.insert(field.name(), value.into());
    }

    fn record_u64(&mut self, field: &field::Field, value: u64) {
        self.fields.insert(field.name(), Field::Integer(value.min(i64::MAX.unsigned_abs())));
    }

    fn record_debug(&mut self, field: &field::Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

impl Subscriber for Spans {
    /// Other crates' spans may hold URLs and bodies.
    fn enabled(&self, metadata: &Metadata) -> bool {
        if metadata.is_span() { metadata.target() == "a2a_ledger" && self.are_wanted() } else { log::wants(metadata) }
    }

    fn new_span(&self, attributes: &Attributes) -> Id {
        let mut span = Span { start: now(), ..Span::default() };
        attributes.record(&mut span);
        let state = &mut *lock(&self.0);
        state.last_id += 1;
        state.open.insert(state.last_id, span);
        Id::from_u64(state.last_id)
    }

    fn record(&self, id: &Id, values: &Record) {
        lock(&self.0).open.entry(id.into_u64()).and_modify(|span| values.record(span));
    }

    fn clone_span(&self, id: &Id) -> Id {
        lock(&self.0).open.entry(id.into_u64()).and_modify(|span| span.clones += 1);
        id.clone()
    }

    fn try_close(&self, id: Id) -> bool {
        let state = &mut *lock(&self.0);
        if let Some(span) = state.open.get_mut(&id.into_u64()).filter(|span| span.clones > 0) {
            span.clones -= 1;
            return false;
        }
        let span = state.open.remove(&id.into_u64()).filter(|_| state.closed.len() < MOST_WAITING);
        state.closed.extend(span.map(|span| Span { end: Some(now()), ..span }));
        true
    }

    fn event(&self, event: &Event) {
        log::write(event);
    }

    // Each span names its own parent, so it does not matter which is current.
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
}
