//! Applies the events that move a turn between its phases, or change its address.

use std::mem;

use crate::{
    Address, AskedQuestion, Dialogue, Ending, Envelope, Message, Origin, Phase, QuestionId, RestoreDoubt, TaskId,
    Timestamp, Turn, TurnGroup, TurnNumber, TurnTarget,
};

impl Turn {
    pub(super) fn mark_restored(&mut self) {
        // The original ledger may since have had the turn denied.
        if let Some(review) = self.review.as_mut().filter(|_| !matches!(self.phase, Phase::Settled(_))) {
            review.current = None;
        }
        if self.is_addressed() || self.is_settled() {
            self.restore_doubt.get_or_insert(RestoreDoubt::LaterMessages);
        } else {
            self.restore_doubt = Some(RestoreDoubt::AnyContext);
            // An earlier restore's guess is out of date, since the turn would have been addressed afresh.
            self.replace_address(Address::Unknown);
        }
    }

    /// The agent may have seen the summary of the old address, so its disclosures are kept.
    fn replace_address(&mut self, address: Address) {
        if let Address::Guessed(old) | Address::Fixed(old) = mem::replace(&mut self.address, address) {
            self.earlier_disclosures.extend(old.disclosures);
        }
    }
}

impl Dialogue {
    pub(super) fn accept_turn(&mut self, mut turn: Turn) -> Option<()> {
        (turn.number == TurnNumber::after(self.turns.len())).then_some(())?;
        let mut asked_in = None;
        if let TurnTarget::Answer(question) = turn.submission.target {
            let question = self.question_mut(question)?;
            question.answered_by = Some(turn.number);
            turn.task = Some(question.task.clone());
            asked_in = Some(question.turn);
        }
        let previous = match turn.submission.origin {
            Origin::Caller => None,
            Origin::Rule(_) | Origin::Answerer => asked_in,
            Origin::Redirected(previous) => Some(previous),
        };
        if let Some(previous) = previous {
            self.turn_mut(previous)?.next = Some(turn.number);
        }
        self.threads.entry(turn.agent.clone()).or_default();
        self.turns.push(turn);
        Some(())
    }

    pub(super) fn address_turn(&mut self, number: TurnNumber, envelope: Envelope) -> Option<()> {
        if let Some(question) = envelope.answers {
            self.question_mut(question)?.answered_by = Some(number);
        }
        let turn = self.turn_mut(number)?;
        turn.task.clone_from(&envelope.task);
        // An answer can go only to the task that asked, so a restore has to guess only for a new task.
        let is_guess = matches!(turn.address, Address::Unknown) && envelope.task.is_none();
        turn.replace_address(if is_guess { Address::Guessed(envelope) } else { Address::Fixed(envelope) });
        Some(())
    }

    pub(super) fn link(&mut self, number: TurnNumber, task: TaskId, confirmed: bool, now: Timestamp) -> Option<()> {
        let question = self.question_where_restored_turn_is_found(number, &task);
        let turn = self.turn_mut(number)?;
        turn.phase = Phase::Following;
        turn.confirmed = confirmed;
        turn.task = Some(task.clone());
        turn.question = question;
        turn.received.last_at = now;
        // The message has been found, so the turn will not be addressed again.
        if let Address::Guessed(envelope) = &mut turn.address {
            turn.address = Address::Fixed(mem::take(envelope));
        }
        let agent = turn.agent.clone();
        // If the answer first got a direct reply, that opened its question again.
        if let Some(question) = turn.answers() {
            self.question_mut(question)?.answered_by = Some(number);
        }
        let turns = &mut self.touch_task(&agent, &task, now)?.turns;
        turns.extend((turns.last() != Some(&number)).then_some(number));
        Some(())
    }

    /// The question that is open in that task. It counts as the turn's own until the task changes.
    fn question_where_restored_turn_is_found(&self, number: TurnNumber, task: &TaskId) -> Option<QuestionId> {
        let turn = self.turns.get(number.index()).filter(|turn| turn.may_be_in_any_context() && turn.task.is_none())?;
        matches!(turn.phase, Phase::Doubt { .. }).then_some(())?;
        Some(self.open_question(self.task(&turn.agent, task)?)?.id)
    }

    pub(super) fn settle_turn(&mut self, number: TurnNumber, ending: Ending, now: Timestamp) -> Option<&mut Turn> {
        let turn = self.turns.get_mut(number.index())?;
        let thread = self.threads.get_mut(&turn.agent)?;
        let task = turn.task.as_ref().and_then(|task| thread.task(task));
        let reached = task.filter(|task| task.was_reached_by(number));
        if let Some(task) = reached {
            turn.received.artifacts.clone_from(&task.artifacts);
        }
        let refused = ending == Ending::Rejected && reached.is_some_and(|task| task.state.is_waiting());
        turn.confirmed &= !refused;
        // The task never took the turn, so the question that the turn was to answer is open again.
        if let Some(question) = turn.answers().filter(|_| reached.is_none() || refused) {
            let question = self.questions.get_mut(question.index())?;
            question.answered_by = None;
            question.surfaced = true;
        }
        if ending == Ending::Replied {
            turn.confirmed = true;
            thread.contexts.get_mut(turn.envelope()?.context)?.last_used = now;
        }
        turn.phase = Phase::Settled(ending);
        Some(turn)
    }

    /// The turn never ran, so it is addressed afresh. An agent that was too busy for it may have seen its summary.
    pub(super) fn reopen_turn(&mut self, number: TurnNumber) -> Option<()> {
        let turn = self.turn_mut(number)?;
        match turn.delivery() {
            Some(_) => turn.replace_address(Address::Pending),
            None => turn.address = Address::Pending,
        }
        turn.phase = Phase::Queued { not_before: None };
        turn.error = None;
        turn.attempts_before_reopening = turn.attempts.len();
        turn.task = None;
        if let TurnTarget::Answer(id) = turn.submission.target {
            self.question_mut(id)?.answered_by = Some(number);
            // Its last address may have been a new task, in place of one that was lost.
            self.turn_mut(number)?.task = Some(self.question_mut(id)?.task.clone());
        }
        Some(())
    }

    pub(super) fn add_question(
        &mut self,
        id: QuestionId,
        number: TurnNumber,
        message: Message,
        authorization: bool,
        now: Timestamp,
    ) -> Option<()> {
        (id == QuestionId::after(self.questions.len())).then_some(())?;
        let turn = self.turn_mut(number)?;
        turn.question = Some(id);
        let agent = turn.agent.clone();
        let task = turn.task.clone()?;
        let asker = self.task_mut(&agent, &task)?;
        asker.questions.push(id);
        asker.input_rounds += u64::from(!authorization);
        self.questions.push(AskedQuestion {
            id,
            agent,
            task,
            turn: number,
            message,
            authorization,
            asked_at: now,
            surfaced: false,
            repeats: None,
            answered_by: None,
        });
        self.share_question(number);
        Some(())
    }

    /// After a restore, one question can settle several turns. The event names only one, so the others get it here.
    fn share_question(&mut self, number: TurnNumber) -> Option<()> {
        let turn = self.turns.get(number.index())?;
        let task = self.threads.get(&turn.agent)?.task(turn.task.as_ref()?)?;
        let question = self.open_question(task)?.id;
        let awaiting = self.turns.in_group(TurnGroup::AwaitingQuestion).map(|turn| turn.number);
        for number in Vec::from_iter(awaiting.filter(|number| task.was_reached_by(*number))) {
            self.turn_mut(number)?.question.get_or_insert(question);
        }
        Some(())
    }
}
