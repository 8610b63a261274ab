//! The one way in which an actor changes anything: decide, commit, and on a conflict reload and decide again.

use std::sync::Arc;

use log::{Claim, Entry, LogError};
use projections::{AgentName, Evidence, Input, IssuedCommand, Lookup, Part, Timestamp, TurnNumber, finder::Elsewhere};
use rules::{self, Ack, CommandResult, Decision, hosted::Denied, plan::Work};
use wire::Located;

use super::{Actor, replica::Fence};
use crate::{
    error::Result,
    runtime::{calls::ReadyMessage, link::CallSlot},
    telemetry::Note,
};

/// Something to decide. It makes at most one record.
pub(super) enum Change {
    /// Go on from a state that was just read from the log.
    Resume {
        restored: bool,
    },
    /// Put the settings of agents that were added or replaced on record.
    Reconfigure,
    Obey(IssuedCommand),
    /// Take in news, with the bytes that brought it.
    Observe(Input, Vec<Evidence>),
    /// Start a turn's attempt, now that its agent has room for it.
    Admit(TurnNumber, Arc<Located>, CallSlot),
}

impl Change {
    /// The copy to decide after a conflict. None if reloading brings the change about again by itself.
    fn for_retry(&self) -> Option<Self> {
        match self {
            Self::Reconfigure => Some(Self::Reconfigure),
            Self::Obey(issued) => Some(Self::Obey(issued.clone())),
            Self::Observe(input, wire) => Some(Self::Observe(input.clone(), wire.clone())),
            Self::Resume { .. } | Self::Admit(..) => None,
        }
    }
}

/// A record that is being decided, and all that takes effect only once it is durable.
pub(super) struct Uncommitted {
    pub entry: Entry,
    /// The answer for the caller, if the change is a command.
    pub result: Option<CommandResult>,
    /// The true parts of the turn that it accepts, if that answers a request for authorization.
    pub secret: Option<(TurnNumber, Vec<Part>)>,
    /// The messages of the attempts that it starts.
    pub messages: Vec<ReadyMessage>,
    /// What the subjects' other conversations guard, once that has been read.
    pub elsewhere: Option<Elsewhere>,
}

impl Uncommitted {
    pub fn at(time: Timestamp) -> Self {
        let entry = Entry { time, rules: rules::VERSION, ..Entry::default() };
        Self { entry, result: None, secret: None, messages: Vec::new(), elsewhere: None }
    }

    pub fn is_empty(&self) -> bool {
        self.entry.events.is_empty()
    }

    /// An input that decides nothing is not recorded, and neither are its bytes.
    pub fn add(&mut self, input: Input, decision: Decision, wire: Vec<Evidence>) -> CommandResult {
        if !decision.events.is_empty() {
            self.entry.inputs.push(input);
            self.entry.events.extend(decision.events);
            self.entry.wire.extend(wire);
        }
        decision.result
    }
}

enum CommitResult {
    /// The record is durable, or there was nothing to record.
    Done {
        result: Option<CommandResult>,
        /// The agents that named a context which another conversation has too.
        shared_contexts: Vec<AgentName>,
    },
    /// Nothing was written, because of another replica. The conversation must be read again, with this claim.
    Conflict(Claim),
}

impl Actor {
    /// Makes a change and those that it leads to, and then follows the plan. Only a command can be refused.
    pub(super) async fn change(&mut self, mut change: Change) -> Result<CommandResult> {
        let mut answer = Ok(Ack::Done);
        // A stack, so that the `Resume` after a reload is decided before the change that met the conflict.
        let mut pending = Vec::new();
        loop {
            // A log's only writer meets no conflict, and is spared the copy.
            let retry = if self.has_peers() { change.for_retry() } else { None };
            let record = self.decide(change).await?;
            let is_durable = record.is_empty();
            match self.commit(record).await? {
                CommitResult::Done { result, shared_contexts } => {
                    answer = result.unwrap_or(answer);
                    let anomalies = shared_contexts.into_iter().rev().map(|agent| Input::ContextShared { agent });
                    pending.extend(anomalies.map(|input| Change::Observe(input, Vec::new())));
                }
                CommitResult::Conflict(claim) => {
                    let reloaded = Box::pin(self.reload(claim, is_durable)).await?;
                    match retry {
                        Some(Change::Obey(issued)) if self.is_taken_elsewhere(&issued).await? => {
                            answer = Ok(Ack::Hosted(Err(Denied::TakenElsewhere)));
                        }
                        retry => pending.extend(retry),
                    }
                    if reloaded.lost_lease {
                        // The new holder asks the agents itself, and may have made later attempts.
                        pending.retain(|change| !matches!(change, Change::Observe(..)));
                    }
                    pending.push(Change::Resume { restored: reloaded.restored });
                }
            }
            let Some(next) = pending.pop() else { break };
            change = next;
        }
        self.follow_plan();
        Ok(answer)
    }

    async fn commit(&mut self, record: Uncommitted) -> Result<CommitResult> {
        // Only the replica that has a secret can send it, so that replica needs the lease.
        if record.secret.is_some() && !self.cursor.role.drives() {
            return Ok(CommitResult::Conflict(Claim::Seize));
        }
        let Uncommitted { entry, result, secret, messages, .. } = record;
        let mut shared_contexts = Vec::new();
        if entry.events.is_empty() {
            // The log checks only what is appended, and a caller must not be answered from an old state.
            if result.is_some() && !self.is_fresh && !self.engine.log.is_current(&self.cursor).await? {
                return Ok(CommitResult::Conflict(Claim::Take));
            }
        } else {
            let notes: Vec<_> = entry.events.iter().filter_map(Note::of).collect();
            let fence = Fence::new(&self.engine);
            let mark = |it: &ReadyMessage| self.engine.log.mark_unsent(&self.cursor, self.state.turn(it.turn)?);
            let marks: Vec<_> = messages.iter().map(mark).collect();
            let committed = match self.engine.log.append(&mut self.cursor, entry, &self.state).await {
                Err(LogError::Conflict) if self.has_peers() => return Ok(CommitResult::Conflict(Claim::Take)),
                appended => appended?,
            };
            self.telemetry.committed(&notes, &self.state, self.cursor.stream());
            if let Some((turn, parts)) = secret {
                self.secrets.keep(turn, parts);
            }
            // No message leaves anywhere else, so each has its `AttemptStarted` on record, and leaves once for it.
            for (message, mark) in messages.into_iter().zip(marks) {
                let turn = message.turn;
                if let Some(mut round) = self.round(&Work::Send(turn), true) {
                    round.call.clearance = mark.map(|mark| Arc::new(move || mark.clear(committed.position)) as _);
                    self.jobs.start(Work::Send(turn), fence.clone().around(turn, round.send(message)));
                }
            }
            shared_contexts = committed.shared_contexts;
        }
        self.must_recover = false;
        self.unstored_reply = None;
        Ok(CommitResult::Done { result, shared_contexts })
    }
}
