//! Turns records into entries. Each record is folded in whole first, so that an entry can say how things stood once
//! its commit was done.

use std::{collections::BTreeSet, fmt::Display, mem};

use projections::{
    AgentName, AnomalyKind, CancelReply, CancelResult, ContextReason, ConversationState, Disclosure, Ending, Event,
    FactName, Failure, FailureKind, Inconsistent, Input, IssuedCommand, Lookup, Origin, Part, Reason, Record,
    Resolution, Source, Status, StoredCommand, TaskId, Timestamp, Turn, TurnNumber, WithInputs, finder::Mask,
    gateway::GatewayEvent,
};

use super::{Elapsed, Entry, EntryKind, Flow, Quote, Story, words};

pub(super) fn tell(records: &[Record], mask: &Mask) -> Result<Story, Inconsistent> {
    let mut conversation = ConversationState::default();
    let mut entries = Vec::new();
    let mut doubted = BTreeSet::new();
    for record in records {
        let previous = conversation.last_event_at();
        conversation.apply_record(record)?;
        let mut narrator =
            Narrator { state: &conversation, record, previous, mask, entries: &mut entries, doubted: &mut doubted };
        narrator.tell_record().ok_or_else(Inconsistent::default)?;
    }
    for entry in &mut entries {
        entry.details.iter_mut().chain([&mut entry.headline]).for_each(|text| *text = mask.mask_text(text));
    }
    Ok(Story { conversation, entries })
}

/// Whether an event that was decided on loading shows that work was cut short. An expiry is also decided on loading.
fn shows_restart(event: &Event) -> bool {
    matches!(event, Event::DoubtRaised { .. } | Event::TurnTakenUp { .. } | Event::Hosted(_))
}

pub(super) struct Narrator<'a> {
    pub state: &'a ConversationState,
    pub record: &'a Record,
    /// The time of the record before.
    previous: Timestamp,
    pub mask: &'a Mask,
    entries: &'a mut Vec<Entry>,
    /// The turns that are being looked for.
    doubted: &'a mut BTreeSet<TurnNumber>,
}

