//! Applies events. It never judges them, so a rule tightened tomorrow cannot break a log written today.

use serde_json::Value;

use crate::{
    Aim, Anomaly, Artifact, Attempt, Cancel, Context, ConversationState, Ending, Escalation, Event, FactVersion, Heard,
    KeyUse, Origin, Part, Phase, Question, QuestionId, Record, RefusedMessage, Task, TaskId, TaskState, Timestamp,
    Turn, TurnNumber,
};

/// What a part, a status and an artifact take beside their content: their framing on the wire and in a record, and
/// for an artifact, its place in the task's list.
const PART_WEIGHT: u64 = 256;
const STATUS_WEIGHT: u64 = 256;
const ARTIFACT_WEIGHT: u64 = 2048;

/// An event names a turn, task or question that the events before it never made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("an event does not fit the events before it")]
#[non_exhaustive]
pub struct Inconsistent;

impl ConversationState {
    /// The state after `records`, which must be one conversation's, from its first.
    pub fn fold<'a>(records: impl IntoIterator<Item = &'a Record>) -> Result<Self, Inconsistent> {
        let mut conversation = Self::default();
        records.into_iter().try_for_each(|record| conversation.apply_record(record))?;
        Ok(conversation)
    }

    /// Folds in each event of a record.
    pub fn apply_record(&mut self, record: &Record) -> Result<(), Inconsistent> {
        record.events.iter().try_for_each(|event| self.apply(event, record.time))
    }

    /// Folds in one event that happened at `now`.
    #[doc(hidden)]
    pub fn apply(&mut self, event: &Event, now: Timestamp) -> Result<(), Inconsistent> {
        self.updated_at = now;
        self.try_apply(event.clone(), now).ok_or(Inconsistent)
    }

    fn try_apply(&mut self, event: Event, now: Timestamp) -> Option<()> {
        match event {
            Event::Opened { id, budget, deadline, seed, trace } => {
                *self = Self { id, budget, deadline, seed, trace, opened_at: now, updated_at: now, ..Self::default() };
            }
            Event::SubjectsAdded { subjects } => self.subjects.extend(subjects),
            Event::Extended { budget, deadline } => (self.budget, self.deadline) = (budget, deadline),
            Event::Ended { status } => (self.status, self.ended_at) = (status, Some(now)),
            Event::HoldSet { held } => self.held = held,
            Event::Revealed { .. } => {}
            Event::Restored { seed } => {
                self.seed = seed;
                self.turns.iter_mut().for_each(|turn| turn.predates_restore = true);
                for turn in self.turns.iter_mut().filter(|turn| !turn.is_addressed() && !turn.is_settled()) {
                    (turn.may_be_elsewhere, turn.address_guessed) = (true, true);
                    // An earlier restore's guess is out of date, since the turn would have been addressed afresh.
                    turn.presumed.extend(turn.envelope.take().into_iter().flat_map(|guess| guess.disclosures));
                }
            }
            Event::KeyUsed { key, digest, turn } => {
                let held = if turn.is_none() { self.held_by_budget() } else { Vec::new() };
                self.keys.insert(key, KeyUse { digest, turn, held });
            }
            Event::PolicySet { agent, policy } => drop(self.policies.insert(agent, policy)),
            Event::RouteChosen { agent, route } => self.threads.get_mut(&agent)?.route = Some(route),

            Event::FactRecorded { name, value, source } => {
                self.facts.entry(name).or_default().versions.push(FactVersion { value, source, recorded_at: now });
            }
            Event::FactReleased { name, release, sensitive } => {
                let fact = self.facts.get_mut(&name)?;
                (fact.release, fact.sensitive) = (release, sensitive);
            }
            Event::MessageRefused { agent, facts } => self.refused.push(RefusedMessage { agent, facts, at: now }),

            Event::TurnAccepted {
                turn,
                agent,
                message_id,
                origin,
                aim,
                parts,
                disclosures,
                secret,
                extras,
                detached,
            } => {
                self.accept(Turn {
                    number: turn,
                    agent,
                    message_id,
                    accepted_at: now,
                    origin,
                    aim,
                    parts,
                    extras,
                    detached,
                    secret,
                    disclosures,
                    envelope: None,
                    predates_restore: false,
                    may_be_elsewhere: false,
                    address_guessed: false,
                    presumed: Vec::new(),
                    attempts: Vec::new(),
                    attempts_written_off: 0,
                    phase: Phase::Queued { not_before: Timestamp::default() },
                    confirmed: false,
                    taken_up: false,
                    task: None,
                    question: None,
                    heard: Heard::default(),
                    reply: Vec::new(),
                    artifacts: Vec::new(),
                    error: None,
                    usage: None,
                    escalation: None,
                    next: None,
                })?;
            }
            Event::TurnReopened { turn } => self.reopen(turn)?,
            Event::SecretFingerprinted { turn, fingerprints } => drop(self.fingerprints.insert(turn, fingerprints)),
            Event::TurnAddressed { turn: number, envelope } => {
                if let Some(question) = envelope.answers {
                    self.questions.get_mut(question.index())?.answered_by = Some(number);
                }
                let turn = self.turn_mut(number)?;
                turn.task.clone_from(&envelope.task);
                turn.address_guessed &= turn.envelope.is_none() && envelope.task.is_none();
                if let Some(guess) = turn.envelope.replace(envelope) {
                    turn.presumed.extend(guess.disclosures);
                }
            }
            Event::AttemptStarted { turn } => {
                let turn = self.turns.get_mut(turn.index())?;
                turn.attempts.push(Attempt::new(now, self.threads.get(&turn.agent)?.route.as_ref()));
                turn.phase = Phase::Sending;
            }
            Event::AttemptFailed { turn, failure } => {
                let turn = self.turn_mut(turn)?;
                if turn.phase != Phase::Sending {
                    turn.attempts.push(Attempt::new(now, None));
                }
                turn.attempts.last_mut()?.failure = Some(failure);
            }
            Event::TurnRequeued { turn, not_before } => self.turn_mut(turn)?.phase = Phase::Queued { not_before },
            Event::DoubtRaised { turn, refused } => {
                self.turn_mut(turn)?.phase = Phase::Doubt { since: now, refused, absent: false };
            }
            Event::NoTraceFound { turn } => match &mut self.turn_mut(turn)?.phase {
                Phase::Doubt { absent, .. } => *absent = true,
                _ => return None,
            },
            Event::TurnLinked { turn: number, task, confirmed } => {
                let met = self.question_met(number, &task);
                let turn = self.turn_mut(number)?;
                turn.question = met;
                (turn.phase, turn.confirmed, turn.task) = (Phase::Following, confirmed, Some(task.clone()));
                turn.address_guessed = false;
                turn.heard.last_at = now;
                let agent = turn.agent.clone();
                // A direct reply had left the question open.
                if let Some(question) = turn.answers() {
                    self.questions.get_mut(question.index())?.answered_by = Some(number);
                }
                let turns = &mut self.used_task(&agent, &task, now)?.turns;
                turns.extend((turns.last() != Some(&number)).then_some(number));
            }
            Event::TurnTakenUp { turn } => self.turn_mut(turn)?.taken_up = true,
            Event::TurnResumed { turn } => {
                let turn = self.turn_mut(turn)?;
                (turn.phase, turn.question) = (Phase::Following, None);
                turn.heard.last_at = now;
            }
            Event::TurnSettled { turn: number, ending, reply, error } => {
                self.settle(number, ending, now)?;
                let turn = self.turn_mut(number)?;
                (turn.reply, turn.error) = (reply, error);
            }
            Event::HistoryRead { turn, parts } => self.turn_mut(turn)?.heard.history = parts,
            Event::DeliveryDoubted { turn } => self.turn_mut(turn)?.confirmed = false,
            Event::GapNoted { turn, why } => self.turn_mut(turn)?.heard.gap = why,
            Event::ArtifactFetched { turn, artifact } => {
                let turn = self.turn_mut(turn)?;
                set_artifact(&mut turn.artifacts, artifact.clone());
                let (agent, task) = (turn.agent.clone(), turn.task.clone()?);
                set_artifact(&mut self.task_mut(&agent, &task)?.artifacts, artifact);
            }
            Event::TokensReported { turn, usage } => {
                let turn = self.turn_mut(turn)?;
                turn.usage = Some(turn.usage.unwrap_or_default().plus(usage));
                turn.heard.bytes = turn.heard.bytes.saturating_add(STATUS_WEIGHT);
                if let Some((agent, task)) = turn.task.clone().map(|task| (turn.agent.clone(), task)) {
                    let task = self.task_mut(&agent, &task)?;
                    task.usage = Some(task.usage.unwrap_or_default().plus(usage));
                }
            }
            Event::Escalated { turn, reason } => {
                self.turn_mut(turn)?.escalation = Some(Escalation { reason, turn, since: now });
            }
            Event::EscalationClosed { turn } => self.turn_mut(turn)?.escalation = None,

            Event::ContextOpened { agent, id, reason: _ } => {
                self.threads.get_mut(&agent)?.contexts.push(Context { id, named: false, last_used: now, lost: false });
            }
            Event::ContextNamed { agent, context, id } => {
                let context = self.threads.get_mut(&agent)?.contexts.get_mut(context)?;
                (context.id, context.named) = (Some(id), true);
            }
            Event::TaskOpened { turn, task, context_id } => {
                let turn = self.turns.get(turn.index())?;
                self.threads.get_mut(&turn.agent)?.tasks.push(Task {
                    id: task,
                    context: turn.envelope.as_ref()?.context,
                    context_id,
                    state: TaskState::Working,
                    state_time: None,
                    progress: Vec::new(),
                    artifacts: Vec::new(),
                    turns: Vec::new(),
                    questions: Vec::new(),
                    usage: None,
                    unheard_since: None,
                    cancel: None,
                });
            }
            Event::TaskChanged { agent, task: id, state, time, progress } => {
                if let Some(heard) = self.hear(&agent, &id, STATUS_WEIGHT + weight(&progress), now) {
                    heard.progress.extend_from_slice(&progress);
                }
                let task = self.used_task(&agent, &id, now)?;
                (task.state, task.state_time, task.progress) = (state, time.or(task.state_time), progress);
                if let Some(last) = task.turns.last().copied() {
                    let turn = self.turn_mut(last)?;
                    turn.question.take_if(|_| turn.phase == Phase::Following);
                }
                if state.is_ended() {
                    self.threads.get_mut(&agent)?.last_ended = Some(id);
                }
            }
            Event::ArtifactSet { agent, task, artifact } => {
                let described = artifact.id.len() + artifact.name.as_ref().map_or(0, String::len);
                let described = described as u64 + artifact.extra.values().map(value_weight).sum::<u64>();
                self.hear(&agent, &task, ARTIFACT_WEIGHT + described + weight(&artifact.parts), now);
                set_artifact(&mut self.task_mut(&agent, &task)?.artifacts, artifact);
            }
            Event::ArtifactExtended { agent, task, artifact, parts } => {
                self.hear(&agent, &task, weight(&parts), now);
                self.task_mut(&agent, &task)?
                    .artifacts
                    .iter_mut()
                    .rfind(|known| known.id == artifact)?
                    .parts
                    .extend(parts);
            }
            Event::ContactLost { agent, task, detail: _ } => self.task_mut(&agent, &task)?.unheard_since = Some(now),
            Event::ContactRestored { agent, task } => self.task_mut(&agent, &task)?.unheard_since = None,
            Event::TaskLost { agent, task: id } => {
                let task = self.task_mut(&agent, &id)?;
                task.state = TaskState::Lost;
                let context = task.context;
                for turn in self.turns.iter_mut().filter(|turn| turn.agent == agent && turn.task.as_ref() == Some(&id))
                {
                    if matches!(turn.phase, Phase::Following | Phase::Doubt { .. }) {
                        turn.phase = Phase::Lost;
                    }
                }
                let thread = self.threads.get_mut(&agent)?;
                thread.contexts.get_mut(context)?.lost = true;
                thread.last_ended = Some(id);
            }

            Event::QuestionAsked { question: id, turn: number, message, authorization } => {
                (id == self.next_question()).then_some(())?;
                let turn = self.turn_mut(number)?;
                turn.question = Some(id);
                let (agent, task) = (turn.agent.clone(), turn.task.clone()?);
                self.task_mut(&agent, &task)?.questions.push(id);
                self.questions.push(Question {
                    id,
                    agent,
                    task,
                    turn: number,
                    message,
                    authorization,
                    asked_at: now,
                    surfaced: false,
                    repeats: None,
                    answered_by: None,
                });
                self.share_question(number);
            }
            Event::QuestionSurfaced { question, repeats } => {
                let question = self.questions.get_mut(question.index())?;
                (question.surfaced, question.repeats) = (true, repeats);
            }

            Event::CancelRequested { agent, task } => self.task_mut(&agent, &task)?.cancel = Some(Cancel::default()),
            Event::CancelAnswered { agent, task, reply } => {
                let cancel = self.task_mut(&agent, &task)?.cancel.as_mut()?;
                (cancel.tried_at, cancel.reply) = (cancel.tried_at.or(Some(now)), Some(reply));
            }
            Event::CancelSettled { agent, task, result } => {
                self.task_mut(&agent, &task)?.cancel.as_mut()?.result = Some(result);
            }

            Event::AnomalyNoted { agent, task, kind } => self.anomalies.push(Anomaly { agent, task, kind, at: now }),
            Event::Hosted(event) => self.apply_hosted(event, now)?,
        }
        Some(())
    }

    fn accept(&mut self, mut turn: Turn) -> Option<()> {
        (turn.number == self.next_turn()).then_some(())?;
        let mut continues = None;
        if let Aim::Answer(question) = turn.aim {
            let question = self.questions.get_mut(question.index())?;
            question.answered_by = Some(turn.number);
            turn.task = Some(question.task.clone());
            continues = Some(question.turn);
        }
        let previous = match turn.origin {
            Origin::Caller => None,
            Origin::Rule(_) | Origin::Answerer => continues,
            Origin::Redirected(previous) => Some(previous),
        };
        if let Some(previous) = previous {
            self.turn_mut(previous)?.next = Some(turn.number);
        }
        self.threads.entry(turn.agent.clone()).or_default();
        self.turns.push(turn);
        Some(())
    }

    fn settle(&mut self, number: TurnNumber, ending: Ending, now: Timestamp) -> Option<()> {
        let turn = self.turns.get_mut(number.index())?;
        let thread = self.threads.get_mut(&turn.agent)?;
        let task = turn.task.as_ref().and_then(|task| thread.task(task));
        let reached = task.filter(|task| task.turns.contains(&number));
        if let Some(task) = reached {
            turn.artifacts.clone_from(&task.artifacts);
        }
        let refused = ending == Ending::Rejected && reached.is_some_and(|task| task.state.is_waiting());
        turn.confirmed &= !refused;
        // The task never took the turn, so whatever that was to answer is open again.
        if let Some(question) = turn.answers().filter(|_| reached.is_none() || refused) {
            let question = self.questions.get_mut(question.index())?;
            (question.answered_by, question.surfaced) = (None, true);
        }
        if ending == Ending::Replied {
            turn.confirmed = true;
            thread.contexts.get_mut(turn.envelope.as_ref()?.context)?.last_used = now;
        }
        turn.phase = Phase::Settled(ending);
        Some(())
    }

    /// The turn never ran, so it is addressed afresh. An agent that was too busy for it may have seen its summary.
    fn reopen(&mut self, number: TurnNumber) -> Option<()> {
        let turn = self.turns.get_mut(number.index())?;
        let seen = turn.envelope.take().filter(|_| turn.delivery().is_some());
        turn.presumed.extend(seen.into_iter().flat_map(|envelope| envelope.disclosures));
        turn.phase = Phase::Queued { not_before: Timestamp::default() };
        turn.error = None;
        turn.attempts_written_off = turn.attempts.len();
        match turn.aim {
            Aim::Answer(question) => self.questions.get_mut(question.index())?.answered_by = Some(number),
            _ => turn.task = None,
        }
        Some(())
    }

    /// Notes a sign of life from a task, against the last turn that reached it.
    fn hear(&mut self, agent: &str, id: &str, bytes: u64, now: Timestamp) -> Option<&mut Heard> {
        let last = *self.task(agent, id)?.turns.last()?;
        let heard = &mut self.turn_mut(last)?.heard;
        heard.bytes = heard.bytes.saturating_add(bytes);
        heard.last_at = now;
        Some(heard)
    }

    /// The question that is open in the task where a restored turn is found. It is the turn's until the task changes.
    fn question_met(&self, number: TurnNumber, task: &TaskId) -> Option<QuestionId> {
        let turn = self.turn(number).filter(|turn| turn.may_be_elsewhere && turn.task.is_none())?;
        matches!(turn.phase, Phase::Doubt { .. }).then_some(())?;
        Some(self.open_question(self.task(&turn.agent, task)?)?.id)
    }

    /// After a restore several turns can come to rest on one question, which only one of them is on record as drawing.
    fn share_question(&mut self, number: TurnNumber) -> Option<()> {
        let turn = self.turn(number)?;
        let question = self.open_question(self.task_of(turn)?)?.id;
        let task = self.threads.get(&turn.agent)?.task(turn.task.as_ref()?)?;
        for number in &task.turns {
            let turn = self.turns.get_mut(number.index())?;
            if matches!(turn.phase, Phase::Settled(Ending::InputRequired | Ending::AuthRequired)) {
                turn.question.get_or_insert(question);
            }
        }
        Some(())
    }

    fn turn_mut(&mut self, number: TurnNumber) -> Option<&mut Turn> {
        self.turns.get_mut(number.index())
    }

    fn task_mut(&mut self, agent: &str, id: &str) -> Option<&mut Task> {
        self.threads.get_mut(agent)?.tasks.iter_mut().rfind(|task| task.id == id)
    }

    /// As `task_mut`, and notes that the task's context is in use.
    fn used_task(&mut self, agent: &str, id: &str, now: Timestamp) -> Option<&mut Task> {
        let thread = self.threads.get_mut(agent)?;
        let task = thread.tasks.iter_mut().rfind(|task| task.id == id)?;
        thread.contexts.get_mut(task.context)?.last_used = now;
        Some(task)
    }
}

fn set_artifact(artifacts: &mut Vec<Artifact>, artifact: Artifact) {
    match artifacts.iter_mut().rfind(|known| known.id == artifact.id) {
        Some(known) => *known = artifact,
        None => artifacts.push(artifact),
    }
}

fn weight(parts: &[Part]) -> u64 {
    let content = |part: &Part| match part.fields() {
        Some(fields) => fields.values().map(value_weight).sum(),
        None => part.as_text().map_or(0, str::len) as u64,
    };
    parts.iter().map(|part| PART_WEIGHT + content(part)).sum()
}

fn value_weight(value: &Value) -> u64 {
    match value {
        Value::String(text) => text.len() as u64,
        Value::Array(items) => items.iter().map(|item| 1 + value_weight(item)).sum(),
        Value::Object(fields) => fields.iter().map(|(key, inner)| key.len() as u64 + value_weight(inner)).sum(),
        _ => 8,
    }
}
