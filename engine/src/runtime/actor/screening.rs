//! Deciding an input that may let a message out, which the guard has to read first.

use super::{Actor, Draft};
use crate::{
    Result, a2a,
    projections::{Command, Input, Order, Part},
    rules::{self, Screening, Verdict},
};

/// Searching more bytes than this would hold up the other conversations on the same thread.
const HEAVY: usize = 16 << 10;

impl Actor {
    /// If the order answers an authorization request, takes its parts out and leaves their fingerprints.
    pub(super) fn conceal(&self, order: &mut Order) -> Option<Vec<Part>> {
        let secret = rules::conceal(&self.state, order)?;
        if let Command::Send(draft) = &mut order.command {
            draft.fingerprints = self.cursor.key().map(|key| a2a::fingerprints(&secret, &self.state, key.bytes()));
        }
        Some(secret)
    }

    /// As `decide`. `secret` has the message's true parts, if they are not in the input or the turn.
    pub(super) async fn screen(
        &mut self,
        draft: &mut Draft,
        input: Input,
        secret: Option<Vec<Part>>,
    ) -> Result<Verdict> {
        if !matches!(input, Input::Ready { .. } | Input::Command(Order { command: Command::Send(_), .. })) {
            return self.decide(draft, input, Vec::new());
        }
        let elsewhere = self.engine.log.guarded_elsewhere(&self.state.subjects, self.cursor.stream()).await?;
        let screening = Screening { input, secret, elsewhere };
        let now = draft.entry.time;
        let decided = if screening.size(&self.state) < HEAVY {
            screening.decide(&mut self.state, now)
        } else {
            let mut state = std::mem::take(&mut self.state);
            let work = move |_: &_| Ok((screening.decide(&mut state, now), state));
            let (decided, state) = self.engine.log.read(work).await?;
            self.state = state;
            decided
        };
        let (input, decision) = decided.map_err(|_| super::UNFIT)?;
        Ok(draft.add(input, decision, Vec::new()))
    }
}
