//! Nothing that only a notification says is in the log.
//!
//! The other checkers hold each state and result against the agent's own, so they catch any lesser trust in one.

use super::{Checked, States, ensure, text_of};
use crate::{agent::notify::LIE, world::World};

pub fn check(world: &World, _: &States) -> Checked {
    for record in world.published.iter().filter(|_| world.agents.iter().any(|agent| agent.notifies)) {
        ensure!(!text_of(record).contains(LIE), "record {} believes a notification", record.position);
    }
    Ok(())
}
