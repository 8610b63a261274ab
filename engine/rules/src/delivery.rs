//! What came of an attempt: a reply, a failure, or a crash.

use projections::{
    AnomalyKind, ContextId, Ending, Event, Failure, FailureKind, Lookup, Phase, Reason, Reply, Seed, TaskReport, Turn,
    TurnNumber,
};

use super::{Decider, address::may_leave};

impl Decider<'_> {
    pub(super) fn on_reply(&mut self, number: TurnNumber, reply: &Reply) -> Option<()> {
        self.state.turn(number).filter(|turn| turn.phase == Phase::Sending)?;
        match reply {
            Reply::Task(report) => self.adopt(number, report, true),
            Reply::Message { context, message, usage, cut, annotation } => {
                self.name_context(number, context.as_ref());
                if let Some(usage) = *usage {
                    self.emit(Event::TokensReported { turn: number, usage });
                }
                annotation.iter().for_each(|annotation| self.annotate_status(number, true, annotation));
                let reply = message.parts.clone();
                self.emit(Event::TurnSettled { turn: number, ending: Ending::Replied, reply, error: None });
                cut.clone().map(|why| self.note_gap(number, why))
            }
        }
    }

    /// Links a turn to the task that has its message, and applies the report on that task.
    pub(super) fn adopt(&mut self, number: TurnNumber, report: &TaskReport, confirmed: bool) -> Option<()> {
        self.close_escalation(number);
        self.name_context(number, report.context.as_ref());
        let turn = self.state.turn(number)?;
        let agent = turn.agent.clone();
        let id = &report.task;
        if turn.task.as_ref() != Some(id) {
            let known = self.state.task(&agent, id).map(|task| task.state);
            if turn.task.is_some() || known.is_some() {
                self.note_anomaly(&agent, Some(id), AnomalyKind::TaskMismatch);
            }
            // An ended task stays ended, so an agent that uses its id again has started another.
            if known.is_none_or(|state| state.is_ended()) {
                self.emit(Event::TaskOpened { turn: number, task: id.clone(), context_id: report.context.clone() });
            }
        }
        self.emit(Event::TurnLinked { turn: number, task: id.clone(), confirmed });
        self.on_task_report(&agent, report);
        self.settle_on_open_question(number)
    }

    /// Settles a restored turn that was found in a task whose question is already on record for an earlier turn.
    fn settle_on_open_question(&mut self, number: TurnNumber) -> Option<()> {
        let turn = self.state.turn(number).filter(|turn| turn.phase == Phase::Following)?;
        let question = self.state.question(turn.question?)?;
        let ending = if question.authorization { Ending::AuthRequired } else { Ending::InputRequired };
        self.emit(Event::TurnSettled { turn: number, ending, reply: Vec::new(), error: None });
        Some(())
    }

    fn name_context(&mut self, number: TurnNumber, id: Option<&ContextId>) -> Option<()> {
        let turn = self.state.turn(number)?;
        let id = id?;
        let agent = turn.agent.clone();
        let envelope = turn.envelope()?;
        let context = envelope.context;
        let named = self.state.threads().get(&agent)?.contexts.get(context)?.named;
        if envelope.context_id.as_ref().is_some_and(|sent| sent != id) {
            self.note_anomaly(&agent, None, AnomalyKind::ContextChanged);
        }
        (!named).then(|| self.emit(Event::ContextNamed { agent, context, id: id.clone() }))
    }

    pub(super) fn on_failure(&mut self, number: TurnNumber, failure: &Failure) -> Option<()> {
        let turn = self.state.turn(number)?;
        let kind = match failure.kind {
            kind if turn.phase == Phase::Sending => kind,
            _ if !may_leave(self.state, turn, self.now) => return None,
            // No attempt had started. The failure was in finding the agent, so the message cannot have left.
            FailureKind::Unsendable => FailureKind::Unsendable,
            _ if self.is_same_outage(turn, failure) => return self.escalate_long_outage(number),
            _ => FailureKind::Unreachable,
        };
        self.emit(Event::AttemptFailed { turn: number, failure: Failure { kind, ..failure.clone() } });
        match kind {
            FailureKind::Unknown => self.emit(Event::DoubtRaised { turn: number, refused: false }),
            // The SDKs return whatever an agent's code raises, so any error may have come after the work was done.
            FailureKind::Refused | FailureKind::Busy => self.emit(Event::DoubtRaised { turn: number, refused: true }),
            FailureKind::Unsendable => self.withdraw(number, failure.detail.clone()),
            FailureKind::Unreachable => self.back_off(number)?,
        }
        Some(())
    }

    /// The engine stopped before the message left. The agent is not at fault, so the turn goes again at once, even if
    /// it has used up its `attempts`.
    pub(super) fn requeue_unsent(&mut self, turn: TurnNumber) -> Option<()> {
        self.state.turn(turn).filter(|turn| turn.phase == Phase::Sending)?;
        let failure = Failure::new(FailureKind::Unreachable, "the engine stopped before the message had left");
        self.emit(Event::AttemptFailed { turn, failure });
        self.emit(Event::TurnRequeued { turn, not_before: self.now });
        Some(())
    }

    pub(super) fn recover(&mut self) -> Option<()> {
        // A replica's run outlasts the conversation's lease, and is interrupted by a command of its own.
        self.interrupt_hosted(|task| task.progress.replica.is_none());
        for turn in self.turns_where(|turn| turn.phase == Phase::Sending) {
            self.raise_doubt(turn, "the engine stopped before a reply was stored");
        }
        for turn in self.turns_where(|turn| turn.phase == Phase::Following && !turn.followed_after_restart) {
            self.emit(Event::TurnTakenUp { turn });
        }
        Some(())
    }

    /// The ledger that was backed up may have gone on to send any of these turns, and to use the next message ids.
    pub(super) fn restore(&mut self, seed: Seed) -> Option<()> {
        self.state.exists().then(|| self.emit(Event::Restored { seed }))?;
        self.interrupt_hosted(|_| true);
        let unfinished =
            |turn: &Turn| matches!(turn.phase, Phase::Queued { .. } | Phase::Sending | Phase::Doubt { .. });
        for turn in self.turns_where(unfinished) {
            if self.state.turn(turn)?.envelope().is_none() {
                self.address(turn);
            }
            if self.escalation(turn) != Some(Reason::InDoubt) {
                self.close_escalation(turn);
            }
            self.raise_doubt(turn, "the ledger was restored or may be a copy, and the turn may have been sent since");
        }
        Some(())
    }

    fn raise_doubt(&mut self, turn: TurnNumber, why: &str) {
        self.emit(Event::AttemptFailed { turn, failure: Failure::new(FailureKind::Unknown, why) });
        self.emit(Event::DoubtRaised { turn, refused: false });
    }
}
