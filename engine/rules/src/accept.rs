//! Turning a caller's message into a turn, or refusing it.

use projections::{
    AgentName, ApprovalTerms, Artifact, ArtifactRef, AskedQuestion, ConversationState, Disclosure, Ending, Event,
    FactName, IssuedCommand, Lookup, NewMessage, Origin, Part, Phase, SendTarget, Submission, Task, TaskId, TaskState,
    Turn, TurnGroup, TurnNumber, TurnTarget, reading::Approval,
};

use super::{Ack, CommandResult, Decider, Refusal, guard, ids, secrets, sequential, summary};

/// The agent that a message would go to, and what would go with it: the artifacts that it passes on, and a summary.
/// `parts` are its true parts, for which `new` may hold a placeholder.
pub fn added_parts(state: &ConversationState, new: &NewMessage, parts: &[Part]) -> (Option<AgentName>, Vec<Part>) {
    let (agent, question) = match &new.target {
        SendTarget::Question(id) => (state.question(*id).map(|question| &question.agent), state.question(*id)),
        SendTarget::Thread(agent) | SendTarget::NewTask(agent) | SendTarget::Task(agent, _) => (Some(agent), None),
    };
    let summary = agent.and_then(|agent| summary::preview(state, agent, question, parts, &[]));
    (agent.cloned(), passed_on(state, new).cloned().chain(summary).collect())
}

pub(super) fn passed_on<'a>(state: &'a ConversationState, new: &'a NewMessage) -> impl Iterator<Item = &'a Part> {
    new.artifacts.iter().filter_map(|reference| artifact(state, reference).ok()).flat_map(by_reference_if_possible)
}

