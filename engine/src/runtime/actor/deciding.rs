//! The first half of a change: putting its inputs to the rules, and gathering what they decide into one record.

use log::LogError;
use projections::{AgentName, Evidence, Input, IssuedCommand, Lookup, Part, StoredCommand, Timestamp};
use rules::{self, Ack, CommandResult, Screening};

use super::{
    Actor,
    change::{Change, Uncommitted},
};
use crate::error::Result;

/// Searching more bytes than this would hold up the other conversations on the same thread.
const MOST_SCREENED_INLINE: usize = 16 << 10;

const INCONSISTENT: LogError = LogError::Unstorable("its events do not fit those before it");

impl Actor {
    /// Leaves the state ahead of the log, so the record must be committed or the state read again.
    pub(super) async fn decide(&mut self, change: Change) -> Result<Uncommitted> {
        self.engine.log.begin_step(&self.cursor);
        let mut record = Uncommitted::at(self.now());
        match change {
            Change::Resume { .. } if !self.state.exists() => {}
            Change::Resume { restored } => self.decide_resume(&mut record, restored).await?,
            Change::Reconfigure => self.record_policies(&mut record, None, false)?,
            Change::Obey(issued) => self.decide_command(&mut record, issued).await?,
            Change::Observe(input, wire) => {
                self.file_questions().await?;
                self.decide_input(&mut record, input, wire).map(drop)?;
            }
            Change::Admit(..) if !self.may_start_attempts() => {}
            Change::Admit(turn, located, slot) => self.admit(&mut record, turn, &located, slot).await?,
        }
        self.admit_waiting(&mut record).await?;
        Ok(record)
    }

    async fn decide_resume(&mut self, record: &mut Uncommitted, restored: bool) -> Result<()> {
        self.recall_push_tokens()?;
        let takes_over = self.must_recover && self.cursor.role.drives();
        if restored {
            self.tell_rules(record, Input::Restored { seed: self.engine.world.seed() })?;
        } else if takes_over {
            self.take_back_unsent(record)?;
            self.tell_rules(record, Input::Recovered)?;
            self.interrupt_abandoned(record).await?;
        }
        self.tell_rules(record, Input::Tick)?;
        if takes_over && self.state.is_busy() {
            self.record_policies(record, None, false)?;
        }
        Ok(())
    }

    async fn decide_command(&mut self, record: &mut Uncommitted, mut issued: IssuedCommand) -> Result<()> {
        let ignores_policies = matches!(
            issued.command,
            StoredCommand::Open { .. }
                | StoredCommand::Record(_)
                | StoredCommand::Note(_)
                | StoredCommand::Hold(_)
                | StoredCommand::Reveal
                | StoredCommand::ShowQuestion(_)
                | StoredCommand::RevealFact(_)
                | StoredCommand::AwaitErasure(_)
        );
        rules::name_draft(&self.state, &mut issued);
        if self.state.is_open() && !ignores_policies {
            let needs_url = matches!(&issued.command, StoredCommand::Send(new) if new.needs_approval.is_some());
            self.record_policies(record, issued.command.agent(), needs_url)?;
        }
        let secret = self.take_secret(&mut issued, record.entry.time);
        let turn = self.state.next_turn();
        let result = if matches!(issued.command, StoredCommand::Send(_)) {
            self.screen(record, Input::Command(issued), secret.clone()).await?
        } else {
            self.decide_input(record, Input::Command(issued), Vec::new())?
        };
        let at_least = self.engine.retention.at_least;
        if !record.is_empty() && at_least > self.state.retention {
            self.tell_rules(record, Input::Retention { at_least })?;
        }
        record.secret = secret.filter(|_| result == Ok(Ack::Turn(turn))).map(|parts| (turn, parts));
        record.result = Some(result);
        Ok(())
    }

    /// Reads a long task's questions where that holds up no other conversation.
    async fn file_questions(&mut self) -> Result<()> {
        if rules::asked::is_far_behind(&self.state) {
            let state = std::mem::take(&mut self.state);
            let work = move |_: &_| {
                rules::asked::catch_up(&state);
                Ok(state)
            };
            self.state = Box::pin(self.engine.log.read(work)).await?;
        }
        Ok(())
    }

    /// Puts the agents' present settings on record, where they differ from those that are.
    /// An address is left out until a draft needs it, which spares most conversations a record of their settings.
    pub(super) fn record_policies(
        &mut self,
        record: &mut Uncommitted,
        also: Option<&AgentName>,
        needs_url: bool,
    ) -> Result<()> {
        let changed = |agent: &AgentName| {
            let link = self.links.get(agent)?;
            let has_drafts = needs_url || link.policy.reviews_all() || self.state.policy(agent).url.is_some();
            let policy = if has_drafts { &link.policy_with_url } else { &link.policy };
            (policy != self.state.policy(agent))
                .then(|| Input::Configured { agent: agent.clone(), policy: policy.clone() })
        };
        let inputs: Vec<_> = self.state.threads().keys().chain(also).filter_map(changed).collect();
        inputs.into_iter().try_for_each(|input| self.tell_rules(record, input))
    }

    /// If the command answers an authorization request, takes its parts out and leaves their fingerprints.
    fn take_secret(&self, issued: &mut IssuedCommand, now: Timestamp) -> Option<Vec<Part>> {
        let under_key = self.cursor.key().map(|key| UnderKey(key.bytes()));
        rules::conceal(&self.state, issued, now, under_key.as_ref().map(|it| it as _))
    }

    /// Decides an input that comes from the engine itself, and so has no bytes and no caller.
    pub(super) fn tell_rules(&mut self, record: &mut Uncommitted, input: Input) -> Result<()> {
        self.decide_input(record, input, Vec::new()).map(drop)
    }

    fn decide_input(&mut self, record: &mut Uncommitted, input: Input, wire: Vec<Evidence>) -> Result<CommandResult> {
        let decision = rules::decide(&mut self.state, &input, record.entry.time).map_err(|_| INCONSISTENT)?;
        Ok(record.add(input, decision, wire))
    }

    /// Decides an input that may let a message out, which the guard has to read first. `secret` has the message's true
    /// parts, if they are not in the input or the turn.
    pub(super) async fn screen(
        &mut self,
        record: &mut Uncommitted,
        input: Input,
        secret: Option<Vec<Part>>,
    ) -> Result<CommandResult> {
        let elsewhere = match record.elsewhere.take() {
            Some(elsewhere) => elsewhere,
            None => self.engine.log.guarded_elsewhere(&self.state.subjects, self.cursor.stream()).await?,
        };
        record.elsewhere = Some(elsewhere.clone());
        let screening = Screening { input, secret, elsewhere };
        let now = record.entry.time;
        let decided = if screening.size(&self.state) < MOST_SCREENED_INLINE {
            screening.decide(&mut self.state, now)
        } else {
            let mut state = std::mem::take(&mut self.state);
            let work = move |_: &_| Ok((screening.decide(&mut state, now), state));
            let (decided, state) = self.engine.log.read(work).await?;
            self.state = state;
            decided
        };
        let (input, decision) = decided.map_err(|_| INCONSISTENT)?;
        Ok(record.add(input, decision, Vec::new()))
    }
}

/// Takes fingerprints under a conversation's key.
struct UnderKey<'a>(&'a [u8; 32]);

impl rules::Fingerprinter for UnderKey<'_> {
    fn of_secrets(&self, answer: &[Part], on_record: &[Part]) -> Vec<String> {
        wire::fingerprints(answer, on_record, self.0)
    }

    fn of_whole(&self, answer: &[Part]) -> String {
        wire::fingerprint_of_whole(answer, self.0)
    }
}
