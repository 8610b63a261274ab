//! Which agents know a fact, or anything about a person, across all conversations.

use std::collections::{BTreeMap, BTreeSet};

use projections::{
    AgentName, ConversationState, Delivery, FactName, Lookup, StoredFact, Timestamp, TurnNumber,
    finder::Mask,
    told::{AgentTold, Told},
    typed,
};
use serde::Serialize;
use serde_json::Value;
use spelling::MASK;

use crate::{
    error::LogError,
    read::{Reader, Unreadable, mask_or_blanket},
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
        Self { fact: Some(typed::composed(&name.into())), ..self }
    }

    /// Only the conversations that hold this person's data. They are found by index; without it, all are read.
    pub fn subject(self, subject: impl Into<String>) -> Self {
        Self { subject: Some(subject.into()), ..self }
    }

    /// Whether the answer shows sensitive values. By default they are masked.
    pub fn reveal(self, reveal: bool) -> Self {
        Self { reveal, ..self }
    }

    fn is_about(&self, name: &FactName) -> bool {
        self.fact.as_deref().is_none_or(|fact| *name == fact)
    }
}

/// The answer to an [`Inquiry`].
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct WhoKnows {
    /// The agents that know the fact. If no fact was named, every agent that was or may have been sent anything.
    pub agents: BTreeSet<AgentName>,
    /// Each time that a version of a fact crossed, by conversation, agent and turn.
    pub disclosures: Vec<Knowledge>,
    /// How many conversations have the fact or its value, or were read if no fact was named.
    /// Zero suggests a misspelled name.
    pub conversations: usize,
    /// Those that could not be read. If there are any, more agents may know than are listed.
    pub unreadable: Vec<Unreadable>,
    /// Subjects that differ from the one asked for only in letter case. They may be other people, so they are left out.
    pub near_matches: Vec<String>,
}

/// One agent's knowledge of one version of a fact.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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
    /// The subject's other conversation that has that version, if this one never recorded the value.
    pub recorded_in: Option<String>,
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
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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
    /// A value that one conversation recorded is looked for in all that have a subject in common with it.
    /// The answer is whole only if it has no [`unreadable`](WhoKnows::unreadable) conversation. Erased ones are gone.
    pub fn who_knows(&self, inquiry: &Inquiry) -> Result<WhoKnows, LogError> {
        let mut answer = WhoKnows::default();
        answer.unreadable = match &inquiry.subject {
            Some(subject) => {
                let page = self.by_subject(subject)?;
                answer.near_matches = self.near_matches(subject)?;
                let pool = SubjectFacts::of(&Vec::from_iter(page.conversations.iter().flat_map(Recorded::all)));
                page.conversations.iter().for_each(|conversation| answer.add(self, conversation, &pool, inquiry));
                page.unreadable
            }
            None => {
                let pools = self.facts_by_person(inquiry)?;
                self.visit_all(|conversation| {
                    let people = conversation.subjects.iter().map(|subject| typed::subject::person(subject));
                    let recorded = people.filter_map(|person| pools.get(&person)).flatten();
                    answer.add(self, conversation, &SubjectFacts::of(recorded), inquiry);
                })?
            }
        };
        Ok(answer)
    }

    /// The facts that are asked about, under each subject of the conversation that recorded them.
    fn facts_by_person(&self, inquiry: &Inquiry) -> Result<BTreeMap<String, Vec<Recorded>>, LogError> {
        let mut pools = BTreeMap::<_, Vec<_>>::new();
        self.visit_all(|conversation| {
            for subject in &conversation.subjects {
                let asked = Recorded::all(conversation).filter(|recorded| inquiry.is_about(&recorded.name));
                let mut asked = asked.peekable();
                if asked.peek().is_some() {
                    pools.entry(typed::subject::person(subject)).or_default().extend(asked);
                }
            }
        })?;
        Ok(pools)
    }
}

/// A fact, and the conversation that recorded it.
struct Recorded {
    conversation: String,
    name: FactName,
    fact: StoredFact,
}

impl Recorded {
    fn all(conversation: &ConversationState) -> impl Iterator<Item = Self> {
        let facts = conversation.recorded_facts().iter();
        facts.map(|(name, fact)| Self { conversation: conversation.id.clone(), name: name.clone(), fact: fact.clone() })
    }
}

