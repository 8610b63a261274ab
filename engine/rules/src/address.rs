//! The queue: holding turns that are over budget, and addressing a turn that may leave.

use projections::{
    Address, Attempt, ContextIds, ContextReason, ConversationState, Ending, Envelope, Event, Lookup, Origin, Phase,
    Reason, Route, TaskState, Timestamp, Turn, TurnGroup, TurnNumber,
};

use super::{
    Decider,
    destination::{ContextChoice, Destination, destination},
    extras, guard, ids,
    summary::{self, Summary},
};

/// Whether a turn waits only for its backoff and for the agent to take it.
pub(super) fn may_leave(state: &ConversationState, turn: &Turn, now: Timestamp) -> bool {
    turn.is_free_to_leave()
        && state.is_open()
        && matches!(destination(state, turn, now), Destination::Answer(..) | Destination::NewTask(..))
}

/// Whether a turn sends again, under the same id, the message of an earlier one.
pub(super) fn is_repeat(state: &ConversationState, turn: &Turn) -> bool {
    let Origin::Redirected(earlier) = turn.submission.origin else { return false };
    state.turn(earlier).is_some_and(|earlier| earlier.message_id == turn.message_id)
}

impl Decider<'_> {
    /// Runs after every change, since an unsent turn that frees its budget, an extension or the end of a task can each
    /// change what a queued turn may do.
    pub(super) fn review_queue(&mut self) {
        // Withdrawing one turn can free another, so the budgets are looked at afterwards.
        let queued = |turn: &Turn| matches!(turn.phase, Phase::Queued { .. });
        for number in self.turns_where(queued) {
            let bound_for = self.state.turn(number).map(|it| destination(self.state, it, self.now));
            if let Some(Destination::Obsolete(why)) = bound_for {
                self.withdraw(number, why.to_owned());
            }
        }
        for number in self.turns_where(queued) {
            self.review(number);
        }
        let mut leaving = 0;
        for number in self.turns_where(|turn| queued(turn) && !turn.is_addressed() && turn.awaited().is_none()) {
            match self.exceeded_budget(number, leaving) {
                Some(reason) => self.escalate(number, reason),
                None if self.escalation(number) == Some(Reason::Unreachable) => {}
                None => self.close_escalation(number),
            }
            leaving += usize::from(self.state.turn(number).is_some_and(|turn| may_leave(self.state, turn, self.now)));
        }
    }

    /// The budget that a turn would break, with `leaving` earlier turns about to be counted too.
    fn exceeded_budget(&self, number: TurnNumber, leaving: usize) -> Option<Reason> {
        let state = &*self.state;
        let turn = state.turn(number)?;
        if state.is_passed_over(number) {
            return self.escalation(number).filter(|it| *it == Reason::TaskTurnBudget).or(Some(Reason::TurnBudget));
        }
        if state.turns_used() + leaving >= state.budget.turns as usize {
            return Some(Reason::TurnBudget);
        }
        let Destination::Answer(task, _) = destination(state, turn, self.now) else { return None };
        let spent = state.turns_in(TurnGroup::CountedIn(turn.agent.clone(), task.id.clone())).len();
        (spent >= state.budget.turns_per_task as usize).then_some(Reason::TaskTurnBudget)
    }

    /// Gives up on sending a turn. One that may already have run cannot be called unsent, so it goes to a person.
    pub(super) fn withdraw(&mut self, turn: TurnNumber, why: String) {
        self.withdraw_from_review(turn);
        if self.state.turn(turn).is_some_and(may_have_run) {
            self.emit(Event::DoubtRaised { turn, refused: false });
            self.escalate(turn, Reason::InDoubt);
        } else {
            self.settle_as_not_run(turn, Ending::NotSent, Some(why));
        }
    }

    /// Settles a turn that did not run. If it repeats the message of a lost task, the original may have run, so a
    /// person is told.
    pub(super) fn settle_as_not_run(&mut self, turn: TurnNumber, mut ending: Ending, error: Option<String>) {
        if self.state.turn(turn).is_some_and(|turn| is_repeat(self.state, turn)) {
            self.escalate(turn, Reason::TaskLost);
            ending = Ending::Dropped;
        } else {
            self.close_escalation(turn);
        }
        self.emit(Event::TurnSettled { turn, ending, reply: Vec::new(), error });
    }

    /// This is the only place where an attempt starts. The driver sends only once these events are durable.
    pub(super) fn start_attempt(&mut self, number: TurnNumber, route: Option<&Route>) -> Option<()> {
        self.review(number);
        let turn = self.state.turn(number).filter(|turn| may_leave(self.state, turn, self.now))?;
        let agent = turn.agent.clone();
        if !turn.is_addressed() {
            self.address(number)?;
        }
        let facts = guard::forbidden_facts(self.state, self.state.turn(number)?);
        if !facts.is_empty() {
            let why = self.refuse(agent, facts).to_string();
            self.withdraw(number, why);
            return None;
        }
        if let Some(route) = route.filter(|route| self.state.threads()[&agent].route.as_ref() != Some(route)) {
            self.emit(Event::RouteChosen { agent, route: route.clone() });
        }
        self.close_escalation(number);
        self.emit(Event::AttemptStarted { turn: number });
        Some(())
    }

    /// Fixes the ids and the summary that every attempt of this turn will carry.
    pub(super) fn address(&mut self, number: TurnNumber) -> Option<()> {
        let turn = self.state.turn(number)?;
        let (envelope, opens_context) = new_envelope(self.state, turn, self.now)?;
        if let Some(reason) = opens_context {
            self.emit(Event::ContextOpened { agent: turn.agent.clone(), id: envelope.context_id.clone(), reason });
        }
        self.emit(Event::TurnAddressed { turn: number, envelope });
        Some(())
    }
}

