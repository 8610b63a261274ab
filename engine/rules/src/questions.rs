//! An agent's question: a repeat, one that we can answer by ourselves, or one for the caller.

use std::collections::BTreeMap;

use projections::{
    Advice, AnswerRule, AskedQuestion, ConversationState, Disclosure, Event, Extras, FactName, Lookup, Message, Origin,
    Part, QuestionId, Reason, Submission, TurnNumber, TurnTarget, reading::Approval, typed,
};
use serde_json::Value;

use super::{
    Decider, asked,
    repeats::{same_fact, same_question},
};

/// All that an answerer or a model may see of a conversation when it considers a question.
pub struct Consultation {
    pub question: AskedQuestion,
    /// The questions that the same task has had answered, if a model is to compare them.
    pub earlier: Vec<(QuestionId, String)>,
    /// The facts that this agent may know. None if a rule answers the question, so that no answerer need be asked.
    pub facts: Option<BTreeMap<FactName, Value>>,
}

impl Consultation {
    pub fn on(state: &ConversationState, id: QuestionId, compares: bool) -> Option<Self> {
        let question = state.question(id)?;
        let by_rule =
            matching_rule(state, question).is_some_and(|(_, rule)| state.recorded_facts().contains_key(&rule.fact));
        let released = state.recorded_facts().iter().filter(|(_, fact)| fact.release.allows(&question.agent));
        let earlier = compares.then(|| answered_before(state, question)).into_iter().flatten();
        Some(Self {
            question: question.clone(),
            earlier: earlier.map(|earlier| (earlier.id, earlier.text())).collect(),
            facts: (!by_rule).then(|| released.map(|(name, fact)| (name.clone(), fact.value().clone())).collect()),
        })
    }
}

impl Decider<'_> {
    pub(super) fn ask(&mut self, turn: TurnNumber, message: Message, authorization: bool) -> Option<()> {
        let id = self.state.next_question();
        self.emit(Event::QuestionAsked { question: id, turn, message, authorization });
        let question = self.state.question(id)?;
        if authorization || !self.may_answer(question) {
            self.surface(id);
        } else if let Some(earlier) = repeated(self.state, question) {
            self.surface_repeat(id, earlier);
        } else if !self.state.policy(&question.agent).advised {
            self.answer_or_surface(id, None);
        }
        Some(())
    }

    pub(super) fn on_advice(&mut self, id: QuestionId, advice: &Advice) -> Option<()> {
        let question = self.state.question(id).filter(|question| !question.surfaced)?;
        self.state.open_question(self.state.task(&question.agent, &question.task)?).filter(|open| open.id == id)?;
        match advice.repeats.or_else(|| got_same_fact(self.state, question, advice.answer.as_ref()?)) {
            _ if !self.may_answer(question) => self.surface(id),
            Some(earlier) => self.surface_repeat(id, earlier),
            None => self.answer_or_surface(id, advice.answer.clone()),
        }
        Some(())
    }

    fn may_answer(&self, question: &AskedQuestion) -> bool {
        let task = self.state.task(&question.agent, &question.task);
        self.state.is_open() && task.is_some_and(|task| task.cancel.is_none())
    }

    fn answer_or_surface(&mut self, id: QuestionId, advised: Option<Vec<Part>>) {
        if self.answer(id, advised).is_none() {
            self.surface(id);
        }
    }

    fn answer(&mut self, id: QuestionId, advised: Option<Vec<Part>>) -> Option<TurnNumber> {
        let question = self.state.question(id)?;
        let agent = question.agent.clone();
        let by_rule = matching_rule(self.state, question)
            .and_then(|(index, rule)| Some((index, rule.fact.clone(), self.state.recorded_facts().get(&rule.fact)?)));
        let (origin, parts, disclosures) = match by_rule {
            Some((index, name, fact)) if fact.release.allows(&agent) => {
                let disclosure = Disclosure::Fact { name, version: fact.version() };
                (Origin::Rule(index), vec![value_as_part(fact.value())], vec![disclosure])
            }
            Some((_, name, _)) => {
                self.emit(Event::MessageRefused { agent, facts: vec![name] });
                return None;
            }
            None => (Origin::Answerer, advised.filter(|parts| !parts.is_empty())?, Vec::new()),
        };
        let target = TurnTarget::Answer(id);
        let submission = Submission {
            origin,
            target,
            parts,
            disclosures,
            secret: false,
            extras: Extras::default(),
            detached: false,
        };
        self.submit(agent, submission).ok()
    }

    fn surface(&mut self, question: QuestionId) {
        self.emit(Event::QuestionSurfaced { question, repeats: None });
    }

    fn surface_repeat(&mut self, question: QuestionId, earlier: QuestionId) {
        self.emit(Event::QuestionSurfaced { question, repeats: Some(earlier) });
        if let Some(turn) = self.state.question(question).map(|question| question.turn) {
            self.escalate(turn, Reason::RepeatedQuestion);
        }
    }

    /// A repeated question needs a person only while it can be answered.
    pub(super) fn close_answered_repeats(&mut self) {
        let waits = |turn| self.state.waiting_questions().any(|question| question.turn == turn);
        let repeats = self.state.escalations().filter(|it| it.reason == Reason::RepeatedQuestion);
        for turn in repeats.map(|it| it.turn).filter(|turn| !waits(*turn)).collect::<Vec<_>>() {
            self.close_escalation(turn);
        }
    }
}

