//! Answering agents' questions from a service's own data.

use std::{collections::BTreeMap, sync::Arc};

use projections::{AskedQuestion, FactName, Part, typed};
use serde_json::Value;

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
    pub(crate) conversation: Arc<str>,
    pub(crate) question: AskedQuestion,
    pub(crate) facts: BTreeMap<FactName, Value>,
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
