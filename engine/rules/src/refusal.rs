//! Why a rule said no.

use projections::{
    AgentName, ConversationState, FactName, ItemId, Label, Lookup, QuestionId, Status, TaskId, Turn, TurnNumber,
    TurnState,
};

/// Why a command was refused. It made no turn and sent nothing. Facts are named, and their values never given.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message describes it")]
pub enum Refusal {
    #[error("the conversation has not been opened")]
    NotOpened,
    #[error("the conversation has ended as {status}")]
    #[non_exhaustive]
    Ended { status: Status },
    #[error("the conversation is a context of a hosted agent, which only its caller can send to")]
    Hosted,
    #[error("this id cannot be used for a conversation")]
    IdTaken,
    #[error("the label {key} already has another value")]
    #[non_exhaustive]
    LabelChanged { key: String },
    #[error("a conversation can have at most {} labels", Label::MOST)]
    TooManyLabels,
    #[error("the conversation already has another list of agents, or has used one that is not on this list")]
    AgentsFixed,
    #[error("the conversation may not use {agent}, but only {}", list(allowed))]
    #[non_exhaustive]
    AgentNotAllowed { agent: AgentName, allowed: Vec<AgentName> },
    #[error("this key was already used for a command with other content")]
    KeyReused,
    #[error("{agent} may not know {}, which the message would give away", list(facts))]
    #[non_exhaustive]
    Sensitive { agent: AgentName, facts: Vec<FactName> },
    #[error("{agent} has several tasks waiting: {}", list(tasks))]
    #[non_exhaustive]
    SeveralWaiting { agent: AgentName, tasks: Vec<TaskId> },
    #[error("turn {turn} with {agent} is still {state}")]
    #[non_exhaustive]
    StillRunning { agent: AgentName, turn: TurnNumber, state: TurnState, task: Option<TaskId> },
    #[error("task {task} of {agent} is being canceled")]
    #[non_exhaustive]
    Canceling { agent: AgentName, task: TaskId },
    #[error("question {question} already has another answer, in turn {turn}")]
    #[non_exhaustive]
    AlreadyAnswered { question: QuestionId, turn: TurnNumber },
    #[error("question {question} no longer waits for an answer")]
    #[non_exhaustive]
    QuestionClosed { question: QuestionId },
    #[error("no request to run a tool is waiting there")]
    NothingToConfirm,
    #[error("question {question} asks for leave to run a tool, and its agent would not take text for that")]
    #[non_exhaustive]
    NeedsVerdict { question: QuestionId },
    #[error("work with {agent} is still open, from turn {turn}")]
    #[non_exhaustive]
    StillOpen { agent: AgentName, turn: TurnNumber },
    #[error("task {task} of {agent} has already ended")]
    #[non_exhaustive]
    TaskEnded { agent: AgentName, task: TaskId },
    #[error("task {task} is in another context than the one named")]
    #[non_exhaustive]
    WrongContext { task: TaskId },
    #[error("turn {turn} is {state}, and has nothing to settle in that way")]
    #[non_exhaustive]
    NotInDoubt { turn: TurnNumber, state: TurnState },
    #[error("turn {turn} is {state}, and does not wait for approval")]
    #[non_exhaustive]
    NotHeld { turn: TurnNumber, state: TurnState },
    #[error("what turn {turn} would send has changed")]
    #[non_exhaustive]
    StaleDraft { turn: TurnNumber },
    #[error("turn {} was {how}{} since it was shown", item.turn(), by_whom(by.as_deref()))]
    #[non_exhaustive]
    Overtaken { item: ItemId, by: Option<String>, how: &'static str },
    #[error("turn {turn} already has this person's approval, and needs another's")]
    #[non_exhaustive]
    SameApprover { turn: TurnNumber },
    #[error("turn {turn} cannot be approved by its sender")]
    #[non_exhaustive]
    OwnTurn { turn: TurnNumber },
    #[error("turn {turn} was dropped")]
    #[non_exhaustive]
    AlreadyDropped { turn: TurnNumber },
    #[error("turn {turn} carried a secret, which was not stored")]
    #[non_exhaustive]
    SecretNotStored { turn: TurnNumber },
    #[error("turn {turn}'s task belongs to a caller of the gateway, who would never hear of a new one")]
    #[non_exhaustive]
    CallersTask { turn: TurnNumber },
    #[error("task {task} cannot be turn {turn}'s: it is in another context, or holds other messages and not this one")]
    #[non_exhaustive]
    ForeignTask { turn: TurnNumber, task: TaskId },
    #[error("the conversation has no turn {turn}")]
    #[non_exhaustive]
    UnknownTurn { turn: TurnNumber },
    #[error("the conversation has no question {question}")]
    #[non_exhaustive]
    UnknownQuestion { question: QuestionId },
    #[error("the conversation has no task {task} with {agent}")]
    #[non_exhaustive]
    UnknownTask { agent: AgentName, task: TaskId },
    #[error("task {task} of {agent} has no artifact {artifact}")]
    #[non_exhaustive]
    UnknownArtifact { agent: AgentName, task: TaskId, artifact: String },
}

/// The turn with this number, which a caller has named.
pub fn named_turn(state: &ConversationState, turn: TurnNumber) -> Result<&Turn, Refusal> {
    state.turn(turn).ok_or(Refusal::UnknownTurn { turn })
}

/// The refusal to adopt a task that another conversation has.
pub fn foreign_task(turn: TurnNumber, task: TaskId) -> Refusal {
    Refusal::ForeignTask { turn, task }
}

/// The refusal to adopt a task that its agent does not have.
pub fn unknown_task(agent: AgentName, task: TaskId) -> Refusal {
    Refusal::UnknownTask { agent, task }
}

impl Refusal {
    /// The name used in JSON.
    pub fn reason(&self) -> &'static str {
        self.describe().0
    }

