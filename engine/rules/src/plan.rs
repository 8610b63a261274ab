//! What the driver should be doing for a conversation, and how often.
//!
//! The plan follows from the state alone, so running and recovering are the same thing.

use std::time::Duration;

use projections::{
    AgentName, ConversationState, FailureKind, Lookup, OnDoubt, Phase, QuestionId, TaskId, Timestamp, Turn, TurnGroup,
    TurnNumber, hosted::HostedTask,
};

use super::{address::may_leave, gaps};

/// One job for the driver.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Work {
    /// Ask the policy about the turn's draft with this number.
    Judge(TurnNumber, u32),
    /// Find the agent and wait for room, then say that the turn is ready.
    Dispatch(TurnNumber),
    /// Await the reply to the attempt that is on the wire. This never starts one.
    Send(TurnNumber),
    Search(TurnNumber),
    Follow(AgentName, TaskId),
    Cancel(AgentName, TaskId),
    Consult(QuestionId),
    /// For a task of a hosted context. It calls no agent.
    Hosted(TaskId, HostedWork),
}

/// What to be doing for one hosted task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HostedWork {
    /// Let the worker go on with the run that has this number. This never starts one.
    Run(u32),
    /// Wait until the worker has room, then offer to run the interrupted turn again.
    Rerun,
    /// End the conversation that was held for the task, which has itself ended.
    Close,
}

pub fn plan(state: &ConversationState, now: Timestamp) -> Vec<Work> {
    let Some(context) = state.hosted() else { return calls(state, now) };
    let work_for = |task: &HostedTask| match task.run() {
        Some(run) => Some(HostedWork::Run(run)),
        None if task.is_working() => Some(HostedWork::Rerun),
        None => task.left_open().map(|_| HostedWork::Close),
    };
    context.tasks.iter().filter_map(|task| work_for(task).map(|work| Work::Hosted(task.id.clone(), work))).collect()
}

fn calls(state: &ConversationState, now: Timestamp) -> Vec<Work> {
    let mut work = Vec::new();
    for turn in state.unsettled() {
        work.extend(match turn.phase {
            Phase::Sending => Some(Work::Send(turn.number)),
            Phase::Doubt { .. } => Some(Work::Search(turn.number)),
            Phase::Following => (state.task_of(turn).filter(|task| !task.is_canceling()))
                .map(|task| Work::Follow(turn.agent.clone(), task.id.clone())),
            _ if turn.awaits_verdict() => turn.review.as_ref().map(|review| Work::Judge(turn.number, review.drafts)),
            _ => may_leave(state, turn, now).then_some(Work::Dispatch(turn.number)),
        });
    }
    for turn in state.open_turns().filter(|turn| turn.is_settled() && gaps::awaits_fetch(state, turn)) {
        work.extend(turn.task.clone().map(|task| Work::Follow(turn.agent.clone(), task)));
    }
    for (agent, task) in state.open_tasks() {
        work.extend(match state.open_question(task).filter(|_| state.is_open()) {
            _ if task.is_canceling() => Some(Work::Cancel(agent.clone(), task.id.clone())),
            Some(_) if state.may_continue_by_itself(task) => Some(Work::Follow(agent.clone(), task.id.clone())),
            Some(question) if !question.surfaced => Some(Work::Consult(question.id)),
            _ => None,
        });
    }
    work
}

/// The work that a push notification for this turn should wake. That work may not have started yet, since the
/// notification can arrive while a reply that will be lost is still awaited.
pub fn woken_by_push(state: &ConversationState, number: TurnNumber) -> Option<Work> {
    let turn = state.turn(number)?;
    match turn.phase {
        Phase::Sending | Phase::Doubt { .. } => Some(Work::Search(number)),
        _ => Some(Work::Follow(turn.agent.clone(), turn.task.clone()?)),
    }
}

/// Whether a notification could still be of use to this work.
pub fn wants_push(state: &ConversationState, work: &Work) -> bool {
    match work {
        Work::Search(turn) => state.turn(*turn).is_some_and(|turn| !turn.is_settled()),
        Work::Follow(agent, task) => state.task(agent, task).is_some_and(|task| !task.state.is_ended()),
        _ => false,
    }
}

impl Work {
    /// The agent that it is for.
    pub fn agent<'a>(&'a self, state: &'a ConversationState) -> Option<&'a AgentName> {
        match self {
            Self::Judge(turn, _) | Self::Dispatch(turn) | Self::Send(turn) | Self::Search(turn) => {
                Some(&state.turn(*turn)?.agent)
            }
            Self::Follow(agent, _) | Self::Cancel(agent, _) => Some(agent),
            Self::Consult(question) => Some(&state.question(*question)?.agent),
            Self::Hosted(..) => None,
        }
    }

    /// The task that it is about, if that is known.
    pub fn task<'a>(&'a self, state: &'a ConversationState) -> Option<&'a TaskId> {
        match self {
            Self::Judge(turn, _) | Self::Dispatch(turn) | Self::Send(turn) | Self::Search(turn) => {
                state.turn(*turn)?.task.as_ref()
            }
            Self::Follow(_, task) | Self::Cancel(_, task) => Some(task),
            Self::Consult(question) => Some(&state.question(*question)?.task),
            Self::Hosted(..) => None,
        }
    }