/// The envelope that a turn's next attempt would carry. None if it has to wait for another turn, or cannot be sent.
pub fn envelope_if_it_left(state: &ConversationState, turn: &Turn, now: Timestamp) -> Option<Envelope> {
    match destination(state, turn, now) {
        Destination::Wait(_) | Destination::Obsolete(_) => None,
        _ if turn.is_addressed() => turn.envelope().cloned(),
        _ => Some(new_envelope(state, turn, now)?.0),
    }
}

/// The ids and the summary for a turn that is addressed now, and why it opens a context if it does.
fn new_envelope(state: &ConversationState, turn: &Turn, now: Timestamp) -> Option<(Envelope, Option<ContextReason>)> {
    let agent = &turn.agent;
    let policy = state.policy(agent);
    let thread = state.threads().get(agent)?;
    let contexts = thread.contexts.len();
    let mut envelope = Envelope::default();
    let (choice, after) = match destination(state, turn, now) {
        // It has been through an earlier restore, so the task may have asked this question in reply to it.
        Destination::Answer(task, _) if turn.address == Address::Unknown && turn.doubts() > 0 => {
            (ContextChoice::Existing(task.context), None)
        }
        Destination::Answer(task, question) => {
            envelope.task = Some(task.id.clone());
            envelope.answers = Some(question);
            envelope.context_id.clone_from(&task.context_id);
            (ContextChoice::Existing(task.context), None)
        }
        Destination::NewTask(choice, after) => (choice, after),
        // Only a restore addresses a turn that cannot leave, so that it can be looked for.
        _ if contexts == 0 => (ContextChoice::Fresh(ContextReason::First), None),
        Destination::Wait(_) | Destination::Obsolete(_) => (ContextChoice::Existing(contexts - 1), None),
    };
    let opens_context = match choice {
        ContextChoice::Existing(index) => {
            envelope.context = index;
            envelope.context_id = envelope.context_id.or_else(|| thread.contexts.get(index)?.id.clone());
            None
        }
        ContextChoice::Fresh(reason) => {
            let is_ours = policy.context_id == ContextIds::Client;
            envelope.context = contexts;
            let chosen = turn.gateway_request().and_then(|request| request.context.clone());
            envelope.context_id = chosen.or_else(|| is_ours.then(|| ids::context(state.seed(), agent, contexts)));
            Some(reason)
        }
    };

    let mut summary = Summary::of(state, agent, envelope.context_id.as_ref(), &turn.submission.disclosures);
    match after {
        Some(task) if task.state == TaskState::Lost => summary.recap(state, task, turn),
        Some(task) if task.context == envelope.context => envelope.references.push(task.id.clone()),
        _ => {}
    }
    envelope.references.extend(turn.gateway_request().iter().flat_map(|request| request.references.clone()));
    let question = envelope.answers.and_then(|id| state.question(id));
    if !summary::would_corrupt_answer(policy.summary, question, &turn.submission.parts) {
        envelope.summary = summary.part(policy.summary);
        envelope.disclosures = summary.disclosures;
    }
    envelope.extras = extras::in_context(state, agent, envelope.context);
    Some((envelope, opens_context))
}

/// Whether a turn that is queued again may have run.
pub(super) fn may_have_run(turn: &Turn) -> bool {
    turn.attempts.iter().any(Attempt::may_have_run)
}
