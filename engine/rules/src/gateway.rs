//! Messages from A2A clients. The caller's own choice of context and task stands, and a repeat runs nothing.

use std::{collections::BTreeSet, time::Duration};

use projections::{
    AgentName, AnomalyKind, ConversationState, Event, Lookup, NewMessage, Part, Phase, SendTarget, Task, TaskId,
    Timestamp, Turn, TurnGroup, TurnNumber,
    gateway::{Annotation, GatewayEvent, GatewayRequest},
};
use serde_json::json;

use super::{Decider, Refusal, accept, caller, commands::hash, secrets, sequential};

/// A framework runs a step again within about this time of its outcome. A later identical request is more likely meant.
pub const REPEAT_WINDOW: Duration = Duration::from_secs(10 * 60);

/// What two requests share if they differ only in their message ids and their metadata, which frameworks make anew.
pub fn digest(target: &SendTarget, request: &GatewayRequest, subjects: &BTreeSet<String>, parts: &[Part]) -> String {
    // A task implies its context, which a caller may or may not name.
    let context = request.context.as_ref().filter(|_| !matches!(target, SendTarget::Task(..)));
    hash(json!([request.caller, target, context, request.references, subjects, parts]))
}

/// The latest turn whose request differs from this one only in its message id and its metadata.
pub(super) fn identical<'a>(state: &'a ConversationState, new: &NewMessage) -> Option<&'a Turn> {
    let digest = digest(&new.target, new.gateway.as_ref()?, &state.subjects, &new.parts);
    state.turns_in(TurnGroup::Requesting(digest)).rfind(|turn| {
        turn.submission.secret == new.concealed.is_some() && !secrets::has_other_secret(state, turn.number, new)
    })
}

/// The turn in which a task has had this message, if it has not asked since. Sending it again could only run it twice.
fn repeated_in_task(state: &ConversationState, new: &NewMessage) -> Option<TurnNumber> {
    let SendTarget::Task(agent, id) = &new.target else { return None };
    let task = state.task(agent, id).filter(|task| state.open_question(task).is_none())?;
    let last = current_turn(state, agent, task).map(|turn| turn.number);
    let turn = identical(state, new)?;
    let is_latest = !turn.is_settled() || caller::latest(state, turn.number).map(|it| it.number) == last;
    is_latest.then_some(turn.number)
}

/// Whether a request under a new id would get an earlier turn's outcome.
pub(super) fn is_repeat(state: &ConversationState, new: &NewMessage, now: Timestamp) -> bool {
    sequential::repeated_turn(state, new, now).or_else(|| repeated_in_task(state, new)).is_some()
}

/// Whether a framework might still run the step of this turn again.
pub(super) fn is_recent(turn: &Turn, now: Timestamp) -> bool {
    !turn.is_settled() || now.since(turn.accepted_at.max(turn.received.last_at)) < REPEAT_WINDOW
}

/// Whether a task was started through the gateway, so that what its agent says must be kept for passing on.
pub fn is_served(state: &ConversationState, turn: &Turn) -> bool {
    turn.gateway_request().is_some() || state.task_of(turn).is_some_and(|task| state.gateway_caller(task).is_some())
}

/// The turn that is under way in a task, or else the last that reached it.
pub fn current_turn<'a>(state: &'a ConversationState, agent: &str, task: &Task) -> Option<&'a Turn> {
    state.unsettled().find(|turn| turn.is_in_task(agent, &task.id)).or_else(|| state.last_turn_in(task))
}

/// The turn whose outcome was given for an earlier request with this message's id.
pub(super) fn with_same_id<'a>(state: &'a ConversationState, new: &NewMessage) -> Option<&'a Turn> {
    let (SendTarget::NewTask(agent) | SendTarget::Task(agent, _)) = &new.target else { return None };
    let id = new.gateway.as_ref()?.message_id.clone();
    state.turns_in(TurnGroup::FromGateway(agent.clone(), id)).next()
}

/// Whether a request has the parts that its id came with before.
fn has_same_parts(state: &ConversationState, earlier: &Turn, new: &NewMessage) -> bool {
    let is_same = earlier.submission.parts == new.parts && !secrets::has_other_words(state, earlier.number, new);
    let began_task = |first: &Turn| first.submission.secret || first.submission.parts == new.parts;
    is_same || first_if_repeat(state, earlier, new).is_some_and(began_task)
}

/// The first turn of the task of `earlier`, if a request's id was given that outcome as a repeat. A repeat of the request
/// that began a task may have been given the outcome of a later turn.
pub(super) fn first_if_repeat<'a>(state: &'a ConversationState, earlier: &Turn, new: &NewMessage) -> Option<&'a Turn> {
    let id = &new.gateway.as_ref()?.message_id;
    let was_repeat = earlier.gateway_request().is_none_or(|it| it.message_id != *id);
    state.turn(*state.task_of(earlier)?.turns.first()?).filter(|first| was_repeat && first.number != earlier.number)
}

