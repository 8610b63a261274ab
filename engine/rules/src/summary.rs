//! The part that brings an agent's context up to date, worked out afresh for each turn.

use projections::{
    AskedQuestion, ContextId, ConversationState, Disclosure, Lookup, Origin, Part, SummaryForm, Task, Turn, reading,
};
use serde_json::{Map, Value, json};

use super::guard;

/// A summary, and the facts that it carries.
#[derive(Default)]
pub(super) struct Summary<'a> {
    facts: Map<String, Value>,
    earlier: Vec<Exchange<'a>>,
    pub disclosures: Vec<Disclosure>,
}

/// One step of a lost task.
enum Exchange<'a> {
    Request(&'a [Part]),
    Answered(String, &'a [Part]),
    /// The question that the message itself answers.
    Asked(String),
}

impl<'a> Summary<'a> {
    /// The facts shared with `agent` that `context` has not had at their current version, less those in `carried`.
    pub fn of(state: &ConversationState, agent: &str, context: Option<&ContextId>, carried: &[Disclosure]) -> Self {
        let mut summary = Self::default();
        for (name, fact) in state.untold_facts(agent, context) {
            let disclosure = Disclosure::Fact { name: name.clone(), version: fact.version() };
            if !carried.contains(&disclosure) {
                summary.facts.insert(name.to_string(), fact.value().clone());
                summary.disclosures.push(disclosure);
            }
        }
        summary
    }

    /// Adds the request and the answers that a lost task had, as far as the agent may still know them.
    pub fn recap(&mut self, state: &'a ConversationState, lost: &Task, carrier: &Turn) {
        let agent = &carrier.agent;
        for turn in lost.turns.iter().filter_map(|number| state.turn(*number)) {
            let exchange = match turn.answers().and_then(|question| state.question(question)) {
                _ if carrier.submission.origin == Origin::Redirected(turn.number) || turn.submission.secret => continue,
                Some(question) => Exchange::Answered(question.text(), &turn.submission.parts),
                None => Exchange::Request(&turn.submission.parts),
            };
            if guard::revoked(state, agent, &turn.submission.disclosures).is_empty()
                && guard::spelled_out(state, agent, [&Part::data(exchange.data())], &[]).is_empty()
            {
                self.earlier.push(exchange);
                let new =
                    turn.submission.disclosures.iter().filter(|disclosure| !self.disclosures.contains(disclosure));
                self.disclosures.extend(new.cloned().collect::<Vec<_>>());
            }
        }
        let answering = match carrier.submission.origin {
            Origin::Redirected(original) => state.turn(original).and_then(Turn::answers),
            _ => carrier.answers(),
        };
        if let Some(question) = answering.and_then(|question| state.question(question))
            && guard::spelled_out(state, agent, &question.message.parts, &[]).is_empty()
        {
            self.earlier.push(Exchange::Asked(question.text()));
        }
    }

    /// None if there is nothing to tell.
    pub fn part(&self, form: SummaryForm) -> Option<Part> {
        let has_news = !self.facts.is_empty() || !self.earlier.is_empty();
        has_news.then(|| if form == SummaryForm::Data { Part::data(self.data()) } else { Part::text(self.text()) })
    }

    fn data(&self) -> Map<String, Value> {
        let facts = (!self.facts.is_empty()).then(|| ("facts", self.facts.clone().into()));
        let earlier =
            (!self.earlier.is_empty()).then(|| ("earlier", self.earlier.iter().map(Exchange::data).collect()));
        facts.into_iter().chain(earlier).map(|(name, value)| (name.to_owned(), value)).collect()
    }

    /// It opens with a blank line, since some frameworks run a message's parts together.
    fn text(&self) -> String {
        let mut text = String::new();
        if !self.facts.is_empty() {
            text.push_str("\n\nKnown facts:");
            text.extend(self.facts.iter().map(|(name, value)| format!("\n- {name}: {}", on_one_line(value))));
        }
        if !self.earlier.is_empty() {
            text.push_str("\n\nEarlier, in a task that was lost:");
            text.extend(self.earlier.iter().map(Exchange::text));
        }
        text
    }
}

impl Exchange<'_> {
    fn data(&self) -> Value {
        match self {
            Self::Request(parts) => json!({ "request": parts }),
            Self::Answered(question, parts) => json!({ "question": question, "answer": parts }),
            Self::Asked(question) => json!({ "question": question }),
        }
    }

    fn text(&self) -> String {
        let quoted = |text: &str| on_one_line(&text.into());
        let spelled =
            |parts: &[Part]| parts.iter().map(|part| on_one_line(&part_as_value(part))).collect::<Vec<_>>().join(" ");
        match self {
            Self::Request(parts) => format!("\n- The request was: {}", spelled(parts)),
            Self::Answered(question, parts) => {
                format!("\n- You asked: {}\n- The answer was: {}", quoted(question), spelled(parts))
            }
            Self::Asked(question) => format!("\n- You asked, and this message answers: {}", quoted(question)),
        }
    }
}

fn part_as_value(part: &Part) -> Value {
    let file = || format!("[file: {}]", part.as_url().or(part.filename()).unwrap_or("unnamed")).into();
    part.as_text().map(Value::from).or_else(|| part.as_data().cloned()).unwrap_or_else(file)
}

/// A line break in a value must not start what looks like another fact, so such a value is given as JSON.
fn on_one_line(value: &Value) -> String {
    let breaks = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
    match value {
        Value::String(text) if !text.is_empty() && !text.contains(breaks) => text.clone(),
        other => {
            other.to_string().replace('\u{85}', "\\u0085").replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029")
        }
    }
}

/// Whether a program, not a model, will read this answer, so that one more part would be refused or taken for the
/// answer. The facts then go with the next message.
pub(super) fn would_corrupt_answer(form: SummaryForm, question: Option<&AskedQuestion>, parts: &[Part]) -> bool {
    let is_data = form == SummaryForm::Text && parts.iter().any(|part| part.as_data().is_some());
    question.is_some_and(|question| is_data || reading::is_structured(&question.message.parts))
}

/// The summary that a message would most likely carry, so that the guard can refuse it before it is a turn.
pub(super) fn preview(
    state: &ConversationState,
    agent: &str,
    question: Option<&AskedQuestion>,
    parts: &[Part],
    carried: &[Disclosure],
) -> Option<Part> {
    let form = state.policy(agent).summary;
    let context = match question {
        Some(question) => state.task(agent, &question.task).and_then(|task| task.context_id.as_ref()),
        None => state.threads().get(agent).and_then(|thread| thread.context_id()),
    };
    Summary::of(state, agent, context, carried).part(form).filter(|_| !would_corrupt_answer(form, question, parts))
}
