//! What each agent was told, worked out from the parts that were sent rather than from what anyone declared.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;

use crate::{
    AgentName, ArtifactRef, ConversationState, Delivery, Disclosure, Extras, FactName, FactVersion, Lookup, MessageId,
    Part, RefusedMessage, Source, TaskId, Timestamp, Turn, TurnNumber, finder::Finder,
};

/// Everything that the agents of one conversation were or may have been told. Values are not masked.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Told {
    /// The caller's id.
    pub conversation: String,
    /// Every agent that was written to, or that a message was kept from.
    pub agents: BTreeMap<AgentName, AgentTold>,
}

/// What one agent was told.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct AgentTold {
    /// The turns whose bytes left, or may have.
    pub turns: Vec<ToldTurn>,
    /// One entry for each version of a fact in each of those turns.
    pub facts: Vec<ToldFact>,
    /// Other tasks' artifacts that were passed on to it.
    pub artifacts: Vec<ToldArtifact>,
    /// Values that it knows without our telling, since they are in what it sent us.
    pub gave: Vec<GivenFact>,
    /// What was kept from it.
    pub refused: Vec<RefusedMessage>,
}

/// A message as it was sent.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ToldTurn {
    /// Its number.
    pub turn: TurnNumber,
    /// The same on every attempt.
    pub message_id: MessageId,
    /// How sure we are that the agent has it.
    pub delivery: Delivery,
    /// When it first left.
    pub sent_at: Timestamp,
    /// Where it last went.
    pub endpoint: Option<String>,
    /// Where earlier attempts went, if the agent's address changed between them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub earlier_endpoints: Vec<String>,
    /// The message, then its summary.
    pub parts: Vec<Part>,
    /// What went beside the parts.
    #[serde(flatten)]
    pub extras: Extras,
    /// Whether the message answered a request for authorization, so that a placeholder stands for it.
    pub secret: bool,
}

/// A version of a fact that a turn carried.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ToldFact {
    /// The fact's name.
    pub name: FactName,
    /// Counted from 1.
    pub version: u32,
    /// That version's value.
    pub value: Value,
    /// The turn that carried it.
    pub turn: TurnNumber,
    /// How sure we are that the agent has it.
    pub delivery: Delivery,
    /// Whether the agent has not had the newest value.
    pub stale: bool,
    /// Where the value came from.
    pub source: Source,
    /// Whether reports mask the value.
    pub sensitive: bool,
    /// Whether the engine put it there on purpose. If not, its value was found in the parts.
    pub declared: bool,
    /// Whether only some leaves of a structured value were found.
    pub partial: bool,
}

/// An artifact that a turn passed on.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ToldArtifact {
    /// Which artifact it is.
    pub from: ArtifactRef,
    /// The turn that carried it.
    pub turn: TurnNumber,
    /// How sure we are that the agent has it.
    pub delivery: Delivery,
}

/// A version of a fact that an agent sent us before we had told it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct GivenFact {
    /// The fact's name.
    pub name: FactName,
    /// Counted from 1.
    pub version: u32,
    /// That version's value.
    pub value: Value,
    /// The turn that it was replying to.
    pub turn: TurnNumber,
    /// The task that it came from, if there was one.
    pub task: Option<TaskId>,
    /// The artifact that the fact names as its source. None if the value was found in a reply.
    pub artifact: Option<String>,
    /// Whether the agent has not had the newest value.
    pub stale: bool,
    /// Whether reports mask the value.
    pub sensitive: bool,
    /// Whether only some leaves of a structured value were found.
    pub partial: bool,
}

/// How a version of a fact came to be in a message, from the weakest evidence to the strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Certainty {
    Partial,
    Spelled,
    Declared,
}

type Versions = BTreeMap<(FactName, u32), Certainty>;

