//! The decisions: from a conversation, an input and the time, to events. Internal to `a2a-ledger`: depend on that.
//!
//! Nothing here reads a clock, a file or a socket, so live running, recovery and replay share these rules. [`decide`]
//! says what happened, [`plan`] what the driver should be doing about it, and [`caller`] when a caller's wait is over.

mod accept;
mod address;
mod agent_errors;
mod approval;
mod artifacts;
pub mod asked;
mod bounds;
pub mod caller;
mod commands;
mod delivery;
mod destination;
mod doubt;
mod ending;
pub mod extras;
mod fact;
mod gaps;
pub mod gateway;
mod guard;
mod history;
pub mod hosted;
mod ids;
pub mod inbox;
mod keeping;
mod outage;
pub mod plan;
mod questions;
mod refusal;
pub mod repeats;
mod review;
mod screen;
mod secrets;
mod sequential;
#[cfg(test)]
mod stories;
mod summary;
mod tasks;

use std::time::Duration;

pub use accept::added_parts;
pub use address::envelope_if_it_left;
pub use approval::name_draft;
pub use fact::Fact;
use projections::{
    AgentName, AnomalyKind, ConversationState, Event, Inconsistent, Input, Lookup, Reason, TaskId, Timestamp, Turn,
    TurnNumber,
};
pub use questions::Consultation;
pub use refusal::{Refusal, foreign_task, named_turn, unknown_task};
pub use screen::Screening;
pub use secrets::{Fingerprinter, conceal};
pub use tasks::RESTART_GRACE;

/// Raise this whenever the same inputs would give other events, so that replay can say why it differs.
pub const VERSION: u32 = 2;

/// The result of deciding one input. If it has no events, nothing is recorded.
#[derive(Debug, PartialEq)]
pub struct Decision {
    pub events: Vec<Event>,
    pub result: CommandResult,
}

/// The answer to a command. A refusal can come with events: the guard's are recorded, and so is an expiry.
pub type CommandResult = Result<Ack, Refusal>;

/// What an accepted command returns to its caller.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Ack {
    #[default]
    Done,
    /// The turn to wait for.
    Turn(TurnNumber),
    /// The turns that were held before an extension.
    Held(Vec<TurnNumber>),
    /// A fact's newest version.
    Version(u32),
    /// The number of the note.
    Note(usize),
    /// The answer to a command for a hosted context.
    Hosted(hosted::Ruling),
}

/// Decides one input, and folds the events into `state` as it goes, since later ones depend on earlier ones.
///
/// An error is a fault in these rules. `state` must then be thrown away, and nothing recorded.
pub fn decide(state: &mut ConversationState, input: &Input, now: Timestamp) -> Result<Decision, Inconsistent> {
    let mut decider = Decider { state, now, events: Vec::new(), consistent: Ok(()) };
    // A restore is decided before the expiry. Otherwise the expiry would settle as unsent a turn that the original
    // ledger may have sent since the backup.
    if !matches!(input, Input::Restored { .. }) {
        decider.expire_approvals();
        decider.expire_if_due();
    }
    let result = match input {
        Input::Command(order) => decider.run_command(order),
        observation => {
            decider.observe(observation);
            Ok(Ack::Done)
        }
    };
    if !decider.events.is_empty() {
        decider.stop_work_if_ended();
        decider.review_queue();
        decider.close_answered_repeats();
        // Whoever gives a command that ends a turn knows of it.
        if !matches!(input, Input::Command(_)) {
            decider.escalate_failures();
        }
        decider.move_deadline(Duration::ZERO);
    }
    decider.consistent.map(|()| Decision { events: decider.events, result })
}

/// Holds the state and the events so far while one input is decided. Each module here adds its rules as methods.
struct Decider<'a> {
    state: &'a mut ConversationState,
    now: Timestamp,
    events: Vec<Event>,
    consistent: Result<(), Inconsistent>,
}

impl Decider<'_> {
    /// An observation that no longer applies, such as a reply for a turn that has moved on, decides nothing.
    fn observe(&mut self, input: &Input) -> Option<()> {
        match input {
            Input::Command(_) | Input::Tick => None,
            Input::Configured { agent, policy } => (self.state.exists() && self.state.policy(agent) != policy)
                .then(|| self.emit(Event::PolicySet { agent: agent.clone(), policy: policy.clone() })),
            Input::Retention { at_least } => self.retain(*at_least).ok().map(drop),
            Input::NeverLeft { turn } => self.requeue_unsent(*turn),
            Input::Recovered => self.recover(),
            Input::Restored { seed } => self.restore(*seed),
            Input::Ready { turn, route } => self.start_attempt(*turn, route.as_ref()),
            Input::Withheld { turn, facts } => self.withhold(*turn, facts),
            Input::Replied { turn, reply } => self.on_reply(*turn, reply),
            Input::Failed { turn, failure } => self.on_failure(*turn, failure),
            Input::Searched { turn, asked_at, finding } => self.on_finding(*turn, *asked_at, finding),
            Input::Heard { agent, report } => self.on_task_report(agent, report),
            Input::Gone { agent, task } => self.on_task_gone(agent, task),
            Input::Unheard { agent, task, detail } => self.on_task_unreachable(agent, task, detail),
            Input::Canceling { agent, task, reply, report } => {
                self.on_cancel_round(agent, task, reply.as_ref(), report.as_ref())
            }
            Input::Advised { question, advice } => self.on_advice(*question, advice),
            Input::Judged { turn, draft, verdict } => self.on_verdict(*turn, draft, verdict),
            Input::ContextShared { agent } => {
                self.note_anomaly(agent, None, AnomalyKind::SharedContext);
                None
            }
        }
    }

    fn emit(&mut self, event: Event) {
        self.consistent = self.consistent.and(self.state.apply(&event, self.now));
        self.events.push(event);
    }

    /// The numbers of the unsettled or escalated turns that pass a test, collected so that events can be emitted about each.
    fn turns_where(&self, test: impl Fn(&Turn) -> bool) -> Vec<TurnNumber> {
        self.state.open_turns().filter(|turn| test(turn)).map(|turn| turn.number).collect()
    }

    fn escalation(&self, turn: TurnNumber) -> Option<Reason> {
        Some(self.state.turn(turn)?.escalation?.reason)
    }

    fn escalate(&mut self, turn: TurnNumber, reason: Reason) {
        if self.escalation(turn) != Some(reason) {
            self.emit(Event::Escalated { turn, reason });
        }
    }

    fn close_escalation(&mut self, turn: TurnNumber) {
        if self.escalation(turn).is_some() {
            self.emit(Event::EscalationClosed { turn });
        }
    }

    /// Each anomaly is noted once, so that polling an agent that breaks the protocol does not grow the log.
    fn note_anomaly(&mut self, agent: &AgentName, task: Option<&TaskId>, kind: AnomalyKind) {
        if !self.state.has_anomaly(agent, task, kind) {
            self.emit(Event::AnomalyNoted { agent: agent.clone(), task: task.cloned(), kind });
        }
    }
}
