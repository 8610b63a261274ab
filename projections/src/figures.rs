//! What one conversation adds to the statistics, as numbers that can be summed and taken off again.
//!
//! The log keeps these sums, so a figure's name is part of the stored format. The fold keeps those that come from turns,
//! so that asking for them costs the same however long the conversation is.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    AgentName, AnomalyKind, ConversationState, Dialogue, Ending, Event, Had, Lookup, Origin, Phase, Reason, Status,
    TaskState, Timestamp, Turn, TurnNumber, TurnState, Usage,
};

/// A larger report of tokens counts as this, so that no agent can make a sum overflow.
const MOST_TOKENS: u64 = 1 << 40;

/// Something that is counted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Figure {
    /// Conversations with this status.
    Status(Status),
    /// Conversations that ended having used this many turns.
    EndedAfter(u64),
    Turn(TurnState),
    Escalation(Reason),
    InDoubt,
    /// Tasks that asked for input this many times.
    Rounds(u64),
    Refused,
    ToEndedTask,
    /// How many turns or conversations have their tokens in the `band` that starts here.
    Band(Per, u64),
    /// The tokens of those.
    Tokens(Per, u64),
    Agent(AgentName, AgentFigure),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Per {
    Turn,
    Conversation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentFigure {
    Turns,
    Tasks,
    Attempts,
    Doubts,
    Anomalies,
    /// Turns that reported input tokens. They tell a sum of zero from one that is unknown.
    InputReports,
    Input,
    OutputReports,
    Output,
    HostedContexts,
    HostedMessages,
    HostedTask(TaskState),
}

/// An amount for each figure. None is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Figures(BTreeMap<Figure, i64>);

impl Figures {
    pub fn of(state: &ConversationState) -> Self {
        let mut figures = state.body().dialogue().tallies.figures.clone();
        if let Some(context) = state.hosted() {
            let mut add = |figure, amount| figures.add(Figure::Agent(context.agent.clone(), figure), amount);
            add(AgentFigure::HostedContexts, 1);
            for task in &context.tasks {
                add(AgentFigure::HostedMessages, task.received().count() as i64);
                add(AgentFigure::HostedTask(task.state), 1);
            }
            return figures;
        }
        figures.add(Figure::Status(state.status), 1);
        if !state.is_open() {
            figures.add(Figure::EndedAfter(state.turns_used() as u64), 1);
        }
        figures.add(Figure::Refused, state.refused().len() as i64);
        let tokens = figures.iter().filter_map(|(figure, amount)| match figure {
            Figure::Band(..) => Some(0),
            Figure::Tokens(..) => Some(amount.cast_unsigned()),
            _ => None,
        });
        if let Some(tokens) = tokens.reduce(u64::saturating_add) {
            figures.add_tokens(Per::Conversation, tokens, 1);
        }
        figures
    }

    pub fn get(&self, figure: &Figure) -> i64 {
        self.0.get(figure).copied().unwrap_or(0)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Figure, i64)> {
        self.0.iter().map(|(figure, amount)| (figure, *amount))
    }

    pub fn add(&mut self, figure: Figure, amount: i64) {
        use std::collections::btree_map::Entry;
        match self.0.entry(figure) {
            _ if amount == 0 => {}
            Entry::Vacant(absent) => drop(absent.insert(amount)),
            Entry::Occupied(known) if known.get().wrapping_add(amount) == 0 => drop(known.remove()),
            Entry::Occupied(mut known) => *known.get_mut() = known.get().wrapping_add(amount),
        }
    }

    fn add_tokens(&mut self, per: Per, tokens: u64, sign: i64) {
        let tokens = tokens.min(MOST_TOKENS);
        self.add(Figure::Band(per, band(tokens)), sign);
        self.add(Figure::Tokens(per, band(tokens)), sign * tokens.cast_signed());
    }

    /// Moves a turn's part from what it was to what it is. Most events change one number, and touch only its figure.
    fn change_turn(&mut self, agent: &AgentName, old: TurnFigures, new: TurnFigures) {
        if old.state != new.state {
            old.state.into_iter().for_each(|state| self.add(Figure::Turn(state), -1));
            new.state.into_iter().for_each(|state| self.add(Figure::Turn(state), 1));
        }
        if old.escalation != new.escalation {
            old.escalation.into_iter().for_each(|reason| self.add(Figure::Escalation(reason), -1));
            new.escalation.into_iter().for_each(|reason| self.add(Figure::Escalation(reason), 1));
        }
        if old.usage != new.usage {
            old.usage.total().into_iter().for_each(|tokens| self.add_tokens(Per::Turn, tokens, -1));
            new.usage.total().into_iter().for_each(|tokens| self.add_tokens(Per::Turn, tokens, 1));
        }
        if old.in_doubt != new.in_doubt {
            self.add(Figure::InDoubt, if new.in_doubt { 1 } else { -1 });
        }
        for ((figure, old), (_, new)) in old.of_agent().into_iter().zip(new.of_agent()) {
            if old != new {
                self.add(Figure::Agent(agent.clone(), figure), new - old);
            }
        }
    }
}

/// The least number that has the same five leading bits. A band is at most a sixteenth as wide as its numbers are large.
fn band(tokens: u64) -> u64 {
    let dropped = (u64::BITS - tokens.leading_zeros()).saturating_sub(5);
    tokens >> dropped << dropped
}

/// All that the figures take from one turn. The default is a turn that does not exist yet.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct TurnFigures {
    state: Option<TurnState>,
    escalation: Option<Reason>,
    in_doubt: bool,
    attempts: usize,
    doubts: usize,
    usage: Usage,
}

