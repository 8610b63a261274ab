//! A message on its way: composing it, and watching what comes of it.

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
};

use futures::future::BoxFuture;
use projections::{
    self, ArtifactRef, Lookup, NewMessage, Part, SendTarget, StoredCommand, TaskId, Turn, TurnNumber, TurnState,
    view::TurnView,
};
use rules::{Ack, caller};
use serde_json::Value;
use wire::{check_extension, check_headers};

use super::{
    Conversation, Outcome,
    command::{Signature, signed},
};
use crate::{
    check,
    error::{Error, Result},
};

/// A message that is sent when it is awaited. Once the turn is accepted, dropping the future cancels nothing.
#[must_use = "a message is not sent until it is awaited or started"]
pub struct Sending {
    conversation: Conversation,
    draft: NewMessage,
    signature: Signature,
}

impl Sending {
    pub(super) fn new(conversation: &Conversation, target: SendTarget, part: Part) -> Self {
        let draft = NewMessage::new(target, vec![part]);
        Self { conversation: conversation.clone(), draft, signature: Signature::default() }
    }

    /// A message that is whole already.
    #[cfg(feature = "gateway")]
    pub(crate) fn composed(conversation: Conversation, draft: NewMessage) -> Self {
        Self { conversation, draft, signature: Signature::default() }
    }

    /// Adds text, data or a file.
    pub fn part(mut self, part: impl Into<Part>) -> Self {
        self.draft.parts.push(part.into());
        self
    }

    /// Passes on an artifact of this conversation: by its URL if it has one, and otherwise whole.
    pub fn artifact(mut self, artifact: ArtifactRef) -> Self {
        self.draft.artifacts.push(artifact);
        self
    }

    /// Adds a field to the message's `metadata`. Like the headers, it is recorded, guarded and shown by `told`.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.draft.extras.metadata.insert(key.into(), value.into());
        self
    }

    /// Sends a header with each of this turn's calls. It is on record, so it must not be a secret.
    pub fn header(mut self, name: impl AsRef<str>, value: impl Into<String>) -> Self {
        self.draft.extras.headers.insert(name.as_ref().to_ascii_lowercase(), value.into());
        self
    }

    /// Activates an A2A extension for this message, beside those of its agent.
    pub fn extension(mut self, uri: impl Into<String>) -> Self {
        self.draft.extras.extensions.push(uri.into());
        self
    }

    /// Accepts an answer of this media type. With none named, text, JSON and all that the agent offers are accepted.
    pub fn accept(mut self, media_type: impl Into<String>) -> Self {
        self.draft.extras.accepted_output_modes.push(media_type.into());
        self
    }

    /// Holds the message until a person [approves](Conversation::approve) it. `why` is for that person.
    pub fn needs_approval(mut self, why: impl Into<String>) -> Self {
        self.draft.needs_approval = Some(why.into());
        self
    }

    /// Opens no stream, for a program that will not stay for the outcome. Some agents cancel a task whose stream closes.
    pub fn detached(mut self) -> Self {
        self.draft.detached = true;
        self
    }

    /// Makes the message a yes or a no to a request to run a tool, in the form that the agent's framework needs. Give it
    /// an empty text. [`Conversation::confirm`] does the same for a question that is at hand.
    pub fn confirm(mut self, granted: bool) -> Self {
        self.draft.confirm = Some(granted);
        self
    }

    /// Answers this task if it waits, refines it in a new task if it has ended, and until then queues behind it.
    /// An answer to a question already has its task, and keeps it.
    pub fn task(self, task: impl Into<TaskId>) -> Self {
        self.retarget(|agent| SendTarget::Task(agent, task.into()))
    }

    /// Starts an independent task at once, beside any that are open. An answer to a question keeps its task.
    pub fn new_task(self) -> Self {
        self.retarget(SendTarget::NewTask)
    }

    fn retarget(mut self, target: impl FnOnce(projections::AgentName) -> SendTarget) -> Self {
        if let SendTarget::Thread(agent) | SendTarget::NewTask(agent) | SendTarget::Task(agent, _) = &self.draft.target
        {
            self.draft.target = target(agent.clone());
        }
        self
    }

    signed!(keyed);

    /// Returns as soon as the turn is durable. It waits first if very many turns are already queued for the agent.
    pub async fn start(self) -> Result<Pending> {
        let Self { conversation, mut draft, signature } = self;
        check_extras(&draft.extras)?;
        draft.needs_approval.iter().try_for_each(|why| check::approval_reason(why))?;
        if !draft.artifacts.is_empty() || draft.confirm.is_some() {
            // An empty text is the only way to say nothing beside an artifact, and some agents reject it as a part.
            draft.parts.retain(|part| part.as_text() != Some(""));
        }
        if draft.confirm.is_some() {
            if !draft.parts.is_empty() || !draft.artifacts.is_empty() {
                return Err(Error::Invalid("a confirmation takes no other content; send that in the next turn".into()));
            }
        } else if draft.artifacts.is_empty() || draft.parts.iter().any(|part| part.as_text().is_none()) {
            check::parts(&draft.parts)?;
        }
        match conversation.issue(signature, StoredCommand::Send(draft)).await? {
            Ack::Turn(turn) => Ok(Pending::new(conversation, turn)),
            _ => Err(Error::Refused(rules::Refusal::KeyReused)),
        }
    }
}

