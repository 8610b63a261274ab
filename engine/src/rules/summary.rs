//! The part that brings an agent's context up to date, worked out afresh for each turn.

use serde_json::{Map, Value, json};

use super::guard;
use crate::projections::{Aim, ContextId, Conversation, Disclosure, Origin, Part, Task, Turn};

/// A summary, and the facts that it carries.
#[derive(Default)]
pub(super) struct Summary {
    fields: Map<String, Value>,
    pub disclosures: Vec<Disclosure>,
}

impl Summary {
    /// The facts shared with `agent` that `context` has not had at their current version, less those in `carried`.
    pub fn of(state: &Conversation, agent: &str, context: Option<&ContextId>, carried: &[Disclosure]) -> Self {
        let reached = |turn: &&Turn| turn.confirmed && turn.agent == agent && state.context_of(turn) == context;
        let had = |disclosure: &Disclosure| {
            let mut earlier = state.turns.iter().filter(reached).flat_map(Turn::all_disclosures);
            carried.contains(disclosure) || (context.is_some() && earlier.any(|earlier| earlier == disclosure))
        };
        let mut summary = Self::default();
        let mut facts = Map::new();
        for (name, fact) in state.facts.iter().filter(|(_, fact)| fact.release.share.contains(agent)) {
            let disclosure = Disclosure::Fact { name: name.clone(), version: fact.version() };
            if !had(&disclosure) {
                facts.insert(name.to_string(), fact.value().clone());
                summary.disclosures.push(disclosure);
            }
        }
        if !facts.is_empty() {
            summary.fields.insert("facts".into(), facts.into());
        }
        summary
    }

    /// Adds the request and the answers that a lost task had, as far as the agent may still know them.
    pub fn recap(&mut self, state: &Conversation, lost: &Task, carrier: &Turn) {
        let agent = &carrier.agent;
        let mut earlier = Vec::new();
        for turn in lost.turns.iter().filter_map(|number| state.turn(*number)) {
            let entry = match turn.answers().and_then(|question| state.question(question)) {
                _ if carrier.origin == Origin::Redirected(turn.number) || turn.secret => continue,
                Some(question) => json!({ "question": question.text(), "answer": turn.parts }),
                None => json!({ "request": turn.parts }),
            };
            if guard::revoked(state, agent, &turn.disclosures).is_empty()
                && guard::spelled_out(state, agent, [&Part::data(entry.clone())], &[]).is_empty()
            {
                earlier.push(entry);
                let new = turn.disclosures.iter().filter(|disclosure| !self.disclosures.contains(disclosure));
                self.disclosures.extend(new.cloned().collect::<Vec<_>>());
            }
        }
        let answering = match carrier.origin {
            Origin::Redirected(original) => state.turn(original).and_then(Turn::answers),
            _ => carrier.answers(),
        };
        if let Some(question) = answering.and_then(|question| state.question(question))
            && guard::spelled_out(state, agent, &question.message.parts, &[]).is_empty()
        {
            earlier.push(json!({ "question": question.text() }));
        }
        if !earlier.is_empty() {
            self.fields.insert("earlier".into(), earlier.into());
        }
    }

    /// None if there is nothing to tell.
    pub fn part(&self) -> Option<Part> {
        (!self.fields.is_empty()).then(|| Part::data(self.fields.clone()))
    }
}

/// The summary that a message would most likely carry, so that the guard can refuse it before it is a turn.
pub(super) fn preview(state: &Conversation, agent: &str, aim: &Aim, carried: &[Disclosure]) -> Option<Part> {
    let thread = state.threads.get(agent);
    let context = match aim {
        Aim::Answer(id) => state.question(*id).and_then(|it| thread?.task(&it.task)?.context_id.as_ref()),
        _ => thread.and_then(|thread| thread.context_id()),
    };
    Summary::of(state, agent, context, carried).part()
}
