//! Which attempt the recorded bytes belong to, and how they are masked and laid out.

use projections::{
    ConversationState, Direction, Event, Evidence, Inconsistent, Input, Lookup, Record, TurnNumber, WithInputs,
    finder::Mask,
};
use serde_json::{Deserializer, Value};

use crate::audit::story::{Visible, words};

/// The fields that hold a file in base64, in each version and binding.
const FILE_FIELDS: [&str; 3] = ["raw", "bytes", "fileWithBytes"];
/// Deeper levels are indented no further, so that a body cannot grow by its nesting.
const MOST_LEVELS: usize = 16;

/// A request or a response, or a stretch of a stream.
pub(super) struct Exchange<'a> {
    /// Counted from 1.
    pub attempt: usize,
    pub record: &'a Record,
    pub evidence: &'a Evidence,
}

/// Those of one turn, oldest first. News of a task belongs to the last turn that had reached it.
pub(super) fn of_turn(records: &[Record], turn: TurnNumber) -> Result<Vec<Exchange<'_>>, Inconsistent> {
    let attempts = |state: &ConversationState| state.turn(turn).map_or(0, |turn| turn.attempts.len()).max(1);
    let mut state = ConversationState::default();
    let mut exchanges = Vec::new();
    for record in records {
        // A record has the bytes that caused it, and then one request for each message that it sends.
        let leaving = departures(record);
        let (cause, requests) = record.wire.split_at(record.wire.len().saturating_sub(leaving.len()));
        if record.inputs().iter().find_map(|input| concerns(input, &state)) == Some(turn) {
            exchanges.extend(cause.iter().map(|evidence| Exchange { attempt: attempts(&state), record, evidence }));
        }
        state.apply_record(record)?;
        let own = requests.iter().zip(leaving).filter(|(it, of)| *of == turn && it.direction == Direction::Sent);
        exchanges.extend(own.map(|(evidence, _)| Exchange { attempt: attempts(&state), record, evidence }));
    }
    Ok(exchanges)
}

/// The turns whose messages leave with this record. One that could not be written out fails at once, with no bytes.
fn departures(record: &Record) -> Vec<TurnNumber> {
    let failed_at_once = |number: &TurnNumber| {
        let mut pairs = record.inputs().windows(2);
        pairs.any(|pair| matches!(pair, [Input::Ready { .. }, Input::Failed { turn, .. }] if turn == number))
    };
    let started = record.events.iter().filter_map(|event| match event {
        Event::AttemptStarted { turn } => Some(*turn),
        _ => None,
    });
    started.filter(|turn| !failed_at_once(turn)).collect()
}

fn concerns(input: &Input, state: &ConversationState) -> Option<TurnNumber> {
    let (agent, task) = match input {
        Input::Replied { turn, .. } | Input::Failed { turn, .. } | Input::Searched { turn, .. } => return Some(*turn),
        Input::Heard { agent, report } => (agent, &report.task),
        Input::Gone { agent, task } | Input::Unheard { agent, task, .. } | Input::Canceling { agent, task, .. } => {
            (agent, task)
        }
        _ => return None,
    };
    Some(state.last_turn_in(state.task(agent, task)?)?.number)
}

/// A body that is fit to show.
pub(super) struct Shown {
    /// It is the recorded text exactly, unless something in it is masked or left out.
    pub text: String,
    /// How many JSON documents it is. A stream has one for each event.
    pub documents: usize,
}

impl Shown {
    /// Files longer than `most_inline` are left out. Under a mask all are, since a value could span their chunks.
    pub fn of(body: &str, mask: &Mask, most_inline: usize) -> Self {
        let parsed = Deserializer::from_str(body).into_iter::<Value>().collect::<Result<Vec<_>, _>>();
        let recorded = parsed.unwrap_or_default();
        // JSON can spell a value in ways that only parsing undoes.
        let mut changed = Value::from(recorded.clone());
        leave_out_files(&mut changed, if mask.is_empty() { most_inline } else { 0 });
        mask.mask_json(&mut changed);
        let text = match changed.as_array() {
            Some(documents) if *documents == recorded => mask.mask_text(body),
            Some(documents) => mask.mask_text(&Vec::from_iter(documents.iter().map(Value::to_string)).join("\n")),
            None => changed.to_string(),
        };
        Self { text, documents: recorded.len() }
    }

    /// Up to `most` bytes of it, indented if it is JSON, and with no character that could mislead.
    pub fn laid_out(&self, most: usize) -> String {
        let end = (0..=most.min(self.text.len())).rfind(|end| self.text.is_char_boundary(*end)).unwrap_or(0);
        let start = &self.text[..end];
        let text = if self.documents > 0 { indented(start) } else { start.to_owned() };
        Vec::from_iter(text.split('\n').map(|line| Visible(line).to_string())).join("\n")
    }
}

fn leave_out_files(value: &mut Value, most_inline: usize) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| leave_out_files(item, most_inline)),
        Value::Object(fields) => fields.iter_mut().for_each(|(key, item)| match item.as_str().map(str::len) {
            Some(length) if length > most_inline && FILE_FIELDS.contains(&key.as_str()) => {
                *item = format!("[a file, left out: {} of base64]", words::count(length, "character")).into();
            }
            _ => leave_out_files(item, most_inline),
        }),
        _ => {}
    }
}

/// Changes only the space between tokens. A parser would reorder keys and respell numbers and escapes.
fn indented(json: &str) -> String {
    let new_line = |depth: usize| format!("\n{}", "  ".repeat(depth.min(MOST_LEVELS)));
    let mut out = String::new();
    let mut depth = 0_usize;
    let mut rest = json.chars().peekable();
    while let Some(next) = rest.next() {
        match next {
            '"' => {
                out.push(next);
                while let Some(inner) = rest.next() {
                    out.push(inner);
                    match inner {
                        '\\' => out.extend(rest.next()),
                        '"' => break,
                        _ => {}
                    }
                }
            }
            '{' | '[' if matches!(rest.peek(), Some('}' | ']')) => out.extend([next].into_iter().chain(rest.next())),
            '{' | '[' => {
                depth += 1;
                out.extend([next.to_string(), new_line(depth)]);
            }
            '}' | ']' => {
                depth = depth.saturating_sub(1);
                out.extend([new_line(depth), next.to_string()]);
            }
            ',' => out.extend([next.to_string(), new_line(depth)]),
            ':' => out.push_str(": "),
            '\n' if depth == 0 => out.push_str("\n\n"),
            ' ' | '\t' | '\r' | '\n' => {}
            _ => out.push(next),
        }
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn laying_out_keeps_the_order_of_keys_and_the_spelling_of_values() {
        let shown = Shown::of("{\"z\": 1.50,\"a\":[\"x, \\\"{\\u00e9\",{}]}\n[]", &Mask::default(), 0);
        let expected = "{\n  \"z\": 1.50,\n  \"a\": [\n    \"x, \\\"{\\u00e9\",\n    {}\n  ]\n}\n\n[]";
        assert_eq!((shown.laid_out(999).as_str(), shown.documents), (expected, 2));
        assert_eq!(Shown::of("é\u{1b}é", &Mask::default(), 0).laid_out(4), r"é\u{1b}");
    }
}
