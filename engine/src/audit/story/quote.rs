//! Parts and artifacts as readable text.

use projections::{
    Artifact, ConversationState, Extras, Lookup, Part, TurnNumber, finder::Mask, reading, view::DraftView,
};
use serde_json::Value;

use super::words;

/// Data longer than this on one line is laid out over several.
const ONE_LINE: usize = 100;

/// A message, an artifact or a value, as text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Quote {
    /// What it is, where that needs saying: an artifact's name, for one.
    pub label: Option<String>,
    /// Text as it was written, data as JSON, and files by their names.
    pub text: String,
}

impl Quote {
    /// A message's parts, one to a line.
    pub fn message(parts: &[Part], mask: &Mask) -> Self {
        Self { label: None, text: read(parts, "\n", mask) }
    }

    /// A question as readable text, then the data and files that the text leaves out.
    pub fn question(parts: &[Part], mask: &Mask) -> Self {
        let is_in_text = |part: &Part| part.as_data().is_some() && reading::is_structured(parts);
        let beside = attachments(parts).into_iter().filter(|part| !is_in_text(part));
        let text = Some(reading::question_text(parts)).filter(|text| !text.is_empty()).map(Part::text);
        Self::message(&text.into_iter().chain(beside).collect::<Vec<_>>(), mask)
    }

    /// What an agent said while it worked, as readable text and without its reasoning.
    pub fn status(parts: &[Part], mask: &Mask) -> Self {
        Self::message(&[Part::text(reading::question_text(parts))], mask)
    }

    /// What came of a turn: its text, then the data and files that the text leaves out, then the question that it drew.
    pub fn outcome(state: &ConversationState, turn: TurnNumber, mask: &Mask) -> Vec<Self> {
        let Some(turn) = state.turn(turn) else { return Vec::new() };
        let results = turn.results(state);

        let mut quotes = Vec::new();
        if let Some(text) = turn.prose_answer(state) {
            // Where the text is one artifact's, its name is what the caller passes it on by.
            let mut sources = results.iter().filter(|(_, parts)| !reading::prose(parts).is_empty());
            let source = sources.next().filter(|_| sources.next().is_none());
            let label = source.map(|(artifact, _)| name_of(artifact, mask));
            quotes.push(Self { label, ..Self::message(&[Part::text(text)], mask) });
        }
        for (artifact, parts) in results {
            quotes.push(Self { label: Some(name_of(artifact, mask)), text: read(&attachments(parts), "", mask) });
        }
        quotes.push(Self::message(&attachments(&turn.received.reply), mask));
        let question = turn.question.and_then(|id| state.question(id));
        quotes.extend(question.map(|question| Self::question(&question.message.parts, mask)));
        quotes.retain(|quote| !quote.text.is_empty());
        quotes
    }

    /// An artifact, with its streamed text run together.
    pub fn artifact(artifact: &Artifact, mask: &Mask) -> Self {
        Self { label: Some(name_of(artifact, mask)), text: read(&artifact.parts, "", mask) }
    }

    /// The metadata, headers and extensions that went with a message, each under its name.
    pub fn extras(extras: &Extras, mask: &Mask) -> Vec<Self> {
        let Value::Object(mut fields) = serde_json::json!(extras) else { return Vec::new() };
        // Every message has them, and they say nothing of its sender.
        fields.remove("accepted_output_modes");
        fields.into_iter().map(|(name, value)| Self { label: Some(name), text: json(value, mask) }).collect()
    }