/// The earlier question that this one repeats: in its words, or in the answer rule that it would fire again.
fn repeated(state: &ConversationState, question: &AskedQuestion) -> Option<QuestionId> {
    let text = question.text();
    let rule = matching_rule(state, question).map(|(index, _)| Origin::Rule(index));
    let origin = |earlier: &AskedQuestion| Some(state.turn(earlier.answered_by?)?.submission.origin);
    let by_rule = rule.and_then(|_| answered_before(state, question).find(|earlier| origin(earlier) == rule));
    let task = state.task(&question.agent, &question.task)?;
    let parts = &question.message.parts;
    let alike =
        if text.is_empty() { asked::with_parts(state, task, parts) } else { asked::in_like_words(state, task, &text) };
    let same_words = |earlier: &&AskedQuestion| match text.is_empty() {
        true => earlier.message.parts == *parts,
        false => same_question(&earlier.text(), &text),
    };
    let by_words = alike.into_iter().filter(|earlier| was_answered_before(earlier, question)).find(same_words);
    by_rule.into_iter().chain(by_words).map(|earlier| earlier.id).min()
}

/// The task's previous question, if the answerer would give this one the same fact.
fn got_same_fact(state: &ConversationState, question: &AskedQuestion, answer: &[Part]) -> Option<QuestionId> {
    let previous = answered_before(state, question).next_back()?;
    let given = &state.turn(previous.answered_by?)?.submission.parts;
    same_fact(given, answer, state.recorded_facts().values().map(|fact| fact.value())).then_some(previous.id)
}

fn answered_before<'a>(
    state: &'a ConversationState,
    question: &'a AskedQuestion,
) -> impl DoubleEndedIterator<Item = &'a AskedQuestion> {
    let ids = state.task(&question.agent, &question.task).into_iter().flat_map(|task| &task.questions);
    ids.filter_map(|id| state.question(*id)).filter(|earlier| was_answered_before(earlier, question))
}

fn was_answered_before(earlier: &AskedQuestion, question: &AskedQuestion) -> bool {
    earlier.id < question.id && earlier.answered_by.is_some() && !earlier.authorization
}

fn matching_rule<'a>(state: &'a ConversationState, question: &AskedQuestion) -> Option<(usize, &'a AnswerRule)> {
    let rules = &state.policy(&question.agent).answers;
    // No rule answers a request to run a tool. Its arguments could match any phrase, and a fact is not a yes or a no.
    Approval::of(&question.message.parts).is_none_or(|approval| !approval.wants_verdict()).then_some(())?;
    let plain = |text: &str| typed::composed(&text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase());
    let text = (!rules.is_empty()).then(|| plain(&question.text()))?;
    rules.iter().enumerate().find(|(_, rule)| rule.when.iter().any(|phrase| text.contains(&plain(phrase))))
}

/// A value as a person would type it, unless it has structure.
fn value_as_part(value: &Value) -> Part {
    match value {
        Value::String(text) => Part::text(text),
        Value::Array(_) | Value::Object(_) => Part::data(value.clone()),
        scalar => Part::text(scalar.to_string()),
    }
}
