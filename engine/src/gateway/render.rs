//! Shows a turn as the task or the message that its agent would show. Everything here is pure.

use projections::{
    Address, Artifact, ContextId, ConversationState, Ending, Lookup, Origin, Part, Phase, QuestionId, Reason, Task,
    TaskId, TaskState, Turn, TurnTarget,
    gateway::{Annotation, WorkingStatus},
    hosted::Role,
};
use rules::{caller, gateway::current_turn};
use serde_json::{Map, Value, json};
use wire::{WireEvent, WireMessage, WireStatus, WireTask};

use super::{directory::Anchor, naming};

/// The key in a message's metadata under which the ledger marks its own words.
const NOTICE_KEY: &str = "a2a-ledger";

/// One turn, under the ids that its caller knows its task by.
pub(super) struct Shown<'a> {
    state: &'a ConversationState,
    pub turn: &'a Turn,
    pub task_id: TaskId,
    pub context_id: ContextId,
    /// Whether to show the task as it is now, as against as it was at the turn's outcome.
    is_current: bool,
}

impl<'a> Shown<'a> {
    /// As its sender is answered.
    pub fn turn(state: &'a ConversationState, turn: &'a Turn) -> Self {
        let placeholder = || naming::placeholder(&turn.message_id);
        let named = turn.gateway_request().and_then(|request| request.context.as_ref());
        let task_id = turn.task.clone().unwrap_or_else(|| placeholder().into());
        // The context that a restore guessed is replaced if the turn leaves, so no caller may come to rely on it.
        let is_guess = matches!(turn.address, Address::Guessed(_)) && turn.task.is_none();
        let context = state.context_of(turn).filter(|_| !is_guess);
        let context_id = context.or(named).cloned().unwrap_or_else(|| placeholder().into());
        Self { state, turn, task_id, context_id, is_current: false }
    }

    /// A task as it is now.
    pub fn anchored(state: &'a ConversationState, agent: &str, anchor: &Anchor) -> Option<Self> {
        let turn = match anchor {
            Anchor::Task(id) => current_turn(state, agent, state.task(agent, id)?)?,
            Anchor::Turn(number) => {
                let turn = state.turn(*number)?;
                state.task_of(turn).map_or(Some(turn), |task| current_turn(state, agent, task))?
            }
        };
        Some(Self { is_current: true, ..Self::turn(state, turn) })
    }

    /// The agent's direct message, or else the task.
    pub fn reply(&self, history: Option<usize>) -> WireEvent {
        match self.closing_message().filter(|_| self.turn.phase == Phase::Settled(Ending::Replied)) {
            Some(message) => WireEvent::Message(WireMessage { task: self.turn.task.clone(), ..message }),
            None => WireEvent::Task(self.task(history, true)),
        }
    }

    pub fn task(&self, history: Option<usize>, artifacts: bool) -> WireTask {
        WireTask {
            id: self.task_id.clone(),
            context: Some(self.context_id.clone()),
            status: self.status(),
            history: (history != Some(0)).then(|| self.history(history.unwrap_or(usize::MAX))),
            artifacts: artifacts.then(|| self.artifacts().to_vec()),
            metadata: self.agents_task().map(|task| task.metadata.clone()).unwrap_or_default(),
        }
    }

