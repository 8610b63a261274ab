//! Applies events. It never judges them, so a rule tightened tomorrow cannot break a log written today.

mod review;
mod tasks;
mod turns;
mod weight;

use crate::{
    Anomaly, Attempt, Cancel, ConversationState, Dialogue, Escalation, Event, FactVersion, KeyUse, Lookup, Note,
    NoteView, Phase, Record, RefusedMessage, Statement, StreamBody, Submission, ThreadContext, Timestamp, Turn,
    hosted::{HostEvent, HostedContext},
    memo::Memo,
};

/// An event names a turn, task or question that the events before it never made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, thiserror::Error)]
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
    pub fn apply(&mut self, event: &Event, now: Timestamp) -> Result<(), Inconsistent> {
        // A key and a retention period are noted beside any command, a reveal included.
        if !matches!(
            event,
            Event::Revealed { .. } | Event::FactRevealed { .. } | Event::KeyUsed { .. } | Event::RetentionSet { .. }
        ) {
            self.updated_at = now;
        }
        let added = weight::added_by(event, self.body.dialogue());
        let applied = self.try_apply(event.clone(), now);
        if let StreamBody::Ours(dialogue) = &mut self.body {
            dialogue.turns.regroup();
        }
        self.weight.0 += added;
        self.last_event_at = now;
        applied.ok_or(Inconsistent)
    }

    fn try_apply(&mut self, event: Event, now: Timestamp) -> Option<()> {
        match event {
            Event::Opened { id, budget, deadline, seed, trace } => {
                *self = Self { id, budget, deadline, seed, trace, opened_at: now, updated_at: now, ..Self::default() };
            }
            Event::SubjectsAdded { subjects } => self.subjects.extend(subjects),
            Event::Labeled { labels } => self.labels.extend(labels),
            Event::AgentsLimited { agents } => self.allowed_agents = Some(agents),
            Event::Extended { budget, deadline } => {
                if budget != self.budget {
                    self.passed_over.clear();
                }
                self.budget = budget;
                self.deadline = deadline;
            }
            Event::TurnsPassedOver { turns } => self.passed_over = turns,
            Event::DeadlineMoved { deadline, stopped_until } => {
                self.deadline = deadline;
                self.clock_stopped_until = stopped_until;
            }
            Event::IdleLimitSet { limit } => self.idle_limit = Some(limit),
            Event::WentIdle => self.went_idle = true,
            Event::Ended { status } => {
                self.status = status;
                self.ended_at = Some(now);
            }
            Event::HoldSet { held } => self.held = held,
            Event::RetentionSet { at_least } => self.retention = at_least,
            Event::ErasureAsked { actor, reason } => {
                self.erasure = Some(crate::WaitingErasure { by: actor, reason, time: now });
            }
            Event::ErasureWithdrawn => self.erasure = None,
            Event::Revealed { .. } | Event::FactRevealed { .. } => {}
            Event::Restored { seed } => {
                self.seed = seed;
                if let StreamBody::Ours(dialogue) = &mut self.body {
                    dialogue.turns.change_all(Turn::mark_restored);
                }
            }
            Event::KeyUsed { key, digest, turn } => {
                let mut held = if turn.is_none() { self.held_by_budget() } else { Vec::new() };
                held.retain(|turn| !self.is_passed_over(*turn));
                self.keys.insert(key, KeyUse { digest, turn, held, notes: self.notes.len() });
            }
            Event::PolicySet { agent, policy } => drop(self.policies.insert(agent, policy)),

            Event::FactRecorded { name, value, source } => {
                if self.sensitive.contains(&name) {
                    self.finder = Memo::default();
                }
                self.fact_changes.push(name.clone());
                let version = FactVersion { value, source, recorded_at: now, statements: Vec::new() };
                self.facts.entry(name).or_default().versions.push(version);
            }
            Event::FactStated { name, by, reason } => {
                self.facts.get_mut(&name)?.versions.last_mut()?.statements.push(Statement { by, reason, time: now });
            }
            Event::FactReleased { name, release, sensitive } => {
                let fact = self.facts.get_mut(&name)?;
                fact.release = release;
                fact.sensitive = sensitive;
                self.fact_changes.push(name.clone());
                let changed = if sensitive { self.sensitive.insert(name) } else { self.sensitive.remove(&name) };
                if changed {
                    self.finder = Memo::default();
                }
            }
            Event::MessageRefused { agent, facts } => self.refused.push(RefusedMessage { agent, facts, at: now }),
            Event::NoteAdded { note: Note { kind, text, data }, by, reason } => {
                self.notes.push(NoteView { note: self.notes.len() + 1, kind, text, data, by, reason, time: now });
            }
            Event::Erased { .. } => *self = Self::default(),

            Event::Hosted(HostEvent::ContextOpened { agent, caller, context }) => {
                self.body = StreamBody::Hosted(Box::new(HostedContext::new(agent, caller, context)));
            }
            event => match (&mut self.body, event) {
                (StreamBody::Ours(dialogue), event) => dialogue.counting(event, |it, event| it.apply(event, now))?,
                (StreamBody::Hosted(context), Event::Hosted(event)) => {
                    if let HostEvent::MessageReceived { deadline, .. } = event {
                        self.deadline = deadline;
                    }
                    context.apply(event, now)?;
                }
                (StreamBody::Hosted(_), _) => return None,
            },
        }
        Some(())
    }
}

