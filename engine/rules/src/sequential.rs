//! Messages that name no task, from a caller of the gateway that does one thing at a time with an agent.
//!
//! Some clients, such as Strands', can show a question but cannot name its task. Nothing in their requests tells an
//! answer from a new request, and a new request must never pass for a yes. So a message is an answer only if its caller
//! has said that it is sequential, was given the question, and has nothing else under way with that agent.

use projections::{
    AgentName, AskedQuestion, ConversationState, Ending, Event, Lookup, NewMessage, Phase, QuestionId, SendTarget,
    Timestamp, TurnNumber, TurnTarget, gateway::GatewayEvent,
};

use super::{Ack, CommandResult, Decider, Refusal, accept, caller, gateway};

/// The agent of a message that these rules apply to.
fn agent_of(new: &NewMessage) -> Option<&AgentName> {
    let request = new.gateway.as_ref().filter(|request| request.sequential)?;
    match &new.target {
        SendTarget::NewTask(agent) if request.context.is_none() => Some(agent),
        _ => None,
    }
}

fn is_shown(state: &ConversationState, question: &AskedQuestion) -> bool {
    state.turn(question.turn).and_then(|turn| turn.gateway.as_ref()).is_some_and(|it| it.is_question_shown)
}

/// The open questions of an agent that the caller was given.
fn shown_questions<'a>(state: &'a ConversationState, agent: &AgentName) -> impl Iterator<Item = &'a AskedQuestion> {
    let tasks = state.threads().get(agent).into_iter().flat_map(|thread| thread.open_tasks());
    tasks.filter_map(|task| state.open_question(task)).filter(|question| is_shown(state, question))
}

/// Whether a message would answer a request for authorization, and so must be kept off the record.
pub(super) fn is_secret(state: &ConversationState, new: &NewMessage, now: Timestamp) -> bool {
    let is_asked = agent_of(new).is_some_and(|agent| shown_questions(state, agent).any(|it| it.authorization));
    is_asked && repeated_turn(state, new, now).is_none()
}

/// The turn whose outcome a message gets if it is a repeat under a new id, as when a framework runs a step again.
pub(super) fn repeated_turn(state: &ConversationState, new: &NewMessage, now: Timestamp) -> Option<TurnNumber> {
    agent_of(new)?;
    let earlier = gateway::identical(state, new)?;
    let outcome = caller::latest(state, earlier.number)?;
    let was_answer = matches!(earlier.submission.target, TurnTarget::Answer(_));
    let is_repeat = match state.task_of(outcome).and_then(|task| state.open_question(task)) {
        _ if !outcome.is_settled() => true,
        // The request that began a task does not answer it. It gets the question that the next message would answer.
        Some(question) if !was_answer => return Some(question.turn),
        // An answer may be right twice, if the caller was asked twice.
        Some(question) => !is_shown(state, question),
        // The message may answer a question in the conversation that carries on from this one.
        None if state.went_idle() => false,
        // An answer that has finished its task must not begin another.
        None => {
            let has_run = !matches!(outcome.phase, Phase::Settled(Ending::NotSent | Ending::Rejected));
            let is_last = state.turns().last().is_some_and(|turn| turn.number == outcome.number);
            was_answer && has_run && is_last && gateway::is_recent(outcome, now)
        }
    };
    is_repeat.then_some(earlier.number)
}

/// Where a message goes that names no task. Like `send`, a sequential one is refused while that would be a guess.
pub(super) fn target(state: &ConversationState, new: &NewMessage) -> Result<TurnTarget, Refusal> {
    let Some(agent) = agent_of(new) else { return Ok(TurnTarget::Independent) };
    accept::require_none_running(state, agent)?;
    let asked = accept::only_question(agent, shown_questions(state, agent))?;
    asked.map_or(Ok(TurnTarget::Independent), |question| accept::target_for_question(state, question))
}

impl Decider<'_> {
    pub(super) fn show_question(&mut self, id: QuestionId) -> CommandResult {
        let question = self.state.question(id).ok_or(Refusal::UnknownQuestion { question: id })?;
        if !is_shown(self.state, question) {
            self.emit(Event::Gateway { turn: question.turn, event: GatewayEvent::QuestionShown });
        }
        Ok(Ack::Done)
    }

    pub(super) fn note_taken_as_answer(&mut self, turn: TurnNumber, new: &NewMessage) -> Option<()> {
        agent_of(new)?;
        let TurnTarget::Answer(question) = self.state.turn(turn)?.submission.target else { return None };
        self.emit(Event::Gateway { turn, event: GatewayEvent::TakenAsAnswer { question } });
        Some(())
    }
}
