//! Idempotency keys, and the commands that send nothing.

use std::{collections::BTreeSet, time::Duration};

use projections::{
    Budget, ConversationState, Event, Extras, IssuedCommand, ItemId, Lookup, NewFact, NewMessage, Resolution, Source,
    StoredCommand, StoredFact, TaskId, TurnNumber,
};
use serde_json::{Value, json};

use super::{Ack, CommandResult, Decider, Refusal, secrets};

impl Decider<'_> {
    /// The key is checked before every other rule, so that a program that runs again from the top gets the same
    /// answers, whatever has happened since.
    pub(super) fn run_command(&mut self, issued: &IssuedCommand) -> CommandResult {
        let Some(key) = &issued.key else { return self.run_new_command(issued) };
        let digest = digest(&issued.command);
        match self.state.keys().get(key) {
            Some(used) if used.digest != digest => Err(Refusal::KeyReused),
            Some(used) => Ok(match (&issued.command, used.turn) {
                (StoredCommand::Send(new), Some(turn)) if secrets::has_other_words(self.state, turn, new) => {
                    return Err(Refusal::KeyReused);
                }
                (_, Some(turn)) => Ack::Turn(turn),
                (StoredCommand::Record(fact), None) => self.version_of(fact),
                (StoredCommand::Note(_), None) => Ack::Note(used.notes),
                (StoredCommand::Extend { .. }, None) => Ack::Held(used.held.clone()),
                _ => Ack::Done,
            }),
            None => {
                let ack = self.run_new_command(issued)?;
                let turn = if let Ack::Turn(turn) = ack { Some(turn) } else { None };
                self.emit(Event::KeyUsed { key: key.clone(), digest, turn });
                Ok(ack)
            }
        }
    }

    fn run_new_command(&mut self, issued: &IssuedCommand) -> CommandResult {
        self.require_as_seen(issued)?;
        let ack = self.obey(issued)?;
        self.attend(issued, &ack);
        Ok(ack)
    }

    fn obey(&mut self, issued: &IssuedCommand) -> CommandResult {
        match &issued.command {
            StoredCommand::Open { id, subjects, budget, lifetime, seed, trace, bounds } => {
                self.check_bounds(bounds)?;
                if !self.state.exists() {
                    let deadline = self.now + *lifetime;
                    self.emit(Event::Opened { id: id.clone(), budget: *budget, deadline, seed: *seed, trace: *trace });
                    if let Some(limit) = bounds.idle_limit {
                        self.emit(Event::IdleLimitSet { limit });
                    }
                }
                self.add_bounds(bounds);
                self.add_subjects(subjects);
                Ok(Ack::Done)
            }
            StoredCommand::Host(command) => Ok(Ack::Hosted(self.host(command))),
            StoredCommand::Send(_) if self.state.hosted().is_some() => Err(Refusal::Hosted),
            _ if !self.state.exists() => Err(Refusal::NotOpened),
            StoredCommand::Record(fact) => self.record(fact, issued),
            StoredCommand::Note(note) => {
                let reason = issued.reason.clone();
                self.emit(Event::NoteAdded { note: note.clone(), by: issued.actor.clone(), reason });
                Ok(Ack::Note(self.state.notes().len()))
            }
            StoredCommand::Send(new) => self.accept_message(new, issued),
            StoredCommand::Resolve { turn, resolution } => self.resolve(*turn, resolution),
            StoredCommand::Approve { turn, draft } => self.approve(*turn, draft.as_deref(), issued),
            StoredCommand::Deny { turn } => self.deny(*turn, issued),
            StoredCommand::Extend { turns, time } => self.extend(*turns, *time, &issued.seen),
            StoredCommand::Cancel { agent, task } => self.cancel(agent, task),
            StoredCommand::End(status) => self.end(*status),
            StoredCommand::Reveal => {
                self.emit(Event::Revealed { actor: issued.actor.clone() });
                Ok(Ack::Done)
            }
            StoredCommand::RevealFact(name) => {
                self.emit(Event::FactRevealed { actor: issued.actor.clone(), fact: name.clone() });
                Ok(Ack::Done)
            }
            StoredCommand::ShowQuestion(question) => self.show_question(*question),
            StoredCommand::Retain(at_least) => self.retain(*at_least),
            StoredCommand::AwaitErasure(wanted) => self.await_erasure(*wanted, issued),
            StoredCommand::Hold(held) => {
                if self.state.held != *held {
                    self.emit(Event::HoldSet { held: *held });
                }
                Ok(Ack::Done)
            }
        }
    }

    pub(super) fn require_open(&self) -> Result<(), Refusal> {
        if self.state.is_open() { Ok(()) } else { Err(Refusal::Ended { status: self.state.status }) }
    }

    /// Opening a conversation again adds its new subjects. Otherwise erasing one of those people would miss it.
    pub(super) fn add_subjects(&mut self, subjects: &BTreeSet<String>) {
        let subjects = subjects - &self.state.subjects;
        if !subjects.is_empty() {
            self.emit(Event::SubjectsAdded { subjects });
        }
    }

    fn record(&mut self, new: &NewFact, issued: &IssuedCommand) -> CommandResult {
        if let Source::Artifact(source) = &new.source {
            super::accept::artifact(self.state, source)?;
        }
        let known = self.state.recorded_facts().get(&new.name);
        let changed = known.is_none_or(|known| *known.value() != new.value);
        let (old_release, was_sensitive) =
            known.map(|known| (known.release.clone(), known.sensitive)).unwrap_or_default();
        let release = new.release.clone().unwrap_or_else(|| old_release.clone());
        let sensitive = was_sensitive || new.sensitive;
        if changed {
            self.require_open()?;
            let NewFact { name, value, source, .. } = new.clone();
            self.emit(Event::FactRecorded { name, value, source });
        }
        // Allowed after the end too: marking a fact sensitive masks it in every report.
        if release != old_release || sensitive != was_sensitive {
            self.emit(Event::FactReleased { name: new.name.clone(), release, sensitive });
        }
        if new.attributed && !self.has_stated(new, issued) {
            let reason = issued.reason.clone();
            self.emit(Event::FactStated { name: new.name.clone(), by: issued.actor.clone(), reason });
        }
        Ok(self.version_of(new))
    }

    /// Whether the command's actor has recorded the fact's newest value before, and now gives no new reason.
    fn has_stated(&self, fact: &NewFact, issued: &IssuedCommand) -> bool {
        let mut statements = self.state.recorded_facts().get(&fact.name).into_iter().flat_map(StoredFact::statements);
        statements.any(|known| known.by == issued.actor && (issued.reason.is_none() || known.reason == issued.reason))
    }

    fn version_of(&self, fact: &NewFact) -> Ack {
        Ack::Version(self.state.recorded_facts().get(&fact.name).map_or(0, |known| known.version()))
    }

    /// If it names items of the inbox, the turns that it adds let only those go.
    fn extend(&mut self, turns: u32, time: Duration, seen: &[ItemId]) -> CommandResult {
        self.require_open()?;
        let is_named = |turn: &TurnNumber| seen.is_empty() || seen.iter().any(|item| item.turn() == *turn);
        let (held, others): (Vec<_>, Vec<_>) = self.state.held_by_budget().into_iter().partition(is_named);
        if turns > 0 || !time.is_zero() {
            let old = self.state.budget;
            let budget = Budget::new(old.turns.saturating_add(turns), old.turns_per_task.saturating_add(turns));
            self.emit(Event::Extended { budget, deadline: self.state.deadline + time });
        }
        if turns > 0 && !others.is_empty() {
            self.emit(Event::TurnsPassedOver { turns: others });
        }
        Ok(Ack::Held(held))
    }
}

