//! Every record as a server-sent event. Its id is its position in the log, so a client resumes with no gap or repeat.

use std::collections::{BTreeMap, btree_map::Entry};

use axum::{
    Extension,
    response::{
        IntoResponse, Sse,
        sse::{Event, KeepAlive},
    },
};
use futures::{TryStreamExt, stream};
use http::HeaderMap;
use log::{LogError, Reader};
use projections::Conversation;

use super::{openapi::Field, reads};
use crate::console::{Problem, gate, problem::Answer, visit::Visit};

const BATCH: usize = 256;

pub(super) const PARAMETERS: &[Field] = &[
    ("after", "integer", "Start after this position, 0 for all. `Last-Event-ID` overrides it. The default is now"),
    ("conversation", "string", "Only this conversation's records"),
];

pub(super) async fn stream(Extension(visit): Extension<Visit>, headers: HeaderMap) -> Answer {
    visit.query.allow_only(&Vec::from_iter(PARAMETERS.iter().map(|(name, ..)| *name)))?;
    let resumed = gate::text(&headers, "last-event-id").map(|id| id.trim().parse::<u64>()).transpose();
    let resumed = resumed.map_err(|_| Problem::invalid("Last-Event-ID is not a position in the log"))?;
    let head = visit.read(|_, reader| Ok(reader.head()?)).await?;
    let after = resumed.or(visit.query.get("after")?).unwrap_or(head);
    if after > head {
        return Err(Problem::invalid(format!("the log ends at position {head}"))
            .hint("It may have been restored from a backup. Start again from 0."));
    }
    let batches = stream::try_unfold((visit, after), |(visit, after)| async move {
        if !visit.grown_beyond(after).await {
            return Answer::Ok(None);
        }
        let (events, reached) = visit.read(move |visit, reader| batch(visit, reader, after)).await?;
        Ok(Some((stream::iter(events.into_iter().map(Answer::Ok)), (visit, reached))))
    });
    // It gives a client that is cut off before the first record a place to resume from.
    let start = stream::iter([Ok(Event::default().id(after.to_string()).comment("ready"))]);
    Ok(Sse::new(futures::StreamExt::chain(start, batches.try_flatten())).keep_alive(KeepAlive::new()).into_response())
}

fn batch(visit: &Visit, reader: &Reader, after: u64) -> Answer<(Vec<Event>, u64)> {
    let mut batch = reader.after(after, BATCH)?;
    if let Some(id) = visit.query.text("conversation") {
        let stream = log::stream_of(reader, id)?;
        batch.records.retain(|record| Some(record.stream) == stream);
    }
    let (mut known, mut events) = (BTreeMap::new(), Vec::new());
    for record in &batch.records {
        let (id, mask) = match known.entry(record.stream) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                // A value marked sensitive later is masked in the past too.
                let records = match log::records_of(reader, record.stream) {
                    Err(LogError::Erased) => continue,
                    records => records?,
                };
                let state = Conversation::fold(&records)?;
                let mask = visit.mask(&state).across(&records);
                place.insert((mask.mask_text(&state.id), mask))
            }
        };
        let mut document = reads::record(record, false, mask);
        document["conversation"] = id.as_str().into();
        events.push(Event::default().id(record.position.to_string()).data(document.to_string()));
    }
    Ok((events, batch.reached))
}