impl TurnFigures {
    pub fn of(turn: &Turn) -> Self {
        Self {
            state: Some(turn.state()),
            escalation: turn.escalation.map(|escalation| escalation.reason),
            in_doubt: turn.in_doubt_since().is_some(),
            attempts: turn.attempts.len(),
            doubts: turn.doubts(),
            usage: turn.received.usage.unwrap_or_default(),
        }
    }

    fn of_agent(self) -> [(AgentFigure, i64); 7] {
        let amount = |tokens: Option<u64>| tokens.unwrap_or(0).min(MOST_TOKENS).cast_signed();
        [
            (AgentFigure::Turns, self.state.is_some().into()),
            (AgentFigure::Attempts, self.attempts as i64),
            (AgentFigure::Doubts, self.doubts as i64),
            (AgentFigure::InputReports, self.usage.input_tokens.is_some().into()),
            (AgentFigure::Input, amount(self.usage.input_tokens)),
            (AgentFigure::OutputReports, self.usage.output_tokens.is_some().into()),
            (AgentFigure::Output, amount(self.usage.output_tokens)),
        ]
    }
}

/// What the fold has counted so far.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Tallies {
    figures: Figures,
    pub had: BTreeSet<Had>,
}

impl Dialogue {
    /// Has `apply` fold an event in, and counts what that changed.
    pub(crate) fn counting(&mut self, event: Event, apply: impl FnOnce(&mut Self, Event) -> Option<()>) -> Option<()> {
        self.count_event(&event);
        apply(self, event)?;
        for (turn, old) in self.turns.changes() {
            self.tallies.figures.change_turn(&turn.agent, old, TurnFigures::of(turn));
        }
        Some(())
    }

    /// Counts what follows from the event itself, before it is folded in.
    fn count_event(&mut self, event: &Event) -> Option<()> {
        let turn = |number: &TurnNumber| self.turns.get(number.index());
        let Tallies { figures, had } = &mut self.tallies;
        match event {
            Event::TaskOpened { turn: number, .. } => {
                figures.add(Figure::Agent(turn(number)?.agent.clone(), AgentFigure::Tasks), 1);
                figures.add(Figure::Rounds(0), 1);
            }
            Event::QuestionAsked { turn: number, authorization: false, .. } => {
                let turn = turn(number)?;
                let rounds = self.threads.get(&turn.agent)?.task(turn.task.as_ref()?)?.input_rounds;
                figures.add(Figure::Rounds(rounds), -1);
                figures.add(Figure::Rounds(rounds + 1), 1);
            }
            Event::AnomalyNoted { agent, kind, .. } => {
                had.insert(Had::Anomaly);
                figures.add(Figure::Agent(agent.clone(), AgentFigure::Anomalies), 1);
                figures.add(Figure::ToEndedTask, (*kind == AnomalyKind::MessageToEndedTask).into());
            }
            Event::Escalated { reason, .. } => {
                had.insert(Had::Escalation);
                had.extend(matches!(reason, Reason::InDoubt | Reason::TaskLost).then_some(Had::Doubt));
            }
            Event::DoubtRaised { refused: false, .. } => drop(had.insert(Had::Doubt)),
            Event::TurnReopened { .. } => drop(had.insert(Had::Resend)),
            Event::AttemptStarted { turn: number } => had.extend((turn(number)?.doubts() > 0).then_some(Had::Resend)),
            // A person's resend of a turn whose task was lost drops that turn and takes a new one.
            Event::TurnAccepted { origin: Origin::Redirected(earlier), .. } => {
                had.extend((turn(earlier)?.phase == Phase::Settled(Ending::Dropped)).then_some(Had::Resend));
            }
            _ => {}
        }
        Some(())
    }
}

impl Turn {
    /// When the doubt arose, if it is in doubt now. One that a person dropped is not.
    pub fn in_doubt_since(&self) -> Option<Timestamp> {
        match self.phase {
            Phase::Doubt { since, .. } => Some(since),
            Phase::Lost => Some(self.escalation.map_or(self.accepted_at, |escalation| escalation.since)),
            _ => None,
        }
    }
}