fn check_extras(extras: &projections::Extras) -> Result<()> {
    check_headers(&extras.headers).map_err(Error::Invalid)?;
    extras.extensions.iter().try_for_each(|uri| check_extension(uri)).map_err(Error::Invalid)?;
    extras.accepted_output_modes.iter().try_for_each(|mode| check::name("a media type", mode))?;
    check::value("the request's metadata", &extras.request_metadata.clone().into())?;
    check::value("the metadata", &extras.metadata.clone().into())
}

impl IntoFuture for Sending {
    type Output = Result<Outcome>;
    type IntoFuture = BoxFuture<'static, Result<Outcome>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { self.start().await?.outcome().await })
    }
}

opaque_debug!(Sending);

/// A turn that the engine has accepted, and runs whether or not this is kept.
#[derive(Debug)]
pub struct Pending {
    conversation: Conversation,
    turn: TurnNumber,
    shown: ShownSoFar,
    news: VecDeque<Progress>,
}

/// News of a turn that has no outcome yet. It is durable before it is shown.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Progress {
    /// The message has yet to leave, for this reason. It is tried again.
    Delayed(String),
    /// What the agent says while it works.
    Status(Vec<Part>),
    /// More of an artifact.
    #[non_exhaustive]
    Artifact {
        /// The artifact's id.
        id: String,
        /// The new parts.
        parts: Vec<Part>,
        /// Whether they take the place of those shown before.
        replaces: bool,
    },
    /// The engine has taken this turn by itself to carry on, such as an automatic answer.
    Continued(Box<TurnView>),
}

impl Pending {
    pub(super) fn new(conversation: Conversation, turn: TurnNumber) -> Self {
        Self { conversation, turn, shown: ShownSoFar::new(turn), news: VecDeque::new() }
    }

    /// The turn's number.
    pub fn turn(&self) -> TurnNumber {
        self.turn
    }

    /// Waits until the agent has the message, it is queued behind another, or it will not leave without a person.
    pub async fn delivered(&self) -> Result<TurnView> {
        let number = self.turn;
        self.conversation
            .follow(move |live| match caller::latest(live.state, number) {
                Some(turn) if caller::is_delivered(live.state, number) => Ok(Some(turn.view(live.state))),
                _ => live.resting(number).map(|_| None),
            })
            .await
    }

    /// Waits until the task asks or ends, automatic answers included.
    pub async fn outcome(&self) -> Result<Outcome> {
        let turn = self.turn;
        self.conversation.follow(move |live| Ok(live.resting(turn)?.map(|turn| Outcome::of(live.state, turn)))).await
    }

    /// As `outcome`, but it goes on waiting while a turn is held for approval or for the policy.
    pub async fn outcome_once_decided(&self) -> Result<Outcome> {
        self.conversation.outcome_once_decided(self.turn).await
    }

