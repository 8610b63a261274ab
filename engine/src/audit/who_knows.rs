//! Which agents know a fact, or anything about a person, across all conversations.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

use crate::{
    LogError, Reader,
    projections::{
        AgentName, Conversation, Delivery, FactName, Timestamp, TurnNumber,
        spelling::{Finder, MASK},
        told::{AgentTold, Told},
    },
};

/// What to ask [`Reader::who_knows`]. The default asks about every fact in every conversation.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Inquiry {
    fact: Option<String>,
    subject: Option<String>,
    reveal: bool,
}

impl Inquiry {
    /// Only the fact with this name.
    pub fn fact(self, name: impl Into<String>) -> Self {
        Self { fact: Some(name.into()), ..self }
    }

    /// Only the conversations that hold this person's data. They are found by index; without it, all are read.
    pub fn subject(self, subject: impl Into<String>) -> Self {
        Self { subject: Some(subject.into()), ..self }
    }

    /// Whether the answer shows sensitive values. By default they are masked.
    pub fn reveal(self, reveal: bool) -> Self {
        Self { reveal, ..self }
    }
}

/// The answer to an [`Inquiry`].
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct WhoKnows {
    /// The agents that know the fact. If no fact was named, every agent that was or may have been sent anything.
    pub agents: BTreeSet<AgentName>,
    /// Each time that a version of a fact crossed, by conversation, agent and turn.
    pub disclosures: Vec<Knowledge>,
    /// How many conversations have the fact, or were read if no fact was named. Zero suggests a misspelled name.
    pub conversations: usize,
}

/// One agent's knowledge of one version of a fact.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Knowledge {
    /// The caller's id for the conversation.
    pub conversation: String,
    /// Who knows.
    pub agent: AgentName,
    /// The fact's name.
    pub fact: FactName,
    /// Its version, from 1.
    pub version: u32,
    /// Its value in that version.
    pub value: Value,
    /// How the agent came to know it.
    pub how: Learned,
    /// The turn that carried it, or whose reply did.
    pub turn: TurnNumber,
    /// When that turn first left.
    pub sent_at: Timestamp,
    /// Where that turn went.
    pub endpoint: Option<String>,
    /// How sure it is that the agent has it.
    pub delivery: Delivery,
    /// Whether the agent has not had the newest value.
    pub stale: bool,
    /// Whether only some leaves of a structured value were found.
    pub partial: bool,
}

/// How an agent came to know a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Learned {
    /// The engine put it in a summary or an answer.
    Declared,
    /// A message spelled it out, though nobody declared it.
    Undeclared,
    /// The agent gave it to us.
    Gave,
}

impl Reader {
    /// Which agents were or may have been told a fact, or gave it to us.
    ///
    /// A conversation that cannot be read is an error, since an answer without it could be wrong. Erased ones are gone.
    pub fn who_knows(&self, inquiry: &Inquiry) -> Result<WhoKnows, LogError> {
        let mut answer = WhoKnows::default();
        match &inquiry.subject {
            Some(subject) => {
                self.by_subject(subject)?.iter().for_each(|conversation| answer.add(conversation, inquiry))
            }
            None => self.conversations().try_for_each(|read| read.map(|it| answer.add(&it, inquiry)))?,
        }
        Ok(answer)
    }
}

impl WhoKnows {
    fn add(&mut self, conversation: &Conversation, inquiry: &Inquiry) {
        let fact = inquiry.fact.as_deref();
        if fact.is_some_and(|fact| !conversation.facts.contains_key(fact)) {
            return;
        }
        self.conversations += 1;
        let mask = if inquiry.reveal { Finder::default() } else { Finder::sensitive(conversation) };
        for (agent, told) in Told::of(conversation).agents {
            let mut known = knowledge(&conversation.id, &agent, &told);
            known.retain(|known| fact.is_none_or(|fact| known.fact == fact));
            if !known.is_empty() || (fact.is_none() && !told.turns.is_empty()) {
                self.agents.insert(agent);
            }
            for known in &mut known {
                if !inquiry.reveal && conversation.facts.get(&known.fact).is_some_and(|fact| fact.sensitive) {
                    known.value = MASK.into();
                }
                mask.mask_json(&mut known.value);
                known
                    .endpoint
                    .iter_mut()
                    .chain([&mut known.conversation])
                    .for_each(|text| *text = mask.mask_text(text));
            }
            self.disclosures.extend(known);
        }
    }
}

fn knowledge(conversation: &str, agent: &AgentName, told: &AgentTold) -> Vec<Knowledge> {
    let facts = told.facts.iter().map(|it| {
        let how = if it.declared { Learned::Declared } else { Learned::Undeclared };
        (it.turn, how, &it.name, it.version, &it.value, it.stale, it.partial)
    });
    let gave =
        told.gave.iter().map(|it| (it.turn, Learned::Gave, &it.name, it.version, &it.value, it.stale, it.partial));
    let known = facts.chain(gave).filter_map(|(turn, how, fact, version, value, stale, partial)| {
        let sent = told.turn(turn)?;
        Some(Knowledge {
            conversation: conversation.to_owned(),
            agent: agent.clone(),
            fact: fact.clone(),
            version,
            value: value.clone(),
            how,
            turn,
            sent_at: sent.sent_at,
            endpoint: sent.endpoint.clone(),
            delivery: if how == Learned::Gave { Delivery::Confirmed } else { sent.delivery },
            stale,
            partial,
        })
    });
    let mut known: Vec<_> = known.collect();
    known.sort_by_key(|known| known.turn);
    known
}
