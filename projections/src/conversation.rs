//! The state of a conversation: the fold of its events.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    AgentName, AnomalyKind, Budget, ContextId, Ending, Escalation, Fact, FactName, Phase, Policy, Question, QuestionId,
    Seed, Task, TaskId, Thread, Timestamp, Turn, TurnNumber, hosted::HostedContext, spelled,
};

/// All that is known of a conversation as of one record: the fold of its events.
///
/// Read its turns and threads from its [`view`](Self::view). The default is a conversation not yet opened.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ConversationState {
    /// The caller's id.
    pub id: String,
    /// Whether it is open, or how it ended.
    pub status: Status,
    /// The people whose data it holds.
    pub subjects: BTreeSet<String>,
    /// Its budgets, extensions included.
    pub budget: Budget,
    /// When it expires if it is still open.
    pub deadline: Timestamp,
    /// The time of its first record.
    pub opened_at: Timestamp,
    /// When it ended, if it has.
    pub ended_at: Option<Timestamp>,
    /// The time of the last event.
    pub updated_at: Timestamp,
    /// Under a legal hold, it cannot be erased.
    pub held: bool,
    /// In the order of their numbers.
    #[doc(hidden)]
    pub turns: Vec<Turn>,
    /// One for each agent that it has a turn with.
    #[doc(hidden)]
    pub threads: BTreeMap<AgentName, Thread>,
    /// In the order of their ids.
    #[doc(hidden)]
    pub questions: Vec<Question>,
    /// By name.
    #[doc(hidden)]
    pub facts: BTreeMap<FactName, Fact>,
    /// What the guard stopped, oldest first.
    #[doc(hidden)]
    pub refused: Vec<RefusedMessage>,
    /// Breaches of the protocol that were worked around, oldest first.
    #[doc(hidden)]
    pub anomalies: Vec<Anomaly>,
    /// The settings on record for each agent, where they have differed from the defaults.
    #[doc(hidden)]
    pub policies: BTreeMap<AgentName, Policy>,
    /// The keys that commands have taken.
    #[doc(hidden)]
    pub keys: BTreeMap<String, KeyUse>,
    /// What the secrets that these turns carried are recognised by.
    #[doc(hidden)]
    pub fingerprints: BTreeMap<TurnNumber, Vec<String>>,
    /// What its message ids are derived from. No agent sees it.
    #[doc(hidden)]
    pub seed: Seed,
    /// Its trace id.
    #[doc(hidden)]
    pub trace: Seed,
    /// Set if it is a context of an agent that this ledger hosts. It then has no turns or threads.
    #[doc(hidden)]
    pub hosted: Option<Box<HostedContext>>,
}

impl ConversationState {
    /// Whether it can take more turns.
    pub fn is_open(&self) -> bool {
        self.status == Status::Open
    }

    /// The W3C trace id of all its spans.
    pub fn trace_id(&self) -> String {
        self.trace.into()
    }

    /// Whether the engine may have something to do here before the deadline, with no word from a caller.
    pub fn is_busy(&self) -> bool {
        let moving = |turn: &Turn| match turn.phase {
            Phase::Queued(_) => turn.is_free_to_leave(),
            Phase::Sending | Phase::Doubt { .. } | Phase::Following => true,
            // The limit may have been raised by the time that it is next loaded.
            Phase::Settled(_) => turn.omissions().next().is_some(),
            Phase::Lost => false,
        };
        let unattended = |task: &Task| {
            self.is_open()
                && (self.may_continue_by_itself(task) || self.open_question(task).is_some_and(|asked| !asked.surfaced))
        };
        self.hosted.as_ref().is_some_and(|context| context.is_busy())
            || self.turns.iter().any(moving)
            || self.tasks().any(|(_, task)| task.is_canceling() || unattended(task))
    }

    /// How much of the turn budget is spent.
    pub fn turns_used(&self) -> usize {
        self.turns.iter().filter(|turn| turn.is_counted()).count()
    }

    /// Whether anything waits for a person.
    pub fn needs_attention(&self) -> bool {
        self.escalations().next().is_some() || self.waiting_questions().next().is_some()
    }
}

// What the rules and the reports look up.
#[doc(hidden)]
impl ConversationState {
    /// Whether it has been opened.
    pub fn exists(&self) -> bool {
        !self.id.is_empty()
    }

    /// The turn with this number.
    pub fn turn(&self, number: TurnNumber) -> Option<&Turn> {
        self.turns.get(number.index())
    }

    /// The question with this id.
    pub fn question(&self, id: QuestionId) -> Option<&Question> {
        self.questions.get(id.index())
    }

    /// The turns that wait for more budget.
    pub fn held_by_budget(&self) -> Vec<TurnNumber> {
        let is_budget =
            |held: crate::Escalation| matches!(held.reason, crate::Reason::TurnBudget | crate::Reason::TaskTurnBudget);
        self.turns.iter().filter(|turn| turn.escalation.is_some_and(is_budget)).map(|turn| turn.number).collect()
    }

    /// The number that the next turn will have.
    pub fn next_turn(&self) -> TurnNumber {
        TurnNumber::after(self.turns.len())
    }

