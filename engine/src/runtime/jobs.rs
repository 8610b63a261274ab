//! The calls that one conversation has under way: one for each piece of work in its plan.

use std::collections::BTreeMap;

use rules::plan::Work;
use tokio::task::{AbortHandle, JoinSet};

use super::{calls::Done, following::Hearing};
use crate::error::{Error, Result};

#[derive(Default)]
pub(super) struct Jobs {
    running: JoinSet<Done>,
    slots: BTreeMap<Work, Slot>,
}

#[derive(Default)]
struct Slot {
    round: Option<AbortHandle>,
    /// What the last round left for the next.
    left: Hearing,
    /// Whether any round has ended.
    reported: bool,
    /// Whether it holds a stream that its task may depend on.
    fragile: bool,
}

impl Jobs {
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// The work that has yet to report for the first time.
    pub fn first_rounds(&self) -> impl Iterator<Item = &Work> {
        self.slots.iter().filter(|(_, slot)| !slot.reported).map(|(work, _)| work)
    }

    pub fn is_running(&self, work: &Work) -> bool {
        self.slots.get(work).is_some_and(|slot| slot.round.is_some())
    }

    /// Stops all other work, and throws away any result that it has already.
    pub fn retain(&mut self, wanted: impl Fn(&Work) -> bool) {
        self.slots.retain(|work, slot| {
            let keep = wanted(work);
            slot.round.iter().filter(|_| !keep).for_each(AbortHandle::abort);
            keep
        });
    }

    pub fn is_fragile(&self, work: &Work) -> bool {
        self.slots.get(work).is_some_and(|slot| slot.fragile)
    }

    pub fn is_first(&self, work: &Work) -> bool {
        self.slots.get(work).is_none_or(|slot| !slot.reported)
    }

    pub fn take_hearing(&mut self, work: &Work) -> Hearing {
        self.slots.get_mut(work).map(|slot| std::mem::take(&mut slot.left)).unwrap_or_default()
    }

    pub fn start(&mut self, work: Work, round: impl Future<Output = Done> + Send + 'static) {
        self.slots.entry(work).or_default().round = Some(self.running.spawn(round));
    }

    /// Notes that a round has ended, or that another call has done the first round's job.
    pub fn hand_on(&mut self, work: Work, left: Hearing) {
        let slot = self.slots.entry(work).or_default();
        slot.round.take().inspect(AbortHandle::abort);
        slot.fragile = left.is_fragile();
        (slot.left, slot.reported) = (left, true);
    }

    /// The next result of work that is still wanted. It never ends while there is none.
    pub async fn next(&mut self) -> Result<(Work, Done)> {
        while let Some(joined) = self.running.join_next_with_id().await {
            let id = joined.as_ref().map_or_else(|error| error.id(), |(id, _)| *id);
            let mut slots = self.slots.iter_mut();
            if let Some((work, slot)) = slots.find(|(_, slot)| slot.round.as_ref().is_some_and(|it| it.id() == id)) {
                slot.round = None;
                // Only a panic or the end of the runtime stops a round that is wanted.
                return joined
                    .map(|(_, done)| (work.clone(), done))
                    .map_err(|error| if error.is_panic() { Error::Panicked } else { Error::Stopped });
            }
        }
        std::future::pending().await
    }
}
