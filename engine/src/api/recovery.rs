//! Finishing what a crash or a short-lived program left.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use projections::{self, Lookup, Status, Turn, view::TurnView};

use super::{Conversation, Ledger};
use crate::error::Result;

/// How many conversations are recovered at once.
const AT_ONCE: usize = 1024;

/// What [`Ledger::recover`] did, and what it leaves.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Recovery {
    /// The turns that were unfinished, and the automatic ones that followed, as they now stand.
    pub turns: Vec<TurnView>,
    /// The conversations that were past their deadline, and have now ended.
    pub expired: Vec<String>,
    /// How many conversations were due to be erased, and now are.
    pub erased: u64,
    /// Every turn in the ledger that waits for a person.
    pub escalations: Vec<TurnView>,
}

impl Ledger {
    /// Follows every unfinished turn to its outcome or escalation, ends every overdue conversation, and erases
    /// those that are due.
    ///
    /// A ledger does this by itself unless it is [`on_demand`](crate::Builder::on_demand); the call then only waits
    /// for it. If one conversation fails, the others are still recovered before its error is returned.
    pub async fn recover(&self) -> Result<Recovery> {
        let now = self.0.engine.world.now();
        let (busy, overdue) = self.read(move |reader| Ok((reader.busy()?, reader.overdue(now)?))).await?;
        let unfinished = busy.conversations.into_iter().chain(overdue.conversations);
        let unfinished: BTreeMap<_, _> = unfinished.map(|state| (state.id.clone(), state)).collect();
        let finishing = stream::iter(unfinished).map(|(id, before)| finish(Conversation::new(self, &id), before));
        let mut recovery = Recovery::default();
        for part in finishing.buffered(AT_ONCE).collect::<Vec<_>>().await {
            let part = part?;
            recovery.turns.extend(part.turns);
            recovery.expired.extend(part.expired);
        }
        // Due erasures are swept for the whole ledger, so a confined handle leaves them.
        let forgotten = match self.1.is_empty() {
            true => self.0.engine.erase_all_due(self.0.engine.world.now()).await?,
            false => Default::default(),
        };
        recovery.erased = forgotten.erased;
        let inbox = self.read(|reader| reader.inbox()).await?;
        if let Some(unreadable) =
            [busy.unreadable, overdue.unreadable, forgotten.unreadable, inbox.unreadable].into_iter().flatten().next()
        {
            return Err(unreadable.error.into());
        }
        for state in inbox.conversations {
            let escalated = state.turns().iter().filter(|turn| turn.escalation.is_some());
            recovery.escalations.extend(escalated.map(|turn| turn.view(&state)));
        }
        Ok(recovery)
    }
}

async fn finish(conversation: Conversation, before: projections::ConversationState) -> Result<Recovery> {
    conversation
        .wait(move |live| {
            let state = live.state;
            let same =
                |turn: &Turn| before.turn(turn.number).is_some_and(|it| it.is_settled() && it.phase == turn.phase);
            let turns = state.turns().iter().filter(|turn| !same(turn));
            let expired = before.is_open() && state.status == Status::Expired;
            Ok(live.is_quiet()?.then(|| Recovery {
                turns: turns.map(|turn| turn.view(state)).collect(),
                expired: Vec::from_iter(expired.then(|| state.id.clone())),
                ..Recovery::default()
            }))
        })
        .await
}
