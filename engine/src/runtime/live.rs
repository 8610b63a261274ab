//! What a waiting caller is shown of a conversation.

use projections::{ConversationState, Turn, TurnNumber};
use rules::{caller, plan::Work};

use super::{Engine, jobs::Jobs};
use crate::error::Result;

/// A conversation's durable state, and how far the driver has got with it.
pub(crate) struct LiveState<'a> {
    pub state: &'a ConversationState,
    /// Its internal id, once it has a record.
    #[cfg_attr(not(feature = "console"), allow(dead_code))]
    pub stream: Option<u64>,
    pub(super) jobs: &'a Jobs,
    pub(super) engine: &'a Engine,
}

impl LiveState<'_> {
    /// The turn to report for this one, if it is at rest. If a job is watching it, that job reports first.
    pub fn resting(&self, number: TurnNumber) -> Result<Option<&Turn>> {
        let turn = rules::named_turn(self.state, number)?;
        match caller::turn_to_report(self.state, number) {
            Some(turn) => {
                Ok((!self.awaited_first_rounds().any(|work| caller::may_be_changed_by(turn, work))).then_some(turn))
            }
            None => self.can_reach(&turn.agent).map(|()| None),
        }
    }

    /// Whether nothing more will happen without a person, or without time passing.
    pub fn is_quiet(&self) -> Result<bool> {
        if self.is_moving() || caller::is_closing(self.state) || self.awaited_first_rounds().next().is_some() {
            return Ok(false);
        }
        caller::awaited_agents(self.state).try_for_each(|agent| self.can_reach(agent)).map(|()| true)
    }

    /// Whether each task that is followed, and each turn in doubt, has been looked up since the conversation loaded.
    pub fn is_fresh(&self) -> bool {
        !self.jobs.first_rounds().any(|work| matches!(work, Work::Follow(..) | Work::Search(_)))
    }

    /// Whether a turn or a cancel is under way with an agent that is configured.
    pub fn is_moving(&self) -> bool {
        caller::awaited_agents(self.state).any(|agent| self.can_reach(agent).is_ok())
    }

    /// The calls that have yet to report for the first time, and that a caller should wait for.
    fn awaited_first_rounds(&self) -> impl Iterator<Item = &Work> {
        let calls = self.jobs.first_rounds().filter(|work| !matches!(work, Work::Hosted(..)));
        calls.filter(|work| !caller::is_long_delayed(self.state, work, self.engine.world.now()))
    }

    /// Work for an agent that is not configured stays on record, but there is no use in waiting for it.
    pub fn can_reach(&self, agent: &str) -> Result<()> {
        self.engine.link(agent).map(drop)
    }
}
