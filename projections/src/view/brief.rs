//! A conversation as listings and searches show it, and its facts.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::{ConversationView, Waiting};
use crate::{
    AgentName, ConversationState, FactName, Lookup, Release, Statement, Status, StoredFact, Timestamp, Turn,
    TurnNumber, typed,
};

/// A conversation in a line.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Brief {
    /// The conversation's id.
    pub conversation: String,
    /// Whether it is open, or how it ended.
    pub status: Status,
    /// The turns that it has spent, or for a hosted context received.
    pub turns_used: usize,
    /// Those that it has a thread with, or is hosted in.
    pub agents: Vec<AgentName>,
    /// The value of each label, by key.
    pub labels: BTreeMap<String, String>,
    /// When it was opened.
    pub opened_at: Timestamp,
    /// When it was last active. A reveal does not count.
    pub updated_at: Timestamp,
    /// When it expires.
    pub deadline: Timestamp,
    /// Whether it is under a legal hold.
    pub held: bool,
    /// How many items it has in the inbox.
    pub waiting: usize,
}

impl From<&ConversationState> for Brief {
    fn from(conversation: &ConversationState) -> Self {
        let received = conversation.hosted().into_iter().flat_map(|it| &it.tasks).map(|task| task.received().count());
        let hosted = conversation.hosted().into_iter().map(|hosted| &hosted.agent);
        Self {
            conversation: conversation.id.clone(),
            status: conversation.status,
            turns_used: conversation.turns_used() + received.sum::<usize>(),
            agents: conversation.threads().keys().chain(hosted).cloned().collect(),
            labels: conversation.labels.clone(),
            opened_at: conversation.opened_at,
            updated_at: conversation.updated_at,
            deadline: conversation.deadline,
            held: conversation.held,
            waiting: Waiting::all(conversation).len(),
        }
    }
}

/// What an id names in the conversation that it was found in.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct IdMatch {
    /// `conversation`, `trace`, `task`, `context`, `message`, or `recorded` for any other.
    pub kind: &'static str,
    /// The agent that it concerns.
    pub agent: Option<AgentName>,
    /// The turns that have the id.
    pub turns: Vec<TurnNumber>,
}

impl IdMatch {
    /// Looks for `id` in a conversation that is known to have it.
    pub fn of(conversation: &ConversationState, id: &str) -> Self {
        let found = typed::readings(id).iter().find_map(|id| Self::exactly(conversation, id));
        found.unwrap_or_else(|| Self::whole("recorded"))
    }

    fn whole(kind: &'static str) -> Self {
        Self { kind, agent: None, turns: Vec::new() }
    }

    fn exactly(conversation: &ConversationState, id: &str) -> Option<Self> {
        let among_turns = |kind, has: &dyn Fn(&Turn) -> bool| {
            let turns: Vec<_> = conversation.turns().iter().filter(|turn| has(turn)).collect();
            let agent = Some(turns.first()?.agent.clone());
            Some(Self { kind, agent, turns: turns.iter().map(|turn| turn.number).collect() })
        };
        let asked_with = |turn: &Turn| {
            let mut questions = conversation.questions().iter();
            questions.any(|asked| asked.turn == turn.number && asked.message.id.as_deref() == Some(id))
        };
        let is_task = |task: &str| task == id || typed::short_id(task).as_deref() == Some(id);
        (conversation.id == id)
            .then(|| Self::whole("conversation"))
            .or_else(|| conversation.trace_id().eq_ignore_ascii_case(id).then(|| Self::whole("trace")))
            .or_else(|| among_turns("task", &|turn| turn.task.as_deref().is_some_and(is_task)))
            .or_else(|| among_turns("context", &|turn| conversation.context_of(turn).is_some_and(|known| *known == id)))
            .or_else(|| among_turns("message", &|turn| turn.message_id == id || asked_with(turn)))
            .or_else(|| id.starts_with('#').then(|| Self::whole("conversation")))
    }
}

/// For people: "a task id at flights, in turns 1, 2".
impl std::fmt::Display for IdMatch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "a {} id", self.kind)?;
        self.agent.iter().try_for_each(|agent| write!(f, " at {agent}"))?;
        match &self.turns[..] {
            [] => Ok(()),
            [turn] => write!(f, ", in turn {turn}"),
            turns => write!(f, ", in turns {}", Vec::from_iter(turns.iter().map(ToString::to_string)).join(", ")),
        }
    }
}

/// A whole conversation with its facts, as of one record.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct FullView {
    /// In JSON, its fields stand beside the others.
    #[serde(flatten)]
    pub conversation: ConversationView,
    /// The last record that it covers.
    pub seq: usize,
    /// By name.
    pub facts: BTreeMap<FactName, FactView>,
}

/// A fact's newest version, and who may know it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct FactView {
    /// Counted from 1.
    pub version: u32,
    /// Its newest value.
    pub value: Value,
    /// The agents that get it in their summary.
    pub share: Vec<AgentName>,
    /// The agents that get it when they ask.
    pub on_request: Vec<AgentName>,
    /// Whether it is guarded and masked.
    pub sensitive: bool,
    /// Who has recorded this value and why, oldest first.
    pub statements: Vec<Statement>,
}

impl FactView {
    /// Who may know it.
    pub fn release(&self) -> Release {
        Release { share: self.share.iter().cloned().collect(), on_request: self.on_request.iter().cloned().collect() }
    }

    pub(super) fn of(fact: &StoredFact) -> Self {
        Self {
            version: fact.version(),
            value: fact.value().clone(),
            share: fact.release.share.iter().cloned().collect(),
            on_request: fact.release.on_request.iter().cloned().collect(),
            sensitive: fact.sensitive,
            statements: fact.statements().to_vec(),
        }
    }
}

impl FullView {
    /// The view of a conversation that was folded from `seq` records.
    pub fn of(conversation: &ConversationState, seq: usize) -> Self {
        Self { conversation: conversation.view(), seq, facts: conversation.facts() }
    }
}