    /// The id that the next question will have.
    pub fn next_question(&self) -> QuestionId {
        QuestionId::after(self.questions.len())
    }

    /// One of an agent's tasks.
    pub fn task(&self, agent: &str, id: &str) -> Option<&Task> {
        self.threads.get(agent)?.task(id)
    }

    /// Every task, with its agent.
    pub fn tasks(&self) -> impl Iterator<Item = (&AgentName, &Task)> {
        self.threads.iter().flat_map(|(agent, thread)| thread.tasks.iter().map(move |task| (agent, task)))
    }

    /// The task that a turn started or continues.
    pub fn task_of(&self, turn: &Turn) -> Option<&Task> {
        self.task(&turn.agent, turn.task.as_ref()?)
    }

    /// The latest turn that reached a task.
    #[doc(hidden)]
    pub fn last_turn_in(&self, task: &Task) -> Option<&Turn> {
        self.turn(*task.turns.last()?)
    }

    /// The context that a turn is in, once that is known.
    pub fn context_of<'a>(&'a self, turn: &'a Turn) -> Option<&'a ContextId> {
        let of_envelope = || self.threads.get(&turn.agent)?.contexts.get(turn.envelope()?.context)?.id.as_ref();
        self.task_of(turn).and_then(|task| task.context_id.as_ref()).or_else(of_envelope)
    }

    /// The question that a task waits on, unless an answer is on its way.
    pub fn open_question(&self, task: &Task) -> Option<&Question> {
        let last = self.question(*task.questions.last()?)?;
        (task.state.is_waiting() && last.answered_by.is_none()).then_some(last)
    }

    /// The answer to a task's open question, if it got a direct message, or an error after the agent had added it to
    /// the history. Neither shows whether the task took the answer.
    pub fn unconfirmed_answer(&self, task: &Task) -> Option<&Turn> {
        let question = self.open_question(task).filter(|_| task.cancel.is_none())?.id;
        let ran = |turn: &&Turn| {
            task.turns.contains(&turn.number)
                || !matches!(turn.phase, Phase::Settled(Ending::NotSent | Ending::Rejected))
        };
        let last = self.turns.iter().filter(ran).rfind(|turn| turn.answers() == Some(question))?;
        matches!(last.phase, Phase::Settled(Ending::Replied | Ending::Rejected)).then_some(last)
    }

    /// Whether a waiting task may go on with no further message from us.
    pub fn may_continue_by_itself(&self, task: &Task) -> bool {
        let Some(asked) = self.open_question(task) else { return false };
        // Agents go on showing a question while they work on its answer, so a restored turn may have answered this one.
        let strayed = || self.last_turn_in(task).is_some_and(Turn::answered_unknown_question);
        asked.authorization || self.unconfirmed_answer(task).is_some() || (asked.surfaced && strayed())
    }

    /// The turns that have no outcome yet.
    pub fn unsettled(&self) -> impl Iterator<Item = &Turn> {
        self.turns.iter().filter(|turn| !turn.is_settled())
    }

    /// The escalations that are open.
    pub fn escalations(&self) -> impl Iterator<Item = &Escalation> {
        self.turns.iter().filter_map(|turn| turn.escalation.as_ref())
    }

    /// The questions that wait for the caller.
    pub fn waiting_questions(&self) -> impl Iterator<Item = &Question> {
        let open =
            self.tasks().filter(|(_, task)| task.cancel.is_none()).filter_map(|(_, task)| self.open_question(task));
        open.filter(|question| question.surfaced && self.is_open())
    }

    /// The settings in force for an agent.
    pub fn policy(&self, agent: &str) -> &Policy {
        static DEFAULT: Policy = Policy::DEFAULT;
        self.policies.get(agent).unwrap_or(&DEFAULT)
    }
}

/// Whether a conversation is open, or how it ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// It can take more turns.
    #[default]
    Open,
    /// Its work is finished.
    Done,
    /// The user walked away.
    Abandoned,
    /// Handed over to a person for good.
    Escalated,
    /// Its deadline passed.
    Expired,
}
spelled!(Status {
    Open => "open",
    Done => "done",
    Abandoned => "abandoned",
    Escalated => "escalated",
    Expired => "expired",
});

/// The command that took a key.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeyUse {
    /// A digest of the command's content.
    pub digest: String,
    /// The turn that the command made or settled.
    pub turn: Option<TurnNumber>,
    /// For any other command, the turns that a budget held at the time. A repeated extension reports these again.
    pub held: Vec<TurnNumber>,
}

/// Facts that were kept from an agent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RefusedMessage {
    /// The agent that may not know them.
    pub agent: AgentName,
    /// Their names.
    pub facts: Vec<FactName>,
    /// When.
    pub at: Timestamp,
}

/// A breach of the protocol that was worked around.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Anomaly {
    /// Who broke it.
    pub agent: AgentName,
    /// The task that it was about, if any.
    pub task: Option<TaskId>,
    /// How.
    pub kind: AnomalyKind,
    /// When it was first seen.
    pub at: Timestamp,
}
