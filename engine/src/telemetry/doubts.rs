//! The gauges of the turns in doubt. Such a turn is always being looked for, so its conversation stays loaded.

use std::sync::{Mutex, PoisonError};

use metrics::gauge;
use projections::{ConversationState, Lookup, Phase, Timestamp};

use super::names;

/// Since when each turn has been in doubt, oldest first. A gauge belongs to the process, so this spans its ledgers.
static ALL: Mutex<Vec<Timestamp>> = Mutex::new(Vec::new());

/// One conversation's share of the gauges.
#[derive(Default)]
pub(super) struct Doubts(Vec<Timestamp>);

impl Doubts {
    pub fn update(&mut self, state: &ConversationState) {
        let doubts = state.turns().iter().filter_map(|turn| match turn.phase {
            Phase::Doubt { since, .. } => Some(since),
            _ => None,
        });
        self.set(doubts.collect());
    }

    fn set(&mut self, now: Vec<Timestamp>) {
        if now == self.0 {
            return;
        }
        let mut all = ALL.lock().unwrap_or_else(PoisonError::into_inner);
        for since in std::mem::replace(&mut self.0, now) {
            if let Ok(index) = all.binary_search(&since) {
                all.remove(index);
            }
        }
        for since in &self.0 {
            let index = all.partition_point(|earlier| earlier <= since);
            all.insert(index, *since);
        }
        gauge!(names::IN_DOUBT).set(all.len() as f64);
        gauge!(names::OLDEST_DOUBT).set(all.first().map_or(0.0, |since| since.as_millis() as f64 / 1000.0));
    }
}

impl Drop for Doubts {
    fn drop(&mut self) {
        self.set(Vec::new());
    }
}