    /// The turn whose outcome this is. If an automatic answer was not sent or was refused, that is the turn which brought
    /// the question: the caller's own message did run, and must not look as if it could be sent again.
    pub fn outcome(&self) -> &'a Turn {
        let Turn { submission, phase, error, .. } = self.turn;
        let is_in_vain = matches!(phase, Phase::Settled(Ending::NotSent | Ending::Rejected)) && error.is_some();
        let asker = match submission.target {
            TurnTarget::Answer(id) if is_in_vain && submission.origin != Origin::Caller => self.state.question(id),
            _ => None,
        };
        asker.and_then(|question| self.state.turn(question.turn)).unwrap_or(self.turn)
    }

    pub fn artifacts(&self) -> &'a [Artifact] {
        match self.agents_task() {
            Some(task) if self.is_current || !self.turn.is_settled() => &task.artifacts,
            _ => &self.outcome().received.artifacts,
        }
    }

    /// What the task had produced before this turn.
    pub fn earlier_artifacts(&self) -> &'a [Artifact] {
        let before = self.agents_task().and_then(|task| task.turns.iter().rfind(|it| **it < self.turn.number));
        before.and_then(|number| self.state.turn(*number)).map_or(&[], |turn| &turn.received.artifacts)
    }

    pub fn working_statuses(&self) -> &'a [WorkingStatus] {
        self.turn.gateway.as_ref().map_or(&[], |gateway| &gateway.statuses)
    }

    pub fn working(&self, status: Option<&WorkingStatus>) -> WireStatus {
        let said = status.and_then(|it| {
            let parts = self.turn.received.progress.get(it.parts.clone())?;
            self.agents_message(self.turn, parts, &it.annotation, &it.parts.start.to_string())
        });
        WireStatus {
            state: TaskState::Working,
            message: said,
            time: Some(status.map_or(self.turn.accepted_at, |it| it.time)),
        }
    }

    pub fn status(&self) -> WireStatus {
        let turn = self.outcome();
        let time = self.agents_task().map_or(turn.accepted_at, |task| task.changed_at);
        let status = |state, message| WireStatus { state, message, time: Some(time) };
        let notice = |state, reason: &str, text: &str| status(state, Some(self.notice(reason, text)));
        let Phase::Settled(ending) = turn.phase else {
            return match self.wait_for_person() {
                Some(reason) => notice(waiting_state(reason), reason.as_str(), &explain(reason)),
                None => self.working(self.working_statuses().last()),
            };
        };
        let why = turn.error.as_deref().unwrap_or_default();
        // A direct reply to an answer says nothing of the task, which may still wait.
        let present =
            self.agents_task().filter(|_| self.is_current || ending == Ending::Replied).map(|task| task.state);
        match (ending, present) {
            (Ending::Dropped, _) => notice(TaskState::Failed, "dropped", DROPPED),
            (_, Some(TaskState::Lost)) => {
                notice(TaskState::Failed, "task_lost", "The agent no longer knows this task.")
            }
            (Ending::NotSent, _) => {
                notice(TaskState::Rejected, "not_sent", &format!("The ledger did not send the message: {why}."))
            }
            (Ending::Rejected | Ending::Replied, Some(waiting)) if waiting.is_waiting() => {
                status(waiting, self.last_question())
            }
            (Ending::Replied, Some(state)) => status(state, self.closing_message()),
            (Ending::Rejected, _) if turn.error.is_some() => {
                notice(TaskState::Rejected, "refused", &format!("The agent refused the message: {why}"))
            }
            // The task was canceled, or ended by itself, while it waited.
            (Ending::InputRequired | Ending::AuthRequired, Some(ended)) if ended.is_ended() => status(ended, None),
            _ => status(state_after(ending), self.closing_message()),
        }
    }

    /// The question that its [status](Self::status) asks, if that is still open.
    pub fn question(&self) -> Option<QuestionId> {
        let open = self.state.open_question(self.agents_task()?)?;
        (self.turn.is_settled() && self.outcome().question == Some(open.id)).then_some(open.id)
    }

    /// The metadata of the event that brought the turn's outcome.
    pub fn closing_metadata(&self) -> Map<String, Value> {
        let gateway = self.outcome().gateway.as_ref().filter(|_| self.turn.is_settled());
        gateway.map(|it| it.closing.metadata.clone()).unwrap_or_default()
    }

    /// Why the turn goes no further until a person acts, if it does not.
    pub fn wait_for_person(&self) -> Option<Reason> {
        let blocking = caller::turn_to_report(self.state, self.turn.number).filter(|turn| !turn.is_settled())?;
        // A task that is slow or out of reach is still followed, so its caller may as well go on waiting.
        blocking.escalation.filter(|_| blocking.phase != Phase::Following).map(|escalation| escalation.reason)
    }

    fn agents_task(&self) -> Option<&'a Task> {
        self.state.task_of(self.turn)
    }

    /// What a waiting task asks, even if another answer is on its way to it.
    fn last_question(&self) -> Option<WireMessage> {
        let question = self.state.question(*self.agents_task()?.questions.last()?)?;
        self.said_last(self.state.turn(question.turn)?)
    }

    /// The question or the closing message. An answer with something missing says so, since it is no plain success.
    fn closing_message(&self) -> Option<WireMessage> {
        let said = self.said_last(self.outcome());
        let Some(gap) = &self.outcome().received.gap else { return said };
        let mut notice = self.notice("incomplete", &format!("The ledger could not keep all of this answer: {gap}."));
        notice.parts.splice(..0, said.into_iter().flat_map(|said| said.parts));
        Some(notice)
    }

    fn said_last(&self, turn: &Turn) -> Option<WireMessage> {
        let question = turn.question.and_then(|id| self.state.question(id));
        let parts = question.map_or(&turn.received.reply, |question| &question.message.parts);
        let annotation = turn.gateway.as_ref().map(|it| it.closing.clone()).unwrap_or_default();
        self.agents_message(turn, parts, &annotation, "last")
    }

    /// The task's last `length` messages. They come from its turns, so they hold no summary of facts and no secret.
    fn history(&self, length: usize) -> Vec<WireMessage> {
        let reached = self.agents_task().map_or(&[][..], |task| &task.turns);
        let earlier = reached.iter().rev().filter(|it| **it < self.turn.number).filter_map(|it| self.state.turn(*it));
        let newest_first = [self.turn].into_iter().chain(earlier).flat_map(|turn| {
            // As with the SDKs, the message in the task's status is not in its history too.
            let last = self.said_last(turn).filter(|_| turn.number != self.turn.number);
            let question = turn.question.and_then(|id| self.state.question(id));
            let closing = question.map_or(&turn.received.reply, |question| &question.message.parts);
            let said = turn.received.history.strip_suffix(&closing[..]).unwrap_or(&turn.received.history);
            let before_that = self.agents_message(turn, said, &Annotation::default(), "history");
            [last, before_that, Some(self.callers_message(turn))].into_iter().flatten()
        });
        let mut messages = Vec::from_iter(newest_first.take(length));
        messages.reverse();
        messages
    }

    fn callers_message(&self, turn: &Turn) -> WireMessage {
        let request = turn.gateway_request();
        let id = request.map_or(&turn.message_id, |request| &request.message_id);
        WireMessage {
            references: request.map(|request| request.references.clone()).unwrap_or_default(),
            metadata: turn.submission.extras.metadata.clone(),
            extensions: turn.submission.extras.extensions.clone(),
            // An automatic answer may hold a fact, which was released to the agent and not to the caller.
            ..self.message(id, Role::User, if request.is_some() { &turn.submission.parts } else { &[] })
        }
    }

    /// `place` tells a turn's messages apart, where the agent gave them no id.
    fn agents_message(&self, turn: &Turn, parts: &[Part], annotation: &Annotation, place: &str) -> Option<WireMessage> {
        let id = annotation.message_id.clone().unwrap_or_else(|| format!("{}-{place}", turn.message_id).into());
        (!parts.is_empty()).then(|| WireMessage {
            metadata: annotation.message_metadata.clone(),
            extensions: annotation.extensions.clone(),
            ..self.message(&id, Role::Agent, parts)
        })
    }

    /// The ledger's own words, in the place of the agent's.
    fn notice(&self, reason: &str, text: &str) -> WireMessage {
        let about = json!({"reason": reason, "conversation": self.state.id, "turn": self.turn.number});
        let id = format!("{}-{reason}", self.turn.message_id);
        WireMessage {
            metadata: Map::from_iter([(NOTICE_KEY.into(), about)]),
            ..self.message(&id, Role::Agent, &[text.into()])
        }
    }

    fn message(&self, id: &str, role: Role, parts: &[Part]) -> WireMessage {
        let parts = if parts.is_empty() { vec!["[answered by the ledger]".into()] } else { parts.to_vec() };
        let message = WireMessage::new(id, role, parts);
        WireMessage { context: Some(self.context_id.clone()), task: Some(self.task_id.clone()), ..message }
    }
}