impl Narrator<'_> {
    fn tell_record(&mut self) -> Option<()> {
        let first = self.entries.len();
        self.record.inputs().iter().for_each(|input| self.tell_input(input));
        self.record.events.iter().try_for_each(|event| self.tell_event(event))?;
        let caused = self.entries.iter_mut().skip(first).find(|entry| entry.flow == Flow::FromCaller);
        if let Some((issued, entry)) = self.record.inputs().iter().find_map(command_in).zip(caused) {
            entry.detail(format!("by {}", issued.actor));
            entry.details.extend(issued.reason.iter().map(|reason| format!("reason: {reason}")));
        }
        Some(())
    }

    fn tell_input(&mut self, input: &Input) {
        // A command that comes after the deadline is on record for the expiry that it set off, and may be refused.
        let expired = self.record.events.contains(&Event::Ended { status: Status::Expired });
        match input {
            Input::Command(_) if expired => {}
            Input::Command(IssuedCommand { command: StoredCommand::Cancel { .. }, .. }) => {
                self.add(EntryKind::Step, Flow::FromCaller, "Cancel requested");
            }
            Input::Recovered if self.record.events.iter().any(shows_restart) => {
                let gap = Elapsed(self.record.time.since(self.previous));
                self.add(EntryKind::Crash, Flow::Engine, "Restarted with work under way")
                    .detail(format!("{gap} after the last record"));
            }
            Input::NeverLeft { turn } => {
                self.add(EntryKind::Crash, Flow::Engine, format!("Restarted before turn {turn} had left"));
            }
            Input::Command(IssuedCommand { command: StoredCommand::Resolve { turn, resolution }, .. }) => {
                let how = match resolution {
                    Resolution::Resend => "send it again",
                    Resolution::Drop => "drop it",
                    Resolution::Adopt(_) => "it did arrive",
                };
                self.about(*turn, EntryKind::Recovery, Flow::FromCaller, format!("Turn {turn} resolved: {how}"));
            }
            _ => {}
        }
    }

    fn tell_event(&mut self, event: &Event) -> Option<()> {
        let Self { state, mask, .. } = *self;
        match event {
            Event::Hosted(event) => self.tell_hosted(event)?,
            Event::Opened { .. } if state.hosted().is_some() => {}
            Event::Opened { budget, deadline, .. } | Event::Extended { budget, deadline } => {
                let headline = if matches!(event, Event::Opened { .. }) { "Opened" } else { "Extended" };
                let left = Elapsed(deadline.since(self.record.time));
                self.add(EntryKind::Milestone, Flow::FromCaller, headline)
                    .detail(format!("up to {}, {} a task", words::count(budget.turns, "turn"), budget.turns_per_task))
                    .detail(format!("deadline in {left}"));
            }
            Event::DeadlineMoved { deadline, stopped_until } => {
                let headline = if stopped_until.is_some() { "The clock is stopped" } else { "The clock runs again" };
                let left = Elapsed(deadline.since(self.record.time));
                self.add(EntryKind::Step, Flow::Engine, headline).detail(format!("deadline in {left}"));
            }
            Event::Labeled { labels } => {
                let labels = labels.iter().map(|(key, value)| format!("{key}={value}"));
                self.add(EntryKind::Step, Flow::FromCaller, format!("Labeled {}", words::list(labels)));
            }
            Event::AgentsLimited { agents } => {
                self.add(EntryKind::Step, Flow::FromCaller, format!("May use only {}", words::list(agents)));
            }
            Event::IdleLimitSet { limit } => {
                self.add(EntryKind::Step, Flow::Engine, format!("Ends when it has been idle for {}", Elapsed(*limit)));
            }
            Event::WentIdle => {
                self.add(EntryKind::Step, Flow::Engine, "It has been idle for as long as it may");
            }
            Event::Ended { status: Status::Expired } => {
                self.add(EntryKind::Milestone, Flow::ToCaller, "Expired");
            }
            Event::Ended { status } => {
                self.add(EntryKind::Milestone, Flow::FromCaller, format!("Ended as {status}"));
            }
            Event::HoldSet { held } => {
                let headline = if *held { "Legal hold placed" } else { "Legal hold lifted" };
                self.add(EntryKind::Milestone, Flow::FromCaller, headline);
            }
            Event::RetentionSet { at_least } => {
                self.add(EntryKind::Milestone, Flow::Engine, "Minimum retention set")
                    .detail(format!("kept for {} after its end", Elapsed(*at_least)));
            }
            Event::ErasureAsked { .. } => {
                self.add(EntryKind::Milestone, Flow::FromCaller, "Erasure asked for")
                    .detail("it is carried out as soon as it may be");
            }
            Event::TurnsPassedOver { turns } => {
                self.add(EntryKind::Milestone, Flow::FromCaller, "Still held")
                    .detail(format!("turn {}", words::list(turns)));
            }
            Event::ErasureWithdrawn => {
                self.add(EntryKind::Milestone, Flow::FromCaller, "Erasure withdrawn");
            }
            Event::FactRevealed { fact, .. } => {
                self.add(EntryKind::Milestone, Flow::FromCaller, format!("The value of {fact} revealed"));
            }
            Event::Revealed { .. } => {
                self.add(EntryKind::Milestone, Flow::FromCaller, "Sensitive values revealed");
            }
            Event::Restored { .. } => {
                self.add(EntryKind::Crash, Flow::Engine, "Restored from a backup, or opened as a possible copy")
                    .detail("anything may have happened since the last record");
            }
            Event::FactRecorded { name, .. } => self.tell_fact(name, true)?,
            Event::FactReleased { name, .. } => {
                let recorded =
                    |event: &Event| matches!(event, Event::FactRecorded { name: other, .. } if other == name);
                if !self.record.events.iter().any(recorded) {
                    self.tell_fact(name, false)?;
                }
            }
            Event::FactStated { name, .. } => {
                let changes = |event: &Event| matches!(event, Event::FactRecorded { .. } | Event::FactReleased { .. });
                if !self.record.events.iter().any(changes) {
                    self.add(EntryKind::Fact, Flow::FromCaller, format!("Fact {name}: stated again, unchanged"));
                }
            }
            Event::NoteAdded { note, .. } => {
                let entry = self.add(EntryKind::Note, Flow::FromCaller, format!("Note: {}", note.kind));
                entry.quote(Quote::message(&[Part::text(&note.text)], mask));
                entry.quotes.extend((!note.data.is_null()).then(|| Quote::value(&note.data, mask)));
            }
            Event::RouteChosen { agent, route } => {
                if let Some(key) = &route.signed_by {
                    self.add(EntryKind::Step, Flow::Engine, format!("The signature on {agent}'s card was verified"))
                        .detail(format!("key {key:?}"));
                }
                let attempts = state.turns().iter().filter(|turn| turn.agent == *agent).flat_map(|turn| &turn.attempts);
                if attempts.flat_map(|attempt| &attempt.endpoint).any(|endpoint| *endpoint != route.endpoint) {
                    self.add(EntryKind::Step, Flow::Engine, format!("{agent} is now at {}", route.endpoint));
                }
            }
            Event::MessageRefused { agent, facts } => {
                self.add(EntryKind::Escalation, Flow::ToCaller, format!("Kept from {agent}: {}", words::list(facts)))
                    .detail("not released to that agent, so nothing was sent");
            }

            Event::TurnAccepted { turn, .. } => self.tell_turn(state.turn(*turn)?),
            Event::Gateway { turn, event: GatewayEvent::MayRepeat } => {
                self.about(*turn, EntryKind::Doubt, Flow::Engine, format!("Turn {turn} may repeat an earlier request"))
                    .detail("its caller sent an identical one shortly before, under another message id");
            }
            Event::Gateway { turn, event: GatewayEvent::Repeated { .. } } => {
                self.about(*turn, EntryKind::Recovery, Flow::FromCaller, format!("Turn {turn} was requested again"))
                    .detail("its caller was given this turn's outcome, and nothing was sent");
            }
            Event::Gateway { turn, event: GatewayEvent::TakenAsAnswer { question } } => {
                let headline = format!("Turn {turn} is taken as the answer to question {question}");
                self.about(*turn, EntryKind::Step, Flow::Engine, headline)
                    .detail("it named no task, and its caller is sequential and had been given that question");
            }
            Event::AnomalyNoted { kind: AnomalyKind::PossibleRepeat, .. } => {}
            Event::Review { turn, event } => self.tell_review(*turn, event)?,
            Event::AttemptStarted { turn } => self.tell_attempt(state.turn(*turn)?)?,
            // The restart has said why no reply came.
            Event::AttemptFailed { turn, .. }
                if [Input::Recovered, Input::NeverLeft { turn: *turn }]
                    .iter()
                    .any(|it| self.record.inputs().contains(it)) => {}
            Event::AttemptFailed { turn, failure } => self.tell_failure(state.turn(*turn)?, failure),
            Event::TurnRequeued { turn, not_before } if *not_before > self.record.time => {
                let wait = Elapsed(not_before.since(self.record.time));
                self.about(*turn, EntryKind::Step, Flow::Engine, format!("Will try again in {wait}"));
            }
            Event::DoubtRaised { turn, refused } => {
                self.doubted.insert(*turn);
                let agent = &state.turn(*turn)?.agent;
                let why = if *refused { "an error does not prove that nothing ran" } else { "it may have run" };
                self.about(*turn, EntryKind::Doubt, Flow::Engine, format!("Turn {turn} is in doubt"))
                    .detail(format!("{why}, so {agent} is asked first"));
            }
            Event::NoTraceFound { turn } => {
                self.heard_of(*turn, EntryKind::Doubt, format!("No trace of turn {turn}"))?
                    .detail("which does not prove that it never ran");
            }
            Event::TurnLinked { turn, task, confirmed } if self.doubted.remove(turn) => {
                let how = if *confirmed { "it is in task" } else { "inferred from the progress of task" };
                self.heard_of(*turn, EntryKind::Recovery, format!("Turn {turn} did arrive"))?
                    .detail(format!("{how} {}", short_id(task, mask)))
                    .detail("not sent again");
            }
            Event::DeliveryDoubted { turn } => {
                self.heard_of(*turn, EntryKind::Doubt, format!("Turn {turn} is not in its task's history"))?
                    .detail("so its delivery is possible, not confirmed");
            }
            Event::GapNoted { turn, why: Some(why) } => {
                self.about(*turn, EntryKind::Failure, Flow::Engine, format!("The answer to turn {turn} is not whole"))
                    .detail(why);
            }
            Event::ArtifactFetched { turn, artifact } => {
                self.heard_of(*turn, EntryKind::Result, format!("An artifact of turn {turn} was fetched"))?
                    .quote(Quote::artifact(artifact, mask));
            }
            Event::TurnResumed { turn } => {
                let agent = &state.turn(*turn)?.agent;
                self.heard_of(*turn, EntryKind::Step, format!("{agent} went on by itself"))?;
            }
            Event::TurnSettled { turn, ending, error, .. } => {
                self.doubted.remove(turn);
                self.tell_ending(state.turn(*turn)?, *ending, error.as_deref());
            }
            // The request for approval has an entry of its own.
            Event::Escalated { reason: Reason::Approval, .. } => {}
            Event::Escalated { turn, reason } => {
                let headline = format!("Turn {turn} escalated: {}", words::state(reason));
                self.about(*turn, EntryKind::Escalation, Flow::ToCaller, headline).detail(reason.explanation());
            }
            Event::EscalationClosed { turn }
                if !self.record.inputs().iter().any(|input| command_in(input).is_some()) =>
            {
                self.about(*turn, EntryKind::Step, Flow::Engine, format!("Escalation of turn {turn} closed"));
            }

            Event::ContextOpened { agent, reason, .. } => {
                let why = match reason {
                    ContextReason::NewGoal => "for a new goal",
                    ContextReason::Expired => "the last one is past its time to live",
                    ContextReason::TaskLost => "a task in the last one was lost",
                    _ => return Some(()),
                };
                self.add(EntryKind::Step, Flow::Engine, format!("New context with {agent}")).detail(why);
            }
            Event::TaskChanged { agent, task, progress, .. } if !progress.is_empty() => {
                self.tell_progress(agent, task, progress);
            }
            Event::ContactLost { agent, task, detail } => {
                self.about_task(agent, task, EntryKind::Doubt, Flow::Engine, format!("Lost contact with {agent}"))
                    .detail(detail);
            }
            Event::ContactRestored { agent, task } => {
                let flow = Flow::FromAgent(agent.clone());
                self.about_task(agent, task, EntryKind::Recovery, flow, format!("{agent} is back"));
            }
            Event::TaskLost { agent, task } => {
                let flow = Flow::FromAgent(agent.clone());
                self.about_task(agent, task, EntryKind::Doubt, flow, format!("{agent} no longer knows the task"));
            }

            Event::QuestionAsked { question, turn, authorization, .. } => {
                let asked = state.question(*question)?;
                let headline =
                    format!("{} asks{}", asked.agent, if *authorization { " for authorization" } else { "" });
                self.about(*turn, EntryKind::Question, Flow::FromAgent(asked.agent.clone()), headline)
                    .task(Some(&asked.task), mask)
                    .quotes
                    .extend(Quote::outcome(state, *turn, mask));
            }

            Event::CancelRequested { agent, task } => {
                let flow = Flow::ToAgent(agent.clone());
                self.about_task(agent, task, EntryKind::Step, flow, format!("Cancel sent to {agent}"));
            }
            Event::CancelSettled { agent, task, result } => {
                let kind = if *result == CancelResult::Confirmed { EntryKind::Step } else { EntryKind::Doubt };
                let reply = state.task(agent, task)?.cancel.as_ref()?.reply.as_ref();
                let entry =
                    self.about_task(agent, task, kind, Flow::FromAgent(agent.clone()), format!("Cancel {result}"));
                if kind == EntryKind::Doubt {
                    entry.detail(result.explanation());
                    if let Some(CancelReply::Refused(detail) | CancelReply::Failed(detail)) = reply {
                        entry.detail(detail);
                    }
                }
            }
            Event::AnomalyNoted { agent, task, kind } => {
                self.add(EntryKind::Doubt, Flow::FromAgent(agent.clone()), format!("Anomaly at {agent}"))
                    .detail(kind.explanation())
                    .task(task.as_ref(), mask);
            }

            // Bookkeeping, or told as part of another entry.
            _ => {}
        }
        Some(())
    }

    fn tell_fact(&mut self, name: &FactName, new_value: bool) -> Option<()> {
        let fact = self.state.recorded_facts().get(name)?;
        let quote = Quote::value(fact.value(), self.mask);
        let headline = match fact.version() {
            _ if !new_value => format!("Fact {name}: release changed"),
            1 => format!("Fact {name}"),
            version => format!("Fact {name}, version {version}"),
        };
        let entry = self.add(EntryKind::Fact, Flow::FromCaller, headline).detail(&fact.release);
        entry.details.extend(fact.sensitive.then(|| "sensitive".to_owned()));
        if new_value {
            if let Source::Artifact(from) = &fact.versions.last()?.source {
                entry.detail(format!("from artifact {} of {}", from.artifact, from.agent));
            }
            entry.quote(quote);
        }
        Some(())
    }

    fn tell_turn(&mut self, turn: &Turn) {
        let (flow, origin) = match turn.submission.origin {
            Origin::Caller => (Flow::FromCaller, None),
            Origin::Rule(index) => (Flow::Engine, Some(format!("answered by rule {}", index.saturating_add(1)))),
            Origin::Redirected(earlier) => (Flow::Engine, Some(format!("turn {earlier} again, in a new task"))),
            _ => (Flow::Engine, Some("answered by the answerer".to_owned())),
        };
        let quote = Quote::message(&turn.submission.parts, self.mask);
        let entry = self.about(turn.number, EntryKind::Turn, flow, format!("Turn {} to {}", turn.number, turn.agent));
        entry.details.extend(origin);
        if turn.submission.secret {
            entry.detail("a secret, which is not stored");
        } else {
            entry.quote(quote);
        }
    }

    fn tell_attempt(&mut self, turn: &Turn) -> Option<()> {
        self.doubted.remove(&turn.number);
        let mask = self.mask;
        let envelope = turn.envelope()?;
        let flow = Flow::ToAgent(turn.agent.clone());
        let again =
            |entry: &Entry| entry.turn == Some(turn.number) && entry.kind == EntryKind::Step && entry.flow == flow;
        if turn.attempts.len() > 1 && self.entries.iter().rev().any(again) {
            self.about(turn.number, EntryKind::Step, flow, format!("Turn {} sent again", turn.number))
                .detail(format!("attempt {}, with the same message id", turn.attempts.len()));
            return Some(());
        }
        let entry = self.about(turn.number, EntryKind::Step, flow, format!("Turn {} sent", turn.number));
        entry.quotes.extend(Quote::extras(&turn.sent_extras(), mask));
        entry.detail(match (&envelope.task, &envelope.references[..]) {
            (Some(task), _) => format!("continues task {}", short_id(task, mask)),
            (None, []) => "a new task".to_owned(),
            (None, references) => {
                format!("a new task that follows {}", words::list(references.iter().map(|task| short_id(task, mask))))
            }
        });
        let told = words::list(turn.all_disclosures().filter_map(|disclosure| match disclosure {
            Disclosure::Fact { name, version: 1 } => Some(name.to_string()),
            Disclosure::Fact { name, version } => Some(format!("{name} v{version}")),
            Disclosure::Artifact(from) => Some(format!("artifact {} of {}", from.artifact, from.agent)),
            _ => None,
        }));
        entry.details.extend((!told.is_empty()).then(|| format!("tells {told}")));
        Some(())
    }

    fn tell_failure(&mut self, turn: &Turn, failure: &Failure) {
        let agent = &turn.agent;
        let from_agent = Flow::FromAgent(agent.clone());
        let (flow, headline) = match failure.kind {
            FailureKind::Unreachable => (Flow::Engine, format!("Could not reach {agent}")),
            FailureKind::Unsendable => (Flow::Engine, format!("Could not send to {agent}")),
            FailureKind::Busy => (from_agent, format!("{agent} is busy")),
            FailureKind::Refused => (from_agent, format!("{agent} returned an error")),
            _ => (Flow::Engine, format!("No usable reply from {agent}")),
        };
        self.about(turn.number, EntryKind::Failure, flow, headline).detail(&failure.detail);
    }

    /// Of a run of progress reports only the last is kept, since an agent may send thousands.
    fn tell_progress(&mut self, agent: &AgentName, task: &TaskId, progress: &[Part]) {
        let headline = format!("{agent} is working");
        let quote = Quote::message(progress, self.mask);
        let entry = self.about_task(agent, task, EntryKind::Step, Flow::FromAgent(agent.clone()), headline);
        entry.quote(quote);
        if let [.., earlier, later] = &mut self.entries[..]
            && (&earlier.headline, earlier.turn) == (&later.headline, later.turn)
        {
            mem::swap(earlier, later);
            self.entries.pop();
        }
    }

    fn tell_ending(&mut self, turn: &Turn, ending: Ending, error: Option<&str>) {
        let number = turn.number;
        let agent = &turn.agent;
        let from_agent = Flow::FromAgent(agent.clone());
        let (kind, flow, headline) = match ending {
            Ending::Completed => (EntryKind::Result, from_agent, format!("{agent} completed")),
            Ending::Replied => (EntryKind::Result, from_agent, format!("{agent} replied")),
            Ending::Failed => (EntryKind::Failure, from_agent, format!("{agent} failed")),
            Ending::Canceled => (EntryKind::Failure, from_agent, format!("Turn {number} was canceled")),
            Ending::Rejected => (EntryKind::Failure, from_agent, format!("{agent} rejected turn {number}")),
            Ending::NotSent => (EntryKind::Failure, Flow::ToCaller, format!("Turn {number} was not sent")),
            Ending::Dropped => (EntryKind::Doubt, Flow::Engine, format!("Turn {number} stays possibly told")),
            // A question has an entry of its own.
            _ => return,
        };
        let mask = self.mask;
        let quotes = Quote::outcome(self.state, number, mask);
        let tokens = turn.received.usage.and_then(|usage| usage.total());
        let entry = self.about(number, kind, flow, headline).task(turn.task.as_ref(), mask);
        entry.details.extend(error.map(str::to_owned));
        entry.details.extend(tokens.map(|tokens| words::count(tokens, "token")));
        entry.quotes.extend(quotes);
    }

    pub(super) fn add(&mut self, kind: EntryKind, flow: Flow, headline: impl Into<String>) -> &mut Entry {
        let Record { seq, time, .. } = *self.record;
        let headline = headline.into();
        let index = self.entries.len();
        self.entries.push(Entry { seq, time, kind, flow, turn: None, headline, details: vec![], quotes: vec![] });
        &mut self.entries[index]
    }

    pub(super) fn about(&mut self, turn: TurnNumber, kind: EntryKind, flow: Flow, headline: String) -> &mut Entry {
        let entry = self.add(kind, flow, headline);
        entry.turn = Some(turn);
        entry
    }

    /// An entry for what a turn's agent has shown.
    fn heard_of(&mut self, turn: TurnNumber, kind: EntryKind, headline: String) -> Option<&mut Entry> {
        Some(self.about(turn, kind, Flow::FromAgent(self.state.turn(turn)?.agent.clone()), headline))
    }

    fn about_task(&mut self, agent: &str, task: &TaskId, kind: EntryKind, flow: Flow, headline: String) -> &mut Entry {
        let mask = self.mask;
        let turn = self.state.task(agent, task).and_then(|task| task.turns.last().copied());
        let entry = self.add(kind, flow, headline).task(Some(task), mask);
        entry.turn = turn;
        entry
    }
}

impl Entry {
    pub(super) fn detail(&mut self, detail: impl Display) -> &mut Self {
        self.details.push(detail.to_string());
        self
    }

    pub(super) fn task(&mut self, task: Option<&TaskId>, mask: &Mask) -> &mut Self {
        self.details.extend(task.map(|task| format!("task {}", short_id(task, mask))));
        self
    }

    pub(super) fn quote(&mut self, quote: Quote) {
        self.quotes.extend((!quote.text.is_empty()).then_some(quote));
    }
}

/// Shortens a long id to its end, which is where ids made from a time or a counter differ.
pub(super) fn short_id(task: &TaskId, mask: &Mask) -> String {
    let id = mask.mask_text(task);
    projections::typed::short_id(&id).unwrap_or(id)
}

fn command_in(input: &Input) -> Option<&IssuedCommand> {
    match input {
        Input::Command(issued) => Some(issued),
        _ => None,
    }
}
