//! One turn's progress as server-sent events, for a request that did not start the turn.

use axum::{
    Extension,
    extract::Path,
    response::{
        IntoResponse, Sse,
        sse::{Event, KeepAlive},
    },
    routing::get,
};
use futures::stream;
use projections::{Lookup, Part, TurnNumber, finder::Mask};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Api, commands, openapi};
use crate::{
    api::{Conversation, Pending, Progress},
    console::{
        problem::{Handled, ProblemBody},
        visit::Visit,
    },
    request::{Request, WaitForTurn},
};

/// Streams a turn's progress from its start, and then its outcome.
#[derive(Deserialize, JsonSchema)]
struct ProgressQuery {
    /// The turn's number.
    turn: u64,
}

impl Api {
    pub(super) fn progress(mut self) -> Self {
        const PATH: &str = "conversations/{id}/progress";
        let mut parameters = self.openapi.query_parameters::<ProgressQuery>();
        parameters.push(openapi::parameter("id", "path", "The conversation's id."));
        let gives = json!({"text/event-stream": {"schema": {"type": "string"}}});
        let names = self.openapi.get::<ProgressQuery>(PATH, parameters, gives);
        let handler = move |Extension(visit): Extension<Visit>, Path(id): Path<String>| async move {
            visit.query.allow_only(&names)?;
            let ProgressQuery { turn } = visit.query.parse_as()?;
            let conversation = visit.ledger.get(id).await?;
            let pending = conversation.attach(TurnNumber(turn.try_into().unwrap_or(u32::MAX))).await?;
            let events = stream::unfold(Some(Watch { visit, conversation, pending }), |watch| async move {
                let mut watch = watch?;
                let (name, document, goes_on) = match watch.next().await {
                    Ok(Some((name, document))) => (name, document, name != "outcome"),
                    Ok(None) => return None,
                    Err(problem) => ("error", json!(ProblemBody::Error(problem)), false),
                };
                Some((Handled::Ok(Event::default().event(name).data(document.to_string())), goes_on.then_some(watch)))
            });
            Handled::Ok(Sse::new(events).keep_alive(KeepAlive::new()).into_response())
        };
        self.route(PATH, get(handler))
    }
}

struct Watch {
    visit: Visit,
    conversation: Conversation,
    pending: Pending,
}

impl Watch {
    /// The next event's name and document. None if the caller has signed out.
    async fn next(&mut self) -> Handled<Option<(&'static str, Value)>> {
        loop {
            let progress = tokio::select! {
                biased;
                () = self.visit.signed_out() => return Ok(None),
                progress = self.pending.progress() => progress?,
            };
            let Some(progress) = progress else {
                let wait = Request::on(self.conversation.id(), WaitForTurn { turn: self.pending.turn() });
                return Ok(Some(("outcome", commands::perform(&self.visit, wait).await?)));
            };
            let mask = self.mask().await?;
            // A sensitive value can be split over pieces, none of which shows it alone. The outcome has them whole.
            let pieces = |parts: Vec<Part>| Some(parts).filter(|_| mask.is_empty());
            let news = match progress {
                Progress::Delayed(why) => Some(("delayed", json!({"why": why}))),
                Progress::Continued(turn) => Some(("continued", json!(turn))),
                Progress::Status(parts) => pieces(parts).map(|parts| ("status", json!({"parts": parts}))),
                Progress::Artifact { id, parts, replaces } => {
                    pieces(parts).map(|parts| ("artifact", json!({"id": id, "parts": parts, "replaces": replaces})))
                }
            };
            if let Some((name, mut document)) = news {
                mask.mask_view(&mut document);
                return Ok(Some((name, document)));
            }
        }
    }

    async fn mask(&self) -> Handled<Mask> {
        let state = self.visit.ledger.look(self.conversation.id(), |state| state.for_masking()).await?;
        self.visit.read(move |visit, _| Ok(visit.mask(&state))).await
    }
}