    /// The turn that it is about: for a task, the last that reached it.
    pub fn turn<'a>(&self, state: &'a ConversationState) -> Option<&'a Turn> {
        match self {
            Self::Judge(turn, _) | Self::Dispatch(turn) | Self::Send(turn) | Self::Search(turn) => state.turn(*turn),
            Self::Follow(agent, task) | Self::Cancel(agent, task) => state.last_turn_in(state.task(agent, task)?),
            Self::Consult(question) => state.turn(state.question(*question)?.turn),
            Self::Hosted(..) => None,
        }
    }

    /// Whether its stream is still worth reading. It is not once the turn has recorded all that it may.
    pub fn wants_stream(&self, state: &ConversationState) -> bool {
        !self.turn(state).is_some_and(|turn| gaps::is_over_output_limit(state, turn))
    }

    /// Whether a search that finds nothing now could decide its turn, and so must account for every task.
    pub fn is_decisive(&self, state: &ConversationState, now: Timestamp) -> bool {
        let Some(turn) = self.turn(state) else { return false };
        let Phase::Doubt { since, refused, .. } = turn.phase else { return false };
        let policy = state.policy(&turn.agent);
        let is_final = refused && turn.last_failure().is_some_and(|failure| failure.kind == FailureKind::Refused);
        is_final || policy.on_doubt == OnDoubt::Resend || now >= since + policy.settle
    }

    /// Whether the stream alone may settle its turn when the task cannot be read. It may not once a message to the task
    /// was in doubt, since that message may have produced results that only a read shows.
    pub fn trusts_stream(&self, state: &ConversationState) -> bool {
        let Some((agent, task)) = self.agent(state).zip(self.task(state)) else { return true };
        state.turns_in(TurnGroup::DoubtedIn(agent.clone(), task.clone())).next().is_none()
    }

    /// How long to wait before its next round. The longer something has gone on, the less often it is looked at.
    pub fn pause(&self, state: &ConversationState, first: bool, now: Timestamp) -> Duration {
        self.try_pause(state, first, now).unwrap_or_default()
    }

    fn try_pause(&self, state: &ConversationState, first: bool, now: Timestamp) -> Option<Duration> {
        let policy = state.policy(self.agent(state)?);
        let (escalation, start, shortest, limit) = match self {
            Self::Dispatch(turn) => {
                let turn = state.turn(*turn)?;
                let Phase::Queued { not_before } = turn.phase else { return None };
                let not_before = not_before.unwrap_or(now);
                if not_before > now || first {
                    return Some(not_before.since(now));
                }
                // Repeated failures to find the agent are not recorded, so they set no backoff. The pause grows with
                // the outage instead.
                let away = now.since(turn.failed_attempts().first()?.at);
                return Some((away / 4).clamp(Duration::from_millis(250), Duration::from_secs(10)));
            }
            _ if first => return None,
            Self::Send(_) | Self::Consult(_) | Self::Hosted(..) => return None,
            Self::Judge(turn, _) => (Some(state.turn(*turn)?.escalation?), now, 0, None),
            Self::Search(turn) => {
                let turn = state.turn(*turn)?;
                let Phase::Doubt { since, .. } = turn.phase else { return None };
                (turn.escalation, since, 50, Some(since + policy.settle))
            }
            Self::Follow(agent, task) => {
                let task = state.task(agent, task)?;
                let turn = state.last_turn_in(task)?;
                match state.open_question(task) {
                    Some(question) => (None, question.asked_at, 250, None),
                    None if turn.is_settled() => (turn.escalation, turn.attempts.last()?.at, 2000, None),
                    None => (turn.escalation, turn.attempts.last()?.at, 2, None),
                }
            }
            Self::Cancel(agent, task) => {
                let tried_at = state.task(agent, task)?.cancel.as_ref()?.tried_at?;
                (None, tried_at, 20, Some(tried_at + policy.cancel_timeout))
            }
        };
        if let Some(escalation) = escalation {
            return Some((now.since(escalation.since) / 4).clamp(Duration::from_secs(2), Duration::from_secs(300)));
        }
        let age = now.since(start);
        let pause = (age / 2).min(Duration::from_secs(1)).max(age / 20).min(Duration::from_secs(30));
        let pause = limit.map_or(pause, |limit| pause.min(limit.since(now)));
        Some(pause.max(Duration::from_millis(shortest)))
    }

    /// How long each of its calls may take at most: until the deadline, and for a cancel or after the end, as long as
    /// a cancel may.
    pub fn time_limit(&self, state: &ConversationState, now: Timestamp) -> Option<Duration> {
        Some(match self {
            Self::Cancel(agent, _) => state.policy(agent).cancel_timeout,
            _ if state.is_open() => state.deadline.since(now),
            _ => state.policy(self.agent(state)?).cancel_timeout,
        })
    }
}
