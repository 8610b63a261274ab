//! The trip as the ledger has it.

use std::collections::BTreeMap;

use a2a_ledger::{
    ConversationState, FactName, TurnNumber,
    record::{Disclosure, Envelope, Event, Inconsistent, Record},
    view::{ConversationView, Told, TurnView},
};

pub struct Trip {
    pub state: ConversationState,
    pub view: ConversationView,
    pub told: Told,
    envelopes: BTreeMap<TurnNumber, Envelope>,
}

impl Trip {
    pub fn of(records: Vec<Record>) -> Result<Self, Inconsistent> {
        let state = ConversationState::fold(&records)?;
        let envelopes = records.into_iter().flat_map(|record| record.events).filter_map(|event| match event {
            Event::TurnAddressed { turn, envelope, .. } => Some((turn, envelope)),
            _ => None,
        });
        Ok(Self { view: state.view(), told: Told::of(&state), state, envelopes: envelopes.collect() })
    }

    pub fn turns_to(&self, agent: &str) -> impl Iterator<Item = &TurnView> {
        self.view.turns.iter().filter(move |turn| turn.agent == agent)
    }

    /// The facts in a turn's message and in its summary.
    pub fn facts_in<'a>(&'a self, turn: &'a TurnView) -> impl Iterator<Item = &'a FactName> {
        let summary = self.envelopes.get(&turn.turn).into_iter().flat_map(|envelope| &envelope.disclosures);
        turn.facts.iter().chain(summary.filter_map(|disclosure| match disclosure {
            Disclosure::Fact { name, .. } => Some(name),
            _ => None,
        }))
    }

    /// The turn that started the task which this one refers to.
    pub fn referred_to_by(&self, turn: &TurnView) -> Option<TurnNumber> {
        let task = self.envelopes.get(&turn.turn)?.references.first()?;
        self.turns_to(&turn.agent).find(|earlier| earlier.task_id.as_ref() == Some(task)).map(|earlier| earlier.turn)
    }
}
