//! Getting a turn ready to leave: offering it to the rules, and writing the bytes that go on record with its attempt.

use std::sync::Arc;

use projections::{Event, Evidence, Failure, FailureKind, Input, Lookup, Part, Phase, Route, Turn, TurnNumber};
use rules::plan::{Work, plan};
use wire::{EncodedCall, Located, Outgoing, Push};

use super::{Actor, change::Uncommitted};
use crate::{
    error::Result,
    runtime::{
        calls::ReadyMessage,
        link::{CallSlot, needs_stream},
    },
};

impl Actor {
    /// Not during a stop, nor between a change of agents and the moment that the actor takes it up.
    pub(super) fn may_start_attempts(&self) -> bool {
        !self.engine.is_stopping() && Arc::ptr_eq(&self.links, &self.engine.links())
    }

    /// Adds the attempts of the turns that can leave at once, which saves each a commit of its own.
    pub(super) async fn admit_waiting(&mut self, record: &mut Uncommitted) -> Result<()> {
        if record.is_empty() || !self.may_start_attempts() || !self.cursor.role.drives() {
            return Ok(());
        }
        let now = record.entry.time;
        for work in plan(&self.state, now) {
            if let Work::Dispatch(turn) = work
                && !self.jobs.is_running(&work)
                && work.pause(&self.state, true, now).is_zero()
                && let Some((located, slot)) = work.agent(&self.state).and_then(|it| self.links.get(it)?.admit_now())
            {
                self.admit(record, turn, &located, slot).await?;
            }
        }
        Ok(())
    }

    /// Offers a turn to the rules. If they start an attempt, its bytes go on record with it.
    pub(super) async fn admit(
        &mut self,
        record: &mut Uncommitted,
        turn: TurnNumber,
        to: &Located,
        mut slot: CallSlot,
    ) -> Result<()> {
        // The rules must know the address and the settings that this process would send under.
        self.record_policies(record, None, false)?;
        let on_record = self.state.turn(turn).and_then(|turn| self.state.threads().get(&turn.agent)?.route.as_ref());
        let route = (on_record != Some(&to.route)).then(|| to.route.clone());
        let decided_before = record.entry.events.len();
        let secret = self.secret_of(turn, record).map(<[Part]>::to_vec);
        self.screen(record, Input::Ready { turn, route }, secret).await.map(drop)?;
        if !record.entry.events[decided_before..].contains(&Event::AttemptStarted { turn }) {
            return Ok(());
        }
        let push = self.push_for(turn, to)?;
        if self.state.turn(turn).is_some_and(|turn| turn.submission.detached) && !needs_stream(to) {
            slot = slot.without_stream();
        }
        let Some(leaving) = self.state.turn(turn) else { return Ok(()) };
        match self.encode(leaving, self.secret_of(turn, record), &to.route, slot.streams(), push) {
            Ok((request, evidence)) => {
                record.entry.wire.push(evidence);
                record.messages.push(ReadyMessage { turn, request, slot, fragile: !to.outlives_streams });
                Ok(())
            }
            Err(failure) => self.tell_rules(record, Input::Failed { turn, failure }),
        }
    }

    fn secret_of<'a>(&'a self, turn: TurnNumber, record: &'a Uncommitted) -> Option<&'a [Part]> {
        match &record.secret {
            Some((accepted, parts)) if *accepted == turn => Some(parts),
            _ => self.secrets.of(turn),
        }
    }

    /// Tells the rules of the attempts that were cut short before their message had left.
    pub(super) fn take_back_unsent(&mut self, record: &mut Uncommitted) -> Result<()> {
        let sending = self.state.unsettled().filter(|turn| turn.phase == Phase::Sending);
        let unsent: Vec<_> =
            sending.filter(|turn| self.engine.log.call_off(&self.cursor, turn)).map(|turn| turn.number).collect();
        unsent.into_iter().try_for_each(|turn| self.tell_rules(record, Input::NeverLeft { turn }))
    }

    /// Where the agent should push news of this turn, if it supports that and is configured for it.
    fn push_for(&mut self, turn: TurnNumber, to: &Located) -> Result<Option<Push>> {
        let link = self.state.turn(turn).and_then(|turn| self.links.get(&turn.agent));
        let Some((url, stream)) = link.and_then(|link| link.client.push_url(to)).zip(self.cursor.stream()) else {
            return Ok(None);
        };
        let token = self.engine.push_token(stream, turn)?;
        self.secrets.conceal_token(turn, &token);
        self.engine.pushed_streams.lock().insert(stream, self.id.clone());
        Ok(Some(Push { url, token }))
    }

    /// The agent can repeat the token of a turn that left before this conversation was last loaded.
    pub(super) fn recall_push_tokens(&mut self) -> Result<()> {
        let Some(stream) = self.cursor.stream() else { return Ok(()) };
        for turn in self.secrets.unrecalled_turns(&self.state) {
            if self.links.get(&turn.agent).is_some_and(|link| link.client.asks_for_push()) {
                self.secrets.conceal_token(turn.number, &self.engine.push_token(stream, turn.number)?);
            }
        }
        Ok(())
    }

    /// Gives the request, and the copy of it that goes on record, which has no secret or push token.
    fn encode(
        &self,
        turn: &Turn,
        secret: Option<&[Part]>,
        route: &Route,
        streams: bool,
        push: Option<Push>,
    ) -> Result<(EncodedCall, Evidence), Failure> {
        let unsendable = |why: &str| Failure::new(FailureKind::Unsendable, why);
        let link = self.links.get(&turn.agent).ok_or_else(|| unsendable("the agent is not configured"))?;
        let envelope = turn.envelope().ok_or_else(|| unsendable("the turn has no address"))?;
        let extras = turn.sent_extras();
        let encode = |parts: &[Part], push: Option<Push>| {
            let message = Outgoing {
                message_id: &turn.message_id,
                context: envelope.context_id.as_ref(),
                task: envelope.task.as_ref(),
                references: &envelope.references,
                parts: parts.iter().chain(&envelope.summary).collect(),
                extras: &extras,
                streams,
                push,
            };
            link.client.encode(route, &message)
        };
        let request = encode(&turn.submission.parts, push.as_ref().map(Push::concealed))?;
        let evidence = request.evidence();
        match secret {
            Some(secret) => {
                // The placeholder is the first part. The others are the artifacts that the message passes on.
                let parts = Vec::from_iter(secret.iter().chain(turn.submission.parts.iter().skip(1)).cloned());
                Ok((encode(&parts, push)?, evidence))
            }
            None if turn.submission.secret => Err(unsendable("the secret was not stored, so it must be given again")),
            None if push.is_some() => Ok((encode(&turn.submission.parts, push)?, evidence)),
            None => Ok((request, evidence)),
        }
    }
}
