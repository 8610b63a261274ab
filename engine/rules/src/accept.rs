//! Turning a caller's message into a turn, or refusing it.

use projections::{
    AgentName, Artifact, ArtifactRef, Command, Conversation, Disclosure, Draft, Ending, Event, Order, Origin, Part,
    Phase, Question, Submission, Target, Task, TaskId, TaskState, TurnNumber, TurnTarget, finder::Finder,
    reading::Approval,
};

use super::{Ack, Refusal, Step, Verdict, destination::is_over, guard, ids, summary};

/// Stands in the log for an answer to an authorization request.
pub(super) const PLACEHOLDER: &str = "[secret]";

/// If the order answers an authorization request, takes its parts out, before anything can record them.
pub fn conceal(state: &Conversation, order: &mut Order) -> Option<Vec<Part>> {
    if let Command::Host(command) = &mut order.command {
        super::hosted::conceal(state, command);
    }
    let Command::Send(draft) = &mut order.command else { return None };
    let wants_secret = |task: &Task| task.state == TaskState::AuthRequired;
    let earlier = order.key.as_ref().and_then(|key| state.turn(state.keys.get(key)?.turn?));
    let secret = match (earlier, &draft.target) {
        (Some(turn), _) => turn.submission.secret,
        (None, Target::NewTask(_)) => false,
        (None, Target::Question(id)) => state.question(*id).is_some_and(|question| question.authorization),
        (None, Target::Task(agent, task)) => {
            state.task(agent, task).is_some_and(|task| wants_secret(task) || gave_up_on_secret(state, task))
        }
        (None, Target::Thread(agent)) => {
            state.threads.get(agent)?.tasks.iter().any(|task| wants_secret(task) && !is_over(state, agent, task))
        }
    };
    secret.then(|| {
        let spelled = Finder::new(state).found_in(&draft.parts).into_iter();
        draft.concealed = Some(spelled.map(|(name, version)| Disclosure::Fact { name, version }).collect());
        std::mem::replace(&mut draft.parts, vec![Part::text(PLACEHOLDER)])
    })
}

/// Requests for authorization time out while a person fetches the secret, which must not then become a follow-up.
fn gave_up_on_secret(state: &Conversation, task: &Task) -> bool {
    let last = task.questions.last().and_then(|id| state.question(*id));
    let unanswered = last.is_some_and(|asked| asked.authorization && asked.answered_by.is_none());
    unanswered && task.state.is_ended() && task.state != TaskState::Completed
}

impl Step<'_> {
    pub(super) fn accept_draft(&mut self, draft: &Draft, keyed: bool) -> Verdict {
        let mut parts = draft.parts.clone();
        let mut disclosures = draft.concealed.clone().unwrap_or_default();
        for reference in &draft.artifacts {
            parts.extend(by_reference_if_possible(artifact(self.state, reference)?).cloned());
            disclosures.push(Disclosure::Artifact(reference.clone()));
        }
        let (agent, target) = match &draft.target {
            Target::Question(id) => {
                let question = self.state.question(*id).ok_or(Refusal::UnknownQuestion { question: *id })?;
                let verdict = draft.confirm.map(|granted| verdict_on(Some(question), granted)).transpose()?;
                if let Some(turn) = same_answer(self.state, question, verdict.as_ref().unwrap_or(&parts), keyed) {
                    return Ok(Ack::Turn(turn));
                }
                self.require_open()?;
                (question.agent.clone(), aim_at_question(self.state, question)?)
            }
            _ if !self.state.is_open() => return Err(Refusal::Ended { status: self.state.status }),
            Target::Thread(agent) => (agent.clone(), aim_at_thread(self.state, agent)?),
            Target::NewTask(agent) => (agent.clone(), TurnTarget::Independent),
            Target::Task(agent, task) => (agent.clone(), aim_at_task(self.state, agent, task)?),
        };
        if !draft.withheld.is_empty() {
            return Err(self.refuse_withheld(agent, &draft.withheld));
        }
        if let Some(granted) = draft.confirm {
            parts = verdict_on(question_of(self.state, &target), granted)?;
        }
        let submission = Submission {
            origin: Origin::Caller,
            target,
            parts,
            disclosures,
            secret: draft.concealed.is_some(),
            extras: draft.extras.clone(),
            detached: draft.detached,
        };
        let turn = self.propose(agent, submission)?;
        if let Some(fingerprints) = draft.fingerprints.clone() {
            self.emit(Event::SecretFingerprinted { turn, fingerprints });
        }
        Ok(Ack::Turn(turn))
    }

    /// Accepts a message if the guard lets it and its summary through, and records the refusal if not.
    pub(super) fn propose(&mut self, agent: AgentName, submission: Submission) -> Result<TurnNumber, Refusal> {
        let Submission { origin, target, parts, disclosures, secret, extras, detached } = submission;
        let question = question_of(self.state, &target);
        if let Some(question) = question.filter(|question| would_be_lost_on(question, &parts)) {
            return Err(Refusal::NeedsVerdict { question: question.id });
        }
        if guard::has_secrets_from(self.state, &agent) {
            let summary = summary::preview(self.state, &agent, question, &parts, &disclosures);
            let beside = super::extras::configured(self.state, &agent).with(&extras).as_part();
            let facts =
                guard::spelled_out(self.state, &agent, parts.iter().chain(&summary).chain(&beside), &disclosures);
            if !facts.is_empty() {
                self.emit(Event::MessageRefused { agent: agent.clone(), facts: facts.clone() });
                return Err(Refusal::Sensitive { agent, facts });
            }
        }
        let turn = self.state.next_turn();
        // A message that may have run keeps its id, even when a person sends it again to a fresh context.
        let message_id = match origin {
            Origin::Redirected(earlier) => self.state.turn(earlier).filter(|it| it.confirmed || it.doubts() > 0),
            _ => None,
        }
        .map_or_else(|| ids::message(self.state.seed, turn), |earlier| earlier.message_id.clone());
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
        Ok(turn)
    }

    /// Repeats a turn whose task has ended or is lost, as a new task.
    pub(super) fn redirect(&mut self, number: TurnNumber) -> Option<TurnNumber> {
        let turn = self.state.turn(number).filter(|turn| !turn.submission.secret && self.state.is_open())?;
        let target = TurnTarget::After(turn.task.clone()?);
        let submission = Submission { origin: Origin::Redirected(number), target, ..turn.submission.clone() };
        self.propose(turn.agent.clone(), submission).ok()
    }
}