/// The values that all of one person's conversations have recorded.
#[derive(Default)]
struct SubjectFacts {
    /// Each distinct value is a version, in the order of recording.
    facts: BTreeMap<FactName, StoredFact>,
    /// The conversation that first recorded each of those versions, and its number there.
    origins: BTreeMap<(FactName, u32), (String, u32)>,
}

impl SubjectFacts {
    fn of<'a>(recorded: impl IntoIterator<Item = &'a Recorded>) -> Self {
        let mut all = Vec::new();
        for recorded in recorded {
            all.extend(recorded.fact.versions.iter().zip(1..).map(|(version, number)| (version, number, recorded)));
        }
        all.sort_by_key(|(version, ..)| version.recorded_at);
        let mut pool = Self::default();
        for (version, number, Recorded { conversation, name, fact }) in all {
            let pooled = pool.facts.entry(name.clone()).or_default();
            pooled.sensitive |= fact.sensitive;
            if pooled.versions.iter().all(|known| known.value != version.value) {
                pooled.versions.push(version.clone());
                pool.origins.insert((name.clone(), pooled.version()), (conversation.clone(), number));
            }
        }
        pool
    }

    /// Where a conversation spells out a value that only the others recorded.
    fn found_in(&self, conversation: &ConversationState) -> Vec<Knowledge> {
        if self.facts.is_empty() {
            return Vec::new();
        }
        let told = Told::of(&conversation.with_facts(self.facts.clone())).agents;
        let found = told.iter().flat_map(|(agent, told)| knowledge(&conversation.id, agent, told));
        let is_its_own = |known: &Knowledge| {
            let fact = conversation.recorded_facts().get(&known.fact);
            fact.is_some_and(|fact| fact.versions.iter().any(|version| version.value == known.value))
        };
        let with_origin = |known: Knowledge| {
            let (origin, version) = self.origins.get(&(known.fact.clone(), known.version))?.clone();
            Some(Knowledge { version, recorded_in: Some(origin), ..known })
        };
        found.filter(|known| !is_its_own(known)).filter_map(with_origin).collect()
    }
}

impl WhoKnows {
    fn add(&mut self, reader: &Reader, conversation: &ConversationState, pool: &SubjectFacts, inquiry: &Inquiry) {
        let is_asked = |name: &FactName| inquiry.is_about(name);
        let mut found = pool.found_in(conversation);
        found.retain(|known| is_asked(&known.fact));
        if inquiry.fact.is_some() && found.is_empty() && !conversation.recorded_facts().keys().any(is_asked) {
            return;
        }
        self.conversations += 1;
        self.agents
            .extend(conversation.hosted().into_iter().filter(|_| inquiry.fact.is_none()).map(|it| it.agent.clone()));
        for (agent, told) in Told::of(conversation).agents {
            found.extend(knowledge(&conversation.id, &agent, &told).into_iter().filter(|known| is_asked(&known.fact)));
            self.agents.extend((inquiry.fact.is_none() && !told.turns.is_empty()).then_some(agent));
        }
        found.sort_by(|a, b| (&a.agent, a.turn).cmp(&(&b.agent, b.turn)));
        self.agents.extend(found.iter().map(|known| known.agent.clone()));
        if !inquiry.reveal && !found.is_empty() {
            let facts = if conversation.subjects.is_empty() { conversation.recorded_facts() } else { &pool.facts };
            let mask = mask_or_blanket(reader, conversation);
            found.iter_mut().for_each(|known| known.mask(facts, &mask));
        }
        self.disclosures.extend(found);
    }
}

impl Knowledge {
    fn mask(&mut self, facts: &BTreeMap<FactName, StoredFact>, mask: &Mask) {
        if facts.get(&self.fact).is_some_and(|fact| fact.sensitive) {
            self.value = MASK.into();
        }
        mask.mask_json(&mut self.value);
        let texts = self.endpoint.iter_mut().chain(&mut self.recorded_in).chain([&mut self.conversation]);
        texts.for_each(|text| *text = mask.mask_text(text));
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
            recorded_in: None,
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
    known.collect()
}
