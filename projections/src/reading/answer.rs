//! A turn's `text`: all that the agent said in answer to it, once.

use std::collections::HashMap;

use super::{
    marks::{Omission, is_attachment, is_reasoning_artifact},
    stitch::{are_tokens, contains_words, differ_only_in_digits, pieces, prose, stitch, without_progress},
};
use crate::{AgentOutput, Artifact, ConversationState, Ending, Lookup, Part, Phase, Turn};

const PARAGRAPH: &str = "\n\n";
/// How many earlier artifacts one may be a copy of, which keeps the reading linear.
const MOST_COMPARED: usize = 64;

/// Whether an artifact holds anything for the caller.
pub fn is_result(artifact: &Artifact) -> bool {
    !is_reasoning_artifact(artifact) && artifact.parts.iter().any(Part::is_content)
}

/// Whether an artifact holds any words for the caller.
pub fn has_prose(artifact: &Artifact) -> bool {
    !is_reasoning_artifact(artifact) && artifact.parts.iter().any(|part| part.as_text().is_some() && part.is_content())
}

/// Whether a closing message says more than that its task is done.
pub fn is_answer(closing: &[Part]) -> bool {
    ClosingKind::of(&prose(closing)) == ClosingKind::Answer || closing.iter().any(is_attachment)
}

/// What a turn has added to its task's artifacts: each one that it made or changed, with the parts that are new.
pub fn new_artifacts<'a>(state: &'a ConversationState, turn: &'a Turn) -> Vec<(&'a Artifact, &'a [Part])> {
    let Some(task) = state.task_of(turn) else { return Vec::new() };
    let Some(place) = task.place_of_turn(turn.number) else { return Vec::new() };
    let previous = task.turns[..place].last();
    let before = previous.and_then(|number| state.turn(*number)).into_iter().flat_map(|turn| &turn.received.artifacts);
    let before: HashMap<_, _> = before.map(|artifact| (&artifact.id, &artifact.parts[..])).collect();
    let now = if turn.is_settled() { &turn.received.artifacts } else { &task.artifacts };
    let added = now.iter().map(|artifact| {
        let known = before.get(&artifact.id).copied().unwrap_or_default();
        (artifact, artifact.parts.strip_prefix(known).unwrap_or(&artifact.parts))
    });
    added.filter(|(_, parts)| !parts.is_empty()).collect()
}

impl Turn {
    /// The agent's answer to a turn that has its outcome: its prose, or if it has none, its data as JSON.
    pub(crate) fn answer(&self, state: &ConversationState) -> Option<String> {
        let prose = self.prose_answer(state);
        if prose.as_ref().is_some_and(|prose| ClosingKind::of(prose) != ClosingKind::Boilerplate) || !has_answer(self) {
            return prose;
        }
        let results = self.results(state).into_iter().filter(|(artifact, _)| Omission::of(artifact).is_none());
        let parts = results.flat_map(|(_, parts)| parts).chain(&self.received.reply).filter(|part| part.is_content());
        let data: Vec<_> = parts.filter_map(Part::as_data).map(ToString::to_string).collect();
        if data.is_empty() { prose } else { Some(data.join("\n")) }
    }

    /// The words of that answer, without the agent's reasoning or the question that it asked.
    pub fn prose_answer(&self, state: &ConversationState) -> Option<String> {
        has_answer(self).then_some(())?;
        let question = self.question.and_then(|id| state.question(id));
        let results = self.results(state);
        let closing = prose(&self.received.reply);
        let kind = ClosingKind::of(&closing);

        let mut body = prose_of(&results);
        if body.is_empty() {
            let (said, streamed) =
                text_while_working(&self.received, question.is_none() && kind == ClosingKind::Nothing);
            let is_question = question.is_some_and(|question| contains_words(&question.text(), &said));
            let has_attachment = !results.is_empty() || self.received.reply.iter().any(is_attachment);
            let is_superseded = match kind {
                ClosingKind::Answer => !(closing.trim_end().ends_with('?') && is_statement(&said)),
                _ => has_attachment && !is_statement(&said),
            };
            // Beside a real answer, what was said on the way is progress, unless it is running text.
            if !is_question && (streamed || !is_superseded) {
                body = said;
            }
        } else if !self.received.history.is_empty() {
            // The artifacts may be only what a stream gave before it was cut.
            let whole = stitch(&without_progress(pieces(&self.received.history)), "\n");
            if let Some(start) = whole.find(&body) {
                body = whole[start..].to_owned();
            }
        }
        let text = match kind {
            _ if body.trim().is_empty() => closing,
            ClosingKind::Nothing | ClosingKind::Boilerplate => body,
            _ if contains_words(&closing, &body) && closing.trim().len() > body.trim().len() => closing,
            _ if contains_words(&body, &closing) => body,
            _ if contains_words(&closing, &body) => closing,
            _ => [body.trim_end(), closing.trim_start()].join(PARAGRAPH),
        };
        Some(text.trim_start_matches(['\r', '\n']).trim_end().to_owned()).filter(|text| !text.is_empty())
    }