impl Told {
    /// What the agents of this conversation were told.
    pub fn of(conversation: &ConversationState) -> Self {
        let finder = Finder::new(conversation);
        let mut agents = BTreeMap::<AgentName, AgentTold>::new();
        for turn in conversation.turns() {
            let agent = agents.entry(turn.agent.clone()).or_default();
            if let Some(delivery) = turn.delivery() {
                agent.note_sent(conversation, &finder, turn, delivery);
                agent.note_received(conversation, &finder, turn);
            }
        }
        for refused in &conversation.refused {
            agents.entry(refused.agent.clone()).or_default().refused.push(refused.clone());
        }
        agents.values_mut().for_each(|agent| agent.mark_stale(conversation));
        Self { conversation: conversation.id.clone(), agents }
    }
}

impl AgentTold {
    /// The turn with this number, if it went to this agent.
    pub fn turn(&self, number: TurnNumber) -> Option<&ToldTurn> {
        self.turns.get(self.turns.binary_search_by_key(&number, |sent| sent.turn).ok()?)
    }

    fn note_sent(&mut self, conversation: &ConversationState, finder: &Finder, turn: &Turn, delivery: Delivery) {
        self.turns.push(ToldTurn::of(turn, delivery));
        let mut declared = Vec::new();
        for disclosure in turn.all_disclosures() {
            match disclosure {
                Disclosure::Fact { name, version } => declared.push((name.clone(), *version)),
                Disclosure::Artifact(from) => {
                    self.artifacts.push(ToldArtifact { from: from.clone(), turn: turn.number, delivery });
                }
            }
        }
        let beside = conversation.sent_beside(turn);
        let mut versions = versions_in(finder, turn.sent_parts().chain(&beside), declared);
        let mut possible = Versions::new();
        for disclosure in &turn.earlier_disclosures {
            if let Disclosure::Fact { name, version } = disclosure {
                possible.insert((name.clone(), *version), Certainty::Declared);
            }
        }
        possible.retain(|version, _| versions.get(version).is_none_or(|certainty| *certainty == Certainty::Partial));
        versions.retain(|version, _| !possible.contains_key(version));
        let sent = versions.into_iter().map(|version| (version, delivery));
        let possible = possible.into_iter().map(|version| (version, Delivery::Possible));
        for (((name, version), certainty), delivery) in sent.chain(possible) {
            let Some((recorded, sensitive)) = look_up(conversation, &name, version) else { continue };
            self.facts.push(ToldFact {
                name,
                version,
                value: recorded.value.clone(),
                turn: turn.number,
                delivery,
                stale: false,
                source: recorded.source.clone(),
                sensitive,
                declared: certainty == Certainty::Declared,
                partial: certainty == Certainty::Partial,
            });
        }
    }

    fn note_received(&mut self, conversation: &ConversationState, finder: &Finder, turn: &Turn) {
        // A task's present artifacts are attributed to the last turn that reached it.
        let task = conversation.task_of(turn).filter(|task| task.turns.last() == Some(&turn.number));
        let questions = conversation.questions().iter().filter(|question| question.turn == turn.number);
        let artifacts = turn.received.artifacts.iter().chain(task.iter().flat_map(|task| &task.artifacts));
        let parts = (turn.received.reply.iter())
            .chain(questions.flat_map(|question| &question.message.parts))
            .chain(artifacts.flat_map(|artifact| &artifact.parts))
            .chain(&turn.received.progress)
            .chain(&turn.received.history);
        let sourced_here = |version: &FactVersion| match &version.source {
            Source::Artifact(from) if from.agent == turn.agent && Some(&from.task) == turn.task.as_ref() => {
                Some(from.artifact.clone())
            }
            _ => None,
        };
        let sourced = conversation.facts.iter().filter(|_| task.is_some()).flat_map(|(name, fact)| {
            let versions = fact.versions.iter().zip(1..).filter(|(version, _)| sourced_here(version).is_some());
            versions.map(|(_, number)| (name.clone(), number))
        });
        for ((name, version), certainty) in versions_in(finder, parts, sourced) {
            let Some((recorded, sensitive)) = look_up(conversation, &name, version) else { continue };
            let partial = certainty == Certainty::Partial;
            let covers = |known: &FactName, value: &Value, only_part: bool| {
                *known == name && (partial || (*value == recorded.value && !only_part))
            };
            let echoed = self.facts.iter().any(|told| covers(&told.name, &told.value, told.partial));
            let is_source = certainty == Certainty::Declared;
            if is_source {
                self.gave.retain(|given| given.name != name || given.version != version);
            } else if echoed || self.gave.iter().any(|given| covers(&given.name, &given.value, given.partial)) {
                continue;
            }
            self.gave.push(GivenFact {
                name,
                version,
                value: recorded.value.clone(),
                turn: turn.number,
                task: turn.task.clone(),
                artifact: sourced_here(recorded),
                stale: false,
                sensitive,
                partial,
            });
        }
    }

