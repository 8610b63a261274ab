//! Every record as a server-sent event. Its id is its position in the log, so a client resumes with no gap or repeat.

use std::collections::{BTreeMap, btree_map::Entry};

use axum::{
    Extension,
    response::{
        IntoResponse, Sse,
        sse::{Event, KeepAlive},
    },
    routing::get,
};
use futures::{TryStreamExt, stream};
use http::HeaderMap;
use log::{LogError, Reader};
use projections::finder::Mask;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Api, masked, openapi};
use crate::console::{Problem, gate, problem::Handled, visit::Visit};

const BATCH: usize = 256;

/// Streams each record, masked and with its `conversation`, once it is durable. An erasure is an event of the type
/// `erased`, whose `stream` says which conversation to forget.
#[derive(Deserialize, JsonSchema)]
struct EventsQuery {
    /// Starts after this position, or with 0 at the first record. The default is now. `Last-Event-ID` overrides it.
    after: Option<u64>,
    /// Only this conversation's records.
    conversation: Option<String>,
}

impl Api {
    pub(super) fn events(mut self) -> Self {
        let mut parameters = self.openapi.query_parameters::<EventsQuery>();
        parameters.push(openapi::parameter("Last-Event-ID", "header", "The id of the last event received."));
        let gives = serde_json::json!({"text/event-stream": {"schema": {"type": "string"}}});
        let names = self.openapi.get::<EventsQuery>("events", parameters, gives);
        let handler = move |Extension(visit): Extension<Visit>, headers: HeaderMap| async move {
            visit.query.allow_only(&names)?;
            stream(visit.query.parse_as()?, visit, headers).await
        };
        self.route("events", get(handler))
    }
}

async fn stream(query: EventsQuery, visit: Visit, headers: HeaderMap) -> Handled {
    let resumed = gate::text(&headers, "last-event-id").map(|id| id.trim().parse::<u64>()).transpose();
    let resumed = resumed.map_err(|_| Problem::invalid("Last-Event-ID is not a position in the log"))?;
    let head = visit.read(|_, reader| Ok(reader.head()?)).await?;
    let after = resumed.or(query.after).unwrap_or(head);
    if after > head {
        return Err(Problem::invalid(format!("the log ends at position {head}"))
            .hint("It may have been restored from a backup. Start again from 0."));
    }
    let batches = stream::try_unfold((visit, query, after), |(visit, query, after)| async move {
        if !visit.grown_beyond(after).await {
            return Handled::Ok(None);
        }
        let only = query.conversation.clone();
        let (events, reached) = visit.read(move |visit, reader| batch(visit, reader, only.as_deref(), after)).await?;
        Ok(Some((stream::iter(events.into_iter().map(Handled::Ok)), (visit, query, reached))))
    });
    // This event gives a client that is cut off before the first record a place to resume from.
    let start = stream::iter([Ok(Event::default().id(after.to_string()).comment("ready"))]);
    Ok(Sse::new(futures::StreamExt::chain(start, batches.try_flatten())).keep_alive(KeepAlive::new()).into_response())
}

/// The records, and so the files, are read only if there is something to mask in them.
fn id_and_mask(visit: &Visit, reader: &Reader, stream: u64) -> Result<(String, Mask), LogError> {
    let state = log::state_of(reader, stream)?;
    let mask = visit.mask(&state);
    let mask = if mask.is_empty() { mask } else { mask.across(&log::records_of(reader, stream)?) };
    Ok((mask.mask_text(&state.id), mask))
}

fn batch(visit: &Visit, reader: &Reader, only: Option<&str>, after: u64) -> Handled<(Vec<Event>, u64)> {
    let mut batch = reader.after(after, BATCH)?;
    if let Some(id) = only {
        let stream = log::stream_of(reader, id)?;
        batch.records.retain(|record| Some(record.stream) == stream);
        batch.erased.retain(|erased| Some(*erased) == stream);
    }
    let reached = batch.reached;
    let mut known = BTreeMap::new();
    let mut events = Vec::new();
    for record in &log::with_erasures(reader, batch)? {
        if let [projections::Event::Erased { .. }] = record.events[..] {
            // It has a type of its own, since a client that expects a `conversation` would find none.
            let erased = Event::default().id(record.position.to_string()).event("erased");
            events.push(erased.data(serde_json::json!(record).to_string()));
            continue;
        }
        let (id, mask) = match known.entry(record.stream) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                // A value marked sensitive later is masked in the past too.
                match id_and_mask(visit, reader, record.stream) {
                    Err(LogError::Erased) => continue,
                    masked => place.insert(masked?),
                }
            }
        };
        let mut document = masked::record(record, false, mask).json;
        document["conversation"] = id.as_str().into();
        events.push(Event::default().id(record.position.to_string()).data(document.to_string()));
    }
    Ok((events, reached))
}
