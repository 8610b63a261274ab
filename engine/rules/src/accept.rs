//! Turning a caller's message into a turn, or refusing it.

use projections::{
    AgentName, ApprovalTerms, Artifact, ArtifactRef, AskedQuestion, ConversationState, Disclosure, Ending, Event,
    FactName, IssuedCommand, Lookup, NewMessage, Origin, Part, Phase, SendTarget, StoredCommand, Submission, Task,
    TaskId, TaskState, Turn, TurnGroup, TurnNumber, TurnTarget, finder::Finder, reading::Approval,
};

use super::{
    Ack, CommandResult, Decider, Refusal, destination::needs_nothing_more, gateway, guard, ids, sequential, summary,
};

/// Stands in the log for an answer to an authorization request.
pub(super) const PLACEHOLDER: &str = "[secret]";

/// What an answer to an authorization request is recognised by, since its parts are not stored.
pub struct Fingerprints {
    /// Those of the secrets in it. An everyday answer, such as "approve", has none.
    pub secrets: Vec<String>,
    /// That of all its parts, which tells a repeat from another answer. It is stored last.
    pub whole: String,
}

/// If the command answers an authorization request, replaces its parts by a placeholder before anything can record
/// them, and returns the real parts. `fingerprint` takes the fingerprints of some parts, and counts nothing as a secret
/// that the other parts have in clear.
pub fn conceal(
    state: &ConversationState,
    issued: &mut IssuedCommand,
    fingerprint: impl Fn(&[Part], &[Part]) -> Option<Fingerprints>,
) -> Option<Vec<Part>> {
    if let StoredCommand::Host(command) = &mut issued.command {
        super::hosted::conceal(state, command);
    }
    let StoredCommand::Send(new) = &mut issued.command else { return None };
    let wants_secret = |task: &Task| task.state == TaskState::AuthRequired;
    let earlier = issued.key.as_ref().and_then(|key| state.turn(state.keys().get(key)?.turn?));
    let earlier = earlier.or(gateway::with_same_id(state, new));
    let secret = match (earlier, &new.target) {
        (Some(turn), _) => turn.submission.secret,
        (None, _) if repeats_a_secret(state, &new.parts, &fingerprint) => true,
        (None, SendTarget::NewTask(_)) => sequential::is_secret(state, new),
        (None, SendTarget::Question(id)) => state.question(*id).is_some_and(|question| question.authorization),
        (None, SendTarget::Task(agent, task)) => {
            state.task(agent, task).is_some_and(|task| wants_secret(task) || ended_awaiting_secret(state, task))
        }
        (None, SendTarget::Thread(agent)) => {
            let mut tasks = state.threads().get(agent)?.open_tasks();
            tasks.any(|task| wants_secret(task) && !needs_nothing_more(state, agent, task))
        }
    };
    secret.then(|| {
        let found = Finder::new(state).found_in(&new.parts).into_iter();
        new.concealed = Some(found.map(|(name, version)| Disclosure::Fact { name, version }).collect());
        let prints = fingerprint(&new.parts, &words_on_record(state));
        new.fingerprints = prints.map(|prints| prints.secrets.into_iter().chain([prints.whole]).collect());
        std::mem::replace(&mut new.parts, vec![Part::text(PLACEHOLDER)])
    })
}

/// Whether a message is an earlier answer to an authorization request again, as when a person retries one that failed.
fn repeats_a_secret(
    state: &ConversationState,
    parts: &[Part],
    fingerprint: impl Fn(&[Part], &[Part]) -> Option<Fingerprints>,
) -> bool {
    const LONGEST_SECRET: usize = 16 << 10;
    if state.fingerprints().is_empty() || parts.iter().map(Part::size).sum::<usize>() > LONGEST_SECRET {
        return false;
    }
    let of_secrets = |on_record: &[Part]| fingerprint(parts, on_record).map(|it| it.secrets).unwrap_or_default();
    // What is on record only takes fingerprints away, so it need be read only if one of them is known.
    let possible = of_secrets(&[]);
    if !state.fingerprints().values().flatten().any(|known| possible.contains(known)) {
        return false;
    }
    let prints = of_secrets(&words_on_record(state));
    !prints.is_empty() && state.fingerprints().values().any(|known| prints.iter().all(|print| known.contains(print)))
}

/// Every secret has the same placeholder for its parts, so only their fingerprints tell two apart.
pub(super) fn has_other_secret(state: &ConversationState, turn: &Turn, new: &NewMessage) -> bool {
    let both = state.fingerprints().get(&turn.number).zip(new.fingerprints.as_ref());
    both.is_some_and(|(known, new)| known.last() != new.last())
}

/// The text and the data of every question and every turn.
fn words_on_record(state: &ConversationState) -> Vec<Part> {
    let asked = state.questions().iter().flat_map(|question| &question.message.parts);
    let sent = state.turns().iter().flat_map(|turn| &turn.submission.parts);
    asked.chain(sent).filter(|part| part.as_text().is_some() || part.as_data().is_some()).cloned().collect()
}

/// A request for authorization can time out while a person fetches the secret. The late secret must still be concealed,
/// and not sent as an ordinary follow-up.
fn ended_awaiting_secret(state: &ConversationState, task: &Task) -> bool {
    let last = task.questions.last().and_then(|id| state.question(*id));
    let unanswered = last.is_some_and(|asked| asked.authorization && asked.answered_by.is_none());
    unanswered && task.state.is_ended() && task.state != TaskState::Completed
}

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
                if let Some(turn) = same.filter(|turn| !has_other_secret(self.state, turn, new)) {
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
