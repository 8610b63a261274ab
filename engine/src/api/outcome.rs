//! What came of a turn.

use projections::{
    self, Artifact, ArtifactRef, Lookup, Part, QuestionId, Reason, TaskId, Turn, TurnState, view::TurnView,
};

/// What came of a turn, and of the automatic answers that followed it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Outcome {
    /// The task waits for an [answer](crate::Conversation::answer).
    Question(Question),
    /// The task waits for authorization. It is watched, and may go on with no answer from us.
    Authorization(Question),
    /// The task completed.
    Completed(Finished),
    /// The agent replied directly, with no task.
    Replied(Finished),
    /// The task failed, was canceled or was rejected, or the message was not sent or was given up on.
    Failed(Finished),
    /// The engine will not go on without a person.
    Escalated(Escalation),
}

impl Outcome {
    pub(super) fn of(state: &projections::ConversationState, turn: &Turn) -> Self {
        let view = Box::new(turn.view(state));
        let question = turn.question.and_then(|id| state.question(id));
        let question = question.map(|it| |turn| Question { id: it.id, parts: it.message.parts.clone(), turn });
        // A caller who still waits is told of a failure as that, whoever else is told too.
        let escalation = turn.escalation.filter(|open| open.reason != Reason::Failed);
        match (escalation, turn.state(), question) {
            (Some(escalation), _, question) => {
                let question = question.map(|question| question(view.clone()));
                Self::Escalated(Escalation { reason: escalation.reason, question, turn: view })
            }
            (None, TurnState::InputRequired, Some(question)) => Self::Question(question(view)),
            (None, TurnState::AuthRequired, Some(question)) => Self::Authorization(question(view)),
            (None, TurnState::Completed, _) => Self::Completed(Finished { turn: view }),
            (None, TurnState::Replied, _) => Self::Replied(Finished { turn: view }),
            (None, ..) => Self::Failed(Finished { turn: view }),
        }
    }

    /// The turn that it is the outcome of: the last that was taken, or an escalated one that it is queued behind.
    pub fn turn(&self) -> &TurnView {
        match self {
            Self::Question(question) | Self::Authorization(question) => &question.turn,
            Self::Completed(finished) | Self::Replied(finished) | Self::Failed(finished) => &finished.turn,
            Self::Escalated(escalation) => &escalation.turn,
        }
    }
}

/// An agent's request for input or authorization.
#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    id: QuestionId,
    parts: Vec<Part>,
    turn: Box<TurnView>,
}

impl Question {
    /// With the conversation's id, all that a later request needs in order to answer it.
    pub fn id(&self) -> QuestionId {
        self.id
    }

    /// What was asked, as readable text whatever its form.
    pub fn text(&self) -> &str {
        self.turn.question.as_deref().unwrap_or_default()
    }

    /// All of the question, data and files included.
    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// Whether it asks for leave to run a tool, and so can be [confirmed](crate::Conversation::confirm).
    pub fn is_confirmable(&self) -> bool {
        projections::reading::Approval::of(&self.parts).is_some()
    }

    /// The turn that drew it.
    pub fn turn(&self) -> &TurnView {
        &self.turn
    }
}

impl From<&Question> for QuestionId {
    fn from(question: &Question) -> Self {
        question.id
    }
}

/// A turn that has come to its end.
#[derive(Clone, Debug, PartialEq)]
pub struct Finished {
    turn: Box<TurnView>,
}

impl Finished {
    /// The task, if there was one.
    pub fn task(&self) -> Option<&TaskId> {
        self.turn.task_id.as_ref()
    }

    /// What the task produced.
    pub fn artifacts(&self) -> &[Artifact] {
        &self.turn.artifacts
    }

    /// Names one of its artifacts, to [pass on](crate::Sending::artifact) or as a fact's [source](crate::Fact::source).
    pub fn reference(&self, artifact: &str) -> Option<ArtifactRef> {
        let artifact = self.artifacts().iter().find(|known| known.id == artifact)?.id.clone();
        Some(ArtifactRef::new(self.turn.agent.clone(), self.task()?.clone(), artifact))
    }

    /// The agent's answer as a person would read it: whole, once, and without its reasoning.
    pub fn text(&self) -> Option<&str> {
        self.turn.text.as_deref()
    }

    /// The text of the agent's direct or closing message.
    pub fn reply(&self) -> Option<&str> {
        self.turn.reply.as_deref()
    }

    /// The turn, which says how it ended.
    pub fn turn(&self) -> &TurnView {
        &self.turn
    }
}

/// Something that waits for a person. It survives restarts, and leaves the conversation open.
#[derive(Clone, Debug, PartialEq)]
pub struct Escalation {
    reason: Reason,
    question: Option<Question>,
    turn: Box<TurnView>,
}

impl Escalation {
    /// Why a person is needed.
    pub fn reason(&self) -> Reason {
        self.reason
    }

    /// The question that the turn drew, if it drew one. A person may still answer a repeated question.
    pub fn question(&self) -> Option<&Question> {
        self.question.as_ref()
    }

    /// The turn to settle.
    pub fn turn(&self) -> &TurnView {
        &self.turn
    }
}