    /// Waits for the next news. None means that all has been shown, and the [outcome](Self::outcome) is there.
    pub async fn progress(&mut self) -> Result<Option<Progress>> {
        if self.news.is_empty() {
            let number = self.turn;
            let mut shown = self.shown.clone();
            (self.news, self.shown) = (self.conversation)
                .follow(move |live| {
                    let news = shown.catch_up(live.state);
                    Ok((!news.is_empty() || live.resting(number)?.is_some()).then(|| (news, shown.clone())))
                })
                .await?;
        }
        Ok(self.news.pop_front())
    }
}

/// How much has been shown. It stays small however long an artifact grows.
#[derive(Clone, Debug)]
struct ShownSoFar {
    turn: TurnNumber,
    delay: Option<String>,
    /// How many parts of its statuses.
    status: usize,
    /// Whether those that only its history has were shown too.
    history: bool,
    /// For each artifact, how many parts, and the last of them.
    artifacts: BTreeMap<String, (usize, Option<Part>)>,
}

impl ShownSoFar {
    fn new(turn: TurnNumber) -> Self {
        Self { turn, delay: None, status: 0, history: false, artifacts: BTreeMap::new() }
    }

    fn new_status(&mut self, state: &projections::ConversationState) -> Option<Progress> {
        let turn = state.turn(self.turn)?;
        let all = &turn.received.progress;
        let mut said = all.get(mem::replace(&mut self.status, all.len())..)?.to_vec();
        if turn.is_settled() && !mem::replace(&mut self.history, true) {
            said.extend(missed_by_polling(state, turn).cloned());
        }
        said.iter().any(Part::is_content).then_some(Progress::Status(said))
    }

    fn catch_up(&mut self, state: &projections::ConversationState) -> VecDeque<Progress> {
        let mut news = VecDeque::new();
        while let Some(next) = state.turn(self.turn).and_then(|turn| state.turn(turn.next?)) {
            // What the agent said just before it asked must not be lost to the answer that followed at once.
            news.extend(self.new_status(state));
            self.turn = next.number;
            self.status = 0;
            self.history = false;
            news.push_back(Progress::Continued(Box::new(next.view(state))));
        }
        let Some(turn) = state.turn(self.turn) else { return news };
        let failure = turn.last_failure();
        let delay = failure.filter(|_| turn.state() == TurnState::Queued).map(|failure| &failure.detail);
        if let Some(why) = delay.filter(|why| self.delay.as_ref() != Some(why)) {
            self.delay = Some(why.clone());
            news.push_back(Progress::Delayed(why.clone()));
        }
        let Some(task) = state.task_of(turn) else { return news };
        news.extend(self.new_status(state));
        for artifact in &task.artifacts {
            let now = (artifact.parts.len(), artifact.parts.last().cloned());
            let (count, last) = self.artifacts.insert(artifact.id.clone(), now).unwrap_or_default();
            let more = artifact.parts.split_at_checked(count).filter(|(earlier, _)| earlier.last() == last.as_ref());
            let parts = more.map_or(&artifact.parts[..], |(_, more)| more).to_vec();
            if !parts.is_empty() {
                news.push_back(Progress::Artifact { id: artifact.id.clone(), parts, replaces: more.is_none() });
            }
        }
        news
    }
}

/// What a polled agent said after the last status that a poll saw, and before its task asked or ended.
fn missed_by_polling<'a>(state: &projections::ConversationState, turn: &'a Turn) -> impl Iterator<Item = &'a Part> {
    let route = state.threads().get(&turn.agent).and_then(|thread| thread.route.as_ref());
    let output = &turn.received;
    let history = if route.is_some_and(|route| route.streaming) { &[][..] } else { &output.history };
    let seen = history.iter().rposition(|part| output.progress.last() == Some(part)).map_or(0, |last| last + 1);
    let question = turn.question.and_then(|id| state.question(id)).map(|asked| asked.message.parts.clone());
    let is_in_outcome = move |part: &Part| {
        output.reply.contains(part)
            || question.as_ref().is_some_and(|parts| parts.contains(part))
            || output.artifacts.iter().any(|artifact| artifact.parts.contains(part))
    };
    history[seen..].iter().filter(move |part| !is_in_outcome(part))
}
