//! Answering agents' questions from a service's own data, and asking the model whether one is a repeat.

use std::{collections::BTreeMap, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use projections::{Advice, AskedQuestion, FactName, Part, typed};
use rules::Consultation;
use serde_json::Value;

use super::policy::PolicyHook;

/// Answers an agent's question from a service's own data, or with a language model.
///
/// It is asked when no answer rule fits, and never about an authorization request or a repeated question. Its answer
/// is a turn like any other: it is recorded, it counts against the budgets, and the guard reads it. After a crash it
/// may be asked the same question again. An async closure over an [`Ask`] is one:
///
/// ```
/// use a2a_ledger::{Ask, Ledger, Part};
///
/// let builder = Ledger::builder("./ledger").answerer(|ask: Ask| async move {
///     ask.text().contains("How many guests").then(|| Part::text("2"))
/// });
/// ```
pub trait Answerer: Send + Sync + 'static {
    /// The answer, or None to leave the question to the caller. Two minutes without either count as None.
    fn answer(&self, ask: Ask) -> impl Future<Output = Option<Part>> + Send;
}

impl<F, Answer> Answerer for F
where
    F: Fn(Ask) -> Answer + Send + Sync + 'static,
    Answer: Future<Output = Option<Part>> + Send,
{
    fn answer(&self, ask: Ask) -> impl Future<Output = Option<Part>> + Send {
        self(ask)
    }
}

/// A question put to an [`Answerer`], with the facts that the asking agent may know and no others.
#[derive(Clone, Debug)]
pub struct Ask {
    conversation: Arc<str>,
    question: AskedQuestion,
    facts: BTreeMap<FactName, Value>,
}

impl Ask {
    /// The conversation's id.
    pub fn conversation(&self) -> &str {
        &self.conversation
    }

    /// The agent that asks.
    pub fn agent(&self) -> &str {
        &self.question.agent
    }

    /// The text of the question.
    pub fn text(&self) -> String {
        self.question.text()
    }

    /// All of the question, data and files included.
    pub fn parts(&self) -> &[Part] {
        &self.question.message.parts
    }

    /// The newest value of a fact, if there is one and the agent may know it.
    pub fn fact(&self, name: &str) -> Option<&Value> {
        self.facts.get(typed::composed(name).as_str())
    }

    /// Every fact that the agent may know, by name.
    pub fn facts(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.facts.iter().map(|(name, value)| (name.as_str(), value))
    }
}

/// An answerer that takes longer than this leaves the question to the caller.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(120);

type AnswerFn = dyn Fn(Ask) -> BoxFuture<'static, Option<Part>> + Send + Sync;
/// Given a question and earlier ones, the index of one that means the same. It may block.
type MatchFn = dyn Fn(&str, &[String]) -> Option<usize> + Send + Sync;

/// The model, the answerer and the policy. What they say is recorded, so replay needs none of them.
#[derive(Clone, Default)]
pub(crate) struct Advisor {
    pub answerer: Option<Arc<AnswerFn>>,
    pub matcher: Option<Arc<MatchFn>>,
    pub policy: PolicyHook,
}

impl Advisor {
    pub fn is_present(&self) -> bool {
        self.answerer.is_some() || self.matcher.is_some()
    }

    /// Both run the embedder's code, so a panic in either counts as having nothing to say.
    pub(super) async fn advise(self, conversation: Arc<str>, consultation: Consultation) -> Advice {
        let Consultation { question, earlier, facts } = consultation;
        let mut advice = Advice::default();
        if let Some(matcher) = self.matcher.filter(|_| !earlier.is_empty()) {
            let text = question.text();
            let (ids, texts): (Vec<_>, Vec<_>) = earlier.into_iter().unzip();
            let index = tokio::task::spawn_blocking(move || matcher(&text, &texts)).await.ok().flatten();
            advice.repeats = index.and_then(|index| ids.get(index).copied());
        }
        if advice.repeats.is_none()
            && let Some(answerer) = self.answerer
            && let Some(facts) = facts
        {
            let answering = AssertUnwindSafe(async { answerer(Ask { conversation, question, facts }).await });
            if let Ok(Ok(answer)) = tokio::time::timeout(ANSWER_TIMEOUT, answering.catch_unwind()).await {
                advice.answer = answer.map(|part| vec![part]).filter(|parts| crate::check::parts(parts).is_ok());
            }
        }
        advice
    }
}