impl Decider<'_> {
    pub(super) fn accept_message(&mut self, new: &NewMessage, issued: &IssuedCommand) -> CommandResult {
        if let Some(request) = &new.gateway
            && let Some(earlier) = self.admit_from_gateway(new, request)?
        {
            return Ok(Ack::Turn(earlier));
        }
        let keyed = issued.key.is_some();
        let mut parts = new.parts.clone();
        let mut disclosures = new.concealed.clone().unwrap_or_default();
        for reference in &new.artifacts {
            parts.extend(by_reference_if_possible(artifact(self.state, reference)?).cloned());
            disclosures.push(Disclosure::Artifact(reference.clone()));
        }
        let (agent, target) = match &new.target {
            SendTarget::Question(id) => {
                let question = self.state.question(*id).ok_or(Refusal::UnknownQuestion { question: *id })?;
                let confirmation =
                    new.confirm.map(|granted| confirmation_parts(Some(question), granted)).transpose()?;
                let same = same_answer(self.state, question, confirmation.as_ref().unwrap_or(&parts), keyed);
                if let Some(turn) = same.filter(|turn| !secrets::has_other_secret(self.state, turn.number, new)) {
                    return Ok(Ack::Turn(turn.number));
                }
                self.require_open()?;
                (question.agent.clone(), target_for_question(self.state, question)?)
            }
            _ if !self.state.is_open() => return Err(Refusal::Ended { status: self.state.status }),
            SendTarget::Thread(agent) => (agent.clone(), target_for_thread(self.state, agent)?),
            SendTarget::NewTask(agent) => (agent.clone(), sequential::target(self.state, new)?),
            SendTarget::Task(agent, task) => (agent.clone(), target_for_task(self.state, agent, task)?),
        };
        self.require_allowed(&agent)?;
        if !new.withheld.is_empty() {
            return Err(self.refuse(agent, new.withheld.clone()));
        }
        if let Some(ids) = new.gateway.as_ref().and_then(|request| self.state.chosen_ids(&agent, request)) {
            let facts = guard::spelled_out(self.state, &agent, [&ids], &[]);
            if !facts.is_empty() {
                return Err(self.refuse(agent, facts));
            }
        }
        if let Some(granted) = new.confirm {
            parts = confirmation_parts(question_of(self.state, &target), granted)?;
        }
        let submission = Submission {
            origin: Origin::Caller,
            target,
            parts,
            disclosures,
            secret: new.concealed.is_some(),
            extras: new.extras.clone(),
            detached: new.detached,
        };
        let turn = self.submit(agent, submission)?;
        self.note_gateway_request(turn, new);
        self.note_taken_as_answer(turn, new);
        let terms = new.needs_approval.as_ref().map(|why| ApprovalTerms::new(0, why));
        self.require_review(turn, Some(issued.actor.clone()), terms);
        if let Some(fingerprints) = new.fingerprints.clone() {
            self.emit(Event::SecretFingerprinted { turn, fingerprints });
        }
        Ok(Ack::Turn(turn))
    }

    /// Accepts a message if the guard lets it and its summary through, and records the refusal if not.
    pub(super) fn submit(&mut self, agent: AgentName, submission: Submission) -> Result<TurnNumber, Refusal> {
        let Submission { origin, target, parts, disclosures, secret, extras, detached } = submission;
        let question = question_of(self.state, &target);
        if let Some(question) = question.filter(|question| needs_confirmation(question, &parts)) {
            return Err(Refusal::NeedsVerdict { question: question.id });
        }
        if guard::has_secrets_from(self.state, &agent) {
            let summary = summary::preview(self.state, &agent, question, &parts, &disclosures);
            let extras_part = super::extras::configured(self.state, &agent).with(&extras).as_part();
            let facts =
                guard::spelled_out(self.state, &agent, parts.iter().chain(&summary).chain(&extras_part), &disclosures);
            if !facts.is_empty() {
                return Err(self.refuse(agent, facts));
            }
        }
        let turn = self.state.next_turn();
        // A message that may have run keeps its id, even when a person sends it again to a fresh context.
        let keeps_id = |it: &&Turn| it.confirmed || it.doubts() > 0 || it.phase == Phase::Settled(Ending::Dropped);
        let message_id = match origin {
            Origin::Redirected(earlier) => self.state.turn(earlier).filter(keeps_id),
            _ => None,
        }
        .map_or_else(|| ids::message(self.state.seed(), turn), |earlier| earlier.message_id.clone());
        self.emit(Event::TurnAccepted {
            turn,
            agent,
            message_id,
            origin,
            target,
            parts,
            disclosures,
            secret,
            extras,
            detached,
        });
        self.inherit_review(turn);
        Ok(turn)
    }

    /// Records that a message would give these facts away.
    pub(super) fn refuse(&mut self, agent: AgentName, facts: Vec<FactName>) -> Refusal {
        self.emit(Event::MessageRefused { agent: agent.clone(), facts: facts.clone() });
        Refusal::Sensitive { agent, facts }
    }

    /// Repeats a turn whose task has ended or is lost, as a new task.
    pub(super) fn redirect(&mut self, number: TurnNumber) -> Option<TurnNumber> {
        let turn = self.state.turn(number).filter(|turn| !turn.submission.secret && self.state.is_open())?;
        let target = TurnTarget::After(turn.task.clone()?);
        let submission = Submission { origin: Origin::Redirected(number), target, ..turn.submission.clone() };
        self.submit(turn.agent.clone(), submission).ok()
    }
}

fn question_of<'a>(state: &'a ConversationState, target: &TurnTarget) -> Option<&'a AskedQuestion> {
    match target {
        TurnTarget::Answer(question) => state.question(*question),
        _ => None,
    }
}

fn confirmation_parts(question: Option<&AskedQuestion>, granted: bool) -> Result<Vec<Part>, Refusal> {
    let approval = question.filter(|it| !it.authorization).and_then(|it| Approval::of(&it.message.parts));
    Ok(approval.ok_or(Refusal::NothingToConfirm)?.answer(granted))
}

/// Whether these parts are only text, where the question needs a yes or a no in structured form. ADK takes such text
/// for a new request, and completes the task without running the tool. Other frameworks read it as a no.
fn needs_confirmation(question: &AskedQuestion, parts: &[Part]) -> bool {
    let approval = Approval::of(&question.message.parts).filter(|approval| matches!(approval, Approval::Calls(_)));
    approval.is_some_and(|approval| approval.wants_verdict()) && parts.iter().all(|part| part.as_text().is_some())
}

