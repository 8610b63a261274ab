//! Where a queued turn would go if it left now, given the state of its task.

use projections::{
    Address, ContextReason, ContextScope, ConversationState, Lookup, Origin, QuestionId, Task, TaskState, Thread,
    Timestamp, Turn, TurnGroup, TurnNumber, TurnTarget, gateway::GatewayRequest,
};

#[derive(Clone, Copy, Debug)]
pub(super) enum Destination<'a> {
    /// A task that waits on this question.
    Answer(&'a Task, QuestionId),
    /// A new task, which may follow on from an earlier one.
    NewTask(ContextChoice, Option<&'a Task>),
    /// It must wait: for the turn that is named, or with None, for a cancel or an answerer to finish.
    Wait(Option<TurnNumber>),
    /// It can no longer be sent, for this reason.
    Obsolete(&'static str),
}

/// The context for a new task.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ContextChoice {
    Existing(usize),
    Fresh(ContextReason),
}

pub(super) fn destination<'a>(state: &'a ConversationState, turn: &'a Turn, now: Timestamp) -> Destination<'a> {
    const MOVED_ON: Destination = Destination::Obsolete("its task moved on before it could be sent");
    const CANCELED: Destination = Destination::Obsolete("its task was canceled before it could be sent");
    let Some(thread) = state.threads().get(&turn.agent) else { return MOVED_ON };
    let task = match turn.submission.target {
        // A restore's guess names no task, so the question must say which it is.
        TurnTarget::Answer(question) if matches!(turn.address, Address::Unknown | Address::Guessed(_)) => {
            state.question(question).and_then(|it| thread.task(&it.task))
        }
        _ => state.task_of(turn),
    };
    if task.is_some_and(|task| task.is_canceling() || (task.cancel.is_some() && task.state.is_ended())) {
        return CANCELED;
    }
    // An addressed turn goes again exactly as it went before.
    if let Address::Fixed(envelope) = &turn.address {
        return match task.zip(envelope.answers) {
            Some((task, question)) => Destination::Answer(task, question),
            None => Destination::NewTask(ContextChoice::Existing(envelope.context), None),
        };
    }
    let after = match (&turn.submission.target, task) {
        (TurnTarget::Answer(question), Some(task)) => match task.state {
            _ if task.questions.last() != Some(question) => return MOVED_ON,
            waiting if waiting.is_waiting() => return Destination::Answer(task, *question),
            _ if turn.submission.secret => return MOVED_ON,
            TaskState::Lost => Some(task),
            ended if ended.is_ended() && turn.submission.origin == Origin::Caller => Some(task),
            _ => return MOVED_ON,
        },
        (TurnTarget::After(id), _) => {
            let Some(task) = thread.task(id) else { return MOVED_ON };
            if let Some(ahead) = state.unsettled().find(|other| is_ahead(other, turn, task)) {
                return Destination::Wait(Some(ahead.number));
            }
            match state.open_question(task) {
                _ if task.is_canceling() => return Destination::Wait(None),
                Some(question) if !question.surfaced => return Destination::Wait(None),
                Some(question) => return Destination::Answer(task, question.id),
                None if turn.submission.secret => return MOVED_ON,
                None => Some(task),
            }
        }
        _ => None,
    };
    if let Some(request) = turn.gateway_request() {
        return if after.is_some() { MOVED_ON } else { Destination::NewTask(chosen_context(thread, request), None) };
    }
    let choice = choose_context(state, turn, after, now);
    match context_opener(state, turn, choice) {
        Some(first) => Destination::Wait(Some(first.number)),
        None => Destination::NewTask(choice, after),
    }
}

/// The turn that must open this context first: one that was sent to it and has no reply yet, or else one that was
/// accepted earlier. A turn that waits for approval may do so for days, so it keeps no place.
fn context_opener<'a>(state: &'a ConversationState, turn: &Turn, choice: ContextChoice) -> Option<&'a Turn> {
    let thread = state.threads().get(&turn.agent)?;
    let sent = match choice {
        ContextChoice::Fresh(ContextReason::NewGoal) => return None,
        ContextChoice::Fresh(_) => None,
        ContextChoice::Existing(index) if thread.contexts.get(index)?.id.is_some() => return None,
        ContextChoice::Existing(index) => {
            state.unsettled().find(|other| is_in_context(other, turn, index) && other.task.is_none())
        }
    };
    let earlier = |other: &&Turn| other.number < turn.number && other.agent == turn.agent && !other.is_addressed();
    let is_new = |other: &&Turn| matches!(other.submission.target, TurnTarget::New | TurnTarget::Independent);
    sent.or_else(|| state.unsettled().filter(earlier).filter(|it| it.approval_expires_at().is_none()).find(is_new))
}