    /// What to do next.
    pub fn hint(&self) -> &'static str {
        self.describe().1
    }

    /// Whether the caller named something that does not exist, as against asking for something not allowed.
    pub fn is_unknown_id(&self) -> bool {
        self.reason().starts_with("unknown_")
    }

    fn describe(&self) -> (&'static str, &'static str) {
        const OTHER_PERSON: &str = "Someone else must approve it, under their own name or with their own token.";
        const LOOK_UP: &str = "Show the conversation to see its turns, questions, tasks and artifacts.";
        match self {
            Self::NotOpened => ("unknown_conversation", "Open it first."),
            Self::Ended { .. } => ("ended", "An end is final. Open a new conversation."),
            Self::Hosted => ("hosted", "Send to the agent at its address, or open a conversation of your own."),
            Self::IdTaken => ("id_taken", "Choose another id. A prefix of your own keeps yours apart."),
            Self::LabelChanged { .. } => ("label_changed", "A label never changes. Use another key."),
            Self::TooManyLabels => ("too_many_labels", "Keep what you need not list by in a fact or a note."),
            Self::AgentsFixed => ("agents_fixed", "The list never changes. Open a new conversation."),
            Self::AgentNotAllowed { .. } => ("agent_not_allowed", "Send to one of those, or in another conversation."),
            Self::KeyReused => ("key_reused", "Repeat the command exactly, or give it a new key."),
            Self::Sensitive { .. } => (
                "sensitive",
                "Take the value out, or release the fact to this agent in the conversation that recorded it.",
            ),
            Self::SeveralWaiting { .. } => ("several_waiting", "Name the task to answer, or start a new one."),
            Self::StillRunning { state: TurnState::InDoubt, .. } => ("still_running", "Resolve that turn first."),
            Self::StillRunning { state: TurnState::Queued, .. } => {
                ("still_running", "Wait for it, or start a new task. If it is held, the inbox says how to settle it.")
            }
            Self::StillRunning { .. } => {
                ("still_running", "Wait for it, name its task to queue behind it, or start a new task.")
            }
            Self::Canceling { .. } => ("canceling", "Wait for the cancel's result, or start a new task."),
            Self::AlreadyAnswered { .. } => ("already_answered", "Send a follow-up to change the answer."),
            Self::QuestionClosed { .. } => ("question_closed", "Its task has moved on. Send a follow-up instead."),
            Self::NothingToConfirm => ("nothing_to_confirm", "Answer an ordinary question with a message."),
            Self::NeedsVerdict { .. } => ("needs_confirm", "Answer it with `confirm`: yes or no."),
            Self::StillOpen { .. } => {
                ("still_open", "Finish, resolve or cancel it, or end the conversation as abandoned.")
            }
            Self::TaskEnded { .. } => ("task_ended", "There is nothing to cancel."),
            Self::WrongContext { .. } => ("wrong_context", "Name the task's own context, or none."),
            Self::NotInDoubt { .. } => ("not_in_doubt", "The inbox lists what waits, and how to settle each."),
            Self::NotHeld { .. } => ("not_held", "The inbox lists what waits, and how to settle each."),
            Self::StaleDraft { .. } => ("stale_draft", "Read its new draft in the inbox, and approve that."),
            Self::Overtaken { .. } => ("overtaken", "This command changed nothing. The inbox shows what waits now."),
            Self::SameApprover { .. } => ("same_approver", OTHER_PERSON),
            Self::OwnTurn { .. } => ("own_turn", OTHER_PERSON),
            Self::AlreadyDropped { .. } => ("already_dropped", "Send the message again as a new turn."),
            Self::SecretNotStored { .. } => ("secret_not_stored", "Drop the turn, then send the secret again."),
            Self::CallersTask { .. } => ("callers_task", "Drop the turn, and let its caller start again."),
            Self::ForeignTask { .. } => ("foreign_task", "Check the task's id with the agent."),
            Self::UnknownTurn { .. } => ("unknown_turn", LOOK_UP),
            Self::UnknownQuestion { .. } => ("unknown_question", LOOK_UP),
            Self::UnknownTask { .. } => ("unknown_task", LOOK_UP),
            Self::UnknownArtifact { .. } => ("unknown_artifact", LOOK_UP),
        }
    }
}

fn by_whom(actor: Option<&str>) -> String {
    actor.map(|actor| format!(" by {actor}")).unwrap_or_default()
}

fn list(names: &[impl ToString]) -> String {
    names.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}