const DROPPED: &str = "A person gave up on finding out whether this message ran. It may have, so do not send it again.";

/// Stock clients stop at these two states and show their message, where they would poll a working task in silence and
/// try a failed one again.
fn waiting_state(reason: Reason) -> TaskState {
    match reason {
        Reason::Approval | Reason::Policy | Reason::TurnBudget | Reason::TaskTurnBudget => TaskState::AuthRequired,
        _ => TaskState::InputRequired,
    }
}

fn explain(reason: Reason) -> String {
    let situation = match reason {
        Reason::Approval => "This message waits for a person's approval, and is sent once it has that.",
        Reason::InDoubt | Reason::TaskLost => {
            "This message is in doubt: it may have run, and its outcome is not known. A person has been asked to find out."
        }
        Reason::Unreachable => "The agent cannot be reached. This message is kept, and is sent once it can be.",
        other => &format!("This message is held, because {}. A person has been told.", other.explanation()),
    };
    format!("{situation} Do not send it again. Get this task later to see what came of it.")
}

fn state_after(ending: Ending) -> TaskState {
    match ending {
        Ending::InputRequired => TaskState::InputRequired,
        Ending::AuthRequired => TaskState::AuthRequired,
        Ending::Completed | Ending::Replied => TaskState::Completed,
        Ending::Canceled => TaskState::Canceled,
        Ending::Rejected => TaskState::Rejected,
        _ => TaskState::Failed,
    }
}