/// The earlier turn that already gave this answer, if it still stands. An answer that provably did not run may be given
/// again. So may one that a person dropped or that got a direct reply, but only under a new key.
fn same_answer<'a>(
    state: &'a ConversationState,
    question: &AskedQuestion,
    parts: &[Part],
    keyed: bool,
) -> Option<&'a Turn> {
    let turn = state.turns_in(TurnGroup::Answering(question.id)).next_back()?;
    let stands = question.answered_by == Some(turn.number)
        || target_for_question(state, question).is_err()
        || turn.next.is_some()
        || !state.is_open()
        || (matches!(turn.phase, Phase::Settled(Ending::Dropped | Ending::Replied)) && !keyed);
    (stands && turn.submission.parts == parts).then_some(turn)
}

pub(super) fn target_for_question(state: &ConversationState, question: &AskedQuestion) -> Result<TurnTarget, Refusal> {
    let redirected = || state.turns_in(TurnGroup::Answering(question.id)).rfind(|turn| turn.next.is_some());
    if let Some(turn) = question.answered_by.or_else(|| Some(redirected()?.number)) {
        return Err(Refusal::AlreadyAnswered { question: question.id, turn });
    }
    let task = task(state, &question.agent, &question.task)?;
    let restarts = task.state == TaskState::Lost && !question.authorization;
    if task.questions.last() != Some(&question.id) || !(task.state.is_waiting() || restarts) {
        return Err(Refusal::QuestionClosed { question: question.id });
    }
    if task.is_canceling() {
        return Err(Refusal::Canceling { agent: question.agent.clone(), task: task.id.clone() });
    }
    Ok(TurnTarget::Answer(question.id))
}

fn target_for_task(state: &ConversationState, agent: &AgentName, id: &TaskId) -> Result<TurnTarget, Refusal> {
    match state.open_question(task(state, agent, id)?) {
        Some(question) => target_for_question(state, question),
        None => Ok(TurnTarget::After(id.clone())),
    }
}

fn target_for_thread(state: &ConversationState, agent: &AgentName) -> Result<TurnTarget, Refusal> {
    let Some(thread) = state.threads().get(agent) else { return Ok(TurnTarget::New) };
    require_none_running(state, agent)?;
    match only_question(agent, thread.open_tasks().filter_map(|task| state.open_question(task)))? {
        Some(question) => target_for_question(state, question),
        None => Ok(thread.last_ended.clone().map_or(TurnTarget::New, TurnTarget::After)),
    }
}

pub(super) fn require_none_running(state: &ConversationState, agent: &AgentName) -> Result<(), Refusal> {
    let Some(turn) = state.unsettled().find(|turn| turn.agent == *agent) else { return Ok(()) };
    Err(Refusal::StillRunning { agent: agent.clone(), turn: turn.number, state: turn.state(), task: turn.task.clone() })
}

/// The question that a message with no task would answer, if there is one. With several, the message is refused.
pub(super) fn only_question<'a>(
    agent: &AgentName,
    waiting: impl Iterator<Item = &'a AskedQuestion>,
) -> Result<Option<&'a AskedQuestion>, Refusal> {
    let mut waiting = Vec::from_iter(waiting);
    if waiting.len() > 1 {
        let tasks = waiting.iter().map(|question| question.task.clone()).collect();
        return Err(Refusal::SeveralWaiting { agent: agent.clone(), tasks });
    }
    Ok(waiting.pop())
}

pub(super) fn task<'a>(state: &'a ConversationState, agent: &AgentName, id: &TaskId) -> Result<&'a Task, Refusal> {
    state.task(agent, id).ok_or_else(|| Refusal::UnknownTask { agent: agent.clone(), task: id.clone() })
}

pub(super) fn artifact<'a>(state: &'a ConversationState, reference: &ArtifactRef) -> Result<&'a Artifact, Refusal> {
    task(state, &reference.agent, &reference.task)?.artifact(&reference.artifact).ok_or_else(|| {
        let ArtifactRef { agent, task, artifact, .. } = reference.clone();
        Refusal::UnknownArtifact { agent, task, artifact }
    })
}

fn by_reference_if_possible(artifact: &Artifact) -> impl Iterator<Item = &Part> {
    let has_url = artifact.parts.iter().any(|part| part.as_url().is_some());
    artifact.parts.iter().filter(move |part| !has_url || part.as_url().is_some())
}