    fn mark_stale(&mut self, conversation: &ConversationState) {
        let told = self.facts.iter().map(|fact| (&fact.name, &fact.value, fact.partial));
        let given = self.gave.iter().map(|fact| (&fact.name, &fact.value, fact.partial));
        let is_newest =
            |name: &FactName, value: &Value| conversation.facts.get(name).is_some_and(|fact| fact.value() == value);
        let known = told.chain(given);
        let whole = known.clone().filter(|(name, value, partial)| !partial && is_newest(name, value));
        let whole: BTreeSet<_> = whole.map(|(name, ..)| name).collect();
        let stale = known.filter(|(name, value, _)| !is_newest(name, value) && !whole.contains(name));
        let stale: BTreeSet<_> = stale.map(|(name, ..)| name.clone()).collect();
        self.facts.iter_mut().for_each(|fact| fact.stale = stale.contains(&fact.name));
        self.gave.iter_mut().for_each(|fact| fact.stale = stale.contains(&fact.name));
    }
}

impl ToldTurn {
    fn of(turn: &Turn, delivery: Delivery) -> Self {
        let left = turn.attempts.iter().filter(|attempt| attempt.may_have_left());
        let mut endpoints: Vec<String> = left.clone().filter_map(|attempt| attempt.endpoint.clone()).collect();
        endpoints.dedup();
        Self {
            turn: turn.number,
            message_id: turn.message_id.clone(),
            delivery,
            sent_at: left.map(|attempt| attempt.at).next().unwrap_or(turn.accepted_at),
            endpoint: endpoints.pop(),
            earlier_endpoints: endpoints,
            parts: turn.sent_parts().cloned().collect(),
            extras: turn.sent_extras(),
            secret: turn.submission.secret,
        }
    }
}

/// The versions in some parts: those that are known to be there, and those whose values are found.
fn versions_in<'a>(
    finder: &Finder,
    parts: impl IntoIterator<Item = &'a Part>,
    declared: impl IntoIterator<Item = (FactName, u32)>,
) -> Versions {
    let certainty = |partial| if partial { Certainty::Partial } else { Certainty::Spelled };
    let found = finder.search(parts).map(|(version, partial)| (version, certainty(partial)));
    let mut versions: Versions = found.chain(declared.into_iter().map(|key| (key, Certainty::Declared))).collect();
    // Versions of a structured value share leaves. If one version is there whole, it accounts for the partial matches
    // of the others.
    let whole = versions.iter().filter(|(_, certainty)| **certainty > Certainty::Partial);
    let whole: BTreeSet<FactName> = whole.map(|((name, _), _)| name.clone()).collect();
    versions.retain(|(name, _), certainty| *certainty > Certainty::Partial || !whole.contains(name));
    versions
}

fn look_up<'a>(conversation: &'a ConversationState, name: &str, version: u32) -> Option<(&'a FactVersion, bool)> {
    let fact = conversation.facts.get(name)?;
    Some((fact.versions.get(version.checked_sub(1)? as usize)?, fact.sensitive))
}
