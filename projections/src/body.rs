//! The part of a stream's state that depends on which side of the conversation this ledger is on.

use std::collections::BTreeMap;

use crate::{AgentName, Anomaly, AskedQuestion, QuestionId, Task, Thread, Turn, TurnNumber, hosted::HostedContext};

/// What a stream holds besides its status, subjects, facts and keys, which both kinds have.
#[derive(Clone, Debug, PartialEq)]
pub enum StreamBody {
    /// A conversation of ours, in which we call agents.
    Ours(Dialogue),
    /// A context in which a caller calls an agent that this ledger hosts.
    Hosted(Box<HostedContext>),
}

impl Default for StreamBody {
    fn default() -> Self {
        Self::Ours(Dialogue::new())
    }
}

impl StreamBody {
    /// A hosted context has an empty one, so that code which only reads turns need not know the kind.
    pub(crate) fn dialogue(&self) -> &Dialogue {
        static EMPTY: Dialogue = Dialogue::new();
        match self {
            Self::Ours(dialogue) => dialogue,
            Self::Hosted(_) => &EMPTY,
        }
    }
}

/// What we and the agents of one conversation have said to each other. [`Lookup`](crate::Lookup) reads it.
#[derive(Clone, Debug, PartialEq)]
pub struct Dialogue {
    pub(crate) turns: Vec<Turn>,
    pub(crate) threads: BTreeMap<AgentName, Thread>,
    pub(crate) questions: Vec<AskedQuestion>,
    pub(crate) anomalies: Vec<Anomaly>,
    pub(crate) fingerprints: BTreeMap<TurnNumber, Vec<String>>,
}

impl Dialogue {
    const fn new() -> Self {
        Self {
            turns: Vec::new(),
            threads: BTreeMap::new(),
            questions: Vec::new(),
            anomalies: Vec::new(),
            fingerprints: BTreeMap::new(),
        }
    }

    pub(crate) fn task(&self, agent: &str, id: &str) -> Option<&Task> {
        self.threads.get(agent)?.task(id)
    }

    pub(crate) fn open_question(&self, task: &Task) -> Option<&AskedQuestion> {
        let last = self.questions.get(task.questions.last()?.index())?;
        (task.state.is_waiting() && last.answered_by.is_none()).then_some(last)
    }

    pub(crate) fn turn_mut(&mut self, number: TurnNumber) -> Option<&mut Turn> {
        self.turns.get_mut(number.index())
    }

    pub(crate) fn question_mut(&mut self, id: QuestionId) -> Option<&mut AskedQuestion> {
        self.questions.get_mut(id.index())
    }
}