impl Ack {
    /// The answer to an adoption that repeats its key, or None if the key is new. The agent need not be queried for it.
    pub fn of_adoption(state: &ConversationState, key: &str, turn: TurnNumber, task: &TaskId) -> Option<CommandResult> {
        let is_repeat = state.keys().get(key)?.digest == hash(adoption(turn, task));
        Some(if is_repeat { Ok(Self::Done) } else { Err(Refusal::KeyReused) })
    }
}

fn adoption(turn: TurnNumber, task: &TaskId) -> Value {
    json!([turn, task])
}

/// Covers what the caller gave, and leaves out what the engine added, which can differ from one run to the next.
pub(super) fn digest(command: &StoredCommand) -> String {
    hash(match command {
        StoredCommand::Send(NewMessage {
            target,
            parts,
            artifacts,
            extras,
            confirm,
            needs_approval,
            gateway,
            concealed: _,
            fingerprints: _,
            withheld: _,
            detached: _,
        }) => {
            // Older logs hold digests without `extras` and `confirm`, so these are included only when they are set.
            match confirm.is_none() && *extras == Extras::default() {
                // A client that tries again may add its context, and make its metadata anew.
                _ if gateway.is_some() => json!([command.agent(), parts]),
                _ if needs_approval.is_some() => json!([target, parts, artifacts, extras, confirm, needs_approval]),
                true => json!([target, parts, artifacts]),
                false => json!([target, parts, artifacts, extras, confirm]),
            }
        }
        StoredCommand::Resolve { turn, resolution: Resolution::Adopt(report) } => adoption(*turn, &report.task),
        StoredCommand::Approve { turn, draft: _ } => json!({ "approve": turn }),
        StoredCommand::Record(fact) => json!(StoredCommand::Record(NewFact { attributed: false, ..fact.clone() })),
        other => json!(other),
    })
}

pub(super) fn hash(content: Value) -> String {
    let mut hasher = blake3::Hasher::new();
    // Neither writing to a hasher nor serializing a value can fail.
    let _ = serde_json::to_writer(&mut hasher, &canonical(content));
    hasher.finalize().to_hex()[..32].to_owned()
}

/// The order of keys and the spelling of a fraction depend on serde_json's features, which any crate can turn on.
fn canonical(value: Value) -> Value {
    match value {
        Value::Number(number) if number.is_f64() => number.as_f64().into(),
        Value::Array(items) => items.into_iter().map(canonical).collect(),
        Value::Object(mut fields) => {
            fields.sort_keys();
            fields.into_iter().map(|(key, inner)| (key, canonical(inner))).collect()
        }
        other => other,
    }
}