/// Whether a task needs nothing more from us: it has ended, or a person gave up on the turn that was following it.
pub(super) fn needs_nothing_more(state: &ConversationState, agent: &str, task: &Task) -> bool {
    let attended = || state.unsettled().any(|turn| turn.is_in_task(agent, &task.id));
    task.state.is_ended() || (state.open_question(task).is_none() && !attended())
}

/// Whether `other` must go before `turn`. A task has one message in flight at a time, and queued ones keep their order.
fn is_ahead(other: &Turn, turn: &Turn, task: &Task) -> bool {
    let queued_earlier =
        other.number < turn.number && other.submission.target == turn.submission.target && !other.is_addressed();
    other.agent == turn.agent && (other.task.as_ref() == Some(&task.id) || queued_earlier)
}

fn is_in_context(other: &Turn, turn: &Turn, context: usize) -> bool {
    other.agent == turn.agent && matches!(&other.address, Address::Fixed(envelope) if envelope.context == context)
}

/// A caller of the gateway gets the context that it names, whatever its age, or else one that the agent chooses.
fn chosen_context(thread: &Thread, request: &GatewayRequest) -> ContextChoice {
    let Some(id) = &request.context else { return ContextChoice::Fresh(ContextReason::NewGoal) };
    let known = thread.contexts.iter().rposition(|context| context.id.as_ref() == Some(id));
    known.map_or(ContextChoice::Fresh(ContextReason::Chosen), ContextChoice::Existing)
}

fn choose_context(state: &ConversationState, turn: &Turn, after: Option<&Task>, now: Timestamp) -> ContextChoice {
    let policy = state.policy(&turn.agent);
    let contexts = state.threads().get(&turn.agent).map_or(&[][..], |thread| &thread.contexts);
    let Some(last) = contexts.len().checked_sub(1) else { return ContextChoice::Fresh(ContextReason::First) };
    // Callers of the gateway open contexts side by side, so a later one does not replace an earlier.
    let is_callers = |index| {
        state.turns_in(TurnGroup::InContext(turn.agent.clone(), index)).any(|it| it.gateway_request().is_some())
    };
    let index = match (policy.context_scope, after) {
        (ContextScope::Goal, Some(task)) => task.context,
        (_, Some(task)) if task.context != last && (is_callers(task.context) || is_callers(last)) => task.context,
        (ContextScope::Goal, None) if turn.submission.target == TurnTarget::Independent => {
            return ContextChoice::Fresh(ContextReason::NewGoal);
        }
        _ => last,
    };
    let Some(context) = contexts.get(index) else { return ContextChoice::Fresh(ContextReason::First) };
    let mut others = state.turns_in(TurnGroup::InContext(turn.agent.clone(), index)).rev();
    if context.lost {
        ContextChoice::Fresh(ContextReason::TaskLost)
    } else if context.id.is_none() && others.any(|other| other.is_addressed() && other.confirmed) {
        // The agent replied without naming a context, so we cannot assume that it remembers what it was told.
        ContextChoice::Fresh(ContextReason::First)
    } else if context.named && policy.context_ttl.is_some_and(|ttl| now.since(context.last_used) > ttl) {
        ContextChoice::Fresh(ContextReason::Expired)
    } else {
        ContextChoice::Existing(index)
    }
}
