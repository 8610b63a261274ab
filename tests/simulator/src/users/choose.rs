//! What a user does next, given what it can see of its conversation.

use a2a_ledger::{ArtifactRef, ConversationState, End, Reason, Resolve, view::Waiting};
use projections::{Lookup, Phase, Turn};

use super::{Act, Addressee, FactValue, Party, UserMessage};
use crate::{agent::FakeAgent, oversight::GivenApproval, world::Env};

const FACTS: [&str; 3] = ["dates", "home", "passport"];

pub struct Chooser<'a> {
    pub party: &'a mut Party,
    pub env: &'a mut Env,
    pub agents: &'a [FakeAgent],
    pub state: &'a ConversationState,
    /// Only one user of a party records, holds and erases, so that the order of those commands is known.
    pub leads: bool,
    pub acts_left: u64,
}

impl Chooser<'_> {
    pub(super) fn choose(&mut self) -> Act {
        if let Some(act) = self.review() {
            return act;
        }
        let closing = self.acts_left < 2 || !self.state.is_open();
        let waits = |turn: &Turn| matches!(turn.phase, Phase::Queued { .. } | Phase::Doubt { .. });
        loop {
            let act = match self.env.dice.within(0..100) {
                0..40 if self.state.turns().is_empty() && self.leads => Some(self.record()),
                // A release that changes while a message waits is the hard case for the guard.
                0..20 if self.state.turns().iter().any(waits) && self.leads => Some(self.record()),
                0..35 => self.answer(),
                35..55 => self.settle(),
                55..60 if self.leads => Some(self.record()),
                60..63 => self.cancel(),
                63..90 if closing => self.close(),
                63..69 => self.follow_up(),
                69..75 => Some(self.send(None, Addressee::NewTask)),
                75..90 => Some(self.send(None, Addressee::Thread)),
                90 if self.leads => Some(Act::Hold(!self.state.held)),
                91..94 => Some(self.send(None, Addressee::Thread)),
                98 => Some(Act::Note(self.env.dice.word())),
                99 => self.env.dice.pick(0..self.agents.len()).map(Act::ReplaceAgent),
                _ => None,
            };
            if let Some(act) = act {
                return act;
            }
        }
    }

    /// Approves or denies a held turn, or changes a fact under the eyes of another approver.
    fn review(&mut self) -> Option<Act> {
        let dice = &mut self.env.dice;
        let held = dice.pick(self.state.escalations().filter(|open| open.reason == Reason::Approval))?;
        let turn = held.turn;
        let held = self.state.turn(turn)?;
        let key = dice.word();
        let message_id = held.message_id.to_string();
        self.party.drafts.push((message_id.clone(), held.draft_view()?));
        match dice.within(0..100) {
            0..45 => {
                // The last is the sender, and the first two are one person.
                let by = dice.one_of(["ana", "Ana", "ben", "ben", "cleo", "service"]);
                // The approver's page may have been open for a while.
                let (_, seen) = dice.pick(self.party.drafts.iter().filter(|(id, _)| *id == message_id))?.clone();
                let approval = GivenApproval { by, message_id, seen, at: self.env.now };
                Some(Act::Approve { turn, approval: approval.into(), key })
            }
            45..50 => Some(Act::Deny { turn, key }),
            50..85 if self.leads => Some(self.record()),
            _ => None,
        }
    }

    fn close(&mut self) -> Option<Act> {
        match self.state.is_open() {
            true => Some(Act::End(self.env.dice.one_of([End::Done, End::Abandoned, End::Abandoned, End::Escalated]))),
            false => (self.leads && self.env.dice.percent(25)).then_some(Act::Erase),
        }
    }

    fn record(&mut self) -> Act {
        let dice = &mut self.env.dice;
        let name =
            dice.pick(self.party.facts.keys().copied()).filter(|_| dice.percent(50)).unwrap_or(dice.one_of(FACTS));
        let mut some = |chance| self.agents.iter().map(|agent| agent.name).filter(|_| dice.percent(chance)).collect();
        let share = some(40);
        let on_request = some(30);
        let versions = self.party.facts.entry(name).or_default();
        // The same value again changes only who may know it.
        let value = versions.last().filter(|_| dice.percent(40)).map_or_else(|| dice.word(), |last| last.value.clone());
        versions.push(FactValue {
            value,
            share,
            on_request,
            asked_at: self.env.now,
            answered_at: None,
            refused: false,
        });
        Act::Record(name, versions.len() - 1)
    }

    fn answer(&mut self) -> Option<Act> {
        let question = match self.env.dice.percent(3) {
            true => self.env.dice.pick(self.state.questions())?,
            false => self.env.dice.pick(self.state.waiting_questions())?,
        };
        let to =
            Addressee::Question { id: question.id, task: question.task.clone(), authorization: question.authorization };
        Some(self.send(Some(&question.agent), to))
    }

    fn follow_up(&mut self) -> Option<Act> {
        let (agent, task) = self.env.dice.pick(self.state.tasks())?;
        Some(self.send(Some(agent), Addressee::Task { id: task.id.clone(), ended: task.state.is_ended() }))
    }

    fn send(&mut self, agent: Option<&str>, to: Addressee) -> Act {
        let dice = &mut self.env.dice;
        let agents = self.agents.iter().map(|it| it.name).filter(|name| agent.is_none_or(|agent| agent == *name));
        let agent = dice.pick(agents).expect("the agent is one of ours");
        let word = dice.word();
        let recorded = self.state.recorded_facts().get("passport").and_then(|fact| fact.value().as_str());
        let text = match recorded.filter(|_| dice.percent(15)) {
            Some(passport) => format!("{word}, and my passport is {}", passport.to_uppercase()),
            // It is stored as a content, and so is each reply that echoes it.
            None if dice.percent(4) && !matches!(to, Addressee::Question { authorization: true, .. }) => {
                format!("{word}{}", ", and so on".repeat(400))
            }
            None => word.clone(),
        };
        let artifacts = self.state.tasks().flat_map(|(agent, task)| {
            let of = |artifact: String| ArtifactRef::new(agent.clone(), task.id.clone(), artifact);
            task.artifacts.iter().map(move |artifact| artifact.id.clone()).map(of)
        });
        let artifact = dice.pick(artifacts).filter(|_| dice.percent(15));
        if matches!(to, Addressee::Question { authorization: true, .. }) {
            self.env.secrets.insert(word.clone(), Some(agent));
        }
        let keyed = !matches!(to, Addressee::Question { .. }) || dice.percent(50);
        let said = UserMessage {
            word,
            text,
            agent,
            to,
            artifact,
            keyed,
            asked_at: self.env.now,
            turns: Vec::new(),
            caller: None,
        };
        self.party.messages.push(said);
        Act::Send(self.party.messages.len() - 1)
    }

    fn cancel(&mut self) -> Option<Act> {
        let (agent, task) = self.env.dice.pick(self.state.tasks().filter(|(_, task)| !task.state.is_ended()))?;
        Some(Act::Cancel { agent: agent.to_string(), task: task.id.clone(), key: self.env.dice.word() })
    }

    /// A person may also step in before a doubt is escalated.
    fn settle(&mut self) -> Option<Act> {
        let dice = &mut self.env.dice;
        let waiting =
            self.state.turns().iter().filter(|it| it.escalation.is_some() || matches!(it.phase, Phase::Doubt { .. }));
        let turn = dice.pick(waiting)?;
        let key = dice.word();
        if turn.escalation.is_some_and(|it| matches!(it.reason, Reason::TurnBudget | Reason::TaskTurnBudget)) {
            return Some(if dice.percent(80) {
                let item = Waiting::on(self.state, turn.number).map(|waiting| waiting.id);
                Act::Extend { seen: item.filter(|_| dice.percent(50)), key }
            } else {
                Act::Resolve { turn: turn.number, how: Resolve::Drop, key }
            });
        }
        let agent = self.agents.iter().find(|agent| turn.agent == agent.name)?;
        let its_task = agent.runs_of(&turn.message_id).find_map(|run| Some(agent.tasks[run.task?].id.as_str().into()));
        let how = match its_task {
            Some(task) if dice.percent(40) => {
                self.party.vouched.push(turn.message_id.to_string());
                Resolve::Task(task)
            }
            _ if dice.percent(65) => {
                self.env.count("user: resends");
                self.party.resends.push(turn.message_id.to_string());
                Resolve::Resend
            }
            _ => Resolve::Drop,
        };
        Some(Act::Resolve { turn: turn.number, how, key })
    }
}
