//! Estimates the memory that each event adds to a state. The figures allow for allocations and indexes, and err high.

use serde_json::Value;

use crate::{
    Artifact, Dialogue, Event, Part, ReviewEvent,
    content::Repr,
    deferred::{Payload, size_of_event},
};

const CONVERSATION: usize = 8 << 10;
const TURN: usize = 1536;
const TASK: usize = 1024;
/// A question, a fact, an artifact or a small JSON object.
const ITEM: usize = 384;
/// A part, a JSON value, or an event that keeps next to nothing.
const LEAF: usize = 64;

/// `dialogue` is as it was before the event.
pub(super) fn added_by(event: &Event, dialogue: &Dialogue) -> usize {
    match event {
        Event::Opened { .. } => CONVERSATION,
        Event::TurnAccepted { parts, extras, .. } => {
            TURN + of_parts(parts)
                + extras.metadata.values().chain(extras.request_metadata.values()).map(of_value).sum::<usize>()
        }
        Event::TurnAddressed { envelope, .. } => {
            of_parts(envelope.summary.as_slice()) + 3 * LEAF * envelope.disclosures.len()
        }
        Event::TurnSettled { turn, reply, error, .. } => {
            // The turn keeps a list of its task's artifacts, whose content it shares.
            let task = dialogue.turns.get(turn.index()).and_then(|it| dialogue.task(&it.agent, it.task.as_ref()?));
            let listed = task.iter().flat_map(|task| &task.artifacts);
            let listed: usize = listed.map(|it| 3 * LEAF + size_of_val(&it.parts[..])).sum();
            listed + of_parts(reply) + error.as_ref().map_or(0, String::len)
        }
        Event::Review { event: ReviewEvent::Drafted { draft, .. }, .. } => ITEM + of_parts(draft.summary.as_slice()),
        Event::Review { .. } => ITEM,
        Event::TaskOpened { .. } => TASK,
        Event::TaskChanged { progress: parts, .. }
        | Event::HistoryRead { parts, .. }
        | Event::ArtifactExtended { parts, .. } => of_parts(parts),
        Event::ArtifactSet { artifact, .. } | Event::ArtifactFetched { artifact, .. } => of_artifact(artifact),
        Event::QuestionAsked { message, .. } => ITEM + of_parts(&message.parts),
        Event::FactRecorded { value, .. } => ITEM + of_value(value),
        Event::FactStated { reason, .. } => ITEM + reason.as_ref().map_or(0, String::len),
        Event::NoteAdded { note, reason, .. } => {
            ITEM + note.text.len() + of_value(&note.data) + reason.as_ref().map_or(0, String::len)
        }
        Event::AttemptFailed { failure, .. } => ITEM + failure.detail.len(),
        Event::PolicySet { .. } | Event::KeyUsed { .. } | Event::AnomalyNoted { .. } => ITEM,
        Event::Gateway { event, .. } => ITEM + 2 * crate::hosted::size(event),
        Event::Hosted(event) => ITEM + 2 * size_of_event(event),
        _ => LEAF,
    }
}

fn of_artifact(artifact: &Artifact) -> usize {
    ITEM + of_parts(&artifact.parts) + artifact.extra.values().map(of_value).sum::<usize>()
}

fn of_parts(parts: &[Part]) -> usize {
    let content = |part: &Part| match &part.0 {
        Repr::Text(text) => text.len(),
        Repr::Fields(fields) => ITEM + fields.values().map(of_value).sum::<usize>(),
        // It is weighed as if it had been fetched, since it may be. Data takes far more room than its JSON.
        Repr::Deferred(deferred) => {
            ITEM + deferred.size * if Payload::of(part) == Some(Payload::Data) { 16 } else { 1 }
        }
    };
    parts.iter().map(|part| LEAF + content(part)).sum()
}

fn of_value(value: &Value) -> usize {
    LEAF + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(of_value).sum(),
        Value::Object(fields) => ITEM + fields.iter().map(|(key, item)| key.len() + of_value(item)).sum::<usize>(),
        _ => 0,
    }
}