fn question_of<'a>(state: &'a Conversation, target: &TurnTarget) -> Option<&'a Question> {
    match target {
        TurnTarget::Answer(question) => state.question(*question),
        _ => None,
    }
}

fn verdict_on(question: Option<&Question>, granted: bool) -> Result<Vec<Part>, Refusal> {
    let approval = question.filter(|it| !it.authorization).and_then(|it| Approval::of(&it.message.parts));
    Ok(approval.ok_or(Refusal::NothingToConfirm)?.answer(granted))
}

/// ADK takes text for a new request, and completes the task with the tool never run. Others at least say no.
fn would_be_lost_on(question: &Question, parts: &[Part]) -> bool {
    let approval = Approval::of(&question.message.parts).filter(|approval| matches!(approval, Approval::Calls(_)));
    approval.is_some_and(|approval| approval.wants_verdict()) && parts.iter().all(|part| part.as_text().is_some())
}

/// The turn that this answer repeats. An answer that provably did not run may be given again, and a new key gives
/// again one that a person dropped.
fn same_answer(state: &Conversation, question: &Question, parts: &[Part], keyed: bool) -> Option<TurnNumber> {
    let turn = state.turns.iter().rfind(|turn| turn.answers() == Some(question.id))?;
    let stands = question.answered_by == Some(turn.number)
        || aim_at_question(state, question).is_err()
        || turn.next.is_some()
        || !state.is_open()
        || (matches!(turn.phase, Phase::Settled(Ending::Dropped | Ending::Replied)) && !keyed);
    (stands && turn.submission.parts == parts).then_some(turn.number)
}

pub(super) fn aim_at_question(state: &Conversation, question: &Question) -> Result<TurnTarget, Refusal> {
    let redirected = || state.turns.iter().rfind(|turn| turn.answers() == Some(question.id) && turn.next.is_some());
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

fn aim_at_task(state: &Conversation, agent: &AgentName, id: &TaskId) -> Result<TurnTarget, Refusal> {
    match state.open_question(task(state, agent, id)?) {
        Some(question) => aim_at_question(state, question),
        None => Ok(TurnTarget::After(id.clone())),
    }
}

fn aim_at_thread(state: &Conversation, agent: &AgentName) -> Result<TurnTarget, Refusal> {
    let Some(thread) = state.threads.get(agent) else { return Ok(TurnTarget::New) };
    if let Some(turn) = state.unsettled().find(|turn| turn.agent == *agent) {
        let (agent, task) = (agent.clone(), turn.task.clone());
        return Err(Refusal::StillRunning { agent, turn: turn.number, state: turn.state(), task });
    }
    let waiting: Vec<_> = thread.tasks.iter().filter_map(|task| state.open_question(task)).collect();
    match waiting[..] {
        [] => Ok(thread.last_ended.clone().map_or(TurnTarget::New, TurnTarget::After)),
        [question] => aim_at_question(state, question),
        _ => {
            let tasks = waiting.iter().map(|question| question.task.clone()).collect();
            Err(Refusal::SeveralWaiting { agent: agent.clone(), tasks })
        }
    }
}

pub(super) fn task<'a>(state: &'a Conversation, agent: &AgentName, id: &TaskId) -> Result<&'a Task, Refusal> {
    state.task(agent, id).ok_or_else(|| Refusal::UnknownTask { agent: agent.clone(), task: id.clone() })
}

pub(super) fn artifact<'a>(state: &'a Conversation, reference: &ArtifactRef) -> Result<&'a Artifact, Refusal> {
    task(state, &reference.agent, &reference.task)?.artifact(&reference.artifact).ok_or_else(|| {
        let ArtifactRef { agent, task, artifact, .. } = reference.clone();
        Refusal::UnknownArtifact { agent, task, artifact }
    })
}

pub(super) fn by_reference_if_possible(artifact: &Artifact) -> impl Iterator<Item = &Part> {
    let has_url = artifact.parts.iter().any(|part| part.as_url().is_some());
    artifact.parts.iter().filter(move |part| !has_url || part.as_url().is_some())
}