impl Decider<'_> {
    /// The earlier turn that a request repeats. None if it is to be a new turn.
    pub(super) fn admit_from_gateway(
        &mut self,
        new: &NewMessage,
        request: &GatewayRequest,
    ) -> Result<Option<TurnNumber>, Refusal> {
        let (SendTarget::NewTask(agent) | SendTarget::Task(agent, _)) = &new.target else { return Ok(None) };
        if let Some(earlier) = with_same_id(self.state, new) {
            let is_same = has_same_parts(self.state, earlier, new);
            return if is_same { Ok(Some(earlier.number)) } else { Err(Refusal::KeyReused) };
        }
        if let Some(turn) = sequential::repeated_turn(self.state, new, self.now) {
            let task = self.state.turn(turn).and_then(|turn| turn.task.clone());
            self.note_repeat(turn, agent, task.as_ref(), request);
            return Ok(Some(turn));
        }
        let SendTarget::Task(_, id) = &new.target else { return Ok(None) };
        let task = accept::task(self.state, agent, id)?;
        if request.context.as_ref().zip(task.context_id.as_ref()).is_some_and(|(named, its)| named != its) {
            return Err(Refusal::WrongContext { task: id.clone() });
        }
        if self.state.open_question(task).is_some() {
            return Ok(None);
        }
        if let Some(turn) = repeated_in_task(self.state, new) {
            self.note_repeat(turn, agent, Some(id), request);
            return Ok(Some(turn));
        }
        // A secret is meant for one request, and must not wait for the next.
        let may_wait_for = |turn: &Turn| turn.phase == Phase::Following && new.concealed.is_none();
        match current_turn(self.state, agent, task).filter(|turn| !turn.is_settled() && !may_wait_for(turn)) {
            _ if task.state.is_ended() => Err(Refusal::TaskEnded { agent: agent.clone(), task: id.clone() }),
            // A client takes a wait for a person for a question. Its reply must not queue up as the next answer.
            Some(turn) => Err(Refusal::StillRunning {
                agent: agent.clone(),
                turn: turn.number,
                state: turn.state(),
                task: Some(id.clone()),
            }),
            None => Ok(None),
        }
    }

    fn note_repeat(&mut self, turn: TurnNumber, agent: &AgentName, task: Option<&TaskId>, request: &GatewayRequest) {
        self.note_anomaly(agent, task, AnomalyKind::PossibleRepeat);
        self.emit(Event::Gateway { turn, event: GatewayEvent::Repeated { message_id: request.message_id.clone() } });
    }

    pub(super) fn note_gateway_request(&mut self, turn: TurnNumber, new: &NewMessage) -> Option<()> {
        let mut request = new.gateway.as_deref()?.clone();
        let known = request.digest.take();
        let digest = known.unwrap_or_else(|| digest(&new.target, &request, &self.state.subjects, &new.parts));
        let earlier = self.state.turns_in(TurnGroup::Requesting(digest.clone())).next_back();
        let came_lately = earlier.is_some_and(|turn| is_recent(turn, self.now));
        let may_repeat = request.seen_elsewhere || (came_lately && new.concealed.is_none());
        self.emit(Event::Gateway { turn, event: GatewayEvent::Received { request, digest } });
        if may_repeat {
            let Turn { agent, task, .. } = self.state.turn(turn)?;
            self.note_anomaly(&agent.clone(), task.clone().as_ref(), AnomalyKind::PossibleRepeat);
            self.emit(Event::Gateway { turn, event: GatewayEvent::MayRepeat });
        }
        Some(())
    }

    pub(super) fn annotate_status(&mut self, turn: TurnNumber, at_rest: bool, annotation: &Annotation) {
        let event = GatewayEvent::StatusAnnotated { at_rest, annotation: annotation.clone() };
        self.emit(Event::Gateway { turn, event });
    }

    /// Most chunks are appended with what came with the one before, and need no event of their own.
    pub(super) fn annotate_chunk(
        &mut self,
        (agent, task): (&AgentName, &TaskId),
        artifact: &str,
        append: bool,
        annotation: &Annotation,
    ) -> Option<()> {
        let turn = self.state.last_turn_in(self.state.task(agent, task)?)?;
        let known = turn.gateway.as_ref().and_then(|it| it.streamed.get(artifact));
        if !append || known.is_none_or(|known| known.annotation != *annotation) {
            let artifact = artifact.to_owned();
            let event = GatewayEvent::ChunkAnnotated { artifact, replaces: !append, annotation: annotation.clone() };
            self.emit(Event::Gateway { turn: turn.number, event });
        }
        Some(())
    }
}