impl Dialogue {
    fn apply(&mut self, event: Event, now: Timestamp) -> Option<()> {
        match event {
            Event::RouteChosen { agent, route } => self.threads.get_mut(&agent)?.route = Some(route),
            Event::TurnAccepted {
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
            } => {
                let submission = Submission { origin, target, parts, disclosures, secret, extras, detached };
                self.accept_turn(Turn::new(turn, agent, message_id, submission, now))?;
            }
            Event::TurnReopened { turn } => self.reopen_turn(turn)?,
            Event::SecretFingerprinted { turn, fingerprints } => drop(self.fingerprints.insert(turn, fingerprints)),
            Event::Review { turn, event } => self.turn_mut(turn)?.review.get_or_insert_default().apply(event, now)?,
            Event::Gateway { turn, event } => self.apply_to_gateway_turn(turn, event, now)?,
            Event::TurnAddressed { turn, envelope } => self.address_turn(turn, envelope)?,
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
            Event::TurnRequeued { turn, not_before } => {
                self.turn_mut(turn)?.phase = Phase::Queued { not_before: Some(not_before) };
            }
            Event::DoubtRaised { turn, refused } => {
                self.turn_mut(turn)?.phase = Phase::Doubt { since: now, refused, no_trace_found: false };
            }
            Event::NoTraceFound { turn } => match &mut self.turn_mut(turn)?.phase {
                Phase::Doubt { no_trace_found, .. } => *no_trace_found = true,
                _ => return None,
            },
            Event::TurnLinked { turn, task, confirmed } => self.link(turn, task, confirmed, now)?,
            Event::TurnTakenUp { turn } => self.turn_mut(turn)?.followed_after_restart = true,
            Event::TurnAttended { turn } => self.turn_mut(turn)?.attended = true,
            Event::TurnResumed { turn } => {
                let turn = self.turn_mut(turn)?;
                turn.phase = Phase::Following;
                turn.question = None;
                turn.received.last_at = now;
            }
            Event::TurnSettled { turn, ending, reply, error } => {
                let turn = self.settle_turn(turn, ending, now)?;
                turn.received.reply = reply;
                turn.error = error;
            }
            Event::HistoryRead { turn, parts } => self.turn_mut(turn)?.received.history = parts,
            Event::DeliveryDoubted { turn } => self.turn_mut(turn)?.confirmed = false,
            Event::GapNoted { turn, why } => self.turn_mut(turn)?.received.gap = why,
            Event::ArtifactFetched { turn, artifact } => self.refetch_artifact(turn, artifact)?,
            Event::TokensReported { turn, usage } => self.add_usage(turn, usage)?,
            Event::Escalated { turn, reason } => {
                self.turn_mut(turn)?.escalation = Some(Escalation { reason, turn, since: now });
            }
            Event::EscalationClosed { turn } => self.turn_mut(turn)?.escalation = None,

            Event::ContextOpened { agent, id, reason: _ } => {
                self.threads.get_mut(&agent)?.contexts.push(ThreadContext {
                    id,
                    named: false,
                    last_used: now,
                    lost: false,
                });
            }
            Event::ContextNamed { agent, context, id } => {
                let thread = self.threads.get_mut(&agent)?;
                thread.setbacks += 1;
                let context = thread.contexts.get_mut(context)?;
                context.id = Some(id);
                context.named = true;
            }
            Event::TaskOpened { turn, task, context_id } => self.open_task(turn, task, context_id, now)?,
            Event::TaskChanged { agent, task, state, time, progress } => {
                self.change_task(&agent, task, state, time, progress, now)?;
            }
            Event::ArtifactSet { agent, task, artifact } => self.set_artifact(&agent, &task, artifact, now)?,
            Event::ArtifactExtended { agent, task, artifact, parts } => {
                self.note_output(&agent, &task, tasks::logged_bytes(&parts), now);
                self.task_mut(&agent, &task)?.artifact_mut(&artifact)?.parts.extend(parts);
            }
            Event::ContactLost { agent, task, .. } => self.task_mut(&agent, &task)?.unreachable_since = Some(now),
            Event::ContactRestored { agent, task } => self.task_mut(&agent, &task)?.unreachable_since = None,
            Event::TaskLost { agent, task } => self.lose_task(&agent, task)?,

            Event::QuestionAsked { question, turn, message, authorization } => {
                self.add_question(question, turn, message, authorization, now)?;
            }
            Event::QuestionSurfaced { question, repeats } => {
                let question = self.question_mut(question)?;
                question.surfaced = true;
                question.repeats = repeats;
            }

            Event::CancelRequested { agent, task } => {
                self.task_mut(&agent, &task)?.cancel = Some(Cancel::default());
                self.threads.get_mut(&agent)?.review_task(&task)?;
            }
            Event::CancelAnswered { agent, task, reply } => {
                let cancel = self.task_mut(&agent, &task)?.cancel.as_mut()?;
                cancel.tried_at.get_or_insert(now);
                cancel.reply = Some(reply);
            }
            Event::CancelSettled { agent, task, result } => {
                self.task_mut(&agent, &task)?.cancel.as_mut()?.result = Some(result);
                self.threads.get_mut(&agent)?.review_task(&task)?;
            }

            Event::AnomalyNoted { agent, task, kind } => {
                self.anomaly_keys.insert((agent.clone(), task.clone(), kind.as_str()));
                self.anomalies.push(Anomaly { agent, task, kind, at: now });
            }

            // These are spelled out so that a new event must be given a place in one of the folds.
            Event::Opened { .. }
            | Event::SubjectsAdded { .. }
            | Event::Labeled { .. }
            | Event::AgentsLimited { .. }
            | Event::Extended { .. }
            | Event::TurnsPassedOver { .. }
            | Event::DeadlineMoved { .. }
            | Event::IdleLimitSet { .. }
            | Event::WentIdle
            | Event::Ended { .. }
            | Event::HoldSet { .. }
            | Event::RetentionSet { .. }
            | Event::ErasureAsked { .. }
            | Event::ErasureWithdrawn
            | Event::Revealed { .. }
            | Event::FactRevealed { .. }
            | Event::Restored { .. }
            | Event::KeyUsed { .. }
            | Event::PolicySet { .. }
            | Event::FactRecorded { .. }
            | Event::FactStated { .. }
            | Event::NoteAdded { .. }
            | Event::Erased { .. }
            | Event::FactReleased { .. }
            | Event::MessageRefused { .. }
            | Event::Hosted(_) => return None,
        }
        Some(())
    }
}