    /// All of a draft: where it goes, its parts, and whatever goes with or beside them.
    pub fn draft(draft: &DraftView, mask: &Mask) -> Vec<Self> {
        let context = draft.context_id.as_ref().map_or("a new context".to_owned(), |id| format!("context {id}"));
        let task = match (&draft.task_id, &draft.references[..]) {
            (Some(task), _) => format!("task {task}"),
            (None, []) => "a new task".to_owned(),
            (None, references) => format!("a new task that follows {}", words::list(references)),
        };
        let labeled = |label: &str, text| Self { label: Some(label.to_owned()), text };
        let mut quotes = vec![
            labeled("to", mask.mask_text(&format!("{}, {task} in {context}", draft.url))),
            labeled("message", read(&draft.parts, "\n", mask)),
        ];
        for (part, number) in draft.parts.iter().zip(1..) {
            let mut fields = part.to_fields();
            let described = part.as_text().is_none() && part.as_data().is_none();
            fields.retain(|name, _| match name.as_str() {
                "text" | "data" | "raw" | "url" => false,
                "filename" | "mediaType" => !described,
                _ => true,
            });
            quotes.extend(
                (!fields.is_empty()).then(|| labeled(&format!("with part {number}"), json(fields.into(), mask))),
            );
        }
        quotes.extend(Self::extras(&draft.extras, mask));
        let accepted = &draft.extras.accepted_output_modes;
        quotes.extend((!accepted.is_empty()).then(|| labeled("accepts", mask.mask_text(&words::list(accepted)))));
        quotes
    }

    /// A fact's value.
    pub fn value(value: &Value, mask: &Mask) -> Self {
        Self { label: None, text: layout(&masked_as("value", value.clone(), mask)) }
    }
}

fn name_of(artifact: &Artifact, mask: &Mask) -> String {
    mask.mask_text(artifact.name.as_ref().unwrap_or(&artifact.id))
}

fn attachments(parts: &[Part]) -> Vec<Part> {
    parts.iter().filter(|part| reading::is_attachment(part)).cloned().collect()
}

fn read(parts: &[Part], between_texts: &str, mask: &Mask) -> String {
    // Neighbouring texts are masked as one, since a value may be split across chunks.
    let is_artifact = between_texts.is_empty();
    let runs = parts.chunk_by(|a, b| {
        (a.as_text().is_some() && b.as_text().is_some()) || (is_artifact && is_next_chunk_of_file(a, b))
    });
    let lines = runs.map(|run| match run {
        [part, chunks @ ..] if part.as_text().is_none() => describe(part, chunks, mask),
        texts => {
            let text = texts.iter().filter_map(Part::as_text).collect::<Vec<_>>().join(between_texts);
            masked_as("text", mask.mask_text(&text).into(), mask).as_str().unwrap_or_default().to_owned()
        }
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// Agents name a streamed file in each of its chunks, or only in the first.
fn is_next_chunk_of_file(earlier: &Part, next: &Part) -> bool {
    next.filename().is_none_or(|name| earlier.filename() == Some(name))
        && earlier.to_bytes().is_some()
        && next.to_bytes().is_some()
}

/// `chunks` are the rest of a streamed file.
fn describe(part: &Part, chunks: &[Part], mask: &Mask) -> String {
    let whereabouts = match (part.as_data(), part.as_url(), part.to_bytes()) {
        (Some(data), ..) => return json(data.clone(), mask),
        (_, Some(url), _) => url.to_owned(),
        (.., Some(bytes)) => {
            let rest: usize = chunks.iter().filter_map(Part::to_bytes).map(|chunk| chunk.len()).sum();
            words::count(bytes.len() + rest, "byte")
        }
        _ => return json(part.to_fields().into(), mask),
    };
    let particulars = [part.filename(), part.media_type(), Some(&whereabouts)];
    mask.mask_text(&format!("[file: {}]", words::list(particulars.into_iter().flatten())))
}

fn json(mut value: Value, mask: &Mask) -> String {
    mask.mask_json(&mut value);
    layout(&value)
}

/// Masks a value as the field `key`, since one too short to search for is recognised only by its place.
fn masked_as(key: &str, value: Value, mask: &Mask) -> Value {
    let mut placed = Value::from_iter([(key, value)]);
    mask.mask_json(&mut placed);
    placed.as_object_mut().and_then(|fields| fields.values_mut().next()).map(Value::take).unwrap_or_default()
}

fn layout(value: &Value) -> String {
    Some(value.to_string()).filter(|line| line.len() <= ONE_LINE).unwrap_or_else(|| format!("{value:#}"))
}
