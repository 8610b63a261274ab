//! Checks a message against the sensitive values of its subjects' other conversations.
//!
//! Those values are used for the search and never recorded. The names of the facts that it finds are written into the
//! input, so that replay needs no other conversation.

use std::collections::BTreeSet;

use projections::{
    Address, ConversationState, Extras, FactName, Inconsistent, Input, IssuedCommand, Lookup, NewMessage, Part,
    StoredCommand, Timestamp, TurnNumber,
    finder::{Elsewhere, Finder},
};

use super::{
    Decider, Decision, accept,
    address::{envelope_if_it_left, may_leave},
    decide,
};

/// An input that may send a message, with the values to check that message against.
pub struct Screening {
    pub input: Input,
    /// The message's true parts, if it answers a request for authorization.
    pub secret: Option<Vec<Part>>,
    pub elsewhere: Elsewhere,
}

/// What [`decide`] gives, with the input as it is to be recorded.
type Screened = Result<(Input, Decision), Inconsistent>;

impl Screening {
    pub fn decide(mut self, state: &mut ConversationState, now: Timestamp) -> Screened {
        if self.elsewhere.is_empty() {
            return decide(state, &self.input, now).map(|decision| (self.input, decision));
        }
        if let Input::Ready { turn, .. } = self.input {
            return self.screen_turn(state, turn, now);
        }
        if let Some(new) = message_in(&mut self.input) {
            let parts = self.secret.as_ref().unwrap_or(&new.parts);
            let (agent, added) = accept::added_parts(state, new, parts);
            let extras_part = new.extras.as_part();
            let ids = agent.as_ref().zip(new.gateway.as_ref()).and_then(|(agent, it)| state.chosen_ids(agent, it));
            let finder = agent.map(|agent| self.elsewhere.withheld_from(&agent, state)).unwrap_or_default();
            new.withheld = names(&finder, parts.iter().chain(&added).chain(&extras_part).chain(&ids));
        }
        let decision = decide(state, &self.input, now)?;
        // The message is stored empty, since erasing the conversation that owns the value would miss a copy here.
        if let Some(new) = message_in(&mut self.input).filter(|it| !it.withheld.is_empty() && decision.result.is_err())
        {
            new.parts.clear();
            new.extras = Extras::default();
            if let Some(request) = &mut new.gateway {
                request.context = None;
                request.digest = None;
                request.references.clear();
            }
        }
        Ok((self.input, decision))
    }

    /// A turn's summary is fixed only as its attempt starts, so it is searched as it would be addressed now.
    fn screen_turn(self, state: &mut ConversationState, number: TurnNumber, now: Timestamp) -> Screened {
        let Self { input: ready, secret, elsewhere } = self;
        let facts = state.turn(number).and_then(|turn| {
            let mut leaving = turn.clone();
            leaving.address = Address::Fixed(envelope_if_it_left(state, turn, now)?);
            let beside = state.sent_beside(&leaving);
            let parts = secret.iter().flatten().chain(leaving.sent_parts()).chain(&beside);
            Some(names(&elsewhere.withheld_from(&turn.agent, state), parts)).filter(|facts| !facts.is_empty())
        });
        let input = facts.map_or(ready, |facts| Input::Withheld { turn: number, facts });
        decide(state, &input, now).map(|decision| (input, decision))
    }

    /// About how many bytes there are to search, or none if nothing is guarded.
    pub fn size(&self, state: &ConversationState) -> usize {
        /// Readying the search for one more value takes about as long as searching this many bytes.
        const VALUE: usize = 1024;
        if self.elsewhere.is_empty() && state.sensitive_facts().next().is_none() {
            return 0;
        }
        let message: usize = match &self.input {
            Input::Command(IssuedCommand { command: StoredCommand::Send(new), .. }) => {
                new.parts.iter().chain(accept::passed_on(state, new)).map(Part::size).sum()
            }
            Input::Ready { turn, .. } => state.turn(*turn).iter().flat_map(|it| it.sent_parts()).map(Part::size).sum(),
            _ => 0,
        };
        message
            + self.secret.iter().flatten().map(Part::size).sum::<usize>()
            + VALUE * (self.elsewhere.len() + state.unready_values())
    }
}

fn message_in(input: &mut Input) -> Option<&mut NewMessage> {
    if let Input::Command(IssuedCommand { command: StoredCommand::Send(new), .. }) = input { Some(new) } else { None }
}

fn names<'a>(finder: &Finder, parts: impl IntoIterator<Item = &'a Part>) -> Vec<FactName> {
    Vec::from_iter(BTreeSet::from_iter(finder.found_in(parts).into_iter().map(|(name, _version)| name)))
}

impl Decider<'_> {
    pub(super) fn withhold(&mut self, number: TurnNumber, facts: &[FactName]) -> Option<()> {
        let agent = self.state.turn(number).filter(|turn| may_leave(self.state, turn, self.now))?.agent.clone();
        let why = self.refuse(agent, facts.to_vec()).to_string();
        self.withdraw(number, why);
        Some(())
    }
}
