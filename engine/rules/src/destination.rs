//! Where a queued turn would go if it left now. The task's state picks the target.

use projections::{
    Address, ContextReason, ContextScope, Conversation, Origin, QuestionId, Task, TaskState, Thread, Timestamp, Turn,
    TurnNumber, TurnTarget,
};

#[derive(Clone, Copy, Debug)]
pub(super) enum Destination<'a> {
    /// A task that waits on this question.
    Answer(&'a Task, QuestionId),
    /// A new task, which may follow on from an earlier one.
    NewTask(Place, Option<&'a Task>),
    /// Not yet: this turn must get further first, or else a cancel or an answerer must.
    Wait(Option<TurnNumber>),
    /// Nowhere, for this reason.
    Moot(&'static str),
}

/// The context for a new task.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Place {
    Existing(usize),
    Fresh(ContextReason),
}

pub(super) fn destination<'a>(state: &'a Conversation, turn: &'a Turn, now: Timestamp) -> Destination<'a> {
    const MOVED_ON: Destination = Destination::Moot("its task moved on before it could be sent");
    const CANCELED: Destination = Destination::Moot("its task was canceled before it could be sent");
    let Some(thread) = state.threads.get(&turn.agent) else { return MOVED_ON };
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
            None => Destination::NewTask(Place::Existing(envelope.context), None),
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
    let place = place(state, thread, turn, after, now);
    match opener(state, thread, turn, place) {
        Some(first) => Destination::Wait(Some(first.number)),
        None => Destination::NewTask(place, after),
    }
}

/// The other turn that is to open this context: one that has left for it, or else one that was accepted earlier.
fn opener<'a>(state: &'a Conversation, thread: &Thread, turn: &Turn, place: Place) -> Option<&'a Turn> {
    let left = match place {
        Place::Fresh(ContextReason::NewGoal) => return None,
        Place::Fresh(_) => None,
        Place::Existing(index) if thread.contexts.get(index)?.id.is_some() => return None,
        Place::Existing(index) => state.unsettled().find(|other| is_in(other, turn, index) && other.task.is_none()),
    };
    let earlier = |other: &&Turn| other.number < turn.number && other.agent == turn.agent && !other.is_addressed();
    left.or_else(|| {
        state
            .unsettled()
            .filter(earlier)
            .find(|other| matches!(other.submission.target, TurnTarget::New | TurnTarget::Independent))
    })
}

/// Whether a task needs nothing more from us: it has ended, or a person gave up on the turn that was following it.
pub(super) fn is_over(state: &Conversation, agent: &str, task: &Task) -> bool {
    let attended = || state.unsettled().any(|turn| turn.is_in_task(agent, &task.id));
    task.state.is_ended() || (state.open_question(task).is_none() && !attended())
}

/// One message is in flight per task, and those queued behind it keep their order.
fn is_ahead(other: &Turn, turn: &Turn, task: &Task) -> bool {
    let queued_earlier =
        other.number < turn.number && other.submission.target == turn.submission.target && !other.is_addressed();
    other.agent == turn.agent && (other.task.as_ref() == Some(&task.id) || queued_earlier)
}

fn is_in(other: &Turn, turn: &Turn, context: usize) -> bool {
    other.agent == turn.agent && matches!(&other.address, Address::Fixed(envelope) if envelope.context == context)
}

fn place(state: &Conversation, thread: &Thread, turn: &Turn, after: Option<&Task>, now: Timestamp) -> Place {
    let policy = state.policy(&turn.agent);
    let Some(last) = thread.contexts.len().checked_sub(1) else { return Place::Fresh(ContextReason::First) };
    let index = match (policy.context_scope, after) {
        (ContextScope::Goal, Some(task)) => task.context,
        (ContextScope::Goal, None) if turn.submission.target == TurnTarget::Independent => {
            return Place::Fresh(ContextReason::NewGoal);
        }
        _ => last,
    };
    let Some(context) = thread.contexts.get(index) else { return Place::Fresh(ContextReason::First) };
    let mut others = state.turns.iter().filter(|other| is_in(other, turn, index));
    if context.lost {
        Place::Fresh(ContextReason::TaskLost)
    } else if context.id.is_none() && others.any(|other| other.confirmed) {
        // The agent replied without naming a context, so nothing that it was told can be counted on.
        Place::Fresh(ContextReason::First)
    } else if context.named && policy.context_ttl.is_some_and(|ttl| now.since(context.last_used) > ttl) {
        Place::Fresh(ContextReason::Expired)
    } else {
        Place::Existing(index)
    }
}