    /// The turn's new artifacts, less those that are reasoning, a tool's trace or its question.
    pub fn results<'a>(&'a self, state: &'a ConversationState) -> Vec<(&'a Artifact, &'a [Part])> {
        let asked = self.question.and_then(|id| state.question(id)).map_or(&[][..], |it| &it.message.parts);
        let mut results = new_artifacts(state, self);
        // A token can be only white space, which `is_content` would leave out.
        let is_token = |parts: &[Part]| !pieces(parts).is_empty();
        results.retain(|(artifact, parts)| {
            !is_reasoning_artifact(artifact)
                && (parts.iter().any(Part::is_content) || is_token(parts))
                && *parts != asked
        });
        results
    }
}

fn has_answer(turn: &Turn) -> bool {
    matches!(turn.phase, Phase::Settled(ending) if ending != Ending::Dropped)
}

/// How much a closing message says.
#[derive(Clone, Copy, PartialEq)]
enum ClosingKind {
    Nothing,
    /// "Task completed successfully", which a server adds by itself, and not on every route.
    Boilerplate,
    /// "Done", which is the agent's own word but does not stand in for its answer.
    SignOff,
    Answer,
}

impl ClosingKind {
    fn of(closing: &str) -> Self {
        const STOCK: [&str; 9] =
            ["task", "is", "done", "ok", "complete", "completed", "finished", "success", "successfully"];
        let mut words = closing.split(|c: char| c.is_whitespace() || ".!".contains(c)).filter(|word| !word.is_empty());
        let is_stock = words.clone().all(|word| STOCK.iter().any(|stock| stock.eq_ignore_ascii_case(word)));
        match words.next() {
            _ if closing.trim().is_empty() => Self::Nothing,
            Some(first) if is_stock && first.eq_ignore_ascii_case("task") => Self::Boilerplate,
            _ if is_stock => Self::SignOff,
            _ => Self::Answer,
        }
    }
}

/// Adjacent artifacts with the same name, or with none, may be tokens of one text. The others each become a paragraph.
fn prose_of(results: &[(&Artifact, &[Part])]) -> String {
    let mut distinct: Vec<(&str, String)> = Vec::new();
    for run in results.chunk_by(|a, b| a.0.name == b.0.name) {
        let texts: Vec<_> = run.iter().map(|(_, parts)| pieces(parts).concat()).filter(|it| !it.is_empty()).collect();
        let text = stitch(&texts.iter().map(String::as_str).collect::<Vec<_>>(), PARAGRAPH).trim_end().to_owned();
        let name = run[0].0.name.as_deref().unwrap_or_default();
        // A stream and `GetTask` can show one text under two ids, and the stream may have been cut.
        let is_duplicate = |(known_name, known): &&mut (&str, String)| {
            let is_fragment = known.contains(' ') && text.starts_with(&**known) && !known.ends_with(['.', '!', '?']);
            (*known == text || is_fragment) && (name.is_empty() || !differ_only_in_digits(name, known_name))
        };
        match distinct.iter_mut().rev().take(MOST_COMPARED).find(is_duplicate) {
            Some((_, known)) => *known = text,
            None => distinct.extend((!text.is_empty()).then_some((name, text))),
        }
    }
    distinct.into_iter().map(|(_, text)| text).collect::<Vec<_>>().join(PARAGRAPH)
}

/// Whether this is a line such as "Searching for flights", and not such as "Booking confirmed" or "Boarding: 18:10".
fn names_an_activity(line: &str) -> bool {
    let mut words = line.split_whitespace();
    let is_plain = line.chars().all(|c| c.is_alphabetic() || c == ' ');
    is_plain && words.next().is_some_and(|it| it.ends_with("ing")) && !words.any(|it| it.ends_with("ed") || it == "is")
}

/// Whether this ends as a sentence does, and does not begin as "Searching for flights." does.
fn is_statement(said: &str) -> bool {
    let last_line = said.trim_end().lines().last().unwrap_or_default();
    let is_doing = last_line.split_whitespace().next().is_some_and(|word| word.ends_with("ing"));
    last_line.ends_with(['.', '!', '。']) && !last_line.ends_with("...") && !is_doing
}

/// What the agent said while it worked, and whether that came as tokens.
///
/// The history is preferred, since a recovered turn has it too. The stream is used if it had more.
fn text_while_working(received: &AgentOutput, is_all_there_is: bool) -> (String, bool) {
    let answer_in = |parts| {
        let mut kept = without_progress(pieces(parts));
        if !are_tokens(&kept) && kept.last().is_some_and(|last| is_statement(last)) {
            kept.retain(|line| !names_an_activity(line));
        }
        if kept.is_empty() && is_all_there_is { pieces(parts) } else { kept }
    };
    let live = answer_in(&received.progress);
    let kept = answer_in(&received.history);
    let live_text = stitch(&live, "\n");
    let kept_text = stitch(&kept, "\n");
    let is_only_progress = without_progress(kept.clone()).is_empty();
    let lacks_some = || live.iter().any(|piece| !kept_text.contains(piece.trim()));
    let stream_had_more = (is_only_progress && !live.is_empty())
        || ((are_tokens(&live) || live_text.starts_with(&kept_text)) && lacks_some());
    if stream_had_more { (live_text, are_tokens(&live)) } else { (kept_text, are_tokens(&kept)) }
}
